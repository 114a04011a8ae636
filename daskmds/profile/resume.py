"""A search's checkpoint: the series that it is of, each window's best match so far, and the tiles left."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from daskmds.profile.kernel import Rules
from daskmds.profile.plan import Search
from daskmds.profile.windows import Floats
from daskmds.store.objects import Objects
from daskmds.store.parquet import cache_key, cached, encode
from daskmds.store.results import fingerprint
from daskmds.store.writer import Writer


def load(store: Objects | None, rules: Rules) -> tuple[Floats, Search] | None:
    matches = cached(store, "matches")
    series = cached(store, f"grid/{matches[1]['grid']}") if matches and matches[1]["rules"] == rules._asdict() else None
    if not matches or not series:
        return None
    edges = np.array(matches[1]["edges"])
    blocks = len(edges) - 1
    todo = np.unpackbits(np.frombuffer(bytes.fromhex(matches[1]["todo"]), np.uint8), count=blocks**2).astype(bool)
    return series[0]["value"].to_numpy(), Search(matches[0]["key"].to_numpy().copy(), edges, todo.reshape(blocks, -1))


def saver(values: Floats, rules: Rules, search: Search, has_series: bool) -> Callable[[Writer], None]:
    """The series is written once, under its digest, so that the last checkpoint stays whole until the next is."""

    @cache
    def series_name(writer: Writer) -> str:
        name = fingerprint(values)
        if not has_series:
            writer.put(cache_key(f"grid/{name}"), encode(pa.table({"value": values}), {}))
        return name

    def save(writer: Writer) -> None:
        facts = {"grid": series_name(writer), "rules": rules._asdict(), "edges": search.edges.tolist()}
        facts["todo"] = np.packbits(search.todo).tobytes().hex()
        writer.put(cache_key("matches"), encode(pa.table({"key": search.keys}), facts))
        for key in set(writer.keys("work/grid")) - {cache_key(f"grid/{facts['grid']}")}:
            writer.delete(key)

    return save
