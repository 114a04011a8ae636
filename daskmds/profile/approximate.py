"""The approximate profile: the exact profile of a coarser series, refined at full resolution."""

import numpy as np
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.jit import inner
from daskmds.profile.matches import NO_MATCH, WORST_GRADE, Keys, grade_of, key_of, neighbors
from daskmds.profile.plan import plan
from daskmds.profile.tiles import Rules, run_tiles
from daskmds.profile.windows import OK, Windows, covariance, describe, step_terms

Indices = NDArray[np.int64]


def approximate_matches(windows: Windows, rules: Rules, keys: Keys) -> None:
    """Improve `keys` by true matches, graded a little worse than they are so that an exact search still decides."""
    m, x = rules.window, windows.samples
    factor = max(m // 64, min(8, m // 4))
    with np.errstate(invalid="ignore", over="ignore"):
        coarse = x[: len(x) // factor * factor].reshape(-1, factor).mean(1)
    coarse_rules = Rules(m // factor, -(-rules.exclusion // factor), 0.0)
    search = plan(coarse, describe(coarse, coarse_rules.window).status == OK, coarse_rules.window)
    run_tiles(coarse, coarse_rules, search, lambda i, j: None, brief=len(coarse) < 2**16)
    others = neighbors(search.keys)
    _refine_all(windows, rules, np.flatnonzero(others >= 0) * factor, others[others >= 0] * factor, factor, keys)
    # Windows that the coarse series could not match take the nearest in time.
    valid = np.flatnonzero(windows.status == OK)
    left = valid[keys[valid] == NO_MATCH]
    after, before = valid.searchsorted(left + rules.exclusion, "right"), valid.searchsorted(left - rules.exclusion)
    others = np.where(after < len(valid), after, before - 1)
    _refine_all(windows, rules, left[others >= 0], valid[others[others >= 0]], -factor, keys)


def _refine_all(windows: Windows, rules: Rules, starts: Indices, others: Indices, reach: int, keys: Keys) -> None:
    def refine(first: int) -> None:
        own = slice(*np.searchsorted(starts, [first - 2 * abs(reach), first + length + 2 * abs(reach)]))
        _refine(windows, *rules[:2], starts[own], others[own], reach, first, keys[first : first + length])

    length = max(2**16, 64 * abs(reach))
    tasks.on_driver(refine, range(0, len(keys), length))


@inner
def _correlation(windows: Windows, m: int, exclusion: int, i: int, j: int) -> float:
    if not 0 <= j < len(windows.norm) or windows.status[j] != OK or abs(i - j) <= exclusion:
        return -2.0
    return covariance(windows, i, windows, j, m) / windows.norm[i] / windows.norm[j]


@inner
def _refine(
    windows: Windows, m: int, exclusion: int, starts: Indices, others: Indices, reach: int, first: int, keys: Keys
) -> None:
    """Climb to the best neighbour within `reach` of each guess, then follow its diagonal both ways.

    Only the keys of the windows from `first` on are written. With a negative reach, the guesses stand as
    they are, and are only tried where there is no match yet.
    """
    norm = windows.norm
    guessed = climbed = 0
    for k in range(len(starts)):
        i, j = starts[k], others[k]
        if i >= len(norm) or windows.status[i] != OK:
            continue
        if reach < 0 and not (first <= i < first + len(keys) and keys[i - first] == NO_MATCH):
            continue
        step = (reach + 1) // 2
        if reach > 0 and j - i == guessed:  # the same diagonal as before: go on from the last climb
            j, step = i + climbed, 1 + reach // 32
        best = _correlation(windows, m, exclusion, i, j)
        while step > 0:
            for other in j - step, j + step:
                found = _correlation(windows, m, exclusion, i, other)
                if found > best:
                    best, j = found, other
            step = (step + 1) // 2 * (step > 1)
        guessed, climbed = others[k] - i, j - i
        for way in -1, 1:
            a, b, cov = i, j, best * norm[i] * norm[min(j, len(norm) - 1)]
            for _ in range(2 * abs(reach) if best > -2 else 0):
                if first <= a < first + len(keys):
                    grade = min(grade_of(cov / norm[a] / norm[b]) + 2, WORST_GRADE)
                    keys[a - first] = min(keys[a - first], key_of(grade, b - a))
                a, b = a + way, b + way
                if min(a, b) < 0 or max(a, b) >= len(norm) or windows.status[a] != OK or windows.status[b] != OK:
                    break
                if not (0.25 < norm[a] / norm[i] < 4 and 0.25 < norm[b] / norm[j] < 4):  # rounding could grow
                    break
                (df, dg), (other_df, other_dg) = (
                    step_terms(windows, a + (way < 0), m),
                    step_terms(windows, b + (way < 0), m),
                )
                cov += way * (df * other_dg + other_df * dg)
