"""NetCDF and Zarr files as tables, read as the CF conventions ask."""

import io
import re

import numpy as np
import xarray as xr

from daskmds.read.files import File
from daskmds.read.tables import Table, from_frame

# What netCDF puts into cells that were never written, by their type. xarray masks only a stated _FillValue.
_DEFAULT_FILLS = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i2": -32767, "i4": -2147483647}
_DEFAULT_FILLS |= {"i8": -9223372036854775806, "u2": 65535, "u4": 4294967295, "u8": 18446744073709551614}
_HAS_OFFSET = re.compile(r"since .*\d:\d\d[\d:.]* ?(Z|UTC|GMT|[-+]\d[\d:]*)\s*$")


def _is_valid(raw: xr.Variable, decoded: xr.Variable, has_default_fill: bool) -> xr.Variable:
    attrs, valid = raw.attrs, xr.Variable((), True)
    fill = _DEFAULT_FILLS.get(raw.dtype.str[1:])
    if has_default_fill and fill and "_FillValue" not in attrs and "_Unsigned" not in attrs:
        valid = raw != raw.dtype.type(fill)
    low, high = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    for limit, sign in ((limit, sign) for limit, sign in ((low, 1), (high, -1)) if limit is not None):
        # A limit is one of the packed values, unless its type says otherwise.
        is_packed = np.asarray(limit).dtype.kind == raw.dtype.kind and "_Unsigned" not in attrs
        values = raw if is_packed else decoded
        valid = valid & (values >= limit if sign > 0 else values <= limit)
    return valid


def _table(file: File, raw: xr.Dataset) -> Table | None:
    bounds = {array.attrs.get("bounds") for array in raw.variables.values()}
    raw = raw.drop_vars([name for name, array in raw.variables.items() if not array.ndim or name in bounds]).load()
    dataset = xr.decode_cf(raw, decode_timedelta=False)
    units = {str(name): str(array.attrs["units"]) for name, array in dataset.items() if "units" in array.attrs}
    for name in (name for name, array in dataset.items() if array.dtype.kind in "iuf"):
        valid = _is_valid(raw[name].variable, dataset[name].variable, file.kind == "netcdf")
        dataset[name] = dataset[name] if valid.all() else dataset[name].where(valid)
    unlabelled = [dim for dim in dataset.dims if dim not in dataset.coords and len(dataset.dims) == 1]
    frame = dataset.to_dataframe().reset_index().drop(columns=unlabelled)
    for name, column in frame.items():
        if column.dtype.kind == "M" and _HAS_OFFSET.search(raw[name].attrs.get("units", "")):
            frame[name] = column.dt.tz_localize("UTC")  # to which xarray has moved it
    return from_frame(file, frame, units=units, dimensions=list(map(str, dataset.dims)))


def dataset_table(file: File) -> Table | None:
    if file.kind == "zarr":
        url = file.fs.unstrip_protocol(file.path)
        return _table(file, xr.open_zarr(url, chunks=None, consolidated=False, decode_cf=False))
    with file.open() as stream, xr.open_dataset(io.BytesIO(stream.read()), decode_cf=False) as raw:
        return _table(file, raw)
