"""Records by items, as packed bits or as baskets, and their counts of items together (Z'Z)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from daskmds.jit import inner

Words = NDArray[np.uint64]
Indices = NDArray[np.int64]

_TILE_WORDS, _PANEL = 512, 128  # four rows of a tile fit the first cache, and a panel the second


@dataclass(frozen=True)
class Dense:
    bits: Words  # (items, words); record k is bit k % 64 of word k // 64, and spare bits are 0
    rows: int

    @classmethod
    def of(cls, cells: NDArray[np.bool_]) -> "Dense":
        rows, items = cells.shape
        bits = np.zeros((items, -(-rows // 64)), np.uint64)
        if abs(cells.strides[0]) <= abs(cells.strides[1]):
            bits.view(np.uint8)[:, : -(-rows // 8)] = np.packbits(cells.T, axis=1, bitorder="little")
        else:
            _pack_rows(np.ascontiguousarray(cells).view(np.uint8), bits, np.empty(items, np.uint64))
        return cls(bits, rows)

    @classmethod
    def of_runs(cls, codes: Indices, firsts: Indices, stops: Indices, rows: int, items: int) -> "Dense":
        """From the first record and the stop of each run of an item. The runs of one item do not overlap."""
        bits, full, edges = np.zeros((items, rows // 64 + 1), np.uint64), ~np.uint64(0), np.append(firsts, stops)
        # An edge flips the rest of its word, and a word that ends flipped flips all that follow.
        np.bitwise_xor.at(bits, (np.tile(codes, 2), edges // 64), full << (edges % 64).astype(np.uint64))
        bits[:, 1:] ^= np.bitwise_xor.accumulate(bits[:, :-1] >> np.uint64(63), axis=1) * full
        return cls(np.ascontiguousarray(bits[:, : -(-rows // 64)]), rows)

    def _columns(self) -> Any:
        return (np.unpackbits(row.view(np.uint8), count=self.rows, bitorder="little") for row in self.bits)

    def take(self, rows: Indices) -> "Dense":
        return Dense.of(np.stack([column[rows] for column in self._columns()]).T.view(bool))

    def cut(self, start: int, stop: int) -> "Dense":
        first, shift, count = start // 64, start % 64, -(-(stop - start) // 64)
        bits = self.bits[:, first : first + count] >> np.uint64(shift)
        if shift:
            later = self.bits[:, first + 1 : first + count + 1]
            bits[:, : later.shape[1]] |= later << np.uint64(64 - shift)
        bits[:, -1:] &= np.uint64(2**64 - 1 >> (start - stop) % 64)
        return Dense(bits, stop - start)

    def counts(self) -> Indices:
        return np.bitwise_count(self.bits).sum(1, dtype=np.int64)

    def sums(self, weights: Words) -> Words:
        """Each record's sum of its items' weights."""
        total = np.zeros(self.rows, np.uint64)
        for column, weight in zip(self._columns(), weights, strict=True):
            total += column * weight
        return total

    def add_tables(self, places: Indices, edges: Indices, out: Any) -> None:
        """Add to out[k] the lower triangle of Z'Z for records edges[k] to edges[k + 1].

        Item i has row and column places[i], or none if that is -1.
        """
        sources = np.full(-(-out.shape[1] // 4) * 4, -1)
        sources[places[places >= 0]] = np.flatnonzero(places >= 0)
        tile = np.zeros((len(sources), min(_TILE_WORDS, self.bits.shape[1]) + 8), np.uint64)
        _dense_tables(self.bits, sources, edges, tile, out)


@dataclass(frozen=True)
class Sparse:
    starts: Indices  # record k holds entries[starts[k] : starts[k + 1]], each once
    entries: NDArray[np.int32]
    items: int

    @classmethod
    def of(cls, records: Any, entries: Any, rows: int, items: int) -> "Sparse":
        """From pairs of record and item, in any order. Repeats count once."""
        from scipy.sparse import csr_array

        matrix = csr_array((np.ones(len(entries), bool), (records, entries)), (rows, max(items, 1)))
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), items)

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    def records(self) -> Indices:
        """The record of each entry."""
        return np.repeat(np.arange(self.rows), np.diff(self.starts))

    def take(self, rows: Indices) -> "Sparse":
        sizes = np.diff(self.starts)[rows]
        starts = np.append(0, np.cumsum(sizes))
        taken = np.repeat(self.starts[rows] - starts[:-1], sizes) + np.arange(starts[-1])
        return Sparse(starts, self.entries[taken], self.items)

    def cut(self, start: int, stop: int) -> "Sparse":
        starts = self.starts[start : stop + 1]
        return Sparse(starts - starts[0], self.entries[starts[0] : starts[-1]].copy(), self.items)

    def counts(self) -> Indices:
        counts = np.zeros(self.items, np.int64)
        _count(self.entries, counts)
        return counts

    def sums(self, weights: Words) -> Words:
        return np.diff(np.append(np.uint64(0), np.cumsum(weights[self.entries]))[self.starts])

    def add_tables(self, places: Indices, edges: Indices, out: Any) -> None:
        _sparse_tables(self.starts, self.entries, places, edges, np.empty(out.shape[1], np.uint64), out)


Matrix = Dense | Sparse


@inner
def mirror(tables: Any) -> None:
    """Fill each upper triangle from the lower."""
    size = tables.shape[1]
    for table in tables:
        for corner in range(0, size, 16):  # in strips, so that the reads down a column stay in cache
            for j in range(corner, size):
                for i in range(corner, min(corner + 16, j)):
                    table[i, j] = table[j, i]


@inner
def _pack_rows(cells: NDArray[np.uint8], bits: Words, word: Words) -> None:
    for w in range(bits.shape[1]):
        for j in range(len(word)):
            word[j] = 0
        for k in range(min(64, len(cells) - 64 * w)):
            row, bit = cells[64 * w + k], np.uint64(1) << np.uint64(k)
            for j in range(len(word)):
                word[j] |= bit if row[j] else np.uint64(0)
        for j in range(len(word)):
            bits[j, w] = word[j]


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@inner
def _dense_tables(bits: Words, sources: Indices, edges: Indices, tile: Words, out: Any) -> None:
    full, size = ~np.uint64(0), out.shape[1]
    for block in range(len(edges) - 1):
        start, stop, table = edges[block], edges[block + 1], out[block]
        while start < stop:
            first = start // 64
            end = min(stop, 64 * (first + _TILE_WORDS))
            count = (end + 63) // 64 - first
            for i in range(size):
                if sources[i] >= 0:
                    source, target = bits[sources[i], first:], tile[i]
                    for w in range(count):
                        target[w] = source[w]
                    target[0] &= full << np.uint64(start % 64)
                    target[count - 1] &= full >> np.uint64(-end % 64)
            for panel in range(0, size, _PANEL):
                for i in range(panel, size, 4):
                    a, b, c, d = tile[i], tile[i + 1], tile[i + 2], tile[i + 3]
                    for j in range(panel, min(panel + _PANEL, i + 4, size)):
                        other, na = tile[j], np.uint64(0)
                        nb = nc = nd = na
                        for w in range(count):
                            na, nb = na + _ones(a[w] & other[w]), nb + _ones(b[w] & other[w])
                            nc, nd = nc + _ones(c[w] & other[w]), nd + _ones(d[w] & other[w])
                        for k, found in enumerate((na, nb, nc, nd)):
                            if j <= i + k < size:
                                table[i + k, j] += np.int64(found)
            start = end


@inner
def _count(entries: NDArray[np.int32], counts: Indices) -> None:
    for entry in entries:
        counts[entry] += 1


@inner
def _sparse_tables(
    starts: Indices, entries: NDArray[np.int32], places: Indices, edges: Indices, held: Words, out: Any
) -> None:
    for block in range(len(edges) - 1):
        table = out[block]
        for record in range(edges[block], edges[block + 1]):
            count = 0
            for k in range(starts[record], starts[record + 1]):
                place = places[entries[k]]
                if place >= 0:
                    one = held[count] = np.uint64(place)  # unsigned: no wrap-around test per access
                    count += 1
                    for other in range(count):
                        table[max(one, held[other]), min(one, held[other])] += 1
