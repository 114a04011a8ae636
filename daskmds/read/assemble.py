"""A file's parsed parts joined into its readings."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskmds.durations import DAY, HOUR, stamp
from daskmds.errors import InputError, listing
from daskmds.read import footers, one_series, zones
from daskmds.read.cells import plain
from daskmds.read.contents import Content, Facts
from daskmds.read.file_rows import FileRows, whole
from daskmds.read.numbers import Floats, settled
from daskmds.read.parse import Parsed
from daskmds.read.readings import Readings
from daskmds.read.schema import Schema, stated_unit
from daskmds.read.stamps import Times
from daskmds.read.tables import Table


class Settled(NamedTuple):
    """What other files tell of this one."""

    decimal: str | None
    date_order: str | None
    after: int | None  # the last time of the file before it


def marks_in(pieces: list[Parsed]) -> set[str]:
    return {numbers.mark for piece in pieces for numbers in piece.numbers if numbers.mark}


def _values(pieces: list[Parsed], decimal: str | None) -> Floats:
    marks = marks_in(pieces)
    if len(marks) > 1:
        raise InputError("Some numbers have a decimal point and others a decimal comma. Save them in one way.")
    mark = min(marks, default=decimal)
    by_column = zip(*(piece.numbers for piece in pieces), strict=True)
    columns = [whole([settled(own, mark) for own in column]) for column in by_column]
    return np.stack(columns) if columns[1:] else columns[0][None]


def _unit(table: Table, column: int, shown: set[str], given: str | None) -> str | None:
    """Bare numbers have the unit that is given, or else that of the header."""
    stated = given or stated_unit(table, column)
    units = {unit or stated or "" for unit in shown}
    if len(units) > 1:
        mend = "Convert it to one" if given else "Set units to that of any bare numbers, and the others are converted"
        names = listing(sorted(unit or "no unit" for unit in units))
        raise InputError(f"Column {table.names[column]!r} mixes the units {names}. {mend}.")
    return next(iter(units), "") or stated


def _units(table: Table, schema: Schema, pieces: list[Parsed], asked: Facts) -> list[str | None]:
    found, terms = [], len(schema.values)
    for place, k in enumerate([*schema.values, *schema.carried]):
        shown = {unit for piece in pieces if not piece.unended for unit in piece.numbers[place].units}
        last = (unit for piece in pieces if piece.unended for unit in piece.numbers[place].units)
        shown |= {unit for unit in last if not any(whole.startswith(unit) for whole in shown)}  # or it is cut short
        found.append(_unit(table, k, shown, asked.get("units") if place < terms else None))
    if len(own := set(filter(None, found[:terms]))) > 1:
        names = listing(table.names[k] for k in schema.values)
        raise InputError(f"The columns {names} cannot be added: they have the units {listing(sorted(own))}.")
    return [next(iter(own), None), *found[terms:]]


def _by_interval(days: FileRows, starts: list[int]) -> FileRows:
    """From one day a row. Its blank cells are no readings, since summer time leaves some."""
    days = days.take(np.argsort(days.times, kind="stable"))
    day, place = np.nonzero(~np.isnan(days.values[: len(starts)].T))
    values, since = np.vstack([days.values[place, day], days.values[len(starts) :, day]]), np.array(starts)[place]
    return FileRows(days.pieces, values, days.times[day] + since, since, days.source[day])


def _to_utc(wall: Times, since: Any, schema: Schema, zone: str | None, after: int | None) -> Times:
    if zone and since is not None and schema.clock:
        period = schema.starts[1] - schema.starts[0] if schema.starts else schema.clock.period
        return zones.counted_to_utc(wall - since, since, period, zone, after)
    if zone:
        return zones.to_utc(wall, zone, after)
    for day in [] if since is None else (wall - since)[since >= DAY][:1]:
        raise InputError(f"{stamp(day)[:10]} has 25 hours, as when summer time ends. Give the clock's timezone.")
    back = np.flatnonzero(wall[1:] < wall[:-1])
    if 0 < len(back) < 20:  # in a file that is otherwise in order, the clock itself went back
        drop = wall[back] - wall[back + 1]
        zones.refuse_repeated_hour(wall[back + 1][(drop >= HOUR // 2) & (drop < HOUR)])
    return wall


def _in_utc(rows: FileRows, schema: Schema, choices: Any, zone: str | None, after: int | None) -> Times:
    are_absolute = [bool(piece.stamps and piece.stamps.absolute) for piece in rows.pieces]
    if all(are_absolute):
        return rows.times
    if not any(are_absolute) and choices is None:
        return _to_utc(rows.times, rows.since, schema, zone, after)
    if any(are_absolute) and not zone:
        raise InputError("Some stamps have a UTC offset and others have none. Give the timezone of those without.")
    is_wall = rows.own([np.full(piece.rows, not own) for piece, own in zip(rows.pieces, are_absolute, strict=True)])
    times = rows.times.copy()
    # The rows of each choice pass through autumn's repeated hour by themselves.
    for own in [is_wall] if choices is None else (is_wall & (choices == one) for one in np.unique(choices)):
        times[own] = _to_utc(times[own], None if rows.since is None else rows.since[own], schema, zone, after)
    return times


def _rows(table: Table, schema: Schema, pieces: list[Parsed], asked: Facts, known: Settled) -> FileRows:
    """Those that hold readings."""
    rows = FileRows(pieces, _values(pieces, known.decimal))
    if stamps := [piece.stamps for piece in pieces if piece.stamps]:
        since = None if stamps[0].since is None else whole([own.since for own in stamps])
        rows = replace(rows, times=whole([own.at(known.date_order) for own in stamps]), since=since)
    rows = footers.without_timeless(table, rows, asked.get("time_format"))
    return footers.without_total(table, schema, rows, asked.get("total_row"))


def _readings(table: Table, schema: Schema, rows: FileRows, asked: Facts, after: int | None) -> Readings:
    """If `where` has several values, a last column tells which of them each row has."""
    rows = _by_interval(rows, schema.starts) if schema.starts else rows
    rows = one_series.of_own_case(table, schema, rows) if schema.clock else rows
    choices, times = rows.own([piece.choices for piece in rows.pieces]) if schema.has_choices else None, rows.times
    if schema.clock and len(rows):
        if len(table.sheets) > 1 and "sheet" not in asked:
            one_series.refuse_unlike_sheets(table, rows)
        one_series.refuse_labelled(table, schema, rows, choices)
        times = _in_utc(rows, schema, choices, asked.get("timezone"), after)
    has_last = rows.source is None or (rows.source[-1:] == sum(piece.rows for piece in rows.pieces) - 1).any()
    values = rows.values if choices is None else np.vstack([rows.values, choices])
    return Readings(times, values, bool(has_last and rows.pieces[-1].unended))


def content_of(table: Table, schema: Schema, pieces: list[Parsed], asked: Facts, known: Settled) -> Content:
    pieces, names, zone = [piece for piece in pieces if piece.rows], schema.column_names(table), asked.get("timezone")
    units, stamps = _units(table, schema, pieces, asked), [piece.stamps for piece in pieces if piece.stamps]
    kind = {
        "a clock": bool(schema.clock),
        "the column": plain(names[0]) if table.named and not schema.starts else None,
        "carried columns": len(names) - 1,
        "the unit": units[0],
        "the meter": one_series.sole_meter(table, schema, pieces),
        "its values": "readings",
        "UTC offsets (see timezone)": None if zone or not stamps else stamps[0].absolute,
    }
    own_zone = next((own.zone or "UTC" for own in stamps if own.absolute), zones.NO_ZONE)
    about: Facts = {"names": names, "units": units, "zone": zone or own_zone}
    if not pieces:
        return Content(table.file.name, table.file.version, [], kind, about)
    rows = _rows(table, schema, pieces, asked, known)
    unusual = {
        "added columns": 0 if schema.starts else len(schema.values) - 1,
        "choices": schema.has_choices,
        "words": {word: code for piece in pieces for word, code in piece.words.items()},
        "rows passed over": sum(piece.rows for piece in pieces) - len(rows),
    }
    about |= {name: value for name, value in unusual.items() if value}
    readings = _readings(table, schema, rows, asked, known.after)
    return Content(table.file.name, table.file.version, readings.pieces(), kind, about)
