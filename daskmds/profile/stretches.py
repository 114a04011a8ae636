"""Stretches of a side in float32, with the numbers that the core bound needs of each core.

Core c is the samples that windows c - height + 1 to c all hold. A stretch has some successive cores and all their
windows. Its samples are centred and scaled to a norm of 1, so that any rounding error is bounded by a constant.
"""

from typing import NamedTuple

import numpy as np

from daskmds.jit import callee, reduction
from daskmds.profile.bound import (
    MOST_SCALE,
    NOT_A_READING,
    SQUARES_ERROR,
    angles_of,
    min_rho_of,
    threshold_of,
    unexplained_of,
)
from daskmds.profile.layout import slide_minimum
from daskmds.profile.replay import Side
from daskmds.profile.vectors import LANES, Reals, aligned
from daskmds.profile.windows import Floats

_MARGIN = 4 * LANES  # for loads that hang over the end


class Stretches(NamedTuple):
    """Stretch k lies in each array from k * room on. NaN marks what takes no part, as it fails every test."""

    height: int
    cores: int
    room: int
    samples: Reals
    # By window.
    mean: Reals
    df: Reals
    dg: Reals
    inverse: Reals
    threshold: Reals
    # By core, over its windows.
    scale: Reals  # at least 1 / its norm
    min_rho: Reals  # the least correlation with another core at which one of its windows can improve
    max_cos: Reals
    max_sin: Reals
    min_threshold: Reals
    unit: Floats  # by stretch: its norm in the data's units

    @classmethod
    def of(cls, count: int, cores: int, height: int, m: int) -> "Stretches":
        room = (cores + height + m + _MARGIN) // LANES * LANES
        names = [name for name, kind in cls.__annotations__.items() if kind == Reals]
        arrays = dict(zip(names, aligned(len(names), count * room, np.float32), strict=True))
        return cls(height=height, cores=cores, room=room, unit=np.ones(count), **arrays)


class Scratch(NamedTuple):
    samples: Floats
    values: Reals
    least: Reals
    most: Reals  # negated

    @classmethod
    def of(cls, room: int) -> "Scratch":
        return cls(np.zeros(room), *aligned(3, 2 * room, np.float32))


@reduction
def _normalise(x: Floats, blanks_before: int, out: Floats) -> float:
    """Write x, centred and of norm 1, with 0 for what is missing. Return the norm that it had."""
    total, count = 0.0, 0
    for k in range(len(x)):
        is_reading = abs(x[k]) < NOT_A_READING
        total += x[k] if is_reading else 0.0
        count += is_reading
    for k in range(len(out)):
        out[k] = 0.0
    own, centre, size = out[blanks_before:], total / max(count, 1), 1e-290
    for k in range(len(x)):
        own[k] = x[k] - centre if abs(x[k]) < NOT_A_READING else 0.0
        size += abs(own[k])
    squares, shrink = 1e-290, 1 / size  # the squares themselves might overflow
    for k in range(len(x)):
        own[k] *= shrink
    for k in range(len(x)):
        squares += own[k] * own[k]
    shrink = 1 / np.sqrt(squares)
    for k in range(len(x)):
        own[k] *= shrink
    return size * np.sqrt(squares)


@reduction
def moments(x: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for k in range(len(x)):
        total, squares = total + x[k], squares + x[k] * x[k]
    return total, squares


@callee
def fill(stretches: Stretches, k: int, side: Side, core: int, m: int, scratch: Scratch) -> None:
    """Make stretch k of the cores from `core` on. Its samples are also left in the scratch."""
    height, at = stretches.height, k * stretches.room
    first, windows, length = core - height + 1, stretches.cores + height - 1, m - height + 1
    x = scratch.samples[: windows + m]
    x[-1] = 0.0
    unit = _normalise(side.windows.samples[max(first, 0) : first + len(x) - 1], max(-first, 0), x[:-1])
    stretches.unit[k] = unit
    samples = stretches.samples[at:]
    for i in range(len(x)):
        samples[i] = x[i]
    # df and dg at i lead to the next window.
    means, df, dg, entering = stretches.mean[at:], stretches.df[at:], stretches.dg[at:], x[m:]
    mean, share = moments(x[:m])[0] / m, 1 / m
    for i in range(windows):
        following = mean + (entering[i] - x[i]) * share
        means[i], df[i], dg[i] = mean, (entering[i] - x[i]) / 2, (entering[i] - following) + (x[i] - mean)
        mean = following
    inverse, negated_squares = stretches.inverse[at:], scratch.values
    for i in range(windows):
        ratio = side.inverse[np.uint64(first + i)] * unit if 0 <= first + i < len(side.keys) else 0.0
        inverse[i] = min(ratio, MOST_SCALE) if ratio > 0 else np.nan
        negated_squares[i] = -1 / (ratio * ratio) if ratio > 0 else np.inf
    max_sin, max_cos, scale = stretches.max_sin[at:], stretches.max_cos[at:], stretches.scale[at:]
    slide_minimum(negated_squares, scratch.most, 0, stretches.cores, height)
    for i in range(windows):
        scratch.values[i] = abs(negated_squares[i])
    slide_minimum(scratch.values, scratch.least, 0, stretches.cores, height)
    error, share = len(x) * SQUARES_ERROR, 1 / length
    leaving, entering = x[height - 1 :], x[m:]
    total, squares = moments(leaving[:length])
    for c in range(stretches.cores):
        core_squares = squares - total * total * share
        scale[c], max_cos[c], max_sin[c] = angles_of(core_squares, error, scratch.least[c], -scratch.most[c])
        total += entering[c] - leaving[c]
        squares += entering[c] * entering[c] - leaving[c] * leaving[c]


@callee
def set_thresholds(stretches: Stretches, k: int, side: Side, core: int, start: int, stop: int) -> None:
    """Copy those of some windows of stretch k from the side."""
    first = core - stretches.height + 1
    start, stop = max(start, -first), min(stop, len(side.keys) - first)
    known = side.min_correlation[first + start : first + max(start, stop)]
    threshold = stretches.threshold[k * stretches.room + start :]
    for i in range(len(known)):
        threshold[i] = threshold_of(known[i])


@callee
def set_bounds(stretches: Stretches, k: int, side: Side, core: int, scratch: Scratch) -> None:
    """Bring stretch k up to date with the side's best matches."""
    at, cores, windows = k * stretches.room, stretches.cores, stretches.cores + stretches.height - 1
    set_thresholds(stretches, k, side, core, 0, windows)
    threshold, inverse, values = stretches.threshold[at:], stretches.inverse[at:], scratch.values
    for i in range(windows):
        values[i] = threshold[i] if inverse[i] > 0 else np.inf
    slide_minimum(values, stretches.min_threshold[at:], 0, cores, stretches.height)
    for i in range(windows):
        values[i] = unexplained_of(threshold[i], inverse[i]) if inverse[i] > 0 else np.inf
    slide_minimum(values, scratch.least, 0, cores, stretches.height)
    min_rho, scale = stretches.min_rho[at:], stretches.scale[at:]
    for c in range(cores):
        min_rho[c] = min_rho_of(scratch.least[c], scale[c])
