"""Cells to booleans."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from daskmds.read.cells import FALSE, TRUE, plain
from daskmds.read.numbers import CellError, as_text

MOST_ITEMS = 250_000
_CELLS = 2**18  # judged at a time
BIT = re.compile(r"\+?[01](\.0*)?(e[-+]?0+)?")


def meaning(word: str, present: Collection[str], absent: Collection[str]) -> int:
    """1, 0, or -1 for neither."""
    spelling = plain(word).replace(",", ".")
    if spelling not in (*present, *absent) and BIT.fullmatch(spelling):
        spelling = spelling.lstrip("+")[0]
    if spelling in present or spelling in absent:
        return spelling in present
    return 1 if spelling in TRUE else 0 if spelling in FALSE else -1


def spellings_in(asked: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    return asked.get("present", []), asked.get("absent", [])


def is_usual(word: str) -> bool:
    return meaning(word, (), ()) >= 0


def to_switches(
    columns: list[pa.Array], names: list[str], present: Collection[str] = (), absent: Collection[str] = ()
) -> NDArray[np.bool_]:
    """By column and row. `present` and `absent` are further spellings, in plain form, that overrule the usual ones."""
    switches, spelt = np.empty((len(columns), len(columns[0])), bool), []
    for k, cells in enumerate(columns):
        typed = pa.types.is_boolean(cells.type) or pa.types.is_integer(cells.type)
        values = cells.to_numpy(zero_copy_only=False) if typed and not (cells.null_count or present or absent) else None
        if values is not None and (values.dtype == bool or 0 <= values.min(initial=0) <= values.max(initial=0) <= 1):
            switches[k] = values
        else:
            spelt.append(k)
    step = max(1, _CELLS // max(1, switches.shape[1]))
    for group in (spelt[at : at + step] for at in range(0, len(spelt), step)):
        texts = pa.concat_arrays([as_text(columns[k]) for k in group])
        coded = texts.fill_null("").dictionary_encode()
        words, places = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        values = np.array([meaning(word, present, absent) for word in words], np.int8)[places]
        for at in np.flatnonzero(values < 0)[:1]:
            word, name = words[places[at]].strip(), names[group[at // switches.shape[1]]]
            raise CellError(word, f"in column {name!r} is {'' if word else 'empty, and so '}neither yes nor no")
        switches[group] = values.reshape(len(group), -1)
    return switches
