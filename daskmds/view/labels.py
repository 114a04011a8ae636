"""Labels beside points, none on top of another."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from daskmds.view.picture_style import literal

_TURNS = np.exp(2j * np.pi * np.array([0, 4, 2, 6, 1, 3, 7, 5, 0.5, 3.5, 4.5, 7.5, 1.5, 2.5, 5.5, 6.5]) / 8)


def place_labels(axes: Axes, points: Any, names: Any, size: float = 7, reach: int = 12) -> None:
    """In order of precedence; one that finds no room within `reach` lines is left out. The layout must be final."""
    line = size * axes.figure.dpi / 72 * 1.15
    centres, frame = axes.transData.transform(points), axes.get_window_extent()
    offsets = (_TURNS * line * (0.45 + np.arange(reach))[:, None]).ravel()
    offsets, towards = np.column_stack([offsets.real, offsets.imag]), np.tile(_TURNS, reach)
    towards = np.column_stack([towards.real, towards.imag]).round(3)
    taken = [np.r_[centre - 3, centre + 3] for centre in centres]
    for point, centre, name in zip(points, centres, names, strict=True):
        text = literal(name, 22)
        extent = np.array([0.52 * line * len(text), line])
        lows = centre + offsets + (np.sign(towards) - 1) / 2 * extent
        boxes = np.array(taken)
        clashes = ((lows[:, None] < boxes[:, 2:]) & (lows[:, None] + extent > boxes[:, :2])).all(2).any(1)
        free = ~clashes & (lows >= frame.p0).all(1) & (lows + extent <= frame.p1).all(1)
        if free.any():
            k = int(free.argmax())
            taken.append(np.r_[lows[k], lows[k] + extent])
            leader = {"arrowstyle": "-", "color": "#999999", "lw": 0.4, "shrinkA": 0, "shrinkB": 2}
            middle = tuple(axes.transData.inverted().transform(lows[k] + extent / 2))
            label = axes.annotate(
                text,
                point,
                middle,
                ha="center",
                va="center",
                size=size,
                arrowprops=leader if k >= len(_TURNS) else None,
            )
            label.set_in_layout(False)
