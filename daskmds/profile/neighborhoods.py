"""Tasks on windows and their neighbours, which may lie anywhere: each task needs only two blocks of the series."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.profile.kernel import Rules
from daskmds.profile.windows import Windows, describe

Starts = NDArray[np.int32]

_BLOCK = 2**21  # windows; fixed, so that no result depends on the cluster
_PARTS, _LEAST_PART = 16, 2**16  # of the windows themselves, to share out a single block too


class Region(NamedTuple):
    """A block's windows, with a window's length more on either side."""

    first: int
    windows: Windows


def _described(samples: Any, rules: Rules, first: int) -> Region:
    return Region(first, describe(samples, rules.window, rules.noise_floor, first))


class Neighborhoods:
    def __init__(self, windows: Windows, rules: Rules) -> None:
        self.windows, self.rules, self.count = windows, rules, len(windows.norm)
        self._is_brief = self.count <= _BLOCK

    @cached_property
    def _regions(self) -> list[Delayed]:
        """Workers describe their own, which is less to send. Threads share the driver's."""
        m, calls = self.rules.window, []
        is_remote = not self._is_brief and tasks.active_client()
        for edge in range(0, self.count, _BLOCK):
            first, stop = max(edge - m, 0), edge + _BLOCK + m
            own = self.windows.between(first, stop)
            calls.append(
                tasks.task(_described, own.samples, self.rules, first) if is_remote else tasks.task(Region, first, own)
            )
        return tasks.persist(calls) if is_remote else calls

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
                    call = dask.delayed(partial(function, starts, own[chosen]), pure=False)
                    yield starts, call(self._regions[edge // _BLOCK], self._regions[block])

        tasks.run(calls(), done, self._is_brief)
