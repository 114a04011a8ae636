"""Readings out of tables, a part at a time through Dask."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmds import tasks
from daskmds.durations import DAY, HOUR, stamp
from daskmds.errors import InputError, listing
from daskmds.read import columns, zones
from daskmds.read.cells import look, plain
from daskmds.read.numbers import CellError, Floats, distinct, sole_unit, to_numbers
from daskmds.read.readings import Readings, blank_out, tidy
from daskmds.read.stamps import DAY_FIRST, NO_TIME, Stamps, Times, date_order, order_matters, plain_type, to_stamps
from daskmds.read.tables import Table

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
class Piece:
    values: Floats
    stamps: Stamps | None
    shown: list[set[str]]  # what each value column showed of its spelling
    labels: dict[str, set[str]] = field(default_factory=dict)  # of the columns that name meters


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


def rows_where(batch: dict[int, pa.Array], where: dict[int, str]) -> dict[int, pa.Array]:
    if not where:
        return batch
    keep = pa.array(np.logical_and.reduce([_matches(batch[k], wanted) for k, wanted in where.items()]))
    return {k: cells.filter(keep) for k, cells in batch.items()}


def _piece(table: Table, batch: dict[int, pa.Array], choice: Choice, asked: dict[str, Any]) -> Piece:
    labels = {
        table.names[k]: set(pc.unique(batch[k])[:20].drop_null().to_pylist()) for k in (*choice.meters, *choice.where)
    }
    if choice.where:
        batch = rows_where(batch, choice.where)
        labels |= {table.names[k]: set(pc.unique(batch[k])[:20].drop_null().to_pylist()) for k in choice.meters}
    numbers, shown = zip(*(to_numbers(batch[k], asked.get("decimal")) for k in choice.values), strict=True)
    values = np.stack(numbers)
    blank_out(values, asked.get("missing", []))
    if not choice.time or not values.size:
        return Piece(values, None, list(shown), labels)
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
        values = values[:, ~timeless]
    return Piece(values, stamps, list(shown), labels)


def _read_part(table: Table, part: range | None, choice: Choice, asked: dict[str, Any]) -> list[Piece]:
    with located(table):
        wanted = [*choice.values, *choice.time, *choice.where, *choice.meters]
        types = dict.fromkeys(wanted, pa.string())
        types |= dict.fromkeys(choice.values if asked.get("decimal") != "," else (), pa.float64())
        types |= {
            k: plain_type(table.sample(k)) for k in choice.time if len(choice.time) == 1 and "time_format" not in asked
        }
        return [_piece(table, batch, choice, asked) for batch in table.read(part, wanted, types)]


def _check_meters(first: Table, choice: Choice, pieces: list[Piece]) -> list[str]:
    """Return the one meter's names."""

    def labels(name: str) -> list[str]:
        found = {str(label).strip() for piece in pieces for label in piece.labels.get(name, ())}
        return sorted(label for label in found if label and plain(label) != plain(name))

    if choice.where and not any(piece.values.size for piece in pieces):
        held = "; ".join(f"{first.names[k]!r} holds {listing(labels(first.names[k]))}" for k in choice.where)
        raise InputError(f"No row matches where: {held}.")
    for name in (first.names[k] for k in choice.meters):
        if len(found := labels(name)) > 1:
            raise InputError(
                f"The table mixes several meters: column {name!r} holds {listing(found)}. "
                f"Choose one with where, as in where={{{name!r}: {found[0]!r}}}."
            )
    return [label for k in choice.meters for label in labels(first.names[k])]


def _refuse_stray(times: Times, tables: list[Table], choice: Choice, asked: dict[str, Any], order: str) -> None:
    """Name a few stamps that lie years from all the others, before a grid is made for the years between."""
    if len(times) < 10 or int(times[-1]) - int(times[0]) < 360 * DAY:
        return
    few = max(1, min(len(times) // 100, 1000))
    low, high = int(times[few]), int(times[-few - 1])
    reach = max(360 * DAY - (high - low), 2 * (high - low))
    stray = int(times[0]) if int(times[0]) < low - reach else int(times[-1]) if int(times[-1]) > high + reach else None
    if stray is None:
        return
    place = stamp(stray)
    for table in tables:
        time = choice.moved(tables[0], table).time
        for batch in table.read(None, time):
            found = to_stamps([batch[k] for k in time], table.names[time[0]], asked.get("time_format")).by_order[order]
            for row in np.flatnonzero((found > stray - DAY) & (found < stray + DAY))[:1]:
                place = f"{stamp(stray)} on {table.where(*(batch[k][row] for k in time))}"
    raise InputError(f"The time stamp {place} lies far from the others, which begin at {stamp(low)}. Mend it.")


def _file_times(stamps: list[Stamps], order: str, zone: str | None, after: int | None) -> Times:
    times = np.concatenate([found.by_order[order] for found in stamps]) if stamps[1:] else stamps[0].by_order[order]
    if stamps[0].absolute:
        return times
    if zone:
        return zones.to_utc(times, zone, after)
    back = np.flatnonzero(times[1:] < times[:-1])
    if 0 < len(back) < 20:  # in a file that is otherwise in order, the clock itself went back
        drop = times[back] - times[back + 1]
        zones.refuse_repeated_hour(times[back + 1][(drop >= HOUR // 2) & (drop < HOUR)])
    return times


def _joined(parts: list[Any]) -> Any:
    """Along the last axis. On threads, since touching a year's worth of new memory takes as long as parsing."""
    edges = np.cumsum([0, *(part.shape[-1] for part in parts)])
    whole = np.empty((*parts[0].shape[:-1], edges[-1]), parts[0].dtype)

    def copy(group: Any) -> None:
        for k in group:
            whole[..., edges[k] : edges[k + 1]] = parts[k]

    tasks.on_driver(copy, np.array_split(range(len(parts)), 1 + edges[-1] // 2**22))
    return whole


def extract(tables: list[Table], asked: dict[str, Any], known: Readings | None) -> Readings:
    first = tables[0]
    choice = _choose(first, asked)
    options = dict(asked)
    if "decimal" not in options and any("," in _shown(first, k) for k in choice.values):
        options["decimal"] = ","  # a file's first rows may settle what a later part cannot
    parts = [(k, table, part) for k, table in enumerate(tables) for part in table.parts()]
    results = tasks.gather(
        tasks.task(_read_part, table, part, choice.moved(first, table), options) for _, table, part in parts
    )
    owned = [(k, piece) for (k, _, _), pieces in zip(parts, results, strict=True) for piece in pieces]
    del results
    meter = _check_meters(first, choice, [piece for _, piece in owned])
    names = [first.names[k] if first.named else f"column {k}" for k in choice.values]
    units = [
        sole_unit(set().union(*(piece.shown[k] for _, piece in owned)), name) or first.units.get(name) or _unit_in(name)
        for k, name in enumerate(names)
    ]
    values = _joined([np.empty((len(names), 0)), *(piece.values for _, piece in owned)])
    if not (known and values.size) and not np.isfinite(values[0]).any():
        raise InputError(f"Column {names[0]!r} of {first.file.name} has no numeric readings: all are missing or text.")
    rows = values.shape[1]
    if not choice.time:
        return Readings(None, values, names, units, asked=asked, rows=rows, from_files=True, meter=meter)
    stamps = [(k, piece.stamps) for k, piece in owned if piece.stamps and piece.values.size]
    del owned
    pa.default_memory_pool().release_unused()
    fits, matters = [set(found.by_order) for _, found in stamps], any(order_matters(found) for _, found in stamps)
    order = date_order(fits, matters, asked.get("time_format"), known.date_order if known else None)
    absolute = {found.absolute for _, found in stamps}
    if len(absolute) > 1 and "timezone" not in asked:
        raise InputError("Some stamps have a UTC offset and others have none. Give the timezone of those without.")
    zone = asked.get("timezone") or stamps[0][1].zone or ("UTC" if absolute == {True} else zones.NO_ZONE)
    by_file = [[found for _, found in group] for _, group in groupby(stamps, lambda pair: (pair[0], pair[1].absolute))]
    del stamps
    after = int(known.times[-1]) if known and known.times is not None and first.file.name not in known.files else None
    converted = []
    for found in by_file:
        converted.append(_file_times(found, order or DAY_FIRST, asked.get("timezone"), after))
        after = int(max(converted[-1][0], converted[-1][-1])) if len(converted[-1]) else after
    times = _joined(converted)
    del by_file, converted
    pa.default_memory_pool().release_unused()
    texts = [name for k, name in enumerate(first.names[:50]) if first.look(k) == "text" and k not in choice.where]
    hint = f"Choose one meter's rows with where, by a column such as {listing(texts)}." if texts else ""
    times, values = tidy(times, values, zone == zones.NO_ZONE, hint)
    _refuse_stray(times, tables, choice, asked, order or DAY_FIRST)
    return Readings(times, values, names, units, zone, asked, order, rows, from_files=True, meter=meter)


def _shown(table: Table, column: int) -> set[str]:
    try:
        return to_numbers(table.sample(column))[1]
    except CellError:
        return set()


def _unit_in(name: str) -> str | None:
    found = re.search(r"[(\[]\s*([^()\[\]]{1,12}?)\s*[)\]]$", name)
    return found[1] if found else None
