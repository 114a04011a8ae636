"""A partition of records in compact form, whatever form it came in."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskmds.errors import InputError
from daskmds.read.dates import NO_TIME, date_order
from daskmds.read.matrices import Dense, Indices, Matrix, Sparse, Words
from daskmds.read.numbers import CellError
from daskmds.read.stamps import Times, to_stamps
from daskmds.read.switches import MOST_ITEMS, to_switches
from daskmds.read.tables import cells_of
from daskmds.read.time_formats import clock_of


class Roles(NamedTuple):
    """What a table's columns are for. The others are items, unless it is long or holds baskets."""

    time: Any = None
    by: Any = None
    record: Any = None
    item: Any = None
    basket: Any = None


@dataclass(frozen=True)
class Batch:
    items: list[str]
    matrix: Matrix
    times: Times | None = None
    groups: Indices | None = None  # each record's place in `labels`
    labels: list[str] | None = None  # the values of the `by` column
    ids: Words | None = None  # of a long table, whose rows are then its lines: their hashed record ids
    unended: bool = False
    tills: Mapping[str, Words] | None = None  # of lines just read: by column, hashes of what may tell records apart
    ends: Times | None = None  # of an event log, whose rows are then its lines; see `events`
    gaps: int = 0  # of records just read: how many more were left out, for lack of a reading
    lacking: Mapping[str, int] | None = None  # those, by the column that lacked it

    @property
    def rows(self) -> int:
        return self.matrix.rows

    @property
    def size(self) -> int:
        return sum(getattr(array, "nbytes", 0) for array in self.content())

    def arrays(self) -> dict[str, Any]:
        """The arrays with one entry a record."""
        names = "times", "groups", "ids", "ends"
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    def take(self, rows: Indices) -> "Batch":
        arrays = {name: array[rows] for name, array in self.arrays().items()}
        return replace(self, matrix=self.matrix.take(rows), unended=False, tills=None, **arrays)

    def bare(self) -> "Batch":
        return replace(self, times=None, ids=None, ends=None)

    def hashes(self) -> Words:
        """Of each row's items by name, so that neither the columns' order nor absent items matter."""
        hashes = self.matrix.sums(hashed(list(map(folded, self.items))))
        if self.groups is not None:
            hashes += np.uint64(3) * hashed(self.labels)[self.groups]
        for array in self.ids, self.times, self.ends:
            hashes = hashes if array is None else pd.util.hash_array(hashes) + pd.util.hash_array(array)
        return hashes

    def blank(self) -> Any:
        return np.zeros(self.rows, bool)

    def content(self) -> list[Any]:
        return [self.items, self.labels, *vars(self.matrix).values(), *self.arrays().values()]

    def cut(self, start: int, stop: int) -> "Batch":
        if stop - start == self.rows:
            return self
        arrays = {name: array[start:stop].copy() for name, array in self.arrays().items()}
        return replace(self, matrix=self.matrix.cut(start, stop), tills=None, **arrays)

    def sorted_by(self, keys: Any) -> "Batch":
        return self if (keys[1:] >= keys[:-1]).all() else self.take(np.argsort(keys, kind="stable"))


def hashed(words: Any) -> Words:
    return pd.util.hash_array(np.asarray(words, object), categorize=False)


def coded(cells: pa.Array) -> tuple[Indices, list[str]]:
    """Trimmed labels and each cell's place among them; -1 for an empty cell."""
    if pa.types.is_dictionary(cells.type):
        places, labels = coded(cells.dictionary)
        return np.append(places, -1)[cells.indices.cast(pa.int64()).fill_null(-1).to_numpy()], labels
    found = cells.cast(pa.string()).fill_null("").dictionary_encode()
    words = pc.utf8_trim_whitespace(found.dictionary)
    if not pc.all(pc.string_is_ascii(words), min_count=0).as_py():
        words = pa.array([unicodedata.normalize("NFC", word) for word in words.to_pylist()], pa.string())
    unique = pc.if_else(pc.equal(words, ""), None, words).dictionary_encode()
    places = unique.indices.fill_null(-1).to_numpy().astype(np.int64)
    return places[found.indices.to_numpy()], unique.dictionary.to_pylist()


def filled(column: Any, name: object, role: str) -> tuple[Indices, list[str]]:
    places, labels = coded(cells_of(column))
    if (places < 0).any():
        raise InputError(f"Column {str(name)!r}, given as {role}, has empty cells. Fill them, or drop those rows.")
    return places, labels


def times_of(column: Any, name: object) -> Times:
    try:
        cells = cells_of(column)
        if not len(cells):
            return np.empty(0, np.int64)
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        stamps = to_stamps(clock_of({"date": 0}, {0: cells[:200]}, str(name), None), {0: cells})
        times = stamps.at(date_order(stamps.open_dates()))
    except CellError as error:
        raise InputError(f"{str(error.cell)!r} in column {str(name)!r} {error.fault}.") from None
    if (times == NO_TIME).any():
        raise InputError(f"Column {str(name)!r} has cells that are no times. Mend them, or drop those rows.")
    return times


def marks(table: pd.DataFrame, roles: Roles) -> dict[str, Any]:
    """The times and groups of a table's rows."""
    found: dict[str, Any] = {}
    if roles.time is not None:
        found["times"] = times_of(table[roles.time] if roles.time in table else table.index, roles.time)
    if roles.by is not None:
        found["groups"], found["labels"] = filled(table[roles.by], roles.by, "by")
    return found


def folded(item: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", item).casefold().split())


def respelt(items: Iterable[str], known: dict[str, str]) -> list[str]:
    """Items that differ only in case or spacing are one, under its first spelling. `known` has those by `folded`."""
    return [known.setdefault(folded(item), item) for item in items]


def baskets(records: Any, cells: pa.Array, rows: int) -> tuple[list[str], Sparse]:
    """From pairs of record and item."""
    entries, spellings = coded(cells)
    names = respelt(spellings, {})
    items = list(dict.fromkeys(names))
    if len(items) < len(names):
        entries = np.append(pd.Index(items).get_indexer(names), -1)[entries]
    if len(items) > MOST_ITEMS:
        raise InputError(f"There are over {MOST_ITEMS:,} different items, which is the limit. Is it the right column?")
    kept = entries >= 0
    return items, Sparse.of(records[kept], entries[kept], rows, len(items))


def record_ids(cells: Any, column: object) -> Words:
    places, names = filled(cells, column, "record")
    return hashed(names)[places]


def lines(ids: Words, items: Any, marks: dict[str, Any]) -> Batch:
    """The lines of a long table. An id counts within its value of `by`."""
    if "groups" in marks:
        ids += np.uint64(3) * hashed(marks["labels"])[marks["groups"]]
    return Batch(*baskets(np.arange(len(ids)), cells_of(items), len(ids)), ids=ids, **marks)


def _switches(table: pd.DataFrame) -> Any:
    kinds = set(table.dtypes)
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds) and len(kinds) == 1:
        cells = table.to_numpy()
        if cells.dtype == bool:
            return cells
        if np.count_nonzero(ones := cells == 1) == np.count_nonzero(cells):
            return ones
    try:
        return to_switches([cells_of(column) for _, column in table.items()], list(map(str, table.columns))).T
    except CellError as error:
        raise InputError(f"{str(error.cell)!r} {error.fault}. Convert it, or leave that column out.") from None


def from_table(table: pd.DataFrame, roles: Roles) -> Batch:
    if roles.item is not None:
        return lines(record_ids(table[roles.record], roles.record), table[roles.item], marks(table, roles))
    if roles.basket is not None:
        entries = table[roles.basket].reset_index(drop=True).explode()
        items, matrix = baskets(entries.index.to_numpy(), cells_of(entries), len(table))
        return Batch(items, matrix, **marks(table, roles))
    aside = [name for name in roles if name is not None and name in table]
    cells = table.drop(columns=aside) if aside else table
    return Batch([str(name).strip() for name in cells.columns], Dense.of(_switches(cells)), **marks(table, roles))


def from_sparse(matrix: Any, start: int, stop: int, items: list[str]) -> Batch:
    """From some rows of a CSR matrix that holds only ones."""
    starts = matrix.indptr[start : stop + 1].astype(np.int64)
    entries = matrix.indices[starts[0] : starts[-1]].astype(np.int32, copy=False)
    return Batch(items, Sparse(starts - starts[0], entries, len(items)))
