"""How records fall into frames: by count, by time, or by a column's values."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError, whole_number
from daskmds.read import calendar
from daskmds.read.batches import Batch, times_of
from daskmds.read.cells import look
from daskmds.read.files import natural
from daskmds.read.matrices import Indices
from daskmds.read.zones import NO_ZONE, from_wall, to_wall
from daskmds.variables import variable

MOST_FRAMES = 100_000


@dataclass(frozen=True)
class Framing:
    """A frame is known by its *key*: its number, or the column's value."""

    rows: int | None = None
    span: int | None = None  # nanoseconds
    by: str | None = None
    zone: str = NO_ZONE
    order: tuple[str, ...] = ()
    origin: int = 0  # the midnight of the first record's day or month, on the local clock

    @classmethod
    def asked(cls, frame: durations.Length | None, by: Any) -> "Framing":
        if frame is not None and by is not None:
            raise InputError("Give either frame (a count of rows, or a duration such as '1D') or by (a column).")
        if by is not None:
            return cls(by=str(by))
        frame = "1D" if frame is None else frame
        if durations.is_count(frame):
            return cls(rows=whole_number("frame", durations.count("frame", frame, 1), 1, 10**15))
        span = durations.nanoseconds("frame", frame)
        if span > 20_000 * durations.DAY:
            raise InputError(f"frame={frame!r} is longer than the limit, 20,000 days.")
        return cls(span=span)

    def of(self, timed: bool, zone: str, order: tuple[str, ...]) -> "Framing":
        if self.span and not timed:
            raise InputError(
                f"frame='{durations.spell(self.span)}' is a duration, but the records have no time column. "
                "Name it as time, or give frame as a count of rows."
            )
        return replace(self, zone=zone, order=order)

    def from_midnight(self, first: int) -> "Framing":
        assert self.span
        return replace(self, origin=calendar.start_of(int(to_wall(np.array([first]), self.zone)[0].value), self.span))

    def described(self) -> dict[str, Any]:
        if self.span:
            return {"frame": durations.spell(self.span), "origin": durations.stamp(self.origin), "timezone": self.zone}
        return {"frame": self.rows} if self.rows else {"by": self.by}

    def starts(self, numbers: Any) -> Indices:
        """When these frames begin, in UTC. Frames over an hour keep to the local clock across summer time."""
        assert self.span
        local, numbers = self.span > durations.HOUR, np.asarray(numbers, np.int64)
        return from_wall(calendar.moved(self.origin, self.span, numbers * local), self.zone) + numbers * self.span * (
            not local
        )

    def numbers(self, low: int, high: int) -> range:
        """The frames from that of one time, or row, to that of another."""
        if self.rows:
            return _limited(range(low // self.rows, high // self.rows + 1))
        assert self.span
        zero, slack = int(self.starts([0])[0]), 1 + 2 * durations.HOUR // max(self.span, durations.HOUR)
        guesses = (np.arange(-slack, slack + 1) + (time - zero) // self.span for time in (low, high))
        first, last = (int(k[self.starts(k) <= time][-1]) for k, time in zip(guesses, (low, high), strict=True))
        return _limited(range(first, last + 1))

    def arranged(self, batch: Batch) -> Batch:
        """With each frame's records together, and in order of time."""
        return batch if self.rows else batch.sorted_by(batch.times if self.span else batch.groups)

    def split(self, batch: Batch, before: int) -> tuple[list[Any], Indices]:
        """The keys of an arranged batch's frames, and their edges in it. `before` counts the earlier records."""
        if not batch.rows:
            return [], np.zeros(1, np.int64)
        if self.by:
            assert batch.groups is not None and batch.labels is not None
            keys: Any = batch.labels
            edges = np.searchsorted(batch.groups, np.arange(len(keys) + 1))
        elif self.rows:
            keys = self.numbers(before, before + batch.rows - 1)
            edges = (np.arange(keys.start, keys.stop + 1) * self.rows - before).clip(0, batch.rows)
        else:
            assert batch.times is not None
            keys = self.numbers(int(batch.times[0]), int(batch.times[-1]))
            edges = np.searchsorted(batch.times, self.starts(np.arange(keys.start, keys.stop + 1)))
        held = np.flatnonzero(np.diff(edges))
        return [keys[k] for k in _limited(held.tolist())], np.append(edges[held], batch.rows)

    def all_keys(self, found: Any, first: int | None = 0) -> list[Any]:
        """Every frame in order, given the keys of some that hold records."""
        if not found:
            raise InputError("There are no records: the table has no rows. Give some.")
        if not self.by:
            return list(_limited(range(first or 0, max(found) + 1)))
        labels = sorted(_limited(found), key=natural)
        values = pd.Index(self.order).get_indexer(labels) if set(labels) <= set(self.order) else _typed(labels)
        return labels if values.dtype == object else [labels[k] for k in np.argsort(values, kind="stable")]

    def axis(self, keys: list[Any]) -> xr.Variable:
        if self.span:
            return variable("frame", self.starts(keys).view("M8[ns]"), "start of the frame")
        return variable("frame", _typed(keys), self.by) if self.by else variable("frame", keys, "frame")


def _limited(frames: Any) -> Any:
    if len(frames) > MOST_FRAMES:
        raise InputError(
            f"The records span {len(frames):,} frames, and the limit is {MOST_FRAMES:,}. "
            "Give a longer frame, or look for a stray time stamp."
        )
    return frames


def _typed(labels: list[str]) -> Any:
    """Labels as numbers or dates, if they all are."""
    words = pd.Series(labels, dtype=object)
    values = pd.to_numeric(words, errors="coerce")
    if all(look(label) in ("date", "stamp") for label in labels):
        with suppress(InputError):  # day first or month first: they stay text
            values = pd.Series(times_of(words, "by").view("M8[ns]"))
    return (values if values.notna().all() and values.is_unique else words).to_numpy()
