"""The core bound's numbers for one window or core, on any device. docs/architecture.md derives them.

Squares are in the units of a stretch, whose samples are centred and scaled to a norm of 1.
"""

import math

import numpy as np

from daskmds.jit import inlined

NOT_A_READING = 1e160  # no window that takes part holds so large a sample
MOST_SCALE = 1e18  # by which the error bound alone passes any test; the product of two fits float32
SQUARES_ERROR = 2.0**-49  # for each sample, of running sums of numbers up to 1, and of the windows' norms
_TEST_ROUNDING = 2.0**-19  # of the few float32 operations in a test, on numbers up to 1
_CAST = 2.0**-22  # of a square that is stored as float32
_CANNOT_IMPROVE = 2.0  # as a threshold


def transform_error(size: int) -> float:
    """Of a correlation of two real inputs, as one complex one, with a third; all of norm 1 at most (Percival 2003)."""
    return 2.0**-24 * (20 * np.log2(size) + 10)


@inlined
def threshold_of(min_score: float) -> float:
    return min(min_score, _CANNOT_IMPROVE) - _TEST_ROUNDING


@inlined
def unexplained_of(threshold: float, inverse_norm: float) -> float:
    """The squares of a window that a match may leave unexplained, negated."""
    best = max(np.float64(threshold), 0.0)
    return (best * best - 1) / (np.float64(inverse_norm) * inverse_norm)


@inlined
def angles_of(squares: float, error: float, smallest: float, largest: float) -> tuple[float, float, float]:
    """From a core's squares and the extremes of its windows': at least 1 / its norm, and the largest cosine and sine.

    The first is NaN, which fails every test, if it has no valid window.
    """
    least, most = max(squares - error, 0.0), squares + error
    smallest, largest = smallest * (1 - _CAST), largest * (1 + _CAST)
    scale = 1 / math.sqrt(np.float32(max(least, MOST_SCALE**-2))) if smallest < np.inf else np.nan
    return (
        scale,
        math.sqrt(np.float32(most / max(smallest, most))),
        math.sqrt(np.float32(1 - least / max(largest, most))),
    )


@inlined
def min_rho_of(least_unexplained: float, scale: float) -> float:
    """The least correlation with another core at which one of a core's windows can improve."""
    square = np.float32(1 + np.float64(least_unexplained) * scale * scale - _TEST_ROUNDING)
    return math.sqrt(square) - _TEST_ROUNDING if square > 0 else -np.inf
