"""Which families are one pattern, perhaps drawn at different offsets. docs/selection.md gives the rule."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from daskmds.profile.bound import NOT_A_READING
from daskmds.profile.rules import RAW, SHAPE
from daskmds.profile.windows import Floats, Windows, describe
from daskmds.salient.distance_profiles import peaks
from daskmds.salient.picks import Profile, Starts

_GAP = 2.0  # a separation: the two halves of one cloud, whether normal or uniform, have less
_ROUNDING = 1e-12  # of a spread: exact repeats have none
_MOST_MEMBERS = 64  # that stand for a family
_LEAST_LOCKING, _RAYLEIGH = 0.5, 5.0  # of offsets on a cycle: their mean resultant length, and its test at 1%


class Move(NamedTuple):
    """Of a family, to the phase of a stronger one."""

    merges: bool  # or else it stays a family of its own
    stronger: int
    weaker: int
    shift: int


class _Cloud(NamedTuple):
    starts: Starts  # ascending
    sample: Starts
    shapes: Floats  # of the sample
    context: Windows  # their mean, with a window more on either side


def _widened(profile: Profile, starts: Starts, margin: int) -> Floats:
    """The mean of these windows, with so many samples more on either side."""
    samples = profile.windows.samples
    rows = samples[(starts[:, None] + np.arange(-margin, profile.m + margin)).clip(0, len(samples) - 1)]
    rows = np.where(np.abs(rows) < NOT_A_READING, rows, samples[starts, None])
    if profile.normalize != RAW:
        rows -= samples[starts, None]
    if profile.normalize == SHAPE:
        rows /= np.ptp(rows, axis=1, keepdims=True)
    return rows.mean(0)


def _cloud(profile: Profile, starts: Starts) -> _Cloud:
    sample = starts[:: -(-len(starts) // _MOST_MEMBERS)]
    return _Cloud(starts, sample, profile.shapes(sample), describe(_widened(profile, sample, profile.m), profile.m))


def _surroundings_agree(profile: Profile, one: _Cloud, other: _Cloud, shift: int) -> bool:
    """The end of a short event looks like that of a long one, until the window is widened."""
    both = one.sample, profile.shifted(other.sample, shift)
    first, second = (_widened(profile, starts, profile.m // 2) for starts in both)
    return bool((first - second).var() < 0.5 * min(first.var(), second.var()))


def _shift_on_cycle(starts: Starts, others: Starts, m: int) -> int | None:
    """What brings the others to the phase of these picks, if both keep to one cycle.

    Its period is the window, or these picks' usual spacing.
    """
    offsets = starts[np.searchsorted((starts[1:] + starts[:-1]) / 2, others)] - others
    spacing = np.quantile(np.diff(starts), 0.25) if len(starts) > 1 else m
    means = {period: np.exp(2j * np.pi * offsets / period).mean() for period in (m, spacing)}
    period = max(means, key=lambda period: abs(means[period]))
    if abs(means[period]) < max(_LEAST_LOCKING, np.sqrt(_RAYLEIGH / len(others))):
        return None
    return round(np.angle(means[period]) / (2 * np.pi) * period)


def _best_shift(profile: Profile, one: _Cloud, other: _Cloud, around: int, reach: int) -> int | None:
    places, fits = peaks(other.context, profile.normalize, one.shapes.mean(0), np.inf)
    shifts = places - profile.m
    allowed = np.abs(shifts - around) <= reach
    return int(shifts[allowed][fits[allowed].argmax()]) if allowed.any() else None


def _difference(profile: Profile, one: _Cloud, other: _Cloud, shift: int) -> tuple[float, float]:
    """Of their means at the one's phase: the squares, as a share of the smaller's; and the separation.

    That is the distance over the sum of the members' spreads along that line.
    """
    if 2 * len(starts := profile.shifted(other.sample, shift)) <= len(other.sample):
        return np.inf, np.inf
    shapes, mean = profile.shapes(starts), one.shapes.mean(0)
    if not (unit := np.sqrt(profile.m) * min(mean.std(), shapes.mean(0).std())):
        return np.inf, np.inf
    line = (shapes.mean(0) - mean) / unit
    spread = sum((((own - mean) / unit) @ line).std() for own in (one.shapes, shapes))
    spread += abs(np.diff(mean) @ np.diff(line)) / unit / 2  # an edge that comes a sample later leaves no gap
    return float(line @ line), float(line @ line / max(spread, _ROUNDING))


def _move(profile: Profile, stronger: _Cloud, weaker: _Cloud) -> tuple[float, int] | None:
    """Judged at both phases, since either window may cut off what tells them apart.

    Return their separation, inf unless they are one pattern, and the weaker's shift.
    """
    on_cycle, slack = _shift_on_cycle(stronger.starts, weaker.starts, profile.m), profile.m // 8
    is_out_of_phase = abs(on_cycle or 0) > slack
    if profile.normalize == SHAPE and not is_out_of_phase:  # alike shapes of unknown size may be different events
        return None
    if (
        shift := _best_shift(profile, stronger, weaker, on_cycle or 0, profile.m if on_cycle is None else slack)
    ) is None:
        return None
    both = _difference(profile, stronger, weaker, shift), _difference(profile, weaker, stronger, -shift)
    unexplained, separation = np.max(both, 0)
    if unexplained < 0.5 and separation < _GAP and _surroundings_agree(profile, stronger, weaker, shift):
        return separation, shift
    return (np.inf, shift) if unexplained < 1 and is_out_of_phase else None


def moves(
    profile: Profile, starts: Starts, families: Starts, gains: Floats, tried: set[int], first_new: int
) -> list[Move]:
    """The least separated pairs first, and no family twice. Those that were `tried` move only to merge.

    Families below `first_new` are an earlier map's, and stay as they are.
    """
    ranked = sorted(np.unique(families).tolist(), key=lambda own: (own >= first_new, -gains[families == own].sum()))
    clouds = {family: _cloud(profile, np.sort(starts[families == family])) for family in ranked}
    possible = [
        (found[0], Move(found[0] < np.inf, stronger, weaker, found[1]))
        for stronger, weaker in combinations(ranked, 2)
        if weaker >= first_new and (found := _move(profile, clouds[stronger], clouds[weaker]))
    ]
    chosen: list[Move] = []
    for _, move in sorted(possible, key=lambda pair: pair[0]):
        is_busy = any({move.stronger, move.weaker} & {other.stronger, other.weaker} for other in chosen)
        if not is_busy and (move.merges or move.weaker not in tried):
            chosen.append(move)
    return chosen
