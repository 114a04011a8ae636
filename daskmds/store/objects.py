"""A store as keys and bytes, wherever it lies. Each write is atomic."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import fsspec
import zarr.abc.store
from zarr.core.buffer import cpu
from zarr.core.sync import collect_aiterator, sync
from zarr.storage import FsspecStore, LocalStore

from daskmds.errors import InputError, redacted

Location = str | os.PathLike[str] | zarr.abc.store.Store

FORMAT = 1
ROOT = "zarr.json"
PAUSES: tuple[float, ...] = (0.2, 1.0, 4.0)  # seconds before each retry of a failed request

T = TypeVar("T")


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of a path or URL, and the path within it."""
    if re.match(r"(s3a?|gs|gcs|az|abfss?)://[^/@]*:.*@", url):
        raise InputError(
            f"The URL {redacted(url)} holds a password. Give credentials as the cloud's own tools take them, "
            "such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        raise InputError(
            f"Reaching {redacted(url)} needs a package that is not installed ({error}). "
            "Install daskmds with the extra s3, gcs or azure."
        ) from None
    except ValueError as error:
        raise InputError(f"{redacted(url)} is no path or URL that can be opened: {redacted(error)}") from None


@contextmanager
def storage_errors() -> Iterator[None]:
    """The cloud libraries have errors of their own; callers expect OSError."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.split(".")[0] not in (
            "botocore",
            "aiobotocore",
            "aiohttp",
            "azure",
            "gcsfs",
            "google",
        ):
            raise
        refused = re.search("Credential|Auth|Profile|Param", type(error).__name__)
        raise (PermissionError if refused else ConnectionError)(redacted(error)) from None


def _patiently(call: Callable[[], T]) -> T:
    for pause in PAUSES:
        try:
            with storage_errors():
                return call()
        except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise
        except OSError:
            time.sleep(pause)
    with storage_errors():
        return call()


def write_file(url: str | os.PathLike[str], content: bytes) -> None:
    fs, path = filesystem(os.fspath(url))
    _patiently(lambda: fs.pipe_file(path, content))


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def group_metadata(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


class Objects:
    def __init__(self, location: Location) -> None:
        self.name = redacted(location)
        if isinstance(location, zarr.abc.store.Store):
            self.zarr = location
        elif not isinstance(location, str | os.PathLike) or not self.name:
            raise InputError(f"store must be a path or a URL, not {location!r}.")
        elif is_local(url := os.fspath(location)):
            path = Path(filesystem(url)[1])  # file:// through fsspec would not write atomically
            if any(part.is_file() for part in (path, *path.parents)):
                raise InputError(f"{self.name} is, or lies under, a file. Name a new or empty folder for the store.")
            self.zarr = LocalStore(path)
        else:
            filesystem(url)
            self.zarr = FsspecStore.from_url(url, storage_options={"use_listings_cache": False})

    def _absent(self) -> bool:
        # Zarr would create the folder merely by reading from it.
        return isinstance(self.zarr, LocalStore) and not self.zarr.root.exists()

    def get(self, key: str) -> bytes | None:
        found = None if self._absent() else _patiently(lambda: sync(self.zarr.get(key, cpu.buffer_prototype)))
        return None if found is None else found.to_bytes()

    def put(self, key: str, data: bytes) -> None:
        _patiently(lambda: sync(self.zarr.set(key, cpu.Buffer.from_bytes(data))))

    def put_json(self, key: str, content: Any) -> None:
        self.put(key, json.dumps(content, indent=1, sort_keys=True).encode())

    def delete(self, key: str) -> None:
        _patiently(lambda: sync(self.zarr.delete(key)))

    def keys(self, folder: str) -> list[str]:
        if self._absent():
            return []
        found = _patiently(lambda: collect_aiterator(self.zarr.list_prefix(folder + "/")))
        return sorted(key for key in found if key.startswith(folder + "/"))

    def root(self) -> dict[str, Any] | None:
        """The root's metadata, or None where nothing is yet. Anything that is not ours is refused."""
        data = self.get(ROOT)
        if data is None:
            try:
                names = () if self._absent() else _patiently(lambda: collect_aiterator(self.zarr.list_dir("")))
            except FileNotFoundError:
                names = ()
            # A run killed in its very first write leaves a partial file and nothing else.
            if all(name.startswith("zarr.") and name.endswith(".partial") for name in names if name):
                return None
        try:
            root = json.loads(data or b"")
            version = root["attributes"]["daskmds_format"]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.name} holds something that is not a daskmds store, and was left as it is. "
                "Name a new or empty folder."
            ) from None
        if version != FORMAT:
            raise InputError(f"{self.name} has store format {version}, and this daskmds reads {FORMAT}. Upgrade it.")
        return root


def existing(location: Location | None) -> Objects | None:
    """The store to read from, if one was named and has been begun."""
    objects = None if location is None else Objects(location)
    return objects if objects and objects.root() else None
