"""Files of records: how they are to be read."""

from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from daskmds.errors import InputError, listing
from daskmds.read import dates, forms, zones
from daskmds.read.baskets import Baskets, open_baskets
from daskmds.read.cells import plain
from daskmds.read.contents import Broken, Facts
from daskmds.read.files import File, explained
from daskmds.read.formats import open_tables
from daskmds.read.record_reader import Reader
from daskmds.read.schema import clock_in, known_clock, located, noted
from daskmds.read.sources import Source
from daskmds.read.stamps import to_stamps
from daskmds.read.tables import Table

_NO_USES = forms.Uses(None, {}, None, [], None, [], [])
_OF_TEXT = ("form", "overlap", "encoding", "separator", "quote", "header")


def _date_order(tables: list[tuple[Table, forms.Uses]], broken: Broken) -> str | None:
    """Of all the files, reading only as far as it takes to settle it."""
    seen: set[str] = set()
    for whole, (table, uses) in ((whole, pair) for whole in (False, True) for pair in tables):
        assert uses.clock
        with broken.blaming(table.file.name), located(table):
            for cells in table.read(None, uses.clock.columns) if whole else [table.samples(uses.clock.columns)]:
                dates.fitting(own := to_stamps(uses.clock, cells).open_dates())
                seen |= own
        if not seen or (len(dates.possible_orders(seen)) < 2 and dates.date_order(seen)):
            break
    return dates.date_order(seen)


def _zone(table: Table, uses: forms.Uses, asked: Facts) -> str:
    if not uses.clock:
        return zones.NO_ZONE
    with located(table):
        stamps = to_stamps(uses.clock, table.samples(uses.clock.columns))
    return asked.get("timezone") or stamps.zone or ("UTC" if stamps.absolute else zones.NO_ZONE)


def _place_in_autumn(reader: Reader, used: list[tuple[Table, forms.Uses]], ends: Facts) -> None:
    """Tell a file that begins in the repeated hour where the file before it ends."""
    firsts = np.zeros(len(used), np.int64)
    for k, (table, uses) in enumerate(used):
        with suppress(InputError):  # it is refused when it is read
            firsts[k] = (
                to_stamps(uses.clock, table.samples(uses.clock.columns)).at(reader.date_order)[0] if uses.clock else 0
            )
    for k in np.flatnonzero(zones.is_repeated(firsts, reader.source.zone)).tolist():
        (table, uses), end = used[k], ends.get(used[k][0].file.name)
        with suppress(InputError):
            end = end or (max((own.max() for own in reader.times(*used[k - 1], None)), default=None) if k else None)
        used[k] = table, uses._replace(after=end and int(end) - 1)  # files may be cut within a stamp


def table_reader(
    tables: list[Table], asked: Facts, found: Facts, broken: Broken, ends: Facts
) -> tuple[Reader, list[Any]] | None:
    used, zone = list[tuple[Table, forms.Uses]](), zones.NO_ZONE
    known, items = {plain(name): name for name in found.get("items", ())}, dict[str, str]()
    for table in tables:
        with broken.blaming(table.file.name, advise=bool(used)):
            like = used[-1][1].clock if used else known_clock(found)
            # What a log's first rows show may differ from file to file, and so may the spelling of readings.
            if used and table.names == used[-1][0].names and not (used[-1][1].log or used[-1][1].readings):
                used.append((table, used[-1][1]._replace(clock=like and clock_in(table, like.roles, asked, like))))
                continue
            uses = forms.uses_of(table, asked, found, like)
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
            if uses.log and not used and "end" not in found:
                found |= uses.log.noted(table)
            used.append((table, uses))
    if not used:
        return None
    first, uses = used[0]
    by = None if uses.by is None else first.names[uses.by]
    by = f"{by} " if by in ("time", "record", "item") else by
    order = asked.get("time_format") or found.get("time_format")
    order = order if order in dates.ORDERS else _date_order(used, broken) if uses.clock else None
    source = Source([], uses.form, bool(uses.clock), by, zone)
    found |= {"record": ",".join(uses.record_names(first))} if uses.record else {}
    found |= {} if uses.item is None else {"item": first.names[uses.item]}
    found |= {"form": source.form, "items": list(known.values())} | noted(first, uses.clock)
    found |= {"time_format": order} if order else {}
    reader, used = Reader(asked, source, items, order), [pair for pair in used if pair[0].file.name not in broken]
    if "timezone" in asked:
        _place_in_autumn(reader, used, ends)
    return reader, [(table, uses, part) for table, uses in used for part in table.parts()]


def _opened_baskets(asked: Facts, file: File) -> Baskets | None:
    with explained(file):
        return open_baskets(file, asked)


def reader_of(
    files: list[File], asked: Facts, found: Facts, broken: Broken, ends: Facts | None = None
) -> tuple[Reader, list[Any]] | None:
    """The reader and its jobs, unless no file has rows. `found` has what earlier files settled, and gains more.

    `ends` has, by name, the last time of the stored file before each.
    """
    form, opened = asked.get("form") or found.get("form"), partial(_opened_baskets, asked)
    if not form and not asked.keys() & {"item", "record", "columns", "above", "slot", "end", "state"}:
        texts = takewhile(lambda file: file.kind == "text", files)
        first = next((lines for file in texts for lines in broken.each([file], opened)), None)
        spellings = [*asked.get("present", ()), *asked.get("absent", ())]
        form = "baskets" if first and forms.are_baskets(first, spellings) else None
    if form != "baskets":
        return table_reader(open_tables(files, asked, broken), asked, found, broken, ends or {})
    for name in (name for name, value in asked.items() if name not in _OF_TEXT and value is not False):
        raise InputError(f"The files hold one basket a line, so {name} does not apply. Give frame as a count of rows.")
    found["form"] = form
    jobs = [(lines, _NO_USES, part) for lines in broken.each(files, opened) for part in lines.parts()]
    return (Reader(asked, Source([], form), {}), jobs) if jobs else None
