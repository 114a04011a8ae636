import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import compared
from scipy.spatial.distance import cdist

import daskmds as dm
from daskmds import simulate
from daskmds.novelty import cache
from daskmds.simulate import FAULTS, with_fault

DAY = 360
WORDS = "watch", "in", "--window", "4h", "--reference", 7, "--store", "s", "--fail-on-change"


def fridge(days, **faults):
    """At four minutes a sample. Each fault is given the days that have it."""
    power = simulate.fridge_year(days)[::4].drop_vars("temperature")
    for fault, when in faults.items():
        for day in when:
            own = power.values[day * DAY : (day + 1) * DAY]
            own[:] = np.nan if fault == "silent" else with_fault(own, fault.replace("_", " "))
    return power


def days_of(flags):
    return np.flatnonzero(flags).tolist()


def put(power, days):
    for day in days:
        power[day * DAY : (day + 1) * DAY].to_series().to_csv(f"in/{day:02}.csv")


@pytest.mark.parametrize(
    ("fault", "aspect"), list(zip(FAULTS, ["size", "shape", "level", "level", "level"], strict=True))
)
def test_a_lasting_fault_is_unusual_with_one_onset_until_it_ends(fault, aspect):
    result = dm.watch(fridge(24, **{fault: range(16, 21)}), "4h")
    assert days_of(result["unusual"]) == [16, 17, 18, 19, 20] and days_of(result["onset"]) == [16]
    assert aspect in result["reason"].values[16] and result["score"][16] > 1 > result["score"][15]
    assert dm.to_table(result)["frame"].tolist() == pd.date_range("2025-01-17", periods=5).tolist()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda day: day + 30, "level"),
        (lambda day: day.mean() + 1.5 * (day - day.mean()), "size"),
        (lambda day: np.random.default_rng(0).permutation(day.reshape(-1, 3)).ravel(), "shape"),
    ],
)
def test_the_reason_is_what_was_changed(change, reason):
    power = fridge(16)
    power[-DAY:] = change(power.values[-DAY:])
    assert dm.watch(power, "4h")["reason"].values[-1].split(",")[0] == reason


def test_the_most_unusual_window_is_where_the_fault_is_and_its_neighbour_the_nearest_before():
    power = fridge(16)
    power[15 * DAY + 200 : 15 * DAY + 203] += 400
    last = dm.watch(power, 60).isel(frame=-1)
    assert (
        last["unusual"] and 140 < last["start"] - 15 * DAY < 203 and last["time"] == power["time"][int(last["start"])]
    )
    windows = compared(power.values, 60, "mean")
    assert last["neighbor"] == cdist(windows[[int(last["start"])]], windows[: 15 * DAY - 59]).argmin()


@pytest.mark.parametrize("fault", ["no_power", "more_power", "silent"])
def test_a_long_fault_ends_although_the_season_has_moved_on(fault):
    power = fridge(125, **{fault: range(60, 90)})[40 * DAY :]
    power[80 * DAY : 82 * DAY] = 0
    result = dm.watch(power, "6h")
    assert days_of(result["unusual"]) == [*range(20, 50)] * (fault != "silent") + [80, 81]
    assert days_of(result["onset"]) == [20] * (fault != "silent") + [80]


def test_an_acceptance_does_not_hold_for_other_readings(cli):
    dm.watch(fridge(9, more_power=[8]), "4h", reference=7, store="s")
    cli("accept", "s")
    result = dm.watch(fridge(10, no_power=[8, 9]), "4h", reference=7, store="s", revise=True)
    assert days_of(result["unusual"] & ~result["accepted"]) == [8, 9]
    assert "Unusual since 2025-01-10" in dm.explore(result.isel(frame=[9])).html


def pump(days):
    """It runs on weekdays, from a Monday."""
    hours = np.arange(days * 48) / 2
    is_on = (hours % 24 >= 8) & (hours % 24 < 17) & (hours // 24 % 7 < 5)
    return (5 + 100 * is_on + np.random.default_rng(0).normal(size=len(hours))).reshape(days, 48)


def test_a_weekend_neither_ends_a_fault_nor_hides_a_dead_device():
    days = pump(42)
    days[22:] *= np.where(days[22:] > 50, 2, 1)
    result = dm.watch(days[:35].ravel(), 12, 48)
    assert days_of(result["onset"]) == [22] and result["ongoing"][-1] and not result["unusual"][-1]
    days[22:] = days[5]
    result = dm.watch(days.ravel(), 12, 48)
    assert days_of(result["onset"]) == [28] and result["unusual"][28:].all()


@pytest.mark.parametrize("rate", [1.04, 0.97])
def test_a_drift_does_not_excuse_itself(rate):
    power = fridge(35)
    power[20 * DAY :] *= rate ** (np.arange(15 * DAY) / DAY)
    result = dm.watch(power, "4h")
    assert result["unusual"][33:].all() and not result["unusual"][:20].any()


def test_a_fault_that_begins_in_the_evening_has_one_onset_and_another_when_it_worsens():
    power = fridge(22)
    power[15 * DAY + 300 :] *= 1.4
    power[20 * DAY :] *= 1.8
    assert days_of(dm.watch(power, "4h")["onset"]) == [15, 20]


def test_forgetting_may_not_make_an_open_fault_the_reference(cli):
    dm.watch(fridge(12, more_power=[10, 11]), "4h", reference=7, store="s")
    assert "open episode" in cli("forget", "s", "--before", "2025-01-05", status=2).stderr
    cli("forget", "s", "--before", "2025-01-04")
    assert "Unusual since 2025-01-11" in cli("watch", "--store", "s", "--fail-on-change").stdout


def test_a_fault_outlasts_a_brief_second_one_and_is_found_after_a_silence():
    result = dm.watch(fridge(45, silent=range(10, 20), more_power=range(20, 45), no_power=[40]), "4h", reference=7)
    assert days_of(result["unusual"]) == [*range(20, 45)] and days_of(result["onset"]) == [20, 40]
    assert days_of(dm.watch(fridge(32, never_stops=range(22, 32)), "4h")["onset"]) == [22]


def test_a_device_that_is_switched_off_may_be_accepted(cli):
    power = fridge(32, no_power=range(15, 32))
    dm.watch(power[: 17 * DAY], "4h", DAY, store="s")
    cli("accept", "s")
    assert days_of(dm.watch(power, "4h", DAY, store="s")["unusual"]) == [15, 16]


def test_a_second_fault_during_the_first_has_its_own_onset():
    assert days_of(dm.watch(fridge(21, more_power=range(15, 18), no_power=range(18, 21)), "4h")["onset"]) == [15, 18]


@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 0), (1, 1e9), (1e200, 0)])
def test_units_and_offsets_do_not_matter(scale, offset):
    power = fridge(10, more_power=[9])
    plain, other = (dm.watch(own, "4h", reference=7) for own in (power, power * scale + offset))
    np.testing.assert_allclose(other["size_score"], plain["size_score"], rtol=1e-3)
    assert days_of(other["unusual"]) == [9]


def test_a_constant_is_ordinary_until_it_moves():
    values = np.full(900, 0.1)
    values[850:] = 0.2
    assert days_of(dm.watch(values, 10, 100, 4)["unusual"]) == [8]


def test_frames_are_local_days_even_where_the_window_is_one():
    clock = pd.date_range("2025-03-20 15:00", "2025-04-02 11:00", freq="h", tz="Europe/Berlin")
    load = pd.Series(50 + 40 * ((clock.hour > 7) & (clock.hour < 18)), clock) + np.random.default_rng(0).normal(
        size=len(clock)
    )
    result = dm.watch(load, "24h", reference=7)
    assert result["samples"].values.tolist() == [9, *[24] * 9, 23, 24, 24, 12]
    assert result["status"].values.tolist() == [2, *[0] * 7, *[1] * 5, 3]
    assert not "".join(result["finding"].values)


def test_the_real_fridge(shared):
    days = dm.read_series(shared / "data/power/fridge", 1, every="1min", max_gap="5min").values.reshape(44, -1)
    assert dm.watch(days.ravel(), 360, 1440)["unusual"].sum() <= 1
    for k, fault in enumerate(FAULTS):
        days[22 + 4 * k] = with_fault(days[22 + 4 * k], fault)
    assert dm.watch(days.ravel(), 360, 1440)["onset"][22:39:4].all()


def test_a_night_measures_only_its_frame_and_gives_the_result_of_one_run(tmp_path, monkeypatch):
    power, measured, measure = fridge(30, no_power=[20, 21], silent=[24]), [], cache.measure
    expected = dm.watch(power, "4h", reference=3)
    dm.watch(power[: 28 * DAY + 100], "4h", reference=3, store=tmp_path)
    monkeypatch.setattr(cache, "measure", lambda frame, *rest: measured.append(frame.first) or measure(frame, *rest))
    xr.testing.assert_equal(dm.watch(power, reference=3, store=tmp_path), expected)
    xr.testing.assert_equal(dm.open_result(tmp_path, "watch"), expected)
    assert measured == [28 * DAY, 29 * DAY]
    with pytest.raises(dm.InputError, match="revise"):
        dm.watch(power, store=tmp_path)


def test_an_alarm_is_raised_until_it_is_delivered_and_accept_makes_it_normal(cli, nights):
    power = fridge(22, more_power=range(9, 21), no_power=[21])
    put(power, range(5))
    assert "Nothing is judged yet" in cli(*WORDS, status=4).stdout
    put(power, range(5, 9))
    cli(*WORDS)
    assert "Nothing is unusual" in cli("accept", "s").stdout
    put(power, [9])
    job = '[watch]\ninput = "in"\nreference = 7\nstore = "s"\nfail_on_change = true\n[report]\nout = "{}"'
    Path("job.toml").write_text(job.format("alarms.txt"))
    cli("run", "job.toml", status=2)
    Path("job.toml").write_text(job.format("alarms.png"))
    assert "2025-01-10: unusual in size" in cli("run", "job.toml", status=3).stdout
    cli(*WORDS)
    put(power, [10])
    assert "Unusual since 2025-01-10" in cli(*WORDS).stdout
    assert "2 frames, from 2025-01-10" in cli("accept", "s").stdout
    assert days_of(dm.open_result("s", "watch")["accepted"]) == [9, 10]
    put(power, range(11, 21))
    frames = json.loads(cli(*WORDS, "--json").stdout)["frames"]
    assert days_of([frame["unusual"] for frame in frames]) == [9, 10]
    put(power, [21])
    cli(*WORDS, status=3)
    cli("report", "s", "--out", "alarms.csv", "--out", "alarms.html")
    assert pd.read_csv("alarms.csv")["onset"].tolist() == [True, False, True]


def test_a_silent_logger_is_reported(cli, nights, monkeypatch):
    power = fridge(13)
    put(power, range(9))
    cli(*WORDS)
    assert "no new readings" in cli(*WORDS).stdout
    assert "logger is silent" in cli(*WORDS, "--max-silence", "1ms", status=4).stdout
    tomorrow = time.time() + 23 * 3600
    with monkeypatch.context() as patch:
        patch.setattr("daskmds.cli.holding.time", type("Clock", (), {"time": lambda: tomorrow}))
        cli(*WORDS, status=4)
    put(power, [10])
    assert "2025-01-10: the logger was silent" in cli(*WORDS, status=4).stdout
    put(power, [9, 11])
    cli(*WORDS)
    put(power[: 12 * DAY + 100], [12])
    cli(*WORDS, status=4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": "2D"}, "must fit"),
        ({"window": None}, "Give a window"),
        ({"reference": 1}, "reference"),
        ({"frame": "x"}, "duration"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.watch(fridge(3), **{"window": "4h"} | options)
