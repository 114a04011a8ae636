"""What is measured of a frame, by itself and against the windows of its past. docs/watch.md lists it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.novelty.frames import Frame
from daskmds.profile.job import complete, nearest, planned
from daskmds.profile.rules import CENTRED, SHAPE, Rules
from daskmds.profile.windows import Floats, describe

ASPECTS = "shape", "size", "level"
_WHOLE = 0.8  # of a quarter's blocks must be there
_LEAST_RATIO, _LEAST_SHARE = 0.2, 0.05  # of a logarithm, and of the usual deviation: smaller changes never count


class Measure(NamedTuple):
    aspect: str
    phrase: str
    kind: str  # "value" and "distance" are in the data's units, "misfit" in the frame's deviations; "time" is a log


MEASURES = (
    Measure("shape", "its usual window differs from the nearest earlier shape by", "misfit"),
    Measure("shape", "one window differs from the nearest earlier shape by", "misfit"),
    Measure("shape", "it stays above its mean for", "time"),
    Measure("size", "it swings by", "value"),
    Measure("size", "its standard deviation is", "value"),
    Measure("size", "one window differs in size from the nearest earlier one by", "distance"),
    Measure("level", "its usual level is", "value"),
    Measure("level", "its lowest quarter averages", "value"),
    Measure("level", "its highest quarter averages", "value"),
)
IS_ONE_SIDED = np.array([measure.kind in ("misfit", "distance") for measure in MEASURES])
LOCAL = 1, 5, 7, 8  # the measures that are of one place in the frame
_FIXED_FLOORS = np.array([{"misfit": _LEAST_SHARE, "time": _LEAST_RATIO}.get(one.kind, 0) for one in MEASURES])


class Measured(NamedTuple):
    values: Floats  # by measure; NaN where it cannot be taken
    # For each local measure, and last for the window that is farthest from its past; in blocks.
    starts: NDArray[np.int64]
    frames: NDArray[np.int64]  # the neighbour's place in the past, or -1
    offsets: NDArray[np.int64]  # and in that frame


def usual_deviation(past: list[Frame]) -> float:
    return float(np.sqrt(np.mean([frame.deviation**2 for frame in past])))


def floors(past: list[Frame]) -> Floats:
    """By measure, the least change that counts."""
    return np.where(_FIXED_FLOORS > 0, _FIXED_FLOORS, _LEAST_SHARE * usual_deviation(past))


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
    misfit /= max(frame.deviation, usual_deviation(past)) or 1
    quarter = max(len(blocks) // 4, 1)
    levels = _quarter_means(blocks, quarter)
    lowest, highest, oddest, farthest = (_largest(each) for each in (-levels, levels, misfit, by_size))
    low, high = np.quantile(known, [0.1, 0.9])
    of_shape = _median(misfit), misfit[oddest], _time_high(known)
    values = *of_shape, high - low, frame.deviation, by_size[farthest], _median(levels), levels[lowest], levels[highest]
    centring = (quarter - m) // 2
    starts = np.clip([oddest, farthest, lowest + centring, highest + centring, _largest(apart)], 0, len(apart) - 1)
    places = np.searchsorted(firsts, neighbor[starts], "right") - 1
    return Measured(np.array(values), starts, places, neighbor[starts] - firsts[places])
