"""Readings onto a regular grid."""

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError, listing
from daskmds.read import rates, steps, words
from daskmds.read.clock import Grid, choose_grid
from daskmds.read.contents import Facts
from daskmds.read.duplicates import Tidy
from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times
from daskmds.read.totals import resets_of, rises_of
from daskmds.read.units import is_energy
from daskmds.variables import variable, variable_name


def _how(grid: Grid, options: Facts) -> str:
    if options.get("cumulative"):
        return "rise"
    if options.get("how") == "sum":
        return "sum"
    return "mean over time" if grid.is_weighted else "mean"


def _worded(rows: Tidy, has_words: bool) -> list[int]:
    """The carried columns that hold categories. Words in the others become NaN."""
    worded = []
    for k in range(1, len(rows.values) if has_words else 0):
        if words.are_categories(rows.values[k]):
            worded.append(k)
        else:
            rows.values[k, words.is_coded(rows.values[k])] = np.nan
    return worded


def _refuse_off_calendar(grid: Grid, about: Facts, options: Facts) -> None:
    if grid.step >= durations.DAY and grid.step != grid.usual and about["offsets"] and "timezone" not in options:
        raise InputError(
            f"Steps of {durations.spell(grid.step)} need the local calendar, which the stamps' offsets do not tell. "
            "Give its timezone by name, or 'UTC'."
        )
    is_odd = grid.step % durations.HOUR and grid.step % durations.MONTH
    if grid.step > durations.DAY and is_odd and "every" not in options:
        raise InputError(
            f"The readings are about {durations.about(grid.step / 1e9)} apart, on no regular dates. "
            f"Read them with every='{rates.spelt(grid.step)}'."
        )


def _on_clock(
    rows: Tidy, about: Facts, options: Facts, worded: list[int], has_store: bool
) -> tuple[Times, Floats, Facts]:
    """The grid's times, the columns on it, and the attributes that describe it."""
    every, max_gap = (
        durations.nanoseconds(key, options[key], zero=True) if key in options else None for key in ("every", "max_gap")
    )
    is_even = _is_even(rows.times)
    found = [] if is_even else rates.changing_rates(rows.lasting().times)
    if found and not options.get("cumulative"):
        is_named = is_energy(about["names"][0], about["units"][0])
        is_amount = is_named or rates.are_amounts(rows.times, rows.values[0], found)
        _refuse_unsettled(found, is_amount, options, has_store)
    sample = slice(1000 if is_even else None)
    grid = choose_grid(rows.times[sample], rows.values[0, sample], about["zone"], every, max_gap, found)
    _refuse_off_calendar(grid, about, options)
    how = _how(grid, options)
    if is_even and _is_own_grid(rows.times, grid):
        axis, columns, held = rows.times, rows.values, 0
    else:
        axis, columns, held = _placed(rows, grid, how, worded, found)
    attrs: Facts = {"step": durations.spell(grid.step), "max_gap": durations.spell(grid.max_gap), "how": how}
    attrs |= {"timezone": about["zone"], "samples_held": held}
    return axis, columns, attrs | {"first_time": durations.stamp(axis[0]), "last_time": durations.stamp(axis[-1])}


def _rises(rows: Tidy, axis: np.ndarray, totals: Floats, is_spread: bool) -> Floats:
    rises = rises_of(totals, rows.values[0], is_spread)
    if rows.times is not None and 2 * len(axis) <= len(rows.times):  # a step's last total hides a reset within it
        rises[np.searchsorted(axis.view(np.int64), rows.times[resets_of(rows.values[0])], "right") - 1] = np.nan
    return rises


def to_grid(rows: Tidy, about: Facts, options: Facts, has_store: bool = False) -> xr.DataArray:
    """The series, with carried columns as coordinates. `about` has their names, units and words, and the zone."""
    (name, *carried), (unit, *units), worded = about["names"], about["units"], _worded(rows, bool(about["words"]))
    attrs: Facts = {"long_name": name} | ({"units": unit} if unit else {})
    if rows.times is None:
        dim, axis, columns = "sample", np.arange(rows.values.shape[1]), rows.values
    else:
        times, columns, described = _on_clock(rows, about, options, worded, has_store)
        dim, axis, attrs = "time", times.view("M8[ns]"), attrs | described
    values = (
        _rises(rows, axis, columns[0], bool(attrs.get("samples_held"))) if options.get("cumulative") else columns[0]
    )
    attrs["samples_missing"] = int(np.count_nonzero(np.isnan(values)))
    coords = {
        variable_name(label): variable(
            dim, words.decode(columns[k], about["words"]) if k in worded else columns[k], label, unit or "unknown"
        )
        for k, (label, unit) in enumerate(zip(carried, units, strict=True), 1)
    }
    if len(coords) < len(carried):
        raise InputError(f"Two of the carried columns {listing(carried)} are named alike. Rename one.")
    index = xr.indexes.PandasIndex(pd.Index(axis, copy=False), dim)
    # Through a Dataset, since a DataArray would copy the axis.
    coordinates = xr.Coordinates(index.create_variables({dim: variable(dim, axis, dim)}) | coords, {dim: index})
    array = xr.Dataset({"": (dim, values, attrs)}, coordinates)[""]
    array.name = name
    return array


def _is_even(times: Times) -> bool:
    step = times[min(1, len(times) - 1)] - times[0]
    return all((np.diff(times[at : at + 2**16 + 1]) == step).all() for at in range(0, len(times), 2**16))


def _is_own_grid(times: Times, grid: Grid) -> bool:
    return len(times) > 1 and times[1] - times[0] == grid.step < durations.DAY and grid.ticks(times[:1])[0] == times[0]


def _refuse_unsettled(found: list[rates.Rate], is_amount: bool, options: Facts, has_store: bool) -> None:
    """A rate that changes needs a step; and amounts per interval mean something else at each rate."""
    needs_step, needs_how = not options.keys() & {"every", "max_gap"}, is_amount and "how" not in options
    if needs_step or needs_how:
        before, after, slowest = (
            rates.spelt(step) for step in (found[0].step, found[1].step, max(r.step for r in found))
        )
        how = " and how='sum' (or 'mean', if they are no amounts per interval)"
        if not needs_how:
            how = "" if "how" in options else " (and how='sum', if they are amounts per interval)"
        raise InputError(
            f"The sample rate changes: readings are {before} apart until {durations.stamp(found[1].start)}, and then "
            f"{after}. Read them with every='{slowest}'{how}{', and set revise' * has_store}."
        )


def _placed(rows: Tidy, grid: Grid, how: str, worded: list[int], found: list[rates.Rate]) -> tuple[Times, Floats, int]:
    """The grid's times, the columns on it, and the number of steps held."""
    if how == "sum":
        slowest, has_beat = max((rate.step for rate in found), default=grid.usual), bool(found) or not grid.is_weighted
        rows = rows.averaged() if has_beat else rows  # two events may well share a stamp
        if has_beat and slowest > 1.1 * grid.step:
            raise InputError(
                f"Readings {rates.spelt(slowest)} apart cannot be summed into steps of {durations.spell(grid.step)}. "
                f"Read them with every='{rates.spelt(slowest)}'."
            )
        if grid.is_locked and not grid.lead and not found:  # a stamp that is a little early belongs to the next step
            grid = grid._replace(lead=grid.usual // 10)
    elif how == "mean over time":
        rows = rows.lasting()
    ticks = grid.ticks(rows.times)
    edges = ticks - grid.lead if grid.lead else ticks
    placed, held = np.full((len(rows.values), len(ticks) - 1), np.nan), 0
    for k in reversed(range(len(placed))):
        column = rows.times, np.ascontiguousarray(rows.values[k]), edges, grid, placed[k]
        if how == "sum" and not k:
            held = steps.sums(*column, found if has_beat else None)
        elif how == "mean over time":
            held = steps.means_over_time(*column, grid.holds_over_nan or k > 0)
        else:
            held = steps.means(*column, grid.holds_over_nan or k > 0, how == "rise" and not k)
        if k in worded:  # a step has its last word
            known = np.flatnonzero(~np.isnan(rows.values[k]))
            lasts = known[(np.searchsorted(rows.times[known], edges[1:]) - 1).clip(0)]
            placed[k] = np.where(np.isnan(placed[k]), np.nan, rows.values[k, lasts])
    if grid.lead and grid.step >= durations.DAY and grid.zone == "UTC":  # offsets show summer time, but not its zone
        own = np.searchsorted(edges, rows.times, "right") - 1
        is_moved = np.abs(rows.times - ticks[own]) == durations.HOUR
        ticks[own[is_moved]] = rows.times[is_moved]
    return ticks[:-1], placed, held


def step_of(series: xr.DataArray | xr.Dataset) -> int | None:
    return durations.nanoseconds("step", series.attrs["step"]) if "step" in series.attrs else None


def mend_for_gaps(series: xr.DataArray, m: int) -> str:
    """Name the max_gap that would leave most windows whole."""
    if not (step := step_of(series)):
        return "Fill the gaps, or give a shorter window."
    times = step * np.flatnonzero(np.isfinite(series.values))
    apart, window = np.diff(times), m * step
    if series.attrs["max_gap"] != "0s":  # readings that lie off the grid may be a step further apart
        apart[apart > step] += step
    for gap in np.unique([durations.rounded_up(gap) for gap in np.unique(apart[apart > step])]):
        ends = np.flatnonzero(apart > gap)
        stretches = times[np.append(ends, -1)] - times[np.append(0, ends + 1)]
        if (stretches - window).clip(0).sum() > 0.8 * (stretches.sum() - window) > 0:
            spelt = durations.spell(int(gap))
            return f"Read the series with max_gap='{spelt}' to hold readings across the gaps, or with every='{spelt}'."
    return "No max_gap would mend that: give a shorter window."
