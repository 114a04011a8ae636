"""Every file format as one kind of table, read in parts."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import xarray as xr

from daskmds.errors import InputError, listing
from daskmds.read import text
from daskmds.read.cells import plain, usual_look
from daskmds.read.contents import Broken
from daskmds.read.files import File, explained

Column = str | int

_BATCH_CELLS = 2**24


class Cells(dict[int, pa.Array]):
    """Some rows of a file, by column."""

    def __init__(self, columns: Any, unended: bool = False) -> None:
        super().__init__(columns)
        self.unended = unended  # whether the last of them lacks its line end


@dataclass
class Table:
    file: File
    names: list[str]
    named: bool = True
    layout: text.Layout | None = None  # of delimited text
    rows: pa.Table | None = None  # the first of a Parquet file; all, of formats that are read whole
    groups: list[int] = field(default_factory=list)  # rows in each Parquet row group
    units: dict[str, str] = field(default_factory=dict)

    def sample(self, column: int) -> pa.Array:
        if self.layout:
            return pa.array([row[column] for row in self.layout.sample], pa.string())
        assert self.rows is not None
        return _simple(self.rows.column(column).slice(0, 200))

    def look(self, column: int) -> str:
        """As `cells.look`, for a whole column of any type."""
        cells = self.sample(column)
        if pa.types.is_string(cells.type):
            return usual_look(cell or "" for cell in cells.to_pylist())
        kinds = {"timestamp": "stamp", "date": "date", "time": "clock", "boolean": "switch", "null": "nothing"}
        kinds |= dict.fromkeys(["integer", "floating", "decimal"], "number")
        return next((name for kind, name in kinds.items() if getattr(pa.types, f"is_{kind}")(cells.type)), "text")

    def find(self, column: Column, option: str) -> int:
        """A column by name, whatever its case or outer spaces, or else by position from 0."""
        if isinstance(column, str):
            for same in str.strip, plain:
                found = [k for k, name in enumerate(self.names) if same(name) == same(column)]
                if len(found) > 1:
                    raise InputError(f"{self.file.name} has {len(found)} columns {column!r}. Give {option} a position.")
                if found:
                    return found[0]
        if str(column).isdecimal() and int(column) < len(self.names):
            return int(column)
        raise InputError(
            f"{self.file.name} has no column {column!r} (given as {option}). It has {listing(self.names)}."
        )

    def counterpart(self, other: "Table", column: int) -> int:
        """Where a column of another file is in this one."""
        if self.names == other.names or (len(self.names) == len(other.names) and not (self.named and other.named)):
            return column
        return self.find(other.names[column], f"a column of {other.file.name}")

    def where(self, *cells: object) -> str:
        return text.line_of(self.file, self.layout, *map(str, cells)) if self.layout else self.file.name

    def parts(self) -> list[range | None]:
        """Spans that can be read alone, of bytes or row groups; None is the whole file."""
        if self.groups:
            each = max(1, _BATCH_CELLS // (len(self.names) * max(self.groups) or 1))
            return [range(k, min(k + each, len(self.groups))) for k in range(0, len(self.groups), each)]
        return text.spans(self.file, self.layout.encoding) if self.layout else [None]

    def read(self, part: range | None, columns: list[int], types: dict[int, Any] | None = None) -> Iterator[Cells]:
        """The given columns, a bounded batch at a time. Text that is likely to have these types is read faster."""
        columns = sorted(set(columns))
        for batch, unended in self._batches(part, columns, types or {}):
            if batch is not None and batch.num_rows:
                yield Cells(zip(columns, map(_simple, batch.columns), strict=True), unended)

    def _batches(self, part: range | None, columns: list[int], types: dict[int, Any]) -> Iterator[tuple[Any, bool]]:
        if self.layout:
            for block in text.blocks(self.file, self.layout.encoding, len(self.layout.preamble), part):
                rows = text.parse(self.file, self.layout, block, columns, types)
                # Joining the parser's chunks is a copy, which only text needs, to be judged as a whole.
                batches = rows.to_batches() if rows and pa.string() not in rows.schema.types else [rows]
                yield from ((batch, text.is_unended(block)) for batch in batches)
        elif self.groups:
            with self.file.open() as stream:
                source, names = pyarrow.parquet.ParquetFile(stream), [self.names[k] for k in columns]
                size = max(1, min(2**20, _BATCH_CELLS // len(names)))
                for batch in source.iter_batches(size, part and list(part), names, use_threads=False):
                    yield batch, False
        else:
            assert self.rows is not None
            yield self.rows.select(columns), False


def _simple(cells: Any) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    cells = cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) else cells
    return cells.cast(pa.string()) if isinstance(cells, pa.LargeStringArray | pa.StringViewArray) else cells


def from_frame(file: File, frame: pd.DataFrame, **known: Any) -> Table | None:
    rows = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
    return Table(file, rows.column_names, rows=rows, **known) if len(frame) else None


def _parquet(file: File) -> Table | None:
    with file.open() as stream:
        source = pyarrow.parquet.ParquetFile(stream)
        # pandas saves its row numbers too; they are no data.
        names = [f.name for f in source.schema_arrow if not (f.name.startswith("__") and pa.types.is_integer(f.type))]
        first = next(source.iter_batches(200, columns=names, use_threads=False), None)
        groups = [source.metadata.row_group(k).num_rows for k in range(source.num_row_groups)]
    return None if first is None else Table(file, names, rows=pa.table(first), groups=groups)


def _sheet(file: File) -> Table | None:
    """The first sheet that holds a table and any others with its header, read as their text would be."""
    from python_calamine import CalamineError

    with file.open() as stream:
        try:
            sheets = pd.read_excel(
                stream, sheet_name=None, header=None, engine="calamine", dtype=object, na_filter=False
            )
        except CalamineError as error:
            raise ValueError(error) from None

    def table_in(content: bytes) -> Table | None:
        return _text(File(_Held(content), "sheet.csv", file.name, 0, file.version))

    texts = [sheet.to_csv(index=False, header=False).encode() for sheet in sheets.values() if len(sheet) > 1]
    found = [(content, table.layout) for content in texts if (table := table_in(content)) and table.layout]
    later = [
        content[len(layout.preamble) :]
        for content, layout in found[1:]
        if layout.named and layout.names == found[0][1].names
    ]
    return table_in(b"".join([found[0][0], *later])) if found else None


@dataclass
class _Held:
    """Bytes in memory, opened as a file is."""

    content: bytes

    def open(self, *_: Any, **__: Any) -> io.BytesIO:
        return io.BytesIO(self.content)


def _dataset(file: File) -> Table | None:
    def table(dataset: xr.Dataset) -> Table | None:
        units = {str(name): str(array.attrs["units"]) for name, array in dataset.items() if "units" in array.attrs}
        dataset = dataset.drop_vars([name for name, array in dataset.variables.items() if not array.ndim])
        unlabelled = [dim for dim in dataset.dims if dim not in dataset.coords and len(dataset.dims) == 1]
        return from_frame(file, dataset.to_dataframe().reset_index().drop(columns=unlabelled), units=units)

    if file.kind == "zarr":
        with explained(file):
            return table(xr.open_zarr(file.fs.unstrip_protocol(file.path), chunks=None, consolidated=False))
    with file.open() as stream, xr.open_dataset(io.BytesIO(stream.read())) as dataset:
        return table(dataset)


def _npy(file: File) -> Table | None:
    with file.open() as stream:
        array = np.load(io.BytesIO(stream.read()), allow_pickle=False)
    return from_frame(file, pd.DataFrame(array), named=array.dtype.names is not None)


def _text(file: File, like: text.Layout | None = None, decimal: str | None = None) -> Table | None:
    layout = text.layout_of(file, like, decimal == ",")
    return layout and Table(file, layout.names, layout.named, layout)


def open_tables(files: list[File], broken: Broken, decimal: str | None = None) -> list[Table]:
    """The tables in these files. A file with no rows is passed over."""
    readers = {"parquet": _parquet, "sheet": _sheet, "netcdf": _dataset, "zarr": _dataset, "npy": _npy}
    tables: list[Table] = []

    def opened(file: File) -> Table | None:
        with explained(file):
            like = tables[-1].layout if tables else None
            return _text(file, like, decimal) if file.kind == "text" else readers[file.kind](file)

    at = 0
    while wave := files[at : 2 * at + 1]:  # ever larger, so that most files have an earlier one to go by
        tables += broken.each(wave, opened)
        at += len(wave)
    return tables
