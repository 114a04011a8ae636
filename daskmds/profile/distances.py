"""Each window's distance to its neighbour, from the differences of their samples: exact near 0 too."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import inner, reduction
from daskmds.profile import euclidean
from daskmds.profile.neighborhoods import Neighborhoods, Region, Starts
from daskmds.profile.rules import CENTRED, SHAPE, Rules
from daskmds.profile.windows import Floats

_LEAST_NORM_RATIO = 0.25  # windows share their sums only with a first one that is not much larger
_LEAST_UNCANCELLED = 1e-3  # of a sum of squares
_NORM_ROUNDING = 1e-13
_MOST_ERROR = 1e-9  # of a squared distance that keeps sizes


def distances(neighborhoods: Neighborhoods, neighbor: NDArray[np.int64]) -> Floats:
    distance = np.full(len(neighbor), np.nan)
    neighborhoods.run(partial(_distances, neighborhoods.rules), neighbor, distance.__setitem__)
    _tie_mutual(neighbor, distance)
    return distance


def _distances(rules: Rules, starts: Starts, others: Starts, rows: Region, columns: Region) -> Floats:
    m, found = rules.window, np.empty(len(starts))
    if rules.normalize == SHAPE:
        _measure(rows, columns, m, starts, others, np.empty((m // 2, 4)), found)
    else:
        _measure_sized(rows, columns, m, starts, others, rules.normalize == CENTRED, found)
    return found


@inner
def _measure_sized(
    rows: Region, columns: Region, m: int, starts: Starts, others: Starts, is_centred: bool, out: Floats
) -> None:
    running = euclidean.Running(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for at in range(len(starts)):
        i, j, low, high = starts[at] - rows.first, others[at] - columns.first, 0.0, np.inf
        norm = min(rows.windows.norm[i], columns.windows.norm[j])
        if at and starts[at] == starts[at - 1] + 1 and others[at] == others[at - 1] + 1:
            running = euclidean.advanced(running, rows.windows, i, columns.windows, j, m)
            low, high = euclidean.squares_between(running, m, is_centred, norm)
        if high - low > _MOST_ERROR * low:
            running = euclidean.begun(rows.windows, i, columns.windows, j, m, is_centred)
            low, high = euclidean.squares_between(running, m, is_centred, norm)
        out[at] = np.sqrt((low + high) / 2)


@inner
def _tie_mutual(neighbor: NDArray[np.int64], distance: Floats) -> None:
    for i in range(len(neighbor)):
        if 0 <= neighbor[i] < i and neighbor[neighbor[i]] == i:
            distance[i] = distance[neighbor[i]]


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
def _measure(rows: Region, columns: Region, m: int, starts: Starts, others: Starts, heads: Floats, out: Floats) -> None:
    # Successive windows often have successive neighbours. They share most of their samples, whose residuals
    # are summed once. No sample is ever subtracted, so none leaves its rounding behind.
    x, norm, z, other_norm = rows.windows.samples, rows.windows.norm, columns.windows.samples, columns.windows.norm
    at = 0
    while at < len(starts):
        i, j, count = starts[at] - rows.first, others[at] - columns.first, 1
        while count < min(len(heads), len(starts) - at):
            if starts[at + count] != starts[at] + count or others[at + count] != others[at] + count:
                break
            if min(norm[i + count] / norm[i], other_norm[j + count] / other_norm[j]) < _LEAST_NORM_RATIO:
                break
            count += 1
        x_mean, y_mean = x[i] + rows.windows.mean_offset[i], z[j] + columns.windows.mean_offset[j]
        ratio = norm[i] / other_norm[j]
        r, y, rr, ry = _sums(x[i + count - 1 : i + m], x_mean, z[j + count - 1 : j + m], y_mean, ratio)
        for k in range(count - 1, -1, -1):
            if k < count - 1:
                other = z[j + k] - y_mean
                residual = (x[i + k] - x_mean) - other * ratio
                r, y, rr, ry = r + residual, y + other, rr + residual * residual, ry + residual * other
            heads[k, 0], heads[k, 1], heads[k, 2], heads[k, 3] = r, y, rr, ry
        r = y = rr = ry = 0.0
        for k in range(count):
            if k:
                other = z[j + m + k - 1] - y_mean
                residual = (x[i + m + k - 1] - x_mean) - other * ratio
                r, y, rr, ry = r + residual, y + other, rr + residual * residual, ry + residual * other
            residuals, whole = heads[k, 0] + r, heads[k, 2] + rr
            ratio_change = norm[i + k] / other_norm[j + k] - ratio
            crossed = heads[k, 3] + ry - residuals * (heads[k, 1] + y) / m
            squares = (
                whole - residuals * residuals / m - 2 * ratio_change * crossed + (ratio_change * other_norm[j + k]) ** 2
            )
            if k and squares < _LEAST_UNCANCELLED * whole:  # too much has cancelled: start afresh here
                count = k
                break
            unit = np.sqrt(max(squares, 0.0)) / norm[i + k]
            # Below this is the rounding of the two norms: exact repeats are at exactly 0.
            out[at + k] = unit * np.sqrt(m) if unit > _NORM_ROUNDING else 0.0
        at += count
