"""Every file format as one kind of table, read in parts."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from daskmds.errors import InputError, listing
from daskmds.read import text
from daskmds.read.cells import plain, usual_look
from daskmds.read.files import File, keys_in
from daskmds.read.layout import SAMPLE_ROWS, Layout

Column = str | int

_BATCH_CELLS = 2**24
_TYPE_LOOKS = {"timestamp": "stamp", "date": "date", "time": "clock", "boolean": "switch", "null": "nothing"}
_TYPE_LOOKS |= dict.fromkeys(["integer", "floating", "decimal"], "number")


class Cells(dict[int, pa.Array]):
    """Some rows of a file, by column."""

    def __init__(self, columns: Any, unended: bool = False) -> None:
        super().__init__(columns)
        self.unended = unended  # whether the last of them lacks its line end


@dataclass
class Table:
    file: File
    names: list[str]  # the file's own columns, then any that names each row's sheet, then the path's Hive keys
    named: bool = True
    layout: Layout | None = None  # of delimited text
    rows: pa.Table | None = None  # the first of a Parquet file; all, of formats that are read whole
    groups: list[int] = field(default_factory=list)  # rows in each Parquet row group
    units: dict[str, str] = field(default_factory=dict)
    dimensions: list[str] = field(default_factory=list)  # of a NetCDF or Zarr file
    sheets: dict[str, "Table"] = field(default_factory=dict)  # of a workbook: those that are read, as text
    _keys: dict[int, str] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """How many columns are the file's own."""
        return len(self.names) - len(self._keys) - (len(self.sheets) > 1)

    @property
    def first_layout(self) -> Layout | None:
        """Of the text, or of a workbook's first sheet."""
        return next((sheet.layout for sheet in self.sheets.values()), self.layout)

    @property
    def separator(self) -> str:
        return self.layout.separator if self.layout else ""

    def with_keys(self) -> "Table":
        keys = keys_in(self.file.name)
        own = set(map(plain, self.names)) if keys else ()
        keys = {name: value for name, value in keys.items() if plain(name) not in own}
        return replace(self, names=[*self.names, *keys], _keys=dict(enumerate(keys.values(), len(self.names))))

    def sample(self, column: int) -> pa.Array:
        if column in self._keys:
            return pa.repeat(self._keys[column], len(self.sample(0)))
        if self.layout:
            return pa.array([row[column] for row in self.layout.sample], pa.string())
        assert self.rows is not None
        return _simple(self.rows.column(column).slice(0, SAMPLE_ROWS))

    def samples(self, columns: Iterable[int]) -> Cells:
        return Cells({k: self.sample(k) for k in columns})

    def look(self, column: int) -> str:
        """As `cells.look`, for a whole column of any type."""
        if self.layout and column not in self._keys:
            return usual_look(row[column] for row in self.layout.sample)
        cells = self.sample(column)
        if pa.types.is_string(cells.type):
            return usual_look(cell or "" for cell in cells.to_pylist())
        looks = (name for kind, name in _TYPE_LOOKS.items() if getattr(pa.types, f"is_{kind}")(cells.type))
        return next(looks, "other")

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

    def is_glob(self, column: Column) -> bool:
        """A column's own name is none."""
        has_wildcards = isinstance(column, str) and not set(column).isdisjoint("*?[")
        return has_wildcards and plain(column) not in map(plain, self.names)

    def matching(self, glob: str, option: str, among: Collection[int]) -> list[int]:
        """In any letter case. Brackets may also stand for themselves, as around a unit."""
        patterns = plain(glob), plain(glob).replace("[", "[[]")
        found = [k for k in among if any(fnmatchcase(plain(self.names[k]), pattern) for pattern in patterns)]
        if not found:
            raise InputError(
                f"{glob!r} (given as {option}) matches no column of {self.file.name} that it could apply to. "
                f"It has {listing(self.names)}."
            )
        return found

    def listed(self, given: Column | Sequence[Column]) -> list[Column]:
        """Several columns may be given as one text with commas, unless that is a column's name."""
        if isinstance(given, str):
            return [given] if plain(given) in map(plain, self.names) else list(given.split(","))
        return list(given) if isinstance(given, Sequence) else [given]

    def counterpart(self, other: "Table", column: int) -> int:
        """Where a column of another file is in this one."""
        if self.names == other.names or (len(self.names) == len(other.names) and not (self.named and other.named)):
            return column
        return self.find(other.names[column], f"a column of {other.file.name}")

    def where(self, *cells: object) -> str:
        """For messages: the place at which these cells stand."""
        texts = {self.file.name: self} if self.layout else {}
        texts |= {f"sheet {name!r} of {self.file.name}": sheet for name, sheet in self.sheets.items()}
        for name, table in texts.items():
            if table.layout and (line := text.line_of(table.file, table.layout, *map(str, cells))):
                return f"line {line} of {name}"
        return f"a row of {self.file.name}"

    def parts(self) -> list[range | None]:
        """Spans that can be read alone, of bytes or row groups; None is the whole file."""
        if self.groups:
            each = max(1, _BATCH_CELLS // (len(self.names) * max(self.groups) or 1))
            return [range(k, min(k + each, len(self.groups))) for k in range(0, len(self.groups), each)]
        parts = text.spans(self.file, self.layout.encoding) if self.layout else []
        has_breaks = parts[1:] and self.layout and any("\n" in cell for row in self.layout.sample for cell in row)
        return parts if parts and not has_breaks else [None]

    def read(
        self, part: range | None, columns: list[int], coded: Collection[int] = (), open_ended: bool = False
    ) -> Iterator[Cells]:
        """The given columns, a bounded batch at a time. Those that may be `coded` stay a file's dictionaries.

        If they are `open_ended`, a last line without its line end counts even where the last of them is empty.
        """
        own = sorted(set(columns) - self._keys.keys()) or [0]
        for batch, unended in (pair for pair in self._batches(part, own, coded, open_ended) if pair[0]):
            keys = {k: pa.repeat(self._keys[k], batch.num_rows) for k in columns if k in self._keys}
            cells = {k: _simple(column, k in coded) for k, column in zip(own, batch.columns, strict=True)}
            yield Cells(cells | keys, unended)

    def _batches(
        self, part: range | None, columns: list[int], coded: Collection[int], open_ended: bool
    ) -> Iterator[tuple[Any, bool]]:
        if layout := self.layout:
            for block in text.blocks(self.file, layout.encoding, layout.preamble, part, layout.quote):
                yield text.parse(self.file, layout, block, columns, open_ended), text.is_unended(block)
        elif self.groups:
            with self.file.open() as stream:
                source = pyarrow.parquet.ParquetFile(
                    stream, read_dictionary=[self.names[k] for k in coded if k in columns]
                )
                names = [self.names[k] for k in columns]
                size = max(1, min(2**20, _BATCH_CELLS // len(names)))
                for batch in source.iter_batches(size, part and list(part), names, use_threads=False):
                    yield batch, False
        else:
            assert self.rows is not None
            yield self.rows.select(columns), False


def _simple(cells: Any, coded: bool = False) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    cells = cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) and not coded else cells
    return cells.cast(pa.string()) if isinstance(cells, pa.LargeStringArray | pa.StringViewArray) else cells


def cells_of(column: Any) -> pa.Array:
    """Of a column in memory."""
    try:
        cells = column if isinstance(column, pa.Array) else pa.array(column, from_pandas=True)
        if isinstance(getattr(cells.type, "value_type", cells.type), pa.ExtensionType):
            raise pa.ArrowTypeError
    except (pa.ArrowException, OverflowError):  # numbers and words mixed, periods, intervals: as they are written
        cells = pa.array(pd.Series(column).astype("string"))
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return cells.cast(pa.string()) if cells.type == pa.large_string() else cells


def from_frame(file: File, frame: pd.DataFrame, **known: Any) -> Table | None:
    rows = pa.table([cells_of(column) for _, column in frame.items()], names=list(map(str, frame.columns)))
    return Table(file, rows.column_names, rows=rows, **known) if frame.size else None
