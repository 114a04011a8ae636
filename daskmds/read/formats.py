"""Files of each format, opened as tables."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from daskmds.errors import InputError, listing
from daskmds.read.contents import Broken, Facts
from daskmds.read.datasets import dataset_table
from daskmds.read.files import File, explained
from daskmds.read.layout import SAMPLE_ROWS, Layout, encoding_of, layout_of, start_of
from daskmds.read.sheets import workbook_table
from daskmds.read.tables import Table, from_frame

_JSON = re.compile(r'[\s\ufeff]*(\[\s*)?\{\s*"')
_JSON_LINES = re.compile(r"\s*[{[].*[]}]\s*[\r\n]\s*[{[]")


def text_table(file: File, asked: Facts, like: Layout | None = None) -> Table | None:
    text, encoding = start_of(file, asked)
    if _JSON.match(text):  # a URL may not say so
        return _json(file, asked)
    layout = layout_of(file, text, encoding, asked, like)
    if layout is None:
        return None
    units = {name: unit.strip(" []()") for name, unit in zip(layout.names, layout.units, strict=True) if unit.strip()}
    return Table(file, layout.names, layout.header is not None, layout, units=units)


def _parquet(file: File, _: Facts) -> Table | None:
    with file.open() as stream:
        source = pyarrow.parquet.ParquetFile(stream)
        # pandas saves its row numbers too; they are no data.
        names = [f.name for f in source.schema_arrow if not (f.name.startswith("__") and pa.types.is_integer(f.type))]
        first = next(source.iter_batches(SAMPLE_ROWS, columns=names, use_threads=False), None)
        groups = [source.metadata.row_group(k).num_rows for k in range(source.num_row_groups)]
    return None if first is None else Table(file, names, rows=pa.table(first), groups=groups)


def _npy(file: File, _: Facts) -> Table | None:
    with file.open() as stream:
        array = np.load(io.BytesIO(stream.read()), allow_pickle=False)
    return from_frame(file, pd.DataFrame(array), named=array.dtype.names is not None)


def _lists(document: Any, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    """The lists of records in an envelope."""
    if isinstance(document, list) and document and isinstance(document[0], dict | list):
        yield path, document
    for key, value in document.items() if isinstance(document, dict) else ():
        yield from _lists(value, f"{path}.{key}".lstrip("."))


def _json(file: File, asked: Facts) -> Table | None:
    with file.open() as stream:
        content = stream.read()
    encoding = asked.get("encoding") or encoding_of(file, content)
    text = content.decode(encoding).lstrip("\ufeff")
    if not text.strip():
        return None
    is_named_lines = re.search(r"\.(jsonl|ndjson)\b", file.name.rpartition("/")[2].lower()) and text.lstrip()[0] == "{"
    if is_named_lines or _JSON_LINES.match(text):
        *lines, last = re.split("[\r\n]", text)
        lines += [last] if last.rstrip().endswith(("}", "]")) else []  # or it is half written
        text = f"[{','.join(filter(str.strip, lines))}]"
    document = json.loads(text)
    lists = dict(_lists(document))
    if len(lists) > 1 and not (lists := {name: rows for name, rows in lists.items() if name in asked.get("sheet", ())}):
        names = list(dict(_lists(document)))
        raise InputError(f"{file.name} has several lists of JSON records: {listing(names)}. Choose one with sheet.")
    if not lists and document:
        raise InputError(f'{file.name} holds no list of JSON records, as in [{{"time": ..., "power": ...}}, ...].')
    rows = [row for own in lists.values() for row in own]
    if rows and not all(isinstance(row, type(rows[0])) for row in rows):
        raise InputError(f"Not all of the list in {file.name} is JSON records. Mend it.")
    named = bool(rows) and isinstance(rows[0], dict)
    is_nested = named and any(isinstance(value, dict) for value in rows[0].values())
    return from_frame(file, pd.json_normalize(rows) if is_nested else pd.DataFrame(rows, dtype=object), named=named)


def _workbook(file: File, asked: Facts) -> Table | None:
    return workbook_table(file, asked, text_table)


_OPENERS = {"parquet": _parquet, "npy": _npy, "json": _json, "sheet": _workbook}
_OPENERS |= dict.fromkeys(["netcdf", "zarr"], lambda file, _: dataset_table(file))


def open_tables(files: list[File], asked: Facts, broken: Broken) -> list[Table]:
    """The tables in these files. A file with no rows is passed over."""
    tables: list[Table] = []

    def opened(file: File) -> Table | None:
        with explained(file):
            like = tables[-1].layout if tables else None
            table = text_table(file, asked, like) if file.kind == "text" else _OPENERS[file.kind](file, asked)
        return table and table.with_keys()

    at = 0
    while wave := files[at : 2 * at + 1]:  # ever larger, so that most files have an earlier one to go by
        tables += broken.each(wave, opened)
        at += len(wave)
    return tables
