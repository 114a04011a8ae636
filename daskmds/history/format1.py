"""All that knows store format 1, which kept merged rows and working state in zip files under work/.

Its results are as they are now. The rest is converted in memory when the store is opened, and written by the first
commit. Until the root's format number changes, the old files stay and the new ones do not count.
"""

import io
import json
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
from numcodecs import Blosc

from daskmds import durations
from daskmds.errors import InputError, redacted
from daskmds.history.manifest import BEGUN, Entry, Manifest, manifest_key
from daskmds.history.parts import Parts
from daskmds.read.batches import Batch
from daskmds.read.cells import plain
from daskmds.read.contents import OFFSETS, Facts
from daskmds.read.matrices import Dense, Sparse
from daskmds.read.readings import Readings
from daskmds.read.sources import Source
from daskmds.read.zones import NO_ZONE
from daskmds.store import parquet
from daskmds.store.objects import FORMAT, ROOT, Objects, concurrently
from daskmds.store.results import attributes, fingerprint
from daskmds.store.writer import Writer

_MERGED = "format 1"  # names the rows whose files it did not tell apart
_GRID = {"every": "step", "max_gap": "max_gap"}
_PIECE = 2**22  # elements of an array in a member


def _unzipped(store: Objects, name: str, needed: bool = False, derived: bool = False) -> tuple[Facts, Facts] | None:
    """Facts and arrays."""
    data = store.get(f"work/{name}.zip")
    if data is None and not needed:
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(data or b"")) as archive:
            contents = json.loads(archive.read("contents.json"))
            arrays = {label: np.empty(shape, kind) for label, (kind, shape) in contents["arrays"].items()}
            for label, array in arrays.items():
                for k, at in enumerate(range(0, array.size, _PIECE)):
                    Blosc().decode(archive.read(f"{label}/{k}"), array.reshape(-1)[at : at + _PIECE])
        return contents["facts"], arrays
    except (RuntimeError, ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile):
        if derived:
            return None
        raise InputError(
            f"work/{name}.zip in {store.name} is missing or damaged. "
            "Restore it from a copy, or run on all the input with a new store."
        ) from None


def _files(versions: dict[str, str], kind: Facts, about: Facts) -> dict[str, Entry]:
    return {redacted(name): Entry(redacted(name), mark, "file", kind, about, []) for name, mark in versions.items()}


def _series(store: Objects, parts: Parts, facts: Facts, arrays: Facts) -> tuple[Manifest, dict[str, bytes]]:
    read, times = facts["readings"], np.cumsum(arrays["steps"]) if "steps" in arrays else None
    about = {name: read[name] for name in ("names", "units", "zone")}
    kind = {"a clock": times is not None, "carried columns": len(read["names"]) - 1, "the unit": read["units"][0]}
    kind |= {"the meter": " ".join(read["meter"]) or None, "the column": None, "its values": "readings"}
    found = {"time_format": read["date_order"]} if read["date_order"] else {}
    if read["from_files"] and not read["names"][0].startswith("column "):
        kind["the column"], found["column"] = plain(read["names"][0]), read["names"][0]
    if read["from_files"] and times is not None and "timezone" not in read["asked"]:
        kind[OFFSETS] = read["zone"] != NO_ZONE
    found |= {"units": read["units"][0]} if read["units"][0] else {}
    found |= {name: durations.spell(read["grid"][key]) for name, key in _GRID.items() if read["grid"]}
    files = _files(read["files"], kind, about)
    rows = [parts.keep(piece) for piece in Readings(times, arrays["readings"], read["from_files"]).pieces()]
    if times is None and len(files) == 1:  # it had to be given whole, so all the rows are that file's
        files = {name: entry._replace(parts=rows) for name, entry in files.items()}
    else:
        files = {_MERGED: Entry(_MERGED, "", "files" if files else "memory", kind, about, rows)} | files
    later = _unzipped(store, "matches", derived=True)
    search = later[1] if later and later[0]["name"] == facts["name"] else arrays
    grid = fingerprint(arrays["grid"])
    plan = {"grid": grid, "rules": facts["rules"], "edges": arrays["edges"].tolist()}
    work = {
        f"grid/{grid}": ({"value": arrays["grid"]}, {}),
        "matches": ({"key": search["keys"]}, plan | {"todo": np.packbits(search["todo"]).tobytes().hex()}),
    }
    keys = {parquet.cache_key(name): parquet.encode(pa.table(table), own) for name, (table, own) in work.items()}
    return Manifest(files, read["asked"], found, facts["rules"]), keys


def _batch(facts: Facts, arrays: Facts) -> Batch:
    times, items = np.cumsum(arrays["steps"]) if "steps" in arrays else None, facts["items"]
    if "bits" in arrays:
        return Batch(items, Dense(arrays["bits"], facts["rows"]), times, arrays.get("groups"), facts["labels"])
    matrix = Sparse(np.append(0, np.cumsum(arrays["sizes"], dtype=np.int64)), arrays["entries"], len(items))
    batch = Batch(items, matrix, times, arrays.get("groups"), facts["labels"], arrays.get("ids"))
    if batch.ids is None:
        return batch
    # A long table was kept as whole records. Each item becomes a line, and so does a record without any.
    records = np.repeat(np.arange(batch.rows), arrays["sizes"].clip(1))
    lines = Sparse(np.append(0, np.cumsum(arrays["sizes"][records] > 0)), matrix.entries, len(items))
    return Batch(items, lines, labels=batch.labels, **{name: own[records] for name, own in batch.arrays().items()})


def _records(store: Objects, parts: Parts, facts: Facts, _: Facts) -> tuple[Manifest, dict[str, bytes]]:
    reading, asked = facts["reading"], facts["asked"]
    by = reading["frames by"].removeprefix("column ") if reading["frames by"].startswith("column ") else None
    kind = Source([], reading["form"], reading["timed"], by, reading["timezone"]).kind()
    about, files = {"zone": reading["timezone"]}, dict[str, Entry]()
    named = _files(facts["files"], kind, about)
    merged = Entry(_MERGED, "", "files" if named and reading["form"] == "long" else "memory", kind, about, [])
    for name, source, *_ in facts["chunks"]:
        entry = named.get(redacted(source), merged)
        if not source and _MERGED in files and list(files)[-1] != _MERGED:  # a table that came after a file
            entry = merged._replace(name=f"{_MERGED} {name[:8]}")
        # A file's rows may be of earlier versions, if it was rotated.
        part = parts.keep(_batch(*_unzipped(store, f"records/{name}", needed=True) or ({}, {})))
        part = part._replace(earlier=None if source and reading["timed"] else False)
        files[entry.name] = entry._replace(parts=[*(files[entry.name].parts if entry.name in files else ()), part])
    found = {"time_format": facts["date_order"]} if facts["date_order"] else {}
    found |= {"items": facts["items"]} if reading["form"] == "wide" and named else {}
    frames = (_unzipped(store, "frames", derived=True) or [{}])[0]
    reported = {  # it did not say which items an onset had named
        frame: {"rows": rows, "status": status, "onset": None if onset else []}
        for frame, (rows, status, onset) in frames.get("reported", {}).items()
    }
    manifest = Manifest(files | {name: named[name] for name in named if name not in files}, asked, found)
    manifest.options, manifest.settings = asked | ({"by": by} if by and named else {}), frames.get("options", {})
    return manifest, {"history/reported.json": json.dumps(reported).encode()}


def stage(store: Objects | None) -> None:
    """Let a store of format 1 read as one of this format."""
    root = store.root() if store else None
    if not store or not root or root["attributes"]["daskmds_format"] != 1 or store.unwritten:
        return
    keys: dict[str, bytes] = {}
    for kind, group, convert in ("series", "profile", _series), ("records", "stream", _records):
        if work := _unzipped(store, kind, needed=group in attributes(store)):
            parts = Parts(store, kind)
            manifest, derived = convert(store, parts, *work)
            names = [part.name for entry in manifest.held() for part in entry.parts]
            keys |= derived | {parts.key(name): parts.encode(name) for name in names}
            keys[manifest_key(kind)] = manifest.encode()
    store.unwritten = keys


def migrate(writer: Writer) -> None:
    root: Any = writer.root()
    if root["attributes"]["daskmds_format"] == 1:
        concurrently(lambda key: writer.put(key, writer.unwritten[key]), writer.unwritten)
        begun = [kind for kind in ("series", "records") if manifest_key(kind) in writer.unwritten]
        writer.put_json(ROOT, root | {"attributes": {"daskmds_format": FORMAT, BEGUN: begun}})
        writer.unwritten = {}
    concurrently(writer.delete, [key for key in writer.keys("work") if key.endswith(".zip")])
