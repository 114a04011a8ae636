"""Which columns hold the clock, the values and the labels."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from daskmds.durations import DAY, HOUR, SECOND
from daskmds.errors import InputError, listing
from daskmds.read.cells import CLOCK, FALSE, TRUE, is_time_name, plain
from daskmds.read.numbers import CellError, to_numbers
from daskmds.read.tables import Column, Table

Time = Column | Sequence[Column] | None

_ROW_NUMBER = re.compile(r"|#|index|row|no\.?|nr\.?|unnamed: \d+")
_METER = r"(meter|sensor|entity|device|channel|appliance|circuit|plug|tag|metric)([\W_]?(name|id))?"
_PLACE = re.compile(rf"{_METER}|(station|site|room|zone|node|unit|phase|address|serial|mpan)([\W_]?(id|no|number))?")
_FIELDS = {
    "year": "year|yr|yyyy|jahr|año|ano",
    "month": "month|mo|mon|monat|mes",
    "day": "day|dy|tag|d[ií]a",
    "hour": r"(hour|hr|he|h|stunde|hora|heure|ora|uur)([\W_]?(ending|beginning|of[\W_]day|no|number))?",
    "minute": "minute|min",
    "second": "second|sec",
    "period": r"(settlement[\W_]?|trading[\W_]?)?(period|interval|slot|half[\W_]?hour)([\W_]?(no|number))?",
}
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


def _is_unix_time(table: Table, column: int) -> bool:
    numbers = _rising(table, column, repeats=True)
    return numbers is not None and any(6e8 < np.nanmedian(numbers) / 1000**k < 4e9 for k in range(4))


def _field(name: str) -> str | None:
    return next((role for role, pattern in _FIELDS.items() if re.fullmatch(pattern, plain(name))), None)


def _given_roles(table: Table, time: Column | Sequence[Column], looks: list[str]) -> dict[str, int]:
    found = sorted((table.find(column, "time") for column in table.listed(time)), key=lambda k: looks[k] == "clock")
    if len(found) == 1 and looks[found[0]] == "clock" and looks.count("date") == 1:
        found = [looks.index("date"), *found]
    if not 0 < len(found) <= 6:
        raise InputError(f"time takes one column, a date's and a clock time's, or from year to second, not {time!r}.")
    if len(found) > 2 and looks[found[0]] == "number" and len(str(table.sample(found[0])[0])) <= 4:
        roles = ["year", "month", "day", "hour", "minute", "second"]
    else:
        is_period = len(found) == 2 and _field(table.names[found[1]]) == "period"
        roles = ["date", "period" if is_period else "hour", "minute", "second", "", ""]
    if len(found) > 1 and table.look(found[-1]) != "number":
        roles[len(found) - 1] = "clock"
    return dict(zip(roles, found, strict=False))


def _has_dates_again(table: Table, column: int) -> bool:
    return len(table.sample(column).unique()) <= (len(table.sample(column)) + 1) / 2


def _found_roles(table: Table, looks: list[str], fields: dict[str | None, int]) -> dict[str, int]:
    def having(kind: str, columns: int = table.width) -> list[int]:
        return [k for k, look in enumerate(looks[:columns]) if look == kind]

    clocks = having("clock")
    dated = having("stamp") or having("date") or having("date", len(looks) * bool(clocks))  # last, a Hive key
    if not dated and {"year", "month", "day"} <= fields.keys():
        return {role: fields[role] for role in ("year", "month", "day")} | dict(zip(["clock"], clocks, strict=False))
    numeric = having("number") * (table.width > 1)
    named = [k for k in numeric if is_time_name(table.names[k]) and not is_switch(table, k)]
    found = dated or named or [k for k in numeric[:50] if _is_unix_time(table, k)]
    timed = clocks if found and (not dated or _is_midnights(table, found[0], looks)) else []
    if len(found) > 1 or len(timed) > 1:
        names = listing(table.names[k] for k in found + timed)
        raise InputError(f"{table.file.name} has several time columns: {names}. Choose with time.")
    for odd in [] if found else clocks + [k for k in having("text") if is_time_name(table.names[k])]:
        raise InputError(
            f"Column {table.names[odd]!r} of {table.file.name} holds no dates that can be read, but "
            f"{table.sample(odd)[0].as_py()!r}. Give time and time_format, or time=False to go by row order."
        )
    return dict(zip(["date", "clock"], found + timed, strict=False))


def time_roles(table: Table, time: Time, looks: list[str], has_fields: bool = False) -> dict[str, int]:
    """The columns of the clock, as `Clock` takes them. `has_fields` looks for such as year and hour too."""
    if time is False:
        return {}
    numeric = [k for k in range(table.width) if looks[k] == "number" and has_fields]
    fields = {_field(table.names[k]): k for k in numeric}
    roles = _found_roles(table, looks, fields) if time is None else _given_roles(table, time, looks)
    is_daily = list(roles)[-1:] == ["day"] or (list(roles) == ["date"] and _has_dates_again(table, roles["date"]))
    more = ["hour", "minute", "second"] if "hour" in fields else ["period"]
    return roles | {role: fields[role] for role in takewhile(fields.__contains__, more) if is_daily}


def day_columns(table: Table, free: list[int], is_asked: bool) -> dict[int, int]:
    """Where a row holds a day: its columns, and when in the day each begins. Bare numbers count only if asked."""
    clocks = {
        k: found for k in free if (found := re.fullmatch(rf"\D*?({CLOCK}) ?([ap]m)?(\W.*)?", plain(table.names[k])))
    }
    if len(clocks) >= 4:
        starts = np.array([_since_midnight(found[1], found[2]) for found in clocks.values()])
        starts[-1] = starts[-1] or DAY
        if (np.diff(starts) > 0).all():  # names that run to 24:00 are the ends of the intervals
            return dict(zip(clocks, (np.append(0, starts[:-1]) if starts[-1] == DAY else starts).tolist(), strict=True))
    word = r"\D*?" if is_asked else r"\D*?(?:h|he|hh|hr|hour|hora|period|interval)[\W_]*"
    numbers = {k: int(found[1]) for k in free if (found := re.fullmatch(rf"{word}(\d+)\D*", plain(table.names[k])))}
    count = next((count for count in (24, 48, 96, 144, 288) if len(numbers) in (count, count + count // 24)), None)
    if count and (np.diff(list(numbers.values())) == 1).all() and min(numbers.values()) <= 1:
        return {k: place * DAY // count for place, k in enumerate(numbers)}
    return {}


def _since_midnight(clock: str, half: str | None) -> int:
    hour, minute, second = (float(field) for field in f"{clock}:0".replace(",", ".").split(":")[:3])
    return int((hour % 12 + 12 * (half == "pm") if half else hour) * HOUR + (60 * minute + second) * SECOND)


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

    def is_meter(k: int) -> bool:
        name = plain(table.names[k])
        if k >= table.width:  # a folder's id may be that of a batch
            return bool(re.fullmatch(_METER, name))
        is_named = re.search(r"(^|[\W_])id$", name) or re.fullmatch(_METER, name)
        return bool(is_named) and (table.look(k) == "text" or (name.endswith("id") and _rising(table, k) is None))

    return [k for k in range(len(table.names)) if k not in taken and is_meter(k)]


def label_columns(table: Table, taken: Sequence[int]) -> list[int]:
    """Other columns that may split the rows into several series."""

    def is_label(k: int) -> bool:
        name = table.names[k]
        return name in table.dimensions or bool(_PLACE.fullmatch(plain(name))) or table.look(k) == "text"

    found = [k for k in range(min(table.width, 200)) if k not in taken and is_label(k)]
    return found[:_MOST_LABELS] + [table.width] * (len(table.sheets) > 1)


def value_columns(table: Table, looks: list[str], taken: Sequence[int]) -> list[int]:
    """Those that may hold the readings."""
    free = [k for k in range(table.width) if k not in taken]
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
            or table.names[k] in table.dimensions
            or (is_time_name(name) and _is_unix_time(table, k))
        )

    return numeric if len(numeric) == 1 else [k for k in numeric[:50] if not aside(k)]
