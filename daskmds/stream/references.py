"""A reference's map, and its blocks for the change test. Tasks count the frames."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds import durations
from daskmds.read.matrices import Indices
from daskmds.stream import mca
from daskmds.stream.blocks import ENOUGH, BlockTables, Frame, block_length, most_blocks
from daskmds.stream.framed import Frames
from daskmds.stream.items import frequent, total
from daskmds.stream.mca import Floats
from daskmds.stream.settings import Settings
from daskmds.stream.tallies import pairs_to_watch

_FEW, _RARE, _FAR_RARER = 10, 1 / 500, 1 / 10


class Reference(NamedTuple):
    """Items are places in the list of all the stream's items."""

    frames: Indices
    rows: Indices
    seen: Indices  # the items that occur in it
    counts: Indices  # of those
    tabled: Indices  # those that are tested: first the fit's, then the rare ones, then those that are always on
    projected: Floats  # their positions
    pairs: Indices  # of a first reference, those that the alarms watch
    cluster: Indices
    eigenvalue: Floats
    shares: Floats
    mass: Floats
    standard: Floats
    position: Floats
    squared_distance: Floats

    @property
    def active(self) -> Indices:
        return self.tabled[: len(self.cluster)]


def _are_common(counts: Indices, rows: int, least: int | None) -> Any:
    """An item that few records hold, or lack, lies far out and would take an axis for itself."""
    fewer = np.minimum(counts, rows - counts)
    second = np.sort(fewer)[-2]
    return fewer >= (min(max(_FEW, _RARE * rows), _FAR_RARER * second) if least is None else min(least, second))


def fitted(frames: Frames, numbers: Indices, settings: Settings, last: Reference | None) -> Reference | None:
    """None if fewer than two items vary."""
    counts, rows = total([]), int(frames.rows[numbers].sum())
    for own in frames.mapped(Frame.counts, numbers):
        counts = total([counts, own])
    counts = counts[counts > 0]
    varying = frequent(counts[counts < rows], settings.max_items)
    if len(varying) < 2:
        return None
    is_common = _are_common(counts[varying].to_numpy(), rows, settings.min_count)
    constant, size = frequent(counts[counts == rows], settings.max_items), np.count_nonzero(is_common)
    items = varying[is_common].append([varying[~is_common], constant]).astype(object)
    table: Any = sum(frames.mapped(partial(Frame.table, items=items), numbers, len(items)))
    tabled = frames.items.get_indexer(items)
    fit = mca.fit(table[:size, :size], rows, settings.components)
    cluster = mca.clusters(mca.directions(fit.position), settings.clusters)
    if last is not None:
        _, shared, old = np.intersect1d(tabled[:size], last.active, return_indices=True)
        if len(shared):
            fit = mca.turned(fit, shared, last.position[old])
            cluster = mca.renumbered(cluster, shared, last.cluster[old])
    return Reference(
        frames=numbers,
        rows=np.asarray(rows),
        seen=frames.items.get_indexer(counts.index),
        counts=counts.to_numpy(),
        tabled=tabled,
        projected=mca.project(fit.standard, table, rows)[0],
        pairs=pairs_to_watch(table, rows) if last is None else np.empty((2, 0), np.int64),
        cluster=cluster,
        **fit._asdict(),
    )


class Blocks(NamedTuple):
    """Of the reference's frames of one kind."""

    tables: BlockTables
    length: float
    halve: bool  # whether a frame of one block gives two


def _given_length(block: int | str, frames: Frames, numbers: Indices) -> float:
    """A duration becomes rows at the reference's mean rate."""
    if isinstance(block, int):
        return block
    span = (frames.framing.span or 0) * len(numbers)
    if not span:
        times: list[Any] = [part.times for frame in frames.each(numbers) for part in frame.slices]
        span = int(max(part.max() for part in times) - min(part.min() for part in times)) + 1
    return max(1.0, frames.rows[numbers].sum() * durations.nanoseconds("block", block) / span)


def blocks_of(frames: Frames, reference: Reference, numbers: Indices, block: int | str | None) -> Blocks:
    items: pd.Index = frames.items[reference.tabled]
    sizes, most = frames.rows[numbers], most_blocks(len(items))
    if block is not None:
        length, inflation = _given_length(block, frames, numbers), 1.0
    else:
        varying = reference.tabled[~np.isin(reference.tabled, reference.seen[reference.counts == reference.rows])]
        length, inflation = block_length(partial(frames.mapped, numbers=numbers), sizes, frames.items[varying])
        # One kind may have too few whole frames. Parts of a day differ more than days do, which errs on the safe side.
        if len(numbers) < len(reference.frames):
            length = min(length, max(1.0, sizes.sum() / ENOUGH))
    lenders = numbers[:: -(-len(numbers) // most)]  # of very many frames, some lend no block
    of = partial(BlockTables.of, items=items, most=max(1, most // len(numbers)))
    tables = BlockTables.joined(
        part
        for own, own_length in ((lenders, length), (np.setdiff1d(numbers, lenders), np.inf))
        for part in frames.mapped(partial(of, length=own_length), own, len(items))
    )
    tables.inflation = inflation
    # Where blocks are whole frames, or as the user asked, they may hold whole cycles.
    return Blocks(tables, length, block is None and 1.5 * len(numbers) < len(tables.rows) < 40)
