"""Readings onto a regular grid."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError, listing
from daskmds.jit import inner
from daskmds.read.clock import choose_grid
from daskmds.read.numbers import Floats
from daskmds.read.readings import Readings
from daskmds.read.stamps import Times
from daskmds.variables import variable, variable_name

LONGEST_GRID = 500_000_000
_MOST_EMPTY = 1000  # steps for each reading, on a grid of over ten million


@dataclass
class Gridded:
    readings: Readings
    values: Floats
    carried: dict[str, Floats]
    first: int | None = None  # the time of values[0]
    step: int | None = None
    held: int = 0

    @property
    def has_holes(self) -> bool:
        """Whether missing samples may come of how the series was read, and not only of NaN that the user gave."""
        times = self.readings.times
        return times is not None and (self.readings.from_files or len(times) != len(self.values))

    def to_array(self) -> xr.DataArray:
        readings, n = self.readings, len(self.values)
        attrs: dict[str, Any] = {"long_name": readings.names[0], "rows_read": readings.rows}
        attrs |= {"units": readings.units[0]} if readings.units[0] else {}
        attrs["samples_missing"] = int(np.count_nonzero(~np.isfinite(self.values)))
        if self.first is None or self.step is None:
            dim, axis = "sample", variable("sample", np.arange(n), "sample")
        else:
            assert readings.grid
            times = readings.times
            if times is None or not np.may_share_memory(self.values, readings.values):
                times = np.arange(self.first, self.first + n * self.step, self.step, dtype=np.int64)
            dim, axis = "time", variable("time", times.view("M8[ns]"), "time")
            attrs |= {"step": durations.spell(self.step), "max_gap": durations.spell(readings.grid.max_gap)}
            attrs |= {"timezone": readings.zone, "samples_held": self.held}
            attrs |= {"first_time": durations.stamp(times[0]), "last_time": durations.stamp(times[-1])}
        coords = {
            variable_name(name): variable(dim, values, name, unit or "unknown")
            for (name, values), unit in zip(self.carried.items(), readings.units[1:], strict=True)
        }
        if len(coords) < len(readings.names) - 1:
            raise InputError(f"Two of the carried columns {listing(readings.names[1:])} are named alike. Rename one.")
        index = xr.indexes.PandasIndex(pd.Index(axis.values, copy=False), dim)
        # Through a Dataset, since a DataArray would copy the axis.
        coordinates = xr.Coordinates(index.create_variables({dim: axis}) | coords, {dim: index})
        array = xr.Dataset({"": (dim, self.values, attrs)}, coordinates)[""]
        array.name = readings.names[0]
        return array


def with_grid(readings: Readings) -> Readings:
    if readings.times is None or readings.grid:
        return readings
    every, max_gap = (
        None if readings.asked.get(name) is None else durations.nanoseconds(name, readings.asked[name], name != "every")
        for name in ("every", "max_gap")
    )
    return replace(readings, grid=choose_grid(readings.times, readings.values[0], readings.zone, every, max_gap))


def to_grid(readings: Readings) -> Gridded:
    readings = with_grid(readings)
    if not readings.made:
        readings.made.append(_placed(readings))
    return Gridded(readings, *readings.made[0])


def _placed(readings: Readings) -> tuple[Floats, dict[str, Floats], int | None, int | None, int]:
    times, grid, total = readings.times, readings.grid, bool(readings.asked.get("cumulative"))
    first, step, held = None, None, 0
    columns = readings.values
    if times is not None and grid:
        step = grid.step
        first = grid.origin + (int(times[0]) - grid.origin + grid.lead) // step * step
        n = (int(times[-1]) - first + grid.lead) // step + 1
        if n > LONGEST_GRID or n > max(10**7, _MOST_EMPTY * len(times)):
            raise InputError(
                f"{len(times):,} readings from {durations.stamp(times[0])} to {durations.stamp(times[-1])} would need "
                f"{n:,} steps of {durations.spell(step)}, past the limit. Check the stamps, or give a longer every."
            )
        as_it_is = n == len(times) and not grid.max_gap and times[0] == first and _is_even(times, step)
        columns = columns if as_it_is else np.full((len(readings.values), n), np.nan)
        for k in () if as_it_is else reversed(range(len(columns))):
            options = step, grid.max_gap, grid.holds_over_nan or k > 0, total and k == 0
            held = _place(times, np.ascontiguousarray(readings.values[k]), first - grid.lead, *options, columns[k])
    values = _rises(columns[0], readings.values[0], bool(held)) if total else columns[0]
    return values, dict(zip(readings.names[1:], columns[1:], strict=True)), first, step, held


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


def mend_for_gaps(readings: Readings, m: int) -> str:
    """Name the max_gap that would leave most windows whole."""
    if readings.times is None or readings.grid is None:
        return "Fill the gaps, or give a shorter window."
    times = readings.times[np.isfinite(readings.values[0])]
    steps, window = np.diff(times), m * readings.grid.step
    for gap in np.unique([durations.rounded_up(step) for step in np.unique(steps[steps > readings.grid.step])]):
        ends = np.flatnonzero(steps > gap)
        stretches = times[np.append(ends, -1)] - times[np.append(0, ends + 1)]
        if (stretches - window).clip(0).sum() > 0.8 * (stretches.sum() - window) > 0:
            spelt = durations.spell(int(gap))
            return f"Read the series with max_gap='{spelt}' to hold readings across the gaps, or with every='{spelt}'."
    return "No max_gap would mend that: give a shorter window."
