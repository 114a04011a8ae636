"""Frame after frame: which are unusual, and which join the past. docs/watch.md gives the rules."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from daskmds.novelty.frames import Frame
from daskmds.novelty.measures import IS_OF_WINDOWS, IS_ONE_SIDED, Measured, floors
from daskmds.profile.windows import Floats

_MEMORY = 8  # references
_MARGIN, _MARGIN_FRAMES = 0.3, 16  # of a measure's spread; it is twice that for a past of so many frames
_LEAST_VALUES = 3  # of a measure in the past
_WORSE = 2.0  # a score against an episode's own frames, at which a second fault has begun
_MOST_LEEWAY = 3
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
        return np.where(IS_ONE_SIDED, scores.clip(0), scores)


class Verdict(NamedTuple):
    past: list[int]
    measured: Measured
    band: Band
    scores: Floats  # by measure, signed
    off: Floats  # by measure: 1 if too high, -1 if too low, else 0
    is_onset: bool


def _band(frame: Frame, rows: list[Floats], frames: list[Frame]) -> Band:
    ordered = np.sort(rows, axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    ranks = np.round(np.outer([0, 0.1, 0.5, 0.9, 1], (counts - 1).clip(0))).astype(int)
    low, tenth, usual, ninth, high = np.where(counts < _LEAST_VALUES, np.nan, np.take_along_axis(ordered, ranks, 0))
    return Band(
        low, usual, high, ninth - tenth, _MARGIN * (1 + _MARGIN_FRAMES / counts.clip(1)), floors(frame, frames, usual)
    )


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


def _leeway(age: float) -> Floats:
    """While the past gains no frame the seasons move on, and shapes soon differ. `age` is in references."""
    return np.where(IS_OF_WINDOWS, (1 + age) ** 2, min(1 + age, _MOST_LEEWAY))


def _off(scores: Floats) -> Floats:
    return np.where(abs(scores) > 1, np.sign(scores), 0)


class _Judge:
    def __init__(self, frames: dict[int, Frame], reference: int, measure: Measurer) -> None:
        self.frames, self.reference, self.measure = frames, reference, measure
        self.past: dict[int, Floats] = {}
        self.young: list[int] | None = []  # the frames of a new normal, while they are too few to be the reference
        self.episode: _Episode | None = None

    def band(self, number: int, known: dict[int, Floats]) -> Band:
        return _band(self.frames[number], list(known.values()), [self.frames[k] for k in known])

    def admit(self, frames: dict[int, Floats], is_new_normal: bool) -> None:
        self.past, self.episode = _latest(self.past | frames, _MEMORY * self.reference), None
        if is_new_normal or self.young is not None:
            self.young = [*frames] if is_new_normal else [*(self.young or ()), *frames]

    def judge(self, number: int) -> Verdict | None:
        if (young := self.young) is not None and len(young) >= self.reference:
            self.past = {k: self.measure(k, [other for other in young if other != k]).values for k in young}
            self.young = None
        elif young is not None and not self.past:
            young.append(number)
            return None
        past, episode, band = list(self.past), self.episode, self.band(number, self.past)
        measured = self.measure(number, past)
        values = measured.values
        plain, scores = band.scores(values), band.scores(values, _leeway((number - past[-1] - 1) / self.reference))
        off = _off(scores)
        if episode and episode.lasts(values, band):
            scores, off = plain, _off(plain)
            off[episode.lead] = episode.off[episode.lead]
        if not off.any():
            self.admit({number: values}, is_new_normal=bool(_off(plain).any()))
            return Verdict(past, measured, band, scores, off, False)
        if episode and (off * episode.off > 0).any():
            if not (abs(self.band(number, self.past | episode.frames).scores(values)) > _WORSE).any():
                self.episode = episode._replace(frames=_latest(episode.frames | {number: values}, self.reference))
                return Verdict(past, measured, band, scores, off, False)
        lead = max(np.flatnonzero(off).tolist(), key=lambda k: (not IS_OF_WINDOWS[k], abs(scores[k])))
        self.episode = _Episode(off, lead, {number: values})
        return Verdict(past, measured, band, scores, off, True)


def _latest(frames: dict[int, Floats], count: int) -> dict[int, Floats]:
    return dict(list(frames.items())[-count:])


def verdicts(
    frames: dict[int, Frame], reference: int, accepted: set[int], measure: Measurer
) -> Iterator[tuple[int, Verdict | None]]:
    """For each frame, by its number; None for the reference's. After an `accepted` one, an open episode is normal."""
    judge = _Judge(frames, reference, measure)
    for number in frames:
        yield number, judge.judge(number)
        if judge.episode and number in accepted:
            judge.admit(judge.episode.frames, is_new_normal=True)
