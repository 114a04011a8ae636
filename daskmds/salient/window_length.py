"""The bits that one family saves, by the length of its window. docs/window.md gives the reasons."""

import numpy as np
from numpy.typing import NDArray

from daskmds.profile.dataset import matrix_profile
from daskmds.profile.job import LEAST_WINDOW
from daskmds.profile.rules import option_of
from daskmds.profile.windows import Floats, describe
from daskmds.salient.families import Members, leading_families
from daskmds.salient.picks import Profile, Starts

Lengths = NDArray[np.int64]

_PER_OCTAVE = 8  # lengths on the curve
_SHORTEST_TRIED, _LONGEST_TRIED = 8, 512  # samples; a longer window is averaged down to that
_FEWEST_WINDOWS = 6  # that the series must have room for
_MOST_SAMPLES, _PIECES = 2**18, 8  # of a long series that are tried, and in how many stretches
_MOST_EXACT = 2**15  # samples
_FAMILIES = 4
_NEARLY = 0.9  # of the most bits
_WORTH_A_LOOK, _MOST_OTHERS = 0.25, 3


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
    if (windows.status != 0).all():
        return []
    profile = matrix_profile(
        values, m, noise_floor=noise_floor, normalize=option_of(normalize), approximate=len(values) > _MOST_EXACT, progress=False
    )
    distance, neighbor = (profile[name].values[: len(windows.norm)] for name in ("distance", "neighbor"))
    return leading_families(Profile(m, windows, distance, neighbor, normalize), _FAMILIES)


def _bits(family: Members, lengths: Lengths) -> Floats:
    """Of each length's best stretch of lags. A sample that two members share counts once."""
    sums, count = np.append(0, np.cumsum(family.bits_by_lag)), len(family.starts)
    each = np.array([(sums[length:] - sums[:-length]).max() for length in lengths])
    apart = np.minimum(np.diff(family.starts, append=np.inf), lengths[:, None]).sum(1) / lengths
    return apart * (each - family.cost) - lengths * np.log2(count)


def bits_by_length(values: Floats, normalize: int, noise_floor: float) -> tuple[Lengths, Floats]:
    """Families are sought at every octave, and each is measured at the lengths within an octave of its own."""
    steps = np.arange(_PER_OCTAVE * np.log2(max(len(values) / _FEWEST_WINDOWS / LEAST_WINDOW, 2)))
    lengths = np.unique((LEAST_WINDOW * 2 ** (steps / _PER_OCTAVE)).round().astype(np.int64))
    bits, tried = np.zeros(len(lengths)), _SHORTEST_TRIED
    while tried * _FEWEST_WINDOWS <= len(values):
        factor = max(tried // _LONGEST_TRIED, 1)
        samples, near = _sampled(values, factor), (lengths >= tried / 2) & (lengths <= 2 * tried)
        share = min(len(samples) * factor / len(values), 1)
        for family in _families(samples, tried // factor, normalize, noise_floor):
            bits[near] = np.maximum(bits[near], _bits(family, (lengths[near] / factor).round().astype(int)) / share)
        tried *= 2
    return lengths, bits


def best_lengths(lengths: Lengths, bits: Floats) -> list[int]:
    """The shortest that saves nearly the most; then likewise for other peaks of the curve, an octave or more apart."""
    padded = np.pad(bits, _PER_OCTAVE)
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _PER_OCTAVE + 1).max(1)
    peaks = np.flatnonzero((bits == around) & (bits > _WORTH_A_LOOK * bits.max()))
    found: list[int] = []
    for peak in peaks[np.argsort(-bits[peaks], kind="stable")]:
        nearly = bits >= _NEARLY * bits[peak]
        first = int(np.flatnonzero(np.append(True, ~nearly[:peak]))[-1]) if found else int(nearly.argmax())
        if all(abs(np.log2(lengths[first] / other)) >= 1 for other in found):
            found.append(int(lengths[first]))
    return found[: 1 + _MOST_OTHERS]
