"""The bits that a shape saves on a window. docs/selection.md gives the reasons for this code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import reduction
from daskmds.profile.windows import Floats, Windows
from daskmds.salient.picks import Starts

Singles = NDArray[np.float32]

_COARSEST = 16  # samples
_FITTED = 4  # samples that the first value and the fitted coefficients use up


def savings(windows: Windows, floor: Singles, starts: Starts, shapes: Any, spans: Starts | None = None) -> Floats:
    """For each window, given one shape for all or one each. `spans` limits each to the lags from one up to another."""
    shapes = np.atleast_2d(np.asarray(shapes, np.float32, order="C"))
    m, saved = shapes.shape[1], np.empty(len(starts))
    spans = np.array([[0, m]]) if spans is None else spans
    scale = np.sqrt(m) / windows.norm[starts]
    facts = np.column_stack([windows.mean_offset[starts], scale, floor[starts]])
    _savings(windows.samples, np.ascontiguousarray(starts), facts, shapes, spans, np.empty((2, m), np.float32), saved)
    return saved


@reduction
def _savings(
    samples: Floats, starts: Starts, facts: Floats, shapes: Singles, spans: Starts, room: Singles, out: Floats
) -> None:
    x, t = room[0], room[1]
    for k in range(len(starts)):
        low, high = spans[k % len(spans), 0], spans[k % len(spans), 1]
        window, shape, count = samples[starts[k] + low :], shapes[k % len(shapes), low:], high - low
        first, mean_offset, scale = samples[starts[k]], facts[k, 0], facts[k, 1]
        for lag in range(count):
            x[lag], t[lag] = (window[lag] - first - mean_offset) * scale, shape[lag]
        most = _most(x, t, count)
        best = _saving(x, t, count, facts[k, 2])
        while count >= 2 * _COARSEST:
            count //= 2
            for lag in range(count):
                x[lag] = (x[2 * lag] + x[2 * lag + 1]) * np.float32(0.5)
                t[lag] = (t[2 * lag] + t[2 * lag + 1]) * np.float32(0.5)
            best = max(best, _saving(x, t, count, facts[k, 2]))
        out[k] = min(best, most)


@reduction
def _most(x: Singles, t: Singles, count: int) -> float:
    """Blips on a flat line say no more than where they are, and only those that the shape has are saved."""
    xx = xt = tt = fourths = neighbours = np.float32(0)
    for k in range(count - 1):
        xx, xt, tt = xx + x[k] * x[k], xt + x[k] * t[k], tt + t[k] * t[k]
        fourths, neighbours = fourths + (x[k] * x[k]) ** 2, neighbours + x[k] * x[k + 1]
    blips, shared = xx * xx / (fourths + 1e-9), xt * xt / (xx * tt + 1e-9)
    return (blips * shared - 1) * np.log2(count) if abs(neighbours) < 0.3 * xx and 4 * blips < count else np.inf


@reduction
def _saving(x: Singles, t: Singles, count: int, floor: float) -> float:
    """At one resolution: the Laplace code of x from its own past, less that of x - a * t from its."""
    zero: Any = np.float32(0)
    xx = xt = tt = x_x = x_t = t_t = steps = shape_steps = sum_x = sum_t = zero
    for k in range(count - 1):
        xx, xt, tt = xx + x[k] * x[k], xt + x[k] * t[k], tt + t[k] * t[k]
        x_x, x_t, t_t = x_x + x[k] * x[k + 1], x_t + x[k] * t[k + 1] + t[k] * x[k + 1], t_t + t[k] * t[k + 1]
        step = t[k + 1] - t[k]
        steps, shape_steps = steps + (x[k + 1] - x[k]) * step, shape_steps + step * step
        sum_x, sum_t = sum_x + x[k], sum_t + t[k]
    # The shape's scale by levels and by steps; and the autocorrelation without it and with it.
    a, b = np.float32(max(xt / (tt + 1e-9), 0)), np.float32(max(steps / (shape_steps + 1e-9), 0))
    own = np.float32(min(x_x / (xx + 1e-9), 1.0))
    rest = np.float32(min((x_x - a * x_t + a * a * t_t) / (max(xx - 2 * a * xt + a * a * tt, 0) + 1e-9), 1))
    rise_x, rise_t = x[count - 1] - x[0], t[count - 1] - t[0]
    own_mean = np.float32((sum_x * (1 - own) + rise_x) / (count - 1))
    rest_mean = np.float32(((sum_x - a * sum_t) * (1 - rest) + rise_x - a * rise_t) / (count - 1))
    walk = damped = walk_a = walk_b = damped_a = np.float32(0)
    for k in range(count - 1):
        before, after = x[k] - a * t[k], x[k + 1] - a * t[k + 1]
        walk += abs(x[k + 1] - x[k])
        damped += abs(x[k + 1] - own * x[k] - own_mean)
        walk_a += abs(after - before)
        walk_b += abs(x[k + 1] - x[k] - b * (t[k + 1] - t[k]))
        damped_a += abs(after - rest * before - rest_mean)
    least = floor * (count - 1)
    return max(count - _FITTED, 1) * np.log2((min(walk, damped) + least) / (min(walk_a, walk_b, damped_a) + least))
