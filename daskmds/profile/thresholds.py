"""The least covariances at which the sweep's pairs matter: if windows are z-normalised, and if their sizes count."""

from typing import Any

from daskmds.jit import either, inlined
from daskmds.profile import vectors as v
from daskmds.profile.layout import Scaled


@inlined
def least_covariance(half_squares: Any, others: Any, gap: Any, threshold: Any, other_threshold: Any) -> Any:
    """If sizes count. `gap` is the difference of the levels."""
    return v.add(v.fma(gap, gap, v.add(half_squares, others)), v.minimum(threshold, other_threshold))


@inlined
def _of_stride(a: Scaled, i: int, b: Scaled, j: int) -> Any:
    """For a patch, the least over a stride."""
    return v.minimum(
        v.multiply(v.patch_rows(a.min_threshold, i), v.patch_columns(b.min_norm, j)),
        v.multiply(v.patch_rows(a.min_norm, i), v.patch_columns(b.min_threshold, j)),
    )


@inlined
def _of_sized_stride(a: Scaled, i: int, b: Scaled, j: int) -> Any:
    above = v.add(v.patch_rows(a.sizes.least, i), v.patch_columns(b.sizes.most, j))
    below = v.add(v.patch_rows(a.sizes.most, i), v.patch_columns(b.sizes.least, j))
    return least_covariance(
        v.patch_rows(a.min_norm, i),
        v.patch_columns(b.min_norm, j),
        v.maximum(v.maximum(above, below), v.filled(above, 0.0)),
        v.patch_rows(a.min_threshold, i),
        v.patch_columns(b.min_threshold, j),
    )


@inlined
def _joined_signs(a: Scaled, i: int, b: Scaled, j: int, cov: Any, signs: Any) -> Any:
    """For a part of a patch: leave negative the lanes whose pair does not matter."""
    for_row = v.excess(cov, v.part_rows(a.threshold, i), v.part_columns(b.norm, j))
    for_column = v.excess(cov, v.part_rows(a.norm, i), v.part_columns(b.threshold, j))
    return v.join_signs(signs, for_row, for_column)


@inlined
def _joined_sized_signs(a: Scaled, i: int, b: Scaled, j: int, cov: Any, signs: Any) -> Any:
    least = least_covariance(
        v.part_rows(a.norm, i),
        v.part_columns(b.norm, j),
        v.subtract(v.part_rows(a.sizes.level, i), v.part_columns(b.sizes.level, j)),
        v.part_rows(a.threshold, i),
        v.part_columns(b.threshold, j),
    )
    return v.join_signs(signs, signs, v.subtract(cov, least))


@inlined
def _of_register(a: Scaled, i: int, b: Scaled, j: int) -> Any:
    return v.minimum(
        v.multiply(v.broadcast(a.threshold, i), v.load(b.norm, j)),
        v.multiply(v.broadcast(a.norm, i), v.load(b.threshold, j)),
    )


@inlined
def _of_sized_register(a: Scaled, i: int, b: Scaled, j: int) -> Any:
    gap = v.subtract(v.broadcast(a.sizes.level, i), v.load(b.sizes.level, j))
    return least_covariance(
        v.broadcast(a.norm, i), v.load(b.norm, j), gap, v.broadcast(a.threshold, i), v.load(b.threshold, j)
    )


of_stride = either(_of_stride, _of_sized_stride)
joined_signs = either(_joined_signs, _joined_sized_signs)
of_register = either(_of_register, _of_sized_register)
