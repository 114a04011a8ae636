"""Take a run's input into a history."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from daskmds.durations import stamp
from daskmds.errors import InputError, listing
from daskmds.history import nameless, options, versions
from daskmds.history.held import History
from daskmds.history.manifest import Entry, Part
from daskmds.history.parts import LONG_PAUSE
from daskmds.read.contents import Broken, Content, Facts
from daskmds.read.files import File
from daskmds.store.results import fingerprint


def in_order(held: Iterable[str], given: Iterable[str]) -> list[str]:
    """A new file goes before the next stored one in this run's input, or else last."""
    before: dict[str, list[str]] = {name: [] for name in held}
    waiting: list[str] = []
    for name in given:
        if name in before:
            before[name], waiting = waiting, []
        else:
            waiting.append(name)
    return [name for stored, new in before.items() for name in (*new, stored)] + waiting


def _agree(entries: Iterable[Entry], known: dict[str, tuple[object, str]]) -> dict[str, tuple[object, str]]:
    """Refuse files of different kinds. `known` gains each aspect's value, with the first file that has it."""
    for entry in entries:
        stated = {aspect: value for aspect, value in entry.kind.items() if value is not None and entry.parts}
        for aspect in (aspect for aspect in stated if aspect in known and known[aspect][0] != stated[aspect]):
            raise InputError(
                f"{entry.name} does not go with {known[aspect][1]}: for {aspect}, that has {known[aspect][0]!r}, "
                f"not {stated[aspect]!r}. Read them apart, or drop a stored one with `daskmds forget`."
            )
        known |= {aspect: (value, entry.name) for aspect, value in stated.items() if aspect not in known}
    return known


def _stray(parts: dict[str, list[Part]]) -> tuple[str, InputError] | None:
    """A file with stamps further from most rows than a year, and than twice the time that those cover."""
    pieces: list[Any] = sorted(
        (*stretch, name) for name, own in parts.items() for part in own for stretch in part.stretches
    )
    stretches: list[list[int]] = []
    for first, last, rows, _ in pieces:
        if not stretches or first > stretches[-1][1] + LONG_PAUSE:
            stretches.append([first, last, 0])
        stretches[-1][1:] = max(last, stretches[-1][1]), stretches[-1][2] + rows
    low, high, most = max(stretches, key=lambda stretch: stretch[2], default=(0, 0, 0))
    far = [(first, last) for first, last, _ in stretches if max(low - last, first - high) > 2 * (high - low)]
    if not far or 2 * most <= sum(stretch[2] for stretch in stretches):
        return None
    name = next(name for first, _, _, name in pieces if first == far[0][0])
    return name, InputError(
        f"The time stamp {stamp(far[0][0])} in {name} lies far from the others, which run from {stamp(low)} to "
        f"{stamp(high)}. Mend it; or, if it is right, set allow_gaps."
    )


class Intake:
    def __init__(self, history: History, asked: Facts, revise: bool, allow_gaps: bool, skip_broken: bool) -> None:
        history.check_whole()
        self.history, self.manifest, self.revise, self.allow_gaps = history, history.manifest, revise, allow_gaps
        self.broken, before = Broken(skip_broken), dict(self.manifest.options)
        changed = options.adopt(self.manifest, asked, revise)
        self.new_option = f"{changed[0]}={asked[changed[0]]!r}" if changed else ""
        if changed:
            self.manifest.found = {}
        history.revised = bool(self.manifest.held()) and revise and before != self.manifest.options
        self._given: list[str] = []
        self._reading: set[str] = set()

    def to_read(self, files: list[File], order: list[str] | None = None) -> list[File]:
        """The files that the history lacks in this version. `order` names all the input, if that is more."""
        held = self.manifest.files
        self._given = order or [file.name for file in files]
        wanted = [f for f in files if self.new_option or f.name not in held or not f.has(held[f.name].version)]
        self._reading = {file.name for file in wanted}
        self._refuse_unread(
            entry for entry in held.values() if entry.origin == "file" and entry.name not in self._reading
        )
        self.history.counts["files unchanged"] = len(self._given) - len(wanted)
        return wanted

    def _refuse_unread(self, entries: Iterable[Entry]) -> None:
        if self.new_option and (names := [entry.name for entry in entries if entry.parts]):
            raise InputError(
                f"{self.new_option} changes how files are read, but the store holds rows of {listing(names, 3)} that "
                "the input no longer has. Give those too, leave the option as it was, or drop them with "
                "`daskmds forget`."
            )

    def _entry(self, content: Content) -> Entry:
        history = self.history
        parts = [history.parts.keep(piece) for piece in content.pieces if piece.rows]
        kept = history.since(parts, self.manifest.forgotten_before)
        history.counts["rows forgotten"] += sum(part.rows for part in parts) - sum(part.rows for part in kept)
        if content.version is not None:
            return Entry(content.name, content.version, "file", content.kind, content.about, kept)
        digest = fingerprint([part.name for part in parts])
        name = f"{content.name} {digest[:8]}" if history.store else content.name
        while name in self.manifest.files and self.manifest.files[name].version != digest:
            name += "+"
        return Entry(name, digest, "memory", content.kind, content.about, kept)

    def _arrivals(self, contents: Iterable[Content]) -> dict[str, Entry]:
        """The entries of the input, without any that is broken, of another kind, or far off in time."""
        files, arrivals = self.manifest.files, dict[str, Entry]()
        known = _agree((e for e in files.values() if e.origin == "file" and e.name not in self._reading), {})
        for content in contents:
            with self.broken.blaming(content.name) if content.version is not None else nullcontext():
                _agree([entry := self._entry(content)], known)
                if entry.origin == "file" or entry.name not in files:
                    arrivals[entry.name] = entry
        while not self.allow_gaps:
            parts = {name: [p for p in e.parts if p.earlier or name not in arrivals] for name, e in files.items()}
            stray = _stray(parts | {name: parts.get(name, []) + entry.parts for name, entry in arrivals.items()})
            if not stray:
                break
            with self.broken.blaming(stray[0]) if stray[0] in self._reading & arrivals.keys() else nullcontext():
                raise stray[1]
            del arrivals[stray[0]]
        return arrivals

    def take(self, contents: Iterable[Content]) -> None:
        history, manifest, files, arrivals = self.history, self.manifest, self.manifest.files, self._arrivals(contents)
        self._refuse_unread(files[name] for name in (self._reading & files.keys()) - arrivals.keys())
        before = sum(entry.rows for entry in files.values())
        order = in_order(files, [name for name in self._given or arrivals if name in arrivals or name in files])
        files |= {name: self._succeeded(files[name], new) if name in files else new for name, new in arrivals.items()}
        manifest.files = {name: files[name] for name in order}
        nameless.settle(history, [files[name] for name in arrivals if files[name].parts], self.revise)
        self._refuse_unread(entry for entry in manifest.held() if entry.origin == "files")
        _agree(manifest.held(), {})
        history.taken += [name for name, entry in arrivals.items() if entry.parts]
        history.empty += sorted(self._reading - {*history.taken, *self.broken})
        history.counts["rows gained"] += sum(entry.rows for entry in manifest.held()) - before
        given = set(self._given)
        manifest.set_aside = {name: why for name, why in manifest.set_aside.items() if name not in given} | self.broken
        if not manifest.held():
            raise InputError(next(iter(self.broken.values()), self._no_rows()))

    def _no_rows(self) -> str:
        names = f"in {listing(self._given)}: no rows below the header" if self._given else "yet. Give some input"
        return f"There are no {'readings' if self.history.kind == 'series' else 'records'} {names}."

    def _succeeded(self, old: Entry, new: Entry) -> Entry:
        """A file's entry after a new version of it."""
        if not old.parts:
            return new
        if not new.parts and not self.new_option:  # a log that was just rotated is empty
            return old._replace(version=new.version)
        history, mend = self.history, ""
        keys, given = history.keys(old.parts), history.keys(new.parts)
        earlier = np.repeat([part.earlier for part in old.parts], [part.rows for part in old.parts])
        if not new.parts or (keys.times is None) != (given.times is None):
            stays, lost = earlier, ~earlier
        elif keys.times is not None:
            stays, lost = versions.by_time(
                keys, earlier, given, may_rotate=new.version != old.version or not new.version
            )
        else:
            stays, lost = versions.by_order(keys, earlier, given, self.manifest.options.get("overlap") == "add")
            mend = "; or set overlap to 'add' if its rows follow those"
        kept = [part._replace(earlier=True, unended=False) for part in history.cut(old.parts, stays)]
        self._refuse_unread([old._replace(parts=kept)])
        _agree([old._replace(name="its earlier version", parts=kept), new], {})
        name = f"{new.name}, read with {self.new_option}," if self.new_option else new.name
        history.give_way(name, keys, lost, self.revise, mend)
        return new._replace(parts=kept + new.parts)
