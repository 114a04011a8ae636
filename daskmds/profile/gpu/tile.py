"""One tile on the GPU, in rounds of ever more diagonals. Each starts from the matches that the rounds before it found.

A round meets every row and column, so the first ones give the thresholds that the CPU gets from seeds. Before each,
a sample of the pairs left chooses the cores' height, or that all strips be followed.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import cuda

from daskmds.profile import replay
from daskmds.profile.gpu import strips
from daskmds.profile.gpu.cores import Cores
from daskmds.profile.gpu.runtime import IS_SIMULATED, kernel, launch, ported, viewed, xp
from daskmds.profile.gpu.stretches import transform_size
from daskmds.profile.gpu.strips import Doubts, Queue
from daskmds.profile.kernel import Rules, sides
from daskmds.profile.matches import Keys
from daskmds.profile.replay import Block, Side

# Costs on an H100, in seconds. They affect speed only.
_PER_TRANSFORMED, _PER_STEP, _PER_TERM = 14e-12, 2.5e-12, 0.5e-12
_SCATTERED = 2.0
_LEAST_ROUND = 0.01
_WIDENING = 3
_GROWTH, _SETTLED, _TRIES = 2.2, 1.3, 3
_TALLEST, _FIRST_TRIED, _SHORTEST = 3, 8, 32  # the window, divided by these
_LEAST_STRIP = 256
_BATCH, _SAMPLE, _DOUBTS = 2**27, 2**25, 2**24

# Tiles take turns, while Dask's other threads describe the next ones' windows. CuPy keeps its plans by thread.
_GPU = ThreadPoolExecutor(1)
_min_correlation_against = ported(replay.min_correlation_against)


def compute_tile(rows: Block, columns: Block, rules: Rules) -> tuple[Keys, Keys]:
    """As `kernel.compute_tile`."""
    down, across = sides(rows, columns, rules)

    def turn() -> tuple[Keys, Keys]:
        # The blocks' own keys, into which the driver may have merged other tiles while this one waited.
        here = _uploaded(down._replace(keys=rows.keys))
        there = here if down is across else _uploaded(across._replace(keys=columns.keys))
        Tile(here, there, rules).search()
        return (here.keys, there.keys) if IS_SIMULATED else (here.keys.get(), there.keys.get())

    return _GPU.submit(turn).result()


def _uploaded(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*map(_uploaded, value))
    return xp.array(value) if isinstance(value, np.ndarray) else value


@kernel
def _set_min_correlations(side: Side, other_start: int, other_stop: int, least_offset: int) -> None:
    for i in range(cuda.grid(1), len(side.keys), cuda.gridsize(1)):
        side.min_correlation[i] = _min_correlation_against(side, i, other_start, other_stop, least_offset)


@kernel
def _every_strip(first: int, height: int, lowest: int, width: int, queue: Queue) -> None:
    for at in range(cuda.grid(1), queue.count[0], cuda.gridsize(1)):
        queue.entries[at, 0], queue.entries[at, 1] = first + at // width * height, lowest + at % width


class Tile:
    def __init__(self, rows: Side, columns: Side, rules: Rules) -> None:
        self.rows, self.columns, self.m = rows, columns, rules.window
        self.views = viewed(rows), viewed(columns)
        self.height, self.width = len(rows.keys), len(columns.keys)
        self.lowest = max(1 - self.height, rules.exclusion + 1 - (columns.first - rows.first))
        self.doubts = Doubts.of(min(_DOUBTS, self.height * self.width))
        self.cores: Cores | None = None

    def search(self) -> None:
        # Shifts are taken modulo the longer side: the diagonals at one corner go with those that miss it.
        period, shorter = max(self.height, self.width), min(self.height, self.width)
        start = done = max(self.lowest, 0)
        while done < period:
            self._set_min_correlations(done if self.lowest >= 0 else self.lowest)
            is_long = shorter * (period - done) * self._cost_of_all() > _LEAST_ROUND
            cores, cost = self._choose(self._shifts(done, period)) if done > start and is_long else (None, None)
            cost = cost or self._cost_of_all()
            stop = done + max(_WIDENING * (done - start), int(_LEAST_ROUND / cost / shorter), 1)
            stop = period if period - stop < (stop - done) // 2 else stop
            self.doubts.pairs.count.fill(0)
            for shifts in self._shifts(done, stop):
                self._follow_some(cores, shifts) if cores else self._follow_all(shifts)
            launch(strips.settle, *self.views, self.m, self.doubts)
            done = stop

    def _shifts(self, start: int, stop: int) -> list[range]:
        period = max(self.height, self.width)
        both = range(start, min(stop, self.width)), range(max(start - period, self.lowest), stop - period)
        return [shifts for shifts in both if shifts]

    def _set_min_correlations(self, least_shift: int) -> None:
        least_offset = self.columns.first - self.rows.first + least_shift
        for side, other in self.views, self.views[::-1]:
            launch(_set_min_correlations, side, other.first, other.first + len(other.keys), least_offset)

    def _cost_of_strip(self, height: int) -> float:
        return height * _PER_STEP + self.m * _PER_TERM

    def _cost_of_all(self) -> float:
        height = max(self.m, _LEAST_STRIP)
        return self._cost_of_strip(height) / height

    def _choose(self, left: list[range]) -> tuple[Cores | None, float | None]:
        """The cores that cost least for each pair, and that cost."""
        least, most = max(self.m // _SHORTEST, 2), self.m // _TALLEST
        if least > most:
            return None, None
        height = self.cores.height if self.cores else max(self.m // _FIRST_TRIED, least)
        for _ in range(_TRIES):
            if self.cores and self.cores.height == height:
                self.cores.set_bounds()
            else:
                self.cores = None
                self.cores = Cores(self.rows, self.columns, self.m, height)
            transforms, following = self._sample(self.cores, max(left, key=len))
            ratio = (transforms / (_GROWTH * max(following, 1e-30))) ** (1 / (_GROWTH + 1))
            better = int(np.clip(round(height * np.clip(ratio, 1 / 3, 2)), least, most))
            if 1 / _SETTLED < better / height < _SETTLED:
                break
            height = better
        cost = transforms + following
        return (self.cores, cost) if cost < self._cost_of_all() else (None, None)

    def _sample(self, cores: Cores, shifts: range) -> tuple[float, float]:
        """What the transforms and the strips would cost for each pair."""
        pairs, followed = 2 * cores.height * cores.across.spacing, 0.0
        for visits, _ in cores.visits(shifts, max(_SAMPLE // cores.size, 1), is_sample=True):
            queue = Queue.of(2 * len(visits.pair) * cores.size)
            cores.scan(visits, shifts, queue)
            followed = int(queue.count[0]) / len(visits.pair)
        return cores.size * _PER_TRANSFORMED / pairs, followed * _SCATTERED * self._cost_of_strip(cores.height) / pairs

    def _follow_some(self, cores: Cores, shifts: range) -> None:
        most = max(_BATCH // transform_size(self.m), 1)
        for visits, total in cores.visits(shifts, most):
            queue = Queue.of(2 * min(most, total) * cores.size)
            cores.scan(visits, shifts, queue)
            launch(strips.follow, *self.views, self.m, cores.height, queue, self.doubts)

    def _follow_all(self, shifts: range) -> None:
        height = max(self.m, _LEAST_STRIP)
        firsts = range(max(0, 1 - shifts.stop), min(self.height, self.width - shifts.start), height)
        most = max(_BATCH // len(shifts), 1)
        for at in range(0, len(firsts), most):
            queue = Queue.of(len(firsts[at : at + most]) * len(shifts))
            queue.count.fill(len(queue.entries))
            launch(_every_strip, firsts[at], height, shifts.start, len(shifts), queue)
            launch(strips.follow, *self.views, self.m, height, queue, self.doubts)
