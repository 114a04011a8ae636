"""Frames' measures, kept in a store by a digest of the frame and its past, so that each is taken once."""

import hashlib
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from daskmds.novelty.frames import Cut
from daskmds.novelty.measures import Measured, measure
from daskmds.store.objects import Objects
from daskmds.store.parquet import cache_key, cached, encode
from daskmds.store.writer import Writer

_NAME = "measures"


class Measures:
    def __init__(self, store: Objects | None, cut: Cut) -> None:
        self.cut, self.used, self.known = cut, set[bytes](), dict[bytes, Measured]()
        self.on_measured: Callable[[], None] = lambda: None
        if (kept := cached(store, _NAME)) and kept[1] == {"window": cut.window} and (rows := len(kept[0])):
            columns = (kept[0][name].combine_chunks().flatten().to_numpy() for name in Measured._fields)
            measured = map(Measured, *(column.reshape(rows, -1) for column in columns))
            self.known = dict(zip(kept[0]["digest"].to_pylist(), measured, strict=True))
        self._stored = set(self.known)

    def __call__(self, number: int, past: list[int]) -> Measured:
        frame, frames = self.cut.frames[number], [self.cut.frames[k] for k in past]
        is_joined = (np.diff(past, append=-1) == 1).tolist()
        digest = hashlib.sha256(b"".join([frame.digest, *(own.digest for own in frames), bytes(is_joined)])).digest()
        if digest not in self.known:
            self.known[digest] = measure(frame, frames, is_joined, self.cut.window)
            self.on_measured()
        self.used.add(digest)
        return self.known[digest]

    def save(self, writer: Writer, only_used: bool = False) -> None:
        digests = sorted(self.used if only_used else self.known)
        if set(digests) != self._stored:
            columns = {name: [getattr(self.known[key], name) for key in digests] for name in Measured._fields}
            writer.put(cache_key(_NAME), encode(pa.table({"digest": digests} | columns), {"window": self.cut.window}))
            self._stored = set(digests)
