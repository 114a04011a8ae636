"""Readable maps of long telemetry."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskmds.errors import InputError, StoreBusyError

if TYPE_CHECKING:
    from daskmds.history.read_records import read_records as read_records
    from daskmds.history.read_series import read_series as read_series
    from daskmds.novelty.watch import watch as watch
    from daskmds.profile.dataset import matrix_profile as matrix_profile
    from daskmds.profile.search import search as search
    from daskmds.salient.atlas import salient_map as salient_map
    from daskmds.salient.labels import label as label
    from daskmds.salient.mds import embed as embed
    from daskmds.salient.projection import project as project
    from daskmds.salient.selection import select_salient as select_salient
    from daskmds.store.results import open_result as open_result
    from daskmds.stream.monitor import monitor as monitor
    from daskmds.stream.tables import burt_tables as burt_tables
    from daskmds.view.pages import explore as explore
    from daskmds.view.pictures import plot as plot
    from daskmds.view.tables import to_table as to_table

__version__ = "0.1.0"

# Imported on first use, so that `daskmds --help` loads none of the scientific stack.
_HOMES = {
    "read_series": "history.read_series",
    "matrix_profile": "profile.dataset",
    "search": "profile.search",
    "select_salient": "salient.selection",
    "embed": "salient.mds",
    "salient_map": "salient.atlas",
    "project": "salient.projection",
    "label": "salient.labels",
    "watch": "novelty.watch",
    "read_records": "history.read_records",
    "burt_tables": "stream.tables",
    "monitor": "stream.monitor",
    "open_result": "store.results",
    "to_table": "view.tables",
    "explore": "view.pages",
    "plot": "view.pictures",
}
__all__ = ["InputError", "StoreBusyError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'daskmds' has no attribute {name!r}")
    return getattr(import_module(f"daskmds.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
