"""Multiple correspondence analysis of binary items, from Z'Z alone.

With two levels an item, the Burt table's non-trivial eigenvectors follow from those of the items'
correlation matrix, which is a quarter of its size.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.axes import oriented
from daskmds.read.matrices import Indices

Floats = NDArray[np.float64]

_MOST_CLUSTERS = 8
_ROUNDING = 1e-12  # an eigenvalue below this is 0


class Fit(NamedTuple):
    eigenvalue: Floats  # of the indicator matrix, by component; the Burt table's inertias are their squares
    shares: Floats  # Burt, Benzecri and Greenacre, by component
    mass: Floats  # (item, level)
    standard: Floats  # (item, level, component)
    position: Floats
    squared_distance: Floats  # (item, level): from the centre, over all axes


def fit(table: Indices, rows: int, components: int) -> Fit:
    """Of items that all vary."""
    size, mean = len(table), table.diagonal() / rows
    spread = np.sqrt(mean * (1 - mean))
    correlation = (table / rows - np.outer(mean, mean)) / np.outer(spread, spread)
    values, vectors = np.linalg.eigh(correlation)
    values, vectors = values[::-1] / size, vectors[:, : -components - 1 : -1]
    values[values < _ROUNDING] = 0
    vectors = np.where(values[:components] > 0, oriented(vectors), 0)
    adjusted = (size / (size - 1) * (values - 1 / size).clip(0)) ** 2
    totals = (values**2).sum(), adjusted.sum(), size / (size - 1) * ((values**2).sum() - 1 / size)
    with np.errstate(invalid="ignore", divide="ignore"):  # of items that are exactly uncorrelated
        shares = np.array([values**2, adjusted, adjusted]) / np.array(totals)[:, None]

    def leading(array: Floats) -> Floats:
        array = array[..., :components]
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, components - array.shape[-1])])

    standardised = np.column_stack([-mean / spread, (1 - mean) / spread])
    standard = np.sqrt(size) * standardised[:, :, None] * leading(vectors)[:, None]
    squared_distance = standardised**2 * (correlation**2).sum(1, keepdims=True) / size
    mass = np.column_stack([1 - mean, mean]) / size
    return Fit(leading(values), leading(shares), mass, standard, standard * leading(values), squared_distance)


def turned(new: Fit, shared: Indices, old_positions: Floats) -> Fit:
    """Rotate or mirror a fit so that its shared items lie as they did, by mass-weighted Procrustes."""
    left, _, right = np.linalg.svd(np.einsum("il,ila,ilb->ab", new.mass[shared], new.position[shared], old_positions))
    turn = left @ right
    return new._replace(
        eigenvalue=np.sqrt(new.eigenvalue**2 @ turn**2),
        shares=new.shares @ turn**2,
        standard=new.standard @ turn,
        position=new.position @ turn,
    )


def project(standard: Floats, table: Indices, rows: int) -> tuple[Floats, Floats]:
    """Positions of both levels of every item of a frame, whose first are the fit's; and that of its mean record."""
    size, ones = len(standard), table.diagonal()
    base, slope = standard[:, 0].mean(0), (standard[:, 1] - standard[:, 0]) / size
    with_item, overall = table[:, :size] @ slope, ones[:size] @ slope
    counts = np.column_stack([rows - ones, ones])[:, :, None]
    sums = np.stack([overall - with_item, with_item], axis=1)
    return base + sums / np.where(counts, counts, np.nan), base + overall / (rows or np.nan)


def directions(position: Floats) -> Floats:
    """Each item's direction from the centre. How far out it lies says mostly how rare it is."""
    return position[:, 1] / np.linalg.norm(position[:, 1], axis=1, keepdims=True).clip(_ROUNDING)


def ward(points: Floats) -> Floats:
    """SciPy's linkage matrix."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    return linkage(pdist(points), "ward")


def clusters(points: Floats, count: int | None) -> Indices:
    """Ward's groups, largest first. Unless told how many, cut where the merges' heights jump most."""
    from scipy.cluster.hierarchy import fcluster

    tree = ward(points)
    heights = np.append(tree[::-1, 2], 0)[: _MOST_CLUSTERS + 1]
    groups = fcluster(tree, count or 2 + int(np.argmax(-np.diff(heights))), "maxclust") - 1
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]


def renumbered(groups: Indices, shared: Indices, old_groups: Indices) -> Indices:
    """Give groups the numbers that most of their items had before."""
    from scipy.optimize import linear_sum_assignment

    overlap = np.zeros((groups.max() + 1, max(groups.max(), old_groups.max()) + 1))
    np.add.at(overlap, (groups[shared], old_groups), 1)
    return linear_sum_assignment(overlap, maximize=True)[1][groups]
