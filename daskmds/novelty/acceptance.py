"""`daskmds accept`: the frames after which the open episode is the new normal."""

import numpy as np
import xarray as xr

from daskmds.errors import InputError
from daskmds.store.alarms import TESTED
from daskmds.store.objects import Objects
from daskmds.store.parquet import sealed, unsealed
from daskmds.store.results import load, publish
from daskmds.store.writer import Writer
from daskmds.variables import variable

_KEY = "history/accepted.json"


def marks(store: Objects | None) -> list[int]:
    """For each acceptance, a time or sample in the last frame that had been judged."""
    if not store or (data := store.get(_KEY)) is None:
        return []
    if (facts := unsealed(data)) is None:
        raise InputError(f"{_KEY} of {store.name} is damaged. Restore it from a copy, or delete it and accept again.")
    return list(facts["marks"])


def episode_up_to(result: xr.Dataset, last: int) -> np.ndarray:
    """The frames of the episode that is open at this one, if any is."""
    if not result["unusual"].values[last]:
        return np.empty(0, np.int64)
    first = np.flatnonzero(result["onset"].values[: last + 1])[-1]
    return first + np.flatnonzero(result["unusual"].values[first : last + 1])


def with_accepted(result: xr.Dataset, lasts: set[int]) -> xr.Dataset:
    accepted = result["accepted"].values.copy() if "accepted" in result else np.zeros(result.sizes["frame"], bool)
    for last in lasts:
        accepted[episode_up_to(result, last)] = True
    return result.assign(accepted=variable("frame", accepted, "it was unusual, and was made the new normal"))


def open_episode(result: xr.Dataset) -> np.ndarray:
    tested = np.flatnonzero(result["status"].values == TESTED)
    is_open = len(tested) and not result["accepted"].values[tested[-1]]
    return episode_up_to(result, tested[-1]) if is_open else tested[:0]


def accept(writer: Writer) -> xr.Dataset:
    """Return the frames that it made normal."""
    result = load(writer, "watch")
    if len(episode := open_episode(result)):
        mark = int(result["time"].values[episode[-1]].astype(np.int64))
        writer.put(_KEY, sealed({"marks": sorted({*marks(writer), mark})}))
        publish(writer, "watch", with_accepted(result, {episode[-1]}).assign_attrs(fingerprint=""))
    return result.isel(frame=episode)
