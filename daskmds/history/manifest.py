"""The list of all that a store holds of a series, or of records. One write of it commits a run."""

from dataclasses import dataclass, field
from typing import NamedTuple

from daskmds.errors import InputError
from daskmds.read.contents import Facts
from daskmds.read.zones import NO_ZONE
from daskmds.store.objects import Objects
from daskmds.store.parquet import sealed, unsealed

KINDS = {"series": ("profile", "salient", "watch"), "records": ("stream",)}  # and the results made from each
BEGUN = "daskmds_histories"  # in the root's attributes, so that a lost manifest is not taken for a new store


class Part(NamedTuple):
    name: str  # a digest of its rows
    rows: int
    stretches: list[list[int]]  # first time, last time and rows, between pauses of about a year; none without a clock
    unended: bool = False  # its last row may be half written
    earlier: bool | None = False  # it stays from an earlier version of its file; None if some of it may


class Entry(NamedTuple):
    name: str
    version: str  # empty if the file must be read again
    origin: str  # "file"; "memory" for an array or a table; "files" for rows of files that cannot be told apart
    kind: Facts
    about: Facts
    parts: list[Part]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


def span(parts: list[Part]) -> tuple[int, int] | None:
    ends = [end for part in parts for stretch in part.stretches for end in stretch[:2]]
    return (min(ends), max(ends)) if ends else None


def manifest_key(kind: str) -> str:
    return f"history/{kind}.json"


@dataclass
class Manifest:
    files: dict[str, Entry] = field(default_factory=dict)  # in the order given
    options: Facts = field(default_factory=dict)  # of the reader, as given
    found: Facts = field(default_factory=dict)  # what the reader found unasked
    settings: Facts = field(default_factory=dict)  # of the profile or the monitor
    set_aside: dict[str, str] = field(default_factory=dict)  # broken files, with their faults
    forgotten_before: int | None = None
    watching: Facts = field(default_factory=dict)  # the settings of `watch`

    def held(self) -> list[Entry]:
        return [entry for entry in self.files.values() if entry.parts]

    def has_clock(self) -> bool:
        return self.forgotten_before is not None or any(span(entry.parts) for entry in self.held())

    def zone(self) -> str:
        zones = (entry.about["zone"] for entry in self.held() or self.files.values())
        return next((zone for zone in zones if zone != NO_ZONE), NO_ZONE)

    def encode(self) -> bytes:
        files = [entry._asdict() | {"parts": [part._asdict() for part in entry.parts]} for entry in self.files.values()]
        return sealed(vars(self) | {"files": files})

    @classmethod
    def load(cls, store: Objects | None, kind: str) -> "Manifest":
        root = store.root() if store else None
        data = store.get(manifest_key(kind)) if store and root else None
        if not store or not root or (data is None and kind not in root["attributes"].get(BEGUN, ())):
            return cls()
        facts = unsealed(data or b"")
        if facts is None:
            raise InputError(
                f"{manifest_key(kind)} of {store.name}, which lists its history, is missing or damaged. "
                "Restore it from a copy, or run on all the input with a new store."
            )
        entries = (Entry(**entry | {"parts": [Part(**part) for part in entry["parts"]]}) for entry in facts["files"])
        facts["files"] = {entry.name: entry for entry in entries}
        return cls(**facts)
