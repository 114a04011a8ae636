"""Which frames a job has reported. They count as reported only once the whole job has ended."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.store.objects import Objects
from daskmds.store.writer import Writer
from daskmds.stream.epochs import REFERENCE

_REPORTED = "history/reported.json"


def _states(result: xr.Dataset) -> dict[str, dict[str, Any]]:
    """By frame. An alarm is known by its frame and the items that it names."""
    items, named = result["item"].values, result["moved"].values & result["onset"].values[:, None]
    frames = zip(result["frame"].values, result["rows"].values.tolist(), result["status"].values.tolist(), strict=True)
    return {
        str(label): {"rows": rows, "status": status, "onset": items[named[k]].tolist()}
        for k, (label, rows, status) in enumerate(frames)
    }


def news(store: Objects | None, result: xr.Dataset) -> tuple[Any, Any]:
    """By frame: whether it is other than last reported, and whether its onset names an item that was not."""
    reported, is_new, unreported = (store and store.get_json(_REPORTED)) or {}, [], []
    for label, now in _states(result).items():
        was = reported.get(label, {"rows": None, "status": None, "onset": []})
        unreported.append(was["onset"] is not None and not set(now["onset"]) <= set(was["onset"]))
        is_new.append(unreported[-1] or now["rows"] != was["rows"] or now["status"] not in (was["status"], REFERENCE))
    return np.array(is_new), np.array(unreported)


def deliver(writer: Writer, result: xr.Dataset) -> None:
    if writer.get_json(_REPORTED) != (states := _states(result)):
        writer.put_json(_REPORTED, states)
