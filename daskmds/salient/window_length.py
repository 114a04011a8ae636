"""The bits that one family saves, by the length of its window. docs/window.md gives the reasons."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.profile.dataset import matrix_profile
from daskmds.profile.options import LEAST_WINDOW
from daskmds.profile.rules import option_of
from daskmds.profile.windows import OK, Floats, block_means, describe
from daskmds.salient.alignment import Aligner
from daskmds.salient.distance_profiles import roughness_of
from daskmds.salient.families import Members, leading_families
from daskmds.salient.picks import Profile, Starts

Lengths = NDArray[np.int64]

_PER_OCTAVE = 8  # lengths on the curve
_SHORTEST_TRIED, _LONGEST_TRIED = 16, 512  # samples; a longer window is averaged down to that
_FEWEST_WINDOWS = 6  # that the series must have room for
LEAST_SAMPLES = _FEWEST_WINDOWS * _SHORTEST_TRIED
_MOST_SAMPLES, _PIECES = 2**18, 8  # of a long series that are tried, and in how many stretches
_MOST_EXACT = 2**15  # samples
_FAMILIES = 4
_FEW_QUANTA = 2.5
# Powers of the length. A family's longer stretch of lags must hold more by the first. And since pieces of a pattern
# each fit a little better than the whole, a family is preferred to another by the second.
_PARSIMONY, _WHOLENESS = 0.06, 0.15
_COARSER = 4  # one resolution than the next
_MOST_GATHERED = 2**20  # samples
_REGULAR, _JITTER = 2 / 3, 0.15  # a cycle has this share of gaps within this of their usual length
_SEVERAL, _LEAST_CYCLES = 2.25, 4
_SPACING_QUANTILE = 0.4  # of the gaps between repeats, of which the longer skip some
_NEAR_SPACING = 1.3  # a length within this factor of the members' spacing is their cycle
_LEAST_FILLED = 0.6  # of its window: a shorter pattern is left to a shorter window
_WORTH_A_LOOK, _MOST_OTHERS = 0.25, 3


class Curve(NamedTuple):
    lengths: Lengths
    bits: Floats

    def peaks(self) -> list[int]:
        """The lengths that are best within an octave, the best first. There are none if nothing recurs."""
        merit, octaves = self.bits * self.lengths**_WHOLENESS, np.log2(self.lengths)
        best: list[int] = []
        for at in np.argsort(-merit, kind="stable"):
            is_peak = at == np.where(np.abs(octaves - octaves[at]) <= 1, merit, 0).argmax()
            if is_peak and merit[at] > _WORTH_A_LOOK * merit.max():
                best.append(int(self.lengths[at]))
        return best[: 1 + _MOST_OTHERS]


def _octaves(first: float, last: float) -> Lengths:
    steps = np.arange(_PER_OCTAVE * np.log2(max(last / first, 1)) + 1e-9)
    return np.unique((first * 2 ** (steps / _PER_OCTAVE)).round().astype(np.int64))


def _sampled(values: Floats, factor: int) -> Floats:
    """Means of so many samples: all of them, or some stretches with a missing one after each."""
    if len(values) // factor <= _MOST_SAMPLES:
        return block_means(values, factor)
    length = _MOST_SAMPLES // _PIECES * factor
    firsts = np.linspace(0, len(values) - length, _PIECES).astype(int)
    return np.concatenate([np.append(block_means(values[first : first + length], factor), np.nan) for first in firsts])


def _dithered(values: Floats) -> Floats:
    """If most steps are of the finest few sizes, with noise as wide as the finest: rounded noise repeats by chance."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(np.diff(values))
    steps = steps[(steps > 0) & (steps < np.inf)]
    if not len(steps) or np.median(steps) > _FEW_QUANTA * steps.min():
        return values
    return values + steps.min() * np.random.default_rng(0).uniform(-0.5, 0.5, len(values))


def _families(values: Floats, m: int, normalize: int, noise_floor: float) -> list[Members]:
    windows = describe(values, m, noise_floor)
    if (windows.status != OK).all():
        return []
    profile = matrix_profile(
        values,
        m,
        noise_floor=noise_floor,
        normalize=option_of(normalize),
        approximate=len(values) > _MOST_EXACT,
        progress=False,
    )
    distance, neighbor = (profile[name].values[: len(windows.norm)] for name in ("distance", "neighbor"))
    return leading_families(Profile(m, windows, distance, neighbor, normalize), _FAMILIES)


def _aligners(values: Floats, m: int) -> dict[int, Aligner]:
    """By how much they average the series down. A smooth pattern in noise shows only in the coarser."""
    found, factor = {}, 1
    while m // factor >= _SHORTEST_TRIED:
        means = block_means(values, factor)
        found[factor] = Aligner(describe(means, m // factor), m // factor, roughness_of(means, len(means)))
        factor *= _COARSER
    return found


def _bits_by_lag(starts: Starts, m: int, aligners: dict[int, Aligner]) -> Floats:
    """What each member saves by differing from the series at large, from a window before its start to two after.

    Each lag costs log2(members) to learn. The resolution at which the window's lags save most counts.
    """
    sample, learning = starts[:: 1 + len(starts) * m // _MOST_GATHERED], np.log2(len(starts)) / len(starts)
    each = [
        (((aligner.divergence(sample // factor) - 1) / np.log(4) - learning) / factor).repeat(factor)
        for factor, aligner in aligners.items()
    ]
    return max(each, key=lambda bits: bits[m : 2 * m].sum())


def _spacing(gaps: Floats, length: int) -> tuple[int, bool]:
    """The usual gap between repeats, and whether it is a cycle.

    It is if it fills most of the time; or, like a working day, if most gaps are it and the pattern spans several.
    """
    usual = np.quantile(gaps, _SPACING_QUANTILE, method="nearest")
    near = gaps[np.abs(gaps - usual) <= _JITTER * usual]
    share = len(near) / len(gaps) if length > _SEVERAL * usual else near.sum() / gaps.sum()
    return round(near.mean()), len(near) >= _LEAST_CYCLES and share >= _REGULAR


def _curve(family: Members, bits_by_lag: Floats) -> Curve | None:
    """What it saves: most at the length of its pattern. None if that is far from its window's."""
    m, sums = len(bits_by_lag) // 3, np.append(0, np.cumsum(bits_by_lag))
    gaps = np.diff(family.repeats, append=np.inf)

    def held(length: int) -> float:
        """By the best stretch of lags."""
        return float((sums[length:] - sums[:-length]).max())

    def apart(length: int) -> float:
        """The repeats, with each sample counted once."""
        return float(gaps.clip(max=length).sum() / length)

    lengths = _octaves(m / 4, 3 * m)
    own = max(lengths, key=lambda length: apart(length) * held(length) / length**_PARSIMONY)
    spacing, is_regular = _spacing(gaps[:-1], own)
    is_shorter_event = own < spacing / 2 and held(own) > family.cost
    is_cycle = is_regular and not is_shorter_event and LEAST_WINDOW <= spacing <= 2 * m
    if is_cycle or (1 / _NEAR_SPACING < own / spacing < _NEAR_SPACING and LEAST_WINDOW <= spacing <= 3 * m):
        own = spacing
    is_left_to_shorter = m > _SHORTEST_TRIED and (own < _LEAST_FILLED * m or spacing < lengths[0])
    if is_left_to_shorter or own > 2 * m or not (is_cycle or held(own) > family.cost):
        return None
    lengths, members = np.union1d(lengths, own), min(apart(own), len(family.starts)) - 1  # one stands for the shape
    if is_cycle:  # all of which is its pattern
        shares = lengths.clip(max=own) / max(m, own)
    else:
        shares = np.array([held(min(length, own)) for length in lengths]) / max(sums[2 * m] - sums[m], held(own))
    # It is drawn falling to either side, so that its peak stands out.
    return Curve(
        lengths, members * (family.saving * shares - family.cost) * np.sqrt(np.minimum(own / lengths, lengths / own))
    )


def _curves(values: Floats, m: int, normalize: int, noise_floor: float) -> list[Curve]:
    families = _families(values, m, normalize, noise_floor)
    aligners = _aligners(values, m) if families else {}
    return [
        curve
        for own in families
        if len(own.starts) > 1 and (curve := _curve(own, _bits_by_lag(own.starts, m, aligners)))
    ]


def bits_by_length(values: Floats, normalize: int, noise_floor: float) -> Curve:
    """Families are sought at every octave. At each length, the one that saves most counts."""
    curves, tried, longest = [], _SHORTEST_TRIED, len(values) // _FEWEST_WINDOWS
    while tried <= longest:
        factor = max(tried // _LONGEST_TRIED, 1)
        samples = _dithered(_sampled(values, factor))
        share = min(len(samples) * factor / len(values), 1)
        found = _curves(samples, tried // factor, normalize, noise_floor)
        curves += [Curve(curve.lengths * factor, curve.bits / share) for curve in found]
        tried *= 2
    own = [curve.lengths[curve.bits.argmax()] for curve in curves]
    lengths = np.union1d(_octaves(LEAST_WINDOW, longest), np.array(own, np.int64))
    each = [np.interp(lengths, curve.lengths, curve.bits, left=0, right=0) for curve in curves]
    return Curve(lengths, np.max([np.zeros(len(lengths)), *each], 0))
