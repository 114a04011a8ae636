"""The map. Classical MDS of Euclidean distances is the PCA of the windows, which needs no N x N matrix."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from daskmds.axes import oriented
from daskmds.errors import InputError, whole_number
from daskmds.profile.rules import RAW, SHAPE, normalization_of
from daskmds.profile.windows import Floats, Mask
from daskmds.variables import dataset, variable

_MOST_DENSE = 300  # rows or columns, up to which a full decomposition is as quick
_LEAST_VARIANCE = 1e-20  # below it, the shapes differ by rounding alone
_STILL_GOOD = 0.9  # of the variance that the best axes would show


def _leading(rows: Floats, count: int) -> Floats:
    """The leading right singular vectors, as columns."""
    if min(rows.shape) <= max(_MOST_DENSE, 4 * count):
        if len(rows) < rows.shape[1]:
            return np.linalg.svd(rows, full_matrices=False)[2][:count].T
        return np.linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :count]
    from scipy.sparse.linalg import svds

    # Lanczos iteration, to machine precision, from a fixed start.
    _, values, axes = svds(rows, count, v0=np.random.default_rng(0).normal(size=min(rows.shape)))
    return axes[np.argsort(-values)].T


class Axes(NamedTuple):
    """A window's position is its difference from the origin, along each direction."""

    origin: Floats
    directions: Floats  # as columns


def _compared(salient: xr.Dataset) -> Floats:
    """The picks as `normalize` leaves them."""
    shapes, normalize = salient["shape"].transpose(..., "lag").values, normalization_of(salient)
    if normalize == SHAPE:
        return shapes
    deviations, means = (salient[name].values[:, None] for name in ("deviation", "mean"))
    return shapes * deviations + (means if normalize == RAW else 0)


def _fitted(rows: Floats, components: int) -> Axes:
    origin, directions = rows.mean(0) if len(rows) else np.zeros(rows.shape[1]), np.zeros((rows.shape[1], components))
    if (centred := rows - origin).any():
        leading = oriented(_leading(centred / np.abs(centred).max(), components))
        directions[:, : leading.shape[1]] = leading
    return Axes(origin, directions)


def placed(salient: xr.Dataset, axes: Axes) -> xr.Dataset:
    rows, count = _compared(salient) - axes.origin, axes.directions.shape[1]
    positions, share = rows @ axes.directions, np.zeros(count)
    is_sized = normalization_of(salient) != SHAPE
    unit = float(salient["deviation"].values.max(initial=0)) or 1.0 if is_sized else 1.0  # so that squares fit
    if len(rows) and (total := (rows / unit).var(0).sum()) > _LEAST_VARIANCE:
        share = (positions / unit).var(0) / total
    units = salient["mean"].attrs["units"] if is_sized else "1"
    return (
        salient.drop_dims("component", errors="ignore")
        .assign(
            position=variable(("subsequence", "component"), positions, "position on the map", units),
            variance_share=variable("component", share, "share of the shapes' variance along this axis"),
            map_origin=variable("lag", axes.origin, "the window at the map's origin", units),
            map_axis=variable(("component", "lag"), axes.directions.T, "direction of the axis"),
        )
        .assign_coords(component=variable("component", np.arange(count), "axis of the map"))
        .assign_attrs(components=count, variance_shown=float(share.sum()))
    )


def _turned(rows: Floats, axes: Axes, wanted: Floats) -> Axes:
    """Turn, mirror and move the axes so that these windows lie nearest to the positions wanted."""
    centre = rows.mean(0)
    positions = (rows - centre) @ axes.directions
    left, _, right = np.linalg.svd((positions / (np.abs(positions).max() or 1)).T @ wanted)
    directions = axes.directions @ left @ right
    return Axes(centre - directions @ wanted.mean(0), directions)


def axes_of(atlas: xr.Dataset) -> Axes:
    """A map of format 1 does not hold them, but its picks give them."""
    if "map_axis" in atlas:
        return Axes(atlas["map_origin"].values, atlas["map_axis"].transpose("lag", ...).values)
    rows, positions = _compared(atlas), atlas["position"].values
    fitted = _fitted(rows, positions.shape[1])
    return _turned(rows, fitted, positions) if len(rows) else fitted


def embed(salient: xr.Dataset, components: int = 2) -> xr.Dataset:
    """Place the picks on a map by classical multidimensional scaling.

    Parameters
    ----------
    salient : xarray.Dataset
        What `select_salient` returned.
    components : int
        The number of axes.

    Returns
    -------
    xarray.Dataset
        `salient` with ``position`` and ``variance_share``.

    Examples
    --------
    >>> import numpy as np, daskmds as dm
    >>> salient = dm.select_salient(dm.matrix_profile(np.sin(np.arange(2000) / 9) ** 3, 50))
    >>> dm.embed(salient, components=3)["position"].sizes["component"]
    3
    """
    salient = dataset(salient)
    if not (isinstance(salient, xr.Dataset) and "shape" in salient):
        raise InputError("embed takes a result of select_salient. Call that first, or salient_map.")
    return placed(salient, _fitted(_compared(salient), whole_number("components", components, 1, 1000)))


def steadied(embedded: xr.Dataset, old: Axes, is_earlier: Mask) -> xr.Dataset:
    """On an earlier map's axes, while they show nearly as much as its own; else turned to lie as that one did."""
    if old.directions.shape[1] != embedded.sizes["component"]:
        return embedded
    kept = placed(embedded, old)
    if kept.attrs["variance_shown"] >= _STILL_GOOD * embedded.attrs["variance_shown"]:
        return kept
    if is_earlier.sum() <= old.directions.shape[1]:
        return embedded.assign_attrs(axes_renewed=1)
    turned = _turned(_compared(embedded)[is_earlier], axes_of(embedded), kept["position"].values[is_earlier])
    return placed(embedded, turned).assign_attrs(axes_renewed=1)
