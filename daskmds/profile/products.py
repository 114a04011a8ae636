"""A tile by the dot product of each pair, for very short windows.

It costs m multiply-adds a pair where the sweep costs two. But it has no running sum, which on flat and stepped data
must restart every few dozen windows.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from daskmds.jit import callee, inner
from daskmds.profile import vectors as v
from daskmds.profile.replay import Side, Sums, replay
from daskmds.profile.vectors import LANES, SPAN, WIDTH, Reals
from daskmds.profile.windows import Mask

LONGEST_WINDOW = 32  # so that a group of rows stays in the first cache


class _Units(NamedTuple):
    """Some windows, centred and of norm 1, in float32."""

    side: Side
    starts: NDArray[np.int64]
    values: Reals  # (lag, window)
    threshold: Reals


def cost(m: int) -> float:
    """Of a pair, in pairs swept."""
    return (m + 2) / 6


def _units(side: Side, wanted: Mask, m: int) -> _Units:
    starts, windows = np.flatnonzero(wanted), side.windows
    values = v.aligned(m + 1, (len(starts) + SPAN) // 32 * 32 + 48, np.float32)  # in cache lines, an odd length
    first, offset, inverse = windows.samples[starts], windows.mean_offset[starts], side.inverse[starts]
    for lag in range(m):
        values[lag, : len(starts)] = ((windows.samples[starts + lag] - first) - offset) * inverse
    values[m] = np.inf
    values[m, : len(starts)] = side.min_correlation[starts]
    return _Units(side, starts, values[:m], values[m])


def multiply(rows: Side, wanted_rows: Mask, columns: Side, wanted_columns: Mask, m: int, offsets: range) -> None:
    """Improve both sides' keys by the pairs of these windows at these offsets, and perhaps at a few more."""
    down = _units(rows, wanted_rows, m)
    across = down if rows is columns and wanted_rows is wanted_columns else _units(columns, wanted_columns, m)
    firsts = np.arange(0, len(down.starts), SPAN)
    ends = down.starts[[firsts, np.minimum(firsts + SPAN, len(down.starts)) - 1]] + rows.first - columns.first
    reach = np.searchsorted(across.starts, ends.T + np.array([offsets.start, offsets.stop]))
    _search(down, across, np.ascontiguousarray(reach), m, offsets.start, np.zeros(SPAN, np.float32), Sums.of(1))


@inner
def _search(a: _Units, b: _Units, reach: NDArray[np.int64], m: int, nearest: int, margins: Reals, sums: Sums) -> None:
    """`reach` has, for every SPAN rows, the columns to search."""
    error = 2.0**-24 * (2 * m + 8)  # two roundings a term, and those of the inputs, the threshold and the test
    for group in range(len(reach)):
        for j in range(reach[group, 0] // WIDTH * WIDTH, reach[group, 1], WIDTH):
            for i in range((group + 1) * SPAN - WIDTH, (group + 1) * SPAN):
                upper = v.filled(v.load_patch(margins, 0), error)
                for lag in range(m):
                    upper = v.fma(v.patch_rows(a.values[lag], i), v.patch_columns(b.values[lag], j), upper)
                margin = v.subtract(upper, v.minimum(v.patch_rows(a.threshold, i), v.patch_columns(b.threshold, j)))
                registers = v.not_negative(margin)
                if registers:
                    v.store(margins, 0, margin)
                    _replay(a, i, b, j, m, nearest, registers, margins, sums)


@callee
def _replay(
    a: _Units, i: int, b: _Units, j: int, m: int, nearest: int, registers: int, margins: Reals, sums: Sums
) -> None:
    rows, columns = a.side, b.side
    while registers:
        first = trailing_zeros(registers) * LANES
        registers &= registers - 1
        lanes = v.not_negative(v.load(margins, first))
        while lanes:
            lane = first + trailing_zeros(lanes)
            lanes &= lanes - 1
            row, column = i - lane // WIDTH * WIDTH, j + lane % WIDTH
            if row >= len(a.starts) or column >= len(b.starts):
                continue
            start, shift = a.starts[row], b.starts[column] - a.starts[row]
            sums.row[0] = -m
            if (
                columns.first - rows.first + shift >= nearest
                and replay(rows, columns, m, start, start + 1, shift, sums, 0) > 0
            ):
                a.threshold[row], b.threshold[column] = (
                    rows.min_correlation[start],
                    columns.min_correlation[start + shift],
                )
