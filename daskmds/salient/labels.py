"""`label`."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError
from daskmds.read.arrays import array_content
from daskmds.read.zones import NO_ZONE
from daskmds.variables import dataset, variable


def label(series: Any, atlas: xr.Dataset) -> xr.DataArray:
    """Give each sample the family of the pick that it lies in.

    Parameters
    ----------
    series : array-like
        The series that was mapped or projected. With a clock, it may be any part of that, at any step.
    atlas : xarray.Dataset
        What `salient_map` or `project` returned.

    Returns
    -------
    xarray.DataArray
        Along the series; -1 outside all picks, and in discords. Where picks overlap, each has the nearer half.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> power = daskmds.simulate.fridge_year(days=5)
    >>> by_family = power.groupby(dm.label(power, dm.salient_map(power, "2h"))).mean()
    """
    atlas = dataset(atlas)
    if not (isinstance(atlas, xr.Dataset) and "shape" in atlas and atlas["family"].ndim < 2):
        raise InputError("label takes a series, and then a result of salient_map or project.")
    content, zone = array_content(series), atlas.attrs.get("timezone", NO_ZONE)
    pieces: list[Any] = list(content.pieces)
    size, span = sum(piece.rows for piece in pieces), int(atlas.attrs["window"])
    if pieces[0].times is not None and "step" in atlas.attrs:
        if len(zones := {content.about["zone"], zone}) > 1 and NO_ZONE in zones and "UTC" not in zones:
            raise InputError(
                f"Only one of the series and the map has a time zone, {max(zones - {NO_ZONE})}. Give both the same: "
                "with timezone for read_series, or with tz_localize in pandas."
            )
        at, firsts = np.concatenate([piece.times for piece in pieces]), atlas["time"].values.view(np.int64)
        span *= durations.nanoseconds("step", atlas.attrs["step"])
    elif size == atlas.attrs["samples"]:
        at, firsts = np.arange(size), atlas["start"].values.astype(np.int64)
    else:
        raise InputError(
            f"The series has {size:,} samples, and the map is of {atlas.attrs['samples']:,}. Without a clock on both, "
            "give the whole series. For other data, pass what project returns."
        )
    family, order = np.full(size, -1), np.argsort(firsts, axis=None)
    if len(order):
        firsts, families = firsts.ravel()[order], atlas["family"].values.ravel()[order]
        nearest = np.searchsorted(firsts[:-1] + (np.diff(firsts) + span + 1) // 2, at, "right")
        family = np.where((at >= firsts[nearest]) & (at < firsts[nearest] + span), families[nearest], -1)
    coords: Any
    if isinstance(series, xr.DataArray):
        dim, coords = series.dims[0], series.coords
    else:
        dim = "sample" if pieces[0].times is None else "time"
        coords = xr.Coordinates({dim: series.index.rename(dim) if isinstance(series, pd.Series) else np.arange(size)})
    return xr.DataArray(variable(dim, family, "family; -1 outside all picks"), coords, name="family")
