"""`project`: a map's families in other data."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError
from daskmds.history.source import as_series
from daskmds.profile.comparable import into_units
from daskmds.profile.options import present_in
from daskmds.profile.rules import SHAPE, normalization_of
from daskmds.profile.windows import MISSING, OK, Floats, describe, rescaled
from daskmds.salient.dataset import assemble
from daskmds.salient.families import LARGEST_CORE, NO_SHARES, Search, member_cost
from daskmds.salient.growth import by_shape
from daskmds.salient.mds import Axes, axes_of, placed
from daskmds.salient.picks import COMPRESSIBLE, Picks, Profile
from daskmds.store.objects import Location
from daskmds.store.results import attributes, current, fingerprint, open_result, publish
from daskmds.store.writer import Writer, writing
from daskmds.variables import dataset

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
    atlas = as_map(atlas)
    with writing(store) as writer:
        if writer and "profile" in attributes(writer):
            raise InputError(
                f"{writer.name} holds a profile or a map of its own. Name another store for the projection."
            )
        given = as_series(writer, series, revise, allow_jumps)
        result = _projected(given.array, atlas)
        given.history.commit(writer)
        if writer:
            numbers = (own.values for own in result.variables.values() if own.dtype != object)
            result.attrs["fingerprint"] = name = fingerprint(
                *(own.view(f"i{own.itemsize}") for own in numbers), result.attrs
            )
            if current(writer, "salient", name) is None:
                publish(writer, "salient", result)
        return result


def as_map(given: Any) -> xr.Dataset:
    atlas = dataset(given) if isinstance(given, xr.Dataset | xr.DataTree) else given
    if not isinstance(atlas, xr.Dataset | xr.DataArray | np.ndarray):
        atlas = open_result(given, "salient")
    if not (isinstance(atlas, xr.Dataset) and {"shape", "position", "family_size"} <= set(atlas)):
        raise InputError("There is no map to project onto. Pass the series first, then a result of salient_map.")
    if atlas["shape"].dims != ("subsequence", "lag") or atlas["role"].dtype.kind != "i":
        raise InputError("This map lost its types or an axis in filtering. Choose with isel and a list or mask.")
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
    patterns = np.unique(atlas["pattern"].values)
    members = atlas.isel(subsequence=np.isin(atlas["family"].values, patterns))
    floor = atlas.attrs["noise_floor"] * scale * factor
    picks, source = _matched(values, members, scale * factor, floor)
    inherited = {name: atlas.attrs[name] for name in _INHERITED if name in atlas.attrs} | {"projected": 1}
    lost = {"windows_lost": float(np.mean(source.windows.status == MISSING))}
    axes = axes_of(atlas)
    found = assemble(series.assign_attrs(inherited | lost), source, picks, factor, patterns)
    return placed(found, axes if normalize == SHAPE else Axes(axes.origin * scale, axes.directions))


def _examples(members: xr.Dataset, values: Floats, scale: float) -> Floats:
    """These picks in the series' units, each followed by a missing sample. A shape alone takes the series' size."""
    rows = members["shape"].values
    if normalization_of(members) == SHAPE:
        rows = rows * (np.nanmean(np.abs(values - np.nanmedian(values[:: 1 + len(values) // 10_000]))) or 1)
    else:
        rows = (rows * members["deviation"].values[:, None] + members["mean"].values[:, None]) * scale
    return np.pad(rows, ((0, 0), (0, 1)), constant_values=np.nan).ravel()


def _matched(values: Floats, members: xr.Dataset, scale: float, floor: float) -> tuple[Picks, Profile]:
    """The best picks of each shape are put before the series, and the shapes learnt from them as after an append."""
    m, family = int(members.attrs["window"]), members["family"].values
    variant = members["variant"].values if "variant" in members else 0 * family
    groups = by_shape(
        Picks(members["start"].values, members["role"].values, family, variant, members["bits_saved"].values)
    )
    best = [own[:LARGEST_CORE] for own in groups]
    examples = _examples(members.isel(subsequence=np.concatenate([family[:0], *best])), values, scale)
    first, unmatched = len(examples), np.empty(0, np.int64)
    windows = describe(np.append(examples, values), m, floor)
    windows.status[: first : m + 1] = OK
    source, shares = Profile(m, windows, np.empty(0), unmatched, normalization_of(members)), NO_SHARES
    if groups and (windows.status[first:] == OK).any():
        search, cost = Search(source, first), member_cost(members.attrs["valid_windows"])
        starts = np.split(np.arange(0, first, m + 1), np.cumsum([len(own) for own in best[:-1]]))
        shares = search.assign([search.recalled(0, at, len(own), cost) for at, own in zip(starts, groups, strict=True)])
    order = np.argsort(-shares.gains, kind="stable")
    like = np.array([own[0] for own in groups], np.int64)[shares.labels]
    picks = Picks(shares.starts - first, np.full(len(like), COMPRESSIBLE), family[like], variant[like], shares.gains)
    return picks.take(order), source._replace(windows=windows.between(first, len(windows.norm)))
