"""Episodes: an item is away from its reference, from the frame that shows it until one shows that it is back.

Each frame begins a window, which gathers evidence against the baseline of that time. Older windows are thinned out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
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
    since: int  # the first of the frames that showed it together
    before: float
    after: float
    size: float
    end: int | None = None  # the first frame that is no longer in it
    is_accepted: bool = False


class Baseline(NamedTuple):
    rates: Rates  # by kind of frame
    limits: Limits
    # By measure, while some of its rates are from before an acceptance: the side that was accepted, or NaN for both.
    accepted: Floats


class _Window:
    def __init__(
        self, turn: int, frame: int, baseline: Baseline, items: Indices, away: list[Rates], back: Floats
    ) -> None:
        self.turn, self.frame, self.baseline = turn, frame, baseline
        self.items, self.back = items, back  # with open episodes, and the z² that shows each to have left its level
        self.contrast, self._with_episodes = Contrast(baseline.rates), [Contrast(own.of(items)) for own in away]
        self.frames, self._rows, self._missing = 0, 0.0, 0.0
        self.left = items  # those that it now shows to have left that level

    def add(self, kind: int, rates: Rates, leads: Indices, rows: int, missing: float) -> None:
        self.frames, self._rows, self._missing = self.frames + 1, self._rows + rows, self._missing + rows * missing
        self.found: Evidence = self.contrast.add(kind, rates)
        self.excess = self.found.square / self.baseline.limits.over(self.frames, self._missing / self._rows)
        self.excess *= self.found.change * self.baseline.accepted <= 0
        self.out = np.flatnonzero(self.excess > 1)
        self.returned = [own.add(kind, rates.of(leads[self.items])) for own in self._with_episodes]

    def error(self) -> Floats:
        return np.sqrt(self.found.variance * self.baseline.limits.dispersion)


class Alarms:
    """Give it the frames in order. A *turn* counts those that it was given, and a `relapse` comes within so many."""

    def __init__(self, ends: Indices, items: int, baseline: Baseline, min_effect: float, relapse: int) -> None:
        self.ends, self.baseline, self.min_effect, self.relapse = ends, baseline, min_effect, relapse
        self.episodes: list[Episode] = []
        self._open: dict[int, Episode] = {}
        self._windows: list[_Window] = []
        self._turn = 0
        self._is_open, self._is_learning = np.zeros((2, items), bool)
        self._settled = np.zeros(items, np.int64)  # the frame from which evidence on an item counts
        self._ended = np.zeros(items, np.int64)  # the frame at which its last episode did
        self._patience = np.zeros(items, np.int64)  # the frames for which it must be back
        self._returned, self._turned = np.full((2, items), -np.inf)  # when it last came back, and changed sides
        # Of open episodes: the measure that opened it, and the turn.
        self._leads, self._turns = np.zeros((2, items), np.int64)
        # That measure's rates in the frames that showed it, in all of them, and in the latest of each kind.
        self._opening, self._during, self._latest = (Rates.zeros(len(baseline.rates.hits), items) for _ in range(3))
        # Its change; and the sum and the number of its z² from one frame to the next.
        self._changes, self._squares, self._looks = np.zeros((3, items))

    def renew(self, new: Baseline, first: int, is_growing: bool) -> None:
        """Take a reference that begins at this frame, except for items that were in an episode since.

        One that is still growing serves only the accepted items, and can show more noise than the last but not less.
        """
        old, is_taken = self.baseline, ~(self._is_open | (self._ended > first))[self.ends].any(0)
        is_taken &= self._is_learning[self.ends].any(0) | (not is_growing)
        self._is_learning &= is_growing
        pairs = zip(new.limits, old.limits, strict=True)
        limits = Limits(*(np.where(is_taken, np.maximum(own, is_growing * last), last) for own, last in pairs))
        is_known = new.rates.records > 0
        # An item that comes and goes needs all of it.
        is_whole = (is_known | (old.rates.records == 0)).all((0, 1)) & ~self._patience[self.ends].any(0)
        is_whole |= not is_growing
        accepted = np.where(is_taken & is_whole, 0, old.accepted)
        self.baseline = Baseline(new.rates.where(is_taken & is_known, old.rates), limits, accepted)

    def accept(self, frame: int) -> None:
        """End the open episodes. Until their items have a new baseline, only a change to the other side counts."""
        items = np.flatnonzero(self._is_open)
        rates, limits, accepted = self.baseline
        accepted = np.where(self._is_open[self.ends].any(0), np.nan, accepted)
        accepted[items] = np.where(self._leads[items] == items, self._changes[items], 0)
        accepted[items[self._patience[items] > 0]] = np.nan
        # They are as noisy as they were in their episodes.
        scale = np.ones(len(accepted))
        scale[self._leads[items]] = self._dispersion(items) / limits.dispersion[self._leads[items]]
        self.baseline = Baseline(rates, Limits(*(own * scale for own in limits)), accepted)
        for item in items.tolist():
            self._close(item, frame).is_accepted = True
        self._is_learning[items], self._settled[items], self._ended[items] = True, frame, 0
        self._returned[items] = self._turned[items] = -np.inf
        self._squares[items] = self._looks[items] = 0

    def _close(self, item: int, frame: int) -> Episode:
        episode, self._is_open[item] = self._open.pop(item), False
        episode.end = self._ended[item] = frame
        return episode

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
        # Prevalences go first: a change of one disturbs its item's pairs, which then say nothing of the partners.
        items = len(self._is_open)
        if opened := self._begin(frame, ended, self._of_prevalences):
            is_void = self._is_open & (self._leads >= items) & np.isin(self.ends[:, self._leads], opened).any(0)
            ended |= {item: self._close(item, frame) for item in np.flatnonzero(is_void).tolist()}
        self._begin(frame, ended, self._of_pairs)

    def _of_prevalences(self, window: _Window) -> Indices:
        """Those that are out, unless their episode is about just that. To the other side is another matter."""
        items = window.out[window.out < len(self._is_open)]
        has_own = self._is_open[items] & (self._leads[items] == items)
        has_turned = (window.found.change[items] * self._changes[items] < 0) & np.isin(items, window.left)
        return items[~has_own | has_turned]

    def _of_pairs(self, window: _Window) -> Indices:
        pairs = window.out[window.out >= len(self._is_open)]
        return pairs[~self._is_open[self.ends[:, pairs]].any(0)]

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
            has_left = np.any([(own.square > limit) & (own.effect > effect) for own in window.returned], axis=0)
            is_noise = window.found.square[leads] < _NEAR**2 * window.baseline.limits.dispersion[leads]
            has_left &= self._is_open[items] & (self._turns[items] < window.turn)
            window.left = items[has_left]
            is_back = (is_noise | (effect < self.min_effect / 2)) & (self._patience[items] <= window.frames)
            for item in items[has_left & is_back].tolist():
                ended[item] = self._close(item, frame)
                self._settled[item] = self._returned[item] = window.frame
        return ended

    def _go_on(self, kind: int, rates: Rates) -> None:
        """Take a frame into the episodes that stay open."""
        items = np.flatnonzero(self._is_open)
        now = rates.of(self._leads[items])
        step = Contrast(self._latest.of(items)).add(kind, now)
        self._squares[items] += np.minimum(step.square, _JUMP * self._dispersion(items))
        self._looks[items] += np.isfinite(step.variance)
        for latest, during, given in zip(self._latest, self._during, now, strict=True):
            latest[kind][:, items] = given
            during[kind][:, items] += given

    def _begin(self, frame: int, ended: dict[int, Episode], out: Callable[[_Window], Indices]) -> list[int]:
        """Open episodes for the measures that are out, the furthest first. Return their items."""
        found, opened = list[tuple[float, int, _Window]](), list[int]()
        for window in (window for window in self._windows if len(window.out)):
            if len(own := out(window)):
                is_large = (window.found.effect + _DOUBT * window.error())[own] >= self.min_effect
                own = own[is_large & self._is_current(window, own)]
                found += zip((-window.excess[own]).tolist(), own.tolist(), repeat(window), strict=False)
        for _, measure, window in sorted(found, key=itemgetter(0, 1)):
            if not any(item in opened for item in self.ends[:, measure].tolist()):
                measure = self._defined(measure, window)
                for item in self._blamed(measure, window):
                    self._open_episode(item, measure, window, frame, ended.get(item))
                    opened.append(item)
        return opened

    def _is_current(self, window: _Window, measures: Any) -> Any:
        return window.frame >= self._settled[self.ends[:, measures]].max(0)

    def _defined(self, measure: int, window: _Window) -> int:
        """A pair has no correlation if one of its items does not vary. Then that item's prevalence has changed."""
        pair = self.ends[:, measure]
        is_defined = pair[0] == pair[1] or np.isfinite(window.contrast.figures(measure, True)).all()
        return measure if is_defined else int(pair[window.found.square[pair].argmax()])

    def _blamed(self, measure: int, window: _Window) -> list[int]:
        """Of a pair, the item whose other measures are furthest out; both, if neither's are."""
        pair = self.ends[:, measure]
        if pair[0] == pair[1]:
            return [int(pair[0])]
        others = window.excess * ~self._is_open[self.ends].any(0) * self._is_current(window, slice(None))
        others[measure] = 0
        support = [others[(self.ends == item).any(0)] for item in pair]
        if max(own.max() for own in support) < _SUPPORT:
            return pair.tolist()
        return [int(pair[np.argmax([own[own >= _SUPPORT].sum() for own in support])])]

    def _goes_on(self, last: Episode, measure: int, window: _Window) -> bool:
        """Whether this measure continues an episode that has ended in this very frame."""
        item = last.item
        if measure != item:
            return True
        if self._leads[item] != item:  # a prevalence that changes later than a pair is another matter
            return window.frame <= last.frame
        if window.found.change[item] * self._changes[item] > 0:
            return True
        is_swinging = window.frame - self._turned[item] < self.relapse
        self._settled[item] = self._turned[item] = window.frame
        return bool(is_swinging)

    def _open_episode(self, item: int, measure: int, window: _Window, frame: int, ended: Episode | None) -> None:
        last = self._close(item, frame) if self._is_open[item] else ended
        if last and self._goes_on(last, measure, window):
            episode, last.end = last, None
        else:
            pause = window.frame - self._returned[item]
            self._patience[item] = max(self._patience[item], 2 * pause) if pause < self.relapse else 0
            is_pair = measure >= len(self._is_open)
            partner = int(self.ends[:, measure].sum()) - item if is_pair else -1
            size = float(np.arcsin(min(window.found.effect[measure], 1)))
            episode = Episode(item, partner, frame, window.frame, *window.contrast.figures(measure, is_pair), size)
            self.episodes.append(episode)
        self._open[item], self._is_open[item], self._leads[item], self._turns[item] = episode, True, measure, self._turn
        self._changes[item] = window.found.change[measure]
        for rates in self._opening, self._during, self._latest:
            rates.put([item], window.contrast.seen.of([measure]))
        if window.baseline is not self.baseline:  # a later one may have taken in the change
            is_its: Any = (self.ends == item).any(0)
            self.baseline = self.baseline._replace(rates=window.baseline.rates.where(is_its, self.baseline.rates))
