"""JSON and JSON Lines as tables."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from daskmds.errors import InputError, listing
from daskmds.read.contents import Facts
from daskmds.read.files import File
from daskmds.read.layout import encoding_of
from daskmds.read.tables import Table, from_frame

START = re.compile(r'[\s\ufeff]*(\[\s*){0,2}\{\s*"')
_LINES = re.compile(r"\s*[{[].*[]}]\s*[\r\n]\s*[{[]")


def _document(file: File, asked: Facts) -> Any:
    with file.open() as stream:
        content = stream.read()
    text = content.decode(asked.get("encoding") or encoding_of(file, content)).lstrip("\ufeff \t\r\n")
    is_named_lines = re.search(r"\.(jsonl|ndjson)\b", file.name.rpartition("/")[2].lower()) and text[:1] == "{"
    if text and not (is_named_lines or _LINES.match(text)):
        return json.loads(text)
    *lines, last = re.split("[\r\n]", text)
    lines += [last] if last.rstrip().endswith(("}", "]")) else []  # or it is half written
    return json.loads(f"[{','.join(filter(str.strip, lines))}]")


def _lists(node: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, list[Any]]]:
    """The lists of records in an envelope, by their paths. A list that holds a longer one is part of the envelope."""
    if isinstance(node, dict):
        columns = {
            key: own for key, own in node.items() if isinstance(own, list) and own and pd.api.types.is_scalar(own[0])
        }
        if len(columns) > 1 and len(set(map(len, columns.values()))) == 1:
            yield (
                ".".join(map(str, path)),
                [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
            )
        for key, own in node.items():
            yield from _lists(own, (*path, key))
    elif isinstance(node, list) and node and isinstance(node[0], dict | list):
        if any(len(inner) > len(node) for _, inner in _lists(node[0])):
            yield from (found for k, own in enumerate(node) for found in _lists(own, (*path, k)))
        else:
            yield ".".join(map(str, path)), node


def json_table(file: File, asked: Facts) -> Table | None:
    document = _document(file, asked)
    lists = dict(_lists(document))
    if not lists and document:
        raise InputError(f'{file.name} holds no list of JSON records, as in [{{"time": ..., "power": ...}}, ...].')
    chosen = list(map(str, asked.get("sheet", ()))) if len(lists) > 1 else list(lists)
    if len(lists) > 1 and not (chosen and set(chosen) <= lists.keys()):
        raise InputError(f"{file.name} has several lists of JSON records: {listing(lists)}. Choose one with sheet.")
    rows = [row for name in chosen for row in lists[name]]
    if len(set(map(type, rows))) > 1:
        raise InputError(f"Not all of the list in {file.name} is JSON records. Mend it.")
    named = bool(rows) and isinstance(rows[0], dict)
    if named and any(dict in map(type, row.values()) for row in rows):
        return from_frame(file, pd.json_normalize(rows).dropna(axis=1, how="all"))
    return from_frame(file, pd.DataFrame(rows, dtype=object), named=named)
