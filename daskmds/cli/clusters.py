"""The command line's Dask client. The library itself never makes one."""

import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from daskmds.errors import InputError, refuse_unknown


@contextmanager
def joined(address: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if address is not None:
            from distributed import Client

            try:
                stack.enter_context(Client(address))
            except ValueError as error:
                raise InputError(f"{address!r} is no scheduler's address, such as tcp://host:8786: {error}") from None
        yield


@contextmanager
def started(options: dict[str, Any]) -> Iterator[None]:
    """Start the cluster of a job file's [cluster] table: `class`, `scale`, and the class's own options."""
    from distributed import Client, LocalCluster
    from distributed.deploy import Cluster

    options = dict(options)
    name, scale = str(options.pop("class", "LocalCluster")), options.pop("scale", None)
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
        cluster = kind(**options)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} refuses the options under [cluster]: {error}") from None
    with cluster, Client(cluster):
        if scale is not None:
            cluster.scale(scale)
        yield


def _check_local(options: dict[str, Any]) -> None:
    """LocalCluster hands unknown options to its workers, which then die one after another."""
    from inspect import signature

    from distributed import LocalCluster, Nanny, Worker

    refuse_unknown(
        options, [name for kind in (LocalCluster, Nanny, Worker) for name in signature(kind).parameters], "[cluster]"
    )
