import json

import labelled
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from test_families import planted

import daskmds as dm
from daskmds.salient import window_length


def test_the_length_of_planted_shapes_is_chosen_and_shown():
    atlas = dm.salient_map(planted()[0])
    m, curve = atlas.attrs["window"], atlas["window_bits_saved"]
    assert 60 <= m <= 100 and atlas["family_size"].values.tolist() == [12, 6]
    assert atlas["window_rank"].sel(window_length=m) == 1 and curve.sel(window_length=m) == curve.max()
    assert "How the window was chosen" in [axes.get_title("left") for axes in dm.plot(atlas).get_axes()]


def test_a_long_cycle_is_chosen_from_a_coarser_sample(monkeypatch):
    monkeypatch.setattr(window_length, "_LONGEST_TRIED", 64)
    monkeypatch.setattr(window_length, "_MOST_SAMPLES", 2**13)
    rng = np.random.default_rng(0)
    series = np.tile(rng.normal(size=100).cumsum().repeat(3), 100) + rng.normal(size=30_000)
    assert window_length.bits_by_length(series, 1, 0).peaks()[0] == 300


@pytest.mark.parametrize("name", labelled.patternless(1, 0))
def test_noise_has_no_window(name):
    atlas = dm.salient_map(labelled.patternless(5000, 1)[name], "auto")
    assert atlas.attrs["window"] == atlas.sizes["subsequence"] == atlas["window_bits_saved"].max() == 0


def test_a_store_keeps_its_choice_once_there_is_one(cli):
    series = np.r_[np.random.default_rng(0).normal(size=1000), planted()[0], np.sin(np.arange(4000) / 3)]

    def night(n, *words):
        np.savetxt("x.csv", series[:n])
        return cli("map", "x.csv", "--store", "s.zarr", *words).stdout

    assert "no window was chosen" in night(1000)
    cli("report", "s.zarr", "--out", "a.html", "--out", "a.png", "--out", "a.csv")
    assert "was chosen by the bits" in night(7000)
    first = dm.open_result("s.zarr", "salient")
    assert json.loads(night(11_000, "--json"))["window"] == first.attrs["window"]
    xr.testing.assert_equal(dm.open_result("s.zarr", "salient")["window_rank"], first["window_rank"])
    night(11_000, "--window", 50, "--revise")
    assert json.loads(night(11_000, "--json"))["window"] == 50
    assert "window_rank" not in dm.open_result("s.zarr", "salient")
    assert json.loads(night(11_000, "--window", "auto", "--revise", "--json"))["window"] != 50


@pytest.mark.parametrize(("period", "noise"), [(8, 0), (24, 0.05), (144, 0.2), (700, 0.05)])
def test_a_smooth_cycle_is_one_period(period, noise):
    series = np.sin(2 * np.pi * np.arange(6000) / period) + np.random.default_rng(0).normal(0, noise, 6000)
    assert window_length.bits_by_length(series, 1, 0).peaks()[0] == pytest.approx(period, 0.01)


def test_without_a_pattern_neither_gaps_nor_discords_pass_in_silence():
    noise = np.random.default_rng(0).normal(3, 0.4, 3000).round()
    with pytest.raises(dm.InputError, match="For discords, give a window"):
        dm.salient_map(noise, discords=1)
    times = pd.date_range("2024", periods=3000, freq="min")
    with pytest.raises(dm.InputError, match="max_gap"):
        dm.salient_map(dm.read_series(pd.Series(np.sin(np.arange(3000) / 9), times)[times.minute % 12 > 0], max_gap=0))


def test_too_short_a_series_is_refused():
    with pytest.raises(dm.InputError, match="Give a window"):
        dm.salient_map(np.arange(50))


def test_one_beat_and_one_run(shared):
    beats = window_length.bits_by_length(np.load(shared / "data/ecg/mitdb_215.npz")["x"][:20_000].astype(float), 1, 0)
    assert 150 < beats.peaks()[0] < 240
    assert 105 < window_length.bits_by_length(labelled.appliance("Dishwasher")[-100_000:], 1, 0).peaks()[0] < 175
