"""Run tasks through a distributed client, whose workers and scheduler may go at any time.

Each of the client's own blocking calls can wait for ever, so they run on its event loop while this thread keeps watch.
"""

import asyncio
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from itertools import islice
from typing import Any

import dask
from dask.delayed import Delayed
from dask.utils import parse_timedelta
from distributed import KilledWorker, get_worker, worker_client
from distributed.comm import CommClosedError

from daskmds import durations
from daskmds.errors import InputError

WORKER_TIMEOUT: ContextVar[int] = ContextVar("worker_timeout")  # in nanoseconds; the command line's overrides the key
_TIMEOUT_KEY = "daskmds.worker-timeout"
_RETRIES = 3
_POLL_SECONDS = 0.25
_MOST_PER_THREAD = 16  # tasks in flight, each of which holds its data in the scheduler
_SENDING = threading.Lock()  # catch_warnings is not safe on two threads at once


def compute(client: Any, values: Collection[Any]) -> tuple[Any, ...]:
    """The values of one graph."""
    with _watched(client) as watch:
        fetch = watch.fetch(watch.submit(list(values)))
        watch.wait([fetch])
        return tuple(fetch.result())


def persist(client: Any, values: list[Any]) -> list[Any]:
    with _lost_as_connection_error(client), _sending():
        return list(client.persist(values, retries=_RETRIES))


@contextmanager
def _sending() -> Iterator[None]:
    # The graph carries its data, so that a lost worker loses nothing that Dask cannot send again.
    with _SENDING, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def as_completed(client: Any, tasks: Iterator[tuple[Any, Delayed]]) -> Generator[tuple[Any, Any], None, None]:
    """Each task's label and result as it ends, with a bounded number in flight."""
    labels: dict[Future[Any], Any] = {}
    ends: deque[float] = deque()
    horizon = 2 * parse_timedelta(dask.config.get("distributed.adaptive.target-duration"))
    with _watched(client) as watch:
        while True:
            while ends and ends[0] < time.monotonic() - horizon:
                ends.popleft()
            if wave := list(islice(tasks, max(_in_flight(watch.threads, len(ends)) - len(labels), 0))):
                fetches = map(watch.fetch, watch.submit([call for _, call in wave]))
                labels.update(zip(fetches, (label for label, _ in wave), strict=True))
            if not labels:
                return
            for fetch in watch.wait(labels):
                ends.append(time.monotonic())
                yield labels.pop(fetch), fetch.result()


def thread_counts(client: Any) -> list[int]:
    """By worker."""
    with _lost_as_connection_error(client):
        return list(_ask(client, client.nthreads).values())


def on_every_worker(client: Any, function: Callable[[], Any]) -> None:
    """Raise what it raises there. A worker may leave meanwhile."""
    with _lost_as_connection_error(client):
        for outcome in _ask(client, client.run, function, on_error="return").values():
            if isinstance(outcome, Exception) and not isinstance(outcome, OSError):
                raise outcome


def answer_seconds() -> float:
    """The least time that a scheduler gets to answer. It outlasts Dask's own limit, whose errors say more."""
    return 2 * parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def _in_flight(threads: int, recently_ended: int) -> int:
    """Two tasks a thread hide the transfers. Short tasks take more: an adaptive cluster grows only while its backlog
    outlasts its target duration, so as many wait as ended in twice that time."""
    return min(max(2 * (threads + 1), recently_ended), _MOST_PER_THREAD * (threads + 1))


def _worker_timeout() -> int:
    if given := WORKER_TIMEOUT.get(None):
        return given
    value = dask.config.get(_TIMEOUT_KEY, 600)
    # Dask's other keys take a bare number as seconds.
    return durations.nanoseconds(_TIMEOUT_KEY, f"{value}s" if durations.is_count(value) else value)


class _Watch:
    """The tasks of one call, and the workers that they may run on."""

    def __init__(self, client: Any) -> None:
        self.client, self.timeout = client, _worker_timeout()
        self.threads = 0
        self.checked: set[str] = set()
        self.empty_since: float | None = None
        self.futures: dict[Future[Any], Any] = {}  # Dask's, by their fetch. Dropping one releases its task.

    def submit(self, values: list[Any]) -> list[Any]:
        with _sending():
            return self.client.compute(values, retries=_RETRIES)

    def fetch(self, futures: Any) -> Future[Any]:
        fetch = _on_loop(self.client, self.client.gather, futures)
        self.futures[fetch] = futures
        return fetch

    def wait(self, fetches: Collection[Future[Any]]) -> set[Future[Any]]:
        """Those that have ended, once any has."""
        while True:
            ended = wait(fetches, _POLL_SECONDS, FIRST_COMPLETED).done
            self.check_workers()  # after the wait, so that a result never comes before its worker's check
            if ended:
                for fetch in ended:
                    del self.futures[fetch]
                return ended
            if self.empty_since is not None and time.monotonic() - self.empty_since > self.timeout / durations.SECOND:
                raise ConnectionError(
                    f"The cluster has had no worker for {durations.spell(self.timeout)}. To wait longer, give "
                    f"--worker-timeout, worker_timeout under [cluster], or Dask's config key {_TIMEOUT_KEY}."
                )

    def check_workers(self) -> None:
        threads = _ask(self.client, self.client.nthreads)
        self.threads = sum(threads.values())
        if threads:
            self.empty_since = None
        elif self.empty_since is None:
            self.empty_since = time.monotonic()
        if new := list(threads.keys() - self.checked):
            versions = _ask(self.client, self.client.run, _version_probe(), workers=new, on_error="ignore")
            for worker, version in versions.items():
                _check_version(f"Worker {worker}", version)
            self.checked.update(versions)

    def cancel(self) -> None:
        if self.futures and self.client.status == "running":
            _ask(self.client, self.client.cancel, list(self.futures.values()))


@contextmanager
def _watched(client: Any) -> Iterator[_Watch]:
    watch = _Watch(client)
    with _seceded(), _lost_as_connection_error(client):
        _check_version("The scheduler", _ask(client, client.run_on_scheduler, _version_probe()))  # it unpickles graphs
        watch.check_workers()
        try:
            yield watch
        finally:
            watch.cancel()


def _seceded() -> AbstractContextManager[Any]:
    """Inside a task, lend its thread's place to the tasks that it waits for."""
    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


@contextmanager
def _lost_as_connection_error(client: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # A client without a scheduler fails in many ways, AttributeError among them.
        if client.status != "running" or isinstance(error, CommClosedError):
            raise ConnectionError("The connection to the cluster's scheduler was lost.") from error
        if isinstance(error, KilledWorker | CancelledError):
            raise ConnectionError(f"The cluster lost a task: {error}") from None
        raise


def _on_loop(client: Any, method: Callable[..., Any], *args: Any, **options: Any) -> Future[Any]:
    async def call() -> Any:
        return await method(*args, **options)  # on its own loop, a client's methods return awaitables

    if client.status != "running":
        raise ConnectionError(f"The client is {client.status}.")
    return asyncio.run_coroutine_threadsafe(call(), client.loop.asyncio_loop)


def _ask(client: Any, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a method of the client. A scheduler that froze, or whose host is gone, closes no connection."""
    patience = max(_worker_timeout() / durations.SECOND, answer_seconds())
    answer, deadline = _on_loop(client, method, *args, **options), time.monotonic() + patience
    while not wait([answer], _POLL_SECONDS).done:
        if client.status != "running" or time.monotonic() > deadline:
            answer.cancel()
            raise ConnectionError(f"The cluster has not answered for {durations.about(patience)}.")
    return answer.result()


def _version_probe() -> Callable[[], str]:
    def version() -> str:  # local, so that it is sent by value to processes that lack the package
        try:
            import daskmds
        except ImportError:
            return "none"
        return daskmds.__version__

    return version


def _check_version(owner: str, version: str) -> None:
    if version != (ours := _version_probe()()):
        raise InputError(
            f"{owner} has daskmds version {version}, but this process has {ours}. "
            "Install the same version on the scheduler and every worker."
        )
