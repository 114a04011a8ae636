"""Files of one time that hold several series."""

from typing import Any

import numpy as np

from daskmds.errors import InputError, listing
from daskmds.history.held import History
from daskmds.history.manifest import Entry, span
from daskmds.history.overlaps import Mask
from daskmds.read.columns import is_place
from daskmds.read.files import keys_in
from daskmds.read.labels import Kind, splits
from daskmds.read.readings import stamps_of


def _concurrent(entries: list[Entry], arrivals: set[str]) -> list[Entry]:
    """The new files that share time with another, and those others."""
    firsts, lasts = np.array([span(entry.parts) for entry in entries]).T

    def sharing(others: Mask) -> Any:
        """How many of these each file shares time with, itself included."""
        begun = np.searchsorted(np.sort(firsts[others]), lasts, "right")
        return begun - np.searchsorted(np.sort(lasts[others]), firsts, "left")

    is_new = np.array([entry.name in arrivals for entry in entries])
    is_concurrent = (sharing(np.ones(len(entries), bool)) > 1) & (sharing(is_new) > 0)
    return [entries[k] for k in np.flatnonzero(is_concurrent)]


def refuse(history: History, arrivals: set[str]) -> None:
    """Refuse files whose Hive keys, or that themselves, split the readings into several series."""
    entries = [entry for entry in history.manifest.held() if entry.origin == "file" and span(entry.parts)]
    if len(entries) < 2 or entries[0].about.get("choices") or not (entries := _concurrent(entries, arrivals)):
        return
    pieces = [history.parts.load(part.name) for entry in entries for part in entry.parts]
    times, values = np.concatenate([rows.times for rows in pieces]), np.concatenate([rows.values[0] for rows in pieces])
    keys, counts = [keys_in(entry.name) for entry in entries], [entry.rows for entry in entries]
    for key in keys[0]:
        words, places = np.unique([own.get(key, "") for own in keys], return_inverse=True)
        if splits(times, values, places.repeat(counts), Kind.PLACES if is_place(key) else Kind.FILES):
            raise InputError(
                f"The files mix several series: their key {key!r} is {listing(words)}. "
                f"Choose one with where, as in where={{{key!r}: {str(words[0])!r}}}."
            )
    if history.manifest.options.keys() & {"overlap", "duplicates"} or len(stamps_of(times)) < 0.9 * len(times):
        return  # readings on shared stamps have a rule of their own
    if splits(times, values, np.arange(len(entries)).repeat(counts), Kind.FILES):
        mend = ", and drop a stored one with `daskmds forget`" if history.rows_before else ""
        raise InputError(
            f"The rows of {listing((entry.name for entry in entries), 3)} take turns, as those of two meters do. "
            f"Read one at a time{mend}; or set overlap to 'add' if they are one series."
        )
