"""Which form a file of records has, and what its columns are for."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from daskmds.errors import InputError, listing
from daskmds.read import columns, log_columns, thresholds, time_columns
from daskmds.read.baskets import Baskets
from daskmds.read.cells import FALSE, TIMES, TRUE, look, plain
from daskmds.read.contents import Facts
from daskmds.read.schema import Where, clock_in, decimal_in, where_in
from daskmds.read.switches import BIT
from daskmds.read.tables import Column, Table
from daskmds.read.time_formats import Clock

_RECORD = re.compile(r"(record|transaction|order|basket|receipt|invoice|session)[\W_]?(id|no|number)?")
_ITEM = re.compile(r"(item|product|article|sku)[\W_]?(id|name)?")
_TILL = re.compile(r"(till|register|terminal|checkout|store|shop|branch|outlet|site)[\W_]?(id|no|number|name)?")
FILE = -1  # in place of a column: the file's name


class Uses(NamedTuple):
    """Columns by their use."""

    clock: Clock | None
    where: Where
    by: int | None
    record: list[int]  # whose values together are a record's id
    item: int | None
    items: list[int]  # of a wide table
    tills: list[int]  # whose values may each number their own records
    after: int | None = None  # for a file that begins in autumn's repeated hour: a time that it follows
    log: log_columns.Log | None = None
    readings: thresholds.Thresholds | None = None  # those of the items that are no switches

    @property
    def form(self) -> str:
        return "events" if self.log else "wide" if self.item is None else "long"

    def record_names(self, table: Table) -> list[str]:
        return ["file" if k == FILE else table.names[k] for k in self.record]

    def columns(self) -> list[int]:
        own: Any = self.by, *self.record, self.item, *self.items, *self.tills, *(self.log.columns if self.log else ())
        return [*(self.clock.columns if self.clock else ()), *self.where, *(k for k in own if k not in (None, FILE))]


def are_baskets(lines: Baskets, spellings: Sequence[str]) -> bool:
    """Lines of unequal length that hold neither times nor mostly switches, and do not keep columns as answers do."""
    lined_up = lines.sample[len(lines.sample) // 4 :]
    rows = [list(filter(None, row)) for row in lined_up]
    has_holes = sum(row[: len(filled)] != filled for row, filled in zip(lined_up, rows, strict=True)) > len(rows) / 10
    has_repeats = sum(len(set(row)) < len(row) for row in rows) > len(rows) / 3
    if len(set(map(len, lined_up))) == 1 and (has_holes or has_repeats) and len(rows) > 10:
        return False
    cells = [plain(cell) for row in rows for cell in row[:50]]
    switches = sum(cell in TRUE or cell in FALSE or cell in spellings for cell in cells)
    timed = sum(look(cell) in TIMES for row in rows for cell in row[:50])
    return len({len(row) for row in rows}) > 1 and switches < 0.3 * len(cells) and timed < 0.5 * len(rows)


def _chosen(table: Table, given: Any, option: str, among: Collection[int] | None) -> list[int]:
    """Columns by name, by position, or by a glob if they are `among` these; "3-7" is a range of positions."""
    found: list[int] = []
    for column in [given] if isinstance(given, str | int) else given:
        if table.is_glob(column):
            found += [] if among is None else table.matching(str(column), option, among)
            continue
        ends = re.fullmatch(r"(\d+)-(\d+)", str(column)) if plain(column) not in map(plain, table.names) else None
        found += (
            range(*(table.find(int(ends[k]), option) + k - 1 for k in (1, 2))) if ends else [table.find(column, option)]
        )
    return list(dict.fromkeys(found))


def _named(table: Table, pattern: re.Pattern[str], given: Column | None, option: str) -> int | None:
    if given is not None:
        return table.find(given, option)
    found = [k for k, name in enumerate(table.names[: table.width]) if pattern.fullmatch(plain(name))]
    return found[0] if len(found) == 1 and not columns.is_switch(table, found[0]) else None


def has_record_ids(table: Table) -> bool:
    return _named(table, _RECORD, None, "record") is not None


def is_long(table: Table) -> bool:
    return has_record_ids(table) and _named(table, _ITEM, None, "item") is not None


def _has_switches(table: Table, column: int) -> bool:
    """Whether a fair part of a column is yes or no, or else it is empty."""
    cells = [plain(cell) for cell in table.sample(column).to_pylist() if cell not in (None, "")]
    return sum(cell in TRUE or cell in FALSE or bool(BIT.fullmatch(cell)) for cell in cells) >= 0.3 * len(cells)


def _record(table: Table, given: Any) -> list[int]:
    if given is None:
        return [k for k in [_named(table, _RECORD, None, "record")] if k is not None]
    has_file = "file" in map(plain, table.names)
    return [
        FILE if plain(name) == "file" and not has_file else table.find(name, "record") for name in table.listed(given)
    ]


def is_till(name: str) -> bool:
    return bool(_TILL.fullmatch(plain(name)))


def _by_stamp(table: Table, others: list[int], clock: Clock | None) -> list[int]:
    """The columns of few values that change only with the time, as that of a till does."""
    stamps = list(zip(*(table.sample(k).to_pylist() for k in (clock.columns if clock else ())), strict=True))

    def goes_with_time(k: int) -> bool:
        cells = list(map(str, table.sample(k).to_pylist()))
        return len(set(cells)) <= 16 and len(set(zip(stamps, cells, strict=True))) <= 1.05 * len(set(stamps))

    has_lines = len(set(stamps)) < 0.8 * len(stamps)
    return [k for k in others if has_lines and table.look(k) in ("text", "number") and goes_with_time(k)][:3]


def _uses_in_log(table: Table, asked: Facts, found: Facts, like: Clock | None) -> Uses:
    if "slot" not in asked:
        raise InputError("An event log needs slot, the time that makes one record, such as '10min'.")
    others = [name for name in ("record", "by", "columns", "above") if asked.get(name, []) != []]
    for name in others + ["form"] * (asked.get("form", "events") != "events"):
        raise InputError(f"slot is for an event log, to which {name}={asked[name]!r} does not apply. Leave one out.")
    item = table.find(asked["item"], "item") if "item" in asked else log_columns.code_column(table)
    if item is None:
        raise InputError(f"Name the log's column of codes as item. {table.file.name} has {listing(table.names)}.")
    where, ignored = where_in(table, asked), _chosen(table, asked.get("ignore", []), "ignore", range(len(table.names)))
    clock, log = log_columns.log_of(table, asked, found, where, {item, *ignored}, like)
    return Uses(clock, where, None, [], item, [], [], log=log)


def _is_no_reading(table: Table, column: int) -> bool:
    """Readings may well rise for a while, so it takes more than that."""
    is_id = plain(table.names[column]).endswith("id") and columns.is_counter(table, column)
    return is_id or columns.is_row_number(table, column) or columns.is_unix_time(table, column)


def _with_thresholds(table: Table, asked: Facts, uses: Uses, is_chosen: bool) -> Uses:
    """Unless they were chosen, the items are those that get a threshold; with one number for all, switches too."""
    looks = {k: table.look(k) for k in uses.items}
    numeric = [
        k
        for k, own in looks.items()
        if own == "number" or (own == "nothing" and (is_chosen or not columns.is_note(table.names[k])))
    ]
    above = thresholds.by_column(table, asked["above"], numeric)
    if is_chosen:
        items = uses.items
    elif isinstance(asked["above"], dict):
        items = list(above)
    else:
        items = [k for k in uses.items if k in above or looks[k] == "switch"]
    if not (above := {k: above[k] for k in items if k in above}):
        raise InputError(
            f"above applies to no item of {table.file.name}, which has {listing(table.names)}. Name numeric columns."
        )
    return uses._replace(items=items, readings=thresholds.Thresholds(above, decimal_in(table, list(above), asked)))


def uses_of(table: Table, asked: Facts, found: Facts, like: Clock | None) -> Uses:
    if asked.get("form") == "events" or any(asked.get(name, False) is not False for name in ("slot", "end", "state")):
        return _uses_in_log(table, asked, found, like)
    where, by = where_in(table, asked), table.find(asked["by"], "by") if "by" in asked else None
    record = _record(table, asked.get("record"))
    if "above" in asked and (asked.keys() & {"item", "record"} or asked.get("form") == "long"):
        raise InputError("above is for a wide table, with a column for each item. Leave it out, or record and item.")
    is_wide = asked.get("form") == "wide" or "above" in asked
    item = None if is_wide else _named(table, _ITEM, asked.get("item"), "item")
    if (not record and item is not None) or (item is None and asked.get("form") == "long"):
        raise InputError(
            "A long table needs both record and item; an event log, which has no record ids, needs item and a slot "
            f"such as '10min'. {table.file.name} has {listing(table.names)}."
        )
    ignored = _chosen(table, asked.get("ignore", []), "ignore", range(len(table.names)))
    # Globs choose among what the clock leaves.
    measured = asked["above"] if isinstance(asked.get("above"), dict) else ()
    named = [*_chosen(table, asked.get("columns", []), "columns", None), *_chosen(table, measured, "above", None)]
    taken = {*where, by, *record, item, *named, *ignored}
    # Clocks and counters stand at either end, and a table may have thousands of columns between.
    ends = [k for k in range(len(table.names)) if k < 25 or k >= table.width - 25]
    free = [k for k in ends if k not in taken and not columns.is_switch(table, k)]
    looks = [table.look(k) if k in free else "switch" for k in range(len(table.names))]
    clock = clock_in(table, time_columns.time_roles(table, asked, looks), asked, like)
    if item is not None:
        others = [k for k in ends if k not in taken and k < table.width and k not in (clock.columns if clock else ())]
        tills = [k for k in others if is_till(table.names[k])] or _by_stamp(table, others, clock)
        return Uses(clock, where, by, record, item, [], [] if asked.get("overlap") == "repeat" else tills)
    is_count = _is_no_reading if "above" in asked else columns.is_counter
    counters = [k for k in free if looks[k] in TIMES or is_count(table, k)]
    blank = [k for k in ends if not table.names[k] and table.look(k) == "nothing"]
    aside = {*where, by, *record, *ignored, *(clock.columns if clock else ()), *counters, *blank}
    others = [k for k in range(table.width) if k not in aside]
    chosen = _chosen(table, asked.get("columns", []), "columns", others)
    items = chosen or others
    if "above" in asked:
        return _with_thresholds(table, asked, Uses(clock, where, by, record, None, items, []), bool(chosen))
    if not chosen and not asked.get("present") and not any(_has_switches(table, k) for k in items[:200]):
        raise InputError(
            f"No column of {table.file.name} holds yes and no; it has {listing(table.names)}. For a long table "
            "name record and item; for an event log, item and slot; for readings set above; for one basket a line "
            "set form='baskets'; for other words set present and absent."
        )
    return Uses(clock, where, by, record, None, items, [])
