"""`burt_tables`: each partition counts its frames, and a tree adds the counts up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from daskmds import tasks
from daskmds.durations import Length
from daskmds.errors import InputError, whole_number
from daskmds.history.read_records import batches_of
from daskmds.read.batches import Batch, Roles, folded, respelt
from daskmds.read.files import natural
from daskmds.read.matrices import Indices, Sparse, mirror
from daskmds.read.sources import Source
from daskmds.stream.frames import Framing
from daskmds.stream.items import frequent, total
from daskmds.variables import variable

MOST_CELLS = 2**29  # of all the tables together: 4 GB
_FAN_IN = 4


@dataclass
class _Counts:
    totals: pd.Series  # of every item
    items: pd.Index | None  # of the tables; None once there are too many to keep tables for
    frames: dict[Any, tuple[int, Indices]]  # rows, and the lower triangle of Z'Z
    earliest: int | None


def _check_size(frames: int, items: int) -> None:
    if frames * items**2 > MOST_CELLS:
        raise InputError(
            f"{frames:,} tables of {items:,} items would take over {8 * MOST_CELLS >> 30} GB. "
            "Give a longer frame or a lower max_items."
        )


def _spelt_alike(parts: Sequence[_Counts]) -> list[_Counts]:
    known: dict[str, str] = {}

    def spelt(items: pd.Index | None) -> pd.Index | None:
        return None if items is None else pd.Index(respelt(items, known), dtype=object)

    return [
        replace(part, items=spelt(part.items), totals=part.totals.set_axis(spelt(part.totals.index))) for part in parts
    ]


def _count(chosen: pd.Index | None, most: int, batch: Batch, framing: Framing, before: int) -> _Counts:
    names = batch.items
    if chosen is not None and isinstance(batch.matrix, Sparse):
        names = respelt(names, {folded(item): item for item in chosen})
    totals = pd.Series(batch.matrix.counts(), pd.Index(names, dtype=object))
    earliest = int(batch.times.min()) if batch.times is not None and batch.rows else None
    items = totals.index if chosen is None else chosen
    if len(items) > most:
        return _Counts(totals, None, {}, earliest)
    batch = framing.arranged(batch)
    keys, edges = framing.split(batch, before)
    _check_size(len(keys), len(items))
    tables = np.zeros((len(keys), len(items), len(items)), np.int64)
    batch.matrix.add_tables(items.get_indexer(totals.index), edges, tables)
    return _Counts(totals, items, dict(zip(keys, zip(np.diff(edges), tables, strict=True), strict=True)), earliest)


def _moved(table: Indices, places: Indices, size: int) -> Indices:
    if len(places) == size and (places == np.arange(size)).all():
        return table
    moved = np.zeros((size, size), np.int64)
    moved[np.ix_(places, places)] = table + np.tril(table, -1).T
    return np.tril(moved)


def _add(most: int, are_baskets: bool, *given: _Counts) -> _Counts:
    parts = _spelt_alike(given) if are_baskets else given
    totals = total(part.totals for part in parts)
    earliest = min((part.earliest for part in parts if part.earliest is not None), default=None)
    items = parts[0].items
    for part in parts[1:]:
        items = None if items is None or part.items is None else items.union(part.items, sort=False)
    if items is None or len(items) > most:
        return _Counts(totals, None, {}, earliest)
    _check_size(len({key for part in parts for key in part.frames}), len(items))
    frames: dict[Any, tuple[int, Indices]] = {}
    for part in parts:
        places = items.get_indexer(part.items)
        for key, (rows, table) in part.frames.items():
            table = _moved(table, places, len(items))
            frames[key] = (frames[key][0] + rows, frames[key][1] + table) if key in frames else (rows, table)
    return _Counts(totals, items, frames, earliest)


def _guess_origin(framing: Framing, batch: Batch) -> Framing:
    return framing.from_midnight(int(batch.times.min())) if batch.times is not None and batch.rows else framing


def _after(before: int, batch: Batch) -> int:
    return before + batch.rows


def _one_pass(source: Source, framing: Any, chosen: pd.Index | None, most: int) -> tuple[_Counts, Framing]:
    call = partial(dask.delayed, pure=False)
    level, before = [], 0
    for batch in source.batches:
        level.append(call(partial(_count, chosen, most))(batch, framing, before))
        if isinstance(framing, Framing) and framing.rows:
            before = call(_after)(before, batch)
    while len(level) > 1:
        level = [
            call(partial(_add, most, source.form == "baskets"))(*level[at : at + _FAN_IN])
            for at in range(0, len(level), _FAN_IN)
        ]
    return tasks.compute(level[0], framing)


def _aggregate(source: Source, framing: Framing, most: int) -> tuple[_Counts, Framing]:
    if not source.batches:
        framing.all_keys([])
    # The first partition nearly always begins on the first day, or at least on a frame's edge.
    guess = dask.delayed(partial(_guess_origin, framing), pure=False)(source.batches[0]) if framing.span else framing
    counts, used = _one_pass(source, guess, None, most)
    framing = framing.from_midnight(counts.earliest) if framing.span and counts.earliest is not None else used
    if counts.items is None:
        names = counts.totals.index
        return _one_pass(source, framing, names[names.isin(frequent(counts.totals, most))], most)
    if framing != used:
        assert framing.span
        keys = list(counts.frames)
        shift = round((used.starts([0])[0] - framing.starts([0])[0]) / framing.span)
        if (used.starts(keys) != framing.starts(np.add(keys, shift))).any():
            return _one_pass(source, framing, None, most)
        counts.frames = {key + shift: found for key, found in counts.frames.items()}
    return counts, framing


def _disjunctive(together: Indices, rows: Indices) -> Indices:
    """Burt tables: both levels of every item against both of every other."""
    ones = together.diagonal(axis1=1, axis2=2)
    only_row, only_column = ones[:, :, None] - together, ones[:, None, :] - together
    neither = rows[:, None, None] - only_row - only_column - together
    return np.stack([np.stack([neither, only_column], -1), np.stack([only_row, together], -1)], 2)


def _lazy_burt(together: Indices, rows: Indices) -> Any:
    import dask.array as da

    name, (frames, size, _) = f"burt-{tasks.unique()}", together.shape
    step = max(1, 2**22 // max(size, 1) ** 2)
    cuts = [slice(at, at + step) for at in range(0, frames, step)]
    graph = {(name, k, 0, 0, 0, 0): (partial(_disjunctive, together[cut], rows[cut]),) for k, cut in enumerate(cuts)}
    chunks = tuple(len(rows[cut]) for cut in cuts), (size,), (2,), (size,), (2,)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * 5, np.int64))


def burt_tables(
    records: Any,
    frame: Length | None = None,
    time: Any = None,
    *,
    by: Any = None,
    record: Any = None,
    item: Any = None,
    max_items: int = 4096,
) -> xr.Dataset:
    """Count, in each frame, how often items occur together.

    Parameters
    ----------
    records : table or array
        What `read_records` returns, a pandas or Dask DataFrame, a 2-D array or DataArray, or a SciPy sparse matrix.
    frame : int or duration
        A count of rows, or a duration counted from the first record's local midnight. By default a day.
    time : str, optional
        The time column; needed only if there is not exactly one of datetime type.
    by : str, optional
        In place of `frame`: a column whose values are the frames.
    record, item : str, optional
        The columns of a long DataFrame.
    max_items : int
        Of more items than this, the most frequent are counted, in a second pass.

    Returns
    -------
    xarray.Dataset
        ``rows``, ``together`` (Z'Z), and ``burt``, the full tables, which are made from those two on demand.

    Examples
    --------
    >>> import pandas as pd, daskmds as dm
    >>> records = pd.DataFrame({"tea": [1, 1, 0, 1], "cake": [1, 0, 0, 1]})
    >>> dm.burt_tables(records, frame=4)["together"].values
    array([[[3, 2],
            [2, 2]]])
    """
    framing, most = Framing.asked(frame, by), whole_number("max_items", max_items, 2, 20_000)
    source = batches_of(records, Roles(time, by, record, item))
    counts, framing = _aggregate(source, framing.of(source.timed, source.zone, source.order), most)
    assert counts.items is not None
    keys = framing.all_keys(counts.frames)
    if counts.items.empty:
        raise InputError("The records hold no item at all. Check the column given as item.")
    items = counts.items if source.form == "wide" else pd.Index(sorted(counts.items, key=natural), dtype=object)
    _check_size(len(keys), len(items))
    rows, together = np.zeros(len(keys), np.int64), np.zeros((len(keys), len(items), len(items)), np.int64)
    places = items.get_indexer(counts.items)
    for k, key in enumerate(keys):
        if key in counts.frames:
            rows[k], table = counts.frames.pop(key)
            together[k] = _moved(table, places, len(items))
    mirror(together)
    dims = "frame", "item", "level", "other_item", "other_level"
    left_out = sorted(counts.totals.index.difference(items, sort=False), key=natural)
    return xr.Dataset(
        {
            "rows": variable("frame", rows, "records in the frame"),
            "together": variable(("frame", "item", "other_item"), together, "records that hold both items"),
            "burt": xr.Variable(dims, _lazy_burt(together, rows), {"long_name": "Burt table", "units": "1"}),
        },
        {"frame": framing.axis(keys), "left_out": variable("left_out", np.array(left_out, object), "rarer items")}
        | {name: variable(name, items.to_numpy(), "item") for name in ("item", "other_item")}
        | {name: variable(name, [0, 1], "absent or present") for name in ("level", "other_level")},
        framing.described() | {"max_items": most},
    )
