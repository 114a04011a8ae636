"""The unit of a file's readings, as its cells, its column of units or its header state it."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskmds.errors import InputError, listing
from daskmds.read import units
from daskmds.read.file_rows import FileRows, words_in
from daskmds.read.parse import Parsed
from daskmds.read.schema import Schema, stated_unit
from daskmds.read.tables import Table


def _in_cells(pieces: list[Parsed], place: int) -> set[str]:
    """With "" for bare numbers. A last line without its end may have lost some of its unit."""
    whole = {unit for piece in pieces if not piece.unended for unit in piece.numbers[place].units}
    last = (unit for piece in pieces if piece.unended for unit in piece.numbers[place].units)
    found = whole | {unit for unit in last if not any(other.startswith(unit) for other in whole)}
    return {unit for unit in found if not units.is_flag(unit)} if "" in found else found


def _sole(name: str, found: set[str], can_convert: bool) -> str | None:
    if len(found) < 2:
        return next(iter(found), None) or None
    stated = sorted(found - {""})
    mend = "Convert it to one"
    if can_convert and all(units.is_unit(unit) and units.factor(unit, stated[0]) for unit in stated):
        mend = "Set units to that of the bare numbers" if "" in found else f"Set units, as to {stated[0]!r}"
        mend += ", and the others are converted"
    names = listing([*stated, "no unit"] if "" in found else stated)
    raise InputError(f"Column {name!r} mixes the units {names}. {mend}.")


def _by_row(table: Table, schema: Schema, rows: FileRows, column: int) -> tuple[list[str], Any]:
    """The units that bare numbers have, and each reading's place among them."""
    stated = stated_unit(table, column) or ""
    if schema.unit is None:
        return [stated], 0
    words = words_in(rows.pieces, schema.unit, table.names[schema.unit], exact=True)
    places = rows.places(schema.unit, words, exact=True) if len(words) > 1 else 0
    return [word or stated for word in words or [""]], places


def converted(table: Table, schema: Schema, rows: FileRows, given: str | None) -> tuple[FileRows, list[str | None]]:
    """The readings, in the `given` unit if a prefix is all that differs; and their unit, then each carried column's."""
    found, values, terms = [], rows.values, schema.values[:1] if schema.starts else schema.values
    for place, k in enumerate(terms):
        (bare, places), cells = _by_row(table, schema, rows, k), _in_cells(rows.pieces, place) or {""}
        if cells - {""}:  # cells with units of their own overrule the header, and were converted when they were parsed
            bare, places = [given or bare[0]], 0
        factors = [units.factor(unit, given) if unit and given else None for unit in bare]
        if set(factors) - {None, 1}:
            values = values.copy() if values is rows.values else values
            values[place] *= np.array([factor or 1 for factor in factors])[places]
        used = np.unique(places[np.isfinite(values[place])]) if np.ndim(places) else [0]
        of_bare = {given if factors[j] else bare[j] or given or "" for j in used}
        found.append(_sole(table.names[k], {*(cells - {""}), *(of_bare if "" in cells else ())}, not given))
    if len(own := set(filter(None, found))) > 1:
        names = listing(table.names[k] for k in schema.values)
        mend = " Set units to convert them." if all(units.factor(unit, min(own)) for unit in own) else ""
        raise InputError(f"The columns {names} cannot be added: they have the units {listing(sorted(own))}.{mend}")
    carried = []
    for place, k in enumerate(schema.carried, len(schema.values)):
        stated = stated_unit(table, k) or ""
        carried.append(_sole(table.names[k], {unit or stated for unit in _in_cells(rows.pieces, place) or {""}}, False))
    return replace(rows, values=values), [min(own, default=None), *carried]
