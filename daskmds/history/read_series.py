"""`read_series`."""

import warnings
from collections.abc import Mapping, Sequence

import dask.array as da
import pandas as pd
import xarray as xr

from daskmds import durations, storage, tasks
from daskmds.errors import InputError
from daskmds.history.held import History
from daskmds.history.intake import Intake
from daskmds.history.options import MERGING
from daskmds.history.series import Series, from_files, gridded
from daskmds.history.source import described
from daskmds.read import options
from daskmds.read.arrays import array_content
from daskmds.read.columns import Time
from daskmds.read.files import File, Paths, expand
from daskmds.read.tables import Column
from daskmds.store.objects import Location, existing
from daskmds.store.writer import writing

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
    overlap: str | None = None,
    skip_broken: bool = False,
    allow_jumps: bool = False,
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
        Continue this store's series: read as it was read, skip the files that it has, and return the whole. Files
        enter the store with the analysis, through ``attrs["source"]``. What that cannot name, an array or a URL
        with a secret, enters at once.
    revise : bool
        With `store`, let new versions of files change stored rows, and options differ from the store's.
    overlap : {"repeat", "add"}, optional
        How rows count where files without a clock overlap, and that cannot be told.
    skip_broken : bool
        Set aside a file that cannot be read, with a warning, in place of refusing it.
    allow_jumps : bool
        Take stamps that lie years from the others.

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
        | {"overlap": overlap}
    )
    flags = {"revise": revise, "allow_jumps": allow_jumps, "skip_broken": skip_broken}
    files = None if isinstance(paths, pd.Series | xr.DataArray) else expand(paths)
    has_names = files is not None and all(map(_opens_by_name, files))
    with writing(None if has_names else store) as writer:
        if files is not None:
            (history, array, _), contents = from_files(writer or existing(store), files, asked, **flags)
        else:
            if unusable := asked.keys() - set(MERGING):
                raise InputError(f"{unusable.pop()} applies to files only. Leave it out for an array.")
            history, contents = History(writer, "series"), []
            content = array_content(paths)
            Intake(history, asked, **flags).take([content._replace(kind=content.kind | {"its values": "readings"})])
            array = gridded(history, check_total=True)
        history.commit(writer)
    for fault in history.manifest.set_aside.values():
        warnings.warn(f"Set aside: {fault}", stacklevel=2)
    names = [file.name for file in files or ()] if has_names else None
    array.attrs["source"] = described(Series(history, array), names, contents, asked, flags)
    name, values = f"series-{tasks.unique()}", array.values.view()
    values.flags.writeable = False
    # Views, where `from_array` would copy.
    chunks = {(name, k): values[at : at + _CHUNK] for k, at in enumerate(range(0, array.size, _CHUNK))}
    return array.copy(deep=False, data=da.Array(chunks, name, (tuple(map(len, chunks.values())),), dtype=float))


def _opens_by_name(file: File) -> bool:
    return storage.is_local(file.name) or storage.filesystem(file.name) == (file.fs, file.path)
