"""The bits that one family saves, by the length of its window. docs/window.md gives the reasons."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.profile.dataset import matrix_profile
from daskmds.profile.options import LEAST_WINDOW
from daskmds.profile.rules import option_of
from daskmds.profile.windows import OK, Floats, describe
from daskmds.salient.families import Members, leading_families
from daskmds.salient.picks import Profile

Lengths = NDArray[np.int64]

_PER_OCTAVE = 8  # lengths on the curve
_SHORTEST_TRIED, _LONGEST_TRIED = 16, 512  # samples; a longer window is averaged down to that
_FEWEST_WINDOWS = 6  # that the series must have room for
LEAST_SAMPLES = _FEWEST_WINDOWS * _SHORTEST_TRIED
_MOST_SAMPLES, _PIECES = 2**18, 8  # of a long series that are tried, and in how many stretches
_MOST_EXACT = 2**15  # samples
_FAMILIES = 4
# Powers of the length. A family's longer stretch of lags must hold more by the first. And since pieces of a pattern
# each fit a little better than the whole, a family is preferred to another by the second.
_PARSIMONY, _WHOLENESS = 0.06, 0.15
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
    rows = values[: len(values) // factor * factor].reshape(-1, factor)
    with np.errstate(invalid="ignore", over="ignore"):
        if len(rows) <= _MOST_SAMPLES:
            return rows.mean(1)
        length = _MOST_SAMPLES // _PIECES
        firsts = np.linspace(0, len(rows) - length, _PIECES).astype(int)
        return np.concatenate([np.append(rows[first : first + length].mean(1), np.nan) for first in firsts])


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


def _curve(family: Members) -> Curve | None:
    """What it saves: most at the length of its pattern. None if that is far from its window's."""
    m, sums = len(family.bits_by_lag) // 3, np.append(0, np.cumsum(family.bits_by_lag))
    gaps = np.diff(family.repeats, append=np.inf)

    def held(length: int) -> float:
        """By the best stretch of lags."""
        return float((sums[length:] - sums[:-length]).max())

    def apart(length: int) -> float:
        """The repeats, with each sample counted once."""
        return float(gaps.clip(max=length).sum() / length)

    def merit(length: int) -> float:
        """Each lag costs log2(members) to learn."""
        return apart(length) * (held(length) - length * np.log2(family.size) / family.size) / length**_PARSIMONY

    lengths = _octaves(m / 4, 3 * m)
    own, spacing = max(lengths, key=merit), round(np.quantile(gaps[:-1], _SPACING_QUANTILE)) if len(gaps) > 1 else m
    is_left_to_shorter = m > _SHORTEST_TRIED and (own < _LEAST_FILLED * m or spacing < lengths[0])
    if is_left_to_shorter or own > 2 * m or merit(own) <= 0:
        return None
    own = spacing if 1 / _NEAR_SPACING < own / spacing < _NEAR_SPACING and spacing >= LEAST_WINDOW else own
    lengths, members = np.union1d(lengths, own), min(apart(own), family.size) - 1  # one stands for the shape
    shares = np.array([held(min(length, own)) for length in lengths]) / max(sums[2 * m] - sums[m], held(own))
    # Beyond its own length it holds no more. It is drawn falling, so that its peak stands out.
    return Curve(lengths, members * (family.saving * shares - family.cost) * np.sqrt(own / lengths).clip(max=1))


def bits_by_length(values: Floats, normalize: int, noise_floor: float) -> Curve:
    """Families are sought at every octave. At each length, the one that saves most counts."""
    curves, tried, longest = [], _SHORTEST_TRIED, len(values) // _FEWEST_WINDOWS
    while tried <= longest:
        factor = max(tried // _LONGEST_TRIED, 1)
        samples = _sampled(values, factor)
        share = min(len(samples) * factor / len(values), 1)
        found = filter(None, map(_curve, _families(samples, tried // factor, normalize, noise_floor)))
        curves += [Curve(curve.lengths * factor, curve.bits / share) for curve in found]
        tried *= 2
    own = [curve.lengths[curve.bits.argmax()] for curve in curves]
    lengths = np.union1d(_octaves(LEAST_WINDOW, longest), np.array(own, np.int64))
    each = [np.interp(lengths, curve.lengths, curve.bits, left=0, right=0) for curve in curves]
    return Curve(lengths, np.max([np.zeros(len(lengths)), *each], 0))
