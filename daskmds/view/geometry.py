"""Arithmetic that pictures and pages share."""

from typing import Any

import numpy as np

from daskmds.store.alarms import REFERENCE
from daskmds.stream.mca import directions, ward
from daskmds.view.colours import INK, cluster_colours


def plane(positions: Any) -> Any:
    """The first two axes; a map with one lies along a line."""
    shown = positions[..., :2]
    return shown if shown.shape[-1] == 2 else np.concatenate([shown, 0 * shown], axis=-1)


def envelope(values: Any, bins: int) -> tuple[Any, Any, Any]:
    """Thin a series to each bin's first index, least and greatest value, so that peaks stay."""
    firsts = np.arange(0, len(values), -(-len(values) // bins))
    return firsts, np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)


def spread_out(points: Any, count: int) -> list[int]:
    """Points that span the map: each is the farthest from those before it."""
    chosen: list[int] = []
    apart = np.linalg.norm(points - points.mean(0), axis=1)
    while len(chosen) < count and (not chosen or apart.max() > 0):
        chosen.append(int(apart.argmax()))
        reach = np.linalg.norm(points - points[chosen[-1]], axis=1)
        apart = np.minimum(apart, reach) if chosen[1:] else reach
    return chosen


def item_points(result: Any) -> tuple[Any, Any]:
    """Where items are when present: by epoch in the references, and by frame."""
    return plane(result["reference_position"].values[:, :, 1]), plane(result["position"].values[:, :, 1])


def reference_span(result: Any) -> list[tuple[float, float]]:
    """Along the frames' places, unless a slice has none of it."""
    places = np.flatnonzero(result["status"].values == REFERENCE).tolist()
    return [(places[0] - 0.5, places[-1] + 0.5)] if places else []


def tree(result: Any) -> tuple[Any, Any, Any, Any]:
    """The first reference's dendrogram: its leaves' items, and each link's places, heights and colour."""
    from scipy.cluster.hierarchy import leaves_list

    active = np.flatnonzero(result["cluster"].values[0] >= 0)
    if len(active) < 2:  # as in a slice
        return active, np.zeros((1, 4)), np.zeros((1, 4)), np.array([INK])
    links = ward(directions(result["reference_position"].values[0, active]))
    leaves, sides = leaves_list(links), links[:, [0, 0, 1, 1]].astype(int)
    # SciPy's own layout recurses, and a chain of a thousand items is too deep for that.
    places, heights = np.argsort(leaves).astype(float).tolist(), np.append(np.zeros(len(active)), links[:, 2])
    for left, right in sides[:, 1:3]:
        places.append((places[left] + places[right]) / 2)
    corners, within = (
        np.array(places)[sides],
        np.arange(len(links)) < len(active) - len(set(result["cluster"].values[0, active])),
    )
    colours = np.where(within, cluster_colours(result)[0, active[leaves]][corners[:, 0].astype(int)], INK)
    return active[leaves], corners, np.where([1, 0, 0, 1], heights[sides], links[:, 2:3]), colours
