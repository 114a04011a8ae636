"""One side of a tile, laid out for the sweep.

Along a diagonal, `cov += df[i] * dg[j] + df[j] * dg[i]`. That sum keeps the rounding error of its
largest terms, so the windows are cut into *runs*: stretches of valid windows, ended wherever the error
bound outgrows the window. Each run is laid out as padding, then m lead-in steps in which a
constant window fills with the run's first, then the run. A constant window has covariance 0 with any
other, so every diagonal starts from 0, and the recurrence itself does the restart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import callee, inlined, inner
from daskmds.profile import euclidean
from daskmds.profile.replay import Side
from daskmds.profile.vectors import LANES, SPAN, Reals, widen_minima
from daskmds.profile.windows import Mask

_LONGEST_STRIDE = 64
PAD = SPAN + _LONGEST_STRIDE  # a patch and a stride may hang over either end of a run
_ROUNDING = {np.float32: 2.0**-24, np.float64: 2.0**-47}  # the latter allows for the rounding of its inputs
# A run ends when its error bound, in roundings of a correlation, passes the first; or the second, once it
# is long enough to pay for another lead-in. They affect speed only.
_MOST_ERROR, _USUAL_ERROR = 170_000, 5000
_MOST_GROWTH = 1e16  # products of two norms must fit float32
_TEST_ROUNDINGS = 16  # allowed for in comparing a covariance with a threshold
_LEAST_POSITIVE = 1e-5  # a correlation that is still positive after that allowance


class Levels(NamedTuple):
    level: Reals
    least: Reals  # over a stride, from this step on
    most: Reals  # likewise, and negated


class Scaled(NamedTuple):
    """Per step, in units of the run's first norm. Norm and threshold are infinite off the runs.

    If sizes count the unit is the tile's, `norm` holds the half squares, and `threshold` the least score.
    """

    df: Reals
    dg: Reals
    error: Reals  # error[i] * error[j] bounds the rounding error of cov[i, j]
    norm: Reals
    threshold: Reals  # min_score * norm: a pair matters to row i if cov >= threshold[i] * norm[j]
    min_norm: Reals  # minima over a stride, from this step on
    min_threshold: Reals
    sizes: Any  # Levels or None


class Layout(NamedTuple):
    side: Side
    scaled: Scaled
    runs: NDArray[np.int64]  # start, stop, and where window `start` lies in `scaled`
    rounding: float


def stride_for(m: int) -> int:
    """Steps between two coarse tests: few where norms change fast."""
    return 16 if m < 200 else 32 if m < 4000 else _LONGEST_STRIDE


def runs_of(side: Side, wanted: Mask, m: int) -> NDArray[np.int64]:
    """Starts and stops, of the wanted windows, which must all take part."""
    edges = np.empty((len(wanted), 2), np.int64)
    return edges[: _cut(side, wanted, m, stride_for(m), edges)]


def lay_out(side: Side, edges: NDArray[np.int64], m: int, dtype: Any) -> Layout:
    lengths = edges[:, 1] - edges[:, 0]
    ends = np.cumsum(PAD + m + lengths)
    arrays = np.zeros((len(Scaled._fields) - 1, int(ends.max(initial=0)) + PAD), dtype)
    arrays[Scaled._fields.index("norm") :] = np.inf
    levels = side.sizes and Levels(np.zeros_like(arrays[0]), *np.full_like(arrays[:2], np.inf))
    layout = Layout(side, Scaled._make([*arrays, levels]), np.column_stack([edges, ends - lengths]), _ROUNDING[dtype])
    _fill(layout, m, stride_for(m))
    return layout


@callee
def _squared_error(df: float, dg: float, norm: float, stride: int) -> float:
    """One step's share of the squared error bound, in roundings, by Cauchy-Schwarz over the diagonal.

    Terms are rounded at most 2 * stride + 6 times while a stride is summed from 0, and the covariance,
    at most the product of the norms, once a stride.
    """
    return (2 * stride + 6) * (2 * df * df + 0.5 * dg * dg) + norm * norm / stride


@inner
def _cut(side: Side, wanted: Mask, m: int, stride: int, edges: NDArray[np.int64]) -> int:
    """Write the runs' edges and return their number."""
    norm = side.windows.norm
    runs, start, squared_error = 0, -1, 0.0
    for i in range(len(norm)):
        if not wanted[i]:
            start = -1
            continue
        if start >= 0:
            squared_error += _squared_error(side.df[i], side.dg[i], norm[i], stride)
            is_long = i - start > 32 * m + 24 * SPAN
            most = _USUAL_ERROR if is_long else _MOST_ERROR
            if squared_error > most * norm[i] ** 2 or norm[i] * side.inverse[start] > _MOST_GROWTH:
                start = -1
        if start < 0:
            start, squared_error = i, 0.0
            edges[runs, 0] = i
            runs += 1
        edges[runs - 1, 1] = i + 1
    return runs


@inner
def _fill(layout: Layout, m: int, stride: int) -> None:
    x, side, scaled = layout.side.windows.samples, layout.side, layout.scaled
    for run in range(len(layout.runs)):
        start, stop, at = layout.runs[run, 0], layout.runs[run, 1], layout.runs[run, 2]
        unit = side.inverse[start]
        mean, squared_error = 0.0, layout.rounding**8  # for what underflows
        for k in range(1 - m, stop - start):
            if k <= 0:
                new = ((x[start + k + m - 1] - x[start]) - side.windows.mean_offset[start]) * unit
                df, dg, norm = new / 2, new - 2 * mean - new / m, side.windows.norm[start] * unit
                mean += new / m
            else:
                df, dg = side.df[start + k] * unit, side.dg[start + k] * unit
                norm = side.windows.norm[start + k] * unit
            squared_error += layout.rounding * _squared_error(df, dg, norm, stride)
            scaled.df[at + k], scaled.dg[at + k], scaled.error[at + k] = df, dg, np.sqrt(squared_error)
            if k >= 0:
                scaled.norm[at + k] = norm
        _set_sizes(side.sizes, layout, at, start, stop, m, stride)
        set_thresholds(layout, at, start, stop)
        for k in range(stride):  # a stride is tested with the bound at its last step
            scaled.error[at + stop - start + k] = np.sqrt(squared_error)
    stop = len(scaled.norm) - stride - LANES
    slide_minimum(scaled.norm, scaled.min_norm, 0, stop, stride)
    slide_minimum(scaled.threshold, scaled.min_threshold, 0, stop, stride)


@callee
def _set_sizes(units: Any, layout: Layout, at: int, start: int, stop: int, m: int, stride: int) -> None:
    if units is None:
        return
    levels = layout.scaled.sizes
    for i in range(stop - start):
        half_squares, level = euclidean.window_sizes(units, layout.side.windows, start + i, m, layout.rounding)
        layout.scaled.norm[at + i], levels.level[at + i] = half_squares, level
        levels.least[at + i], levels.most[at + i] = level, -level
    for values in levels.least, levels.most:
        widen_minima(values[at - stride :], stop - start + 2 * stride - 1, 1, stride)


@callee
def set_thresholds(layout: Layout, at: int, start: int, stop: int) -> None:
    """Copy those of some windows of one run from the side. Window `start` lies at `at`."""
    known, norm, threshold = layout.side.min_score[start:stop], layout.scaled.norm[at:], layout.scaled.threshold[at:]
    for i in range(len(known)):
        threshold[i] = _threshold_of(layout.side.sizes, known[i], norm[i], layout.rounding)


@inlined
def _threshold_of(units: Any, min_score: float, norm: float, rounding: float) -> float:
    if units is not None:
        return euclidean.threshold_of(units, min_score, rounding)
    # Lowered for the test's own rounding. Products of minima bound nothing when a factor is negative.
    return (min_score - _TEST_ROUNDINGS * rounding) * norm if min_score > _LEAST_POSITIVE else -np.inf


@callee
def slide_minimum(values: Reals, low: Reals, start: int, stop: int, stride: int) -> None:
    """Set low[i] to min(values[i : i + stride]) for i from start to stop. Padding must follow."""
    values, low = values[start : stop + stride - 1], low[start:]
    for i in range(len(values)):
        low[i] = values[i]
    widen_minima(low, len(values), 1, stride)
