"""The rows of files of records, as batches or as DataFrames. This runs on the workers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskmds.durations import DAY
from daskmds.errors import InputError
from daskmds.read import dates, events, forms, thresholds, zones
from daskmds.read.batches import Batch, baskets, coded, filled, hashed, lines, record_ids
from daskmds.read.cells import look, plain
from daskmds.read.contents import Content, Facts, checked, read_parts
from daskmds.read.matrices import Dense
from daskmds.read.numbers import CellError, as_text
from daskmds.read.parse import rows_where
from daskmds.read.schema import located
from daskmds.read.slots import Slots
from daskmds.read.sources import Source
from daskmds.read.stamps import Times, to_stamps
from daskmds.read.switches import spellings_in, to_switches
from daskmds.read.tables import Cells, Table
from daskmds.read.time_formats import Clock

_TEXT = pd.StringDtype("pyarrow")
_BASKET = pd.ArrowDtype(pa.list_(pa.string()))


@dataclass(frozen=True)
class Reader:
    """What holds for all the files. Its methods take a job: a table, its columns' uses, and a part of it."""

    asked: Facts
    source: Source  # without batches
    items: dict[str, str]  # of wide tables: the first spelling of each, by its plain form. Of logs: each code's column
    date_order: str | None = None

    def _cells(self, table: Any, uses: forms.Uses, part: range | None, only_time: bool = False) -> Iterator[Cells]:
        if self.source.form == "baskets":
            return table.read(part)
        last = max(k for k in uses.columns() if k < table.width or k == uses.item)
        read = [*uses.clock.columns, *uses.where, last] if uses.clock and only_time else uses.columns()
        open_ended = bool(uses.log and uses.log.end and last in uses.log.columns)
        rows = table.read(part, read, open_ended=open_ended)
        batches = (_without_footer(rows_where(batch, uses.where)[0], uses) for batch in rows)
        may_be_empty = open_ended or any("" in words for words in spellings_in(self.asked))
        return (
            batch
            for batch in batches
            if len(batch[last]) and (may_be_empty or not batch.unended or batch[last][-1].as_py() != "")
        )

    def _written(self, clock: Clock, cells: Cells) -> tuple[Times, bool]:
        """The times, and whether they are still to be taken from the zone's clocks to UTC."""
        stamps = to_stamps(clock, cells)
        times = stamps.at(self.date_order or dates.date_order(stamps.open_dates()))
        for row in np.flatnonzero(times == dates.NO_TIME)[:1]:
            raise CellError(
                cells[clock.columns[0]][row], "is not a time that can be read. Mend it, or give time_format"
            )
        is_wall = not stamps.absolute and "timezone" in self.asked
        if not is_wall and stamps.absolute == (self.source.zone == zones.NO_ZONE):
            raise InputError("Some stamps have a UTC offset and others have none. Give the timezone of those without.")
        return times, is_wall

    def _times(self, table: Table, uses: forms.Uses, cells: Cells) -> Times:
        assert uses.clock
        with located(table):
            times, is_wall = self._written(uses.clock, cells)
        if is_wall and uses.log:  # its lines often share a stamp, which is then no sign of a repeated hour
            is_new = np.append(True, times[1:] != times[:-1])
            return zones.to_utc(times[is_new], self.source.zone, uses.after)[np.cumsum(is_new) - 1]
        return zones.to_utc(times, self.source.zone, uses.after) if is_wall else times

    def _ends(self, uses: forms.Uses, cells: Cells, times: Times) -> Times:
        assert uses.log and uses.clock and uses.item is not None
        if uses.log.state is not None:
            return events.switched(cells[uses.log.state], times, *spellings_in(self.asked))
        if not (clock := uses.log.end):
            return times
        ends, rows = np.full(len(times), events.OPEN), np.flatnonzero(events.is_filled(cells[clock.columns[-1]]))
        if len(rows):
            own, is_wall = self._written(clock, Cells({k: cells[k].take(rows) for k in clock.columns}))
            placed = partial(zones.first_after, zone=self.source.zone, starts=times[rows]) if is_wall else np.asarray
            if clock.columns[1:] and clock.columns[0] == uses.clock.columns[0]:  # without a date, it may be overnight
                own = own + DAY * (placed(own) < times[rows])
            ends[rows] = placed(own)
        for row in rows[ends[rows] < times[rows]][:1]:
            start, end, code = (str(cells[k][row]) for k in (uses.clock.columns[-1], clock.columns[-1], uses.item))
            fault = f"ends {code!r} before its start, {start!r}. Mend it, or empty it if that is still on"
            raise CellError(end, fault, [start, end, code])
        return ends

    def _log_lines(self, table: Table, uses: forms.Uses, cells: Cells, marks: Facts) -> list[Batch]:
        assert uses.log and uses.item is not None
        with located(table):
            try:
                return [events.log_lines(cells[uses.item], self._ends(uses, cells, marks["times"]), marks)]
            except InputError:
                if cells.unended and _is_cut_short(uses, cells):
                    return []
                raise

    def _switches(self, table: Table, uses: forms.Uses, cells: Cells) -> tuple[list[str], Any, Any]:
        """The items; their switches, by item and row; and by column, the rows that lack a reading."""
        items = [self.items[plain(table.names[k])] for k in uses.items]
        if uses.readings:
            measured, lacking = thresholds.exceeded(table, cells, uses.readings, self.asked)
            spelt = [k for k in uses.items if k not in measured]
            if spelt:
                measured |= dict(zip(spelt, self._spelt_switches(table, spelt, cells), strict=True))
            return items, np.stack([measured[k] for k in uses.items]), lacking
        return items, self._spelt_switches(table, uses.items, cells), {}

    def _spelt_switches(self, table: Table, columns: list[int], cells: Cells) -> Any:
        try:
            return to_switches(
                [cells[k] for k in columns], [table.names[k] for k in columns], *spellings_in(self.asked)
            )
        except CellError as error:
            raise InputError(
                f"{str(error.cell)[:80]!r} {error.fault}, in {table.file.name}. Say how it counts with present or "
                "absent, give readings a threshold with above, or leave the column out with ignore."
            ) from None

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
            elif uses.log:
                found += self._log_lines(table, uses, cells, marks)
            elif uses.item is not None:
                ids = record_ids(_ids(table, uses, cells), ",".join(uses.record_names(table)))
                marks["tills"] = {table.names[k]: _hashes(cells[k]) for k in uses.tills}
                found.append(lines(ids, cells[uses.item], marks))
            else:
                items, switches, lacking = self._switches(table, uses, cells)
                batch = Batch(items, Dense.of(switches.T), **marks)
                if lacking:
                    whole = batch.take(np.flatnonzero(_is_whole(lacking)))
                    counts = {name: int(rows.sum()) for name, rows in lacking.items()}
                    batch = replace(whole, gaps=batch.rows - whole.rows, lacking=counts)
                found.append(batch)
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
            none: Any = [], np.empty((0, rows), bool), {}
            items, switches, lacking = self._switches(table, uses, cells) if uses.items else none
            if items != list(self.items.values()):
                own, switches = switches, np.zeros((len(self.items), rows), bool)
                switches[pd.Index(self.items.values()).get_indexer(items)] = own
            times = self._times(table, uses, cells) if uses.clock else np.empty(0, np.int64)
            texts = [] if uses.by is None else [cells[uses.by]]
            if uses.item is not None:
                texts += [_ids(table, uses, cells), cells[uses.item]]
            frame = self._frame(times, texts, switches)
            found.append(frame[_is_whole(lacking)].reset_index(drop=True) if lacking else frame)
        return pd.concat(found, ignore_index=True) if found[1:] else found[0] if found else self.empty_frame()

    def slot_frame(self, slots: Slots) -> pd.DataFrame:
        """Of a log, whose `items` are in the order of the columns."""
        return self._frame(slots.times, [], slots.switches()[pd.Index(slots.items).get_indexer(list(self.items))])

    def content(self, name: str, version: str | None, pieces: Iterable[Batch], uses: forms.Uses) -> Content:
        kind = self.source.kind() | ({events.LINES: uses.log.lines} if uses.log else {})
        return Content(name, version, pieces, kind, {"zone": self.source.zone})

    def contents(self, jobs: list[Any], advance: Callable[[float], None] = lambda work: None) -> Iterator[Content]:
        def pieces(results: Iterator[Any]) -> Iterator[Batch]:
            for _, result in results:
                yield from checked(result)
                advance(1)

        results = zip(jobs, read_parts(self.batches, jobs), strict=True)
        for (file, uses), own in groupby(results, lambda pair: (pair[0][0].file, pair[0][1])):
            yield self.content(file.name, file.version, pieces(own), uses)


def _is_cut_short(uses: forms.Uses, line: Cells) -> bool:
    """Whether a log's last line breaks off within its end or its state."""
    assert uses.log and uses.clock
    cell = str(line[uses.log.columns[-1]][0])
    return len(cell) < len(str(line[uses.clock.columns[-1]][0])) if uses.log.end else events.begins_state(cell)


def _is_whole(lacking: dict[str, Any]) -> Any:
    return ~np.logical_or.reduce(list(lacking.values()))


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
