"""Local and remote file systems, whose failures are never taken for missing files."""

import glob
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from daskmds.errors import InputError, redacted_unreached

PAUSES: tuple[float, ...] = (0.2, 1.0, 4.0)  # seconds before each retry of a failed request
_CLOUD_LIBRARIES = ("botocore", "aiobotocore", "aiohttp", "azure", "gcsfs", "google")
_REFUSED, _ABSENT = (400, 401, 403), (404, 410)  # HTTP statuses

T = TypeVar("T")
Info = dict[str, Any]  # what fsspec says of a file


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of a path or URL, and the path within it."""
    if re.match(r"(s3a?|gs|gcs|az|abfss?)://[^/@]*:.*@", url):
        raise InputError(
            f"The URL {redacted_unreached(url)} holds a password. Give credentials as the cloud's own tools take them, "
            "such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        raise InputError(
            f"Reaching {redacted_unreached(url)} needs a package that is not installed ({error}). "
            "Install daskmds with the extra s3, gcs or azure."
        ) from None
    except ValueError as error:
        raise InputError(
            f"{redacted_unreached(url)} is no path or URL that can be opened: {redacted_unreached(error)}"
        ) from None


def _library(error: BaseException | None) -> str:
    return type(error).__module__.split(".")[0]


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turn the cloud libraries' errors into OSErrors that tell absent, refused and failed apart."""
    try:
        yield
    except Exception as error:
        # Over HTTP, fsspec reports any failure as a missing file; adlfs wraps some in a RuntimeError.
        wrapped = _library(error.__cause__) == "aiohttp" or isinstance(error.__cause__, TimeoutError)
        cause = error.__cause__ if wrapped or type(error) is RuntimeError else error
        if not wrapped and _library(cause) not in _CLOUD_LIBRARIES:
            raise
        status, message = getattr(cause, "status", None) or 500, redacted_unreached(cause) or type(cause).__name__
        if status in _ABSENT:
            raise FileNotFoundError(message) from None
        refused = re.search("Credential|Auth|Profile|Param|InvalidU", type(cause).__name__)
        raise (PermissionError if refused or status in _REFUSED else ConnectionError)(message) from None


def patiently(call: Callable[[], T]) -> T:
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
    """All or nothing: a failure leaves an earlier file whole."""
    fs, path = filesystem(os.fspath(url))
    if not is_local(os.fspath(url)):
        patiently(lambda: fs.pipe_file(path, content))
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, os.fspath(url)) from None


def info(fs: Any, path: str) -> Info | None:
    try:
        return patiently(lambda: fs.info(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def children(fs: Any, folder: str) -> dict[str, Info]:
    """fsspec's `walk`, `find` and `glob` pass over a folder that they fail to list, so they are not used."""
    try:
        found = patiently(lambda: fs.ls(folder, detail=True))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return {name: entry for entry in found if (name := entry["name"].rstrip("/")) != folder.rstrip("/")}


def matching(fs: Any, pattern: str) -> dict[str, Info]:
    """The files and folders that a glob names. Only folders that may hold a match are listed."""
    steps = pattern.rstrip("/").split("/")
    wild = next(k for k, step in enumerate(steps) if glob.has_magic(step))

    def search(folder: str, steps: list[str]) -> dict[str, Info]:
        deep = steps[0] == "**"
        found = search(folder, steps[1:] or ["*"]) if deep else {}
        for name, entry in children(fs, folder).items():
            if deep:
                found |= search(name, steps) if entry["type"] == "directory" else {}
            elif fnmatchcase(name.rpartition("/")[2], steps[0]):
                if len(steps) == 1:
                    found[name] = entry
                elif entry["type"] == "directory" or entry.get("islink"):
                    found |= search(name, steps[1:])
        return found

    return search("/".join([*steps[:wild], ""]), steps[wild:])
