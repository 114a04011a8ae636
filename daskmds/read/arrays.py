"""Readings from arrays that are already in memory or in Dask."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds.errors import InputError
from daskmds.read import words
from daskmds.read.cells import look
from daskmds.read.contents import Content
from daskmds.read.files import is_paths
from daskmds.read.numbers import Floats, to_numbers
from daskmds.read.readings import Readings
from daskmds.read.tables import cells_of
from daskmds.read.zones import NO_ZONE, name_of
from daskmds.variables import variable_name


def _floats(data: Any) -> Floats:
    if isinstance(data, pd.Series) and pd.api.types.is_numeric_dtype(data) and data.dtype.kind != "c":
        return data.to_numpy(np.float64, na_value=np.nan)
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise InputError("The series must be 1-D, but its rows differ in length. Pass one column of numbers.") from None
    if array.ndim != 1:
        raise InputError(f"The series must be 1-D, but has shape {array.shape}. Pass one column of it.")
    if array.dtype.kind == "O" and pd.api.types.infer_dtype(array) in ("integer", "floating", "mixed-integer-float"):
        return pd.to_numeric(pd.Series(array)).to_numpy(np.float64, na_value=np.nan)
    if array.dtype.kind not in "biuf":
        raise InputError(f"The series must be numeric and real, not of type {array.dtype}. Convert it to numbers.")
    return np.ma.filled(array.astype(np.float64, copy=False), np.nan)


def _coded(coord: xr.DataArray, spelt: words.Words) -> Floats:
    numbers, own = words.encode(cells_of(coord.values), str(coord.name), to_numbers, has_units=False)
    spelt |= own
    return numbers.values


def _as_clock(index: Any) -> Any:
    """Times in any other type become a DatetimeIndex: taken as mere labels, they would hide the gaps."""
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index is None or isinstance(index, pd.DatetimeIndex) or look(str(index[0])) not in ("stamp", "date"):
        return index
    try:
        return pd.DatetimeIndex(pd.to_datetime(index.astype(object), format="ISO8601"))
    except ValueError:
        raise InputError(f"The series' index holds times such as {index[0]!r}. Convert it with to_datetime.") from None


def array_content(series: Any) -> Content:
    if is_paths(series) and not (isinstance(series, list | tuple) and len(series) > 3):
        raise InputError("The series must be numeric, not text. To read files, pass read_series(path).")
    if isinstance(series, xr.Dataset) or (hasattr(type(series), "columns") and getattr(series, "ndim", 2) == 2):
        raise InputError("The series must be 1-D, not a table. Pass one column of it.")
    if hasattr(series, "npartitions") and hasattr(series, "index"):
        series = series.compute()
    values = [_floats(series.data if isinstance(series, xr.DataArray) else series)]
    labelled = isinstance(series, xr.DataArray | pd.Series)
    names = [str(series.name) if labelled and series.name is not None else "value"]
    units, zone = [series.attrs.get("units") if labelled else None], NO_ZONE
    spelt: words.Words = {}
    index = series.index if isinstance(series, pd.Series) else None
    if isinstance(series, xr.DataArray):
        zone = str(series.attrs.get("timezone", NO_ZONE))
        along = {name: coord for name, coord in series.coords.items() if coord.ndim}
        clocks = [name for name, coord in along.items() if coord.dtype.kind in "Mm"]
        index = along[series.dims[0] if series.dims[0] in clocks else clocks[0]].to_index() if clocks else None
        for name, coord in along.items():
            is_worded = coord.dtype.kind == "O" and "source" in series.attrs  # as the reader carried it
            if name not in series.dims and (coord.dtype.kind in "biuf" or is_worded):
                values.append(_coded(coord, spelt) if is_worded else _floats(coord.data))
                label = str(coord.attrs.get("long_name", name))
                names.append(label if variable_name(label) == name else str(name))
                units.append(coord.attrs.get("units"))
    if not len(values[0]):
        raise InputError("The series is too short: it is empty. Give more data.")
    units = [None if unit is None else str(unit) for unit in units]
    table = np.stack(values)
    table[np.isinf(table)] = np.nan
    index, times = _as_clock(index), None
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        if index.hasnans:
            raise InputError("Some time stamps of the series are missing (NaT). Drop those rows.")
        zone = name_of(index.tz) if getattr(index, "tz", None) else zone
        try:
            times = (index if index.unit == "ns" else index.as_unit("ns")).asi8
        except ValueError as error:
            raise InputError(f"A time stamp of the series is out of range: {error}. Mend it.") from None
    kind = {"a clock": times is not None, "carried columns": len(names) - 1, "the unit": units[0]}
    about = {"names": names, "units": units, "zone": zone} | ({"words": spelt} if spelt else {})
    return Content("an array", None, Readings(times, table).pieces(), kind, about)
