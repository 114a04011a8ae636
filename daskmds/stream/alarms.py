"""Episodes: an item is away from its reference, from the frame that shows it until one shows that it is back.

Each frame begins a window, which gathers evidence against the baseline of that time. Older windows are thinned out.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskmds.read.matrices import Indices
from daskmds.stream.contrasts import Contrast, Evidence, Rates
from daskmds.stream.mca import Floats
from daskmds.stream.noise import Limits

_KEPT = 4  # windows of each length up to this, and half as many for each doubling
_DOUBT = 3.0  # standard errors by which an effect may fall short of min_effect
_SUPPORT = 0.45  # of the limit: a second measure so far out says which item of a pair has changed
_NEAR = 2.0  # standard errors from the baseline, within which an item may be back
_BACK, _LEAST_BACK = 2e-3, 1e-5  # the chance to end an episode wrongly: after its first frame, and when it is old
_JUMP = 9  # times the dispersion: a larger step is a change, and says no more about noise
_PRIOR_FRAMES = 2  # the weight of the reference's dispersion, against that within an episode


@dataclass
class Episode:
    item: int
    partner: int  # -1 for the item's own prevalence
    frame: int  # of the onset
    evidence: int  # frames that it took
    before: float
    after: float
    size: float
    end: int | None = None  # the first frame that is no longer in it
    is_accepted: bool = False


class Baseline(NamedTuple):
    rates: Rates  # by kind of frame
    limits: Limits


class _Window:
    def __init__(
        self, turn: int, frame: int, baseline: Baseline, items: Indices, away: list[Rates], back: Floats
    ) -> None:
        self.turn, self.frame, self.baseline = turn, frame, baseline
        self.items, self.back = items, back  # with open episodes, and the z² that shows each to have left its level
        self.contrast, self._with_episodes = Contrast(baseline.rates), [Contrast(own.of(items)) for own in away]
        self.frames, self._rows, self._missing = 0, 0.0, 0.0

    def add(self, kind: int, rates: Rates, leads: Indices, rows: int, missing: float) -> None:
        self.frames, self._rows, self._missing = self.frames + 1, self._rows + rows, self._missing + rows * missing
        self.found: Evidence = self.contrast.add(kind, rates)
        self.excess = self.found.z**2 / self.baseline.limits.over(self.frames, self._missing / self._rows)
        self.returned = [own.add(kind, rates.of(leads[self.items])) for own in self._with_episodes]

    def error(self) -> Floats:
        return self.found.error * np.sqrt(self.baseline.limits.dispersion)


class Alarms:
    """Give it the frames in order. A *turn* counts those that it was given."""

    def __init__(self, ends: Indices, items: int, baseline: Baseline, min_effect: float) -> None:
        self.ends, self.baseline, self.min_effect = ends, baseline, min_effect
        self.episodes: list[Episode] = []
        self._open: dict[int, Episode] = {}
        self._windows: list[_Window] = []
        self._turn = 0
        self._is_open = np.zeros(items, bool)
        self._settled = np.zeros(items, np.int64)  # the frame from which evidence on an item counts
        self._ended = np.zeros(items, np.int64)  # the frame at which its last episode did
        # Of open episodes: the measure that opened it, and the turn; that measure's rates in the frames that showed it,
        # in all of them, and in the latest of each kind; the sum of z² from one frame to the next, and their number.
        self._leads, self._turns = np.zeros((2, items), np.int64)
        self._opening, self._during, self._latest = (Rates.zeros(len(baseline.rates.hits), items) for _ in range(3))
        self._squares, self._looks = np.zeros((2, items))

    def renew(self, new: Baseline, first: int) -> None:
        """Take a reference that begins at this frame, except for items that were in an episode since."""
        is_clean = ~(self._is_open | (self._ended > first))[self.ends].any(0)
        old = self.baseline
        limits = Limits(*(np.where(is_clean, *both) for both in zip(new.limits, old.limits, strict=True)))
        self.baseline = Baseline(new.rates.where(is_clean & (new.rates.records > 0), old.rates), limits)

    def accept(self, frame: int) -> None:
        """End the open episodes. Their items have no baseline until the next is given."""
        rates = self.baseline.rates
        nothing = Rates.zeros(len(rates.hits), self.ends.shape[1])
        self.baseline = self.baseline._replace(rates=nothing.where(self._is_open[self.ends].any(0), rates))
        for episode in self._open.values():
            episode.end, episode.is_accepted = frame, True
        self._open, self._windows, self._is_open[:], self._ended[:] = {}, [], False, 0

    def add(self, frame: int, kind: int, rates: Rates, rows: int, missing: float) -> None:
        """`missing` is the share by which its records fall short of the usual."""
        self._turn += 1
        self._windows = [window for window in self._windows if window.frames < _KEPT * (window.turn & -window.turn)]
        self._windows.append(self._window(frame))
        for window in self._windows:
            window.add(kind, rates, self._leads, rows, missing)
        ended = self._end(frame)
        if self._open:
            self._go_on(kind, rates)
        self._begin(frame, ended)

    def _dispersion(self, items: Indices) -> Floats:
        """Within their episodes. An item that is there on some days only is not back on the others."""
        usual = self.baseline.limits.dispersion[self._leads[items]]
        return np.maximum(usual, (_PRIOR_FRAMES * usual + self._squares[items]) / (_PRIOR_FRAMES + self._looks[items]))

    def _window(self, frame: int) -> _Window:
        from scipy.special import ndtri

        items = np.flatnonzero(self._is_open)
        back = ndtri((_BACK / (self._turn - self._turns[items]) ** 1.5).clip(_LEAST_BACK)) ** 2
        # All an episode's frames say more than its first, but a slow return dilutes them.
        away = [self._opening, self._during] if len(items) else []
        return _Window(self._turn, frame, self.baseline, items, away, back * self._dispersion(items))

    def _end(self, frame: int) -> dict[int, Episode]:
        """An item is back if it has left its episode's level, and lies at its baseline."""
        ended = {}
        for window in (window for window in reversed(self._windows) if len(window.items)):
            items, leads = window.items, self._leads[window.items]
            effect, limit = window.found.effect[leads], window.back * (1 + 1 / window.frames)
            has_left = np.any([(own.z**2 > limit) & (own.effect > effect) for own in window.returned], axis=0)
            is_noise = window.found.z[leads] ** 2 < _NEAR**2 * window.baseline.limits.dispersion[leads]
            is_its = self._is_open[items] & (self._turns[items] < window.turn)
            for item in items[is_its & has_left & (is_noise | (effect < self.min_effect / 2))].tolist():
                ended[item] = self._open.pop(item)
                ended[item].end = self._ended[item] = frame
                self._is_open[item], self._settled[item] = False, window.frame
        return ended

    def _go_on(self, kind: int, rates: Rates) -> None:
        """Take a frame into the episodes that stay open."""
        items = np.flatnonzero(self._is_open)
        now = rates.of(self._leads[items])
        step = Contrast(self._latest.of(items)).add(kind, now)
        self._squares[items] += np.minimum(step.z**2, _JUMP * self._dispersion(items))
        self._looks[items] += np.isfinite(step.error)
        for latest, during, given in zip(self._latest, self._during, now, strict=True):
            latest[kind][:, items] = given
            during[kind][:, items] += given

    def _begin(self, frame: int, ended: dict[int, Episode]) -> None:
        """Prevalences go first, since a change of one disturbs its item's pairs too."""
        is_free = ~self._is_open[self.ends].any(0)
        windows = [window for window in self._windows if (window.excess[is_free] > 1).any()]
        if not windows:
            return
        settled = self._settled[self.ends].max(0)
        excess = np.array([window.excess * (window.frame >= settled) for window in windows])
        counts = [window.found.effect + _DOUBT * window.error() >= self.min_effect for window in windows]
        strongest, best = (excess * counts).max(0), (excess * counts).argmax(0)
        found = np.flatnonzero((strongest > 1) & is_free)
        for measure in found[np.lexsort((-strongest[found], found >= len(self._is_open)))].tolist():
            if not self._is_open[self.ends[:, measure]].any():
                for item in self._blamed(measure, excess[best[measure]]):
                    self._open_episode(item, measure, windows[best[measure]], frame, ended.get(item))

    def _blamed(self, measure: int, excess: Floats) -> list[int]:
        """Of a pair, the item whose other measures are furthest out; both, if neither's are."""
        pair = self.ends[:, measure]
        if pair[0] == pair[1]:
            return [int(pair[0])]
        others = excess * ~self._is_open[self.ends].any(0)
        others[measure] = 0
        support = [others[(self.ends == item).any(0)] for item in pair]
        if max(own.max() for own in support) < _SUPPORT:
            return pair.tolist()
        return [int(pair[np.argmax([own[own >= _SUPPORT].sum() for own in support])])]

    def _open_episode(self, item: int, measure: int, window: _Window, frame: int, ended: Episode | None) -> None:
        if ended:  # it is back in one respect only
            episode, ended.end = ended, None
        else:
            is_pair = measure >= len(self._is_open)
            partner = int(self.ends[:, measure].sum()) - item if is_pair else -1
            size = float(np.arcsin(min(window.found.effect[measure], 1)))
            episode = Episode(item, partner, frame, window.frames, *window.contrast.figures(measure, is_pair), size)
            self.episodes.append(episode)
        self._open[item], self._is_open[item], self._leads[item], self._turns[item] = episode, True, measure, self._turn
        for rates in self._opening, self._during, self._latest:
            rates.put([item], window.contrast.seen.of([measure]))
        if window.baseline is not self.baseline:  # a later one may have taken in the change
            is_its: Any = (self.ends == item).any(0)
            self.baseline = self.baseline._replace(rates=window.baseline.rates.where(is_its, self.baseline.rates))
