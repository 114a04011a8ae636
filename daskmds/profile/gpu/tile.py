"""One tile on the GPU, in rounds of ever more diagonals. Each starts from the matches that those before it found.

A round meets every row and column, so the first ones give the thresholds that the CPU gets from seeds. Before each, a
sample of the pairs left chooses the cores' height, or the sweep. A diagonal is named by its *shift*: column less row,
both counted within the tile.
"""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

from numba import cuda

from daskmds.profile import pilot, replay
from daskmds.profile.gpu import strips, sweep
from daskmds.profile.gpu.cores import Cores
from daskmds.profile.gpu.runtime import downloaded, forget_plans, kernel, launch, memory, ported, uploaded, viewed, xp
from daskmds.profile.gpu.strips import Doubts, Queue
from daskmds.profile.kernel import Rules, sides
from daskmds.profile.matches import Keys
from daskmds.profile.replay import Block, Side
from daskmds.profile.windows import Windows

# Costs on an H100, in seconds. They affect speed only.
_PER_TRANSFORMED, _PER_SWEPT, _PER_FOLLOWED, _PER_DIRECT_TERM = 14e-12, 0.48e-12, 5e-12, 0.9e-12
_IF_SCATTERED = 4  # times the last two
_WORTH_CHOOSING, _LEAST_ROUND, _LONGEST_LAUNCH = 0.05, 0.02, 0.1
_WIDENING = 3  # a round has this many times the diagonals of all before it
_SHORTEST = 32  # the window, divided by this: lower cores' spectra take too much memory
_STRIPS, _SAMPLE_STRIPS, _DOUBTS = 2**28, 2**26, 2**23  # the room for them
_BYTES_A_STRIP = 100  # of the GPU's memory, of which their queue and their transforms then take a quarter

# Tiles take turns on one thread, by which CuPy keeps its plans. Meanwhile a few more are described and uploaded.
_GPU, _UNDER_WAY = ThreadPoolExecutor(1), threading.Semaphore(4)
_min_correlation_against = ported(replay.min_correlation_against)


def compute_tile(rows: Block, columns: Block, rules: Rules) -> tuple[Keys, Keys]:
    """As `kernel.compute_tile`."""

    def upload(side: Side) -> tuple[Side, Windows]:
        return uploaded(side), uploaded(sweep.unbroken(side, rules.window))

    with _UNDER_WAY:
        down, across = sides(rows, columns, rules)
        here = upload(down)
        there = here if down is across else upload(across)
        _GPU.submit(_take_turn, *here, *there, rules).result()
        return downloaded(here[0].keys), downloaded(there[0].keys)


def _take_turn(rows: Side, down: Windows, columns: Side, across: Windows, rules: Rules) -> None:
    try:
        Tile(rows, down, columns, across, rules).search()
    finally:
        forget_plans()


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
        self.cost_of_sweep = _PER_SWEPT * (1 + self.m / self.sweep.leg)
        self.room = 2 ** int(math.log2(min(_STRIPS, memory() / _BYTES_A_STRIP)))
        self.queue, self.in_doubt = Queue(1), Queue(min(_DOUBTS, self.height * self.width))
        self.doubts = viewed(Doubts(self.in_doubt.entries, xp.empty(self.in_doubt.room)))

    def search(self) -> None:
        # Shifts are taken modulo the longer side: the diagonals at one corner go with those that miss it.
        period, shorter = max(self.height, self.width), min(self.height, self.width)
        start = done = max(self.lowest, 0)
        while done < period:
            self._set_min_correlations(done if self.lowest >= 0 else self.lowest)
            # Where the sweep is taken for want of good thresholds, all its strips are followed.
            cores, cost = None, self._cost_of_following(self.sweep.strip)
            if (done > start or self.apart) and shorter * (period - done) * self.cost_of_sweep > _WORTH_CHOOSING:
                cores, cost = self._choose(max(self._shifts(done, period), key=len)) or (cores, cost)
            width = max(_WIDENING * (done - start), int(_LEAST_ROUND / cost / shorter), 1)
            width = -(-width // sweep.BAND) * sweep.BAND
            stop = done + width if done + 1.5 * width < period else period
            self.in_doubt.clear()
            for shifts in self._shifts(done, stop):
                if cores:
                    self._by_cores(cores, shifts)
                else:
                    self._by_sweep(shifts)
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

    def _choose(self, shifts: range) -> tuple[Cores, float] | None:
        """The cores that cost least for each pair, and that cost, unless the sweep costs less."""
        least = max(int(_PER_TRANSFORMED / self.cost_of_sweep), self.m // _SHORTEST)  # or transforms cost half a sweep
        if least > self.m // pilot.TALLEST:
            return None
        height = self.cores.height if self.cores else max(self.m // pilot.FIRST_TRIED, least)
        for _ in range(pilot.ROUNDS):
            transforms, following = self._sample(self._cores_of(height), shifts)
            better = max(pilot.better_height(self.m, height, transforms, following), least)
            if pilot.is_settled(height, better):
                break
            height = better
        cost = transforms + following
        return (self.cores, cost) if self.cores and cost < self.cost_of_sweep else None

    def _cores_of(self, height: int) -> Cores:
        if self.cores and self.cores.height == height:
            self.cores.set_bounds()
        else:
            self.cores = None  # to free its memory first
            self.cores = Cores(*self.sides, self.m, height)
        return self.cores

    def _sample(self, cores: Cores, shifts: range) -> tuple[float, float]:
        """What the transforms and the strips would cost for each pair."""
        following = 0.0
        for visits in cores.visits(
            shifts, max(min(_SAMPLE_STRIPS, self.room) // (2 * cores.visit_size), 1), is_sample=True
        ):
            tested = len(visits.group) * cores.visit_strips
            cores.scan(visits, shifts, self._queue_for(tested))
            each = self._cost_of_following(cores.height) * (1 + (_IF_SCATTERED - 1) * self.queue.scatter())
            following = each * len(self.queue) / tested
        return _PER_TRANSFORMED * cores.visit_size / (cores.visit_strips * cores.height), following

    def _by_cores(self, cores: Cores, shifts: range) -> None:
        for visits in cores.visits(shifts, max(self.room // (2 * cores.visit_size), 1)):
            cores.scan(visits, shifts, self._queue_for(len(visits.group) * cores.visit_strips))
            self._follow(cores.height)

    def _by_sweep(self, shifts: range) -> None:
        """Long launches keep the GPU fuller. They are tried while few strips pass, and redone if those do not fit."""
        rows, leg = range(max(0, 1 - shifts.stop), min(self.height, self.width - shifts.start)), self.sweep.leg
        each = leg // self.sweep.strip * len(shifts)  # strips in a leg
        legs = safe = min(max(self.room // each, 1), -(-len(rows) // leg))
        queue, most = self._queue_for(safe * each), max(int(_LONGEST_LAUNCH / _PER_SWEPT / leg / len(shifts)), safe)
        while rows:
            self.sweep.scan(rows[: legs * leg], shifts, queue)
            if (passed := len(queue)) <= queue.room:
                self._follow(self.sweep.strip)
                rows = rows[legs * leg :]
            legs = min(4 * legs, most) if 8 * passed < queue.room else safe

    def _queue_for(self, strips: int) -> Queue:
        if strips > self.queue.room:
            self.queue = Queue(2 ** (strips - 1).bit_length())
        return self.queue

    def _follow(self, height: int) -> None:
        launch(strips.follow, *self.views, self.m, height, self.queue.entries, self.doubts)
