"""When a running job saves, and what it tells `daskmds status` meanwhile."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from daskmds.errors import InputError, StoreBusyError
from daskmds.progress import Pace
from daskmds.store.writer import PROGRESS, Writer

_LONGEST_PAUSE = 90.0  # seconds


class Checkpoints:
    """Saves about every sixteenth of the work, but never so often that saving takes 3% of the time; and on leaving."""

    def __init__(self, writer: Writer | None, work: float, save: Callable[[Writer], None], earlier: float = 0) -> None:
        self.writer, self.work, self.earlier, self._save = writer, work, earlier, save
        self.pace, self.saved_at = Pace(work), time.monotonic()
        self.cost = self.unsaved = 0.0

    def add(self, work: float) -> None:
        if not self.writer:
            return
        self.pace.add(work)
        self.unsaved += work
        done = 1 - max(0.0, self.work - self.pace.done) / (self.work + self.earlier)
        self.writer.claim.progress = {"done": round(done, 4), "seconds_left": round(self.pace.seconds_left(), 1)}
        waited = time.monotonic() - self.saved_at
        if waited > _LONGEST_PAUSE or (self.unsaved > self.work / 16 and waited > 30 * self.cost):
            self.save()

    def save(self) -> None:
        if self.writer and self.unsaved:
            began = time.monotonic()
            self._save(self.writer)
            if self.pace.done < 0.999999 * self.work:
                self.writer.put_json(PROGRESS, {"done": self.writer.claim.progress["done"]})
            self.saved_at, self.unsaved = time.monotonic(), 0.0
            self.cost = self.saved_at - began

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        with suppress(*((OSError, StoreBusyError, InputError) if failure else ())):  # the first error is reported
            self.save()
            if self.writer and not failure and self.writer.get(PROGRESS):
                self.writer.delete(PROGRESS)
