"""Variables labelled as the CF conventions ask."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds.errors import InputError

_OURS = """time sample value distance neighbor status start family role bits_saved shape mean deviation family_distance
family_shape family_size family_bits_saved bit_cost position variance_share subsequence lag pattern component
family_value discord_rank discord_distance discord_neighbor discord_neighbor_time
window_length window_bits_saved window_rank variant energy end units map_origin map_axis
template template_value template_roughness template_weight template_cost template_fit"""
_WHOLE = "role", "status", "start", "pattern", "component", "lag"


def dataset(result: Any) -> Any:
    """A group of an opened store stands for its Dataset."""
    return result.to_dataset() if isinstance(result, xr.DataTree) else result


def refuse_cut(result: xr.Dataset) -> None:
    """Of a result that users have filtered."""
    if any(result[name].dtype.kind != "i" or result[name].ndim < 1 for name in _WHOLE if name in result.variables):
        raise InputError("This result lost its types or an axis in filtering. Choose with isel and a list or mask.")


def variable_name(column: str) -> str:
    """A user's column name as Zarr and xarray can keep it, apart from the results' own."""
    name = re.sub(r"\W+", "_", column).strip("_")[:100] or "column"
    return f"{name}_carried" if name.lower() in _OURS.split() else name


def variable(dims: Any, values: Any, long_name: str, units: str = "1") -> xr.Variable:
    """Times and text get no units: xarray encodes the former's itself."""
    values = np.asarray(values)
    if values.dtype.kind in "UOT":
        values = values.astype(object)  # Zarr has no fixed-length strings
    return xr.Variable(dims, values, {"long_name": long_name} | ({} if values.dtype.kind in "MO" else {"units": units}))


def facts_of(series: xr.DataArray) -> dict[str, Any]:
    """A series' attributes, as a result that does not hold the series keeps them."""
    about = {name: value for name, value in series.attrs.items() if name not in ("long_name", "units")}
    return about | {"series": series.attrs.get("long_name", "value"), "samples": series.size}


def amount(value: float, units: str | None) -> str:
    return f"{value:.4g}" + f" {units}" * (units not in (None, "1", "unknown"))


def hashable(values: Any) -> Any:
    """An array whose bytes are its content, which those of words are not."""
    return pd.util.hash_array(values).view(np.int64) if values.dtype == object else values


def flags(dims: Any, values: Any, long_name: str, meanings: str) -> xr.Variable:
    codes = list(range(len(meanings.split())))
    attrs = {"long_name": long_name, "units": "1", "flag_values": codes, "flag_meanings": meanings}
    return xr.Variable(dims, np.asarray(values, np.int8), attrs)


def meanings(flagged: xr.DataArray) -> Any:
    """The words for a variable's flags."""
    return np.array([word.replace("_", " ") for word in flagged.attrs["flag_meanings"].split()])[flagged.values]
