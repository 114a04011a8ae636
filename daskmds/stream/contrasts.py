"""Some frames' measures against a baseline's, like with like.

A *measure* is the difference of two rates. An item's is its prevalence, less nothing. A pair's is the rate of one item
among the records with the other, less that among the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from daskmds.jit import callee, inner
from daskmds.stream.mca import Floats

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


@inner
def _add(hits: Floats, records: Floats, known_hits: Floats, known: Floats, earlier: Floats, sums: Floats) -> None:
    for rate in range(2):
        for k in range(hits.shape[1]):
            count = records[rate, k]
            if known[rate, k] > 0:
                sums[0, rate, k] += hits[rate, k]
                sums[1, rate, k] += count
                sums[2, rate, k] += count * known_hits[rate, k] / known[rate, k]
                sums[3, rate, k] += count * (2 * earlier[rate, k] + count) / known[rate, k]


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
def _evidence(sums: Floats, out: Floats) -> None:
    for k in range(sums.shape[2]):
        effect = shown = variance = 0.0
        for rate in range(2):
            count = sums[1, rate, k]
            if count == 0:
                variance = np.inf
                continue
            now, then, known = sums[0, rate, k] / count, min(sums[2, rate, k] / count, 1.0), count**2 / sums[3, rate, k]
            own = math.sqrt(now * (1 - then)) - math.sqrt(then * (1 - now))
            error = math.sqrt(1 / count + 1 / known) / 2
            # The arcsine scale gives the tails of bursts, and the G-test those of single records. Take the lesser.
            size = abs(own)
            if size > _ORDINARY * error:
                size = min(size, error * _likelihood_z(now, count, then, known))
            effect += (1 - 2 * rate) * own
            shown += (1 - 2 * rate) * math.copysign(size, own)
            variance += error**2
        out[0, k], out[1, k], out[2, k] = abs(shown) / math.sqrt(variance), abs(effect), math.sqrt(variance)


class Evidence(NamedTuple):
    """By measure, as if records were independent."""

    z: Floats
    effect: Floats  # the sine of the change in the arcsine of the root
    error: Floats  # of the effect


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
        _evidence(self._sums, out := np.empty((3, self._sums.shape[2])))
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
