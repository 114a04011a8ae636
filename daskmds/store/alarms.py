"""Which frames a job has reported, which they are only once the whole job has ended; and which were accepted."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from daskmds.errors import InputError
from daskmds.store.objects import Objects
from daskmds.store.parquet import sealed, unsealed
from daskmds.store.writer import Writer

REFERENCE, TESTED, TOO_LITTLE_DATA, STILL_FILLING, EXPECTED_EMPTY = range(5)
STATUS_MEANINGS = "reference tested too_little_data still_filling"
_KEYS = {"stream": "history/reported.json", "watch": "history/watched.json"}
ACCEPTED = {"stream": "history/accepted-episodes.json", "watch": "history/accepted.json"}


class News(NamedTuple):
    """By frame."""

    has_changed: Any  # its rows or its status are other than last reported
    is_unreported: Any  # its onset names something that was not
    episodes: Any = None  # of a stream, by episode: it was not reported

    @property
    def is_new(self) -> Any:
        return self.has_changed | self.is_unreported


def _states(group: str, result: xr.Dataset) -> dict[str, dict[str, Any]]:
    """By frame. An alarm is known by its frame and, in a stream, the items that it names."""
    if group == "stream":
        rows, names = result["rows"], result["item"].values
        named = result["item_onset"].values
    else:
        rows, names = result["samples"], np.array(["unusual"])
        named = (result["onset"] & ~result["accepted"]).values[:, None]
    frames = zip(result["frame"].values, rows.values.tolist(), result["status"].values.tolist(), strict=True)
    return {
        str(label): {"rows": count, "status": status, "onset": names[named[k]].tolist()}
        for k, (label, count, status) in enumerate(frames)
    }


def _unreported(result: xr.Dataset, reported: list[dict[str, Any]], has_changed: Any) -> Any:
    """Late or forgotten records may move an onset, or show an old episode that is over. Neither is raised."""
    place, found = pd.Index(result["frame"].values).get_indexer, []
    columns = (result[f"episode_{name}"].values for name in ("item", "evidence", "open"))
    ends = (place(result[f"episode_{name}"].values) for name in ("frame", "last"))
    for item, evidence, is_open, first, last in zip(*columns, *ends, strict=True):
        named = [was["onset"] for was in reported[first - evidence + 1 : last + 1]]
        # Format 1 did not say which items an onset had named.
        is_known = any(item in own if own is not None else not has_changed[first] for own in named)
        found.append(not is_known and (is_open or has_changed[first]))
    return np.array(found, bool)


def news(store: Objects | None, group: str, result: xr.Dataset) -> News:
    states, stored = _states(group, result), (store and store.get_json(_KEYS[group])) or {}
    reported = [stored.get(label, {"rows": None, "status": None, "onset": []}) for label in states]
    pairs = list(zip(reported, states.values(), strict=True))
    changed = np.array(
        [now["rows"] != was["rows"] or now["status"] not in (was["status"], REFERENCE) for was, now in pairs]
    )
    if group != "stream":
        return News(changed, np.array([bool(now["onset"]) and not was["onset"] for was, now in pairs]))
    episodes = _unreported(result, reported, changed)
    return News(changed, np.isin(result["frame"].values, result["episode_frame"].values[episodes]), episodes)


def marks(store: Objects | None, group: str) -> list[list[Any]]:
    """One for each time that `accept` was given."""
    if not store or (data := store.get(key := ACCEPTED[group])) is None:
        return []
    if (facts := unsealed(data)) is None:
        raise InputError(f"{key} of {store.name} is damaged. Restore it from a copy, or delete it and accept again.")
    return list(facts["marks"])


def add_mark(writer: Writer, group: str, mark: list[Any]) -> None:
    writer.put(ACCEPTED[group], sealed({"marks": [*marks(writer, group), mark]}))


def deliver(writer: Writer, group: str, result: xr.Dataset) -> None:
    if writer.get_json(_KEYS[group]) != (states := _states(group, result)):
        writer.put_json(_KEYS[group], states)
