"""Dates as people spell them, and the order of their day, month and year."""

import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np
import pandas as pd

from daskmds.durations import DAY
from daskmds.errors import InputError
from daskmds.read.cells import look
from daskmds.read.numbers import CellError

NO_TIME = np.iinfo(np.int64).min
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = "day first", "month first", "year first"
YEARS = range(1700, 2250)  # within what nanoseconds can hold
_FIELDS = re.compile(r"(?:[^\W\d]{2,9}[,.]* )?(\d{1,4})([-/.]) ?(\d{1,2})[-/.] ?(\d{1,4})\.?,?")


def out_of_range(cell: object) -> CellError:
    return CellError(cell, f"lies outside the years {YEARS[0]} to {YEARS[-1]}. Mend that time stamp")


def has_order(date: str) -> bool:
    """Whether a date so spelt could be read in several orders."""
    return bool((fields := _FIELDS.fullmatch(date)) and len(fields[1]) <= 2)


@lru_cache(maxsize=2**14)
def midnight(date: str, order: str) -> int | None:
    """In nanoseconds from 1970; NO_TIME if this is no date at all, None if it is none in this order."""
    spelt = date
    if fields := _FIELDS.fullmatch(date):
        a, b, c = int(fields[1]), int(fields[3]), int(fields[4])
        is_year_first = len(fields[1]) > 2 or (order == YEAR_FIRST and len(fields[4]) <= 2)
        year, month, day = (a, b, c) if is_year_first else (c, a, b) if order == MONTH_FIRST else (c, b, a)
        if len(fields[1]) <= 2 and len(fields[4]) <= 2:
            year += 2000 if year < 69 else 1900
        spelt = f"{year:04}-{month:02}-{day:02}"
    elif look(date) != "date" and not re.fullmatch(r"\d{8}", date):
        return NO_TIME
    try:
        found = np.datetime64(spelt, "D") if fields else pd.Timestamp(spelt).to_datetime64().astype("M8[D]")
    except ValueError:
        return None
    if getattr(found.item(), "year", 0) not in YEARS:
        raise out_of_range(date)
    return int(found.astype(np.int64)) * DAY


def fitting(dates: Collection[str], orders: Collection[str] = ORDERS) -> list[str]:
    """Those of the orders in which all these are dates."""
    misfits = {order: [date for date in dates if midnight(date, order) is None] for order in orders}
    if all(misfits.values()):
        fault = f"read {next(iter(orders))}" if len(orders) == 1 else "in the order that the others have"
        raise CellError(min(misfits.values(), key=len)[0], f"is not a date {fault}. Mend it, or give time_format")
    return [order for order in orders if not misfits[order]]


def _likely(dates: Collection[str]) -> list[str]:
    """Of dates like 24-03-30, the year is the field that changes least."""
    fields = [found for date in dates if (found := _FIELDS.fullmatch(date))]
    if any(len(found[1]) != 2 or len(found[4]) != 2 for found in fields):
        return [DAY_FIRST, MONTH_FIRST]
    firsts, marks, lasts = ({found[k] for found in fields} for k in (1, 2, 4))
    if len(firsts) == len(lasts) and marks == {"-"}:
        return list(ORDERS)
    return [YEAR_FIRST] if len(firsts) < len(lasts) and int(max(firsts)) > 12 else [DAY_FIRST, MONTH_FIRST]


def possible_orders(dates: Collection[str]) -> list[str]:
    """One for each way in which these dates, which have an order, can be read."""
    orders = [order for order in _likely(dates) if all(midnight(date, order) is not None for date in dates)]
    return list({tuple(midnight(date, order) for date in dates): order for order in orders}.values())


def date_order(dates: Collection[str]) -> str | None:
    """The one order that fits them all, or None if it makes no difference."""
    if not dates:
        return None
    orders = possible_orders(dates)
    if not orders:
        raise InputError("Some dates have the day first and others the month first. Save them in one order.")
    if orders[1:]:
        raise InputError(
            f"Every date, such as {min(dates)!r}, reads both {' and '.join(orders)}. "
            f"Set time_format to {' or '.join(map(repr, orders))}."
        )
    is_moot = orders != [YEAR_FIRST] and all(midnight(d, DAY_FIRST) == midnight(d, MONTH_FIRST) for d in dates)
    return None if is_moot else orders[0]


def refuse_half_converted(dates: Collection[str]) -> None:
    """A spreadsheet in the other order turns the days up to the 12th into wrong dates, and leaves the rest as text."""
    converted = [found for date in dates if (found := _FIELDS.fullmatch(date)) and len(found[1]) == 4]
    is_text_sure = all(None in (midnight(d, DAY_FIRST), midnight(d, MONTH_FIRST)) for d in dates if has_order(d))
    if len(converted) > 2 and is_text_sure and all(int(found[4]) <= 12 for found in converted):
        fault = (
            "may have had its day and month swapped by a spreadsheet, which left later days as text. Use the original"
        )
        raise CellError(converted[1][0], fault)
