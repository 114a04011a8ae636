"""The rows of files of records, as batches or as DataFrames. This runs on the workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskmds.errors import InputError
from daskmds.read import dates, forms, zones
from daskmds.read.batches import Batch, baskets, coded, filled, hashed, lines, record_ids
from daskmds.read.cells import look, plain
from daskmds.read.contents import Content, Facts, checked, read_parts
from daskmds.read.matrices import Dense
from daskmds.read.numbers import CellError, as_text
from daskmds.read.parse import rows_where
from daskmds.read.schema import located
from daskmds.read.sources import Source
from daskmds.read.stamps import Times, to_stamps
from daskmds.read.switches import to_switches
from daskmds.read.tables import Cells, Table

_TEXT = pd.StringDtype("pyarrow")
_BASKET = pd.ArrowDtype(pa.list_(pa.string()))


@dataclass(frozen=True)
class Reader:
    """What holds for all the files. Its methods take a job: a table, its columns' uses, and a part of it."""

    asked: Facts
    source: Source  # without batches
    items: dict[str, str]  # of wide tables: the first spelling of each, by its plain form
    date_order: str | None = None

    def _cells(self, table: Any, uses: forms.Uses, part: range | None, only_time: bool = False) -> Iterator[Cells]:
        if self.source.form == "baskets":
            return table.read(part)
        last = max(k for k in uses.columns() if k < table.width or k == uses.item)
        read = [*uses.clock.columns, *uses.where, last] if uses.clock and only_time else uses.columns()
        batches = (_without_footer(rows_where(batch, uses.where)[0], uses) for batch in table.read(part, read))
        may_be_empty = "" in (*self.asked.get("present", ()), *self.asked.get("absent", ()))
        return (
            batch
            for batch in batches
            if len(batch[last]) and (may_be_empty or not batch.unended or batch[last][-1].as_py() != "")
        )

    def _times(self, table: Table, uses: forms.Uses, cells: Cells) -> Times:
        assert uses.clock
        with located(table):
            stamps = to_stamps(uses.clock, cells)
            times = stamps.at(self.date_order or dates.date_order(stamps.open_dates()))
            for row in np.flatnonzero(times == dates.NO_TIME)[:1]:
                cell = cells[uses.clock.columns[0]][row]
                raise CellError(cell, "is not a time that can be read. Mend it, or give time_format")
        if not stamps.absolute and "timezone" in self.asked:
            return zones.to_utc(times, self.source.zone, uses.after)
        if stamps.absolute == (self.source.zone == zones.NO_ZONE):
            raise InputError("Some stamps have a UTC offset and others have none. Give the timezone of those without.")
        return times

    def _switches(self, table: Table, uses: forms.Uses, cells: Cells) -> tuple[list[str], Any]:
        names = [table.names[k] for k in uses.items]
        spellings = self.asked.get("present", ()), self.asked.get("absent", ())
        try:
            switches = to_switches([cells[k] for k in uses.items], names, *spellings)
        except CellError as error:
            raise InputError(
                f"{str(error.cell)[:80]!r} {error.fault}, in {table.file.name}. Say how it counts with present or "
                "absent, or leave the column out with ignore."
            ) from None
        return [self.items[plain(name)] for name in names], switches

    def times(self, table: Any, uses: forms.Uses, part: range | None) -> list[Times]:
        return [self._times(table, uses, cells) for cells in self._cells(table, uses, part, only_time=True)]

    def batches(self, table: Any, uses: forms.Uses, part: range | None) -> list[Batch]:
        found = []
        for cells in self._cells(table, uses, part):
            marks: Facts = {"unended": cells.unended} | (
                {"times": self._times(table, uses, cells)} if uses.clock else {}
            )
            if uses.by is not None:
                marks["groups"], marks["labels"] = filled(cells[uses.by], table.names[uses.by], "by")
            if self.source.form == "baskets":
                records = pc.list_parent_indices(cells[0]).to_numpy()
                found.append(Batch(*baskets(records, cells[0].flatten(), len(cells[0])), **marks))
            elif uses.item is not None:
                ids = record_ids(_ids(table, uses, cells), ",".join(uses.record_names(table)))
                marks["tills"] = {table.names[k]: _hashes(cells[k]) for k in uses.tills}
                found.append(lines(ids, cells[uses.item], marks))
            else:
                items, switches = self._switches(table, uses, cells)
                found.append(Batch(items, Dense.of(switches.T), **marks))
        return found

    def _frame(self, times: Times, texts: list[Any], switches: Any) -> pd.DataFrame:
        source, marks = self.source, {}
        if source.timed:
            marks["time"] = pd.DatetimeIndex(times.view("M8[ns]"), tz=None if source.zone == zones.NO_ZONE else "UTC")
            marks["time"] = (
                marks["time"].tz_convert(zones.zone_named(source.zone)) if marks["time"].tz else marks["time"]
            )
        names = [source.by] if source.by else []
        for name, cells in zip(names + (["record", "item"] if source.form == "long" else []), texts, strict=False):
            marks[name] = pd.array(pc.utf8_trim_whitespace(cells.cast(pa.string())), _TEXT)
        items = pd.DataFrame(switches.T, columns=list(self.items.values()), copy=False)
        return pd.concat([pd.DataFrame(marks), items], axis=1)

    def empty_frame(self) -> pd.DataFrame:
        if self.source.form == "baskets":
            return pd.DataFrame({"basket": pd.array([], _BASKET)})
        return self._frame(np.empty(0, np.int64), [pa.array([], pa.string())] * 3, np.empty((len(self.items), 0), bool))

    def frame(self, table: Any, uses: forms.Uses, part: range | None) -> pd.DataFrame:
        found = []
        for cells in self._cells(table, uses, part):
            if self.source.form == "baskets":
                found.append(pd.DataFrame({"basket": pd.array(cells[0], _BASKET)}))
                continue
            rows = len(next(iter(cells.values())))
            items, switches = self._switches(table, uses, cells) if uses.items else ([], np.empty((0, rows), bool))
            if items != list(self.items.values()):
                own, switches = switches, np.zeros((len(self.items), rows), bool)
                switches[pd.Index(self.items.values()).get_indexer(items)] = own
            times = self._times(table, uses, cells) if uses.clock else np.empty(0, np.int64)
            texts = [] if uses.by is None else [cells[uses.by]]
            if uses.item is not None:
                texts += [_ids(table, uses, cells), cells[uses.item]]
            found.append(self._frame(times, texts, switches))
        return pd.concat(found, ignore_index=True) if found[1:] else found[0] if found else self.empty_frame()

    def contents(self, jobs: list[Any], advance: Callable[[float], None] = lambda work: None) -> Iterator[Content]:
        def pieces(results: Iterator[Any]) -> Iterator[Batch]:
            for _, result in results:
                yield from checked(result)
                advance(1)

        for file, own in groupby(zip(jobs, read_parts(self.batches, jobs), strict=True), lambda pair: pair[0][0].file):
            yield Content(file.name, file.version, pieces(own), self.source.kind(), {"zone": self.source.zone})


def _ids(table: Table, uses: forms.Uses, cells: Cells) -> pa.Array:
    if not uses.record[1:] and uses.record[0] != forms.FILE:
        return cells[uses.record[0]]
    rows = len(next(iter(cells.values())))
    parts = (pa.repeat(table.file.name, rows) if k == forms.FILE else as_text(cells[k]) for k in uses.record)
    return pc.binary_join_element_wise(*map(pc.utf8_trim_whitespace, parts), "/")


def _hashes(cells: pa.Array) -> Any:
    """0 for an empty cell."""
    places, labels = coded(cells)
    return np.append(hashed(labels), np.uint64(0))[places]


def _without_footer(batch: Cells, uses: forms.Uses) -> Cells:
    """A last row with a word for its time holds totals."""
    last = batch[uses.clock.columns[0]][-1:].to_pylist() if uses.clock else []
    is_footer = last and isinstance(last[0], str) and not any(map(str.isdigit, last[0])) and look(last[0]) == "text"
    return Cells({k: cells[:-1] for k, cells in batch.items()}) if is_footer else batch
