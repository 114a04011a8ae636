"""The CPU's `replay` on the GPU. A thread takes a *strip*: some successive rows, along one diagonal.

Where the running sum leaves a pair's grade in doubt, the CPU computes it directly at once. Here a whole warp would wait
for that, mostly for pairs that are soon beaten. So they take the worse grade for now, and are settled together if they
still matter.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda

from daskmds.profile import matches, replay, windows
from daskmds.profile.gpu.runtime import Array, device_function, downloaded, kernel, ported, power_of_two, viewed, xp
from daskmds.profile.replay import Side

_SCATTER_SAMPLE = 2**14
_TERMS = 128  # that are summed from 0, which keeps the rounding within the CPU's


class Entries(NamedTuple):
    """A queue, as kernels see it."""

    places: Array  # a row, and how much further on its column is
    count: Array  # of one element; it goes on counting when there is no room


class Queue:
    def __init__(self, most: int) -> None:
        """`most` is the room that those who fill it should ask for at most."""
        self.most, self.room = most, 0

    def clear(self, room: int) -> None:
        """Empty it, with at least this much room."""
        if room > self.room:
            self.room = power_of_two(room)
            self._own = Entries(xp.empty((self.room, 2), np.int32), xp.empty(1, np.int64))
            self.entries = viewed(self._own)
        self._own.count.fill(0)

    def __len__(self) -> int:
        return int(self._own.count[0])

    def scatter(self) -> float:
        """The share of strips that do not lie beside the one before, and so share no loads with it."""
        shifts = downloaded(self._own.places[: min(len(self), _SCATTER_SAMPLE)])[:, 1]
        return float((np.diff(shifts, prepend=0) != 1).sum()) / max(len(shifts), 1)


class Doubts(NamedTuple):
    pairs: Entries
    most_correlation: Array
    may_drop: bool  # those that find no room, which are otherwise computed at once


class _Sums(NamedTuple):
    """As `replay.Sums`, of one diagonal."""

    row: Array
    cov: Array
    magnitude: Array
    least_scale: Array
    doubts: Doubts


@device_function
def enqueue(queue: Entries, row: int, shift: int) -> int:
    """Return its place, which is past the end if there was no room."""
    at = cuda.atomic.add(queue.count, 0, 1)
    if at < len(queue.places):
        queue.places[at, 0], queue.places[at, 1] = row, shift
    return at


@device_function
def _put_off(sums: _Sums, row: int, shift: int, most_correlation: float) -> bool:
    at = enqueue(sums.doubts.pairs, row, shift)
    if at >= len(sums.doubts.most_correlation):
        return sums.doubts.may_drop
    sums.doubts.most_correlation[at] = most_correlation
    return True


@device_function
def _set_key(keys: Array, i: int, key: int) -> None:
    cuda.atomic.min(keys, i, key)


@device_function
def _centred_dot(x: Array, x_mean: float, y: Array, y_mean: float) -> float:
    total, k = 0.0, 0
    while k < len(x):  # on a GPU, counting a `range` takes longer than this loop's work
        part, stop = 0.0, min(k + _TERMS, len(x))
        while k < stop:
            part += (x[np.uint64(k)] - x_mean) * (y[np.uint64(k)] - y_mean)
            k += 1
        total += part
    return total


_OWN = {replay.put_off: _put_off, replay.set_key: _set_key, windows.centred_dot: _centred_dot}
_replay, _record = ported(replay.replay, _OWN), ported(replay.record, _OWN)
_covariance = ported(windows.covariance, _OWN)
_grade_of = ported(matches.grade_of)


@kernel
def follow(rows: Side, columns: Side, m: int, length: int, strips: Entries, doubts: Doubts) -> None:
    sums = _Sums(
        cuda.local.array(1, np.int64),
        cuda.local.array(1, np.float64),
        cuda.local.array(1, np.float64),
        cuda.local.array(1, np.float64),
        doubts,
    )
    for at in range(cuda.grid(1), strips.count[0], cuda.gridsize(1)):
        row, shift = np.int64(strips.places[at, 0]), np.int64(strips.places[at, 1])
        sums.row[0] = -m
        stop = min(row + length, len(rows.keys), len(columns.keys) - shift)
        _replay(rows, columns, m, max(row, -shift), stop, shift, sums, 0)


@kernel
def settle(rows: Side, columns: Side, m: int, doubts: Doubts) -> None:
    for at in range(cuda.grid(1), min(doubts.pairs.count[0], len(doubts.most_correlation)), cuda.gridsize(1)):
        i = np.int64(doubts.pairs.places[at, 0])
        j = i + doubts.pairs.places[at, 1]
        if doubts.most_correlation[at] >= min(rows.min_score[i], columns.min_score[j]):
            cov = _covariance(rows.windows, i, columns.windows, j, m)
            grade = _grade_of(cov * (rows.inverse[i] * columns.inverse[j]))
            _record(rows, i, columns, j, grade, columns.first + j - rows.first - i)
