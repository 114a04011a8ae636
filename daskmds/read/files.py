"""From paths, globs, folders and URLs to a list of files."""

import glob
import gzip
import os
import re
import socket
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from lzma import LZMAError
from typing import Any, NamedTuple

import pyarrow as pa
from fsspec.utils import infer_compression

from daskmds import storage
from daskmds.errors import InputError, redacted, redacted_unreached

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
    version: str  # changes when the file does; empty where the storage does not say

    def __repr__(self) -> str:
        return self.name

    def has(self, version: str) -> bool:
        """A version is some marks of the file, of which a store may have kept only the first."""
        return bool(version) and f"{self.version} ".startswith(f"{version} ")

    @property
    def compression(self) -> str | None:
        return infer_compression(redacted(self.path).lower())

    @property
    def kind(self) -> str:
        return _kind(redacted(self.path)) or "text"

    @contextmanager
    def open(self) -> Iterator[Any]:
        with explained(self), self.fs.open(self.path, "rb", compression=self.compression) as stream:
            yield stream


@contextmanager
def explained(file: File) -> Iterator[None]:
    """Turn a library's complaint about a file's content into an InputError."""
    try:
        with storage.storage_errors():
            yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(
            f"{file.name} is gone, or {socket.gethostname()} cannot see it. Every worker must see the input under "
            "the same path: put it on shared or object storage."
        ) from None
    except (OSError, EOFError, ValueError, zlib.error, LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        # Decompressors raise OSError too, but without a number.
        of_content = not getattr(error, "errno", None) and (storage.is_local(file.name) or file.compression)
        if isinstance(error, OSError) and not (of_content and type(error) in (OSError, gzip.BadGzipFile)):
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


def _data_files(fs: Any, path: str, info: storage.Info, top: str) -> Iterator[tuple[str, storage.Info]]:
    if info["type"] != "directory" or _kind(path) == "zarr":
        if path == top or _is_data(path[len(top) :]):
            yield path, info
    elif path == top or _is_data(f"{path[len(top) :]}/a.csv"):
        for name, entry in storage.children(fs, path).items():
            yield from _data_files(fs, name, entry, top)


def _url_of(fs: Any, name: str, url: str, path: str) -> str:
    """The URL with a file's name in place of its path. fsspec's own leaves out the host, and the archive."""
    at = url.find(path, 0 if "://" in path else url.index("://") + 2)
    return fs.unstrip_protocol(name) if at < 0 else url[:at] + name + url[at + len(path) :].lstrip("/")


def _find(url: str) -> list[File]:
    fs, path = storage.filesystem(url)
    if info := storage.info(fs, path):
        matches = {path: info}
    else:
        matches = storage.matching(fs, path) if glob.has_magic(redacted(path)) else {}
    files = []
    for name, info in (found for top, match in matches.items() for found in _data_files(fs, top, match, top)):
        info = fs.info(name) if info.get("islink") else info  # a listing describes the link, not its target
        marks = [info.get(key) for key in ("size", "ETag", "etag", "mtime", "ino", "created")]
        version = " ".join(str(mark) for mark in marks if mark) if any(marks[1:]) and info["type"] == "file" else ""
        shown = name if storage.is_local(url) else redacted(_url_of(fs, name, url, path))
        files.append(File(fs, name, shown, info.get("size") or 0, version))
    if not files:
        raise InputError(
            f"No data file matches {redacted_unreached(url)}. Check the path; quote a glob to keep it whole. "
            "To run on what a store holds, give no input."
        )
    return sorted(files, key=lambda file: natural(file.path))


def is_paths(source: object) -> bool:
    first = source[0] if isinstance(source, list | tuple) and source else source
    return isinstance(first, str | os.PathLike)


def expand(paths: Paths) -> list[File]:
    """Each pattern's files in natural order, none twice."""
    if not (is_paths(paths) or (isinstance(paths, list | tuple) and not paths)):
        raise InputError(f"Expected a path, a glob, a folder or a list of them, not {type(paths).__name__}.")
    urls = [paths] if isinstance(paths, str | os.PathLike) else paths
    files, turns = [], Counter[str]()
    for file in {(file.name, file.path): file for url in urls for file in _find(os.fspath(url))}.values():
        turns[file.name] += 1  # URLs that differ only in their query have one name
        files.append(file if turns[file.name] == 1 else file._replace(name=f"{file.name} ({turns[file.name]})"))
    return files
