"""Which tiles are left to compute."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daskmds.profile.matches import NO_MATCH, Keys, neighbors
from daskmds.profile.windows import Floats

LONGEST_BLOCK = 2**18
_SHORTEST_BLOCK = 2**13
_USUAL_BLOCKS, _FEWEST_BLOCKS = 24, 6
_MOST_CUTS = 200  # around changed windows; past this, whole blocks are redone


@dataclass
class Search:
    """Merging is idempotent, so a tile may safely be in `keys` and still be listed in `todo`."""

    keys: Keys
    edges: NDArray[np.int64]  # block k holds the windows from edges[k] up to edges[k + 1]
    todo: NDArray[np.bool_]  # by (row block, column block), upper triangle

    def tiles(self, offsets: range) -> Iterator[tuple[int, int]]:
        """Tiles by block diagonal: near windows are often alike, so their matches raise the thresholds early."""
        for offset in offsets:
            for i in np.flatnonzero(self.todo.diagonal(offset)).tolist():
                yield i, i + offset

    def pairs(self) -> Floats:
        """Pairs of windows in each tile."""
        sizes = np.diff(self.edges).astype(float)
        return np.triu(np.outer(sizes, sizes)) - np.diag(sizes**2 / 2)


def block_length(count: int, m: int) -> int:
    """Enough tiles to share out and to checkpoint, each long enough that its m lead-in steps are cheap."""
    efficient, shareable = max(32 * m, 2**15), max(count // _FEWEST_BLOCKS, 3 * m)
    length = max(count // _USUAL_BLOCKS, min(efficient, shareable), _SHORTEST_BLOCK)
    blocks = -(-count // min(length, max(LONGEST_BLOCK, 2 * m)))
    return -(-count // blocks)


def plan(values: Floats, valid: NDArray[np.bool_], m: int, earlier: tuple[Floats, Search] | None = None) -> Search:
    """Plan the search of a series, keeping all that a search of an earlier version of it still proves."""
    count = len(valid)
    keys, stale = np.full(count, NO_MATCH), np.ones(count, bool)
    edges = np.append(np.arange(0, count, block_length(count, m)), count)
    if earlier is None or len(earlier[0]) > len(values):
        todo = np.ones((len(edges) - 1,) * 2, bool)
    else:
        old_values, old = earlier
        known = len(old.keys)
        now = values[: len(old_values)]
        differs = np.append(0, np.cumsum((now != old_values) & ~(np.isnan(now) & np.isnan(old_values))))
        changed = differs[m:] > differs[:-m]
        stale[:known] = changed | ((old.keys != NO_MATCH) & changed[neighbors(old.keys)])
        keys[:known] = np.where(stale[:known], NO_MATCH, old.keys)
        cuts = np.flatnonzero(np.diff(stale)) + 1
        edges = np.union1d(edges, cuts if len(cuts) <= _MOST_CUTS else cuts[-1:])
        if old.todo.any():
            edges = np.union1d(edges, old.edges)
        origin = np.searchsorted(old.edges, edges[:-1], "right").clip(max=len(old.todo)) - 1
        redo = np.logical_or.reduceat(stale, edges[:-1])
        todo = old.todo[np.ix_(origin, origin)] | redo | redo[:, None]
    has_valid = np.logical_or.reduceat(valid, edges[:-1])
    return Search(keys, edges, np.triu(todo & has_valid & has_valid[:, None]))
