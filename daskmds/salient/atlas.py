"""`salient_map`: profile, selection and map in one call, kept in one store."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
import xarray as xr

from daskmds.durations import Length
from daskmds.errors import InputError, whole_number
from daskmds.history.held import History
from daskmds.history.series import Series
from daskmds.history.source import as_series
from daskmds.profile.dataset import matrix_profile
from daskmds.profile.options import is_auto, prepare
from daskmds.salient import auto_window, ledger
from daskmds.salient.mds import embed, steadied
from daskmds.salient.selection import checked_options, selected
from daskmds.store.objects import Location
from daskmds.store.results import announce, attributes, current, fingerprint, publish, withdraw
from daskmds.store.writer import Writer, writing

Mapper = Callable[[xr.Dataset, ledger.Ledger | None], xr.Dataset]
_WITHOUT_GAPS = 64  # samples: most windows of this length must be whole


def salient_map(
    series: Any,
    window: Length | None = None,
    store: Location | None = None,
    *,
    method: str = "families",
    bits: int = 5,
    candidates: int = 10,
    discords: int = 0,
    components: int = 2,
    afresh: bool = False,
    **profile_options: Any,
) -> xr.Dataset:
    """Map the recurring patterns of a series: `matrix_profile`, then `select_salient`, then `embed`.

    It takes the options of all three, but for `against`. Without a `window`, or with ``"auto"``, it takes the store's,
    or else chooses the length that saves most bits. With `store`, the profile and the map are both kept, and
    the map lasts: after an append, the earlier picks keep their places and their families' numbers. With `afresh`, it
    is made anew from all the history.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> atlas = dm.salient_map(daskmds.simulate.fridge_year(days=20), window="6h")
    >>> atlas["position"].dims
    ('subsequence', 'component')
    """
    options = checked_options(method, bits, candidates, discords)  # before hours are spent on the profile
    components = whole_number("components", components, 1, 1000)
    if profile_options.get("against") is not None:
        raise InputError("A map is of one series, so it takes no against. That is an option of matrix_profile.")
    with writing(store) as writer:
        if writer and attributes(writer).get("salient", {}).get("projected"):
            raise InputError(f"{writer.name} holds a projection. Name another store for a map of its own.")
        series = as_series(
            writer, series, profile_options.get("revise", False), profile_options.get("allow_jumps", False)
        )
        choice = auto_window.choose(series, window, **profile_options) if is_auto(window) else None
        curve = choice.curve if choice else None

        def mapped(profile: xr.Dataset, earlier: ledger.Ledger | None) -> xr.Dataset:
            salient = selected(profile, options, writer if profile.attrs.get("fingerprint") else None, earlier)
            return auto_window.with_curve(embed(salient, components), curve)

        if choice and not choice.window:
            if options["discords"]:
                raise InputError("No shape recurs at any length, so no window was chosen. For discords, give a window.")
            return _without_pattern(series, writer, mapped, profile_options)
        profile = matrix_profile(series, choice.window if choice else window, writer, **profile_options)
        if writer is None:
            return mapped(profile, None)
        if choice:
            auto_window.keep(writer, choice)
        name = fingerprint(profile.attrs["fingerprint"], options, components, bool(curve))
        return _stored(writer, name, profile, mapped, afresh, method)


def _without_pattern(
    series: Series, writer: Writer | None, mapped: Mapper, profile_options: dict[str, Any]
) -> xr.Dataset:
    """An empty map with a window of 0. A store takes in the series, and a later run chooses again."""
    checks = {name: value for name, value in profile_options.items() if name in signature(prepare).parameters}
    prepare(series, _WITHOUT_GAPS, **checks)  # gaps are no proof that nothing recurs
    flat = Series(History(None, "series"), xr.zeros_like(series.array[:_WITHOUT_GAPS]))
    options: dict[str, Any] = profile_options | {"exclusion": 0}
    profile = matrix_profile(flat, _WITHOUT_GAPS // 2, **options)  # whose map is empty
    atlas = mapped(profile, None).isel(lag=slice(0)).assign_attrs(window=0, samples=series.array.size)
    if writer:
        series.history.manifest.settings = {}
        series.history.commit(writer)
        withdraw(writer, "profile", remove=True)
        publish(writer, "salient", atlas)
    return atlas


def _stored(writer: Writer, name: str, profile: xr.Dataset, mapped: Mapper, afresh: bool, method: str) -> xr.Dataset:
    if not afresh and (atlas := current(writer, "salient", name)) is not None:
        ledger.write(writer, atlas, profile)  # in case it was lost
        return atlas
    earlier = None if afresh else ledger.read(writer, method, name, profile)
    announce(writer, "salient")
    atlas = mapped(profile, earlier).assign_attrs(fingerprint=name, profile_fingerprint=profile.attrs["fingerprint"])
    if earlier and atlas.attrs.get("picks_kept", True):
        atlas = steadied(atlas, earlier.axes, atlas["time"].values.view(np.int64) <= earlier.last)
    ledger.write(writer, atlas, profile)  # first, so that no number is shown that it does not keep
    publish(writer, "salient", atlas)
    return atlas
