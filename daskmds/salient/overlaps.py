"""Choosing among windows that overlap. Starts are ascending."""

import numpy as np

from daskmds.jit import inner
from daskmds.profile.windows import Floats
from daskmds.salient.picks import Starts


def best_first(starts: Starts, merits: Floats, gap: int) -> Starts:
    """Take windows by merit, passing over any within `gap` of one taken. Return their indices in that order."""
    order = np.argsort(-merits, kind="stable")
    free = np.ones(len(starts), bool)
    _hide_neighbours(order, np.searchsorted(starts, starts - gap, "right"), np.searchsorted(starts, starts + gap), free)
    return order[free[order]]


@inner
def _hide_neighbours(order: Starts, firsts: Starts, stops: Starts, free: np.ndarray) -> None:
    for k in order:
        if free[k]:
            for other in range(firsts[k], stops[k]):
                free[other] = other == k


def best_set(starts: Starts, merits: Floats, gap: int) -> Starts:
    """The windows at least `gap` apart whose merits add up to most, by dynamic programming."""
    taken = np.zeros(len(starts), bool)
    _schedule(np.searchsorted(starts, starts - gap, "right"), merits, np.zeros(len(starts) + 1), taken)
    return np.flatnonzero(taken)


@inner
def _schedule(compatible: Starts, merits: Floats, best: Floats, taken: np.ndarray) -> None:
    """Weighted interval scheduling. The first `compatible[k]` windows end before window k."""
    for k in range(len(merits)):
        best[k + 1] = max(best[k], best[compatible[k]] + merits[k])
    k = len(merits)
    while k:
        taken[k - 1] = best[k] > best[k - 1]
        k = compatible[k - 1] if taken[k - 1] else k - 1


def near(starts: Starts, others: Starts, gap: float) -> np.ndarray:
    """Which windows, in any order, lie less than `gap` from one of the others."""
    return np.searchsorted(others, starts - gap, "right") < np.searchsorted(others, starts + gap)
