"""Readings out of tables, a part at a time through Dask."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmds.durations import HOUR
from daskmds.errors import InputError, listing
from daskmds.read import columns, zones
from daskmds.read.cells import look, plain
from daskmds.read.contents import Broken, Content, Facts, checked, read_parts
from daskmds.read.numbers import CellError, Floats, distinct, sole_unit, to_numbers
from daskmds.read.readings import Readings
from daskmds.read.stamps import DAY_FIRST, NO_TIME, Stamps, Times, date_order, order_matters, plain_type, to_stamps
from daskmds.read.tables import Cells, Table

_FOOTER = 3  # the last rows of a file may be totals


class Choice(NamedTuple):
    """Columns by their use."""

    values: list[int]
    time: list[int]
    where: dict[int, str]
    meters: list[int]

    def moved(self, source: Table, table: Table) -> "Choice":
        def place(chosen: Any) -> list[int]:
            return [table.counterpart(source, k) for k in chosen]

        where = dict(zip(place(self.where), self.where.values(), strict=True))
        return Choice(
            place(self.values),
            place(self.time),
            where,
            columns.meter_columns(table, list(where)) if self.meters else [],
        )


@dataclass
class _Parsed:
    """Some rows, before their date order and zone are settled."""

    values: Floats
    stamps: Stamps | None
    shown: list[set[str]]  # what each value column showed of its spelling
    labels: dict[str, set[str]]  # of the columns that name meters
    unended: bool


@contextmanager
def located(table: Table) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        cell = str(error.cell)
        raise InputError(f"{cell[:80]!r} on {table.where(cell)} {error.fault}.") from None


def _choose(table: Table, asked: dict[str, Any]) -> Choice:
    looks = [table.look(k) for k in range(len(table.names))]
    where = {table.find(name, "where"): wanted for name, wanted in asked.get("where", {}).items()}
    carried = [table.find(name, "carry") for name in asked.get("carry", [])]
    given = [table.find(asked["column"], "column")] if "column" in asked else []
    if (
        given
        and looks[given[0]] not in ("number", "switch", "nothing")
        and len(set(table.sample(given[0]).to_pylist())) > 2
    ):
        raise InputError(
            f"Column {table.names[given[0]]!r} of {table.file.name} is not numeric: it holds "
            f"{table.sample(given[0])[0].as_py()!r}. Choose another column from {listing(table.names)}."
        )
    time = columns.time_columns(
        table, asked.get("time"), ["" if k in given + carried else look for k, look in enumerate(looks)]
    )
    taken = [*time, *where, *carried]
    value = given[0] if given else columns.value_column(table, looks, taken)
    return Choice([value, *carried], time, where, columns.meter_columns(table, [value, *taken]))


def _matches(cells: pa.Array, wanted: str) -> np.ndarray:
    words, places = distinct(cells)
    exact = (words == wanted.strip()).to_numpy(bool)
    return (exact if exact.any() else (words.str.casefold() == plain(wanted)).to_numpy(bool))[places]


def rows_where(batch: Cells, where: dict[int, str]) -> Cells:
    if not where:
        return batch
    keep = pa.array(np.logical_and.reduce([_matches(batch[k], wanted) for k, wanted in where.items()]))
    return Cells({k: cells.filter(keep) for k, cells in batch.items()}, batch.unended and keep[-1].as_py())


def _parsed(table: Table, batch: Cells, choice: Choice, asked: dict[str, Any]) -> _Parsed:
    labels = {
        table.names[k]: set(pc.unique(batch[k])[:20].drop_null().to_pylist()) for k in (*choice.meters, *choice.where)
    }
    if choice.where:
        batch = rows_where(batch, choice.where)
        labels |= {table.names[k]: set(pc.unique(batch[k])[:20].drop_null().to_pylist()) for k in choice.meters}
    numbers, shown = zip(*(to_numbers(batch[k], asked.get("decimal")) for k in choice.values), strict=True)
    values = np.stack(numbers)
    values[np.isinf(values)] = np.nan
    if not choice.time or not values.size:
        return _Parsed(values, None, list(shown), labels, batch.unended)
    stamps = to_stamps([batch[k] for k in choice.time], table.names[choice.time[0]], asked.get("time_format"))
    timeless = next(iter(stamps.by_order.values())) == NO_TIME
    if timeless.any():
        for row in np.flatnonzero(timeless & ~np.isnan(values[0]))[: _FOOTER + 1]:
            cell = " ".join(str(batch[k][row].as_py() or "") for k in choice.time)
            if row < len(timeless) - _FOOTER or look(cell) not in ("text", "nothing") or cell[:1].isdigit():
                fault = "is not a time that can be read. Mend it, or give time_format"
                raise CellError(cell, fault) if cell.strip() else CellError(batch[choice.values[0]][row], "has no time")
        kept = {id(times): times[~timeless] for times in stamps.by_order.values()}
        stamps = stamps._replace(by_order={order: kept[id(times)] for order, times in stamps.by_order.items()})
        values, batch.unended = values[:, ~timeless], batch.unended and not timeless[-1]
    return _Parsed(values, stamps, list(shown), labels, batch.unended)


def _read_part(table: Table, part: range | None, choice: Choice, asked: dict[str, Any]) -> list[_Parsed]:
    with located(table):
        wanted = [*choice.values, *choice.time, *choice.where, *choice.meters]
        types = dict.fromkeys(wanted, pa.string())
        types |= dict.fromkeys(choice.values if asked.get("decimal") != "," else (), pa.float64())
        types |= {
            k: plain_type(table.sample(k)) for k in choice.time if len(choice.time) == 1 and "time_format" not in asked
        }
        return [_parsed(table, batch, choice, asked) for batch in table.read(part, wanted, types)]


def _labels(pieces: list[_Parsed], name: str) -> list[str]:
    found = {str(label).strip() for piece in pieces for label in piece.labels.get(name, ())}
    return sorted(label for label in found if label and plain(label) != plain(name))


def _meter(table: Table, choice: Choice, pieces: list[_Parsed]) -> str | None:
    labels = {table.names[k]: _labels(pieces, table.names[k]) for k in choice.meters}
    for name, found in labels.items():
        if len(found) > 1:
            raise InputError(
                f"The table mixes several meters: column {name!r} holds {listing(found)}. "
                f"Choose one with where, as in where={{{name!r}: {found[0]!r}}}."
            )
    return " ".join(label for found in labels.values() for label in found) or None


def _file_times(stamps: list[Stamps], order: str, zone: str | None, after: int | None) -> Times:
    times = _whole([found.by_order[order] for found in stamps])
    if stamps[0].absolute:
        return times
    if zone:
        return zones.to_utc(times, zone, after)
    back = np.flatnonzero(times[1:] < times[:-1])
    if 0 < len(back) < 20:  # in a file that is otherwise in order, the clock itself went back
        drop = times[back] - times[back + 1]
        zones.refuse_repeated_hour(times[back + 1][(drop >= HOUR // 2) & (drop < HOUR)])
    return times


def _content(table: Table, choice: Choice, parsed: list[_Parsed], asked: Facts, order: Any, after: Any) -> Content:
    names = [table.names[k] if table.named else f"column {k}" for k in choice.values]
    units = [
        sole_unit(set().union(*(piece.shown[k] for piece in parsed)), name) or table.units.get(name) or _unit_in(name)
        for k, name in enumerate(names)
    ]
    meter, parsed = _meter(table, choice, parsed), [piece for piece in parsed if piece.values.size]
    stamps = [piece.stamps for piece in parsed if piece.stamps]
    absolute, zone, times = {found.absolute for found in stamps}, asked.get("timezone"), []
    if len(absolute) > 1 and not zone:
        raise InputError("Some stamps have a UTC offset and others have none. Give the timezone of those without.")
    order = _date_order(stamps, asked, order) or DAY_FIRST
    for _, group in groupby(stamps, lambda found: found.absolute):
        times.append(_file_times(list(group), order, zone, after))
    kind: Facts = {"a clock": bool(choice.time), "the column": plain(names[0]) if table.named else None}
    kind |= {"carried columns": len(names) - 1, "the unit": units[0], "the meter": meter, "its values": "readings"}
    kind |= {"UTC offsets (see timezone)": None if zone or not stamps else stamps[0].absolute}
    about = {"names": names, "units": units, "zone": zone or (stamps and stamps[0].zone) or zones.NO_ZONE}
    about |= {"zone": "UTC"} if about["zone"] == zones.NO_ZONE and True in absolute else {}
    pieces = []
    if parsed:
        values = _whole([piece.values for piece in parsed])
        pieces = Readings(_whole(times) if times else None, values, parsed[-1].unended).pieces()
    return Content(table.file.name, table.file.version, pieces, kind, about)


def _whole(parts: list[Any]) -> Any:
    return np.concatenate(parts, axis=-1) if parts[1:] else parts[0]


def _date_order(stamps: list[Stamps], asked: Facts, known: str | None) -> str | None:
    fits = [set(found.by_order) for found in stamps]
    return date_order(fits, any(map(order_matters, stamps)), asked.get("time_format"), known)


def extract(tables: list[Table], asked: Facts, found: Facts, ends: Facts, broken: Broken) -> list[Content]:
    """Each table's readings. `found` is what earlier files settled, and gains what these do.

    `ends` has, by name, the last time of the stored file before each, which places autumn's repeated hour.
    """
    choices: dict[str, Choice] = {}
    for table in tables:
        with broken.blaming(table.file.name, advise=bool(choices)):
            if not choices:
                is_known = table.named and not found.get("column", "0").isdecimal()
                first, model = table, _choose(table, ({"column": found["column"]} if is_known else {}) | asked)
            choices[table.file.name] = model if table.names == first.names else model.moved(first, table)
    if not choices:
        return []
    is_first = "column" not in found
    found |= {"column": first.names[model.values[0]], "time": ",".join(first.names[k] for k in model.time)}
    if found.get("decimal") == "," or any("," in _shown(first, k) for k in model.values):
        asked = {"decimal": ","} | asked  # one file's first rows may settle what a later part cannot
    tables = [table for table in tables if table.file.name in choices]
    jobs = [(table, part, choices[table.file.name], asked) for table in tables for part in table.parts()]
    parsed: dict[str, list[_Parsed]] = {name: [] for name in choices}
    for (table, *_), result in zip(jobs, read_parts(_read_part, jobs), strict=True):
        with broken.blaming(table.file.name):
            parsed[table.file.name] += checked(result)
    pieces = [piece for name, own in parsed.items() if name not in broken for piece in own]
    if model.where and pieces and is_first and not any(piece.values.size for piece in pieces):
        held = (f"{first.names[k]!r} holds {listing(_labels(pieces, first.names[k]))}" for k in model.where)
        raise InputError(f"No row matches where: {'; '.join(held)}.")
    if asked.get("decimal") == "," or any((piece.values[:, :1000] % 1 > 0).any() for piece in pieces):
        found["decimal"] = asked.get("decimal", ".")
    order = found.get("time_format") or _date_order([piece.stamps for piece in pieces if piece.stamps], asked, None)
    found |= {"time_format": order} if order else {}
    del pieces
    contents, after = [], None
    for table in (table for table in tables if table.file.name not in broken):
        name = table.file.name
        with broken.blaming(name):
            contents.append(_content(table, choices[name], parsed.pop(name), asked, order, ends.get(name) or after))
            for piece in contents[-1].pieces:
                after = None if piece.times is None else int(max(piece.times[0], piece.times[-1]))
    pa.default_memory_pool().release_unused()
    return contents


def _shown(table: Table, column: int) -> set[str]:
    try:
        return to_numbers(table.sample(column))[1]
    except CellError:
        return set()


def _unit_in(name: str) -> str | None:
    found = re.search(r"[(\[]\s*([^()\[\]]{1,12}?)\s*[)\]]$", name)
    return found[1] if found else None
