"""From paths, globs, folders and URLs to a list of files."""

import glob
import os
import re
import socket
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from lzma import LZMAError
from typing import Any, NamedTuple

import pyarrow as pa
from fsspec.utils import infer_compression

from daskmds.errors import InputError, redacted
from daskmds.store.objects import filesystem, is_local, storage_errors

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_KINDS = {
    "text": "csv tsv txt dat log tab",
    "parquet": "parquet pq",
    "sheet": "xlsx xlsm xls ods",
    "netcdf": "nc nc4 netcdf",
    "zarr": "zarr",
    "npy": "npy",
}
_KIND_OF = {ending: kind for kind, endings in _KINDS.items() for ending in endings.split()}


class File(NamedTuple):
    fs: Any
    path: str
    name: str  # for messages and stores: without credentials
    size: int
    version: str  # changes when the file does

    @property
    def compression(self) -> str | None:
        return infer_compression(self.path.lower())

    @property
    def kind(self) -> str:
        return _kind(self.path) or "text"

    @contextmanager
    def open(self) -> Iterator[Any]:
        with explained(self), self.fs.open(self.path, "rb", compression=self.compression) as stream:
            yield stream


@contextmanager
def explained(file: File) -> Iterator[None]:
    """Turn a library's complaint about a file's content into an InputError."""
    try:
        with storage_errors():
            yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(
            f"{file.name} is gone, or {socket.gethostname()} cannot see it. Every worker must see the input under "
            "the same path: put it on shared or object storage."
        ) from None
    except (OSError, EOFError, ValueError, zlib.error, LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        if isinstance(error, OSError) and not is_local(file.name) and not file.compression:
            raise  # the storage's fault, not the file's: worth another try
        if isinstance(error, ConnectionError | TimeoutError):
            raise
        cause = redacted(error).splitlines()[0][:200] if str(error) else type(error).__name__
        raise InputError(
            f"{file.name} cannot be read as {file.kind}: {cause}. Is it whole, and rightly named?"
        ) from None


def _kind(path: str) -> str | None:
    path = path.lower().rstrip("/")
    stem = path.rpartition(".")[0] if infer_compression(path) else path
    return _KIND_OF.get(stem.rpartition(".")[2])


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts day_2 before day_10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]{1,30})", name))], name


def _is_data(relative: str) -> bool:
    parts = relative.lower().strip("/").split("/")
    aside = any(part.startswith((".", "_", "~", "readme", "license")) or part.endswith(".zarr") for part in parts)
    return _kind(relative) is not None and not aside


def _find(url: str) -> list[File]:
    fs, path = filesystem(url)
    if fs.exists(path):
        found = {path: fs.info(path)}
    else:
        found = fs.glob(path, detail=True) if glob.has_magic(path) else {}
    for folder in [name for name, info in found.items() if info["type"] == "directory" and _kind(name) != "zarr"]:
        inside = fs.find(folder, detail=True)
        del found[folder]
        found |= {name: info for name, info in inside.items() if _is_data(name[len(folder.rstrip("/")) :])}
    if not found:
        raise InputError(f"No data file matches {redacted(url)}. Check the path; quote a glob to keep it whole.")
    files = []
    for name, info in found.items():
        info = fs.info(name) if is_local(url) else info  # a listing gives a link's size, not its target's
        marks = [info.get(key) for key in ("size", "ETag", "etag", "mtime", "ino")]
        version = " ".join(str(mark) for mark in marks if mark) if any(marks[1:]) and info["type"] == "file" else ""
        shown = name if is_local(url) else redacted(fs.unstrip_protocol(name))
        files.append(File(fs, name, shown, info.get("size") or 0, version))
    return sorted(files, key=lambda file: natural(file.path))


def is_paths(source: object) -> bool:
    first = source[0] if isinstance(source, list | tuple) and source else source
    return isinstance(first, str | os.PathLike)


def expand(paths: Paths) -> list[File]:
    """Each pattern's files in natural order, none twice."""
    if not is_paths(paths):
        raise InputError(f"Expected a path, a glob, a folder or a list of them, not {type(paths).__name__}.")
    urls = [paths] if isinstance(paths, str | os.PathLike) else paths
    with storage_errors():
        return list({file.name: file for url in urls for file in _find(os.fspath(url))}.values())
