"""Which kind of result a view was given."""

from typing import Any

import xarray as xr

from daskmds.errors import InputError
from daskmds.variables import dataset


def kind_of(given: Any) -> tuple[str, xr.Dataset]:
    """One of map, stream, watch and profile; and the result, loaded."""
    result = dataset(given)
    names = result.data_vars if isinstance(result, xr.Dataset) else ()
    for kind, marks, flag in (
        ("map", {"shape", "position"}, "role"),
        ("stream", {"moved"}, "status"),
        ("watch", {"unusual"}, "status"),
        ("profile", {"neighbor"}, "status"),
    ):
        if marks <= set(names):
            if result[flag].dtype.kind != "i" or result[flag].ndim != 1:
                raise InputError(
                    "This result lost its types or an axis in filtering. Choose with isel and a list or mask."
                )
            return kind, result.compute()
    raise InputError(
        "There is no map to show. Pass a result of salient_map, embed, project, watch, matrix_profile or monitor."
    )
