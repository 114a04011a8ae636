"""`salient_map`: profile, selection and map in one call, kept in one store."""

from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr

from daskmds.durations import Length
from daskmds.errors import whole_number
from daskmds.profile.dataset import matrix_profile
from daskmds.salient.mds import aligned, embed
from daskmds.salient.selection import checked_options, select_salient
from daskmds.store.objects import Location
from daskmds.store.parquet import cache_key, cached, encode
from daskmds.store.results import announce, current, fingerprint, publish
from daskmds.store.writer import writing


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
    **profile_options: Any,
) -> xr.Dataset:
    """Map the recurring patterns of a series: `matrix_profile`, then `select_salient`, then `embed`.

    It takes the options of all three. With `store`, the profile and the map are both kept, and after an
    append the new map is turned to lie as the old one did.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> atlas = dm.salient_map(daskmds.simulate.fridge_year(days=20), window="6h")
    >>> atlas["position"].dims
    ('subsequence', 'component')
    """
    options = checked_options(method, bits, candidates, discords)  # before hours are spent on the profile
    components = whole_number("components", components, 1, 1000)
    with writing(store) as writer:
        profile = matrix_profile(series, window, writer, **profile_options)
        if writer is None:
            return embed(select_salient(profile, **options), components)
        name = fingerprint(profile.attrs["fingerprint"], options, components)
        atlas, last = current(writer, "salient", name), cached(writer, "map")
        if atlas is None:
            announce(writer, "salient")
            atlas = embed(select_salient(profile, **options), components)
            atlas.attrs |= {"fingerprint": name, "profile_fingerprint": profile.attrs["fingerprint"]}
            if last and last[1]["window"] == atlas.attrs["window"]:
                starts, *axes = (column.to_numpy() for column in last[0].columns)
                atlas = aligned(atlas, starts, np.column_stack(axes))
            publish(writer, "salient", atlas)
        if not last or last[1]["name"] != name:
            places = {"start": atlas["start"].values} | {
                f"axis {k}": v for k, v in enumerate(atlas["position"].values.T)
            }
            writer.put(cache_key("map"), encode(pa.table(places), {"name": name, "window": atlas.attrs["window"]}))
        return atlas
