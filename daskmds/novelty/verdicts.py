"""Frame after frame: which are unusual, and which join the past. docs/watch.md gives the rules."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from daskmds.novelty.frames import Frame
from daskmds.novelty.measures import IS_ONE_SIDED, Measured, floors
from daskmds.profile.windows import Floats

MEMORY = 8  # references
_MARGIN, _MARGIN_FRAMES = 0.3, 16  # of a measure's spread; it is twice that for a past of so many frames
_LEAST_VALUES = 3  # of a measure in the past
_WORSE = 2.0  # a score against an episode's own frames, at which a second fault has begun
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

    def scores(self, values: Floats, leeway: float = 1) -> Floats:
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


def verdicts(
    frames: dict[int, Frame], reference: int, accepted: set[int], measure: Measurer
) -> Iterator[tuple[int, Verdict | None]]:
    """For each frame, by its number; None for the reference's. After an `accepted` one, an open episode is normal."""
    past: dict[int, Floats] = {}
    episode: dict[int, Floats] = {}
    young: list[int] | None = []  # the frames of a new normal, while they are too few to be the reference
    off = np.zeros(len(IS_ONE_SIDED))

    def band(number: int, known: dict[int, Floats]) -> Band:
        return _band(frames[number], list(known.values()), [frames[k] for k in known])

    for number in frames:
        if young is not None and len(young) >= reference:
            young = young[-MEMORY * reference :]
            past, young = {k: measure(k, [other for other in young if other != k]).values for k in young}, None
        if not past and young is not None:
            young.append(number)
            yield number, None
            continue
        measured, usual = measure(number, list(past)), band(number, past)
        scores = usual.scores(measured.values)
        # What was off stays so until it is well inside its limit, or a fault near that would come and go.
        lasts = off * usual.scores(measured.values, leeway=0.5) > 1
        off = np.where((abs(scores) > 1) | lasts, np.sign(scores), 0)
        is_onset = off.any() and (
            not episode or (abs(band(number, past | episode).scores(measured.values)) > _WORSE).any()
        )
        yield number, Verdict(list(past), measured, usual, scores, off, bool(is_onset))
        episode = {} if is_onset or not off.any() else episode
        if off.any():
            episode[number] = measured.values
        else:
            past[number], young = measured.values, None if young is None else [*young, number]
        if episode and number in accepted:
            past, young, episode, off = past | episode, list(episode), {}, 0 * off
        past = dict(list(past.items())[-MEMORY * reference :])
