"""A watch as a figure: each frame's level, and its scores."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from daskmds.novelty.frames import SILENT
from daskmds.novelty.measures import ASPECTS
from daskmds.view import captions
from daskmds.view.colours import ALARM, GREY, INK, PALETTE, clock, titled
from daskmds.view.picture_style import date_ticks, dress, headline

SCORE_RANGE = 0.05, 100  # on a logarithmic axis


def draw_watch(figure: Figure, result: xr.Dataset) -> None:
    figure.set_size_inches(12, 6)
    headline(figure, f"Unusual frames of {result.attrs['series']}", captions.present_state(result))
    (at, title), mean, deviation = clock(result, result["frame"].values), result["mean"], result["deviation"].values
    above, below = figure.subplots(2, sharex=True)
    dress(above, "", titled(result.attrs["series"], mean.attrs["units"]), "Each frame's mean and standard deviation")
    above.fill_between(at, mean - deviation, mean + deviation, color=GREY, alpha=0.4, lw=0, step="mid")
    above.plot(at, mean, color=INK, lw=1, marker=".", ms=3)
    unusual, silent = result["unusual"].values, result["reason"].values == SILENT
    above.scatter(at[unusual], mean[unusual], color=ALARM, zorder=3, label="unusual")
    edge = above.get_xaxis_transform()
    above.scatter(at[silent], np.full(silent.sum(), 0.03), color=INK, marker="x", transform=edge, label="silent")
    dress(below, title if at.dtype.kind == "M" else "frame", "score", "Above 1, a frame is unusual")
    for aspect, colour in zip(ASPECTS, PALETTE, strict=False):
        below.plot(at, result[f"{aspect}_score"].clip(*SCORE_RANGE), color=colour, lw=1, marker=".", ms=3, label=aspect)
    below.axhline(1, color=ALARM, lw=0.8)
    below.set_yscale("log")
    below.yaxis.set_major_formatter("{x:g}")
    for axes in above, below:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
    if at.dtype.kind == "M":
        date_ticks(below.xaxis)
