"""`daskmds search`: the example is cut from the series itself."""

import numpy as np
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError
from daskmds.profile.options import window_in
from daskmds.read.zones import instant


def example(series: xr.DataArray, like: str, window: durations.Length) -> xr.DataArray:
    """The window that begins at this sample, or with the step that holds this time."""
    m, labels = window_in(window, series), series[series.dims[0]].values
    if labels.dtype.kind == "M":
        time = np.datetime64(instant(like, series.attrs["timezone"]), "ns")
        start = int(labels.searchsorted(time, "right")) - 1
        span = "{first_time} to {last_time}".format(**series.attrs) + " UTC" * (series.attrs["timezone"] != "none")
    elif durations.is_count(like):
        start, span = int(like), f"sample 0 to {series.size - 1}"
    else:
        raise InputError(f"The series has no clock, so like must be a sample's number, not {like!r}.")
    if not 0 <= start <= series.size - m:
        raise InputError(
            f"A window of {m:,} samples from {like} does not lie within the series, which runs from {span}."
        )
    return series[start : start + m]
