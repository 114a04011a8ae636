"""Which columns hold the clock."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

import numpy as np

from daskmds.durations import DAY, HOUR, SECOND
from daskmds.errors import InputError, listing
from daskmds.read.cells import CLOCK, is_month_name, is_time_name, plain
from daskmds.read.columns import is_switch, is_unix_time
from daskmds.read.contents import Facts
from daskmds.read.dates import NO_TIME, fitting
from daskmds.read.stamps import to_stamps
from daskmds.read.tables import Column, Table
from daskmds.read.time_formats import Clock

Time = Column | Sequence[Column] | None

_START = re.compile(r"start|begin|d[ée]but|inicio|(?<![a-z])(from|von|van|fra|ab)(?![a-z])")
_END = re.compile(r"(?<![a-z])(end|stop|ende|fin|to|bis|tot|til|till)(?![a-z])|end(time|date)")
_EVENT = re.compile(r"peak|max|sun|duration|run")  # a time of the day that is itself the reading
_YEAR_OR_MONTH = re.compile(
    r"(?i)^(\w+\W+){0,3}(19|20)\d\d\b|^(19|20)\d{6}\W"
    r"|^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\W\d\d$"
)
_FIELDS = {
    "year": "year|yr|yyyy|jahr|año|ano",
    "month": "month|mo|mon|monat|mes",
    "day": "day|dy|tag|d[ií]a",
    "hour": r"(delivery[\W_]?)?(hour|hr|he|h|stunde|hora|heure|ora|uur)"
    r"([\W_]?(ending|beginning|of[\W_]day|no|number))?",
    "minute": "minute|min",
    "second": "second|sec",
    "period": r"((settlement|trading|delivery)[\W_]?)?(period|interval|slot|half[\W_]?hour)([\W_]?(no|number))?",
}


def _field(name: str) -> str | None:
    return next((role for role, pattern in _FIELDS.items() if re.fullmatch(pattern, plain(name))), None)


def _given_roles(table: Table, time: Column | Sequence[Column], looks: list[str]) -> dict[str, int]:
    found = sorted((table.find(column, "time") for column in table.listed(time)), key=lambda k: looks[k] == "clock")
    if len(found) == 1 and looks[found[0]] == "clock" and looks.count("date") == 1:
        found = [looks.index("date"), *found]
    if not 0 < len(found) <= 6:
        raise InputError(f"time takes one column, a date's and a clock time's, or from year to second, not {time!r}.")
    if len(found) > 1 and looks[found[0]] == "number" and len(str(table.sample(found[0])[0])) <= 4:
        roles = ["year", "month", "day", "hour", "minute", "second"]
    else:
        is_period = _field(table.names[found[-1]]) == "period"
        roles = [
            "date",
            "period" if is_period and len(found) == 2 else "hour",
            "part" if is_period else "minute",
            "second",
        ]
    if len(found) > (3 if "year" in roles else 1) and table.look(found[-1]) != "number":
        roles[len(found) - 1] = "clock"
    return dict(zip(roles, found, strict=False))


def _likeliest(table: Table, found: list[int]) -> list[int]:
    """Of several time columns: no copy, none that stands still beside others that run, and no end beside its start."""
    found = [k for k in found if not any(table.sample(j).equals(table.sample(k)) for j in found[:50] if j < k)]
    found = [k for k in found if len(table.sample(k).unique()) > 1] or found
    starts = [k for k in found if _START.search(plain(table.names[k]))]
    ends = [k for k in found if _END.search(plain(table.names[k])) and k not in starts]
    return [k for k in found if k not in ends] if starts else found


def _is_date_of(table: Table, date: int, stamp: int) -> bool:
    """Whether a column only repeats the date of another's stamps."""
    samples, times = table.samples([date, stamp]), []
    for k in samples:
        stamps = to_stamps(Clock({"date": k}), samples)
        times.append([stamps.at(order) for order in fitting(stamps.open_dates())])
    slack = 14 * HOUR if stamps.absolute else 0  # the date may be local
    return any(np.mean((-slack <= own - days) & (own - days < DAY + slack)) >= 0.5 for days, own in product(*times))


def _dated(table: Table, looks: list[str], has_clock: bool) -> list[int]:
    stamps, dates = ([k for k in range(table.width) if looks[k] == kind] for kind in ("stamp", "date"))
    if not stamps and not dates:  # a Hive key, beside a time of the day
        return [k for k in range(table.width, len(looks)) if looks[k] == "date" and has_clock]
    found = _likeliest(table, stamps + dates)
    if has_clock:  # beside which a date may well stand still
        found = sorted(
            {*found, *_likeliest(table, dates)} - {k for k in stamps if dates and len(table.sample(k).unique()) == 1}
        )
    with suppress(InputError):
        return [k for k in found if k in stamps or not any(_is_date_of(table, k, j) for j in found if j in stamps)]
    return found


def _fitting(table: Table, time_format: str) -> list[int]:
    """The columns that a strptime format reads."""

    def fits(k: int) -> bool:
        return bool(np.mean(to_stamps(Clock({"date": k}, time_format), {k: table.sample(k)}).times != NO_TIME) > 0.5)

    return [k for k in range(min(table.width, 50)) if table.look(k) in ("text", "number") and fits(k)]


def _may_be_times(table: Table, column: int) -> bool:
    """Of a column of text, by its name or by its cells."""
    cells = set(map(str, table.sample(column).to_pylist()))
    dated = sum(bool(_YEAR_OR_MONTH.search(cell)) for cell in cells)
    besides_year = {re.sub(r"\d{4}", "", cell, count=1) for cell in cells}
    return is_time_name(table.names[column]) or (len(besides_year) > 3 and dated > 0.9 * len(cells))


def _found_roles(
    table: Table, looks: list[str], fields: dict[str | None, int], time_format: str | None
) -> dict[str, int]:
    def having(kind: str) -> list[int]:
        return [k for k, look in enumerate(looks[: table.width]) if look == kind]

    clocks = _likeliest(table, [k for k in having("clock") if not _EVENT.search(plain(table.names[k]))])
    dated = _dated(table, looks, bool(clocks or fields.keys() & {"hour", "period"}))
    if not dated and {"year", "month", "day"} <= fields.keys():
        return {role: fields[role] for role in ("year", "month", "day")} | dict(zip(["clock"], clocks, strict=False))
    numeric = having("number") if table.width > 1 else []
    named = [k for k in numeric if is_time_name(table.names[k]) and not is_switch(table, k)]
    months = [
        k
        for k in numeric
        if is_month_name(table.names[k]) and re.fullmatch(r"(19|20)\d{4}|\d\d\.\d{4}", str(table.sample(k)[0]))
    ]
    if len(dated) == 1 and looks[dated[0]] == "date" and not clocks:  # a Unix time is finer than a date that repeats
        is_repeated = 2 * len(table.sample(dated[0]).unique()) <= len(table.sample(0))
        dated = [] if is_repeated and any(is_unix_time(table, k) for k in named) else dated
    found = dated or named or months or [k for k in numeric[:50] if is_unix_time(table, k)]
    if not found and time_format and "%" in time_format:
        found = [k for k in _fitting(table, time_format) if looks[k]]
    timed = clocks if found and (not dated or any(_is_midnights(table, k, looks) for k in found)) else []
    if len(found) > 1 or len(timed) > 1:
        names, pair = listing(table.names[k] for k in found + timed), ""
        if timed:
            pair = f", a date and a clock as in '{table.names[found[0]]},{table.names[timed[0]]}'"
        raise InputError(f"{table.file.name} has several time columns: {names}. Choose with time{pair}.")
    odd = next(iter(clocks + [k for k in having("text")[:50] if not found and _may_be_times(table, k)]), None)
    if not found and odd is not None:
        raise InputError(
            f"Column {table.names[odd]!r} of {table.file.name} holds no dates that can be read, but "
            f"{table.sample(odd)[0].as_py()!r}. Give time and time_format, or time=False to go by row order."
        )
    if not found and time_format:
        raise InputError(
            f"time_format fits no column of {table.file.name}, which has {listing(table.names)}. Name one as time."
        )
    return dict(zip(["date", "clock"], found + timed, strict=False))


def _with_fields(table: Table, roles: dict[str, int], fields: dict[str | None, int]) -> dict[str, int]:
    """An hour, a minute or a period is part of the clock if the rows need it to differ, or all have the same."""
    if "hour" in fields and "period" in fields:
        fields = fields | {"part": fields["period"]}
    for role in (
        ["hour", "part"] if "part" in fields else ["hour", "minute", "second"] if "hour" in fields else ["period"]
    ):
        if role not in fields or list(roles)[-1:] in ([], ["clock"]):
            break
        stamps = list(zip(*(table.sample(k).to_pylist() for k in roles.values()), strict=True))
        is_fixed = len(table.sample(fields[role]).unique()) == 1 and (len(stamps) == 1 or len(roles) > 1)
        if not is_fixed and 2 * len(set(stamps)) > len(stamps) + 1:
            break
        roles = roles | {role: fields[role]}
    return roles


def time_roles(table: Table, asked: Facts, looks: list[str], has_fields: bool = False) -> dict[str, int]:
    """The columns of the clock, as `Clock` takes them. `has_fields` looks for such as year and hour too."""
    if (time := asked.get("time")) is not None:
        return {} if time is False else _given_roles(table, time, looks)
    fields = {_field(table.names[k]): k for k in range(table.width) if looks[k] == "number" and has_fields}
    roles = _found_roles(table, looks, fields, asked.get("time_format"))
    is_stamp = "date" in roles and looks[roles["date"]] == "stamp" and not _is_midnights(table, roles["date"], looks)
    return roles if is_stamp else _with_fields(table, roles, fields)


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


def _is_midnights(table: Table, column: int, looks: list[str]) -> bool:
    """Spreadsheets save a date as a stamp."""
    return looks[column] == "date" or all(" 00:00:00" in str(cell) for cell in table.sample(column).to_pylist())
