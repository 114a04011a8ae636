"""Which kind of result a view was given."""

from typing import Any

import xarray as xr

from daskmds.errors import InputError
from daskmds.stream.format1 import as_today
from daskmds.variables import dataset, refuse_cut


def _stream(result: xr.Dataset) -> xr.Dataset:
    for dim in (dim for dim in ("frame", "item", "epoch", "level", "component") if not result.sizes.get(dim)):
        raise InputError(f"This result has no {dim} left to draw along. Choose with a list or a slice that has some.")
    return as_today(result)


def kind_of(given: Any) -> tuple[str, xr.Dataset]:
    """One of map, stream, watch and profile; and the result, loaded."""
    result = dataset(given)
    names = result.data_vars if isinstance(result, xr.Dataset) else ()
    kinds = {"map": {"shape", "position"}, "stream": {"moved"}, "watch": {"unusual"}, "profile": {"neighbor"}}
    for kind, marks in kinds.items():
        if marks <= set(names):
            refuse_cut(result)
            return kind, _stream(result.compute()) if kind == "stream" else result.compute()
    raise InputError(
        "There is no map to show. Pass a result of salient_map, embed, project, watch, matrix_profile or monitor."
    )
