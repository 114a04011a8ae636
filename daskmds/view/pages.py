"""`explore`."""

import html
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError
from daskmds.storage import write_file
from daskmds.store.objects import Location
from daskmds.store.results import shown_in
from daskmds.view.kinds import kind_of


@dataclass
class Page:
    """One HTML file that needs no network. A notebook shows it inline."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(path, self.html.encode())

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.html)}" style="width:100%;height:1000px;border:0"></iframe>'


def explore(result: xr.Dataset | Location, profile: xr.Dataset | None = None, color: Any = None) -> Page:
    """Make an interactive page of a result.

    Parameters
    ----------
    result : xarray.Dataset, or the path or URL of a store
        A salient map, a profile, or what `project`, `watch` or `monitor` returned.
    profile : xarray.Dataset, optional
        For a salient map that is not read from a store: its profile, which holds the series between the picks.
    color : str or array-like, optional
        The colouring that a salient map opens with, as for `plot`.

    Returns
    -------
    Page
        With ``save(path)`` and ``html``.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> page = dm.explore(dm.monitor(daskmds.simulate.swapped_items(), frame=500, reference=1))
    >>> page.html.lower().startswith("<!doctype html>")
    True
    """
    from daskmds.view.salient_page import map_page, profile_page
    from daskmds.view.stream_page import stream_page
    from daskmds.view.watch_page import watch_page

    if not isinstance(result, xr.Dataset | xr.DataTree):
        result, profile = shown_in(result)
    kind, result = kind_of(result)
    if kind != "map":
        return Page({"stream": stream_page, "watch": watch_page, "profile": profile_page}[kind](result))
    if profile is not None:
        profile = kind_of(profile)[1]
        values, m = profile["value"].values, result.attrs["window"]
        means = [values[start : start + m].mean() for start in result["start"].values[:9] if start < len(values)]
        if len(values) != result.attrs["samples"] or not np.allclose(means, result["mean"][:9]):
            raise InputError("This profile is not the one that the map was made from. Pass that one, or none.")
    return Page(map_page(result, profile, color))
