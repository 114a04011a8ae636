"""`read_series`, and the series that a history's files make together."""

import json
import warnings
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations, storage, tasks
from daskmds.errors import InputError, listing
from daskmds.history.held import History
from daskmds.history.intake import Intake, in_order
from daskmds.history.manifest import span
from daskmds.history.options import MERGING
from daskmds.history.overlaps import Keys
from daskmds.read import options
from daskmds.read.arrays import array_content
from daskmds.read.columns import Time
from daskmds.read.contents import Content, Facts
from daskmds.read.extract import extract
from daskmds.read.files import File, Paths, expand
from daskmds.read.grid import refuse_running_total, to_grid
from daskmds.read.readings import Readings, blank_out, joined, tidy
from daskmds.read.tables import Column, open_tables
from daskmds.read.zones import NO_ZONE
from daskmds.store.objects import Location, Objects, existing
from daskmds.store.writer import writing

_CHUNK = 2**20


class Series(NamedTuple):
    """A history with a run's input taken in, not yet committed; and all of it on a grid."""

    history: History
    array: xr.DataArray
    has_holes: bool = True  # whether missing samples may come of how it was read, and not only of NaN that was given


def _readings(history: History) -> Readings:
    pieces: list[Any] = []
    for part, counts in history.merged():
        rows = history.parts.load(part.name)
        pieces.append(rows if counts is None else rows.take(counts))
    times = None if pieces[0].times is None else joined([rows.times for rows in pieces])
    return Readings(times, joined([rows.values for rows in pieces]))


def _gridded(history: History, check_total: bool) -> xr.DataArray:
    """A pure function of the files held and the options."""
    manifest, entries, readings = history.manifest, history.manifest.held(), _readings(history)
    asked, name = manifest.options, entries[0].about["names"][0]
    units = [next(filter(None, each), None) for each in zip(*(entry.about["units"] for entry in entries), strict=True)]
    blank_out(readings.values, asked.get("missing", []))
    if not np.isfinite(readings.values[0]).any() and entries[0].origin == "file":
        raise InputError(f"Column {name!r} of {entries[0].name} has no numeric readings: all are missing or text.")
    if asked.get("cumulative") and any(entry.about.get("gridded") for entry in entries):
        raise InputError("The store holds a running total, which a changed result of read_series cannot continue.")

    def advice(time: int) -> str:
        names = [entry.name for entry in entries if (ends := span(entry.parts)) and ends[0] <= time <= ends[1]]
        mend = ", or drop a stored file with `daskmds forget`" if history.store and names[1:] else ""
        return f"They are in {listing(names, 3)}. Read one meter at a time, choose its rows with where{mend}."

    averaged, rows = 0, sum(entry.rows for entry in entries)
    if readings.times is not None:
        readings = tidy(readings.times, readings.values, manifest.zone() == NO_ZONE, advice)
        times: Any = readings.times
        averaged = int(np.count_nonzero(times[1:] == times[:-1]))
    elif needless := {"every", "max_gap", "timezone"} & asked.keys():
        raise InputError(f"{needless.pop()} needs a clock, but no time column was found. Name it as time.")
    if check_total:
        refuse_running_total(readings.values[0], name, asked.get("cumulative"))
    array = to_grid(readings, {"names": entries[0].about["names"], "units": units, "zone": manifest.zone()}, asked)
    array.attrs |= {"rows_read": rows, "rows_repeated": rows - readings.rows, "rows_averaged": averaged}
    if "step" in array.attrs:
        manifest.found |= {"every": array.attrs["step"], "max_gap": array.attrs["max_gap"]}
    return array


def _extracted(intake: Intake, files: list[File], order: list[str]) -> list[Content]:
    manifest, wanted = intake.manifest, intake.to_read(files, order)
    names, reading = in_order(manifest.files, order), {file.name for file in wanted}
    stored = {name: span(entry.parts) for name, entry in manifest.files.items() if name not in reading}
    ends = {name: found[1] for name, last in zip(names[1:], names, strict=False) if (found := stored.get(last))}
    tables = open_tables(wanted, intake.broken, manifest.options.get("decimal"))
    return extract(tables, manifest.options, manifest.found, ends, intake.broken)


def _first_row(content: Content) -> int | None:
    return next((int(rows.take(slice(1)).hashes()[0]) for rows in content.pieces), None)


def from_files(store: Objects | None, files: list[File], asked: Facts, **flags: bool) -> tuple[Series, Facts]:
    """Also return the version and the first row of each file that was read."""
    intake = Intake(History(store, "series"), asked, **flags)
    contents = _extracted(intake, files, [file.name for file in files])
    intake.take(contents)
    read: Facts = dict.fromkeys(intake.broken, (None, None)) | {c.name: (c.version, _first_row(c)) for c in contents}
    return Series(intake.history, _gridded(intake.history, bool(contents))), read


def _checksum(array: xr.DataArray) -> int:
    crc = 0
    for values in (array.values, *(coord.values for coord in array.coords.values() if coord.ndim)):
        crc = zlib.crc32(np.ascontiguousarray(values).view(np.uint8).data, crc) if values.dtype.kind in "fiM" else ~crc
    return crc


def _from_source(store: Objects, source: Facts, revise: bool, allow_gaps: bool) -> Series | None:
    """Take in the files that a series was read from, unless they are gone or have done more than grow."""
    history, read = History(store, "series"), source["read"]
    if source["history"] not in ("", history.manifest.identity):
        return None
    try:
        files = expand(list(read))
    except InputError:
        return None
    intake = Intake(history, source["options"], revise, allow_gaps or source["allow_gaps"], source["skip_broken"])
    contents = _extracted(intake, files, source["files"])
    if any(read[c.name][0] not in (None, c.version) and read[c.name][1] != _first_row(c) for c in contents):
        return None
    intake.take(contents)
    return Series(history, _gridded(history, check_total=False))


def _unknown_samples(history: History, content: Content) -> Content:
    """Of a series on a grid, the samples that the history's own grid lacks."""
    known = Keys.of(array_content(_gridded(history, check_total=False)).pieces)
    if known.times is None:
        is_known = np.array_equal(known.hashes, Keys.of(content.pieces).hashes)
        return content._replace(pieces=[]) if is_known else content
    fresh: list[Any] = [(rows, np.flatnonzero(~np.isin(rows.hashes(), known.hashes))) for rows in content.pieces]
    return content._replace(pieces=[replace(rows.take(own), unended=rows.unended) for rows, own in fresh])


def as_series(store: Objects | None, given: Any, revise: bool, allow_gaps: bool) -> Series:
    """What an analysis was given, after all that its store holds."""
    if isinstance(given, Series):
        return given
    source: Facts = {}
    if isinstance(given, xr.DataArray):
        given = given.compute()
        with suppress(ValueError, TypeError, KeyError):  # other tools have an attribute of this name too
            source = json.loads(given.attrs["source"])["daskmds"]
    if source and source["crc32"] == _checksum(given):
        found = _from_source(store, source, revise, allow_gaps) if store and source["files"] else None
        labels = {"long_name": str(given.name)} | ({"units": given.attrs["units"]} if "units" in given.attrs else {})
        if found or not store:
            array = found.array if found else given.drop_attrs(deep=False).assign_attrs(_own_attrs(given))
            return Series(found.history if found else History(None, "series"), array.assign_attrs(labels))
    content, history = array_content(given), History(store, "series")
    if source:  # its last step may be filling
        pieces: list[Any] = list(content.pieces)
        pieces[-1] = replace(pieces[-1], unended=pieces[-1].times is not None)
        content = content._replace(pieces=pieces, about=content.about | {"gridded": True})
        content = _unknown_samples(history, content) if history.manifest.held() else content
    Intake(history, {}, revise, allow_gaps or bool(source), skip_broken=False).take([content])
    array = _gridded(history, check_total=False)
    has_files = any(entry.origin != "memory" for entry in history.manifest.held())
    return Series(history, array, bool(source) or has_files or array.size != array.attrs["rows_read"])


def _own_attrs(array: xr.DataArray) -> Facts:
    """The reader's, without the user's, which a result need not be able to store."""
    prefixes = "rows_", "samples_", "step", "max_gap", "timezone", "first_time", "last_time"
    return {name: value for name, value in array.attrs.items() if name.startswith(prefixes)}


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
    allow_gaps: bool = False,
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
    allow_gaps : bool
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
    flags = {"revise": revise, "allow_gaps": allow_gaps, "skip_broken": skip_broken}
    files = None if isinstance(paths, pd.Series | xr.DataArray) else expand(paths)
    has_names = files is not None and all(map(_opens_by_name, files))
    with writing(None if has_names else store) as writer:
        if files is not None:
            (history, array, _), read = from_files(writer or existing(store), files, asked, **flags)
        else:
            if unusable := asked.keys() - set(MERGING):
                raise InputError(f"{unusable.pop()} applies to files only. Leave it out for an array.")
            history, read = History(writer, "series"), {}
            Intake(history, asked, **flags).take([array_content(paths)])
            array = _gridded(history, check_total=True)
        history.commit(writer)
    for fault in history.manifest.set_aside.values():
        warnings.warn(f"Set aside: {fault}", stacklevel=2)
    source: Facts = {"files": [file.name for file in files or () if has_names], "read": read if has_names else {}}
    source |= {"options": asked, "history": history.manifest.identity, "crc32": _checksum(array)} | flags
    array.attrs["source"] = json.dumps({"daskmds": source})
    name, values = f"series-{tasks.unique()}", array.values.view()
    values.flags.writeable = False
    # Views, where `from_array` would copy.
    chunks = {(name, k): values[at : at + _CHUNK] for k, at in enumerate(range(0, array.size, _CHUNK))}
    return array.copy(deep=False, data=da.Array(chunks, name, (tuple(map(len, chunks.values())),), dtype=float))


def _opens_by_name(file: File) -> bool:
    return storage.is_local(file.name) or (
        "::" not in file.name and storage.filesystem(file.name) == (file.fs, file.path)
    )
