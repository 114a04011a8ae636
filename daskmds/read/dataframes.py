"""A pandas or Dask DataFrame, read by the rules for files of records."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from daskmds import tasks
from daskmds.errors import InputError
from daskmds.read.batches import Batch
from daskmds.read.contents import Broken, Content, Facts
from daskmds.read.files import File
from daskmds.read.forms import Uses
from daskmds.read.layout import SAMPLE_ROWS
from daskmds.read.record_reader import Reader
from daskmds.read.records import table_reader
from daskmds.read.tables import Table, from_frame

_NO_FILE = File(None, "", "the DataFrame", 0, "")


def _table(frame: pd.DataFrame) -> Table | None:
    """An index counts as columns if it holds times or has names of its own."""
    names = set(frame.index.names) - {None}
    has_index = (names or frame.index.dtype.kind == "M") and names.isdisjoint(frame.columns)
    return from_frame(_NO_FILE, frame.reset_index(allow_duplicates=True) if has_index else frame)


def _read(read: Callable[..., Any], uses: Uses, nothing: Any, part: pd.DataFrame) -> Any:
    return read(table, uses, None) if (table := _table(part)) else nothing


def _first_rows(part: pd.DataFrame) -> pd.DataFrame:
    return part.iloc[:SAMPLE_ROWS]


class Partitions:
    """The first rows settle how all are read."""

    def __init__(self, frame: Any, asked: Facts) -> None:
        self._parts = [tasks.task(frame.copy)] if isinstance(frame, pd.DataFrame) else frame.to_delayed()
        samples = (tasks.compute(tasks.task(_first_rows, needs=[part]))[0] for part in self._parts)
        first = next(filter(None, map(_table, samples)), None)
        found = table_reader([first], asked, {}, Broken(False), {}) if first else None
        if found is None:
            raise InputError("There are no records: the table has no rows. Give some.")
        self.reader: Reader = found[0]
        self._uses: Uses = found[1][0][1]

    def _each(self, read: Callable[..., Any], nothing: Any) -> list[Any]:
        return [tasks.task(_read, read, self._uses, nothing, needs=[part]) for part in self._parts]

    def records(self) -> Any:
        import dask.dataframe as dd

        empty = self.reader.empty_frame()
        return dd.from_delayed(self._each(self.reader.frame, empty), empty, verify_meta=False)

    def lines(self) -> Content:
        """Of a log."""
        batches: list[Batch] = [own for part in tasks.compute(*self._each(self.reader.batches, [])) for own in part]
        return self.reader.content("a table", None, batches, self._uses)
