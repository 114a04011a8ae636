"""Cells to times, however the dates are spelt."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskmds.durations import DAY, HOUR, SECOND
from daskmds.errors import InputError
from daskmds.read.cells import look, plain
from daskmds.read.numbers import CellError, distinct, to_numbers

Times = NDArray[np.int64]  # nanoseconds from 1970

NO_TIME = np.iinfo(np.int64).min
DAY_FIRST, MONTH_FIRST = "day first", "month first"
_YEARS = range(1700, 2250)  # within what nanoseconds can hold
_SPLIT = r"^(?P<date>.*?)(?:(?:^|[ T_,-]+|, at )(?P<clock>\d{1,2}:\d\d.*))?$"
_CLOCK = (
    r"(?i)^(?P<h>\d{1,2}):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<f>\d{1,9})\d*)?)?[\s\x{202f}]*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[-+])(?P<oh>\d\d?):?(?P<om>\d\d)?)?\s*(?P<abbreviation>[a-z]{3,4})?$"
)
# Abbreviations that mean one offset only, in hours.
_ABBREVIATIONS = dict(utc=0, wet=0, west=1, cet=1, cest=2, mez=1, mesz=2, eet=2, eest=3, est=-5, edt=-4, pst=-8, pdt=-7)


class Stamps(NamedTuple):
    """Times under each date order that fits all the cells, with NO_TIME where a cell is no time."""

    by_order: dict[str, Times]
    absolute: bool  # UTC, as against a wall clock
    zone: str | None = None
    has_order: bool = False  # whether dates so spelt could be read in two ways

    @classmethod
    def sure(cls, times: Times, absolute: bool, zone: str | None = None) -> "Stamps":
        return cls({DAY_FIRST: times, MONTH_FIRST: times}, absolute, zone)


def to_stamps(columns: list[pa.Array], name: str, time_format: str | None = None) -> Stamps:
    """Parse one column of stamps, or a column of dates and one of clock times."""
    cells = columns[0]
    if len(columns) == 1 and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return _typed(cells)
    if len(columns) == 1 and not time_format and not pa.types.is_string(cells.type):
        return _counted(cells, name)
    texts = [column.cast(pa.string()).fill_null("") for column in columns]
    if time_format and plain(time_format) not in (DAY_FIRST, MONTH_FIRST):
        return _formatted(pc.binary_join_element_wise(*texts, " "), time_format)
    if len(columns) == 2:
        return _spelt(pc.replace_substring_regex(texts[0], r"[ T]00:00:00(\.0*)?$", ""), texts[1])
    first = next((cell.as_py() for cell in texts[0][:100] if look(cell.as_py()) not in ("nothing", "text")), "")
    if not pa.types.is_string(cells.type) or look(first) == "number":
        return _counted(cells, name)
    if pa.types.is_timestamp(kind := plain_type(texts[0])):
        with suppress(pa.ArrowInvalid):
            return _typed(texts[0].cast(kind))
    return _spelt(*_split(texts[0], first))


def plain_type(sample: pa.Array) -> pa.DataType:
    """The type as which Arrow reads such stamps by itself, if any does."""
    for kind in pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
        with suppress(pa.ArrowException):
            sample[:3].cast(kind)
            return kind
    return pa.string()


def _typed(cells: pa.Array) -> Stamps:
    zone = getattr(cells.type, "tz", None)
    try:
        numbers = cells.cast(pa.timestamp("ns", zone)).cast(pa.int64())
        times = (numbers.fill_null(NO_TIME) if numbers.null_count else numbers).to_numpy()
    except pa.ArrowInvalid:
        low, high = pc.min_max(cells.cast(pa.string())).values()
        raise _out_of_range(low if int(low.as_py()[:4]) not in _YEARS else high) from None
    return Stamps.sure(times, zone is not None, zone)


def _out_of_range(cell: object) -> CellError:
    return CellError(cell, f"lies outside the years {_YEARS[0]} to {_YEARS[-1]}. Mend that time stamp")


def _formatted(cells: pa.Array, time_format: str) -> Stamps:
    words, places = distinct(cells)
    absolute = "%z" in time_format.lower()
    try:
        parsed = pd.DatetimeIndex(pd.to_datetime(words, format=time_format, errors="coerce", utc=absolute))
    except (ValueError, re.error) as error:
        raise InputError(f"time_format={time_format!r} is not a strptime format: {error}") from None
    if parsed.isna().all():
        raise CellError(words[0], f"does not fit time_format={time_format!r}")
    return _typed(pa.array(parsed).take(places))._replace(zone=None)


def _counted(cells: pa.Array, name: str) -> Stamps:
    """Numbers as times. Their size tells the unit, since the present is 1.8e9 seconds from 1970."""
    try:
        numbers = cells.cast(pa.int64()).to_numpy()  # exactly: float64 cannot hold nanoseconds
    except (pa.ArrowInvalid, ValueError):
        numbers = to_numbers(cells)[0]
    known = np.isfinite(numbers)
    usual = float(np.median(numbers[known][:1000])) if known.any() else 0.0
    for length, spelling in (8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S"):
        if 1970 <= usual / 10 ** (length - 4) < 2100:
            return _formatted(pa.array(np.where(known, numbers, 0).astype(np.int64)), spelling)
    for low, high, spelling in (
        (1.97e9, 2.1e9, "%Y%m%d%H"),
        (1e11, 6e11, "%y%m%d%H%M%S"),
    ):  # as Unix time, unlikely years
        if low < usual < high:
            digits = pd.Series(numbers[known][:1000].astype(np.int64).astype(str))
            if pd.to_datetime(digits, format=spelling, errors="coerce").notna().all():
                return _formatted(pa.array(np.where(known, numbers, 0).astype(np.int64)), spelling)
    if 20_000 < usual < 80_000 and "sec" not in plain(name) and (numbers[known][:1000] > 20_000).all():
        if "dat" not in plain(name) and not (numbers[known] * 1000 % 1 > 1e-3).any():
            raise CellError(cells[0], "may count seconds or a spreadsheet's days. Name the column seconds, or date")
        # A spreadsheet's days from 1899-12-30, as it rounds them.
        seconds = np.round((np.where(known, numbers, 0) - 25569) * 86400).astype(np.int64)
        return Stamps.sure(np.where(known, seconds * SECOND, NO_TIME), False)
    unit = next((SECOND // 1000**k for k in range(3) if usual < 1e10 * 1000**k), 1)
    if usual < 1e8 and re.search(r"\bms\b|_ms$|milli", plain(name)):
        unit = SECOND // 1000
    if (far := known & (np.abs(numbers) > 8.8e18 / unit)).any():
        raise _out_of_range(cells[np.argmax(far)])
    numbers = np.where(known, numbers, 0)
    whole = numbers // 1
    grain = 1000 if usual > 1e8 and unit > 1000 else 1  # beyond microseconds, a float's digits are noise
    times = whole.astype(np.int64) * unit + np.round((numbers - whole) * (unit / grain)).astype(np.int64) * grain
    return Stamps.sure(np.where(known, times, NO_TIME), usual >= 1e8)


def _split(cells: pa.Array, first: str) -> tuple[pa.Array, pa.Array]:
    if re.fullmatch(r"[\d./-]+ \d.*", first):  # the usual case, at a tenth of the cost
        halves = pc.split_pattern(cells, " ", max_splits=1)
        if len(halves.values) == 2 * len(cells) and not pc.any(pc.starts_with(cells, " ")).as_py():
            return pc.list_element(halves, 0), pc.list_element(halves, 1)
    cells = pc.utf8_trim(cells, ' "\t')
    cells = pc.replace_substring_regex(cells, r"^(\d{8})T(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4") if "T" in first else cells
    dates, clocks = pc.extract_regex(cells, _SPLIT).flatten()
    return dates, clocks


def _day(text: str, order: str, year_first: bool) -> int | None:
    """Days from 1970 in nanoseconds; NO_TIME if this is no date at all, None if it is none in this order."""
    if fields := re.fullmatch(r"(?:[^\W\d]{2,9}[,.]* )?(\d{1,4})[-/.] ?(\d{1,2})[-/.] ?(\d{1,4})\.?,?", text):
        a, b, c = map(int, fields.groups())
        year, month, day = (
            (a, b, c) if len(fields[1]) > 2 or year_first else (c, b, a) if order == DAY_FIRST else (c, a, b)
        )
        if len(fields[1]) <= 2 and len(fields[3]) <= 2:
            year += 2000 if year < 69 else 1900
        text = f"{year:04}-{month:02}-{day:02}"
    elif look(text) != "date" and not re.fullmatch(r"\d{8}", text):
        return NO_TIME
    try:
        date = np.datetime64(text, "D") if fields else pd.Timestamp(text).to_datetime64().astype("M8[D]")
    except ValueError:
        return None
    if date.item().year not in _YEARS:
        raise _out_of_range(fields[0] if fields else text)
    return int(date.astype(np.int64)) * DAY


def _year_comes_first(dates: pd.Series) -> bool:
    """For dates like 24-03-30: the year is the field that changes least."""
    fields = [found.groups() for date in dates if (found := re.fullmatch(r"(\d\d)([-/.])\d\d\2(\d\d)", date))]
    if not fields:
        return False
    firsts, marks, lasts = map(set, zip(*fields, strict=True))
    if len(firsts) == len(lasts) and marks == {"-"} and int(max(lasts)) <= 31:
        raise CellError(dates[0], "may begin or end with the year. Give time_format, such as '%y-%m-%d %H:%M'")
    return len(firsts) < len(lasts) and int(max(firsts)) > 12


def _clocks(cells: pa.Array) -> tuple[Times, bool]:
    """Nanoseconds from midnight, less any offset, and whether there are offsets."""
    try:
        stamps = pc.binary_join_element_wise("1970-01-01 ", cells, "")
        stamps[:1].cast(pa.timestamp("ns"))
        return stamps.cast(pa.timestamp("ns")).cast(pa.int64()).to_numpy(), False
    except pa.ArrowInvalid:
        pass
    words, places = distinct(cells)
    found = pc.extract_regex(pa.array(words.mask(words == "", "0:00"), pa.string()), _CLOCK)
    parts = {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}
    parts["f"] = pc.utf8_rpad(parts["f"], 9, "0")
    h, m, s, f, oh, om = (pc.utf8_lpad(parts[k], 1, "0").cast(pa.int64()).to_numpy() for k in "h m s f oh om".split())
    half, utc, sign, named = (pc.utf8_lower(parts[k]).to_pandas() for k in "half utc sign abbreviation".split())
    h = np.where(half == "", h, h % 12 + 12 * (half == "p"))
    known = named.map(_ABBREVIATIONS).to_numpy(float, na_value=np.nan)
    offset = np.where(sign == "", np.nan_to_num(known) * 60, np.where(sign == "-", -1, 1) * (oh * 60 + om))
    absolute = ((utc != "") | (sign != "")).to_numpy() | ~np.isnan(known)
    times = h * HOUR + ((m - offset.astype(np.int64)) * 60 + s) * SECOND + f
    valid = found.is_valid().to_numpy(zero_copy_only=False) & (h <= 24) & (m < 60) & (s <= 60)
    if absolute.any() and (bare := valid & ~absolute & (words != "").to_numpy(bool)).any():
        raise CellError(words[np.argmax(bare)], "has no UTC offset, while other stamps have one. Give it one")
    return np.where(valid, times, NO_TIME)[places], bool(absolute.any())


def _spelt(date_cells: pa.Array, clock_cells: pa.Array) -> Stamps:
    dates, places = distinct(date_cells)
    clocks, absolute = _clocks(clock_cells)
    year_first = _year_comes_first(dates)
    days = {order: [_day(date, order, year_first) for date in dates] for order in (DAY_FIRST, MONTH_FIRST)}
    fitting = {order: np.array(found, np.int64) for order, found in days.items() if None not in found}
    if not fitting:
        usual = min(days.values(), key=lambda found: found.count(None))
        raise CellError(dates[usual.index(None)], "is not a date in the order that the others have")

    def times(found: Times) -> Times:
        return np.where((found[places] == NO_TIME) | (clocks == NO_TIME), NO_TIME, found[places] + clocks)

    if days[DAY_FIRST] == days[MONTH_FIRST]:
        two_ways = bool(dates.str.contains(r"(?:^|\s)\d\d?[-/.] ?\d\d?[-/.]").any()) and not year_first
        return Stamps.sure(times(fitting[DAY_FIRST]), absolute)._replace(has_order=two_ways)
    return Stamps({order: times(found) for order, found in fitting.items()}, absolute, has_order=True)


def date_order(fits: list[set[str]], matters: bool, time_format: str | None, known: str | None = None) -> str | None:
    """The one order that fits every part, or None if it makes no difference."""
    if not matters:
        return known
    asked = plain(time_format) if time_format else known
    possible = set.intersection(*fits, {asked} if asked in (DAY_FIRST, MONTH_FIRST) else {DAY_FIRST, MONTH_FIRST})
    if len(possible) == 2:
        raise InputError(
            "Every date reads both day first and month first. Set time_format to 'day first', to 'month first', "
            "or to a format such as '%d/%m/%Y %H:%M'."
        )
    if not possible:
        raise InputError(
            f"Some dates cannot be read {asked}. Check time_format and the files."
            if asked
            else "Some files have the day first and others the month first. Save them in one order."
        )
    return possible.pop()


def order_matters(stamps: Stamps) -> bool:
    return stamps.by_order.get(DAY_FIRST) is not stamps.by_order.get(MONTH_FIRST)
