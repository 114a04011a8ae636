import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hard_series import hard_series, walk, with_values
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import daskmds as dm
from daskmds import simulate
from daskmds.profile import kernel
from daskmds.read import record_reader as reader


def timed(values, start="2024-03-12"):
    return pd.Series(values, pd.date_range(start, periods=len(values), freq="10min"), name="power")


@settings(max_examples=15)
@given(st.sampled_from(list(hard_series(50))), st.lists(st.integers(60, 599), max_size=2), st.booleans())
def test_batches_give_what_one_run_gives(tmp_path_factory, tiling, name, cuts, only_new):
    tiling(150)
    series, store, last = timed(hard_series(600)[name]), tmp_path_factory.mktemp("s"), 0
    for cut in [*sorted(set(cuts)), 600]:
        grown = dm.matrix_profile(series[last * only_new : cut], 12, store)
        last = cut
    xr.testing.assert_equal(grown, dm.matrix_profile(series, 12))


def test_only_new_pairs_are_computed_and_a_repeat_writes_nothing(tmp_path, tiling, monkeypatch):
    tiling(500)
    dm.matrix_profile(walk(3000)[:2950], 20, tmp_path)
    pairs, compute = [], kernel.sides
    monkeypatch.setattr(
        kernel, "sides", lambda a, b, *rest: pairs.append(len(a.keys) * len(b.keys)) or compute(a, b, *rest)
    )
    dm.matrix_profile(walk(3000), 20, tmp_path)
    assert sum(pairs) == 50 * 2981
    times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}
    dm.matrix_profile(walk(3000), 20, tmp_path)
    assert times == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}


def test_late_readings_are_taken_and_contradicting_ones_refused(tmp_path):
    series = timed(walk(600))
    dm.matrix_profile(timed(with_values(walk(600), 400, np.nan)).drop(series.index[200:210]), 12, tmp_path)
    late = series.iloc[[*range(200, 210), 400]]
    xr.testing.assert_equal(dm.matrix_profile(late, 12, tmp_path), dm.matrix_profile(series, 12))
    with pytest.raises(dm.InputError, match="at 2024-03-13 09:20:00"):
        dm.matrix_profile(late + 1, 12, tmp_path)
    series[late.index] += 1
    xr.testing.assert_equal(dm.matrix_profile(late + 1, 12, tmp_path, revise=True), dm.matrix_profile(series, 12))


def test_date_order_held_values_totals_and_the_last_step_carry_across_files(cli):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-03-30") + pd.to_timedelta(rng.integers(20, 400, 1400).cumsum(), "s")
    table = pd.DataFrame({"when": times.strftime("%d/%m/%Y %X"), "kWh": rng.integers(0, 9, 1400).cumsum() / 10})
    first = np.searchsorted(times, pd.Timestamp("2024-04-01 08:02"))
    table[:first].to_csv("a.csv", index=False)
    table[first:].to_csv("b.csv", index=False)
    options = "--window 2h --every 5min --max-gap 10min --cumulative --store".split()
    assert "day first" in cli("profile", "b.csv", *options, "alone", status=2).stderr
    cli("profile", "*.csv", *options, "once")
    cli("profile", "a.csv", *options, "twice")
    os.remove("a.csv")
    assert (
        "every='5min'"
        in cli("profile", "b.csv", "--window", "2h", "--every", "1min", "--store", "twice", status=2).stderr
    )
    for _ in range(2):
        cli("profile", "b.csv", "--window", "2h", "--store", "twice")
        xr.testing.assert_identical(dm.open_result("twice", "profile"), dm.open_result("once", "profile"))


def test_axes_that_show_too_little_are_renewed_and_turned_to_lie_as_before():
    from daskmds.salient.mds import axes_of, steadied

    shapes = np.random.default_rng(0).normal(size=(60, 9)) * [9, 5, 0, *[0.01] * 6]
    shapes[40:, 2] = 50
    old, new = (dm.embed(xr.Dataset({"shape": (("subsequence", "lag"), rows)})) for rows in (shapes[:40], shapes))
    mirrored = axes_of(old)._replace(directions=-axes_of(old).directions)
    turned = steadied(new, mirrored, np.arange(60) < 40)
    np.testing.assert_allclose(pdist(turned["position"]), pdist(new["position"]))
    assert turned.attrs["axes_renewed"] and abs(turned["position"][:40, 0] + old["position"][:, 0]).max() < 3


WIDE = simulate.swapped_items(96).assign(time=pd.date_range("2024-03-12", periods=864, freq="15min"))
LONG = WIDE.rename_axis("record").reset_index().melt(["record", "time"], var_name="item").query("value")
FORMS = {
    "wide": (WIDE, "1D"),
    "no times": (WIDE.drop(columns="time"), 96),
    "long": (LONG.drop(columns="value").sort_values("record", kind="stable"), "1D"),
}


@pytest.mark.parametrize("way", ["new only", "grown", "files", "one file grown", "copied"])
@pytest.mark.parametrize("form", FORMS)
def test_a_stream_in_batches_equals_one_run(form, way, tmp_path):
    table, frame = FORMS[form]
    cuts = [0, len(table) * 4 // 10, len(table) * 7 // 10 + 1, len(table)]
    for k in 1, 2, 2, 3:
        batch = table[cuts[k - 1] * (way in ("new only", "files", "copied")) : cuts[k]]
        if way not in ("new only", "grown"):
            path = tmp_path / f"{k if way == 'files' else len(os.listdir(tmp_path)) * (way == 'copied')}.csv"
            batch.to_csv(path, index=False)
            batch = dm.read_records(tmp_path / "*.csv" if way == "files" else path)
        result = dm.monitor(batch, frame, 2, refresh=4, store=tmp_path / "s.zarr")
    xr.testing.assert_equal(result, dm.monitor(table, frame, 2, refresh=4))


def test_a_rolling_export_and_late_records(tmp_path):
    for batch in WIDE[:500].drop(WIDE.index[300:310]), WIDE[400:], WIDE[300:310]:
        result = dm.monitor(batch, "1D", 2, store=tmp_path)
    xr.testing.assert_equal(result, dm.monitor(WIDE, "1D", 2))


def test_a_rolling_export_without_times(tmp_path):
    table = WIDE.drop(columns="time")
    for batch in table[:200], table[200:500], table[100:700], table[650:]:
        result = dm.monitor(batch, 96, 2, store=tmp_path)
    xr.testing.assert_equal(result, dm.monitor(table, 96, 2))


def test_old_files_are_not_read_again_and_the_date_order_is_kept(tmp_path, monkeypatch):
    table = WIDE.assign(time=(WIDE["time"] + pd.Timedelta("14D")).dt.strftime("%d.%m.%Y %H:%M"))
    table[:576].to_csv(tmp_path / "march.csv", index=False)
    dm.monitor(dm.read_records(tmp_path / "*.csv"), "1D", 2, store=tmp_path / "s")
    table[576:].to_csv(tmp_path / "april.csv", index=False)
    assert len(dm.read_records(tmp_path / "april.csv", store=tmp_path / "s")) == 288
    read, original = [], reader.Reader.batches
    monkeypatch.setattr(reader.Reader, "batches", lambda *args: read.append(args[1].file.name) or original(*args))
    result = dm.monitor(dm.read_records(tmp_path / "*.csv"), "1D", 2, store=tmp_path / "s")
    assert read == [str(tmp_path / "april.csv")]
    assert result["rows"].values.tolist() == [96] * 9


@pytest.mark.parametrize("form", ["wide", "no times"])
def test_an_edited_file_and_other_parameters_are_refused_unless_revising(form, tmp_path):
    table, frame = FORMS[form]
    table.to_csv(tmp_path / "a.csv", index=False)

    def run(reference=2, **options):
        return dm.monitor(dm.read_records(tmp_path / "a.csv"), frame, reference, store=tmp_path / "s", **options)

    run()
    with pytest.raises(dm.InputError, match="reference=2, not 3"):
        run(3)
    edited = table.assign(**{"item 3": table["item 3"] ^ (table.index == 500)})
    edited.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(dm.InputError, match=r"first at (2024-03-17 05:00|record 501)"):
        run()
    xr.testing.assert_equal(run(3, revise=True), dm.monitor(edited, frame, 3))


def test_other_units_or_meters_are_refused_and_outages_and_half_lines_are_not(cli):
    lines = [f"{time},a,{value + 50:.2f} W\n" for time, value in timed(walk(90)).items()]
    command = "profile", "*.csv", "--window", 8, "--store", "s"
    for end in -6, None:
        Path("1.csv").write_text("time,meter,power\n" + "".join(lines[:60])[:end])
        cli(*command)
    for old, new, cause in (" W", " kW", "'W', not 'kW'"), (",a,", ",b,", "'a', not 'b'"):
        Path("2.csv").write_text("time,meter,power\n" + "".join(lines[60:]).replace(old, new))
        assert cause in cli(*command, status=2).stderr
    Path("2.csv").write_text("time,meter,power\n" + "".join(line[:22] + "\n" for line in lines[60:]))
    cli(*command)
    xr.testing.assert_equal(dm.open_result("s", "profile"), dm.matrix_profile(dm.read_series("*.csv"), 8))


@pytest.mark.parametrize(("form", "row"), [("wide", 0), ("wide", 863), ("no times", 3)])
def test_an_edit_at_either_end_of_a_file_is_no_new_batch(form, row, cli):
    table, frame = FORMS[form]
    command = "monitor", "a.csv", "--frame", frame, "--reference", 2, "--store", "s"
    table.to_csv("a.csv", index=False)
    cli(*command)
    table.assign(**{"item 3": table["item 3"] ^ (table.index == row)}).to_csv("a.csv", index=False)
    assert "differs" in cli(*command, status=2).stderr
    assert "\n864 records" in cli(*command, "--revise").stdout


def test_new_files_of_records_are_read_as_the_stored_ones_were(cli):
    options = "--frame", "1D", "--reference", 2, "--store", "s"
    WIDE[:300].to_csv("a.csv", index=False)
    WIDE[300:].rename(columns=str.upper).to_csv("b.csv", index=False)
    cli("monitor", "a.csv", *options, "--ignore", "item 1", "--timezone", "Asia/Tokyo")
    assert "\n864 records of 31 items" in cli("monitor", "b.csv", *options).stdout
    assert "ignore=" in cli("monitor", "*.csv", *options, "--ignore", "item 2", status=2).stderr
    assert "\n864 records of 28 items" in cli("monitor", "*.csv", *options, "--ignore", "1-4", "--revise").stdout


def test_frames_by_a_column_grow_and_quiet_files_all_count(tmp_path):
    table = WIDE.drop(columns="time").assign(shift=np.arange(864) % 3)
    for rows in 400, 864:
        result = dm.monitor(table[:rows], by="shift", reference=1, store=tmp_path / "by")
    xr.testing.assert_equal(result, dm.monitor(table, by="shift", reference=1))
    quiet = table[:50].drop(columns="shift") & False
    for name, batch in ("a", table[:200]), ("b", quiet), ("c", pd.concat([quiet, table[200:300]])):
        batch[quiet.columns].to_csv(tmp_path / f"{name}.csv", index=False)
        result = dm.monitor(dm.read_records(tmp_path / f"{name}.csv"), 100, 1, store=tmp_path / "quiet")
    assert result["rows"].sum() == 400
