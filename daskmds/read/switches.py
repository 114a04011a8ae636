"""Cells to booleans."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from daskmds.read.cells import FALSE, TRUE, plain
from daskmds.read.numbers import CellError, distinct

MOST_ITEMS = 250_000
BIT = re.compile(r"\+?[01](\.0*)?(e[-+]?0+)?")


def to_switches(
    cells: pa.Array, name: str, present: Collection[str] = (), absent: Collection[str] = ()
) -> NDArray[np.bool_]:
    """`present` and `absent` are further spellings, in plain form, that overrule the usual ones."""
    kind = cells.type
    if not (cells.null_count or present or absent) and (pa.types.is_boolean(kind) or pa.types.is_integer(kind)):
        values = cells.to_numpy(zero_copy_only=False)
        if values.dtype == bool or not len(values) or 0 <= values.min() <= values.max() <= 1:
            return values.astype(bool, copy=False)
    words, places = distinct(cells)
    values = np.empty(len(words), bool)
    for k, word in enumerate(words.tolist()):
        spelling = plain(word).replace(",", ".")
        if spelling not in (*present, *absent) and BIT.fullmatch(spelling):
            spelling = spelling.lstrip("+")[0]
        if spelling in present or spelling in absent:
            values[k] = spelling in present
        elif spelling in TRUE or spelling in FALSE:
            values[k] = spelling in TRUE
        else:
            raise CellError(word, f"in column {name!r} is {'' if word else 'empty, and so '}neither yes nor no")
    return values[places]
