"""A window's best match as one integer, so that merging results is `minimum`.

The high half is the *grade*, 1 - correlation in steps of 2**-30, or as in `euclidean.py`; the low half is the offset
to the neighbour. So the best grade wins, then the nearest in time, then the earlier. A key depends on
its pair of windows alone, which makes the profile the same under any tiling, order or threshold.
"""

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import inner

Keys = NDArray[np.int64]

GRADES = 2.0**30
WORST_GRADE = 2**31 - 1
NO_MATCH, UNBEATABLE = 2**63 - 1, -(2**32)
SEED_PENALTY = 2  # grades, which exceed the rounding of a short running sum
MOST_SAMPLES = 2**31 - 1
_TIE = 0.51  # grades are rounded
_OFFSET = 2**32 - 1
BELOW_ANY_CORRELATION = -2.0


@inner
def grade_of(correlation: float) -> int:
    return int(min(max((1.0 - correlation) * GRADES + 0.5, 0.0), WORST_GRADE))


@inner
def key_of(grade: int, offset: int) -> int:
    return (grade << 32) + 2 * abs(offset) - (offset < 0)


@inner
def worst_winning_grade(key: int, nearest: int) -> int:
    """The worst grade at which a window at least `nearest` away can beat this match. If farther, a tie loses."""
    return (key >> 32) - (key & _OFFSET < 2 * nearest - 1)


@inner
def min_correlation_of(key: int, nearest: int) -> float:
    grade = worst_winning_grade(key, nearest)
    if grade < 0:
        return np.inf
    return 1.0 - (grade + _TIE) / GRADES if grade < WORST_GRADE - 1 else BELOW_ANY_CORRELATION


def neighbors(keys: Keys) -> NDArray[np.int64]:
    """Each window's neighbour, or -1."""
    found = np.empty(len(keys), np.int64)
    _find_neighbors(np.require(keys, requirements="W"), found)
    return found


@inner
def _find_neighbors(keys: Keys, found: NDArray[np.int64]) -> None:
    for i in range(len(keys)):
        bits = keys[i] & _OFFSET
        found[i] = -1 if keys[i] == NO_MATCH else i - (bits + 1) // 2 if bits & 1 else i + bits // 2
