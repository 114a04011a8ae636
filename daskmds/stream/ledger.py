"""The records that a stream has taken in, in compact chunks: in the store, or else in memory or a temporary one.

Blocks of equal length, late records and a refreshed reference all need a frame's records again. Packed,
they are a small fraction of the input, which is therefore read only once.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds.errors import InputError
from daskmds.store.results import fingerprint
from daskmds.store.writer import Work, Writer, load_work, work_key, writing
from daskmds.stream.batches import Batch
from daskmds.stream.blocks import Frame
from daskmds.stream.frames import Framing
from daskmds.stream.matrices import Dense, Sparse

MEMORY = 2**28  # bytes of records held, and again of records gathered into frames


class Chunk(NamedTuple):
    name: str  # a digest of its content
    source: str  # the file that it came from
    rows: int
    size: int
    first: int | None  # its earliest and latest time
    last: int | None
    labels: list[str] | None


def _to_work(batch: Batch) -> Work:
    matrix, arrays = batch.matrix, batch.arrays()
    if isinstance(matrix, Dense):
        arrays["bits"] = matrix.bits
    else:
        arrays |= {"sizes": np.diff(matrix.starts).astype(np.int32), "entries": matrix.entries}
    if "times" in arrays:  # steps compress where times do not
        arrays["steps"] = np.diff(arrays.pop("times"), prepend=0)
    return Work({"items": batch.items, "labels": batch.labels, "rows": batch.rows}, arrays)


def _from_work(work: Work) -> Batch:
    facts, arrays = work
    matrix: Dense | Sparse
    if "bits" in arrays:
        matrix = Dense(arrays["bits"], facts["rows"])
    else:
        matrix = Sparse(
            np.append(0, np.cumsum(arrays["sizes"], dtype=np.int64)), arrays["entries"], len(facts["items"])
        )
    times = np.cumsum(arrays["steps"]) if "steps" in arrays else None
    return Batch(facts["items"], matrix, times, arrays.get("groups"), facts["labels"], arrays.get("ids"))


class Ledger:
    def __init__(self, writer: Writer | None, cleanup: ExitStack) -> None:
        self.writer, self._shelf, self._cleanup = writer, writer, cleanup
        self._held: dict[str, Batch] = {}
        self._room = MEMORY
        work = load_work(writer, "records") if writer else None
        self._saved = work.facts if work else None
        self.facts: dict[str, Any] = dict(self._saved or {"files": {}, "date_order": None, "asked": {}, "edition": 0})
        self.chunks = [Chunk(*chunk) for chunk in self.facts.pop("chunks", [])]
        self.items = pd.Index(self.facts.pop("items", []), dtype=object)  # only grows: results refer to places in it

    def clear(self) -> None:
        self.chunks, self.items = [], self.items[:0]
        self.facts |= {"files": {}, "edition": self.facts["edition"] + 1}  # old outcomes number the items otherwise

    def keep(self, batch: Batch, source: str) -> Chunk:
        """Put a batch away. It counts once its chunk is in `chunks`."""
        work = _to_work(batch)
        name, size = fingerprint(work.facts, *work.arrays.values()), sum(a.nbytes for a in work.arrays.values())
        if not self._hold(name, batch, size) and not self._shelf:
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="daskmds-"))
            self._shelf = self._cleanup.enter_context(writing(folder))
        if self._shelf and (self.writer or name not in self._held):
            self._shelf.save_work(f"records/{name}", work)
        self.items = self.items.union(pd.Index(batch.items, dtype=object), sort=False)
        first, last = (None, None) if batch.times is None else (int(batch.times.min()), int(batch.times.max()))
        labels = batch.labels and [batch.labels[k] for k in np.flatnonzero(np.bincount(np.asarray(batch.groups)))]
        return Chunk(name, source, batch.rows, size, first, last, labels)

    def _hold(self, name: str, batch: Batch, size: int) -> bool:
        if name not in self._held and size <= self._room:
            self._held[name], self._room = batch, self._room - size
        return name in self._held

    def load(self, chunk: Chunk) -> Batch:
        if chunk.name in self._held:
            return self._held[chunk.name]
        assert self._shelf
        work = load_work(self._shelf, name := f"records/{chunk.name}")
        if work is None:
            raise InputError(
                f"{work_key(name)} is missing from {self._shelf.name}. "
                "Restore it from a copy, or run on all the input with a new store."
            )
        batch = _from_work(work)
        self._hold(chunk.name, batch, chunk.size)
        return batch

    def save(self) -> None:
        facts = self.facts | {"chunks": list(map(list, self.chunks)), "items": self.items.tolist()}
        if self.writer and facts != self._saved:
            self.writer.save_work("records", Work(facts, {}))
            self._saved = facts

    def tidy(self) -> None:
        """Delete the chunks that do not count. Call it after `save`."""
        if self.writer:
            wanted = {work_key(f"records/{chunk.name}") for chunk in self.chunks}
            for key in set(self.writer.keys("work/records")) - wanted:
                self.writer.delete(key)


class Frames:
    """A ledger's records by frame."""

    def __init__(self, ledger: Ledger, framing: Framing) -> None:
        self.ledger, chunks = ledger, ledger.chunks
        self.befores = np.cumsum([0, *(chunk.rows for chunk in chunks)]).tolist()
        if framing.span and chunks:
            framing = framing.from_midnight(min(chunk.first for chunk in chunks if chunk.first is not None))
        self.framing = framing
        # The chunks that may hold records of each frame, and their share of its bytes.
        self._chunks: dict[Any, list[int]] = defaultdict(list)
        self._sizes: dict[Any, float] = defaultdict(float)
        for k, chunk in enumerate(chunks):
            ends: Any = (chunk.first, chunk.last) if framing.span else (self.befores[k], self.befores[k + 1] - 1)
            keys = chunk.labels if framing.by else framing.numbers(*ends)
            for key in keys or ():
                self._chunks[key].append(k)
                self._sizes[key] += chunk.size / len(keys or ())
        self.keys = framing.all_keys(self._chunks)

    def mark(self, frame: int) -> Any:
        """Changes whenever the frame's records may have."""
        key, by_rows = self.keys[frame], bool(self.framing.rows)
        return key, [(self.ledger.chunks[k].name, by_rows * self.befores[k]) for k in self._chunks[key]]

    def each(self, frames: Any) -> Iterator[Frame]:
        """Frames are gathered as many at a time as fit in memory, so that unsorted chunks are read few times."""
        keys = [self.keys[frame] for frame in frames]
        loads = np.cumsum([self._sizes[key] for key in keys]) // MEMORY
        for load in np.unique(loads):
            slices: dict[Any, list[Batch]] = {keys[k]: [] for k in np.flatnonzero(loads == load)}
            for k in sorted({k for key in slices for k in self._chunks[key]}):
                batch = self.framing.arranged(self.ledger.load(self.ledger.chunks[k]))
                found, edges = self.framing.split(batch, self.befores[k])
                for key, start, stop in zip(found, edges.tolist(), edges[1:].tolist(), strict=False):
                    if key in slices:
                        slices[key].append(batch.cut(start, stop))
            for key in list(slices):
                yield Frame(slices.pop(key), bool(self.framing.span))
