"""Take a run's input into a history."""

from collections.abc import Iterable
from contextlib import nullcontext
from itertools import pairwise

import numpy as np

from daskmds.durations import stamp
from daskmds.errors import InputError, listing
from daskmds.history import copies, ids, jumps, late, logs, mixed, nameless, options, overlaps, versions
from daskmds.history.held import History, split
from daskmds.history.manifest import Entry, span
from daskmds.history.overlaps import Keys, Mask, Verdict
from daskmds.read.contents import Broken, Content, Facts
from daskmds.read.files import File
from daskmds.read.thresholds import NO_READING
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
            mend = "Choose one with where, read" if aspect == "the meter" else "Read"
            raise InputError(
                f"{entry.name} does not go with {known[aspect][1]}: for {aspect}, that has {known[aspect][0]!r}, "
                f"not {stated[aspect]!r}. {mend} them apart, or drop a stored one with `daskmds forget`."
            )
        known |= {aspect: (value, entry.name) for aspect, value in stated.items() if aspect not in known}
    return known


class Intake:
    def __init__(self, history: History, asked: Facts, revise: bool, allow_jumps: bool, skip_broken: bool) -> None:
        history.check_whole()
        self.history, self.manifest, self.revise, self.allow_jumps = history, history.manifest, revise, allow_jumps
        self.broken, before = Broken(skip_broken), dict(self.manifest.options)
        self._rereads = options.newly_given(self.manifest, asked)
        changed = options.adopt(self.manifest, asked, revise)
        if (
            history.kind == "series"
            and changed
            and not before.keys() & set(changed)
            and late.apply(history, changed, revise)
        ):
            changed, self._rereads = [], True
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
        rereads = self.new_option or self._rereads
        wanted = [f for f in files if rereads or f.name not in held or not f.has(held[f.name].version)]
        self._reading = {file.name for file in wanted}
        self.broken.has_others = len({*held, *self._given}) > 1
        self._refuse_unread(
            entry for entry in held.values() if entry.origin == "file" and entry.name not in self._reading
        )
        self.history.counts["files unchanged"] = len(self._given) - len(wanted)
        return wanted

    def ends(self) -> dict[str, int]:
        """For each file, the last time of the stored one before it, which places autumn's repeated hour."""
        files = self.manifest.files
        stored = {name: span(entry.parts) for name, entry in files.items() if name not in self._reading}
        return {name: own[1] for last, name in pairwise(in_order(files, self._given)) if (own := stored.get(last))}

    def _refuse_unread(self, entries: Iterable[Entry]) -> None:
        if self.new_option and (names := [entry.name for entry in entries if entry.parts]):
            raise InputError(
                f"{self.new_option} changes how files are read, but the store holds rows of {listing(names, 3)} that "
                "the input no longer has. Give those too, leave the option as it was, or drop them with "
                "`daskmds forget`."
            )

    def _entry(self, content: Content) -> Entry:
        history = self.history
        parts = []
        for piece in content.pieces:
            parts += [history.parts.keep(piece)] if piece.rows else []
            history.counts["rows incomplete"] += getattr(piece, "gaps", 0)
            history.lacking.update(getattr(piece, "lacking", None))
        kept = history.since(parts, self.manifest.forgotten_before)
        history.counts["rows forgotten"] += sum(part.rows for part in parts) - sum(part.rows for part in kept)
        if content.version is not None:
            return Entry(content.name, content.version, "file", content.kind, content.about, kept)
        name = f"{content.name} {fingerprint([part.name for part in parts])[:8]}" if history.store else content.name
        while name in self.manifest.files and span(parts):  # with a clock it is compared anew; without, it is known
            name += "+"
        return Entry(name, "", "memory", content.kind, content.about, kept)

    def _arrivals(self, contents: Iterable[Content]) -> dict[str, Entry]:
        """The entries of the input, without any that is broken, of another kind, or far off in time."""
        files, arrivals = self.manifest.files, dict[str, Entry]()
        known = _agree((e for e in files.values() if e.origin == "file" and e.name not in self._reading), {})
        for content in contents:
            with self.broken.blaming(content.name) if content.version is not None else nullcontext():
                _agree([entry := self._entry(content)], known)
                if entry.origin == "file" or entry.name not in files:
                    arrivals[entry.name] = entry
        while not self.allow_jumps and (jump := jumps.find(files.values(), arrivals.values())):
            with self.broken.blaming(jump[0]) if jump[0] in self._reading else nullcontext():
                raise jump[1]
            del arrivals[jump[0]]
        return arrivals

    def take(self, contents: Iterable[Content]) -> None:
        history, manifest, files, arrivals = self.history, self.manifest, self.manifest.files, self._arrivals(contents)
        self._refuse_unread(files[name] for name in (self._reading & files.keys()) - arrivals.keys())
        order = in_order(files, [name for name in self._given or arrivals if name in arrivals or name in files])
        files |= {name: self._succeeded(files[name], new) if name in files else new for name, new in arrivals.items()}
        manifest.files = {name: files[name] for name in order}
        self._refuse_confusion(set(arrivals))
        nameless.settle(history, [files[name] for name in arrivals if files[name].parts], self.revise)
        self._refuse_unread(entry for entry in manifest.held() if entry.origin == "files")
        _agree(manifest.held(), {})
        history.taken += [name for name, entry in arrivals.items() if entry.parts or manifest.forgotten_before]
        history.empty += sorted(self._reading - {*history.taken, *self.broken})
        given = set(self._given)
        manifest.set_aside = {name: why for name, why in manifest.set_aside.items() if name not in given} | self.broken
        if not manifest.held():
            raise InputError(next(iter(self.broken.values()), self._no_rows()))

    def _refuse_confusion(self, arrivals: set[str]) -> None:
        """Files that reuse each other's ids, copy each other, or hold several series."""
        history, manifest = self.history, self.manifest
        tables = [entry for entry in manifest.held() if entry.origin == "file" and entry.kind.get("the form") == "long"]
        if arrivals and tables and manifest.options.get("overlap") != "repeat":
            lines = {entry.name: [history.parts.load(part.name) for part in entry.parts] for entry in tables}
            ids.refuse_shared(lines, arrivals, manifest.found.get("record", "record"))
        copies.refuse(history, arrivals)
        if history.kind == "series":
            mixed.refuse(history, arrivals)

    def _no_rows(self) -> str:
        names = f"in {listing(self._given)}: no rows below the header" if self._given else "yet. Give some input"
        if self.history.counts["rows incomplete"]:
            names = f"with a reading in every column. {NO_READING}"
        if (limit := self.manifest.forgotten_before) is not None:
            names = f"from {stamp(limit)} on, and all before is forgotten. `daskmds forget --before` sets another time"
        return f"There are no {'readings' if self.history.kind == 'series' else 'records'} {names}."

    def _rotated(self, name: str, old: Keys, new: Keys, is_wide: bool) -> Mask:
        """The rows that stay: all that the new version does not repeat."""
        refusal = overlaps.unclear(name, "its earlier version", f"at {stamp(new.times.min())}")
        verdict = overlaps.judge(old, new) if is_wide else Verdict.REPEAT
        is_added = overlaps.settled(verdict, self.manifest.options.get("overlap"), refusal) is Verdict.ADD
        return ~overlaps.among(old.hashes, new.hashes) | is_added

    def _restamped(self, old: Entry, new: Entry, keys: Keys, earlier: Mask, is_changed: bool) -> Mask:
        """The stored rows that a new version has under other stamps, if it has most of the last version's so."""
        history, overlap = self.history, self.manifest.options.get("overlap")
        if overlap == "add" and not is_changed:
            return np.zeros_like(earlier)
        given, latest = copies.outline(history, new.parts), copies.outline(history, history.cut(old.parts, ~earlier))
        if not copies.is_copy(latest, given):
            return np.zeros_like(earlier)
        if overlap is None and not is_changed:  # a log of a fixed programme looks the same
            raise InputError(
                f"{new.name} has the rows of its last version under later stamps. If its clock was mended, set overlap "
                "to 'repeat' and revise, to take it in their place. If they came again, set overlap to 'add'."
            )
        copied = [
            bool(own.all()) and copies.is_copy(copies.outline(history, [part]), given)
            for part, own in split(old.parts, earlier)
        ]
        is_covered = keys.times >= copies.start_of_copy(latest, given)  # a rolling export has let the others go
        return np.where(earlier, np.repeat(copied, [part.rows for part in old.parts]), is_covered)

    def _succeeded(self, old: Entry, new: Entry) -> Entry:
        """A file's entry after a new version of it."""
        history, mend = self.history, "; or give it another name to keep both"
        if not old.parts:
            merged = [entry for entry in self.manifest.held() if entry.origin == "files" and not span(entry.parts)]
            is_merged = merged and new.parts and history.kind == "series"
            return nameless.among_merged(history, merged[0], new) if is_merged else new
        if not new.parts and not self.new_option:  # a log that was just rotated is empty
            return old._replace(version=new.version)
        keys, given = history.keys(old.parts), history.keys(new.parts)
        earlier = np.repeat([bool(part.earlier) for part in old.parts], [part.rows for part in old.parts])
        may_roll = new.version != old.version or not (new.version or self.new_option)
        comparable = new.parts and (keys.times is None) == (given.times is None)
        if comparable and old.parts[-1].earlier is None:
            earlier = keys.times < given.times.min()
        stays, lost, latest = earlier.copy(), ~earlier, keys.take(~earlier)
        if comparable and keys.times is not None:
            start = latest.times.min() if lost.any() else None
            stays[earlier], lost[earlier] = versions.earlier_by_time(keys.take(earlier), given, start)
            if logs.is_log(old) and logs.is_log(new):
                lines = logs.Lines.of(history, old.parts), logs.Lines.of(history, new.parts)
                stays, lost = logs.succession(*lines, earlier, may_roll)
            elif start is not None and may_roll and versions.is_rotated(latest, given):
                is_wide = new.kind.get("the form") == "wide"
                stays[~earlier], lost[~earlier] = self._rotated(new.name, latest, given, is_wide), False
            elif start is not None:
                stays[~earlier], lost[~earlier] = versions.latest_by_time(latest, given, may_roll)
            if start is not None and stays.any() and not overlaps.among(latest.hashes, given.hashes).all():
                restamped = self._restamped(old, new, keys, earlier, is_changed=bool(lost.any()))
                stays, lost = stays & ~restamped, lost | restamped
        elif comparable:
            adds = self.manifest.options.get("overlap") == "add"
            stays[~earlier], lost[~earlier] = versions.latest_by_order(latest, given, adds)
            mend = "; or set overlap to 'add' if its rows follow those"
        kept = [part._replace(earlier=True) for part in history.cut(old.parts, stays)]
        self._refuse_unread([old._replace(parts=kept)])
        _agree([old._replace(name="its earlier version", parts=kept), new], {})
        name = f"{new.name}, read with {self.new_option}," if self.new_option else new.name
        history.give_way(name, keys, lost, self.revise, mend)
        history.counts["rows kept"] += int((stays & ~earlier).sum())
        return new._replace(parts=kept + new.parts)
