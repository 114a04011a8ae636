"""Lengths given as a count or a duration. Durations are held as nanoseconds."""

import datetime
import re
from numbers import Real

import numpy as np
import pandas as pd

from daskmds.errors import InputError, whole_number

Duration = str | datetime.timedelta | np.timedelta64
Length = int | Duration

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MONTH = 2_629_746 * SECOND  # the mean one. Its multiples stand for calendar months
_MONTHS = {"MS|ME|(?i:months?)": 1, "QS|QE?|(?i:quarters?)": 3, "YS|YE?|(?i:years?)": 12}
_UNITS = {"D": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}


def is_count(value: object) -> bool:
    if isinstance(value, str):
        return re.fullmatch(r"\s*[-+]?\d+\s*", value) is not None
    return isinstance(value, Real) and not isinstance(value, np.timedelta64)


def count(name: str, value: object, least: int) -> int:
    return whole_number(name, int(value) if isinstance(value, str) else value, least)


def nanoseconds(name: str, value: object, zero: bool = False) -> int:
    """Parse a positive duration. A bare number is refused: its unit would be a guess."""
    if zero and value in (0, "0"):
        return 0
    text = value
    if isinstance(value, str):
        for unit, months in _MONTHS.items():
            if found := re.fullmatch(rf"\s*([1-9]\d?)?\s*(?:{unit})\s*", value):
                return int(found[1] or 1) * months * MONTH
        # "5M" may be minutes or months.
        text = "" if re.search(r"\d\s*MS?\b|^[\d.\s]*$", value) else value.strip().lower()
        text = re.sub(r"(?<![a-z])(w|weeks?)\b", "W", re.sub(r"(?<![a-z])d\b", "D", text))
        text = "1" + text if text[:1].isalpha() else text
    try:
        span = pd.NaT if is_count(value) else pd.Timedelta(text)
        length = -1 if span is pd.NaT else span.as_unit("ns").value
    except (ValueError, TypeError, OverflowError):
        length = -1
    if length < (0 if zero else 1):
        raise InputError(
            f"{name}={value!r} is not a positive duration. Write it like '30s', '5min', '8h', '7D' or '1MS'."
        )
    return length


def spell(length: int) -> str:
    """Write a duration exactly, as `nanoseconds` reads it."""
    if length and not length % MONTH:
        return f"{length // MONTH}MS"
    return next(f"{length // size}{unit}" for unit, size in _UNITS.items() if length % size == 0) if length else "0s"


def rounded_up(length: float) -> int:
    """The next duration with two significant digits in its largest unit."""
    size = next((size for size in _UNITS.values() if length >= 5 * size), 1)
    size *= 10 ** max(0, len(str(int(length // size))) - 2)
    return int(-(-length // size)) * size


def about(seconds: float) -> str:
    """A duration for people to read."""
    for unit, size in ("days", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def stamp(time: int) -> str:
    return str(pd.Timestamp(int(time), unit="ns"))
