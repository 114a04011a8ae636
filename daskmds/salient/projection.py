"""`project`: a map's families in other data."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError
from daskmds.history.source import as_series
from daskmds.profile.comparable import into_units
from daskmds.profile.options import present_in
from daskmds.profile.rules import SHAPE, normalization_of
from daskmds.profile.windows import MISSING, OK, describe, rescaled
from daskmds.salient.dataset import assemble
from daskmds.salient.families import NO_SHARES, Search
from daskmds.salient.mds import Axes, axes_of, placed
from daskmds.salient.picks import COMPRESSIBLE, Picks, Profile, Templates
from daskmds.salient.templates import templates_of, with_templates
from daskmds.store.objects import Location
from daskmds.store.results import attributes, keep, open_result
from daskmds.store.writer import Writer, writing
from daskmds.variables import dataset, refuse_cut

_INHERITED = "window", "normalize", "noise_floor", "method", "approximate"


def project(
    series: Any,
    atlas: xr.Dataset | Location,
    *,
    store: Location | Writer | None = None,
    revise: bool = False,
    allow_jumps: bool = False,
) -> xr.Dataset:
    """Find a map's families in other data, and place them on its axes. It takes no profile.

    Parameters
    ----------
    series : array-like
        As for `matrix_profile`, on the map's step.
    atlas : xarray.Dataset, or the path or URL of a store
        What `salient_map` returned. To look for some families only, choose their picks.
    store : path or URL, optional
        A Zarr store of its own for the series and the result.
    revise, allow_jumps
        As for `matrix_profile`.

    Returns
    -------
    xarray.Dataset
        As `salient_map`'s, with the map's numbers. Windows that no family explains are left out, and
        ``attrs["share_explained"]`` is the share of the readings in those that are not.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> power = daskmds.simulate.fridge_year(days=30)
    >>> later = dm.project(power[20 * 1440 :], dm.salient_map(power[: 20 * 1440], "4h"))
    >>> later.attrs["share_explained"] > 0.8
    True
    """
    atlas = _as_map(atlas)
    with writing(store) as writer:
        if writer and "profile" in attributes(writer):
            raise InputError(
                f"{writer.name} holds a profile or a map of its own. Name another store for the projection."
            )
        given = as_series(writer, series, revise, allow_jumps)
        result = _projected(given.array, atlas)
        given.history.commit(writer)
        if writer:
            keep(writer, "salient", result)
        return result


def _as_map(given: Any) -> xr.Dataset:
    atlas = dataset(given)
    if not isinstance(atlas, xr.Dataset | xr.DataArray | np.ndarray):
        atlas = open_result(given, "salient")
    if not (isinstance(atlas, xr.Dataset) and {"shape", "position", "family_size"} <= set(atlas)):
        raise InputError("There is no map to project onto. Pass the series first, then a result of salient_map.")
    refuse_cut(atlas)
    if not atlas.attrs["window"]:
        raise InputError("The map has no pattern and no window, so there is nothing to look for.")
    return atlas.compute()


def _projected(series: xr.DataArray, atlas: xr.Dataset) -> xr.Dataset:
    m, normalize, units = int(atlas.attrs["window"]), normalization_of(atlas), atlas["mean"].attrs["units"]
    scale = into_units(atlas.attrs | {"units": units}, series.attrs, normalize, "the map")
    if series.size < m:
        raise InputError(f"The series is too short: it has {series.size:,} samples, and the map's window {m:,}.")
    present_in(series.values)
    values, factor = rescaled(series.values)
    windows = describe(values, m, atlas.attrs["noise_floor"] * scale * factor)
    source = Profile(m, windows, np.empty(0), np.empty(0, np.int64), normalize)
    templates = templates_of(atlas, scale * factor)
    inherited = {name: atlas.attrs[name] for name in _INHERITED if name in atlas.attrs} | {"projected": 1}
    series = series.assign_attrs(inherited | {"windows_lost": float(np.mean(windows.status == MISSING))})
    found, axes = (
        assemble(series, source, _matched(source, templates), factor, np.unique(atlas["pattern"])),
        axes_of(atlas),
    )
    found = with_templates(found, templates, factor)
    return placed(found, axes if normalize == SHAPE else Axes(axes.origin * scale, axes.directions))


def _matched(source: Profile, templates: Templates) -> Picks:
    shapes = [(family, variant) for family, own in templates.items() for variant in range(len(own))]
    shares, (families, variants) = NO_SHARES, np.array(shapes, np.int64).reshape(-1, 2).T
    if shapes and (source.windows.status == OK).any():
        search = Search(source)
        shares = search.assign([search.model(k, NO_SHARES.starts, templates[k][variant]) for k, variant in shapes])
    starts, labels, gains = shares
    return Picks(starts, np.full(len(starts), COMPRESSIBLE), families[labels], variants[labels], gains)
