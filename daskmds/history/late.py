"""Options that a later night first calls for, applied to stored readings whose files may be gone."""

from dataclasses import replace

import numpy as np

from daskmds.durations import DAY
from daskmds.errors import InputError
from daskmds.history.held import History
from daskmds.history.manifest import Entry, span
from daskmds.read.cells import plain
from daskmds.read.contents import OFFSETS
from daskmds.read.files import keys_in
from daskmds.read.schema import known_clock
from daskmds.read.time_formats import Clock
from daskmds.read.zones import NO_ZONE, Times, counted_to_utc, from_wall, to_utc


def _is_chosen(entry: Entry, where: dict[str, object]) -> bool:
    """Whether all of a file is known to be of the one meter that `where` chooses."""
    (name, value), *others = where.items()
    own = {plain(key): label for key, label in keys_in(entry.name).items()}.get(
        plain(name), entry.kind.get("the meter")
    )
    return not others and own is not None and plain(own) == plain(value)


def _in_utc(wall: Times, zone: str, clock: Clock | None) -> Times:
    if clock and clock.is_numbered:
        return counted_to_utc(wall - wall % DAY, wall % DAY, clock.period, zone, None)
    return to_utc(wall, zone)


def _in_zone(history: History, entry: Entry, zone: str) -> Entry:
    parts, clock = list(entry.parts), known_clock(history.manifest.found)
    for k, part in enumerate(parts if entry.about["zone"] == NO_ZONE and span(parts) else ()):
        rows = history.parts.load(part.name)
        moved = history.parts.keep(replace(rows, times=_in_utc(rows.times, zone, clock)))
        parts[k] = moved._replace(unended=part.unended, earlier=part.earlier)
    kind = entry.kind | {OFFSETS: None}
    return entry._replace(parts=parts, kind=kind, about=entry.about | {"zone": zone})


def apply(history: History, names: list[str], revise: bool) -> bool:
    """Whether these options, which are new to the store, can do without its files. If so, they are applied."""
    manifest = history.manifest
    has_one_meter = "where" in names and all(_is_chosen(entry, manifest.options["where"]) for entry in manifest.held())
    if set(names) - {"timezone", *(["where"] if has_one_meter else [])}:
        return False
    if "timezone" in names:
        zone, is_wall = manifest.options["timezone"], manifest.zone() == NO_ZONE
        if is_wall and not revise:
            raise InputError(f"timezone={zone!r} moves the stored readings' times to UTC. Set revise to do that.")
        if is_wall and manifest.forgotten_before is not None:
            manifest.forgotten_before = int(from_wall(np.array([manifest.forgotten_before]), zone)[0])
        manifest.files = {name: _in_zone(history, entry, zone) for name, entry in manifest.files.items()}
    return True
