"""Cells to float64, however the numbers are spelt."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskmds.errors import InputError, listing
from daskmds.read.cells import FALSE, TRUE

Floats = NDArray[np.float64]

_PARTS = (
    r"^(?P<sign>[-+(]?)[$€£]?(?P<digits>[\d.,]*\d[\d.,]*)(?P<power>(?:[eE][-+]?\d+)?)"
    r"\)?(?P<minus>-?)(?P<unit>[^\d.,]*)$"
)
_SPELLINGS = {
    ".": r"(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?",
    ",": r"(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?",
}


class CellError(InputError):
    """A fault in one cell. The reader adds where that is."""

    def __init__(self, cell: object, fault: str) -> None:
        super().__init__(cell, fault)
        self.cell, self.fault = cell, fault


def as_text(cells: pa.Array) -> pa.Array:
    return cells if pa.types.is_string(cells.type) else cells.cast(pa.string())  # even a needless cast costs


def distinct(cells: pa.Array) -> tuple[pd.Series, NDArray[np.int32]]:
    """The distinct cells, trimmed, and each cell's place among them: telemetry repeats itself."""
    coded = pc.dictionary_encode(cells.cast(pa.string()).fill_null(""))
    return pd.Series(pc.utf8_trim_whitespace(coded.dictionary), dtype="string[pyarrow]"), coded.indices.to_numpy()


def to_numbers(cells: pa.Array, decimal: str | None = None) -> tuple[Floats, set[str]]:
    """Return the numbers, with NaN for words, and what they showed: their decimal mark, and any unit."""
    if not pa.types.is_string(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), set()
    if decimal != ",":
        try:
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False), set()
        except pa.ArrowInvalid:
            pass
    words, places = distinct(cells)
    bare = words.str.replace("[\\s'\u2019\xa0\u202f\"]", "", regex=True).str.replace("\u2212", "-")
    values = np.full(len(words), np.nan)
    for spellings, value in (TRUE, 1.0), (FALSE, 0.0):
        values[bare.str.lower().isin(spellings).to_numpy(bool)] = value
    numeric = (bare.str.contains(r"\d") & ~bare.str.contains(r"^[#A-Za-z]")).to_numpy(bool)
    if not numeric.any():
        return values[places], set()
    parts = pc.extract_regex(pa.array(bare[numeric], pa.string()), _PARTS)
    if parts.null_count:
        raise CellError(words[numeric].iloc[pc.index(parts.is_null(), True).as_py()], "is not a number")
    sign, digits, power, minus, unit = (pd.Series(part, dtype="string[pyarrow]") for part in parts.flatten())
    mark = _decimal_mark(digits, words[numeric], decimal)
    digits = digits.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    sizes = pa.array(digits + power, pa.string()).cast(pa.float64()).to_numpy()
    values[numeric] = np.where((sign.isin(["-", "("]) | (minus == "-")).to_numpy(bool), -sizes, sizes)
    return values[places], {f"unit {name}" for name in unit.unique() if name} | ({","} if mark == "," else set())


def _decimal_mark(digits: pd.Series, words: pd.Series, decimal: str | None) -> str:
    fits = {mark: digits.str.fullmatch(_SPELLINGS[mark]).to_numpy(bool) for mark in decimal or ".,"}
    possible = [mark for mark, fit in fits.items() if fit.all()]
    if not possible:
        odd = np.argmin(max(fits.values(), key=np.count_nonzero))
        raise CellError(words.iloc[odd], "is not spelt as the column's other numbers are")
    commas = digits.str.contains(",").to_numpy(bool)
    if len(possible) == 2 and commas.any():
        fault = "may have a decimal comma or a thousands separator. Set decimal to ',' or '.'"
        raise CellError(words.iloc[np.argmax(commas)], fault)
    return possible[0]


def sole_unit(shown: set[str], column: str) -> str | None:
    units = sorted(fact.removeprefix("unit ") for fact in shown if fact.startswith("unit "))
    if len(units) > 1:
        raise InputError(f"Column {column!r} mixes the units {listing(units)}. Convert it to one.")
    return units[0] if units else None
