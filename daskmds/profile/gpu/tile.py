"""One tile on the GPU, in rounds of ever more diagonals. Each starts from the matches that those before it found.

A round meets every row and column, so the first ones give the thresholds that the CPU gets from seeds. Before each, a
sample of the pairs left chooses the cores' height, or the sweep. A diagonal is named by its *shift*: column less row,
both counted within the tile.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import cuda

from daskmds.profile import pilot, replay
from daskmds.profile.gpu import strips, sweep
from daskmds.profile.gpu.cores import Cores
from daskmds.profile.gpu.runtime import IS_SIMULATED, kernel, launch, ported, viewed, xp
from daskmds.profile.gpu.strips import Doubts, Queue
from daskmds.profile.kernel import Rules, sides
from daskmds.profile.matches import Keys
from daskmds.profile.replay import Block, Side
from daskmds.profile.windows import Windows

# Costs on an H100, in seconds. They affect speed only.
_PER_TRANSFORMED, _PER_SWEPT, _PER_FOLLOWED, _PER_DIRECT_TERM = 14e-12, 0.33e-12, 4e-12, 2.5e-12
_WORTH_CHOOSING, _LEAST_ROUND = 0.05, 0.02
_WIDENING = 3  # a round has this many times the diagonals of all before it
_SHORTEST = 32  # the window, divided by this; lower cores' spectra take too much memory
_STRIPS, _SAMPLE_STRIPS, _DOUBTS = 2**28, 2**26, 2**24  # the room for them

# Tiles take turns, while Dask's other threads describe the next ones' windows. CuPy keeps its plans by thread.
_GPU = ThreadPoolExecutor(1)
_min_correlation_against = ported(replay.min_correlation_against)


def compute_tile(rows: Block, columns: Block, rules: Rules) -> tuple[Keys, Keys]:
    """As `kernel.compute_tile`."""
    down, across = sides(rows, columns, rules)
    unbroken = [sweep.unbroken(side, rules.window) for side in (down, across)[: 1 + (down is not across)]]

    def turn() -> tuple[Keys, Keys]:
        # The blocks' own keys, into which the driver may have merged other tiles while this one waited.
        here = _uploaded(down._replace(keys=rows.keys))
        there = here if down is across else _uploaded(across._replace(keys=columns.keys))
        held = [_uploaded(own) for own in unbroken]
        Tile(here, held[0], there, held[-1], rules).search()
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


class Tile:
    def __init__(self, rows: Side, down: Windows, columns: Side, across: Windows, rules: Rules) -> None:
        self.m, self.sides, self.views = rules.window, (rows, down, columns, across), (viewed(rows), viewed(columns))
        self.height, self.width, self.apart = len(rows.keys), len(columns.keys), columns.first - rows.first
        self.lowest = max(1 - self.height, rules.exclusion + 1 - self.apart)
        self.sweep = sweep.Sweep(*self.sides, self.m)
        self.cores: Cores | None = None
        self.queue, self.doubts = Queue.of(1), Doubts.of(min(_DOUBTS, self.height * self.width))

    def search(self) -> None:
        # Shifts are taken modulo the longer side: the diagonals at one corner go with those that miss it.
        period, shorter = max(self.height, self.width), min(self.height, self.width)
        start = done = max(self.lowest, 0)
        while done < period:
            self._set_min_correlations(done if self.lowest >= 0 else self.lowest)
            self.doubts.pairs.clear()
            cores, cost = None, _PER_SWEPT * (1 + self.m / self.sweep.leg)
            has_thresholds = done > start or self.apart != 0
            if has_thresholds and shorter * (period - done) * cost > _WORTH_CHOOSING:
                cores, cost = self._choose(max(self._shifts(done, period), key=len), cost)
            # A round must be worth its launches; but without good thresholds, the sweep's strips are all followed.
            least = _LEAST_ROUND / (cost if cores else self._cost_of_following(self.sweep.strip)) / shorter
            stop = done + -(-max(_WIDENING * (done - start), int(least), 1) // sweep.BAND) * sweep.BAND
            stop = period if period - stop < (stop - done) // 2 else stop
            for shifts in self._shifts(done, stop):
                self._by_cores(cores, shifts) if cores else self._by_sweep(shifts)
            launch(strips.settle, *self.views, self.m, self.doubts)
            done = stop

    def _shifts(self, start: int, stop: int) -> list[range]:
        period = max(self.height, self.width)
        both = range(start, min(stop, self.width)), range(max(start - period, self.lowest), stop - period)
        return [shifts for shifts in both if shifts]

    def _set_min_correlations(self, least_shift: int) -> None:
        for side, other in self.views, self.views[::-1]:
            launch(_set_min_correlations, side, other.first, other.first + len(other.keys), self.apart + least_shift)

    def _cost_of_following(self, strip: int) -> float:
        return _PER_FOLLOWED + _PER_DIRECT_TERM * self.m / strip

    def _choose(self, shifts: range, cost_of_sweep: float) -> tuple[Cores | None, float]:
        """The cores that cost least for each pair, unless the sweep costs less; and that cost."""
        if _PER_TRANSFORMED / (2 * self.m / pilot.TALLEST) > cost_of_sweep / 2:
            return None, cost_of_sweep
        height = self.cores.height if self.cores else self.m // pilot.FIRST_TRIED
        for _ in range(pilot.ROUNDS):
            if self.cores and self.cores.height == height:
                self.cores.set_bounds()
            else:
                self.cores = None  # to free its memory first
                self.cores = Cores(*self.sides, self.m, height)
            transforms, following = self._sample(self.cores, shifts)
            better = max(pilot.better_height(self.m, height, transforms, following), self.m // _SHORTEST)
            if pilot.is_settled(height, better):
                break
            height = better
        cost = transforms + following
        return (self.cores, cost) if cost < cost_of_sweep else (None, cost_of_sweep)

    def _sample(self, cores: Cores, shifts: range) -> tuple[float, float]:
        """What the transforms and the strips would cost for each pair."""
        passed = 0.0
        for visits in cores.visits(shifts, max(_SAMPLE_STRIPS // (2 * cores.visit_size), 1), is_sample=True):
            cores.scan(visits, shifts, self._queue_for(len(visits.group) * cores.visit_strips))
            passed = self.queue.length() / (len(visits.group) * cores.visit_strips)
        transforms = _PER_TRANSFORMED * cores.visit_size / (cores.visit_strips * cores.height)
        return transforms, passed * self._cost_of_following(cores.height)

    def _by_cores(self, cores: Cores, shifts: range) -> None:
        for visits in cores.visits(shifts, max(_STRIPS // (2 * cores.visit_size), 1)):
            cores.scan(visits, shifts, self._queue_for(len(visits.group) * cores.visit_strips))
            launch(strips.follow, *self.views, self.m, cores.height, self.queue, self.doubts)

    def _by_sweep(self, shifts: range) -> None:
        rows = range(max(0, 1 - shifts.stop), min(self.height, self.width - shifts.start))
        each = self.sweep.leg // self.sweep.strip * len(shifts)  # strips in a leg
        legs = min(max(_STRIPS // each, 1), -(-len(rows) // self.sweep.leg))
        for at in range(0, len(rows), legs * self.sweep.leg):
            self.sweep.scan(rows[at : at + legs * self.sweep.leg], shifts, self._queue_for(legs * each))
            launch(strips.follow, *self.views, self.m, self.sweep.strip, self.queue, self.doubts)

    def _queue_for(self, strips: int) -> Queue:
        if strips > len(self.queue.entries):
            self.queue = Queue.of(2 ** (strips - 1).bit_length())
        return self.queue
