"""Delimited text: where the table is in a file, and its rows as Arrow strings."""

import codecs
import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes
from fsspec.utils import read_block

from daskmds.errors import InputError
from daskmds.read.cells import TIMES, is_time_name, look, usual_look
from daskmds.read.files import File

LONGEST_LINE = 2**22  # bytes
MOST_COLUMNS = 120_000
_BLOCK, _PART_BYTES = 2**23, 2**25
_SAMPLE_ROWS = 200


class Layout(NamedTuple):
    encoding: str
    separator: str
    quote: str
    names: list[str]  # positions, as text, if there is no header
    named: bool
    preamble: bytes  # everything above the first row of data, as UTF-8
    sample: list[list[str]]
    padded: bool = False  # columns lined up with runs of spaces


def _head_of(file: File, size: int = 2**16) -> bytes:
    """At least the first few lines, all whole."""
    with file.open() as stream:
        head = stream.read(size)
        while len(head) >= size and head.count(b"\n") + head.count(b"\r") < 12:
            if size > 3 * LONGEST_LINE:
                if b"\n" in head[:LONGEST_LINE]:
                    break
                raise InputError(f"{file.name} has a line of over {LONGEST_LINE:,} bytes. Is it delimited text?")
            head += stream.read(size)
            size *= 2
    return head if len(head) < size else head[: max(head.rfind(b"\n"), head.rfind(b"\r"))]


def decoded(file: File, head: bytes) -> tuple[str, str]:
    """The text, with any byte-order mark, and its encoding."""
    if head.isascii() and b"\0" not in head:
        return head.decode(), "utf-8"
    match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{file.name} is not text in UTF-8, UTF-16 or Windows-1252. Is it rightly named?")
    return head.decode(match.encoding), codecs.lookup(match.encoding).name


def start_of(file: File) -> tuple[str, str]:
    """The first lines of a file, and its encoding."""
    text, encoding = decoded(file, _head_of(file))
    if re.match(r"[\s\ufeff]*<(\?xml|!doctype|html)", text, re.IGNORECASE):
        raise InputError(f"{file.name} is a web page or XML, not a table. Did a download fail?")
    return text, encoding


@cache
def _duckdb() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def _dialect(lines: list[str]) -> tuple[str, str]:
    """Judged on lines from the middle, away from titles and footers."""
    lines = lines[len(lines) // 2 : len(lines) - min(3, len(lines) // 4)][:40]
    if len(lines[0]) > 20_000:  # the sniffer takes minutes over so many columns
        return max(",;\t| ", key=lines[0].count), '"'
    # With decimal commas, a comma splits every line evenly too.
    rival = next((mark for mark in "\t;" if all(mark in re.sub('".*?"', "", line) for line in lines)), None)
    with tempfile.TemporaryDirectory() as folder, _duckdb().cursor() as cursor:
        path = Path(folder, "sample.csv")
        path.write_text("\n".join(line.rstrip("\r\n") for line in lines), encoding="utf-8")
        query = "from sniff_csv(?, all_varchar=true, header=false, ignore_errors=true) select Delimiter, Quote, Columns"
        separator, quote, columns = cursor.execute(query, [str(path)]).fetchone()
    separator = rival or separator
    if len(columns) == 1 and not rival:
        cells = [line.split() for line in lines]
        spaced = len({len(row) for row in cells}) == 1 and len(cells[0]) > 1 and look(lines[0]) == "text"
        separator = " " if spaced or _stamp_then_number(cells) else ","
    return separator, "'" if quote == "'" and all("'" in line for line in lines) else '"'


def _stamp_then_number(rows: list[list[str]]) -> bool:
    return all(len(row) > 1 and look(row[0]) in TIMES and look(row[-1]) in ("number", "nothing") for row in rows)


def _first_data_row(rows: list[list[str]], width: int) -> int | None:
    """The first row that looks as the later ones do; None if they are all words, as a header is."""
    body = [row for row in rows[len(rows) // 2 :] if len(row) >= width][:30]
    looks = {k: usual_look(row[k] for row in body) for k in range(min(width, 50))}
    times = {k: kind for k, kind in looks.items() if kind in TIMES}
    values = {k: kind for k, kind in looks.items() if kind in ("number", "switch")}
    if not times and not values:
        return None
    for index, row in enumerate(rows):
        found = [look(cell) for cell in row[:50]] + ["nothing"] * width
        if times:
            fits = all(found[k] in TIMES for k in times)
        else:
            fits = all(found[k] in (kind, "nothing") for k, kind in values.items()) and len(row) >= width
        if fits:
            return index
    return None


def _header(rows: list[list[str]], width: int) -> int:
    """Of titles, names and units, the row that holds the names."""

    def merit(index: int) -> tuple[int, bool, int]:
        return min(width, sum(bool(cell.strip()) for cell in rows[index])), any(map(is_time_name, rows[index])), index

    return max(range(len(rows)), key=merit)


def _marks(line: str) -> int:
    return sum(map(line.count, ",;|\t"))


def layout_of(file: File, like: Layout | None = None, comma_is_decimal: bool = False) -> Layout | None:
    """Find the table in a file; None if the file is blank. A file that begins as `like` does is taken to be so."""
    text, encoding = start_of(file)
    if like and like.encoding == encoding and text.startswith(above := like.preamble.decode()):
        row = next(csv.reader(text[len(above) :].lstrip().splitlines()[:1], delimiter=like.separator), [])
        if list(map(look, row[:50])) == list(map(look, like.sample[0][:50])) and len(row) == len(like.names):
            return like
    everything = list(io.StringIO(text, newline=""))
    numbers = [k for k, line in enumerate(everything) if line.strip(" \t\r\n,;|\ufeff")][:_SAMPLE_ROWS]
    lines = [everything[k].lstrip("\ufeff") for k in numbers]
    if len(lines) > 1 and is_unended(lines[-1].encode()) and _marks(lines[-1]) < _marks(lines[-2]):
        del lines[-1]
    if not lines or (len(lines) == 1 and any(map(is_time_name, re.split("[,;|\t]", lines[0])))):
        return None
    separator, quote = _dialect(lines)
    separator = ";" if comma_is_decimal and separator == "," and quote not in lines[-1] else separator
    padded = separator == " " and any("  " in line or line != line.strip(" ") for line in lines)
    try:
        rows = [
            next(
                csv.reader(
                    [line.strip() if padded else line], delimiter=separator, quotechar=quote, skipinitialspace=True
                )
            )
            for line in lines
        ]
    except csv.Error as error:
        raise InputError(f"{file.name} cannot be read as delimited text: {error}.") from None
    width = Counter(len(row) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
    if width > MOST_COLUMNS:
        raise InputError(f"{file.name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Use a long table.")
    first = _first_data_row(rows, width)
    if first is None:
        filled = [min(width, sum(map(bool, row))) for row in rows]
        first = 1 + filled.index(max(filled))
    header = rows[_header(rows[:first], width)] if first else []
    named = len(header) >= width - (not any(row[-1].strip() for row in rows[first:])) and bool(header)
    if named:
        width = max(width, max(k + 1 for k, cell in enumerate(header) if cell.strip() or not k))
    names = [cell.strip() for cell in (header + [""] * width)[:width]] if named else [str(k) for k in range(width)]
    sample = [(row + [""] * width)[:width] for row in rows[first:]]
    above = "".join(everything[: numbers[first]] if sample else everything)
    above = above or ("\ufeff" if text.startswith("\ufeff") else "")
    layout, last = Layout(encoding, separator, quote, names, named, above.encode(), sample, padded), lines[-1].encode()
    if sample[1:] and is_unended(last) and _stops_short(layout, last, width - 1):
        del sample[-1]
    return layout if sample else None


def spans(file: File, encoding: str) -> list[range | None]:
    """Spans of bytes that can be read alone; None is the whole file."""
    if encoding == "utf-8" and not file.compression and file.size > _PART_BYTES:
        return [range(k, min(k + _PART_BYTES, file.size)) for k in range(0, file.size, _PART_BYTES)]
    return [None]


def as_text(file: File, block: bytes) -> str:
    return decoded(file, block)[0] if block else ""


def is_unended(block: bytes) -> bool:
    """Whether the last line lacks its end, and so may be half written."""
    return bool(block) and not block.endswith((b"\n", b"\r"))


def _end_of_lines(block: bytes) -> int:
    return max(block.rfind(b"\n"), block.rfind(b"\r", -(2**16))) + 1


def blocks(file: File, encoding: str, skip: int, span: range | None = None) -> Iterator[bytes]:
    """Whole lines as UTF-8, from byte `skip` on, or those that begin in a span of a plain file."""
    with file.open() as stream:
        if span is not None:
            block = read_block(stream, span.start, len(span), b"\n")[0 if span.start else skip :]
            end = _end_of_lines(block)
            yield from (block[:end], block[end:])
            return
        if encoding != "utf-8":
            stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
        stream.read(skip)
        rest = b""
        size = (
            _BLOCK if file.compression or not file.size else min(_BLOCK, file.size)
        )  # a larger buffer costs page faults
        while more := stream.read(size):
            block = rest + more
            end = _end_of_lines(block)
            rest = block[end:]
            if len(rest) > LONGEST_LINE:
                raise InputError(f"{file.name} has a line of over {LONGEST_LINE:,} bytes. Is it delimited text?")
            yield block[:end]
        yield rest


def line_of(file: File, layout: Layout, *cells: str) -> str:
    """Say where these cells first stand together."""
    number = 0
    for block in blocks(file, layout.encoding, 0):
        for line in block.splitlines():
            number += 1
            if all(cell.encode() in line for cell in cells):
                return f"line {number} of {file.name}"
    return file.name


def _stops_short(layout: Layout, line: bytes, column: int) -> bool:
    """Whether a line ends before this column, or in it before the cell is one of its times."""
    cells = line.split(layout.separator.encode())
    usual = look(layout.sample[0][column])
    if len(cells) == column + 1 and usual in TIMES:
        cell = cells[column].decode(errors="replace").strip(layout.quote)
        is_midnight = look(cell) == "date" and pd.notna(pd.to_datetime(cell, errors="coerce", format="mixed"))
        return look(cell) != usual and not is_midnight
    return len(cells) <= column


def parse(file: File, layout: Layout, block: bytes, columns: list[int], types: dict[int, Any]) -> pa.Table | None:
    """The given columns of some lines: of these types if every cell fits, which is the fast way; or else as strings."""
    if layout.padded:
        block = re.sub(rb"(?m)^ +| +(?=\r?$)| +(?= )", b"", block)
    if not block or block.isspace() or (is_unended(block) and _stops_short(layout, block, max(columns))):
        return None
    names, wanted = list(map(str, range(len(layout.names)))), list(map(str, columns))

    def read(kinds: dict[int, Any]) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=max(2**20, 64 * len(names))),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, quote_char=layout.quote, newlines_in_values=not kinds),
            pyarrow.csv.ConvertOptions(
                column_types={str(k): kinds.get(k, pa.string()) for k in columns},
                include_columns=wanted,
                null_values=[""],
            ),
        )

    if types:
        with suppress(pa.ArrowInvalid):
            table = read(types)
            if not all(
                column.null_count or column.type == pa.string() for column in table.columns
            ):  # or it may have rows of separators alone
                return table
    mark = layout.separator.encode()
    if block.startswith(mark) or b"\n" + mark in block:
        block = re.sub(rb"(?m)^[ " + re.escape(mark) + rb"]+\r?$", b"", block)
    try:
        return read({})
    except pa.ArrowInvalid:  # rows of uneven length, which Arrow cannot pad
        rows = list(_even_rows(file, layout, block))
        return pa.table([pa.array([row[k] for row in rows], pa.string()) for k in columns], names=wanted)


def _even_rows(file: File, layout: Layout, block: bytes) -> Iterator[list[str]]:
    width = len(layout.names)
    lines = io.StringIO(as_text(file, block), newline="")
    try:
        for row in csv.reader(lines, delimiter=layout.separator, quotechar=layout.quote, skipinitialspace=True):
            if not "".join(row).strip() or row[0].startswith("#"):
                continue
            if "".join(row[width:]).strip():
                raise InputError(
                    f"There are {len(row)} cells on {line_of(file, layout, *row)}, but the table has {width} "
                    f"columns. Quote any cell that holds a {layout.separator!r}."
                )
            yield row + [""] * (width - len(row))
    except csv.Error as error:
        raise InputError(f"{file.name} cannot be read as delimited text: {error}. Is a quote left open?") from None
