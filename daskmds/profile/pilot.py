"""Choose the cores' height, or the sweep, by searching a few small pieces of the tiles that are left."""

from functools import partial
from typing import NamedTuple

import numpy as np

from daskmds.profile import cores
from daskmds.profile.devices import tile_on_gpu
from daskmds.profile.kernel import Rules, TileFunction, compute_tile, sides
from daskmds.profile.plan import Search, block_length
from daskmds.profile.replay import Block
from daskmds.profile.windows import Floats

TALLEST, FIRST_TRIED, _SHORTEST = 3, 8, 64  # the window, divided by these
_LEAST_HEIGHT = 4
_GROWTH = 2.2  # the pairs followed grow about as this power of the height
_HOPED_COST = 0.05  # which sizes the tiles until the cost is known
ROUNDS, _SETTLED = 3, 1.4
_SHARE = 0.01  # of the pairs, and of the transforms' cost, that a round may take
_FEWEST_PIECES, _MOST_PIECES = 10, 64
_PER_SAMPLE, _PER_PIECE = 1500.0, 3e6  # the cost of a piece, in pairs swept
_LIMITS = cores.Limits(visit=1.0)  # to know that a visit is too dear is enough
_LEAST_GAIN = 1.25  # over the sweep, whose cost is surer


class Method(NamedTuple):
    tile: TileFunction
    cost: float  # of a pair, if sweeping it costs 1


SWEEPING = Method(compute_tile, 1.0)
ON_GPU = Method(tile_on_gpu, 0.01)  # it needs no pilot


def by_cores(height: int, cost: float) -> Method:
    return Method(partial(compute_tile, height=height), cost)


def pieces(samples: Floats, m: int, search: Search, count: int, rows: int, columns: int) -> list[tuple[Block, Block]]:
    """Tiles of at most this size, spread evenly over the pairs that are left."""
    rng, work = np.random.default_rng(0), np.cumsum(search.pairs() * search.todo)
    tiles = np.divmod(np.searchsorted(work, (np.arange(count) + 0.5) / count * work[-1]), len(search.todo))

    def block(k: int, length: int) -> Block:
        start, stop = search.edges[k : k + 2].tolist()
        first = int(rng.integers(start, max(start, stop - length) + 1))
        keys = search.keys[first : min(first + length, stop)]
        return Block(first, samples[first : first + len(keys) + m - 1], keys)

    found = [sorted([block(i, rows), block(j, columns)], key=lambda b: b.first) for i, j in zip(*tiles, strict=True)]
    return [(one, other) for one, other in found]


def better_height(m: int, height: int, transforms: float, following: float) -> int:
    """Where the sum of the two costs is least, as far as can be told from what they are at this height."""
    ratio = (transforms / max(_GROWTH * following, 1e-9 * transforms)) ** (1 / (_GROWTH + 1))
    return int(np.clip(height * np.clip(ratio, 1 / 3, 2), max(m // _SHORTEST, _LEAST_HEIGHT), m // TALLEST))


def is_settled(height: int, better: int) -> bool:
    return 1 / _SETTLED < better / height < _SETTLED


def choose(samples: Floats, rules: Rules, search: Search, valid_share: float) -> Method:
    m, height = rules.window, rules.window // FIRST_TRIED
    if height < _LEAST_HEIGHT:
        return SWEEPING
    width = block_length(len(search.keys), m, _HOPED_COST)
    transforms = partial(cores.transform_cost, width, m)
    rows, columns = cores.BATCH * height, cores.Cut.of(width, m, height).size
    affordable = _SHARE * search.left() * transforms(height)
    count = np.clip(affordable // (_PER_PIECE + _PER_SAMPLE * (rows + columns)), _FEWEST_PIECES, _MOST_PIECES)
    side = int(np.sqrt(_SHARE * search.left() / count))
    rows, columns = min(rows, max(side, 2 * height)), min(columns, side)
    tiles = [sides(*piece, rules) for piece in pieces(samples, m, search, int(count), rows, columns)]
    for _ in range(ROUNDS):
        found = [cores.search_by_cores(*tile, m, rules.exclusion, height, _LIMITS) for tile in tiles]
        following = sum(min(each.cost, cores.GIVE_UP * each.pairs) for each in found)
        following = following / max(sum(each.pairs for each in found), 1)
        better = better_height(m, height, transforms(height), following)
        method = by_cores(better, transforms(better) + following * (better / height) ** _GROWTH)
        if is_settled(height, better):
            break
        height = better
    # The sweep passes over invalid columns, which a transform cannot.
    return method if method.cost * _LEAST_GAIN < valid_share else SWEEPING
