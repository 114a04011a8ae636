"""What earlier runs worked out for frames, by digests of its inputs, so that a run does only what is new."""

from typing import Any

import numpy as np
import pyarrow as pa

from daskmds.store.objects import Objects
from daskmds.store.parquet import cache_key, cached, encode
from daskmds.store.writer import Writer


class Cache(dict[str, Any]):
    """Named tuples of arrays, kept as a table with a row for each and a column for each field.

    They may know items by their place in `items`, so they hold only while that list does no more than grow.
    """

    def __init__(self, store: Objects | None, kind: Any, items: list[str]) -> None:
        self.kind, self.items_known = kind, items
        table, facts = cached(store, kind.__name__.lower()) or (None, {})
        if table and facts["items"] == items[: len(facts["items"])] and facts["fields"] == list(kind._fields):
            fields = {name: _arrays(table[name], table[f"{name} shape"].to_pylist()) for name in kind._fields}
            for k, name in enumerate(table["name"].to_pylist()):
                self[name] = kind(**{field: arrays[k] for field, arrays in fields.items()})
        self._saved = set(self)

    def save(self, writer: Writer, only: Any = None) -> None:
        kept = {name: self[name] for name in (self if only is None else only)}
        if not kept or kept.keys() == self._saved:
            return
        columns = {"name": pa.array(list(kept))}
        for field in self.kind._fields:
            arrays = [getattr(entry, field) for entry in kept.values()]
            starts = np.cumsum([0, *(array.size for array in arrays)])
            columns[field] = pa.LargeListArray.from_arrays(starts, np.concatenate([a.ravel() for a in arrays]))
            columns[f"{field} shape"] = pa.array([array.shape for array in arrays], pa.list_(pa.int64()))
        facts = {"items": self.items_known, "fields": self.kind._fields}
        writer.put(cache_key(self.kind.__name__.lower()), encode(pa.table(columns), facts))
        self._saved = set(kept)


def _arrays(column: pa.ChunkedArray, shapes: list[list[int]]) -> list[Any]:
    lists = column.combine_chunks()
    pieces = np.split(lists.values.to_numpy(zero_copy_only=False).copy(), lists.offsets.to_numpy()[1:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
