"""A tile by visiting every pair.

Three tests, each on what passed the one before:

1. `_sweep` runs a patch of diagonals in float32 at two FMAs a pair, and once a stride compares the
   peak covariance with the lowest threshold of the rows and columns passed. Where norms change too fast for
   that, it tests each pair instead, at twice the cost.
2. `_test_register` repeats that stride for one register, testing each pair against its own threshold.
3. `replay` repeats it for one diagonal in float64, and records matches.

The first two add a proven error bound, so they only save work: the third alone decides. Where windows
are so alike that float32 lets most pairs through, the tile starts over with the first two in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from daskmds.jit import inlined, inner, pasted
from daskmds.profile import thresholds
from daskmds.profile import vectors as v
from daskmds.profile.layout import Layout, Scaled, lay_out, set_thresholds, slide_minimum, stride_for
from daskmds.profile.replay import Side, Sums, replay
from daskmds.profile.vectors import LANES, SPAN, WIDTH, Reals

Run = tuple[int, int, int]
Runs = NDArray[np.int64]

# When this share of registers passes the coarse test but not the next, the next strips take the fine one.
_MOST_FALSE_HITS, _FINE_STRIPS = 0.2, 15
_FINE_WINDOW = 8  # in strides: up to this length, most strips take it
_USUAL_WASTE = 0.03  # the share of the pairs swept that may be replayed for nothing
_WASTE_BUDGET, _LEAST_BUDGET = 1e-3, 1e6  # the share and the pairs beyond that, after which float32 is given up
_RUN_COST = SPAN // 2  # in windows, beside its lead-in
_GOLDEN_SECTION = 0.382  # a hop of this share of the strips spreads them evenly


class _Lanes(NamedTuple):
    """The patch's diagonals: their sums, and where float64 last left each."""

    base: Reals  # the covariance before this stride
    upper: Reals  # that, plus its error bound
    margin: Reals  # by how much each lane of one register passes its threshold
    sums: Sums


def pair_cost(m: int) -> float:
    """On data other than noise. The fine test doubles it, and is needed where norms change much within a stride."""
    return 1 + min(1, _FINE_WINDOW * stride_for(m) / m)


def cost(row_runs: Runs, column_runs: Runs, m: int) -> float:
    """With the steps that only pad the runs and lead into them."""
    height, width = (float(np.ptp(runs, axis=1).sum()) for runs in (row_runs, column_runs))
    padding = _RUN_COST + m
    return pair_cost(m) * height * width + padding * (
        height * len(column_runs) + (width + padding * len(column_runs)) * len(row_runs)
    )


def sweep(rows: Side, row_runs: Runs, columns: Side, column_runs: Runs, m: int, offsets: range) -> None:
    """Improve both sides' keys by the pairs of these runs at these offsets, and perhaps at a few more."""
    most_waste = max(_WASTE_BUDGET * len(rows.keys) * min(len(columns.keys), len(offsets)), _LEAST_BUDGET)
    for dtype, budget in (np.float32, most_waste), (np.float64, np.inf):
        down = lay_out(rows, row_runs, m, dtype)
        across = down if rows is columns and row_runs is column_runs else lay_out(columns, column_runs, m, dtype)
        lanes = _Lanes._make([*v.aligned(3, SPAN, dtype), Sums.of(SPAN)])
        if _search(down, across, lanes, m, (offsets.start, offsets.stop), stride_for(m), budget):
            break


@inlined
def best_lane(lanes: int, margin: Reals) -> int:
    """Of these diagonals, the one to replay first: its matches beat most of its neighbours'."""
    best = trailing_zeros(lanes)
    for k in range(best + 1, LANES):
        if lanes >> k & 1 and margin[k] > margin[best]:
            best = k
    return best


@inner
def _search(
    rows: Layout, columns: Layout, lanes: _Lanes, m: int, offsets: tuple[int, int], stride: int, budget: float
) -> bool:
    """Return False on giving up, once `budget` more pairs were replayed for nothing than is usual."""
    fine = 0
    for r in range(len(rows.runs)):
        down = rows.runs[r, 0], rows.runs[r, 1], rows.runs[r, 2]
        height = down[1] - down[0]
        for c in range(len(columns.runs)):
            across = columns.runs[c, 0], columns.runs[c, 1], columns.runs[c, 2]
            width = across[1] - across[0]
            apart = columns.side.first + across[0] - rows.side.first - down[0]
            lowest = max(1 - height, offsets[0] - apart)
            strips = (min(width, offsets[1] - apart) - lowest + SPAN - 1) // SPAN
            visits = 1
            while visits < strips:
                visits *= 2
            # Scattered strips raise the thresholds early; neighbouring ones would each beat the last by a little.
            hop, stale = int(_GOLDEN_SECTION * visits) | 1, 0
            for visit in range(visits):
                strip = visit * hop & (visits - 1)
                if strip < strips:
                    diagonal = lowest + strip * SPAN
                    raised, false_hits, waste = _sweep(
                        rows, down, columns, across, lanes, diagonal, m, stride, fine > 0, budget
                    )
                    budget -= waste
                    if budget < 0:
                        return False
                    stale += raised
                    if fine:
                        fine -= 1
                    elif false_hits > _MOST_FALSE_HITS:
                        fine = _FINE_STRIPS
                if stale * 2 > height + width or (stale and visit == visits - 1):
                    _refresh(rows.scaled, down, stride)
                    _refresh(columns.scaled, across, stride)
                    stale = 0
    return True


@inlined
def _refresh(scaled: Scaled, run: Run, stride: int) -> None:
    start, stop, at = run
    slide_minimum(scaled.threshold, scaled.min_threshold, at - stride, at + stop - start, stride)


@pasted
def _sweep(
    rows: Layout,
    down: Run,
    columns: Layout,
    across: Run,
    lanes: _Lanes,
    diagonal: int,
    m: int,
    stride: int,
    fine: bool,
    budget: float,
) -> tuple[int, float, float]:
    """Search SPAN diagonals. Return the thresholds raised, the share of false hits, and the excess replays."""
    a, b = rows.scaled, columns.scaled
    for lane in range(SPAN):
        lanes.sums.row[lane] = -m
    first = max(0, -diagonal - WIDTH + 1) - m + 1
    stop = min(down[1] - down[0] + SPAN - WIDTH, across[1] - across[0] - diagonal)
    cov, raised, false_hits, wasted = v.filled(v.load_patch(lanes.base, 0), 0.0), 0, 0, 0
    usual_waste = _USUAL_WASTE * SPAN * max(stop - first, 0)
    for step in range(first, stop, stride):
        if budget - (wasted * stride - usual_waste) < 0:  # as the caller will find
            break
        i, j = down[2] + step, across[2] + step + diagonal
        v.store(lanes.base, 0, cov)
        upper = v.fma(v.patch_rows(a.error, i + stride - 1), v.patch_columns(b.error, j + stride - 1), cov)
        if fine and step + stride > first + m - 1:
            v.store(lanes.upper, 0, upper)
            increment, registers = _fine(a, i, b, j, lanes.upper, stride)
        else:
            increment, registers = _coarse(a, i, b, j, upper, stride)
        # Summing each stride from 0 keeps the roundings small: only its total is added.
        cov = v.add(v.load_patch(lanes.base, 0), increment)
        while registers:
            lane = trailing_zeros(registers) * LANES
            registers &= registers - 1
            behind = lane // WIDTH * WIDTH
            passed = _test_register(a, i - behind, b, j + lane - behind, lanes, lane, stride)
            false_hits += passed == 0
            while passed:
                best = best_lane(passed, lanes.margin)
                passed ^= 1 << best
                k = lane + best
                rose = _replay(rows, down, columns, across, lanes, k, step - behind, diagonal + k, m, stride)
                raised, wasted = raised + max(rose, 0), wasted + (rose < 0)
                if rose > 0 and passed & (passed - 1):
                    passed &= _test_register(a, i - behind, b, j + lane - behind, lanes, lane, stride)
    return raised, false_hits * stride / (v.REGISTERS * max(stop - first, 1)), wasted * stride - usual_waste


@inlined
def _coarse(a: Scaled, i: int, b: Scaled, j: int, upper: Any, stride: int) -> tuple[Any, int]:
    """Return a stride's increment, and the registers whose peak reaches their lowest threshold."""
    increment = peak = v.filled(upper, 0.0)
    for s in range(stride):
        increment = v.fma(v.patch_rows(a.df, i + s), v.patch_columns(b.dg, j + s), increment)
        increment = v.fma(v.patch_rows(a.dg, i + s), v.patch_columns(b.df, j + s), increment)
        peak = v.maximum(peak, increment)
    return increment, v.not_negative(v.subtract(v.add(upper, peak), thresholds.of_stride(a, i, b, j)))


@inlined
def _fine(a: Scaled, i: int, b: Scaled, j: int, scratch: Reals, stride: int) -> tuple[Any, int]:
    """As `_coarse`, but with each pair's own threshold, at twice the cost.

    `scratch` holds the upper bounds, and then the increments.
    """
    registers = 0
    for lane in range(0, SPAN, v.part_size(scratch)):
        upper = v.load_part(scratch, lane)
        increment, signs = v.filled(upper, 0.0), v.filled(upper, -1.0)
        for s in range(stride):
            row, column = i - lane + s, j + s
            increment = v.fma(v.part_rows(a.df, row), v.part_columns(b.dg, column), increment)
            increment = v.fma(v.part_rows(a.dg, row), v.part_columns(b.df, column), increment)
            signs = thresholds.joined_signs(a, row, b, column, v.add(upper, increment), signs)
        v.store(scratch, lane, increment)
        registers |= v.sign_clear(signs) << lane // LANES
    return v.load_patch(scratch, 0), registers


@inlined
def _test_register(a: Scaled, i: int, b: Scaled, j: int, lanes: _Lanes, lane: int, stride: int) -> int:
    """Flag the lanes of one register in which some pair of this stride may matter."""
    start = v.load(lanes.base, lane)
    increment, margin = v.filled(start, 0.0), v.filled(start, -1.0)
    for s in range(stride):
        term = v.multiply(v.broadcast(a.df, i + s), v.load(b.dg, j + s))
        increment = v.add(increment, v.fma(v.broadcast(a.dg, i + s), v.load(b.df, j + s), term))
        upper = v.fma(v.broadcast(a.error, i + s), v.load(b.error, j + s), v.add(start, increment))
        margin = v.maximum(margin, v.subtract(upper, thresholds.of_register(a, i + s, b, j + s)))
    v.store(lanes.margin, 0, margin)
    return v.not_negative(margin)


@pasted
def _replay(
    rows: Layout,
    down: Run,
    columns: Layout,
    across: Run,
    lanes: _Lanes,
    lane: int,
    step: int,
    diagonal: int,
    m: int,
    stride: int,
) -> int:
    """Record the matches in one stride of one diagonal. Return the thresholds raised, or -1 if no pair came close."""
    start = down[0] + max(step, 0, -diagonal)
    stop = down[0] + min(step + stride, down[1] - down[0], across[1] - across[0] - diagonal)
    if start >= stop:
        return 0
    shift = across[0] - down[0] + diagonal
    raised = replay(rows.side, columns.side, m, start, stop, shift, lanes.sums, lane)
    if raised > 0:
        set_thresholds(rows, down[2] + start - down[0], start, stop)
        set_thresholds(columns, across[2] + start + shift - across[0], start + shift, stop + shift)
    return raised
