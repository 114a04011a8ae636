"""One tile on the GPU, in rounds of ever more diagonals. Each starts from the matches that those before it found.

A round meets every row and column, so the first ones give the thresholds that the CPU gets from seeds. A diagonal is
named by its *shift*: column less row, both counted within the tile.
"""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from numba import cuda

from daskmds.profile import replay
from daskmds.profile.gpu import strips
from daskmds.profile.gpu.cores import Cores
from daskmds.profile.gpu.pilot import Pilot
from daskmds.profile.gpu.runtime import downloaded, kernel, launch, memory, ported, viewed, xp
from daskmds.profile.gpu.sides import Uploaded, upload
from daskmds.profile.gpu.strips import Doubts, Queue
from daskmds.profile.gpu.sweep import BAND, Sweep
from daskmds.profile.kernel import sides
from daskmds.profile.matches import Keys
from daskmds.profile.replay import Block, Side
from daskmds.profile.rules import Rules

_WORTH_CHOOSING, _LEAST_ROUND, _LONGEST_LAUNCH = 0.05, 0.02, 0.1  # seconds, by the pilot's costs
_WIDENING = 3  # a round has this many times the diagonals of all before it
_STRIPS, _DOUBTS = 2**28, 2**23  # the room for them
_BYTES_A_STRIP = 100  # of the GPU's memory, of which their queue and their transforms then take a quarter

# Tiles take turns on one thread, by which CuPy keeps its plans. Meanwhile a few more are described and uploaded.
_GPU, _UNDER_WAY = ThreadPoolExecutor(1), threading.Semaphore(4)
_min_score_against = ported(replay.min_score_against)


def compute_tile(rows: Block, columns: Block, rules: Rules) -> tuple[Keys, Keys]:
    """As `kernel.compute_tile`."""
    with _UNDER_WAY:
        on_host = sides(rows, columns, rules)
        down = upload(on_host[0], rules.window)
        across = down if rows is columns else upload(on_host[1], rules.window)
        _GPU.submit(lambda: Tile(down, across, rules).search()).result()
        return downloaded(down.side.keys), downloaded(across.side.keys)


@kernel
def _set_min_scores(side: Side, other_start: int, other_stop: int, least_offset: int) -> None:
    for i in range(cuda.grid(1), len(side.keys), cuda.gridsize(1)):
        side.min_score[i] = _min_score_against(side, i, other_start, other_stop, least_offset)


class Tile:
    def __init__(self, rows: Uploaded, columns: Uploaded, rules: Rules) -> None:
        self.m, self.views = rules.window, (viewed(rows.side), viewed(columns.side))
        self.rows, self.columns = len(rows.side.keys), len(columns.side.keys)
        self.apart = columns.side.first - rows.side.first
        self.lowest = max(1 - self.rows, rules.exclusion + 1 - self.apart)
        self.strips = Queue(2 ** int(math.log2(min(_STRIPS, memory() / _BYTES_A_STRIP))))
        self.in_doubt = Queue(min(_DOUBTS, self.rows * self.columns))
        self.sweep = Sweep(rows, columns, self.m)
        self.pilot = Pilot(rows, columns, self.sweep, self.strips)

    def search(self) -> None:
        start = done = max(self.lowest, 0)
        end, shorter = self.columns if self.lowest >= 0 else max(self.rows, self.columns), min(self.rows, self.columns)
        while done < end:
            self._set_min_scores(done if self.lowest >= 0 else self.lowest)
            # Where the sweep is taken for want of good thresholds, all its strips are followed.
            cores, cost = None, self.pilot.cost_of_following(self.sweep.strip)
            if (done > start or self.apart) and shorter * (end - done) * self.pilot.cost_of_sweep > _WORTH_CHOOSING:
                cores, cost = self.pilot.choose(max(self._shifts(done, end), key=len)) or (cores, cost)
            width = max(_WIDENING * (done - start), int(_LEAST_ROUND / cost / shorter), 1)
            width = -(-width // BAND) * BAND
            stop = done + width if done + 1.5 * width < end else end
            self._round(cores, self._shifts(done, stop))
            done = stop

    def _shifts(self, start: int, stop: int) -> list[range]:
        """These, modulo the longer side: the diagonals at one corner go with those that miss it."""
        period = max(self.rows, self.columns)
        both = range(start, min(stop, self.columns)), range(max(start - period, self.lowest), stop - period)
        return [shifts for shifts in both if shifts]

    def _set_min_scores(self, least_shift: int) -> None:
        for side, other in self.views, self.views[::-1]:
            launch(_set_min_scores, side, other.first, other.first + len(other.keys), self.apart + least_shift)

    def _round(self, cores: Cores | None, bands: list[range]) -> None:
        """Where too many grades are in doubt it is repeated, and then few pass the thresholds that it has set."""
        for may_drop in True, False:
            self.in_doubt.clear(self.in_doubt.most)
            doubts = viewed(Doubts(self.in_doubt.entries, xp.empty(self.in_doubt.room), may_drop))
            for shifts in bands:
                for length in self._by_cores(cores, shifts) if cores else self._by_sweep(shifts):
                    launch(strips.follow, *self.views, self.m, length, self.strips.entries, doubts)
            if len(self.in_doubt) <= self.in_doubt.room:
                break
        launch(strips.settle, *self.views, self.m, doubts)

    def _by_cores(self, cores: Cores, shifts: range) -> Iterator[int]:
        """Fill the queue again and again, and each time yield the length of its strips."""
        for visits in cores.visits(shifts, self.strips.most):
            cores.scan(visits, shifts, self.strips)
            yield cores.height

    def _by_sweep(self, shifts: range) -> Iterator[int]:
        """Likewise. Long launches fill the GPU best: they are tried while few strips pass, and redone if many do."""
        rows, leg = range(max(0, 1 - shifts.stop), min(self.rows, self.columns - shifts.start)), self.sweep.leg
        each = leg // self.sweep.strip * len(shifts)  # strips in a leg
        legs = safe = min(max(self.strips.most // each, 1), -(-len(rows) // leg))
        most = max(int(_LONGEST_LAUNCH / self.pilot.cost_of_sweep / leg / len(shifts)), safe)
        while rows:
            self.strips.clear(safe * each)
            self.sweep.scan(rows[: legs * leg], shifts, self.strips)
            if (passed := len(self.strips)) <= self.strips.room:
                yield self.sweep.strip
                rows = rows[legs * leg :]
            legs = min(4 * legs, most) if 8 * passed < self.strips.room else safe
