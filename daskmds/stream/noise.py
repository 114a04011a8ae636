"""How far measures stray by chance, as a reference shows it; and so, how much evidence an alarm takes."""

from typing import Any, NamedTuple

import numpy as np

from daskmds.read.matrices import Indices
from daskmds.stream.contrasts import Rates
from daskmds.stream.mca import Floats
from daskmds.stream.tallies import Measures

MOST_FRAMES = 1024  # of a reference, the latest that noise and cycles are judged by
_PRIOR_EVENTS = 3  # the weight of the usual dispersion, against a rare item's own
_LEAST_PEERS, _PEER_GROUPS = 15, 8
_OF_ITEMS = 0.75  # a pair changes about as slowly as its quicker item, though few frames may show that
_MOST_MEMORY = 0.8  # autocorrelation; a few dozen values cannot show more
_POOLED_FREEDOM = 24  # pieces lend frames so many degrees of freedom, and no more: they cannot show a day's mood


def residuals(units: Rates, kinds: Indices) -> Floats:
    """By unit and measure: Pearson's, from the rates of the unit's kind. NaN where they say nothing."""
    members = (kinds == np.arange(kinds.max() + 1)[:, None]).astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        usual = (np.tensordot(members, units.hits, 1) / np.tensordot(members, units.records, 1))[kinds]
        spread = np.sqrt(usual * (1 - usual))
        apart = (units.hits / units.records - usual) / np.where(spread > 0, spread, np.inf)
        variance = ((spread > 0) / units.records).sum(1)
        return (apart[:, 0] - apart[:, 1]) / np.sqrt(variance)


def _usual(values: Floats, events: Floats, is_telling: Any, average: Any) -> Floats:
    """For each measure, the average of those that have about as many events."""
    order = np.flatnonzero(is_telling)[np.argsort(events[is_telling], kind="stable")]
    size = min(len(order), max(_LEAST_PEERS, len(order) // 4))
    firsts = np.linspace(0, len(order) - size, _PEER_GROUPS).round().astype(np.int64)
    groups = order[firsts[:, None] + np.arange(size)]
    return np.interp(events, events[groups[:, size // 2]], average(values[groups], axis=1))


class Scatter(NamedTuple):
    """By measure."""

    dispersion: Floats  # a unit's variance, over that of independent records
    stretch: Floats  # by which autocorrelation multiplies that of many units' sum
    freedom: Floats

    @classmethod
    def of(cls, units: Rates, kinds: Indices, measures: Measures, watched: Indices) -> "Scatter":
        """Units have the `watched` measures. The others, and those with few events, take after their peers."""
        found = residuals(units, kinds)
        is_known, found = np.isfinite(found), np.nan_to_num(found)
        known, squares = is_known.sum(0), (found**2).sum(0)
        own_freedom = known - sum(is_known[kinds == kind].any(0) for kind in np.unique(kinds))
        dispersion, memory, events, freedom, chance = np.zeros((5, measures.count))
        is_pair = np.arange(measures.count) >= measures.items
        freedom[watched], dispersion[watched] = own_freedom, squares / own_freedom.clip(1)
        # Taking out the mean lowers a sample's autocorrelation by about 1/n.
        memory[watched] = (found[1:] * found[:-1]).sum(0) / squares.clip(1e-9) + 1 / known.clip(1)
        chance[watched] = 2 / np.sqrt(known.clip(1))
        events[watched] = np.minimum(units.hits, units.records - units.hits)[:, 0].sum(0) / dispersion[watched].clip(1)
        for group in is_pair, ~is_pair:
            telling = group & (freedom > 0) & (events > 1)
            if not telling.any():
                memory[group] = 0
                continue
            prior = _PRIOR_EVENTS * _usual(dispersion, events, telling, np.median)
            dispersion[group] = np.maximum(dispersion, (events * dispersion + prior) / (events + _PRIOR_EVENTS))[group]
            memory[group] = np.maximum(memory - chance, _usual(memory, events, telling, np.mean))[group]
        memory = memory.clip(0, _MOST_MEMORY)
        stretch = (1 + memory) / (1 - memory)
        return cls(
            dispersion, stretch, np.where(freedom, freedom, _LEAST_PEERS * (len(kinds) - len(set(kinds)))) / stretch
        )


class Limits(NamedTuple):
    """By measure, the z² that opens an episode."""

    single: Floats  # in one frame
    lasting: Floats  # in many
    partial: Floats  # more, for a frame of which nearly all is missing
    dispersion: Floats

    @classmethod
    def of(cls, frames: Scatter, pieces: Scatter, level: Floats, ends: Indices) -> "Limits":
        """Frames' own scatter gives a t-test. Where they are too few for that, that of their pieces helps out."""
        from scipy.special import ndtri, stdtrit

        def quantile(freedom: Floats) -> Floats:
            pairs, places = np.unique(freedom.round().clip(1) + 1j * level, return_inverse=True)
            return stdtrit(pairs.real, pairs.imag / 2)[places] ** 2

        chance, within = ndtri(level / 2) ** 2, pieces.dispersion * pieces.stretch
        alone = np.where(frames.freedom > 0, np.maximum(chance, quantile(frames.freedom) * frames.dispersion), np.inf)
        wide = quantile(np.minimum(pieces.freedom, np.maximum(frames.freedom, _POOLED_FREEDOM)))

        def limit(stretch: Any) -> Floats:
            # What independent records would give is known, so only the rest is uncertain.
            helped = chance + wide * (np.maximum(within, frames.dispersion * stretch) - 1).clip(0)
            least = np.minimum(alone * stretch, helped)
            return np.maximum(least, _OF_ITEMS * chance * (least / chance)[ends].min(0))

        partial = chance * (within - frames.dispersion.clip(1)).clip(0)
        return cls(limit(1), limit(frames.stretch), partial, limit(1) / chance)

    def over(self, frames: int, missing: float) -> Floats:
        return np.minimum(self.single * frames, self.lasting) + missing * self.partial
