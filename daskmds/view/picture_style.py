"""The look that all matplotlib figures share."""

import textwrap
from typing import Any

from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def literal(text: object, most: int | None = None) -> str:
    """Users' text, shortened, with no dollar sign left to start a formula."""
    line = " ".join(str(text).split())
    return (line if most is None or len(line) <= most else line[: most - 1] + "…").replace("$", r"\$")


def headline(figure: Figure, title: str, sentence: str) -> None:
    width = int(figure.get_figwidth() * 11)
    figure.suptitle(literal(title, width) + "\n" + textwrap.fill(literal(sentence), width), x=0.01, ha="left", size=11)


def dress(axes: Axes, x: str = "", y: str = "", title: str = "") -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.set_xlabel(literal(x, 60), size=9)
    axes.set_ylabel(literal(y, 40), size=9)
    axes.set_title(literal(title, 110), loc="left", size=9)
    return axes


def date_ticks(axis: Any) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=9)
    axis.set_major_locator(locator)
    formats = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
    firsts = ["", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    years = ["", "", "%Y", "%Y", "%d %b %Y", "%d %b %Y %H:%M"]
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, None, formats, years, firsts))
    axis.get_offset_text().set_size(8)
