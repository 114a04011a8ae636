"""Take new records into a ledger, passing over those that it has."""

import time
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from daskmds import tasks
from daskmds.durations import stamp
from daskmds.errors import InputError
from daskmds.read.cells import plain
from daskmds.read.switches import MOST_ITEMS
from daskmds.stream import long
from daskmds.stream.batches import Batch, hashed
from daskmds.stream.frames import Framing
from daskmds.stream.ledger import Chunk, Ledger
from daskmds.stream.matrices import Words
from daskmds.stream.sources import Source

_TELLING = 12  # rows


def _row_hashes(batch: Batch) -> Words:
    hashes = batch.matrix.sums(hashed(batch.items))
    if batch.times is not None:
        hashes += pd.util.hash_array(batch.times)
    if batch.groups is not None:
        hashes += np.uint64(3) * hashed(batch.labels)[batch.groups]
    return hashes


def _numbered(hashes: Words) -> Words:
    """Tell equal rows apart by their turn, so that sets of them compare as multisets."""
    return hashes + pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy().astype(np.uint64)


class _Intake:
    def __init__(self, ledger: Ledger, revise: bool, unchanged: set[str]) -> None:
        self.ledger, self.revise = ledger, revise
        # Records of this run, or of a file that is still in the input as it was, do not stand for others.
        self.known = [chunk for chunk in ledger.chunks if chunk.source not in unchanged]

    def _swap(self, old: Chunk, batch: Batch) -> list[Chunk]:
        new = [self.ledger.keep(batch, old.source)] if batch.rows else []
        at = self.ledger.chunks.index(old)
        self.ledger.chunks[at : at + 1] = new
        return new

    def add_long(self, batch: Batch) -> Batch:
        """A record is known by its id, and may have gained items."""
        for k, old in enumerate(self.known):
            if batch.rows and (batch.times is None or _meets(old, batch.times, long.LONGEST_PAUSE)):
                stored = self.ledger.load(old)
                grown, batch = long.absorbed(stored, batch)
                if grown is not stored:
                    self.known[k] = self._swap(old, grown)[0]
        return batch

    def add(self, chunks: list[Chunk]) -> None:
        """Count the rows of one file, or one table, that no stored chunk has."""
        ends = np.array([end for chunk in chunks for end in (chunk.first, chunk.last) if end is not None])
        rivals = [old for old in self.known if not len(ends) or _meets(old, ends, 0)]
        if rivals and chunks:
            hashes = np.concatenate([_row_hashes(self.ledger.load(chunk)) for chunk in chunks])
            fresh = self._by_time(rivals, chunks, hashes, ends) if len(ends) else self._by_order(chunks, hashes)
            masks = np.split(fresh, np.cumsum([chunk.rows for chunk in chunks[:-1]]))
            chunks = [
                chunk
                if mask.all()
                else self.ledger.keep(self.ledger.load(chunk).take(np.flatnonzero(mask)), chunk.source)
                for chunk, mask in zip(chunks, masks, strict=True)
                if mask.any()
            ]
        self.ledger.chunks += chunks

    def _contradicted(self, source: str, where: str) -> None:
        if not self.revise:
            raise InputError(
                f"{source or 'The input'} differs from the records that the store took from it, first at {where}. "
                "Name another store, or set revise to take the new ones."
            )

    def _by_time(self, rivals: list[Chunk], chunks: list[Chunk], hashes: Words, ends: Any) -> Any:
        """Stored rows are the same as new ones if, where their times overlap, one side has all of the other's."""
        source, fresh = chunks[0].source, np.ones(len(hashes), bool)
        for old in sorted(rivals, key=lambda old: old.source != source):
            stored = self.ledger.load(old)
            assert stored.times is not None
            ours = _numbered(_row_hashes(stored))
            rows = np.flatnonzero(fresh)
            rows = rows[pd.Index(hashes[rows]).isin(_row_hashes(stored))]
            places = pd.Index(_numbered(hashes[rows])).get_indexer(ours)
            hit, inside = places >= 0, (stored.times > ends.min()) & (stored.times < ends.max())
            same_file = bool(source) and old.source == source
            inside |= same_file and old.first >= ends.min()  # a file that has only grown still has all its rows
            if not (hit.all() or (hit.sum() == fresh.sum() and not same_file) or (inside.any() and hit[inside].all())):
                if old.source != source or not inside.any() or not (source or hit[inside].mean() > 0.5):
                    continue
                self._contradicted(source, stamp(stored.times[inside & ~hit].min()))
                self._swap(old, stored.take(np.flatnonzero(hit | ~inside)))
                self.known.remove(old)
            fresh[rows[places[hit]]] = False
        return fresh

    def _by_order(self, chunks: list[Chunk], hashes: Words) -> Any:
        """Without times, the known rows are those at the start that repeat stored ones."""
        source, at = chunks[0].source, 0
        for old in sorted(self.known, key=lambda old: old.source != source):
            same_file = bool(source) and old.source == source
            if at == len(hashes):
                break
            ours = _row_hashes(self.ledger.load(old))
            if not at and (overlap := _overlap(ours, hashes)):
                at = overlap
                continue
            ours = ours[: len(hashes) - at]
            equal, telling = (
                int(np.append(ours == hashes[at : at + len(ours)], False).argmin()),
                _telling(ours, hashes[at:]),
            )
            if equal == len(ours) and (same_file or telling or at or old.rows == len(hashes)):
                at += equal
            elif old.source == source and (telling or (same_file and at)):
                self._contradicted(source, f"record {at + equal + 1}")
                mine = [k for k, chunk in enumerate(self.ledger.chunks) if chunk.source == source]
                for dropped in [self.ledger.chunks[k] for k in mine if k > self.ledger.chunks.index(old)]:
                    self.ledger.chunks.remove(dropped)
                self._swap(old, self.ledger.load(old).cut(0, equal))
                self.known = [chunk for chunk in self.known if chunk in self.ledger.chunks]
                return np.arange(len(hashes)) >= at + equal
        return np.arange(len(hashes)) >= at


def _telling(ours: Words, theirs: Words) -> bool:
    """Quiet machines repeat their rows, so only agreement in the less usual ones says anything."""
    varied = (ours == theirs[: len(ours)])[ours != pd.Series(ours).mode()[0]]
    return bool(varied.sum() >= max(_TELLING, len(varied) / 2))


def _overlap(ours: Words, theirs: Words) -> int:
    """How many of their first rows go on from somewhere inside ours, as a rolling export's do."""
    starts = np.arange(len(ours) - _TELLING + 1)
    for k, row in enumerate(theirs[:_TELLING]):
        starts = starts[ours[starts + k] == row]
    if len(starts) != 1 or not starts[0]:  # several mean rows that repeat anyway
        return 0
    shared = ours[starts[0] : starts[0] + len(theirs)]
    return len(shared) if (shared == theirs[: len(shared)]).all() and _telling(shared, theirs) else 0


def _meets(chunk: Chunk, times: Any, slack: int) -> bool:
    return chunk.first <= times.max() + slack and chunk.last >= times.min() - slack


def take_in(ledger: Ledger, source: Source, framing: Framing, revise: bool, advance: Any) -> None:
    import dask

    # Sorted once, on the workers. Without times, the order given is what tells known rows from new.
    batches = [dask.delayed(framing.arranged, pure=False)(batch) if framing.span else batch for batch in source.batches]
    spelling = (
        {plain(name): name for name in ledger.items} if source.asked is not None and source.form == "wide" else {}
    )
    # A shuffle would be redone for each wave.
    step = max(1, len(batches)) if source.form == "long" else 4 * tasks.thread_count()
    results = (batch for at in range(0, len(batches), step) for batch in tasks.compute(*batches[at : at + step]))
    owners = source.owners if source.owners and source.form != "long" else [""] * len(batches)
    intake, saved = _Intake(ledger, revise, source.unchanged), time.monotonic()
    for owner, group in groupby(zip(owners, results, strict=True), lambda pair: pair[0]):
        chunks = []
        for _, batch in group:
            batch = (
                replace(batch, items=[spelling.get(plain(name), name) for name in batch.items]) if spelling else batch
            )
            batch = intake.add_long(batch) if source.form == "long" else batch
            chunks += [ledger.keep(batch, owner)] if batch.rows else []
            if len(ledger.items) > MOST_ITEMS:
                raise InputError(f"There are over {MOST_ITEMS:,} different items, which is the limit.")
            advance(1)
        ledger.chunks.extend(chunks) if source.form == "long" else intake.add(chunks)
        versions = {owner: source.versions[owner]} if owner else source.versions
        ledger.facts["files"] = ledger.facts["files"] | versions
        if time.monotonic() - saved > 1 + len(ledger.chunks) / 500:
            ledger.save()
            saved = time.monotonic()
    ledger.save()
    ledger.tidy()
