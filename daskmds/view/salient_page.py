"""The salient map as a page: the map, the series, the families and a calendar, all linked by salient.js."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from bokeh import events, models
from bokeh.layouts import column, row
from matplotlib import colormaps
from matplotlib.colors import to_hex

from daskmds import durations
from daskmds.read import calendar
from daskmds.read.zones import to_wall
from daskmds.view import captions, page_style
from daskmds.view.colours import GREY, INK, PALETTE, Colouring, clock, colour_of, colouring, colourings, titled
from daskmds.view.geometry import envelope, plane
from daskmds.view.tables import as_csv

_MOST_SAMPLES, _PROFILE_BINS, _SHADES = 2_050_000, 20_000, 32
_DAY = 86_400_000  # milliseconds, in which Bokeh counts time


def _millis(times: Any) -> Any:
    return (times.astype("M8[ns]").astype(np.int64) / 1e6 if times.dtype.kind == "M" else times).astype(float)


def _thinned(values: Any, most: int) -> dict[str, Any]:
    """In float32, from a base that keeps a large offset from using up its digits. `each` samples make one value."""
    each = 1.0
    if len(values) > most:
        firsts, low, high = envelope(values, most // 2)
        values, each = np.column_stack([low, high]).ravel(), firsts[1] / 2
    known = values[np.isfinite(values)]
    base = float(np.median(known[:: 1 + len(known) // 1000])) if len(known) else 0.0
    return {"values": (values - base).clip(-3e38, 3e38).astype(np.float32), "base": base, "each": each}


def _from_picks(atlas: xr.Dataset) -> Any:
    """As much of the series as the picks hold."""
    values = np.full(atlas.attrs["samples"], np.nan)
    shapes = (atlas["shape"] * atlas["deviation"] + atlas["mean"]).values
    values[atlas["start"].values[:, None] + np.arange(atlas.attrs["window"])] = shapes
    return values


def _clock(result: xr.Dataset, samples: int) -> dict[str, Any]:
    """Sample k is drawn at k * step plus the origin of the last change of the clocks."""
    if "step" not in result.attrs:
        return {"step": 1, "changes": [0], "origins": [0]}
    step, first = durations.nanoseconds("step", result.attrs["step"]), pd.Timestamp(result.attrs["first_time"]).value
    at, zone = np.arange(0, samples, max(1, 900 * 10**9 // step)), result.attrs["timezone"]
    wall = to_wall(first + at * step, zone).as_unit("ns").asi8
    if step >= durations.DAY:  # days and months are the calendar's
        wall = calendar.moved(int(wall[0]), step, at)
    origins = wall - at * step
    changes = np.flatnonzero(np.append(True, np.diff(origins)))
    return {"step": step / 1e6, "changes": at[changes].tolist(), "origins": (origins[changes] / 1e6).tolist()}


def _painted(colours: Colouring) -> dict[str, Any]:
    """Each pick's place in a palette, and a legend."""
    if colours.legend:
        legend = page_style.swatches(colours.legend[k] for k in np.unique(colours.values))
        return {"codes": colours.values.astype(np.uint8), "palette": [c for _, c in colours.legend], "legend": legend}
    numbers = _millis(colours.values)
    known = numbers[np.isfinite(numbers)]
    low, high = (0, 24) if "twilight" in colours.scale else (known.min(), known.max()) if len(known) else (0, 0)
    codes = np.nan_to_num((numbers - low) / ((high - low) or 1) * (_SHADES - 1) + 0.5, nan=_SHADES)
    palette = [to_hex(colour) for colour in colormaps[colours.scale](np.linspace(0, 1, _SHADES))]
    ends = [
        str(pd.Timestamp(end, unit="ms"))[:16] if colours.values.dtype.kind == "M" else f"{end:.4g}"
        for end in (low, high)
    ]
    gradient = f"linear-gradient(90deg,{','.join(palette)})"
    bar = f"<span style='display:inline-block;width:160px;height:10px;background:{gradient}'></span>"
    return {"codes": codes.astype(np.uint8), "palette": [*palette, GREY], "legend": f"{ends[0]} {bar} {ends[1]}"}


def _series_charts(result: xr.Dataset, values: Any, distance: Any, label: str) -> tuple[list[Any], dict[str, Any]]:
    """The whole series and its profile, which the script redraws for the range in view."""
    timed, times = "step" in result.attrs, _clock(result, len(values))
    ends = times["origins"][0], times["origins"][-1] + len(values) * times["step"]
    options = {"x_range": models.Range1d(*ends, bounds=ends), "min_border_left": 70}
    options["x_axis_type"] = "datetime" if timed else "linear"
    x_label = clock(result, np.zeros(1, "M8[ns]" if timed else int))[1]
    charts, tracks = [], []
    for name, y_label, track, most in (
        ("series", label, values, _MOST_SAMPLES),
        ("profile", "distance", distance, 2 * _PROFILE_BINS),
    ):
        if track is not None:
            title = (
                "The series. Drag to choose a time range; Ctrl and the wheel zoom"
                if name == "series"
                else "Its matrix profile"
            )
            tools = "xbox_select,xpan,xwheel_zoom,reset" if name == "series" else ""
            chart = page_style.chart(name, title, x_label, y_label, 170, tools, **options)
            drawn = models.ColumnDataSource({"x": list(ends), "y": [0, 0]}, name=f"{name} drawn")
            chart.y_range.renderers = [chart.line("x", "y", source=drawn, color="#777777", line_width=0.7)]
            chart.yaxis.ticker.desired_num_ticks = 4
            charts.append(chart)
            tracks.append(_thinned(track, most) | {"drawn": drawn})
    charts[0].xaxis.visible = len(charts) == 1
    charts[0].select_one(models.BoxSelectTool).renderers = []
    charts[0].toolbar.active_drag = charts[0].select_one(models.BoxSelectTool)
    return charts, {"tracks": tracks, "clock": times, "range": options["x_range"], "samples": len(values)}


def _family_charts(atlas: xr.Dataset) -> list[Any]:
    (lags, unit), (_, means, label), charts = captions.lags(atlas), captions.family_lines(atlas), []
    for place, family in captions.shown_families(atlas, len(PALETTE)):
        title = f"family {family}: {captions.counted(int(atlas['family_size'][place]), 'pick')}"
        chart = page_style.chart(f"family {family}", title, unit, label, 150, tags=[family], max_width=340)
        firsts, low, high = envelope(means[place], 400)
        chart.line(
            lags[firsts].repeat(2), np.column_stack([low, high]).ravel(), color=colour_of(family), line_width=1.5
        )
        chart.title.text_color, chart.yaxis.ticker.desired_num_ticks, chart.xaxis.ticker.desired_num_ticks = INK, 3, 3
        charts.append(chart)
    return charts


def _calendar(atlas: xr.Dataset, picks: Any, shared: Any, style: dict[str, Any]) -> Any:
    timed = "step" in atlas.attrs
    options = {"x_range": shared, "x_axis_type": "datetime" if timed else "linear", "min_border_left": 70}
    if timed and shared.end - shared.start >= 3 * _DAY:
        chart = page_style.chart(
            "calendar", "Calendar: when the picks begin", "day", "hour of the day", 230, "tap", **options
        )
        chart.y_range, chart.yaxis.ticker = models.Range1d(-1, 25), [0, 6, 12, 18, 24]
        chart.scatter("day", "hour", source=picks, marker="square", **style)
    else:
        chart = page_style.chart("calendar", "When each family occurs", "", "family", 200, "tap", **options)
        chart.yaxis.ticker.min_interval = 1
        chart.scatter("time", "family", source=picks, marker="square", **style)
    chart.toolbar_location = None
    return chart


def profile_page(profile: xr.Dataset) -> str:
    about = profile["value"].attrs
    title, label = f"Matrix profile of {about['long_name']}", titled(about["long_name"], about["units"])
    charts, facts = _series_charts(profile, profile["value"].values, profile["distance"].values, label)
    charts[0].title.text = "The series. Ctrl and the wheel zoom"
    callback = page_style.script("salient.js", **facts)
    facts["range"].js_on_change("end", callback)
    layout = column(
        page_style.heading(title, f"Windows of {captions.window(profile)}."), *charts, sizing_mode="stretch_width"
    )
    return page_style.as_html(layout, title, callback)


def map_page(atlas: xr.Dataset, profile: xr.Dataset | None, color: Any) -> str:
    title = f"Salient subsequences of {atlas.attrs['series']}"
    heading = page_style.heading(
        title, " ".join([captions.picked(atlas), *captions.grown(atlas), *captions.chosen(atlas)])
    )
    if not atlas.sizes["subsequence"]:
        return page_style.as_html(heading, title)
    label = titled(atlas.attrs["series"], atlas["mean"].attrs["units"])
    values = _from_picks(atlas) if profile is None else profile["value"].values
    distance = None if profile is None else profile["distance"].values
    timelines, facts = _series_charts(atlas, values, distance, label)
    chosen = colouring(atlas, color)
    paints = {colours.title: _painted(colours) for colours in (chosen, *colourings(atlas).values())}
    paints[chosen.title] = paint = _painted(chosen)
    points, times, family = (
        plane(atlas["position"].values),
        clock(atlas, atlas["time"].values)[0],
        atlas["family"].values,
    )
    at = _millis(times)
    picks = models.ColumnDataSource(
        {
            "x": points[:, 0],
            "y": points[:, 1],
            "start": atlas["start"].values.astype(float),
            "family": family.astype(np.int32),
            "row": np.argsort(np.argsort(atlas["start"].values, kind="stable")).astype(np.int32),  # of the CSV
        }
        | {"time": at, "day": at // _DAY * _DAY + _DAY / 2, "hour": at % _DAY / 3.6e6, "when": captions.moments(times)}
        | {
            "marker": np.where(family < 0, "diamond", "circle").tolist(),
            "colour": [paint["palette"][k] for k in paint["codes"]],
        },
        name="picks",
    )
    size = float(np.clip(200 / len(at) ** 0.5, 5, 10))
    style = {
        "color": "colour",
        "line_color": None,
        "alpha": 0.85,
        "selection_line_color": INK,
        "nonselection_alpha": 0.15,
    }
    x, y = (captions.axis(k, atlas["variance_share"].values, "variance") for k in (0, 1))
    tools = "lasso_select,tap,pan,wheel_zoom,reset"
    chart = page_style.chart(
        "map", "The map. Click a point, or draw around several", x, y, 480, tools, match_aspect=True
    )
    picks.data["size"] = np.where(family < 0, 14, size)
    dots = chart.scatter("x", "y", source=picks, marker="marker", size="size", **style)
    chart.add_tools(models.HoverTool(renderers=[dots], tooltips="@when, family @family", limit=1, visible=False))
    chart.toolbar.active_drag = chart.select_one(models.LassoSelectTool)
    chart.select_one(models.LassoSelectTool).continuous = False
    lags, unit = captions.lags(atlas)
    detail = page_style.chart("detail", "", f"{unit} from the pick's start", label, 430, "pan,wheel_zoom,reset")
    shapes = models.ColumnDataSource({"xs": [[0, 1]], "ys": [[0, 1]], "colour": [GREY], "alpha": [0]}, name="shapes")
    detail.multi_line("xs", "ys", source=shapes, color="colour", alpha="alpha", line_width=1.3)
    marks = models.ColumnDataSource({"left": [], "right": [], "colour": []}, name="marks")
    timelines[0].vstrip(
        "left", "right", source=marks, color="colour", fill_alpha=0.35, line_alpha=0.6, level="underlay"
    )
    select = models.Select(title="Colour by", value=chosen.title, options=list(paints), name="colour by", width=260)
    export = models.Button(label="Export all picks as CSV", name="export", align="end")
    legend, caption = (
        page_style.block(paint["legend"], "legend", align="end"),
        page_style.block("", "caption", render_as_text=True),
    )
    facts |= {"picks": picks, "shapes": shapes, "marks": marks, "select": select, "legend": legend, "caption": caption}
    facts |= {"paints": [[name, paint] for name, paint in paints.items()], "button": export, "csv": as_csv(atlas)}
    callback = page_style.script("salient.js", **facts, window=atlas.attrs["window"], lag=float(lags[1]))
    families = _family_charts(atlas)
    for model, name in (
        (picks.selected, "indices"),
        (select, "value"),
        (facts["range"], "end"),
        (facts["range"], "start"),
    ):
        model.js_on_change(name, callback)
    for model, event in (
        (export, events.ButtonClick),
        (timelines[0], events.SelectionGeometry),
        *((f, events.Tap) for f in families),
    ):
        model.js_on_event(event, callback)
    wide: dict[str, Any] = {"sizing_mode": "stretch_width"}
    hidden = len(np.unique(family[family >= 0])) - len(families)
    layout = column(
        heading,
        row(select, legend, export, **wide),
        row(chart, column(caption, detail, **wide), **wide),
        page_style.block(
            "<b>The families' mean shapes. Click one to choose its picks.</b>"
            + f" {hidden} more are not drawn." * bool(hidden)
        ),
        *(row(families[first : first + 4], **wide) for first in range(0, len(families), 4)),
        *timelines,
        _calendar(atlas, picks, facts["range"], style | {"size": size * 0.8}),
        **wide,
    )
    return page_style.as_html(layout, title, callback)
