"""A file's parsed parts joined into its readings, and the checks that need the whole file."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds.durations import DAY, HOUR, stamp
from daskmds.errors import InputError, listing
from daskmds.read import zones
from daskmds.read.cells import look, plain
from daskmds.read.contents import Content, Facts
from daskmds.read.dates import NO_TIME
from daskmds.read.labels import splits
from daskmds.read.numbers import CellError, Floats, settled
from daskmds.read.parse import FOOTER, Parsed
from daskmds.read.readings import Readings
from daskmds.read.schema import Schema, stated_unit
from daskmds.read.stamps import Times
from daskmds.read.tables import Table

_LEAST_TERMS = 10  # of a total


class Settled(NamedTuple):
    """What other files tell of this one."""

    decimal: str | None
    date_order: str | None
    after: int | None  # the last time of the file before it


class _Rows(NamedTuple):
    """A file's readings, and the row that each came from."""

    times: Times
    values: Floats
    since: Any  # as in `Stamps`
    source: Any = None  # None while they are the rows themselves

    def take(self, kept: Any) -> "_Rows":
        source = (np.arange(len(self.times)) if self.source is None else self.source)[kept]
        return _Rows(self.times[kept], self.values[:, kept], None if self.since is None else self.since[kept], source)

    def own(self, by_row: Any) -> Any:
        return by_row if self.source is None else by_row[self.source]


def _whole(parts: list[Any]) -> Any:
    return np.concatenate(parts, axis=-1) if parts[1:] else parts[0]


def marks_in(pieces: list[Parsed]) -> set[str]:
    return {numbers.mark for piece in pieces for numbers in piece.numbers if numbers.mark}


def _values(pieces: list[Parsed], decimal: str | None) -> Floats:
    marks = marks_in(pieces)
    if len(marks) > 1:
        raise InputError("Some numbers have a decimal point and others a decimal comma. Save them in one way.")
    mark = min(marks, default=decimal)
    columns = [
        _whole([settled(own, mark) for own in column]) for column in zip(*(p.numbers for p in pieces), strict=True)
    ]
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


def _refuse_timeless(pieces: list[Parsed], times: Times, ends: Any, time_format: str | None) -> None:
    """A row with a reading needs a time, unless it has a word there and is one of the last of its table."""
    before = 0
    for piece in pieces:
        for row, time, reading in piece.timeless:
            is_word = look(time) in ("text", "nothing") and not time[:1].isdigit()
            is_last = ends[np.searchsorted(ends, before + row, "right")] - (before + row) <= FOOTER
            if not (is_word and is_last) or times.max() == NO_TIME:
                cause = f"does not fit time_format={time_format!r}" if time_format else "is not a time that can be read"
                mend = "Mend either" if time_format else "Mend it, or give time_format"
                raise CellError(time, f"{cause}. {mend}") if time else CellError(reading, "has no time. Mend that row")
        before += piece.rows


def _is_total(value: float, others: Floats) -> bool:
    if not value > 2 * np.nan_to_num(others[:_LEAST_TERMS]).max(initial=0):  # which spares most files the sum
        return False
    is_sum = abs(np.nansum(others) - value) <= 1e-3 * value
    return bool(is_sum and np.count_nonzero(np.nan_to_num(others)) >= _LEAST_TERMS)


def _without_total(table: Table, schema: Schema, rows: _Rows, is_total: bool | None) -> _Rows:
    """A first or last row may hold the total of the others, under a date of its own."""
    for k, own in zip(schema.values, rows.values, strict=False) if is_total is not False and rows.values.size else ():
        for which, value, others in ("last", own[-1], own[-2::-1]), ("first", own[0], own[1:]):
            if not _is_total(value, others):
                continue
            if is_total:
                return rows.take(slice(-1) if which == "last" else slice(1, None))
            raise InputError(
                f"The {which} row of {table.file.name} holds {value:.10g} in column {table.names[k]!r}, the total of "
                "the others. Set total_row to True to leave such rows out, or to False if it is a reading."
            )
    return rows


def _labels(pieces: list[Parsed], column: int, name: str, exact: bool = False) -> tuple[list[str], Any]:
    """The words of a column, in any letter case unless `exact`; and if they are several, each row's place."""
    spellings: dict[str, str] = {}
    for word in (word for piece in pieces for word in piece.labels[column].words):
        spellings.setdefault(word if exact else plain(word), word)
    words = [word for word in spellings.values() if plain(word) != plain(name)]  # a header may come again
    if len(words) < 2:
        return words, None
    known, places = pd.Index([word if exact else plain(word) for word in words]), []
    for piece in pieces:
        own = piece.labels[column]
        numbers = known.get_indexer(own.words if exact else list(map(plain, own.words))).clip(0).astype(np.int32)
        places.append(np.full(piece.rows, numbers[0], np.int32) if own.places is None else numbers[own.places])
    return words, _whole(places)


def _mixed(name: str, words: list[str]) -> InputError:
    words = sorted(words, key=lambda word: (not word, word))
    every = f"where={{{name!r}: {words!r}}}" if len(words) <= 4 else "a list of them all"
    return InputError(
        f"The table mixes several series: column {name!r} holds {listing(words)}. Choose one with where, as in "
        f"where={{{name!r}: {words[0]!r}}}; or give {every} to read them as one, added up where they share a stamp."
    )


def _meter(table: Table, schema: Schema, pieces: list[Parsed]) -> str | None:
    found = {table.names[k]: list(filter(None, _labels(pieces, k, table.names[k])[0])) for k in schema.meters}
    for name, words in found.items():
        if words[1:]:
            raise _mixed(name, words)
    return " ".join(word for words in found.values() for word in words) or None


def _by_interval(days: _Rows, starts: list[int]) -> _Rows:
    """From one day a row. Its blank cells are no readings, since summer time leaves some."""
    cells, carried = days.values[: len(starts)].T, days.values[len(starts) :]
    day, place = np.nonzero(~np.isnan(cells))
    since = np.array(starts)[place]
    source = day if days.source is None else days.source[day]
    rows = _Rows(days.times[day] + since, np.vstack([cells[day, place], carried[:, day]]), since, source)
    return rows.take(np.argsort(days.times[day], kind="stable"))


def _of_own_case(table: Table, schema: Schema, pieces: list[Parsed], rows: _Rows) -> _Rows:
    """`where` takes its value in any letter case, unless the case is what tells two series apart."""
    for k, (wanted, *others) in schema.where.items():
        words, places = _labels(pieces, k, table.names[k], exact=True)
        if (
            places is not None
            and not others
            and wanted in words
            and splits(rows.times, rows.values[0], rows.own(places))
        ):
            rows = rows.take(rows.own(places) == words.index(wanted))
    return rows


def _refuse_several(table: Table, schema: Schema, pieces: list[Parsed], rows: _Rows, choices: Any) -> None:
    groups = [slice(None)] if choices is None else [rows.own(choices) == one for one in np.unique(rows.own(choices))]
    for k in schema.labels:
        words, places = _labels(pieces, k, table.names[k])
        if places is not None and k == table.width:
            _refuse_unlike_sheets(table, words, rows.times, rows.own(places))
        elif places is not None and any(splits(rows.times[g], rows.values[0, g], rows.own(places)[g]) for g in groups):
            raise _mixed(table.names[k], words)


def _refuse_unlike_sheets(table: Table, names: list[str], times: Times, places: Any) -> None:
    """Sheets are one table if they follow each other at one step."""
    sheets = {name: own for k, name in enumerate(names) if len(own := np.unique(times[places == k])) > 1}
    spans = sorted((own[0], own[-1], np.median(np.diff(own)), name) for name, own in sheets.items())
    for (first, end, step, name), (start, last, other_step, other) in pairwise(spans):
        is_shared = 2 * (min(end, last) - start) > min(end - first, last - start)
        if is_shared or not step / 1.5 <= other_step <= step * 1.5:
            how = "cover the same time" if is_shared else "have different steps"
            raise InputError(
                f"The sheets {name!r} and {other!r} of {table.file.name} {how}, so they are not one series. "
                f"Choose with sheet from {listing(table.sheets)}."
            )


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


def _timed(table: Table, schema: Schema, pieces: list[Parsed], values: Floats, asked: Facts, known: Settled) -> _Rows:
    stamps = [piece.stamps for piece in pieces if piece.stamps]
    times = _whole([own.at(known.date_order) for own in stamps])
    rows = _Rows(times, values, None if stamps[0].since is None else _whole([own.since for own in stamps]))
    if times.min() == NO_TIME:
        sheets = _labels(pieces, table.width, "")[1] if len(table.sheets) > 1 else None
        ends = np.append([] if sheets is None else np.flatnonzero(np.diff(sheets)) + 1, len(times))
        _refuse_timeless(pieces, times, ends, asked.get("time_format"))
        rows = rows.take(times != NO_TIME)
    rows = _without_total(table, schema, rows, asked.get("total_row"))
    return _by_interval(rows, schema.starts) if schema.starts and len(rows.times) else rows


def _readings(table: Table, schema: Schema, pieces: list[Parsed], asked: Facts, known: Settled) -> Readings:
    """If `where` has several values, a last column tells which of them each row has."""
    values, zone = _values(pieces, known.decimal), asked.get("timezone")
    choices = _whole([piece.choices for piece in pieces]) if schema.has_choices else None
    if not schema.clock:
        rows = _without_total(table, schema, _Rows(np.arange(values.shape[1]), values, None), asked.get("total_row"))
        values = rows.values if choices is None else np.vstack([rows.values, rows.own(choices)])
        return Readings(None, values, pieces[-1].unended)
    rows, count = _timed(table, schema, pieces, values, asked, known), values.shape[1]
    if not len(rows.times):
        return Readings(rows.times, rows.values)
    rows = _of_own_case(table, schema, pieces, rows)
    _refuse_several(table, schema, pieces, rows, choices)
    absolute, times = [bool(piece.stamps and piece.stamps.absolute) for piece in pieces], rows.times
    if any(absolute) != all(absolute) and not zone:
        raise InputError("Some stamps have a UTC offset and others have none. Give the timezone of those without.")
    if not any(absolute) and choices is None:
        times = _to_utc(times, rows.since, schema, zone, known.after)
    elif not all(absolute):  # each choice's rows pass through autumn's repeated hour by themselves
        groups = rows.own(
            np.where(np.repeat(absolute, [piece.rows for piece in pieces]), -1, 0 if choices is None else choices)
        )
        times = times.copy()
        for own in (groups == group for group in np.unique(groups[groups >= 0])):
            times[own] = _to_utc(times[own], None if rows.since is None else rows.since[own], schema, zone, known.after)
    values = rows.values if choices is None else np.vstack([rows.values, rows.own(choices)])
    return Readings(times, values, pieces[-1].unended and (rows.source is None or rows.source[-1] == count - 1))


def content_of(table: Table, schema: Schema, pieces: list[Parsed], asked: Facts, known: Settled) -> Content:
    pieces, names, zone = [piece for piece in pieces if piece.rows], schema.column_names(table), asked.get("timezone")
    units, stamps = _units(table, schema, pieces, asked), [piece.stamps for piece in pieces if piece.stamps]
    terms = 1 if schema.starts else len(schema.values)
    kind: Facts = {
        "a clock": bool(schema.clock),
        "the column": plain(names[0]) if table.named and not schema.starts else None,
    }
    kind |= {"carried columns": len(names) - 1, "the unit": units[0], "the meter": _meter(table, schema, pieces)}
    kind |= {"its values": "readings", "UTC offsets (see timezone)": None if zone or not stamps else stamps[0].absolute}
    own_zone = next((own.zone or "UTC" for own in stamps if own.absolute), zones.NO_ZONE)
    about: Facts = {"names": names, "units": units, "zone": zone or own_zone}
    if terms > 1 or schema.has_choices:
        about |= {"terms": terms, "choices": schema.has_choices}
    if words := {word: code for piece in pieces for word, code in piece.words.items()}:
        about["words"] = words
    if passed := sum(int(np.count_nonzero(own.times == NO_TIME)) for own in stamps if own.times.min() == NO_TIME):
        about["rows without time"] = passed
    readings = _readings(table, schema, pieces, asked, known).pieces() if pieces else []
    return Content(table.file.name, table.file.version, readings, kind, about)
