"""The lines of an event log, as a batch with one code a row. Its `ends` say what kind of line each is."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from daskmds.read.batches import Batch, baskets
from daskmds.read.cells import FALSE, NOTHING, TRUE, plain
from daskmds.read.dates import NO_TIME
from daskmds.read.numbers import CellError, as_text, distinct
from daskmds.read.switches import meaning
from daskmds.read.zones import Times

# In place of an end: it is not known yet; the line switches its code on; it switches it off. A moment ends at its time.
OPEN, ON, OFF = NO_TIME, NO_TIME + 1, NO_TIME + 2
LINES = "the lines (see end and state)"  # the aspect of a kind that says which of these a log has

_ON_WORDS = """active activated raised raise set start started begin came come coming in open opened alarm fault tripped
triggered firing problem kommt gekommen ein""".split()
_OFF_WORDS = """inactive deactivated cleared clear reset end ended stop stopped went gone going out closed normal ok rtn
returned resolved recovered restored geht gegangen aus""".split()
_STATES = dict.fromkeys(_ON_WORDS, 1) | dict.fromkeys(_OFF_WORDS, 0)


def state_of(word: str, present: Collection[str] = (), absent: Collection[str] = ()) -> int:
    """1 for on, 0 for off, or -1 for neither."""
    usual = meaning(word, present, absent)
    return usual if usual >= 0 else _STATES.get(plain(word), -1)


def is_filled(ends: pa.Array) -> NDArray[np.bool_]:
    if not pa.types.is_string(ends.type):
        return ~ends.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    words = pc.utf8_lower(pc.utf8_trim_whitespace(ends.fill_null("")))
    return ~pc.is_in(words, pa.array([*NOTHING, "nat"])).to_numpy(zero_copy_only=False)


def begins_state(text: str) -> bool:
    return any(word.startswith(plain(text)) for word in (*_STATES, *TRUE, *FALSE))


def switched(cells: pa.Array, times: Times, present: Collection[str], absent: Collection[str]) -> Times:
    """The `ends` of lines with these states. A line without one is a moment."""
    found, places = distinct(cells)
    words = found.to_pylist()
    states = np.array([state_of(word, present, absent) for word in words])
    for word in (word for word, state in zip(words, states, strict=True) if word and state < 0):
        raise CellError(
            word,
            "is a state that is neither on nor off. Say how it counts with present or absent, choose the other "
            "lines with where, or set state=False to take each line as a moment",
        )
    return np.choose(states[places] + 1, [times, OFF, ON])


def _codes(cells: pa.Array) -> pa.Array:
    """One empty cell makes pandas or a spreadsheet write all of a column's whole numbers as 7.0."""
    if pa.types.is_floating(cells.type):  # Arrow would spell large ones with an exponent
        found = cells.dictionary_encode()
        spelt = ["" if code != code else repr(code) for code in found.dictionary.to_pylist()]
        cells = pa.array(spelt, pa.string()).take(found.indices)
    words, places = distinct(as_text(cells))
    return pa.DictionaryArray.from_arrays(places, pc.replace_substring_regex(words, r"^(-?\d+)[.,]00?$", r"\1"))


def log_lines(codes: pa.Array, ends: Times, marks: dict[str, Any]) -> Batch:
    return Batch(*baskets(np.arange(len(ends)), _codes(codes), len(ends)), ends=ends, **marks)


def all_times(lines: Iterable[Any]) -> Times:
    """At which something is logged, ends included."""
    return np.concatenate([times for own in lines for times in (own.times, own.ends[own.ends > own.times])])
