"""What a release stored opens whole, and goes on growing, in every later one.

stores/format-1.zip was written by version 0.1.0 from `inputs(0)`. stores/format-1-files.zip holds a store
for each of JOBS, written by it from the first three of `files`. Neither must ever be written anew.
"""

import json
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from faults import Crash, Faulty
from oracles import assert_exact

import daskmds as dm
from daskmds.profile import tiles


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
    before = dm.open_result(store, "salient")
    placed = dm.project(series, before).sel(time=before["time"].values)
    np.testing.assert_allclose(placed["position"], before["position"], atol=1e-9)
    after = dm.salient_map(inputs(1)[0], 32, store).sel(time=before["time"].values)
    np.testing.assert_array_equal(after["family"], before["family"])
    assert_exact(dm.open_result(store, "profile"), series.values, 32)
    grown = dm.monitor(inputs(1)[1], "1D", 2, store=store)
    np.testing.assert_allclose(grown["position"], dm.monitor(records, "1D", 2)["position"], atol=1e-9)


FOLDER = "memory:///released"
JOBS = {
    "totals": "map --window 4h --cumulative --every 30min",
    "no clock": "profile --window 32",
    "wide": "monitor --reference 2 --fail-on-change",
    "long": "monitor --reference 2",
    "baskets": "monitor --frame 96 --reference 2",
}


def files(job):
    series, records = (pd.concat(both).rename_axis("time") for both in zip(inputs(0), inputs(1), strict=True))
    records.iloc[384:, 0] = 1
    if job == "baskets":
        lines = [",".join(["bag", *records.columns[row == 1]]) + "\n" for row in records.values]
        return ["".join(lines[at : at + 240]) for at in range(0, 960, 240)]
    pieces = []
    for rows in (slice(at, at + 240) for at in range(0, 960, 240)):
        lines = records.assign(receipt=range(960))[rows].reset_index().melt(["time", "receipt"], var_name="item")
        tables = {"totals": series.cumsum()[rows], "no clock": series[rows], "wide": records[rows]}
        tables["long"] = lines[lines.pop("value") == 1].sort_values("receipt", kind="stable").set_index("time")
        pieces.append(tables[job].to_csv(index=job != "no clock"))
    return pieces


def give(job, numbers):
    fs = fsspec.filesystem("memory")
    if fs.exists(FOLDER):
        fs.rm(FOLDER, recursive=True)
    fs.pipe({f"{FOLDER}/{k}.csv": files(job)[k].encode() for k in numbers})
    return *JOBS[job].split(), FOLDER, "--store"


@pytest.fixture
def stores(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stores/format-1-files.zip", tmp_path)


def format_of(store):
    return json.loads(Path(store, "zarr.json").read_text())["attributes"]["daskmds_format"]


@pytest.mark.parametrize("given", [[3], [0, 1, 2, 3]], ids=["old input gone", "old input given again"])
@pytest.mark.parametrize("job", JOBS)
def test_the_first_write_migrates_whole(job, given, stores, cli):
    group = "stream" if "monitor" in JOBS[job] else "profile"
    assert "released/2.csv" in cli("status", job).stdout
    assert dm.open_result(job, group).data_vars and format_of(job) == 1
    cli(*give(job, given), job)  # and an alarm that was raised is not raised again
    cli(*give(job, range(4)), "clean", status=3 if job == "wide" else 0)
    xr.testing.assert_allclose(dm.open_result(job, group), dm.open_result("clean", group))
    assert format_of(job) == 2 and not list(Path(job).rglob("*.zip"))


def test_a_released_stream_is_drawn_and_its_onsets_are_episodes(stores, cli):
    cli("report", "wide", "--out", "a.png", "--out", "a.html", "--out", "a.csv")
    assert pd.read_csv("a.csv")[["frame", "item", "open"]].values.tolist() == [["2024-01-05", "alarm 0", True]]
    assert "daskmds monitor" in cli("accept", "wide", status=2).stderr


def test_a_refused_run_does_not_migrate_and_merged_rows_are_not_forgotten_by_file(stores, cli):
    cli(*give("totals", [3]), "totals", "--max-gap", "1h", status=2)
    assert "among those of 'format 1'" in cli("forget", "totals", "--file", "1.csv", status=2).stderr
    assert format_of("totals") == 1


def test_migration_keeps_the_matches(store, monkeypatch):
    monkeypatch.setattr(tiles, "_tile", None)
    assert_exact(dm.matrix_profile(dm.read_series([], store=store), 32, store), inputs(0)[0].values, 32)
    assert format_of(store) == 2


def test_a_migration_may_be_killed_at_any_write(store, tmp_path_factory):
    expected = dm.open_result(store, "stream"), dm.open_result(store, "profile")
    counter = Faulty(shutil.copytree(store, tmp_path_factory.mktemp("s"), dirs_exist_ok=True))
    dm.matrix_profile(inputs(0)[0], 32, counter)
    last = max(k for k, key in enumerate(counter.written) if key.endswith(".zip"))
    for point in range(last + 2):
        copy = shutil.copytree(store, tmp_path_factory.mktemp("s"), dirs_exist_ok=True)
        with pytest.raises(Crash):
            dm.matrix_profile(inputs(0)[0], 32, Faulty(copy, point))
        xr.testing.assert_equal(dm.open_result(copy, "profile"), expected[1])
        np.testing.assert_array_equal(dm.read_series([], store=copy), inputs(0)[0])
        found = dm.monitor(dm.read_records([], store=copy), "1D", 2, store=copy)
        xr.testing.assert_allclose(found[list(expected[0].variables)], expected[0])
    assert last > 10
