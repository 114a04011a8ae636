"""One side of a tile, laid out for the kernel.

Along a diagonal, `cov += df[i] * dg[j] + df[j] * dg[i]`. That sum keeps the rounding error of its
largest terms, so the windows are cut into *runs*: stretches of valid windows, ended wherever the error
bound outgrows the window. Each run is laid out as padding, then m lead-in steps in which a
constant window fills with the run's first, then the run. A constant window has covariance 0 with any
other, so every diagonal starts from 0, and the recurrence itself does the restart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import inner
from daskmds.profile.matches import Keys
from daskmds.profile.vectors import SPAN
from daskmds.profile.windows import OK, Floats, Windows, step_terms

Reals = NDArray[Any]  # float32, or float64 where that cannot tell matches apart

_LONGEST_STRIDE = 64
PAD = SPAN + _LONGEST_STRIDE  # a patch and a stride may hang over either end of a run
_ROUNDING = {np.float32: 2.0**-24, np.float64: 2.0**-47}  # the latter allows for the rounding of its inputs
# A run ends when its error bound, in roundings of a correlation, passes the first; or the second, once it
# is long enough to pay for another lead-in. They affect speed only.
_MOST_ERROR, _USUAL_ERROR = 170_000, 5000
_MOST_GROWTH = 1e16  # products of two norms must fit float32
_TEST_ROUNDINGS = 16  # allowed for in comparing a covariance with a threshold
_LEAST_POSITIVE = 1e-5  # a correlation that is still positive after that allowance


class Exact(NamedTuple):
    """Per window, in float64."""

    df: Floats
    dg: Floats
    inverse: Floats  # 1 / norm
    min_correlation: Floats  # the least correlation that can still matter
    keys: Keys


class Scaled(NamedTuple):
    """Per step, in units of the run's first norm. Norm and threshold are infinite off the runs."""

    df: Reals
    dg: Reals
    error: Reals  # error[i] * error[j] bounds the rounding error of cov[i, j]
    norm: Reals
    threshold: Reals  # min_correlation * norm: a pair matters to row i if cov >= threshold[i] * norm[j]
    min_norm: Reals  # minima over a stride, from this step on
    min_threshold: Reals


class Side(NamedTuple):
    first: int  # the series' index of window 0
    windows: Windows
    exact: Exact
    scaled: Scaled
    runs: NDArray[np.int64]  # start, stop, and where window `start` lies in `scaled`
    rounding: float


def stride_for(m: int) -> int:
    """Steps between two coarse tests: few where norms change fast."""
    return 16 if m < 200 else 32 if m < 4000 else _LONGEST_STRIDE


def lay_out(windows: Windows, m: int, first: int, keys: Keys, min_correlation: Floats, dtype: Any) -> Side:
    count = len(keys)
    exact = Exact._make([*np.zeros((3, count)), min_correlation, keys])
    edges = np.empty((count, 2), np.int64)
    edges = edges[: _cut(windows, exact, m, stride_for(m), edges)]
    lengths = edges[:, 1] - edges[:, 0]
    ends = np.cumsum(PAD + m + lengths)
    arrays = np.zeros((len(Scaled._fields), int(ends.max(initial=0)) + PAD), dtype)
    arrays[Scaled._fields.index("norm") :] = np.inf
    side = Side(first, windows, exact, Scaled(*arrays), np.column_stack([edges, ends - lengths]), _ROUNDING[dtype])
    _fill(side, m, stride_for(m))
    return side


@inner
def _squared_error(df: float, dg: float, norm: float, stride: int) -> float:
    """One step's share of the squared error bound, in roundings, by Cauchy-Schwarz over the diagonal.

    Terms are rounded at most 2 * stride + 6 times while a stride is summed from 0, and the covariance,
    at most the product of the norms, once a stride.
    """
    return (2 * stride + 6) * (2 * df * df + 0.5 * dg * dg) + norm * norm / stride


@inner
def _cut(windows: Windows, exact: Exact, m: int, stride: int, edges: NDArray[np.int64]) -> int:
    """Fill in `exact`, write the runs' edges and return their number."""
    norm = windows.norm
    runs, start, squared_error = 0, -1, 0.0
    for i in range(len(norm)):
        if windows.status[i] != OK:
            start = -1
            continue
        exact.inverse[i] = 1.0 / norm[i]
        if start >= 0:
            exact.df[i], exact.dg[i] = step_terms(windows, i, m)
            squared_error += _squared_error(exact.df[i], exact.dg[i], norm[i], stride)
            is_long = i - start > 32 * m + 8 * SPAN
            most = _USUAL_ERROR if is_long else _MOST_ERROR
            if squared_error > most * norm[i] ** 2 or norm[i] > _MOST_GROWTH * norm[start]:
                start = -1
        if start < 0:
            start, squared_error = i, 0.0
            edges[runs, 0] = i
            runs += 1
        edges[runs - 1, 1] = i + 1
    return runs


@inner
def _fill(side: Side, m: int, stride: int) -> None:
    x, exact, scaled = side.windows.samples, side.exact, side.scaled
    for run in range(len(side.runs)):
        start, stop, at = side.runs[run, 0], side.runs[run, 1], side.runs[run, 2]
        unit = exact.inverse[start]
        mean = squared_error = 0.0
        for k in range(1 - m, stop - start):
            if k <= 0:
                new = ((x[start + k + m - 1] - x[start]) - side.windows.mean_offset[start]) * unit
                df, dg, norm = new / 2, new - 2 * mean - new / m, 1.0
                mean += new / m
            else:
                df, dg = exact.df[start + k] * unit, exact.dg[start + k] * unit
                norm = side.windows.norm[start + k] * unit
            squared_error += side.rounding * _squared_error(df, dg, norm, stride)
            scaled.df[at + k], scaled.dg[at + k], scaled.error[at + k] = df, dg, np.sqrt(squared_error)
            if k >= 0:
                scaled.norm[at + k] = norm
                scaled.threshold[at + k] = threshold_of(exact.min_correlation[start + k], norm, side.rounding)
        for k in range(stride):  # a stride is tested with the bound at its last step
            scaled.error[at + stop - start + k] = np.sqrt(squared_error)
    slide_minimum(scaled.norm, scaled.min_norm, 0, len(scaled.norm) - stride, stride)
    slide_minimum(scaled.threshold, scaled.min_threshold, 0, len(scaled.threshold) - stride, stride)


@inner
def threshold_of(min_correlation: float, norm: float, rounding: float) -> float:
    # Lowered for the test's own rounding. Products of minima bound nothing when a factor is negative.
    return (min_correlation - _TEST_ROUNDINGS * rounding) * norm if min_correlation > _LEAST_POSITIVE else -np.inf


@inner
def slide_minimum(values: Reals, low: Reals, start: int, stop: int, stride: int) -> None:
    """Set low[i] to min(values[i : i + stride]) for i from start to stop."""
    for edge in range(start, stop, stride):
        least = values[edge + stride - 1]
        for i in range(edge + stride - 1, edge - 1, -1):
            least = min(least, values[i])
            if i < stop:
                low[i] = least
        least = values[edge + stride - 1]
        for i in range(edge + 1, min(edge + stride, stop)):
            least = min(least, values[i + stride - 1])
            low[i] = min(low[i], least)
