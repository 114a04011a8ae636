"""`search`, and the Dataset that it returns."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError, whole_number
from daskmds.history.source import as_series
from daskmds.profile.comparable import comparable
from daskmds.profile.nearest import nearest_windows
from daskmds.profile.options import LEAST_WINDOW
from daskmds.profile.rules import SHAPE, Rules, normalization
from daskmds.profile.windows import FLAT, MISSING, rescaled
from daskmds.variables import facts_of, variable


def search(
    series: Any, query: Any, count: int = 10, normalize: bool | str = True, *, allow_jumps: bool = False
) -> xr.Dataset:
    """Find where else an example occurs, exactly.

    Parameters
    ----------
    series : array-like
        As for `matrix_profile`.
    query : array-like
        The samples of one example, on the series' step. If it was cut from the series, the first distance is 0.
    count : int
        The most matches to return.
    normalize : {True, "mean", False}
        Compare shape alone; shape and size; or the values themselves.
    allow_jumps : bool
        Take stamps that lie years from the others.

    Returns
    -------
    xarray.Dataset
        ``start``, ``time`` and ``distance`` along ``match``: best first, and none overlapping another by half.

    Examples
    --------
    >>> import numpy as np, daskmds as dm
    >>> series = np.random.default_rng(0).normal(size=1000)
    >>> series[700:750] = 3 * series[100:150] + 5
    >>> dm.search(series[300:], series[100:150], count=1)["start"].values
    array([400])
    """
    count, how = whole_number("count", count, 1), normalization(normalize)
    array = as_series(None, series, False, allow_jumps).array
    example = comparable("query", query, array, how)
    if not LEAST_WINDOW <= len(example) <= array.size:
        raise InputError(
            f"The query has {len(example):,} samples. It needs at least {LEAST_WINDOW}, and at most the series' "
            f"{array.size:,}."
        )
    rules, (samples, factor) = Rules(len(example), 0, 0.0, how), rescaled(array.values)
    described = rules.describe(rescaled(example)[0] if how == SHAPE else example * factor)
    if described.status[0] == MISSING:
        raise InputError("The query holds a missing sample. Take another example, or fill it with max_gap.")
    if described.status[0] == FLAT:
        raise InputError("The query is constant, so it has no shape. Take another example, or set normalize to False.")
    starts, distances = nearest_windows(np.require(samples, np.float64, ["C", "W"]), described, rules, count)
    units = array.attrs.get("units", "unknown")
    distance = (distances, "z-normalised distance from the query", "1")
    if how != SHAPE:
        distance = distances / factor, "distance from the query", units
    return xr.Dataset(
        {
            "start": variable("match", starts, "index of the first sample"),
            "time": variable("match", array[array.dims[0]].values[starts], "time of the first sample"),
            "distance": variable("match", *distance),
        },
        attrs={"window": rules.window, "normalize": rules.attrs()["normalize"]} | facts_of(array),
    )
