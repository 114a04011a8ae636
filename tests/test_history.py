"""After any runs, a store's result is that of one run on the latest version of every file that it was given."""

import json
import os
import shutil
import zipfile
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from nights import (
    LONG,
    assert_same,
    clean,
    clock,
    contents,
    delete_inputs,
    monitor,
    profile,
    put,
    put_days,
    readings,
    records,
    refused,
    sales,
    store_files,
)

import daskmds as dm
from daskmds.history import copies
from daskmds.stream.outcomes import Comparison

pytestmark = pytest.mark.usefixtures("nights")
KINDS = pytest.mark.parametrize(
    ("run", "make", "reading"),
    [(profile, readings, {}), (monitor, records, {}), (monitor, sales, LONG)],
    ids=["series", "wide", "long"],
)


def days(make, *numbers):
    return pd.concat(map(make, numbers), ignore_index=True)


def test_a_stray_record_weeks_before_leaves_the_reference_its_frames():
    put_days(records, range(6))
    put("stray.csv", records(6)[:1].assign(time=pd.Timestamp("2024-01-07")))
    result = monitor()
    assert result["rows"][result["status"] == 0].sum() == 201 and (result["status"] == 1).sum() == 5


@pytest.mark.parametrize("stamp", ["1970-01-01", "2099-01-01"])
def test_a_stray_record_is_refused_and_can_be_mended(stamp):
    put_days(records, range(6))
    monitor()
    table = records(6)
    table.loc[100, "time"] = pd.Timestamp(stamp)
    put("d006.csv", table)
    refused(monitor, f"{stamp} .*d006.csv lies far")
    put_days(records, [6])
    assert_same(monitor(), clean(monitor))


@pytest.mark.parametrize(("year", "first"), [("1970", 108), ("2000", 108), ("2000", 0)])
def test_a_clock_reset_is_refused_or_set_aside(year, first):
    put_days(readings, range(3))
    expected = profile()
    table = readings(3)
    table.loc[first:, "time"] = pd.date_range(year, periods=144 - first, freq="10min")
    put("d003.csv", table)
    refused(profile, "d003.csv lies far.*allow_jumps")
    with pytest.warns(UserWarning, match="d003.csv"):
        assert_same(profile(skip_broken=True), expected)
    assert dm.read_series("in", "power", store="store", allow_jumps=True)["time"].dt.year[0] == int(year)


@pytest.mark.parametrize(
    "option", [{"max_gap": "30min"}, {"every": "20min"}, {"cumulative": False}, {"missing": readings(0)["power"][5]}]
)
def test_an_option_of_merging_changes_without_the_files(option):
    put_days(lambda day: readings(day).drop([70]), range(4))
    profile()
    delete_inputs()
    if "cumulative" not in option:
        refused(profile, f"{next(iter(option))}=", paths=[], **option)
    assert_same(profile([], revise=True, **option), clean(profile, **option))


def test_frames_and_reference_change_without_the_files(cli):
    put_days(records, range(4))
    monitor()
    delete_inputs()
    cli("monitor", "--store", "store", "--frame", 100, "--reference", 3, "--revise")
    assert_same(dm.open_result("store", "stream"), dm.monitor(dm.read_records("all"), 100, 3))


@pytest.mark.parametrize(
    ("run", "make", "option"), [(profile, readings, {"carry": "temp"}), (monitor, records, {"ignore": ["jam"]})]
)
def test_an_option_of_reading_needs_every_file(run, make, option):
    put_days(make, range(4))
    run()
    os.remove("in/d001.csv")
    put_days(make, [4])
    refused(run, f"{next(iter(option))}=.*d001.csv", revise=True, **option)
    assert_same(run(), clean(run))
    put_days(make, [1])
    refused(run, "revise", **option)
    assert_same(run(revise=True, **option), clean(run, **option))


def test_an_option_that_would_lose_a_rotated_logs_rows_is_refused():
    for day in 0, 1:
        put("log.csv", readings(day))
        profile()
    refused(profile, "carry=.*log.csv", revise=True, carry="temp")


def test_a_new_word_and_what_was_found_unasked_need_no_old_file():
    put_days(records, range(3))
    monitor()
    delete_inputs()
    put("d003.csv", records(3).replace({"tea": {0: "unknown"}}))
    refused(monitor, "d003.csv.*absent")
    assert_same(monitor(absent=["unknown"], time="TIME"), clean(monitor, absent=["unknown"]))
    refused(monitor, "absent=.*d000.csv", revise=True, absent=["unknown", "1"])


def test_another_item_column():
    kinds = {"milk": "drink", "tea": "drink", "rice": "food", "jam": "food", "salt": "spice", "soap": "home"}
    put_days(lambda day: sales(day).assign(kind=lambda lines: lines["product"].map(kinds)), range(3))
    monitor()
    assert_same(monitor(revise=True, item="kind"), clean(monitor, item="kind"))


def test_another_date_order():
    table = days(readings, 0, 1, 2)
    put("a.csv", table.assign(time=table["time"].dt.strftime("%d/%m/%Y %H:%M")))
    profile(time_format="month first")
    assert_same(profile(revise=True, time_format="day first"), clean(profile, time_format="day first"))


@KINDS
@pytest.mark.parametrize(("name", "numbers"), [("d004.csv", [3, 4]), ("d003 (1).csv", [3])], ids=["overlap", "copy"])
def test_repeated_rows_count_once(run, make, reading, name, numbers):
    put_days(make, range(4))
    run(**reading)
    shutil.copytree("store", "other")
    put(name, days(make, *numbers))
    days(make, *range(numbers[-1] + 1)).to_csv("once.csv", index=False)
    for paths, store in (f"in/{name}", "other"), ("in", "store"), ("all", None):
        assert_same(run(paths, store, **reading), run("once.csv", None, **reading))


@pytest.mark.parametrize("timed", [True, False])
def test_the_lazy_table_counts_repeats_once_too(timed):
    table = days(records, 0, 1, 2).drop(columns=[] if timed else "time")
    for name, rows in ("a", slice(300)), ("b", slice(200, 500)), ("c", slice(200, 500)), ("d", slice(450, None)):
        put(f"{name}.csv", table[rows])
    np.testing.assert_array_equal(dm.read_records("in").compute()[table.columns[:6]], table.iloc[:, :6])
    assert dm.burt_tables(dm.read_records("in"), 200)["rows"].values.tolist() == [200] * 3


def test_exports_that_are_cut_within_a_stamp():
    table = days(records, 0, 1, 2).assign(time=lambda table: table["time"].dt.floor("h"))
    for k, rows in enumerate([slice(253), slice(187, 460), slice(403, None)]):
        put(f"{k}.csv", table[rows])
    assert clean(monitor)["rows"].values.tolist() == [200] * 3


@pytest.mark.parametrize(("overlap", "rows"), [("add", 260), ("repeat", 200)])
def test_more_records_of_the_same_date_cannot_be_told(overlap, rows):
    put_days(lambda day: records(day).iloc[:, :3].assign(time=f"2024-03-0{day + 1}"), range(3))
    monitor()
    put("late.csv", records(9, 60).iloc[:, :3].assign(time="2024-03-03"))
    refused(monitor, "late.csv overlaps .*d002.csv.*overlap", paths="in/late.csv")
    assert monitor("in/late.csv", overlap=overlap)["rows"].values.tolist() == [200, 200, rows]


def test_two_tills_add():
    put("a.csv", days(records, 0, 1, 2))
    put("b.csv", days(records, 3, 4, 5).assign(time=lambda table: table["time"] - pd.Timedelta("71h 59min")))
    assert clean(monitor)["rows"].values.tolist() == [400] * 3


def test_files_without_a_clock_follow_each_other():
    values = days(readings, 0, 1, 2)[["power"]]
    for name, rows in ("c", slice(150)), ("b", slice(150, 300)), ("b", slice(250, 350)), ("a", slice(330, None)):
        delete_inputs()
        put(f"{name}.csv", values[rows])
        result = dm.matrix_profile(dm.read_series("in", store="store"), 12, "store")
    np.testing.assert_array_equal(result["value"], values["power"])


def test_an_overwritten_file_without_a_clock_needs_an_option(cli):
    command = "monitor", "in", "--frame", 100, "--reference", 1, "--store", "store"
    put("today.csv", records(0).drop(columns="time"))
    cli(*command)
    put("today.csv", records(1).drop(columns="time"))
    assert "overlap to 'add'" in cli(*command, status=2).stderr
    assert "\n400 records" in cli(*command, "--overlap", "add").stdout


@KINDS
def test_a_rotated_log_keeps_its_rows_also_when_it_is_empty_or_mended(run, make, reading):
    put("log.csv", days(make, 0, 1))
    run(**reading)
    for table in make(2)[:0], make(2), days(make, 2, 3)[50:]:
        put("log.csv", table)
        run(**reading)
    whole = days(make, 0, 1, 2, 3)
    put("log.csv", table.drop(table.index[100]))
    refused(run, "log.csv differs.* 1 of the rows", **reading)
    result = run(revise=True, **reading)
    put("log.csv", whole.drop(len(days(make, 0, 1)) + 150))
    assert_same(result, clean(run, **reading))


@pytest.mark.parametrize(
    ("run", "make", "reading", "edit"),
    [
        pytest.param(profile, readings, {}, lambda t: t.drop(range(50, 60)), id="rows deleted"),
        pytest.param(profile, readings, {}, lambda t: t[10:], id="first rows deleted"),
        pytest.param(profile, readings, {}, lambda t: t.assign(power=t["power"].drop(range(50, 60))), id="blanked"),
        pytest.param(monitor, sales, LONG, lambda t: t.replace({"product": {"jam": "tea"}}), id="long table"),
    ],
)
def test_a_rewritten_file_takes_revise(run, make, reading, edit):
    put_days(make, range(3))
    run(**reading)
    put("d001.csv", edit(make(1)))
    refused(run, "d001.csv differs", **reading)
    assert_same(run(revise=True, **reading), clean(run, **reading))


def test_a_masked_spike():
    spiked = readings(0).set_index("time")["power"]
    spiked.iloc[70] = 9999
    dm.matrix_profile(spiked, 12, "store")
    masked = spiked.mask(spiked == 9999)
    refused(partial(dm.matrix_profile, masked, 12, "store"), "first at 2024-03-01 11:40")
    for series in masked, spiked:
        assert_same(dm.matrix_profile(series, 12, "store", revise=True), dm.matrix_profile(series, 12))


def test_a_mended_table():
    table = days(records, 0, 1, 2)
    dm.monitor(table, "1D", 2, store="store")
    table.loc[[0, 300], "tea"] ^= 1
    refused(partial(dm.monitor, table, "1D", 2, store="store"), "revise")
    assert_same(dm.monitor(table, "1D", 2, store="store", revise=True), dm.monitor(table, "1D", 2))


@pytest.mark.parametrize(
    ("run", "make", "reading", "cut_after"),
    [(profile, readings, {"carry": "temp"}, ",2"), (profile, readings, {}, ":00,1"), (monitor, sales, LONG, ",mi")],
)
def test_a_half_written_line_may_change(run, make, reading, cut_after):
    put_days(make, range(3))
    text = make(3).to_csv(index=False)
    for content in text[: text.index(cut_after, len(text) // 2) + len(cut_after)], text:
        put("d003.csv", content)
        assert_same(run(**reading), clean(run, **reading))


@pytest.mark.parametrize(("run", "make"), [(profile, readings), (monitor, records)], ids=["series", "records"])
@pytest.mark.parametrize("damage", [os.remove, partial(os.truncate, length=10)], ids=["deleted", "truncated"])
def test_a_damaged_file_is_reported_or_made_anew(run, make, damage):
    put_days(make, range(3))
    run()
    delete_inputs()
    put_days(make, range(3, 5))
    expected, results = clean(run), ("profile", "stream")
    shutil.copytree("store", "whole")
    own = [path for path in store_files() if path.parts[1] not in results]
    for path in own + [path for path in store_files() if path not in own][::25]:
        shutil.rmtree("store")
        shutil.copytree("whole", "store")
        damage(path)
        if path.name in ("series.json", "records.json") or path.parent.name in ("store", "series", "records"):
            with pytest.raises(dm.InputError, match=f"{path.name}.*damaged"):
                run()
        else:
            assert_same(run(), expected)


def test_of_two_first_runs_the_slower_is_told_to_run_again():
    def read_slowly():
        dm.monitor(days(records, 0, 1, 2), "1D", 2, store="store")
        return days(records, 3, 4, 5)

    with dask.config.set(scheduler="synchronous"), pytest.raises(dm.StoreBusyError):
        dm.monitor(dd.from_delayed([dask.delayed(read_slowly)()], meta=records(0)[:0]), "1D", 2, store="store")
    assert dm.monitor(days(records, 3, 4, 5), "1D", 2, store="store")["rows"].values.tolist() == [200] * 6


def test_the_map_of_a_replaced_series_goes():
    dm.salient_map(days(readings, 0, 1, 2, 3)["power"].to_numpy(), 12, "store")
    dm.matrix_profile(np.random.default_rng(0).normal(size=300), 12, "store", revise=True)
    with pytest.raises(dm.InputError, match="no salient result"):
        dm.open_result("store", "salient")


def test_the_reference_starts_with_the_records():
    put("a.csv", records(0, 1440).assign(time=pd.date_range("2024-03-01 16:00", periods=1440, freq="20s")))
    result = dm.monitor(dm.read_records("in/a.csv"), "1h", 4)
    assert result["frame"].dt.hour[: int(result["reference_stop"][0])].values.tolist() == [16, 17, 18, 19]


@pytest.mark.parametrize(("make", "reading"), [(records, {}), (sales, LONG)])
def test_only_the_new_frames_of_a_growing_log_are_tested(make, reading, monkeypatch):
    put("log.csv", days(make, *range(6)))
    monitor(**reading)
    put("log.csv", days(make, *range(7)))
    tested, outcome = [], Comparison.outcome
    monkeypatch.setattr(Comparison, "outcome", lambda *args: tested.append(1) or outcome(*args))
    monitor(**reading)
    assert len(tested) <= 2  # the last frame may have been still filling


@pytest.mark.parametrize("told", ["store", None], ids=["reader has the store", "only the analysis has"])
@pytest.mark.parametrize("copy", [lambda x: x, lambda x: x.copy(deep=True), lambda x: x.compute(), lambda x: x[:]])
def test_a_copy_of_a_series_is_as_good(copy, told):
    totals = days(readings, 0, 1, 2).assign(power=lambda table: table["power"].cumsum().round(2)).drop([200])
    options = {"every": "30min", "cumulative": True, "max_gap": "1h"}
    for k, rows in enumerate([slice(100), slice(100, 290), slice(290, None)]):
        delete_inputs()
        put(f"{k}.csv", totals[rows])
        before = contents()
        series = dm.read_series("in", "power", store=told, **options)
        assert contents() == before and not series.encoding
        result = dm.matrix_profile(copy(series), 6, "store")
    xr.testing.assert_equal(result, dm.matrix_profile(copy(dm.read_series("all", "power", **options)), 6))


def test_a_file_may_grow_or_be_replaced_between_the_reader_and_the_analysis():
    put("log.csv", readings(0)[:100])
    series = dm.read_series("in", "power")
    put("log.csv", readings(0))
    assert dm.matrix_profile(series, 12, "store").sizes["time"] == 100
    assert profile().sizes["time"] == 144
    put("log.csv", readings(1))
    series = dm.read_series("in", "power")
    put("log.csv", readings(2))
    np.testing.assert_array_equal(dm.matrix_profile(series, 12, "store")["value"], days(readings, 0, 1)["power"])


def test_arrays_that_the_reader_puts_on_a_grid_keep_their_readings():
    totals = days(readings, 0, 1).set_index("time")["power"].cumsum().round(2)
    for batch in totals[:100], totals[100:]:
        result = dm.matrix_profile(dm.read_series(batch, every="30min", cumulative=True, store="store"), 6, "store")
    xr.testing.assert_equal(result, dm.matrix_profile(dm.read_series(totals, every="30min", cumulative=True), 6))


@pytest.mark.parametrize(("make", "reading"), [(records, {}), (sales, LONG)])
@pytest.mark.parametrize("copy", [lambda x: x.copy(), lambda x: x.compute(), lambda x: x[list(x.columns)]])
def test_a_copy_of_records_is_as_good(make, reading, copy):
    for day in range(3):
        put(f"{day}.csv", days(make, day, day + 1))
        Path(f"in/{day - 2}.csv").unlink(missing_ok=True)
        result = dm.monitor(copy(dm.read_records("in", store="store", **reading)), "1D", 2, store="store")
    assert result["rows"].values.tolist() == clean(monitor, **reading)["rows"].values.tolist()
    assert_same(monitor(**reading), clean(monitor, **reading))


def test_filtered_records_are_taken_as_they_are():
    put_days(records, range(3))
    table = dm.read_records("in")
    assert dm.monitor(table[table["tea"]], "1D", 2, store="store")["prevalence"].sel(item="tea").min() == 1
    assert dm.monitor(table.partitions[:2], "1D", 2).sizes["frame"] == 2


COMMANDS = pytest.mark.parametrize(
    ("command", "run", "make"),
    [("profile --column power --window 2h", profile, readings), ("monitor --reference 2", monitor, records)],
    ids=["series", "records"],
)


@COMMANDS
@pytest.mark.parametrize(
    "fault",
    [
        lambda text: "<html><body>502 Bad Gateway</body></html>\n",
        lambda text: "\0\1\2" * 99,
        lambda text: text.replace("03-01 12:00", "03-01 25:61"),
    ],
    ids=["page", "binary", "stamp"],
)
def test_a_broken_file_is_refused_or_set_aside_and_named_until_it_is_mended(command, run, make, fault, cli):
    command = *command.split(), "--store", "store"
    put_days(make, [1, 2, 3])
    expected = clean(run)
    put("d000.csv", fault(make(0).to_csv(index=False)))
    message = cli(*command, "in", status=2).stderr
    assert "d000.csv" in message and "skip_broken" in message and not os.path.exists("store")
    for words in (*command, "in", "--skip-broken"), (*command, "in/d003.csv"), ("status", "store"):
        assert any("Set aside" in line and "d000.csv" in line for line in cli(*words).stdout.splitlines())
    with pytest.warns(UserWarning, match="d000.csv"):
        assert_same(run(skip_broken=True), expected)
    put_days(make, [0])
    assert "Set aside" not in cli(*command, "in").stdout
    assert_same(run(), clean(run))


@COMMANDS
def test_forget_a_file(command, run, make, cli):
    put_days(make, range(4))
    run()
    delete_inputs()
    listed = json.loads(cli("status", "store", "--json").stdout)["files"]
    assert [(Path(file["name"]).name, file["first"]) for file in listed] == [
        (f"d00{day}.csv", f"2024-03-0{day + 1} 00:00:00") for day in range(4)
    ]
    before = contents()
    assert "holds no file" in cli("forget", "store", "--file", "2.csv", status=2).stderr
    assert f"all of {listed[2]['name']}" in cli("forget", "store", "--file", "d002.csv", "--dry-run").stdout
    assert contents() == before
    cli("forget", "store", "--file", "d002.csv")
    assert "unfinished" in cli("report", "store", "--out", "a.png", status=2).stderr
    assert len(list(Path("store/history").glob("*/*.parquet"))) == 3
    os.remove("all/d002.csv")
    cli(*command.split(), "--store", "store")
    assert_same(dm.open_result("store", "profile" if run is profile else "stream"), clean(run))


@COMMANDS
def test_forget_all_before_a_local_time(command, run, make, cli):
    reading = {"timezone": "Asia/Tokyo"}
    put("old.csv", make(0))
    put("log.csv", days(make, 1, 2, 3))
    run(**reading)
    rows = len(make(0))
    assert f"{rows + rows // 2} rows of 2 files" in cli("forget", "store", "--before", "2024-03-02 12:00").stdout
    put("log.csv", whole := days(make, 1, 2, 3, 4))
    assert f"{rows // 2} set aside" in cli(*command.split(), "in", "--store", "store").stdout
    whole[rows // 2 :].to_csv("rest.csv", index=False)
    assert_same(run(**reading), run("rest.csv", None, **reading))
    cli("forget", "store", "--before", "2024-01-01")
    assert_same(run(**reading), clean(run, **reading))


def test_the_summary_says_what_was_done(cli):
    command = "profile in --column power --window 2h --max-gap 30min --store store".split()
    put("a.csv", readings(0).drop([50, 51]))
    cli(*command)
    put("b.csv", pd.concat([readings(0)[-10:-1], readings(0)[-1:].assign(power=101), readings(1)]))
    printed = cli(*command).stdout
    for words in (
        "1 taken ('b.csv'), 1 unchanged",
        "9 repeated and counted once, 1 averaged",
        "2 held",
        "296 rows (+154)",
    ):
        assert words in printed
    put("r.txt", records(0))
    put("s.txt", days(records, 0, 1))
    assert json.loads(cli("monitor", "in/*.txt", "--reference", 1, "--json").stdout)["rows_repeated"] == 200


@pytest.mark.parametrize(
    ("run", "make", "reading", "cut_after"), [(profile, readings, {}, ":00,1"), (monitor, sales, LONG, ",mi")]
)
def test_a_half_written_line_gives_way_after_its_log_was_renamed(run, make, reading, cut_after):
    text = days(make, 0, 1, 2).to_csv(index=False)
    put("log.csv", text[: text.rindex(cut_after) + len(cut_after)])
    run(**reading)
    put("log.1.csv", text)
    put("log.csv", make(3))
    assert_same(run(**reading), clean(run, **reading))


@KINDS
def test_a_log_may_end_within_a_line(run, make, reading):
    put_days(make, range(2))
    header, first, second, *_ = make(2).to_csv(index=False).splitlines(keepends=True)
    cuts = [first[:length] for length in (0, 2, 9)] + [first + second[:length] for length in (0, 2, 9, 13, 21, -4)]
    for rows in cuts:
        put("log.csv", header + rows)
        run(**reading)
    put("log.csv", make(2))
    assert_same(run(**reading), clean(run, **reading))


def test_a_last_line_may_give_midnight_as_its_date_alone():
    put("a.csv", "power,time\n1,2024-03-01 21:00\n3,2024-03-01 22:00\n2,2024-03-01 23:00\n7,2024-03-02")
    assert dm.read_series("in").values.tolist() == [1, 3, 2, 7]


def test_a_wide_table_with_only_its_header():
    put_days(lambda day: records(day).rename(columns={"tea": "T", "jam": "F"}), range(2))
    put("log.csv", "milk,T,rice,soap,salt,F,time\n")
    assert monitor()["rows"].values.tolist() == [200, 200]


def test_logrotate_with_a_missed_run():
    for day in 1, 2, 4, 5:
        put("log.csv", records(day))
        put("log.1.csv", records(day - 1))
        result = monitor()
    assert result["rows"].values.tolist() == [200] * 6


def test_logrotate_without_a_clock(cli):
    command, table = ("monitor", "in", "--frame", 100, "--reference", 1, "--store", "store"), days(records, 0, 1, 2)
    put("log.csv", table[:250].drop(columns="time").to_csv(index=False))
    cli(*command)
    put("log1.csv", table[:400].drop(columns="time"))
    put("log.csv", table[400:].drop(columns="time"))
    assert "\n600 records" in cli(*command, "--overlap", "add").stdout


def test_exports_without_a_clock_of_which_the_first_is_cut_in_a_line():
    values = days(readings, 0, 1)[["power"]]
    put("a.csv", values[:200].to_csv(index=False)[:-4])
    put("b.csv", values[100:])
    np.testing.assert_array_equal(dm.read_series("in"), values["power"])


def test_a_rolling_export_with_the_newest_first_and_no_last_line_end():
    for day in range(3):
        put("export.csv", days(readings, day, day + 1)[::-1].to_csv(index=False).strip())
        result = profile()
    np.testing.assert_array_equal(result["value"], days(readings, 0, 1, 2, 3)["power"])


@pytest.mark.parametrize(("row", "shift"), [(199, "30D"), (0, "-2D")], ids=["ahead", "stale"])
def test_one_odd_stamp_costs_a_rotated_log_no_rows(row, shift):
    for day in range(6):
        table = records(day) if day else days(records, 7, 8).assign(time=lambda t: t["time"] - pd.Timedelta("8D"))
        table.loc[row, "time"] += pd.Timedelta(shift) + pd.Timedelta("1s") if day == 3 else pd.Timedelta(0)
        put("log.csv", table)
        result = monitor()
    assert result["rows"].sum() == 1400


def test_a_log_that_is_rotated_within_a_coarse_stamp_cannot_be_told():
    table = days(records, 0, 1, 2, 3, 4).iloc[:, :3].assign(time=days(records, 0, 1, 2, 3, 4)["time"].dt.date)
    put("log.csv", table[:500])
    monitor()
    put("log.csv", table[500:900])
    refused(monitor, "overlaps its earlier version")
    monitor(overlap="add")
    put("log.csv", table[500:])
    assert monitor()["rows"].values.tolist() == [200] * 5


def test_an_export_with_a_new_item_on_the_same_stamps_cannot_be_told():
    put_days(records, range(2))
    put("again.csv", days(records, 1, 2).assign(power=1))
    refused(monitor, "overlap")


def test_a_later_file_may_have_more_columns():
    put("a.csv", readings(0).drop(columns="temp"))
    dm.matrix_profile(dm.read_series("in"), 12, "store")
    put("b.csv", readings(1))
    assert dm.read_series("in/b.csv", store="store").size == 288


def test_an_array_that_is_sent_again_mends_the_store():
    series = days(readings, 0, 1).set_index("time")["power"]
    for batch in series[:100], series, series[20:30] + 1, series:
        result = dm.matrix_profile(batch, 12, "store", revise=True)
    np.testing.assert_array_equal(result["value"], series)


def test_a_series_read_with_one_store_goes_whole_into_another():
    for day in range(3):
        delete_inputs()
        put_days(readings, [day])
        series = dm.read_series("in", "power", store="store")
        results = [dm.matrix_profile(series, 12, store) for store in ["store", "other"][: 1 + (day != 1)]]
    xr.testing.assert_equal(*results)


def test_what_was_computed_from_a_stores_series_is_not_computed_again():
    def night(day):
        delete_inputs()
        put_days(readings, [day])
        return dm.matrix_profile(dm.read_series("in", "power", store="store") / 1000, 12, "store", revise=True)

    night(0)
    refused(partial(night, 1), "read it without store")


def test_rises_and_totals_are_never_mixed():
    totals = days(readings, 0, 1).assign(power=lambda table: table["power"].cumsum().round(2))
    put("a.csv", totals[:144])
    series = dm.read_series("in", "power", cumulative=True)
    delete_inputs()
    refused(partial(dm.matrix_profile, series, 12, "store"), "a.csv.* was moved")
    dm.matrix_profile(series[1:], 12, "store")
    put("b.csv", totals[144:])
    refused(profile, "'rises', not 'readings'")


def test_files_in_different_archives_are_different_files():
    for day in 1, 0:
        with zipfile.ZipFile(f"{day}.zip", "w") as archive:
            archive.writestr("data.csv", readings(day).to_csv(index=False))
        result = profile(f"zip://data.csv::{day}.zip")
    assert result.sizes["time"] == 288


def test_forgetting_too_much_can_be_undone_from_the_files(cli):
    put_days(records, range(3))
    expected = monitor()
    cli("forget", "store", "--before", "2042-01-01")
    refused(monitor, "from 2042-01-01 .* forget --before")
    cli("forget", "store", "--before", "2024-01-01")
    assert_same(monitor(), expected)


def test_a_refused_revision_is_not_kept():
    put("a.csv", days(records, 0, 1, 2))
    monitor()
    put("a.csv", records(0))
    refused(monitor, "fill only 1", revise=True)


def test_after_forget_only_other_items_alarm(cli):
    command = "monitor", "in", "--reference", 2, "--store", "store", "--fail-on-change"
    put_days(records, range(4))
    for item in "tea", "jam":
        put("last.csv", records(4).assign(**{item: 1}))
        cli(*command, status=3)
        cli("forget", "store", "--file", "last.csv")
    cli(*command)
    cli("forget", "store", "--before", "2024-03-02")
    cli(*command)


def edited(table):
    table = table.copy()
    column = next(name for name in ("power", "product", "jam") if name in table)
    table.loc[70, column] = {"power": 555.5, "product": "cake"}.get(column) or 1 - table.loc[70, column]
    return table


def shifted(table, by):
    return table.assign(time=table["time"] + pd.Timedelta(by))


@pytest.mark.parametrize("early", ["-5D", "-1h"])
@KINDS
def test_a_file_whose_clock_is_mended_leaves_no_rows_behind(run, make, reading, early):
    put_days(make, [0, 1, 2])
    for day in 9, 10:  # it rotates once under the wrong clock
        put("x.csv", shifted(make(day), early))
        run(**reading)
    put("x.csv", edited(days(make, 9, 10)))
    refused(run, "revise", **reading)
    assert_same(run(revise=True, overlap="repeat", **reading), clean(run, **reading))


def test_a_rolling_export_whose_clock_is_mended_keeps_the_rows_that_it_let_go():
    put("x.csv", days(records, 0, 1, 2))
    monitor()
    put("x.csv", shifted(days(records, 1, 2, 3), "1D"))
    assert monitor(revise=True, overlap="repeat")["rows"].values.tolist() == [200, 0, 200, 200, 200]


def test_a_log_that_rotates_to_the_same_rows_is_not_dropped_by_revise():
    def rows(**options):
        return dm.monitor(dm.read_records("in/*.csv", store="store", **options), 50, 1, store="store", revise=True)

    put("log.csv", records(0))
    rows()
    put("log.csv", shifted(records(0), "1D"))
    refused(rows, "under later stamps")
    assert rows(overlap="add")["rows"].sum() == 400


def test_a_rotated_log_may_begin_as_the_last_did():
    put_days(records, range(2))
    for table in records(2), shifted(records(2), "1D")[:40]:
        put("log.csv", table)
        result = monitor()
    assert result["rows"].values.tolist() == [200, 200, 200, 40]


def without_seconds(table):
    return table.assign(time=table["time"].dt.floor("min"))


def float_ids(table):
    return table.astype({"receipt": float})


@pytest.mark.parametrize(
    ("run", "make", "save", "reading"),
    [
        (profile, lambda day: shifted(readings(day), "17s"), without_seconds, {}),
        (monitor, records, without_seconds, {}),
        (monitor, records, lambda table: without_seconds(table)[::-1], {"overlap": "repeat"}),
        (monitor, records, lambda table: shifted(table, "1h"), {}),
        (monitor, lambda day: records(day, 4320), lambda table: without_seconds(table).sort_values("tea"), {}),
        (monitor, sales, float_ids, LONG),
        (monitor, sales, lambda table: float_ids(table).sort_values("product"), LONG),
    ],
)
def test_a_file_that_is_saved_anew_under_other_stamps_or_ids_is_refused(run, make, save, reading):
    put_days(make, range(3))
    run(**reading)
    delete_inputs()
    put("resent.csv", save(edited(make(2))))
    refused(run, "resent.csv has the rows of .*d002.csv under other", **reading)


def test_a_copy_is_known_by_a_sample_of_a_long_files_passages(monkeypatch):
    monkeypatch.setattr(copies, "_MANY", 5000)
    put("all.csv", days(lambda day: records(day, 4320), 0, 1, 2))
    monitor()
    put("part.csv", without_seconds(records(1, 4320)))
    refused(monitor, "part.csv has the rows of .*all.csv")


def test_a_long_table_without_a_clock_is_refused_under_other_ids():
    def run():
        return dm.monitor(dm.read_records("in/*.csv", store="store", **LONG), 50, 2, store="store")

    put_days(lambda day: sales(day).drop(columns="time"), range(3))
    run()
    put("resent.csv", float_ids(sales(1)).drop(columns="time"))
    refused(run, "resent.csv has the rows of .*d001.csv")


def test_a_long_table_that_corrects_a_line_under_another_name_is_refused():
    put_days(sales, range(3))
    monitor(**LONG)
    put("grown.csv", pd.concat([sales(2), sales(2)[70:71].assign(product="tart")]))  # a late line only adds
    monitor(**LONG)
    put("resent.csv", edited(sales(1)))
    refused(monitor, "resent.csv repeats lines of .*d001.csv.*old name", **LONG)
    for folder in "in", "all":
        os.replace(f"{folder}/resent.csv", f"{folder}/d001.csv")
    assert_same(monitor(revise=True, **LONG), clean(monitor, **LONG))


def test_two_tills_need_ids_that_differ():
    put_days(sales, range(3))
    once, other = monitor(**LONG)["rows"].sum(), shifted(shifted(sales(7), "-5D"), "3min")
    put("till.csv", other.assign(receipt=other["receipt"] - 5000))
    refused(monitor, "till.csv has the record ids of .*d002.csv", **LONG)
    refused(monitor, r"record=\['file', 'receipt'\]", **LONG, overlap="add")
    put("till.csv", other)
    assert monitor(**LONG)["rows"].sum() == once + other["receipt"].nunique()


def test_days_of_one_programme_are_no_copies_of_each_other():
    put_days(lambda day: shifted(records(0), f"{day}D"), range(4))
    put("manual.csv", records(7, 40).assign(time=clock(0, 40)[0] + pd.to_timedelta(np.arange(40) * 8003 + 7, "s")))
    assert monitor()["rows"].sum() == 840
