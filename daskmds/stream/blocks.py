"""A frame's records as contiguous blocks, and how long a block must be for blocks to be exchangeable."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds.read.batches import Batch
from daskmds.read.matrices import Indices, mirror
from daskmds.stream.items import total

_MOST_PER_FRAME = 32
_LEAST_TOGETHER = 4  # records
ENOUGH, _ENOUGH_WHOLE = 14, 20  # blocks in a reference; and if a frame is only one
_RESIDUAL_DEPENDENCE = 0.3  # the share of variance that dependence too weak to show may add
_LEAST_FILL = 0.25  # of a block, for a frame to be one
_GROUP = 16  # items whose pairs are searched for dependence together


@dataclass
class Frame:
    """Its records lie in slices, each in order; those of a frame by time may interleave."""

    slices: list[Batch]
    by_time: bool

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.slices)

    def counts(self) -> pd.Series:
        """How many records hold each item that occurs."""
        return total(pd.Series(part.matrix.counts(), pd.Index(part.items, dtype=object)) for part in self.slices)

    def _ranks(self) -> list[Any] | None:
        """Each record's place in the frame, where that is not the order of the slices."""
        times: list[Any] = [part.times for part in self.slices] if self.by_time else []
        if all(one[-1] <= other[0] for one, other in pairwise(times)):
            return None
        ranks = np.empty(self.rows, np.int64)
        ranks[np.argsort(np.concatenate(times), kind="stable")] = np.arange(self.rows)
        return np.split(ranks, np.cumsum([len(part) for part in times[:-1]]))

    def tables(self, groups: list[pd.Index], edges: Indices) -> list[Indices]:
        """For each group of items, the lower triangles of Z'Z between these edges."""
        found = [np.zeros((len(edges) - 1, len(items), len(items)), np.int64) for items in groups]
        ranks, before = self._ranks(), 0
        for k, part in enumerate(self.slices):
            own = np.searchsorted(ranks[k], edges) if ranks else (edges - before).clip(0, part.rows)
            names = pd.Index(part.items, dtype=object)
            for items, tables in zip(groups, found, strict=True):
                part.matrix.add_tables(items.get_indexer(names), own, tables)
            before += part.rows
        return found

    def table(self, items: pd.Index) -> Indices:
        """Z'Z."""
        mirror(tables := self.tables([items], np.array([0, self.rows]))[0])
        return tables[0]


triangle = lru_cache(maxsize=8)(np.tril_indices)


def pair_index(i: Any, j: Any) -> Any:
    """Where a pair lies in a lower triangle read by rows, which lets later items follow the earlier ones."""
    high = np.maximum(i, j)
    return high * (high + 1) // 2 + np.minimum(i, j)


@dataclass
class BlockTables:
    items: pd.Index
    rows: Indices  # of each block
    pairs: Any  # (pairs, blocks): records that hold both
    all_rows: int
    all_pairs: Indices  # of all the records, whether in a block or not
    inflation: float = 1.0  # of the variance of neighbouring blocks' sums

    @classmethod
    def of(cls, frame: Frame, items: pd.Index, length: float, most: int, halve: bool = False) -> "BlockTables":
        """Blocks of about this length that fill the frame or, if that takes too many, are spread over it.

        With `halve`, a frame of about one block gives two: alone, one can hardly be told from a few dozen others.
        """
        fill = frame.rows / length
        count = max(round(fill), int(fill >= _LEAST_FILL), 2 * int(halve and fill > 0.75 and frame.rows > 1))
        edges = np.linspace(0, frame.rows, max(count, 1) + 1).round().astype(np.int64) if count <= most else None
        if edges is None:
            starts = np.arange(most) * frame.rows // most
            edges = np.append(np.column_stack([starts, starts + int(length)]), frame.rows)
        kept = slice(count) if count <= most else slice(0, None, 2)
        pairs = frame.tables([items], edges)[0][:, *triangle(len(items))]
        return cls(items, np.diff(edges)[kept], pairs[kept].T.astype(np.int32, order="C"), frame.rows, pairs.sum(0))

    @classmethod
    def joined(cls, parts: Iterable["BlockTables"]) -> "BlockTables":
        rows, pairs, all_rows, all_pairs = [], [], 0, np.zeros(1, np.int64)
        for part in parts:
            rows.append(part.rows)
            pairs.append(part.pairs)
            all_rows, all_pairs = all_rows + part.all_rows, all_pairs + part.all_pairs
        return cls(part.items, np.concatenate(rows), np.concatenate(pairs, axis=1), all_rows, all_pairs)

    def table(self, size: int) -> Indices:
        """Z'Z of all the records, padded with items that never occur."""
        table = np.zeros((size, size), np.int64)
        i, j = triangle(len(self.items))
        table[i, j] = table[j, i] = self.all_pairs
        return table


def togetherness(table: Indices, rows: int) -> Any:
    """From Z'Z, the records that each pair shares or would by chance, whichever are more; 0 if too few to test."""
    counts = table.diagonal()
    shared = np.maximum(table, np.outer(counts, counts) / rows)
    np.fill_diagonal(shared, 0)
    return shared * (shared >= _LEAST_TOGETHER)


def most_blocks(items: int) -> int:
    """Of a reference or a frame, for the sake of memory."""
    return int(np.clip(2**25 // items**2, 64, 8192))


def _dependent(features: Any, scarce: bool) -> bool:
    """Whether neighbouring blocks (rows) are more alike than others, over all features or in any one."""
    count = len(features)
    features = features[:, features.std(0) > 1e-12]
    if count < 8 or not features.size:
        return False
    unit = (features - features.mean(0)) / features.std(0)
    next_door = (unit[1:] * unit[:-1]).sum(1)
    # Against the likeness of any two blocks, whose mean follows from the centring.
    rng = np.random.default_rng(0)
    one = rng.integers(count, size=400)
    anywhere = (unit[one] * unit[(one + rng.integers(1, count, size=400)) % count]).sum(1)
    excess = next_door.mean() + unit.shape[1] / (count - 1)
    if scarce:
        # Halving these would cripple the test, which the slow drift of a few items does not justify.
        return bool(excess / unit.shape[1] > 0.3)
    if excess * np.sqrt(count - 1) > 2.6 * anywhere.std():
        return True
    above = unit > 0
    sides = above[:, np.minimum(above.sum(0), (~above).sum(0)) >= 12].astype(np.float32)
    sides = (sides - sides.mean(0)) / sides.std(0)
    runs = ((sides[1:] * sides[:-1]).sum(0) + 1) / np.sqrt(count)
    return bool(runs.size) and runs.max() > NormalDist().inv_cdf(1 - 0.005 / runs.size)


def _features(frame: Frame, items: pd.Index, length: float) -> Any:
    """For each block, the prevalences and some of the covariances."""
    edges = np.linspace(0, frame.rows, min(round(frame.rows / length), 4096) + 1).round().astype(np.int64)
    found = []
    for tables in frame.tables([items[at : at + _GROUP] for at in range(0, len(items), _GROUP)], edges):
        shares = tables / np.diff(edges)[:, None, None]
        means, (i, j) = shares.diagonal(axis1=1, axis2=2), triangle(tables.shape[1], -1)
        found.append((means, shares[:, i, j] - means[:, i] * means[:, j]))
    return [np.concatenate(kind, axis=1) for kind in zip(*found, strict=True)]


class BlockChoice(NamedTuple):
    rows: float
    variance_inflation: float


def block_length(each: Callable[..., Iterable[Any]], sizes: Indices, items: pd.Index) -> BlockChoice:
    """A fraction of the usual frame, since only whole frames are sure to hold whole daily or weekly cycles.

    Blocks are doubled until no dependence shows. Dependence too weak to show still raises false alarms,
    so they are then doubled up to thrice more, as far as that leaves the test enough of them. The
    dependence that is left halves with each doubling. `each` calls a function on the reference's frames.
    """
    usual = float(np.median(sizes))
    whole = sum(sizes) / usual
    room = min(np.clip(2**22 // len(items) ** 2, 64, 256) / whole, _MOST_PER_FRAME, usual)
    finest = 2 ** int(np.log2(max(room, 1)))
    first = per_frame = min(4 * finest, 2 ** int(np.log2(usual)))
    kinds = zip(*each(partial(_features, items=items, length=usual / per_frame)), strict=True)
    means, covariances = (np.concatenate(kind) for kind in kinds)

    def enough(per_frame: int) -> bool:
        return per_frame * whole >= (ENOUGH if per_frame > 1 else _ENOUGH_WHOLE)

    while per_frame > 1 and any(_dependent(kind, not enough(per_frame // 2)) for kind in (means, covariances)):
        per_frame //= 2
        means, covariances = ((kind[:-1:2] + kind[1::2]) / 2 for kind in (means, covariances))
    clear = per_frame
    if per_frame < first:
        per_frame = next((k for k in (per_frame // 8, per_frame // 4, per_frame // 2) if enough(k)), per_frame)
    per_frame = min(per_frame, finest)
    is_autocorrelated = per_frame > 1 and clear < first
    return BlockChoice(usual / per_frame, 1 + _RESIDUAL_DEPENDENCE * per_frame / clear if is_autocorrelated else 1)
