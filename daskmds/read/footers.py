"""Rows of a file that are no readings: those without a time, and totals."""

import re
from collections import Counter
from itertools import pairwise, product
from typing import Any

import numpy as np

from daskmds.errors import InputError
from daskmds.read.cells import look
from daskmds.read.contents import Facts
from daskmds.read.dates import NO_TIME
from daskmds.read.file_rows import FileRows
from daskmds.read.numbers import CellError, Floats
from daskmds.read.parse import Timeless
from daskmds.read.schema import Schema
from daskmds.read.tables import Table

_LEAST_TERMS = 10  # of a total
_TOTALS = 3  # rows
_ROUNDING = 0.01


def _ends(table: Table, rows: FileRows) -> Any:
    """Of each sheet's rows."""
    if len(table.sheets) < 2:
        return np.array([len(rows)])
    return np.append(np.flatnonzero(np.diff(rows.places(table.width, list(table.sheets)))) + 1, len(rows))


def _is_worded(row: Timeless) -> bool:
    """Whether a word stands for its time, as against a time that cannot be read."""
    return any(look(cell) in ("text", "switch") and not re.search(r"^\W*\d|\d:\d\d", cell) for cell in row.time)


def _fault(row: Timeless, asked: Facts, has_times: bool) -> CellError:
    cell, fault = " ".join(row.time).strip(), "is not a time that can be read. Mend it, or give time_format"
    if not cell:
        cell, fault = row.reading, "has no time. Mend that row"
    elif has_times and _is_worded(row) and look(row.reading) == "number":
        fault = "is no time. If such rows hold totals, set total_row to True to leave them out"
    elif has_times and _is_worded(row):
        cell, fault = row.reading, "is no reading, but of another header. Choose rows with where, or split the file"
    elif "time_format" in asked:
        fault = f"does not fit time_format={asked['time_format']!r}. Mend either"
    return CellError(cell, fault, [*row.time, row.reading])


def without_timeless(table: Table, rows: FileRows, asked: Facts) -> FileRows:
    """Below a sheet's last time there may be notes, and a few totals. Above it, a row with content needs a time."""
    if rows.times is None or rows.times.min() > NO_TIME:
        return rows
    ends, timed, before, totals = _ends(table, rows), np.flatnonzero(rows.times != NO_TIME), 0, Counter[int]()
    for piece in rows.pieces:
        for row in piece.timeless:
            end, place = ends[ends > before + row.row][0], np.searchsorted(timed, before + row.row)
            is_below = place > 0 and (place == len(timed) or timed[place] >= end)
            if look(row.reading) != "number":
                may_go = is_below
            elif asked.get("total_row") and _is_worded(row):
                may_go = place > 0
            else:
                totals[end] += 1
                may_go = is_below and totals[end] <= _TOTALS and (_is_worded(row) or not any(row.time))
            if not may_go:
                raise _fault(row, asked, bool(len(timed)))
        before += piece.rows
    return rows.take(timed)


def _is_total(value: float, others: Floats, missing: list[float]) -> bool:
    if any(abs(value) <= 2 * abs(near) and near not in missing for near in others[:_LEAST_TERMS].tolist()):
        return False  # which spares most files the sum
    terms = others[~np.isnan(others) & ~np.isin(others, missing)]
    return bool(abs(terms.sum() - value) <= _ROUNDING * abs(value) and np.count_nonzero(terms) >= _LEAST_TERMS)


def without_total(table: Table, schema: Schema, rows: FileRows, asked: Facts) -> FileRows:
    """A sheet's first or last row may hold the total of the others, under a date of its own."""
    if asked.get("total_row") is False or not len(rows):
        return rows
    totals = []
    for (start, end), (place, k) in product(pairwise([0, *_ends(table, rows)]), enumerate(schema.values)):
        own = rows.values[place, start:end]
        for which, row, others in ("last", end - 1, own[-2::-1]), ("first", start, own[1:]):
            if _is_total(value := rows.values[place, row], others, asked.get("missing", [])):
                if not asked.get("total_row"):
                    raise InputError(
                        f"In {table.file.name}, a table's {which} row holds {value:.10g} in column {table.names[k]!r}, "
                        "the total of the others. Set total_row to True to leave such rows out, or to False if it is "
                        "a reading."
                    )
                totals.append(row)
    return rows.take(np.delete(np.arange(len(rows)), totals)) if totals else rows
