"""A watch as a page: the present state, each frame's level and scores, and what was off."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import models
from bokeh.layouts import column

from daskmds.novelty.measures import ASPECTS
from daskmds.view import captions, page_style
from daskmds.view.colours import ALARM, INK, PALETTE, clock, titled
from daskmds.view.watch_picture import SCORE_RANGE

_MOST_LISTED = 100


def watch_page(result: xr.Dataset) -> str:
    title, names = f"Unusual frames of {result.attrs['series']}", captions.frame_names(result)
    at, x_label = clock(result, result["frame"].values)
    reasons, findings = result["reason"].values, result["finding"].values
    columns = {"at": at, "name": names, "mean": result["mean"].values, "reason": [one or "nothing" for one in reasons]}
    columns |= {aspect: result[f"{aspect}_score"].values.clip(*SCORE_RANGE) for aspect in ASPECTS}
    columns["colour"] = np.where(result["unusual"].values, ALARM, INK).tolist()
    frames, timed = models.ColumnDataSource(columns, name="frames"), at.dtype.kind == "M"
    tools = "xpan,xwheel_zoom,reset"
    axis: dict[str, Any] = {"x_axis_type": "datetime" if timed else "linear", "min_border_left": 70}
    label, x_label = titled(result.attrs["series"], result["mean"].attrs["units"]), x_label if timed else "frame"
    levels = page_style.chart("levels", "Each frame's mean; unusual ones are red", "", label, 260, tools, **axis)
    levels.line("at", "mean", source=frames, color=INK)
    dots = levels.scatter("at", "mean", source=frames, color="colour", size=6)
    levels.add_tools(models.HoverTool(renderers=[dots], tooltips="@name. Off: @reason", limit=1, visible=False))
    axis |= {"x_range": levels.x_range, "y_axis_type": "log"}
    scores = page_style.chart("scores", "Above 1, a frame is unusual", x_label, "score", 240, **axis)
    for aspect, colour in zip(ASPECTS, PALETTE, strict=False):
        scores.line("at", aspect, source=frames, color=colour)
    scores.hspan(y=[1], color=ALARM)
    scores.yaxis.formatter = models.BasicTickFormatter()
    listed = np.flatnonzero(reasons != "")[::-1][:_MOST_LISTED]
    lines = (f"<li><b>{names[k]}, {reasons[k]}:</b> {page_style.text(findings[k])}.</li>" for k in listed)
    layout = column(
        page_style.heading(title, captions.present_state(result), captions.judged(result)),
        levels,
        scores,
        page_style.block(page_style.swatches(zip(ASPECTS, PALETTE, strict=False))),
        page_style.block(f"<b>The latest first</b><ul>{''.join(lines)}</ul>" * bool(len(listed)), "findings"),
        sizing_mode="stretch_width",
    )
    return page_style.as_html(layout, title)
