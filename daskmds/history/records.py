"""The records that a history's files make together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from daskmds import tasks
from daskmds.history import merge
from daskmds.history.held import History
from daskmds.history.intake import Intake
from daskmds.history.manifest import Part, span
from daskmds.history.overlaps import Mask
from daskmds.history.read_records import RecordFiles, files_of, log_of
from daskmds.progress import progress_bar
from daskmds.read import events, options
from daskmds.read.batches import Batch, Roles, respelt
from daskmds.read.contents import Content, Facts
from daskmds.read.files import natural
from daskmds.read.long import whole_records
from daskmds.read.records import reader_of
from daskmds.read.slots import slots_of
from daskmds.read.sources import source_of
from daskmds.read.zones import Times
from daskmds.store.objects import Objects
from daskmds.store.results import fingerprint


class Chunk(NamedTuple):
    name: str  # changes when its records do
    first: int | None  # its earliest time
    load: Callable[[], Batch]


class Records(NamedTuple):
    """A history with a run's input taken in, not yet committed."""

    history: History
    order: tuple[str, ...] = ()  # of the values of an ordered `by` column

    @property
    def kind(self) -> dict[str, Any]:
        return self.history.manifest.held()[0].kind

    def _load(self, part: Part, counts: Mask | None) -> Batch:
        batch = self.history.parts.load(part.name)
        return batch if counts is None else batch.take(counts.nonzero()[0])

    @property
    def log_times(self) -> Times:
        """At which an event log has something, in order. Empty for other records."""
        if self.kind["the form"] != "events":
            return np.empty(0, np.int64)
        parts = (part for entry in self.history.manifest.held() for part in entry.parts)
        return np.sort(events.all_times(self._load(part, None) for part in parts))

    def _slots(self, lines: list[Batch]) -> list[Chunk]:
        history, manifest = self.history, self.history.manifest
        history.counts["rows repeated"] = history.rows - len(pd.unique(np.concatenate([own.hashes() for own in lines])))
        chunks = slots_of(lines, manifest.options["slot"], manifest.zone())
        return [Chunk(fingerprint(*slots), int(slots.times[0]), slots.batch) for slots in chunks]

    def chunks(self, by_time: bool) -> list[Chunk]:
        """Every record once, in the order given or in that of the files' first times."""
        history, entries = self.history, self.history.manifest.held()
        entries.sort(key=lambda entry: (span(entry.parts), natural(entry.name)) if by_time else 0)
        merged = [(part, own) for part, own in merge.counted(history, entries) if own is None or own.any()]
        counted = sum(part.rows if own is None else int(own.sum()) for part, own in merged)
        parts = [part for part, _ in merged]
        if self.kind["the form"] == "events":
            return self._slots([self._load(*pair) for pair in merged])
        if self.kind["the form"] == "long":
            lines = [self._load(*pair) for pair in merged]
            whole, blank_lines = whole_records(*lines), counted - sum(int(own.matrix.counts().sum()) for own in lines)
            history.counts["rows repeated"] = history.rows - whole.matrix.counts().sum().item() - blank_lines
            return [Chunk(fingerprint([part.name for part in parts]), (span(parts) or [None])[0], lambda: whole)]
        history.counts["rows repeated"] = history.rows - counted
        return [
            Chunk(fingerprint(part.name, counts), (span([part]) or [None])[0], partial(self._load, part, counts))
            for part, counts in merged
        ]


def _computed(batches: list[Any], advance: Callable[[float], None]) -> Iterator[Batch]:
    step = 4 * tasks.thread_count()
    for wave in (batches[at : at + step] for at in range(0, len(batches), step)):
        yield from tasks.compute(*wave)
        advance(len(wave))


def _spelt_as_held(content: Content, found: Facts) -> Content:
    """Baskets are stored under the first spelling of each item. Long tables are joined later, and wide ones named."""

    def pieces() -> Iterator[Any]:
        for batch in cast(Iterable[Batch], content.pieces):
            yield replace(batch, items=respelt(batch.items, found.setdefault("spellings", {})))

    return content._replace(pieces=pieces()) if content.kind["the form"] == "baskets" else content


def as_records(
    store: Objects | None, given: Any, roles: Roles, overlap: str | None, progress: bool | None, **flags: bool
) -> Records:
    """What `monitor` was given, after all that its store holds."""
    if isinstance(given, Records):
        return given
    history, asked = History(store, "records"), options.checked({"overlap": overlap})
    if files := given if isinstance(given, RecordFiles) else files_of(given):
        intake = Intake(history, files.named(roles).asked | asked, skip_broken=files.skip_broken, **flags)
        manifest = history.manifest
        if "time_format" in files.found and not intake.new_option:  # the files that are skipped may have settled it
            manifest.found.setdefault("time_format", files.found["time_format"])
        wanted = intake.to_read(files.files)
        reader, jobs = reader_of(wanted, manifest.options, manifest.found, intake.broken, intake.ends()) or (None, [])
        with progress_bar("records", len(jobs), progress) as advance:
            intake.take(
                _spelt_as_held(own, manifest.found) for own in (reader.contents(jobs, advance) if reader else ())
            )
        return Records(history)
    if log := log_of(given, roles):
        Intake(history, asked | {"slot": log.slot}, skip_broken=False, **flags).take([log.lines])
        return Records(history)
    source = source_of(given, roles)
    with progress_bar("records", len(source.batches), progress) as advance:
        content = Content("a table", None, _computed(source.batches, advance), source.kind(), {"zone": source.zone})
        Intake(history, asked, skip_broken=False, **flags).take([_spelt_as_held(content, history.manifest.found)])
    return Records(history, source.order)
