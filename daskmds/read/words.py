"""Words in a carried column. Each stands among the readings as a number that no reading is."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskmds.errors import InputError
from daskmds.read.cells import look
from daskmds.read.numbers import Floats, distinct, to_numbers

MOST_WORDS = 10_000
_LEAST_CODE = 2.0**900  # and up to twice that

Words = dict[str, float]


def encode(cells: pa.Array, name: str, decimal: str | None = None) -> tuple[Floats, Words]:
    """Numbers and switches keep their values. A word's code is the same in every file."""
    found, places = distinct(cells)
    words = np.array(found.to_pylist(), object)
    looks = np.array([look(word) for word in words])
    is_word = ~np.isin(looks, ["number", "switch", "nothing"])
    if is_word.sum() > MOST_WORDS:
        raise InputError(f"Column {name!r} has over {MOST_WORDS:,} different words, too many to carry.")
    codes = _LEAST_CODE * (1 + (pd.util.hash_array(words, categorize=False) >> np.uint64(12)) / 2**52)
    codes[~is_word] = to_numbers(found.filter(~is_word), decimal).values
    is_spelt = is_word | (looks == "switch")
    return codes[places], dict(zip(words[is_spelt], codes[is_spelt].tolist(), strict=True))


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
