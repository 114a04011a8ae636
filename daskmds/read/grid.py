"""Readings onto a regular grid."""

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError, listing
from daskmds.jit import inner
from daskmds.read.clock import Grid, choose_grid
from daskmds.read.contents import Facts
from daskmds.read.numbers import Floats
from daskmds.read.readings import Readings
from daskmds.read.stamps import Times
from daskmds.variables import variable, variable_name

LONGEST_GRID = 500_000_000
_MOST_EMPTY = 1000  # steps for each reading, on a grid of over ten million


def to_grid(readings: Readings, about: Facts, options: Facts) -> xr.DataArray:
    """The series, with carried columns as coordinates. `about` has the columns' names and units, and the zone."""
    times, columns, total = readings.times, readings.values, bool(options.get("cumulative"))
    (name, *carried), (unit, *units) = about["names"], about["units"]
    attrs: Facts = {"long_name": name} | ({"units": unit} if unit else {})
    if times is None:
        dim, axis, held = "sample", np.arange(readings.rows), 0
    else:
        every, max_gap = (
            durations.nanoseconds(key, options[key], zero=True) if key in options else None
            for key in ("every", "max_gap")
        )
        grid = choose_grid(times, columns[0], about["zone"], every, max_gap)
        axis, columns, held = _placed(times, columns, grid, total)
        attrs |= {"step": durations.spell(grid.step), "max_gap": durations.spell(grid.max_gap)}
        attrs |= {"timezone": about["zone"], "samples_held": held}
        attrs |= {"first_time": durations.stamp(axis[0]), "last_time": durations.stamp(axis[-1])}
        dim, axis = "time", axis.view("M8[ns]")
    values = _rises(columns[0], readings.values[0], bool(held)) if total else columns[0]
    attrs["samples_missing"] = int(np.count_nonzero(np.isnan(values)))
    coords = {
        variable_name(label): variable(dim, column, label, unit or "unknown")
        for label, column, unit in zip(carried, columns[1:], units, strict=True)
    }
    if len(coords) < len(carried):
        raise InputError(f"Two of the carried columns {listing(carried)} are named alike. Rename one.")
    index = xr.indexes.PandasIndex(pd.Index(axis, copy=False), dim)
    # Through a Dataset, since a DataArray would copy the axis.
    coordinates = xr.Coordinates(index.create_variables({dim: variable(dim, axis, dim)}) | coords, {dim: index})
    array = xr.Dataset({"": (dim, values, attrs)}, coordinates)[""]
    array.name = name
    return array


def _placed(times: Times, columns: Floats, grid: Grid, total: bool) -> tuple[Times, Floats, int]:
    """The grid's times, the columns on it, and the number of steps held."""
    step = grid.step
    first = grid.origin + (int(times[0]) - grid.origin + grid.lead) // step * step
    n = (int(times[-1]) - first + grid.lead) // step + 1
    if n > LONGEST_GRID or n > max(10**7, _MOST_EMPTY * len(times)):
        raise InputError(
            f"{len(times):,} readings from {durations.stamp(times[0])} to {durations.stamp(times[-1])} would need "
            f"{n:,} steps of {durations.spell(step)}, past the limit. Check the stamps, or give a longer every."
        )
    if n == len(times) and not grid.max_gap and times[0] == first and _is_even(times, step):
        return times, columns, 0
    placed = np.full((len(columns), n), np.nan)
    for k in reversed(range(len(columns))):
        options = step, grid.max_gap, grid.holds_over_nan or k > 0, total and k == 0
        held = _place(times, np.ascontiguousarray(columns[k]), first - grid.lead, *options, placed[k])
    return first + step * np.arange(n), placed, held


def refuse_running_total(values: Floats, name: str, cumulative: bool | None) -> None:
    """Refuse a running total that is not said to be one, and the reverse."""
    if cumulative and np.mean(values[1:] < values[:-1]) > 0.25:
        raise InputError(f"{name!r} falls too often to be a running total. Leave cumulative out.")
    # Most series fall often, which their first readings show.
    if cumulative is not None or np.count_nonzero(values[1:100_000] < values[:-1][:99_999]) > 2_000:
        return
    values = values[np.isfinite(values)]
    falls, rises = values[1:] < values[:-1], np.count_nonzero(values[1:] > values[:-1])
    resets_only = (values[1:][falls] < 0.5 * values[:-1][falls]).all() and falls.sum() <= 0.02 * rises
    if rises >= 10 and resets_only:
        raise InputError(
            f"{name!r} only rises, as a running total does. Set cumulative=True to analyse its rise "
            "over each step, or cumulative=False to take it as it is."
        )


def _is_even(times: Times, step: int) -> bool:
    return all((np.diff(times[at : at + 2**16 + 1]) == step).all() for at in range(0, len(times), 2**16))


@inner
def _place(
    times: Times, values: Floats, edge: int, step: int, max_gap: int, over_nan: bool, last: bool, out: Floats
) -> int:
    """Average the readings of each step, and hold across short gaps. Return the steps held.

    Of a running total take the `last`, and spread a gap's rise over it.
    """
    held, slot, count, base, excess = 0, -1, 0, 0.0, 0.0
    before, holding = 0, False
    for k in range(len(times)):
        value = values[k]
        if not np.isfinite(value):
            holding = holding and over_nan
            continue
        since = times[k] - edge
        here = slot + 1 if (slot + 1) * step <= since < (slot + 2) * step else since // step
        if here != slot:
            if holding and times[k] - times[before] <= max_gap:
                for empty in range(slot + 1, here):
                    out[empty] = values[before] + (
                        (value - values[before]) * (empty - slot) / (here - slot) if last else 0
                    )
                held += here - slot - 1
            slot, count, base, excess = here, 0, value, 0.0
        # Averaged as departures from the first, so that equal readings give exactly that value.
        count += 1
        excess += value - base
        out[slot] = value if last or count == 1 else base + excess / count
        before, holding = k, True
    return held


def _rises(totals: Floats, source: Floats, spread: bool) -> Floats:
    """Differences rounded to the source's precision, so that a steady counter is flat. A reset is missing."""
    rises = np.append(np.nan, np.diff(totals))
    known = source[np.isfinite(source)]
    if len(known):
        most = 13 - int(np.log10(np.abs(known).max() or 1))
        sample = known[:: max(1, len(known) // 10_000)]
        kind = np.float32 if (sample.astype(np.float32) == sample).all() else np.float64
        exact = (
            d for d in range(most) if all((x.round(d).astype(kind) == x.astype(kind)).all() for x in (sample, known))
        )
        rises = rises.round(min(next(exact, most) + 2 * (spread and kind is np.float64), most))
    moves = np.flatnonzero(np.abs(rises) > 0)
    for k in np.flatnonzero(rises[moves[:-1]] < 0):
        if totals[moves[k + 1]] >= totals[moves[k] - 1]:  # back at once where it was: a dropout, not a reset
            rises[moves[k] : moves[k + 1] + 1] = np.nan
    rises[rises < 0] = np.nan
    return rises


def step_of(series: xr.DataArray) -> int | None:
    return durations.nanoseconds("step", series.attrs["step"]) if "step" in series.attrs else None


def mend_for_gaps(series: xr.DataArray, m: int) -> str:
    """Name the max_gap that would leave most windows whole."""
    if not (step := step_of(series)):
        return "Fill the gaps, or give a shorter window."
    times = step * np.flatnonzero(np.isfinite(series.values))
    steps, window = np.diff(times), m * step
    if series.attrs["max_gap"] != "0s":  # readings that lie off the grid may be a step further apart
        steps[steps > step] += step
    for gap in np.unique([durations.rounded_up(gap) for gap in np.unique(steps[steps > step])]):
        ends = np.flatnonzero(steps > gap)
        stretches = times[np.append(ends, -1)] - times[np.append(0, ends + 1)]
        if (stretches - window).clip(0).sum() > 0.8 * (stretches.sum() - window) > 0:
            spelt = durations.spell(int(gap))
            return f"Read the series with max_gap='{spelt}' to hold readings across the gaps, or with every='{spelt}'."
    return "No max_gap would mend that: give a shorter window."
