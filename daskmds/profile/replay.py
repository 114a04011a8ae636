"""Part of one diagonal in float64. It alone records matches, so the filters before it only save work."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.jit import either, inlined, inner
from daskmds.profile import euclidean
from daskmds.profile.euclidean import Running, Units
from daskmds.profile.matches import Keys, grade_of, key_of, min_correlation_of
from daskmds.profile.windows import OK, Floats, Windows, covariance, step_terms

Index = int | np.uint64

_STEP_ERROR = 2.0**-51  # of a float64 step, relative to its terms
_DIRECT_ERROR = 2.0**-39  # of a correlation computed directly, even once the norms have shrunk by this factor:
_MOST_SHRINKAGE = 16
RUNNING = len(Running._fields)


class Block(NamedTuple):
    first: int  # the series' index of samples[0]
    samples: Floats
    keys: Keys  # the best matches known so far, one a window

    @property
    def starts(self) -> range:
        return range(self.first, self.first + len(self.keys))


class Side(NamedTuple):
    """The rows or the columns of a tile, by window."""

    first: int
    windows: Windows
    df: Floats
    dg: Floats
    inverse: Floats  # 1 / norm, or the tile's unit if sizes count; 0 if the window takes no part
    min_score: Floats  # the least that can still matter: a correlation, or as in `euclidean.py`
    keys: Keys
    sizes: Any  # Units, or None if windows are z-normalised


class Sums(NamedTuple):
    """Where each of some diagonals was left."""

    row: NDArray[np.int64]
    cov: Floats
    magnitude: Floats  # summed over the terms since `cov` was computed directly; it bounds their rounding
    least_scale: Floats  # since then, of the product of the inverse norms
    running: Floats  # in place of those three, if sizes count

    @classmethod
    def of(cls, diagonals: int) -> "Sums":
        return cls._make([np.empty(diagonals, np.int64), *np.zeros((3, diagonals)), np.zeros(diagonals * RUNNING)])


def side_of(block: Block, windows: Windows, other: Block, m: int, sizes: Units | None) -> Side:
    df, dg, inverse, min_score = np.zeros((4, len(block.keys)))
    # A copy, since under threads the driver may still be merging into them.
    side = Side(block.first, windows, df, dg, inverse, min_score, block.keys.copy(), sizes)
    _fill(side, m, sizes.unit if sizes else 0.0)
    set_min_scores(side, other.starts.start, other.starts.stop, 0)
    return side


@inlined
def _min_correlation(side: Side, key: int, nearest: int) -> float:
    return min_correlation_of(key, nearest)


@inlined
def _min_euclidean(side: Side, key: int, nearest: int) -> float:
    return euclidean.min_score_of(key, nearest)


_min_score = either(_min_correlation, _min_euclidean)


@inner
def set_min_scores(side: Side, other_start: int, other_stop: int, least_offset: int) -> None:
    """Against those windows of another block that are at least so far away."""
    for i in range(len(side.keys)):
        side.min_score[i] = min_score_against(side, i, other_start, other_stop, least_offset)


@inlined
def min_score_against(side: Side, i: int, other_start: int, other_stop: int, least_offset: int) -> float:
    nearest = max(other_start - side.first - i, side.first + i - other_stop + 1, least_offset)
    return _min_score(side, side.keys[i], nearest) if side.inverse[i] else np.inf


@inner
def _fill(side: Side, m: int, unit: float) -> None:
    for i in range(len(side.keys)):
        if side.windows.status[i] == OK:
            side.inverse[i] = unit if unit else 1.0 / side.windows.norm[i]
            if i and side.windows.status[i - 1] == OK:
                side.df[i], side.dg[i] = step_terms(side.windows, i, m)


@inlined
def put_off(sums: Sums, row: int, shift: int, most_correlation: float) -> bool:
    """Whether a pair whose grade is in doubt will be computed later. The GPU replaces this, and `set_key`."""
    return False


@inlined
def set_key(keys: Keys, i: Index, key: int) -> None:
    keys[i] = key


@inlined
def _improve(side: Side, i: Index, key: int) -> int:
    if key >= side.keys[i]:
        return 0
    set_key(side.keys, i, key)
    side.min_score[i] = _min_score(side, key, 0)
    return 1


@inlined
def record(rows: Side, i: Index, columns: Side, j: Index, grade: int, offset: int) -> int:
    """Return the keys that this pair improved."""
    return _improve(rows, i, key_of(grade, offset)) + _improve(columns, j, key_of(grade, -offset))


@inlined
def _by_correlation(rows: Side, columns: Side, m: int, start: int, stop: int, shift: int, sums: Sums, lane: int) -> int:
    """Match these rows with the columns `shift` further on. Return the keys improved, or -1 if no pair came close."""
    offset = columns.first - rows.first + shift
    is_running = start - sums.row[lane] <= 1 + m // 16
    cov, magnitude, least_scale, raised = sums.cov[lane], sums.magnitude[lane], sums.least_scale[lane], -1
    for row in range(sums.row[lane] + 1 if is_running else start, stop):
        i, j = np.uint64(row), np.uint64(row + shift)  # unsigned: no wrap-around test per access
        scale = rows.inverse[i] * columns.inverse[j]
        if scale == 0:
            is_running = False
            continue
        if is_running and scale < _MOST_SHRINKAGE * least_scale:
            one, other = rows.df[i] * columns.dg[j], rows.dg[i] * columns.df[j]
            cov += one + other
            magnitude += abs(cov) + abs(one) + abs(other)
            least_scale = min(least_scale, scale)
        else:
            cov = covariance(rows.windows, row, columns.windows, row + shift, m)
            magnitude, least_scale, is_running = 0.0, scale, True
        correlation, error_bound = cov * scale, magnitude * scale * _STEP_ERROR + _DIRECT_ERROR
        if correlation + error_bound < min(rows.min_score[i], columns.min_score[j]):
            continue
        raised, grade = max(raised, 0), grade_of(correlation + error_bound)
        if grade != grade_of(correlation - error_bound):
            if put_off(sums, row, shift, correlation + error_bound):
                grade = grade_of(correlation - error_bound)
            else:
                cov, magnitude = covariance(rows.windows, row, columns.windows, row + shift, m), 0.0
                grade = grade_of(cov * scale)
        raised += record(rows, i, columns, j, grade, offset)
    sums.row[lane] = stop - 1 if is_running else -m
    sums.cov[lane], sums.magnitude[lane], sums.least_scale[lane] = cov, magnitude, least_scale
    return raised


@inlined
def _by_distance(rows: Side, columns: Side, m: int, start: int, stop: int, shift: int, sums: Sums, lane: int) -> int:
    """Likewise. It sums the samples' differences, since the covariance would cancel where windows are alike."""
    offset, is_centred = columns.first - rows.first + shift, rows.sizes.is_centred
    is_running, kept, raised = start - sums.row[lane] <= 1 + m // 16, sums.running[lane * RUNNING :], -1
    running = Running(kept[0], kept[1], kept[2], kept[3], kept[4], kept[5], kept[6])
    for row in range(sums.row[lane] + 1 if is_running else start, stop):
        i, j = np.uint64(row), np.uint64(row + shift)
        if not (rows.inverse[i] and columns.inverse[j]):
            is_running = False
            continue
        norm = min(rows.windows.norm[i], columns.windows.norm[j])
        low = high = 0.0
        if is_running:
            running = euclidean.advanced(running, rows.windows, row, columns.windows, row + shift, m)
            low, high = euclidean.squares_between(running, m, is_centred, norm)
        least = min(rows.min_score[i], columns.min_score[j])
        if not is_running or (-low / 2 >= least and euclidean.grade_of(low) != euclidean.grade_of(high)):
            running, is_running = euclidean.begun(rows.windows, row, columns.windows, row + shift, m, is_centred), True
            low = euclidean.squares_between(running, m, is_centred, norm)[0]
        if -low / 2 >= least:
            raised = max(raised, 0) + record(rows, i, columns, j, euclidean.grade_of(low), offset)
    sums.row[lane] = stop - 1 if is_running else -m
    for field in range(RUNNING):
        kept[field] = running[field]
    return raised


replay = either(_by_correlation, _by_distance)
