"""The sweep as a filter: the centred recurrence along every diagonal, in float64, queues the strips that may matter.

A block of threads takes a band of diagonals through one *leg* of the rows. A thread has several neighbouring
diagonals, so that each column is loaded once for all of them, and a pair costs four multiply-adds.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from daskmds.profile import windows
from daskmds.profile.gpu.runtime import (
    IS_SIMULATED,
    Array,
    device_function,
    kernel,
    launch_blocks,
    ported,
    slide_minimum,
    viewed,
    xp,
)
from daskmds.profile.gpu.sides import PAD, Uploaded
from daskmds.profile.gpu.strips import Entries, Queue, enqueue
from daskmds.profile.windows import Windows

_EACH = 7  # diagonals of a thread. Odd, so that neighbouring threads read different banks of shared memory
_THREADS = 2 if IS_SIMULATED else 128
BAND = _EACH * _THREADS
_CHUNK = 32 * _EACH  # rows that are in shared memory at a time
_WIDE = _CHUNK + BAND  # columns, likewise; fewer than PAD
_STEP_ERROR = 2.0**-47  # of a step or a term, relative to the largest norms on the way
_MOST_ERROR = 1e290  # beyond which the sums may overflow
_DF, _DG, _NORM, _THRESHOLD = range(4)
_step_terms = ported(windows.step_terms)


class _Side(NamedTuple):
    filled: Windows
    max_norm: Array  # the largest norm that a leg meets from each of those windows on
    min_score: Array
    inverse: Array


class _Patch(NamedTuple):
    top: int
    bottom: int
    lowest: int  # shift
    end: int


def strip_and_leg(m: int) -> tuple[int, int]:
    """In rows. Each starts with m terms of a direct sum, which it must be long enough to pay for."""
    strip = _EACH * max(m // (3 * _EACH), 8)
    return strip, strip * max(min(16 * m, 8192) // strip, 1 if m > _CHUNK else 8)


class Sweep:
    def __init__(self, rows: Uploaded, columns: Uploaded, m: int) -> None:
        self.m, (self.strip, self.leg) = m, strip_and_leg(m)
        self._rows, self._columns = self._side(rows), self._side(columns)

    def _side(self, own: Uploaded) -> _Side:
        norm, reach = own.filled.norm, self.leg + _EACH
        negated = xp.concatenate([xp.where(norm < np.inf, -norm, -np.inf), xp.zeros(reach - 1)])
        return viewed(_Side(own.filled, -slide_minimum(negated, reach), own.side.min_score, own.side.inverse))

    def scan(self, rows: range, shifts: range, strips: Queue) -> None:
        """Add the strips of these rows and diagonals that may matter to the queue."""
        blocks = -(-len(shifts) // BAND), -(-len(rows) // self.leg)
        patch = _Patch(rows.start, rows.stop, shifts.start, shifts.stop)
        launch_blocks(
            _sweep, blocks, _THREADS, self._rows, self._columns, self.m, self.strip, self.leg, patch, strips.entries
        )


@device_function
def _load(side: _Side, m: int, first: int, out: Array) -> None:
    """For each window from the first on: the step to the next, and its norm and threshold, or inf if it is invalid."""
    for k in range(cuda.threadIdx.x, out.shape[1], _THREADS):
        i = first + k
        out[_DF, k], out[_DG, k] = _step_terms(side.filled, np.uint64(PAD + i + 1), np.uint64(m))
        if 0 <= i < len(side.inverse) and side.inverse[i]:
            norm = side.filled.norm[PAD + i]
            out[_NORM, k], out[_THRESHOLD, k] = norm, side.min_score[i] * norm
        else:
            out[_NORM, k], out[_THRESHOLD, k] = np.inf, np.inf


@device_function
def _start(rows: Windows, i: int, columns: Windows, j: int, m: int, cov: Array) -> None:
    """Add the covariances of window i with the windows from j on. The row is centred, so they may share one mean."""
    x, y, near = rows.samples[i:], columns.samples[j:], cuda.local.array(_EACH, np.float64)
    x_first, x_offset, y_first, y_offset = x[0], rows.mean_offset[i], y[0], columns.mean_offset[j]
    for d in range(1, _EACH):
        near[d] = (y[d - 1] - y_first) - y_offset
    for t in range(m):
        for d in range(_EACH - 1):
            near[d] = near[d + 1]
        near[_EACH - 1] = (y[np.uint64(t + _EACH - 1)] - y_first) - y_offset
        centred = (x[np.uint64(t)] - x_first) - x_offset
        for d in range(_EACH):
            cov[d] += centred * near[d]


@device_function
def _sign(value: float) -> np.int32:
    """Negative if the value is. It takes no arithmetic, as a comparison would."""
    return np.int32(np.float64(value).view(np.int64) >> 32)


@device_function
def _step(rows: Array, i: int, columns: Array, j: int, near: Array, cov: Array, signs: Array) -> None:
    """Test row i against the columns up to j, of which `near` holds those before, and go on to the next row."""
    for field in range(4):
        for d in range(_EACH - 1):
            near[field, d] = near[field, d + 1]
        near[field, _EACH - 1] = columns[field, j]
    df, dg, norm, threshold = rows[_DF, i], rows[_DG, i], rows[_NORM, i], rows[_THRESHOLD, i]
    for d in range(_EACH):
        signs[d] &= _sign(cov[d] - threshold * near[_NORM, d]) & _sign(cov[d] - norm * near[_THRESHOLD, d])
        cov[d] = (cov[d] + df * near[_DG, d]) + dg * near[_DF, d]


def _unrolled(count: int) -> Any:
    """So many steps. Only when _EACH of them are written out does `near` rotate without moving a register."""
    earlier, last = _unrolled(count - 1) if count > 2 else _step, count - 1

    @device_function
    def steps(rows: Array, i: int, columns: Array, j: int, near: Array, cov: Array, signs: Array) -> None:
        earlier(rows, i, columns, j, near, cov, signs)
        _step(rows, i + last, columns, j + last, near, cov, signs)

    return steps


_steps = _unrolled(_EACH)


@kernel
def _sweep(rows: _Side, columns: _Side, m: int, strip: int, leg: int, patch: _Patch, out: Entries) -> None:
    top, bottom, lowest, end = patch
    shared_rows = cuda.shared.array((4, _CHUNK), np.float64)
    shared_columns = cuda.shared.array((4, _WIDE), np.float64)
    near, cov = cuda.local.array((4, _EACH), np.float64), cuda.local.array(_EACH, np.float64)
    signs = cuda.local.array(_EACH, np.int32)
    band, own = lowest + cuda.blockIdx.x * BAND, cuda.threadIdx.x * _EACH
    start, stop = top + cuda.blockIdx.y * leg, min(top + (cuda.blockIdx.y + 1) * leg, bottom)
    start, stop, shift = max(start, 1 - band - BAND), min(stop, len(columns.inverse) - band), band + own
    if start >= stop or band >= end:
        return
    error = (leg + m) * _STEP_ERROR * rows.max_norm[PAD + start] * columns.max_norm[PAD + start + shift]
    unflagged = -1 if error < _MOST_ERROR else 0
    for d in range(_EACH):
        cov[d], signs[d] = error, unflagged
    _start(rows.filled, PAD + start, columns.filled, PAD + start + shift, m, cov)
    strip_start = start
    for row in range(start, stop, _CHUNK):
        cuda.syncthreads()
        _load(rows, m, row, shared_rows)
        _load(columns, m, row + band, shared_columns)
        cuda.syncthreads()
        for field in range(4):
            for d in range(1, _EACH):
                near[field, d] = shared_columns[field, np.uint32(own + d - 1)]
        for i in range(0, min(_CHUNK, stop - row), _EACH):
            _steps(shared_rows, np.uint32(i), shared_columns, np.uint32(own + i + _EACH - 1), near, cov, signs)
            if row + i + _EACH >= min(strip_start + strip, stop):
                for d in range(_EACH):
                    if signs[d] >= 0 and shift + d < end:
                        enqueue(out, strip_start, shift + d)
                    signs[d] = unflagged
                strip_start += strip
