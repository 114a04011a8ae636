import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import daskmds as dm
from daskmds.history import parts
from daskmds.simulate import swapped_items, two_groups
from daskmds.variables import meanings
from daskmds.view import stream_captions

GROUPS = np.repeat([0, 1], [9, 3])


def stable(rows, seed=0, memory=0.0):
    return two_groups(rows, np.random.default_rng(seed), GROUPS, memory)


def named(result, frame):
    return result["item"].values[result["moved"].values[frame]].tolist()


@pytest.mark.parametrize("name", ["un16", "bakery30"])
def test_matches_r(shared, name):
    folder = shared / "data/binary/reference" / name
    result = dm.monitor(dm.read_records(folder / "input.csv"), by="frame", reference=1).isel(epoch=0)

    def theirs(table):
        return pd.read_csv(folder / f"{table}.csv", index_col=0)

    def agree(ours, table, signs=1):
        np.testing.assert_allclose(
            ours.values.reshape(len(theirs(table)), -1) * signs, theirs(table), rtol=0, atol=1e-9
        )

    signs = np.sign((result["standard_position"].values.reshape(-1, 4) * theirs("standard_coords").values).sum(0))
    agree(result["standard_position"], "standard_coords", signs)
    agree(result["reference_position"], "principal_coords_burt", signs)
    for ours, table in ("mass", "masses"), ("contribution", "contributions"), ("cos2", "cos2_burt"):
        agree(result[ours], table)
    for frame in range(4):
        agree(result["position"][frame], f"suprow_principal_frame{frame}", signs)
    values = theirs("eigenvalues")[:4].fillna(0)
    np.testing.assert_allclose(result["eigenvalue"], values["indicator"], atol=1e-9)
    for kind in "burt", "benzecri", "greenacre":
        np.testing.assert_allclose(result[f"{kind}_share"], values[f"{kind}_pct"] / 100, atol=1e-9)


def test_matches_correspondence_analysis_of_the_burt_table():
    cells = stable(600)
    first, later = (np.stack([~part, part], -1).reshape(300, -1).astype(float) for part in np.split(cells, 2))
    shares = first.T @ first / (first.T @ first).sum()
    mass = shares.sum(1)
    values, vectors = np.linalg.eigh((shares - np.outer(mass, mass)) / np.sqrt(np.outer(mass, mass)))
    standard, burt = vectors[:, :-5:-1] / np.sqrt(mass)[:, None], later.T @ later
    result = dm.monitor(cells, 300, 1)
    np.testing.assert_allclose(result["eigenvalue"][0], values[:-5:-1])
    expected = burt / burt.sum(1, keepdims=True) @ standard
    np.testing.assert_allclose(abs(result["position"].values[1]).reshape(-1, 4), abs(expected), atol=1e-10)


def test_the_papers_example():
    result = dm.monitor(swapped_items(), 500, 1)
    assert result["burt_share"][0, :2].sum() == pytest.approx(0.976, abs=0.005)
    assert result["cluster"].values[0].tolist() == [0] * 24 + [1] * 8
    assert result["changed"].values.tolist() == result["onset"].values.tolist() == [False] * 5 + [True] * 4
    for swaps in range(1, 5):
        assert named(result, 4 + swaps) == [f"item {k + first}" for first in (1, 25) for k in range(swaps)]
    assert "item 25 goes less with item" in " ".join(stream_captions.rows_along(result, "finding")["sentence"])


@pytest.mark.parametrize(("memory", "sizes"), [(0, [400, 400]), (0, [1500, 150]), (0.9, [3000, 3000])])
def test_false_alarms_are_rare(memory, sizes):
    frames = np.repeat([0, 1], sizes)
    runs = (dm.monitor(np.c_[stable(sum(sizes), seed, memory), frames], by=12, reference=1) for seed in range(100))
    p_values = np.array([run["p_value"].values[1] for run in runs])
    assert (p_values <= 0.05).sum() <= 10
    assert 0.4 < p_values.mean() < 0.6


def test_a_lasting_shift_has_one_onset():
    cells = stable(8000)
    cells[2000:, [0, 11]] = cells[2000:, [11, 0]]
    cells[6000:, 4] = True
    result = dm.monitor(cells, 1000, 2)
    assert np.flatnonzero(result["changed"]).tolist() == [2, 3, 4, 5, 6, 7]
    assert np.flatnonzero(result["onset"]).tolist() == [2, 6]
    assert named(result, 7) == ["0", "4", "11"]


def test_a_change_off_the_first_two_axes():
    cells = stable(1000)
    cells[500:, 2] = cells[500:, 3]
    assert named(dm.monitor(cells, 500, 1, components=2), 1) == ["2", "3"]


def test_a_small_change_in_many_records_is_significant_but_not_changed():
    cells = stable(400_000)
    cells[200_000::12, 0] = False
    frame = dm.monitor(cells, 200_000, 1).isel(frame=1)
    assert frame["p_value"] < 0.01 and not frame["changed"]
    assert named(dm.monitor(cells, 200_000, 1, min_effect=0.02), 1) == ["0"]


def test_constant_absent_and_new_items_and_empty_frames():
    times = pd.date_range("2024-01-01", periods=6 * 288, freq="5min")
    table = pd.DataFrame(stable(len(times)), times).assign(on=True, new=(times.day > 2) & (times.minute == 0))
    table.loc["2024-01-03", 5] = False
    result = dm.monitor(table.drop(table.loc["2024-01-04"].index)[:-100], "1D", 2, refresh=2)
    assert meanings(result["status"])[1:].tolist() == [
        "reference",
        "tested",
        "too little data",
        "tested",
        "still filling",
    ]
    assert meanings(result["item_status"])[:, -2:].tolist() == [["constant", "absent"], ["constant", "active"]]
    assert named(result, 2) == ["5", "new"]
    gaps = result["position"].isnull().all("component")
    assert gaps.sel(item="5")[2].values.tolist() == [False, True]
    assert gaps.sel(item="new")[1:3].values.tolist() == [[False, True], [False, False]]
    assert gaps[3].all() and gaps.sel(item="on", level=0).all()


def test_a_refreshed_map_lies_as_the_last_did():
    # Equal groups have equal eigenvalues, so each fit alone turns its axes at random.
    cells = two_groups(12_000, np.random.default_rng(0), np.repeat([0, 1, 2], 5))
    result = dm.monitor(cells, 2000, 1, refresh=1, components=3)
    assert result["reference_start"].values.tolist() == [0, 1, 2, 3, 4]
    assert abs(result["reference_position"].diff("epoch")).max() < 0.06
    assert (result["cluster"] == result["cluster"][0]).all()
    np.testing.assert_allclose(result["contribution"].sum(["item", "level"]), 1)


def test_a_refreshed_maps_shares_are_those_of_its_stored_axes():
    cells = two_groups(4000, np.random.default_rng(0), np.repeat([0, 1], [7, 3]))
    cells[2000:] = two_groups(2000, np.random.default_rng(1), np.arange(10) % 3)
    last = dm.monitor(cells, 1000, 1, refresh=1).isel(epoch=-1)
    inertia = (last["mass"] * last["reference_position"] ** 2).sum(["item", "level"])
    total = (np.corrcoef(cells[2000:3000].T) ** 2).sum() / 10**2
    np.testing.assert_allclose([last["burt_share"] * total, last["eigenvalue"] ** 2], [inertia, inertia])


def test_rare_items_are_projected_and_tested_but_set_no_axis():
    cells = np.c_[stable(4000), np.zeros((4000, 2), bool)]
    cells[:2000:500, -2:] = cells[2000::4, -1] = True
    result = dm.monitor(cells, 2000, 1)
    assert meanings(result["item_status"])[0, -3:].tolist() == ["active", "rare", "rare"]
    assert result["reference_position"].notnull().all() and named(result, 1) == ["13"]
    np.testing.assert_allclose(result["eigenvalue"], dm.monitor(cells[:, :-2], 2000, 1)["eigenvalue"])
    assert (dm.monitor(cells, 2000, 1, min_count=1)["item_status"] == 0).all()


def test_findings_keep_their_names_in_a_slice_and_cite_no_undefined_correlation():
    table = swapped_items().assign(new=lambda table: table["item 9"] & (table.index >= 3500))
    result = dm.monitor(table, 500, 1)
    found = stream_captions.by_frame(result.isel(frame=[7, 2], item=slice(20, None)), "finding")
    assert list(found) == [0] and set(found[0]["item"]) == {"item 25", "item 26", "item 27", "new"}
    assert "new" not in result["finding_partner"].values
    assert found[0].query("item == 'new'")["sentence"].str.startswith("new is new").tolist() == [True]
    assert "frame 7 begins a change" in dm.explore(result.isel(frame=slice(6, None))).html


def test_too_few_blocks_are_too_little_data():
    result = dm.monitor(stable(2000), 500, 3, block=500)
    assert meanings(result["status"])[3] == "too little data" and "shorter block" in result["reason"].values[3]
    timed = pd.DataFrame(stable(2880), pd.date_range("2024", periods=2880, freq="min"))
    assert dm.monitor(timed, "1D", 1, block="2h")["block_rows"].item() == 120


def test_the_fit_takes_the_most_frequent_items():
    rng = np.random.default_rng(0)
    lines = pd.DataFrame({"record": np.repeat(np.arange(4000), 4), "item": rng.zipf(1.3, 16_000) % 5000})
    result = dm.monitor(lines, 1000, 2, max_items=5)
    assert result["item"].values[result["item_status"].values[0] == 0].tolist() == ["1", "2", "3", "4", "5"]
    assert result.sizes["item"] + result.sizes["left_out"] == lines["item"].nunique()


def test_partitions_order_and_memory_make_no_difference(monkeypatch, workers):
    table = swapped_items(144).assign(time=pd.date_range("2024", periods=9 * 144, freq="10min"))
    expected = dm.monitor(table, "1D", 2)
    monkeypatch.setattr(parts, "MEMORY", 3000)
    shuffled = table.sample(frac=1, random_state=0).reset_index(drop=True)
    xr.testing.assert_identical(dm.monitor(dd.from_pandas(shuffled, 5), "1D", 2), expected)


def test_the_un_votes_name_the_eastern_bloc(shared):
    votes = dm.read_records(shared / "data/binary/un_votes_wide.csv.gz", absent=["abstain", ""]).compute()
    votes = votes.assign(year=votes["time"].dt.year).query("1983 <= year <= 1992")
    result = dm.monitor(votes, by="year", reference=6)
    assert result["moved"].sel(frame=[1991, 1992], item=["Poland", "Hungary", "Bulgaria"]).all()


def test_ordinary_aras_days_are_not_flagged(shared):
    result = dm.monitor(dm.read_records(shared / "data/binary/aras_house_a", columns="0-19"), 86400, 25)
    assert meanings(result["status"])[25:].tolist() == ["tested"] * 5
    assert result["changed"].sum() <= 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reference": 9}, "fill only 4"),
        ({"alpha": 5}, "alpha"),
        ({"block": "1h"}, "no time"),
        ({"refresh": 0}, "refresh"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.monitor(stable(400), 100, **{"reference": 1} | options)


def test_a_reference_without_variation_is_refused():
    with pytest.raises(dm.InputError, match="Fewer than two items vary"):
        dm.monitor(np.zeros((100, 4)), 10, 2)


def test_the_labels_of_100_items_do_not_overlap():
    cells = two_groups(2000, np.random.default_rng(0), np.arange(100) % 4)
    figure = dm.plot(dm.monitor(pd.DataFrame(cells).add_prefix("sensor "), 1000, 1), view="map")
    figure.draw_without_rendering()
    from matplotlib.text import Text

    boxes = [Text.get_window_extent(label) for label in figure.axes[0].texts]
    assert len(boxes) == 100
    assert max(box.count_overlaps(boxes) for box in boxes) == 1
