"""`daskmds accept`: the frames after which the open episode is the new normal."""

import numpy as np
import xarray as xr

from daskmds.errors import InputError
from daskmds.novelty.frames import Cut
from daskmds.read.zones import instant
from daskmds.store.alarms import REFERENCE, TESTED, add_mark, marks
from daskmds.store.objects import Objects
from daskmds.store.results import attributes, load, publish
from daskmds.store.writer import Writer
from daskmds.variables import variable

_SAME = 0.1  # of a frame's deviation: late rows or another step may change it and the mean so much


def accepted_frames(store: Objects | None, cut: Cut, factor: float) -> set[int]:
    """A mark has the last judged frame's label, mean and deviation, so it does not hold for other readings."""
    labels, found = cut.axis.values.view(np.int64), set[int]()
    for label, mean, deviation in marks(store, "watch"):
        for k in np.flatnonzero(labels == label).tolist():
            now = np.array([cut.frames[k].mean, cut.frames[k].deviation]) / factor
            if np.allclose(now, [mean, deviation], atol=_SAME * deviation):
                found.add(k)
    return found


def episode_up_to(result: xr.Dataset, last: int) -> np.ndarray:
    """The unusual frames of the episode that is open at this one, if any is."""
    unusual, is_tested = result["unusual"].values[: last + 1], result["status"].values[: last + 1] == TESTED
    # A slice of a result may lack the onset.
    first = np.flatnonzero(
        result["onset"].values[: last + 1] | (is_tested & ~result["ongoing"].values[: last + 1])
    ).max(initial=0)
    return first + np.flatnonzero(unusual[first:])


def with_accepted(result: xr.Dataset, lasts: set[int]) -> xr.Dataset:
    accepted = result["accepted"].values.copy() if "accepted" in result else np.zeros(result.sizes["frame"], bool)
    for last in lasts:
        accepted[episode_up_to(result, last)] = True
    return result.assign(accepted=variable("frame", accepted, "it was unusual, and was made the new normal"))


def _last_tested(result: xr.Dataset) -> np.ndarray:
    return np.flatnonzero(result["status"].values == TESTED)[-1:]


def open_episode(result: xr.Dataset) -> np.ndarray:
    last = _last_tested(result)
    episode = episode_up_to(result, last[0]) if len(last) else last
    return episode[~result["accepted"].values[episode]]


def refuse_forgetting(store: Objects, before: str) -> None:
    """The first frames that are left become the reference, so an open fault among them would pass for normal."""
    if "watch" not in (groups := attributes(store)):
        return
    if groups["watch"]["state"] != "finished":
        raise InputError("It cannot be told whether the watch has an open episode. Run `daskmds watch` first.")
    result = load(store, "watch")
    if "step" not in result.attrs or not len(episode := open_episode(result)):
        return
    is_left = result["frame"].values.view(np.int64) >= instant(before, result.attrs["timezone"])
    is_healthy = np.isin(result["status"], [REFERENCE, TESTED]) & (np.arange(len(is_left)) < episode[0])
    if is_left[episode].any() and np.count_nonzero(is_left & is_healthy) < result.attrs["reference"]:
        raise InputError(
            f"The watch has an open episode, and needs {result.attrs['reference']} frames before it for its reference. "
            "Give an earlier time, or run `daskmds accept` first."
        )


def accept(writer: Writer) -> xr.Dataset:
    """Return the frames that it made normal."""
    result = load(writer, "watch")
    if len(episode := open_episode(result)):
        last = result.isel(frame=_last_tested(result)[0])
        mark = [int(last["frame"].values.astype(np.int64)), last["mean"].item(), last["deviation"].item()]
        add_mark(writer, "watch", mark)
        publish(writer, "watch", with_accepted(result, {*_last_tested(result)}).assign_attrs(fingerprint=""))
    return result.isel(frame=episode)
