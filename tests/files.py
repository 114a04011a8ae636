"""Small tables, and files of them in the current folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import daskmds as dm


def clock(n, step="1h", start="2024-06-03", **options):
    return pd.date_range(start, periods=n, freq=step, unit="ns", **options)


def wave(n):
    return 10.0 + np.arange(n) * 3 % 7


def table(n=72, step="1h", start="2024-06-03"):
    return pd.DataFrame({"time": clock(n, step, start), "power": wave(n)})


def text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def write(content, name="a.csv", encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes((content if isinstance(content, str) else text(content)).encode(encoding))
    return name


def assert_read(paths, values=None, times=None, **options):
    """By default, as `table()`."""
    series = dm.read_series(paths, **options)
    np.testing.assert_allclose(series, wave(72) if values is None else values, rtol=1e-12)
    if times is not None or values is None:
        times = clock(72) if times is None else times
        np.testing.assert_array_equal(series["time"], times.tz_convert(None) if times.tz else times)
    return series


def refusal(paths, cause, **options):
    with pytest.raises(dm.InputError, match=cause) as caught:
        dm.read_series(paths, **options)
    return str(caught.value)
