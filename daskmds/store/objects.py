"""A store as keys and bytes, wherever it lies. Each write is atomic."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import zarr.abc.store
from fsspec.asyn import get_loop
from zarr.buffer import cpu, default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore

from daskmds.errors import InputError, redacted
from daskmds.storage import filesystem, is_local, patiently

Location = str | os.PathLike[str] | zarr.abc.store.Store

FORMAT = 2
ROOT = "zarr.json"
_REQUESTS = 8  # at a time

T = TypeVar("T")


def _request(call: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Zarr's stores are asynchronous, and it has no public way to wait for them."""
    return patiently(lambda: asyncio.run_coroutine_threadsafe(call(), get_loop()).result())


async def _listed(names: AsyncIterator[str]) -> list[str]:
    return [name async for name in names]


def concurrently(request: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(_REQUESTS) as pool:
        return list(pool.map(request, items))


class Objects:
    def __init__(self, location: Location) -> None:
        self.name = redacted(location)
        self.unwritten: dict[str, bytes] = {}  # keys of a migration, which read as if they were stored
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
        if key in self.unwritten or self._absent():
            return self.unwritten.get(key)
        found = _request(lambda: self.zarr.get(key, default_buffer_prototype()))
        return None if found is None else found.to_bytes()

    def get_json(self, key: str) -> Any:
        """None if it is missing or damaged."""
        try:
            return json.loads(self.get(key) or b"")
        except ValueError:
            return None

    def put(self, key: str, data: bytes, replace: bool = True) -> None:
        write = self.zarr.set if replace else self.zarr.set_if_not_exists
        _request(lambda: write(key, cpu.Buffer.from_bytes(data)))

    def put_json(self, key: str, content: Any, replace: bool = True) -> None:
        self.put(key, json.dumps(content, indent=1, sort_keys=True).encode(), replace)

    def delete(self, key: str) -> None:
        _request(lambda: self.zarr.delete(key))

    def keys(self, folder: str) -> list[str]:
        found = [] if self._absent() else _request(lambda: _listed(self.zarr.list_prefix(folder + "/")))
        return sorted(key for key in {*found, *self.unwritten} if key.startswith(folder + "/"))

    def root(self) -> dict[str, Any] | None:
        """The root's metadata, or None where nothing is yet. Anything that is not ours is refused."""
        root = self.get_json(ROOT)
        if root is None:
            try:
                names = [] if self._absent() else _request(lambda: _listed(self.zarr.list_dir("")))
            except FileNotFoundError:
                names = []
            # A run killed in its very first write leaves a partial file and nothing else.
            if all(name.startswith("zarr.") and name.endswith(".partial") for name in names if name):
                return None
            root = self.get_json(ROOT)  # another run may just have begun the store
        try:
            version = root["attributes"]["daskmds_format"]
        except (KeyError, TypeError):
            raise InputError(
                f"{self.name} is not a daskmds store, or its {ROOT} is damaged, and it was left as it is. "
                "Name a new or empty folder, or restore that file from a copy."
            ) from None
        if version not in range(1, FORMAT + 1):
            raise InputError(f"{self.name} has store format {version}, and this daskmds reads {FORMAT}. Upgrade it.")
        return root


def existing(location: Location | None) -> Objects | None:
    """The store to read from, if one was named and has been begun."""
    objects = None if location is None else Objects(location)
    return objects if objects and objects.root() else None
