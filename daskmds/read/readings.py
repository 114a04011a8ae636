"""A series before it is on a grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskmds import tasks
from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times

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


def stamps_of(times: Times) -> Times:
    """As `np.unique`, which hashes, and takes twenty times as long over times that are nearly in order."""
    times = np.sort(times, kind="stable")
    return times[np.diff(times, prepend=times[:1] - 1) != 0]


def blank_out(values: Floats, codes: list[float], terms: int) -> None:
    """Turn the codes for no reading into NaN. In a carried column, 0 is always a reading."""
    for code in codes:
        rows = values if code else values[:terms]
        with np.errstate(over="ignore"):
            rows[(rows == code) | (rows == np.float32(code))] = np.nan


def added(terms: Floats) -> Floats:
    """A blank makes the sum missing, as of three phases; unless each term mostly stands alone, as a tariff does."""
    is_filled = ~np.isnan(terms)
    filled = np.count_nonzero(is_filled, axis=0)
    take_turns = (2 * (is_filled & (filled == 1)).sum(axis=1) >= is_filled.sum(axis=1)).all()
    return np.where(filled >= (1 if take_turns else len(terms)), np.nansum(terms, axis=0), np.nan)
