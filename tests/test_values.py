"""Nothing that changes values happens in silence, and the advice of each refusal settles it."""

import re
from pathlib import Path

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from files import assert_read, clock, refusal, table, text, wave, write

import daskmds as dm

pytestmark = pytest.mark.usefixtures("folder")


def test_readings_too_far_apart_need_duplicates():
    rows = table(336, start="2024-09-02")
    write(pd.concat([rows, rows[23::24].assign(power=99)]).sort_values("time", kind="stable"))
    assert "summer" not in refusal("a.csv", "2024-09-02 23:00:00 has 16 and 99.* duplicates")
    for choice, value in ("first", wave(336)), ("last", 99), ("mean", (99 + wave(336)) / 2):
        assert_read("a.csv", np.where(np.arange(336) % 24 == 23, value, wave(336)), duplicates=choice)
    assert_read(
        write(pd.concat([rows, rows[23:24].assign(power=99)]).sort_values("time", kind="stable")[::-1]),
        wave(336),
        duplicates="first",
    )
    refusal("a.csv", "too far apart")


@pytest.mark.parametrize("date", ["2024-06-03", "2024-08-02"])
def test_a_total_under_a_date(date):
    write(text(table(60, "1D")) + f"{date},{wave(60).sum()}\n")
    refusal("a.csv", "779 in column 'power', the total")
    assert_read("a.csv", wave(60), total_row=True)
    assert dm.read_series("a.csv", total_row=False, duplicates="last").max() == 779


def test_advice_on_summer_time_fits_the_zone():
    autumn = clock(72, start="2024-11-02", tz="America/Denver")
    refusal(write(table().assign(time=autumn.tz_localize(None))), "2024-11-03 01:00.*'America/")
    assert_read("a.csv", wave(72), autumn, timezone="America/Denver")
    refusal(write(table(start="2024-03-09")), "set timezone to '-07:00'", timezone="America/Denver")
    assert_read("a.csv", wave(72), clock(72, start="2024-03-09 07:00"), timezone="-07:00")


def test_skip_broken_is_advised_only_beside_other_files():
    assert "set skip_broken" not in refusal(write("<html>502</html>\n"), "web page")
    refusal([write(table(), "b.csv"), "a.csv"], "set skip_broken")


@pytest.mark.parametrize(
    ("first", "then"), [((240, "1h"), (600, "30s")), ((1440, "1min"), (60, "5min")), ((8, "1D"), (96, "1h"))]
)
def test_a_rate_that_changes_needs_every(first, then):
    early = clock(first[0] + 1, first[1])
    times = early[:-1].append(clock(*then, early[-1]))
    write(pd.DataFrame({"time": times, "power": wave(len(times))}))
    every = re.search("every='(.*?)'", refusal("a.csv", f"rate changes.* until {early[-1]}"))[1]
    assert pd.Timedelta(every) == max(pd.Timedelta(first[1]), pd.Timedelta(then[1]))
    assert_read("a.csv", pd.Series(wave(len(times)), times).resample(every).mean(), every=every)


def test_energy_at_a_rate_that_changes_needs_how(cli):
    rows = pd.DataFrame(
        {"time": clock(432, "10min").append(clock(120, "1min", "2024-06-06")), "Wh": [100] * 432 + [10] * 120}
    )
    command = "profile", "a.csv", "--window", 8, "--store", "s"
    write(rows[:432])
    cli(*command)
    write(rows)
    assert re.search("every='10min' and how='sum'.* revise", cli(*command, status=2).stderr)
    cli(*command, "--every", "10min", status=2)
    assert "each as its sum" in cli(*command, "--every", "10min", "--how", "sum", "--revise").stdout
    np.testing.assert_array_equal(dm.open_result("s", "profile")["value"], [100] * 444)


@pytest.mark.parametrize("seed", range(4))
def test_sums_of_whole_steps_only(seed):
    rng = np.random.default_rng(seed)
    energy = pd.Series(rng.integers(0, 9, 500), clock(500, "15min", "2024-06-03 00:30"))
    energy = energy.mask(rng.random(500) < 0.01).drop(energy.index[rng.integers(1, 499, 9)])
    hours = energy.resample("1h")
    assert_read(energy, hours.sum().where(hours.count() == 4), how="sum", every="1h")
    held = energy.resample("15min").asfreq().ffill().resample("1h")
    assert_read(energy, held.sum().where(held.count() == 4), how="sum", every="1h", max_gap="2h")
    refusal(energy, "every='15min'", how="sum", every="5min")


def test_sums_of_events():
    rng = np.random.default_rng(0)
    energy = pd.Series(1.0, pd.Timestamp("2024") + pd.to_timedelta(rng.integers(1, 9000, 300).cumsum(), "s"))
    assert_read(energy, energy.resample("1h").sum(), how="sum", every="1h")


@pytest.mark.parametrize("seed", range(3))
def test_an_irregular_clock_is_weighted_by_time(seed):
    rng = np.random.default_rng(seed)
    seconds = np.append(0, (1 + rng.exponential(200, 300).astype(int)).cumsum())
    readings = pd.Series(rng.normal(size=301), pd.Timestamp("2024") + pd.to_timedelta(seconds, "s"))
    series = dm.read_series(readings, every="10min")
    np.testing.assert_allclose(series[:-1], readings.resample("1s").ffill().resample("10min").mean()[:-1], atol=1e-12)
    assert series.attrs["how"] == "mean over time"


def test_a_pulse_counts_for_as_long_as_it_lasts():
    times = [hour + pd.Timedelta(minutes=minute) for hour in clock(48) for minute in (0, 20, 21)]
    readings = pd.Series([1, 2000, 1] * 48, times)
    np.testing.assert_allclose(dm.read_series(readings, every="1h")[:47], (2000 + 59) / 60)
    np.testing.assert_allclose(dm.read_series(readings)[:141].mean(), (2000 + 59) / 60)


@pytest.mark.parametrize("zone", ["Europe/Amsterdam", "America/Santiago"])
@pytest.mark.parametrize("every", ["1D", "1MS"])
def test_days_and_months_are_the_local_calendars(zone, every):
    energy = pd.Series(1.0, pd.date_range("2024-01-01", "2025-01-01", freq="1h", tz=zone)[:-1])
    hours = energy.groupby(energy.index.tz_localize(None).to_period(every[1]))
    starts = pd.DatetimeIndex(hours.apply(lambda own: own.index[0]))
    sums = assert_read(energy, hours.sum(), starts, every=every, how="sum")
    assert_read(sums, hours.sum(), starts)


@pytest.mark.parametrize("step", ["1D", "7D", "MS", "ME", "QS"])
@pytest.mark.parametrize("timezone", [None, "Europe/Amsterdam"])
def test_calendar_readings_keep_their_dates(step, timezone):
    dates = clock(60, step, "2020-03-01", tz=timezone)
    assert_read(write(table(60).assign(time=dates.date)), wave(60), dates, timezone=timezone)
    if step[-1] == "D":  # with offsets, but no zone
        assert_read(write(table(60).assign(time=dates)), wave(60), dates)


def test_a_monthly_series_is_mapped_and_drawn():
    values = np.sin(np.arange(240) * np.pi / 6) ** 9 + np.random.default_rng(0).normal(0, 0.02, 240)
    times = clock(240, "MS", "2000-01-01", tz=dateutil.tz.gettz("Europe/Berlin"))
    atlas = dm.salient_map(pd.Series(values, times), "1 year")
    assert (atlas.attrs["window"], atlas.attrs["timezone"]) == (12, "Europe/Berlin")
    np.testing.assert_array_equal(atlas["time"], times.tz_convert(None)[atlas["start"].values])
    dm.plot(atlas, color=pd.Series(values, times))
    dm.explore(atlas).save("a.html")


@pytest.mark.parametrize(("shift", "offset"), [("30s", 0.5), ("0s", 0.5), ("30min", 1000)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_column_that_splits_the_rows_needs_where(shift, offset, is_sorted):
    other = table(start=pd.Timestamp("2024-06-03") + pd.Timedelta(shift)).assign(power=wave(72) + offset, Area="cellar")
    rows = pd.concat([table().assign(Area="kitchen"), other])
    refusal(write(rows.sort_values("time") if is_sorted else rows), "'Area' holds 'cellar', 'kitchen'.*where")
    assert_read("a.csv", where={"Area": "kitchen"})
    refusal("a.csv", "no column 'Room'", where={"Room": "kitchen"})
    refusal("a.csv", "No row matches 'attic'", where={"Area": ["kitchen", "attic"]})
    refusal([write(table(), "1.csv"), write(other, "2.csv")], "two meters|under other stamps")


@pytest.mark.parametrize(
    "labels",
    [
        ["low"] * 6 + ["peak"] * 18,
        ["read"] * 5 + ["estimated"],
        ["wash", "spin"],
        "Mon Tue Wed Thu Fri Sat Sun".split(),
        [f"note {k}" for k in range(336)],
    ],
    ids=lambda labels: labels[0],
)
def test_a_column_of_states_splits_nothing(labels):
    values = np.where(np.arange(336) % 7 < 5, 100, 5) + np.random.default_rng(0).normal(size=336)
    assert_read(write(table(336).assign(power=values, state=np.resize(labels, 336))), values)


def test_letter_case_tells_meters_apart_only_if_they_are_two():
    assert_read(write(table().assign(line=["a"] * 40 + ["A"] * 32)), where={"line": "a"})
    write(pd.concat([table().assign(line="a"), table().assign(line="A", power=1)]))
    assert_read("a.csv", where={"line": "a"})


def test_several_values_of_where(cli):
    write(table().assign(tariff=(["low"] * 6 + ["peak"] * 18) * 3))
    cli("profile", "a.csv", "--where", "tariff=low", "--where", "Tariff=peak", "--window", 4, "--store", "s")
    np.testing.assert_array_equal(dm.open_result("s", "profile")["value"], wave(72))
    phases = pd.concat([table(start="2024-10-26").assign(phase=name) for name in ("L1", "L2", "N")])
    times = clock(72, start="2024-10-26", tz="Europe/Berlin")
    write(phases.assign(time=np.tile(times.tz_localize(None), 3))[1:])
    options = {"where": {"phase": ["L1", "L2"]}, "timezone": "Europe/Berlin"}
    series = assert_read(
        ["a.csv", write(Path("a.csv").read_text(), "b.csv")], np.r_[np.nan, 2 * wave(72)[1:]], times, **options
    )
    assert series.attrs["rows_added"] == 71


def test_several_columns_are_added(cli):
    is_low = np.arange(72) % 24 < 6
    write(table().assign(low=np.where(is_low, wave(72), np.nan), peak=np.where(is_low, np.nan, wave(72))))
    assert assert_read("a.csv", column=["low", "peak"]).name == "low + peak"
    write(table().assign(L1=wave(72), L2=np.r_[np.nan, -1, wave(72)[2:]]))
    cli("profile", "a.csv", "--column", "L1", "--column", "L2", "--missing", -1, "--window", 4, "--store", "s")
    assert_read([], np.r_[np.nan, np.nan, 2 * wave(72)[2:]], store="s")
    refusal(write(table().assign(**{"a (W)": 1, "b (kW)": 1})), "cannot be added", column=["a (W)", "b (kW)"])


@pytest.mark.parametrize("odd", [["unavailable", 0], [0, 0], [99999, 99999]])
def test_a_running_total_that_drops_out_or_glitches(odd):
    rises = dm.read_series(
        write(table(40).assign(power=[*range(1000, 1020), *odd, *range(1022, 1040)])), cumulative=True
    )
    np.testing.assert_array_equal(rises, [np.nan, *[1] * 19, np.nan, np.nan, np.nan, *[1] * 17])


def test_words_are_carried_as_categories(cli):
    rng, words = np.random.default_rng(0), np.resize(np.repeat(["off", "wash", "=spin"], 100), 900)
    rows = table(900, "1min").assign(power=np.sin(np.arange(900) / 4) ** 9 + rng.normal(0, 0.02, 900), program=words)
    for k, own in enumerate([rows[:100], rows[100:]]):
        write(own, f"in/{k}.csv")
        cli("map", "in", "--carry", "program", "--window", 25, "--store", "s")
    np.testing.assert_array_equal(dm.open_result("s", "profile")["program"], words)
    atlas = dm.open_result("s", "salient")
    np.testing.assert_array_equal(atlas["program"], words[atlas["start"].values + 12])
    cli("report", "s", "--color", "program", "--out", "a.png", "--out", "a.csv")
    assert "'=spin" in Path("a.csv").read_text()
    series = dm.read_series("in", carry="program", every="10min")
    np.testing.assert_array_equal(dm.matrix_profile(2 * series, 8)["program"], words[::10])


def test_words_among_carried_numbers_are_missing():
    rows = table().assign(heat=["ERR"] * 3 + list(range(69)))
    series = assert_read([write(rows[:3]), write(rows[3:], "b.csv")], carry="heat")
    np.testing.assert_array_equal(series["heat"], [np.nan] * 3 + list(range(69)))


def test_totals_of_sheets_of_days_and_of_exports():
    years = [
        pd.concat([table(60, "1D", f"{year}-01-01"), table(1, "1D", f"{year}-03-05").assign(power=781)])
        for year in (2022, 2023)
    ]
    with pd.ExcelWriter("a.xlsx") as book:
        for k, rows in enumerate(years):
            rows.assign(power=-rows["power"]).to_excel(book, sheet_name=f"{k}", index=False)
    refusal("a.xlsx", "total_row")
    assert dm.read_series("a.xlsx", total_row=True).sum() == -2 * 779
    write("".join(text(table()[at : at + 24], header=not at) + "Total,310\n" for at in (0, 24, 48)))
    refusal("a.csv", "'Total' on line 26 .* total_row")
    assert assert_read("a.csv", total_row=True).attrs["rows_passed_over"] == 3


def test_readings_that_change_as_the_step_does_need_how():
    times = clock(48).append(clock(96, "15min", "2024-06-05"))
    write(pd.DataFrame({"time": times, "Verbrauch": [4] * 48 + [1] * 96}))
    refusal("a.csv", "how='sum'", every="1h")
    assert_read("a.csv", [4] * 72, every="1h", how="sum")


def test_days_of_stamps_with_offsets_need_their_zone():
    write(table().assign(time=clock(72, tz="America/Denver")))
    refusal("a.csv", "timezone", every="1D", how="sum")
    refusal(
        write(table(365).assign(time=clock(365, "1D", "2024-01-01", tz="Europe/London")), "b.csv"),
        "timezone",
        every="1MS",
    )
    assert_read("a.csv", wave(72).reshape(3, 24).sum(1), every="1D", how="sum", timezone="America/Denver")


def test_a_reset_within_a_step_is_no_rise():
    totals = pd.Series(np.r_[0:30, 0:90:2], clock(75))
    np.testing.assert_array_equal(dm.read_series(totals, cumulative=True, every="1D"), [np.nan, np.nan, 48, 6])


def test_states_on_an_irregular_clock():
    rng = np.random.default_rng(0)
    rows = table(300).assign(time=clock(1)[0] + pd.to_timedelta(rng.integers(1, 900, 300).cumsum(), "s"))
    expected = dm.read_series(write(rows))
    assert_read(write(rows.assign(wind=rng.choice(list("NESW"), 300))), expected)
    write(rows.assign(power=[2000, 1] * 150, mode=["heating", "idle"] * 150))
    refusal("a.csv", "carry='mode'")
    assert set(dm.read_series("a.csv", carry="mode")["mode"].values) == {"heating", "idle"}


def test_series_on_different_stamps_are_not_added():
    write(pd.concat([table().assign(meter="a"), table(start="2024-06-03 00:00:02").assign(meter="b")]))
    refusal("a.csv", "where={'meter': 'a'}\\.$")
    refusal("a.csv", "cannot be added", where={"meter": ["a", "b"]})


def test_rooms_in_a_file_of_a_few_rows():
    cellar = table(4, start="2024-06-03 00:00:30").assign(room="cellar")
    refusal(write(pd.concat([table(4).assign(room="kitchen"), cellar]).sort_values("time")), "'room' holds")


def test_a_second_series_far_down_a_large_file():
    write(pd.concat([table(4000).assign(line="a"), table(4000, start="2024-06-03 00:10").assign(line="b")]))
    refusal("a.csv", "'line' holds 'a', 'b'")
    assert_read(write(table(4000).assign(line=["a"] * 2000 + ["b"] * 2000)), wave(4000))


def test_a_term_that_is_often_blank_is_no_tariff():
    write(table().assign(more=np.r_[[np.nan] * 50, wave(72)[50:]]))
    assert_read("a.csv", np.r_[[np.nan] * 50, 2 * wave(72)[50:]], column=["power", "more"])


def test_words_that_come_late_in_a_carried_column():
    codes = ["0"] * 250 + ["E12"] * 50
    assert assert_read(write(table(300).assign(code=codes)), wave(300), carry="code")["code"].values.tolist() == codes


@pytest.mark.parametrize("option", ["timezone", "where"])
def test_an_option_that_a_later_night_calls_for_needs_no_old_files(option, cli):
    times = clock(72, start="2024-10-26", tz="Europe/Berlin" if option == "timezone" else None)
    rows = table().assign(time=times.tz_localize(None), meter="a")
    cli("profile", write(rows[:24]), "--window", 4, "--store", "s")
    Path("a.csv").unlink()
    later = rows[24:] if option == "timezone" else pd.concat([rows[24:], rows[24:].assign(meter="b", power=1)])
    command = "profile", write(later, "b.csv"), "--window", 4, "--store", "s"
    assert option in cli(*command, status=2).stderr
    if option == "where":
        assert "no longer has" in cli(*command, "--where", "meter=b", status=2).stderr
    cli(*command, *(["--timezone", "Europe/Berlin", "--revise"] if option == "timezone" else ["--where", "meter=a"]))
    assert_read([], wave(72), times, store="s")


def test_a_late_timezone_counts_numbered_hours_as_one_run_does():
    times = clock(71, start="2024-03-30", tz="Europe/Berlin")
    rows = pd.DataFrame({"date": times.date, "power": wave(71)})
    dm.matrix_profile(dm.read_series(write(rows.assign(hour=rows.groupby("date").cumcount() + 1))), 4, "s")
    assert_read([], wave(71), times, store="s", timezone="Europe/Berlin", revise=True)


def test_units_converts_an_array():
    series = dm.read_series(write(table()), units="kW")
    assert assert_read(series, 1000 * wave(72), units="W").attrs["units"] == "W"
