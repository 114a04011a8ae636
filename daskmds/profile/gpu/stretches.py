"""A side's cores in stretches of one transform each: their spectra, and the numbers of the core bound.

As on the CPU, core c is the samples that windows c - height + 1 to c all hold, and a stretch is centred and scaled to
a norm of 1, with all its cores' windows. A stretch of the rows has one core.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda

from daskmds.profile import bound
from daskmds.profile.gpu.runtime import (
    Array,
    device_function,
    fft,
    kernel,
    launch,
    ported,
    power_of_two,
    slide_minimum,
    xp,
)
from daskmds.profile.gpu.sides import PAD, Uploaded
from daskmds.profile.replay import Side
from daskmds.profile.windows import Windows

GROUP = 8  # pairs of row cores that visit a stretch of the columns together
_LEAST_SIZE = 2048  # of a transform, so that little of it overlaps the next
_threshold_of, _unexplained_of = ported(bound.threshold_of), ported(bound.unexplained_of)
_angles_of, _min_rho_of = ported(bound.angles_of), ported(bound.min_rho_of)


class Stretches(NamedTuple):
    height: int
    first: int  # core
    spacing: int  # from one stretch's first core to the next one's
    squares: Array  # by stretch and core, centred
    error: float  # of those
    unit: Array  # by stretch: its norm in the data's units
    spectra: Array  # by stretch, or by pair of row cores


class Bounds(NamedTuple):
    """By core of the stretches, over its valid windows."""

    scale: Array
    max_cos: Array
    max_sin: Array
    min_rho: Array
    min_threshold: Array


def transform_size(m: int) -> int:
    return max(_LEAST_SIZE, power_of_two(3 * m))


def of_rows(rows: Uploaded, m: int, height: int) -> Stretches:
    side, filled = rows
    count = -(-len(side.keys) // (2 * GROUP * height)) * 2 * GROUP
    x, unit = _normalised(filled, 0, height, count, m + height - 1)
    cores = x[:, height - 1 : m]
    cores -= _totals(cores) / cores.shape[1]
    pairs = _inputs(count // 2, m)
    pairs.real[: count // 2, : m - height + 1], pairs.imag[: count // 2, : m - height + 1] = cores[::2], cores[1::2]
    spectra = fft.ifft(pairs, norm="forward", overwrite_x=True)  # the opposite sign, for a correlation
    squares = _totals(cores * cores)
    return Stretches(height, height - 1, height, squares, x.shape[1] * bound.SQUARES_ERROR, unit, spectra)


def of_columns(columns: Uploaded, m: int, height: int) -> Stretches:
    side, filled = columns
    length, size = m - height + 1, transform_size(m)
    each = size - length + 1
    count = -(-(len(side.keys) + height - 1) // each)
    x, unit = _normalised(filled, 1 - height, each, count, size + 2 * (height - 1))
    cores = x[:, height - 1 : height - 1 + size]
    inputs = _inputs(count, m)
    inputs[:count] = cores
    squares = _running_sums(cores * cores, length) - _running_sums(cores, length) ** 2 / length
    error = x.shape[1] * bound.SQUARES_ERROR * (size / length) ** 0.5  # these sums run over the whole stretch
    return Stretches(height, 0, each, squares, error, unit, fft.fft(inputs, norm="forward", overwrite_x=True))


def _inputs(count: int, m: int) -> Array:
    return xp.zeros((power_of_two(count), transform_size(m)), np.complex64)


def _running_sums(x: Array, length: int) -> Array:
    totals = x.cumsum(1)
    return totals[:, length - 1 :] - (totals - x)[:, : 1 - length]


def _totals(x: Array) -> Array:
    """By row. CuPy takes seconds to compile each kind of `sum`."""
    return x.cumsum(1)[:, -1:].copy()


def _normalised(filled: Windows, start: int, spacing: int, count: int, length: int) -> tuple[Array, Array]:
    """Stretches, and the norms that they had. One whose squares overflow is all 0, and lets every pair pass."""
    places = xp.arange(PAD + start, PAD + start + (count - 1) * spacing + length)
    x = filled.samples[places.clip(0, len(filled.samples) - 1)]
    x = xp.lib.stride_tricks.as_strided(x, (count, length), (spacing * x.itemsize, x.itemsize))
    x = x - _totals(x) / length
    unit = xp.sqrt(_totals(x * x) + 1e-290)
    x /= unit
    return x, unit.ravel()


def bounds_of(stretches: Stretches, side: Side) -> Bounds:
    """By the best matches so far."""
    height = stretches.height
    least = xp.full((4, stretches.first + len(stretches.unit) * stretches.spacing + height), np.inf)
    launch(_by_window, side.inverse, side.min_score, height - 1, least)
    bounds = Bounds(*xp.empty((len(Bounds._fields), stretches.squares.size), np.float32))
    launch(_by_core, stretches, slide_minimum(least, height), bounds)
    return bounds


@kernel
def _by_window(inverse: Array, min_score: Array, blanks_before: int, out: Array) -> None:
    """The four numbers of which a core needs the least, in the data's units."""
    for i in range(cuda.grid(1), len(inverse), cuda.gridsize(1)):
        if inverse[i]:
            at, squares, threshold = blanks_before + i, 1 / inverse[i] ** 2, _threshold_of(min_score[i])
            out[0, at], out[1, at] = squares, -squares
            out[2, at], out[3, at] = _unexplained_of(threshold, inverse[i]), threshold


@device_function
def _in_units(squares: float, unit: float) -> float:
    return squares / unit / unit


@kernel
def _by_core(stretches: Stretches, least: Array, bounds: Bounds) -> None:
    for at in range(cuda.grid(1), len(bounds.scale), cuda.gridsize(1)):
        k, own = divmod(at, stretches.squares.shape[1])
        core, unit = stretches.first + k * stretches.spacing + own, stretches.unit[k]
        smallest, largest = _in_units(least[0, core], unit), _in_units(-least[1, core], unit)
        scale, cos, sin = _angles_of(stretches.squares[k, own], stretches.error, smallest, largest)
        bounds.scale[at], bounds.max_cos[at], bounds.max_sin[at] = scale, cos, sin
        bounds.min_rho[at] = _min_rho_of(_in_units(least[2, core], unit), scale)
        bounds.min_threshold[at] = least[3, core]
