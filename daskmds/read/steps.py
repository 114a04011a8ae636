"""The readings of each step of a grid as one value: their mean, their mean over time, or their sum."""

import numpy as np

from daskmds.jit import inner
from daskmds.read.clock import Grid
from daskmds.read.numbers import Floats
from daskmds.read.rates import Rate
from daskmds.read.stamps import Times

_Spans = tuple[Times, Times]  # first and last times


@inner
def _mean(
    times: Times, values: Floats, edges: Times, max_gap: int, over_nan: bool, last: bool, usual: int, out: Floats
) -> int:
    held, slot, here, weights, base, excess = 0, -1, 0, 0.0, 0.0, 0.0
    before, holding = 0, False
    for k in range(len(times)):
        value = values[k]
        if not np.isfinite(value):
            holding = holding and over_nan
            continue
        while times[k] >= edges[here + 1]:
            here += 1
        if here != slot:
            if holding and times[k] - times[before] <= max_gap:
                for empty in range(slot + 1, here):
                    share = (empty - slot) / (here - slot) if last else 0
                    out[empty] = values[before] + (value - values[before]) * share
                held += here - slot - 1
            slot, weights, base, excess = here, 0.0, value, 0.0
        lasts = times[k + 1] - times[k] if k + 1 < len(times) else 0
        weight = lasts / usual if 0 < 2 * lasts < usual else 1.0
        # Averaged as departures from the first, so that equal readings give exactly that value.
        weights += weight
        excess += weight * (value - base)
        out[slot] = value if last else base + excess / weights
        before, holding = k, True
    return held


def means(times: Times, values: Floats, edges: Times, grid: Grid, out: Floats, over_nan: bool, last: bool) -> int:
    """Average the readings of each step, hold across short gaps, and return the steps held.

    On a clock with a phase, a reading that is superseded within half a step weighs only the time that it lasted.
    Of a running total take the `last`, and spread a gap's rise over it.
    """
    return _mean(times, values, edges, grid.max_gap, over_nan, last, grid.usual * grid.is_locked, out)


@inner
def _weigh(times: Times, values: Floats, edges: Times, max_gap: int, usual: int, out: Floats) -> int:
    held, slot, here, covered, base, excess = 0, -1, 0, 0, 0.0, 0.0
    for k in range(len(times)):
        start, value = times[k], values[k]
        if not np.isfinite(value):
            continue
        while start >= edges[here + 1]:
            here += 1
        stop = min(start + usual, edges[here + 1])
        if k + 1 < len(times):
            stop = times[k + 1] if times[k + 1] - start <= max_gap else min(stop, times[k + 1])
        own = here
        while start < stop:
            if own != slot:
                slot, covered, base, excess = own, 0, value, 0.0
                held += own != here and stop >= edges[own + 1]
            end = min(stop, edges[own + 1])
            covered += end - start
            excess += (end - start) * (value - base)
            out[slot] = base + excess / covered
            start, own = end, own + 1
    return held


def means_over_time(times: Times, values: Floats, edges: Times, grid: Grid, out: Floats, over_nan: bool) -> int:
    """Each reading lasts until the next, or for a usual step if that is past `max_gap`. Return the steps held."""
    if over_nan and np.isnan(values).any():
        times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    return _weigh(times, values, edges, grid.max_gap, grid.usual, out)


def _on_beat(times: Times, values: Floats, edges: Times, grid: Grid, rates: list[Rate]) -> tuple[Times, Floats, _Spans]:
    """The readings with those that are held for lost ones, and the stamps that are still lacking."""
    starts, steps = np.array(rates or [Rate(0, grid.usual)]).T
    beat, apart = steps[(np.searchsorted(starts, times, "right") - 1).clip(0)], np.diff(times)
    slower = np.maximum(beat[:-1], beat[1:])
    lost = np.where(apart > 1.5 * beat[:-1], np.round(apart / slower) - 1, 0).astype(int)
    held = np.where(apart <= grid.max_gap, lost, 0) if grid.holds_over_nan else np.zeros_like(lost)
    gaps = np.flatnonzero(lost > held)
    firsts = times[gaps] + beat[gaps]
    lasts = np.maximum(firsts, times[gaps + 1] - slower[gaps])
    lacking = np.r_[edges[0], firsts, times[-1] + beat[-1]], np.r_[times[0] - beat[0], lasts, edges[-1]]
    if not held.any():
        return times, values, lacking
    rows = np.arange(len(times)).repeat(np.append(held, 0) + 1)
    return times[rows] + (np.arange(len(rows)) - np.searchsorted(rows, rows)) * beat[rows], values[rows], lacking


def sums(times: Times, values: Floats, edges: Times, grid: Grid, out: Floats, rates: list[Rate] | None) -> int:
    """A step that lacks a reading is missing, unless the last is held for it. Return the readings held.

    `rates` is None on an irregular clock, whose readings are events: a step without any has 0, except in a gap.
    """
    is_known, n = ~np.isnan(values), len(out)
    blank, times, values = times[~is_known], times[is_known], values[is_known]
    if not (given := len(times)):
        return 0
    if rates is None:
        gaps = np.flatnonzero(np.diff(times) > grid.max_gap)
        firsts, lasts = np.r_[times[gaps], blank], np.r_[times[gaps + 1], blank]
    else:
        times, values, (firsts, lasts) = _on_beat(times, values, edges, grid, rates)
    out[:] = np.bincount(np.searchsorted(edges, times, "right") - 1, values, n)[:n]
    starts, ends = (np.searchsorted(edges, own[firsts <= lasts], "right") for own in (firsts, lasts))
    out[np.cumsum(np.bincount(starts - 1, minlength=n + 2) - np.bincount(ends, minlength=n + 2))[:n] > 0] = np.nan
    return len(times) - given
