"""The map. Classical MDS of Euclidean distances is the PCA of the windows, which needs no N x N matrix."""

import numpy as np
import xarray as xr

from daskmds.axes import oriented
from daskmds.errors import InputError, whole_number
from daskmds.profile.rules import RAW, SHAPE, normalization_of
from daskmds.profile.windows import Floats
from daskmds.salient.picks import Starts
from daskmds.variables import dataset, variable

_MOST_DENSE = 300  # rows or columns, up to which a full decomposition is as quick
_LEAST_VARIANCE = 1e-20  # below it, the shapes differ by rounding alone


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


def _compared(salient: xr.Dataset) -> tuple[Floats, float]:
    """The picks as `normalize` leaves them, but for a shift common to all; and the unit that they are in."""
    shapes, normalize = salient["shape"].values, normalization_of(salient)
    if normalize == SHAPE or not len(shapes):
        return shapes, 1.0
    deviations, means = (salient[name].values[:, None] for name in ("deviation", "mean"))
    unit = float(deviations.max()) or 1.0  # so that squares fit
    return shapes * (deviations / unit) + ((means - means[0]) / unit if normalize == RAW else 0), unit


def _positions(shapes: Floats, components: int) -> Floats:
    positions = np.zeros((len(shapes), components))
    centred = shapes - shapes.mean(0) if len(shapes) else shapes
    if centred.any():
        axes = _leading(centred, components)
        positions[:, : axes.shape[1]] = centred @ oriented(axes)
    return positions


def _placed(salient: xr.Dataset, positions: Floats) -> xr.Dataset:
    shapes, unit = _compared(salient)
    is_sized = normalization_of(salient) != SHAPE
    total = shapes.var(0).sum() * len(shapes) if len(shapes) else 0.0
    share = ((positions / unit) ** 2).sum(0) / total if total > _LEAST_VARIANCE else np.zeros(positions.shape[1])
    return (
        salient.drop_dims("component", errors="ignore")
        .assign(
            position=variable(
                ("subsequence", "component"),
                positions,
                "position on the map",
                salient["mean"].attrs["units"] if is_sized else "1",
            ),
            variance_share=variable("component", share, "share of the shapes' variance along this axis"),
        )
        .assign_coords(component=variable("component", np.arange(positions.shape[1]), "axis of the map"))
        .assign_attrs(components=positions.shape[1], variance_shown=float(share.sum()))
    )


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
    shapes, unit = _compared(salient)
    return _placed(salient, unit * _positions(shapes, whole_number("components", components, 1, 1000)))


def aligned(embedded: xr.Dataset, old_starts: Starts, old_positions: Floats) -> xr.Dataset:
    """Turn or mirror the map so that the picks it shares with an older one stay where they were."""
    starts, positions = embedded["start"].values, embedded["position"].values
    if not len(old_starts) or old_positions.shape[1] != positions.shape[1]:
        return embedded
    order = np.argsort(old_starts)
    nearest = order[np.searchsorted((old_starts[order][1:] + old_starts[order][:-1]) / 2, starts)]
    shared = np.abs(old_starts[nearest] - starts) <= embedded.attrs["window"] // 2
    if shared.sum() <= positions.shape[1]:
        return embedded
    left, _, right = np.linalg.svd((positions[shared] - positions[shared].mean(0)).T @ old_positions[nearest[shared]])
    return _placed(embedded, positions @ left @ right)
