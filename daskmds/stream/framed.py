"""A history's records by frame.

Blocks of equal length, late records and a refreshed reference all need a frame's records again. Packed, they are a
small fraction of the input, which is therefore read only once.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds import tasks
from daskmds.errors import InputError
from daskmds.history import parts
from daskmds.history.records import Records
from daskmds.read.batches import Batch, hashed
from daskmds.read.matrices import Dense
from daskmds.read.switches import MOST_ITEMS
from daskmds.store.cache import Cache
from daskmds.store.results import fingerprint
from daskmds.stream.blocks import Frame
from daskmds.stream.frames import Framing

_BUNDLE_FRAMES, _BUNDLE_BYTES, _BUNDLE_ITEMS = 16, 2**22, 1024  # frames share a task while it stays below all of these


class Index(NamedTuple):
    """Of a chunk: its items, and for each frame that it has records of, the key, rows, bytes and a digest."""

    items: Any
    keys: Any
    rows: Any
    sizes: Any
    digests: Any


def _digest(batch: Batch) -> str:
    """The same for the same records, whatever else their file holds."""
    matrix = batch.matrix
    if isinstance(matrix, Dense):
        return fingerprint(batch.items, matrix.bits, batch.rows, batch.times)
    used, places = np.unique(matrix.entries, return_inverse=True)
    return fingerprint(matrix.starts, hashed([batch.items[k] for k in used])[places], batch.times)


def _bundle(function: Callable[..., Any], jobs: list[tuple[Any, ...]], *shared: Any) -> list[Any]:
    return [function(*shared, *job) for job in jobs]


def _bundles(jobs: Iterable[tuple[Any, ...]], items: int) -> Iterator[list[tuple[Any, ...]]]:
    bundle, size = [], 0
    for job in jobs:
        bundle.append(job)
        size += sum(part.size for part in job[0].slices)
        if len(bundle) == _BUNDLE_FRAMES or size > _BUNDLE_BYTES or len(bundle) * items * 2 > _BUNDLE_ITEMS:
            yield bundle
            bundle, size = [], 0
    yield from [bundle] * bool(bundle)


def in_tasks(
    function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], items: int = 0, shared: Sequence[Any] = ()
) -> Iterator[Any]:
    """`function(*shared, frame, ...)` for each job in turn, through Dask and a bounded number at a time."""
    bundles = _bundles(jobs, items)
    while wave := list(islice(bundles, 4 * tasks.thread_count())):
        for results in tasks.gather(tasks.task(_bundle, function, own, needs=shared) for own in wave):
            yield from results


class Frames:
    def __init__(self, records: Records, framing: Framing) -> None:
        self.form, self.store = records.kind["the form"], records.history.store
        self._chunks = records.chunks(by_time=bool(framing.span))
        if framing.span:
            framing = framing.from_midnight(min(chunk.first for chunk in self._chunks if chunk.first is not None))
        self.framing, self.cache, self.index_names, self._befores = framing, Cache(self.store, Index, []), [], [0]
        self._sorted, self._room = dict[int, Batch](), parts.MEMORY
        self._slices: dict[Any, list[tuple[int, str]]] = defaultdict(list)  # each frame's chunks, with digests
        self._sizes: dict[Any, float] = defaultdict(float)
        items: dict[str, None] = {}
        rows = Counter[Any]()
        for k, chunk in enumerate(self._chunks):
            name = fingerprint(chunk.name, framing.described(), self._befores[k] if framing.rows else 0)
            index = self.cache[name] = self.cache.get(name) or self._index(k)
            self.index_names.append(name)
            self._befores.append(self._befores[k] + int(index.rows.sum()))
            items |= dict.fromkeys(index.items)
            keys = index.keys if framing.by else map(int, index.keys)
            for key, count, size, digest in zip(keys, index.rows, index.sizes, index.digests, strict=True):
                self._slices[key].append((k, digest))
                self._sizes[key] += size
                rows[key] += count
            if len(items) > MOST_ITEMS:
                raise InputError(f"There are over {MOST_ITEMS:,} different items, which is the limit.")
        self.items, self.log_times = pd.Index(list(items), dtype=object), records.log_times
        self.keys = framing.all_keys(self._slices, first=None if framing.by else min(self._slices))
        self.rows, self.labels = np.array([rows[key] for key in self.keys], np.int64), framing.axis(self.keys).values

    def _arranged(self, k: int) -> Batch:
        if k in self._sorted:
            return self._sorted[k]
        batch = self._chunks[k].load()
        arranged = self.framing.arranged(batch)
        if arranged is not batch and arranged.size <= self._room:
            self._sorted[k], self._room = arranged, self._room - arranged.size
        return arranged

    def _index(self, k: int) -> Index:
        batch = self._arranged(k)
        keys, edges = self.framing.split(batch, self._befores[k])
        digests = [_digest(batch.cut(*edges[at : at + 2].tolist())) if self.store else "" for at in range(len(keys))]
        items, labels, marks = (np.array(list(map(str, own)), object) for own in (batch.items, keys, digests))
        return Index(items, labels, np.diff(edges), np.diff(edges) * (batch.size / batch.rows), marks)

    def mark(self, frame: int) -> Any:
        """Changes whenever the frame's records do."""
        return self.keys[frame], [digest for _, digest in self._slices[self.keys[frame]]]

    def mapped(self, function: Callable[[Frame], Any], numbers: Any, items: int = 0) -> Iterator[Any]:
        return in_tasks(function, zip(self.each(numbers)), items)

    def each(self, frames: Any) -> Iterator[Frame]:
        """Frames are gathered as many at a time as fit in memory, so that unsorted chunks are read few times."""
        keys = [self.keys[frame] for frame in frames]
        loads = np.cumsum([self._sizes[key] for key in keys]) // parts.MEMORY
        for load in np.unique(loads):
            slices: dict[Any, list[Batch]] = {keys[k]: [] for k in np.flatnonzero(loads == load)}
            for k in sorted({k for key in slices for k, _ in self._slices[key]}):
                batch = self._arranged(k)
                found, edges = self.framing.split(batch, self._befores[k])
                for key, start, stop in zip(found, edges.tolist(), edges[1:].tolist(), strict=False):
                    if key in slices:
                        slices[key].append(batch.cut(start, stop))
            for key in list(slices):
                yield Frame(slices.pop(key), bool(self.framing.span))
