"""The readings of each step of a grid as one value: their mean, their mean over time, or their sum."""

import numpy as np

from daskmds.jit import inner
from daskmds.read.clock import Grid
from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times

_AROUND = 13  # steps, whose median is the clock's step at some time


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


def sums(times: Times, values: Floats, edges: Times, grid: Grid, out: Floats, has_beat: bool) -> int:
    """A step that lacks a reading of the clock's beat is missing, unless the last is held for it. Return those held.

    Without a beat, readings are events: a step without any has 0, unless it lies in a gap past `max_gap`.
    """
    from scipy.ndimage import median_filter

    steps, n = np.diff(times), len(out)
    beat = np.append(median_filter(steps, _AROUND, mode="mirror") if len(steps) else [], 0).astype(np.int64)
    beat[-1] = beat[-2] if len(steps) else grid.usual
    known = ~np.isnan(values)
    blank, times, values, beat = times[~known], times[known], values[known], beat[known]
    if not len(times):
        return 0
    steps, held = np.diff(times), 0
    if has_beat:
        lost = np.where(steps > 1.5 * beat[:-1], np.round(steps / np.maximum(beat[:-1], beat[1:])) - 1, 0).astype(int)
        filled = np.append(lost * (steps <= grid.max_gap * grid.holds_over_nan), 0)
        gaps = np.flatnonzero(lost > filled[:-1])
        # From the first to the last stamp that is lacking, in each gap and beyond both ends.
        firsts = np.r_[edges[0], times[gaps] + beat[gaps], times[-1] + beat[-1]]
        lasts = np.r_[times[0] - beat[0], times[gaps + 1] - np.maximum(beat[gaps], beat[gaps + 1]), edges[-1]]
        lasts[1:-1] = np.maximum(lasts[1:-1], firsts[1:-1])
        if held := int(filled.sum()):
            rows = np.arange(len(times)).repeat(filled + 1)
            turns = np.arange(len(rows)) - np.searchsorted(rows, rows)
            times, values = times[rows] + turns * beat[rows], values[rows]
    else:
        gaps = np.flatnonzero(steps > grid.max_gap)
        firsts, lasts = np.r_[times[gaps], blank], np.r_[times[gaps + 1], blank]
    out[:] = np.bincount(np.searchsorted(edges, times, "right") - 1, values, n)[:n]
    starts, ends = (np.searchsorted(edges, own[firsts <= lasts], "right") for own in (firsts, lasts))
    out[np.cumsum(np.bincount(starts - 1, minlength=n + 2) - np.bincount(ends, minlength=n + 2))[:n] > 0] = np.nan
    return held
