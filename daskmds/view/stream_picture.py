"""A stream as figures: the reference map, its dendrogram, the frames, the items' paths, and change over time."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from daskmds.errors import InputError, listing
from daskmds.variables import meanings
from daskmds.view import captions, stream_captions
from daskmds.view.colours import ALARM, GREY, INK, PALETTE, cluster_colours
from daskmds.view.geometry import item_points, reference_span, tree
from daskmds.view.labels import place_labels
from daskmds.view.picture_style import dress, headline, literal

_MOST_LABELS, _MOST_FRAMES, _MOST_MOVERS = 120, 8, 20


class _Drawing:
    def __init__(self, result: xr.Dataset) -> None:
        self.result, self.items, self.frames = result, result["item"].values, captions.frame_names(result)
        self.homes, self.points = item_points(result)
        self.moved, self.epochs = (result["moved"] | result["item_onset"]).values, result["frame_epoch"].values
        self.colours = cluster_colours(result)
        often = np.argsort(-self.moved.sum(0), kind="stable")
        self.movers = often[: min(_MOST_MOVERS, self.moved.any(0).sum())]
        self.labels: list[Any] = []  # placed once the layout is final

    def _plane(self, panel: Any, title: str) -> Any:
        shares = self.result["burt_share"].values[0]
        x, y = (captions.axis(k, shares, "the Burt inertia") for k in (0, 1))
        axes = dress(panel.subplots(), x, y, title)
        axes.margins(0.2)
        return axes

    def map(self, panel: Any) -> None:
        axes = self._plane(panel, "The reference: items, coloured by cluster")
        prevalence, active = self.result["reference_prevalence"].values[0], self.result["cluster"].values[0] >= 0
        axes.scatter(*self.homes[0, active].T, c=self.colours[0, active], s=14 + 60 * prevalence[active], linewidths=0)
        named = np.flatnonzero(active)[np.argsort(-prevalence[active], kind="stable")][:_MOST_LABELS]
        self.labels.append((axes, self.homes[0, named], self.items[named], 7, 22))

    def dendrogram(self, panel: Any) -> None:
        leaves, places, heights, colours = tree(self.result)
        title = f"Ward's clustering on {captions.counted(self.result.sizes['component'], 'axis', 'axes')}"
        axes = dress(panel.subplots(), y="distance", title=title)
        axes.add_collection(LineCollection(list(np.stack([places, heights], -1)), colors=list(colours), linewidths=1))
        axes.autoscale()
        axes.set_xlim(-1, len(leaves))
        shown = np.arange(0, len(leaves), -(-len(leaves) // _MOST_LABELS))
        axes.set_xticks(shown, [literal(name, 18) for name in self.items[leaves[shown]]], rotation=90, size=7)

    def mosaic(self, panel: Any) -> None:
        later = np.flatnonzero((self.result["status"].values > 0) & (self.result["rows"].values > 0))
        later = later if len(later) else np.flatnonzero(self.result["rows"].values)
        telling = 2 * self.result["onset"].values[later] + self.result["changed"].values[later]
        shown = np.sort(later[np.lexsort((later, telling))[-_MOST_FRAMES:]])
        which = "" if len(shown) == len(later) else f" ({len(shown)} of {len(later)}: onsets first, then the latest)"
        panel.suptitle(f"Frames on the reference's axes, with moved items ringed{which}", x=0.01, ha="left", size=9)
        grid = panel.subplots(2, 4, sharex=True, sharey=True).ravel()
        for axes, frame in zip(grid, shown, strict=False):
            state = "changed" if self.moved[frame].any() else meanings(self.result["status"])[frame]
            state = "onset" if self.result["onset"].values[frame] else state
            dress(axes, title=f"{self.frames[frame]}: {state.replace('tested', 'no change')}").margins(0.15)
            points, moved, epoch = self.points[frame], self.moved[frame], self.epochs[frame]
            axes.scatter(*points.T, c=self.colours[epoch], s=12, linewidths=0)
            # An item that has vanished is marked where it was.
            places = np.where(np.isnan(points), self.homes[epoch], points)[moved]
            axes.add_collection(
                LineCollection(list(np.stack([self.homes[epoch, moved], places], 1)), color=GREY, lw=0.7)
            )
            axes.scatter(*places.T, s=55, facecolors="none", edgecolors=ALARM)
            self.labels.append((axes, places[:10], self.items[moved][:10], 6.5, 7))
        for spare in grid[len(shown) :]:
            spare.set_axis_off()

    def trajectories(self, panel: Any) -> None:
        common = np.argsort(-self.result["reference_prevalence"].values[0], kind="stable")
        chosen = (self.movers if len(self.movers) else common)[: len(PALETTE)]
        axes = self._plane(panel, f"Paths of the items {'moved most often' if len(self.movers) else 'most frequent'}")
        for item, colour in zip(chosen, PALETTE, strict=False):
            path = self.points[:, item][~np.isnan(self.points[:, item, 0])]
            axes.plot(*path.T, ".-", color=colour, lw=0.8, ms=3, alpha=0.8, label=" " + literal(self.items[item], 20))
            axes.scatter(*path[-1:].T, color=colour, s=45, zorder=3)
        axes.margins(0.05)
        axes.legend(
            loc="upper left", bbox_to_anchor=(1, 1), fontsize=7, frameon=False, title="large: latest", title_fontsize=7
        )

    def timeline(self, panel: Any) -> None:
        top, bottom = panel.subplots(2, sharex=True, height_ratios=[1, 2])
        dress(top, y="p-value", title="Change over time. Filled: changed; triangle: onset; cross: not tested")
        p, at = self.result["p_value"].values, np.arange(len(self.frames))
        untested = np.isin(meanings(self.result["status"]), captions.UNTESTED)
        changed, onset = self.result["changed"].values, self.result["onset"].values
        top.scatter(at[~changed], p[~changed], s=16, facecolors="none", edgecolors=INK)
        top.scatter(at[changed & ~onset], p[changed & ~onset], s=16, color=ALARM)
        top.scatter(at[onset], np.nan_to_num(p[onset], nan=1), s=45, color=ALARM, marker="^")
        top.scatter(at[untested], np.ones(len(at))[untested], s=16, color=GREY, marker="x")
        top.axhline(self.result.attrs["alpha"], color=GREY, lw=0.8, ls="--")
        top.set(yscale="log", ylim=(1.8, min(self.result.attrs["alpha"] / 50, 0.001)))
        frames, rows = np.nonzero(self.moved[:, self.movers])
        dress(bottom).barh(rows, 1, 0.7, frames - 0.5, color=ALARM)
        bottom.set_yticks(range(len(self.movers)), [literal(name, 20) for name in self.items[self.movers]], size=7)
        bottom.set(xlim=(-0.5, len(at) - 0.5), ylim=(max(len(self.movers), 3) - 0.4, -0.6))
        bottom.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        bottom.xaxis.set_major_formatter(
            FuncFormatter(lambda k, _: literal(self.frames[int(k)], 18) if k in at else "")
        )
        for axes in top, bottom:
            for span in reference_span(self.result):
                axes.axvspan(*span, color="#eeeeee", zorder=0)
        if not len(self.movers):
            bottom.text(0.5, 0.5, "No item moved.", ha="center", transform=bottom.transAxes, size=9)


_HEIGHTS = {"map": 7.0, "dendrogram": 3.2, "mosaic": 5.5, "trajectories": 4.5, "timeline": 4.5}
_EVERYTHING = [["timeline", "trajectories"], ["map"], ["dendrogram"], ["mosaic"]]


def draw_stream(figure: Figure, result: xr.Dataset, view: str | None) -> None:
    if view is not None and view not in _HEIGHTS:
        raise InputError(f"view must be one of {listing(_HEIGHTS)}, not {view!r}.")
    rows, drawing = [[view]] if view else _EVERYTHING, _Drawing(result)
    heights = [_HEIGHTS[row[0]] for row in rows]
    figure.set_size_inches(13, sum(heights) + 0.6)
    headline(figure, "Binary stream", f"{stream_captions.present_state(result)} {stream_captions.watched(result)}")
    for row, panel in zip(rows, figure.subfigures(len(rows), squeeze=False, height_ratios=heights).flat, strict=True):
        for name, part in zip(row, panel.subfigures(1, len(row), squeeze=False).flat, strict=True):
            getattr(drawing, name)(part)
    figure.draw_without_rendering()
    for labels in drawing.labels:
        place_labels(*labels)
