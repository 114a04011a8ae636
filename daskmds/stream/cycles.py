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
    """For every frame, its kind: phases that these frames do not tell apart are one. -1 for a phase that they lack."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.special import stdtrit

    means, counts, squares = _by_phase(found, cycle.phases[frames])
    left, kinds = max(1, len(frames) - len(counts)), np.full(cycle.period, -1)
    groups = np.zeros(1, np.int64)
    if len(counts) > 1:
        tree = linkage(means / np.sqrt((squares / left).clip(1) * 2 / counts.mean()), "complete", "chebyshev")
        limit = -stdtrit(max(left, MOST_FRAMES * (len(frames) == len(counts))), _APART / 2 / found.shape[1])
        groups = fcluster(tree, max(2, 1 + np.count_nonzero(tree[:, 2] > limit)), "maxclust")
    firsts, places = np.unique(groups, return_index=True, return_inverse=True)[1:]
    kinds[np.unique(cycle.phases[frames])] = np.argsort(np.argsort(firsts))[places]
    return kinds[cycle.phases]


def always_empty(cycle: Cycle, rows: Indices, reference: range) -> Any:
    """The empty frames whose phase was empty all through the reference, and mostly since."""
    phases, expected = cycle.phases, np.zeros(len(rows), bool)
    seen, filled = (np.bincount(phases[reference], own, cycle.period) for own in (None, rows[reference]))
    # Empty cycles count for a phase and others against it. A long outage in the reference counts no more than two.
    votes = seen.clip(max=2)
    for k in range(reference.stop, len(rows)):
        expected[k] = not rows[k] and not filled[phases[k]] and votes[phases[k]] > 0
        votes[phases[k]] += -1 if rows[k] else 1
    return expected
