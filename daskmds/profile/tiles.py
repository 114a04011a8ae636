"""The tile loop: Dask blocks in, merged keys out."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.profile.kernel import TileFunction
from daskmds.profile.matches import UNBEATABLE, Keys
from daskmds.profile.plan import Search
from daskmds.profile.replay import Block
from daskmds.profile.rules import Rules
from daskmds.profile.windows import Floats

Improvements = tuple[NDArray[np.int32], Keys]  # the windows that a tile improved, and their new keys


def overlapping_blocks(values: Floats, edges: NDArray[np.int64], m: int) -> da.Array:
    """Chunk k holds every sample of block k's windows, and so shares m - 1 with the next."""
    name = f"blocks-{tasks.unique()}"
    # Views: dask.array.overlap would copy the series, and rechunk any block shorter than a window.
    chunks = {(name, k): values[start : stop + m - 1] for k, (start, stop) in enumerate(pairwise(edges))}
    return da.Array(chunks, name, (tuple(map(len, chunks.values())),), dtype=values.dtype)


def _tile(rules: Rules, compute: TileFunction, firsts: list[int], *sides: Any) -> list[Improvements]:
    """`sides` are each block's samples and keys in turn."""
    blocks = [Block(*each) for each in zip(firsts, sides[::2], sides[1::2], strict=True)]
    improvements = []
    for block, keys in zip(blocks, compute(blocks[0], blocks[-1], rules)[-len(blocks) :], strict=True):
        better = np.flatnonzero((keys < block.keys) & (keys != UNBEATABLE))
        improvements.append(((better + block.first).astype(np.int32), keys[better]))
    return improvements


def merge(keys: Keys, improvements: Improvements) -> None:
    windows, better = improvements
    keys[windows] = np.minimum(keys[windows], better)


def run_tiles(
    values: Floats,
    rules: Rules,
    search: Search,
    compute: TileFunction,
    merged: Callable[[int, int], None],
    brief: bool = False,
) -> None:
    """Finish the search, calling `merged(i, j)` after each tile."""
    if not search.todo.any():
        return
    edges = search.edges.tolist()
    blocks = overlapping_blocks(values, search.edges, rules.window)
    samples = tasks.share([blocks.dask[key] for key in blocks.__dask_keys__()], brief)
    shared_keys: dict[int, Delayed] = {}
    tiles_ended = [0] * len(samples)

    def tile(i: int, j: int) -> tuple[tuple[int, int], Delayed]:
        sides = sorted({i, j})
        for k in set(sides) - shared_keys.keys():
            # Threads get a view, and start from whatever has been merged by then. A merge would tear one being sent.
            keys = search.keys[edges[k] : edges[k + 1]]
            [shared_keys[k]] = tasks.share([keys.copy() if tasks.is_remote(brief) else keys], brief)
        needs = [each for k in sides for each in (samples[k], shared_keys[k])]
        return (i, j), tasks.task(_tile, rules, compute, [edges[k] for k in sides], needs=needs)

    def ended(at: tuple[int, int], sides: list[Improvements]) -> None:
        for k, improvements in zip(sorted(set(at)), sides, strict=True):
            merge(search.keys, improvements)
            tiles_ended[k] += 1
            if tiles_ended[k].bit_count() == 1:  # twice as many since a cluster was last sent them
                shared_keys.pop(k, None)
        search.todo[at] = False
        merged(*at)

    for offsets in range(1), range(1, len(search.todo)):
        tasks.run((tile(*at) for at in search.tiles(offsets)), ended, brief)
