"""Run a long stream of independent tasks on the active Dask scheduler, a bounded wave at a time."""

import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT

from daskmds.errors import InputError

Label = TypeVar("Label")
T = TypeVar("T")

_RETRIES = 3
_WAVE = 16  # tasks for each local thread


def _scheduler() -> Any:
    # Asking Dask imports distributed, which a small job on threads would mostly wait for.
    asked = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return (get_scheduler() if asked else None) or dask.threaded.get


def active_client() -> Any:
    """The distributed client that Dask would use, or None."""
    owner = getattr(_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def thread_count() -> int:
    if client := active_client():
        return max(1, sum(client.nthreads().values()))
    return dask.config.get("num_workers", None) or CPU_COUNT


def unique() -> str:
    """For names in a graph, where hashing the data would cost more than it saves."""
    return uuid.uuid4().hex


def compute(*values: Any) -> Any:
    """Compute a graph with dependencies, all at once."""
    if client := active_client():
        _check_versions(client)
        with _cluster_errors():
            return client.gather(client.compute(list(values), retries=_RETRIES))
    return dask.compute(*values, scheduler=_scheduler())


def task(function: Callable[..., Any], *args: Any, **options: Any) -> Delayed:
    """A call whose arguments Dask neither hashes nor searches."""
    return dask.delayed(partial(function, *args, **options), name=None, pure=False)()


def run(tasks: Iterable[tuple[Label, Delayed]], done: Callable[[Label, Any], None], brief: bool = False) -> None:
    """Call `done(label, result)` on this thread as each task ends. `brief` work is not worth sending to a cluster."""
    client = active_client()
    if client and not brief:
        with _cluster_errors():
            return _run_on_cluster(client, iter(tasks), done)
    pending, get = iter(tasks), dask.threaded.get if client else _scheduler()
    while wave := list(islice(pending, _WAVE * (CPU_COUNT if client else thread_count()))):
        _run_wave(get, wave, done)


def gather(calls: Iterable[Delayed]) -> list[Any]:
    results: dict[int, Any] = {}
    run(enumerate(calls), results.__setitem__)
    return [results[k] for k in range(len(results))]


def on_driver(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Map over threads of this process, for work on arrays too large to send."""
    graph = {f"driver-{k}": (partial(function, item),) for k, item in enumerate(items)}
    get = dask.threaded.get if len(graph) > 1 and _scheduler() is not dask.get else dask.get
    return list(get(graph, list(graph)))


def _run_wave(get: Any, wave: list[tuple[Label, Delayed]], done: Callable[[Label, Any], None]) -> None:
    labels = {call.key: label for label, call in wave}
    keys = list(labels)

    def finished(key: Any, result: Any, *_: Any) -> None:
        if key in labels:
            done(labels.pop(key), result)

    graph = {}
    for _, call in wave:
        graph.update(call.dask)
    results = get(graph, keys, callbacks=[*Callback.active, (None, None, None, finished, None)])
    for key, result in zip(keys, results, strict=True):  # a scheduler of the user's may ignore callbacks
        finished(key, result)


@contextmanager
def _cluster_errors() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        # A task carries its data, so that a lost worker loses nothing that Dask cannot send again.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            yield
    except (KilledWorker, CancelledError) as error:
        raise ConnectionError(f"The cluster lost a task: {error}") from None


def _run_on_cluster(client: Any, pending: Any, done: Callable[[Any, Any], None]) -> None:
    from distributed import as_completed

    _check_versions(client)
    labels: dict[Any, Any] = {}
    running = as_completed(loop=client.loop)

    def top_up() -> None:
        # Asked each time, since workers come and go. Two tasks a thread hide the transfers.
        room = 2 * thread_count() + 2 - len(labels)
        wave = list(islice(pending, max(room, 0)))
        for (label, _), future in zip(wave, client.compute([call for _, call in wave], retries=_RETRIES), strict=True):
            labels[future] = label
            running.add(future)

    try:
        top_up()
        while labels:
            for future in running.next_batch():
                result = future.result()
                done(labels.pop(future), result)
                future.release()
            top_up()
    finally:
        if labels and client.status == "running":
            client.cancel(list(labels))


def _check_versions(client: Any) -> None:
    def version() -> str:  # local, so that it is sent by value to workers that lack the package
        try:
            import daskmds
        except ImportError:
            return "none"
        return daskmds.__version__

    client.wait_for_workers(1)
    for worker, theirs in client.run(version, on_error="ignore").items():
        if theirs != version():
            raise InputError(
                f"Worker {worker} has daskmds version {theirs}, but this process has {version()}. "
                "Install the same version on every worker."
            )
