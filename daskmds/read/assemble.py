"""A file's parsed parts joined into its readings."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskmds.durations import DAY, HOUR, stamp
from daskmds.errors import InputError
from daskmds.read import file_units, footers, one_series, zones
from daskmds.read.cells import plain
from daskmds.read.contents import OFFSETS, Content, Facts
from daskmds.read.file_rows import FileRows, whole
from daskmds.read.numbers import Floats, settled
from daskmds.read.parse import Parsed
from daskmds.read.readings import Readings
from daskmds.read.schema import Schema
from daskmds.read.stamps import Times
from daskmds.read.tables import Table


class Settled(NamedTuple):
    """What other files tell of this one."""

    decimal: str | None  # of those with its separator
    date_order: str | None
    after: int | None  # the last time of the file before it


def marks_in(pieces: list[Parsed]) -> set[str]:
    return {numbers.mark for piece in pieces for numbers in piece.numbers if numbers.mark}


def _values(pieces: list[Parsed], borrowed: str | None) -> Floats:
    marks = marks_in(pieces)
    if len(marks) > 1:
        raise InputError("Some numbers have a decimal point and others a decimal comma. Save them in one way.")
    mark = min(marks, default=None)
    by_column = zip(*(piece.numbers for piece in pieces), strict=True)
    columns = [whole([settled(own, mark, borrowed) for own in column]) for column in by_column]
    return np.stack(columns) if columns[1:] else columns[0][None]


def _by_interval(days: FileRows, starts: list[int]) -> FileRows:
    """From one day a row. Its blank cells are no readings, since summer time leaves some."""
    days = days.take(np.argsort(days.times, kind="stable"))
    day, place = np.nonzero(~np.isnan(days.values[: len(starts)].T))
    values, since = np.vstack([days.values[place, day], days.values[len(starts) :, day]]), np.array(starts)[place]
    return FileRows(days.pieces, values, days.times[day] + since, since, days.source[day])


def _period(since: Any, schema: Schema) -> int | None:
    """The length of a day's numbered intervals; 0 where a clock stamps their ends, up to 24:00; else None."""
    if since is None or not schema.clock:
        return None
    if schema.starts:
        return schema.starts[1] - schema.starts[0]
    if schema.clock.is_numbered:
        return schema.clock.period
    return 0 if since.min() > 0 and since.max() >= DAY else None


def _with_late_midnights(wall: Times) -> Times:
    """A day's last interval may end at 00:00 under its own date, where the day has no other 00:00."""
    back = np.flatnonzero(wall[2:] < wall[1:-1]) + 2
    late = back[(wall[back] % DAY == 0) & (wall[back] + DAY - wall[back - 1] == wall[back - 1] - wall[back - 2])]
    if not len(late) or np.count_nonzero(np.isin(wall, wall[late])) > len(late):
        return wall
    return wall + DAY * np.isin(np.arange(len(wall)), late)


def _to_utc(wall: Times, since: Any, schema: Schema, zone: str | None, after: int | None) -> Times:
    if (period := _period(since, schema)) is None:
        wall = _with_late_midnights(wall)
    elif zone:
        return zones.counted_to_utc(wall - since, since, period, zone, after)
    elif (since + period > DAY).any():
        day = stamp((wall - since)[since + period > DAY][0])[:10]
        raise InputError(f"{day} has 25 hours, as when summer time ends. Give the clock's timezone.")
    if zone:
        return zones.to_utc(wall, zone, after)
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
    rows = footers.without_timeless(table, rows, asked)
    return footers.without_total(table, schema, rows, asked)


def _readings(schema: Schema, rows: FileRows, zone: str | None, after: int | None) -> Readings:
    """If `where` has several values, a last column tells which of them each row has."""
    choices = rows.choices() if schema.has_choices else None
    times = _in_utc(rows, schema, choices, zone, after) if schema.clock and len(rows) else rows.times
    has_last = rows.source is None or (rows.source[-1:] == sum(piece.rows for piece in rows.pieces) - 1).any()
    values = rows.values if choices is None else np.vstack([rows.values, choices])
    return Readings(times, values, bool(has_last and rows.pieces[-1].unended))


def content_of(table: Table, schema: Schema, pieces: list[Parsed], asked: Facts, known: Settled) -> Content:
    pieces, names, zone = [piece for piece in pieces if piece.rows], schema.column_names(table), asked.get("timezone")
    stamps = [piece.stamps for piece in pieces if piece.stamps]
    kind: Facts = {
        "a clock": bool(schema.clock),
        "the column": plain(names[0]) if table.named and not schema.starts else None,
        "carried columns": len(names) - 1,
        "its values": "readings",
        OFFSETS: None if zone or not stamps else stamps[0].absolute,
    }
    own_zone = next((own.zone or "UTC" for own in stamps if own.absolute), zones.NO_ZONE)
    about: Facts = {"names": names, "units": [None] * len(names), "zone": zone or own_zone}
    if not pieces:
        return Content(table.file.name, table.file.version, [], kind, about)
    rows = _rows(table, schema, pieces, asked, known)
    unusual = {
        "added columns": 0 if schema.starts else len(schema.values) - 1,
        "choices": schema.has_choices,
        "words": {word: code for piece in pieces for word, code in piece.words.items()},
        "rows passed over": sum(piece.rows for piece in pieces) - len(rows),
        "offsets": any(piece.has_offsets for piece in pieces),
    }
    about |= {name: value for name, value in unusual.items() if value}
    rows = _by_interval(rows, schema.starts) if schema.starts else rows
    rows, kind["the meter"] = one_series.checked(table, schema, rows, "sheet" in asked)
    rows, about["units"] = file_units.converted(table, schema, rows, asked.get("units"))
    kind["the unit"] = about["units"][0]
    return Content(
        table.file.name, table.file.version, _readings(schema, rows, zone, known.after).pieces(), kind, about
    )
