"""Readings out of tables: settle each file's schema, parse its parts through Dask, and join them."""

from collections import defaultdict
from contextlib import suppress

import pyarrow as pa

from daskmds.errors import InputError, listing
from daskmds.read import dates
from daskmds.read.assemble import Settled, content_of, marks_in
from daskmds.read.cells import plain
from daskmds.read.contents import Broken, Content, Facts, checked, read_parts
from daskmds.read.file_rows import whole
from daskmds.read.labels import is_plainly_one
from daskmds.read.parse import Parsed, parse_part, parse_sample
from daskmds.read.schema import Schema, first_schema, known_clock, later_schema, located, noted
from daskmds.read.tables import Table

Read = dict[str, tuple[Table, Schema]]  # by the file's name

_SMALL = 2**16  # bytes


def schemas(tables: list[Table], asked: Facts, found: Facts, broken: Broken) -> Read:
    """`found` is what a store's earlier files settled, and gains what these do."""
    read: Read = {}
    for table in tables:
        with broken.blaming(table.file.name, advise=bool(read)):
            if read:
                read[table.file.name] = table, later_schema(table, asked, *next(iter(read.values())))
            else:
                is_known = table.named and found.get("column") and not found["column"].isdecimal()
                known = {"column": found["column"]} if is_known else {}
                read[table.file.name] = table, first_schema(table, known | asked, known_clock(found))
    if read:
        table, schema = next(iter(read.values()))
        found |= noted(table, schema.clock)
        found["column"] = "" if schema.starts else ",".join(table.names[k] for k in schema.values)
    return read


def _refuse_unmatched(read: Read, parsed: dict[str, list[Parsed]], asked: Facts) -> None:
    """A value of `where` that no row has is a slip, if the rows have others."""
    for place, name in enumerate(asked.get("where", {})):
        pieces = [(piece, list(read[file][1].where)[place]) for file, own in parsed.items() for piece in own]
        offered = {word for piece, k in pieces for word in piece.offered[k]}
        matched = {plain(word) for piece, k in pieces if piece.rows for word in piece.labels[k].words}
        wanted = list(next(iter(read.values()))[1].where.values())[place]
        has_rows = any(piece.rows for piece, _ in pieces)
        lacking = [value for value in wanted if plain(value) not in (matched if has_rows else map(plain, offered))]
        if lacking and set(map(plain, offered)) - matched:
            raise InputError(f"No row matches {listing(lacking)} of where: {name!r} holds {listing(sorted(offered))}.")


def _open_dates(pieces: list[Parsed]) -> set[str]:
    return {date for piece in pieces if piece.stamps for date in piece.stamps.open_dates()}


def _date_order(read: Read, parsed: dict[str, list[Parsed]], given: str | None, broken: Broken) -> str | None:
    """One for all the files, since a day's file cannot show its own."""
    if given in dates.ORDERS:
        return given
    for name, pieces in list(parsed.items()):
        with broken.blaming(name), located(read[name][0]):
            dates.fitting(_open_dates(pieces))
    return dates.date_order({date for name, own in parsed.items() if name not in broken for date in _open_dates(own)})


def _needs_no_labels(pieces: list[Parsed]) -> bool:
    stamps = [piece.stamps for piece in pieces if piece.stamps]
    with suppress(InputError):  # it is refused later
        order = dates.fitting(_open_dates(pieces))[0]
        values = next(piece.numbers[0].values for piece in pieces if piece.rows) if stamps else None
        return values is not None and is_plainly_one(whole([own.at(order) for own in stamps]), values)
    return False


def _parse(read: Read, asked: Facts, broken: Broken) -> dict[str, list[Parsed]]:
    jobs = [(table, part, schema, asked) for table, schema in read.values() for part in table.parts()]
    parsed: dict[str, list[Parsed]] = defaultdict(list)
    for (table, *_), result in zip(jobs, read_parts(parse_part, jobs), strict=True):
        with broken.blaming(table.file.name):
            parsed[table.file.name] += checked(result)
    return parsed


def _parse_sparingly(read: Read, asked: Facts, broken: Broken) -> dict[str, list[Parsed]]:
    """Labels cost as much as the readings, so those of large files are read only if the clock leaves room for doubt."""
    table, schema = next(iter(read.values()))
    bare: Read = {}
    with suppress(InputError):
        if schema.labels and _needs_no_labels([parse_sample(table, schema, asked)]):
            large = {name: pair for name, pair in read.items() if pair[0].file.size > _SMALL and not pair[0].sheets}
            bare = {name: (table, schema._replace(labels=())) for name, (table, schema) in large.items()}
    parsed = _parse(read | bare, asked, broken)
    again = {name: read[name] for name in bare if name not in broken and not _needs_no_labels(parsed[name])}
    return {name: own for name, own in (parsed | _parse(again, asked, broken)).items() if name not in broken}


def _decimal_marks(read: Read, parsed: dict[str, list[Parsed]], found: Facts) -> dict[str, str | None]:
    """By separator, the mark that all files with it have shown so far."""
    shown = found.setdefault("decimal marks", {})
    for name, pieces in parsed.items():
        if separator := read[name][0].separator:
            shown[separator] = "".join(sorted({*shown.get(separator, ""), *marks_in(pieces)}))
    return {separator: marks for separator, marks in shown.items() if len(marks) == 1}


def extract(read: Read, asked: Facts, found: Facts, ends: Facts, broken: Broken, is_first: bool) -> list[Content]:
    """Each table's readings. `ends` has, by name, the last time of the stored file before each."""
    parsed = _parse_sparingly(read, asked, broken) if read else {}
    if is_first and parsed:
        _refuse_unmatched(read, parsed, asked)
    marks = _decimal_marks(read, parsed, found)
    given = asked.get("time_format") or found.get("time_format")
    order = _date_order(read, parsed, given, broken)
    found |= {"time_format": order} if order else {}
    contents, after = [], None
    for name in [name for name in parsed if name not in broken]:
        table = read[name][0]
        known = Settled(
            "." if table.file.kind == "json" else marks.get(table.separator), order, ends.get(name) or after
        )
        with broken.blaming(name), located(table):
            contents.append(content_of(*read[name], parsed.pop(name), asked, known))
            for piece in (piece for piece in contents[-1].pieces if piece.rows):
                after = None if piece.times is None else int(max(piece.times[0], piece.times[-1]))
    for unit in filter(None, (content.about["units"][0] for content in contents)):
        found.setdefault("units", unit)
    pa.default_memory_pool().release_unused()
    return contents
