"""Rows of a file that are no readings: those without a time, and totals."""

import numpy as np

from daskmds.errors import InputError
from daskmds.read.cells import look
from daskmds.read.dates import NO_TIME
from daskmds.read.file_rows import FileRows
from daskmds.read.numbers import CellError, Floats
from daskmds.read.parse import FOOTER
from daskmds.read.schema import Schema
from daskmds.read.tables import Table

_LEAST_TERMS = 10  # of a total


def without_timeless(table: Table, rows: FileRows, time_format: str | None) -> FileRows:
    """A row with a reading needs a time, unless it has a word there and is one of the last of its sheet."""
    if rows.times is None or rows.times.min() > NO_TIME:
        return rows
    sheets = rows.places(table.width, list(table.sheets)) if len(table.sheets) > 1 else []
    ends, before = np.append(np.flatnonzero(np.diff(sheets)) + 1, len(rows)), 0
    for piece in rows.pieces:
        for row, time, reading in piece.timeless:
            is_word = look(time) in ("text", "nothing") and not time[:1].isdigit()
            is_last = ends[ends > before + row][0] - (before + row) <= FOOTER
            if is_word and is_last and rows.times.max() > NO_TIME:
                continue
            if not time:
                raise CellError(reading, "has no time. Mend that row")
            if time_format:
                raise CellError(time, f"does not fit time_format={time_format!r}. Mend either")
            raise CellError(time, "is not a time that can be read. Mend it, or give time_format")
        before += piece.rows
    return rows.take(rows.times != NO_TIME)


def _is_total(value: float, others: Floats) -> bool:
    if not value > 2 * np.nan_to_num(others[:_LEAST_TERMS]).max(initial=0):  # which spares most files the sum
        return False
    is_sum = abs(np.nansum(others) - value) <= 1e-3 * value
    return bool(is_sum and np.count_nonzero(np.nan_to_num(others)) >= _LEAST_TERMS)


def without_total(table: Table, schema: Schema, rows: FileRows, total_row: bool | None) -> FileRows:
    """A first or last row may hold the total of the others, under a date of its own."""
    if total_row is False or not len(rows):
        return rows
    for k, own in zip(schema.values, rows.values, strict=False):
        for which, value, others in ("last", own[-1], own[-2::-1]), ("first", own[0], own[1:]):
            if not _is_total(value, others):
                continue
            if total_row:
                return rows.take(slice(-1) if which == "last" else slice(1, None))
            raise InputError(
                f"The {which} row of {table.file.name} holds {value:.10g} in column {table.names[k]!r}, the total of "
                "the others. Set total_row to True to leave such rows out, or to False if it is a reading."
            )
    return rows
