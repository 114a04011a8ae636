"""Fit each epoch's reference, project and test its frames, and follow the episodes. What a store has is not redone."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskmds import tasks
from daskmds.errors import InputError
from daskmds.read.matrices import Indices
from daskmds.store.alarms import TESTED, TOO_LITTLE_DATA
from daskmds.store.cache import Cache
from daskmds.store.results import fingerprint
from daskmds.store.writer import Writer
from daskmds.stream import cycles, noise, schedule, statuses
from daskmds.stream.alarms import Episode
from daskmds.stream.blocks import Frame
from daskmds.stream.episodes import follow
from daskmds.stream.framed import Frames, in_tasks
from daskmds.stream.outcomes import Comparison, Outcome
from daskmds.stream.references import Reference, blocks_of, fitted
from daskmds.stream.schedule import Acceptance, Epoch
from daskmds.stream.settings import Settings
from daskmds.stream.tallies import Measures, Tallies, Tally, pieces_for, tally


class Findings(NamedTuple):
    references: list[Reference]
    period: int  # frames in the cycle
    episodes: list[Episode]
    # By frame:
    outcomes: list[Outcome]
    epochs: Indices
    kinds: Indices
    status: Indices
    reasons: Any


class Analysis:
    """What is worked out is kept under a digest of its inputs."""

    def __init__(self, frames: Frames, settings: Settings, first: Indices, writer: Writer | None) -> None:
        self.frames, self.settings, self.first = frames, settings, first
        self._marks = [frames.mark(k) for k in range(len(frames.keys))]
        items = frames.items.tolist()
        self.caches: dict[type, Cache] = {kind: Cache(writer, kind, items) for kind in (Reference, Tally, Outcome)}
        self.used: dict[type, list[str]] = {kind: [] for kind in self.caches}

    def save(self, writer: Writer, only_used: bool = False) -> None:
        for kind, cache in self.caches.items():
            cache.save(writer, dict.fromkeys(self.used[kind]) if only_used else None)

    def _kept(self, kind: type, names: dict[int, str], make: Callable[[list[int]], Iterator[Any]]) -> dict[int, Any]:
        cache = self.caches[kind]
        if todo := [k for k, name in names.items() if name not in cache]:
            for k, made in zip(todo, make(todo), strict=True):
                cache[names[k]] = made
        self.used[kind] += names.values()
        return {k: cache[name] for k, name in names.items()}

    def _references(self, epochs: list[Epoch]) -> Iterator[tuple[str, Reference]]:
        name, last, cache = fingerprint(self.settings, self.frames.framing.described()), None, self.caches[Reference]
        for epoch in epochs:
            name = fingerprint(name, epoch.frames, [self._marks[k] for k in epoch.frames])
            last = cache.get(name) or fitted(self.frames, epoch.frames, self.settings, last) or last
            if last is None:
                raise InputError(
                    f"Fewer than two items vary in the reference's {len(epoch.frames)} frames, so there is nothing to "
                    "map. Give a longer reference, or check the columns."
                )
            cache[name] = last
            self.used[Reference].append(name)
            yield name, last

    def _tallies(self, name: str, reference: Reference) -> Tallies:
        frames, pieces = self.frames, pieces_for(self.first)

        def make(todo: list[int]) -> Iterator[Tally]:
            jobs = zip(frames.each(todo), (pieces.get(k, 1) for k in todo), strict=True)
            for own in in_tasks(partial(tally, frames.items[reference.tabled], reference.pairs), jobs):
                yield own._replace(items=frames.items.get_indexer(own.items))

        held = [k for k in np.flatnonzero(frames.rows).tolist() if k >= self.first[0]]
        found = self._kept(Tally, {k: fingerprint(name, self._marks[k]) for k in held}, make)
        return Tallies(Measures(reference.tabled, reference.pairs, len(frames.items)), found)

    def _kinds(self, tallies: Tallies) -> tuple[int, Indices]:
        """The cycle's period, and each frame's kind."""
        framing, keys, latest = self.frames.framing, self.frames.keys, self.first[-noise.MOST_FRAMES :]
        given = self.settings.cycle and cycles.period_of(self.settings.cycle, framing)
        if given and given > np.ptp(self.first) + 1:
            raise InputError(f"The reference is shorter than the cycle, of {given:,} frames. Give a longer reference.")
        periods = [given] if given else cycles.usual_periods(framing)
        candidates = [cycles.Cycle.of(framing, keys, period) for period in periods if period > 1]
        if candidates:
            found = cycles.deviations(tallies.watched(latest))
            if cycle := candidates[0] if given else cycles.found_in(found, latest, candidates):
                return cycle.period, cycles.kinds_of(found, latest, cycle)
        return 1, np.zeros(len(keys), np.int64)

    def _outcomes(
        self, name: str, reference: Reference, like: Indices, numbers: list[int], advance: Callable[[], None]
    ) -> dict[int, Outcome]:
        """Of frames that are tested against these of the reference; against none, they are only projected."""
        frames = self.frames

        def pairs(todo: list[int]) -> Iterator[tuple[Frame, Frame | None]]:
            needed, last = sorted({*todo, *(k - 1 for k in todo if k and len(like))}), None
            for k, frame in zip(needed, frames.each(needed), strict=True):
                if k in wanted:
                    yield frame, last if len(like) else None
                last = frame

        def make(todo: list[int]) -> Iterator[Outcome]:
            wanted.update(todo)
            blocks = blocks_of(frames, reference, like, self.settings.block) if len(like) else None
            shared = tasks.share([Comparison(frames.items, self.settings, reference, blocks)])
            for outcome in in_tasks(Comparison.outcome, pairs(todo), len(reference.tabled), shared):
                yield outcome
                advance()

        wanted, name = set[int](), fingerprint(name, like)
        return self._kept(Outcome, {k: fingerprint(name, self._marks[max(0, k - 1) : k + 1]) for k in numbers}, make)

    def run(self, accepted: list[Acceptance], advance: Callable[[], None]) -> Findings:
        frames, settings = self.frames, self.settings
        epochs = list(schedule.epochs(self.first, frames.rows, settings.refresh, accepted))
        references = list(self._references(epochs))
        tallies = self._tallies(*references[0])
        period, kinds = self._kinds(tallies)
        status, reasons = statuses.planned(frames, self.first, kinds, period)
        of_frames = (np.searchsorted([epoch.start for epoch in epochs], range(len(kinds)), "right") - 1).clip(0)
        is_tested, groups, outcomes = status == TESTED, dict[tuple[int, int], list[int]](), dict[int, Outcome]()
        for k, group in enumerate(zip(of_frames.tolist(), np.where(is_tested, kinds, -2).tolist(), strict=True)):
            groups.setdefault(group, []).append(k)
        for (epoch, kind), numbers in groups.items():
            name, reference = references[epoch]
            outcomes |= self._outcomes(
                name, reference, reference.frames[kinds[reference.frames] == kind], numbers, advance
            )
        for k in np.flatnonzero(is_tested).tolist():
            # While a reference grows anew, the alarms go on without the permutations.
            if np.isnan(outcomes[k].p_values[0]) and not epochs[of_frames[k]].is_growing:
                status[k], reasons[k] = TOO_LITTLE_DATA, statuses.why_untested(outcomes[k], settings.block)
        episodes = follow(tallies, kinds, is_tested, epochs, [own.after for own in accepted], settings)
        in_order = [outcomes[k] for k in range(len(kinds))]
        return Findings([own for _, own in references], period, episodes, in_order, of_frames, kinds, status, reasons)
