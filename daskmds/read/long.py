"""Whole records from the lines of a long table, which may lie in any file or partition."""

from typing import Any

import numpy as np
import pandas as pd

from daskmds.durations import HOUR
from daskmds.read.batches import Batch, respelt
from daskmds.read.matrices import Sparse

# An id that comes back after a longer pause begins a new record, as where receipts are numbered by the day.
LONGEST_PAUSE = 12 * HOUR


def _recoded(names: list[Any], codes: list[Any]) -> tuple[list[str], Any]:
    """One list of names for all, and the codes as places in it."""
    places: dict[str, int] = {}
    tables = [np.array([places.setdefault(name, len(places)) for name in own], np.int32) for own in names]
    return list(places), np.concatenate([table[own] for table, own in zip(tables, codes, strict=True)])


def whole_records(*lines: Any) -> Batch:
    """In the order of their first lines, each at the time of its earliest. A line that repeats counts once."""
    record = pd.factorize(np.concatenate([batch.ids for batch in lines]))[0]
    marks: dict[str, Any] = {}
    if lines[0].times is not None and len(record):
        times = np.concatenate([batch.times for batch in lines])
        order = np.lexsort((times, record))
        begins = (np.diff(record[order], prepend=-1) != 0) | (np.diff(times[order], prepend=0) > LONGEST_PAUSE)
        record[order] = np.cumsum(begins) - 1
        record, turns = pd.factorize(record)
        marks["times"] = times[order[begins]][turns]
    rows = int(record.max(initial=-1)) + 1
    if lines[0].groups is not None:
        marks["labels"], groups = _recoded([batch.labels for batch in lines], [batch.groups for batch in lines])
        marks["groups"] = np.zeros(rows, np.int64)
        marks["groups"][record] = groups
    known: dict[str, str] = {}
    items, entries = _recoded(
        [respelt(batch.items, known) for batch in lines], [batch.matrix.entries for batch in lines]
    )
    has_item = np.concatenate([np.diff(batch.matrix.starts) > 0 for batch in lines])
    return Batch(items, Sparse.of(record[has_item], entries, rows, len(items)), **marks)
