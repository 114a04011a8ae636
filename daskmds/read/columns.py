"""Which columns hold the clock, the values and the meter's name."""

import re
from collections.abc import Sequence

import numpy as np

from daskmds.errors import InputError, listing
from daskmds.read.cells import FALSE, TRUE, is_time_name, plain
from daskmds.read.numbers import CellError, to_numbers
from daskmds.read.tables import Column, Table

Time = Column | Sequence[Column] | None

_ROW_NUMBER = re.compile(r"|#|index|row|no\.?|nr\.?|unnamed: \d+")
_METER = re.compile(
    r"(^|[\W_])id$|^(meter|sensor|entity|device|channel|appliance|circuit|plug|tag|metric)([\W_]?name|id)?$"
)


def _rising(table: Table, column: int, repeats: bool = False) -> np.ndarray | None:
    """The column's first numbers, if they run one way as a clock or a row number does."""
    try:
        numbers = to_numbers(table.sample(column))[0]
    except CellError:
        return None
    steps = np.diff(numbers[np.isfinite(numbers)])
    steps = steps[steps != 0] if repeats else steps
    return numbers if len(steps) and max(np.mean(steps > 0), np.mean(steps < 0)) > 0.9 else None


def _is_unix_time(table: Table, column: int) -> bool:
    numbers = _rising(table, column, repeats=True)
    return numbers is not None and any(6e8 < np.nanmedian(numbers) / 1000**k < 4e9 for k in range(4))


def time_columns(table: Table, time: Time, looks: list[str]) -> list[int]:
    """No column, one, or a date's and a clock time's. `time=False` asks for none."""
    if time is False:
        return []
    if time is not None:
        given = [time] if isinstance(time, str | int | np.integer) else list(time)
        if isinstance(time, str) and "," in time and plain(time) not in map(plain, table.names):
            given = list(time.split(","))
        found = [table.find(column, "time") for column in given]
        if len(found) not in (1, 2):
            raise InputError(f"time takes one column, or a date's and a clock time's, not {time!r}.")
        if len(found) == 1 and looks[found[0]] == "clock" and looks.count("date") == 1:
            return [looks.index("date"), *found]
        return sorted(found, key=lambda k: looks[k] == "clock")
    dated = [k for k, look in enumerate(looks) if look == "stamp"] or [
        k for k, look in enumerate(looks) if look == "date"
    ]
    clocks = [k for k, look in enumerate(looks) if look == "clock"]
    numeric = [k for k, look in enumerate(looks) if look == "number" and len(looks) > 1]
    named = [k for k in numeric if is_time_name(table.names[k]) and not is_switch(table, k)]
    found = dated or named or [k for k in numeric[:50] if _is_unix_time(table, k)]
    timed = clocks if found and (not dated or _is_midnights(table, found[0], looks)) else []
    if len(found) > 1 or len(timed) > 1:
        names = listing(table.names[k] for k in found + timed)
        raise InputError(f"{table.file.name} has several time columns: {names}. Choose with time.")
    if not found and (
        odd := clocks + [k for k, look in enumerate(looks) if look == "text" and is_time_name(table.names[k])]
    ):
        raise InputError(
            f"Column {table.names[odd[0]]!r} of {table.file.name} holds no dates that can be read, but "
            f"{table.sample(odd[0])[0].as_py()!r}. Give time and time_format, or time=False to go by row order."
        )
    return found + timed


def is_switch(table: Table, column: int) -> bool:
    return {plain(cell) for cell in table.sample(column).to_pylist()} <= TRUE | FALSE


def is_counter(table: Table, column: int) -> bool:
    """Whether a column numbers the rows."""
    numbers = _rising(table, column)
    named = _ROW_NUMBER.fullmatch(plain(table.names[column])) or plain(table.names[column]).endswith("id")
    return numbers is not None and (bool(named) or len(np.unique(numbers[np.isfinite(numbers)])) > 3)


def _is_midnights(table: Table, column: int, looks: list[str]) -> bool:
    """Spreadsheets save a date as a stamp."""
    return looks[column] == "date" or all(" 00:00:00" in str(cell) for cell in table.sample(column).to_pylist())


def is_row_number(table: Table, column: int) -> bool:
    unnamed = _ROW_NUMBER.fullmatch(plain(table.names[column]))
    return bool(unnamed) and _rising(table, column) is not None


def meter_columns(table: Table, taken: Sequence[int]) -> list[int]:
    """Columns named as those are that tell the meters of a long table apart."""
    named = [k for k, name in enumerate(table.names) if k not in taken and _METER.search(plain(name))]
    return [
        k
        for k in named
        if table.look(k) == "text" or (plain(table.names[k]).endswith("id") and _rising(table, k) is None)
    ]


def value_column(table: Table, looks: list[str], taken: Sequence[int]) -> int:
    free = [k for k in range(len(looks)) if k not in taken]
    # A column that is empty in its first rows may hold numbers later.
    numeric = [k for k in free if looks[k] == "number"] or [k for k in free if looks[k] in ("switch", "nothing")]
    numeric += [k for k in free if looks[k] == "nothing" and table.names[k] and table.named and k not in numeric][
        : len(numeric) * (len(table.sample(0)) >= 150)
    ]

    def aside(k: int) -> bool:
        name = plain(table.names[k])
        return (
            is_row_number(table, k)
            or bool(re.search(r"(^|[\W_])id$", name))
            or (is_time_name(name) and _is_unix_time(table, k))
        )

    candidates = numeric if len(numeric) == 1 else [k for k in numeric[:50] if not aside(k)]
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(
            f"No column of {table.file.name} is numeric, apart from its clock. It has {listing(table.names)}. "
            "Name the one with the readings as column."
        )
    names = listing(table.names[k] for k in candidates)
    raise InputError(f"{table.file.name} has several numeric columns: {names}. Choose one with column.")
