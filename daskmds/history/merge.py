"""Which rows of a history count: a pure function of its parts and options."""

from itertools import groupby

import numpy as np

from daskmds.history import overlaps
from daskmds.history.held import History, split
from daskmds.history.manifest import Entry, Part, span
from daskmds.history.overlaps import Mask


def _runs(entry: Entry) -> list[list[int]]:
    """A file's parts, by their places, in groups that are each compared as one: versions of a log may lie far apart."""
    if not span(entry.parts):
        return [list(own) for _, own in groupby(range(len(entry.parts)), lambda k: k if entry.parts[k].earlier else -1)]
    runs: list[list[int]] = []
    end = None
    for (first, last), k in sorted((span([part]) or (0, 0), k) for k, part in enumerate(entry.parts)):
        runs += [[]] if end is None or first > end else []
        runs[-1].append(k)
        end = last if end is None else max(last, end)
    return [sorted(run) for run in runs]


def _half_written(history: History, parts: list[Part]) -> dict[int, Mask]:
    """A line without its end gives way to a file that has the line before it, and then another at its stamp."""
    found, (firsts, lasts) = {}, np.array([span([part]) for part in parts]).T
    for k in (k for k, part in enumerate(parts) if part.unended):
        rivals = [j for j in np.flatnonzero((firsts <= lasts[k]) & (lasts[k] <= lasts)) if j != k]
        for theirs in (history.keys([parts[j]]) for j in rivals):
            ours = history.keys([parts[k]]).take(slice(-2, None))
            *before, last = np.isin(ours.hashes, theirs.hashes)
            if all(before) and not last and ours.times[-1] in theirs.times[~theirs.loose]:
                found[k] = np.arange(parts[k].rows) == parts[k].rows - 1
    return found


def counted(history: History, entries: list[Entry], newcomer: str | None = None) -> list[tuple[Part, Mask | None]]:
    """Every part of these files, and which of its rows count unless all do.

    Rows without a file's name were compared when they came, unless they are the `newcomer`.
    """
    parts, overlap = [part for entry in entries for part in entry.parts], history.manifest.options.get("overlap")
    is_timed, are_lines = bool(span(parts[:1])), entries[0].kind.get("the form") in ("long", "events")
    runs, before = list[tuple[Entry, list[int]]](), 0
    for entry in entries:
        runs += [(entry, [before + k for k in run]) for run in _runs(entry) if entry.origin == "file" or not is_timed]
        before += len(entry.parts)
    names, own = [entry.name for entry, _ in runs], [[parts[k] for k in run] for _, run in runs]
    repeats: dict[int, Mask] = {}
    if are_lines or (is_timed and history.kind == "series"):  # equal ones count once in a record, or on the grid
        repeats = _half_written(history, parts) if is_timed else {}
    elif len(runs) > 1:
        if is_timed:
            spans = [span(run) or (0, 0) for run in own]
            found = overlaps.repeats_by_time(names, spans, lambda k: history.keys(own[k]), overlap)
        else:
            judged = [entry.origin == "file" or entry.name == newcomer for entry, _ in runs]
            found = overlaps.repeats_by_order(names, judged, lambda k: history.keys(own[k]), overlap)
        for k, mask in found.items():
            repeats |= {place: rows for place, (_, rows) in zip(runs[k][1], split(own[k], mask), strict=True)}
    return [(part, ~repeats[k] if k in repeats else None) for k, part in enumerate(parts)]


def mask(history: History, entries: list[Entry], newcomer: str | None = None) -> Mask:
    found = counted(history, entries, newcomer)
    return np.concatenate([np.ones(part.rows, bool) if own is None else own for part, own in found])
