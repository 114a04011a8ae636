import bz2
import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import daskmds as dm
from daskmds.read import text

TIMES = pd.date_range("2024-03-12 22:00", periods=60, freq="10min", unit="ns")
VALUES = np.random.default_rng(0).normal(0, 3000, 60).round(1)
TABLE = pd.DataFrame({"time": TIMES, "power": VALUES})


def assert_read(path, times=TIMES, values=VALUES, **options):
    series = dm.read_series(path, **options)
    np.testing.assert_array_equal(series["time"], times)
    np.testing.assert_array_equal(series, values)
    return series


def written(folder, stamp="%Y-%m-%d %X", number="{}".format, separator=",", header="time{0}power\n", end="\n"):
    rows = (f"{time.strftime(stamp)}{separator}{number(value)}{end}" for time, value in zip(TIMES, VALUES, strict=True))
    (folder / "a.csv").write_text(header.format(separator) + "".join(rows), newline="")
    return folder / "a.csv"


def german(value):
    return f"{value:,}".translate(str.maketrans(".,", ",."))


@pytest.mark.parametrize(
    "spelling",
    [
        {"stamp": "%d.%m.%Y %H:%M", "number": german, "separator": ";", "end": "\r\n"},
        {"stamp": "%m/%d/%Y %I:%M:%S %p", "number": '"{:,}"'.format},
        {"stamp": "%d-%b-%y %H:%M", "separator": "\t", "end": "\r"},
        {"stamp": '"%B %d, %Y %H:%M"', "number": "{} W".format},
        {"stamp": "%Y%m%dT%H%M%SZ", "number": "{:e}".format, "separator": "|"},
        {"stamp": "%Y%m%d%H%M", "separator": " "},
        {"stamp": "%d/%m/%y,%H:%M", "header": "Date,Time,P\n"},
        {"header": "Meter 12\nExported: today\n\n TIME , Power \n,W\n", "end": "\n\n"},
        {"header": ""},
        {"end": ",\n"},
    ],
)
def test_spellings(tmp_path, spelling):
    assert_read(written(tmp_path, **spelling))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_compression(tmp_path, encoding):
    data = TABLE.rename(columns={"power": "Wärme (°C)"}).to_csv(index=False).encode(encoding)
    (tmp_path / "a.CSV.GZ").write_bytes(gzip.compress(data))
    (tmp_path / "a.bz2").write_bytes(bz2.compress(data))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", data)
    for path in tmp_path.iterdir():
        assert assert_read(path, column=" wärme (°c)").attrs["units"] == "°C"


def test_formats(tmp_path):
    dataset = TABLE.set_index("time").to_xarray()
    TABLE.to_parquet(tmp_path / "a.parquet")
    TABLE.to_excel(tmp_path / "a.xlsx", startrow=2)
    dataset.to_netcdf(tmp_path / "a.nc")
    dataset.to_zarr(tmp_path / "a.zarr", consolidated=False)
    for path in tmp_path.iterdir():
        assert_read(path)
    np.save(tmp_path / "b.npy", VALUES)
    np.savetxt(tmp_path / "b.txt", VALUES)
    for name in "b.npy", "b.txt":
        xr.testing.assert_equal(dm.read_series(tmp_path / name).compute(), xr.DataArray(VALUES, {"sample": range(60)}))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_unix_time(tmp_path, unit):
    TABLE.assign(time=TIMES.as_unit(unit).asi8).to_csv(tmp_path / "a.csv", index=False, header=False)
    assert assert_read(tmp_path).attrs["timezone"] == "UTC"


def test_overlapping_unsorted_files_and_parts_of_a_large_one(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_PART_BYTES", 200)
    TABLE[:40].sample(frac=1, random_state=0).to_csv(tmp_path / "b.csv", index=False)
    TABLE[30:][["power", "time"]].rename(columns=str.upper).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "README.txt").write_text("Two files.")
    assert assert_read(tmp_path).attrs["rows_read"] == 70


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
def test_summer_time(tmp_path, day):
    times = pd.date_range(day, periods=60, freq="10min", tz="Europe/Berlin")
    TABLE.assign(time=times.tz_localize(None)).to_csv(tmp_path / "a.csv", index=False)
    assert assert_read(tmp_path, times.tz_convert(None), timezone="europe/berlin").attrs["timezone"] == "Europe/Berlin"
    if "-10-" in day:
        with pytest.raises(dm.InputError, match="timezone"):
            dm.read_series(tmp_path)


def test_one_file_settles_the_date_order_of_all(tmp_path):
    for name, rows in ("a", TABLE[:12]), ("b", TABLE[12:]):
        rows.to_csv(tmp_path / f"{name}.csv", index=False, date_format="%d/%m/%Y %H:%M")
    assert_read(tmp_path)
    with pytest.raises(dm.InputError, match="time_format"):
        dm.read_series(tmp_path / "a.csv")
    for given in "day first", "%d/%m/%Y %H:%M":
        assert_read(tmp_path / "a.csv", TIMES[:12], VALUES[:12], time_format=given)


def test_a_few_conflicts_are_averaged_and_two_meters_refused(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    TABLE[5:6].assign(power=0).to_csv(tmp_path / "b.csv", index=False)
    assert dm.read_series(tmp_path).values[5] == pytest.approx(VALUES[5] / 2)
    TABLE.assign(power=1).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(dm.InputError, match="two meters"):
        dm.read_series(tmp_path)


def test_where_missing_and_carry(tmp_path):
    ours = TABLE.assign(Meter="Fridge", heat=np.arange(60.0), power=np.r_[VALUES[:-1], -9999])
    pd.concat([ours, ours.assign(Meter="oven", power=1)]).to_csv(tmp_path / "a.csv", index=False)
    series = assert_read(
        tmp_path, TIMES, np.r_[VALUES[:-1], np.nan], where={"meter": "fridge"}, missing=-9999, carry="heat"
    )
    np.testing.assert_array_equal(dm.matrix_profile(series, 8)["heat"], np.arange(60))
    with pytest.raises(dm.InputError, match="'Fridge', 'oven'"):
        dm.read_series(tmp_path, "power", where={"meter": "kettle"})


def test_jitter_leaves_no_holes_and_a_lost_reading_leaves_one():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024") + pd.to_timedelta(10 * np.arange(5000) + rng.uniform(-3, 3, 5000), "s")
    readings = pd.Series(rng.normal(size=5000), times)
    np.testing.assert_array_equal(dm.read_series(readings), readings)
    assert np.flatnonzero(dm.read_series(readings.drop(times[100:103])).isnull()).tolist() == [100, 101, 102]


def test_equal_readings_average_to_exactly_that_value():
    times = pd.Timestamp("2024") + pd.to_timedelta(np.random.default_rng(0).integers(1, 9, 3000).cumsum(), "s")
    assert set(dm.read_series(pd.Series(0.1, times), every="1min").values) == {0.1}


def test_a_logger_that_writes_on_change_is_held_but_not_across_an_outage():
    rng = np.random.default_rng(0)
    seconds = rng.exponential(60, 2000).astype(int).cumsum() + np.arange(2000) + 86400 * (np.arange(2000) >= 1000)
    readings = pd.Series(rng.normal(size=2000), pd.Timestamp("2024") + pd.to_timedelta(seconds, "s"))
    gaps = dm.matrix_profile(readings, "30min")["value"].isnull()
    assert gaps.astype(int).diff("time").values.tolist().count(1) == 1
    assert np.ptp(gaps["time"][gaps].values) / np.timedelta64(1, "h") == pytest.approx(24, abs=0.2)


def test_gaps_that_void_most_windows_name_their_mend(tmp_path):
    times = pd.date_range("2024", periods=3000, freq="min")
    pd.Series(np.sin(np.arange(3000)), times).drop(times[7::50]).to_csv(tmp_path / "a.csv")
    with pytest.raises(dm.InputError, match="max_gap='2min'"):
        dm.matrix_profile(dm.read_series(tmp_path), 40)
    profile = dm.matrix_profile(dm.read_series(tmp_path, max_gap="2min"), 40)
    assert (profile.attrs["samples_held"], profile.attrs["windows_lost"]) == (60, 0)
    assert dm.matrix_profile(dm.read_series(tmp_path), 40, allow_gaps=True).attrs["windows_lost"] > 0.7


def test_running_totals(tmp_path):
    totals = np.r_[12345.6 + 0.1 * np.arange(59), 0.05].round(2)
    TABLE.assign(power=totals).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(dm.InputError, match="cumulative"):
        dm.read_series(tmp_path)
    assert_read(tmp_path, values=totals, cumulative=False)
    assert_read(tmp_path, values=np.r_[np.nan, [0.1] * 58, np.nan], cumulative=True)


def test_a_series_changed_after_reading_is_taken_as_it_now_is(tmp_path):
    series = dm.read_series(written(tmp_path))
    np.testing.assert_array_equal(dm.matrix_profile(-series[5:], 8)["value"], -VALUES[5:])
    series[3] = 0
    assert dm.matrix_profile(series, 8)["value"][3] == 0


def test_windows_are_suggested_from_the_periods():
    rng, k = np.random.default_rng(0), np.arange(20_000)
    cycles = pd.Series(
        (k % 95 < 30) + 0.5 * np.sin(k * np.pi / 720) + rng.normal(0, 0.3, 20_000),
        pd.date_range("2024", periods=20_000, freq="min"),
    )
    with pytest.raises(dm.InputError, match=r"95 min \(95 samples\), and of 2[34].* h"):
        dm.matrix_profile(cycles)
    for seed in range(10):
        noise = np.random.default_rng(seed).normal(size=20_000)
        for series in noise, noise.cumsum():
            with pytest.raises(dm.InputError, match="no clear period"):
                dm.matrix_profile(series)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", {}, "no readings"),
        (b"\x00\x01\x02\xff" * 50, {}, "not text"),
        (b"1" * 2**24, {}, "line of over"),
        (b"1," * 200_000 + b"1\n", {}, "limit"),
        (b"a\nb\nc\n", {}, "numeric"),
        (b"t,p\n2024-01-01 10:00,1\n2024-01-01 25:61,2\n2024-01-01 12:00,3\n", {}, "line 3"),
        (b't,p\n2024-01-01 10:00,"1,234"\n2024-01-01 11:00,"2,345"\n', {}, "decimal"),
        (b"t,p\n2024-01-01 10:00,1 W\n2024-01-01 11:00,2 kW\n", {}, "mixes the units"),
        (b"t,p\n2024-01-01 10:00,1\n2034-01-01 11:00,0\n", {"every": "1ms"}, "past the limit"),
        (b"t,p\n2024-01-01 10:00,1\n2024-01-01 11:00,0\n", {"column": "q"}, "'t', 'p'"),
        (b"t,p\n2024-01-01 10:00,1\n2024-01-01 11:00,0\n", {"timezone": "Mars"}, "not known"),
        (b"t,p\n2024-01-01 10:00,1\n2024-01-01 11:00,0\n", {"every": 5}, "duration"),
        (b"1\n0\n3\n", {"every": "1s"}, "needs a clock"),
    ],
    ids=lambda value: value[:20] if isinstance(value, bytes) else None,
)
def test_refusals(tmp_path, content, options, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(dm.InputError, match=cause):
        dm.read_series(tmp_path, **options)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.nc", "a.npy", "a.csv.gz", "a.zip"])
def test_a_broken_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"time,power\n" * 9)
    with pytest.raises(dm.InputError, match=name):
        dm.read_series(tmp_path / name)


def test_the_sample_inputs(shared):
    options = {"local_clock": {"timezone": "Europe/Berlin"}, "two_meters": {"where": {"meter": "fridge"}}}
    clean = dm.read_series(next(shared.glob("inputs/**/clean.csv"))).compute()
    for path in shared.glob("inputs/same/*"):
        if path.stem == "counter":
            rises = dm.read_series(path, cumulative=True).compute()
            xr.testing.assert_equal(rises, clean.where(clean.shift(time=1).notnull()))
        else:
            xr.testing.assert_equal(dm.read_series(path, **options.get(path.stem, {})).compute(), clean)
    causes = {"day_or_month": "time_format", "two_meters": "where", "two_value_columns": "column"}
    for name, cause in (causes | {"header_only": "no readings", "year_typo": "line 52"}).items():
        with pytest.raises(dm.InputError, match=cause):
            dm.read_series(shared / f"inputs/refuse/{name}.csv")


@pytest.mark.parametrize(
    ("name", "column", "step", "whole"),
    [("fridge", 1, "5s", 0.85), ("refit_house2", "kettle", "1min", 1), ("household*", "voltage", "1min", 0.95)],
)
def test_public_power_data(shared, name, column, step, whole):
    series = dm.read_series(shared / "data/power" / name, column)
    assert series.attrs["step"] == step
    assert series.to_series().isna().rolling("4h").max().mean() <= 1 - whole


@pytest.mark.parametrize("cut", [10, 12, 18, 21, 23])
def test_a_file_may_begin_in_the_repeated_hour(tmp_path, cut):
    times = pd.date_range("2024-10-27", periods=60, freq="10min", tz="Europe/Berlin")
    for name, rows in ("a", slice(cut)), ("b", slice(cut, None)):
        TABLE.assign(time=times.tz_localize(None))[rows].to_csv(tmp_path / f"{name}.csv", index=False)
        options = {"timezone": "Europe/Berlin", "store": tmp_path / "s.zarr"}
        grown = dm.matrix_profile(dm.read_series(tmp_path / f"{name}.csv", **options), 4, tmp_path / "s.zarr")
    np.testing.assert_array_equal(grown["value"], VALUES)
    assert_read(tmp_path, times.tz_convert(None), timezone="Europe/Berlin")


def test_sheets_with_one_header_are_one_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name, table in ("March", TABLE[:20]), ("Notes", pd.DataFrame({"a": [1, 2]})), ("More", TABLE[20:]):
            table.to_excel(book, sheet_name=name, index=False)
    assert_read(tmp_path)


def test_a_steady_counter_is_flat_across_short_gaps_and_dropouts():
    totals = pd.Series((500 + 0.1 * np.arange(60)).round(1), TIMES)
    totals.iloc[30:32] = 0
    rises = dm.read_series(totals.drop(TIMES[10:13]), cumulative=True, max_gap="1h").values
    np.testing.assert_array_equal(rises, np.where(np.isin(np.arange(60), [0, 30, 31, 32]), np.nan, 0.1))


@pytest.mark.parametrize("stamp", ["%Y%m%d%H", "%y%m%d%H%M%S"])
def test_compact_stamps_are_not_unix_time(tmp_path, stamp):
    times = pd.date_range("2024-03-12", periods=60, freq="h")
    TABLE.assign(time=times.strftime(stamp)).to_csv(tmp_path / "a.csv", index=False)
    assert_read(tmp_path, times)


@pytest.mark.parametrize("kind", ["timestamp[us][pyarrow]", str, object])
def test_an_index_of_times_of_any_type_is_a_clock(kind):
    series = pd.Series(VALUES, TIMES.astype(kind)).iloc[[*range(20), *range(25, 60)]]
    assert dm.matrix_profile(series, "1h").sizes["time"] == 60
