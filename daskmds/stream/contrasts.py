"""Some frames' measures against a baseline's, like with like.

A *measure* is the difference of two rates. An item's is its prevalence, less nothing. A pair's is the rate of one item
among the records with the other, less that among the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from daskmds.jit import callee, inner, reduction
from daskmds.stream.mca import Floats

_NONE = 1e-30  # records
_ORDINARY = 2.0  # a z so small is not worth logarithms


class Rates(NamedTuple):
    """The last two axes are the two rates and the measures."""

    hits: Floats
    records: Floats

    @classmethod
    def zeros(cls, kinds: int, measures: int) -> "Rates":
        return cls(np.zeros((kinds, 2, measures)), np.zeros((kinds, 2, measures)))

    def of(self, measures: Any) -> "Rates":
        return Rates(self.hits.take(measures, -1), self.records.take(measures, -1))

    def add(self, kind: int, frame: "Rates") -> None:
        self.hits[kind] += frame.hits
        self.records[kind] += frame.records

    def put(self, measures: Any, other: "Rates") -> None:
        self.hits[..., measures], self.records[..., measures] = other

    def where(self, mask: Any, other: "Rates") -> "Rates":
        return Rates(np.where(mask, self.hits, other.hits), np.where(mask, self.records, other.records))


@reduction
def _add(hits: Floats, records: Floats, known_hits: Floats, known: Floats, earlier: Floats, sums: Floats) -> None:
    for rate in range(2):
        own, counts, then, base, seen = hits[rate], records[rate], known_hits[rate], known[rate], earlier[rate]
        found, total, expected, weight = sums[0, rate], sums[1, rate], sums[2, rate], sums[3, rate]
        for k in range(len(own)):
            is_known = 1.0 if base[k] > 0 else 0.0
            share = is_known * counts[k] / max(base[k], 1.0)
            found[k] += is_known * own[k]
            total[k] += is_known * counts[k]
            expected[k] += share * then[k]
            weight[k] += share * (2 * seen[k] + counts[k])


@reduction
def _arcsines(
    hits: Floats, records: Floats, expected: Floats, weight: Floats, effects: Floats, variances: Floats
) -> None:
    """Of one rate. Without records, its variance is as good as infinite."""
    for k in range(len(hits)):
        inverse = 1 / max(records[k], _NONE)
        now, then = min(hits[k] * inverse, 1.0), min(expected[k] * inverse, 1.0)
        effects[k] = math.sqrt(now * (1 - then)) - math.sqrt(then * (1 - now))
        variances[k] = (1 + weight[k] * inverse) * inverse / 4


@callee
def _deviance(share: float, pooled: float) -> float:
    """Half of it, for one record."""
    present = share * math.log(share / pooled) if share > 0 else 0.0
    return present + ((1 - share) * math.log((1 - share) / (1 - pooled)) if share < 1 else 0.0)


@callee
def _likelihood_z(now: float, count: float, then: float, known: float) -> float:
    """Of the G-test, with Yates's correction."""
    half = math.copysign(0.5, now - then)
    if abs(now - then) <= 0.5 / count + 0.5 / known:
        return 0.0
    now, then = now - half / count, then + half / known
    pooled = (now * count + then * known) / (count + known)
    return math.sqrt(max(2 * (count * _deviance(now, pooled) + known * _deviance(then, pooled)), 0.0))


@inner
def _evidence(sums: Floats, effects: Floats, variances: Floats, out: Floats) -> None:
    for k in range(sums.shape[2]):
        shown = 0.0
        for rate in range(2):
            own, count = effects[rate, k], sums[1, rate, k]
            # The arcsine scale gives the tails of bursts, and the G-test those of single records. Take the lesser.
            if own**2 > _ORDINARY**2 * variances[rate, k]:
                now, then = sums[0, rate, k] / count, min(sums[2, rate, k] / count, 1.0)
                z = _likelihood_z(now, count, then, count**2 / sums[3, rate, k])
                own = math.copysign(min(abs(own), z * math.sqrt(variances[rate, k])), own)
            shown += (1 - 2 * rate) * own
        variance = variances[0, k] + variances[1, k] if sums[1, 0, k] > 0 and sums[1, 1, k] > 0 else np.inf
        out[0, k], out[1, k], out[2, k] = shown**2 / variance, effects[0, k] - effects[1, k], variance


class Evidence(NamedTuple):
    """By measure, as if records were independent."""

    square: Floats  # of z
    change: Floats  # the sine of that in the arcsine of the root
    variance: Floats  # of the change

    @property
    def effect(self) -> Floats:
        return np.abs(self.change)


class Contrast:
    """Frames are added one by one. The baseline's kinds of frame are weighted as those frames' are."""

    def __init__(self, baseline: Rates) -> None:
        kinds, _, measures = baseline.hits.shape
        self.baseline, self.seen = baseline, Rates.zeros(kinds, measures)
        # Hits, records, expected hits, and the records' square over the baseline's.
        self._sums = np.zeros((4, 2, measures))

    def add(self, kind: int, frame: Rates) -> Evidence:
        known = self.baseline
        _add(*frame, known.hits[kind], known.records[kind], self.seen.records[kind], self._sums)
        self.seen.add(kind, frame)
        (effects, variances), out = np.empty((2, *frame.hits.shape)), np.empty((3, frame.hits.shape[1]))
        for rate in range(2):
            hits, records, expected, weight = self._sums[:, rate]
            _arcsines(hits, records, expected, weight, effects[rate], variances[rate])
        _evidence(self._sums, effects, variances, out)
        return Evidence(*out)

    def figures(self, measure: int, is_pair: bool) -> tuple[float, float]:
        """The prevalence or correlation that the baseline leads one to expect, and that found."""
        hits, records, expected, _ = self._sums[..., measure]
        if not is_pair:
            return expected[0] / records[0], hits[0] / records[0]
        kinds = self.seen.records[..., measure].sum(1)
        weights = kinds / self.baseline.records[..., measure].sum(1).clip(1)
        return _correlation(*(weights @ own[..., measure] for own in self.baseline)), _correlation(hits, records)


def _correlation(hits: Floats, records: Floats) -> float:
    """NaN where an item does not vary."""
    spread = records.prod() * hits.sum() * (records - hits).sum()
    return (hits[0] * records[1] - hits[1] * records[0]) / math.sqrt(spread) if spread > 0 else np.nan
