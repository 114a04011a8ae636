"""Rows that come again under other stamps or ids, as when a clock is mended or a spreadsheet saves a file anew.

They are recognised by their order, whatever few of them were edited. That is no proof, so rows are dropped by it only
with `revise`; otherwise it makes a run ask.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds.durations import MINUTE
from daskmds.errors import InputError
from daskmds.history.held import History
from daskmds.history.ids import by_day
from daskmds.history.manifest import Entry, Part, span
from daskmds.history.overlaps import TELLING, Hashes, Mask

_MIX = np.uint64(0x9E3779B97F4A7C15)  # any large odd number
_MANY, _SAMPLED, _ALL = 2**16, np.uint64(2**58), np.uint64(2**64 - 1)  # of so many passages, 1 in 64 is enough


class Outline(NamedTuple):
    """By record or reading, in the order of time. A *passage* is the hash of TELLING successive changes."""

    contents: Hashes  # without stamp and id
    times: Any  # 0 without a clock
    ids: Hashes | None
    limit: np.uint64  # of the passages that are kept
    every: Hashes  # those
    passages: Hashes  # those that do not recur
    starts: Any  # of the latter

    @classmethod
    def of(cls, contents: Hashes, times: Any, ids: Hashes | None) -> "Outline":
        edges = np.flatnonzero(np.r_[True, contents[1:] != contents[:-1], True])
        runs = pd.util.hash_array(contents[edges[:-1]] + np.diff(edges).astype(np.uint64))
        every = np.zeros(max(len(runs) - TELLING, 0), np.uint64)
        for k in range(TELLING):
            every = every * _MIX + runs[k : k + len(every)]
        kept = np.flatnonzero(every <= (limit := _SAMPLED if len(every) > _MANY else _ALL))
        found, firsts, counts = np.unique(every[kept], return_index=True, return_counts=True)
        return cls(contents, times, ids, limit, every[kept], found[counts == 1], edges[kept[firsts[counts == 1]]])

    def by_minute(self) -> "Outline":
        """In an order that survives dropping the seconds and sorting."""
        order = np.lexsort((self.contents, self.times // MINUTE))
        return Outline.of(self.contents[order], self.times[order], None if self.ids is None else self.ids[order])


_Suspects = Iterator[tuple[int, int, list[Outline], list[Outline]]]  # two files, and each in its orders


def outline(history: History, parts: list[Part]) -> Outline:
    pieces = [history.parts.load(part.name) for part in parts]
    contents = np.concatenate([rows.bare().hashes() for rows in pieces])
    times = np.concatenate([np.zeros(rows.rows, int) if rows.times is None else rows.times for rows in pieces])
    order = np.arange(len(times))[:: -1 if times[0] > times[-1] else 1]
    order = order[np.argsort(times[order], kind="stable")]
    contents, times = contents[order], times[order]
    if getattr(pieces[0], "ids", None) is None:
        return Outline.of(contents, times, None)
    ids = np.concatenate([rows.ids for rows in pieces])[order]
    record = pd.factorize(by_day(ids, times))[0]
    firsts = np.unique(record, return_index=True)[1]
    baskets = np.zeros(len(firsts), np.uint64)
    np.add.at(baskets, record, contents)
    return Outline.of(baskets, times[firsts], ids[firsts])


def _shared(one: Outline, other: Outline) -> tuple[Any, Any]:
    """Where the passages that both have start in each."""
    _, ours, theirs = np.intersect1d(one.passages, other.passages, assume_unique=True, return_indices=True)
    return one.starts[ours], other.starts[theirs]


def start_of_copy(one: Outline, copy: Outline) -> int:
    """When the copy begins, by this one's clock."""
    ours, theirs = _shared(one, copy)
    return int(copy.times[0] - (copy.times[theirs] - one.times[ours]).max())


def is_copy(one: Outline, other: Outline) -> bool:
    """Whether the other has most of this one's passages, and many under other stamps or ids."""
    ours, theirs = _shared(one, other)
    moved = one.times[ours] != other.times[theirs]
    if one.ids is not None and other.ids is not None:  # an id joins its lines, whatever their seconds
        moved = (one.ids[ours] != other.ids[theirs]) | (abs(one.times[ours] - other.times[theirs]) >= MINUTE)
    return 2 * len(ours) > (one.every <= other.limit).sum() and moved.sum() > TELLING


def _corrects_lines(history: History, one: Entry, other: Entry) -> bool:
    """Whether two long tables share many lines, but each has a line of some record that the other lacks."""
    records, lines = [], []
    for entry in one, other:
        pieces, is_whole = [history.parts.load(part.name) for part in entry.parts], ~history.keys(entry.parts).loose
        own = np.concatenate([by_day(rows.ids, rows.times) for rows in pieces])
        items = np.concatenate([rows.bare().hashes() for rows in pieces])
        records.append(own[is_whole])
        lines.append((own * _MIX + items)[is_whole])
    ours, theirs = np.isin(lines[0], lines[1]), np.isin(lines[1], lines[0])
    return bool(ours.sum() > TELLING and np.isin(records[0][~ours], records[1][~theirs]).any())


def _suspects(history: History, entries: list[Entry], is_new: Mask) -> _Suspects:
    """Pairs of files, the second a new one, that share over half of the shorter's time, and some passages or ids."""
    firsts, lasts = np.array([span(entry.parts) for entry in entries]).T
    seen, loaded, marks = ~is_new, dict[Any, list[Outline]](), dict[Any, Hashes]()
    for k in sorted(np.flatnonzero(is_new).tolist(), key=firsts.__getitem__):
        shared = np.minimum(lasts, lasts[k]) - np.maximum(firsts, firsts[k])
        rivals = np.flatnonzero(seen & (2 * shared >= np.minimum(lasts - firsts, lasts[k] - firsts[k])))
        seen[k] = True
        if not len(rivals):
            continue
        for j in [j for j in loaded if lasts[j] < firsts[k]]:
            del loaded[j], marks[j]
        for j in {k, *rivals} - loaded.keys():
            own = outline(history, entries[j].parts)
            loaded[j] = [own, own.by_minute()] if history.kind == "records" else [own]
            ids = [] if own.ids is None else [by_day(own.ids, own.times)]
            marks[j] = np.concatenate([*ids, *(one.passages for one in loaded[j])])
        owners = rivals.repeat([len(marks[j]) for j in rivals])
        is_shared = pd.Index(np.concatenate([marks[j] for j in rivals])).isin(marks[k])
        for j in np.flatnonzero(np.bincount(owners[is_shared]) > TELLING).tolist():
            yield j, k, loaded[j], loaded[k]


def _suspects_without_clock(history: History, entries: list[Entry], is_new: Mask) -> _Suspects:
    """All files might be rivals, so only those with the same least passage are."""
    seen: dict[int, int] = {}
    for k in np.argsort(is_new, kind="stable"):
        own = outline(history, entries[k].parts)
        if len(own.passages) and (j := seen.setdefault(own.passages[0], k)) != k and is_new[k]:
            yield j, k, [outline(history, entries[j].parts)], [own]


def refuse(history: History, arrivals: set[str]) -> None:
    """Refuse a new file that may be a copy of another, or correct it."""
    # An array may well be a file's readings, on the stamps of their grid.
    entries = [entry for entry in history.manifest.held() if entry.origin == "file" and entry.rows > 2 * TELLING]
    is_new, overlap = np.array([entry.name in arrivals for entry in entries]), history.manifest.options.get("overlap")
    if not is_new.any():
        return
    is_timed, is_long = span(entries[0].parts), entries[0].kind.get("the form") == "long"
    if not is_long and (overlap == "add" or not is_timed):
        return
    for j, k, *both in (_suspects if is_timed else _suspects_without_clock)(history, entries, is_new):
        old, new = entries[j].name, entries[k].name
        shorter, longer = sorted(both, key=lambda own: len(own[0].contents))
        if overlap != "add" and any(map(is_copy, shorter, longer)):
            raise InputError(
                f"{new} has the rows of {old} under other stamps or ids. Keep one of them: take the other out of the "
                "input and, if the store has it, drop it with `daskmds forget`. Or set overlap to 'add' to count both."
            )
        if is_long and overlap is None and _corrects_lines(history, entries[j], entries[k]):
            raise InputError(
                f"{new} repeats lines of {old}, but some records have other items in it. If it corrects them, save it "
                "under the old name and set revise. To count the items of both, set overlap to 'repeat'."
            )
