"""Distances that keep a window's size: their grades, their running sum, and the numbers that filters need.

A pair's *score* is minus half its squared distance. That is its covariance, less each window's half squares, less the
square of the difference of their levels. Filters thus keep their covariances, and only test them otherwise.
"""

import math
from typing import NamedTuple

import numpy as np

from daskmds.jit import inlined, reduction, unreordered
from daskmds.profile.matches import worst_winning_grade
from daskmds.profile.windows import OK, Floats, Windows

_LARGEST = 1e12  # of norms and levels in a tile's unit, so that float32 holds their products
_LOWEST_THRESHOLD = -1e36
_TEST_ROUNDINGS = 16
_EDGE = 0x61C88647  # of a grade, where no round number lies
_NO_LIMIT = 0x7FE00000  # the grade of the largest numbers
_ROUNDING_OF_MEANS = 2.0**-72  # of two windows' squares: a squared distance below it is 0
_STEP_ERROR, _DIRECT_STEPS = 2.0**-50, 2.0**12


class Units(NamedTuple):
    """Common to both sides of a tile."""

    unit: float  # a factor
    centre: float
    is_centred: bool  # whether levels are ignored


class Running(NamedTuple):
    """Sums over the differences of two windows, each less a pivot."""

    x_pivot: float
    y_pivot: float
    total: float
    squares: float
    # For the error bound.
    most_squares: float
    reach: float  # at least the squares of both windows, each less its pivot
    steps: float


def units_of(rows: Windows, columns: Windows, m: int, is_centred: bool) -> Units:
    norms, firsts = (
        np.concatenate([values(own)[own.status == OK] for own in (rows, columns)])
        for values in (lambda own: own.norm, lambda own: own.samples[: len(own.norm)])
    )
    if not len(norms):
        return Units(1.0, 0.0, is_centred)
    centre, spread = np.median(firsts[:: 1 + len(firsts) // 1000]), 0 if is_centred else np.ptp(firsts) * m**0.5
    return Units(_LARGEST / max(norms.max() + spread, 1e-140), float(centre), is_centred)


@inlined
def grade_of(squares: float) -> int:
    """The exponent and 20 bits of the mantissa: steps of 5e-7 of the distance at most."""
    return int(np.float64(squares).view(np.int64) + _EDGE) >> 32


@inlined
def min_score_of(key: int, nearest: int) -> float:
    grade = worst_winning_grade(key, nearest)
    if grade < 0:
        return np.inf
    return -np.int64(((grade + 1) << 32) - _EDGE).view(np.float64) / 2 if grade < _NO_LIMIT else -np.inf


@inlined
def level_of(units: Units, first: float, offset: float, count: int) -> float:
    """Of so many samples whose mean is `first + offset`, in the tile's unit."""
    return 0.0 if units.is_centred else ((first - units.centre) + offset) * units.unit * math.sqrt(count)


@inlined
def sizes_of(squares: float, level: float, rounding: float) -> tuple[float, float]:
    """The half squares and the level as a filter tests them: so small that no rounding makes a score too low.

    If a difference g errs by e, the true square is at least (1 - s) g² - e² / s, for any s.
    """
    slack = math.sqrt(rounding)
    half_squares = (squares - _TEST_ROUNDINGS * rounding * (squares + slack * level * level)) / 2
    return half_squares, level * math.sqrt(0.5 - slack)


@inlined
def window_sizes(units: Units, windows: Windows, i: int, m: int, rounding: float) -> tuple[float, float]:
    norm = windows.norm[i] * units.unit
    return sizes_of(norm * norm, level_of(units, windows.samples[i], windows.mean_offset[i], m), rounding)


@inlined
def threshold_of(units: Units, min_score: float, rounding: float) -> float:
    """Lowered for the test's rounding, and for what underflows."""
    score = min_score * units.unit * units.unit
    return max(score * (1 + _TEST_ROUNDINGS * rounding), _LOWEST_THRESHOLD) - rounding**5


@reduction
def differences(x: Floats, x_pivot: float, y: Floats, y_pivot: float) -> tuple[float, float]:
    """Their sum, and that of their squares."""
    total = squares = 0.0
    for k in range(len(x)):
        difference = _difference(x[k], x_pivot, y[k], y_pivot)
        total, squares = total + difference, squares + difference * difference
    return total, squares


@unreordered
def _difference(x: float, x_pivot: float, y: float, y_pivot: float) -> float:
    return (x - x_pivot) - (y - y_pivot)


@inlined
def begun(rows: Windows, i: int, columns: Windows, j: int, m: int, is_centred: bool) -> Running:
    """Computed directly, so it depends on the pair alone."""
    x_pivot = rows.samples[i] + rows.mean_offset[i] if is_centred else 0.0
    y_pivot = columns.samples[j] + columns.mean_offset[j] if is_centred else 0.0
    total, squares = differences(rows.samples[i : i + m], x_pivot, columns.samples[j : j + m], y_pivot)
    return Running(x_pivot, y_pivot, total, squares, squares, rows.norm[i] ** 2 + columns.norm[j] ** 2, 0.0)


@inlined
def advanced(old: Running, rows: Windows, i: int, columns: Windows, j: int, m: int) -> Running:
    """From the pair before to this one."""
    x = rows.samples[np.uint64(i + m - 1)] - old.x_pivot
    y = columns.samples[np.uint64(j + m - 1)] - old.y_pivot
    leaving = _difference(rows.samples[np.uint64(i - 1)], old.x_pivot, columns.samples[np.uint64(j - 1)], old.y_pivot)
    total, squares = old.total + ((x - y) - leaving), old.squares + ((x - y) * (x - y) - leaving * leaving)
    most, reach = max(old.most_squares, squares), old.reach + (x * x + y * y)
    return Running(old.x_pivot, old.y_pivot, total, squares, most, reach, old.steps + 1)


@inlined
def squares_between(sums: Running, m: int, is_centred: bool, norm: float) -> tuple[float, float]:
    """The least and the most that `begun` could give as this pair's squared distance. `norm` is their lesser."""
    squares, error, floor = sums.squares, _STEP_ERROR * (sums.steps + _DIRECT_STEPS) * sums.most_squares, 0.0
    if is_centred:
        squares, floor = squares - sums.total * sums.total / m, _ROUNDING_OF_MEANS * norm * norm
        error += 2 * _STEP_ERROR * (math.sqrt(sums.most_squares) * math.sqrt(sums.reach) + _STEP_ERROR * sums.reach)
    low, high = (squares - error, squares + error) if sums.steps else (squares, squares)
    return low if low > floor else 0.0, high if high > floor else 0.0
