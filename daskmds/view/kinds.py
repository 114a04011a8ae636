"""Which kind of result a view was given."""

from typing import Any

import xarray as xr

from daskmds.errors import InputError
from daskmds.stream.format1 import as_today
from daskmds.variables import dataset, refuse_cut


def kind_of(given: Any) -> tuple[str, xr.Dataset]:
    """One of map, stream, watch and profile; and the result, loaded."""
    result = dataset(given)
    names = result.data_vars if isinstance(result, xr.Dataset) else ()
    kinds = {"map": {"shape", "position"}, "stream": {"moved"}, "watch": {"unusual"}, "profile": {"neighbor"}}
    for kind, marks in kinds.items():
        if marks <= set(names):
            refuse_cut(result)
            return kind, as_today(result.compute()) if kind == "stream" else result.compute()
    raise InputError(
        "There is no map to show. Pass a result of salient_map, embed, project, watch, matrix_profile or monitor."
    )
