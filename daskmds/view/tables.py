"""`to_table`, and that table as CSV in which text stays text."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError
from daskmds.read.zones import NO_ZONE, zone_named
from daskmds.stream.format1 import as_today
from daskmds.variables import dataset, meanings, refuse_cut
from daskmds.view import stream_captions

_OF_PICKS = "start time end family role bits_saved family_distance mean deviation energy"
_OF_FRAMES = "frame reason finding onset score time neighbor_time"
_OF_EPISODES = "frame item partner before after sentence open since last accepted size"
_NOT_SHOWN = "variant", "subsequence", "match"


def _column(result: xr.Dataset, array: xr.DataArray) -> Any:
    zone = result.attrs.get("timezone", NO_ZONE)
    if array.dtype.kind == "M" and zone != NO_ZONE:
        return pd.DatetimeIndex(array.values).tz_localize("UTC").tz_convert(zone_named(zone))
    return meanings(array) if "flag_meanings" in array.attrs else array.values


def _along(result: xr.Dataset, dim: str, first: str) -> pd.DataFrame:
    """All that has one value for each, these first."""
    own = sorted(str(name) for name in result.variables if result[name].dims == (dim,))
    names = dict.fromkeys(name for name in (*first.split(), *own) if name in own and name not in _NOT_SHOWN)
    table = pd.DataFrame({name: _column(result, result[name]) for name in names})
    table.attrs["units"] = {name: units for name in names if (units := result[name].attrs.get("units", "1")) != "1"}
    return table


def _with_end(result: xr.Dataset) -> xr.Dataset:
    span = result.attrs["window"]
    if result["time"].dtype.kind == "M":
        span = np.timedelta64(span * durations.nanoseconds("step", result.attrs["step"]), "ns")
    return result.assign(end=result["time"].variable.to_base_variable() + span)


def _picks(atlas: xr.Dataset) -> pd.DataFrame:
    if "position" in atlas:
        axes = enumerate(atlas["position"].variable.transpose("component", ...))
        atlas = atlas.assign({f"axis_{k + 1}": values for k, values in axes})
    table = _along(_with_end(atlas), "subsequence", _OF_PICKS)
    if (units := atlas["mean"].attrs["units"]) != "unknown":
        table.insert(table.columns.get_loc("deviation") + 1, "units", units)
    return table.sort_values("start", kind="stable", ignore_index=True)


def _episodes(result: xr.Dataset) -> pd.DataFrame:
    table = stream_captions.rows_along(result, "episode")
    times = {name: _column(result, xr.DataArray(table[name].to_numpy())) for name in ("frame", "since", "last")}
    return table.assign(**times)[_OF_EPISODES.split()].reset_index(drop=True)


def to_table(result: xr.Dataset) -> pd.DataFrame:
    """A result as a table: a row for each pick, match, unusual or silent frame, or episode of a stream.

    Picks, frames and episodes are in order of time, and matches the best first. Times are in the series' zone.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> picks = dm.to_table(dm.salient_map(daskmds.simulate.fridge_year(days=5), "2h"))
    >>> picks.attrs["units"]["energy"]
    'Wh'
    """
    result = dataset(result)
    names = set(result.variables) if isinstance(result, xr.Dataset) else set()
    if "moved" in names:
        return _episodes(as_today(result))
    if not names & {"shape", "unusual"} and not ({"start", "distance"} <= names):
        raise InputError("Only a map, matches, a watch or a stream make a table. Open a store with open_result.")
    refuse_cut(result)
    if "unusual" in names:
        return _along(result.isel(frame=result["reason"].values != ""), "frame", _OF_FRAMES)
    return _picks(result) if "shape" in names else _along(_with_end(result), "match", _OF_PICKS)


def _inert(cell: Any) -> Any:
    """Spreadsheets run a cell that begins as a formula does."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell


def as_csv(result: xr.Dataset) -> str:
    table = to_table(result)
    texts = {name: column.map(_inert) for name, column in table.items() if column.dtype.kind not in "bifM"}
    return table.assign(**texts).to_csv(index=False, float_format="%.9g", lineterminator="\n")
