"""Arrays and tables have no name to know a new version by. Their rows are compared as they come, and kept if new."""

from typing import Any

import numpy as np
import pandas as pd

from daskmds.durations import stamp
from daskmds.errors import InputError
from daskmds.history import logs, merge, overlaps, versions
from daskmds.history.held import History
from daskmds.history.manifest import Entry, span
from daskmds.history.overlaps import Keys, Mask, Verdict


def _span(entries: list[Entry]) -> tuple[int, int] | None:
    return span([part for entry in entries for part in entry.parts])


def _near(entries: list[Entry], ends: tuple[int, int]) -> list[Entry]:
    return [entry for entry in entries if (own := span(entry.parts)) and own[0] <= ends[1] and own[1] >= ends[0]]


def _is_long(entries: list[Entry]) -> bool:
    return entries[0].kind.get("the form") == "long"


def _keys(history: History, entries: list[Entry]) -> tuple[Keys, Mask]:
    """Their rows, and which of those count."""
    keys = history.keys([part for entry in entries for part in entry.parts])
    return keys, ~pd.Index(keys.hashes).duplicated() if _is_long(entries) else merge.mask(history, entries)


def _by_time(history: History, held: list[Entry], arrivals: list[Entry], revise: bool) -> None:
    (old, old_counts), (new, new_counts) = _keys(history, held), _keys(history, arrivals)
    if history.kind == "series":
        stays, lost = versions.readings_by_stamp(old, new)
        old_known, new_known = np.isin(old.hashes, new.hashes), np.isin(new.hashes, old.hashes)
    else:
        verdict = overlaps.judge(old.take(old_counts), new.take(new_counts))
        if not (verdict is Verdict.EDITED and revise):
            where = f"from {stamp(max(old.times.min(), new.times.min()))} on"
            mend = "; or set revise if it mends them" if verdict is Verdict.EDITED else ""
            refusal = overlaps.unclear(arrivals[0].name, held[0].name, where, mend)
            verdict = overlaps.settled(verdict, history.manifest.options.get("overlap"), refusal)
        if verdict is Verdict.ADD:
            return
        among: Any = np.isin if _is_long(held) else overlaps.among
        old_known, new_known = among(old.hashes, new.hashes[new_counts]), among(new.hashes, old.hashes[old_counts])
        lost = np.isin(old.times, new.times) & ~old_known & (verdict is Verdict.EDITED)
        stays = ~lost
    history.give_way(arrivals[0].name, old, lost, revise)
    if arrivals[0].origin == "file":
        history.keep_rows(held, stays & ~old_known)
    else:
        history.keep_rows(held, stays)
        _pass_over(history, arrivals[0], new_known)


def _as_lines(history: History, held: list[Entry], arrival: Entry, revise: bool) -> None:
    """A log's lines always add, and equal ones count once. With `revise`, a line takes the place of its event's."""
    old, new = (logs.Lines.of(history, [part for entry in own for part in entry.parts]) for own in (held, [arrival]))
    if revise:
        history.give_way(arrival.name, old.keys, lost := old.are_changed_by(new), revise)
        history.keep_rows(held, ~lost)
        old = old.take(~lost)
    _pass_over(history, arrival, new.are_told_by(old.take(~old.keys.loose)))


def _pass_over(history: History, arrival: Entry, known: Mask) -> None:
    history.manifest.files[arrival.name] = arrival._replace(parts=history.cut(arrival.parts, ~known))
    if known.all():
        del history.manifest.files[arrival.name]


def _by_order(history: History, held: list[Entry], arrival: Entry, revise: bool) -> None:
    if history.kind == "records":
        return _pass_over(history, arrival, ~merge.mask(history, [*held, arrival], arrival.name)[-arrival.rows :])
    # An array is the whole series, since nothing else says where its samples belong.
    old, counted = _keys(history, held)
    old, new = old.take(counted), history.keys(arrival.parts)
    known = np.arange(arrival.rows) < len(old.hashes)
    differs = np.ones(len(old.hashes), bool)
    differs[: known.sum()] = old.hashes[: known.sum()] != new.hashes[known]
    if not differs.any():
        return _pass_over(history, arrival, known)
    name = (
        f"The array, with only the first {arrival.rows:,} samples,"
        if known.all() and differs[known.sum() :].any()
        else "The array"
    )
    history.give_way(name, old, differs & ~old.loose, revise)
    history.manifest.files = {arrival.name: arrival}


def among_merged(history: History, merged: Entry, new: Entry) -> Entry:
    """A new version of a file without a clock, whose rows are held only somewhere among those of others."""
    old, hashes = history.keys(merged.parts).hashes, history.keys(new.parts).hashes
    if hashes.tobytes() in old.tobytes():
        return new._replace(parts=[])
    if overlaps.goes_on_from(old[:-1].tobytes(), hashes) is None:
        raise InputError(
            f"{new.name} has changed, and the store cannot tell which rows of {merged.name!r} were its own. "
            f"Drop those with `daskmds forget --file {merged.name!r}`, and give all the files again."
        )
    return new


def settle(history: History, arrivals: list[Entry], revise: bool) -> None:
    """Compare a nameless arrival with all that is held, or files with the nameless rows that are."""
    names, is_nameless = {entry.name for entry in arrivals}, any(entry.origin != "file" for entry in arrivals)
    others = [entry for entry in history.manifest.held() if entry.name not in names]
    held = [entry for entry in others if is_nameless or entry.origin != "file"]
    was, now = _span(held), _span(arrivals)
    if was and now and (held := _near(held, now)) and (arrivals := _near(arrivals, was)):
        if not logs.is_log(arrivals[0]) or not all(map(logs.is_log, held)):
            _by_time(history, held, arrivals, revise)
        elif is_nameless:
            _as_lines(history, held, arrivals[0], revise)
    elif held and is_nameless and not was and not now:
        _by_order(history, held, arrivals[0], revise)
