"""The look that all pages share, and their one self-contained file."""

import html
from importlib.resources import files
from typing import Any

from bokeh.document import Document
from bokeh.embed import file_html
from bokeh.events import DocumentReady
from bokeh.models import CustomJS, Div, PlainText, WheelZoomTool
from bokeh.plotting import figure
from bokeh.resources import INLINE

_TEMPLATE = """
{% block postamble %}
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
html, body { height: auto; }
body { margin: 0 auto; max-width: 1400px; padding: 8px 20px; font-family: sans-serif; }
</style>
{% endblock %}
"""


def text(value: object) -> str:
    return html.escape(str(value))


def block(markup: str, name: str | None = None, **options: Any) -> Any:
    """Users' text in `markup` must have been through `text`."""
    return Div(text=markup, name=name, disable_math=True, **{"sizing_mode": "stretch_width"} | options)


def heading(title: str, *sentences: str) -> Any:
    return block(f"<h2 style='margin:8px 0'>{text(title)}</h2>" + "<br>".join(map(text, sentences)))


def chart(name: str, title: str, x: str, y: str, height: int, tools: str = "", **options: Any) -> Any:
    """Titles are ours; axis labels may be users' text, which Bokeh would otherwise search for formulas."""
    options = {"sizing_mode": "stretch_width", "toolbar_location": "above" if tools else None} | options
    plot: Any = figure(name=name, title=title or None, height=height, tools=tools, **options)
    plot.xaxis.axis_label, plot.yaxis.axis_label = (PlainText(text=label) if label else None for label in (x, y))
    plot.axis.axis_label_text_font_style, plot.axis.minor_tick_line_color = "normal", None
    plot.grid.grid_line_alpha, plot.toolbar.logo, plot.outline_line_color = 0.4, None, None
    for zoom in plot.select(WheelZoomTool):
        zoom.modifiers, plot.toolbar.active_scroll = {"ctrl": True}, zoom  # a bare wheel scrolls the page
    return plot


def swatches(entries: Any) -> str:
    dot = "<span style='white-space:nowrap;margin-right:12px'><span style='color:{1}'>&#9679;</span> {0}</span>"
    return " ".join(dot.format(text(label), colour) for label, colour in entries)


def script(name: str, **models: Any) -> Any:
    """One callback serves a whole page, and tells by its caller what happened."""
    code = "\n".join(files(__package__).joinpath(part).read_text("utf-8") for part in ("download.js", name))
    return CustomJS(code=code, args=models, module=True)


def as_html(layout: Any, title: str, callback: Any = None) -> str:
    document = Document()
    document.add_root(layout)
    if callback:
        document.js_on_event(DocumentReady, callback)
    return file_html(document, INLINE, title, template=_TEMPLATE)
