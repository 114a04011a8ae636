"""`plot`."""

from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from daskmds.view import salient_picture, stream_picture, watch_picture
from daskmds.view.kinds import kind_of


def draw(figure: Figure, result: xr.Dataset, color: Any = None, view: str | None = None) -> Figure:
    figure.set_layout_engine("constrained")
    kind, result = kind_of(result)
    if kind == "map":
        salient_picture.draw_map(figure, result, color)
    elif kind == "stream":
        stream_picture.draw_stream(figure, result, view)
    elif kind == "watch":
        watch_picture.draw_watch(figure, result)
    else:
        salient_picture.draw_profile(figure, result)
    return figure


def plot(result: xr.Dataset, color: Any = None, view: str | None = None) -> Figure:
    """Draw a result.

    Parameters
    ----------
    result : xarray.Dataset
        A salient map, a profile, or what `project`, `watch` or `monitor` returned.
    color : str or array-like, optional
        For a salient map: ``"family"``, ``"time"``, ``"season"``, ``"hour"``, ``"weekday"``, the name of a carried
        column, or values: one a pick, one a sample, or a Series or DataArray with a time axis of its own.
    view : {"map", "dendrogram", "mosaic", "trajectories", "timeline"}, optional
        For a stream: one figure in place of all five.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> atlas = dm.salient_map(daskmds.simulate.fridge_year(days=20), window="6h")
    >>> figure = dm.plot(atlas, color="temperature")
    """
    from matplotlib import pyplot

    figure = pyplot.figure()
    if "inline" in pyplot.get_backend():  # a notebook shows the returned figure, and would show it twice
        pyplot.close(figure)
    return draw(figure, result, color, view)
