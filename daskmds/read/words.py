"""Words in a carried column. Each stands among the readings as a number that no reading is."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskmds.errors import InputError
from daskmds.read.cells import FALSE, NOTHING, TRUE, plain
from daskmds.read.numbers import NUMERIC, Floats, Numbers, distinct, has, plain_numbers

MOST_WORDS = 10_000
_LEAST_CODE = 2.0**900  # and up to twice that

Words = dict[str, float]


def encode(cells: pa.Array, name: str, read: Callable[[pa.Array], Numbers], has_units: bool) -> tuple[Numbers, Words]:
    """Numbers and switches keep their values, by `read`. A word's code is the same in every file."""
    if not pa.types.is_string(cells.type) or plain_numbers(cells) is not None:
        return read(cells), {}
    found, places = distinct(cells)
    is_word = ~has(found, NUMERIC if has_units else r"^[-+]?[\d.,]+([eE][-+]?\d+)?$")
    words = np.array(found.filter(is_word).to_pylist(), object)
    if len(words) > MOST_WORDS:
        raise InputError(f"Column {name!r} has over {MOST_WORDS:,} different words, too many to carry.")
    codes = _LEAST_CODE * (1 + (pd.util.hash_array(words, categorize=False) >> np.uint64(12)) / 2**52)
    for spellings, value in (TRUE, 1), (FALSE, 0), (NOTHING, np.nan):
        codes[[plain(word) in spellings for word in words]] = value
    numbers = read(pc.if_else(is_word, "", found)).take(np.arange(len(found)))
    for values in numbers.values, numbers.by_comma:
        if values is not None:
            values[is_word] = codes
    return numbers.take(places), {word: code for word, code in zip(words, codes.tolist(), strict=True) if code >= 0}


def is_coded(values: Floats) -> Any:
    return values >= _LEAST_CODE


def are_categories(values: Floats) -> bool:
    """Whether words outnumber the numbers other than 0 and 1, which may be switches."""
    words = np.count_nonzero(is_coded(values))
    return bool(words > np.count_nonzero(np.isfinite(values) & (values != 0) & (values != 1)) - words)


def decode(values: Floats, words: Words) -> Any:
    """With "" where there is none."""
    places, codes = pd.factorize(values)
    spellings = {code: word for word, code in sorted(words.items())}
    return np.array([*(spellings.get(code, f"{code:.15g}") for code in codes), ""], object)[places]
