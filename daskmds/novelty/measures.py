"""What is measured of a frame, by itself and against the windows of its past. docs/watch.md lists it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.novelty.frames import Frame
from daskmds.profile.job import complete, nearest, planned
from daskmds.profile.rules import CENTRED, SHAPE, Rules
from daskmds.profile.windows import Floats, describe

ASPECTS = "shape", "size", "level"
_BASE = 0.05  # the quantile of a frame's blocks
_IDLE = 0.2  # of the usual deviation: with less, a frame has no events to measure
_WHOLE = 0.8  # of a quarter's blocks must be there
# Smaller changes never count: of the usual deviation, of a height or a time, and in blocks.
_LEAST_SHARE, _LEAST_RATIO, _LEAST_BLOCKS = 0.05, 0.15, 3


class Measure(NamedTuple):
    aspect: str
    phrase: str
    kind: str  # a "misfit" is in the frame's deviations, a "time" the log of blocks, and the others in the data's units
    follows_use: bool  # it jumps with how much a device happens to be used


MEASURES = (
    Measure("shape", "its usual window differs from the nearest earlier shape by", "misfit", True),
    Measure("shape", "one window differs from the nearest earlier shape by", "misfit", True),
    Measure("shape", "it stays above its mean for", "time", False),
    Measure("size", "it rises above its base by", "height", True),
    Measure("size", "its standard deviation is", "value", False),
    Measure("size", "one window differs in size from the nearest earlier one by", "distance", True),
    Measure("level", "its usual level is", "value", True),
    Measure("level", "its lowest quarter averages", "value", False),
    Measure("level", "its highest quarter averages", "value", True),
    # To the others, a dead device looks like its own weekends. This one spans frames, so `measure` lacks it.
    Measure("size", "it has been idle for long: the latest frames' standard deviation is at most", "activity", False),
)
_KINDS = np.array([measure.kind for measure in MEASURES])
_FOLLOWS_USE = np.array([measure.follows_use for measure in MEASURES])
# The only side that counts, or 0 for both. A run shorter than a block only seems low.
SIDES = np.isin(_KINDS, ["misfit", "distance", "height"]).astype(int) - (_KINDS == "activity")
IS_HEIGHT = _KINDS == "height"
IS_OF_WINDOWS = np.isin(_KINDS, ["misfit", "distance"])
_BY_LACKING = np.array([0, 0, 0, 0, 1, 0, 2, 0, 0, 0])  # deviations, by which a frame's hours may move a measure
IS_STEADY = np.isin(range(len(MEASURES)), [2, 3, 4])  # those that the seasons move slowly
LOCAL = 1, 5, 7, 8  # the measures that are of one place in the frame


class Measured(NamedTuple):
    values: Floats  # by measure; NaN where it cannot be taken
    # For each local measure, and last for the window that is farthest from its past; in blocks.
    starts: NDArray[np.int64]
    frames: NDArray[np.int64]  # the neighbour's place in the past, or -1
    offsets: NDArray[np.int64]  # and in that frame


def usual_deviation(past: list[Frame]) -> float:
    return float(np.sqrt(np.mean([frame.deviation**2 for frame in past])))


def floors(frame: Frame, past: list[Frame], usual: Floats) -> Floats:
    """By measure, the least change from its usual value that counts."""
    deviation, deviations = usual_deviation(past), sorted(own.deviation for own in past)
    use = deviations[-1 - len(past) // 10] - deviations[len(past) // 10]
    # Hours that a frame lacks or gains, by a gap or by summer time, may be its highest or its lowest.
    lacking = abs(frame.samples / sorted(own.samples for own in past)[len(past) // 2] - 1)
    least = np.maximum(_LEAST_SHARE * deviation, _FOLLOWS_USE * use) + _BY_LACKING * lacking * deviation
    is_time = _KINDS == "time"
    least[_KINDS == "misfit"] /= deviation or 1
    least[IS_HEIGHT] = np.maximum(least[IS_HEIGHT], _LEAST_RATIO * usual[IS_HEIGHT])
    least[is_time] = np.maximum(_LEAST_RATIO, _LEAST_BLOCKS / np.exp(usual[is_time]))
    least[_KINDS == "activity"] += usual[_KINDS == "activity"] / 2
    return least


def _join(blocks: Floats, earlier: Floats, m: int, normalize: int) -> tuple[Floats, NDArray[np.int64]]:
    job = planned(np.r_[earlier, np.nan, blocks], Rules(m, 0, 0.0, normalize, True, len(earlier) + 1), None)
    complete(job, None, progress=False)
    distance, neighbor = nearest(job)
    return distance / np.sqrt(m), neighbor


def _time_high(blocks: Floats) -> float:
    """The logarithm of the length of the stretch above the mean that a usual high block lies in."""
    edges = np.flatnonzero(np.diff(blocks > blocks.mean(), prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    return float(np.log(np.median(lengths.repeat(lengths)))) if np.ptp(blocks) and len(lengths) else np.nan


def _height(blocks: Floats) -> float:
    """Above the base: half of the area there is in higher blocks. So it does not follow how often a device runs."""
    heights = np.sort(blocks - np.quantile(blocks, _BASE)).clip(0)
    areas = np.cumsum(heights)
    return float(heights[np.searchsorted(areas, areas[-1] / 2)])


def _quarter_means(blocks: Floats, length: int) -> Floats:
    is_known, origin = ~np.isnan(blocks), np.nanmin(blocks)
    sums, counts = (np.append(0, np.cumsum(each)) for each in (np.where(is_known, blocks - origin, 0), is_known))
    sums, counts = sums[length:] - sums[:-length], counts[length:] - counts[:-length]
    return np.where(counts >= _WHOLE * length, origin + sums / counts.clip(1), np.nan)


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def _largest(values: Floats) -> int:
    return int(np.nan_to_num(values, nan=-np.inf).argmax())


def measure(frame: Frame, past: list[Frame], is_joined: list[bool], m: int) -> Measured:
    """`is_joined` says which frames of the past run on into the next."""
    blocks, known = frame.blocks, frame.blocks[~np.isnan(frame.blocks)]
    m = min(m, len(blocks))  # a day of 23 hours
    pieces = [
        own.blocks if runs_on else np.append(own.blocks, np.nan) for own, runs_on in zip(past, is_joined, strict=True)
    ]
    earlier, firsts = np.concatenate(pieces), np.cumsum([0, *map(len, pieces)])
    apart, neighbor = _join(blocks, earlier, m, CENTRED)
    # What the nearest shape leaves at its best size, so that standby noise counts for as little as it is.
    correlation = np.nan_to_num(1 - _join(blocks, earlier, m, SHAPE)[0] ** 2 / 2).clip(0, 1)
    misfit = np.where(neighbor < 0, np.nan, describe(blocks, m).norm * np.sqrt((1 - correlation**2) / m))
    by_size = np.sqrt((apart**2 - misfit**2).clip(0))
    usual = usual_deviation(past)
    misfit /= max(frame.deviation, usual) or 1
    quarter = round(len(blocks) / 4)
    levels = _quarter_means(blocks, quarter)
    lowest, highest, oddest, farthest = (_largest(each) for each in (-levels, levels, misfit, by_size))
    of_events = (_time_high(known), _height(known)) if frame.deviation > _IDLE * usual else (np.nan, np.nan)
    of_level = _median(levels), levels[lowest], levels[highest]
    values = _median(misfit), misfit[oddest], *of_events, frame.deviation, by_size[farthest], *of_level
    centring = (quarter - m) // 2
    starts = np.clip([oddest, farthest, lowest + centring, highest + centring, _largest(apart)], 0, len(apart) - 1)
    places = np.searchsorted(firsts, neighbor[starts], "right") - 1
    return Measured(np.array(values), starts, places, neighbor[starts] - firsts[places])
