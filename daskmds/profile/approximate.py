"""The approximate profile: the exact profile of a coarser series, refined at full resolution."""

from functools import partial
from typing import NamedTuple

import numpy as np

from daskmds.jit import callee, inlined, inner
from daskmds.profile import euclidean
from daskmds.profile.matches import (
    NO_MATCH,
    SEED_PENALTY,
    WORST_GRADE,
    Keys,
    grade_of,
    key_of,
    neighbors,
)
from daskmds.profile.neighborhoods import Neighborhoods, Region, Starts
from daskmds.profile.pilot import SWEEPING, Method
from daskmds.profile.plan import Search, block_length, to_search
from daskmds.profile.rules import RAW, SHAPE, Rules
from daskmds.profile.tiles import Improvements, merge, run_tiles
from daskmds.profile.windows import OK, Floats, Windows, block_means, covariance, step_terms

_COARSE_WINDOW = 64  # samples, about, to which a long window is averaged down
_BRIEF = 2**17  # samples: a coarse search that is over too soon to share out
_NORM_RATIO = 4  # a running sum is followed only while the norms stay within this factor
_SCORE_ERROR = 2.0**-36  # of the windows' squares, by which a seed's squared distance is raised


class Coarse(NamedTuple):
    """The series averaged down, and its search."""

    factor: int
    samples: Floats
    rules: Rules
    search: Search
    first: int  # of the windows that are to be matched


def coarsened(neighborhoods: Neighborhoods, first: int = 0, method: Method = SWEEPING) -> Coarse:
    x, fine, m = neighborhoods.samples, neighborhoods.rules, neighborhoods.rules.window
    factor = max(m // _COARSE_WINDOW, min(8, m // 4))
    samples = block_means(x, factor)
    exclusion, boundary = -(-fine.exclusion // factor), fine.boundary // factor
    rules = fine._replace(window=m // factor, exclusion=exclusion, noise_floor=0.0, boundary=boundary)
    is_valid = rules.describe(samples).status == OK
    first = min(first // factor, len(is_valid) - 1)
    edges = np.unique([0, first, min(rules.boundary, len(is_valid)), len(is_valid)])
    is_new = edges[:-1] >= first
    search = Search(np.full(len(is_valid), NO_MATCH), edges, to_search(edges, rules) & is_new)
    search.cut(is_valid, block_length(len(is_valid), rules.window, method.cost))
    return Coarse(factor, samples, rules, search, first)


def approximate_matches(neighborhoods: Neighborhoods, keys: Keys, first: int = 0, method: Method = SWEEPING) -> None:
    """Improve `keys` from `first` on by true matches, graded a little worse so that an exact search still decides."""
    rules, is_ok = neighborhoods.rules, neighborhoods.status == OK
    factor, coarse, coarse_rules, search, first = coarsened(neighborhoods, first, method)
    is_brief = len(coarse) < _BRIEF  # so it stays on the driver, which may have no GPU
    run_tiles(coarse, coarse_rules, search, (SWEEPING if is_brief else method).tile, lambda i, j: None, is_brief)
    others = (neighbors(search.keys) * factor).clip(max=len(keys) - 1)
    others[:first] = -1
    neighborhoods.run(partial(_refined, rules, factor, True), others, lambda _, found: merge(keys, found), factor)
    # Windows that the coarse series could not match take the nearest in time.
    if len(left := np.flatnonzero((keys == NO_MATCH) & rules.may_match(is_ok))):
        valid, others = np.flatnonzero(is_ok[: rules.boundary or None]), np.full(len(keys), -1, np.int32)
        if not len(valid):
            return
        after, before = valid.searchsorted(left + rules.exclusion, "right"), valid.searchsorted(left - rules.exclusion)
        places = np.where((after < len(valid)) & (not rules.past_only), after, before - 1)
        others[left] = np.where(places >= 0, valid[places], -1)
        neighborhoods.run(partial(_refined, rules, factor, False), others, lambda _, found: merge(keys, found))


def _refined(
    rules: Rules, reach: int, climbs: bool, starts: Starts, others: Starts, rows: Region, columns: Region
) -> Improvements:
    first = int(starts[0]) - 2 * reach
    keys = np.full(int(starts[-1]) + 2 * reach - first, NO_MATCH)
    starts, others = starts.astype(int), others.astype(int)
    _refine(rows, columns, rules, starts, others, reach, climbs, first, keys)
    matched = np.flatnonzero(keys != NO_MATCH)
    return (first + matched).astype(np.int32), keys[matched]


@callee
def _score(ours: Windows, i: int, theirs: Windows, j: int, rules: Rules, cov: float) -> float:
    """The correlation, or a little less than minus the squared distance."""
    if rules.normalize == SHAPE:
        return cov / ours.norm[i] / theirs.norm[j]
    squares = ours.norm[i] ** 2 + theirs.norm[j] ** 2
    if rules.normalize == RAW:
        gap = (ours.samples[i] - theirs.samples[j]) + (ours.mean_offset[i] - theirs.mean_offset[j])
        squares += rules.window * gap * gap
    return 2 * cov - squares * (1 + _SCORE_ERROR)


@callee
def _seed_grade(rules: Rules, score: float) -> int:
    if rules.normalize == SHAPE:
        return min(grade_of(score) + SEED_PENALTY, WORST_GRADE)
    return euclidean.grade_of(-score) + SEED_PENALTY if score else 0  # two equal flat windows leave no doubt


@callee
def _compared(rows: Region, columns: Region, rules: Rules, start: int, other: int) -> tuple[float, float]:
    """Their score and their covariance."""
    i, j = start - rows.first, other - columns.first
    apart = start - other if rules.past_only else abs(start - other)
    if not 0 <= j < len(columns.windows.norm) or columns.windows.status[j] != OK:
        return -np.inf, 0.0
    if apart <= rules.exclusion or 0 < rules.boundary <= other or start < rules.boundary:
        return -np.inf, 0.0
    cov = covariance(rows.windows, i, columns.windows, j, rules.window)
    return _score(rows.windows, i, columns.windows, j, rules, cov), cov


@inner
def _refine(
    rows: Region,
    columns: Region,
    rules: Rules,
    starts: Starts,
    others: Starts,
    reach: int,
    climbs: bool,
    first: int,
    keys: Keys,
) -> None:
    """Climb to the best neighbour within `reach` of each of `others`, then follow its diagonal both ways.

    `keys` are those of the windows from `first` on. Without `climbs`, `others` are taken as they are, and only where
    there is no match yet.
    """
    ours, theirs, m = rows.windows, columns.windows, rules.window
    given_diagonal = best_diagonal = 0
    for k in range(len(starts)):
        start, neighbor = starts[k], others[k]
        i = start - rows.first
        if i >= len(ours.norm) or ours.status[i] != OK or (not climbs and keys[start - first] != NO_MATCH):
            continue
        step = (reach + 1) // 2
        if not climbs:
            step = 0
        elif neighbor - start == given_diagonal:  # the same diagonal as before: go on from the last climb
            neighbor, step = start + best_diagonal, 1 + reach // 32
        best, best_cov = _compared(rows, columns, rules, start, neighbor)
        while step > 0:
            for other in neighbor - step, neighbor + step:
                found, cov = _compared(rows, columns, rules, start, other)
                if found > best:
                    best, best_cov, neighbor = found, cov, other
            step = (step + 1) // 2 if step > 1 else 0
        given_diagonal, best_diagonal, j = others[k] - start, neighbor - start, neighbor - columns.first
        if best == -np.inf:
            continue
        for direction in -1, 1:
            a, b, cov = i, j, best_cov
            for _ in range(2 * reach):
                score = _score(ours, a, theirs, b, rules, cov)
                at = rows.first + a - first
                keys[at] = min(keys[at], key_of(_seed_grade(rules, score), best_diagonal))
                a, b = a + direction, b + direction
                if not (_is_like(ours, a, i) and _is_like(theirs, b, j)):
                    break
                later = direction < 0  # a step's terms belong to the later of its two windows
                df, dg = step_terms(ours, a + later, m)
                other_df, other_dg = step_terms(theirs, b + later, m)
                cov += direction * (df * other_dg + other_df * dg)


@inlined
def _is_like(windows: Windows, i: int, first: int) -> bool:
    """Whether a running sum from the first window may go on to this one."""
    if not 0 <= i < len(windows.norm) or windows.status[i] != OK:
        return False
    return windows.norm[first] / _NORM_RATIO <= windows.norm[i] <= windows.norm[first] * _NORM_RATIO
