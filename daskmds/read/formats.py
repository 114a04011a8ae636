"""Files of each format, opened as tables."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from daskmds.read import json_records
from daskmds.read.contents import Broken, Facts
from daskmds.read.datasets import dataset_table
from daskmds.read.files import File, explained
from daskmds.read.layout import SAMPLE_ROWS, Layout, layout_of, start_of
from daskmds.read.sheets import workbook_table
from daskmds.read.tables import Table, from_frame


def text_table(file: File, asked: Facts, like: Layout | None = None) -> Table | None:
    text, encoding = start_of(file, asked)
    if json_records.START.match(text):  # a URL may not say so
        return json_records.json_table(file, asked)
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


def _workbook(file: File, asked: Facts) -> Table | None:
    return workbook_table(file, asked, text_table)


_OPENERS = {"parquet": _parquet, "npy": _npy, "json": json_records.json_table, "sheet": _workbook}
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
