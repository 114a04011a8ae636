"""Which frames a job has reported. They count as reported only once the whole job has ended."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from daskmds.store.objects import Objects
from daskmds.store.writer import Writer

REFERENCE, TESTED, TOO_LITTLE_DATA, STILL_FILLING = range(4)
STATUS_MEANINGS = "reference tested too_little_data still_filling"
_KEYS = {"stream": "history/reported.json", "watch": "history/watched.json"}


class News(NamedTuple):
    """By frame."""

    has_changed: Any  # its rows or its status are other than last reported
    is_unreported: Any  # its onset names something that was not

    @property
    def is_new(self) -> Any:
        return self.has_changed | self.is_unreported


def _states(group: str, result: xr.Dataset) -> dict[str, dict[str, Any]]:
    """By frame. An alarm is known by its frame and, in a stream, the items that it names."""
    if group == "stream":
        rows, names = result["rows"], result["item"].values
        named = result["moved"].values & result["onset"].values[:, None]
    else:
        rows, names = result["samples"], np.array(["unusual"])
        named = (result["onset"] & ~result["accepted"]).values[:, None]
    frames = zip(result["frame"].values, rows.values.tolist(), result["status"].values.tolist(), strict=True)
    return {
        str(label): {"rows": count, "status": status, "onset": names[named[k]].tolist()}
        for k, (label, count, status) in enumerate(frames)
    }


def news(store: Objects | None, group: str, result: xr.Dataset) -> News:
    reported, changed, unreported = (store and store.get_json(_KEYS[group])) or {}, [], []
    for label, now in _states(group, result).items():
        was = reported.get(label, {"rows": None, "status": None, "onset": []})
        unreported.append(was["onset"] is not None and not set(now["onset"]) <= set(was["onset"]))
        changed.append(now["rows"] != was["rows"] or now["status"] not in (was["status"], REFERENCE))
    return News(np.array(changed), np.array(unreported))


def deliver(writer: Writer, group: str, result: xr.Dataset) -> None:
    if writer.get_json(_KEYS[group]) != (states := _states(group, result)):
        writer.put_json(_KEYS[group], states)
