"""Run work on the active Dask scheduler.

`run` takes a long stream of independent tasks, a bounded number at a time, and `gather` is `run` into a list.
`compute` takes one graph. `daskmds.cluster` does both for a distributed client, and is imported only for one.
"""

import sys
import uuid
from collections.abc import Callable, Iterable
from contextlib import closing
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from dask.task_spec import DataNode

Label = TypeVar("Label")
T = TypeVar("T")

# The command line's client. Dask forgets one that has lost its scheduler, and the job would go on on threads.
CLIENT: ContextVar[Any] = ContextVar("client")
_WAVE = 16  # tasks for each local thread


def active_client() -> Any:
    """The distributed client that Dask would use, or None."""
    owner = getattr(_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def thread_count() -> int:
    return sum(_threads_by_process())


def process_count() -> int:
    return len(_threads_by_process())


def unique() -> str:
    """For names in a graph, where hashing the data would cost more than it saves."""
    return uuid.uuid4().hex


def task(function: Callable[..., Any], *args: Any, needs: Iterable[Delayed] = (), **options: Any) -> Delayed:
    """A call whose arguments Dask neither hashes nor searches. The results of `needs` follow them."""
    return dask.delayed(partial(function, *args, **options), name=None, pure=False)(*needs)


def compute(*values: Any) -> Any:
    """Compute a graph with dependencies, all at once."""
    if client := active_client():
        from daskmds import cluster

        return cluster.compute(client, values)
    return dask.compute(*values, scheduler=_scheduler())


def is_remote(brief: bool = False) -> bool:
    """Whether tasks go to a cluster. `brief` work is not worth sending."""
    return not brief and active_client() is not None


def persist(calls: list[Delayed], brief: bool = False) -> list[Delayed]:
    """Run these once, however many tasks need them. A cluster holds the results, and keeps how to make them again."""
    if is_remote(brief):
        from daskmds import cluster

        return cluster.persist(active_client(), calls)
    return [_literal(result) for result in gather(calls, brief)]


def share(values: list[Any], brief: bool = False) -> list[Delayed]:
    """For tasks that need them. A cluster is sent them once, in the background, so they must not change."""
    literals = [_literal(value) for value in values]
    return persist(literals) if is_remote(brief) else literals


def run(tasks: Iterable[tuple[Label, Delayed]], done: Callable[[Label, Any], None], brief: bool = False) -> None:
    """Call `done(label, result)` on this thread as each task ends."""
    client, pending = active_client(), iter(tasks)
    if is_remote(brief):
        from daskmds import cluster

        with closing(cluster.as_completed(client, pending)) as results:
            for label, result in results:
                done(label, result)
    else:
        get = dask.threaded.get if client else _scheduler()
        while wave := list(islice(pending, _WAVE * _local_threads())):
            _run_wave(dask.get if brief and len(wave) == 1 else get, wave, done)


def gather(calls: Iterable[Delayed], brief: bool = False) -> list[Any]:
    results: dict[int, Any] = {}
    run(enumerate(calls), results.__setitem__, brief)
    return [results[k] for k in range(len(results))]


def in_every_process(function: Callable[[], Any]) -> None:
    """Call it where tasks run: as one, which starts an adaptive cluster, and then on all the workers that there are."""
    gather([task(function)])
    if client := active_client():
        from daskmds import cluster

        cluster.on_every_worker(client, function)


def on_driver(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Map over threads of this process, for work on arrays too large to send."""
    graph = {f"driver-{k}": (partial(function, item),) for k, item in enumerate(items)}
    get = dask.threaded.get if len(graph) > 1 and _scheduler() is not dask.get else dask.get
    return list(get(graph, list(graph)))


def _literal(value: Any) -> Delayed:
    name = f"shared-{unique()}"
    return Delayed(name, {name: DataNode(name, value)})


def _scheduler() -> Any:
    if client := CLIENT.get(None):
        return client.get
    # Asking Dask imports distributed, which a small job on threads would mostly wait for.
    asked = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return (get_scheduler() if asked else None) or dask.threaded.get


def _threads_by_process() -> list[int]:
    if client := active_client():
        from daskmds import cluster

        return cluster.thread_counts(client) or [1]
    return [_local_threads()]


def _local_threads() -> int:
    return dask.config.get("num_workers", None) or CPU_COUNT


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
