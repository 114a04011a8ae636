"""Description lengths: the bits that a shape saves on a window. docs/selection.md gives the reasons."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import reduction
from daskmds.profile.rules import RAW, SHAPE
from daskmds.profile.windows import MISSING, OK, Floats, Windows
from daskmds.salient.picks import Starts

Singles = NDArray[np.float32]

_COARSEST = 16  # samples
_FITTED = 4  # samples that the first value and the fitted coefficients use up
_RESOLUTION = 0.003  # of a window's standard deviation: finer errors cost nothing more
_FAINT = 5  # times smaller than the usual event: from there on a window's floor rises
_MOST_RATIO, _MOST_FAINTNESS = 1e3, 1e9  # keep the floor within float32
_SPIKY_AUTOCORRELATION, _SPIKY_SHARE = 0.3, 0.25  # below both, a window is lone spikes; the share is of its samples
_FREE = -1.0  # as a shape's size: it is fitted to each window
_TINY = 1e-9  # keeps a divisor from 0


class Comparison(NamedTuple):
    normalize: int
    norms: Floats  # a sample of the series' windows', ascending


BY_SHAPE = Comparison(SHAPE, np.empty(0))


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


def savings(
    windows: Windows,
    floor: Singles,
    starts: Starts,
    shapes: Any,
    spans: Starts | None = None,
    comparison: Comparison = BY_SHAPE,
) -> Floats:
    """For each window, given one shape for all or one each. `spans` limits each to the lags from one up to another."""
    shapes, normalize = np.atleast_2d(shapes), comparison.normalize
    m, saved = shapes.shape[1], np.empty(len(starts))
    spans = np.array([[0, m]]) if spans is None else spans
    scale, mean_offset = np.sqrt(m) / windows.norm[starts], windows.mean_offset[starts]
    size, by_size = np.full(len(starts), _FREE), np.zeros(len(starts))
    if normalize != SHAPE:
        firsts, shapes = shapes[:, 0], shapes - shapes[:, :1]
        offsets, deviations = shapes.mean(1), shapes.std(1)
        shapes = (shapes - offsets[:, None]) / np.where(deviations > 0, deviations, 1)[:, None]
        size = (deviations * scale).clip(max=_MOST_RATIO)
        by_size = _size_savings(comparison.norms, windows.norm[starts], size)
        if normalize == RAW:  # it names the level too, to within its own deviation
            by_size[np.abs((windows.samples[starts] - firsts) + (mean_offset - offsets)) > deviations] = -np.inf
    by_window = np.column_stack([mean_offset, scale, floor[starts], size])
    shapes, scratch = np.asarray(shapes, np.float32, order="C"), np.empty((2, m), np.float32)
    _savings(windows.samples, np.ascontiguousarray(starts), by_window, shapes, spans, scratch, saved)
    return saved + by_size


def _size_savings(norms: Floats, norm: Floats, size: Floats) -> Floats:
    """A shape names the octaves on either side of its own size. That saves the more, the fewer windows lie in them."""
    inside = np.searchsorted(norms, 2 * size * norm, "right") - np.searchsorted(norms, size * norm / 2)
    return np.where((size >= 0.5) & (size <= 2), np.log2((len(norms) + 1) / (inside + 1)), -np.inf)


@reduction
def _savings(
    samples: Floats, starts: Starts, by_window: Floats, shapes: Singles, spans: Starts, scratch: Singles, out: Floats
) -> None:
    """`by_window` has its mean offset, the factor that z-normalises it, and the last two arguments of `_saving`."""
    x, t = scratch[0], scratch[1]
    for k in range(len(starts)):
        low, high = spans[k % len(spans), 0], spans[k % len(spans), 1]
        window, shape, count = samples[starts[k] + low :], shapes[k % len(shapes), low:], high - low
        first, mean_offset, scale = samples[starts[k]], by_window[k, 0], by_window[k, 1]
        floor, size = by_window[k, 2], by_window[k, 3]
        for lag in range(count):
            x[lag], t[lag] = (window[lag] - first - mean_offset) * scale, shape[lag]
        most = _most_saving(x, t, count)
        best = _saving(x, t, count, floor, size)
        while count >= 2 * _COARSEST:
            count //= 2
            for lag in range(count):
                x[lag] = (x[2 * lag] + x[2 * lag + 1]) * np.float32(0.5)
                t[lag] = (t[2 * lag] + t[2 * lag + 1]) * np.float32(0.5)
            best = max(best, _saving(x, t, count, floor, size))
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
def _saving(x: Singles, t: Singles, count: int, floor: float, size: float) -> float:
    """At one resolution: the Laplace code length of x from its own past, less that of x - a * t from its.

    `size` is a, unless it is _FREE.
    """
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
    if size != _FREE:
        a = b = np.float32(size)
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
