"""The readings of one file, each with the row that it came from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskmds.read.cells import plain
from daskmds.read.numbers import Floats
from daskmds.read.parse import Parsed


def whole(parts: list[Any]) -> Any:
    return np.concatenate(parts, axis=-1) if parts[1:] else parts[0]


def words_in(pieces: list[Parsed], column: int, name: str, exact: bool = False) -> list[str]:
    """Those of a column of labels, each under its first spelling unless `exact`."""
    spellings: dict[str, str] = {}
    for word in (word for piece in pieces for word in piece.labels[column].words):
        spellings.setdefault(word if exact else plain(word), word)
    return [word for word in spellings.values() if plain(word) != plain(name)]  # a header may come again


@dataclass(frozen=True)
class FileRows:
    pieces: list[Parsed]
    values: Floats
    times: Any = None
    since: Any = None  # as in `Stamps`
    source: Any = None  # None while the readings are the rows themselves

    def __len__(self) -> int:
        return self.values.shape[1]

    def take(self, kept: Any) -> "FileRows":
        source = np.arange(len(self)) if self.source is None else self.source
        by_reading = (None if own is None else own[kept] for own in (self.times, self.since, source))
        return FileRows(self.pieces, self.values[:, kept], *by_reading)

    def own(self, by_piece: list[Any]) -> Any:
        """For each reading, what is given for each row of each piece."""
        return whole(by_piece) if self.source is None else whole(by_piece)[self.source]

    def choices(self) -> Any:
        return self.own([piece.choices for piece in self.pieces])

    def places(self, column: int, words: list[str], exact: bool = False) -> Any:
        """Of each reading's label among these words."""
        spelt = str if exact else plain
        known, found = pd.Index(list(map(spelt, words))), []
        for piece in self.pieces:
            labels = piece.labels[column]
            numbers = known.get_indexer(list(map(spelt, labels.words))).clip(0).astype(np.int32)
            found.append(np.full(piece.rows, numbers[0]) if labels.places is None else numbers[labels.places])
        return self.own(found)
