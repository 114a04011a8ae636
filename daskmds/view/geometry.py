"""Arithmetic that pictures and pages share."""

from typing import Any

import numpy as np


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
