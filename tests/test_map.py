import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hard_series import walk
from oracles import compared
from scipy.spatial.distance import cdist, pdist

import daskmds as dm
from daskmds import simulate
from daskmds.profile import job
from daskmds.view.colours import colouring


@pytest.fixture(scope="module")
def atlas():
    return dm.salient_map(simulate.fridge_year(30), "4h", discords=2)


@pytest.mark.parametrize("shape", [(20, 50), (60, 10), (400, 350)])
def test_equals_classical_mds(shape):
    shapes = np.random.default_rng(0).normal(size=shape).cumsum(1)
    centring = np.eye(len(shapes)) - 1 / len(shapes)
    values, vectors = np.linalg.eigh(-centring @ cdist(shapes, shapes, "sqeuclidean") @ centring / 2)
    placed = dm.embed(xr.Dataset({"shape": (("subsequence", "lag"), shapes)}), 3)
    np.testing.assert_allclose(abs(placed["position"]), abs(vectors * np.sqrt(abs(values)))[:, :-4:-1], atol=1e-7)
    np.testing.assert_allclose(placed["variance_share"], values[:-4:-1] / values.sum())


def test_the_map_does_not_turn_when_the_series_grows(tmp_path):
    # The third shape is rare at first and then common, which turns the principal axes.
    rng = np.random.default_rng(0)
    kinds = np.r_[rng.permutation(np.repeat([0, 1, 2], [10, 10, 4])), [2] * 16]
    sequences = rng.normal(size=(3, 80))[kinds] + 0.1 * rng.normal(size=(40, 80))
    series = np.column_stack([sequences, np.full(40, np.nan)]).ravel()  # gaps leave the picks no room to shift
    old = dm.salient_map(series[: 24 * 81], 80, tmp_path).sortby("start")
    grown, afresh = (dm.salient_map(series, 80, store).sortby("start") for store in (tmp_path, None))

    def movement(new):
        """Of the old picks about their own centre, as a share of their spread."""
        np.testing.assert_array_equal(new["start"][:24], old["start"])
        before, after = old["position"].values, new["position"].values[:24]
        return np.linalg.norm(after - after.mean(0) - before) / np.linalg.norm(before)

    assert movement(afresh) > 1
    assert movement(grown) < 0.01
    np.testing.assert_allclose(pdist(grown["position"]), pdist(afresh["position"]), atol=0.1)


@pytest.mark.parametrize("method", ["paper", "families"])
def test_no_pattern_is_an_empty_result_that_explains_itself(method, tmp_path):
    atlas = dm.salient_map(np.zeros(300), 20, tmp_path / "s", method=method)
    assert atlas["position"].shape == (0, 2)
    xr.testing.assert_equal(dm.open_result(tmp_path / "s", "salient"), atlas)
    assert "No pattern" in dm.plot(atlas).get_suptitle()


def test_discords_are_the_farthest_windows():
    series = np.sin(np.arange(3000) / 8) + 0.01 * walk(3000)
    series[1000:1020] = series[2200:2230:3] = 0
    atlas = dm.salient_map(series, 50, discords=2)
    starts = np.sort(atlas["start"][atlas["role"] == 2])
    assert 950 < starts[0] < 1020 and 2150 < starts[1] < 2230
    assert (atlas["family"][atlas["role"] == 2] == -1).all()


def fridge(fault):
    power = simulate.fridge_year(20).values.copy()
    if fault == "spike":
        power[15_000:15_003] += 400
    elif fault == "never stops":
        power[15_000:15_900] = np.quantile(power, 0.85)
    power[5000:9000] = 2 + np.random.default_rng(0).normal(0, 0.3, 4000)  # on standby
    return power


@pytest.mark.parametrize("options", [{}, {"noise_floor": 5}, {"normalize": False}, {"method": "paper"}])
@pytest.mark.parametrize(("fault", "stop"), [("spike", 15_003), ("never stops", 15_900)])
def test_the_first_discord_is_the_fault_and_not_standby(fault, stop, options):
    power = fridge(fault)
    atlas = dm.salient_map(power, 240, discords=3, **options)
    is_discord = atlas["role"].values == 2
    discords, others = atlas.isel(subsequence=is_discord).sortby("discord_rank"), atlas.isel(subsequence=~is_discord)
    assert 15_000 - 240 < discords["start"][0] < stop
    assert discords["discord_rank"].values.tolist() == [1, 2, 3] and (others["discord_rank"] == -1).all()
    assert abs(others["start"].values[:, None] - discords["start"].values).min() > 120
    windows = compared(power, 240, options.get("normalize", "mean"))
    apart = cdist(windows[discords["start"]], windows)
    apart[abs(discords["start"].values[:, None] - np.arange(len(windows))) <= 60] = np.inf
    np.testing.assert_allclose(discords["discord_distance"], apart.min(1), rtol=1e-6)
    np.testing.assert_allclose(apart[range(3), discords["discord_neighbor"]], apart.min(1), rtol=1e-6)


@pytest.mark.parametrize("method", ["families", "paper"])
@pytest.mark.parametrize("normalize", ["mean", False])
def test_the_map_keeps_the_distances_of_sizes(normalize, method):
    power = simulate.fridge_year(3).values + 1e9
    atlas = dm.salient_map(power, 40, normalize=normalize, method=method, components=40)
    windows = compared(power, 40, normalize)[atlas["start"]]
    assert len(windows) > 10
    np.testing.assert_allclose(cdist(*[atlas["position"]] * 2), cdist(windows, windows), atol=1e-4)
    assert float(atlas["variance_share"].sum()) == pytest.approx(1)
    values = np.lib.stride_tricks.sliding_window_view(power, 40)[atlas["start"][atlas["family"] == 0]]
    np.testing.assert_allclose(atlas["family_value"][0], values.mean(0), rtol=1e-13)


def test_with_the_past_alone_the_beginning_is_no_discord_and_a_fault_is_found_once():
    series = np.sin(np.arange(4000) / 13) * 100 + np.random.default_rng(0).normal(size=4000)
    series[[2000, 2000 + 817]] += 90
    atlas = dm.salient_map(series, 40, discords=1, past_only=True)
    assert 1960 < atlas["start"][atlas["family"] < 0].item() <= 2000


def test_an_append_adds_only_its_pairs_to_the_discords(tmp_path, monkeypatch):
    series, left, run = walk(1100), [], job.run_tiles
    expected = dm.salient_map(series, 30, discords=2)
    monkeypatch.setattr(job, "run_tiles", lambda *args: left.append(args[2].left()) or run(*args))
    found = [dm.salient_map(series[:n], 30, tmp_path, discords=2) for n in (1000, 1100)][1]
    xr.testing.assert_equal(found["discord_distance"], expected["discord_distance"])
    assert len(left) == 4 and left[3] < left[1] / 4


def test_a_join_has_no_map():
    with pytest.raises(dm.InputError, match="against"):
        dm.select_salient(dm.matrix_profile(walk(99), 10, against=walk(50)))
    with pytest.raises(dm.InputError, match="against"):
        dm.salient_map(walk(99), against=walk(50))


def test_a_cut_profile_is_refused():
    with pytest.raises(dm.InputError, match="cut"):
        dm.select_salient(dm.matrix_profile(walk(500), 20).isel(sample=slice(200)))


@pytest.mark.parametrize("color", [None, "time", "Season", "hour", "weekday", "temperature", "role"])
def test_every_pick_is_drawn(atlas, color):
    drawn = dm.plot(atlas, color).axes[0].collections[0].get_offsets()
    np.testing.assert_array_equal(np.sort(drawn, axis=0), np.sort(atlas["position"], axis=0))


def test_colours_come_from_the_middle_of_each_window(atlas):
    middles = atlas["start"].values + 120
    np.testing.assert_array_equal(colouring(atlas, np.arange(30 * 1440)).values, middles)
    hourly = pd.Series(np.arange(720), pd.date_range("2025-01-01 09:00", periods=720, freq="h", tz="Asia/Tokyo"))
    np.testing.assert_array_equal(colouring(atlas, hourly).values, middles // 60)
    for wrong in "humidity", [1, 2, 3]:
        with pytest.raises(dm.InputError, match="color"):
            dm.plot(atlas, wrong)
