"""Episodes, cycles, references and summaries of streams. benchmarks/onsets.py has their rates."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import chi2_contingency

import daskmds as dm
from daskmds.simulate import two_groups
from daskmds.stream.blocks import Frame
from daskmds.stream.contrasts import Contrast, Rates
from daskmds.variables import meanings

ITEMS = ["pump", "valve", "fan", "door", "belt"]
DAYS = pd.date_range("2025-01-06", periods=400)  # from a Monday


def shares(days, weekend=1.0):
    usual = pd.DataFrame([[0.5, 0.3, 0.2, 0.4, 0.1]] * days, columns=ITEMS)
    return usual.mul(np.where(usual.index % 7 < 5, 1, weekend), axis=0)


def drawn(shares, rows=144, seed=0, frame="1D", start=DAYS[0]):
    cells = np.random.default_rng(seed).random((len(shares) * rows, shares.shape[1])) < shares.values.repeat(rows, 0)
    times = pd.date_range(start, periods=len(cells), freq=pd.Timedelta(frame) / rows, name="time")
    return pd.DataFrame(cells, times, shares.columns)


def episodes(result):
    """Each one's item, the place of its onset, and whether it is open."""
    places = pd.Index(result["frame"].values).get_indexer(result["episode_frame"].values)
    assert result["item_onset"].sum() == len(places)
    assert result["item_onset"].sel(frame=result["episode_frame"], item=result["episode_item"]).all()
    assert (result["onset"] == result["item_onset"].any("item")).all()
    return list(
        zip(result["episode_item"].values, places.tolist(), result["episode_open"].values.tolist(), strict=True)
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_contrast_is_the_lesser_of_the_arcsine_test_and_the_g_test(seed):
    rng = np.random.default_rng(seed)
    known, counts = rng.integers(200, 2000, 2), rng.integers(20, 200, (3, 2))  # by kind; by frame and kind
    known_hits, hits = rng.binomial(known, rng.uniform(0, 0.2, 2)), rng.binomial(counts, rng.uniform(0, 0.6))

    def rates(hits, records):
        return Rates(*(np.stack([own, 0 * own + rest], -1)[..., None] for own, rest in ((hits, 0.0), (records, 1e18))))

    contrast = Contrast(rates(known_hits, known))
    for frame, kind in np.ndindex(counts.shape):
        found = contrast.add(kind, rates(hits[frame, kind], counts[frame, kind]))
    weights = counts.sum(0) / counts.sum()
    now, then, size = hits.sum() / counts.sum(), weights @ (known_hits / known), 1 / (weights**2 / known).sum()
    effect = np.sin(abs(np.arcsin(now**0.5) - np.arcsin(then**0.5)))
    z = 2 * effect / np.sqrt(1 / counts.sum() + 1 / size)
    table = np.array([[now, 1 - now], [then, 1 - then]]) * [[counts.sum()], [size]]
    expected = min(z, chi2_contingency(table, lambda_="log-likelihood")[0] ** 0.5) if z > 2 else z
    np.testing.assert_allclose(
        [found.square[0] ** 0.5, found.effect[0], *contrast.figures(0, False)], [expected, effect, then, now]
    )


@pytest.mark.parametrize("memory", [0, 0.9])
def test_a_stable_stream_has_hardly_an_onset(memory):
    runs = (two_groups(200 * 128, np.random.default_rng(seed), [0, 0, 0, 1, 1], memory) for seed in range(4))
    assert sum(dm.monitor(cells, 200)["onset"].sum() for cells in runs) <= 1


def test_a_launch_a_loss_and_a_small_change_each_open_once():
    planned = shares(110).assign(scone=0.0)
    planned.loc[35:, "scone"], planned.loc[50:, "belt"], planned.loc[70:, "door"] = 0.03, 0, 0.3
    result = dm.monitor(drawn(planned, 60, seed=1))
    (launch, loss, small), table = episodes(result), dm.to_table(result)
    assert [launch[::2], loss[::2], small[::2]] == [("scone", True), ("belt", True), ("door", True)]
    assert 35 <= launch[1] < 47 and 50 <= loss[1] < 54 and 70 < small[1] < 100
    assert table["sentence"].str.split(":").str[0].tolist() == ["scone is new", "belt is gone", "door is rarer"]
    assert (
        table["frame"].tolist() == DAYS[[launch[1], loss[1], small[1]]].tolist()
        and table["since"][2] < table["frame"][2]
    )


def test_an_episode_ends_when_the_item_is_back_and_not_in_an_outage():
    planned = shares(40)
    planned.loc[[*range(12, 22), *range(30, 40)], "pump"] = 0.1
    table = drawn(planned)
    result = dm.monitor(table.drop(table.loc[DAYS[15] : DAYS[18]].index), reference=10)
    assert episodes(result) == [("pump", 12, False), ("pump", 30, True)]
    assert DAYS[21] <= result["episode_last"].values[0] <= DAYS[22]
    assert "Look at the logger" in result["reason"].values[16]


def test_a_change_of_partners_is_laid_to_the_item_that_changed():
    cells = two_groups(6000, np.random.default_rng(0), np.repeat([0, 1], 6))
    cells[2000:4000, 0], cells[3000:, 7] = cells[:2000, 11], cells[3000:, 1] ^ (np.arange(3000) % 5 == 0)
    assert episodes(dm.monitor(cells, 500, 3)) == [("0", 4, False), ("7", 6, True)]


@pytest.mark.parametrize("refresh", [1, 7])
def test_a_refresh_neither_ends_an_episode_nor_takes_its_end_for_a_change(refresh):
    planned = shares(60)
    planned.loc[14:44, "pump"] = 0.1
    table = drawn(planned)
    during = dm.monitor(table[: 45 * 144], reference=7, refresh=refresh)
    assert episodes(during) == [("pump", 14, True)] and not during["moved"].sel(item="pump")[-7:].any()
    assert episodes(dm.monitor(table, reference=7, refresh=refresh)) == [("pump", 14, False)]


@pytest.mark.parametrize("cycle", [None, "7D", 7])
def test_a_weekly_cycle_neither_hides_a_drop_nor_ends_its_episode(cycle):
    planned = shares(60, weekend=0.2)
    planned.loc[35:, "pump"] = 0.1
    result = dm.monitor(drawn(planned), cycle=cycle)
    assert episodes(result) == [("pump", 35, True)] and result.attrs["cycle"] == "7D"
    assert result["frame_kind"].values[:7].tolist() == [0, 0, 0, 0, 0, 1, 1]
    assert result["moved"].sel(item="pump").values[35:].tolist() == [day % 7 < 5 for day in range(35, 60)]
    assert "cycle" not in dm.monitor(drawn(shares(30))).attrs


def test_a_daily_cycle_keeps_to_the_local_clock():
    hours = pd.date_range("2025-03-25", "2025-04-02", freq="h", tz="Europe/Berlin", inclusive="left")
    planned = shares(len(hours)).mul(np.where((hours.hour >= 8) & (hours.hour < 18), 1, 0.1), axis=0)
    result = dm.monitor(drawn(planned, 120, frame="1h", start=hours[0]), "1h", 72)
    assert result.attrs["cycle"] == "1D" and episodes(result) == []


def test_half_a_day_is_not_taken_for_a_change():
    table = drawn(shares(32))
    table["pump"] = (table.index.hour < 12) ^ (np.random.default_rng(1).random(len(table)) < 0.05)
    assert episodes(dm.monitor(table.drop(table.loc["2025-02-05 12:00":"2025-02-05 23:59"].index))) == []


def test_closed_days_are_expected_and_outages_do_not_use_up_the_reference(cli):
    table = drawn(shares(30))
    table = table[(table.index.day_of_week < 6) & ~table.index.normalize().isin(DAYS[[2, 3, 23]])]
    command = "monitor", "*.csv", "--reference", 12, "--store", "s", "--fail-on-change"
    table[: DAYS[20]].to_csv("a.csv")
    assert "the reference is 2025-01-06 to 2025-01-21" in cli(*command).stdout
    table[DAYS[20] : DAYS[22] - pd.Timedelta("1s")].to_csv("b.csv")
    cli(*command)
    table[DAYS[22] :].to_csv("c.csv")
    assert "Too little data in '2025-01-29': it has no records" in cli(*command, status=4).stdout
    assert meanings(dm.open_result("s", "stream")["status"])[[20, 21, 27]].tolist() == [
        "expected empty",
        "tested",
        "expected empty",
    ]


@pytest.mark.parametrize(
    "reference", ["2025-01-09/2025-01-15", (DAYS[3], DAYS[9].date()), slice("2025-01-09", "2025-01-15")]
)
def test_a_reference_of_dates(reference):
    planned = shares(14)
    planned.loc[[0, 1, 2, 12, 13], "fan"] = 0.7
    result = dm.monitor(drawn(planned), reference=reference)
    assert np.flatnonzero(result["status"] == 0).tolist() == list(range(3, 10))
    assert episodes(result) == [("fan", 12, True)] and result["changed"][:3].all()


def test_months_and_the_references_last_day(cli):
    drawn(shares(400), 12).to_csv("a.csv")
    for frame, reference, days in ("1MS", "2025-02/2025-04", "02-01 to 2025-04-30"), ("7D", 4, "01-06 to 2025-02-02"):
        assert (
            f"reference is 2025-{days}." in cli("monitor", "a.csv", "--frame", frame, "--reference", reference).stdout
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reference": "2025-01-09"}, "a first and a last date"),
        ({"reference": "2025-01-09/2025-02-31"}, "a first and a last date"),
        ({"reference": "2024-01-01/2024-02-01"}, "No frame with records"),
        ({"reference": "2025-01-06/2025-01-08", "frame": 100}, "not by time"),
        ({"cycle": "36h"}, "no whole number"),
        ({"cycle": "7D"}, "shorter than the cycle"),
        ({"cycle": "1D", "frame": 100}, "count of frames"),
    ],
)
def test_bad_references_and_cycles_are_refused(options, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.monitor(drawn(shares(5)), **{"reference": 3} | options)


def nights(cli, table):
    def run(first, stop, status=0):
        table[first * 144 : stop * 144].to_csv(f"{first:02}.csv")
        return cli("monitor", "*.csv", "--reference", 10, "--store", "s", "--fail-on-change", status=status).stdout

    return run


def test_the_summary_gives_what_is_new_by_size_and_then_what_is_open(cli):
    planned = shares(24)
    planned.loc[12:19, "valve"], planned.loc[15:, "pump"], planned.loc[16:, "belt"] = 0.8, 0.1, 0.95
    run = nights(cli, drawn(planned))
    assert run(0, 14, 3).startswith("1 new alarm:\n2025-01-18: a change begins: valve is more common")
    lines = run(14, 18, 3).splitlines()
    starts = "2 new alarms", "2025-01-22: a change begins: belt", "2025-01-21: a change begins: pump is rarer"
    assert all(map(str.startswith, lines, (*starts, "Still open, since 2025-01-18: valve")))
    printed = run(18, 24)
    assert printed.startswith("No new alarm in the 6 frames") and "Back to normal: valve" in printed
    facts = json.loads(cli("monitor", "--reference", 10, "--store", "s", "--json").stdout)
    assert [(own["item"], own["open"], own["new"]) for own in facts["episodes"]][1:] == [
        ("pump", True, False),
        ("valve", False, False),
    ]


def test_accept_closes_the_episodes_and_makes_the_present_the_reference(cli):
    planned = shares(32)
    planned.loc[12:27, "pump"] = 0.1
    run = nights(cli, drawn(planned))
    run(0, 14, 3)
    assert "accept" in cli("forget", "s", "--before", "2025-01-12", status=2).stderr
    assert "'pump'" in cli("accept", "s").stdout and "nothing was changed" in cli("accept", "s").stdout
    accepted = dm.open_result("s", "stream")
    cli("monitor", "--reference", 10, "--store", "s", "--fail-on-change")
    xr.testing.assert_equal(dm.open_result("s", "stream"), accepted)
    assert "pump" not in run(14, 15) + run(15, 28)
    result = dm.open_result("s", "stream")
    assert not result["moved"].sel(item="pump")[14:].any() and result["reference_start"][-1] == 13
    assert "pump is more common" in run(28, 32, 3)
    assert dm.to_table(dm.open_result("s", "stream"))["accepted"].tolist() == [True, False]


def test_late_records_that_move_an_onset_do_not_raise_it_again(cli):
    planned = shares(16)
    planned.loc[12:, "pump"] = 0.1
    run = nights(cli, drawn(planned))
    run(0, 12)
    run(13, 16, 3)
    assert "Still open, since 2025-01-18" in run(12, 13)


def test_frames_are_counted_and_tested_in_tasks():
    on_driver = []

    with pytest.MonkeyPatch.context() as patch:
        tables, driver = Frame.tables, threading.current_thread()
        patch.setattr(
            Frame, "tables", lambda *args: on_driver.append(threading.current_thread() is driver) or tables(*args)
        )
        dm.monitor(drawn(shares(8)), reference=4)
    assert on_driver and not any(on_driver)


def test_the_bakery(shared):
    result = dm.monitor(dm.read_records(shared / "data/binary/bakery.csv"))
    onsets = dm.to_table(result).groupby("item")["frame"].agg(list)
    assert result["onset"].sum() < 20
    for item, launch in ("Toast", "2016-12-02"), ("Baguette", "2017-01-25"):
        assert [(day - pd.Timestamp(launch)).days in range(8) for day in onsets[item]] == [True]
    first = result.isel(epoch=0)
    sizes = np.bincount(first["cluster"].values[first["item_status"] == 0])
    assert sizes.max() < sizes.sum() / 2 and first["contribution"].sum("level")[:, :2].max() < 0.3


def test_accept_leaves_other_items_their_reference_and_forgets_the_onsets_own_frame(cli):
    planned = shares(50)
    planned.loc[13:, "pump"], planned.loc[14:, "door"] = 0, 0.28
    table = drawn(planned)
    table.loc["2025-01-18 06:00":"2025-01-18 23:59", "pump"] = False
    run = nights(cli, table)
    run(0, 13, 3)
    cli("accept", "s")
    run(13, 50, 3)
    assert [own[::2] for own in episodes(dm.open_result("s", "stream"))] == [("pump", False), ("door", True)]


def test_an_item_that_relapses_must_stay_back_for_longer(cli):
    planned = shares(90).assign(press=lambda table: 0.5 * (table.index >= 28) * (table.index % 7 < 5))
    run = nights(cli, drawn(planned))
    run(0, 56, 3)
    assert episodes(dm.open_result("s", "stream")) == [("press", 28, False), ("press", 35, True)]
    cli("accept", "s")
    run(56, 90)


def test_a_turn_to_the_other_side_is_a_new_episode_and_a_worsening_is_not():
    planned = shares(30)
    planned.loc[12:, ["pump", "valve"]], planned.loc[20:, ["pump", "valve"]] = [0.85, 0.05], 0
    found = episodes(dm.monitor(drawn(planned), reference=10))
    assert [own for own in found if own[0] == "pump"] == [("pump", 12, False), ("pump", 20, True)]
    assert [own[::2] for own in found if own[0] == "valve"] == [("valve", True)]


def test_a_level_between_the_weekdays_and_the_weekends_is_one_episode():
    planned = shares(50, weekend=0.05)
    planned.loc[30:, "pump"] = 0.2
    assert episodes(dm.monitor(drawn(planned))) == [("pump", 30, True)]


def test_a_relapse_does_not_hide_a_death_and_swings_page_once_each_way():
    planned = shares(50)
    planned.loc[[12, 17], "pump"], planned.loc[20:, "pump"] = 0.9, 0
    planned.loc[14:, "door"] = np.where(planned.index[14:] % 7 < 5, 0.8, 0.05)
    found = episodes(dm.monitor(drawn(planned), reference=10))
    assert [own[1] for own in found if own[0] == "pump"] == [12, 17, 20]
    assert [own[1] for own in found if own[0] == "door"] == [14, 19]


@pytest.mark.parametrize(
    ("levels", "night", "onsets"), [({12: 0.25, 20: 0}, 23, [12]), ({12: 0.9, 13: 0}, 13, [12, 13])], ids=str
)
def test_accept_takes_the_present_level(cli, levels, night, onsets):
    planned = shares(45)
    for day, level in levels.items():
        planned.loc[day:, "pump"] = level
    run = nights(cli, drawn(planned))
    run(0, night, 3)
    cli("accept", "s")
    run(night, 45, 3 * (len(onsets) > 1))
    assert [own[1] for own in episodes(dm.open_result("s", "stream"))] == onsets


def test_a_pairs_episode_does_not_hide_a_later_failure_of_its_items():
    table = drawn(shares(30))
    table.loc[: DAYS[12], "fan"] = table["valve"]
    table.loc[DAYS[12] :, "fan"] = drawn(shares(30), seed=1)["valve"]
    table.loc[DAYS[20] :, "fan"] = False
    found = episodes(dm.monitor(table, reference=10))
    assert found == [("fan", 12, False), ("valve", 12, False), ("fan", 20, True)]


def as_log(table):
    lines = table.rename_axis(columns="code").stack()
    return lines[lines].reset_index()[["time", "code"]]


def test_a_silent_log_is_an_outage_and_late_lines_raise_their_alarm(cli):
    planned = shares(26)
    planned.loc[[3, 4, 21]] = 0
    as_log(drawn(planned)).to_csv("a.csv", index=False)
    command = "monitor", "*.csv", "--slot", "10min", "--reference", 14, "--store", "s", "--fail-on-change"
    printed = cli(*command, status=4).stdout
    assert "'2025-01-27': the log is silent" in printed and "reference is 2025-01-06 to 2025-01-21" in printed
    as_log(drawn(shares(1)[["pump"]].set_axis(["fire"], axis=1), start=DAYS[18])).to_csv("b.csv", index=False)
    assert "fire is new" in cli(*command, status=3).stdout


def test_a_logs_silent_weekends_are_frames_and_the_ends_of_an_outage_are_not_faults():
    log = as_log(drawn(shares(26, weekend=0)))
    log = log[~log["time"].between("2025-01-27 10:00", "2025-01-29 14:00")]
    result = dm.monitor(dm.read_records(log, slot="10min"), reference=10, cycle="7D")
    assert np.flatnonzero(meanings(result["status"]) == "too little data").tolist() == [21, 22, 23]
    assert episodes(result) == []


def test_a_dead_sensor_is_named_and_fails_the_job(cli):
    table = 100.0 * drawn(shares(6))
    command = "monitor", "*.csv", "--above", 50, "--reference", 4, "--store", "s", "--fail-on-change"
    table[:720].to_csv("a.csv")
    cli(*command)
    table[720:].assign(fan=np.nan).to_csv("b.csv")
    assert "for lack of a reading in 'fan'" in cli(*command, status=4).stdout.splitlines()[0]


def test_no_file_is_forgotten_that_would_hide_an_open_episode(cli):
    planned = shares(24)
    planned.loc[12:, "pump"] = 0.1
    run = nights(cli, drawn(planned))
    for night in (0, 12), (12, 20, 3), (20, 24):
        run(*night)
    assert "'pump' would become part" in cli("forget", "s", "--file", "00.csv", status=2).stderr
    cli("forget", "s", "--file", "20.csv")


def test_slices_keep_their_own_episodes():
    planned = shares(24)
    planned.loc[11:13, "pump"], planned.loc[18:, "fan"] = 0.1, 0.7
    result = dm.monitor(drawn(planned), reference=10)
    slices = {"frame": slice(12, 16)}, {"frame": [20]}, {"item": 2}, {"frame": slice(5)}
    assert [dm.to_table(result.isel(own))["item"].tolist() for own in slices] == [["pump"], ["fan"], ["fan"], []]
    assert "Open: &#x27;fan&#x27;" in dm.explore(result.sel(item=["fan"])).html.replace("&amp;", "&")
    with pytest.raises(dm.InputError, match="no item left"):
        dm.plot(result.sel(item="fan"))


def test_a_family_that_stops_occurring_is_named():
    rng, shapes = np.random.default_rng(0), [np.sin(np.arange(24) / 2), np.abs(np.arange(24) - 8) / 8]
    values = rng.normal(0, 0.05, (14, 24, 60))  # by day, hour and minute
    for day, hour in np.ndindex(14, 24):
        if (shape := rng.integers(2)) == 0 or day < 10:
            values[day, hour, 10:34] += 5 * shapes[shape]
    series = pd.Series(values.ravel(), pd.date_range(DAYS[0], periods=values.size, freq="min"))
    picks = dm.to_table(dm.salient_map(series, 24))
    stopped = picks.groupby("family")["time"].max().loc[lambda last: last < DAYS[10]].index
    result = dm.monitor(dm.read_records(picks, time="time", item="family", end="end", slot="1h"), reference=8)
    assert dm.to_table(result)["sentence"].str.split(":").str[0].tolist() == [f"item {stopped[0]} is gone"]
