"""What one file holds, whether a series or records; and the files that could not be read."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.errors import InputError
from daskmds.read.files import File
from daskmds.storage import is_local

T = TypeVar("T")
Facts = dict[str, Any]

OFFSETS = "UTC offsets (see timezone)"  # the aspect of a kind that says whether stamps have them

_BUNDLE_FILES, _BUNDLE_BYTES = 64, 2**20  # small files share a task
_TINY, _TINY_FILES = 2**14, threading.Lock()


class Rows(Protocol):
    """Readings or records, in the file's order."""

    @property
    def rows(self) -> int: ...
    @property
    def size(self) -> int: ...  # bytes
    @property
    def times(self) -> NDArray[np.int64] | None: ...
    def take(self, rows: Any) -> Self: ...
    def hashes(self) -> NDArray[np.uint64]: ...
    def blank(self) -> NDArray[np.bool_]: ...
    def content(self) -> list[Any]: ...
    @property
    def unended(self) -> bool: ...  # whether the last row may be half written


class Content(NamedTuple):
    name: str
    version: str | None  # None for an array or a table in memory
    pieces: Iterable[Rows]  # reading them may yet find the file broken
    kind: Facts  # what all files of one history must agree on, unless it is None
    about: Facts  # names, units and zone


def caught(call: Callable[..., T], *args: Any) -> T | InputError:
    try:
        return call(*args)
    except InputError as error:
        return InputError(str(error))


def checked(result: T | InputError) -> T:
    if isinstance(result, InputError):
        raise result
    return result


def _turn(files: list[File]) -> AbstractContextManager[Any]:
    """Tiny local files are read by one thread at a time: more would spend twice as long passing the GIL around."""
    return _TINY_FILES if all(0 < file.size < _TINY and is_local(file.name) for file in files) else nullcontext()


def _bundle(read: Callable[..., T], jobs: list[tuple[Any, ...]]) -> list[T | InputError]:
    with _turn([job[0].file for job in jobs]):
        return [caught(read, *job) for job in jobs]


def read_parts(read: Callable[..., T], jobs: list[tuple[Any, ...]]) -> Iterator[T | InputError]:
    """`read(table, ...)` for each job in turn, through Dask and a bounded number at a time."""
    bundles: list[list[tuple[Any, ...]]] = []
    size = _BUNDLE_BYTES
    for job in jobs:
        size += job[0].file.size or _BUNDLE_BYTES
        if size > _BUNDLE_BYTES or len(bundles[-1]) == _BUNDLE_FILES:
            bundles.append([])
            size = job[0].file.size
        bundles[-1].append(job)
    pending = iter(bundles)
    while wave := list(islice(pending, 8 * tasks.thread_count())):
        for results in tasks.gather(tasks.task(_bundle, read, bundle) for bundle in wave):
            yield from results


class Broken(dict[str, str]):
    """The files that were set aside, each with its fault. Unless `skip` is set, the first is refused."""

    def __init__(self, skip: bool, has_others: bool = False) -> None:
        self.skip, self.has_others = skip, has_others  # without other files there is nothing to go on with

    @contextmanager
    def blaming(self, name: str, advise: bool = True) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self[name] = str(error) if name in str(error) else f"In {name}: {error}"
            if not self.skip:
                raise InputError(
                    self[name] + (" To go on without that file, set skip_broken." if advise and self.has_others else "")
                ) from None

    def each(self, files: list[File], call: Callable[[File], T | None]) -> list[T]:
        found = []
        groups = [files[at : at + _BUNDLE_FILES // 4] for at in range(0, len(files), _BUNDLE_FILES // 4)]

        def opened(group: list[File]) -> list[T | InputError | None]:
            with _turn(group):
                return [caught(call, file) for file in group]

        results = tasks.on_driver(opened, groups)
        for file, result in zip(files, (result for group in results for result in group), strict=True):
            with self.blaming(file.name):
                found.append(checked(result))
        return [result for result in found if result is not None]
