"""A tile by the dot product of each pair, for very short windows.

It costs m multiply-adds a pair where the sweep costs two. But it has no running sum, which on flat and stepped data
must restart every few dozen windows.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from daskmds.jit import either, inlined, inner, pasted
from daskmds.profile import euclidean
from daskmds.profile import vectors as v
from daskmds.profile.replay import Side, Sums, replay
from daskmds.profile.thresholds import least_covariance
from daskmds.profile.vectors import LANES, SPAN, WIDTH, Reals
from daskmds.profile.windows import Mask

LONGEST_WINDOW = 32  # so that a group of rows stays in the first cache
_ROUNDING = 2.0**-21  # if sizes count: 16 of these cover the test and the longest dot product


class _Lags(NamedTuple):
    """Some windows, centred, of norm 1 or in the tile's unit, in float32."""

    side: Side
    starts: NDArray[np.int64]
    values: Reals  # (lag, window)
    threshold: Reals
    sizes: Any  # the half squares and the levels, or None


def cost(m: int) -> float:
    """Of a pair, in pairs swept."""
    return (m + 2) / 6


def _lags(side: Side, wanted: Mask, m: int) -> _Lags:
    starts, windows = np.flatnonzero(wanted), side.windows
    values = v.aligned(m + 3, (len(starts) + SPAN) // 32 * 32 + 48, np.float32)  # in cache lines, an odd length
    first, offset, inverse = windows.samples[starts], windows.mean_offset[starts], side.inverse[starts]
    for lag in range(m):
        values[lag, : len(starts)] = ((windows.samples[starts + lag] - first) - offset) * inverse
    values[m] = np.inf
    lags = _Lags(side, starts, values[:m], values[m], side.sizes and (values[m + 1], values[m + 2]))
    _fill(side.sizes, lags, m)
    return lags


@inner
def _fill(units: Any, lags: _Lags, m: int) -> None:
    for k in range(len(lags.starts)):
        _set_threshold(units, lags, k)
        if units is not None:
            sizes = euclidean.window_sizes(units, lags.side.windows, lags.starts[k], m, _ROUNDING)
            lags.sizes[0][k], lags.sizes[1][k] = sizes


@inlined
def _set_threshold(units: Any, lags: _Lags, k: int) -> None:
    least = lags.side.min_score[lags.starts[k]]
    if units is not None:
        least = euclidean.threshold_of(units, least, _ROUNDING)
    lags.threshold[k] = least


@inlined
def _least_correlation(a: _Lags, i: int, b: _Lags, j: int, m: int) -> Any:
    least = v.minimum(v.patch_rows(a.threshold, i), v.patch_columns(b.threshold, j))
    # Two roundings a term, and those of the inputs, the threshold and the test.
    return v.subtract(least, v.filled(least, 2.0**-24 * (2 * m + 8)))


@inlined
def _least_covariance(a: _Lags, i: int, b: _Lags, j: int, m: int) -> Any:
    return least_covariance(
        v.patch_rows(a.sizes[0], i),
        v.patch_columns(b.sizes[0], j),
        v.subtract(v.patch_rows(a.sizes[1], i), v.patch_columns(b.sizes[1], j)),
        v.patch_rows(a.threshold, i),
        v.patch_columns(b.threshold, j),
    )


_least_product = either(_least_correlation, _least_covariance)


def multiply(rows: Side, wanted_rows: Mask, columns: Side, wanted_columns: Mask, m: int, offsets: range) -> None:
    """Improve both sides' keys by the pairs of these windows at these offsets, and perhaps at a few more."""
    down = _lags(rows, wanted_rows, m)
    across = down if rows is columns and wanted_rows is wanted_columns else _lags(columns, wanted_columns, m)
    firsts = np.arange(0, len(down.starts), SPAN)
    ends = down.starts[[firsts, np.minimum(firsts + SPAN, len(down.starts)) - 1]] + rows.first - columns.first
    reach = np.searchsorted(across.starts, ends.T + np.array([offsets.start, offsets.stop]))
    _search(down, across, np.ascontiguousarray(reach), m, offsets.start, np.zeros(SPAN, np.float32), Sums.of(1))


@inner
def _search(a: _Lags, b: _Lags, reach: NDArray[np.int64], m: int, nearest: int, margins: Reals, sums: Sums) -> None:
    """`reach` has, for every SPAN rows, the columns to search."""
    for group in range(len(reach)):
        for j in range(reach[group, 0] // WIDTH * WIDTH, reach[group, 1], WIDTH):
            for i in range((group + 1) * SPAN - WIDTH, (group + 1) * SPAN):
                product = v.filled(v.load_patch(margins, 0), 0.0)
                for lag in range(m):
                    product = v.fma(v.patch_rows(a.values[lag], i), v.patch_columns(b.values[lag], j), product)
                margin = v.subtract(product, _least_product(a, i, b, j, m))
                registers = v.not_negative(margin)
                if registers:
                    v.store(margins, 0, margin)
                    _replay(a, i, b, j, m, nearest, registers, margins, sums)


@pasted
def _replay(
    a: _Lags, i: int, b: _Lags, j: int, m: int, nearest: int, registers: int, margins: Reals, sums: Sums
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
                _set_threshold(rows.sizes, a, row)
                _set_threshold(rows.sizes, b, column)
