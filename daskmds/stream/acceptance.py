"""`daskmds accept`: the frames after which a stream's open episodes are the new normal."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError
from daskmds.read.zones import instant
from daskmds.store import alarms
from daskmds.store.alarms import STILL_FILLING
from daskmds.store.objects import Objects
from daskmds.store.results import attributes, load, publish
from daskmds.store.writer import Writer
from daskmds.stream.format1 import as_today
from daskmds.stream.framed import Frames
from daskmds.stream.schedule import Acceptance


def _framing(labels: Any, facts: dict[str, Any]) -> Any:
    """What must be the same for a label to mean the same. Times hold for frames of any length."""
    return "time" if labels.dtype.kind == "M" else facts.get("frame", facts.get("by"))


def accepted_in(store: Objects | None, frames: Frames) -> list[Acceptance]:
    labels, found = frames.labels, []
    for framing, *ends in alarms.marks(store, "stream"):
        if framing == _framing(labels, frames.framing.described()):
            if labels.dtype.kind == "M":
                since, last = labels.searchsorted(np.array(ends, labels.dtype), "right") - 1
            else:
                since, last = (np.append(np.flatnonzero(labels.astype(str) == end), -1)[0] for end in ends)
            found += [Acceptance(max(0, int(since)), int(last) + 1)] * bool(last >= 0)
    return found


def refuse_forgetting(store: Objects, before: str) -> None:
    """The first frames that are left become the reference, so an open episode among them would pass for normal."""
    facts = attributes(store).get("stream", {})
    if "origin" not in facts or isinstance(facts["reference"], str):
        return
    result = as_today(load(store, "stream"))
    labels, is_open = result["frame"].values, result["episode_open"].values
    is_left = (labels.view(np.int64) >= instant(before, facts["timezone"])) & (result["rows"].values > 0)
    starts = labels.searchsorted(result["episode_frame"].values) - result["episode_evidence"].values + 1
    if is_open.any() and is_left.any() and np.count_nonzero(is_left[: starts[is_open].min()]) < facts["reference"]:
        raise InputError(
            f"The stream has an open episode, and needs {facts['reference']} frames before it for its reference. "
            "Give an earlier time, or run `daskmds accept` first."
        )


def accept(writer: Writer) -> xr.Dataset:
    """Return the result, with only the episodes that it closed."""
    result = load(writer, "stream")
    if "episode" not in result.dims:
        raise InputError(f"The stream in {writer.name} was stored without episodes. Run `daskmds monitor` on it first.")
    if (is_open := result["episode_open"].values).any():
        labels = result["frame"].values
        last = labels[result["status"].values != STILL_FILLING][-1]
        since = result["episode_frame"].values[is_open][-1]
        alarms.add_mark(writer, "stream", [_framing(labels, result.attrs), str(since), str(last)])
        closed = {"episode_open": is_open & False, "episode_accepted": result["episode_accepted"].values | is_open}
        now = result.assign({name: result[name].copy(data=values) for name, values in closed.items()})
        publish(writer, "stream", now.assign_attrs(fingerprint=""))
    return result.isel(episode=is_open)
