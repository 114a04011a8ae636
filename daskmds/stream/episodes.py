"""A stream's episodes: the frames go through the alarms, with each epoch's baseline."""

import numpy as np

from daskmds.read.matrices import Indices
from daskmds.stream.alarms import Alarms, Baseline, Episode
from daskmds.stream.contrasts import Rates
from daskmds.stream.cycles import Kinds
from daskmds.stream.noise import MOST_FRAMES, Limits, Scatter
from daskmds.stream.schedule import Epoch
from daskmds.stream.settings import Settings
from daskmds.stream.tallies import Tallies, pieces_for

_OF_ALPHA = 1 / 800  # the level of one window, for all the prevalences together, and again for all the pairs
_LEAST_ITEMS = 10  # leaves some of the level to items that the reference lacks


class _Baselines:
    def __init__(self, tallies: Tallies, kinds: Indices, first: Indices, alpha: float) -> None:
        self.tallies, self.kinds, measures = tallies, kinds, tallies.measures
        cut = list(pieces_for(first))
        counts = [len(tallies.by_frame[k].rows) for k in cut]
        self._pieces = Scatter.of(tallies.pieces(cut), kinds[cut].repeat(counts), measures, measures.watched)
        seen = len(np.unique(np.concatenate([tallies.by_frame[k].items for k in first])))
        pairs = measures.count - measures.items
        self._level = alpha * _OF_ALPHA / np.repeat([max(seen, _LEAST_ITEMS), pairs], [measures.items, pairs])

    def of(self, frames: Indices, episodes: list[Episode]) -> Baseline:
        """An item that had an episode may be new, and then has noise of its own too."""
        measures, latest = self.tallies.measures, frames[-MOST_FRAMES:]
        rates = Rates.zeros(self.kinds.max() + 1, measures.count)
        for k in frames:
            rates.add(self.kinds[k], self.tallies.rates(k))
        watched = np.union1d(measures.watched, np.array([episode.item for episode in episodes], np.int64))
        scatter = Scatter.of(self.tallies.frames(latest, watched), self.kinds[latest], measures, watched)
        return Baseline(rates, Limits.of(scatter, self._pieces, self._level, measures.ends), np.zeros(measures.count))


def follow(
    tallies: Tallies,
    cycle: Kinds,
    is_judged: np.ndarray,
    epochs: list[Epoch],
    accepted: list[int],
    settings: Settings,
) -> list[Episode]:
    """`accepted` has the frames before which the open episodes were accepted."""
    first, measures, kinds = epochs[0], tallies.measures, cycle.of_frames
    if not is_judged[first.start :].any():
        return []
    baselines, later = _Baselines(tallies, kinds, first.frames, settings.alpha), {own.start: own for own in epochs[1:]}
    alarms = Alarms(measures.ends, measures.items, baselines.of(first.frames, []), settings.min_effect, cycle.longest)
    rows = np.array([tallies.rows(k) for k in first.frames])
    usual = {kind: np.median(rows[kinds[first.frames] == kind]) for kind in np.unique(kinds[first.frames])}
    for k in range(first.start, len(kinds) + 1):
        if k in accepted:
            alarms.accept(k)
        if (epoch := later.get(k)) and not epoch.is_mixed:
            alarms.renew(baselines.of(epoch.frames, alarms.episodes), epoch.frames[0], epoch.is_growing)
        if k < len(kinds) and is_judged[k]:
            count = tallies.rows(k)
            alarms.add(k, kinds[k], tallies.rates(k), count, max(0, 1 - count / usual.get(kinds[k], count)))
    return alarms.episodes
