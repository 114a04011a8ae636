"""Cells to times, by the format that was settled for their file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskmds.durations import DAY, HOUR, MINUTE, SECOND
from daskmds.errors import InputError
from daskmds.read.dates import (
    DAY_FIRST,
    NO_TIME,
    YEARS,
    fitting,
    has_order,
    midnight,
    out_of_range,
    refuse_half_converted,
)
from daskmds.read.numbers import CellError, as_text, distinct, to_numbers
from daskmds.read.time_formats import SPAN, SPREADSHEET, UNITS, WRITTEN, Clock

Times = NDArray[np.int64]  # nanoseconds from 1970

_SPLIT = r"^(?P<date>.*?)(?:(?:^|[ T_,-]+|, at )(?P<clock>\d{1,2}:\d\d.*))?$"
_CLOCK = (
    r"(?i)^(?P<h>\d{1,2}):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<f>\d{1,9})\d*)?)?[\s\x{202f}]*"
    r"(?:(?P<half>[ap])\.? ?m\.?)?"
    r"\s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[-+])(?P<oh>\d\d?):?(?P<om>\d\d)?)?\s*(?P<abbreviation>[a-z]{3,4})?$"
)
_OFFSET = re.compile(r":\d\d[\d.]* ?([-+](?!00:?00)\d\d(:?\d\d)?|(?!UTC|GMT)[A-Z]{2,3}[TZ])$")
# Abbreviations that mean one offset only, in hours.
_ABBREVIATIONS = dict(utc=0, wet=0, west=1, bst=1, cet=1, cest=2, mez=1, mesz=2, eet=2, eest=3)
_ABBREVIATIONS |= dict(est=-5, edt=-4, pst=-8, pdt=-7)


class Stamps(NamedTuple):
    """Times, with NO_TIME where a cell is none. Dates whose order is still open are not yet added to them."""

    times: Times
    absolute: bool  # UTC, as against a wall clock
    zone: str | None = None
    dates: tuple[str, ...] = ()
    places: Any = None  # of each row's date
    since: Any = None  # the time from the date, where that has columns of its own

    def open_dates(self) -> set[str]:
        return set(filter(has_order, self.dates))

    def at(self, order: str | None) -> Times:
        if not self.dates:
            return self.times
        fitting(self.dates, [order or DAY_FIRST])
        return _added(np.array([midnight(date, order or DAY_FIRST) for date in self.dates])[self.places], self.times)


def _added(times: Times, more: Times) -> Times:
    return np.where((times == NO_TIME) | (more == NO_TIME), NO_TIME, times + more)


def to_stamps(clock: Clock, columns: Mapping[int, pa.Array]) -> Stamps:
    cells = {role: columns[k] for role, k in clock.roles.items()}
    if clock.is_span:
        cells = {role: pc.replace_substring_regex(as_text(own), SPAN, r"\1") for role, own in cells.items()}
    first = next(iter(cells.values()))
    if re.search("%[HIXTRc]", clock.format) or ("year" in cells and "%" in clock.format):
        texts = (as_text(own).fill_null("") for own in cells.values())
        return _formatted(pc.binary_join_element_wise(*texts, " "), clock.format)
    if "year" in cells:
        fields = pd.DataFrame(
            {role: to_numbers(cells[role]).values for role in ("year", "month", "day") if role in cells}
        )
        stamps = _typed(pa.array(pd.to_datetime(fields if "day" in cells else fields.assign(day=1), errors="coerce")))
    elif pa.types.is_timestamp(first.type) or pa.types.is_date(first.type):
        stamps = _typed(first)
    elif clock.format == WRITTEN:
        stamps = _written(as_text(first))
    elif clock.format in (*UNITS, SPREADSHEET):
        stamps = _counted(first, clock)
    else:
        stamps = _formatted(first, clock.format)
    numberings = {"hour": (clock.first, HOUR), "period": (clock.first, clock.period), "part": (1, clock.period)}
    numberings |= {"minute": (0, MINUTE), "second": (0, SECOND)}
    for role, own in cells.items():
        if role == "clock":
            since, absolute = _clocks(as_text(own).fill_null(""))
            stamps = stamps._replace(
                times=_added(stamps.times, since), absolute=absolute or stamps.absolute, since=since
            )
        elif role in numberings:
            first_number, size = numberings[role]
            late = (to_numbers(own).values - first_number) * size
            since = np.where((late >= 0) & (late < DAY + HOUR), late.round(), NO_TIME).astype(np.int64)
            total = since if stamps.since is None else _added(stamps.since, since)
            stamps = stamps._replace(times=_added(stamps.times, since), since=total)
    return stamps


def has_offsets(clock: Clock, columns: Mapping[int, pa.Array]) -> bool:
    """From UTC, other than 0: they tell the instant, but not the local calendar."""
    cells = columns[clock.columns[-1]]
    if clock.is_span or not pa.types.is_string(cells.type):
        return False
    return any(_OFFSET.search(cells[k].as_py() or "") for k in range(len(cells) - 1, -1, -1 - len(cells) // 16))


def _typed(cells: pa.Array) -> Stamps:
    zone = getattr(cells.type, "tz", None)
    try:
        numbers = cells.cast(pa.timestamp("ns", zone)).cast(pa.int64())
        times = (numbers.fill_null(NO_TIME) if numbers.null_count else numbers).to_numpy()
    except pa.ArrowInvalid:
        low, high = pc.min_max(cells.cast(pa.string())).values()
        raise out_of_range(low if int(low.as_py()[:4]) not in YEARS else high) from None
    return Stamps(times, zone is not None, zone)


def _formatted(cells: pa.Array, time_format: str) -> Stamps:
    words, places = distinct(cells.cast(pa.int64(), safe=False) if pa.types.is_floating(cells.type) else cells)
    absolute = "%z" in time_format.lower()
    try:
        parsed = pd.DatetimeIndex(pd.to_datetime(words.to_pandas(), format=time_format, errors="coerce", utc=absolute))
    except (ValueError, re.error) as error:
        raise InputError(f"time_format={time_format!r} is not a strptime format: {error}") from None
    return _typed(pa.array(parsed).take(places))._replace(zone=None)


def _counted(cells: pa.Array, clock: Clock) -> Stamps:
    try:
        cells[:20].cast(pa.int64())  # a cast that fails is slow
        numbers = cells.cast(pa.int64()).to_numpy()  # exactly: float64 cannot hold nanoseconds
    except (pa.ArrowInvalid, ValueError):
        numbers = to_numbers(cells).values
    known, unit = np.isfinite(numbers), UNITS.get(clock.format, DAY)
    numbers = np.where(known, numbers, 0) - (25569 if clock.format == SPREADSHEET else 0)
    if (far := np.abs(numbers) > 8.8e18 / unit).any():
        raise out_of_range(cells[np.argmax(far)])
    times = numbers.astype(np.int64) * unit
    if numbers.dtype.kind == "f":  # a float's last digits are noise, and a spreadsheet rounds to seconds
        grain = SECOND if unit == DAY else 1000 if clock.is_unix and unit > 1000 else 1
        times += np.round((numbers - np.trunc(numbers)) * (unit / grain)).astype(np.int64) * grain
    return Stamps(np.where(known, times, NO_TIME), clock.is_unix)


def _written(cells: pa.Array) -> Stamps:
    cells, first = cells.fill_null("") if cells.null_count else cells, cells[0].as_py() or ""
    if re.match(r"\d{4}-\d\d-\d\d", first):  # ISO 8601, at a tenth of the cost
        with suppress(pa.ArrowInvalid):
            return _typed(cells.cast(pa.timestamp("ns", "UTC" if re.search(r":.*[-+Z]", first) else None)))
    date_cells, clock_cells = _split(cells, first)
    words, places = distinct(date_cells)
    (times, absolute), dates = _clocks(clock_cells), tuple(words.to_pylist())
    stamps = Stamps(times, absolute, None, dates, places)
    if not stamps.open_dates():
        return Stamps(stamps.at(None), absolute)
    refuse_half_converted(dates)
    undated = np.array([midnight(date, DAY_FIRST) == NO_TIME for date in dates])
    return stamps._replace(times=np.where(undated[places], NO_TIME, times)) if undated.any() else stamps


def _split(cells: pa.Array, first: str) -> tuple[pa.Array, pa.Array]:
    if re.search(r" \d\d?\.\d\d(\.\d\d)?$", first):  # points in place of colons
        cells = pc.replace_substring_regex(cells, r" (\d\d?)\.(\d\d)\.(\d\d)$", r" \1:\2:\3")
        cells = pc.replace_substring_regex(cells, r" (\d\d?)\.(\d\d)$", r" \1:\2")
    if re.fullmatch(r"[\d./-]+ \d.*", first):  # the usual case, at a tenth of the cost
        halves = pc.split_pattern(cells, " ", max_splits=1)
        if len(halves.values) == 2 * len(cells) and not pc.any(pc.starts_with(cells, " ")).as_py():
            return pc.list_element(halves, 0), pc.list_element(halves, 1)
    cells = pc.utf8_trim(cells, ' "\t')
    cells = pc.replace_substring_regex(cells, r"^(\d{8})T(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4") if "T" in first else cells
    dates, clocks = pc.extract_regex(cells, _SPLIT).flatten()
    return dates.fill_null(""), clocks.fill_null("")


def _clocks(cells: pa.Array) -> tuple[Times, bool]:
    """Nanoseconds from midnight, less any offset, and whether there are offsets."""
    with suppress(pa.ArrowInvalid):
        pc.binary_join_element_wise("1970-01-01 ", cells[:1], "").cast(pa.timestamp("ns"))
        stamps = pc.binary_join_element_wise("1970-01-01 ", cells, "")
        return stamps.cast(pa.timestamp("ns")).cast(pa.int64()).to_numpy(), False
    words, places = distinct(cells)
    is_given = pc.not_equal(words, "")
    found = pc.extract_regex(pc.if_else(is_given, words, "0:00"), _CLOCK)
    parts = {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}
    parts["f"] = pc.utf8_rpad(parts["f"], 9, "0")
    h, m, s, f, oh, om = (pc.utf8_lpad(parts[k], 1, "0").cast(pa.int64()).to_numpy() for k in "h m s f oh om".split())
    half, utc, sign, named = (pc.utf8_lower(parts[k]).to_pandas() for k in "half utc sign abbreviation".split())
    h = np.where(half == "", h, h % 12 + 12 * (half == "p"))
    known = named.map(_ABBREVIATIONS).to_numpy(float, na_value=np.nan)
    offset = np.where(sign == "", np.nan_to_num(known) * 60, np.where(sign == "-", -1, 1) * (oh * 60 + om))
    absolute = ((utc != "") | (sign != "")).to_numpy() | ~np.isnan(known)
    times = h * HOUR + ((m - offset.astype(np.int64)) * 60 + s) * SECOND + f
    valid = found.is_valid().to_numpy(zero_copy_only=False) & (h <= 25) & (m < 60) & (s <= 60)
    if (far := valid & (oh > 14)).any():
        raise CellError(words[np.argmax(far)], "does not end in a UTC offset. Mend it, or give time_format")
    if absolute.any() and (bare := valid & ~absolute & is_given.to_numpy(zero_copy_only=False)).any():
        raise CellError(words[np.argmax(bare)], "has no UTC offset, while other stamps have one. Give it one")
    return np.where(valid, times, NO_TIME)[places], bool(absolute.any())
