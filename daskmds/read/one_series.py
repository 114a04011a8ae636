"""Whether a file's rows are one series."""

from itertools import pairwise
from typing import Any

import numpy as np

from daskmds.errors import InputError, listing
from daskmds.read.file_rows import FileRows, words_in
from daskmds.read.labels import splits
from daskmds.read.parse import Parsed
from daskmds.read.schema import Schema
from daskmds.read.tables import Table


def _mixed(name: str, words: list[str]) -> InputError:
    words = sorted(words, key=lambda word: (not word, word))
    every = f"where={{{name!r}: {words!r}}}" if len(words) <= 4 else "a list of them all"
    return InputError(
        f"The table mixes several series: column {name!r} holds {listing(words)}. Choose one with where, as in "
        f"where={{{name!r}: {words[0]!r}}}; or give {every} to read them as one, added up where they share a stamp."
    )


def sole_meter(table: Table, schema: Schema, pieces: list[Parsed]) -> str | None:
    found = {table.names[k]: list(filter(None, words_in(pieces, k, table.names[k]))) for k in schema.meters}
    for name, words in found.items():
        if words[1:]:
            raise _mixed(name, words)
    return " ".join(word for words in found.values() for word in words) or None


def of_own_case(table: Table, schema: Schema, rows: FileRows) -> FileRows:
    """`where` takes its value in any letter case, unless the case is what tells two series apart."""
    for k, (wanted, *others) in schema.where.items():
        words = words_in(rows.pieces, k, table.names[k], exact=True)
        if words[1:] and wanted in words and not others:
            places = rows.places(k, words, exact=True)
            rows = rows.take(places == words.index(wanted)) if splits(rows.times, rows.values[0], places) else rows
    return rows


def refuse_labelled(table: Table, schema: Schema, rows: FileRows, choices: Any) -> None:
    """Each of the `choices` of `where` is judged by itself."""
    groups = [slice(None)] if choices is None else [choices == one for one in np.unique(choices)]
    for k in (k for k in schema.labels if k < table.width):
        if (words := words_in(rows.pieces, k, table.names[k]))[1:]:
            places = rows.places(k, words)
            if any(splits(rows.times[own], rows.values[0, own], places[own]) for own in groups):
                raise _mixed(table.names[k], words)


def refuse_unlike_sheets(table: Table, rows: FileRows) -> None:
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
