"""Where the table is in delimited text: its encoding, its dialect and its header row."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from charset_normalizer import from_bytes

from daskmds.errors import InputError
from daskmds.read.cells import TIMES, is_time_name, look, usual_look
from daskmds.read.contents import Facts
from daskmds.read.files import File
from daskmds.read.units import is_unit

LONGEST_LINE = 2**22  # bytes
MOST_COLUMNS = 120_000
SAMPLE_ROWS = 200
ASCII = "ascii"  # as far as the first lines show
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits counts
_SEPARATORS = "\t;,|"  # likewise: with decimal commas, a comma splits every line evenly too
_JUDGED = 50  # columns
_FEW_CELLS = 8

Rows = list[list[str]]


class Layout(NamedTuple):
    encoding: str
    separator: str
    quote: str  # empty if no cell is quoted
    header: int | None  # its row, from 0
    names: list[str]  # positions, as text, if there is no header
    units: list[str]  # from a row below the header
    preamble: str  # everything above the first row of data
    sample: Rows
    padded: bool  # columns lined up with runs of spaces


def too_long(file: File) -> InputError:
    return InputError(f"{file.name} has a line of over {LONGEST_LINE:,} bytes. Is it delimited text?")


def _head_of(file: File, size: int = 2**16) -> bytes:
    """At least the first few lines, all whole."""
    with file.open() as stream:
        head = stream.read(size)
        while len(head) >= size and head.count(b"\n") + head.count(b"\r") < 12:
            if size > 3 * LONGEST_LINE:
                if b"\n" in head[:LONGEST_LINE]:
                    break
                raise too_long(file)
            head += stream.read(size)
            size *= 2
    if len(head) < size:
        return head
    end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
    return head[: end + end % 2] if b"\0" in head else head[:end]  # UTF-16 comes in pairs of bytes


def encoding_of(file: File, lines: bytes) -> str:
    if lines.isascii() and b"\0" not in lines:
        return ASCII
    matches = [match for match in from_bytes(lines, cp_isolation=_ENCODINGS, threshold=10) if "\0" not in str(match)]
    for encoding in (one for one in _ENCODINGS for match in matches if one in match.could_be_from_charset):
        return encoding.replace("_", "-")
    raise InputError(f"{file.name} is not text in UTF-8, UTF-16 or Windows-1252. If it is text, give its encoding.")


def start_of(file: File, asked: Facts) -> tuple[str, str]:
    """The first lines of a file, and its encoding."""
    head = _head_of(file)
    encoding = asked.get("encoding") or encoding_of(file, head)
    text = head.decode(encoding)
    if re.match(r"[\s\ufeff]*<(\?xml|!doctype|html)", text, re.IGNORECASE):
        raise InputError(f"{file.name} is a web page or XML, not a table. Did a download fail?")
    return text, encoding


def _dialect(text: str, asked: Facts) -> tuple[str, str]:
    """The separator and the quote, judged on the later lines so that titles have no say."""
    lines = [line for line in re.sub(r'(?<!\w)"[^"]*"', "x", text).splitlines() if line.strip(" \t,;|")][:SAMPLE_ROWS]
    lines = lines[len(lines) // 2 :][:20]
    is_single = all(re.search(r"(^|[\t;,|])'[^\t;,|]*'($|[\t;,|])", line[:1000]) for line in lines)
    quote = asked.get("quote", "'" if lines and is_single else '"')
    marks = [mark for mark in _SEPARATORS if 2 * sum(mark in line for line in lines) > len(lines)]
    if "separator" in asked:
        return asked["separator"], quote
    if not marks:  # one column, unless spaces set numbers apart
        rows = [row for line in lines if len(row := line.split()) > 1 and look(line) not in ("number", *TIMES[1:])]
        spaced = sum(look(row[-1]) in ("number", "switch", "nothing") for row in rows)
        return " " if 2 * spaced > len(lines) else ",", quote
    if marks == [","] and asked.get("decimal") == "," and all(look(line) == "number" for line in lines):
        return ";", quote
    sniffer = csv.Sniffer()
    sniffer.preferred = marks
    with suppress(csv.Error):  # lines of uneven length
        marks = [
            sniffer.sniff(
                re.sub("['\"]", "", "\n".join(line for line in lines if marks[0] in line)), "".join(marks)
            ).delimiter
        ]
    return marks[0], quote


def reader(lines: Any, separator: str, quote: str, **options: Any) -> Any:
    options |= {"quotechar": quote} if quote else {"quoting": csv.QUOTE_NONE}
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **options)


class _Row(NamedTuple):
    number: int  # from 0, counting empty ones
    start: int  # in the text
    cells: list[str]


def _rows(text: str, separator: str, quote: str, most: int) -> list[_Row]:
    """The first rows that are not empty."""
    stream, rows, start = io.StringIO(text, newline=""), list[_Row](), int(text.startswith("\ufeff"))
    stream.seek(start)
    lines = (line.strip(" \r\n") + "\n" if separator == " " else line for line in iter(stream.readline, ""))
    for number, cells in enumerate(reader(lines, separator, quote)):
        if "".join(cells).strip():
            rows.append(_Row(number, start, cells))
        if len(rows) == most:
            break
        start = stream.tell()
    return rows


class _Shape:
    """What the rows of data look like, by the later ones."""

    def __init__(self, rows: Rows) -> None:
        later = rows[len(rows) // 2 :]
        counts = Counter(map(len, later))
        self.width = max(counts, key=lambda width: (counts[width], width))
        body = [row for row in later if len(row) >= self.width][:30]
        looks = {k: usual_look(row[k] for row in body) for k in range(min(self.width, _JUDGED))}
        self.filled = [k for k, kind in looks.items() if kind != "nothing"]
        self.times = [k for k, kind in looks.items() if kind in TIMES]
        self.values = {k: kind for k, kind in looks.items() if kind in ("number", "switch")}

    def is_timed(self, row: list[str]) -> bool:
        return any(k < len(row) and look(row[k]) in TIMES for k in self.times)

    def fits(self, row: list[str]) -> bool:
        """Whether a row is data beyond doubt."""
        looks = [look(cell) for cell in row[:_JUDGED]] + ["nothing"] * _JUDGED
        if self.times:
            return self.is_timed(row) and (not self.values or any(looks[k] == kind for k, kind in self.values.items()))
        return len(row) >= self.width and all(looks[k] in (kind, "nothing") for k, kind in self.values.items())

    def is_units(self, row: list[str]) -> bool:
        is_dated = any(re.search("(?i)time|date|zeit|datum", row[k]) for k in self.times if k < len(row))
        units = [is_unit(row[k]) for k in self.values if k < len(row) and row[k].strip()]
        return any(units) and not is_dated and (bool(self.times) or all(units))

    def is_answers(self, row: list[str]) -> bool:
        """Whether most of a row without a clock is yes or no, as no header is."""
        answers = sum(kind == look(row[k]) == "switch" for k, kind in self.values.items() if k < len(row))
        return not self.times and 2 * answers > len(self.values)

    def merit(self, row: list[str]) -> tuple[int, int, bool, bool]:
        """As a header: without a clock it is least like data; it names most columns, and the clock; it is no units."""
        names = {k: row[k].strip() for k in self.filled if row[k].strip()}
        unlike = set() if self.times else {name for k, name in names.items() if look(name) != self.values.get(k)}
        is_clock_named = any(is_time_name(name) for k, name in names.items() if k in self.times or not self.times)
        return len(unlike), len(names.keys() - self.times), is_clock_named, not self.is_units(row)


def _header(rows: Rows, shape: _Shape) -> int | None:
    """Of the rows above the data, the best header; of equals the last."""
    if shape.times or shape.values:
        above = [k for k, row in enumerate(takewhile(lambda row: not shape.fits(row), rows)) if not shape.is_timed(row)]
    else:  # all are words, so it is the first that fills its cells
        above = [max(range(len(rows)), key=lambda k: min(shape.width, sum(map(bool, rows[k]))))]
    wide = [k for k in above if len(rows[k]) > max(shape.filled, default=0)]
    return max(
        (k for k in wide if not shape.is_answers(rows[k])), key=lambda k: (shape.merit(rows[k]), k), default=None
    )


def _refuse_short_header(file: File, rows: Rows, shape: _Shape) -> None:
    *_, row = [], *takewhile(lambda row: not shape.is_timed(row), rows if shape.times else ())
    if len(row) > 1 and all(look(cell) == "text" for cell in row) and any(map(is_time_name, row)):
        raise InputError(
            f"The header of {file.name} has {len(row)} names, but its rows have {shape.width} cells. Quote any "
            "number with a decimal comma; or if that row is no header, set header to False."
        )


def _signature(row: list[str]) -> list[str]:
    return [look(cell) for cell in row[:_JUDGED]]


def _as(like: Layout, text: str, encoding: str) -> Layout | None:
    """A file that begins as another does has its layout, and a few rows are sample enough."""
    if encoding != like.encoding and ASCII not in (encoding, like.encoding):
        return None
    if text.startswith(like.preamble):
        most = max(1, _FEW_CELLS // len(like.names))
        rest = text[len(like.preamble) :][: most * (100 + 30 * len(like.names))]
        rows = [row.cells for row in _rows(rest, like.separator, like.quote, most + 1)]
        if not (text.endswith(rest) and rest.endswith(("\n", "\r"))):  # the last is cut
            rows = rows[:-1]
        if (
            rows
            and all(len(row) == len(like.names) for row in rows)
            and _signature(rows[0]) == _signature(like.sample[0])
        ):
            return like._replace(encoding=encoding, sample=rows)
    return None


def stops_short(row: list[str], column: int, usual: str) -> bool:
    """Whether a line ends before this column, or in it before the cell is one of its times."""
    if len(row) == column + 1 and look(usual) in TIMES:
        return len(row[column]) < len(usual) - 1 and (look(row[column]) != "date" or len(row[column]) < 10)
    return len(row) <= column


def layout_of(file: File, text: str, encoding: str, asked: Facts, like: Layout | None = None) -> Layout | None:
    """Find the table in a file's first lines; None if they hold no row of it."""
    try:
        if like and (same := _as(like, text, encoding)):
            return same
        separator, quote = _dialect(text, asked)
        if separator == quote:
            raise InputError(f"{quote!r} cannot be both the separator and the quote of {file.name}.")
        rows = _rows(text, separator, quote, SAMPLE_ROWS + (asked.get("header") or 0))
    except csv.Error as error:
        raise InputError(f"{file.name} cannot be read as delimited text: {error}. Is a quote left open?") from None
    if rows[1:] and not text.endswith(("\n", "\r")):
        usual = rows[-2].cells
        rows = rows[:-1] if stops_short(rows[-1].cells, len(usual) - 1, usual[-1]) else rows
    given = asked.get("header")
    if given is not None and given is not False:
        rows = [row for row in rows if row.number >= given]
        if not rows or rows[0].number != given:
            raise InputError(f"header={given} is an empty row of {file.name}. Rows count from 0, empty ones too.")
    cells = [row.cells for row in rows]
    if not rows or (len(rows) == 1 and given is not False and any(map(is_time_name, cells[0]))):
        return None
    shape = _Shape(cells)
    if shape.width > MOST_COLUMNS:
        raise InputError(
            f"{file.name} has {shape.width:,} columns, and the limit is {MOST_COLUMNS:,}. Use a long table."
        )
    header = _header(cells, shape) if given is None else None if given is False else 0

    if given is None and header is None:
        _refuse_short_header(file, cells, shape)

    def is_above(row: list[str]) -> bool:
        if shape.times:
            return not shape.is_timed(row) and not any(look(cell) == "number" for cell in row if header is not None)
        return shape.is_units(row) if header is not None else len(row) < shape.width

    first = 0 if header is None else header + 1
    between = list(takewhile(is_above, cells[first:]))
    first, names = first + len(between), [] if header is None else [cell.strip() for cell in cells[header]]
    if first == len(rows):
        return None
    width = max([shape.width, *(k + 1 for k, name in enumerate(names) if name)])

    def padded(row: list[str]) -> list[str]:
        return (row + [""] * width)[:width]

    return Layout(
        encoding,
        separator,
        quote,
        None if header is None else rows[header].number,
        padded(names) if names else [str(k) for k in range(width)],
        padded(next(filter(shape.is_units, between), [])),
        text[: rows[first].start],
        [padded(row) for row in cells[first:]],
        separator == " " and re.search(r"(?m)  |^ | \r?$", text) is not None,
    )
