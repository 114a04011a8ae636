"""Choose the cores' height, or the sweep, by searching a few small pieces of the tiles that are left."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from daskmds import tasks
from daskmds.profile import cores
from daskmds.profile.devices import tile_on_gpu
from daskmds.profile.kernel import Rules, TileFunction, compute_tile, sides
from daskmds.profile.plan import Search, block_length
from daskmds.profile.replay import Block
from daskmds.profile.windows import Floats

_LEAST_HEIGHT = 4
_DIVISORS = 2.1, 3.2, 5, 8, 13, 21, 34, 55  # of the window: the heights to choose from
_FIRST = 2  # of those
_HOPED_COST = 0.05  # which sizes the tiles until the cost is known
_SHARE = 0.01  # of the pairs, and of the transforms' cost, that a round may take
_FEWEST_PIECES, _MOST_PIECES = 10, 64
_PER_SAMPLE, _PER_PIECE = 1500.0, 3e6  # the cost of a piece, in pairs swept
_LIMITS = cores.Limits(visit=1.0)  # to know that a visit is too dear is enough
_LEAST_GAIN = 1.25  # over the sweep, whose cost is surer


class Method(NamedTuple):
    tile: TileFunction
    cost: float  # of a pair, if sweeping it costs 1


class _Trial(NamedTuple):
    cost: float
    given_up: float  # the share of the pairs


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


def choose(samples: Floats, rules: Rules, search: Search, valid_share: float) -> Method:
    m = rules.window
    heights = [int(m / divisor) for divisor in _DIVISORS if m / divisor >= _LEAST_HEIGHT]
    if len(heights) <= _FIRST:
        return SWEEPING
    width = block_length(len(search.keys), m, _HOPED_COST)
    tiles = [sides(*piece, rules) for piece in _affordable_pieces(samples, m, search, width, heights[_FIRST])]

    @cache
    def tried(k: int) -> _Trial:
        found = tasks.on_driver(
            lambda tile: cores.search_by_cores(*tile, m, rules.exclusion, heights[k], _LIMITS), tiles
        )
        pairs, costs = np.array([(each.pairs, each.cost) for each in found]).T
        shares, following = pairs / max(pairs.sum(), 1), (costs / pairs.clip(1)).clip(max=cores.GIVE_UP)
        return _Trial(
            cores.transform_cost(width, m, heights[k]) + shares @ following, shares @ (following == cores.GIVE_UP)
        )

    # Shorter cores while that costs less, else taller ones while the sweep would not take over.
    best = _FIRST
    while best + 1 < len(heights) and tried(best).cost > tried(best + 1).cost:
        best += 1
    while (
        0 < best <= _FIRST and tried(best).given_up <= cores.MOST_GIVEN_UP and tried(best).cost > tried(best - 1).cost
    ):
        best -= 1
    cost, given_up = tried(best)
    # The sweep passes over invalid columns, which a transform cannot.
    if cost * _LEAST_GAIN > cores.GIVE_UP * valid_share or given_up > cores.MOST_GIVEN_UP:
        return SWEEPING
    return by_cores(heights[best], min(cost, 1.0))


def _affordable_pieces(samples: Floats, m: int, search: Search, width: int, height: int) -> list[tuple[Block, Block]]:
    rows, columns = cores.BATCH * height, cores.Cut.of(width, m, height).size
    affordable = _SHARE * search.left() * cores.transform_cost(width, m, height)
    count = np.clip(affordable // (_PER_PIECE + _PER_SAMPLE * (rows + columns)), _FEWEST_PIECES, _MOST_PIECES)
    side = int(np.sqrt(_SHARE * search.left() / count))
    return pieces(samples, m, search, int(count), min(rows, max(side, 2 * height)), min(columns, side))
