"""Workbooks. A sheet is read as its text would be, since titles and footers stand in both."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from daskmds.errors import InputError, listing
from daskmds.read.cells import TIMES, plain
from daskmds.read.contents import Facts
from daskmds.read.files import File
from daskmds.read.tables import Table


@dataclass
class _Held:
    """Bytes in memory, opened as a file is."""

    content: bytes

    def open(self, *_: Any) -> io.BytesIO:
        return io.BytesIO(self.content)


def _named(file: File, names: list[str], sheet: str | int) -> str:
    """A sheet by its name in any case, or else by position from 0."""
    for name in (name for name in names if isinstance(sheet, str) and plain(name) == plain(sheet)):
        return name
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise InputError(f"{file.name} has no sheet {sheet!r}. It has {listing(names)}.")


def _texts(file: File, chosen: list[str | int]) -> dict[str, str]:
    from python_calamine import CalamineError

    try:
        with file.open() as stream, pd.ExcelFile(stream, engine="calamine") as book:
            names = [_named(file, book.sheet_names, sheet) for sheet in chosen] or book.sheet_names
            sheets = pd.read_excel(book, names, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise ValueError(error) from None
    texts = {name: sheet.to_csv(index=False, header=False) for name, sheet in sheets.items() if len(sheet) > 1}
    return {name: text.replace('"1 day, 0:00:00"', "24:00") for name, text in texts.items()}


def _header(table: Table) -> list[str]:
    return list(map(plain, table.names))


def workbook_table(file: File, asked: Facts, text_table: Callable[[File, Facts], Table | None]) -> Table | None:
    """The chosen sheets; or the first with a table, and those with its header."""

    def table_in(text: str) -> Any:
        held = File(_Held(text.encode()), "sheet.csv", file.name, 0, file.version)
        return text_table(held, asked | {"encoding": "utf-8", "separator": ",", "quote": '"'})

    texts = _texts(file, asked.get("sheet", []))
    tables = {name: table for name, text in texts.items() if (table := table_in(text))}
    headers = [_header(table) for table in tables.values() if len(table.layout.sample) > 2]  # the others are notes
    tables = {name: table for name, table in tables.items() if _header(table) in headers or not headers}
    if not tables:
        return None
    (first_name, first), *later = tables.items()
    alike = [name for name, table in later if table.named and _header(table) == _header(first)]
    for name, table in later:
        if name not in alike and ("sheet" in asked or any(table.look(k) in TIMES for k in range(table.width))):
            raise InputError(
                f"The sheets {first_name!r} and {name!r} of {file.name} hold tables with different columns. "
                f"Choose one with sheet; it has {listing(tables)}."
            )
    parts, names = [], first.names + ["sheet"] * bool(alike)
    for name in first_name, *alike:
        batches = tables[name].read(None, list(range(first.width)))
        parts += [
            pa.table([*cells.values(), *[pa.repeat(name, len(cells[0]))] * bool(alike)], names) for cells in batches
        ]
    read = {name: tables[name] for name in (first_name, *alike)}
    return (
        Table(file, names, first.named, rows=pa.concat_tables(parts), units=first.units, sheets=read) if parts else None
    )
