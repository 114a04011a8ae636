"""A history as one run sees it: the manifest with the run's changes, the rows, and the commit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from daskmds.durations import stamp
from daskmds.errors import InputError, StoreBusyError
from daskmds.history import format1
from daskmds.history.manifest import BEGUN, Entry, Manifest, Part, manifest_key, span
from daskmds.history.overlaps import Keys, Mask
from daskmds.history.parts import Parts
from daskmds.store.objects import FORMAT, ROOT, Objects, concurrently
from daskmds.store.results import fingerprint
from daskmds.store.writer import Writer

Group = TypeVar("Group", Part, Entry)


def split(groups: Sequence[Group], mask: Mask) -> Iterable[tuple[Group, Mask]]:
    """Each part or file with its own rows of the mask."""
    edges = np.cumsum([0, *(group.rows for group in groups)]).tolist()
    return ((group, mask[start:stop]) for group, (start, stop) in zip(groups, pairwise(edges), strict=True))


class History:
    """Nothing is written before `commit`. Without a store, it is the history of one run."""

    def __init__(self, store: Objects | None, kind: str) -> None:
        format1.stage(store)
        self.store, self.kind = store, kind
        self.manifest, self.parts = Manifest.load(store, kind), Parts(store, kind)
        self._stored = self._part_names()
        self._committed = self.manifest.encode() if store else b""
        self.digest = fingerprint([[part.name for part in entry.parts] for entry in self.manifest.held()])  # as opened
        self.rows_before = self.rows
        self.taken: list[str] = []  # the files that this run read
        self.empty: list[str] = []  # those that it found without rows
        self.counts = Counter[str]()  # of rows and files, by what this run did with them
        self.lacking = Counter[str]()  # by column, the rows that it left out for lack of a reading
        self.revised = False  # whether earlier results no longer describe a beginning of it

    @property
    def rows(self) -> int:
        return sum(entry.rows for entry in self.manifest.held())

    def _part_names(self) -> set[str]:
        return {part.name for entry in self.manifest.files.values() for part in entry.parts}

    def check_whole(self) -> None:
        present = set(self.store.keys(f"history/{self.kind}")) if self.store and self._stored else set()
        for name in (name for name in self._stored if self.parts.key(name) not in present):
            raise self.parts.damaged(name)

    def keys(self, parts: list[Part]) -> Keys:
        keys = Keys.of(self.parts.load(part.name) for part in parts)
        for part, loose in split(parts, keys.loose):
            loose[-1] |= part.unended
        return keys

    def cut(self, parts: list[Part], stays: Mask) -> list[Part]:
        """These parts with only some of their rows."""
        kept = []
        for part, own in split(parts, stays):
            if own.all():
                kept.append(part)
            elif own.any():
                rest = self.parts.keep(self.parts.load(part.name).take(np.flatnonzero(own)))
                kept.append(rest._replace(unended=part.unended and bool(own[-1]), earlier=part.earlier))
        return kept

    def keep_rows(self, entries: list[Entry], stays: Mask) -> None:
        for entry, own in split(entries, stays):
            if entry.origin != "file" and not own.any():
                del self.manifest.files[entry.name]
            elif not own.all():
                self.manifest.files[entry.name] = entry._replace(parts=self.cut(entry.parts, own))

    def give_way(self, name: str, old: Keys, lost: Mask, revise: bool, mend: str = "; or name another store") -> None:
        """Stored rows are changed or dropped only with `revise`."""
        if lost.any() and not revise:
            row = f"sample {lost.argmax()}" if self.kind == "series" else f"record {lost.argmax() + 1}"
            where = row if old.times is None else stamp(old.times[lost].min())
            raise InputError(
                f"{name} differs from what the store holds: it changes or drops {lost.sum():,} of the rows, first at "
                f"{where}. Set revise to take it in their place{mend}."
            )
        self.counts["rows replaced"] += int(lost.sum())
        self.revised |= bool(lost.any())

    def since(self, parts: list[Part], time: int | None) -> list[Part]:
        kept = []
        for part in parts:
            ends = span([part])
            if time is None or ends is None or ends[0] >= time:
                kept.append(part)
            elif ends[1] >= time:
                kept += self.cut([part], self.parts.load(part.name).times >= time)
        return kept

    def commit(self, writer: Writer | None) -> None:
        """Write the new parts, then the manifest; only then delete the parts that it no longer lists."""
        if writer is None:
            return
        writer.hide_folders()
        format1.migrate(writer)
        names, root = self._part_names(), writer.root()
        if (encoded := self.manifest.encode()) != self._committed:
            concurrently(lambda name: writer.put(self.parts.key(name), self.parts.encode(name)), names - self._stored)
            if Manifest.load(writer, self.kind).encode() != self._committed:
                raise StoreBusyError(f"Another run changed {writer.name} while this one held it. Run it again.")
            writer.put(manifest_key(self.kind), encoded)
            self._stored, self._committed = names, encoded
        assert root and root["attributes"]["daskmds_format"] == FORMAT
        if self.kind not in root["attributes"].setdefault(BEGUN, []):
            root["attributes"][BEGUN].append(self.kind)
            writer.put_json(ROOT, root)
        concurrently(writer.delete, set(writer.keys(f"history/{self.kind}")) - set(map(self.parts.key, names)))
