import gc

import dask
import dask.array as da
import dask.dataframe as dd
import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hard_series import drawn, hard_series, walk, with_values
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_exact, z_normalised

import daskmds as dm
from daskmds import jit
from daskmds.profile import job, neighborhoods, products, sweep
from daskmds.profile.approximate import approximate_matches
from daskmds.profile.matches import neighbors
from daskmds.variables import meanings

HARD = hard_series()


@pytest.mark.parametrize("m", [4, 5, 33, 300])
@pytest.mark.parametrize("name", HARD)
def test_exact_and_the_same_under_any_tiling(name, m, tiling):
    whole = dm.matrix_profile(HARD[name], m)
    assert_exact(whole, HARD[name], m)
    tiling(173)
    xr.testing.assert_identical(dm.matrix_profile(HARD[name], m), whole)


@pytest.mark.parametrize("m", [4, 11, 32])
@pytest.mark.parametrize("name", HARD)
def test_dot_products_and_the_sweep_give_the_same(name, m, monkeypatch):
    monkeypatch.setattr(products, "cost", lambda m: 0)
    multiplied = dm.matrix_profile(HARD[name], m)
    monkeypatch.setattr(products, "cost", lambda m: np.inf)
    xr.testing.assert_identical(dm.matrix_profile(HARD[name], m), multiplied)


@settings(max_examples=120)
@given(st.data())
def test_exact_on_drawn_series(tiling, data):
    series, m, exclusion = drawn(data, hard_series)
    tiling(data.draw(st.integers(len(series) // 6, len(series))))
    assert_exact(dm.matrix_profile(series, m, exclusion=exclusion), series, m, exclusion)


@pytest.mark.parametrize("name", ["walk", "steps", "near repeats"])
def test_exact_on_long_diagonals(name):
    series = hard_series(4000)[name]
    assert_exact(dm.matrix_profile(series, 24), series, 24)


def test_worker_processes_give_the_same(workers, tiling):
    tiling(300)
    for series in HARD.values():
        found = dm.matrix_profile(series, 20)
        with dask.config.set(scheduler="synchronous"):
            xr.testing.assert_identical(found, dm.matrix_profile(series, 20))
    assert workers.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 0


@pytest.mark.parametrize("approximate", [False, True])
def test_workers_refine_and_measure_a_series_of_many_blocks(approximate, workers, monkeypatch):
    series = with_values(walk(3000), [500, 2047], np.nan)
    monkeypatch.setattr(neighborhoods, "_BLOCK", 1024)
    found = dm.matrix_profile(series, 70, approximate=approximate)
    with dask.config.set(scheduler="synchronous"):
        xr.testing.assert_identical(found, dm.matrix_profile(series, 70, approximate=approximate))
    z, matched = z_normalised(series, 70), np.flatnonzero(found["neighbor"] >= 0)
    np.testing.assert_array_equal(matched, np.flatnonzero(~np.isnan(z[:, 0])))
    expected = np.linalg.norm(z[matched] - z[found["neighbor"][matched]], axis=1)
    np.testing.assert_allclose(found["distance"][matched], expected, atol=1e-8)


def test_exact_on_narrow_vectors(python):
    script = """
import daskmds as dm, hard_series, oracles, test_cores
from daskmds.profile import vectors
for series in hard_series.hard_series().values():
    for m in 6, 33:
        oracles.assert_exact(dm.matrix_profile(series, m), series, m)
    test_cores.assert_same_by_cores(series, 120, 21)
    test_cores.assert_same_by_cores(series, 301, 150)
print(vectors.LANES)
"""
    assert python("-c", script, NUMBA_CPU_NAME="generic").strip() == "8"


@pytest.mark.parametrize("bad", [np.nan, 2**32 - 1, 9.97e36])
def test_a_bad_sample_affects_only_its_windows(bad):
    clean, spoilt = (dm.matrix_profile(x, 20) for x in (walk(600), with_values(walk(600), 200, bad)))
    holds = np.isin(np.arange(600), range(181, 201))
    apart = ~holds & ~holds[clean["neighbor"]] & ~holds[spoilt["neighbor"]]
    assert apart.sum() > 500
    xr.testing.assert_allclose(clean["distance"][apart], spoilt["distance"][apart], rtol=1e-12)


def test_only_our_kernels_compile_without_the_garbage_collector():
    collecting, made = [], {}

    @numba.extending.intrinsic
    def note(_, value):
        collecting.append(gc.isenabled())
        return numba.void(value), lambda *_: None

    exec("def foreign(): note(1.0)", {"note": note}, made)  # without a module, as numba makes a jitclass
    numba.njit(made["foreign"])()
    assert set(collecting) == {True}
    collecting.clear()
    jit.callee(lambda value: note(value)).compile((numba.intp,))
    assert False in collecting and gc.isenabled()


def test_the_largest_numbers():
    series = 1.7e308 - 1e305 * np.abs(walk(100))
    assert_exact(dm.matrix_profile(series, 10), series, 10)


def test_statuses():
    series = np.r_[walk(10), np.nan, np.zeros(9), 0.001]
    profile = dm.matrix_profile(series, 8, noise_floor=0.01)
    expected = ["no neighbour"] * 3 + ["missing"] * 8 + ["flat"] * 3 + ["past the end"] * 7
    assert meanings(profile["status"]).tolist() == expected


def test_ties_go_to_the_nearest_then_the_earlier():
    profile = dm.matrix_profile(np.arange(200) % 10, 12)
    assert profile["neighbor"].values[:189].tolist() == [k + 10 if k < 10 else k - 10 for k in range(189)]
    assert profile["distance"].max() == 0


def assert_agrees_with_stumpy(series, m, python, folder):
    np.save(folder / "x.npy", series)
    # Interpreted, it answers in less time than it takes to compile.
    script = f"""
import sys, numpy, stumpy
numpy.save(sys.argv[2], stumpy.stump(numpy.load(sys.argv[1]), {m})[:, :2].astype(float))
"""
    python("-c", script, folder / "x.npy", folder / "profile.npy", NUMBA_DISABLE_JIT="1")
    distance, neighbor = np.load(folder / "profile.npy").T
    ours = dm.matrix_profile(series, m).isel(sample=slice(len(distance)))
    np.testing.assert_allclose(ours["distance"].fillna(np.inf), distance, atol=1e-6)
    np.testing.assert_array_equal(ours["neighbor"], neighbor)


def test_agrees_with_stumpy(python, tmp_path):
    # The smooth end's nearest windows lie at the edge of the exclusion zone, which a window of 30 rounds up.
    series = np.r_[with_values(walk(400), [90, 250], [np.nan, np.inf]), np.linspace(1, 3, 80) ** 5]
    assert_agrees_with_stumpy(series, 30, python, tmp_path)


def test_agrees_with_stumpy_on_an_ecg(shared, python, tmp_path):
    ecg = np.load(shared / "data/ecg/mitdb_106.npz")["x"][:700].astype(float)
    assert_agrees_with_stumpy(ecg, 100, python, tmp_path)


def test_every_kind_of_array_gives_the_same():
    x = walk(300)
    timed = pd.Series(x, pd.date_range("2024-01-01", periods=300, freq="10min"))
    expected = dm.matrix_profile(x, 12)["distance"].values
    for series in list(x), da.from_array(x, 7), xr.DataArray(x), pd.Series(x, dtype="Float64"), np.ma.array(x):
        np.testing.assert_array_equal(dm.matrix_profile(series, 12)["distance"], expected)
    for series in timed, dd.from_pandas(timed, 3), xr.DataArray(timed), timed.tz_localize("Asia/Tokyo"):
        profile = dm.matrix_profile(series, "2h")
        np.testing.assert_array_equal(profile["distance"], expected)
        assert profile["distance"].dims == ("time",)


@pytest.mark.parametrize(
    ("series", "options", "cause"),
    [
        ([], {}, "too short"),
        (walk(12), {}, "too short"),
        (walk(100), {"window": 3}, "too small"),
        (walk(100), {"window": 90}, "too large"),
        (walk(100), {"window": 10.5}, "whole number"),
        (walk(100), {"window": "8h"}, "no clock"),
        (walk(100), {"window": "soon"}, "duration"),
        (walk(100), {"exclusion": -1}, "exclusion"),
        (walk(100), {"noise_floor": -1}, "noise_floor"),
        (np.array(["a"] * 100), {}, "numeric"),
        (walk(100) * 1j, {}, "real"),
        (np.ones((100, 2)), {}, "1-D"),
        (np.full(100, np.nan), {}, "missing"),
        ("series.csv", {}, "read_series"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(series, options, cause, tmp_path):
    with pytest.raises(dm.InputError, match=cause):
        dm.matrix_profile(series, **{"window": 10} | options, store=tmp_path / "s")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("name", ["trend", "near repeats", "fading", "netcdf fill"])
def test_the_float64_filter_gives_the_same(name, monkeypatch):
    expected = dm.matrix_profile(HARD[name], 33)
    monkeypatch.setattr(sweep, "_WASTE_BUDGET", -np.inf)
    monkeypatch.setattr(sweep, "_LEAST_BUDGET", -np.inf)
    xr.testing.assert_identical(dm.matrix_profile(HARD[name], 33), expected)


@pytest.mark.parametrize("m", [4, 40, 260])
@pytest.mark.parametrize("name", HARD)
def test_an_approximate_profile_has_true_distances_and_seeds_the_exact_one(name, m, monkeypatch):
    rough, exact = dm.matrix_profile(HARD[name], m, approximate=True), dm.matrix_profile(HARD[name], m)
    assert (rough.attrs["approximate"], exact.attrs["approximate"]) == (1, 0)
    xr.testing.assert_equal(rough["status"], exact["status"])
    z, found = z_normalised(HARD[name], m), np.flatnonzero(rough["neighbor"] >= 0)
    others = rough["neighbor"].values[found]
    assert (abs(others - found) > m / 4).all()
    np.testing.assert_allclose(rough["distance"][found], np.linalg.norm(z[found] - z[others], axis=1), atol=1e-8)
    seeds = []

    def seed(neighborhoods, keys, first):
        approximate_matches(neighborhoods, keys, first)
        seeds.append(neighbors(keys))

    monkeypatch.setattr(job, "approximate_matches", seed)
    monkeypatch.setattr(job, "_WORTH_SEEDING", 0)
    monkeypatch.setattr(job, "_LEAST_SEEDED_WINDOW", 0)
    xr.testing.assert_identical(dm.matrix_profile(HARD[name], m), exact)
    np.testing.assert_array_equal(np.greater_equal(seeds, 0), [rough["neighbor"].values[: len(z)] >= 0])


def test_an_exact_run_goes_on_from_an_approximate_one(tmp_path):
    series = walk(20_000)
    rough, exact = dm.matrix_profile(series, 200, tmp_path, approximate=True), dm.matrix_profile(series, 200)
    assert 1 < (rough["distance"] / exact["distance"]).mean() < 1.05
    for approximate in False, True:
        found = dm.matrix_profile(series, 200, tmp_path, approximate=approximate)
        xr.testing.assert_equal(found, exact)
        assert not found.attrs["approximate"]
