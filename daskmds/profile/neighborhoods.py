"""The windows of a series, described where tasks run, and tasks on them and their neighbours.

A neighbour may lie anywhere, but each task needs only two blocks of the series.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.profile.rules import Rules
from daskmds.profile.windows import Floats, Windows

Starts = NDArray[np.int32]

_BLOCK = 2**21  # windows; fixed, so that no result depends on the cluster
_PARTS, _LEAST_PART = 16, 2**16  # of the windows themselves, to share out a single block too


class Region(NamedTuple):
    """A block's windows, with a window's length more on either side."""

    first: int
    windows: Windows


def _described(samples: Floats, rules: Rules, first: int) -> Region:
    return Region(first, rules.describe(samples, first))


def _status(edges: range, region: Region) -> NDArray[np.int8]:
    return region.windows.status[edges.start - region.first : edges.stop - region.first]


class Neighborhoods:
    """Of each window, the driver gets only the status."""

    def __init__(self, samples: Floats, rules: Rules) -> None:
        m = rules.window
        self.samples, self.rules, self.count = samples, rules, len(samples) - m + 1
        self._is_brief = self.count <= _BLOCK
        edges = range(0, self.count, _BLOCK)
        spans = [slice(max(edge - m, 0), edge + _BLOCK + 2 * m - 1) for edge in edges]
        calls = [tasks.task(_described, samples[span], rules, span.start) for span in spans]
        self._regions = tasks.persist(calls, self._is_brief)
        calls = [
            tasks.task(_status, range(edge, edge + _BLOCK), needs=[region])
            for edge, region in zip(edges, self._regions, strict=True)
        ]
        self.status = np.concatenate(tasks.gather(calls, self._is_brief))

    def run(self, function: Callable[..., Any], others: Any, done: Callable[[Any, Any], None], step: int = 1) -> None:
        """`others[k]` is the neighbour of window k * step, or negative.

        For some windows at a time, call `function(starts, their neighbours, their region, the neighbours' region)`
        in a task, and then `done(starts, its result)` here.
        """
        part = int(np.clip(2 ** (self.count // _PARTS).bit_length(), min(_LEAST_PART, _BLOCK), _BLOCK))

        def calls() -> Iterator[tuple[Starts, Delayed]]:
            for edge in range(0, self.count, part):
                first = -(-edge // step)
                own = others[first : -(-(edge + part) // step)].astype(np.int32)
                blocks = (own // _BLOCK).astype(np.int16)
                order = np.argsort(blocks, kind="stable").astype(np.int32)
                cuts = np.searchsorted(blocks[order], np.arange(len(self._regions) + 1, dtype=np.int16))
                for block in np.flatnonzero(np.diff(cuts)):
                    chosen = order[cuts[block] : cuts[block + 1]]
                    starts = (first + chosen) * step
                    regions = self._regions[edge // _BLOCK], self._regions[block]
                    yield starts, tasks.task(function, starts, own[chosen], needs=regions)

        tasks.run(calls(), done, self._is_brief)
