"""The core bound as a filter: cuFFT correlates the cores, and a kernel queues the strips that may matter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import cuda

from daskmds.profile.bound import transform_error
from daskmds.profile.gpu import stretches
from daskmds.profile.gpu.runtime import (
    Array,
    columns_of_thread,
    device_function,
    fft,
    kernel,
    launch_by_row,
    power_of_two,
    viewed,
    xp,
)
from daskmds.profile.gpu.sides import Uploaded
from daskmds.profile.gpu.stretches import GROUP, Bounds
from daskmds.profile.gpu.strips import Entries, Queue, enqueue

_CORES = 2 * GROUP  # of a group


class Visits(NamedTuple):
    """Each is a group of row cores against a stretch of the columns."""

    group: Array
    stretch: Array


class _Test(NamedTuple):
    height: int
    each: int  # cores in a stretch
    error: np.float32
    rows: Bounds
    columns: Bounds


class Cores:
    def __init__(self, rows: Uploaded, columns: Uploaded, m: int, height: int) -> None:
        self.rows, self.columns, self.height = rows.side, columns.side, height
        self.down, self.across = stretches.of_rows(rows, m, height), stretches.of_columns(columns, m, height)
        self._spectra = viewed(self.down.spectra), viewed(self.across.spectra)
        self.size = stretches.transform_size(m)
        self.visit_size = GROUP * self.size  # in numbers transformed
        self.visit_strips = _CORES * self.across.spacing
        self.set_bounds()

    def set_bounds(self) -> None:
        down, across = stretches.bounds_of(self.down, self.rows), stretches.bounds_of(self.across, self.columns)
        error = np.float32(transform_error(self.size))
        self._test = viewed(_Test(self.height, self.across.spacing, error, down, across))

    def visits(self, shifts: range, room: int, is_sample: bool = False) -> Iterator[Visits]:
        """Those that these diagonals need, in batches with room for so many strips. A sample is one, spread evenly."""
        most = max(room // (2 * self.visit_size), 1)
        row = np.arange(0, len(self.rows.keys), _CORES * self.height)
        first = np.maximum((row + self.height - 1 + shifts.start) // self.across.spacing, 0)
        last = (row + _CORES * self.height - 2 + shifts.stop) // self.across.spacing
        stop = np.minimum(last + 1, len(self.across.unit))
        ends = np.maximum(stop - first, 0).cumsum()
        step = max(-(-ends[-1] // most), 1) if is_sample else 1
        for start in range(0, ends[-1], most * step):
            numbers = np.arange(start, min(start + most * step, ends[-1]), step)
            group = ends.searchsorted(numbers, "right")
            yield Visits(xp.asarray(group), xp.asarray(stop[group] - ends[group] + numbers))

    def scan(self, visits: Visits, shifts: range, strips: Queue) -> None:
        """Fill the queue with the strips of these visits that may matter."""
        count, size, visits = len(visits.group), self.size, viewed(visits)
        z = xp.empty((power_of_two(count), GROUP, size), np.complex64)
        launch_by_row(_multiply, count, size, visits, *self._spectra, z)
        z = fft.ifft(z, norm="forward", overwrite_x=True)
        strips.clear(count * self.visit_strips)
        launch_by_row(_scan, count, size, visits, self._test, shifts.start, shifts.stop, z, strips.entries)


@kernel
def _multiply(visits: Visits, rows: Array, columns: Array, out: Array) -> None:
    visit, (k, step), products = cuda.blockIdx.x, columns_of_thread(), cuda.local.array(GROUP, np.complex64)
    while visit < len(visits.group) and k < out.shape[2]:
        first, at = np.uint64(visits.group[visit] * GROUP), np.uint64(k)
        column = columns[np.uint64(visits.stretch[visit]), at]
        for pair in range(GROUP):  # all the loads before any store, so that they overlap
            products[pair] = rows[first + np.uint64(pair), at] * column
        for pair in range(GROUP):
            out[visit, pair, at] = products[pair]
        k += step


@device_function
def _may_matter(cov: float, rows: Bounds, a: int, column: Bounds) -> bool:
    """`column` holds the numbers of one core."""
    rho = cov * rows.scale[a] * column.scale
    if not rho >= min(rows.min_rho[a], column.min_rho):
        return False
    rho = min(max(rho, np.float32(0)), np.float32(1))
    upper = rho * (rows.max_cos[a] * column.max_cos) + rows.max_sin[a] * column.max_sin
    return upper >= min(rows.min_threshold[a], column.min_threshold)


@kernel
def _scan(visits: Visits, test: _Test, lowest: int, end: int, z: Array, strips: Entries) -> None:
    """z holds two row cores' covariances with a stretch's cores, as its real and imaginary part."""
    visit, (k, step), covariances = cuda.blockIdx.x, columns_of_thread(), cuda.local.array(_CORES, np.float32)
    while visit < len(visits.group) and k < test.each:
        first, core = visits.group[visit] * _CORES, visits.stretch[visit] * test.each + k
        for pair in range(GROUP):
            both = z[visit, pair, np.uint64(k)]
            covariances[2 * pair], covariances[2 * pair + 1] = both.real + test.error, both.imag + test.error
        b, own = np.uint64(core), test.columns
        column = Bounds(own.scale[b], own.max_cos[b], own.max_sin[b], own.min_rho[b], own.min_threshold[b])
        passed = 0
        for a in range(_CORES):
            if _may_matter(covariances[a], test.rows, np.uint64(first + a), column):
                passed |= 1 << a
        row = first * test.height
        while passed:
            if passed & 1 and lowest <= core - (row + test.height - 1) < end:
                enqueue(strips, row, core - (row + test.height - 1))
            passed, row = passed >> 1, row + test.height
        k += step
