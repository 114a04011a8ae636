"""Whether a file's rows are one series."""

from itertools import pairwise

import numpy as np

from daskmds.errors import InputError, listing
from daskmds.read.columns import is_place
from daskmds.read.file_rows import FileRows, words_in
from daskmds.read.labels import Kind, cannot_be_added, splits
from daskmds.read.schema import Schema
from daskmds.read.tables import Table


def _kind(table: Table, column: int) -> Kind:
    if is_place(table.names[column]) or table.names[column] in table.dimensions:
        return Kind.PLACES
    return Kind.NUMBERS if table.look(column) == "number" else Kind.WORDS


def _mixed(table: Table, column: int, words: list[str], rows: FileRows) -> InputError:
    name, shown = table.names[column], sorted(words, key=lambda word: (not word, word))
    other = ""
    if rows.times is None or not cannot_be_added(rows.times, rows.values[0], rows.places(column, words)):
        every = f"where={{{name!r}: {shown!r}}}" if len(words) <= 4 else "a list of them all"
        other = f"; or give {every} to read them as one, added up where they share a stamp"
    elif _kind(table, column) is not Kind.PLACES:
        other = f"; or if they are states of one series, set carry={name!r}"
    return InputError(
        f"The table mixes several series: column {name!r} holds {listing(shown)}. "
        f"Choose one with where, as in where={{{name!r}: {shown[0]!r}}}{other}."
    )


def _sole_meter(table: Table, schema: Schema, rows: FileRows) -> str | None:
    found = {k: list(filter(None, words_in(rows.pieces, k, table.names[k]))) for k in schema.meters}
    for k, words in found.items():
        if words[1:]:
            raise _mixed(table, k, words, rows)
    return " ".join(word for words in found.values() for word in words) or None


def _of_own_case(table: Table, schema: Schema, rows: FileRows) -> FileRows:
    """`where` takes its value in any letter case, unless the case is what tells two series apart."""
    for k, (wanted, *others) in schema.where.items():
        words = words_in(rows.pieces, k, table.names[k], exact=True)
        if words[1:] and wanted in words and not others:
            places = rows.places(k, words, exact=True)
            rows = rows.take(places == words.index(wanted)) if splits(rows.times, rows.values[0], places) else rows
    return rows


def _refuse_labelled(table: Table, schema: Schema, rows: FileRows) -> None:
    """The rows of each value of `where` are judged by themselves."""
    choices = rows.choices() if schema.has_choices else None
    groups = [slice(None)] if choices is None else [choices == one for one in np.unique(choices)]
    for k in (k for k in schema.labels if k < table.width and k in rows.pieces[0].labels):
        if (words := words_in(rows.pieces, k, table.names[k]))[1:]:
            places, kind = rows.places(k, words), _kind(table, k)
            if any(splits(rows.times[own], rows.values[0, own], places[own], kind) for own in groups):
                raise _mixed(table, k, words, rows)


def _refuse_unlike_sheets(table: Table, rows: FileRows) -> None:
    """Sheets are one table if they follow each other at one step."""
    places = rows.places(table.width, list(table.sheets))
    sheets = {name: np.unique(rows.times[places == k]) for k, name in enumerate(table.sheets)}
    spans = sorted((own[0], own[-1], np.median(np.diff(own)), name) for name, own in sheets.items() if len(own) > 1)
    for (first, end, step, name), (start, last, other_step, other) in pairwise(spans):
        is_shared = 2 * (min(end, last) - start) > min(end - first, last - start)
        if is_shared or not step / 1.5 <= other_step <= step * 1.5:
            how = "cover the same time" if is_shared else "have different steps"
            raise InputError(
                f"The sheets {name!r} and {other!r} of {table.file.name} {how}, so they are not one series. "
                f"Choose with sheet from {listing(table.sheets)}."
            )


def checked(table: Table, schema: Schema, rows: FileRows, has_chosen_sheets: bool) -> tuple[FileRows, str | None]:
    """The rows, unless they are several series; and the name of their meter."""
    meter = _sole_meter(table, schema, rows)
    if schema.clock and len(rows):
        rows = _of_own_case(table, schema, rows)
        if len(table.sheets) > 1 and not has_chosen_sheets:
            _refuse_unlike_sheets(table, rows)
        _refuse_labelled(table, schema, rows)
    return rows, meter
