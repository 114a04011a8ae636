"""Which stored lines of an event log give way to newer ones. A line is known by its time and code."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds.history import versions
from daskmds.history.held import History
from daskmds.history.manifest import Entry, Part
from daskmds.history.overlaps import Hashes, Keys, Mask
from daskmds.history.versions import Succession
from daskmds.read.events import OFF, OPEN


def is_log(entry: Entry) -> bool:
    return entry.kind.get("the form") == "events"


class Lines(NamedTuple):
    keys: Keys
    events: Hashes  # of time and code alone
    ends: Any

    @classmethod
    def of(cls, history: History, parts: list[Part]) -> "Lines":
        pieces = [history.parts.load(part.name) for part in parts]
        events = np.concatenate([replace(rows, ends=None).hashes() for rows in pieces])
        return cls(history.keys(parts), events, np.concatenate([rows.ends for rows in pieces]))

    def take(self, rows: Mask) -> "Lines":
        return Lines(self.keys.take(rows), self.events[rows], self.ends[rows])

    def are_told_by(self, other: "Lines") -> Mask:
        """Those that the other has too, or has with the end filled in."""
        is_closed = (self.ends == OPEN) & pd.Index(self.events).isin(other.events[other.ends > OFF])
        return pd.Index(self.keys.hashes).isin(other.keys.hashes) | is_closed

    def are_changed_by(self, other: "Lines") -> Mask:
        """Those that the other has only with another end."""
        return (self.ends > OFF) & pd.Index(self.events).isin(other.events) & ~self.are_told_by(other)


def succession(old: Lines, new: Lines, earlier: Mask, may_roll: bool) -> Succession:
    """As for other files, but a version begins where the first of its events is over.

    A rolling export keeps an event while it lasts, long after it has let the lines around its start go.
    """
    times, latest = old.keys.times, old.keys.take(~earlier)
    is_told, is_changed = old.are_told_by(new), old.are_changed_by(new)
    stays = earlier.copy()
    if may_roll and len(latest.times) and versions.is_rotated(latest, new.keys):
        stays[:] = True
    elif may_roll and len(latest.times):
        over = np.maximum(new.keys.times, new.ends)
        start = over[new.ends != OPEN].min(initial=over.max())
        goes_on = new.keys.times.max() > latest.times.max() or over.max() > np.maximum(times, old.ends).max()
        # It may be cut within its first stamp, unless it has news there.
        is_cut = new.are_told_by(old)[over == start].all()
        stays |= goes_on & ~old.keys.loose & ((times < start) | ((times == start) & is_cut))
    stays &= ~is_told & ~is_changed
    return Succession(stays, ~stays & ~is_told & ~old.keys.loose)
