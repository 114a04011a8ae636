"""Choose a round's filter, by putting a sample of the pairs that are left to the core bound. It affects speed only."""

import numpy as np

from daskmds.profile.gpu.cores import Cores
from daskmds.profile.gpu.sides import Uploaded
from daskmds.profile.gpu.strips import Queue
from daskmds.profile.gpu.sweep import Sweep

# Costs on an H100, in seconds.
_PER_TRANSFORMED, _PER_SWEPT, _PER_FOLLOWED, _PER_DIRECT_TERM = 14e-12, 0.48e-12, 5e-12, 0.9e-12
_IF_SCATTERED = 4  # times the last two
_MOST_CORES_A_WINDOW = 32  # the spectra of more take too much memory
_SAMPLE_STRIPS = 2**26
_TALLEST, _FIRST_TRIED, _SHORTEST = 3, 8, 64  # the window, divided by these
_LEAST_HEIGHT = 4
_GROWTH = 2.2  # the pairs followed grow about as this power of the height
_ROUNDS, _SETTLED = 3, 1.4


def _better_height(m: int, height: int, transforms: float, following: float) -> int:
    """Where the sum of the two costs is least, as far as can be told from what they are at this height."""
    ratio = (transforms / max(_GROWTH * following, 1e-9 * transforms)) ** (1 / (_GROWTH + 1))
    return int(np.clip(height * np.clip(ratio, 1 / 3, 2), max(m // _SHORTEST, _LEAST_HEIGHT), m // _TALLEST))


class Pilot:
    """Costs are for each pair."""

    def __init__(self, rows: Uploaded, columns: Uploaded, sweep: Sweep, queue: Queue) -> None:
        self.rows, self.columns, self.m, self.queue = rows, columns, sweep.m, queue
        self.cost_of_sweep = _PER_SWEPT * (1 + self.m / sweep.leg)
        self._cores: Cores | None = None

    def cost_of_following(self, strip: int) -> float:
        return _PER_FOLLOWED + _PER_DIRECT_TERM * self.m / strip

    def choose(self, shifts: range) -> tuple[Cores, float] | None:
        """The cores that cost least on these diagonals, and that cost, unless the sweep costs less."""
        half_a_sweep = int(_PER_TRANSFORMED / self.cost_of_sweep)  # what the transforms cost at this height
        least = max(half_a_sweep, self.m // _MOST_CORES_A_WINDOW, 2)
        if least > self.m // _TALLEST:
            return None
        height = self._cores.height if self._cores else max(self.m // _FIRST_TRIED, least)
        for _ in range(_ROUNDS):
            transforms, following = self._sample(self._cores_of(height), shifts)
            better = max(_better_height(self.m, height, transforms, following), least)
            if 1 / _SETTLED < better / height < _SETTLED:
                break
            height = better
        cost = transforms + following
        return (self._cores, cost) if self._cores and cost < self.cost_of_sweep else None

    def _cores_of(self, height: int) -> Cores:
        if self._cores and self._cores.height == height:
            self._cores.set_bounds()
        else:
            self._cores = None  # to free its memory first
            self._cores = Cores(self.rows, self.columns, self.m, height)
        return self._cores

    def _sample(self, cores: Cores, shifts: range) -> tuple[float, float]:
        """The costs of the transforms and of the strips."""
        following = 0.0
        for visits in cores.visits(shifts, min(_SAMPLE_STRIPS, self.queue.most), is_sample=True):
            cores.scan(visits, shifts, self.queue)
            each = self.cost_of_following(cores.height) * (1 + (_IF_SCATTERED - 1) * self.queue.scatter())
            following = each * len(self.queue) / (len(visits.group) * cores.visit_strips)
        return _PER_TRANSFORMED * cores.visit_size / (cores.visit_strips * cores.height), following
