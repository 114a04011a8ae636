"""A window's best match as one integer, so that merging results is `minimum`.

The high half is the *grade*, 1 - correlation in steps of 2**-30; the low half is the offset to the
neighbour. So the best correlation wins, then the nearest in time, then the earlier. A key depends on
its pair of windows alone, which makes the profile the same under any tiling, order or threshold.
"""

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import inner

Keys = NDArray[np.int64]

GRADES = 2.0**30
WORST_GRADE = 2**31 - 1
NO_MATCH = 2**63 - 1
MOST_SAMPLES = 2**31 - 1
_OFFSET = 2**32 - 1


@inner
def grade_of(correlation: float) -> int:
    return int(min(max((1.0 - correlation) * GRADES + 0.5, 0.0), WORST_GRADE))


@inner
def key_of(grade: int, offset: int) -> int:
    return (grade << 32) + 2 * abs(offset) - (offset < 0)


@inner
def floor_of(key: int) -> float:
    """The correlation below which no pair can tie with this match."""
    return 1.0 - ((key >> 32) + 1) / GRADES


def neighbors(keys: Keys) -> NDArray[np.int64]:
    """Each window's neighbour, or -1."""
    code = keys & _OFFSET
    offset = np.where(code & 1, -((code + 1) >> 1), code >> 1)
    return np.where(keys == NO_MATCH, -1, np.arange(len(keys)) + offset)


def settled(keys: Keys, first: int, other: range) -> NDArray[np.bool_]:
    """Windows with a perfect match nearer than any window of `other`, which therefore cannot beat it."""
    index = np.arange(first, first + len(keys))
    return keys < 2 * np.maximum(other.start - index, index - other.stop + 1) - 1
