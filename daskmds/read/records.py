"""Files of records: how they are to be read, and their rows as batches or as DataFrames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskmds.durations import DAY
from daskmds.errors import InputError, listing
from daskmds.read import dates, forms, zones
from daskmds.read.baskets import Baskets, open_baskets
from daskmds.read.batches import Batch, baskets, coded, filled, lines, record_ids
from daskmds.read.cells import look, plain
from daskmds.read.contents import Broken, Content, Facts, checked, read_parts
from daskmds.read.files import File, explained
from daskmds.read.formats import open_tables
from daskmds.read.matrices import Dense
from daskmds.read.numbers import CellError, as_text
from daskmds.read.parse import rows_where
from daskmds.read.schema import clock_in, known_clock, located, noted
from daskmds.read.sources import Source
from daskmds.read.stamps import Times, to_stamps
from daskmds.read.switches import to_switches
from daskmds.read.tables import Cells, Table

_TEXT = pd.StringDtype("pyarrow")
_BASKET = pd.ArrowDtype(pa.list_(pa.string()))
_NO_USES = forms.Uses(None, {}, None, [], None, [], [])
_LEAST_SHARED = 12  # ids
_OF_TEXT = ("form", "overlap", "encoding", "separator", "quote", "header")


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
            return zones.to_utc(times, self.source.zone)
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
                ids = record_ids(_ids(table, uses, cells), ",".join(_record_names(table, uses)))
                _refuse_tills(table, uses, cells, ids, marks.get("times"))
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
                if uses.tills:
                    _refuse_tills(table, uses, cells, record_ids(texts[-2], "record"), times if uses.clock else None)
            found.append(self._frame(times, texts, switches))
        return pd.concat(found, ignore_index=True) if found[1:] else found[0] if found else self.empty_frame()

    def contents(self, jobs: list[Any], advance: Callable[[float], None] = lambda work: None) -> Iterator[Content]:
        def pieces(results: Iterator[Any]) -> Iterator[Batch]:
            for _, result in results:
                yield from checked(result)
                advance(1)

        for file, own in groupby(zip(jobs, read_parts(self.batches, jobs), strict=True), lambda pair: pair[0][0].file):
            yield Content(file.name, file.version, pieces(own), self.source.kind(), {"zone": self.source.zone})


def _record_names(table: Table, uses: forms.Uses) -> list[str]:
    return ["file" if k == forms.FILE else table.names[k] for k in uses.record]


def _ids(table: Table, uses: forms.Uses, cells: Cells) -> pa.Array:
    if not uses.record[1:] and uses.record[0] != forms.FILE:
        return cells[uses.record[0]]
    rows = len(next(iter(cells.values())))
    parts = (pa.repeat(table.file.name, rows) if k == forms.FILE else as_text(cells[k]) for k in uses.record)
    return pc.binary_join_element_wise(*map(pc.utf8_trim_whitespace, parts), "/")


def _refuse_tills(table: Table, uses: forms.Uses, cells: Cells, ids: Any, times: Times | None) -> None:
    for k in uses.tills:
        lines = pd.DataFrame({"id": ids, "day": 0 if times is None else times // DAY, "till": coded(cells[k])[0]})
        if lines[lines["till"] >= 0].drop_duplicates().duplicated(["id", "day"]).sum() > _LEAST_SHARED:
            names = _record_names(table, uses)
            raise InputError(
                f"The ids in {listing(names)} come again with another {table.names[k]!r}. If each numbers its own "
                f"records, set record={[table.names[k], *names]!r}. If they do not, set overlap to 'repeat'."
            )


def _without_footer(batch: Cells, uses: forms.Uses) -> Cells:
    """A last row with a word for its time holds totals."""
    last = batch[uses.clock.columns[0]][-1:].to_pylist() if uses.clock else []
    is_footer = last and isinstance(last[0], str) and not any(map(str.isdigit, last[0])) and look(last[0]) == "text"
    return Cells({k: cells[:-1] for k, cells in batch.items()}) if is_footer else batch


def _date_order(tables: list[tuple[Table, forms.Uses]], broken: Broken) -> str | None:
    """Of all the files, reading only as far as it takes to settle it."""
    seen: set[str] = set()
    for whole, (table, uses) in ((whole, pair) for whole in (False, True) for pair in tables):
        assert uses.clock
        with broken.blaming(table.file.name), located(table):
            for cells in table.read(None, uses.clock.columns) if whole else [_sample(table, uses.clock.columns)]:
                dates.fitting(own := to_stamps(uses.clock, cells).open_dates())
                seen |= own
        if not seen or (len(dates.possible_orders(seen)) < 2 and dates.date_order(seen)):
            break
    return dates.date_order(seen)


def _sample(table: Table, columns: list[int]) -> Cells:
    return Cells({k: table.sample(k) for k in columns})


def _zone(table: Table, uses: forms.Uses, asked: Facts) -> str:
    if not uses.clock:
        return zones.NO_ZONE
    with located(table):
        stamps = to_stamps(uses.clock, _sample(table, uses.clock.columns))
    return asked.get("timezone") or stamps.zone or ("UTC" if stamps.absolute else zones.NO_ZONE)


def _table_reader(tables: list[Table], asked: Facts, found: Facts, broken: Broken) -> tuple[Reader, list[Any]] | None:
    used, zone = list[tuple[Table, forms.Uses]](), zones.NO_ZONE
    known, items = {plain(name): name for name in found.get("items", ())}, dict[str, str]()
    for table in tables:
        with broken.blaming(table.file.name, advise=bool(used)):
            like = used[-1][1].clock if used else known_clock(found)
            if used and table.names == used[-1][0].names:
                used.append((table, used[-1][1]._replace(clock=like and clock_in(table, like.roles, asked, like))))
                continue
            uses = forms.uses_of(table, asked, like)
            zone = zone if used else _zone(table, uses, asked)
            first, model = used[0] if used else (table, uses)
            if (not uses.clock, uses.item is None, table.named) != (not model.clock, model.item is None, first.named):
                raise InputError(f"{table.file.name} has other columns than {first.file.name}: {listing(table.names)}.")
            names = [table.names[k] for k in uses.items]
            if twice := pd.Index(names)[pd.Index(list(map(plain, names))).duplicated()].tolist():
                raise InputError(f"{table.file.name} has several columns {listing(twice)}. Rename them.")
            if uses.clock and "time" in names:
                raise InputError(f"{table.file.name} has an item 'time' beside its clock. Rename it, or set ignore.")
            items |= {plain(name): known.setdefault(plain(name), name) for name in names}
            used.append((table, uses))
    if not used:
        return None
    first, uses = used[0]
    by = None if uses.by is None else first.names[uses.by]
    by = f"{by} " if by in ("time", "record", "item") else by
    order = asked.get("time_format") or found.get("time_format")
    order = order if order in dates.ORDERS else _date_order(used, broken) if uses.clock else None
    source = Source([], "wide" if uses.item is None else "long", bool(uses.clock), by, zone)
    found |= {"record": ",".join(_record_names(first, uses))} if uses.record else {}
    found |= {} if uses.item is None else {"item": first.names[uses.item]}
    found |= {"form": source.form, "items": list(known.values())} | noted(first, uses.clock)
    found |= {"time_format": order} if order else {}
    jobs = [(table, uses, part) for table, uses in used if table.file.name not in broken for part in table.parts()]
    return Reader(asked, source, items, order), jobs


def _opened_baskets(asked: Facts, file: File) -> Baskets | None:
    with explained(file):
        return open_baskets(file, asked)


def reader_of(files: list[File], asked: Facts, found: Facts, broken: Broken) -> tuple[Reader, list[Any]] | None:
    """The reader and its jobs, unless no file has rows. `found` has what earlier files settled, and gains more."""
    form, opened = asked.get("form") or found.get("form"), partial(_opened_baskets, asked)
    if not form and not asked.keys() & {"item", "record", "columns"}:
        texts = takewhile(lambda file: file.kind == "text", files)
        first = next((lines for file in texts for lines in broken.each([file], opened)), None)
        spellings = [*asked.get("present", ()), *asked.get("absent", ())]
        form = "baskets" if first and forms.are_baskets(first, spellings) else None
    if form != "baskets":
        return _table_reader(open_tables(files, asked, broken), asked, found, broken)
    for name in (name for name, value in asked.items() if name not in _OF_TEXT and value is not False):
        raise InputError(f"The files hold one basket a line, so {name} does not apply. Give frame as a count of rows.")
    found["form"] = form
    jobs = [(lines, _NO_USES, part) for lines in broken.each(files, opened) for part in lines.parts()]
    return (Reader(asked, Source([], form), {}), jobs) if jobs else None
