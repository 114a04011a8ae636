"""The one way in which history leaves a store."""

import os

from daskmds.errors import InputError, listing, redacted
from daskmds.history.held import History
from daskmds.history.manifest import KINDS, Entry
from daskmds.read.zones import instant
from daskmds.store.alarms import ACCEPTED
from daskmds.store.results import attributes, withdraw
from daskmds.store.writer import Writer

# What maps and watches go on from. It must not carry over to another series.
_OF_ANALYSES = [f"history/{name}.json" for name in ("accepted", "watched", "heard")]
_OF_ANALYSES += [
    key % method for key in ("history/%s.parquet", "work/%s-before.parquet") for method in ("families", "paper")
]


def _named(histories: list[History], name: str) -> str:
    """A file by its whole name, or by an end of it that no other has."""
    held = {held for history in histories for held in (*history.manifest.files, *history.manifest.set_aside)}
    found = held & {redacted(name), os.path.abspath(name)} or {own for own in held if own.endswith(f"/{name}")}
    if len(found) > 1:
        raise InputError(f"{name!r} names several files: {listing(sorted(found))}. Give more of its path.")
    if not found:
        raise InputError(f"The store holds no file {redacted(name)!r}. `daskmds status` lists those that it has.")
    return found.pop()


def _drop_before(history: History, time: str) -> None:
    manifest, limit = history.manifest, instant(time, history.manifest.zone())
    is_lowered = manifest.forgotten_before is not None and limit < manifest.forgotten_before
    manifest.forgotten_before = limit
    for entry in list(manifest.files.values()):
        # A file stays listed without its rows, so that it is not read again.
        entry = entry._replace(parts=history.since(entry.parts, limit), version="" if is_lowered else entry.version)
        manifest.files[entry.name] = entry
        if entry.origin != "file" and not entry.parts:
            del manifest.files[entry.name]


def drop(histories: list[History], files: list[str], before: str | None) -> list[tuple[Entry, int]]:
    """Drop these files and all before this time, uncommitted. Return the entries that lose rows, and how many."""
    names = [_named(histories, name) for name in files]
    timed = [history for history in histories if history.manifest.has_clock()]
    if before is not None and not timed:
        raise InputError("The store holds no rows with times. Name what is to go as --file.")
    losses: list[tuple[Entry, int]] = []
    for history in histories:
        manifest, held = history.manifest, history.manifest.held()
        merged = [entry.name for entry in held if entry.origin == "files" and entry.name not in names]
        for name in names:
            if (
                manifest.set_aside.pop(name, None) is None
                and merged
                and name in manifest.files
                and not manifest.files[name].parts
            ):
                raise InputError(f"The rows of {name} are among those of {merged[0]!r}. Forget that, or use --before.")
            if manifest.files.pop(name, None):  # other files may have rows that were kept only in this one
                manifest.files = {name: entry._replace(version="") for name, entry in manifest.files.items()}
        if before is not None and history in timed:
            _drop_before(history, before)
        left = {entry.name: entry.rows for entry in manifest.held()}
        own = [(entry, lost) for entry in held if (lost := entry.rows - left.get(entry.name, 0))]
        history.revised, losses = bool(own), losses + own
        if not left:  # the next input may be of another kind
            manifest.found, manifest.settings, manifest.watching = {}, {}, {}
            manifest.options = manifest.options if manifest.files else {}
    return losses


def commit(histories: list[History], writer: Writer) -> None:
    """The results go first, since they show what is forgotten."""
    for history in histories:
        for group in attributes(writer).keys() & KINDS[history.kind] if history.revised else ():
            withdraw(writer, group, remove=group == "salient")
        history.commit(writer)
        for key in writer.keys("work/discords") if history.revised else ():  # no later run need replace it
            writer.delete(key)
        # Frames by count are numbered anew.
        if history.kind == "records" and history.revised and isinstance(history.manifest.settings.get("frame", 0), int):
            for key in {ACCEPTED["stream"]}.intersection(writer.keys("history")):
                writer.delete(key)
        if history.kind == "series" and history.revised and not history.manifest.held():
            for key in {*writer.keys("history"), *writer.keys("work")}.intersection(_OF_ANALYSES):
                writer.delete(key)
