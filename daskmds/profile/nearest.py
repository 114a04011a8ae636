"""The windows nearest to one example. Transforms bound every distance from below, and the best are then measured."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from daskmds import tasks
from daskmds.jit import inner, reduction, unreordered
from daskmds.profile.bound import NOT_A_READING
from daskmds.profile.rules import RAW, SHAPE, Rules
from daskmds.profile.windows import OK, Floats, Windows

_CELL = 1024  # windows that share a minimum
_SEGMENT = 2**18  # windows, about, that a thread takes at a time
_TRANSFORM_ERROR = 2.0**-43  # of a dot product, relative to the norms of the transforms' inputs
_SQUARES_ERROR = 2.0**-42  # of two windows' squares
_TIE, _ZERO = 1e-9, 1e-20  # of a squared distance; and of the example's squares
_ROUNDING = 1e-26  # of those too, by a mean and a norm: exact repeats are at exactly 0


class _Example(NamedTuple):
    centred: Floats  # z-normalised if the shape alone counts
    first: float
    mean_offset: float
    squares: float


def nearest_windows(samples: Floats, query: Windows, rules: Rules, count: int) -> tuple[NDArray[np.int64], Floats]:
    """Their starts and distances, best first. Each is the best that overlaps none before it by half."""
    m, windows = rules.window, len(samples) - rules.window + 1
    scale = np.sqrt(m) / query.norm[0] if rules.normalize == SHAPE else 1.0
    centred = (query.samples - query.samples[0] - query.mean_offset[0]) * scale
    example = _Example(centred, query.samples[0], query.mean_offset[0], (query.norm[0] * scale) ** 2)
    cells = np.empty((-(-windows // _CELL), _CELL))
    bounds, length = cells.ravel(), max(_SEGMENT, 16 * m)
    bounds[windows:] = np.inf

    def bound(start: int) -> None:
        stop = min(start + length, windows)
        _bound(rules.describe(samples[start : stop + m - 1]), example, rules, bounds[start:stop])

    def measured(starts: NDArray[np.int64]) -> Floats:
        squares = np.empty(len(starts))
        _measure(samples, starts, query.samples if rules.normalize == RAW else centred, rules.normalize, squares)
        return squares

    tasks.on_driver(bound, range(0, windows, length))
    lows, found = cells.min(1), dict[int, float]()
    while len(found) < count and lows[cell := int(lows.argmin())] < np.inf:
        start = cell * _CELL + int(cells[cell].argmin())
        [squares] = measured(np.array([start]))
        if squares <= lows[cell] * (1 + _TIE) + _ZERO * example.squares:
            found[start], changed = squares, np.arange(max(start - m // 2, 0), min(start + m // 2 + 1, windows))
            bounds[changed] = np.inf
        else:
            changed = cell * _CELL + np.flatnonzero(cells[cell] < squares)
            bounds[changed] = measured(changed)
        own = slice(changed[0] // _CELL, changed[-1] // _CELL + 1)
        lows[own] = cells[own].min(1)
    starts = sorted(found, key=lambda start: (found[start], start))
    return np.array(starts, np.int64), np.sqrt([found[start] for start in starts])


def _bound(windows: Windows, example: _Example, rules: Rules, out: Floats) -> None:
    """Of each window's squared distance; inf if it takes no part."""
    m = rules.window
    size = fft.next_fast_len(min(max(8 * m, 4096), len(windows.samples)), real=True)
    hop = size - m + 1
    padded = np.full(-(-len(out) // hop) * hop + m - 1, np.nan)
    padded[: len(windows.samples)] = windows.samples
    pieces = sliding_window_view(padded, size)[::hop].copy()
    norms = np.array([_centre(piece) for piece in pieces])
    spectra = fft.rfft(pieces, overwrite_x=True)
    spectra *= fft.rfft(example.centred, size).conj()
    dots = fft.irfft(spectra, size, overwrite_x=True)
    dots += _TRANSFORM_ERROR * np.sqrt(example.squares) * norms[:, None]
    _from_dots(windows, dots[:, :hop].ravel(), example, m, rules.normalize, out)


@reduction
def _centre(x: Floats) -> float:
    """Subtract the mean of the readings, and set what is missing to 0. Return the norm."""
    total = count = squares = 0.0
    for k in range(len(x)):
        total += x[k] if abs(x[k]) < NOT_A_READING else 0.0
        count += abs(x[k]) < NOT_A_READING
    mean = total / max(count, 1)
    for k in range(len(x)):
        x[k] = x[k] - mean if abs(x[k]) < NOT_A_READING else 0.0
        squares += x[k] * x[k]
    return np.sqrt(squares)


@inner
def _from_dots(windows: Windows, dots: Floats, example: _Example, m: int, normalize: int, out: Floats) -> None:
    for i in range(len(out)):
        squares, cov = windows.norm[i] ** 2, dots[i]
        if normalize == SHAPE:
            squares, cov = m, cov * np.sqrt(m) / windows.norm[i]
        elif normalize == RAW:
            squares += m * ((windows.samples[i] - example.first) + (windows.mean_offset[i] - example.mean_offset)) ** 2
        least = (squares + example.squares) * (1 - _SQUARES_ERROR) - 2 * cov
        out[i] = np.inf if windows.status[i] != OK else least if least > 0 else 0.0


@unreordered
def _less(sample: float, first: float, offset: float) -> float:
    return (sample - first) - offset


@reduction
def _measure(samples: Floats, starts: NDArray[np.int64], example: Floats, normalize: int, out: Floats) -> None:
    m, least = len(example), 0.0
    for value in example:
        least += _ROUNDING * value * value
    for at in range(len(starts)):
        x, first, offset, scale, squares = samples[starts[at] :], 0.0, 0.0, 1.0, 0.0
        if normalize != RAW:
            first = x[0]
            for k in range(m):
                offset += _less(x[k], first, 0.0)
            offset /= m
        if normalize == SHAPE:
            for k in range(m):
                squares += _less(x[k], first, offset) ** 2
            scale, squares = np.sqrt(m / squares), 0.0
        for k in range(m):
            squares += (_less(x[k], first, offset) * scale - example[k]) ** 2
        out[at] = squares if normalize == RAW or squares > least else 0.0
