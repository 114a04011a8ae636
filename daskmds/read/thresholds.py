"""Columns of readings as items, which are on above a threshold."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.errors import InputError, listing
from daskmds.read.cells import plain
from daskmds.read.contents import Facts
from daskmds.read.numbers import distinct, settled, to_numbers
from daskmds.read.schema import located, stated_unit
from daskmds.read.switches import spellings_in
from daskmds.read.tables import Cells, Table

NO_READING = "Leave such a column out with ignore, or set absent=[''] to count its empty cells as off"


class Thresholds(NamedTuple):
    above: dict[int, float]  # by column
    decimal: str | None  # None if the first rows do not show it


def by_column(table: Table, above: float | Facts, candidates: Collection[int]) -> dict[int, float]:
    """One number and globs serve the `candidates`. A column's own name wins over a glob, and any glob over "*"."""
    if not isinstance(above, dict):
        return dict.fromkeys(candidates, above)
    named = {table.find(name, "above"): above[name] for name in above if not table.is_glob(name)}
    for k in (k for k in named if table.look(k) not in ("number", "switch", "nothing")):
        raise InputError(
            f"Column {table.names[k]!r} of {table.file.name}, given in above, is not numeric: it holds "
            f"{str(table.sample(k)[0])!r}. Leave it out."
        )
    globs = {name: table.matching(name, "above", candidates) for name in above if table.is_glob(name)}
    found, rest = dict[int, float](), {k: above["*"] for k in globs.pop("*", ())}
    for name, k in ((name, k) for name, own in globs.items() for k in own if k not in named):
        if found.setdefault(k, above[name]) != above[name]:
            raise InputError(f"Several globs in above match {table.names[k]!r}. Give it a threshold by its own name.")
    return dict(sorted((rest | found | named).items()))


def _is_among(cells: Cells, column: int, words: Collection[str]) -> NDArray[np.bool_]:
    found, places = distinct(cells[column])
    spelt = (plain(word) for word in found.to_pylist())
    return np.array([word in words or (word == "nan" and "" in words) for word in spelt], bool)[places]


def exceeded(
    table: Table, cells: Cells, thresholds: Thresholds, asked: Facts
) -> tuple[dict[int, NDArray[np.bool_]], dict[str, NDArray[np.bool_]]]:
    """By column, the rows that are on; and by the name of each that lacks readings, those rows.

    `present` and `absent` say how a cell without a reading counts.
    """
    doubts, borrowed, switches = table.separator == ";", "." if table.file.kind == "json" else None, {}
    lacking = {}
    with located(table):
        numbers = {k: to_numbers(cells[k], thresholds.decimal, stated_unit(table, k), doubts) for k in thresholds.above}
        marks = {own.mark for own in numbers.values() if own.mark}
        if len(marks) > 1:
            raise InputError("Some numbers have a decimal point and others a decimal comma. Save them in one way.")
        for k, own in numbers.items():
            if len(own.units - {""}) > 1:
                raise InputError(f"Column {table.names[k]!r} is in {listing(sorted(own.units))}. Save it in one unit.")
            values = settled(own, min(marks, default=None), borrowed)
            switches[k], is_missing = values > thresholds.above[k], np.isnan(values)
            if is_missing.any():
                is_on, is_off = (_is_among(cells, k, words) for words in spellings_in(asked))
                switches[k] |= is_missing & is_on
                lacking[table.names[k]] = is_missing & ~is_on & ~is_off
    return switches, {name: rows for name, rows in lacking.items() if rows.any()}
