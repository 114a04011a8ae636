"""A map that is grown in a store, and projected on."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import daskmds as dm
from daskmds import simulate

M, DAY = 40, 1440
LAGS = np.linspace(0, 1, M)
KINDS = 900 * np.sin(np.pi * LAGS) ** 2 * np.array([np.sin(9 * LAGS) > 0, 1 - LAGS, np.sin(31 * LAGS) ** 2])


def house(days, first_of_third=np.inf, seed=0):
    """Events of two kinds, and of a third from that day on. Also their starts and kinds."""
    rng = np.random.default_rng(seed)
    power, starts = 100 + rng.normal(0, 2, days * DAY), np.arange(days * 8) * 180 + rng.integers(10, 120, days * 8)
    kinds = np.where(
        (starts >= first_of_third * DAY) & (np.arange(len(starts)) % 2 == 0), 2, rng.integers(2, size=len(starts))
    )
    power[starts[:, None] + np.arange(M)] += KINDS[kinds]
    clock = pd.date_range("2025-03-25", periods=len(power), freq="min", tz="Europe/Berlin")
    series = pd.Series(power.round(1), clock, name="power")
    series.attrs["units"] = "W"
    return series, starts, kinds


def picks(atlas):
    return set(zip(atlas["time"].values.tolist(), atlas["family"].values.tolist(), strict=True))


def families_by_kind(atlas, starts, kinds):
    nearest = abs(atlas["start"].values[:, None] - starts).argmin(0)
    assert abs(atlas["start"].values[nearest] - starts).max() < M / 2
    return [set(atlas["family"].values[nearest[kinds == kind]].tolist()) for kind in np.unique(kinds)]


@pytest.mark.parametrize("normalize", [True, "mean"])
def test_families_last_and_a_new_kind_gets_a_new_number(normalize, tmp_path):
    series, starts, kinds = house(7, 5)
    maps = [dm.salient_map(series[: days * DAY], M, tmp_path, normalize=normalize) for days in range(4, 8)]
    for before, after in pairwise(maps):
        assert picks(before) <= picks(after)
        assert after.attrs["picks_kept"] == after.attrs["picks_earlier"] == before.sizes["subsequence"]
    assert [atlas["pattern"].values.tolist() for atlas in maps] == [[0, 1], [0, 1], [0, 1, 2], [0, 1, 2]]
    first, second, third = families_by_kind(maps[-1], starts, kinds)
    assert third == {2} and sorted([*first, *second]) == [0, 1]
    np.testing.assert_allclose(maps[1]["position"][: maps[0].sizes["subsequence"]], maps[0]["position"], atol=1e-9)


def test_few_picks_of_a_real_house_give_way(shared, tmp_path):
    power = dm.read_series(shared / "data/power/refit_house2/REFIT_House2_2014-06.csv.gz", "Aggregate").values
    maps = [dm.salient_map(power[: days * DAY], 60, tmp_path, discords=3) for days in range(7, 13)]
    maps = [{pick for pick in picks(atlas) if pick[1] >= 0} for atlas in maps]
    for before, after in pairwise(maps):
        assert len(before & after) >= 0.96 * len(before) > 50


def test_the_summary_names_a_new_family_and_afresh_starts_anew(cli):
    series = house(7, 5)[0]
    series[: 5 * DAY].to_csv("a.csv")
    series[5 * DAY :].to_csv("b.csv")
    words = "--window", M, "--store", "s"
    assert "New family" not in cli("map", "a.csv", *words).stdout
    assert "New family 2: 8 picks" in cli("map", "b.csv", *words).stdout
    assert json.loads(cli("map", *words, "--json").stdout)["new_families"] == [2]
    assert "New family" not in cli("map", *words, "--afresh").stdout
    xr.testing.assert_equal(dm.open_result("s", "salient"), dm.salient_map(dm.read_series("?.csv"), M))


def test_revised_readings_may_found_a_family(tmp_path):
    series = house(5)[0]
    dm.salient_map(series, M, tmp_path)
    series.iloc[DAY : 3 * DAY] = house(5, 0)[0].iloc[DAY : 3 * DAY]
    assert dm.salient_map(series, M, tmp_path, revise=True)["family_size"].sel(pattern=2) == 8


def test_numbers_outlast_forgetting_and_are_never_used_again(cli):
    series = house(9, 0)[0]
    series.iloc[4 * DAY :] = house(9)[0].iloc[4 * DAY :]
    before = dm.salient_map(series, M, "s")
    cli("forget", "s", "--before", "2025-03-29")
    after = dm.salient_map(series, M, "s")
    assert picks(after) == picks(before.isel(subsequence=before["start"].values >= 4 * DAY))
    kept = [*Path("s").glob("*/families*.parquet")]
    assert {pd.read_parquet(path)["label"].min() for path in kept} == {after["time"].values[0].astype(int)}
    assert after.sizes["pattern"] == 2 and before.sizes["pattern"] == 3
    later = house(12, 9)[0][9 * DAY :]
    assert set(dm.salient_map(later, M, "s")["pattern"].values) - set(after["pattern"].values) == {3}


def test_a_damaged_map_comes_out_as_it_was_and_a_damaged_ledger_is_named(folder):
    series = house(7, 5)[0]
    grown = [dm.salient_map(series[: days * DAY], M, "s", discords=1) for days in (4, 7)][1]
    Path("s/salient/start/c/0").unlink()
    xr.testing.assert_identical(dm.salient_map(series, M, "s", discords=1), grown)
    Path("s/salient/start/c/0").unlink()
    Path("s/history/families.parquet").write_bytes(b"x")
    with pytest.raises(dm.InputError, match="afresh"):
        dm.salient_map(series, M, "s", discords=1)
    assert dm.salient_map(series, M, "s", afresh=True).sizes["pattern"] == 3


@pytest.fixture(scope="module")
def mapped():
    series, starts, kinds = house(4)
    return series, dm.salient_map(series, M, normalize="mean"), starts, kinds


@pytest.mark.parametrize("options", [{}, {"normalize": "mean"}, {"normalize": False}])
def test_a_projection_finds_the_known_kinds_and_leaves_out_the_rest(options, mapped):
    atlas, (later, starts, kinds) = dm.salient_map(mapped[0], M, **options), house(3, 0, seed=1)
    placed, is_known = dm.project(later, atlas), kinds < 2
    assert families_by_kind(placed, starts[is_known], kinds[is_known]) == families_by_kind(atlas, *mapped[2:])
    assert placed.sizes["subsequence"] == is_known.sum()
    assert placed.attrs["share_explained"] == pytest.approx(is_known.sum() * M / len(later))
    centres = [own["position"].groupby("family").mean() for own in (atlas, placed)]
    assert abs(centres[0] - centres[1]).max() < 0.05 * abs(centres[0]).max()


def test_a_series_projects_onto_its_own_map_in_any_unit(mapped):
    series, atlas, *_ = mapped
    kilowatts = series / 1000
    kilowatts.attrs = {"units": "kW"}
    placed = dm.project(kilowatts, atlas)
    assert picks(placed) == picks(atlas)
    np.testing.assert_allclose(1000 * placed["position"], atlas["position"], atol=1e-6)
    one = dm.project(series, atlas.isel(subsequence=atlas["family"] == 1))
    assert one["family_size"].values.tolist() == [0, int(atlas["family_size"][1])]
    assert "family 1" in dm.explore(one).html and dm.plot(one).axes
    assert dm.project(np.zeros(500), atlas).attrs["share_explained"] == 0
    for wrong, cause in (series[::2], "every"), (series[:10], "too short"):
        with pytest.raises(dm.InputError, match=cause):
            dm.project(wrong, atlas)


def test_a_map_without_templates_or_axes_is_projected_on(mapped):
    atlas = dm.salient_map(mapped[0], M)
    placed = dm.project(mapped[0], atlas.drop_dims("template").drop_vars(["map_axis", "map_origin", "variant"]))
    assert picks(placed) == picks(atlas)
    np.testing.assert_allclose(placed["position"], atlas["position"], atol=1e-9)


def test_project_on_the_command_line(cli, mapped):
    dm.salient_map(mapped[0], M, "map")
    house(2, seed=1)[0].resample("30s").ffill().to_csv("finer.csv")
    assert "16 picks" in cli("project", "finer.csv", "--onto", "map", "--store", "s").stdout
    assert dm.open_result("s", "salient").attrs["step"] == "1min"
    assert "another store" in cli("project", "--onto", "map", "--store", "map", status=2).stderr


def test_picks_are_chosen_and_grouped_in_one_line(mapped, tmp_path):
    dm.salient_map(mapped[0], M, tmp_path)
    atlas = dm.open_result(tmp_path, "salient")
    assert atlas.sel(time=slice("2025-03-25 23:00", "2025-03-26 22:59")).sizes["subsequence"] == 8
    assert atlas["start"].resample(time="1D", offset="23h").count().values.tolist() == [8] * 4
    picks = atlas[["time", "family", "mean"]]
    assert set(picks.swap_dims(subsequence="time").dims) == {"time"} and "time" in picks.to_dataframe()
    energies = atlas["energy"].groupby("family").mean().values
    np.testing.assert_allclose(sorted(energies), sorted(KINDS[:2].sum(1) / 60), rtol=0.02)


def test_the_table_is_in_time_order_with_offsets_and_is_the_export(cli):
    series = house(7)[0]
    table = dm.to_table(dm.salient_map(series, M, "s", discords=1).sortby("bits_saved"))
    assert table["time"].tolist() == series.index[table["start"]].tolist() == sorted(table["time"])
    assert (table["end"] - table["time"] == pd.Timedelta(minutes=M)).all()
    cli("report", "s", "--out", "picks.csv")
    saved = pd.read_csv("picks.csv")
    assert saved.columns.tolist() == table.columns.tolist() and saved["start"].equals(table["start"])
    assert {time[-6:] for time in saved["time"]} == {"+01:00", "+02:00"}
    assert "energy" not in dm.to_table(dm.salient_map(series.values, M))
    assert dm.to_table(dm.search(series, series[500:540], 3))["start"][0] == 500


def test_each_sample_has_the_family_of_the_nearest_pick_that_holds_it():
    power = simulate.fridge_year(4)
    atlas = dm.salient_map(power, 100, discords=1)
    apart = abs(np.arange(power.size)[:, None] - (atlas["start"].values + 49.501))
    expected = np.where(apart.min(1) < 50, atlas["family"].values[apart.argmin(1)], -1)
    assert np.diff(atlas["start"]).min() < 100 and len(set(expected)) > 1
    np.testing.assert_array_equal(dm.label(power.values, atlas), expected)
    xr.testing.assert_equal(dm.label(power[1000::3], atlas), power.copy(data=expected)[1000::3])
    with pytest.raises(dm.InputError, match="whole series"):
        dm.label(power.values[1000:], atlas)
