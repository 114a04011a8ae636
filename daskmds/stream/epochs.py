"""Fit each epoch's reference, then project and test its frames. What a store already has is not redone."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds import durations, tasks
from daskmds.errors import InputError
from daskmds.read.matrices import Indices
from daskmds.store.alarms import REFERENCE, STILL_FILLING, TESTED, TOO_LITTLE_DATA
from daskmds.store.results import fingerprint
from daskmds.stream import mca
from daskmds.stream.blocks import BlockTables, Frame, block_length, most_blocks
from daskmds.stream.change import Verdict, compare
from daskmds.stream.framed import Frames
from daskmds.stream.items import frequent, total
from daskmds.stream.mca import Floats

_LEAST_SUPPLEMENTARY = 100


class Settings(NamedTuple):
    reference: int
    refresh: int | None
    components: int
    clusters: int | None
    max_items: int
    block: int | str | None
    alpha: float
    min_effect: float
    seed: int


class Reference(NamedTuple):
    """Items are places in the list of all the stream's items."""

    frames: Indices  # first and stop
    rows: Indices
    block: Floats
    seen: Indices  # the items that occur in it
    counts: Indices  # of those
    active: Indices
    cluster: Indices
    eigenvalue: Floats
    shares: Floats
    mass: Floats
    standard: Floats
    position: Floats
    squared_distance: Floats


class Outcome(NamedTuple):
    rows: Indices
    status: Indices
    items: Indices  # those followed in this frame
    counts: Indices
    position: Floats
    centre: Floats
    skipped: Indices  # those that occur, but too rarely to be followed
    p_values: Floats  # against the reference, and against the frame before
    findings: Floats  # item, partner, before, after
    stirred: Indices  # the items that differ from the frame before


def _given_length(block: int | str, frames: Frames, numbers: range, sizes: list[int]) -> float:
    """A duration becomes rows at the reference's mean rate."""
    if isinstance(block, int):
        return block
    span = (frames.framing.span or 0) * sum(map(bool, sizes))
    if not span:
        times: list[Any] = [part.times for frame in frames.each(numbers) for part in frame.slices]
        span = int(max(part.max() for part in times) - min(part.min() for part in times)) + 1
    return max(1.0, sum(sizes) * durations.nanoseconds("block", block) / span)


def _baseline(frames: Frames, numbers: range, settings: Settings) -> tuple[BlockTables, pd.Series, int, float] | None:
    """The reference's blocks, with its active items first; all items' counts; the active's number; the block length."""
    sizes: list[int] = []
    parts: list[pd.Series] = []
    for frame in frames.each(numbers):
        sizes.append(frame.rows)
        parts = [total([*parts, frame.counts()])]
    counts = parts[0][parts[0] > 0]
    active = frequent(counts[counts < sum(sizes)], settings.max_items)
    if len(active) < 2:
        return None
    items = active.append(frequent(counts[counts == sum(sizes)], settings.max_items)).astype(object)
    if settings.block is None:
        length, inflation = block_length(frames.each(numbers), sizes, active)
    else:
        length, inflation = _given_length(settings.block, frames, numbers, sizes), 1.0
    most = most_blocks(len(items))
    every = -(-len(numbers) // most)  # of very many frames, some lend no block
    blocks = BlockTables.joined(
        BlockTables.of(frame, items, length if k % every == 0 else np.inf, max(1, most // len(numbers)))
        for k, frame in enumerate(frames.each(numbers))
    )
    blocks.inflation = inflation
    return blocks, counts, len(active), length


def _fitted(frames: Frames, numbers: range, baseline: Any, settings: Settings, last: Reference | None) -> Reference:
    blocks, counts, size, length = baseline
    place = frames.items.get_indexer
    active = place(blocks.items[:size])
    fit = mca.fit(blocks.table(len(blocks.items))[:size, :size], blocks.all_rows, settings.components)
    cluster = mca.clusters(fit.position[:, 1], settings.clusters)
    if last is not None:
        _, shared, old = np.intersect1d(active, last.active, return_indices=True)
        if len(shared):
            fit, cluster = (
                mca.turned(fit, shared, last.position[old]),
                mca.renumbered(cluster, shared, last.cluster[old]),
            )
    return Reference(
        frames=np.array([numbers.start, numbers.stop]),
        rows=np.asarray(blocks.all_rows),
        block=np.asarray(float(length)),
        seen=place(counts.index),
        counts=counts.to_numpy(),
        active=active,
        cluster=cluster,
        **fit._asdict(),
    )


class _Epoch(NamedTuple):
    frames: Frames
    settings: Settings
    reference: Reference
    blocks: BlockTables

    def blocks_of(self, frame: Frame) -> tuple[BlockTables, pd.Index]:
        """Of the reference's items, then the most frequent of the frame's others; and the items skipped."""
        counts, items = frame.counts(), self.blocks.items
        outside, skipped = (counts.to_numpy() > 0) & (items.get_indexer(counts.index) < 0), items[:0]
        if outside.any():
            others = frequent(counts[outside], max(self.settings.max_items - len(items), _LEAST_SUPPLEMENTARY))
            items, skipped = items.append(others).astype(object), counts.index[outside].difference(others, sort=False)
        # Where blocks are whole frames, or as the user asked, they may hold whole cycles.
        halve = self.settings.block is None and 1.5 * np.ptp(self.reference.frames) < len(self.blocks.rows) < 40
        blocks = BlockTables.of(frame, items, float(self.reference.block), most_blocks(len(items)), bool(halve))
        return blocks, skipped

    def outcome(self, job: tuple[int, tuple[BlockTables, pd.Index], BlockTables | None]) -> Outcome:
        status, (blocks, skipped), previous = job
        place, settings = self.frames.items.get_indexer, self.settings
        items, table = place(blocks.items), blocks.table(len(blocks.items))
        first = second = Verdict(np.nan, [])
        if status == TESTED:
            test = partial(compare, alpha=settings.alpha, min_effect=settings.min_effect, seed=settings.seed)
            # The reference has no tables for its rarest items, so they are not tested.
            tabled = np.arange(len(items)) < len(self.blocks.items)
            tested = blocks.on(blocks.items[tabled | ~np.isin(items, self.reference.seen)])
            first = test(self.blocks, tested)
            if first.findings and previous is not None:
                second = test(previous.on(tested.items), tested)
            status = TOO_LITTLE_DATA if np.isnan(first.p_value) else TESTED
        codes = np.append(place(tested.items), -1) if first.findings else items
        findings = np.array([(codes[f.item], codes[f.partner], f.before, f.after) for f in first.findings]).reshape(
            -1, 4
        )
        stirred = np.array([codes[found.item] for found in second.findings], np.int64)
        position, centre = mca.project(self.reference.standard, table, blocks.all_rows)
        return Outcome(
            rows=np.asarray(blocks.all_rows),
            status=np.asarray(status),
            items=items,
            counts=table.diagonal().copy(),
            position=position,
            centre=centre,
            skipped=place(skipped),
            p_values=np.array([first.p_value, second.p_value]),
            findings=findings,
            stirred=stirred,
        )

    def outcomes(self, statuses: dict[int, int]) -> Iterator[tuple[int, Outcome]]:
        needed = sorted({*statuses, *(k - 1 for k, status in statuses.items() if status == TESTED)})
        pending = zip(needed, self.frames.each(needed), strict=True)
        last: dict[int, Any] = {}
        wave = tasks.thread_count() * (1 if len(self.blocks.items) > 400 else 8)
        while group := dict(islice(pending, wave)):
            found = last | dict(zip(group, tasks.on_driver(self.blocks_of, group.values()), strict=True))
            jobs = {k: (statuses[k], found[k], found.get(k - 1, [None])[0]) for k in group if k in statuses}
            yield from zip(jobs, tasks.on_driver(self.outcome, jobs.values()), strict=True)
            last = {max(group): found[max(group)]}


def _is_filling(frames: Frames) -> bool:
    """Whether more records are due in the last frame."""
    framing, count = frames.framing, len(frames.keys)
    if not framing.span:
        return bool(framing.rows and frames.rows % framing.rows)
    *before, last = frames.each(range(max(0, count - 2), count))
    times = np.sort(np.concatenate([np.asarray(part.times) for frame in (*before, last) for part in frame.slices]))
    left, pause = int(framing.starts([frames.keys[-1] + 1])[0] - times[-1]), np.diff(times).max(initial=0)
    # A shop is shut all night: only the count of records tells its first hour from its last.
    return left > pause or (left > framing.span / 50 and bool(before) and last.rows < before[0].rows / 2)


def analyse(
    frames: Frames,
    settings: Settings,
    fits: dict[str, Reference],
    known: dict[str, Outcome],
    advance: Callable[[float], None],
    tested: Callable[[], None],
) -> tuple[list[tuple[str, Reference]], list[tuple[str, Outcome]]]:
    """Return every epoch's reference and every frame's outcome by their names in `fits` and `known`."""
    count, first = len(frames.keys), settings.reference
    starts = list(range(first, max(count, first + 1), settings.refresh or count))
    filling, marks = _is_filling(frames), [frames.mark(k) for k in range(count)]
    references: list[tuple[str, Reference]] = []
    outcomes: list[tuple[str, Outcome]] = []
    name = fingerprint(settings, frames.framing.described())
    for start, stop in zip(starts, [*starts[1:], count], strict=True):
        numbers, last = range(start - first, start), references[-1][1] if references else None
        name, baseline = fingerprint(name, marks[numbers.start : start]), None
        if name not in fits:
            baseline = _baseline(frames, numbers, settings)
            if baseline is None and last is None:
                raise InputError(
                    f"Fewer than two items vary in the reference, the first {first} frames, so there is nothing to "
                    "map. Give a longer reference, or check the columns."
                )
            fits[name] = _fitted(frames, numbers, baseline, settings, last) if baseline else references[-1][1]
        reference = fits[name]
        references.append((name, reference))
        statuses = {
            k: REFERENCE if k < first else STILL_FILLING if filling and k == count - 1 else TESTED
            for k in range(len(outcomes), stop)
        }
        names = {k: fingerprint(name, status, marks[max(0, k - 1) : k + 1]) for k, status in statuses.items()}
        if todo := {k: status for k, status in statuses.items() if names[k] not in known}:
            baseline = baseline or _baseline(frames, range(*reference.frames), settings)
            assert baseline
            for k, outcome in _Epoch(frames, settings, reference, baseline[0]).outcomes(todo):
                known[names[k]] = outcome
                advance(1)
                tested()
        advance(len(statuses) - len(todo))
        outcomes += [(names[k], known[names[k]]) for k in statuses]
    return references, outcomes
