"""The salient map as a figure: the picks, their shapes, and where they lie in the series."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from daskmds.view import captions
from daskmds.view.colours import GREY, INK, PALETTE, Colouring, clock, colour_of, colouring, titled
from daskmds.view.geometry import envelope, plane, spread_out
from daskmds.view.picture_style import date_ticks, dress, headline, literal

_SHAPES = 6
_MEMBERS_DRAWN = 25


def draw_map(figure: Figure, atlas: xr.Dataset, color: Any) -> None:
    figure.set_size_inches(12, 8)
    headline(figure, f"Salient subsequences of {atlas.attrs['series']}", captions.picked(atlas))
    if not atlas.sizes["subsequence"]:
        figure.set_size_inches(12, 1.2)
        return
    colours, points = colouring(atlas, color), plane(atlas["position"].values)
    top, bottom = figure.subfigures(2, 1, height_ratios=[5, 1.4], squeeze=False).flat
    left, right = top.subfigures(1, 2, width_ratios=[3, 2])
    axes = dress(left.subplots(), *(captions.axis(k, atlas["variance_share"].values, "variance") for k in (0, 1)))
    axes.set_aspect("equal", "datalim")
    _key(axes, _scatter(axes, points[:, 0], points[:, 1], atlas, colours), colours)
    if atlas.attrs["method"] == "paper" or not atlas.sizes["pattern"]:
        _examples(right, axes, atlas, points)
    else:
        _families(right, atlas, colours.title == "family")
    times, title = clock(atlas, atlas["time"].values)
    panels = bottom.subplots(1, 2, width_ratios=[3, 1]) if "window_rank" in atlas else [bottom.subplots()]
    for panel in panels[1:]:
        _curve(panel, atlas)
    timeline = dress(panels[0], title, titled("mean", atlas["mean"].attrs["units"]), "When the picks occur")
    _scatter(timeline, times, atlas["mean"].values, atlas, colours, 0.5)
    if times.dtype.kind == "M":
        date_ticks(timeline.xaxis)


def _curve(axes: Axes, atlas: xr.Dataset) -> None:
    dress(axes, "window (samples)", "bits saved", "How the window was chosen")
    lengths, bits, ranks = (atlas[name].values for name in ("window_length", "window_bits_saved", "window_rank"))
    axes.semilogx(lengths, bits, color=GREY, lw=1)
    axes.scatter(lengths[ranks > 0], bits[ranks > 0], s=16, c=np.where(ranks[ranks > 0] == 1, INK, GREY), zorder=3)


def _scatter(axes: Axes, x: Any, y: Any, atlas: xr.Dataset, colours: Colouring, shrink: float = 1) -> Any:
    values, discord = colours.values, atlas["family"].values < 0
    style: dict[str, Any] = {"s": shrink * np.clip(700 / len(x) ** 0.5, 6, 45), "linewidths": 0, "alpha": 0.85}
    order = np.random.default_rng(0).permutation(len(x))  # so that no colour always lies on top
    if colours.legend:
        style["c"] = np.array([colour for _, colour in colours.legend])[values[order]]
    else:
        style |= {"c": (dates.date2num(values) if values.dtype.kind == "M" else values)[order], "cmap": colours.scale}
        style |= {"plotnonfinite": True} | ({"vmin": 0, "vmax": 24} if "twilight" in colours.scale else {})
    drawn = axes.scatter(x[order], y[order], **style)
    drawn.set_cmap(drawn.get_cmap().with_extremes(bad=GREY))
    axes.scatter(x[discord], y[discord], s=90 * shrink, marker="D", facecolors="none", edgecolors=INK)
    return drawn


def _key(axes: Axes, drawn: Any, colours: Colouring) -> None:
    if colours.legend:
        used = [colours.legend[k] for k in np.unique(colours.values)]
        handles = [Line2D([], [], ls="", marker="o", color=colour) for _, colour in used]
        labels = [literal(label, 24) for label, _ in used]
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
        return
    bar = axes.figure.colorbar(drawn, ax=axes, shrink=0.8, aspect=30)
    bar.set_label(literal(colours.title, 60), size=9)
    bar.ax.tick_params(labelsize=8)
    if colours.values.dtype.kind == "M":
        date_ticks(bar.ax.yaxis)


def _panels(figure: Any, count: int) -> list[Axes]:
    columns = 1 if count <= 4 else 2
    panels = list(figure.subplots(max(3, -(-count // columns)), columns, squeeze=False).flat)
    for spare in panels[count:]:
        spare.set_axis_off()
    return panels[:count]


def _examples(figure: Any, map_axes: Axes, atlas: xr.Dataset, points: Any) -> None:
    chosen, (lags, unit) = spread_out(points, _SHAPES), captions.lags(atlas)
    moments = captions.moments(clock(atlas, atlas["time"].values)[0])
    for letter, pick, axes in zip("ABCDEF", chosen, _panels(figure, len(chosen)), strict=False):
        dress(axes, unit, titled("value", atlas["mean"].attrs["units"]), f"{letter}: {moments[pick]}")
        one = atlas.isel(subsequence=pick)
        axes.plot(lags, one["shape"].values * one["deviation"].values + one["mean"].values, color=INK, lw=0.8)
        map_axes.annotate(letter, points[pick], (4, 4), textcoords="offset points", weight="bold")


def _families(figure: Any, atlas: xr.Dataset, coloured: bool) -> None:
    (lags, unit), (picks, means, label) = captions.lags(atlas), captions.family_lines(atlas)
    shown = captions.shown_families(atlas, len(PALETTE))
    for (place, family), axes in zip(shown, _panels(figure, len(shown)), strict=True):
        members = np.flatnonzero(atlas["family"].values == family)
        is_new = ", new" * (family in captions.new_families(atlas))
        dress(axes, unit, label, f"family {family}: {captions.counted(len(members), 'pick')}{is_new}")
        shapes = picks[members[:: 1 + len(members) // _MEMBERS_DRAWN]]
        axes.plot(lags, shapes.T, color=colour_of(family) if coloured else GREY, lw=0.5, alpha=0.3)
        axes.plot(lags, means[place], color=INK, lw=1)


def draw_profile(figure: Figure, profile: xr.Dataset) -> None:
    figure.set_size_inches(12, 5)
    about = profile["value"].attrs
    headline(figure, f"Matrix profile of {about['long_name']}", f"Windows of {captions.window(profile)}.")
    labels = titled(about["long_name"], about["units"]), "distance to the nearest window"
    for axes, name, label in zip(figure.subplots(2, sharex=True), ("value", "distance"), labels, strict=True):
        firsts, low, high = envelope(profile[name].values, 3000)
        times, title = clock(profile, profile[profile[name].dims[0]].values[firsts])
        dress(axes, title * (name == "distance"), label)
        axes.plot(times.repeat(2), np.column_stack([low, high]).ravel(), color=PALETTE[0], lw=0.6)
    if times.dtype.kind == "M":
        date_ticks(axes.xaxis)
