"""The rows of delimited text, as Arrow strings."""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from fsspec.utils import read_block

from daskmds.errors import InputError
from daskmds.read.files import File
from daskmds.read.layout import ASCII, LONGEST_LINE, Layout, encoding_of, reader, stops_short, too_long
from daskmds.read.numbers import has_blanks

_BLOCK, _PART_BYTES = 2**22, 2**25
_MOST_BREAKS = 100  # in one cell, where a block ends


def spans(file: File, encoding: str) -> list[range | None]:
    """Spans of bytes that can be read alone; None is the whole file."""
    if encoding not in (ASCII, "utf-8") or file.is_packed or file.size <= _PART_BYTES // 4:
        return [None]
    length = -(-file.size // (2 * -(-file.size // (2 * _PART_BYTES))))  # an even number of them, to keep two cores busy
    return [range(k, min(k + length, file.size)) for k in range(0, file.size, length)]


def is_unended(block: bytes) -> bool:
    """Whether the last line lacks its end, and so may be half written."""
    return bool(block) and not block.endswith((b"\n", b"\r"))


def _end_of_rows(block: bytes, quote: bytes) -> int:
    """After the last line end that is not within quotes."""
    end = at = max(block.rfind(b"\n"), block.rfind(b"\r", -(2**16))) + 1
    quotes = block.count(quote, 0, end) if quote and quote in block else 0
    for _ in range(_MOST_BREAKS):
        if not quotes % 2:
            return at
        before = block.rfind(b"\n", 0, max(at - 1, 0)) + 1
        quotes, at = quotes - block.count(quote, before, at), before
    return end


def _chunks(file: File, encoding: str, skip: int, span: range | None) -> Iterator[bytes]:
    with file.open() as stream:
        if span is not None:
            for at in span[::_BLOCK]:
                chunk = read_block(stream, at, min(_BLOCK, span.stop - at), b"\n")
                yield chunk if at else chunk[skip:]
            return
        if encoding not in (ASCII, "utf-8"):
            stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
        stream.read(skip)
        size = _BLOCK if file.is_packed or not file.size else min(_BLOCK, file.size)  # more costs page faults
        yield from iter(lambda: stream.read(size), b"")


def _cut(file: File, chunks: Iterator[bytes], quote: bytes) -> Iterator[bytes]:
    """At the ends of rows. A last line without its end comes by itself."""
    rest = b""
    for chunk, following in pairwise(chain(chunks, [b""])):
        block = rest + chunk
        end = _end_of_rows(block, quote if following or block.endswith(quote) else b"")
        if len(rest := block[end:]) > LONGEST_LINE:
            raise too_long(file)
        yield block[:end]
    yield rest


def blocks(file: File, encoding: str, above: str, span: range | None = None, quote: str = "") -> Iterator[bytes]:
    """Whole rows as UTF-8: those below some text, or those that begin in a span of a plain file."""
    own = encoding
    for block in _cut(file, _chunks(file, encoding, len(above.encode()), span), quote.encode()):
        if encoding == ASCII and not block.isascii():
            if own == ASCII:  # the first other character settles it
                at = int(np.argmax(np.frombuffer(block, np.uint8) > 127))
                own = encoding_of(file, block[at : block.find(b"\n", at + 2**12) + 1 or None])
            block = block if own == "utf-8" else block.decode(own).encode()
        yield block


def line_of(file: File, layout: Layout, *cells: str) -> int | None:
    """The line, from 1, on which these cells first stand together below the header."""
    number = len(layout.preamble.encode().lstrip(codecs.BOM_UTF8).splitlines())
    for block in blocks(file, layout.encoding, layout.preamble):
        for line in block.splitlines():
            number += 1
            if all(cell.encode() in line for cell in cells):
                return number
    return None


def _split(file: File, layout: Layout, text: str, strict: bool = False) -> Iterator[list[str]]:
    try:
        yield from reader(io.StringIO(text, newline=""), layout.separator, layout.quote, strict=strict)
    except csv.Error as error:
        raise InputError(
            f"A quote in {file.name} is left open ({error}). Close it; or if no cell is quoted, set quote to ''."
        ) from None


def _evened(file: File, layout: Layout, line: str) -> list[str] | None:
    """A row with too few cells, or with too many that are empty; None if it is blank or a comment."""
    row, width = next(_split(file, layout, line), []), len(layout.names)
    if not "".join(row).strip() or row[0].startswith("#"):
        return None
    if "".join(row[width:]).strip():
        place = f"line {number}" if (number := line_of(file, layout, *row)) else "a row"
        raise InputError(
            f"There are {len(row)} cells on {place} of {file.name}, but the table has {width} columns. "
            f"Quote any cell that holds a {layout.separator!r}."
        )
    return row + [""] * (width - len(row))


def parse(file: File, layout: Layout, block: bytes, columns: list[int], open_ended: bool = False) -> pa.Table | None:
    """The given columns of some rows. If they are `open_ended`, the last of them need not hold a time."""
    mark, quote = layout.separator.encode(), layout.quote.encode()
    if layout.padded:
        block = re.sub(rb"(?m)^ +| +(?=\r?$)| +(?= )", b"", block)
    if is_unended(block):
        row = next(_split(file, layout, block.decode(errors="replace")), [])
        usual = "" if open_ended else layout.sample[0][max(columns)]
        block = b"" if stops_short(row, max(columns), usual) else block
    if not block or block.isspace():
        return None
    names, wanted, uneven = list(map(str, range(len(layout.names)))), list(map(str, columns)), list[Any]()

    def set_aside(row: Any) -> str:
        uneven.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=max(len(block), 2**10)),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, quote_char=layout.quote or False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
    )
    # Rows of separators alone are empty. Looking for them in the text costs as much as parsing it.
    if all(any(map(has_blanks, column.chunks)) for column in table.columns):
        if (bare := re.sub(rb"(?m)^[ " + re.escape(mark) + rb"]+\r?$", b"", block)) != block:
            return parse(file, layout, bare, columns, open_ended)
    if (
        quote and quote in block and len(table) + len(uneven) < block.count(b"\n")
    ):  # Arrow lets an open quote swallow rows
        deque(_split(file, layout, block.decode(errors="replace"), strict=not is_unended(block)), 0)
    if uneven:
        evened = {row.number - 1: cells for row in uneven if (cells := _evened(file, layout, row.text))}
        more = pa.table([pa.array([row[k] for row in evened.values()], pa.string()) for k in columns], names=wanted)
        places = np.delete(np.arange(len(table) + len(uneven)), [row.number - 1 for row in uneven])
        table = pa.concat_tables([table, more]).take(np.argsort(np.append(places, list(evened))))
    return table
