"""What a release stored opens whole, and goes on growing, in every later one.

stores/format-1.zip was written by version 0.1.0 from `inputs(0)`. It must never be written anew.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import assert_exact

import daskmds as dm


def inputs(part):
    """By arithmetic alone, so that no random generator's version matters."""
    k = np.arange(480 * part, 480 * (part + 1))
    times, scrambled = pd.Timestamp("2024-01-01") + pd.to_timedelta(15 * k, "min"), k**3 * 2654435761 % 1009
    series = pd.Series(50.0 * (k % 40 < 12) + k % 40 + scrambled % 3, times, name="power")
    return series, pd.DataFrame({f"alarm {bit}": scrambled >> bit & 1 for bit in range(5)}, times)


@pytest.fixture
def store(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stores/format-1.zip", tmp_path)
    return tmp_path


def test_format_1_opens(store):
    series, records = inputs(0)
    assert_exact(dm.open_result(store, "profile"), series.values, 32)
    atlas = dm.open_result(store, "salient")
    assert atlas["family_size"].sum() == atlas.sizes["subsequence"] > 8
    stream = dm.open_result(store, "stream")
    np.testing.assert_allclose(stream["prevalence"], records.resample("1D").mean())
    assert set(xr.open_datatree(store, engine="zarr").children) == {"profile", "salient", "stream"}
    assert "Salient subsequences of power" in dm.explore(store).html


def test_format_1_grows(store):
    series, records = (pd.concat(both) for both in zip(inputs(0), inputs(1), strict=True))
    dm.salient_map(inputs(1)[0], 32, store)
    assert_exact(dm.open_result(store, "profile"), series.values, 32)
    grown = dm.monitor(inputs(1)[1], "1D", 2, store=store)
    np.testing.assert_allclose(grown["position"], dm.monitor(records, "1D", 2)["position"], atol=1e-9)
