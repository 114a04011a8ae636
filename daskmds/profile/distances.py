"""Each window's distance to its neighbour, from the differences of their samples: exact near 0 too."""

import numpy as np
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.jit import inner, reduction
from daskmds.profile.windows import Floats, Windows

_PART = 2**17  # windows


def distances(windows: Windows, m: int, neighbor: NDArray[np.int64]) -> Floats:
    """On the driver, since a neighbour may lie anywhere."""
    distance = np.full(len(neighbor), np.nan)

    def fill(first: int) -> None:
        _measure(windows, m, neighbor, first, min(first + _PART, len(neighbor)), np.empty((m // 2, 4)), distance)

    tasks.on_driver(fill, range(0, len(neighbor), _PART))
    for first in range(0, len(neighbor), _PART):  # mutual neighbours must tie exactly
        own = np.arange(first, min(first + _PART, len(neighbor)))
        own = own[(neighbor[own] >= 0) & (neighbor[own] < own) & (neighbor[neighbor[own]] == own)]
        distance[own] = distance[neighbor[own]]
    return distance


@reduction
def _sums(x: Floats, x_mean: float, y: Floats, y_mean: float, ratio: float) -> tuple[float, float, float, float]:
    """Of the gap g between x and the scaled y, and of y itself: g, y, g * g and g * y."""
    gaps = others = squares = products = 0.0
    for k in range(len(x)):
        other = y[k] - y_mean
        gap = (x[k] - x_mean) - other * ratio
        gaps, others, squares, products = gaps + gap, others + other, squares + gap * gap, products + gap * other
    return gaps, others, squares, products


@inner
def _measure(
    windows: Windows, m: int, neighbor: NDArray[np.int64], i: int, stop: int, heads: Floats, out: Floats
) -> None:
    # Successive windows often have successive neighbours. They share most of their samples, whose gaps are
    # summed once. No sample is ever subtracted, so none leaves its rounding behind.
    x, norm = windows.samples, windows.norm
    while i < stop:
        j, count = neighbor[i], 1
        if j < 0:
            i += 1
            continue
        while count < min(len(heads), stop - i) and neighbor[i + count] == j + count:
            if min(norm[i + count] / norm[i], norm[j + count] / norm[j]) < 0.25:
                break
            count += 1
        x_mean, y_mean, ratio = x[i] + windows.mean_offset[i], x[j] + windows.mean_offset[j], norm[i] / norm[j]
        g, y, gg, gy = _sums(x[i + count - 1 : i + m], x_mean, x[j + count - 1 : j + m], y_mean, ratio)
        for k in range(count - 1, -1, -1):
            if k < count - 1:
                other = x[j + k] - y_mean
                gap = (x[i + k] - x_mean) - other * ratio
                g, y, gg, gy = g + gap, y + other, gg + gap * gap, gy + gap * other
            heads[k, 0], heads[k, 1], heads[k, 2], heads[k, 3] = g, y, gg, gy
        g = y = gg = gy = 0.0
        for k in range(count):
            if k:
                other = x[j + m + k - 1] - y_mean
                gap = (x[i + m + k - 1] - x_mean) - other * ratio
                g, y, gg, gy = g + gap, y + other, gg + gap * gap, gy + gap * other
            gaps, whole = heads[k, 0] + g, heads[k, 2] + gg
            turn = norm[i + k] / norm[j + k] - ratio
            crossed = heads[k, 3] + gy - gaps * (heads[k, 1] + y) / m
            squares = whole - gaps * gaps / m - 2 * turn * crossed + (turn * norm[j + k]) ** 2
            if k and squares < 1e-3 * whole:  # too much has cancelled: start afresh here
                count = k
                break
            unit = np.sqrt(max(squares, 0.0)) / norm[i + k]
            # Below this is the rounding of the two norms: exact repeats are at exactly 0.
            out[i + k] = unit * np.sqrt(m) if unit > 1e-13 else 0.0
        i += count
