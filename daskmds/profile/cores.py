"""A tile by the core bound, which docs/architecture.md derives.

Cores and stretches of columns on which this costs more than a sweep are left to the sweep.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.profile import fft, visits
from daskmds.profile.bound import transform_error
from daskmds.profile.registers import follow_error
from daskmds.profile.replay import Side, Sums
from daskmds.profile.stretches import Scratch, Stretches, fill
from daskmds.profile.vectors import LANES, aligned
from daskmds.profile.visits import Limits, Work

# These affect speed only.
_PER_TRANSFORMED, _PER_ROW_SAMPLE = 12.0, 60.0  # in pairs swept
_CHEAP_SIZES = 2048, 8192  # shorter transforms overlap more, and longer ones outgrow the caches
_MOST_PARTS = 16
_BATCH = 16  # pairs of row cores, at most, that visit the columns together
_MOST_GIVEN_UP = 0.4  # of the stretches; then the sweep is faster on whole columns than on what is left of them


class Outcome(NamedTuple):
    """Pairs whose row and column were both done are searched."""

    rows_done: NDArray[np.bool_]
    columns_done: NDArray[np.bool_]
    pairs: float  # that were put to the bound
    followed: float  # of those
    cost: float  # of following them, in pairs swept


class Cut(NamedTuple):
    """Of the column cores, into stretches of one transform each."""

    size: int  # of a transform
    cores: int  # in a stretch
    stretches: int

    @classmethod
    def of(cls, columns: int, m: int, height: int) -> "Cut":
        length, cores = m - height + 1, -(-(columns + height - 1) // LANES) * LANES
        cheapest = max(2 * length, np.clip(5 * length, *_CHEAP_SIZES))  # for each correlation that it gives
        size = max(fft.SHORTEST, 2 ** int(np.ceil(np.log2(min(cheapest, cores + length - 1)))))
        each = min((size - length + 1) // LANES * LANES, cores)
        return cls(size, each, -(-cores // each))


def _part_height(height: int) -> int:
    """More parts cost more to test, and leave fewer windows to follow. Whole registers load faster."""
    part_height = height // min(round(1.25 * height ** (1 / 3)), _MOST_PARTS)
    return part_height if part_height < LANES else part_height - part_height % LANES


def transform_cost(columns: int, m: int, height: int) -> float:
    """For each pair, in pairs swept. A row core takes its own transform too, and long ones outgrow the caches."""
    size, _, stretches = Cut.of(columns, m, height)
    each = _PER_TRANSFORMED * max(1, np.log2(size) - 12) ** 0.4 * size
    return ((stretches + 1.5) * each + _PER_ROW_SAMPLE * m) / columns / height


def _batches(cores: int, batch: int) -> NDArray[np.int64]:
    """Each has pairs of cores from all over the rows: neighbours fare alike, and would misjudge a stretch together."""
    pairs = np.arange(cores).reshape(batch // 2, -1, 2)
    return np.ascontiguousarray(pairs.transpose(1, 0, 2)).reshape(-1, batch)


def search_by_cores(rows: Side, columns: Side, m: int, exclusion: int, height: int, limits: Limits) -> Outcome:
    """Improve both sides' keys. About `height` windows share a core, from 2 to m / 2."""
    work = _prepare(rows, columns, m, exclusion, height, limits)
    height, hop, pairs = work.down.height, work.across.cores, len(work.row_spectra)
    starts = np.arange(2 * pairs).reshape(pairs, 2) * work.down.room + height - 1
    for batch in _batches(len(work.core_excess), 2 * pairs):
        given_up = np.count_nonzero(work.stretch_excess > limits.core_or_stretch)
        if work.totals[visits.EXCESS_COST] > limits.tile or given_up > _MOST_GIVEN_UP * len(work.stretch_excess):
            work.core_excess[batch] = np.inf
            continue
        fill(work.down, rows, (batch + 1) * height - 1, work.scratch)
        fft.spectra(work.down.samples, starts, m - height + 1, work.row_spectra, work.z, work.table)
        visits.visit_all(work, batch)
    columns_done = np.ones(len(columns.keys), bool)
    for k in np.flatnonzero(work.stretch_excess > limits.core_or_stretch):
        columns_done[max(k * hop - height + 1, 0) : (k + 1) * hop] = False
    rows_done = (work.core_excess <= limits.core_or_stretch).repeat(height)[: len(rows.keys)]
    return Outcome(rows_done, columns_done, *work.totals[[visits.PAIRS, visits.FOLLOWED, visits.COST]])


def _prepare(rows: Side, columns: Side, m: int, exclusion: int, height: int, limits: Limits) -> Work:
    """All but the rows, which are filled a batch at a time."""
    part_height = _part_height(height)
    height -= height % part_height
    (size, hop, stretches), all_pairs = Cut.of(len(columns.keys), m, height), -(-len(rows.keys) // (2 * height))
    batches = -(-all_pairs // _BATCH)
    pairs, across = -(-all_pairs // batches), Stretches.of(stretches, hop, height, part_height, m, bool(rows.sizes))
    work = Work(
        exclusion=exclusion,
        limits=limits,
        transform_error=transform_error(size),
        follow_error=follow_error(height),
        rows=rows,
        columns=columns,
        down=Stretches.of(2 * pairs, 1, height, part_height, m, bool(rows.sizes)),
        across=across,
        row_spectra=aligned(pairs, 2 * size, np.float32),
        column_spectra=aligned(stretches, 2 * size, np.float32),
        table=fft.tables(size),
        core_excess=np.zeros(2 * pairs * batches),
        stretch_excess=np.zeros(stretches),
        raised=np.full(stretches, np.inf),
        totals=np.zeros(len(visits.TOTALS)),
        z=aligned(1, 2 * size, np.float32)[0],
        hits=np.empty(hop // LANES + 1, np.uint32),
        margin=np.zeros(LANES, np.float32),
        sums=Sums.of(LANES),
        scratch=Scratch.of(across.room),
    )
    fill(across, columns, np.arange(stretches) * hop, work.scratch)
    starts = np.arange(stretches)[:, None] * across.room + height - 1
    fft.spectra(across.samples, starts, hop + m - height, work.column_spectra, work.z, work.table)
    points = work.column_spectra.reshape(-1, fft.POINT)
    points *= np.repeat([1 / size, -1 / size], LANES).astype(np.float32)  # the conjugate, for a correlation
    return work
