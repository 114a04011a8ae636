import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hard_series import walk
from scipy.spatial.distance import cdist, pdist

import daskmds as dm
from daskmds import simulate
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
    np.testing.assert_allclose(pdist(grown["position"]), pdist(afresh["position"]), atol=1e-9)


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
