"""Text with one basket a line. Its lines differ in length, so it is no table."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from daskmds.errors import InputError
from daskmds.read import text
from daskmds.read.contents import Facts
from daskmds.read.files import File, explained
from daskmds.read.layout import reader, start_of
from daskmds.read.tables import Cells


@dataclass
class Baskets:
    file: File
    encoding: str
    separator: str
    quote: str
    above: str  # byte-order mark and header
    sample: list[list[str]]

    def _rows(self, lines: str) -> list[list[str]]:
        try:
            rows = reader(io.StringIO(lines, newline=""), self.separator, self.quote)
            return [row for row in rows if "".join(row).strip()]
        except csv.Error as error:
            raise InputError(f"{self.file.name} cannot be read as baskets: {error}. Is a quote left open?") from None

    def parts(self) -> list[range | None]:
        return text.spans(self.file, self.encoding)

    def read(self, part: range | None) -> Iterator[Cells]:
        for block in text.blocks(self.file, self.encoding, self.above, part):
            with explained(self.file):
                rows = self._rows(block.decode())
            if rows:
                yield Cells({0: pa.array(rows, pa.list_(pa.string()))}, text.is_unended(block))


def _lines_above(lines: list[str]) -> int:
    """A title that an empty line sets apart, a hint for Excel, and a header that numbers the places."""
    bare = [line.strip("\ufeff\r\n\t ,;|") for line in lines]
    count = bare.index("") + 1 if "" in bare[:6] else 0
    rest = "\n".join(bare[count:])
    if any(" " not in line or re.split(r"[\t,;|]", line)[0] in rest for line in bare[: count - 1]) or not count:
        count = 0
    header = r'sep=.?|(?:"?(?:item|product)[ _]?\d+"?[,;|\s]*){2,}'
    while count < len(bare) and re.fullmatch(header, bare[count], re.IGNORECASE):
        count += 1
    return count


def open_baskets(file: File, asked: Facts) -> Baskets | None:
    head, encoding = start_of(file, asked)
    lines = head.splitlines(keepends=True)[:200]
    unquoted = [re.sub('".*?"', "", line) for line in lines]
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in unquoted))
    if separator not in head and re.fullmatch(r"[\d\s\ufeff]*", head):
        separator = " "
    count = _lines_above(lines) if asked.get("header") is None else asked["header"] + (asked["header"] is not False)
    above = "".join(lines[:count]) or "\ufeff" * head.startswith("\ufeff")
    baskets = Baskets(file, encoding, asked.get("separator", separator), asked.get("quote", '"'), above, [])
    baskets.sample = [[cell.strip() for cell in row] for row in baskets._rows("".join(lines)[len(above) :])]
    return baskets if baskets.sample else None
