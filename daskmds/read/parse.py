"""One part of a file of readings, parsed by its schema. This runs on the workers."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmds.read import words
from daskmds.read.cells import look, plain
from daskmds.read.contents import Facts
from daskmds.read.dates import NO_TIME
from daskmds.read.numbers import Numbers, as_text, distinct, to_numbers
from daskmds.read.schema import Schema, Where, located
from daskmds.read.stamps import Stamps, Times, has_offsets, to_stamps
from daskmds.read.tables import Cells, Table

_SHOWN = 20  # labels, in a message


class Labels(NamedTuple):
    words: list[str]
    places: Any  # of each row's; None if there is one word


class Timeless(NamedTuple):
    """A row without a time that has something in a column of readings."""

    row: int
    time: tuple[str, ...]
    reading: str


class Parsed(NamedTuple):
    """Some rows, before what only the whole file or all files can settle: decimal mark, date order and zone."""

    rows: int
    numbers: list[Numbers]  # of the values, and then of the carried columns
    stamps: Stamps | None
    timeless: list[Timeless]
    choices: Any  # which of the values of `where` each row has
    labels: dict[int, Labels]
    offered: dict[int, list[str]]  # some values of the columns of `where`, chosen or not
    words: words.Words  # of the carried columns
    unended: bool
    has_offsets: bool = False


def _choices(batch: Mapping[int, pa.Array], where: Where) -> Any:
    """The place of each row's values among all that `where` combines, or -1."""
    choices: Any = 0
    for k, wanted in where.items():
        found, places = distinct(batch[k])
        numbers = {plain(value): place for place, value in enumerate(wanted)}
        own = np.array([numbers.get(plain(word), -1) for word in found.to_pylist()])[places]
        choices = np.where((own < 0) | (choices < 0), -1, choices * len(wanted) + own)
    return choices


def rows_where(batch: Cells, where: Where) -> tuple[Cells, Any]:
    if not where:
        return batch, None
    choices = _choices(batch, where)
    keep = pa.array(choices >= 0)
    rows = Cells({k: cells.filter(keep) for k, cells in batch.items()}, batch.unended and bool(choices[-1] >= 0))
    return rows, choices[choices >= 0]


def _labels(cells: pa.Array) -> Labels:
    found, places = distinct(cells)
    if len(found) > words.MOST_WORDS:  # notes or row ids, of which a few show that they differ
        return Labels(found[:_SHOWN].to_pylist(), None)
    return Labels(found.to_pylist(), places.astype(np.int16) if len(found) > 1 else None)


def _says_nothing(table: Table, column: int, cell: str) -> bool:
    """Whether a cell is blank, or stands above the table too, as where files were joined."""
    above = table.first_layout.preamble if table.first_layout else ""
    is_above = look(cell) == "text" and cell not in table.names and cell in above
    return is_above or look(cell) == "nothing" or plain(cell) == plain(table.names[column])


def _without_timeless(table: Table, batch: Cells, schema: Schema, times: Times) -> tuple[Cells, list[Timeless]]:
    """Blank the cells of rows without a time, and give those that are more than blanks or the header again."""
    assert schema.clock
    if times.min() > NO_TIME:
        return batch, []
    is_timeless, found = times == NO_TIME, list[Timeless]()
    rows = np.flatnonzero(is_timeless)
    for k in schema.values:
        cells, places = distinct(batch[k].take(rows))
        words = cells.to_pylist()
        is_known = [_says_nothing(table, k, word) for word in words]
        odd = np.flatnonzero(~np.array(is_known)[places])
        times_of = (
            pc.utf8_trim_whitespace(as_text(batch[j].take(rows[odd])).fill_null("")) for j in schema.clock.columns
        )
        spelt = zip(*(own.to_pylist() for own in times_of), strict=True)
        found += map(Timeless, rows[odd].tolist(), spelt, cells.take(places[odd]).to_pylist())
    blanked = {k: pc.if_else(is_timeless, None, batch[k]) for k in (*schema.values, *schema.carried)}
    return Cells(batch | blanked, batch.unended), sorted(found)


def _parsed(table: Table, batch: Cells, schema: Schema, asked: Facts) -> Parsed:
    offered = {k: distinct(batch[k])[0][:_SHOWN].to_pylist() for k in schema.where}
    batch, choices = rows_where(batch, schema.where)
    rows = len(batch[schema.values[0]])
    if not rows:
        return Parsed(0, [], None, [], None, {}, offered, {}, False)
    stamps = schema.clock and to_stamps(schema.clock, batch)
    batch, timeless = _without_timeless(table, batch, schema, stamps.times) if stamps else (batch, [])
    read = partial(to_numbers, decimal=schema.decimal, doubts=table.separator == ";")
    numbers, spelt = [read(batch[k], unit=asked.get("units")) for k in schema.values], dict[str, float]()
    for k in schema.carried:
        codes, own = words.encode(batch[k], table.names[k], read, has_units=table.look(k) == "number")
        numbers.append(codes)
        spelt |= own
    labels = {k: _labels(batch[k]) for k in schema.worded}
    is_local = bool(schema.clock and stamps and stamps.absolute and has_offsets(schema.clock, batch))
    return Parsed(rows, numbers, stamps, timeless, choices, labels, offered, spelt, batch.unended, is_local)


def parse_part(table: Table, part: range | None, schema: Schema, asked: Facts) -> list[Parsed]:
    batches = table.read(part, schema.columns(), coded=set(schema.labels) - set(schema.carried))
    with located(table):
        return [_parsed(table, batch, schema, asked) for batch in batches]


def parse_sample(table: Table, schema: Schema, asked: Facts) -> Parsed:
    return _parsed(table, table.samples(schema.columns()), schema, asked)
