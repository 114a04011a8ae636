"""One part of a file of readings, parsed by its schema. This runs on the workers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskmds.read import words
from daskmds.read.cells import plain
from daskmds.read.contents import Facts
from daskmds.read.dates import NO_TIME
from daskmds.read.numbers import Numbers, distinct, to_numbers
from daskmds.read.schema import Schema, Where, located
from daskmds.read.stamps import Stamps, to_stamps
from daskmds.read.tables import Cells, Table

FOOTER = 3  # the last rows of a file may be totals
_SHOWN = 20  # labels, in a message


class Labels(NamedTuple):
    words: list[str]
    places: Any  # of each row's; None if there is one word


class Parsed(NamedTuple):
    """Some rows, before what only the whole file or all files can settle: decimal mark, date order and zone."""

    rows: int
    numbers: list[Numbers]  # of the values, and then of the carried columns
    stamps: Stamps | None
    timeless: list[tuple[int, str, str]]  # the first rows with a reading but no time: place, time and reading
    choices: Any  # which of the values of `where` each row has
    labels: dict[int, Labels]
    offered: dict[int, list[str]]  # some values of the columns of `where`, chosen or not
    words: words.Words  # of the carried columns
    unended: bool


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


def _parsed(table: Table, batch: Cells, schema: Schema, asked: Facts) -> Parsed:
    offered = {k: distinct(batch[k])[0][:_SHOWN].to_pylist() for k in schema.where}
    batch, choices = rows_where(batch, schema.where)
    rows = len(batch[schema.values[0]])
    if not rows:
        return Parsed(0, [], None, [], None, {}, offered, {}, False)
    doubts = bool(table.layout and table.layout.separator == ";")
    numbers = [to_numbers(batch[k], schema.decimal, asked.get("units"), doubts) for k in schema.values]
    spelt: words.Words = {}
    for k in schema.carried:
        if table.look(k) == "number" or not pa.types.is_string(batch[k].type):
            numbers.append(to_numbers(batch[k], schema.decimal, None, doubts))
        else:
            codes, own = words.encode(batch[k], table.names[k], schema.decimal)
            spelt |= own
            numbers.append(Numbers(codes))
    stamps, timeless = schema.clock and to_stamps(schema.clock, batch), []
    if schema.clock and stamps and stamps.times.min() == NO_TIME:
        is_read = np.isfinite([own.values for own in numbers[: len(schema.values)]])
        for row in np.flatnonzero((stamps.times == NO_TIME) & is_read.any(0))[
            : FOOTER * (len(table.sheets) or 1) + 1
        ].tolist():
            time = " ".join(str(batch[k][row].as_py() or "") for k in schema.clock.columns)
            timeless.append((row, time.strip(), str(batch[schema.values[is_read[:, row].argmax()]][row])))
    labels = {k: _labels(batch[k]) for k in (*schema.meters, *schema.labels, *schema.where)}
    return Parsed(rows, numbers, stamps, timeless, choices, labels, offered, spelt, batch.unended)


def parse_part(table: Table, part: range | None, schema: Schema, asked: Facts) -> list[Parsed]:
    with located(table):
        return [
            _parsed(table, batch, schema, asked)
            for batch in table.read(part, schema.columns(), set(schema.labels) - set(schema.carried))
        ]
