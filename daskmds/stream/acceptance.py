"""`daskmds accept`: the frames after which a stream's open episodes are the new normal."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds.errors import InputError
from daskmds.history.held import History
from daskmds.history.records import Records
from daskmds.store import alarms
from daskmds.store.alarms import STILL_FILLING, TESTED
from daskmds.store.objects import Objects
from daskmds.store.results import attributes, load, publish
from daskmds.store.writer import Writer
from daskmds.stream.format1 import as_today
from daskmds.stream.framed import Frames
from daskmds.stream.frames import Framing
from daskmds.stream.schedule import Acceptance, TooFewFrames, beginning


def _framing(labels: Any, facts: dict[str, Any]) -> Any:
    """What must be the same for a label to mean the same. Times hold for frames of any length."""
    return "time" if labels.dtype.kind == "M" else facts.get("frame", facts.get("by"))


def accepted_in(store: Objects | None, frames: Frames) -> list[Acceptance]:
    labels, found = frames.labels, []
    for framing, *ends in alarms.marks(store, "stream"):
        if framing == _framing(labels, frames.framing.described()):
            if labels.dtype.kind == "M":
                past, last = labels.searchsorted(np.array(ends, labels.dtype), "right") - 1
            else:
                past, last = (np.append(np.flatnonzero(labels.astype(str) == end), -1)[0] for end in ends)
            found += [Acceptance(max(0, int(past)), int(last) + 1)] * bool(last >= 0)
    return found


def refuse_forgetting(history: History) -> None:
    """Given what would be left. Its first frames become the reference, so a fault among them would pass for normal."""
    facts = attributes(history.store).get("stream", {}) if history.store else {}
    if "origin" not in facts or not history.store or not history.revised or not history.manifest.held():
        return
    framing = Framing.asked(facts["frame"], None).of(True, facts["timezone"], ())
    frames, result = Frames(Records(history), framing), as_today(load(history.store, "stream"))
    try:
        first, last = frames.labels[beginning(facts["reference"], facts.get("cycle"), frames).first[[0, -1]]]
    except TooFewFrames:
        first, last = frames.labels[[0, -1]]
    except InputError:
        raise InputError(f"Nothing would be left of the reference, {facts['reference']}. Set another first.") from None
    is_mixed = result["episode_accepted"] & (first <= result["episode_frame"])
    for k in np.flatnonzero((result["episode_open"] | is_mixed) & (result["episode_since"] <= last))[:1]:
        mend = "run `daskmds accept` first" if result["episode_open"][k] else "all of it up to the onset"
        raise InputError(
            f"The episode of {result['episode_item'].item(k)!r} would become part of the stream's reference. "
            f"Forget less, or {mend}."
        )


def accept(writer: Writer) -> xr.Dataset:
    """Return the result, with only the episodes that it closed."""
    result = load(writer, "stream")
    if "episode" not in result.dims:
        raise InputError(f"The stream in {writer.name} was stored without episodes. Run `daskmds monitor` on it first.")
    if (is_open := result["episode_open"].values).any():
        labels, is_tested = result["frame"].values, result["status"].values == TESTED
        last = labels[result["status"].values != STILL_FILLING][-1]
        # The present is the latest frame of each kind. That of an onset may be partly of the old state.
        latest = pd.Series(np.flatnonzero(is_tested)).groupby(result["frame_kind"].values[is_tested]).max()
        onset = pd.Index(labels).get_loc(result["episode_frame"].values[is_open][-1])
        past = labels[max([onset, *latest.nsmallest(1) - 1])]
        alarms.add_mark(writer, "stream", [_framing(labels, result.attrs), str(past), str(last)])
        closed = {"episode_open": is_open & False, "episode_accepted": result["episode_accepted"].values | is_open}
        now = result.assign({name: result[name].copy(data=values) for name, values in closed.items()})
        publish(writer, "stream", now.assign_attrs(fingerprint=""))
    return result.isel(episode=is_open)
