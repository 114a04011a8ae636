"""A search's checkpoint: the series that it is of, each window's best match so far, and the tiles left."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from daskmds.profile.plan import Search, moved_on
from daskmds.profile.rules import SHAPE, Rules
from daskmds.profile.windows import Floats, rescaled
from daskmds.store.objects import Objects
from daskmds.store.parquet import cache_key, cached, encode
from daskmds.store.results import fingerprint
from daskmds.store.writer import Writer


def load(store: Objects | None, rules: Rules, factor: float = 1.0, folder: str = "") -> tuple[Floats, Search] | None:
    """As a search by these rules, of a series that is `rescaled` by this factor."""
    if not (matches := cached(store, f"{folder}matches")):
        return None
    old = Rules(**matches[1]["rules"])
    shift = rules.boundary - old.boundary
    is_alike = old._replace(boundary=rules.boundary) == rules and (shift == 0 or (shift > 0 and old.boundary > 0))
    if not is_alike or not (series := cached(store, f"{folder}grid/{matches[1]['grid']}")):
        return None
    values = series[0]["value"].to_numpy()
    if rules.normalize != SHAPE and rescaled(values)[1] != factor:  # its grades are in other units
        return None
    edges = np.array(matches[1]["edges"])
    blocks = len(edges) - 1
    todo = np.unpackbits(np.frombuffer(bytes.fromhex(matches[1]["todo"]), np.uint8), count=blocks**2).astype(bool)
    search = Search(matches[0]["key"].to_numpy().copy(), edges, todo.reshape(blocks, -1))
    return moved_on(values, search, old.boundary, shift) if shift else (values, search)


def saver(values: Floats, rules: Rules, search: Search, folder: str, was_loaded: bool) -> Callable[[Writer], None]:
    """The series is written once, under its digest, so that the last checkpoint stays whole until the next is."""

    @cache
    def series_name(writer: Writer) -> str:
        name, whole = fingerprint(values), writer.keys(f"work/{folder}grid") if was_loaded else []
        if cache_key(f"{folder}grid/{name}") not in whole:
            writer.put(cache_key(f"{folder}grid/{name}"), encode(pa.table({"value": values}), {}))
        return name

    def save(writer: Writer) -> None:
        facts = {"grid": series_name(writer), "rules": rules._asdict(), "edges": search.edges.tolist()}
        facts["todo"] = np.packbits(search.todo).tobytes().hex()
        writer.put(cache_key(f"{folder}matches"), encode(pa.table({"key": search.keys}), facts))
        for key in set(writer.keys(f"work/{folder}grid")) - {cache_key(f"{folder}grid/{facts['grid']}")}:
            writer.delete(key)

    return save
