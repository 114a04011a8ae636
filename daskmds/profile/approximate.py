"""The approximate profile: the exact profile of a coarser series, refined at full resolution."""

import numpy as np
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.jit import inner
from daskmds.profile.kernel import SWEEP, Rules
from daskmds.profile.matches import (
    BELOW_ANY_CORRELATION,
    NO_MATCH,
    SEED_PENALTY,
    WORST_GRADE,
    Keys,
    grade_of,
    key_of,
    neighbors,
)
from daskmds.profile.plan import Search, block_length
from daskmds.profile.tiles import run_tiles
from daskmds.profile.windows import OK, Windows, covariance, describe, step_terms

Indices = NDArray[np.int64]

_COARSE_WINDOW = 64  # samples, about, to which a long window is averaged down
_BRIEF = 2**16  # samples: a coarse search that is over too soon to share out
_PART = 2**16  # windows
_NORM_RATIO = 4  # a running sum is followed only while the norms stay within this factor


def approximate_matches(windows: Windows, rules: Rules, keys: Keys, first: int = 0) -> None:
    """Improve `keys` from `first` on by true matches, graded a little worse so that an exact search still decides."""
    m, x = rules.window, windows.samples
    factor = max(m // _COARSE_WINDOW, min(8, m // 4))
    with np.errstate(invalid="ignore", over="ignore"):
        coarse = x[: len(x) // factor * factor].reshape(-1, factor).mean(1)
    coarse_rules = Rules(m // factor, -(-rules.exclusion // factor), 0.0)
    is_valid = describe(coarse, coarse_rules.window).status == OK
    edges = np.unique([0, min(first // factor, len(is_valid) - 1), len(is_valid)])
    search = Search(np.full(len(is_valid), NO_MATCH), edges, np.tile(edges[1:] == edges[-1], (len(edges) - 1, 1)))
    search.cut(is_valid, block_length(len(is_valid), coarse_rules.window))
    run_tiles(coarse, coarse_rules, search, SWEEP, lambda i, j: None, brief=len(coarse) < _BRIEF)
    others = neighbors(search.keys)
    matched = edges[-2] + np.flatnonzero(others[edges[-2] :] >= 0)
    _refine_all(windows, rules, matched * factor, others[matched] * factor, factor, keys, is_fallback=False)
    # Windows that the coarse series could not match take the nearest in time.
    valid = np.flatnonzero(windows.status == OK)
    left = valid[keys[valid] == NO_MATCH]
    after, before = valid.searchsorted(left + rules.exclusion, "right"), valid.searchsorted(left - rules.exclusion)
    others = np.where(after < len(valid), after, before - 1)
    _refine_all(windows, rules, left[others >= 0], valid[others[others >= 0]], factor, keys, is_fallback=True)


def _refine_all(
    windows: Windows, rules: Rules, starts: Indices, others: Indices, reach: int, keys: Keys, is_fallback: bool
) -> None:
    def refine(first: int) -> None:
        own = slice(*np.searchsorted(starts, [first - 2 * reach, first + length + 2 * reach]))
        _refine(windows, *rules[:2], starts[own], others[own], reach, is_fallback, first, keys[first : first + length])

    length = max(_PART, 64 * reach)
    tasks.on_driver(refine, range(0, len(keys), length))


@inner
def _correlation(windows: Windows, m: int, exclusion: int, i: int, j: int) -> float:
    if not 0 <= j < len(windows.norm) or windows.status[j] != OK or abs(i - j) <= exclusion:
        return BELOW_ANY_CORRELATION
    return covariance(windows, i, windows, j, m) / windows.norm[i] / windows.norm[j]


@inner
def _refine(
    windows: Windows,
    m: int,
    exclusion: int,
    starts: Indices,
    others: Indices,
    reach: int,
    is_fallback: bool,
    first: int,
    keys: Keys,
) -> None:
    """Climb to the best neighbour within `reach` of each of `others`, then follow its diagonal both ways.

    Only the keys of the windows from `first` on are written. A fallback takes `others` as they are, and
    only where there is no match yet.
    """
    norm = windows.norm
    given_diagonal = best_diagonal = 0
    for k in range(len(starts)):
        i, j = starts[k], others[k]
        if i >= len(norm) or windows.status[i] != OK:
            continue
        if is_fallback and not (first <= i < first + len(keys) and keys[i - first] == NO_MATCH):
            continue
        step = (reach + 1) // 2
        if is_fallback:
            step = 0
        elif j - i == given_diagonal:  # the same diagonal as before: go on from the last climb
            j, step = i + best_diagonal, 1 + reach // 32
        best = _correlation(windows, m, exclusion, i, j)
        while step > 0:
            for other in j - step, j + step:
                found = _correlation(windows, m, exclusion, i, other)
                if found > best:
                    best, j = found, other
            step = (step + 1) // 2 if step > 1 else 0
        given_diagonal, best_diagonal = others[k] - i, j - i
        if best <= BELOW_ANY_CORRELATION:
            continue
        for direction in -1, 1:
            a, b, cov = i, j, best * norm[i] * norm[j]
            for _ in range(2 * reach):
                if first <= a < first + len(keys):
                    grade = min(grade_of(cov / norm[a] / norm[b]) + SEED_PENALTY, WORST_GRADE)
                    keys[a - first] = min(keys[a - first], key_of(grade, b - a))
                a, b = a + direction, b + direction
                if min(a, b) < 0 or max(a, b) >= len(norm) or windows.status[a] != OK or windows.status[b] != OK:
                    break
                growth, other_growth = norm[a] / norm[i], norm[b] / norm[j]
                if not (1 / _NORM_RATIO < growth < _NORM_RATIO and 1 / _NORM_RATIO < other_growth < _NORM_RATIO):
                    break
                later = a if direction > 0 else a + 1  # a step's terms belong to the later of its two windows
                df, dg = step_terms(windows, later, m)
                other_df, other_dg = step_terms(windows, later + b - a, m)
                cov += direction * (df * other_dg + other_df * dg)
