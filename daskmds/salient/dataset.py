"""The Dataset of picks and families."""

from collections import Counter
from typing import Any

import numpy as np
import xarray as xr

from daskmds.durations import HOUR
from daskmds.profile.rules import RAW, SHAPE
from daskmds.profile.windows import OK, Floats
from daskmds.read.grid import step_of
from daskmds.read.units import energy_of
from daskmds.salient.picks import ROLE_MEANINGS, Picks, Profile, Starts
from daskmds.variables import facts_of, flags, variable, variable_name

_EACH = "subsequence"
_BASE_LOAD = 0.05  # the quantile of a window's samples


def _most_frequent(words: Any) -> str:
    counts = Counter(words.tolist())
    return max(sorted(counts), key=lambda word: counts[word] if word else 0)


def _carried(series: xr.DataArray, start: Starts, m: int) -> dict[str, xr.Variable]:
    coords = {}
    for name, carried in series.coords.items():
        if name not in series.dims and carried.ndim and carried.dtype.kind in "biuf":
            rows = np.lib.stride_tricks.sliding_window_view(carried.values, m)[start]
            average = xr.Variable((_EACH, "lag"), rows).mean("lag", skipna=True)
            title = f"mean {carried.attrs.get('long_name', name)}"
            coords[variable_name(str(name))] = variable(_EACH, average, title, carried.attrs.get("units", "unknown"))
        elif name not in series.dims and carried.ndim and carried.dtype.kind in "OT":
            usual = np.array([_most_frequent(carried.values[at : at + m]) for at in start], object)
            coords[variable_name(str(name))] = variable(_EACH, usual, str(carried.attrs.get("long_name", name)))
    return coords


def _energy(series: xr.DataArray, rows: Floats, units: str) -> dict[str, xr.Variable]:
    step, energy_units = step_of(series), energy_of(units)
    if not step or not energy_units or series.attrs["how"] in ("sum", "rise"):
        return {}
    above = rows.mean(1) - np.quantile(rows, _BASE_LOAD, axis=1, method="lower")
    return {"energy": variable(_EACH, above * rows.shape[1] * step / HOUR, "energy above the base load", energy_units)}


def _shares(values: Floats, start: Starts, m: int) -> dict[str, float]:
    """How much of the series lies in picks, and how much of its readings."""
    picked, readings = np.diff(np.sort(start), append=np.inf).clip(max=m).sum(), np.count_nonzero(np.isfinite(values))
    return {"share_picked": float(picked / len(values)), "share_explained": float(picked / max(readings, 1))}


def assemble(series: xr.DataArray, source: Profile, picks: Picks, factor: float, patterns: Starts) -> xr.Dataset:
    """`series` has the reader's attributes, and `patterns` all the families' numbers."""
    if picks.bit_cost is None:  # that curve needs the order picked
        picks = picks.take(np.argsort(picks.start, kind="stable"))
    m, windows, units = source.m, source.windows, series.attrs.get("units", "unknown")
    start, member = picks.start, picks.family >= 0
    place, shapes, rows = (
        np.searchsorted(patterns, picks.family),
        source.shapes(start, SHAPE),
        source.shapes(start, RAW),
    )
    size = np.bincount(place[member], minlength=len(patterns))

    def by_family(rows: Floats) -> Floats:
        means = np.full((len(patterns), m), np.nan)
        for k in np.flatnonzero(size):
            means[k] = rows[picks.family == patterns[k]].mean(0)
        return means

    compared = shapes if source.normalize == SHAPE else source.shapes(start)
    apart, apart_units = np.full(len(start), np.nan), "1"
    apart[member] = np.linalg.norm(compared[member] - by_family(compared)[place[member]], axis=1)
    if source.normalize != SHAPE:
        apart, apart_units = apart / factor, units
    rows /= factor
    mean = (windows.samples[start] + windows.mean_offset[start]) / factor
    family_bits = np.bincount(place[member], picks.bits_saved[member], len(patterns)).astype(float)
    variables = {
        "start": variable(_EACH, start, "index of the first sample"),
        "role": flags(_EACH, picks.role, "role in the description", ROLE_MEANINGS),
        "variant": variable(_EACH, picks.variant, "which of its family's shapes it was matched with"),
        "bits_saved": variable(_EACH, picks.bits_saved, "bits saved", "bit"),
        "shape": variable((_EACH, "lag"), shapes, "z-normalised window"),
        "mean": variable(_EACH, mean, "mean of the window", units),
        "deviation": variable(_EACH, windows.norm[start] / np.sqrt(m) / factor, "standard deviation", units),
        **_energy(series, rows, units),
        "family_distance": variable(_EACH, apart, "distance from the family's mean", apart_units),
        "family_shape": variable(("pattern", "lag"), by_family(shapes), "mean shape of the family"),
        "family_value": variable(("pattern", "lag"), by_family(rows), "mean of the family", units),
        "family_size": variable("pattern", size, "members of the family"),
        "family_bits_saved": variable("pattern", family_bits, "bits saved", "bit"),
    }
    if picks.bit_cost is not None:
        variables["bit_cost"] = variable(_EACH, picks.bit_cost, "description length after this pick", "bit")
    coords = {
        "time": variable(_EACH, series[series.dims[0]].values[start], "time of the first sample"),
        "family": variable(_EACH, picks.family, "family; -1 for a discord"),
        "lag": variable("lag", np.arange(m), "samples from the start"),
        "pattern": variable("pattern", patterns, "family"),
    }
    attrs = facts_of(series) | _shares(series.values, start, m) | {"valid_windows": int(np.sum(windows.status == OK))}
    return xr.Dataset(variables, coords | _carried(series, start, m), attrs)
