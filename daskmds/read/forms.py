"""Which form a file of records has, and what its columns are for."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from daskmds.errors import InputError, listing
from daskmds.read import columns
from daskmds.read.baskets import Baskets
from daskmds.read.cells import FALSE, TIMES, TRUE, look, plain
from daskmds.read.switches import BIT
from daskmds.read.tables import Column, Table

_RECORD = re.compile(r"(record|transaction|order|basket|receipt|invoice|session)[\W_]?(id|no|number)?")
_ITEM = re.compile(r"(item|product|article|sku)[\W_]?(id|name)?")


class Uses(NamedTuple):
    """Columns by their use."""

    time: list[int]
    where: dict[int, str]
    by: int | None
    record: int | None
    item: int | None
    items: list[int]  # of a wide table


def are_baskets(lines: Baskets, spellings: Sequence[str]) -> bool:
    """Lines of unequal length that hold neither times nor mostly switches."""
    rows = lines.sample[len(lines.sample) // 4 :]
    cells = [plain(cell) for row in rows for cell in row[:50]]
    switches = sum(cell in TRUE or cell in FALSE or cell in spellings for cell in cells)
    timed = sum(look(cell) in TIMES for row in rows for cell in row[:50])
    return len({len(row) for row in rows}) > 1 and switches < 0.3 * len(cells) and timed < 0.5 * len(rows)


def _chosen(table: Table, given: Any, option: str) -> list[int]:
    """Columns by name or position; "3-7" is a range of positions."""
    found: list[int] = []
    for column in [given] if isinstance(given, str | int) else given:
        ends = re.fullmatch(r"(\d+)-(\d+)", str(column)) if plain(column) not in map(plain, table.names) else None
        found += (
            range(*(table.find(int(ends[k]), option) + k - 1 for k in (1, 2))) if ends else [table.find(column, option)]
        )
    return found


def _named(table: Table, pattern: re.Pattern[str], given: Column | None, option: str) -> int | None:
    if given is not None:
        return table.find(given, option)
    found = [k for k, name in enumerate(table.names) if pattern.fullmatch(plain(name))]
    return found[0] if len(found) == 1 and not columns.is_switch(table, found[0]) else None


def _has_switches(table: Table, column: int) -> bool:
    """Whether a fair part of a column is yes or no, or else it is empty."""
    cells = [plain(cell) for cell in table.sample(column).to_pylist() if cell not in (None, "")]
    return sum(cell in TRUE or cell in FALSE or bool(BIT.fullmatch(cell)) for cell in cells) >= 0.3 * len(cells)


def uses_of(table: Table, asked: dict[str, Any]) -> Uses:
    where = {table.find(name, "where"): wanted for name, wanted in asked.get("where", {}).items()}
    by = table.find(asked["by"], "by") if "by" in asked else None
    record = _named(table, _RECORD, asked.get("record"), "record")
    item = None if asked.get("form") == "wide" else _named(table, _ITEM, asked.get("item"), "item")
    if (record is None and item is not None) or (item is None and asked.get("form") == "long"):
        raise InputError(f"A long table needs both record and item. {table.file.name} has {listing(table.names)}.")
    chosen = _chosen(table, asked.get("columns", []), "columns")
    taken = {*where, by, record, item, *chosen, *_chosen(table, asked.get("ignore", []), "ignore")}
    # Clocks and counters stand at either end, and a table may have thousands of columns between.
    ends = [k for k in range(len(table.names)) if k < 25 or k >= len(table.names) - 25]
    free = [k for k in ends if k not in taken and not columns.is_switch(table, k)]
    looks = [table.look(k) if k in free else "switch" for k in range(len(table.names))]
    time = columns.time_columns(table, asked.get("time"), looks)
    if item is not None:
        return Uses(time, where, by, record, item, [])
    counters = [k for k in free if looks[k] in TIMES or columns.is_counter(table, k)]
    blank = [k for k in ends if not table.names[k] and table.look(k) == "nothing"]
    aside = taken | {*time, *counters, *blank}
    items = chosen or [k for k in range(len(table.names)) if k not in aside]
    if not chosen and not asked.get("present") and not any(_has_switches(table, k) for k in items[:200]):
        raise InputError(
            f"No column of {table.file.name} holds yes and no; it has {listing(table.names)}. For a long table "
            "name record and item; for one basket a line set form='baskets'; for other words set present and absent."
        )
    return Uses(time, where, by, record, None, items)
