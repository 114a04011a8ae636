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
from daskmds.read.files import File, Paths, expand
from daskmds.read.tables import Column
from daskmds.read.time_columns import Time
from daskmds.store.objects import Location, existing
from daskmds.store.writer import writing

_CHUNK = 2**20


def read_series(
    paths: Paths | pd.Series | xr.DataArray,
    column: Column | Sequence[Column] | None = None,
    time: Time = None,
    every: durations.Duration | None = None,
    max_gap: durations.Duration | None = None,
    where: Mapping[str, object] | None = None,
    timezone: str | None = None,
    cumulative: bool | None = None,
    *,
    how: str | None = None,
    duplicates: str | None = None,
    missing: float | Sequence[float] | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    carry: Column | Sequence[Column] | None = None,
    name: str | None = None,
    units: str | None = None,
    form: str | None = None,
    sheet: Column | Sequence[Column] | None = None,
    header: int | None = None,
    total_row: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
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
        Delimited text (compressed too), Parquet, xlsx, JSON, NetCDF, Zarr or .npy. A pandas Series or a
        DataArray is put on a grid in the same way.
    column, time : str or int, or a list of them, optional
        By name, or by position from 0; needed only if there are several candidates. Several columns are added up.
        `time` may be a date and a clock or an hour, the columns from year to second, or False to go by row order.
    every : duration, optional
        The grid's step; by default the clock's usual one. Days and months (``"1MS"``) are the local calendar's.
    max_gap : duration, optional
        The last reading is held across gaps up to this long. By default, only if the clock is irregular.
    where : dict, optional
        Picks one meter's rows from a long table, as in ``{"meter": "fridge"}``. The rows of a list of values are
        added up where they share a stamp.
    timezone : str, optional
        The zone of stamps that have no offset. Times are returned in UTC.
    cumulative : bool, optional
        True reads a running total as its rise over each step. A series that only rises needs True or False.
    how : {"mean", "sum"}, optional
        How the readings within a step become one. Energy per interval needs ``"sum"``.
    duplicates : {"mean", "first", "last"}, optional
        Which of several readings on one stamp counts, where they are many or far apart.
    missing : float or list of float, optional
        Values that stand for no reading, such as -9999.
    time_format : str, optional
        ``"day first"``, ``"month first"``, ``"year first"`` or a strptime format; for counts their unit, from
        ``"ns"`` to ``"h"``, or ``"spreadsheet"``.
    decimal : {".", ","}, optional
        The decimal mark, where numbers such as 1,234 are ambiguous.
    carry : str or list of str, optional
        Columns recorded in parallel, returned as coordinates for colouring the map. Words stay words.
    name, units : str, optional
        Of the series, in place of the header's. Cells with a unit of their own are converted to `units`.
    form : {"days"}, optional
        Each row holds a day, where the columns' names do not show it.
    sheet : str or int, or a list of them, optional
        Of a workbook, by name or by position from 0; or the list of records in a JSON file.
    header : int or False, optional
        The header's row, from 0 and counting empty rows; False if there is none.
    total_row : bool, optional
        Whether a first or last row that holds the sum of the others is a total, and is left out.
    encoding, separator, quote : str, optional
        Of delimited text, in place of what is found.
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
    array([74., 80., 41.])
    """
    asked = options.checked(
        {"column": column, "time": time, "every": every, "max_gap": max_gap, "where": where, "timezone": timezone}
        | {"cumulative": cumulative, "missing": missing, "time_format": time_format, "decimal": decimal, "carry": carry}
        | {"overlap": overlap, "how": how, "duplicates": duplicates, "name": name, "units": units, "form": form}
        | {"sheet": sheet, "header": header, "total_row": total_row, "encoding": encoding, "separator": separator}
        | {"quote": quote}
    )
    flags = {"revise": revise, "allow_jumps": allow_jumps, "skip_broken": skip_broken}
    files = None if isinstance(paths, pd.Series | xr.DataArray) else expand(paths)
    has_names = files is not None and all(map(_opens_by_name, files))
    with writing(None if has_names else store) as writer:
        if files is not None:
            (history, array, _), contents = from_files(writer or existing(store), files, asked, **flags)
        else:
            if unusable := asked.keys() - {*MERGING, "units"}:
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
    key, values = f"series-{tasks.unique()}", array.values.view()
    values.flags.writeable = False
    # Views, where `from_array` would copy.
    chunks = {(key, k): values[at : at + _CHUNK] for k, at in enumerate(range(0, array.size, _CHUNK))}
    return array.copy(deep=False, data=da.Array(chunks, key, (tuple(map(len, chunks.values())),), dtype=float))


def _opens_by_name(file: File) -> bool:
    name = file.name.removesuffix(f"/{file.member.name}") if file.member else file.name
    return storage.is_local(name) or storage.filesystem(name) == (file.fs, file.path)
