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
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from lzma import LZMAError
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import compressions

from daskmds import storage, tasks
from daskmds.errors import InputError, redacted, redacted_unreached

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_KINDS = {
    "text": "csv tsv txt dat log tab",
    "parquet": "parquet pq",
    "sheet": "xlsx xlsm xls ods",
    "netcdf": "nc nc4 netcdf",
    "zarr": "zarr",
    "npy": "npy",
    "json": "json jsonl ndjson",
}
_KIND_OF = {ending: kind for kind, endings in _KINDS.items() for ending in endings.split()}
# Hidden files, manuals, and the markers of Spark and its like.
_ASIDE = re.compile(
    r"(?i)[.~].*|readme.*|license(\.\w+)?|_(success|temporary|delta_log|(common_|spark_)?metadata|(started|committed)_.*)"
)
_DOCUMENT = re.compile(r"(?i)\.(pdf|docx?|html?|md|png|jpe?g)$")


class Member(NamedTuple):
    """A file in a zip."""

    name: str
    listing: str  # changes when the zip may have


class File(NamedTuple):
    fs: Any
    path: str
    name: str  # for messages and stores: without credentials
    size: int
    version: str  # changes when the file does; empty where the storage does not say
    member: Member | None = None

    def __repr__(self) -> str:
        return self.name

    def has(self, version: str) -> bool:
        """A version is some marks of the file, of which a store may have kept only the first."""
        return bool(version) and f"{self.version} ".startswith(f"{version} ")

    @property
    def _own_path(self) -> str:
        return self.member.name if self.member else redacted(self.path) if "://" in self.path else self.path

    @property
    def is_packed(self) -> bool:
        return bool(self.member or _compression(self._own_path))

    @property
    def kind(self) -> str:
        return _kind(self._own_path) or "text"

    def _unzipped(self, member: Member) -> Any:
        if _compression(member.name) == "zip":
            raise InputError(f"{self.name} is a zip in a zip. Unpack the outer one.")
        try:
            return _archive(self.fs, self.path, member.listing).open(member.name)
        except (KeyError, RuntimeError) as error:  # gone, encrypted, or packed by a rare method
            raise InputError(f"{self.name} cannot be unpacked: {error}. Unpack it first.") from None

    @contextmanager
    def open(self) -> Iterator[Any]:
        with explained(self):
            packed = self._unzipped(self.member) if self.member else self.fs.open(self.path, "rb")
            with packed, compr[_compression(self._own_path)](packed, mode="r") as stream:
                yield stream


@lru_cache(maxsize=4)
def _archive(fs: Any, path: str, listing: str) -> zipfile.ZipFile:
    """Kept open, since a zip's whole directory is read to open one member."""
    return zipfile.ZipFile(fs.open(path, "rb"))


def keys_in(name: str) -> dict[str, str]:
    """The Hive keys in a file's path, as in lake/meter=oven/part-0.parquet."""
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if re.match(r"\w[^=]*=", folder))
    return {unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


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
    except (
        OSError,
        EOFError,
        RecursionError,
        ValueError,
        zlib.error,
        LZMAError,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as error:
        # Decompressors raise OSError too, but without a number.
        of_content = not getattr(error, "errno", None) and (storage.is_local(file.name) or file.is_packed)
        if isinstance(error, OSError) and not (of_content and type(error) in (OSError, gzip.BadGzipFile)):
            raise
        cause = redacted(error).splitlines()[0][:200] if str(error) else type(error).__name__
        raise InputError(
            f"{file.name} cannot be read as {file.kind}: {cause}. Is it whole, and rightly named?"
        ) from None


def _compression(path: str) -> str | None:
    if path.lower().endswith(".gzip"):  # of Parquet, that names the codec within
        return None if path.lower().endswith(".parquet.gzip") else "gzip"
    return compressions.get(path.rpartition(".")[2].lower())


def _kind(path: str) -> str | None:
    path = path.lower().rstrip("/")
    stem = path.rpartition(".")[0] if _compression(path) else path.removesuffix(".gzip")
    return _KIND_OF.get(stem.rpartition(".")[2])


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts day_2 before day_10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]{1,30})", name))], name


def _is_aside(relative: str) -> bool:
    return any(part.startswith("_") or _ASIDE.fullmatch(part) for part in relative.split("/"))


def _tables(names: Any) -> list[str]:
    """Of the files in a folder or zip, those that hold tables. JSON beside other formats describes them."""
    known = [name for name in names if _kind(name)]
    return [name for name in known if _kind(name) != "json"] or known


def _walk(fs: Any, folder: str) -> Iterator[tuple[str, storage.Info]]:
    for name, info in storage.children(fs, folder).items():
        if _is_aside(name.rpartition("/")[2]) or _kind(name) == "zarr":
            continue
        yield from _walk(fs, name) if info["type"] == "directory" else [(name, info)]


def _data_files(fs: Any, path: str, info: storage.Info) -> dict[str, storage.Info]:
    if info["type"] != "directory" or _kind(path) == "zarr":
        return {path: info}
    found = dict(_walk(fs, path))
    return {name: found[name] for name in (*_tables(found), *(name for name in found if _compression(name) == "zip"))}


def _matches(fs: Any, pattern: str) -> dict[str, storage.Info]:
    """A wildcard passes over hidden files and markers, unless the pattern spells their first character."""
    steps = pattern.split("/")
    fixed = next(k for k, step in enumerate(steps) if glob.has_magic(step))
    firsts = {step[:1] for step in steps[fixed:]}
    return {
        name: info
        for name, info in storage.matching(fs, pattern).items()
        if not any(_ASIDE.fullmatch(part) and part[0] not in firsts for part in name.split("/")[fixed:])
    }


def _members(file: File, pattern: str | None) -> list[File]:
    """The tables in a zip. A zip of one is a compressed file, and keeps its name."""
    if _compression(redacted(file.path)) != "zip":
        return [file]
    listing = file.version or tasks.unique()
    with suppress(InputError), explained(file):  # a broken zip is refused, or set aside, when it is read
        entries = _archive(file.fs, file.path, listing).NameToInfo
        if pattern in entries:
            names = [pattern]
        else:
            names = [name for name in entries if not (name.endswith("/") or _is_aside(name))]
            names = (
                [name for name in names if fnmatchcase(name, pattern)]
                if pattern
                else _tables(names) or [name for name in names if not _DOCUMENT.search(name)]
            )
        if len(names) == 1 and not pattern:
            return [file._replace(member=Member(names[0], listing))]
        sizes = {name: entries[name].file_size for name in names}
        return [
            File(file.fs, file.path, f"{file.name}/{name}", size, f"{size} {entries[name].CRC}", Member(name, listing))
            for name, size in sizes.items()
        ]
    return [file]


def _url_of(fs: Any, name: str, url: str, path: str) -> str:
    """The URL with a file's name in place of its path. fsspec's own leaves out the host, and the archive."""
    at = url.find(path, 0 if "://" in path else url.index("://") + 2)
    return fs.unstrip_protocol(name) if at < 0 else url[:at] + name + url[at + len(path) :].lstrip("/")


def _listed(url: str) -> list[File]:
    fs, path = storage.filesystem(url)
    if info := storage.info(fs, path):
        matches = {path: info}
    else:
        matches = _matches(fs, path) if glob.has_magic(redacted(path)) else {}
    files = []
    for name, info in (found for top, match in matches.items() for found in _data_files(fs, top, match).items()):
        info = fs.info(name) if info.get("islink") else info  # a listing describes the link, not its target
        marks = [info.get(key) for key in ("size", "ETag", "etag", "mtime", "ino", "created")]
        version = " ".join(str(mark) for mark in marks if mark) if any(marks[1:]) and info["type"] == "file" else ""
        shown = name if storage.is_local(url) else redacted(_url_of(fs, name, url, path))
        files.append(File(fs, name, shown, info.get("size") or 0, version))
    return files


def _find(url: str) -> list[File]:
    listed, pattern = _listed(url), None
    if not listed and (zipped := re.fullmatch(r"(.*?\.zip)/(.+)", url, re.IGNORECASE)):
        listed, pattern = _listed(zipped[1]), zipped[2]
    files = [member for file in listed for member in _members(file, pattern)]
    if not files:
        raise InputError(
            f"No data file matches {redacted_unreached(url)}. Check the path; quote a glob to keep it whole. "
            "To run on what a store holds, give no input."
        )
    return sorted(files, key=lambda file: (natural(file.path), natural(file.name)))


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
