"""The core bound's arithmetic in float32, for one row core and a register of column cores.

`i` and `j` are where their first windows lie in the stretches `a` and `b`.
"""

from typing import Any

from daskmds.jit import either, inlined
from daskmds.profile import vectors as v
from daskmds.profile.stretches import Bounds, SizedBounds, Stretches
from daskmds.profile.thresholds import least_covariance

STRIDE = 32  # steps that are summed from 0, and tested together


def follow_error(height: int) -> float:
    """Of the steps from two cores' covariance to that of any of their parts or windows."""
    return 2.0**-24 * (400 + 3 * height / STRIDE)


@inlined
def _row_core(a: Bounds, i: int) -> Any:
    """What `near_cores` needs of it, loaded once for all the columns."""
    return v.broadcast(a.scale, i), v.broadcast(a.min_rho, i)


@inlined
def _sized_row_core(a: SizedBounds, i: int) -> Any:
    half_squares, level = v.broadcast(a.sizes.half_squares, i), v.broadcast(a.sizes.level, i)
    return v.broadcast(a.scale, i), half_squares, level, v.broadcast(a.min_threshold, i)


@inlined
def _near_cores(b: Bounds, j: int, row: Any, cov: Any) -> int:
    """Flag the lanes in which cores of this covariance pass the first bound."""
    scale, min_rho = row
    return v.at_least(v.multiply(v.multiply(cov, scale), v.load(b.scale, j)), v.minimum(min_rho, v.load(b.min_rho, j)))


@inlined
def _near_sized_cores(b: SizedBounds, j: int, row: Any, cov: Any) -> int:
    scale, half_squares, level, threshold = row
    gap = v.subtract(level, v.load(b.sizes.level, j))
    least = least_covariance(half_squares, v.load(b.sizes.half_squares, j), gap, threshold, v.load(b.min_threshold, j))
    return v.at_least(v.multiply(v.multiply(cov, scale), v.load(b.scale, j)), least)


@inlined
def _passing_sized(a: SizedBounds, i: int, b: SizedBounds, j: int, cov: Any) -> int:
    lanes = _near_sized_cores(b, j, _sized_row_core(a, i), cov)
    if not lanes:
        return 0
    cov = v.multiply(v.multiply(cov, v.broadcast(a.scale, i)), v.load(b.scale, j))
    for_row = v.add(v.broadcast(a.min_needed, i), v.load(b.min_half_squares, j))
    for_column = v.add(v.broadcast(a.min_half_squares, i), v.load(b.min_needed, j))
    upper = v.fma(v.broadcast(a.max_rest, i), v.load(b.max_rest, j), cov)
    return lanes & v.at_least(upper, v.minimum(for_row, for_column))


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


row_core, near_cores = either(_row_core, _sized_row_core), either(_near_cores, _near_sized_cores)
passing = either(_passing, _passing_sized)


@inlined
def passing_parts(a: Stretches, i: int, b: Stretches, j: int, products: Any) -> int:
    """From the summed products of two cores, flag the parts in which some lane passes."""
    h, start, parts, flag = a.part_height, a.part_height, 0, 1
    while start < a.height:
        products, start = v.add(products, _most_products(a, i + start, b, j + start)), start + h
    start = 0
    while True:
        cov = v.excess(products, v.broadcast(a.part_level, i + start), v.load(b.part_level, j + start))
        parts |= flag * (passing(a.of_parts, i + start, b.of_parts, j + start, cov) != 0)
        if start + h == a.height:
            return parts
        # The leaving block's bound is the very term that was added, so the sum stays an upper bound.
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
def of_windows(a: Stretches, i: int, b: Stretches, j: int, products: Any, window: int) -> Any:
    """From the summed products of two cores to the covariance of one of their pairs of windows."""
    for start, stop in (window, a.height - 1), (a.m, a.m + window):
        fours = stop - (stop - start) % 4
        for stride in range(start, fours, STRIDE):
            sums = v.filled(v.load_four(a.samples, 0), 0.0)
            for s in range(stride, min(stride + STRIDE, fours), 4):
                sums = v.fma(v.broadcast_four(a.samples, i + s), v.load_four(b.samples, j + s), sums)
            products = v.add(products, v.total(sums))
        for s in range(fours, stop):
            products = v.fma(v.broadcast(a.samples, i + s), v.load(b.samples, j + s), products)
    return v.excess(products, v.broadcast(a.level, i + window), v.load(b.level, j + window))


@inlined
def _threshold(sizes: Any, a: Stretches, i: int, b: Stretches, j: int) -> Any:
    own, other = v.broadcast(a.threshold, i), v.load(b.threshold, j)
    if sizes is None:
        return v.minimum(own, other)
    gap = v.subtract(v.broadcast(sizes.level, i), v.load(b.sizes.level, j))
    return least_covariance(v.broadcast(sizes.half_squares, i), v.load(b.sizes.half_squares, j), gap, own, other)


@inlined
def margins(a: Stretches, i: int, b: Stretches, j: int, cov: Any, steps: int) -> tuple[Any, Any]:
    """A stride's increment, and by how much each diagonal's best pair passes its threshold."""
    increment, margin = v.filled(cov, 0.0), v.filled(cov, -1.0)
    for s in range(steps):
        scale = v.multiply(v.broadcast(a.inverse, i + s), v.load(b.inverse, j + s))
        threshold = _threshold(a.sizes, a, i + s, b, j + s)
        margin = v.maximum(v.subtract(v.multiply(v.add(cov, increment), scale), threshold), margin)
        term = v.multiply(v.broadcast(a.df, i + s), v.load(b.dg, j + s))
        increment = v.add(increment, v.fma(v.broadcast(a.dg, i + s), v.load(b.df, j + s), term))
    return increment, margin
