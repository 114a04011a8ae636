"""Cells to float64, however the numbers are spelt."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskmds.errors import InputError
from daskmds.read import units
from daskmds.read.cells import FALSE, TRUE

Floats = NDArray[np.float64]

_FILLERS = "[\\s'\u2019\xa0\u202f\"*]"
_PARTS = (
    r"^(?P<sign>[-+(]?)[$€£]?(?P<digits>[\d.,]*\d[\d.,]*)(?P<power>(?:[eE][-+]?\d+)?)"
    r"\)?(?P<minus>-?)(?P<unit>[^\d.,]*)$"
)
NUMERIC = r"^(\p{Nd}|[^#A-Za-z].*\p{Nd})"  # other cells are words
_SPELLINGS = {
    ".": r"^(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?$",
    ",": r"^(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?$",
}


class CellError(InputError):
    """A fault in one cell. The reader adds where that is."""

    def __init__(self, cell: object, fault: str, beside: Sequence[str] = ()) -> None:
        super().__init__(cell, fault, beside)
        self.cell, self.fault, self.beside = cell, fault, beside  # those are the cells by which to find its line


class Numbers(NamedTuple):
    values: Floats  # NaN for words and infinities
    mark: str | None = None  # the decimal mark, if it is known or the cells show it
    units: frozenset[str] = frozenset()  # of the cells other than 0; "" for bare ones
    by_comma: Floats | None = None  # the values, where they all read as 1,234 or 1.234 do
    marked: str = ""  # such a cell
    is_doubtful: bool = False  # whether there is a reason not to take the point

    def take(self, places: Any) -> "Numbers":
        by_comma = None if self.by_comma is None else self.by_comma[places]
        return self._replace(values=self.values[places], by_comma=by_comma)


def as_text(cells: pa.Array) -> pa.Array:
    try:
        return cells if pa.types.is_string(cells.type) else cells.cast(pa.string())  # even a needless cast costs
    except pa.ArrowException:
        raise InputError(
            f"A column holds {cells.type}, such as {str(cells[0])[:80]}, which is no number or text."
        ) from None


def distinct(cells: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    """The distinct cells, trimmed, and each cell's place among them: telemetry repeats itself."""
    if pa.types.is_dictionary(cells.type):
        words, places = distinct(
            pa.concat_arrays([as_text(cells.dictionary), pa.array([""][: cells.null_count], pa.string())])
        )
        return words, places[cells.indices.fill_null(len(cells.dictionary)).to_numpy()]
    texts = as_text(cells)
    coded = pc.dictionary_encode(texts.fill_null("") if texts.null_count else texts)
    return pc.utf8_trim_whitespace(coded.dictionary), coded.indices.to_numpy()


def mark_in(cells: Iterable[Any]) -> str | None:
    """The decimal mark of the first of these cells that fits only one."""
    for cell in cells:
        if isinstance(cell, str) and (parts := re.match(_PARTS, re.sub(_FILLERS, "", cell))):
            fits = [mark for mark, spelling in _SPELLINGS.items() if re.match(spelling, parts["digits"])]
            if len(fits) == 1:
                return fits[0]
    return None


def has(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def _finite(values: Floats) -> Floats:
    return np.where(infinite, np.nan, values) if (infinite := np.isinf(values)).any() else values


def has_blanks(cells: pa.Array) -> bool:
    ends = np.frombuffer(cells.buffers()[1] or b"", np.int32)[cells.offset :][: len(cells) + 1]
    return bool((ends[1:] == ends[:-1]).any())


def plain_numbers(cells: pa.Array) -> Floats | None:
    """Cells that are all blank or as a program writes numbers, at a tenth of the cost of other spellings."""
    if has_blanks(cells):
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    try:
        if len(cells) > 1000:  # a cast that fails is slow
            cells[:20].cast(pa.float64())
        return _finite(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def to_numbers(cells: pa.Array, decimal: str | None = None, unit: str | None = None, doubts: bool = False) -> Numbers:
    """Cells with a unit of their own are converted to `unit`. `doubts` is for files where 1.234 is often a thousand."""
    if pa.types.is_nested(cells.type):
        cells = as_text(cells)
    if not pa.types.is_string(cells.type):
        return Numbers(_finite(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)))
    if decimal != "," and (values := plain_numbers(cells)) is not None:
        has_points = not decimal and (np.frombuffer(cells.buffers()[2] or b"", np.uint8) == ord(".")).any()
        pointed = cells.filter(pc.match_substring(cells, "."))[:100].to_pylist() if has_points else []
        if not pointed or (decimal := mark_in(pointed)):
            return Numbers(values, decimal, frozenset([""] if (values > 0).any() or (values < 0).any() else []))
    words, places = distinct(cells)
    return _spelt(words, decimal, unit, doubts).take(places)


def _spelt(words: pa.Array, decimal: str | None, unit: str | None, doubts: bool) -> Numbers:
    bare = pc.replace_substring(pc.replace_substring_regex(words, _FILLERS, ""), "\u2212", "-")
    numeric, others = has(bare, NUMERIC), np.full(len(words), np.nan)
    for k, word in zip(np.flatnonzero(~numeric), bare.filter(~numeric).to_pylist(), strict=True):
        others[k] = 1 if word.lower() in TRUE else 0 if word.lower() in FALSE else np.nan
    if not numeric.any():
        return Numbers(others, decimal)
    words, parts = words.filter(numeric), pc.extract_regex(bare.filter(numeric), _PARTS)
    if parts.null_count:
        raise CellError(words[pc.index(parts.is_null(), True).as_py()], "is not a number")
    sign, digits, power, minus, own_units = parts.flatten()
    fits = {mark: has(digits, _SPELLINGS[mark]) for mark in decimal or ".,"}
    possible = [mark for mark, fit in fits.items() if fit.all()]
    if not possible:
        mark = f", with the decimal mark {decimal!r}" if decimal else ""
        odd = words[np.argmin(max(fits.values(), key=np.count_nonzero))]
        raise CellError(odd, f"is not spelt as the other numbers are{mark}. Mend it")
    names, unit_places = distinct(own_units)
    factors = {name: units.factor(name, unit) if name and unit else None for name in names.to_pylist()}
    scale = np.array([size or 1 for size in factors.values()])[unit_places]
    scale = np.where(has(sign, "[-(]") | has(minus, "-"), -scale, scale)

    def read(mark: str) -> Floats:
        pointed = pc.replace_substring(pc.replace_substring(digits, ".,".replace(mark, ""), ""), ",", ".")
        values = others.copy()
        values[numeric] = pc.binary_join_element_wise(pointed, power, "").cast(pa.float64()).to_numpy() * scale
        return _finite(values)

    values = read(possible[0])
    shown = names.take(np.unique(unit_places[values[numeric] != 0])).to_pylist()
    found = Numbers(values, possible[0], frozenset(unit if unit and factors[name] else name for name in shown))
    if len(possible) == 1:
        return found
    marked = has(digits, "[.,]")
    if not marked.any():
        return found._replace(mark=None)
    # Beside 900, 1.200 is no decimal: what writes the zeros of the one would write 900.000.
    doubts = doubts or bool(has(digits, r",|^\d{3}$").any())
    return found._replace(mark=None, by_comma=read(","), marked=words[np.argmax(marked)].as_py(), is_doubtful=doubts)


def settled(numbers: Numbers, mark: str | None, borrowed: str | None) -> Floats:
    """The values, by the decimal mark that the file's other cells show. That of other files only settles a doubt."""
    if numbers.by_comma is None:
        return numbers.values
    is_open = borrowed is None if numbers.is_doubtful else borrowed == ","
    if is_open and not mark:
        fault = "may have a decimal mark or a thousands separator. Set decimal to ',' or '.'"
        raise CellError(numbers.marked, fault)
    return numbers.by_comma if (mark or borrowed) == "," else numbers.values
