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
from daskmds.stream.cycles import Kinds
from daskmds.stream.episodes import follow
from daskmds.stream.framed import Frames, in_tasks
from daskmds.stream.outcomes import Comparison, Outcome
from daskmds.stream.references import Reference, blocks_of, fitted
from daskmds.stream.schedule import Acceptance, Beginning, Epoch
from daskmds.stream.settings import Settings
from daskmds.stream.tallies import Measures, Tallies, Tally, pieces_for, tally


class Findings(NamedTuple):
    references: list[Reference]
    kinds: Kinds
    episodes: list[Episode]
    # By frame:
    outcomes: list[Outcome]
    epochs: Indices
    status: Indices
    is_held: Any


class Analysis:
    """What is worked out is kept under a digest of its inputs."""

    def __init__(self, frames: Frames, settings: Settings, beginning: Beginning, writer: Writer | None) -> None:
        self.frames, self.settings, (self.first, self.is_held) = frames, settings, beginning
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

    def _kinds(self, tallies: Tallies) -> Kinds:
        framing, keys, latest = self.frames.framing, self.frames.keys, self.first[-noise.MOST_FRAMES :]
        given = self.settings.cycle and cycles.period_of(self.settings.cycle, framing)
        if given and given > np.ptp(self.first) + 1:
            raise InputError(f"The reference is shorter than the cycle, of {given:,} frames. Give a longer reference.")
        usual = cycles.usual_periods(framing)
        if candidates := [
            cycles.Cycle.of(framing, keys, period) for period in ([given] if given else usual) if period > 1
        ]:
            found = cycles.deviations(tallies.frames(latest, tallies.measures.watched))
            if cycle := candidates[0] if given else cycles.found_in(found, latest, candidates):
                return Kinds(cycle.period, cycles.kinds_of(found, latest, cycle), sorted({cycle.period, *usual}))
        return Kinds(1, np.zeros(len(keys), np.int64), usual)

    def _outcomes(
        self,
        name: str,
        reference: Reference,
        like: Indices,
        numbers: list[int],
        advance: Callable[[float], None],
        tested: Callable[[], None],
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
                advance(1)
                tested()

        wanted, name = set[int](), fingerprint(name, like)
        found = self._kept(Outcome, {k: fingerprint(name, self._marks[max(0, k - 1) : k + 1]) for k in numbers}, make)
        advance(len(numbers) - len(wanted))
        return found

    def run(self, accepted: list[Acceptance], advance: Callable[[float], None], tested: Callable[[], None]) -> Findings:
        """`advance` is told of all the frames, and `tested` of those that were not known."""
        frames, settings = self.frames, self.settings
        epochs = list(schedule.epochs(self.first, self.is_held, settings.refresh, accepted))
        references = list(self._references(epochs))
        tallies = self._tallies(*references[0])
        cycle = self._kinds(tallies)
        kinds, status = cycle.of_frames, statuses.planned(frames, self.first, self.is_held, cycle.periods)
        of_frames = (np.searchsorted([epoch.start for epoch in epochs], range(len(kinds)), "right") - 1).clip(0)
        is_tested, groups, found = status == TESTED, dict[tuple[int, int], list[int]](), dict[int, Outcome]()
        for k, group in enumerate(zip(of_frames.tolist(), np.where(is_tested, kinds, -1).tolist(), strict=True)):
            groups.setdefault(group, []).append(k)
        for (epoch, kind), numbers in groups.items():
            name, reference = references[epoch]
            like = reference.frames[kinds[reference.frames] == kind]
            found |= self._outcomes(name, reference, like, numbers, advance, tested)
        outcomes = [found[k] for k in range(len(kinds))]
        # While a reference grows anew, the alarms go on without the permutations.
        is_growing = np.array([epoch.is_growing for epoch in epochs])[of_frames]
        status[is_tested & np.isnan([own.p_values[0] for own in outcomes]) & ~is_growing] = TOO_LITTLE_DATA
        status = statuses.settled(frames, self.first, cycle.periods, status)
        episodes = follow(tallies, cycle, is_tested, epochs, [own.after for own in accepted], settings)
        return Findings([own for _, own in references], cycle, episodes, outcomes, of_frames, status, self.is_held)
