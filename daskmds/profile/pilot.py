"""Choose the cores' height, or the sweep, by searching a few small pieces of the tiles that are left."""

from functools import partial
from typing import NamedTuple

import numpy as np

from daskmds import tasks
from daskmds.profile import cores, sweep
from daskmds.profile.devices import tile_on_gpu
from daskmds.profile.kernel import TileFunction, compute_tile, sides
from daskmds.profile.plan import Search, block_length
from daskmds.profile.replay import Block, Side
from daskmds.profile.rules import Rules
from daskmds.profile.visits import GIVE_UP, Limits
from daskmds.profile.windows import Floats

_LEAST_HEIGHT = 4
_TALLEST, _FIRST, _NEXT = 2.05, 4.9, 1.56  # the window over these two heights; and one height over the next
_NEGLIGIBLE = 0.003  # a cost of the transforms, beside that of preparing a tile: taller cores gain nothing
_BALANCED = 0.4, 2.0  # between these the next height is hardly cheaper, once the tiles have raised the thresholds
_MOST_GIVEN_UP = 0.15  # of the pairs; the sweep is slow on scraps
_HOPED_COST = 0.05  # which sizes the tiles until the cost is known
_SHARE = 0.01  # of the pairs, and of the transforms' cost, that a trial may take
_MOST_SPENT = 0.015  # of the search's cost: after that no further height is tried
_FEWEST_PIECES, _MOST_PIECES = 10, 64
_CORES_A_PIECE = 16
_PER_SAMPLE, _PER_PIECE = 1500.0, 3e6  # the cost of a piece, in pairs swept
_LIMITS = Limits(visit=1.0)  # to know that a visit is too dear is enough
_LEAST_GAIN = 1.25  # over the sweep, whose cost is surer


class Method(NamedTuple):
    tile: TileFunction
    cost: float  # of a pair, if sweeping it costs 1


class _Trial(NamedTuple):
    height: int
    cost: float
    balance: float  # the cost of following what passes the bound, over that of the transforms
    given_up: float  # the share of the pairs
    spent: float  # on this trial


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
    width = block_length(len(search.keys), m, _HOPED_COST)
    taller, shorter = _heights(m, width)
    if not shorter:
        return SWEEPING
    first = shorter.pop(0)
    sampled = _affordable_pieces(samples, m, search, width, first)
    tiles = tasks.on_driver(lambda piece: sides(piece[0], piece[1], rules), sampled)
    best = _try(tiles, rules, width, first)
    (low, high), spent = _BALANCED, best.spent
    for height in shorter if best.balance > high else reversed(taller):
        if low <= best.balance <= high or spent > _MOST_SPENT * best.cost * search.left():
            break
        trial = _try(tiles, rules, width, height)
        if trial.cost >= best.cost and best.given_up <= _MOST_GIVEN_UP:
            break
        best, spent = min(best, trial, key=lambda each: each.cost), spent + trial.spent
    # The sweep passes over invalid columns, which a transform cannot.
    if best.cost * _LEAST_GAIN > sweep.pair_cost(m) * valid_share or best.given_up > _MOST_GIVEN_UP:
        return SWEEPING
    return by_cores(best.height, min(best.cost, 1.0))


def _heights(m: int, width: int) -> tuple[list[int], list[int]]:
    """Those worth trying, above the first to try and from it on. Both lists descend."""
    heights, height = [], m / _TALLEST
    while height >= _LEAST_HEIGHT:
        if cores.transform_cost(width, m, int(height)) > _NEGLIGIBLE:
            heights.append(int(height))
        height /= _NEXT
    taller = sum(each > m / _FIRST for each in heights)
    return heights[:taller], heights[taller:]


def _try(tiles: list[tuple[Side, Side]], rules: Rules, width: int, height: int) -> _Trial:
    def search(tile: tuple[Side, Side]) -> cores.Outcome:
        return cores.search_by_cores(*tile, rules.window, rules.exclusion, height, _LIMITS)

    pairs, costs = np.array([(each.pairs, each.cost) for each in tasks.on_driver(search, tiles)]).T
    shares, each = pairs / max(pairs.sum(), 1), (costs / pairs.clip(1)).clip(max=GIVE_UP)
    transforms, following = cores.transform_cost(width, rules.window, height), shares @ each
    given_up, spent = shares @ (each == GIVE_UP), costs.sum() + transforms * pairs.sum()
    return _Trial(height, transforms + following, following / transforms, given_up, spent)


def _affordable_pieces(samples: Floats, m: int, search: Search, width: int, height: int) -> list[tuple[Block, Block]]:
    rows, columns = _CORES_A_PIECE * height, cores.Cut.of(width, m, height).size
    affordable = _SHARE * search.left() * cores.transform_cost(width, m, height)
    count = np.clip(affordable // (_PER_PIECE + _PER_SAMPLE * (rows + columns)), _FEWEST_PIECES, _MOST_PIECES)
    side = int(np.sqrt(_SHARE * search.left() / count))
    return pieces(samples, m, search, int(count), min(rows, max(side, 2 * height)), min(columns, side))
