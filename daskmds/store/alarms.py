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
    if group == "stream":  # late lines of a log change no count of rows
        counts, names = {"rows": "rows", "occurrences": "occurrences"}, result["item"].values
        named = result["item_onset"].values
    else:
        counts, names = {"rows": "samples"}, np.array(["unusual"])
        named = (result["onset"] & ~result["accepted"]).values[:, None]
    columns = {key: result[name].values.tolist() for key, name in (counts | {"status": "status"}).items()}
    return {
        str(label): {key: own[k] for key, own in columns.items()} | {"onset": names[named[k]].tolist()}
        for k, label in enumerate(result["frame"].values)
    }


def _has_changed(was: dict[str, Any], now: dict[str, Any]) -> bool:
    is_same = all(now[key] == was[key] for key in was.keys() & {"rows", "occurrences"})
    return not (is_same and now["status"] in (was["status"], REFERENCE))


def _unreported(result: xr.Dataset, reported: list[dict[str, Any]], has_changed: Any) -> Any:
    """Late or forgotten records may move an onset, or show an old episode that is over. Neither is raised."""
    place, found = pd.Index(result["frame"].values).get_indexer, []
    columns = (result[f"episode_{name}"].values for name in ("item", "open"))
    ends = (place(result[f"episode_{name}"].values) for name in ("since", "frame", "last"))
    for item, is_open, since, first, last in zip(*columns, *ends, strict=True):
        named = [was["onset"] for was in reported[since : last + 1]]
        # Format 1 did not say which items an onset had named.
        is_known = any(item in own if own is not None else not has_changed[first] for own in named)
        found.append(not is_known and (is_open or has_changed[first]))
    return np.array(found, bool)


def news(store: Objects | None, group: str, result: xr.Dataset) -> News:
    states, stored = _states(group, result), (store and store.get_json(_KEYS[group])) or {}
    reported = [stored.get(label, {"rows": None, "status": None, "onset": []}) for label in states]
    pairs = list(zip(reported, states.values(), strict=True))
    changed = np.array([_has_changed(*pair) for pair in pairs])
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
