"""Stretches of a side in float32, with the numbers that the core bound needs of each core.

Core c is the samples that windows c - height + 1 to c all hold. A stretch has some successive cores and all their
windows. Its samples are centred on the cores' and scaled to a norm of 1, so that any rounding error is bounded by a
constant. A *part* is fewer windows, whose core is longer; from one part to the next it moves by a *block* of samples.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import callee, either, inner, pasted, reduction
from daskmds.profile import euclidean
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
_ROUNDING = 2.0**-23  # of a test by sizes
_LEAST_SCALE = 1e-30  # of a flat stretch
_LEVEL_ERROR = 2.0**-32  # of a stretch's squares: what its levels' rounding may add to a squared gap


class Bounds(NamedTuple):
    """By core or part, at its first window. NaN marks one without a valid window, as it fails every test."""

    scale: Reals  # at least 1 / its core's norm
    min_rho: Reals  # the least correlation with another core at which one of its windows can improve
    max_cos: Reals
    max_sin: Reals
    min_threshold: Reals
    sizes: None


class SizedBounds(NamedTuple):
    """As `Bounds`, if sizes count. All are in the tile's unit."""

    scale: Reals  # the stretch's norm
    sizes: "Sizes"  # of the core
    max_rest: Reals  # the norm of what a window has beyond its core
    min_half_squares: Reals  # of a window
    min_needed: Reals  # of a window's half squares plus its threshold
    min_threshold: Reals


class Sizes(NamedTuple):
    half_squares: Reals
    level: Reals


def _allocated(kind: Any, length: int, **given: Any) -> Any:
    """A named tuple whose other fields are arrays."""
    names = [name for name in kind._fields if name not in given]
    return kind(**dict(zip(names, aligned(len(names), length, np.float32), strict=True)), **given)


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
    sizes: Any  # Sizes, or None
    of_cores: Any  # Bounds, or SizedBounds
    of_parts: Any

    @classmethod
    def of(cls, count: int, cores: int, height: int, part_height: int, m: int, has_sizes: bool) -> "Stretches":
        room = (cores + height + m + _MARGIN) // LANES * LANES
        sizes = [_allocated(Sizes, count * room) if has_sizes else None for _ in range(3)]
        bounds = [_allocated(SizedBounds if has_sizes else Bounds, count * room, sizes=own) for own in sizes[1:]]
        shape = {"m": m, "height": height, "part_height": part_height, "cores": cores, "room": room}
        return _allocated(cls, count * room, **shape, sizes=sizes[0], of_cores=bounds[0], of_parts=bounds[1])


class _Origin(NamedTuple):
    """What a stretch's samples had."""

    norm: float
    mean: float  # rounded like the samples
    mean_rest: float  # rounded like their spread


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
def _centre(x: Floats, start: int, stop: int) -> float:
    """Subtract the mean of some of the readings from all, and return it."""
    total, count, some = 0.0, 0, x[start:stop]
    for k in range(len(some)):
        is_reading = abs(some[k]) < NOT_A_READING
        total += some[k] if is_reading else 0.0
        count += is_reading
    mean = total / max(count, 1)
    for k in range(len(x)):
        x[k] -= mean
    return mean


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
        origin = _set_samples(stretches, at, side, first, x)
        _set_steps(stretches, at, x)
        _set_blocks(stretches, at, x, scratch)
        _set_cores(stretches, at, side, first, origin, x, scratch)


@pasted
def _set_samples(stretches: Stretches, at: int, side: Side, first: int, x: Floats) -> _Origin:
    """Also leave them in x."""
    given, own = side.windows.samples[max(first, 0) : first + len(x) - 1], x[max(-first, 0) :]
    for i in range(len(x)):
        x[i] = np.nan
    for i in range(len(given)):
        own[i] = given[i]
    mean = _centre(x, stretches.height - 1, stretches.cores + stretches.m - 1)
    mean_rest = _centre(x, stretches.height - 1, stretches.cores + stretches.m - 1)
    unit, samples = _normalise(x), stretches.samples[at:]
    for i in range(len(x)):
        samples[i] = x[i]
    return _Origin(unit, mean, mean_rest)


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
def _set_blocks(stretches: Stretches, at: int, x: Floats, scratch: Scratch) -> None:
    error, blocks, block_norm = len(x) * SQUARES_ERROR, len(x) - stretches.part_height, stretches.block_norm[at + 1 :]
    _slide(x, stretches.part_height, blocks, stretches.block_level[at + 1 :], scratch.squares)
    for i in range(blocks):
        block_norm[i] = np.sqrt(np.float32(scratch.squares[i] + error))


@callee
def _set_angles(
    stretches: Stretches, at: int, side: Side, first: int, origin: _Origin, x: Floats, scratch: Scratch
) -> None:
    m, windows, least, most = stretches.m, len(x) - stretches.m, scratch.least, scratch.most
    _set_norms(stretches, at, side, first, origin.norm, scratch)
    error = len(x) * SQUARES_ERROR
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
def _set_sizes(
    stretches: Stretches, at: int, side: Side, first: int, origin: _Origin, x: Floats, scratch: Scratch
) -> None:
    m, windows, least, most, units = stretches.m, len(x) - stretches.m, scratch.least, scratch.most, side.sizes
    norm = origin.norm * units.unit
    scale, error = min(max(norm, _LEAST_SCALE), MOST_SCALE), len(x) * SQUARES_ERROR
    for i in range(windows):
        stretches.inverse[at + i], least[i], most[i] = np.nan, np.inf, np.inf
        if 0 <= first + i < len(side.keys) and side.inverse[first + i]:
            least[i], level = euclidean.window_sizes(units, side.windows, first + i, m, _ROUNDING)
            stretches.sizes.half_squares[at + i], stretches.sizes.level[at + i] = least[i], level
            stretches.inverse[at + i], most[i] = scale, -((side.windows.norm[first + i] * units.unit) ** 2)
    width = 1
    for bounds, wider, levels in (
        (stretches.of_parts, stretches.part_height, stretches.part_level[at:]),
        (stretches.of_cores, stretches.height, scratch.levels),
    ):
        count, length = windows - wider + 1, m - wider + 1
        widen_minima(least, windows, width, wider)
        widen_minima(most, windows, width, wider)
        _slide(x[wider - 1 :], length, count, levels, scratch.squares)
        to_mean = origin.norm / np.sqrt(length)
        for c in range(count):
            squares = max(scratch.squares[c] - error, 0.0) * norm * norm
            level = euclidean.level_of(units, origin.mean, origin.mean_rest + levels[c] * to_mean, length)
            half_squares, level = euclidean.sizes_of(squares, level, _ROUNDING)
            if norm >= MOST_SCALE:  # beside so wild a sample, its sums say nothing
                half_squares, level, squares = -(MOST_SCALE**2), 0.0, 0.0
            bounds.sizes.half_squares[at + c] = half_squares - _LEVEL_ERROR * scale * scale
            bounds.sizes.level[at + c], bounds.min_half_squares[at + c] = level, least[c]
            bounds.max_rest[at + c] = np.sqrt(max(-most[c] * (1 + 8 * _ROUNDING) - squares, 0.0))
            bounds.scale[at + c] = scale if least[c] < np.inf else np.nan
        width = wider


_set_cores = either(_set_angles, _set_sizes)


@callee
def set_thresholds(units: Any, threshold: Reals, min_score: Floats, first: int, start: int, stop: int) -> None:
    """Copy some of a stretch's from the side, in which its first window is `first`."""
    start, stop = max(start, -first), min(stop, len(min_score) - first)
    known, threshold = min_score[first + start : first + max(start, stop)], threshold[start:]
    for i in range(len(known)):
        if units is None:
            threshold[i] = threshold_of(known[i])
        else:
            threshold[i] = euclidean.threshold_of(units, known[i], _ROUNDING)


@callee
def _set_bounds(stretches: Stretches, k: int, side: Side, core: int, scratch: Scratch) -> None:
    """Bring stretch k up to date with the side's best matches."""
    at, windows = k * stretches.room, stretches.cores + stretches.height - 1
    threshold, inverse, least, most = stretches.threshold[at:], stretches.inverse[at:], scratch.least, scratch.most
    set_thresholds(side.sizes, threshold, side.min_score, core - stretches.height + 1, 0, windows)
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


@callee
def _set_sized_bounds(stretches: Stretches, k: int, side: Side, core: int, scratch: Scratch) -> None:
    at, windows = k * stretches.room, stretches.cores + stretches.height - 1
    threshold, inverse, least, needed = stretches.threshold[at:], stretches.inverse[at:], scratch.least, scratch.most
    set_thresholds(side.sizes, threshold, side.min_score, core - stretches.height + 1, 0, windows)
    half_squares, width = stretches.sizes.half_squares[at:], 1
    for i in range(windows):
        least[i] = threshold[i] if inverse[i] > 0 else np.inf
        needed[i] = least[i] + half_squares[i]
    for bounds, wider in (stretches.of_parts, stretches.part_height), (stretches.of_cores, stretches.height):
        min_threshold, min_needed = bounds.min_threshold[at:], bounds.min_needed[at:]
        widen_minima(least, windows, width, wider)
        widen_minima(needed, windows, width, wider)
        for c in range(windows - wider + 1):
            min_threshold[c], min_needed[c] = least[c], needed[c]
        width = wider


set_bounds = either(_set_bounds, _set_sized_bounds)
