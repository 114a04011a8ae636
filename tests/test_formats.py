"""Containers and formats: zips, lakes, NetCDF, workbooks and JSON."""

import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from files import assert_read, clock, refusal, table, text, wave, write

import daskmds as dm

pytestmark = pytest.mark.usefixtures("folder")


def zipped(members, name="a.zip"):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def days(count, ending="csv"):
    return {f"export/day{day}.{ending}": text(table()[24 * day : 24 * day + 24]) for day in range(count)}


def test_every_table_of_a_zip_is_read():
    extras = {"export/": "", "__MACOSX/export/._day0.csv": "\0\5", "README.txt": "Days.", "about.json": "{}"}
    assert_read(zipped(extras | days(3)))
    assert_read(zipped({name: gzip.compress(rows.encode()) for name, rows in days(3, "csv.gz").items()}))
    assert_read(zipped({"a.parquet": table().to_parquet()}))
    assert_read(zipped(days(3) | {"tariffs.csv": "name,price\nlow,1\n"}) + "/export/*")
    refusal("a.zip", "a.zip/tariffs.csv")
    refusal(zipped({"inner.zip": Path(zipped(days(3), "b.zip")).read_bytes()}), "zip in a zip")


def test_a_zip_that_grows_is_one_history():
    for count in 1, 2, 3:
        series = dm.read_series(zipped(days(count)), store="s.zarr")
        np.testing.assert_array_equal(dm.matrix_profile(series, 8, "s.zarr")["value"], wave(24 * count))
    Path("a.zip").unlink()
    assert_read([], store="s.zarr")


def test_markers_and_hidden_files_are_no_data():
    write(table()[:24], "out/_1.csv")
    Path("out/2.csv.gzip").write_bytes(gzip.compress(text(table()[24:]).encode()))
    for name in "_SUCCESS", ".2.csv.crc", "README.md", "_temporary/0.csv":
        write("\0\1", f"out/{name}")
    assert_read("out/*")
    assert_read(["out/**/*.csv", "out/*.gzip"])


def test_parquet_that_names_its_codec():
    table().to_parquet("a.parquet.gzip", compression="gzip")
    assert_read(".")


def lake(key, shift="7s"):
    other = table(start=pd.Timestamp("2024-06-03") + pd.Timedelta(shift)).assign(power=wave(72) + 1, **{key: "an oven"})
    pd.concat([table().assign(**{key: "fridge"}), other], ignore_index=True).to_parquet("lake", partition_cols=[key])


@pytest.mark.parametrize(("key", "shift"), [("meter", "7s"), ("meter", "5D"), ("line", "7s"), ("line", "0s")])
def test_a_hive_key_is_a_column(key, shift):
    lake(key, shift)
    refusal("lake", "where")
    assert_read("lake", where={key: "fridge"})
    assert_read("lake", wave(72) + 1, where={key: "An Oven"})


def test_keys_of_dates_and_batches_split_nothing():
    for day in range(3):
        rows = table()[24 * day : 24 * day + 24]
        write(table()[: 24 * day + 24], f"exports/run_id={day}/a.csv")
        write(rows.assign(time=rows["time"].dt.time), f"days/date=2024-06-0{3 + day}/a.csv")
    assert_read("exports")
    assert_read("days")


def netcdf(values, units="hours since 2024-06-03", **attrs):
    hours = np.arange(len(values), dtype=float)
    data = xr.Dataset({"power": ("time", values, attrs)}, {"time": ("time", hours, {"units": units, "bounds": "ends"})})
    data["ends"] = ("time", "end"), np.c_[hours, hours + 1]
    data.to_netcdf("a.nc", engine="h5netcdf", encoding={name: {"_FillValue": None} for name in data.variables})
    return "a.nc"


@pytest.mark.parametrize(
    ("kind", "odd", "attrs"),
    [
        ("f4", 9.969209968386869e36, {}),
        ("i2", -32767, {"scale_factor": 0.5}),
        ("f8", -999, {"valid_range": [0.0, 100.0]}),
        ("f4", 101, {"valid_max": np.float32(100)}),
        ("i2", 33, {"scale_factor": 0.5, "valid_range": np.int16([20, 32])}),
        ("i2", 33, {"scale_factor": 0.5, "valid_range": [10.0, 16.0]}),
    ],
)
def test_netcdf_fills_and_ranges(kind, odd, attrs):
    packed = np.append(wave(72) / attrs.get("scale_factor", 1), odd).astype(kind)
    assert_read(netcdf(packed, **attrs), np.append(wave(72), np.nan), clock(73))


def test_netcdf_offsets_fix_the_instant():
    path = netcdf(wave(72), "hours since 2024-06-03 02:00:00 +02:00")
    assert assert_read(path).attrs["timezone"] == "UTC"
    assert_read(path, timezone="Asia/Tokyo")


def test_the_stations_of_a_netcdf_file_are_not_merged():
    power = xr.DataArray([wave(72), wave(72) + 1], {"lat": [50, 51], "time": clock(72)}, name="power")
    power.to_netcdf("a.nc", engine="h5netcdf")
    refusal("a.nc", "where={'lat': '50'}")
    assert_read("a.nc", where={"lat": 50})


def workbook(**sheets):
    with pd.ExcelWriter("a.xlsx") as book:
        for name, rows in sheets.items():
            rows.to_excel(book, sheet_name=name, index=False, startrow=1)
    return "a.xlsx"


@pytest.mark.parametrize(
    "other",
    [table(12, "MS", "2023-01-01"), table().assign(power=1), table().rename(columns={"power": "gas"})],
    ids=["months", "another meter", "other columns"],
)
def test_unlike_sheets_need_sheet(other):
    refusal(workbook(Other=other, Hours=table()), "'Other'.*sheet")
    for sheet in "hours", 1:
        assert_read("a.xlsx", sheet=sheet, header=1)
    refusal("a.xlsx", "no sheet 'Days'", sheet="Days")


def test_each_sheet_may_end_in_a_total():
    first, last = (
        pd.concat([rows, pd.DataFrame({"time": ["Total"], "power": [9]})]) for rows in (table()[:30], table()[30:])
    )
    assert assert_read(workbook(May=first, June=last)).attrs["rows_passed_over"] == 2
    assert_read("a.xlsx", sheet=["May", "June"])
    refusal(workbook(May=first, June=table()[30:].assign(power=["1"] * 41 + ["1.2.3"])), "line 44 of sheet 'June'")


RECORDS = json.loads(table().to_json(orient="records", date_format="iso"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(RECORDS, indent=1)),
        ("a.json", json.dumps({"meter": {"id": 4}, "result": {"readings": RECORDS}})),
        ("a.json", json.dumps([[row["time"], str(row["power"])] for row in RECORDS])),
        ("a.jsonl", "\r\n".join(map(json.dumps, RECORDS)) + '\n\n{"time": "2024'),
        ("part-0.json", "\n".join(json.dumps({"at": row["time"], "data": {"W": row["power"]}}) for row in RECORDS)),
        ("a.json", json.dumps({"homes": [{"id": 1, "nodes": RECORDS}]})),
        ("a.json", json.dumps({"hourly": pd.DataFrame(RECORDS).to_dict("list")})),
        ("export", json.dumps(RECORDS)),
    ],
    ids=["list", "envelope", "pairs", "lines", "nested lines", "in a list", "columns", "no ending"],
)
def test_json(name, content):
    assert_read(write(content, name))


def test_json_of_mixed_types_and_of_several_lists():
    rows = [*RECORDS[:-1], RECORDS[-1] | {"power": "unavailable"}]
    write(json.dumps({"gas": RECORDS[:5], "power": rows}), "a.json")
    refusal("a.json", "'gas', 'power'. Choose one with sheet")
    assert_read("a.json", np.append(wave(71), np.nan), sheet="power")
    refusal(write('{"error": "denied"}', "a.json"), "no list of JSON records")


def test_columns_of_other_types_are_passed_over(cli):
    table().assign(device=[{"id": 1}] * 72, blob=b"\xff", peaks=[[1, 2]] * 72).to_parquet("a.parquet")
    assert_read("a.parquet")
    refusal("a.parquet", "no numbers or words", carry="peaks")
    cli("inspect", write('{"Time": "2024-01-01T00:00:00", "Power": [17, 3]}\n' * 3, "a.jsonl"), status=2)


def test_a_folder_may_hold_zips_beside_tables():
    write(table()[48:], "in/last.csv")
    zipped(days(2), "in/old.zip")
    zipped({"manual.pdf": "%PDF"}, "in/manual.zip")
    assert_read("in")


def test_zips_and_workbooks_on_worker_processes(workers):
    assert_read(zipped(days(3)))
    assert_read(workbook(May=table()[:30], June=table()[30:]))
