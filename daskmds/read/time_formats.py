"""How a file's times are written: settled once, from its first rows."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from daskmds.durations import DAY, HOUR, MINUTE, SECOND
from daskmds.read.cells import is_month_name, look, plain
from daskmds.read.dates import ORDERS
from daskmds.read.numbers import CellError, Floats, to_numbers

WRITTEN, SPREADSHEET = "written", "spreadsheet"  # dates in any order or of a time type; days from 1899-12-30
UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1, "min": MINUTE, "h": HOUR}
LEAST_UNIX = 10**8 * SECOND  # lesser counts are times since a start
SPAN = "(\\d:\\d\\d(?::\\d\\d)?) ?(?:-|\u2013|to) ?(.*\\d:\\d\\d.*)$"  # such as 10:00 - 10:30
_UNIT_WORDS = {
    "s": "(?i)s|secs?|seconds",
    "ms": "(?i)ms|msecs?|milli.*",
    "us": "[uµμ]s|(?i:[uµμ]secs?|micro.*)",
    "ns": "(?i)ns|nsecs?|nano.*",
    "min": "(?i)mins?|minutes",
    "h": "(?i)h|hrs?|hours",
}
_COMPACT = {8: ["%Y%m%d"], 10: ["%Y%m%d%H", "%y%m%d%H%M"], 12: ["%Y%m%d%H%M", "%y%m%d%H%M%S"], 14: ["%Y%m%d%H%M%S"]}
_PRESENT = 6e8, 1.97e9  # Unix seconds of 1989 and of 2032
_FUTURE = 2.21e9
_TELLING = 72  # so many Unix times are never nine tenths valid as compact stamps


class Clock(NamedTuple):
    """The columns of a time, and how to read them."""

    # "date", which may be a whole stamp, or "year", "month" and "day"; then "clock", "period" of a day, or "hour"
    # with a "part" of it or its "minute" and "second"
    roles: dict[str, int]
    format: str = WRITTEN  # of the date: also SPREADSHEET, one of UNITS, or a strptime format
    is_unix: bool = False  # whether a count is from 1970
    first: int = 0  # the number of a day's first hour or period
    period: int = HOUR
    is_span: bool = False  # whether cells give an end too, which is passed over

    @property
    def columns(self) -> list[int]:
        return list(self.roles.values())

    @property
    def is_numbered(self) -> bool:
        """Whether a day's intervals are numbered, in place of a clock time."""
        return bool(self.roles.keys() & {"hour", "period"}) and not self.roles.keys() & {"minute", "clock"}


def _unit_in(name: str) -> str | None:
    """A word of its own: 15min is the step, and US a zone."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return next((unit for unit, own in _UNIT_WORDS.items() for word in words if re.fullmatch(own, word)), None)


def _is_spelt(numbers: Floats, spelling: str) -> bool:
    digits = numbers.clip(0, 1e18).astype(np.int64).astype(str)
    if spelling.startswith("%Y") and not "1970" <= digits[len(digits) // 2][:4] < "2100":
        return False
    return bool(pd.to_datetime(digits, format=spelling, errors="coerce").notna().mean() > 0.9)


def _of_numbers(numbers: Floats, name: str, known: str | None) -> str:
    """By the unit in the column's name, by the digits, or by the size: the present is 1.8e9 seconds from 1970."""
    named, usual = _unit_in(name), float(np.median(numbers))
    if named and named != "s" and usual * UNITS[named] < 1e10 * SECOND:
        return named
    unit = next((unit for unit in ("s", "ms", "us") if usual * UNITS[unit] < 1e10 * SECOND), "ns")
    is_present = _PRESENT[0] < usual * UNITS[unit] / SECOND < _PRESENT[1]
    if is_present and known == unit:
        return unit
    spellings = _COMPACT.get(len(f"{usual:.0f}"), [])
    if 1e5 < usual < 1e6:  # as often seconds, unless the name says otherwise
        spellings = ["%Y%m"] if is_month_name(name) else ["%y%m%d"] if "dat" in plain(name) else []
    for spelling in (spelling for spelling in spellings if not (numbers % 1).any() and _is_spelt(numbers, spelling)):
        if is_present and known != spelling and len(set(numbers)) < _TELLING:
            fault = f"may be a Unix time or a date. Set time_format to {unit!r} or to {spelling!r}"
            raise CellError(f"{numbers[0]:.0f}", fault)
        return spelling
    if _FUTURE < usual * UNITS[unit] / SECOND and known != unit:
        raise CellError(
            f"{numbers[0]:.15g}", f"as a Unix time lies after 2040. If it is one, set time_format to {unit!r}"
        )
    if 20_000 < usual < 80_000 and (numbers > 20_000).all() and named != "s":
        if "dat" in plain(name) or known == SPREADSHEET or (numbers * 1000 % 1 > 1e-3).any():
            return SPREADSHEET
        if known != unit:
            fault = f"may count seconds or a spreadsheet's days. Set time_format to 's' or to {SPREADSHEET!r}"
            raise CellError(f"{numbers[0]:.15g}", fault)
    return unit


def _finite(cells: pa.Array) -> Floats:
    numbers = to_numbers(cells).values
    return numbers[np.isfinite(numbers)]


def _numbering(clock: Clock, samples: dict[int, pa.Array], like: Clock | None) -> Clock:
    """Hours and periods count from 0 or from 1, and a day has so many periods."""
    if like and like.roles.keys() == clock.roles.keys():
        return clock._replace(first=like.first, period=like.period)
    cells = samples[clock.roles.get("hour", clock.columns[-1])]
    numbers = _finite(cells)
    least, most = numbers.min(initial=np.inf), numbers.max(initial=0)
    if "hour" in clock.roles:  # those of daylight alone are the clock's
        parts = int(_finite(samples[clock.roles["part"]]).max(initial=1)) if "part" in clock.roles else 1
        if parts not in (1, 2, 3, 4, 6, 12, 60):
            raise CellError(parts, "is not how many intervals an hour has. Name the columns of the clock as time")
        return clock._replace(first=int(least == 1 or (least > 1 and most >= 24)), period=HOUR // parts)
    first, lasts = int(least > 0), numbers[:-1][np.diff(numbers) < -1]
    count = (np.median(lasts) if len(lasts) else most) + 1 - first
    count = 288 if count > 150 else count  # more than a sample holds
    if count not in (24, 48, 96, 144, 288):
        raise CellError(cells[0], "numbers the periods of a day, but not how many a day has. Give a whole day's rows")
    return clock._replace(first=first, period=DAY // int(count))


def clock_of(
    roles: dict[str, int], samples: dict[int, pa.Array], name: str, given: str | None, like: Clock | None = None
) -> Clock:
    """`given` is the option time_format, and `like` the clock of an earlier file."""
    clock, cells = Clock(roles), samples[next(iter(roles.values()))]
    if clock.is_numbered:
        clock = _numbering(clock, samples, like)
    texts = {k: own[:20].to_pylist() for k, own in samples.items() if pa.types.is_string(own.type)}
    ends = {span[2] for own in texts.values() for cell in own if cell and (span := re.search(SPAN, cell))}
    clock = clock._replace(is_span=len(ends) > 2 or bool(like and like.is_span))  # UTC offsets change less often
    if pa.types.is_temporal(cells.type):
        return clock
    if given and given not in (*ORDERS, *UNITS):
        return clock._replace(format=given)
    if "year" in roles:
        return clock
    if is_month_name(name) and re.fullmatch(r"\d\d?\.\d{4}", str(cells[0])):
        return clock._replace(format="%m.%Y")
    firsts = (
        kind for cell in texts.get(clock.columns[0], ["0"]) if (kind := look(cell or "")) not in ("nothing", "text")
    )
    if given not in UNITS and next(firsts, None) != "number":
        return clock
    numbers = _finite(cells)
    if not len(numbers):
        raise CellError(cells[0], f"is no count, as time_format={given!r} asks")
    found = given if given in UNITS else _of_numbers(numbers, name, like.format if like else None)
    return clock._replace(format=found, is_unix=bool(np.median(numbers) * UNITS.get(found, 0) >= LEAST_UNIX))
