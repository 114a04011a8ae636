"""A stream as a page: the map with a slider through the frames, what changed, a timeline and the dendrogram."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import events, models
from bokeh.layouts import column, row

from daskmds.variables import meanings
from daskmds.view import captions, page_style, stream_captions
from daskmds.view.colours import ALARM, GREY, INK, PALETTE, cluster_colours
from daskmds.view.geometry import item_points, reference_span, tree
from daskmds.view.tables import as_csv

_MOST_POINTS, _MOST_FINDINGS = 600_000, 40_000  # on the whole page
_TABLE = """table { border-collapse: collapse; margin-top: 8px }
td, th { padding: 3px 12px 3px 0; text-align: left; border-bottom: 1px solid #ddd }"""
_STATES = {
    "reference": "is part of the reference.",
    "tested": "shows no change.",
    "too little data": "has too little data to test. That does not say that all is well.",
    "still filling": "is still filling, and will be tested when it is complete.",
    "expected empty": "is empty, as it is in every cycle.",
}


def _reports(result: xr.Dataset, names: list[str]) -> list[str]:
    """For each frame, what changed in plain words."""
    found, begun = (stream_captions.by_frame(result, dim) for dim in ("finding", "episode"))
    most, reports = max(5, _MOST_FINDINGS // max(1, len(found))), []
    columns = (result[name].values for name in ("rows", "p_value", "reason"))
    for k, (state, rows, p_value, reason) in enumerate(zip(meanings(result["status"]), *columns, strict=True)):
        verdict = "begins a change." if k in begun else "differs from the reference." if k in found else _STATES[state]
        facts = captions.counted(rows, "record") + (f", p = {p_value:.2g}" if p_value == p_value else "")
        notes = [f"Alarm: {sentence}." for sentence in begun[k]["sentence"][:most]] if k in begun else []
        notes += [f"Why: {reason}."] * bool(reason)
        report = f"<h3 style='margin:4px 0'>{page_style.text(names[k])} {verdict}</h3>{facts}"
        report += "".join(f"<p>{page_style.text(note)}</p>" for note in notes)
        if k in found:
            cells = [
                (f.item, *stream_captions.what_changed(f.before, f.after, f.partner))
                for f in found[k][:most].itertuples()
            ]
            lines = ("<tr>" + "".join(f"<td>{page_style.text(cell)}" for cell in line) for line in cells)
            report += f"<table><tr><th>Item<th>Change<th>In the reference<th>Now{''.join(lines)}</table>"
            report += f"and {len(found[k]) - most} more." * (len(found[k]) > most)
        reports.append(report)
    return reports


def _timeline(result: xr.Dataset, names: list[str]) -> tuple[Any, Any]:
    count, changed, onset = result["moved"].values.sum(1), result["changed"].values, result["onset"].values
    untested = np.isin(meanings(result["status"]), captions.UNTESTED)
    title = "Change over time. Click to go to a frame. Triangle: a change begins; cross: not tested"
    span = models.Range1d(-0.5, len(names) - 0.5, bounds="auto")
    chart = page_style.chart("timeline", title, "", "items moved", 170, "xpan,xwheel_zoom,reset", x_range=span)
    frames = models.ColumnDataSource(
        {"at": np.arange(len(names), dtype=np.int32), "count": count.astype(np.int32), "name": names}
        | {
            "marker": np.select([onset, untested], ["triangle", "x"], "circle").tolist(),
            "size": np.where(onset, 12.0, 6),
        }
        | {"colour": np.where(changed | onset, ALARM, "#777777").tolist()}
    )
    chart.vbar("at", top="count", width=0.7, source=frames, color=ALARM, alpha=0.3)
    dots = chart.scatter("at", "count", source=frames, marker="marker", size="size", color="colour")
    chart.add_tools(models.HoverTool(renderers=[dots], tooltips="@name: @count moved", limit=1, visible=False))
    chart.y_range = models.Range1d(-0.1 * max(count.max(), 2), 1.15 * max(count.max(), 2))
    chart.xaxis.ticker.min_interval = chart.yaxis.ticker.min_interval = 1
    chart.xaxis.formatter = models.CustomJSTickFormatter(
        args={"frames": frames}, code="return frames.data.name[tick] ?? ''"
    )
    for left, right in reference_span(result):
        chart.add_layout(models.BoxAnnotation(left=left, right=right, fill_color=GREY, fill_alpha=0.2))
    chart.add_layout(cursor := models.Span(dimension="height", location=0, line_color=INK))
    return chart, cursor


def _dendrogram(result: xr.Dataset) -> Any:
    leaves, places, heights, colours = tree(result)
    title = f"Ward's clustering of the {'first ' * (result.sizes['epoch'] > 1)}reference. Ctrl and the wheel zoom"
    chart = page_style.chart(
        "dendrogram", title, "", "distance", 340, "xpan,xwheel_zoom,reset", x_range=(-1, min(len(leaves), 110))
    )
    chart.multi_line(places.tolist(), heights.tolist(), color=colours.tolist(), line_width=1.5)
    names = [str(name)[:22] for name in result["item"].values[leaves]]
    source = models.ColumnDataSource({"x": np.arange(len(leaves), dtype=np.int32), "name": names})
    style = {"angle": np.pi / 2, "text_align": "right", "text_baseline": "middle", "text_font_size": "10px"}
    chart.text("x", 0, "name", source=source, y_offset=4, **style)
    top = heights.max() or 1.0
    chart.y_range, chart.xaxis.visible, chart.grid.visible = models.Range1d(-0.8 * top, 1.05 * top), False, False
    chart.yaxis.bounds = 0, top
    return chart


def stream_page(result: xr.Dataset) -> str:
    names, moved = captions.frame_names(result), result["moved"].values
    weight = moved.sum(0) + np.nan_to_num(result["prevalence"].values).mean(0)
    shown = np.argsort(-weight, kind="stable")[: max(20, _MOST_POINTS // len(names))]
    homes, points = (array[:, shown].astype(np.float32) for array in item_points(result))
    x, y = (captions.axis(k, result["burt_share"].values[0], "the Burt inertia") for k in (0, 1))
    everywhere = np.concatenate(
        [points[moved[:, shown]], *(np.nanquantile(a, [0.03, 0.97], (0, 1)) for a in (homes, points))]
    )
    low, high = np.nanmin(everywhere, 0), np.nanmax(everywhere, 0)
    x_range, y_range = (
        models.Range1d(a - 0.1 * (b - a) - 1e-3, b + 0.2 * (b - a) + 1e-3)
        for a, b in zip(low.tolist(), high.tolist(), strict=True)
    )
    title = "Items by cluster. Faint: in the reference; ringed, with a trail: moved"
    chart = page_style.chart("map", title, x, y, 540, "pan,wheel_zoom,reset", x_range=x_range, y_range=y_range)
    fields = {
        "items": "x y home_x home_y name colour alpha",
        "rings": "x y",
        "trails": "xs ys colour",
        "labels": "x y name",
    }
    sources = {
        name: models.ColumnDataSource({key: [] for key in keys.split()}, name=name) for name, keys in fields.items()
    }
    chart.scatter("home_x", "home_y", source=sources["items"], color="colour", size=6, alpha=0.2)
    chart.multi_line("xs", "ys", source=sources["trails"], color="colour", alpha=0.6, line_width=1.5)
    dots = chart.scatter("x", "y", source=sources["items"], color="colour", size=9, alpha="alpha")
    chart.scatter("x", "y", source=sources["rings"], size=17, fill_color=None, line_color=ALARM, line_width=2)
    chart.text("x", "y", "name", source=sources["labels"], x_offset=10, text_baseline="middle", text_font_size="11px")
    chart.add_tools(models.HoverTool(renderers=[dots], tooltips="@name", limit=4, visible=False))
    first = int(np.append(np.flatnonzero(result["onset"].values), len(names) - 1)[0])
    wide: dict[str, Any] = {"sizing_mode": "stretch_width"}
    slider = models.Slider(
        start=0, end=max(1, len(names) - 1), value=first, step=1, show_value=False, title="Frame", name="frame", **wide
    )
    search = models.TextInput(title="Find items", name="search", width=220)
    export = models.Button(label="Export the episodes as CSV", name="export", align="end")
    report = page_style.block(
        "", "report", stylesheets=[_TABLE], height=540, max_width=540, styles={"overflow-y": "auto"}
    )
    timeline, cursor = _timeline(result, names)
    palette = [*PALETTE, GREY]
    tints = np.vectorize(palette.index)(cluster_colours(result)[:, shown]).astype(np.uint8)
    callback = page_style.script(
        "stream.js",
        **sources,
        **{"chart": chart, "slider": slider, "search": search, "report": report, "cursor": cursor, "palette": palette},
        **{
            "homes": homes.ravel(),
            "points": points.ravel(),
            "moved": moved[:, shown].astype(np.uint8).ravel(),
            "tints": tints.ravel(),
        },
        **{"names": result["item"].values[shown].tolist(), "epochs": result["frame_epoch"].values.tolist()},
        reports=_reports(result, names),
        csv=as_csv(result),
    )
    for model, name in (slider, "value"), (search, "value_input"):
        model.js_on_change(name, callback)
    for model, event in (timeline, events.Tap), (export, events.ButtonClick), (chart, events.RangesUpdate):
        model.js_on_event(event, callback)
    omitted = [f"The map shows the {len(shown):,} items that moved or occur most."] * (
        len(shown) < result.sizes["item"]
    )
    heading = page_style.heading(
        "Binary stream", stream_captions.present_state(result), stream_captions.watched(result), *omitted
    )
    layout = column(
        heading, timeline, row(slider, search, export, **wide), row(chart, report, **wide), _dendrogram(result), **wide
    )
    return page_style.as_html(layout, "Binary stream", callback)
