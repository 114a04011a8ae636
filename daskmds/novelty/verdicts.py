"""Frame after frame: which are unusual, and which join the past. docs/watch.md gives the rules."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskmds.novelty.frames import Frame
from daskmds.novelty.measures import IS_HEIGHT, IS_OF_WINDOWS, IS_STEADY, SIDES, Measured, floors, usual_deviation
from daskmds.profile.windows import Floats

_MEMORY = 8  # references
_MARGIN, _MARGIN_FRAMES = 0.3, 16  # of a measure's spread; it is twice that for a past of so many frames
_LEAST_VALUES = 3  # of a measure in the past
_WORSE = 2.5  # times an episode's scores, and the limit: a second fault has begun
_QUIET = 0.5  # of the usual deviation: such a frame cannot show that a fault has ended
_LEAST_LATEST = 7  # frames, by which activity is measured
_AGEING, _MOST_LEEWAY = 14, 3  # the frames in which margins double, and the most that they grow
_ROUNDING = 1e-9  # of a value

Measurer = Callable[[int, list[int]], Measured]


class Band(NamedTuple):
    """By measure: what the past has shown, and how far beyond that a frame may lie."""

    low: Floats
    usual: Floats
    high: Floats
    spread: Floats
    factor: Floats
    floor: Floats

    def scores(self, values: Floats, leeway: float | Floats = 1) -> Floats:
        """0 at the usual value, 1 at the upper limit and -1 at the lower."""
        off = values - self.usual
        reach = np.where(off > 0, self.high - self.usual, self.usual - self.low)
        limit = reach + leeway * (self.factor * (reach + self.spread) + self.floor)
        scores = off / np.maximum(limit, _ROUNDING * np.maximum(abs(values), abs(self.usual)) + np.finfo(float).tiny)
        return np.where(SIDES * scores < 0, 0, scores)


class Verdict(NamedTuple):
    past: list[int]
    measured: Measured
    band: Band
    scores: Floats  # by measure, signed
    off: Floats  # by measure: 1 if too high, -1 if too low, else 0
    is_onset: bool
    is_in_episode: bool


def _band(rows: Floats, least: Callable[[Floats], Floats]) -> Band:
    ordered = np.sort(rows, axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    ranks = np.round(np.outer([0, 0.1, 0.5, 0.9, 1], (counts - 1).clip(0))).astype(int)
    low, tenth, usual, ninth, high = np.where(counts < _LEAST_VALUES, np.nan, np.take_along_axis(ordered, ranks, 0))
    return Band(low, usual, high, ninth - tenth, _MARGIN * (1 + _MARGIN_FRAMES / counts.clip(1)), least(usual))


class _Episode(NamedTuple):
    off: Floats  # at its onset
    lead: int  # the measure that tells whether it lasts
    frames: dict[int, Floats]  # the latest

    def lasts(self, values: Floats, band: Band) -> bool:
        """While it is beyond half its margin, and nearer to the episode's frames than to the past's."""
        side, value = self.off[self.lead], values[self.lead]
        mildest = np.fmin.reduce([side * own[self.lead] for own in self.frames.values()])
        edge = side * (band.high if side > 0 else band.low)[self.lead]
        return bool(side * band.scores(values, leeway=0.5)[self.lead] > 1 and 2 * side * value > mildest + edge)

    def is_surpassed(self, scores: Floats, band: Band) -> bool:
        """Not by its second frame, as the first may hold only a little of the fault."""
        own = band.scores(np.array([*self.frames.values()]))
        earlier, worst = np.fmax.reduce(np.sign(scores) * own, initial=1), np.fmax.reduce(abs(own), None)
        return len(self.frames) > 1 and bool(((abs(scores) > _WORSE * earlier) & (abs(scores) > worst)).any())


def _leeway(frames: int) -> Floats:
    """While the past gains no frame the seasons move on. Shapes then soon differ, and a device's height does not."""
    leeway = 1 + frames / _AGEING
    return np.select([IS_OF_WINDOWS, IS_HEIGHT], [leeway**2, 1], min(leeway, _MOST_LEEWAY))


def _off(scores: Floats) -> Floats:
    return np.where(abs(scores) > 1, np.sign(scores), 0)


class _Judge:
    def __init__(self, frames: dict[int, Frame], reference: int, measure: Measurer) -> None:
        self.frames, self.reference, self._measure = frames, reference, measure
        self.past: dict[int, Floats] = {}
        self.young: list[int] | None = []  # the frames of a new normal, while they are too few to be the reference
        self.settled = 0  # the last frame of the reference or of a new normal
        self.episodes: list[_Episode] = []  # that are open; each began during the one before
        deviations = pd.Series({number: frame.deviation for number, frame in frames.items()}, dtype=float)
        self.activity = deviations.rolling(max(reference // 2, _LEAST_LATEST)).max().to_dict()

    def measure(self, number: int, past: list[int]) -> Measured:
        measured = self._measure(number, past)
        return measured._replace(values=np.append(measured.values, self.activity[number]))

    def band(self, number: int) -> Band:
        """The latest frames set no limits for steady measures, or each day of a drift would excuse the next."""
        past = [*self.past]
        rows, last = np.array([*self.past.values()]), max(self.settled, past[-1] - self.reference)
        rows[np.ix_(np.array(past) > last, IS_STEADY)] = np.nan
        return _band(rows, partial(floors, self.frames[number], [self.frames[k] for k in past]))

    def admit(self, frames: dict[int, Floats], is_new_normal: bool) -> None:
        self.past = _latest(self.past | frames, _MEMORY * self.reference)
        if is_new_normal or self.young is not None:
            self.young, self.settled = [*frames] if is_new_normal else [*(self.young or ()), *frames], max(frames)

    def judge(self, number: int) -> Verdict | None:
        if (young := self.young) is not None and len(young) >= self.reference:
            self.past = {k: self.measure(k, [other for other in young if other != k]).values for k in young}
            self.young, self.settled = None, young[-1]
        elif young is not None and not self.past:
            young.append(number)
            return None
        past, band = list(self.past), self.band(number)
        measured = self.measure(number, past)
        values, is_onset = measured.values, False
        plain, scores = band.scores(values), band.scores(values, _leeway(number - past[-1] - 1))
        off = _off(scores)
        lasting = [k for k, own in enumerate(self.episodes) if own.lasts(values, band)]
        self.episodes = self.episodes[: lasting[-1] + 1] if lasting else self.episodes
        episode = self.episodes[-1] if self.episodes else None
        if episode and lasting:
            scores, off = plain, _off(plain)
            off[episode.lead] = episode.off[episode.lead]
        if not off.any():
            if self.frames[number].deviation >= _QUIET * usual_deviation([self.frames[k] for k in past]):
                self.episodes = []
            self.admit({number: values}, is_new_normal=bool(_off(plain).any()))
        elif episode and (off * episode.off > 0).any() and not episode.is_surpassed(plain, band):
            self.episodes[-1] = episode._replace(frames=_latest(episode.frames | {number: values}, self.reference))
        else:
            lead = max(np.flatnonzero(off).tolist(), key=lambda k: (not IS_OF_WINDOWS[k], abs(scores[k])))
            self.episodes, is_onset = [*self.episodes, _Episode(off, lead, {number: values})], True
        return Verdict(past, measured, band, scores, off, is_onset, bool(self.episodes))

    def accept(self) -> None:
        frames, self.episodes = self.episodes[-1].frames, []
        most = max(self.frames[k].deviation for k in frames)  # their activity is still that of the frames before
        self.admit({k: np.append(own[:-1], min(own[-1], most)) for k, own in frames.items()}, is_new_normal=True)


def _latest(frames: dict[int, Floats], count: int) -> dict[int, Floats]:
    return dict(sorted(frames.items())[-count:])


def verdicts(
    frames: dict[int, Frame], reference: int, accepted: set[int], measure: Measurer
) -> Iterator[tuple[int, Verdict | None]]:
    """For each frame, by its number; None for the reference's. After an `accepted` one, an open episode is normal."""
    judge = _Judge(frames, reference, measure)
    for number in frames:
        yield number, judge.judge(number)
        if judge.episodes and number in accepted:
            judge.accept()
