"""Each window's distance to its neighbour, from the differences of their samples: exact near 0 too."""

import numpy as np
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.jit import inner, reduction
from daskmds.profile.windows import Floats, Windows

_PART = 2**17  # windows
_LEAST_NORM_RATIO = 0.25  # windows share their sums only with a first one that is not much larger
_LEAST_UNCANCELLED = 1e-3  # of a sum of squares
_NORM_ROUNDING = 1e-13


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
    """Of the residual r = x - ratio * y, and of y itself: r, y, r * r and r * y."""
    residuals = others = squares = products = 0.0
    for k in range(len(x)):
        other = y[k] - y_mean
        residual = (x[k] - x_mean) - other * ratio
        residuals, others, squares, products = (
            residuals + residual,
            others + other,
            squares + residual * residual,
            products + residual * other,
        )
    return residuals, others, squares, products


@inner
def _measure(
    windows: Windows, m: int, neighbor: NDArray[np.int64], i: int, stop: int, heads: Floats, out: Floats
) -> None:
    # Successive windows often have successive neighbours. They share most of their samples, whose residuals
    # are summed once. No sample is ever subtracted, so none leaves its rounding behind.
    x, norm = windows.samples, windows.norm
    while i < stop:
        j, count = neighbor[i], 1
        if j < 0:
            i += 1
            continue
        while count < min(len(heads), stop - i) and neighbor[i + count] == j + count:
            if min(norm[i + count] / norm[i], norm[j + count] / norm[j]) < _LEAST_NORM_RATIO:
                break
            count += 1
        x_mean, y_mean, ratio = x[i] + windows.mean_offset[i], x[j] + windows.mean_offset[j], norm[i] / norm[j]
        r, y, rr, ry = _sums(x[i + count - 1 : i + m], x_mean, x[j + count - 1 : j + m], y_mean, ratio)
        for k in range(count - 1, -1, -1):
            if k < count - 1:
                other = x[j + k] - y_mean
                residual = (x[i + k] - x_mean) - other * ratio
                r, y, rr, ry = r + residual, y + other, rr + residual * residual, ry + residual * other
            heads[k, 0], heads[k, 1], heads[k, 2], heads[k, 3] = r, y, rr, ry
        r = y = rr = ry = 0.0
        for k in range(count):
            if k:
                other = x[j + m + k - 1] - y_mean
                residual = (x[i + m + k - 1] - x_mean) - other * ratio
                r, y, rr, ry = r + residual, y + other, rr + residual * residual, ry + residual * other
            residuals, whole = heads[k, 0] + r, heads[k, 2] + rr
            ratio_change = norm[i + k] / norm[j + k] - ratio
            crossed = heads[k, 3] + ry - residuals * (heads[k, 1] + y) / m
            squares = whole - residuals * residuals / m - 2 * ratio_change * crossed + (ratio_change * norm[j + k]) ** 2
            if k and squares < _LEAST_UNCANCELLED * whole:  # too much has cancelled: start afresh here
                count = k
                break
            unit = np.sqrt(max(squares, 0.0)) / norm[i + k]
            # Below this is the rounding of the two norms: exact repeats are at exactly 0.
            out[i + k] = unit * np.sqrt(m) if unit > _NORM_ROUNDING else 0.0
        i += count
