"""A tile by the core bound, which docs/architecture.md derives. Four tests, each on what passed the one before:

1. `_scan` takes a row core's correlations with all column cores from a transform, and applies the bound.
2. `_passing_parts` applies it again to each part of the core's windows, by the means of blocks of samples.
3. `_follow` runs a register of diagonals through the windows of those parts in float32.
4. `replay` repeats a stride of one diagonal in float64.

Cores and stretches of columns on which this costs more than a sweep are left to the sweep.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numpy.typing import NDArray

from daskmds.jit import callee, inlined, inner, pasted
from daskmds.profile import fft
from daskmds.profile import vectors as v
from daskmds.profile.bound import transform_error
from daskmds.profile.replay import Side, Sums, replay
from daskmds.profile.stretches import Bounds, Scratch, Stretches, fill, set_bounds, set_thresholds
from daskmds.profile.sweep import best_lane
from daskmds.profile.vectors import LANES, Reals
from daskmds.profile.windows import Floats

_STRIDE = 32  # steps that are summed from 0, and tested together
BATCH = 16  # cores that visit a stretch of columns together, while it is in the cache
_CHEAP_SIZES = 2048, 8192  # shorter transforms overlap more, and longer ones outgrow the caches
_MOST_PARTS = 16

# Costs, in pairs swept. They affect speed only.
_PER_TRANSFORMED, _PER_HIT, _PER_PART = 12.0, 500.0, 170.0
_PER_FOLLOW, _PER_SAMPLE, _PER_FOLLOWED = 800.0, 12.0, 42.0
_PER_REPLAYED, _PER_DIRECT_TERM, _PER_ROW_SAMPLE = 50.0, 3.0, 60.0
GIVE_UP = 2.0  # times the sweep's cost
_MOST_GIVEN_UP = 0.4  # of the stretches; then the sweep is faster on whole columns than on what is left of them
_MOST_EXCESS = 2.0  # counted for one visit, so that one bad core does not give up a stretch, nor the reverse


class Limits(NamedTuple):
    """A visit is one core against one stretch. Its excess is its cost over the affordable one, less 1."""

    visit: float = 8.0  # the excess at which it is broken off, and its core left to the sweep
    core_or_stretch: float = 16.0  # the summed excess at which that is left to the sweep
    tile: float = 3e8  # in pairs swept: the summed excess at which all remaining cores are


_LIMITS = Limits()


class Outcome(NamedTuple):
    """Pairs whose row and column were both done are searched."""

    rows_done: NDArray[np.bool_]
    columns_done: NDArray[np.bool_]
    pairs: float  # that were put to the bound
    followed: float  # of those
    cost: float  # of following them, in pairs swept


_PAIRS, _FOLLOWED, _COST = range(3)


class _Work(NamedTuple):
    exclusion: int
    limits: Limits
    transform_error: float
    follow_error: float
    rows: Side
    columns: Side
    down: Stretches  # a batch of single cores
    across: Stretches  # all the columns
    z: Reals  # covariances of two row cores with a stretch of column cores
    exits: NDArray[np.uint32]
    hits: NDArray[np.uint32]
    lanes: Reals
    sums: Sums
    raised: NDArray[np.int64]  # by stretch of columns, since its bounds were set
    totals: Floats  # as in `Outcome`


class _Transforms(NamedTuple):
    table: fft.Tables
    rows: Reals  # a spectrum for each two cores of the batch, as real and imaginary part
    columns: Reals
    inputs: Reals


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


def follow_error(height: int) -> float:
    """Of the steps from two cores' covariance to that of any of their windows."""
    return 2.0**-24 * (400 + 3 * height / _STRIDE)


def transform_cost(columns: int, m: int, height: int) -> float:
    """For each pair, in pairs swept. A row core takes its own transform too, and long ones outgrow the caches."""
    size, _, stretches = Cut.of(columns, m, height)
    each = _PER_TRANSFORMED * max(1, np.log2(size) - 12) ** 0.4 * size
    return ((stretches + 1.5) * each + _PER_ROW_SAMPLE * m) / columns / height


def _batches(cores: int, batch: int) -> NDArray[np.int64]:
    """Each has pairs of cores from all over the rows: neighbours fare alike, and would misjudge a stretch together."""
    pairs = np.arange(-(-cores // batch) * batch).reshape(batch // 2, -1, 2)
    return np.ascontiguousarray(pairs.transpose(1, 0, 2)).reshape(-1, batch)


def search_by_cores(
    rows: Side, columns: Side, m: int, exclusion: int, height: int, limits: Limits | None = None
) -> Outcome:
    """Improve both sides' keys. About `height` windows share a core, from 2 to m / 2."""
    part_height = _part_height(height)
    height -= height % part_height
    (size, hop, stretches), cores = Cut.of(len(columns.keys), m, height), -(-len(rows.keys) // height)
    limits = limits or _LIMITS
    batch, table = min(BATCH, cores + cores % 2), fft.tables(size)
    down = Stretches.of(batch, 1, height, part_height, m)
    across = Stretches.of(stretches, hop, height, part_height, m)
    work = _Work(
        exclusion=exclusion,
        limits=limits,
        transform_error=transform_error(size),
        follow_error=transform_error(size) + follow_error(height),
        rows=rows,
        columns=columns,
        down=down,
        across=across,
        z=v.aligned(1, 2 * size, np.float32)[0],
        exits=table.exit,
        hits=np.empty(hop // LANES + 1, np.uint32),
        lanes=np.zeros(LANES, np.float32),
        sums=Sums.of(LANES),
        raised=np.zeros(stretches, np.int64),
        totals=np.zeros(3),
    )
    spectra = v.aligned(batch // 2 + stretches, 2 * size, np.float32)
    transforms = _Transforms(table, spectra[: batch // 2], spectra[batch // 2 :], v.aligned(2, size, np.float32))
    core_excess, stretch_excess, scratch = np.zeros(cores + batch), np.zeros(stretches), Scratch.of(across.room)
    _search(work, transforms, scratch, _batches(cores, batch), core_excess, stretch_excess)
    columns_done = np.ones(len(columns.keys), bool)
    for k in np.flatnonzero(stretch_excess > limits.core_or_stretch):
        columns_done[max(k * hop - height + 1, 0) : (k + 1) * hop] = False
    rows_done = (core_excess <= limits.core_or_stretch).repeat(height)[: len(rows.keys)]
    return Outcome(rows_done, columns_done, work.totals[_PAIRS], work.totals[_FOLLOWED], work.totals[_COST])


@pasted
def _prepare_columns(work: _Work, transforms: _Transforms, scratch: Scratch) -> None:
    across, real, size = work.across, transforms.inputs[0], transforms.inputs.shape[1]
    for k in range(len(transforms.columns)):
        fill(across, k, work.columns, k * across.cores, scratch)
        set_bounds(across, k, work.columns.min_correlation, k * across.cores, scratch)
        samples, spectrum = across.samples[k * across.room + across.height - 1 :], transforms.columns[k]
        for i in range(across.cores + across.m - across.height):
            real[i] = samples[i] * np.float32(1 / size)
        fft.spectrum(real, transforms.inputs[1], spectrum, work.z, transforms.table)
        for at in range(LANES, 2 * size, fft.POINT):  # the conjugate, for a correlation
            imaginary = v.load(spectrum, at)
            v.store(spectrum, at, v.subtract(v.filled(imaginary, 0.0), imaginary))
    for i in range(size):
        real[i] = 0.0


@pasted
def _prepare_rows(work: _Work, transforms: _Transforms, scratch: Scratch, batch: NDArray[np.int64]) -> None:
    down = work.down
    for k in range(len(batch)):
        core = (batch[k] + 1) * down.height - 1
        fill(down, k, work.rows, core, scratch)
        set_bounds(down, k, work.rows.min_correlation, core, scratch)
        samples, out = down.samples[k * down.room + down.height - 1 :], transforms.inputs[k % 2]
        for i in range(down.m - down.height + 1):
            out[i] = samples[i]
        if k % 2:
            fft.spectrum(transforms.inputs[0], transforms.inputs[1], transforms.rows[k // 2], work.z, transforms.table)


@inner
def _search(
    work: _Work,
    transforms: _Transforms,
    scratch: Scratch,
    batches: NDArray[np.int64],
    core_excess: Floats,
    stretch_excess: Floats,
) -> None:
    down, across, hop = work.down, work.across, work.across.cores
    _prepare_columns(work, transforms, scratch)
    budget = work.limits.tile
    for number in range(len(batches)):
        batch = batches[number]
        given_up = 0
        for excess in stretch_excess:
            given_up += excess > work.limits.core_or_stretch
        if budget < 0 or given_up > _MOST_GIVEN_UP * len(stretch_excess):
            for k in range(len(batch)):
                core_excess[batch[k]] = np.inf
            continue
        _prepare_rows(work, transforms, scratch, batch)
        for stretch in range(len(stretch_excess)):
            if work.raised[stretch] > hop:
                set_bounds(across, stretch, work.columns.min_correlation, stretch * hop, scratch)
                work.raised[stretch] = 0
            transformed = -1
            for k in range(len(batch)):
                core = (batch[k] + 1) * down.height - 1
                start = max(0, work.rows.first + core + work.exclusion + 1 - work.columns.first - stretch * hop)
                stop = min(hop, len(work.columns.keys) + down.height - 1 - stretch * hop)
                is_given_up = max(core_excess[batch[k]], stretch_excess[stretch]) > work.limits.core_or_stretch
                if start >= stop or is_given_up or np.isnan(down.of_cores.scale[k * down.room]):
                    continue
                if transformed != k // 2:
                    transformed = k // 2
                    fft.transform(transforms.rows[transformed], transforms.columns[stretch], work.z, transforms.table)
                affordable = GIVE_UP * hop * down.height
                most = affordable * (1 + work.limits.visit)
                cost, raised = _scan(work, k, core, stretch, start // LANES, (stop + LANES - 1) // LANES, most)
                if raised:
                    work.raised[stretch] += raised
                    set_bounds(down, k, work.rows.min_correlation, core, scratch)
                excess = min(cost / affordable - 1, _MOST_EXCESS)
                core_excess[batch[k]] += np.inf if cost > most else excess
                stretch_excess[stretch] += excess
                budget -= excess * affordable
                work.totals[_PAIRS] += (stop - start) * down.height
                work.totals[_COST] += cost


@pasted
def _scan(work: _Work, k: int, core: int, stretch: int, start: int, stop: int, most: float) -> tuple[float, int]:
    """Search core k of the batch against some registers, unless that costs too much. Return cost and keys improved."""
    a, b, z = work.down, work.across, work.z[k % 2 * LANES :]
    i, j = k * a.room, stretch * b.room
    scale, min_rho = v.broadcast(a.of_cores.scale, i), v.broadcast(a.of_cores.min_rho, i)
    error, count = v.filled(scale, work.transform_error), np.uint64(0)
    scaled_error = v.multiply(error, scale)
    for register in range(start, stop):
        c, cov = j + register * LANES, v.load(z, work.exits[np.uint64(register)])
        rho = v.multiply(v.fma(cov, scale, scaled_error), v.load(b.of_cores.scale, c))
        work.hits[count] = register
        count += np.uint64(v.at_least(rho, v.minimum(min_rho, v.load(b.of_cores.min_rho, c))) != 0)
    cost, raised = 0.0, 0
    for hit in range(count):
        column, cov = work.hits[hit] * LANES, v.load(z, work.exits[work.hits[hit]])
        if not _passing(a.of_cores, i, b.of_cores, j + column, v.add(cov, error)):
            continue
        cov = v.add(cov, v.filled(cov, work.follow_error))
        parts = _passing_parts(a, i, b, j + column, cov)
        cost += _PER_HIT + _PER_PART * a.height / a.part_height
        if parts:
            first, last = trailing_zeros(parts) * a.part_height, (64 - leading_zeros(parts)) * a.part_height
            cov = _of_windows(a, i, b, j + column, cov, first)
            wasted, rose = _follow(work, k, core, stretch, column, cov, first, last)
            cost += _PER_FOLLOW + _PER_SAMPLE * a.height + _PER_FOLLOWED * (last - first) + wasted
            raised += rose
            work.totals[_FOLLOWED] += LANES * (last - first)
        if cost > most:
            break
    return cost, raised


@inlined
def _passing(a: Bounds, i: int, b: Bounds, j: int, cov: Any) -> int:
    """Flag the lanes in which cores of this covariance pass both bounds."""
    rho = v.multiply(v.multiply(cov, v.broadcast(a.scale, i)), v.load(b.scale, j))
    lanes = v.at_least(rho, v.minimum(v.broadcast(a.min_rho, i), v.load(b.min_rho, j)))
    if not lanes:
        return 0
    cos = v.multiply(v.broadcast(a.max_cos, i), v.load(b.max_cos, j))
    sin = v.multiply(v.broadcast(a.max_sin, i), v.load(b.max_sin, j))
    upper = v.fma(v.minimum(v.maximum(rho, v.filled(rho, 0.0)), v.filled(rho, 1.0)), cos, sin)
    return lanes & v.at_least(upper, v.minimum(v.broadcast(a.min_threshold, i), v.load(b.min_threshold, j)))


@inlined
def _passing_parts(a: Stretches, i: int, b: Stretches, j: int, products: Any) -> int:
    """From the summed products of two cores, flag the parts in which some lane passes."""
    h, start, parts, flag = a.part_height, a.part_height, 0, 1
    while start < a.height:
        products, start = v.add(products, _most_products(a, i + start, b, j + start)), start + h
    start = 0
    while True:
        cov = v.excess(products, v.broadcast(a.part_level, i + start), v.load(b.part_level, j + start))
        parts |= flag * (_passing(a.of_parts, i + start, b.of_parts, j + start, cov) != 0)
        if start + h == a.height:
            return parts
        leaving, entering = start + h, start + a.m + 1
        products = v.subtract(products, _most_products(a, i + leaving, b, j + leaving))
        products = v.add(products, _most_products(a, i + entering, b, j + entering))
        start, flag = start + h, 2 * flag


@inlined
def _most_products(a: Stretches, i: int, b: Stretches, j: int) -> Any:
    """Of two blocks: what their means give, and the most that the rest can add."""
    of_means = v.multiply(v.broadcast(a.block_level, i), v.load(b.block_level, j))
    return v.fma(v.broadcast(a.block_norm, i), v.load(b.block_norm, j), of_means)


@inlined
def _of_windows(a: Stretches, i: int, b: Stretches, j: int, products: Any, window: int) -> Any:
    """From the summed products of two cores to the covariance of one of their pairs of windows."""
    for start, stop in (window, a.height - 1), (a.m, a.m + window):
        fours = stop - (stop - start) % 4
        for stride in range(start, fours, _STRIDE):
            sums = v.filled(v.load_four(a.samples, 0), 0.0)
            for s in range(stride, min(stride + _STRIDE, fours), 4):
                sums = v.fma(v.broadcast_four(a.samples, i + s), v.load_four(b.samples, j + s), sums)
            products = v.add(products, v.total(sums))
        for s in range(fours, stop):
            products = v.fma(v.broadcast(a.samples, i + s), v.load(b.samples, j + s), products)
    return v.excess(products, v.broadcast(a.level, i + window), v.load(b.level, j + window))


@pasted
def _follow(
    work: _Work, k: int, core: int, stretch: int, column: int, cov: Any, first: int, last: int
) -> tuple[float, int]:
    """From the covariances at window `first` of the cores on. Return the cost wasted and the keys improved."""
    a, b = work.down, work.across
    i, j = k * a.room, stretch * b.room + column
    wasted, raised, is_replayed = 0.0, 0, False
    for start in range(first, last, _STRIDE):
        steps = min(_STRIDE, last - start)
        increment, margin = _margins(a, i + start, b, j + start, cov, steps)
        passed = v.not_negative(margin)
        if passed:
            if not is_replayed:
                is_replayed = True
                for lane in range(LANES):
                    work.sums.row[lane] = -a.m
            v.store(work.lanes, 0, margin)
        while passed:
            lane = best_lane(passed, work.lanes)
            passed ^= 1 << lane
            cost, rose = _replay(work, k, core, stretch, column, lane, start, steps)
            wasted, raised = wasted + cost, raised + rose
            if rose and passed:
                passed &= v.not_negative(_margins(a, i + start, b, j + start, cov, steps)[1])
        cov = v.add(cov, increment)
    return wasted, raised


@inlined
def _margins(a: Stretches, i: int, b: Stretches, j: int, cov: Any, steps: int) -> tuple[Any, Any]:
    """A stride's increment, and by how much each diagonal's best pair passes its threshold."""
    increment, margin = v.filled(cov, 0.0), v.filled(cov, -1.0)
    for s in range(steps):
        scale = v.multiply(v.broadcast(a.inverse, i + s), v.load(b.inverse, j + s))
        threshold = v.minimum(v.broadcast(a.threshold, i + s), v.load(b.threshold, j + s))
        margin = v.maximum(v.subtract(v.multiply(v.add(cov, increment), scale), threshold), margin)
        term = v.multiply(v.broadcast(a.df, i + s), v.load(b.dg, j + s))
        increment = v.add(increment, v.fma(v.broadcast(a.dg, i + s), v.load(b.df, j + s), term))
    return increment, margin


@callee
def _replay(
    work: _Work, k: int, core: int, stretch: int, column: int, lane: int, step: int, steps: int
) -> tuple[float, int]:
    rows, columns, first, first_core = work.rows, work.columns, core - work.down.height + 1, stretch * work.across.cores
    shift, m = first_core + column + lane - core, work.down.m
    start, stop = max(first + step, -shift), min(first + step + steps, len(rows.keys), len(columns.keys) - shift)
    if start >= stop or columns.first - rows.first + shift <= work.exclusion:
        return 0.0, 0
    cost = _PER_REPLAYED * steps + _PER_DIRECT_TERM * min(m, 16 * (start - work.sums.row[lane]))
    raised = replay(rows, columns, m, start, stop, shift, work.sums, lane)
    at, column = stretch * work.across.room, column + lane + step
    set_thresholds(work.down.threshold[k * work.down.room :], rows.min_correlation, first, step, step + steps)
    set_thresholds(
        work.across.threshold[at:], columns.min_correlation, first_core - work.down.height + 1, column, column + steps
    )
    return cost if raised < 0 else 0.0, max(raised, 0)
