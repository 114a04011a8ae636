"""Row cores *visit* stretches of column cores. Four tests, each on what passed the one before:

1. `_visit` takes a row core's correlations with all of a stretch's cores from a transform, and applies the bound.
2. `passing_parts` applies it again to each part of the core's windows, by the means of blocks of samples.
3. `_follow` runs a register of diagonals through the windows of those parts in float32.
4. `replay` repeats a stride of one diagonal in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numpy.typing import NDArray

from daskmds.jit import inlined, inner, pasted
from daskmds.profile import fft
from daskmds.profile import vectors as v
from daskmds.profile.registers import STRIDE, margins, near_cores, of_windows, passing, passing_parts, row_core
from daskmds.profile.replay import Side, Sums, replay
from daskmds.profile.stretches import Scratch, Stretches, set_bounds, set_thresholds
from daskmds.profile.sweep import best_lane
from daskmds.profile.vectors import LANES, Reals
from daskmds.profile.windows import Floats

# Costs, in pairs swept. They affect speed only.
_PER_HIT, _PER_PART = 500.0, 170.0
_PER_FOLLOW, _PER_SAMPLE, _PER_FOLLOWED = 800.0, 12.0, 42.0
_PER_REPLAYED, _PER_DIRECT_TERM = 50.0, 3.0
_SPREAD = 16
GIVE_UP = 2.0  # times the sweep's cost
_MOST_EXCESS = 2.0  # counted for one visit, so that one bad core does not give up a stretch, nor the reverse

PAIRS, FOLLOWED, COST, EXCESS_COST = TOTALS = range(4)


class Limits(NamedTuple):
    """A visit's excess is its cost over the affordable one, less 1."""

    visit: float = 8.0  # the excess at which it is broken off, and its core left to the sweep
    core_or_stretch: float = 16.0  # the summed excess at which that is left to the sweep
    tile: float = 3e8  # in pairs swept: the summed excess at which all remaining cores are


class Work(NamedTuple):
    exclusion: int
    limits: Limits
    transform_error: float
    follow_error: float
    rows: Side
    columns: Side
    down: Stretches  # a batch of single cores
    across: Stretches  # all the columns
    row_spectra: Reals  # one for each two cores of the batch, as real and imaginary part
    column_spectra: Reals  # conjugate
    table: fft.Tables
    core_excess: Floats  # of all the rows
    stretch_excess: Floats
    raised: Floats  # by stretch of columns: the keys improved since its bounds were set
    totals: Floats
    # Scratch.
    z: Reals  # covariances of two row cores with a stretch of column cores
    hits: NDArray[np.uint32]
    margin: Reals
    sums: Sums
    scratch: Scratch


class _Visit(NamedTuple):
    k: int  # in the batch
    core: int
    stretch: int


@inner
def visit_all(work: Work, batch: NDArray[np.int64]) -> None:
    """These row cores, which fill `work.down`, visit one stretch after another while it is in the cache."""
    down, across, hop = work.down, work.across, work.across.cores
    rows, columns, limits, affordable = work.rows, work.columns, work.limits, GIVE_UP * hop * down.height
    for k in range(len(batch)):
        set_bounds(down, k, rows, (batch[k] + 1) * down.height - 1, work.scratch)
    for stretch in range(len(work.stretch_excess)):
        transformed, stop = -1, min(hop, len(columns.keys) + down.height - 1 - stretch * hop)
        if work.raised[stretch] > hop:
            set_bounds(across, stretch, columns, stretch * hop, work.scratch)
            work.raised[stretch] = 0
        for k in range(len(batch)):
            core = (batch[k] + 1) * down.height - 1
            start = max(0, rows.first + core + work.exclusion + 1 - columns.first - stretch * hop)
            is_given_up = max(work.core_excess[batch[k]], work.stretch_excess[stretch]) > limits.core_or_stretch
            if start >= stop or is_given_up or np.isnan(down.of_cores.scale[k * down.room]):
                continue
            if transformed != k // 2:
                transformed = k // 2
                fft.transform(work.row_spectra[transformed], work.column_spectra[stretch], work.z, work.table)
            most = affordable * (1 + limits.visit)
            cost, raised = _visit(work, _Visit(k, core, stretch), start // LANES, (stop + LANES - 1) // LANES, most)
            if raised:
                work.raised[stretch] += raised
                set_bounds(down, k, rows, core, work.scratch)
            excess = min(cost / affordable - 1, _MOST_EXCESS)
            work.core_excess[batch[k]] += np.inf if cost > most else excess
            work.stretch_excess[stretch] += excess
            work.totals[EXCESS_COST] += excess * affordable
            work.totals[PAIRS] += (stop - start) * down.height
            work.totals[COST] += cost


@pasted
def _visit(work: Work, visit: _Visit, start: int, stop: int, most: float) -> tuple[float, int]:
    """Search some registers of the stretch, unless that costs too much. Return the cost and the keys improved."""
    a, b, z, exits, hits = work.down, work.across, work.z[visit.k % 2 * LANES :], work.table.exit, work.hits
    i, j = visit.k * a.room, visit.stretch * b.room
    row = row_core(a.of_cores, i)
    error, count = v.filled(row[0], work.transform_error), 0
    for register in range(start, stop):  # without a branch, which would often be mispredicted
        c, cov = j + register * LANES, v.load(z, exits[np.uint64(register)])
        hits[np.uint64(count)] = register
        count += near_cores(b.of_cores, c, row, v.add(cov, error)) != 0
    cost, raised = 0.0, 0
    _spread(hits, count)
    for hit in range(count):
        column, cov = hits[hit] * LANES, v.load(z, exits[hits[hit]])
        if not passing(a.of_cores, i, b.of_cores, j + column, v.add(cov, error)):
            continue
        cov = v.add(cov, v.filled(cov, work.transform_error + work.follow_error))
        parts = passing_parts(a, i, b, j + column, cov)
        cost += _PER_HIT + _PER_PART * a.height / a.part_height
        if parts:
            first, last = trailing_zeros(parts) * a.part_height, (64 - leading_zeros(parts)) * a.part_height
            wasted, rose = _follow(work, visit, column, of_windows(a, i, b, j + column, cov, first), first, last)
            cost += _PER_FOLLOW + _PER_SAMPLE * a.height + _PER_FOLLOWED * (last - first) + wasted
            raised += rose
            work.totals[FOLLOWED] += LANES * (last - first)
        if cost > most:
            break
    return cost, raised


@inlined
def _spread(hits: NDArray[np.uint32], count: int) -> None:
    """Bring a few from all over to the front, and a few of those to their front.

    That raises the thresholds early, where neighbours would each beat the last by a little.
    """
    while count > _SPREAD:
        count //= _SPREAD
        for k in range(count):
            hits[k], hits[(k + 1) * _SPREAD - 1] = hits[(k + 1) * _SPREAD - 1], hits[k]


@pasted
def _follow(work: Work, visit: _Visit, column: int, cov: Any, first: int, last: int) -> tuple[float, int]:
    """From the covariances at window `first` of the cores on. Return the cost wasted and the keys improved."""
    a, b = work.down, work.across
    i, j = visit.k * a.room, visit.stretch * b.room + column
    wasted, raised, is_replayed = 0.0, 0, False
    for start in range(first, last, STRIDE):
        steps = min(STRIDE, last - start)
        increment, margin = margins(a, i + start, b, j + start, cov, steps)
        passed = v.not_negative(margin)
        if passed:
            if not is_replayed:
                is_replayed = True
                for lane in range(LANES):
                    work.sums.row[lane] = -a.m
            v.store(work.margin, 0, margin)
        while passed:
            lane = best_lane(passed, work.margin)
            passed ^= 1 << lane
            cost, rose = _replay(work, visit, column, lane, start, steps)
            wasted, raised = wasted + cost, raised + rose
            if rose and passed:
                passed &= v.not_negative(margins(a, i + start, b, j + start, cov, steps)[1])
        cov = v.add(cov, increment)
    return wasted, raised


@pasted
def _replay(work: Work, visit: _Visit, column: int, lane: int, step: int, steps: int) -> tuple[float, int]:
    rows, columns, a, b = work.rows, work.columns, work.down, work.across
    first_row, first_column = visit.core - a.height + 1, visit.stretch * b.cores - a.height + 1
    shift, row = first_column + column + lane - first_row, first_row + step
    start, stop = max(row, -shift), min(row + steps, len(rows.keys), len(columns.keys) - shift)
    if start >= stop or columns.first - rows.first + shift <= work.exclusion:
        return 0.0, 0
    cost = _PER_REPLAYED * steps + _PER_DIRECT_TERM * min(a.m, 16 * (start - work.sums.row[lane]))
    raised = replay(rows, columns, a.m, start, stop, shift, work.sums, lane)
    column += lane + step
    set_thresholds(rows.sizes, a.threshold[visit.k * a.room :], rows.min_score, first_row, step, step + steps)
    set_thresholds(
        rows.sizes, b.threshold[visit.stretch * b.room :], columns.min_score, first_column, column, column + steps
    )
    return cost if raised < 0 else 0.0, max(raised, 0)
