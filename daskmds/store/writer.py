"""A run's hold on a store, and the working state that it keeps there."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Blosc

from daskmds.errors import InputError
from daskmds.store.claim import Claim
from daskmds.store.objects import FORMAT, ROOT, Location, Objects, group_metadata

# Zarr never lists the keys under an array, so declaring `work` as one hides them from every reader.
_WORK = {
    "zarr_format": 3,
    "node_type": "array",
    "shape": [],
    "data_type": "int8",
    "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": []}},
    "chunk_key_encoding": {"name": "default"},
    "fill_value": 0,
    "codecs": [{"name": "bytes"}],
    "dimension_names": [],
    "attributes": {"long_name": "holds the state that daskmds resumes and appends from"},
}
PROGRESS = "work/progress.json"  # there while a job is part done
_CODEC, _PIECE = Blosc("lz4", 5, Blosc.SHUFFLE), 2**22  # elements


class Work(NamedTuple):
    """Working state, saved in one key and so all or nothing."""

    facts: dict[str, Any]
    arrays: dict[str, Any]


def work_key(name: str) -> str:
    return f"work/{name}.zip"


def load_work(objects: Objects, name: str) -> Work | None:
    data = objects.get(work_key(name))
    if data is None:
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            contents = json.loads(archive.read("contents.json"))
            arrays = {label: np.empty(shape, kind) for label, (kind, shape) in contents["arrays"].items()}
            for member, piece in _pieces(arrays):
                _CODEC.decode(archive.read(member), piece)
        return Work(contents["facts"], arrays)
    except (RuntimeError, ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile):
        raise InputError(
            f"{work_key(name)} in {objects.name} is damaged: its checksum fails. "
            "Restore it from a copy, or run on all the input with a new store."
        ) from None


def _pieces(arrays: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for label, array in arrays.items():
        flat = np.ascontiguousarray(array).reshape(-1)
        for k, at in enumerate(range(0, len(flat), _PIECE)):
            yield f"{label}/{k}", flat[at : at + _PIECE]


class Writer(Objects):
    """A new store is made only at the first write, so that bad input leaves nothing behind."""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._plain = Objects(self.zarr)
        self._plain.name = self.name
        self.claim = Claim(self._plain)
        self.held = False

    def hold(self) -> None:
        if self.held:
            return
        if self.root() is None:
            contents = {"kind": "inline", "must_understand": False, "metadata": {}}
            root = {**group_metadata({"daskmds_format": FORMAT}), "consolidated_metadata": contents}
            self._plain.put_json(ROOT, root)
        if self.get("work/zarr.json") is None:
            self._plain.put_json("work/zarr.json", _WORK)
        self.claim.take()
        self.held = True

    def put(self, key: str, data: bytes) -> None:
        self.hold()
        self.claim.confirm()
        super().put(key, data)

    def delete(self, key: str) -> None:
        self.claim.confirm()
        super().delete(key)

    def save_work(self, name: str, work: Work) -> None:
        buffer, kinds = io.BytesIO(), {label: (array.dtype.str, array.shape) for label, array in work.arrays.items()}
        with zipfile.ZipFile(buffer, "w") as archive:  # which keeps a checksum of each member
            archive.writestr(zipfile.ZipInfo("contents.json"), json.dumps({"facts": work.facts, "arrays": kinds}))
            for member, piece in _pieces(work.arrays):
                archive.writestr(zipfile.ZipInfo(member), _CODEC.encode(piece))
        self.put(work_key(name), buffer.getvalue())


@contextmanager
def writing(location: "Location | Writer | None") -> Iterator[Writer | None]:
    """Hold the store, if there is one, against other runs."""
    if location is None or isinstance(location, Writer):
        yield location
        return
    writer = Writer(location)
    try:
        if writer.root() is not None:
            writer.hold()
            for key in writer.keys("work"):
                if key.endswith(".partial") and "/claims/" not in key:  # left by a killed run
                    writer.delete(key)
        yield writer
    finally:
        writer.claim.release()
