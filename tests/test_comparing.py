"""Sizes, joins and left profiles, against brute force."""

import json

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hard_series import drawn, walk, with_values, with_voids
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_nearest, compared

import daskmds as dm
from daskmds.profile import job, kernel, nearest, pilot, products, resume, sweep, tiles
from daskmds.profile.rules import Rules
from daskmds.store.objects import existing

HARD = with_voids(600)
SIZED = "mean", False
KINDS = {"sizes": {"normalize": "mean"}, "left": {"past_only": True}, "join": {"against": walk(500, 9)}}


@pytest.mark.parametrize("normalize", SIZED)
@pytest.mark.parametrize("name", HARD)
def test_exact_and_the_same_under_any_tiling_and_filter(name, normalize, tiling, monkeypatch):
    whole = {m: dm.matrix_profile(HARD[name], m, normalize=normalize) for m in (4, 32, 150)}
    tiling(173)
    monkeypatch.setattr(products, "cost", lambda m: np.inf)
    for m, profile in whole.items():
        assert_nearest(profile, HARD[name], m, normalize)
        xr.testing.assert_identical(dm.matrix_profile(HARD[name], m, normalize=normalize), profile)
    monkeypatch.setattr(sweep, "_WASTE_BUDGET", -np.inf)
    monkeypatch.setattr(sweep, "_LEAST_BUDGET", -np.inf)
    xr.testing.assert_identical(dm.matrix_profile(HARD[name], 32, normalize=normalize), whole[32])


@settings(max_examples=200)
@given(st.data())
def test_exact_on_drawn_series_with_seeds_and_any_filter(tiling, monkeypatch, data):
    series, m, exclusion = drawn(data, with_voids, 500)
    options = {"normalize": data.draw(st.sampled_from([True, *SIZED]))}
    if data.draw(st.booleans()):
        other = np.roll(series, data.draw(st.integers(0, 99)))[: data.draw(st.integers(m, len(series)))]
        options["against"] = np.r_[other[:: data.draw(st.sampled_from([1, -1]))], np.nan_to_num(series[:m], posinf=0)]
    else:
        options |= {"past_only": data.draw(st.booleans()), "exclusion": exclusion}
    plain = dm.matrix_profile(series, m, **options)
    assert_nearest(plain, series, m, **options)
    height = data.draw(st.sampled_from([kernel.SWEEP, 2, m // 2]))
    with monkeypatch.context() as patch:
        patch.setattr(job, "_WORTH_SEEDING", 0)
        patch.setattr(job, "_LEAST_SEEDED_WINDOW", 0)
        patch.setattr(pilot, "choose", lambda *_: pilot.by_cores(height, 0.5))
        tiling(data.draw(st.integers(len(series) // 6, len(series))))
        xr.testing.assert_identical(dm.matrix_profile(series, m, **options), plain)
    rough = dm.matrix_profile(series, m, approximate=True, **options)
    xr.testing.assert_equal(rough["status"], plain["status"])
    assert not (rough["distance"] < plain["distance"] * (1 - 1e-6) - 1e-3).any()


@pytest.mark.parametrize("normalize", SIZED)
def test_flat_windows_match_the_nearest_of_their_like(normalize, tiling):
    series = np.repeat([0, 0, 5, 0, 5.0, 5, 0], 40)
    tiling(50)
    profile = dm.matrix_profile(series, 12, normalize=normalize)
    windows = np.lib.stride_tricks.sliding_window_view(series, 12)
    for start in np.flatnonzero(np.ptp(windows, axis=1) == 0):
        alike = np.ptp(windows, axis=1) == 0 if normalize else (windows == windows[start]).all(1)
        others = [k for k in np.flatnonzero(alike) if abs(k - start) > 3]
        assert profile["neighbor"][start] == min(others, key=lambda k: abs(k - start))
    assert (dm.matrix_profile(series, 12, normalize=normalize, noise_floor=1)["status"] == 1).sum() > 200


@pytest.mark.parametrize("kind", KINDS)
def test_workers_resume_and_append(kind, workers, tiling, tmp_path, monkeypatch):
    series, options, merge, merged = with_values(walk(900), 400, np.nan), KINDS[kind], tiles.merge, []

    def failing(*args):
        merged.append(merge(*args))
        if len(merged) == 5:
            raise KeyboardInterrupt

    with dask.config.set(scheduler="synchronous"):
        expected = dm.matrix_profile(series, 30, **options)
    tiling(200)
    monkeypatch.setattr(tiles, "merge", failing)
    with pytest.raises(KeyboardInterrupt):
        dm.matrix_profile(series[:700], 30, tmp_path, **options)
    xr.testing.assert_equal(dm.matrix_profile(series, 30, tmp_path, **options), expected)
    count = len(merged)
    xr.testing.assert_equal(dm.matrix_profile(series, 30, tmp_path, **options), expected)
    assert len(merged) == count
    with pytest.raises(dm.InputError, match=r"The store holds a profile .*revise"):
        dm.matrix_profile(series, 30, tmp_path)


def test_both_sides_of_a_join_may_grow_and_only_new_pairs_are_searched(tmp_path, monkeypatch):
    series, other, left, run = walk(900), walk(800, 1), [], job.run_tiles
    monkeypatch.setattr(job, "run_tiles", lambda *args: left.append(args[2].left()) or run(*args))
    for n, k in (600, 500), (600, 510), (700, 510), (900, 800):
        found = dm.matrix_profile(series[:n], 30, tmp_path, against=other[:k], normalize=False)
        assert_nearest(found, series[:n], 30, False, other[:k])
    assert max(left[1:3]) < left[0] / 4
    with pytest.raises(dm.InputError, match="does not begin with"):
        dm.matrix_profile(series, 30, tmp_path, against=other[100:], normalize=False)
    found = dm.matrix_profile(series, 30, tmp_path, against=other[100:], normalize=False, revise=True)
    assert_nearest(found, series, 30, False, other[100:])


def test_a_checkpoint_stays_whole_when_the_other_series_grows_by_a_gap(tmp_path):
    series, other = walk(300), np.r_[walk(200, 1), [np.nan] * 9]
    dm.matrix_profile(series, 20, tmp_path, against=other[:201], approximate=True)
    dm.matrix_profile(series, 20, tmp_path, against=other)
    assert not resume.load(existing(tmp_path), Rules(20, 0, 0.0, past_only=True, boundary=210))[1].todo.any()


def timed(values, step="1min", units="W"):
    times = pd.date_range("2024-01-01", periods=len(values), freq=step)
    return xr.DataArray(values, {"time": times}, attrs={"units": units})


def test_the_other_series_is_taken_in_the_same_units():
    profile = dm.matrix_profile(timed(walk(99)), 10, against=timed(walk(99) / 1000, units="kW"), normalize=False)
    assert profile["distance"].max() < 1e-12
    assert profile["distance"].attrs["units"] == "W"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"normalize": "z"}, "normalize must be"),
        ({"normalize": None}, "normalize must be"),
        ({"normalize": "mean", "device": "cuda"}, "shapes alone"),
        ({"past_only": "no"}, "True or False"),
        ({"against": walk(9)}, "against is too short"),
        ({"against": np.full(50, np.nan)}, "against holds a missing"),
        ({"against": ["a"] * 50}, "In against"),
        ({"against": walk(50), "past_only": True}, "leave out"),
        ({"against": timed(walk(50), "2min")}, "same every"),
        ({"against": timed(walk(50), units="V"), "normalize": "mean"}, "in W and against in V"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.matrix_profile(timed(walk(99)), 10, **options)


@pytest.mark.parametrize("normalize", [True, *SIZED])
def test_a_search_takes_the_best_that_overlap_none_before_by_half(normalize, monkeypatch):
    monkeypatch.setattr(nearest, "_SEGMENT", 700)
    monkeypatch.setattr(nearest, "_CELL", 16)
    for name, series in with_voids(1500).items():
        rows = compared(series, 30, normalize)
        at = np.flatnonzero(np.ptp(rows, axis=1) > 0)[7]
        unit = np.abs(rows[at]).max()
        left = np.nan_to_num(np.linalg.norm((rows - rows[at]) / unit, axis=1), nan=np.inf)
        found = dm.search(series, series[at : at + 30], 1500, normalize)
        assert (np.diff(found["distance"]) >= 0).all() and (np.diff(np.sort(found["start"])) > 15).all()
        for start, distance in zip(found["start"].values, found["distance"].values / unit, strict=True):
            np.testing.assert_allclose([left[start], distance], left.min(), 1e-6, 1e-8, err_msg=name)
            left[max(start - 15, 0) : start + 16] = np.inf
        assert np.isinf(left).all()


@pytest.mark.parametrize(
    ("query", "cause"),
    [([1, 2, 3], "at least 4"), (walk(100), "at most"), ([1, 2, np.nan, 3], "missing"), ([2] * 9, "constant")],
)
def test_bad_queries(query, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.search(walk(99), query)


def test_the_commands(cli):
    values = walk(600)
    values[400:430] = values[100:130] + 50
    for name, own in ("a", values), ("b", walk(300, 1)):
        timed(own).rename("power").to_dataframe().to_csv(f"{name}.csv")
    cli("profile", "a.csv", "--against", "b.csv", "--window", "30min", "--normalize", "false", "--store", "s.zarr")
    assert_nearest(dm.open_result("s.zarr", "profile"), values, 30, False, walk(300, 1))
    search = "search", "--store", "s.zarr", "--window", "30min", "--normalize", "mean", "--like"
    matches = json.loads(cli(*search, "2024-01-01 01:40:30", "--count", 2, "--json").stdout)["matches"]
    assert sorted(match["time"] for match in matches) == ["2024-01-01 01:40", "2024-01-01 06:40"]
    assert "does not lie within" in cli(*search, "2024-01-02", status=2).stderr
    assert "Discord 2: 2024-01-01" in cli("map", "a.csv", "--window", 30, "--past-only", "--discords", 2).stdout
