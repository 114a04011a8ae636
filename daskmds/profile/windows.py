"""Each window's mean, norm and status, and direct comparisons of two windows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import callee, inner, reduction

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

OK, FLAT, MISSING, PAST_THE_END, NO_NEIGHBOR = range(5)
STATUS_MEANINGS = "ok flat missing past_the_end no_neighbour"
NONE_IS_FLAT = -1.0  # as a noise floor

# Sums of squares must fit float64; `rescaled` centres the series between these bounds.
_HUGE, _TINY = 1e140, 1e-140
_MOST_UNSCALED, _LEAST_UNSCALED = 1e50, 1e-50  # of the median magnitude
_MOST_EXPONENT = 1000  # the factor itself must fit float64


class Windows(NamedTuple):
    samples: Floats
    # Mean minus first sample: as precise as the window's spread, whatever its offset.
    mean_offset: Floats
    # Root of the summed squared deviations from the mean.
    norm: Floats
    status: NDArray[np.int8]

    def between(self, start: int, stop: int) -> "Windows":
        samples, own = self.samples[start : stop + len(self.samples) - len(self.norm)], slice(start, stop)
        return Windows(samples, self.mean_offset[own], self.norm[own], self.status[own])


def rescaled(values: Floats) -> tuple[Floats, float]:
    """Bring extreme units near 1 by a power of two, which is exact. Return the series and the factor."""
    sizes = np.abs(values[:: max(1, len(values) // 1000)])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    usual = np.sort(sizes)[len(sizes) // 2] if len(sizes) else 1.0
    if _LEAST_UNSCALED < usual < _MOST_UNSCALED:
        return values, 1.0
    factor = 2.0 ** min(_MOST_EXPONENT, -int(np.log2(usual)))
    with np.errstate(over="ignore"):
        return values * factor, factor


def block_means(values: Floats, factor: int) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        return values[: len(values) // factor * factor].reshape(-1, factor).mean(1)


def describe(samples: Floats, m: int, noise_floor: float = 0.0, first: int = 0) -> Windows:
    """Describe all windows of `samples`, which begin at index `first` of the series."""
    count = len(samples) - m + 1
    samples = np.require(samples, np.float64, ["C", "W"])
    windows = Windows(samples, np.empty(count), np.empty(count), np.empty(count, np.int8))
    _describe(windows, m, noise_floor if noise_floor < 0 else max(noise_floor, _TINY), first % m, np.empty((m, 4)))
    return windows


@inner
def _describe(windows: Windows, m: int, noise_floor: float, phase: int, heads: Floats) -> None:
    # Every window holds one pivot (each m-th sample of the series). Joining the statistics of its
    # parts before and after the pivot never subtracts a sample, so a spike affects only its own windows.
    x, count = windows.samples, len(windows.norm)
    for pivot in range(m - 1 - phase, len(x), m):
        mean = squares = low = high = 0.0
        for k in range(min(m, pivot + 1)):
            mean, squares, low, high = _include(x[pivot - k] - x[pivot], k + 1, mean, squares, low, high)
            heads[k, 0], heads[k, 1], heads[k, 2], heads[k, 3] = mean, squares, low, high
        mean = squares = low = high = 0.0
        for after in range(min(m, count + m - 1 - pivot)):
            if after:
                mean, squares, low, high = _include(x[pivot + after] - x[pivot], after, mean, squares, low, high)
            k = m - 1 - after
            i = pivot - k
            if i < 0:
                continue
            delta = mean - heads[k, 0]
            norm = np.sqrt(heads[k, 1] + squares + delta * delta * (after * (m - after) / m))
            windows.mean_offset[i] = (x[pivot] - x[i]) + (heads[k, 0] + delta * (after / m))
            windows.norm[i] = norm
            spread = max(high, heads[k, 3]) - min(low, heads[k, 2])
            is_whole = norm < _HUGE and abs(x[i]) < _HUGE
            windows.status[i] = MISSING if not is_whole else FLAT if spread <= noise_floor else OK


@callee
def _include(
    value: float, count: int, mean: float, squares: float, low: float, high: float
) -> tuple[float, float, float, float]:
    """Welford's update."""
    deviation = value - mean
    mean += deviation * (1.0 / count)
    return mean, squares + deviation * (value - mean), min(low, value), max(high, value)


@callee
def _mean(windows: Windows, i: int) -> tuple[float, float]:
    """A window's mean, and what rounding it lost."""
    mean = windows.samples[i] + windows.mean_offset[i]
    return mean, (windows.samples[i] - mean) + windows.mean_offset[i]


@inner
def step_terms(windows: Windows, i: int, m: int) -> tuple[float, float]:
    """df and dg: from windows i - 1 and j - 1 to i and j, the covariance rises by df[i] * dg[j] + df[j] * dg[i]."""
    x, offset = windows.samples, windows.mean_offset
    return (x[i + m - 1] - x[i - 1]) / 2, ((x[i + m - 1] - x[i]) - offset[i]) - offset[i - 1]


@reduction
def centred_dot(x: Floats, x_mean: float, y: Floats, y_mean: float) -> float:
    total = 0.0
    for k in range(len(x)):
        total += (x[k] - x_mean) * (y[k] - y_mean)
    return total


@inner
def covariance(rows: Windows, i: int, columns: Windows, j: int, m: int) -> float:
    """The centred dot product of two windows, computed directly."""
    x_mean, x_lost = _mean(rows, i)
    y_mean, y_lost = _mean(columns, j)
    return centred_dot(rows.samples[i : i + m], x_mean, columns.samples[j : j + m], y_mean) - m * x_lost * y_lost
