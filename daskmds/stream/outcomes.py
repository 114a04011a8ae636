"""A frame on its reference's map, and its change test. This runs on the workers."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskmds.read.matrices import Indices
from daskmds.stream import mca
from daskmds.stream.blocks import BlockTables, Frame, most_blocks
from daskmds.stream.change import compare
from daskmds.stream.items import frequent
from daskmds.stream.mca import Floats
from daskmds.stream.references import Blocks, Reference
from daskmds.stream.settings import Settings

_LEAST_SUPPLEMENTARY = 100


class Outcome(NamedTuple):
    rows: Indices
    occurrences: Indices
    block: Floats  # its length in the test; NaN without one
    items: Indices  # those followed in this frame
    counts: Indices
    position: Floats
    centre: Floats
    skipped: Indices  # those that occur, but too rarely to be followed
    p_values: Floats  # against the reference, and against the frame before
    findings: Floats  # item, partner, before, after


class Comparison(NamedTuple):
    """What all the frames of one epoch and kind share."""

    items: pd.Index  # all the stream's
    settings: Settings
    reference: Reference
    blocks: Blocks | None  # None for frames that are only projected

    def _followed(self, counts: pd.Series) -> tuple[pd.Index, pd.Index]:
        """The reference's items, then the most frequent of the frame's others; and the items skipped."""
        items = self.items[self.reference.tabled]
        outside = (counts.to_numpy() > 0) & (items.get_indexer(counts.index) < 0)
        if not outside.any():
            return items, items[:0]
        others = frequent(counts[outside], max(self.settings.max_items - len(items), _LEAST_SUPPLEMENTARY))
        return items.append(others).astype(object), counts.index[outside].difference(others, sort=False)

    def _tested(self, frame: Frame, previous: Frame | None, items: pd.Index) -> tuple[Floats, Floats]:
        assert self.blocks
        (before, length, halve), settings, places = self.blocks, self.settings, self.items.get_indexer(items)
        # The reference has no tables for its rarest items, so they are not tested.
        is_known = (np.arange(len(items)) < len(before.items)) | ~np.isin(places, self.reference.seen)
        cut = partial(BlockTables.of, items=items[is_known], length=length, most=most_blocks(len(items)), halve=halve)
        test = partial(compare, alpha=settings.alpha, min_effect=settings.min_effect, seed=settings.seed)
        verdict = test(before, after := cut(frame))
        p_previous = test(cut(previous), after, name=False).p_value if verdict.findings and previous else np.nan
        codes = np.append(places[is_known], -1)
        findings = [(codes[found.item], codes[found.partner], found.before, found.after) for found in verdict.findings]
        return np.array([verdict.p_value, p_previous]), np.reshape(findings, (-1, 4))

    def outcome(self, frame: Frame, previous: Frame | None) -> Outcome:
        items, skipped = self._followed(counts := frame.counts())
        table = frame.table(items)
        position, centre = mca.project(self.reference.standard, table, frame.rows)
        p_values, findings = self._tested(frame, previous, items) if self.blocks else ([np.nan] * 2, np.empty((0, 4)))
        return Outcome(
            rows=np.asarray(frame.rows),
            occurrences=np.asarray(counts.sum()),
            block=np.asarray(float(self.blocks.length) if self.blocks else np.nan),
            items=self.items.get_indexer(items),
            counts=table.diagonal().copy(),
            position=position,
            centre=centre,
            skipped=self.items.get_indexer(skipped),
            p_values=np.array(p_values),
            findings=findings,
        )
