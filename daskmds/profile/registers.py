"""The core bound's arithmetic in float32, for one row core and a register of column cores.

`i` and `j` are where their first windows lie in the stretches `a` and `b`.
"""

from typing import Any

from daskmds.jit import inlined
from daskmds.profile import vectors as v
from daskmds.profile.stretches import Bounds, Stretches

STRIDE = 32  # steps that are summed from 0, and tested together


def follow_error(height: int) -> float:
    """Of the steps from two cores' covariance to that of any of their parts or windows."""
    return 2.0**-24 * (400 + 3 * height / STRIDE)


@inlined
def passing(a: Bounds, i: int, b: Bounds, j: int, cov: Any) -> int:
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
def margins(a: Stretches, i: int, b: Stretches, j: int, cov: Any, steps: int) -> tuple[Any, Any]:
    """A stride's increment, and by how much each diagonal's best pair passes its threshold."""
    increment, margin = v.filled(cov, 0.0), v.filled(cov, -1.0)
    for s in range(steps):
        scale = v.multiply(v.broadcast(a.inverse, i + s), v.load(b.inverse, j + s))
        threshold = v.minimum(v.broadcast(a.threshold, i + s), v.load(b.threshold, j + s))
        margin = v.maximum(v.subtract(v.multiply(v.add(cov, increment), scale), threshold), margin)
        term = v.multiply(v.broadcast(a.df, i + s), v.load(b.dg, j + s))
        increment = v.add(increment, v.fma(v.broadcast(a.dg, i + s), v.load(b.df, j + s), term))
    return increment, margin
