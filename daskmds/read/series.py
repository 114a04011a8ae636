"""`read_series`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations, tasks
from daskmds.errors import InputError
from daskmds.read import options
from daskmds.read.arrays import SOURCE, as_readings
from daskmds.read.columns import Time
from daskmds.read.extract import extract
from daskmds.read.files import Paths, expand
from daskmds.read.grid import to_grid
from daskmds.read.readings import Readings, blank_out, check_options, extended, from_work
from daskmds.read.tables import Column, no_rows, open_tables
from daskmds.store.objects import Location, existing
from daskmds.store.writer import load_work

_CHUNK = 2**20


def read_series(
    paths: Paths | pd.Series | xr.DataArray,
    column: Column | None = None,
    time: Time = None,
    every: durations.Duration | None = None,
    max_gap: durations.Duration | None = None,
    where: Mapping[str, object] | None = None,
    timezone: str | None = None,
    cumulative: bool | None = None,
    *,
    missing: float | Sequence[float] | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    carry: Column | Sequence[Column] | None = None,
    store: Location | None = None,
    revise: bool = False,
) -> xr.DataArray:
    """Read telemetry files into one series on a regular grid.

    Parameters
    ----------
    paths : path, glob, folder or URL, or a list of them
        Delimited text (compressed too), Parquet, xlsx, NetCDF, Zarr or .npy. A pandas Series or a
        DataArray is put on a grid in the same way.
    column, time : str or int, optional
        By name, or by position from 0; needed only if there are several candidates. `time` may be a date
        column and a clock column, or False to go by row order.
    every : duration, optional
        The grid's step; by default the clock's usual one. Readings within a step are averaged.
    max_gap : duration, optional
        The last reading is held across gaps up to this long. By default, only if the clock is irregular.
    where : dict, optional
        Picks one meter's rows from a long table, as in ``{"meter": "fridge"}``.
    timezone : str, optional
        The zone of stamps that have no offset. Times are returned in UTC.
    cumulative : bool, optional
        True reads a running total as its rise over each step. A series that only rises needs True or False.
    missing : float or list of float, optional
        Values that stand for no reading, such as -9999.
    time_format : str, optional
        ``"day first"``, ``"month first"`` or a strptime format, where dates are ambiguous.
    decimal : {".", ","}, optional
        The decimal mark, where numbers such as 1,234 are ambiguous.
    carry : str or list of str, optional
        Columns recorded in parallel, returned as coordinates for colouring the map.
    store : path or URL, optional
        Continue the series in this store: read as it was read, skip the files that it has, and return the
        whole. Nothing is written.
    revise : bool
        With `store`, let readings that contradict it replace its own.

    Returns
    -------
    xarray.DataArray
        Dask-backed, along ``time`` (``sample`` without a clock). Its attrs say what was done.

    Examples
    --------
    >>> import pandas as pd, daskmds as dm
    >>> times = pd.to_datetime(["2024-05-01 00:00:10", "2024-05-01 00:00:40", "2024-05-01 00:02:30"])
    >>> dm.read_series(pd.Series([70, 80, 2], times), every="1min", max_gap="5min").values
    array([75., 80.,  2.])
    """
    asked = options.checked(
        {"column": column, "time": time, "every": every, "max_gap": max_gap, "where": where, "timezone": timezone}
        | {"cumulative": cumulative, "missing": missing, "time_format": time_format, "decimal": decimal, "carry": carry}
    )
    objects = existing(store)
    work = load_work(objects, "series") if objects else None
    known = from_work(work) if work else None
    if isinstance(paths, pd.Series | xr.DataArray):
        readings = _from_array(paths, asked)
    else:
        readings = _from_files(paths, asked, known, revise)
    if known and readings is not known:
        readings = extended(known, readings, revise)
    if readings.times is None and (needless := {"every", "max_gap", "timezone"} & asked.keys()):
        raise InputError(f"{needless.pop()} needs a clock, but no time column was found. Name it as time.")
    if "cumulative" not in readings.asked and readings is not known:
        _refuse_running_total(readings)
    if asked.get("cumulative") and np.mean(readings.values[0, 1:] < readings.values[0, :-1]) > 0.25:
        raise InputError(f"{readings.names[0]!r} falls too often to be a running total. Leave cumulative out.")
    gridded = to_grid(readings)
    array = gridded.to_array()
    name = f"series-{tasks.unique()}"
    values = gridded.values.view()
    values.flags.writeable = False
    chunks = {(name, k): values[at : at + _CHUNK] for k, at in enumerate(range(0, array.size, _CHUNK))}
    array = array.copy(deep=False, data=da.Array(chunks, name, (tuple(map(len, chunks.values())),), dtype=float))
    array.encoding[SOURCE] = name, array.coords.to_dataset().coords, gridded.readings
    return array


def _from_array(series: pd.Series | xr.DataArray, asked: dict[str, Any]) -> Readings:
    if unusable := asked.keys() - {"every", "max_gap", "cumulative", "missing"}:
        raise InputError(f"{unusable.pop()} applies to files only. Leave it out for an array.")
    readings = as_readings(series.compute() if isinstance(series, xr.DataArray) else series)
    blank_out(readings.values, asked.get("missing", []))
    return replace(readings, asked=asked)


def _from_files(paths: Paths, asked: dict[str, Any], known: Readings | None, revise: bool) -> Readings:
    files = everything = expand(paths)
    if known and not revise:
        check_options(known, asked)
    if known:
        same_way = all(known.asked.get(name) == value for name, value in asked.items())
        asked = known.asked | asked
        if same_way and known.times is not None and not revise:
            files = [file for file in files if not file.version or known.files.get(file.name) != file.version]
    tables = open_tables(files, asked.get("decimal"))
    if not tables:
        if known:
            return known
        raise no_rows(everything)
    readings = extract(tables, asked, known)
    return replace(readings, files={file.name: file.version for file in files})


def _refuse_running_total(readings: Readings) -> None:
    values = readings.values[0]
    if np.count_nonzero(values[1:100_000] < values[:-1][:99_999]) > 2_000:  # the usual case, decided early
        return
    values = values[np.isfinite(values)]
    falls, rises = values[1:] < values[:-1], np.count_nonzero(values[1:] > values[:-1])
    resets_only = (values[1:][falls] < 0.5 * values[:-1][falls]).all() and falls.sum() <= 0.02 * rises
    if rises >= 10 and resets_only:
        raise InputError(
            f"{readings.names[0]!r} only rises, as a running total does. Set cumulative=True to analyse its rise "
            "over each step, or cumulative=False to take it as it is."
        )
