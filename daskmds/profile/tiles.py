"""The tile loop: Dask blocks in, merged keys out."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.profile.kernel import Rules, TileFunction
from daskmds.profile.matches import Keys
from daskmds.profile.plan import Search
from daskmds.profile.replay import Block
from daskmds.profile.windows import Floats

Improvements = tuple[NDArray[np.int32], Keys]  # the windows that a tile improved, and their new keys


def overlapping_blocks(values: Floats, edges: NDArray[np.int64], m: int) -> da.Array:
    """Chunk k holds every sample of block k's windows, and so shares m - 1 with the next."""
    name = f"blocks-{tasks.unique()}"
    # Views: dask.array.overlap would copy the series, and rechunk any block shorter than a window.
    chunks = {(name, k): values[start : stop + m - 1] for k, (start, stop) in enumerate(pairwise(edges))}
    return da.Array(chunks, name, (tuple(map(len, chunks.values())),), dtype=values.dtype)


def _tile(rules: Rules, compute: TileFunction, known: list[tuple[int, Keys]], *samples: Floats) -> list[Improvements]:
    blocks = [Block(first, x, keys) for (first, keys), x in zip(known, samples, strict=True)]
    improvements = []
    for block, keys in zip(blocks, compute(blocks[0], blocks[-1], rules), strict=False):
        better = np.flatnonzero(keys < block.keys)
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
    blocks = overlapping_blocks(values, search.edges, rules.window)
    edges = search.edges.tolist()
    samples = [Delayed(key, {key: chunk}) for key, chunk in blocks.dask.items()]
    samples = samples if brief or not search.todo.any() else tasks.persist(samples)

    def tile(i: int, j: int) -> tuple[tuple[int, int], Delayed]:
        sides = sorted({i, j})
        # Views again: on threads, a tile starts from whatever has been merged by then.
        known = [(edges[k], search.keys[edges[k] : edges[k + 1]]) for k in sides]
        return (i, j), dask.delayed(partial(_tile, rules, compute, known), pure=False)(*(samples[k] for k in sides))

    def ended(at: tuple[int, int], sides: list[Improvements]) -> None:
        for improvements in sides:
            merge(search.keys, improvements)
        search.todo[at] = False
        merged(*at)

    for offsets in range(1), range(1, len(search.todo)):
        tasks.run((tile(*at) for at in search.tiles(offsets)), ended, brief)
