"""A store as keys and bytes, wherever it lies. Each write is atomic."""

import json
import os
from pathlib import Path
from typing import Any

import fsspec
import zarr.abc.store
from zarr.core.buffer import cpu
from zarr.core.sync import collect_aiterator, sync
from zarr.storage import FsspecStore, LocalStore

from daskmds.errors import InputError, redacted

Location = str | os.PathLike[str] | zarr.abc.store.Store

FORMAT = 1
ROOT = "zarr.json"


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of a path or URL, and the path within it."""
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        raise InputError(
            f"Reaching {redacted(url)} needs a package that is not installed ({error}). "
            "Install daskmds with the extra s3, gcs or azure."
        ) from None
    except ValueError as error:
        raise InputError(f"{redacted(url)} is no path or URL that can be opened: {redacted(error)}") from None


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
        found = None if self._absent() else sync(self.zarr.get(key, cpu.buffer_prototype))
        return None if found is None else found.to_bytes()

    def put(self, key: str, data: bytes) -> None:
        sync(self.zarr.set(key, cpu.Buffer.from_bytes(data)))

    def put_json(self, key: str, content: Any) -> None:
        self.put(key, json.dumps(content, indent=1, sort_keys=True).encode())

    def delete(self, key: str) -> None:
        sync(self.zarr.delete(key))

    def keys(self, folder: str) -> list[str]:
        if self._absent():
            return []
        found = collect_aiterator(self.zarr.list_prefix(folder + "/"))
        return sorted(key for key in found if key.startswith(folder + "/"))

    def root(self) -> dict[str, Any] | None:
        """The root's metadata, or None where nothing is yet. Anything that is not ours is refused."""
        data = self.get(ROOT)
        if data is None:
            try:
                names = () if self._absent() else collect_aiterator(self.zarr.list_dir(""))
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
