"""From records in memory or in Dask to Dask tasks that each give one batch."""

from collections import Counter
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from dask.delayed import Delayed

from daskmds import tasks
from daskmds.errors import InputError, listing
from daskmds.read.batches import Roles, from_sparse, from_table
from daskmds.read.cells import plain
from daskmds.read.contents import Facts
from daskmds.read.files import is_paths
from daskmds.read.switches import MOST_ITEMS
from daskmds.read.tables import cells_of
from daskmds.read.zones import NO_ZONE, name_of

_CELLS, _ENTRIES = 2**24, 2**20  # in a partition of a table, and of a sparse matrix, in memory
_INDEX = "(index)"


class Source(NamedTuple):
    batches: list[Delayed]
    form: str  # wide, long, baskets or events
    timed: bool = False
    by: str | None = None
    zone: str = NO_ZONE
    order: tuple[str, ...] = ()  # of the values of an ordered `by` column

    def kind(self) -> Facts:
        return {"the form": self.form, "a clock": self.timed, "the zone": self.zone, "by": self.by and plain(self.by)}


def _find(table: Any, name: Any, option: str) -> Any:
    if name is None:
        return None
    found = [column for column in table.columns if column == name] or [
        column for column in table.columns if plain(column) == plain(name)
    ]
    if not found:
        raise InputError(
            f"The records have no column {name!r} (given as {option}). They have {listing(table.columns)}."
        )
    return found[0]


def _holds_lists(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.types.is_list(column.dtype.pyarrow_dtype) or pa.types.is_large_list(column.dtype.pyarrow_dtype)
    return column.dtype == object and any(map(pd.api.types.is_list_like, column.iloc[:100]))


def _roles(table: pd.DataFrame, asked: Roles) -> Roles:
    """Judged on a table, or on the empty one that Dask keeps as a sample."""
    if twice := [name for name, count in Counter(str(name).strip() for name in table.columns).items() if count > 1]:
        raise InputError(f"Several columns are named {listing(twice)}. Give each item a name of its own.")
    if len(table.columns) > MOST_ITEMS + 2:
        raise InputError(f"The records have {len(table.columns):,} columns, and the limit is {MOST_ITEMS:,} items.")
    by, record, item = (_find(table, getattr(asked, option), option) for option in ("by", "record", "item"))
    kinds = table.dtypes.to_dict()
    bits = (
        "record" in kinds and len(table) > 2 and kinds["record"].kind in "biuf" and table["record"].isin([0, 1]).all()
    )
    if (
        record is None
        and item is None
        and "record" in kinds
        and "item" in kinds
        and kinds["item"].kind != "b"
        and not bits
    ):
        record, item = "record", "item"
    if item is not None and record is None:
        raise InputError(
            "A long table needs both record and item. Name the column of record ids; or if this is an event log, "
            "pass read_records(table, item=..., slot='10min')."
        )
    clocks = [name for name, kind in kinds.items() if kind.kind == "M"]
    if asked.time is None:
        if len(clocks) > 1 and not (by in clocks and len(clocks) == 2):
            raise InputError(f"The records have several time columns: {listing(clocks)}. Choose with time.")
        time = next((name for name in clocks if name != by), _INDEX if table.index.dtype.kind == "M" else None)
    else:
        time = _INDEX if asked.time == table.index.name else _find(table, asked.time, "time")
    others = [name for name in kinds if name not in (time, by, record)]
    if not others:
        raise InputError("The records have no column of items. Pass a table with one column an item.")
    basket = others[0] if len(others) == 1 and _holds_lists(table[others[0]]) else None
    return Roles(time, by, record, item, basket)


def _of_table(table: Any, asked: Roles) -> Source:
    lazy = not isinstance(table, pd.DataFrame)
    sample = table._meta if lazy else table
    roles = _roles(sample, asked)
    clock = None if roles.time is None else sample.index if roles.time == _INDEX else sample[roles.time]
    zone = None if clock is None else getattr(clock.dtype, "tz", None) or getattr(cells_of(clock[:1]).type, "tz", None)
    kind = None if roles.by is None else sample[roles.by].dtype
    order = tuple(map(str, kind.categories)) if isinstance(kind, pd.CategoricalDtype) and kind.ordered else ()
    if lazy:
        batches = [dask.delayed(from_table)(part, roles) for part in table.to_delayed()]
    else:
        step = 64 * max(64, _CELLS // 64 // max(table.shape[1], 16))
        batches = [tasks.task(from_table, table.iloc[at : at + step], roles) for at in range(0, len(table), step)]
    form = "long" if roles.item is not None else "wide" if roles.basket is None else "baskets"
    by = None if roles.by is None else str(roles.by)
    return Source(batches, form, roles.time is not None, by, NO_ZONE if zone is None else name_of(zone), order)


def _of_sparse(matrix: Any) -> Source:
    if matrix.ndim != 2 or matrix.shape[1] > MOST_ITEMS:
        raise InputError(f"Records must be 2-D with at most {MOST_ITEMS:,} items, but have shape {matrix.shape}.")
    matrix = matrix.tocsr()
    if not (matrix.has_canonical_format and (matrix.data == 1).all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        for odd in np.flatnonzero(matrix.data != 1)[:1]:
            raise InputError(f"Column {matrix.indices[odd]} holds {matrix.data[odd]}. Records hold only 0 and 1.")
    items = [str(k) for k in range(matrix.shape[1])]
    # A partition costs a table of its own, so wide ones get more entries.
    parts = 1 + matrix.nnz // max(_ENTRIES, 2 * min(len(items), 2000) ** 2)
    edges = np.linspace(0, matrix.shape[0], parts + 1).astype(int).tolist()
    return Source([tasks.task(from_sparse, matrix, *edges[k : k + 2], items) for k in range(parts)], "wide")


def _as_table(records: Any, asked: Roles) -> Any:
    if isinstance(records, xr.DataArray) and records.ndim == 2:
        if records[records.dims[1]].dtype.kind == "M":
            records = records.T
        table = _as_table(records.data, asked)
        table.columns = [str(name) for name in records[records.dims[1]].values]
        along = {name: coord for name, coord in records.coords.items() if coord.dims == records.dims[:1]}
        wanted = {str(k): v for k, v in along.items() if v.dtype.kind == "M" or k in (asked.time, asked.by)}
        if isinstance(table, pd.DataFrame):
            return table.assign(**{name: coord.to_index() for name, coord in wanted.items()})
        chunks = dict(zip(records.dims[:1], records.chunks or (), strict=False))
        return table.assign(
            **{name: coord.variable.to_base_variable().chunk(chunks).data for name, coord in wanted.items()}
        )
    if isinstance(records, list | tuple):
        records = np.array(records, object)
    if getattr(records, "ndim", None) != 2:
        raise InputError(
            "Records must be a 2-D table or array, one row a record and one column an item, "
            f"not {type(records).__name__} of shape {getattr(records, 'shape', ())}."
        )
    if dask.is_dask_collection(records):
        return records.rechunk({1: -1}).to_dask_dataframe()
    return pd.DataFrame(records, copy=False)


def is_table(records: Any) -> bool:
    """Whether it is a pandas or Dask DataFrame."""
    is_lazy = hasattr(records, "_meta") and hasattr(records, "iloc")
    return (isinstance(records, pd.DataFrame) or is_lazy) and records.ndim == 2


def source_of(records: Any, asked: Roles) -> Source:
    if is_paths(records):
        raise InputError("Records must be a table or an array, not text. To read files, pass read_records(path).")
    if hasattr(records, "tocsr"):
        if any(asked):
            raise InputError("A sparse matrix has no named columns. Give frame as a count of rows, and nothing else.")
        return _of_sparse(records)
    return _of_table(records if is_table(records) else _as_table(records, asked), asked)
