"""Which frames a job has reported. They count as reported only once the whole job has ended."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.store.objects import Objects
from daskmds.store.writer import Writer

_REPORTED = "history/reported.json"


def _states(result: xr.Dataset) -> dict[str, list[Any]]:
    columns = (result[name].values.tolist() for name in ("rows", "status", "onset"))
    return dict(zip(map(str, result["frame"].values), map(list, zip(*columns, strict=True)), strict=True))


def news(store: Objects | None, result: xr.Dataset) -> tuple[Any, Any]:
    """By frame: whether it is other than last reported, and whether it has an onset that was not."""
    reported, states = (store and store.get_json(_REPORTED)) or {}, _states(result)
    is_new = np.array([reported.get(label) != state for label, state in states.items()])
    return is_new, result["onset"].values & ~np.array([reported.get(label, [False])[-1] for label in states])


def deliver(writer: Writer, result: xr.Dataset) -> None:
    if writer.get_json(_REPORTED) != (states := _states(result)):
        writer.put_json(_REPORTED, states)
