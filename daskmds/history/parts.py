"""Rows that never change, named by their digest: one Parquet file each, once a run commits."""

import pickle
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmds import tasks
from daskmds.errors import InputError, StoreBusyError
from daskmds.history.jumps import stretches
from daskmds.history.manifest import Manifest, Part
from daskmds.read.batches import Batch
from daskmds.read.contents import Facts, Rows
from daskmds.read.events import OFF, ON, OPEN
from daskmds.read.matrices import Dense, Sparse
from daskmds.read.readings import Readings
from daskmds.store import parquet
from daskmds.store.objects import Objects
from daskmds.store.results import fingerprint

MEMORY = 2**28  # bytes of records held; the rest wait in a temporary folder


def _as_table(rows: Any) -> tuple[pa.Table, Facts]:
    columns = {} if rows.times is None else {"time": rows.times.view("M8[ns]")}
    if isinstance(rows, Readings):
        return pa.table(columns | {f"carried {k}" if k else "value": row for k, row in enumerate(rows.values)}), {}
    columns |= {} if rows.groups is None else {"by": pa.array(rows.labels, pa.string()).take(rows.groups)}
    columns |= {} if rows.ids is None else {"record": rows.ids}
    if rows.ends is not None:
        columns["end"] = pa.array(rows.ends.view("M8[ns]"), mask=rows.ends <= OFF)
        columns["on"] = pa.array(rows.ends == ON, mask=(rows.ends != ON) & (rows.ends != OFF))
    names, arrays, matrix = list(columns), list(columns.values()), rows.matrix
    facts = {"marks": names, "items": rows.items, "labels": rows.labels}
    if isinstance(matrix, Dense):
        bits = [pa.Array.from_buffers(pa.bool_(), rows.rows, [None, pa.py_buffer(row)]) for row in matrix.bits]
        return pa.table([*arrays, *bits], names=[*names, *rows.items]), facts
    entries = pa.array(rows.items, pa.string()).take(matrix.entries)
    return pa.table(columns | {"items": pa.LargeListArray.from_arrays(matrix.starts, entries)}), facts


def _from_table(table: pa.Table, facts: Facts) -> Rows:
    names = facts.get("marks", table.column_names[:1] if table.column_names[0] == "time" else [])
    marks, rest = dict(zip(names, table.columns, strict=False)), table.columns[len(names) :]
    times = marks["time"].to_numpy().view(np.int64) if "time" in marks else None
    if "items" not in facts:
        return Readings(times, np.stack([column.to_numpy() for column in rest]))

    def places(cells: Any, names: list[str]) -> Any:
        return pc.index_in(cells, pa.array(names, pa.string())).to_numpy().copy()

    items, lists = facts["items"], rest[0].combine_chunks()
    if pa.types.is_boolean(lists.type):
        matrix: Any = Dense.of(np.stack([column.to_numpy() for column in rest]).T)
    else:
        matrix = Sparse(lists.offsets.to_numpy().copy(), places(lists.values, items), len(items))
    groups = places(marks["by"], facts["labels"]).astype(np.int64) if "by" in marks else None
    ids, ends = marks["record"].to_numpy() if "record" in marks else None, None
    if "end" in marks:
        ends = pc.coalesce(marks["end"].cast(pa.int64()), pc.if_else(marks["on"], ON, OFF), OPEN).to_numpy()
    return Batch(items, matrix, times, groups, facts["labels"], ids, ends=ends)


class Parts:
    def __init__(self, store: Objects | None, kind: str) -> None:
        self.store, self.kind = store, kind
        self._held: dict[str, Any] = {}
        self._spilled: set[str] = set()
        self._room = MEMORY if kind == "records" else np.inf  # a series is needed whole

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="daskmds-")

    def key(self, name: str) -> str:
        return f"history/{self.kind}/{name}.parquet"

    def _hold(self, name: str, rows: Rows) -> bool:
        if name not in self._held and rows.size <= self._room:
            self._held[name], self._room = rows, self._room - rows.size
        return name in self._held

    def keep(self, rows: Rows) -> Part:
        name = fingerprint(*rows.content()) if self.store else tasks.unique()
        if not self._hold(name, rows):
            Path(self._folder.name, name).write_bytes(pickle.dumps(rows, 5))
            self._spilled.add(name)
        return Part(name, rows.rows, stretches(rows.times), rows.unended)

    def load(self, name: str) -> Any:
        if name in self._held:
            return self._held[name]
        if name in self._spilled:
            return pickle.loads(Path(self._folder.name, name).read_bytes())
        assert self.store
        found = parquet.decode(self.store.get(self.key(name)))
        if found is None or found[1]["name"] != name:
            raise self.damaged(name)
        self._hold(name, rows := _from_table(*found))
        return rows

    def encode(self, name: str) -> bytes:
        table, facts = _as_table(self.load(name))
        return parquet.encode(table, facts | {"name": name})

    def damaged(self, name: str) -> Exception:
        assert self.store
        for entry in Manifest.load(self.store, self.kind).held():
            if name in (part.name for part in entry.parts):
                return InputError(
                    f"{self.key(name)} of {self.store.name}, which holds rows of {entry.name}, is missing or damaged. "
                    "Restore it from a copy; or drop that file with `daskmds forget --file`, and give it again."
                )
        return StoreBusyError(f"Another run changed {self.store.name} while this one read it. Run it again.")
