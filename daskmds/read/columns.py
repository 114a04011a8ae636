"""Which columns hold the values and the labels."""

import re
from collections.abc import Sequence
from operator import ne

import numpy as np

from daskmds.read.cells import FALSE, TRUE, is_time_name, plain
from daskmds.read.numbers import CellError, to_numbers
from daskmds.read.tables import Table
from daskmds.read.units import is_unit

_ROW_NUMBER = re.compile(r"|#|index|row|no\.?|nr\.?|unnamed: \d+")
_NOTES = re.compile(r"(?i)^$|note|comment|remark|bemerk|flag|status")
_UNIT = re.compile(r"(?i)unit|uom|einheit|eenheid|enhe[dt]|unidad")
_DEVICE = "meter|sensor|entity|device|channel|appliance|circuit|plug"
_METER = rf"({_DEVICE}|tag|metric)([\W_]?(name|id))?"
_PLACE = "station|site|building|house|location|room|zone|node|phase|address|serial|mpan"
_MOST_LABELS = 16  # columns


def _rising(table: Table, column: int, repeats: bool = False) -> np.ndarray | None:
    """The column's first numbers, if they run one way as a clock or a row number does."""
    try:
        numbers = to_numbers(table.sample(column)).values
    except CellError:
        return None
    steps = np.diff(numbers[np.isfinite(numbers)])
    steps = steps[steps != 0] if repeats else steps
    return numbers if len(steps) and max(np.mean(steps > 0), np.mean(steps < 0)) > 0.9 else None


def is_unix_time(table: Table, column: int) -> bool:
    numbers = _rising(table, column, repeats=True)
    return numbers is not None and any(6e8 < np.nanmedian(numbers) / 1000**k < 4e9 for k in range(4))


def is_switch(table: Table, column: int) -> bool:
    return {plain(cell) for cell in table.sample(column).to_pylist()} <= TRUE | FALSE


def is_counter(table: Table, column: int) -> bool:
    """Whether a column numbers the rows."""
    numbers = _rising(table, column)
    named = _ROW_NUMBER.fullmatch(plain(table.names[column])) or plain(table.names[column]).endswith("id")
    return numbers is not None and (bool(named) or len(np.unique(numbers[np.isfinite(numbers)])) > 3)


def is_row_number(table: Table, column: int) -> bool:
    unnamed = _ROW_NUMBER.fullmatch(plain(table.names[column]))
    return bool(unnamed) and _rising(table, column) is not None


def is_note(name: str) -> bool:
    return bool(_NOTES.search(name))


def is_place(name: str) -> bool:
    """Whether a column is named for where readings are taken."""
    return bool(re.fullmatch(rf"{_METER}|({_PLACE})([\W_]?(id|no|number|name))?", plain(name)))


def meter_columns(table: Table, taken: Sequence[int]) -> list[int]:
    """Columns named as those are that tell the meters of a long table apart."""

    def is_meter(k: int) -> bool:
        name = plain(table.names[k])
        if k >= table.width:  # a folder's id may be that of a batch
            return bool(re.fullmatch(rf"({_DEVICE})([\W_]?(name|id))?", name))
        if not (re.search(r"(^|[\W_])id$", name) or re.fullmatch(_METER, name)) or table.look(k) == "other":
            return False
        return table.look(k) == "text" or (name.endswith("id") and _rising(table, k) is None)

    return [k for k in range(len(table.names)) if k not in taken and is_meter(k)]


def label_columns(table: Table, taken: Sequence[int], carried: Sequence[int]) -> list[int]:
    """Other columns that may split the rows into several series.

    To carry a column is to say that it holds states, unless its name says otherwise.
    """

    def is_label(k: int) -> bool:
        name, look = table.names[k], table.look(k)
        if name in table.dimensions or (is_place(name) and look != "other"):
            return True
        if k in carried or look != "number":
            return k not in carried and look in ("text", "nothing")
        cells = table.sample(k).to_pylist()
        return (
            1 < len(set(cells)) <= _MOST_LABELS
            and sum(map(ne, cells, cells[1:])) > len(cells) / 3
            and not is_switch(table, k)
        )

    found = [k for k in range(min(table.width, 200)) if k not in taken and is_label(k)]
    return found[:_MOST_LABELS]


def unit_column(table: Table, values: Sequence[int], taken: Sequence[int]) -> int | None:
    """One beside the readings that gives each row's unit."""
    is_first = values[0] < 2 or table.look(values[0] - 2) != "number"  # or the unit before it is another's
    for k in (
        k for k in (values[-1] + 1, values[0] - 1 if is_first else -1) if 0 <= k < table.width and k not in taken
    ):
        cells = set(filter(None, table.sample(k).to_pylist())) if table.look(k) == "text" else ()
        if cells and all(map(is_unit, cells)) and (_UNIT.search(table.names[k]) or min(map(len, cells)) > 1):
            return k
    return None


def value_columns(table: Table, looks: list[str], taken: Sequence[int]) -> list[int]:
    """Those that may hold the readings."""
    free = [k for k in range(table.width) if k not in taken]
    # A column that is empty in its first rows may hold numbers later.
    numeric = [k for k in free if looks[k] == "number"] or [k for k in free if looks[k] in ("switch", "nothing")]
    if table.named and len(table.sample(0)) >= 150:
        numeric += [k for k in free if looks[k] == "nothing" and k not in numeric and not is_note(table.names[k])]

    def aside(k: int) -> bool:
        name = plain(table.names[k])
        return (
            is_row_number(table, k)
            or bool(re.search(r"(^|[\W_])id$", name))
            or table.names[k] in table.dimensions
            or (is_time_name(name) and is_unix_time(table, k))
        )

    return numeric if len(numeric) == 1 else [k for k in numeric[:50] if not aside(k)]
