"""Frames' measures, kept in a store by a digest of the frame and its past, so that each is taken once."""

import hashlib
from collections.abc import Callable

import numpy as np

from daskmds.novelty.frames import Cut
from daskmds.novelty.measures import Measured, measure
from daskmds.store.cache import Cache
from daskmds.store.objects import Objects


class Measures:
    def __init__(self, store: Objects | None, cut: Cut) -> None:
        self.cut, self.used, self.known = cut, list[str](), Cache(store, Measured, [])
        self.on_measured: Callable[[], None] = lambda: None

    def __call__(self, number: int, past: list[int]) -> Measured:
        frame, frames, m = self.cut.frames[number], [self.cut.frames[k] for k in past], self.cut.window
        is_joined = (np.diff(past, append=-1) == 1).tolist()
        parts = bytes([m]), frame.digest, *(own.digest for own in frames), bytes(is_joined)
        name = hashlib.sha256(b"".join(parts)).hexdigest()
        if name not in self.known:
            self.known[name] = measure(frame, frames, is_joined, m)
            self.on_measured()
        self.used.append(name)
        return self.known[name]
