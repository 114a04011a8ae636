"""What the alarms count in each frame: every item, and the pairs that tell most."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds.read.matrices import Indices
from daskmds.stream.blocks import Frame, togetherness
from daskmds.stream.contrasts import Rates

_MOST_PAIRS = 5000  # all those of a hundred items
_PIECES, _LEAST_PIECES = 32, 4  # of a reference, and of one of its frames
_CERTAIN = 1e18  # records, of the rate that an item's measure lacks


def pairs_to_watch(table: Indices, rows: int) -> Indices:
    """Each item with the partners that share most records with it, or would by chance. The rarer comes first."""
    counts, size, weight = table.diagonal(), len(table), togetherness(table, rows)
    share = max(1, _MOST_PAIRS // size) if size * (size - 1) > 2 * _MOST_PAIRS else size
    chosen = np.zeros(table.shape, bool)
    np.put_along_axis(chosen, np.argsort(-weight, axis=1, kind="stable")[:, :share], True, 1)
    pairs = np.array(np.nonzero(np.tril((chosen | chosen.T) & (weight > 0))))
    return np.where(counts[pairs[0]] <= counts[pairs[1]], pairs, pairs[::-1])


def pieces_for(reference: Indices) -> dict[int, int]:
    """The reference's frames that are cut, and into how many."""
    return dict.fromkeys(reference[-_PIECES:].tolist(), max(_LEAST_PIECES, -(-_PIECES // len(reference))))


class Tally(NamedTuple):
    """Of a frame cut into equal pieces, along the first axis."""

    rows: Indices
    watched: Indices  # the counts of the reference's items, and then of the pairs
    items: Any  # all that occur: names from a task, and places from then on
    counts: Indices  # of those, in the whole frame


def tally(names: pd.Index, pairs: Indices, frame: Frame, pieces: int) -> Tally:
    edges = np.unique(np.linspace(0, frame.rows, pieces + 1).round().astype(np.int64))
    watched = []
    for k in range(len(edges) - 1):  # one table at a time, for the sake of memory
        table = frame.tables([names], edges[k : k + 2])[0][0]
        watched.append(np.append(table.diagonal(), table[pairs.max(0), pairs.min(0)]))
    counts = frame.counts()
    counts = counts[counts > 0]
    return Tally(np.diff(edges), np.array(watched), counts.index, counts.to_numpy())


class Measures:
    """First one for each of the stream's items, then one for each pair. Pairs are places among the `tabled` items."""

    def __init__(self, tabled: Indices, pairs: Indices, items: int) -> None:
        self.pairs, self.items, self.tabled = pairs, items, len(tabled)
        # The two items of each; an item's own has it twice.
        self.ends = np.concatenate([[np.arange(items)] * 2, tabled[pairs]], axis=1)
        self.count = self.ends.shape[1]
        self.watched = np.append(tabled, np.arange(items, self.count))


def _rates(rows: Any, counts: Any, both: Any, pairs: Indices) -> Rates:
    size, rows = counts.shape[-1], np.expand_dims(rows, -1)
    hits, records = np.zeros((2, *counts.shape[:-1], 2, size + both.shape[-1]))
    one, other = counts[..., pairs[0]], counts[..., pairs[1]]
    hits[..., 0, :size], records[..., 0, :size], records[..., 1, :size] = counts, rows, _CERTAIN
    hits[..., 0, size:], records[..., 0, size:] = both, one
    hits[..., 1, size:], records[..., 1, size:] = other - both, rows - one
    return Rates(hits, records)


class Tallies(NamedTuple):
    measures: Measures
    by_frame: dict[int, Tally]

    def rows(self, frame: int) -> int:
        return int(self.by_frame[frame].rows.sum())

    def rates(self, frame: int) -> Rates:
        measures, tally, counts = self.measures, self.by_frame[frame], np.zeros(self.measures.items)
        counts[tally.items] = tally.counts
        both = tally.watched[:, measures.tabled :].sum(0)
        return _rates(tally.rows.sum(), counts, both, measures.ends[:, measures.items :])

    def frames(self, frames: Iterable[int], measures: Indices) -> Rates:
        return Rates(*map(np.array, zip(*(self.rates(k).of(measures) for k in frames), strict=True)))

    def pieces(self, frames: Iterable[int]) -> Rates:
        """Of the watched measures."""
        rows, watched = map(np.concatenate, zip(*(self.by_frame[k][:2] for k in frames), strict=True))
        return _rates(rows, watched[:, : self.measures.tabled], watched[:, self.measures.tabled :], self.measures.pairs)
