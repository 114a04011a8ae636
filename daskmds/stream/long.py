"""Whole records from a long table, whose lines may lie in any partition."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskmds.durations import HOUR
from daskmds.stream.batches import Batch, Roles, baskets, cells_of, filled, hashed, marks
from daskmds.stream.matrices import Sparse

# An id that comes back after a longer pause begins a new record, as where receipts are numbered by the day.
LONGEST_PAUSE = 12 * HOUR
_PARTITION = 2**40


def _lines(table: pd.DataFrame, roles: Roles, partition_info: Any = None) -> pd.DataFrame:
    """A line's `place` is its rank in the whole input."""
    records, names = filled(table[roles.record], roles.record, "record")
    first = max(0, (partition_info or {}).get("number", 0)) * _PARTITION
    lines = {"id": hashed(names)[records], "place": first + np.arange(len(table))}
    lines["item"] = pd.array(cells_of(table[roles.item]).cast(pa.string()), "string[pyarrow]")
    found = marks(table, roles)
    if "times" in found:
        lines["time"] = found["times"]
    if "groups" in found:
        lines["label"] = pd.array(found["labels"], "string[pyarrow]").take(found["groups"])
        lines["id"] = lines["id"] + np.uint64(3) * hashed(found["labels"])[found["groups"]]
    return pd.DataFrame(lines, copy=False)


def _as_first_lines(lines: pd.DataFrame) -> pd.DataFrame:
    """Give each line the first place and the earliest time of its record."""
    record = pd.factorize(lines["id"])[0]
    if "time" in lines and len(lines):
        times = lines["time"].to_numpy()
        order = np.lexsort((times, record))
        begins = (np.diff(record[order], prepend=-1) != 0) | (np.diff(times[order], prepend=0) > LONGEST_PAUSE)
        record[order] = np.cumsum(begins) - 1
    firsts = lines[[name for name in ("place", "time") if name in lines]].groupby(record).transform("min")
    return lines.assign(**{name: firsts[name].to_numpy() for name in firsts})


def _batch(lines: pd.DataFrame) -> Batch:
    _, firsts, records = np.unique(lines["place"].to_numpy(), return_index=True, return_inverse=True)
    roles = Roles(*(name if name in lines else None for name in ("time", "label")))
    heads = lines.iloc[firsts]
    heads = heads.assign(time=heads["time"].to_numpy().view("M8[ns]")) if roles.time else heads
    items, matrix = baskets(records, cells_of(lines["item"]), len(firsts))
    return Batch(items, matrix, ids=heads["id"].to_numpy(), **marks(heads, roles))


def from_long(table: pd.DataFrame, roles: Roles) -> Batch:
    """From all the lines at once."""
    return _batch(_as_first_lines(_lines(table, roles)))


def shuffled(records: Any, roles: Roles, ordered: bool) -> list[Any]:
    """Delayed batches of a Dask DataFrame. If `ordered`, each record returns to the partition of its first line."""
    import dask

    kinds = {"id": "uint64", "place": "int64", "item": "string[pyarrow]"}
    kinds |= {"time": "int64"} if roles.time is not None else {}
    kinds |= {"label": "string[pyarrow]"} if roles.by is not None else {}
    meta = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in kinds.items()})
    lines = records.map_partitions(_lines, roles, meta=meta).shuffle("id", ignore_index=True)
    lines = lines.map_partitions(_as_first_lines, meta=meta)
    if ordered:
        homes = list(range(records.npartitions + 1))
        lines = lines.assign(home=lines["place"] // _PARTITION).set_index("home", divisions=homes)
    return [dask.delayed(_batch)(part) for part in lines.to_delayed()]


def absorbed(old: Batch, new: Batch) -> tuple[Batch, Batch]:
    """Move into `old` the items of the records that both hold. Return it, itself if unchanged, and the rest."""
    assert isinstance(old.matrix, Sparse) and isinstance(new.matrix, Sparse)
    ours, theirs = (
        pd.DataFrame({"id": batch.ids, "time": 0 if batch.times is None else batch.times, "row": np.arange(batch.rows)})
        for batch in (old, new)
    )
    pairs = theirs.merge(ours, on="id", suffixes=("", "_old"))
    pairs = pairs[(pairs["time"] - pairs["time_old"]).abs() <= LONGEST_PAUSE].drop_duplicates("row")
    if pairs.empty:
        return old, new
    target = np.full(new.rows, -1)
    target[pairs["row"]] = pairs["row_old"]
    items = pd.Index(old.items).union(new.items, sort=False)
    records = target[new.matrix.records()]
    entries = items.get_indexer(new.items)[new.matrix.entries[records >= 0]]
    records, entries = np.append(old.matrix.records(), records[records >= 0]), np.append(old.matrix.entries, entries)
    matrix = Sparse.of(records, entries, old.rows, len(items))
    grown = len(matrix.entries) > len(old.matrix.entries)
    return replace(old, items=items.tolist(), matrix=matrix) if grown else old, new.take(np.flatnonzero(target < 0))
