"""The core bound as a filter: cuFFT correlates the cores, and a kernel queues the strips that may matter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import cuda

from daskmds.profile.bound import transform_error
from daskmds.profile.gpu import stretches
from daskmds.profile.gpu.runtime import Array, device, fft, kernel, launch_by_row, viewed, xp
from daskmds.profile.gpu.stretches import Bounds, batch_for
from daskmds.profile.gpu.strips import Queue, enqueue
from daskmds.profile.replay import Side


class Visits(NamedTuple):
    """Each is a pair of row cores against a stretch of the columns."""

    pair: Array
    stretch: Array


class _Test(NamedTuple):
    height: int
    each: int  # cores in a stretch
    error: np.float32
    rows: Bounds
    columns: Bounds


class Cores:
    """A tile's cores of one height. A diagonal is named by its *shift*: column less row, within the tile."""

    def __init__(self, rows: Side, columns: Side, m: int, height: int) -> None:
        self.rows, self.columns, self.height = rows, columns, height
        self.down, self.across = stretches.of_rows(rows, m, height), stretches.of_columns(columns, m, height)
        self.size = self.across.spectra.shape[1]
        self.set_bounds()

    def set_bounds(self) -> None:
        down, across = stretches.bounds_of(self.down, self.rows), stretches.bounds_of(self.across, self.columns)
        self._is_valid = xp.isfinite(down.scale).reshape(-1, 2).any(1)
        error = np.float32(transform_error(self.size))
        self._test = viewed(_Test(self.height, self.across.spacing, error, down, across))

    def visits(self, shifts: range, most: int, is_sample: bool = False) -> Iterator[tuple[Visits, int]]:
        """Those that these diagonals need, so many at a time, with their number in all. A sample is spread evenly."""
        core = (2 * xp.arange(len(self._is_valid)) + 1) * self.height - 1
        first = xp.maximum((core + shifts.start) // self.across.spacing, 0)
        stop = xp.minimum((core + self.height + shifts.stop - 1) // self.across.spacing + 1, len(self.across.unit))
        ends = (xp.maximum(stop - first, 0) * self._is_valid).cumsum()
        total, behind = int(ends[-1]), stop - ends
        step = max(-(-total // most), 1) if is_sample else 1
        for start in range(0, total, most * step):
            numbers = xp.arange(start, min(start + most * step, total), step)
            pair = xp.searchsorted(ends, numbers, "right")
            yield Visits(pair, behind[pair] + numbers), total

    def scan(self, visits: Visits, shifts: range, strips: Queue) -> None:
        """Fill the queue, which must have room for all the strips of these visits."""
        count, visits = len(visits.pair), viewed(visits)
        z = xp.empty((batch_for(count), self.size), np.complex64)
        launch_by_row(_multiply, count, self.size, visits, self.down.spectra, self.across.spectra, z)
        z = fft.ifft(z, norm="forward", overwrite_x=True)
        strips.count.fill(0)
        launch_by_row(_scan, count, self.size, visits, self._test, shifts.start, shifts.stop, z, strips)


@kernel
def _multiply(visits: Visits, rows: Array, columns: Array, out: Array) -> None:
    visit, k = cuda.grid(2)
    if visit < len(visits.pair):
        one, other, product = rows[visits.pair[visit]], columns[visits.stretch[visit]], out[visit]
        while k < len(product):
            product[np.uint64(k)] = one[np.uint64(k)] * other[np.uint64(k)]
            k += cuda.gridsize(2)[1]


@device
def _may_matter(test: _Test, a: int, b: int, cov: float) -> bool:
    rows, columns = test.rows, test.columns
    rho = (cov + test.error) * rows.scale[a] * columns.scale[b]
    if not (rho >= rows.min_rho[a] or rho >= columns.min_rho[b]):
        return False
    rho = min(max(rho, np.float32(0)), np.float32(1))
    upper = rho * (rows.max_cos[a] * columns.max_cos[b]) + rows.max_sin[a] * columns.max_sin[b]
    return upper >= rows.min_threshold[a] or upper >= columns.min_threshold[b]


@kernel
def _scan(visits: Visits, test: _Test, lowest: int, stop: int, z: Array, strips: Queue) -> None:
    """z holds two row cores' covariances with a stretch's cores, as its real and imaginary part."""
    visit, k = cuda.grid(2)
    if visit < len(visits.pair):
        pair, first, covariances = visits.pair[visit], visits.stretch[visit] * test.each, z[visit]
        while k < test.each:
            both = covariances[np.uint64(k)]
            for half in range(2):
                a = 2 * pair + half
                if _may_matter(test, np.uint64(a), np.uint64(first + k), both.imag if half else both.real):
                    shift = first + k - ((a + 1) * test.height - 1)
                    if lowest <= shift < stop:
                        enqueue(strips, a * test.height, shift)
            k += cuda.gridsize(2)[1]
