"""What the points of a map are coloured by. Pictures and pages share it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError, listing
from daskmds.read.cells import plain
from daskmds.read.zones import to_wall
from daskmds.variables import meanings, variable_name

# Okabe and Ito's colours, and two of Paul Tol's: told apart under the common colour blindnesses.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933")
GREY, INK = "#b4b4b4", "#222222"
ALARM = PALETTE[5]
_SEASONS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class Colouring(NamedTuple):
    title: str
    values: Any  # one a pick: a number, a time, or a place in `legend`
    legend: tuple[tuple[str, str], ...] = ()  # labels and colours; without them, a scale
    scale: str = "viridis"


def colour_of(group: int) -> str:
    return INK if group < 0 else PALETTE[group] if group < len(PALETTE) else GREY


def cluster_colours(result: xr.Dataset) -> Any:
    """By epoch and item; grey outside the fit."""
    return np.array([*PALETTE, GREY])[np.minimum(result["cluster"].values, len(PALETTE))]


def titled(name: object, units: object) -> str:
    return str(name) if units in (None, "1", "unknown") or str(name).endswith(f"{units})") else f"{name} ({units})"


def clock(result: xr.Dataset, times: Any) -> tuple[Any, str]:
    """Times as local clocks showed them, and a title for their axis."""
    if times.dtype.kind != "M":
        return times, "sample"
    zone = result.attrs.get("timezone", "none")
    return to_wall(times, zone).values, "time" if zone == "none" else f"time ({zone})"


def _named(title: str, codes: Any, names: Any) -> Colouring:
    if len(names) > len(PALETTE):
        names = [*names[: len(PALETTE)], "other"]
    legend = tuple((str(name), colour_of(k)) for k, name in enumerate(names))
    return Colouring(title, np.minimum(codes, len(PALETTE)), legend)


def _families(atlas: xr.Dataset) -> Colouring:
    family = atlas["family"].values
    named = _named("family", family, [f"family {k}" for k in range(family.max(initial=-1) + 1)])
    codes = np.where(family < 0, len(named.legend), named.values)
    return Colouring("family", codes, (*named.legend, ("discord", INK)))


def colourings(atlas: xr.Dataset) -> dict[str, Colouring]:
    """Every colouring that this map offers by name, the default first."""
    times, title = clock(atlas, atlas["time"].values)
    found = {"family": _families(atlas), "time": Colouring(title, times)}
    if atlas.attrs["method"] == "paper":  # its families are many and small
        found = dict(reversed(found.items()))
    if times.dtype.kind == "M":
        when = pd.DatetimeIndex(times)
        found["season"] = _named("season", when.month.values % 12 // 3, _SEASONS)
        found["hour"] = Colouring("hour of the day", (when.hour + when.minute / 60).values, scale="twilight_shifted")
        found["weekday"] = _named("weekday", when.day_of_week.values, _WEEKDAYS)
    for name, array in (*atlas.coords.items(), *atlas.data_vars.items()):
        if array.dims == ("subsequence",) and name not in (*found, "start", "variant"):
            values = meanings(array) if "flag_meanings" in array.attrs else array.values
            found[str(name)] = _by_value(titled(array.attrs.get("long_name", name), array.attrs.get("units")), values)
    return found


def _by_value(title: str, values: Any) -> Colouring:
    if values.dtype.kind in "iufM":
        return Colouring(title, values)
    labels = pd.Series(values).map(str)
    names = labels.value_counts().index
    return _named(title, names.get_indexer(labels), names)


def colouring(atlas: xr.Dataset, color: Any) -> Colouring:
    """By a name, by one value a pick, or by a variable along the series, read at each window's middle."""
    known = colourings(atlas)
    if color is None or isinstance(color, str):
        spellings = plain(color), plain(variable_name(str(color)))
        found = [choice for name, choice in known.items() if color is None or plain(name) in spellings]
        if not found:
            raise InputError(f"color={color!r} is not known. Give one of {listing(known, 20)}, or an array.")
        return found[0]
    title = titled(getattr(color, "name", None) or "value", getattr(color, "attrs", {}).get("units"))
    if np.ndim(color) == 1:
        series = color.to_series() if isinstance(color, xr.DataArray) else pd.Series(color)
        if isinstance(series.index, pd.DatetimeIndex) and atlas["time"].dtype.kind == "M" and series.count():
            series = series.dropna().sort_index()
            index = (series.index.tz_convert(None) if series.index.tz else series.index).as_unit("ns")
            middles = atlas["time"].values + pd.Timedelta(durations.nanoseconds("step", atlas.attrs["step"])) * (
                atlas.attrs["window"] // 2
            )
            return _by_value(title, series.to_numpy()[(index.searchsorted(middles, "right") - 1).clip(0)])
        if len(series) == atlas.sizes["subsequence"]:
            return _by_value(title, series.to_numpy())
        if len(series) == atlas.attrs["samples"]:
            return _by_value(title, series.to_numpy()[atlas["start"].values + atlas.attrs["window"] // 2])
    raise InputError(
        f"color needs one value a pick ({atlas.sizes['subsequence']:,}), one a sample ({atlas.attrs['samples']:,}), "
        f"or a time axis, but has shape {np.shape(color)}."
    )
