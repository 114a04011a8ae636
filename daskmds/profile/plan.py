"""Which tiles are left to compute."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from daskmds.profile.matches import NO_MATCH, Keys, neighbors
from daskmds.profile.rules import Rules
from daskmds.profile.windows import Floats

_MOST_WORK = 2**36  # of a tile, in pairs swept
_SHORTEST_BLOCK, _LONGEST_BLOCK = 2**13, 2**21
_SHORTEST_FOR_GPUS = 2**18
_USUAL_BLOCKS, _FEWEST_BLOCKS = 24, 4
_TILES_A_THREAD, _CHEAP = 4, 0.2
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

    def effort(self) -> Floats:
        """By tile. One on the diagonal has half the pairs, but takes about as long: its thresholds are still low."""
        sizes = np.diff(self.edges).astype(float)
        return np.triu(np.outer(sizes, sizes))

    def pairs(self) -> Floats:
        """Pairs of windows in each tile."""
        return self.effort() * (1 - np.eye(len(self.todo)) / 2)

    def left(self) -> float:
        return float(self.pairs()[self.todo].sum())

    def cut(self, valid: NDArray[np.bool_], length: int) -> None:
        """Join neighbouring blocks that have the same tiles left, then cut them evenly, to at most this length."""
        live = np.flatnonzero(np.logical_or.reduceat(valid, self.edges[:-1]))
        left = (self.todo | self.todo.T)[np.ix_(live, live)]
        firsts = np.flatnonzero(np.append(True, (left[1:] != left[:-1]).any(1)))
        bounds = np.r_[0, self.edges[live[firsts[1:]]], len(valid)]
        starts = [np.linspace(a, b, -((a - b) // length), endpoint=False).astype(np.int64) for a, b in pairwise(bounds)]
        self.edges = np.concatenate([*starts, bounds[-1:]])
        has_valid = np.logical_or.reduceat(valid, self.edges[:-1])
        self.todo = np.triu(has_valid & has_valid[:, None])
        if len(live):
            origin = firsts.repeat([len(own) for own in starts])
            self.todo &= left[np.ix_(origin, origin)]


def block_length(count: int, m: int, cost: float = 1.0, threads: int = 1) -> int:
    """Enough tiles to share out and to checkpoint, each long enough that its preparation is cheap.

    `cost` is that of a pair, if sweeping it costs 1.
    """
    fewest = _FEWEST_BLOCKS if cost < _CHEAP else _FEWEST_BLOCKS + 2  # preparing a dear tile matters less
    blocks = max(fewest, int(np.sqrt(2 * _TILES_A_THREAD * threads)))
    efficient, shareable = max(32 * m, 2**15) / cost, max(count / blocks, 3 * m)
    length = max(count / _USUAL_BLOCKS, min(efficient, shareable), _SHORTEST_BLOCK)
    return int(np.ceil(min(length, max(min(np.sqrt(_MOST_WORK / cost), _LONGEST_BLOCK), 2 * m))))


def block_length_for_gpus(count: int, m: int, gpus: int) -> int:
    """As few tiles as keep them all at work, since each begins with rounds that are too short to."""
    blocks = 1 if gpus == 1 else int(np.sqrt(2 * _TILES_A_THREAD * gpus))
    return max(min(max(-(-count // blocks), _SHORTEST_FOR_GPUS), _LONGEST_BLOCK), 2 * m)


def to_search(edges: NDArray[np.int64], rules: Rules) -> NDArray[np.bool_]:
    """All the tiles between these edges, of which a join's boundary is one."""
    is_own = edges[:-1] >= rules.boundary
    return np.outer(~is_own, is_own) if rules.boundary else np.triu(np.outer(is_own, is_own))


def moved_on(values: Floats, search: Search, boundary: int, shift: int) -> tuple[Floats, Search]:
    """A join and its search, with so many missing samples more after the other series."""
    keys = np.insert(search.keys, boundary, np.full(shift, NO_MATCH))
    keys[keys != NO_MATCH] += 2 * shift
    edges = np.where(search.edges >= boundary, search.edges + shift, search.edges)
    return np.insert(values, boundary, np.full(shift, np.nan)), Search(keys, edges, search.todo)


def plan(values: Floats, rules: Rules, earlier: tuple[Floats, Search] | None = None) -> Search:
    """What is left to search of a series, keeping all that a search of an earlier version of it still proves.

    Its blocks have any length until it is `cut`.
    """
    m = rules.window
    count = len(values) - m + 1
    keys, stale = np.full(count, NO_MATCH), np.ones(count, bool)
    if earlier is None or len(earlier[0]) > len(values):
        edges = np.unique([0, rules.boundary, count])
        return Search(keys, edges, to_search(edges, rules))
    old_values, old = earlier
    known = len(old.keys)
    now = values[: len(old_values)]
    differs = np.append(0, np.cumsum((now != old_values) & ~(np.isnan(now) & np.isnan(old_values))))
    changed = differs[m:] > differs[:-m]
    stale[:known] = changed | ((old.keys != NO_MATCH) & changed[neighbors(old.keys)])
    keys[:known] = np.where(stale[:known], NO_MATCH, old.keys)
    cuts = np.flatnonzero(np.diff(stale)) + 1
    if len(cuts) > _MOST_CUTS:
        cuts = np.linspace(0, count, _MOST_CUTS).astype(np.int64)
    edges = np.unique(np.r_[old.edges, cuts, rules.boundary, count])
    origin = np.searchsorted(old.edges, edges[:-1], "right").clip(max=len(old.todo)) - 1
    redo = np.logical_or.reduceat(stale, edges[:-1])
    todo = (old.todo | old.todo.T)[np.ix_(origin, origin)] | redo | redo[:, None]
    return Search(keys, edges, todo & to_search(edges, rules))
