"""A run's hold on a store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from daskmds.errors import StoreBusyError
from daskmds.store.claim import FOLDER, Claim
from daskmds.store.objects import FORMAT, ROOT, Location, Objects

PROGRESS = "work/progress.json"  # there while a job is part done
# Zarr never lists the keys under an array, so declaring a folder as one hides them from every reader.
_HIDDEN = {
    "zarr_format": 3,
    "node_type": "array",
    "shape": [],
    "data_type": "int8",
    "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": []}},
    "chunk_key_encoding": {"name": "default"},
    "fill_value": 0,
    "codecs": [{"name": "bytes"}],
    "dimension_names": [],
    "attributes": {"long_name": "a folder of daskmds"},
}


def group_metadata(attributes: dict[str, object]) -> dict[str, object]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def consolidated(nodes: dict[str, object]) -> dict[str, object]:
    return {"consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": nodes}}


class Writer(Objects):
    """A new store is made only at the first write, so that bad input leaves nothing behind."""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._plain = Objects(self.zarr)
        self._plain.name = self.name
        self.claim, self.held = Claim(self._plain), False
        self.on_success: list[Callable[[], None]] = []  # last writes, for when the whole job has ended well

    def hold(self, is_new: bool = True) -> None:
        if self.held:
            return
        if is_new:
            self._plain.put_json(ROOT, group_metadata({"daskmds_format": FORMAT}) | consolidated({}), replace=False)
        self.claim.take()
        if is_new and self.keys("history"):
            raise StoreBusyError(f"Another run began {self.name} while this one read its input. Run it again.")
        self.held = True
        for key in self.keys("work"):
            if key.endswith(".partial") and not key.startswith(FOLDER):  # left by a killed run
                self.delete(key)

    def hide_folders(self) -> None:
        for folder in "work", "history":
            if self.get_json(f"{folder}/{ROOT}") is None:
                self.put_json(f"{folder}/{ROOT}", _HIDDEN)

    def put(self, key: str, data: bytes, replace: bool = True) -> None:
        self.hold()
        self.claim.confirm()
        super().put(key, data, replace)

    def delete(self, key: str) -> None:
        self.claim.confirm()
        super().delete(key)


@contextmanager
def writing(location: "Location | Writer | None") -> Iterator[Writer | None]:
    """Hold the store, if there is one, against other runs."""
    if location is None or isinstance(location, Writer):
        yield location
        return
    writer = Writer(location)
    try:
        if writer.root() is not None:
            writer.hold(is_new=False)
        yield writer
        for last_write in writer.on_success:
            last_write()
    finally:
        writer.claim.release()
