"""`matrix_profile`, and the Dataset that it returns."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.durations import Length
from daskmds.history.source import as_series
from daskmds.profile.job import Job, complete, nearest
from daskmds.profile.options import prepare
from daskmds.profile.rules import SHAPE
from daskmds.profile.windows import MISSING, NO_NEIGHBOR, OK, PAST_THE_END, STATUS_MEANINGS
from daskmds.store.objects import Location
from daskmds.store.results import announce, attributes, current, fingerprint, publish, withdraw
from daskmds.store.writer import Writer, writing
from daskmds.variables import flags, hashable, variable


def matrix_profile(
    series: Any,
    window: Length | None = None,
    store: Location | Writer | None = None,
    exclusion: Length | None = None,
    noise_floor: float = 0,
    *,
    normalize: bool | str = True,
    against: Any = None,
    past_only: bool = False,
    approximate: bool = False,
    device: str = "cpu",
    revise: bool = False,
    allow_gaps: bool = False,
    allow_jumps: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """Find each window's nearest neighbour by Euclidean distance, exactly.

    Parameters
    ----------
    series : array-like
        What `read_series` returns, a 1-D NumPy, Dask or xarray array, or a pandas or Dask Series.
    window : int or duration
        A count of samples, or a duration such as ``"8h"``. Without it, the error suggests some.
    store : path or URL, optional
        A Zarr store for the result. A later call on it resumes, or appends newer data.
    exclusion : int or duration, optional
        A neighbour starts more than this far away. By default a quarter of the window, rounded up.
    noise_floor : float
        A window whose range is at most this, in the data's units, is flat and takes no part.
    normalize : {True, "mean", False}
        What is compared: shape alone, by z-normalising; shape and size, whatever the base load; or the values
        themselves. With the last two, constant windows take part.
    against : array-like, optional
        Another series, on the same step. Neighbours are then its windows, and nothing is excluded. On a store, give all
        of it each time; it may grow.
    past_only : bool
        Neighbours are earlier windows: the left profile.
    approximate : bool
        For a first look: search a coarser series, then refine. Distances are true, but neighbours may not be the
        nearest. A later exact call on the same store starts from them.
    device : {"cpu", "cuda"}
        Where the pairs are searched. "cuda" needs an NVIDIA GPU and the `cuda` extra; on a cluster, a GPU for each
        worker. The result is the same, and a store may change between them.
    revise : bool
        Let the input change stored readings, and the options differ from the store's.
    allow_gaps : bool
        Go on even if gaps in the readings void most windows.
    allow_jumps : bool
        Take stamps that lie years from the others.
    progress : bool, optional
        Show progress on stderr. By default only on a terminal or in a notebook.

    Returns
    -------
    xarray.Dataset
        ``value``, ``distance``, ``neighbor`` and ``status``, each window labelled by its start.

    Examples
    --------
    >>> import numpy as np, daskmds as dm
    >>> series = np.random.default_rng(0).normal(size=1000)
    >>> series[700:750] = 3 * series[100:150] + 5
    >>> int(dm.matrix_profile(series, 50)["neighbor"][100])
    700
    """
    with writing(store) as writer:
        given = as_series(writer, series, revise, allow_jumps)
        comparing: dict[str, Any] = {"normalize": normalize, "against": against, "past_only": past_only}
        job = prepare(given, window, exclusion, noise_floor, revise, allow_gaps, device, **comparing)
        if writer and given.history.revised and "salient" in attributes(writer):
            withdraw(writer, "salient", remove=True)
        given.history.commit(writer)
        if writer:
            announce(writer, "profile")
        complete(job, writer, progress, approximate)
        array = given.array.assign_attrs(approximate=int(job.search.todo.any()))
        carried = [hashable(coord.values) for name, coord in array.coords.items() if name not in array.dims]
        name = fingerprint(job.values, *carried, list(array.coords), job.rules, array.attrs) if writer else ""
        profile = current(writer, "profile", name)
        if profile is None:
            profile = _assemble(job, array)
            if writer:
                profile.attrs["fingerprint"] = name
                publish(writer, "profile", profile)
        return profile


def _assemble(job: Job, array: xr.DataArray) -> xr.Dataset:
    m, dim = job.rules.window, array.dims[0]
    (distance, neighbor), status = nearest(job), job.scaled.status[job.rules.boundary :]
    status = np.where((status == OK) & (neighbor < 0), np.int8(NO_NEIGHBOR), status)

    def padded(values: Any, fill: float) -> Any:
        return np.pad(values, (0, m - 1), constant_values=fill)

    about = dict(array.attrs)
    name, units = about.pop("long_name"), about.pop("units", "unknown")
    title, distance_units = "z-normalised distance to the nearest window", "1"
    if job.rules.normalize != SHAPE:
        title, distance_units = "distance to the nearest window", units
    return xr.Dataset(
        {
            "value": variable(dim, array.values, name, units),
            "distance": variable(dim, padded(distance, np.nan), title, distance_units),
            "neighbor": variable(dim, padded(neighbor, -1), "start of the nearest window, or -1"),
            "status": flags(dim, padded(status, PAST_THE_END), "status of the window", STATUS_MEANINGS),
        },
        coords=array.coords,
        attrs={**job.rules.attrs(), **about, "windows_lost": float(np.mean(status == MISSING))},
    )
