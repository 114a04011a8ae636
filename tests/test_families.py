import dask
import labelled
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hard_series import walk
from hypothesis import given
from hypothesis import strategies as st
from oracles import z_normalised

import daskmds as dm
from daskmds import simulate
from daskmds.profile.windows import describe
from daskmds.salient.distance_profiles import Segment
from daskmds.salient.overlaps import best_set

LAGS = np.linspace(0, 1, 80)
SHAPES = np.array([np.sin(25 * LAGS**2), np.abs(6 * LAGS % 2 - 1) * 2 - 1]) * 15


def planted(seed=0):
    """Twelve of one shape and six of another, at scales of 1 to 3, in a random walk."""
    rng, series = np.random.default_rng(seed), walk(6000, seed)
    starts, kinds = 150 + 320 * np.arange(18) + rng.integers(-40, 40, 18), rng.permutation([0] * 12 + [1] * 6)
    for start, kind in zip(starts, kinds, strict=True):
        series[start : start + 80] += rng.uniform(1, 3) * SHAPES[kind]
    return series, starts, kinds


@pytest.mark.parametrize("seed", range(4))
def test_planted_shapes_form_one_family_each_at_their_true_edges(seed):
    series, starts, kinds = planted(seed)
    atlas = dm.salient_map(series, 80).sortby("start")
    np.testing.assert_allclose(atlas["start"], starts, atol=8)
    np.testing.assert_array_equal(atlas["family"], kinds)


def test_families_are_described():
    atlas = dm.salient_map(planted()[0], 80)
    assert atlas["family_size"].values.tolist() == [12, 6]
    assert atlas["family_bits_saved"][0] > atlas["family_bits_saved"][1] > 0
    assert atlas["family"][atlas["role"] == 0].values.tolist() in ([0, 1], [1, 0])
    means = atlas["shape"].groupby(atlas["family"]).mean().values
    np.testing.assert_allclose(atlas["family_shape"], means, atol=1e-12)
    np.testing.assert_allclose(
        atlas["family_distance"], np.linalg.norm(atlas["shape"] - means[atlas["family"]], axis=1)
    )


def test_units_offsets_gaps_and_wild_samples_change_nothing():
    series, starts, _ = planted()
    wild = series.copy()
    wild[[5, 10, 5990]] = np.nan, 9.97e36, 2**32 - 1
    for changed in series * 1e-20, series + 1e9, wild:
        np.testing.assert_allclose(np.sort(dm.salient_map(changed, 80)["start"]), starts, atol=8)


@pytest.mark.parametrize("m", [48, 150, 400])
def test_noise_and_standby_form_no_family(m):
    for series in labelled.patternless(20_000, m + 1).values():
        assert dm.salient_map(series, m).attrs["share_picked"] <= 0.01


@pytest.mark.parametrize("normalize", ["mean", False])
def test_one_shape_in_two_sizes_is_two_families_if_sizes_count(normalize):
    rng = np.random.default_rng(0)
    series, starts, sizes = rng.normal(100, 1, 6000), 100 + 290 * np.arange(20), rng.permutation([5] * 8 + [90] * 12)
    starts += rng.integers(0, 90, 20)
    for start, size in zip(starts, sizes, strict=True):
        series[start : start + 80] += size * rng.uniform(0.9, 1.1) * SHAPES[0]
    assert dm.salient_map(series, 80)["family_size"].values.tolist() == [20]
    for changed in series, series * 1e-45, series + 1e9:
        atlas = dm.salient_map(changed, 80, normalize=normalize).sortby("start")
        np.testing.assert_allclose(atlas["start"], starts, atol=8)
        np.testing.assert_array_equal(atlas["family"], sizes == 5)
    for noise in labelled.patternless(10_000, 0).values():
        assert dm.salient_map(noise, 80, normalize=normalize).attrs["share_picked"] <= 0.02


def test_a_daily_cycle_is_drawn_at_one_phase(shared):
    fleet = pd.read_parquet(shared / "data/power/fleet/fleet.parquet")
    for _, meter in list(fleet.groupby(fleet.columns[0], observed=True))[:21:10]:
        hours = dm.salient_map(meter.iloc[:, -1].to_numpy(float), 24)["start"].values % 24
        assert abs(np.exp(2j * np.pi * hours / 24).mean()) > 0.9


def test_appliances_are_told_apart_by_size_in_a_whole_house(shared):
    house = pd.concat(map(pd.read_csv, sorted((shared / "data/power/refit_house2").glob("*2014-0[78]*"))))
    score = labelled.scoring()["appliance_f"]
    assert score(house, "Dishwasher", normalize="mean") >= 0.85
    assert score(house, "Kettle", normalize="mean") >= 0.65


def test_a_bag_of_whole_sequences():
    rng = np.random.default_rng(0)
    bag = rng.normal(size=(40, 80)).cumsum(1)
    bag[::4] += SHAPES[0]
    bag *= 10 ** rng.uniform(-0.5, 0.5, (40, 1))
    atlas = dm.salient_map(np.column_stack([bag, np.full(40, np.nan)]).ravel(), 80)
    picked = set(atlas["start"].values / 81)
    assert picked >= set(range(0, 40, 4)) and len(picked) <= 11


def test_seasons_separate_and_workers_pick_the_same(workers):
    with dask.config.set(scheduler="threads"):
        profile = dm.matrix_profile(simulate.fridge_year()[::3], "6h")
        atlas = dm.embed(dm.select_salient(profile))
    assert labelled.season_score(atlas) > 0.95
    xr.testing.assert_identical(dm.embed(dm.select_salient(profile)), atlas)


def test_the_distance_profile_is_the_correlation():
    series = walk(9000) + 1e6
    shape, windows = series[100:150], describe(series, 50)
    starts, fits = Segment(0, windows, np.zeros(8951), None).peaks(shape, np.inf)
    z = z_normalised(series, 50)
    np.testing.assert_allclose(fits, z[starts] @ z[100] / 50, atol=1e-8)
    assert starts[fits.argmax()] == 100


@given(st.dictionaries(st.integers(0, 30), st.integers(1, 9), max_size=8), st.integers(1, 10))
def test_the_best_set_is_the_best_of_all_subsets(merits, gap):
    starts = np.array(sorted(merits), np.int64)
    values = np.array([merits[start] for start in starts], float)
    subsets = [np.flatnonzero(k >> np.arange(len(starts)) & 1) for k in range(2 ** len(starts))]
    taken = best_set(starts, values, gap)
    assert (np.diff(starts[taken]) >= gap).all()
    assert values[taken].sum() == max(values[s].sum() for s in subsets if (np.diff(starts[s]) >= gap).all())


def test_the_planted_sets(shared):
    scoring, scores = labelled.scoring(), []
    for path in sorted((shared / "data/ucr").glob("*.npy")):
        series, m, truth = scoring["plant"](np.load(path))
        scores.append(scoring["f_measure"](dm.salient_map(series, m)["start"].values, truth, m))
    assert np.mean(scores) >= 0.87
    assert min(scores) >= 0.5


@pytest.mark.parametrize("name", ["106", "215"])
def test_heartbeats(shared, name):
    record = np.load(shared / f"data/ecg/mitdb_{name}.npz")
    atlas, kept = dm.salient_map(record["x"][:200_000], 178), record["beat"] < 200_000
    found = atlas["start"].values, atlas["position"].values
    assert min(labelled.scoring()["ecg_scores"](*found, record["beat"][kept], record["label"][kept])) >= 0.9


@pytest.mark.parametrize(("name", "m"), labelled.APPLIANCES.items())
def test_appliance_runs_are_picked_once(shared, name, m):
    power = labelled.appliance(name)
    once, empty = labelled.event_scores(dm.salient_map(power, m)["start"].values, m, labelled.runs(power))
    assert once >= 0.8
    assert empty <= 0.1
