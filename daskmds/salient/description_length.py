"""Description lengths: the bits that a shape saves on a window. docs/selection.md gives the reasons."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import reduction
from daskmds.profile.windows import MISSING, OK, Floats, Windows
from daskmds.salient.picks import Starts

Singles = NDArray[np.float32]

_COARSEST = 16  # samples
_FITTED = 4  # samples that the first value and the fitted coefficients use up
_RESOLUTION = 0.003  # of a window's standard deviation: finer errors cost nothing more
_FAINT = 5  # times smaller than the usual event: from there on a window's floor rises
_MOST_RATIO, _MOST_FAINTNESS = 1e3, 1e9  # keep the floor within float32
_SPIKY_AUTOCORRELATION, _SPIKY_SHARE = 0.3, 0.25  # below both, a window is lone spikes; the share is of its samples
_TINY = 1e-9  # keeps a divisor from 0


def residual_floor(windows: Windows, m: int, event_norm: float) -> Singles:
    """For each window, the mean residual below which a closer fit saves little more.

    Beside something much larger, a window's details count for less, as they would on a plot of both.
    """
    cell, valid = max(1, m // 8), windows.status == OK
    norms = np.where(valid, windows.norm, 0)
    firsts = np.arange(0, len(norms), cell)
    largest = np.maximum.reduceat(norms, firsts)
    gaps = np.cumsum(np.logical_or.reduceat(windows.status == MISSING, firsts))
    around = largest.copy()
    for shift in range(1, min(3 * m // (2 * cell), len(firsts) - 1) + 1):
        joined = gaps[shift:] == gaps[:-shift]  # what lies across a gap may be another recording
        np.maximum(around[shift:], largest[:-shift], out=around[shift:], where=joined)
        np.maximum(around[:-shift], largest[shift:], out=around[:-shift], where=joined)
    around = around.repeat(cell)[: len(norms)]
    ratio = np.divide(around, norms, out=around, where=valid).clip(max=_MOST_RATIO).astype(np.float32)
    # And a spike on standby, hundreds of times smaller than the usual event, is no event.
    faintness = np.divide(event_norm / _FAINT, norms, out=norms, where=valid)
    faintness = faintness.clip(max=_MOST_FAINTNESS).astype(np.float32)
    return np.asarray(_RESOLUTION * np.maximum(ratio * ratio * ratio, faintness), np.float32)


def savings(windows: Windows, floor: Singles, starts: Starts, shapes: Any, spans: Starts | None = None) -> Floats:
    """For each window, given one shape for all or one each. `spans` limits each to the lags from one up to another."""
    shapes = np.atleast_2d(np.asarray(shapes, np.float32, order="C"))
    m, saved = shapes.shape[1], np.empty(len(starts))
    spans = np.array([[0, m]]) if spans is None else spans
    scale = np.sqrt(m) / windows.norm[starts]
    # By window: its mean offset, the factor that z-normalises it, and its residual floor.
    by_window = np.column_stack([windows.mean_offset[starts], scale, floor[starts]])
    _savings(
        windows.samples, np.ascontiguousarray(starts), by_window, shapes, spans, np.empty((2, m), np.float32), saved
    )
    return saved


@reduction
def _savings(
    samples: Floats, starts: Starts, by_window: Floats, shapes: Singles, spans: Starts, scratch: Singles, out: Floats
) -> None:
    x, t = scratch[0], scratch[1]
    for k in range(len(starts)):
        low, high = spans[k % len(spans), 0], spans[k % len(spans), 1]
        window, shape, count = samples[starts[k] + low :], shapes[k % len(shapes), low:], high - low
        first, mean_offset, scale = samples[starts[k]], by_window[k, 0], by_window[k, 1]
        for lag in range(count):
            x[lag], t[lag] = (window[lag] - first - mean_offset) * scale, shape[lag]
        most = _most_saving(x, t, count)
        best = _saving(x, t, count, by_window[k, 2])
        while count >= 2 * _COARSEST:
            count //= 2
            for lag in range(count):
                x[lag] = (x[2 * lag] + x[2 * lag + 1]) * np.float32(0.5)
                t[lag] = (t[2 * lag] + t[2 * lag + 1]) * np.float32(0.5)
            best = max(best, _saving(x, t, count, by_window[k, 2]))
        out[k] = min(best, most)


@reduction
def _most_saving(x: Singles, t: Singles, count: int) -> float:
    """The most that can be saved: spikes on a flat line cost only their places, and only the shape's are saved."""
    xx = xt = tt = fourths = neighbours = np.float32(0)
    for k in range(count - 1):
        xx, xt, tt = xx + x[k] * x[k], xt + x[k] * t[k], tt + t[k] * t[k]
        fourths, neighbours = fourths + (x[k] * x[k]) ** 2, neighbours + x[k] * x[k + 1]
    spikes, shared = xx * xx / (fourths + _TINY), xt * xt / (xx * tt + _TINY)
    if abs(neighbours) < _SPIKY_AUTOCORRELATION * xx and spikes < _SPIKY_SHARE * count:
        return (spikes * shared - 1) * np.log2(count)
    return np.inf


@reduction
def _saving(x: Singles, t: Singles, count: int, floor: float) -> float:
    """At one resolution: the Laplace code length of x from its own past, less that of x - a * t from its."""
    zero: Any = np.float32(0)
    xx = xt = tt = x_x = x_t = t_t = steps = shape_steps = sum_x = sum_t = zero
    for k in range(count - 1):
        xx, xt, tt = xx + x[k] * x[k], xt + x[k] * t[k], tt + t[k] * t[k]
        x_x, x_t, t_t = x_x + x[k] * x[k + 1], x_t + x[k] * t[k + 1] + t[k] * x[k + 1], t_t + t[k] * t[k + 1]
        step = t[k + 1] - t[k]
        steps, shape_steps = steps + (x[k + 1] - x[k]) * step, shape_steps + step * step
        sum_x, sum_t = sum_x + x[k], sum_t + t[k]
    # The shape's scale by levels and by steps; and the autocorrelation without it and with it.
    a, b = np.float32(max(xt / (tt + _TINY), 0)), np.float32(max(steps / (shape_steps + _TINY), 0))
    phi = np.float32(min(x_x / (xx + _TINY), 1.0))
    rest_phi = np.float32(min((x_x - a * x_t + a * a * t_t) / (max(xx - 2 * a * xt + a * a * tt, 0) + _TINY), 1))
    rise_x, rise_t = x[count - 1] - x[0], t[count - 1] - t[0]
    intercept = np.float32((sum_x * (1 - phi) + rise_x) / (count - 1))
    rest_intercept = np.float32(((sum_x - a * sum_t) * (1 - rest_phi) + rise_x - a * rise_t) / (count - 1))
    # Summed absolute residuals as a random walk and as AR(1): without the shape, and with it at scale a or b.
    walk = ar = walk_a = walk_b = ar_a = np.float32(0)
    for k in range(count - 1):
        before, after = x[k] - a * t[k], x[k + 1] - a * t[k + 1]
        walk += abs(x[k + 1] - x[k])
        ar += abs(x[k + 1] - phi * x[k] - intercept)
        walk_a += abs(after - before)
        walk_b += abs(x[k + 1] - x[k] - b * (t[k + 1] - t[k]))
        ar_a += abs(after - rest_phi * before - rest_intercept)
    least = floor * (count - 1)
    return max(count - _FITTED, 1) * np.log2((min(walk, ar) + least) / (min(walk_a, walk_b, ar_a) + least))
