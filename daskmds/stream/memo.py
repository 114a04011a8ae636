"""References and outcomes, saved by the names of their inputs so that a later run need not redo them."""

from typing import Any

import numpy as np

from daskmds.store.writer import Work, Writer, load_work
from daskmds.stream.epochs import Outcome, Reference

_KINDS: dict[str, Any] = {"reference": Reference, "outcome": Outcome}


def save_memo(writer: Writer, known: dict[str, Any], facts: dict[str, Any]) -> None:
    names, arrays = {}, {}
    for label, kind in _KINDS.items():
        names[label] = [name for name, entry in known.items() if isinstance(entry, kind)]
        for field, parts in zip(kind._fields, zip(*(known[name] for name in names[label]), strict=True), strict=False):
            arrays[f"{label}.{field}"] = np.concatenate([part.ravel() for part in parts])
            arrays[f"{label}.{field}.shapes"] = np.array([part.shape for part in parts], np.int64)
    writer.save_work("frames", Work(facts | {"names": names}, arrays))


def load_memo(writer: Writer | None) -> tuple[dict[str, Any], dict[str, Any]]:
    work = load_work(writer, "frames") if writer else None
    if work is None:
        return {}, {}

    def parts(key: str) -> list[Any]:
        shapes = work.arrays[f"{key}.shapes"]
        pieces = np.split(work.arrays[key], np.cumsum(shapes.prod(1))[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    known: dict[str, Any] = {}
    for label, names in work.facts.pop("names").items():
        columns = [parts(f"{label}.{field}") for field in _KINDS[label]._fields] if names else []
        known |= zip(names, map(_KINDS[label]._make, zip(*columns, strict=True)), strict=True)
    return known, work.facts
