"""Scheduled runs: they read in/, while all/ keeps the latest version of every file for one clean run."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import daskmds as dm

LONG = {"record": "receipt", "item": "product"}


def put(name, table):
    for folder in ("in", "all"):
        Path(folder, name).write_bytes((table if isinstance(table, str) else table.to_csv(index=False)).encode())


def put_days(make, days):
    for day in days:
        put(f"d{day:03}.csv", make(day))


def delete_inputs():
    for path in Path("in").iterdir():
        path.unlink()


def clock(day, rows):
    return pd.date_range(pd.Timestamp("2024-03-01") + pd.Timedelta(days=day), periods=rows, freq=f"{86400 // rows}s")


def readings(day):
    power = 100 + 80 * (np.arange(144) % 11 < 4) + np.random.default_rng(day).normal(0, 3, 144)
    return pd.DataFrame({"time": clock(day, 144), "power": power.round(2), "temp": 21.75})


def records(day, rows=200):
    rng = np.random.default_rng(day)
    chance = np.where((rng.random((rows, 1)) < 0.5) == (np.arange(6) < 3), 0.7, 0.15)
    table = pd.DataFrame(rng.random((rows, 6)) < chance, columns=["milk", "tea", "rice", "soap", "salt", "jam"])
    return table.astype(int).assign(time=clock(day, rows))


def sales(day):
    lines = records(day).assign(receipt=1000 * day + np.arange(200)).melt(["time", "receipt"], var_name="product")
    return lines[lines.pop("value") == 1].sort_values(["receipt", "product"], ignore_index=True)


def profile(paths="in/*.csv", store="store", revise=False, **reading):
    series = dm.read_series(paths, "power", store=store, revise=revise, **reading)
    return dm.matrix_profile(series, "2h", store, revise=revise, allow_gaps=True)


def monitor(paths="in/*.csv", store="store", revise=False, **reading):
    return dm.monitor(dm.read_records(paths, store=store, **reading), "1D", 2, store=store, revise=revise)


def clean(run, **reading):
    return run("all/*.csv", None, **reading)


def refused(run, cause, **options):
    """The run is refused for this cause, and changes nothing in the store."""
    before = contents()
    with pytest.raises(dm.InputError, match=cause):
        run(**options)
    assert contents() == before


def assert_same(result, expected):
    if "rows" in expected:
        assert sorted(result["item"].values.tolist()) == sorted(expected["item"].values.tolist())
        assert result["rows"].values.tolist() == expected["rows"].values.tolist()
        result, names = result.sel(item=expected["item"]), ["prevalence", "status", "changed", "moved"]
    else:
        assert result["value"].size == expected["value"].size
        names = ["value", "distance", "neighbor", "status"]
    xr.testing.assert_allclose(result[names], expected[names])


def process(line, env=None, **options):
    command = [sys.executable, "-m", "daskmds", *line.split()]
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=os.environ | (env or {}), **options
    )


def contents():
    return {path: path.read_bytes() for path in store_files()}


def store_files():
    return sorted(path for path in Path("store").rglob("*") if path.is_file())


def put_lasting_change(item):
    """Three quiet days, then four on which one item is nearly always present."""
    for day in range(7):
        put(f"d{day}.csv", records(day).assign(**{item: (np.arange(200) % 20 == 0) != (day >= 3)}))
