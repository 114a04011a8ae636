"""The command line's Dask client. The library itself never makes one."""

import logging
import pkgutil
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from daskmds import durations, tasks
from daskmds.errors import InputError, refuse_unknown, whole_number


@contextmanager
def joined(address: str | None, worker_timeout: str | None = None) -> Iterator[None]:
    """Run on the scheduler at `address`, if any, and give up once it has had no worker for `worker_timeout`."""
    with ExitStack() as stack:
        _set_timeout(stack, "--worker-timeout", worker_timeout)
        if address is not None:
            try:
                _connect(stack, address)
            except ValueError as error:
                raise InputError(f"{address!r} is no scheduler's address, such as tcp://host:8786: {error}") from None
        yield


@contextmanager
def started(options: dict[str, Any]) -> Iterator[None]:
    """Start the cluster of a job file's [cluster] table. Keys that are not read here go to its class."""
    options = dict(options)
    name = str(options.pop("class", "LocalCluster"))
    if "scale" in options and "adapt" in options:
        raise InputError("[cluster] takes scale for a fixed number of workers or adapt for a range, but not both.")
    scale = whole_number("scale in [cluster]", options.pop("scale"), 0) if "scale" in options else None
    adapt = _bounds(options.pop("adapt")) if "adapt" in options else None
    with ExitStack() as stack:
        _set_timeout(stack, "worker_timeout", options.pop("worker_timeout", None))
        cluster = stack.enter_context(_start(name, options))
        _connect(stack, cluster)
        if scale is not None:
            cluster.scale(scale)
        if adapt is not None:
            cluster.adapt(**adapt)
        yield


def _set(stack: ExitStack, variable: ContextVar[Any], value: Any) -> None:
    stack.callback(variable.reset, variable.set(value))


def _set_timeout(stack: ExitStack, name: str, duration: object) -> None:
    if duration is not None:
        from daskmds.cluster import WORKER_TIMEOUT

        _set(stack, WORKER_TIMEOUT, durations.nanoseconds(name, duration))


def _connect(stack: ExitStack, target: Any) -> None:
    client, log = _new_client(target), logging.getLogger("distributed.client")

    def is_connected(_: logging.LogRecord) -> bool:
        return client.status == "running"

    log.addFilter(is_connected)  # without its scheduler it logs tracebacks, where the job's error says it in a line
    stack.callback(log.removeFilter, is_connected)
    stack.callback(_close, client)
    _set(stack, tasks.CLIENT, client)


def _new_client(target: Any) -> Any:
    """Dask limits the time to connect, but waits for ever on a port that accepts and then says nothing."""
    from distributed import Client

    from daskmds.cluster import answer_seconds

    client: Future[Any] = Future()

    def connect() -> None:
        try:
            client.set_result(Client(target))
        except Exception as error:
            client.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    if not wait([client], answer_seconds()).done:
        raise ConnectionError(f"The scheduler at {target} has not answered for {durations.about(answer_seconds())}.")
    return client.result()


def _close(client: Any) -> None:
    with suppress(OSError):  # the job's own outcome matters more than a goodbye that was not answered
        client.close()


def _bounds(adapt: object) -> dict[str, int]:
    """Every cluster class takes these two. Without a maximum, a long job would ask for all of a shared machine."""
    if isinstance(adapt, dict):
        refuse_unknown(adapt, ["minimum", "maximum"], "adapt of [cluster]")
    if not isinstance(adapt, dict) or "maximum" not in adapt:
        raise InputError(f"Write adapt in [cluster] like {{minimum = 0, maximum = 8}}, not {adapt!r}.")
    minimum = whole_number("adapt.minimum in [cluster]", adapt.get("minimum", 0), 0)
    maximum = whole_number("adapt.maximum in [cluster]", adapt["maximum"], max(minimum, 1))
    return {"minimum": minimum, "maximum": maximum}


def _start(name: str, options: dict[str, Any]) -> Any:
    from distributed import LocalCluster
    from distributed.deploy import Cluster

    try:
        kind = LocalCluster if name == "LocalCluster" else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The cluster class {name!r} cannot be imported ({error}). Is its package installed?"
        ) from None
    if not (isinstance(kind, type) and issubclass(kind, Cluster)):
        raise InputError(f"{name!r} is no Dask cluster class, as dask_jobqueue.SLURMCluster is.")
    if kind is LocalCluster:
        _check_local(options)
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"} | options  # not open to the network
    try:
        return kind(**options)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} refuses the options under [cluster]: {error}") from None
    except OSError:
        raise
    except Exception as error:  # each class has errors of its own, and none is a fault in daskmds
        raise ConnectionError(f"{name} did not start: {error}") from error


def _check_local(options: dict[str, Any]) -> None:
    """LocalCluster hands unknown options to its workers, which then die one after another."""
    from inspect import signature

    from distributed import LocalCluster, Nanny, Worker

    known = [name for kind in (LocalCluster, Nanny, Worker) for name in signature(kind).parameters]
    refuse_unknown(options, ["class", "scale", "adapt", "worker_timeout", *known], "[cluster]")
