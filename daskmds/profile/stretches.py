"""Stretches of a side in float32, with the numbers that the core bound needs of each core.

Core c is the samples that windows c - height + 1 to c all hold. A stretch has some successive cores and all their
windows. Its samples are centred on the cores' and scaled to a norm of 1, so that any rounding error is bounded by a
constant. A *part* is fewer windows, whose core is longer; from one part to the next it moves by a *block* of samples.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import callee, inner, pasted, reduction
from daskmds.profile.bound import (
    MOST_SCALE,
    NOT_A_READING,
    SQUARES_ERROR,
    angles_of,
    min_rho_of,
    threshold_of,
    unexplained_of,
)
from daskmds.profile.replay import Side
from daskmds.profile.vectors import LANES, Reals, aligned, widen_minima
from daskmds.profile.windows import Floats

_MARGIN = 4 * LANES  # for loads that hang over the end


class Bounds(NamedTuple):
    """By core or part, at its first window. NaN marks one without a valid window, as it fails every test."""

    scale: Reals  # at least 1 / its core's norm
    min_rho: Reals  # the least correlation with another core at which one of its windows can improve
    max_cos: Reals
    max_sin: Reals
    min_threshold: Reals


class Stretches(NamedTuple):
    """Stretch k lies in each array from k * room on. A *level* is some samples' sum over the root of their number."""

    m: int
    height: int
    part_height: int
    cores: int
    room: int
    samples: Reals
    block_level: Reals  # at the sample after its first, which aligns the loads of those before a core
    block_norm: Reals  # centred
    part_level: Reals  # of its core
    # By window.
    level: Reals
    df: Reals
    dg: Reals
    inverse: Reals  # NaN if it takes no part
    threshold: Reals
    of_cores: Bounds
    of_parts: Bounds

    @classmethod
    def of(cls, count: int, cores: int, height: int, part_height: int, m: int) -> "Stretches":
        room = (cores + height + m + _MARGIN) // LANES * LANES
        names = [name for name, kind in cls.__annotations__.items() if kind == Reals]
        arrays = dict(zip(names, aligned(len(names), count * room, np.float32), strict=True))
        of_cores, of_parts = (Bounds(*aligned(len(Bounds._fields), count * room, np.float32)) for _ in range(2))
        return cls(m, height, part_height, cores, room, of_cores=of_cores, of_parts=of_parts, **arrays)


class Scratch(NamedTuple):
    samples: Floats
    squares: Floats
    least: Reals
    most: Reals  # negated
    levels: Reals

    @classmethod
    def of(cls, room: int) -> "Scratch":
        return cls(*np.zeros((2, room)), *aligned(3, room, np.float32))


@reduction
def _centre(x: Floats, start: int, stop: int) -> None:
    """Subtract the mean of some of the readings from all."""
    total, count, some = 0.0, 0, x[start:stop]
    for k in range(len(some)):
        is_reading = abs(some[k]) < NOT_A_READING
        total += some[k] if is_reading else 0.0
        count += is_reading
    mean = total / max(count, 1)
    for k in range(len(x)):
        x[k] -= mean


@reduction
def _normalise(x: Floats) -> float:
    """Scale x to a norm of 1, with 0 for what is missing. Return the norm that it had."""
    size = 1e-290
    for k in range(len(x)):
        x[k] = x[k] if abs(x[k]) < NOT_A_READING else 0.0
        size += abs(x[k])
    squares, shrink = 1e-290, 1 / size  # the squares themselves might overflow
    for k in range(len(x)):
        x[k] *= shrink
    for k in range(len(x)):
        squares += x[k] * x[k]
    shrink = 1 / np.sqrt(squares)
    for k in range(len(x)):
        x[k] *= shrink
    return size * np.sqrt(squares)


@reduction
def _moments(x: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for k in range(len(x)):
        total, squares = total + x[k], squares + x[k] * x[k]
    return total, squares


@callee
def _slide(x: Floats, length: int, count: int, levels: Reals, centred_squares: Floats) -> None:
    """Describe every `length` samples, by running sums."""
    (total, squares), entering, root = _moments(x[:length]), x[length:], 1 / np.sqrt(length)
    for i in range(count):
        level = total * root
        levels[i], centred_squares[i] = level, squares - level * level
        total += entering[i] - x[i]
        squares += entering[i] * entering[i] - x[i] * x[i]


@inner
def fill(stretches: Stretches, side: Side, first_cores: NDArray[np.int64], scratch: Scratch) -> None:
    """Make all of the stretches that does not depend on the best matches."""
    for k in range(len(first_cores)):
        at, first = k * stretches.room, first_cores[k] - stretches.height + 1
        x = scratch.samples[: stretches.cores + stretches.height - 1 + stretches.m]  # and one more, for the last step
        unit = _set_samples(stretches, at, side, first, x)
        _set_steps(stretches, at, x)
        _set_norms(stretches, at, side, first, unit, scratch)
        _set_blocks_and_angles(stretches, at, x, scratch)


@pasted
def _set_samples(stretches: Stretches, at: int, side: Side, first: int, x: Floats) -> float:
    """Also leave them in x. Return the norm that they had."""
    given, own = side.windows.samples[max(first, 0) : first + len(x) - 1], x[max(-first, 0) :]
    for i in range(len(x)):
        x[i] = np.nan
    for i in range(len(given)):
        own[i] = given[i]
    for _ in range(2):  # the first mean is rounded like the samples, the second like their spread
        _centre(x, stretches.height - 1, stretches.cores + stretches.m - 1)
    unit, samples = _normalise(x), stretches.samples[at:]
    for i in range(len(x)):
        samples[i] = x[i]
    return unit


@pasted
def _set_steps(stretches: Stretches, at: int, x: Floats) -> None:
    """df and dg at i lead to the next window."""
    m = stretches.m
    level, df, dg, entering = stretches.level[at:], stretches.df[at:], stretches.dg[at:], x[m:]
    mean, share, root = _moments(x[:m])[0] / m, 1 / m, np.sqrt(m)
    for i in range(len(entering)):
        following = mean + (entering[i] - x[i]) * share
        level[i], df[i], dg[i] = mean * root, (entering[i] - x[i]) / 2, (entering[i] - following) + (x[i] - mean)
        mean = following


@pasted
def _set_norms(stretches: Stretches, at: int, side: Side, first: int, unit: float, scratch: Scratch) -> None:
    """Also leave the windows' squares in the scratch, as their own least and most."""
    inverse, least, most = stretches.inverse[at:], scratch.least, scratch.most
    for i in range(stretches.cores + stretches.height - 1):
        ratio = side.inverse[np.uint64(first + i)] * unit if 0 <= first + i < len(side.keys) else 0.0
        squares = 1 / (ratio * ratio)
        inverse[i] = min(ratio, MOST_SCALE) if ratio > 0 else np.nan
        least[i], most[i] = squares, -squares if ratio > 0 else np.inf


@pasted
def _set_blocks_and_angles(stretches: Stretches, at: int, x: Floats, scratch: Scratch) -> None:
    m, windows, least, most = stretches.m, len(x) - stretches.m, scratch.least, scratch.most
    error, blocks, block_norm = len(x) * SQUARES_ERROR, len(x) - stretches.part_height, stretches.block_norm[at + 1 :]
    _slide(x, stretches.part_height, blocks, stretches.block_level[at + 1 :], scratch.squares)
    for i in range(blocks):
        block_norm[i] = np.sqrt(np.float32(scratch.squares[i] + error))
    width = 1
    for bounds, wider, levels in (
        (stretches.of_parts, stretches.part_height, stretches.part_level[at:]),
        (stretches.of_cores, stretches.height, scratch.levels),
    ):
        count, scale, max_cos, max_sin = (
            windows - wider + 1,
            bounds.scale[at:],
            bounds.max_cos[at:],
            bounds.max_sin[at:],
        )
        widen_minima(least, windows, width, wider)
        widen_minima(most, windows, width, wider)
        _slide(x[wider - 1 :], m - wider + 1, count, levels, scratch.squares)
        for c in range(count):
            scale[c], max_cos[c], max_sin[c] = angles_of(scratch.squares[c], error, least[c], -most[c])
        width = wider


@callee
def set_thresholds(threshold: Reals, min_correlation: Floats, first: int, start: int, stop: int) -> None:
    """Copy some of a stretch's from the side, in which its first window is `first`."""
    start, stop = max(start, -first), min(stop, len(min_correlation) - first)
    known, threshold = min_correlation[first + start : first + max(start, stop)], threshold[start:]
    for i in range(len(known)):
        threshold[i] = threshold_of(known[i])


@callee
def set_bounds(stretches: Stretches, k: int, min_correlation: Floats, core: int, scratch: Scratch) -> None:
    """Bring stretch k up to date with the side's best matches."""
    at, windows = k * stretches.room, stretches.cores + stretches.height - 1
    threshold, inverse, least, most = stretches.threshold[at:], stretches.inverse[at:], scratch.least, scratch.most
    set_thresholds(threshold, min_correlation, core - stretches.height + 1, 0, windows)
    for i in range(windows):
        least[i] = threshold[i] if inverse[i] > 0 else np.inf
        most[i] = unexplained_of(threshold[i], inverse[i]) if inverse[i] > 0 else np.inf
    width = 1
    for bounds, wider in (stretches.of_parts, stretches.part_height), (stretches.of_cores, stretches.height):
        min_threshold, min_rho, scale = bounds.min_threshold[at:], bounds.min_rho[at:], bounds.scale[at:]
        widen_minima(least, windows, width, wider)
        widen_minima(most, windows, width, wider)
        for c in range(windows - wider + 1):
            min_threshold[c], min_rho[c] = least[c], min_rho_of(most[c], scale[c])
        width = wider
