"""The change test: permute blocks between two sets of records, and name what differs.

Each block has a score for each item (its prevalence) and each pair (its influence on their pooled
correlation). Scores depend on the pooled blocks alone, so a permutation only sums another subset of them.
"""

import math
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import reduction
from daskmds.read.matrices import Indices
from daskmds.stream.blocks import BlockTables, pair_index, togetherness

Floats = NDArray[np.float64]

# Added to the spread of a difference, in units of correlation, so that an item seen once cannot stand out.
_LEAST_SPREAD = 0.01
_TILE = 2048  # pairs
_PARTNERS = 3
_LEAST_DRAWS, _DRAWS_IN_TAIL = 499, 20  # permutations: in all, and expected beyond the level
_MOST_COUNTED = 20  # blocks on the smaller side: with more, the subsets are far too many to list
_FEW_BLOCKS = 3  # so few have too few neighbours for their dependence to inflate the variance
_LEAST_EVIDENCE = 4  # the z² of a finding
_TIE_DIVISOR = 100  # keeps a sum of three log ranks below 1


class Finding(NamedTuple):
    item: int
    partner: int  # -1 for the item's own prevalence
    before: float
    after: float


class Verdict(NamedTuple):
    p_value: float  # NaN if no permutation can reach the level
    findings: list[Finding]


@lru_cache(maxsize=16)
def _subsets(count: int, taken: int, draws: int, seed: int) -> Any:
    """Blocks by permutations, 1 where a block plays the later records. The first is as observed."""
    observed = np.arange(count) >= count - taken
    if min(taken, count - taken) > _MOST_COUNTED or math.comb(count, taken) > draws + 1:
        subsets = np.random.default_rng(seed).permuted(np.tile(observed, (draws + 1, 1)), axis=1)
        subsets[0] = observed
    else:
        chosen = np.array(list(combinations(range(count), taken))[::-1])
        subsets = np.zeros((len(chosen), count), bool)
        np.put_along_axis(subsets, chosen, True, axis=1)
    return subsets.T.astype(np.float32)


@reduction
def _scores(
    before: Any,
    after: Any,
    i: Indices,
    j: Indices,
    by_item: Any,
    weights: Floats,
    factor: float,
    floor: float,
    out: Any,
) -> None:
    """For each pair, block scores whose sum over a subset is a z. `_Test` describes the arguments."""
    sums, squares, mean, inverse, rows = by_item
    count, first = len(rows), before.shape[1]
    for k in range(len(i)):
        a, b, score = i[k], j[k], out[k]
        at, scale, product = a * (a + 1) // 2 + b, inverse[a] * inverse[b], 0.0
        for block in range(count):
            both = after[at, block - first] if block >= first else before[at, block] if at < len(before) else 0
            centred = (
                both - rows[block] * mean[a] * mean[b] - mean[b] * sums[a, block] - mean[a] * sums[b, block]
            ) * scale
            product += centred
            score[block] = centred
        half, level, spread = product / rows.sum() / 2, 0.0, 0.0
        for block in range(count):
            score[block] = (score[block] - half * (squares[a, block] + squares[b, block])) * weights[block]
            level += score[block]
        for block in range(count):
            score[block] -= level / count
            spread += score[block] ** 2
        for block in range(count):
            score[block] /= np.sqrt(spread * factor + floor)


@reduction
def _gather(z: Any, i: Indices, j: Indices, sums: Any, peaks: Any) -> None:
    for k in range(len(i)):
        for item in i[k], j[k]:
            total, peak, row = sums[item], peaks[item], z[k]
            for draw in range(len(row)):
                square = row[draw] * row[draw]
                total[draw] += square
                peak[draw] = square if square > peak[draw] else peak[draw]


class _Test:
    """Three statistics for each item and permutation: its pairs' sum of z², their largest, and its prevalence's z²."""

    def __init__(self, before: BlockTables, after: BlockTables, subsets: Any) -> None:
        self.before, self.after, self.subsets = before, after, subsets.copy()
        if len(after.rows) > _FEW_BLOCKS:
            self.subsets[:, 0] /= np.sqrt(before.inflation)
        size, rows = len(after.items), np.append(before.rows, after.rows).astype(float)
        count, taken = len(rows), len(after.rows)
        own = pair_index(*[np.arange(size)] * 2)
        ones = np.zeros((size, count))
        ones[: len(before.items), :-taken], ones[:, -taken:] = before.pairs[own[: len(before.items)]], after.pairs[own]
        mean = ones.sum(1) / rows.sum()
        varies = (mean > 0) & (mean < 1)
        inverse = np.divide(1, np.sqrt(mean * (1 - mean)), out=np.zeros(size), where=varies)
        sums = ones - np.outer(mean, rows)
        squares = (ones * (1 - 2 * mean[:, None]) + np.outer(mean**2, rows)) * inverse[:, None] ** 2
        # By item and block: deviations from the mean, and their standardised squares.
        self.by_item = sums, squares, mean, inverse, rows
        self.weights = rows**-0.5  # gives blocks of nearly equal length an equal variance
        share = taken * (count - taken) / count
        # A subset's sum has the variance factor * (sum of squared scores), to which the floor is added.
        self.factor, self.floor = share / (count - 1), float((_LEAST_SPREAD * share) ** 2 * rows.mean())
        self.sums, self.peaks = np.zeros((2, size, subsets.shape[1]), np.float32)
        self.observed = np.zeros((size, size), np.float32)
        # Chosen on the pooled records, the pairs are the same for every permutation.
        self.is_tested = togetherness(before.table(size) + after.table(size), before.all_rows + after.all_rows) > 0
        i, j = np.nonzero(np.tril(self.is_tested))
        for at in range(0, len(i), _TILE):
            tile = i[at : at + _TILE], j[at : at + _TILE]
            z = self._z(*tile)
            _gather(z, *tile, self.sums, self.peaks)
            self.observed[tile] = self.observed[tile[::-1]] = z[:, 0] ** 2
        # On the arcsine scale a fall shows as well as a rise, and chance alone has a variance of 1/4.
        angles = np.arcsin(np.sqrt(ones / rows))
        scores = (angles - np.average(angles, 1, rows)[:, None]) / self.weights
        scores -= scores.mean(1, keepdims=True)
        scores /= np.sqrt((scores**2).sum(1, keepdims=True) * self.factor + self.floor + share / 4)
        self.prevalences = (scores.astype(np.float32) @ self.subsets) ** 2
        self.remaining = np.ones(size, bool)

    def _z(self, i: Indices, j: Indices) -> Any:
        scores = np.empty((len(i), len(self.weights)), np.float32)
        _scores(self.before.pairs, self.after.pairs, i, j, self.by_item, self.weights, self.factor, self.floor, scores)
        return scores @ self.subsets

    def remove(self, item: int) -> None:
        self.remaining[item] = False
        others = np.flatnonzero(self.remaining & self.is_tested[item])
        self.sums[others] -= self._z(np.maximum(others, item), np.minimum(others, item)) ** 2
        self.observed[:, item] = 0
        # The permutations keep their peaks, which errs on the side of naming less.
        self.peaks[:, 0] = self.observed.max(1)

    def most_changed(self) -> tuple[float, int]:
        """The p-value of the items that are left, by min-p, and the one that stands out most."""
        statistics = self.sums[self.remaining], self.prevalences[self.remaining], self.peaks[self.remaining]
        maxima = np.round([kind.max(0) for kind in statistics], 3)  # equal sums must tie despite rounding
        ranks = np.array([len(row) - np.searchsorted(np.sort(row), row) for row in maxima])
        order = ranks.min(0) + np.log(ranks).sum(0) / _TIE_DIVISOR  # the other two statistics break ties
        item = np.flatnonzero(self.remaining)[statistics[ranks[:, 0].argmin()][:, 0].argmax()]
        return float(np.mean(order <= order[0] + 1e-9)), int(item)


def _moments(blocks: BlockTables, size: int) -> tuple[Floats, Floats]:
    """Prevalences and correlations; NaN for an item that never varies."""
    shares = blocks.table(size) / blocks.all_rows
    mean = shares.diagonal()
    spread = np.sqrt(mean * (1 - mean))
    spread[spread == 0] = np.nan
    return mean, (shares - np.outer(mean, mean)) / np.outer(spread, spread)


def _findings(test: _Test, item: int, moments: Any, alpha: float, min_effect: float) -> list[Finding]:
    (mean, correlation), (new_mean, new_correlation) = moments
    found = []
    effect = np.ptp(np.arcsin(np.sqrt([mean[item], new_mean[item]])))
    if test.prevalences[item, 0] > _LEAST_EVIDENCE and effect >= min_effect:
        found.append(Finding(item, -1, mean[item], new_mean[item]))
    evidence = np.where(np.abs(new_correlation[item] - correlation[item]) >= min_effect, test.observed[item], 0)
    partners = np.argsort(-evidence, kind="stable")[:_PARTNERS]
    significant = evidence[partners] >= np.quantile(test.peaks[item, 1:], 1 - alpha)
    if found or significant.any():  # else its best partners are the only account of why it stands out
        partners = partners[significant]
    partners = partners[evidence[partners] > _LEAST_EVIDENCE]
    found += [Finding(item, int(k), correlation[item, k], new_correlation[item, k]) for k in partners]
    rest = test.sums[item, 0] - evidence.max()
    if len(found) == len(partners) == 1 and rest <= np.quantile(test.sums[item, 1:], 1 - alpha):
        found.append(found[0]._replace(item=int(partners[0]), partner=item))  # one pair: neither is more to blame
    return found


def compare(
    before: BlockTables, after: BlockTables, alpha: float, min_effect: float, seed: int, name: bool = True
) -> Verdict:
    """The items of `before` must be the first of those of `after`. Without `name`, there are no findings."""
    count, taken = len(before.rows) + len(after.rows), len(after.rows)
    tied = 2 if 2 * taken == count else 1  # of two halves, a permutation and its mirror image tie
    if min(taken, count - taken) <= _MOST_COUNTED and math.comb(count, taken) * alpha < tied:
        return Verdict(np.nan, [])
    test = _Test(before, after, _subsets(count, taken, max(_LEAST_DRAWS, math.ceil(_DRAWS_IN_TAIL / alpha)), seed))
    p_value, item = test.most_changed()
    findings: list[Finding] = []
    if name and p_value <= alpha:
        moments, p_remaining = [_moments(blocks, len(after.items)) for blocks in (before, after)], p_value
        while p_remaining <= alpha:
            findings += _findings(test, item, moments, alpha, min_effect)
            test.remove(item)
            p_remaining, item = test.most_changed() if test.remaining.any() else (1.0, -1)
    return Verdict(p_value, list({found[:2]: found for found in findings}.values()))
