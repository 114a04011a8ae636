"""A series before it is on a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskmds import tasks
from daskmds.durations import HOUR, stamp
from daskmds.errors import InputError
from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times
from daskmds.read.zones import refuse_repeated_hour

_PIECE = 2**20  # rows


@dataclass(frozen=True)
class Readings:
    times: Times | None
    values: Floats  # the series, then each carried column: (columns, rows)
    unended: bool = False

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    @property
    def size(self) -> int:
        return self.values.nbytes + 8 * self.rows

    def take(self, rows: Any) -> "Readings":
        return Readings(None if self.times is None else self.times[rows], self.values[:, rows])

    def bare(self) -> "Readings":
        return Readings(None, self.values)

    def hashes(self) -> Any:
        hashes = np.zeros(self.rows, np.uint64) if self.times is None else pd.util.hash_array(self.times)
        for column in self.values:
            hashes = pd.util.hash_array(hashes ^ np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64))
        return hashes

    def blank(self) -> Any:
        return np.isnan(self.values[0])

    def content(self) -> list[Any]:
        return [self.times, *self.values]

    def pieces(self) -> list["Readings"]:
        """Of a fixed length, so that a file which grows keeps all but the last."""
        *whole, last = (self.take(slice(at, at + _PIECE)) for at in range(0, max(self.rows, 1), _PIECE))
        return [*whole, Readings(last.times, last.values, self.unended)]


def joined(parts: list[Any]) -> Any:
    """Along the last axis. On threads, since touching a year's worth of new memory takes as long as parsing."""
    edges = np.cumsum([0, *(part.shape[-1] for part in parts)])
    whole = np.empty((*parts[0].shape[:-1], edges[-1]), parts[0].dtype)

    def copy(group: Any) -> None:
        for k in group:
            whole[..., edges[k] : edges[k + 1]] = parts[k]

    tasks.on_driver(copy, np.array_split(range(len(parts)), 1 + edges[-1] // 2**22))
    return whole


def _same(a: Floats, b: Floats) -> Any:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def blank_out(values: Floats, codes: list[float]) -> None:
    """Turn the codes for no reading into NaN. In a carried column, 0 is always a reading."""
    for code in codes:
        rows = values if code else values[:1]
        with np.errstate(over="ignore"):
            rows[(rows == code) | (rows == np.float32(code))] = np.nan


def tidy(times: Times, values: Floats, wall_clock: bool, advice: Callable[[int], str]) -> Readings:
    """Sort, count identical rows once, and refuse conflicts too regular to be a logger's hiccup."""
    if (times[1:] > times[:-1]).all():
        return Readings(times, values)
    if not (times[1:] >= times[:-1]).all():
        order = np.argsort(times, kind="stable")
        times, values = times[order], values[:, order]
    repeat = np.append(False, times[1:] == times[:-1])
    shared = np.flatnonzero(repeat | np.append(repeat[1:], False))
    values = values.copy()
    values[:, shared] = values[:, shared[np.lexsort((*values[::-1, shared], times[shared]))]]
    again = np.flatnonzero(repeat)
    # NaN sorts last, and says nothing beside a number.
    needless = _same(values[0, again], values[0, again - 1]) | np.isnan(values[0, again])
    conflicts = np.unique(times[again[~needless]])
    if len(conflicts) > max(3, 0.2 * (len(times) - len(again))) or _is_stretch(conflicts, times[~repeat]):
        if wall_clock and np.ptp(conflicts // HOUR % 24) == 0:
            refuse_repeated_hour(conflicts)
        raise InputError(
            f"{len(conflicts):,} time stamps, from {stamp(conflicts[0])} on, each have several different readings, "
            f"as when two meters are mixed. {advice(int(conflicts[0]))}"
        )
    if wall_clock and len(conflicts):
        hours, counts = np.unique(conflicts // HOUR * HOUR, return_counts=True)
        stamps = np.diff(np.searchsorted(times[~repeat], [hours, hours + HOUR]), axis=0)[0]
        refuse_repeated_hour(hours[2 * counts >= stamps])
    keep = np.ones(len(times), bool)
    keep[again[needless]] = False
    return Readings(times[keep], values[:, keep])


def _is_stretch(conflicts: Times, stamps: Times) -> bool:
    """Whether conflicts fill some stretch, as where a second meter's file overlaps the first's in part."""
    places = np.searchsorted(stamps, conflicts)
    return bool((places[50:] - places[:-50] < 75).any())
