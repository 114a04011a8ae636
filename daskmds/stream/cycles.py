"""Daily and weekly cycles: which frames are alike, and which are always empty."""

from typing import Any, NamedTuple

import numpy as np

from daskmds import durations
from daskmds.durations import DAY, HOUR, MONTH
from daskmds.errors import InputError
from daskmds.read.matrices import Indices
from daskmds.read.zones import to_wall
from daskmds.stream.contrasts import Rates
from daskmds.stream.frames import Framing
from daskmds.stream.mca import Floats
from daskmds.stream.noise import MOST_FRAMES, residuals

_WEEK = 7  # frames, where they have no clock or are longer than a day
_FEW = 5  # records, of which a frame may have none by chance
_FOUND = 1e-3  # the chance to find a cycle where there is none
_APART = 0.05  # and to part two phases that are alike


class Cycle(NamedTuple):
    period: int  # frames
    phases: Indices  # of each frame

    @classmethod
    def of(cls, framing: Framing, keys: list[Any], period: int) -> "Cycle":
        """By the local clock, which summer time moves."""
        if not framing.span:
            return cls(period, np.arange(len(keys)) % period)
        if framing.span > HOUR:
            return cls(period, np.array(keys) % period)
        return cls(period, (to_wall(framing.starts(keys), framing.zone).asi8 - framing.origin) // framing.span % period)


class Kinds(NamedTuple):
    period: int  # of the cycle that they follow; 1 without one
    of_frames: Indices
    periods: list[int]  # that one, and those of a day and a week

    @property
    def longest(self) -> int:
        return max(self.periods, default=_WEEK)


def period_of(cycle: int | str, framing: Framing) -> int:
    """The frames in a cycle that was given."""
    if isinstance(cycle, str):
        length, span = durations.nanoseconds("cycle", cycle), framing.span
        if not span:
            raise InputError(f"cycle={cycle!r} is a duration, but frame is not. Give cycle as a count of frames.")
        if length % span and span % length and not (span % MONTH == 0 and length < span):
            raise InputError(f"cycle={cycle!r} is no whole number of frames of {durations.spell(span)}. Change one.")
        cycle = max(1, length // span)
    if cycle > MOST_FRAMES:
        raise InputError(f"The cycle is {cycle:,} frames, and the limit is {MOST_FRAMES:,}. Give a longer frame.")
    return cycle


def usual_periods(framing: Framing) -> list[int]:
    """Of a day and a week, in frames."""
    span = framing.span
    return [length // span for length in (DAY, 7 * DAY) if span and span < length and not length % span]


def _by_phase(found: Floats, phases: Indices) -> tuple[Floats, Indices, Floats]:
    """Each phase's means and frames; and the squares that are left."""
    _, places, counts = np.unique(phases, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), found.shape[1]))
    np.add.at(means, places, found / counts[places, None])
    return means, counts, ((found - means[places]) ** 2).sum(0)


def deviations(units: Rates) -> Floats:
    return np.nan_to_num(residuals(units, np.zeros(len(units.hits), np.int64)))


def found_in(found: Floats, frames: Indices, candidates: list[Cycle]) -> Cycle | None:
    """The longest cycle that explains some measure's deviations in these frames better than the shorter ones do."""
    from scipy.special import fdtrc

    best = None
    for cycle in (cycle for cycle in candidates if cycle.period <= np.ptp(frames)):
        _, fewer, before = _by_phase(found, best.phases[frames] if best else 0 * frames)
        _, counts, after = _by_phase(found, cycle.phases[frames])
        gained, left = len(counts) - len(fewer), len(frames) - len(counts)
        if gained and left:
            ratio = ((before - after) / gained / (after / left).clip(1)).max()
            best = cycle if fdtrc(gained, left, ratio) * found.shape[1] < _FOUND else best
    return best


def kinds_of(found: Floats, frames: Indices, cycle: Cycle) -> Indices:
    """Each frame's kind: phases that these frames do not tell apart are one. Those that they lack are one more."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.special import stdtrit

    means, counts, squares = _by_phase(found, cycle.phases[frames])
    left, groups = max(1, len(frames) - len(counts)), np.zeros(1, np.int64)
    if len(counts) > 1:
        tree = linkage(means / np.sqrt((squares / left).clip(1) * 2 / counts.mean()), "complete", "chebyshev")
        limit = -stdtrit(max(left, MOST_FRAMES * (len(frames) == len(counts))), _APART / 2 / found.shape[1])
        groups = fcluster(tree, max(2, 1 + np.count_nonzero(tree[:, 2] > limit)), "maxclust")
    firsts, places = np.unique(groups, return_index=True, return_inverse=True)[1:]
    kinds = np.full(cycle.period, len(firsts))
    kinds[np.unique(cycle.phases[frames])] = np.argsort(np.argsort(firsts))[places]
    return kinds[cycle.phases]


def usually_empty(cycle: Cycle, rows: Indices, reference: Indices) -> Any:
    """The frames with next to no records, at a phase that had next to none in most cycles from the reference on."""
    span, is_empty = range(reference[0], reference[-1] + 1), rows < min(_FEW, np.median(rows[reference]) / 2)
    own = np.where(is_empty, 1, -1)
    # A long outage in the reference counts for no more than two cycles.
    votes = np.bincount(cycle.phases[span], own[span], cycle.period).clip(max=2)
    before = votes[cycle.phases]
    for k in range(span.stop, len(rows)):
        before[k] = votes[cycle.phases[k]]
        votes[cycle.phases[k]] += own[k]
    return is_empty & (before > 0)
