"""Finished results, as groups that xarray opens by itself."""

import hashlib
import json
import math
from itertools import chain
from typing import Any

import numpy as np
import xarray as xr
from zarr.buffer import cpu
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import MemoryStore

from daskmds.errors import InputError
from daskmds.store.objects import ROOT, Location, Objects, concurrently
from daskmds.store.writer import Writer, consolidated, group_metadata
from daskmds.variables import hashable

GROUPS = ("profile", "salient", "stream", "watch")
_CHUNK = 2**19  # elements
_UNFINISHED = {"state": "unfinished", "comment": "No result yet. Run the same daskmds command again to finish it."}


def fingerprint(*parts: Any) -> str:
    """A short digest of arrays and JSON-able facts."""
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part).data if is_array else json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()[:24]


def _contents(objects: Objects) -> dict[str, Any]:
    return (objects.root() or {}).get("consolidated_metadata", {}).get("metadata", {})


def attributes(objects: Objects) -> dict[str, dict[str, Any]]:
    """The attributes of each group that the store has begun."""
    return {name: node["attributes"] for name, node in _contents(objects).items() if name in GROUPS}


def _commit(writer: Writer, group: str, nodes: dict[str, Any]) -> None:
    """Switch what readers see of a group, in one write: they go by the root's consolidated metadata."""
    writer.hold()
    root = writer.root()
    assert root
    others = {name: node for name, node in _contents(writer).items() if name.split("/")[0] != group}
    writer.put_json(ROOT, root | consolidated(others | nodes))


def withdraw(writer: Writer, group: str, remove: bool = False) -> None:
    """Show a group as unfinished, or not at all, and delete its arrays."""
    node = group_metadata(dict(_UNFINISHED))
    _commit(writer, group, {} if remove else {group: node})
    writer.put_json(f"{group}/{ROOT}", node)
    keys = [key for key in writer.keys(group) if remove or key != f"{group}/{ROOT}"]
    # Readers that ignore consolidated metadata must not find an array while its chunks change.
    for metadata in True, False:
        concurrently(writer.delete, [key for key in keys if key.endswith(ROOT) == metadata])


def announce(writer: Writer, group: str) -> None:
    """Show a group as unfinished, unless it has an earlier result to show."""
    if group not in attributes(writer):
        withdraw(writer, group)


def _encoding(variable: xr.Variable) -> dict[str, Any]:
    chunks: list[int] = []
    room = _CHUNK
    for size in reversed(variable.shape):
        chunks.insert(0, max(1, min(size, room)))
        room = max(1, room // chunks[0])
    encoding: dict[str, Any] = {"compressors": [BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()]}
    if chunks:
        encoding["chunks"] = tuple(chunks)
    if variable.dtype.kind == "M":
        encoding |= {"units": "nanoseconds since 1970-01-01", "dtype": "int64"}
    # What other readers get for a lost chunk must not pass for data.
    if variable.dtype.kind in "ifM":
        encoding["fill_value"] = {"i": -1, "f": np.nan, "M": np.iinfo(np.int64).min}[variable.dtype.kind]
    return encoding


def publish(writer: Writer, group: str, result: xr.Dataset) -> None:
    """Replace a group. Until the last write, readers see it as unfinished."""
    encoded: dict[str, Any] = {}
    result.drop_encoding().assign_attrs(state="finished").to_zarr(
        MemoryStore(encoded),
        zarr_format=3,
        consolidated=False,
        write_empty_chunks=True,
        encoding={name: _encoding(variable) for name, variable in result.variables.items()},
    )
    files = {f"{group}/{key}": data.to_bytes() for key, data in sorted(encoded.items())}
    nodes = {key.removesuffix(f"/{ROOT}"): json.loads(data) for key, data in files.items() if key.endswith(ROOT)}
    withdraw(writer, group)
    own = f"{group}/{ROOT}"
    arrays = [key for key in files if key.endswith(ROOT) and key != own]
    for keys in [key for key in files if not key.endswith(ROOT)], arrays, [own]:
        concurrently(lambda key: writer.put(key, files[key]), keys)
    _commit(writer, group, nodes)


def _chunk_keys(name: str, array: dict[str, Any]) -> list[str]:
    chunk = array["chunk_grid"]["configuration"]["chunk_shape"]
    counts = (math.ceil(size / step) for size, step in zip(array["shape"], chunk, strict=True))
    return ["/".join([name, "c", *map(str, index)]) for index in np.ndindex(*counts)]


def load(objects: Objects, group: str) -> xr.Dataset:
    contents = _contents(objects)
    if group not in contents:
        held = " and ".join(attributes(objects)) or "no result"
        raise InputError(f"{objects.name} has no {group} result; it holds {held}. Check the path, or run the analysis.")
    if contents[group]["attributes"].get("state") != "finished":
        raise InputError(f"The {group} in {objects.name} is unfinished. Run the same command again to finish it.")
    mend = "Run the command that made it again, which writes it anew."
    nodes = {name: node for name, node in contents.items() if name.split("/")[0] == group}
    keys = [key for name, node in nodes.items() if name != group for key in _chunk_keys(name, node)]
    chunks = dict(zip(keys, concurrently(objects.get, keys), strict=True))
    if _contents(objects).get(group) != contents[group]:
        return load(objects, group)  # replaced while it was read
    for key in (key for key in keys if chunks[key] is None):
        raise InputError(f"Chunk {key} of {objects.name} is missing. {mend}")
    chunks[ROOT] = json.dumps(group_metadata({}) | consolidated(nodes)).encode()
    buffers: dict[str, Any] = {key: cpu.Buffer.from_bytes(data or b"") for key, data in chunks.items()}
    try:
        result = xr.open_zarr(MemoryStore(buffers), group=group, chunks=None, consolidated=True).load()
    except (ValueError, RuntimeError) as error:
        raise InputError(f"A chunk of the {group} in {objects.name} is damaged ({error}). {mend}") from None
    del result.attrs["state"]
    result = result.set_coords(["time", "family"]) if group == "salient" else result  # format 1 has them as data
    return result.drop_encoding()


def current(writer: Writer | None, group: str, wanted: str) -> xr.Dataset | None:
    """The stored result, if it is whole and has this fingerprint."""
    if writer is None or attributes(writer).get(group, {}).get("fingerprint") != wanted:
        return None
    try:
        return load(writer, group)
    except InputError:
        return None


def keep(writer: Writer, group: str, result: xr.Dataset) -> None:
    """Give a result the fingerprint of its content, and publish it unless the store has it."""
    variables = [(hashable(own.values).view(f"i{own.dtype.itemsize}"), own.attrs) for own in result.variables.values()]
    result.attrs["fingerprint"] = name = fingerprint(result.attrs, *chain(*variables))
    if current(writer, group, name) is None:
        publish(writer, group, result)


def shown_in(store: Location, group: str | None = None) -> tuple[xr.Dataset, xr.Dataset | None]:
    """A store's main result and, if that is a map, the profile that it was made from."""
    objects = Objects(store)
    groups = attributes(objects)
    result = load(
        objects, group or next((name for name in ("salient", "stream", "watch") if name in groups), "profile")
    )
    made_from = result.attrs.get("profile_fingerprint", "")
    return result, load(objects, "profile") if groups.get("profile", {}).get("fingerprint") == made_from else None


def open_result(store: Location, group: str) -> xr.Dataset:
    """Load a finished result, checking that every chunk is there and passes its checksum.

    Parameters
    ----------
    store : path or URL
    group : {"profile", "salient", "stream", "watch"}

    Examples
    --------
    >>> import tempfile, numpy as np, daskmds as dm
    >>> with tempfile.TemporaryDirectory() as store:
    ...     _ = dm.matrix_profile(np.sin(np.arange(200)), 20, store=store)
    ...     dm.open_result(store, "profile").attrs["window"]
    20
    """
    return load(Objects(store), group)
