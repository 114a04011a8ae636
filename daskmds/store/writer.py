"""A run's hold on a store, and the working state that it keeps there."""

import io
import json
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Zstd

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
_PAUSES = (0.2, 1.0, 4.0)  # seconds before each retry of a failed write


class Work(NamedTuple):
    """Working state, saved in one key and so all or nothing."""

    facts: dict[str, Any]
    arrays: dict[str, Any]


def load_work(objects: Objects, name: str) -> Work | None:
    data = objects.get(f"work/{name}.npz.zst")
    if data is None:
        return None
    try:
        with np.load(io.BytesIO(Zstd().decode(data))) as archive:
            arrays = dict(archive)
        return Work(json.loads(arrays.pop("facts").tobytes()), arrays)
    except (RuntimeError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"work/{name}.npz.zst in {objects.name} is damaged: its checksum fails. "
            "Restore it from a copy, or run on all the input with a new store."
        ) from None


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
        for pause in (*_PAUSES, None):
            try:
                self.claim.confirm()
                return super().put(key, data)
            except OSError as error:
                if pause is None or isinstance(error, PermissionError):
                    raise
                time.sleep(pause)

    def save_work(self, name: str, work: Work) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, facts=np.frombuffer(json.dumps(work.facts).encode(), np.uint8), **work.arrays)
        self.put(f"work/{name}.npz.zst", Zstd(level=1, checksum=True).encode(buffer.getbuffer()))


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
