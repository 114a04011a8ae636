"""How a file's layout, times and numbers are settled, and the options that override that."""

import numpy as np
import pandas as pd
import pytest
from files import assert_read, clock, refusal, table, text, wave, write

import daskmds as dm
from daskmds.read import text as text_module

pytestmark = pytest.mark.usefixtures("folder")
ROWS = text(table(), header=False)


@pytest.mark.parametrize("name", ["cost €", "CO₂", "µ¶§"])
def test_valid_utf8_is_utf8_however_short(name):
    for n in 3, 7:
        assert dm.read_series(write(table(n).rename(columns={"power": name}))).name == name


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-8", "cp1252"])
def test_long_text_whose_first_lines_are_ascii(encoding):
    rows = table(4000).assign(room=["hall"] * 3928 + ["Küche"] * 72, power=np.r_[wave(3928), wave(72)])
    path = write("\ufeff" * ("16" in encoding) + text(rows), encoding=encoding)
    assert_read(path, wave(72), where={"room": "Küche"})


def test_options_override_the_layout():
    write("żarówka;1\n\nczas~moc żarówki\n" + ROWS.replace(",", "~"), encoding="cp1250")
    assert assert_read("a.csv", encoding="cp1250", separator="~", header=2).name == "moc żarówki"
    refusal("a.csv", "empty row", encoding="cp1250", header=1)
    write("7\n" + "".join(f"{value}\n" for value in wave(72)))
    assert dm.read_series("a.csv").size == 73
    assert assert_read("a.csv", wave(72), header=0).name == "7"
    assert dm.read_series(write("ERR\n1\n0\n3\n"), header=False).size == 4


@pytest.mark.parametrize(
    ("above", "units"),
    [
        ("plant,Barn\n,\nTime,Made\n", None),
        ("2024-06-03,Export\nTime,Made\n", None),
        ("TOA5,CR1000\nTIMESTAMP,Made\nTS,kW\n,Avg\n", "kW"),
        ("From date,Made\n[],[kWh]\n", "kWh"),
        ("".join(f"setting {k},{k}\n" for k in range(80)) + "Time,Made\n", None),
    ],
    ids=["title", "dated title", "logger", "units", "settings"],
)
def test_the_header_is_the_row_that_names_the_data(above, units):
    series = assert_read(write(above + text(table(300), header=False)), wave(300), clock(300))
    assert (series.name, series.attrs.get("units")) == ("Made", units)


@pytest.mark.parametrize(
    ("name", "units"),
    [("Active energy Wh (A)", None), ("Voltage (B)", None), ("Current (A)", "A"), ("Room (C)", "C"), ("P [kW]", "kW")],
)
def test_a_phase_is_no_unit(name, units):
    assert assert_read(write(table().rename(columns={"power": name}))).attrs.get("units") == units


def test_name_and_units():
    series = assert_read(write(ROWS), name="fridge", units="W")
    assert (series.name, series.attrs["units"]) == ("fridge", "W")
    assert dm.matrix_profile(series, 8, "s.zarr")["value"].attrs == {"long_name": "fridge", "units": "W"}
    assert assert_read([], store="s.zarr").name == "fridge"


@pytest.mark.parametrize("block", [100, 2**22])
def test_quoted_line_breaks_and_uneven_rows(block, monkeypatch):
    monkeypatch.setattr(text_module, "_BLOCK", block)
    assert_read(write(table().assign(note="door shut\nfan on")))
    lines = [row + ["", ",x", ",,", ",\n# a comment"][k % 4] for k, row in enumerate(ROWS.splitlines())]
    assert_read(write("time,power,note\n" + "\n".join(lines) + "\n"), wave(72), time=False)


def test_an_open_quote_swallows_no_rows():
    write(text(table(300).assign(note=["x"] * 250 + ["@"] + ["x"] * 49)).replace("@", '"5 inch'))
    refusal("a.csv", "left open")
    assert_read("a.csv", wave(300), quote="")


def test_thousands_and_decimals():
    cells = ["900", "1.200", "950", "1.050"] * 18
    refusal(write(text(table().assign(power=cells), sep=";")), "'1.200' on line 3 .* Set decimal")
    assert_read("a.csv", [900, 1200, 950, 1050] * 18, decimal=",")
    assert_read("a.csv", [900, 1.2, 950, 1.05] * 18, decimal=".")
    write(text(table().assign(power=cells, volts="230,5"), sep=";"))
    assert_read("a.csv", [900, 1200, 950, 1050] * 18, column="power")
    assert_read(write(text(table().assign(power="1.200"))), [1.2] * 72)


def test_a_later_row_or_another_file_settles_the_decimal_mark(monkeypatch):
    monkeypatch.setattr(text_module, "_BLOCK", 1000)
    rows, values = table(400).assign(power=["0"] * 250 + ["1.200"] * 149 + ["2,5"]), [0] * 250 + [1200] * 149 + [2.5]
    assert_read(write(text(rows, sep=";")), values)
    assert_read([write(text(rows[:399], sep=";")), write(text(rows[399:], sep=";"), "b.csv")], values)
    refusal(write(text(rows.replace("0", "0.5"), sep=";")), "not spelt as")


def test_units_on_some_cells():
    assert "units" not in assert_read(write(table().assign(power=["900", "800E"] * 36)), [900, 800] * 36).attrs
    refusal(write(table().assign(power=["900", "1.2 kW"] * 36)), "'power' mixes the units 'kW', 'no unit'. Set units")
    assert assert_read("a.csv", [900, 1200] * 36, units="W").attrs["units"] == "W"
    assert assert_read(write(table().assign(power=["0", "1.2 kW"] * 36)), [0, 1.2] * 36).attrs["units"] == "kW"


@pytest.mark.parametrize("start", ["2017-03-01", "2024-03-01"])
@pytest.mark.parametrize("spelling", ["%y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_compact_stamps(start, spelling):
    hours = clock(100, start=start)
    assert_read(write(table(100).assign(time=hours.strftime(spelling))), wave(100), hours)


def test_a_few_stamps_that_read_both_ways_need_time_format():
    hours = clock(5, start="2017-03-01")
    refusal(write(table(5).assign(time=hours.strftime("%y%m%d%H%M"))), "'s' or to '%y%m%d%H%M'")
    assert_read("a.csv", wave(5), hours, time_format="%y%m%d%H%M")
    assert dm.read_series("a.csv", time_format="s").attrs["step"] == "100s"


@pytest.mark.parametrize(
    ("name", "first", "step"),
    [("time_ms", 2 * 10**8, "1s"), ("timeMicros", 0, "1ms"), ("Time (min)", 0, "1000min"), ("time", 0, "1000s")],
)
def test_a_count_has_the_unit_of_its_name(name, first, step):
    series = assert_read(write(pd.DataFrame({name: first + 1000 * np.arange(72), "power": wave(72)})), wave(72))
    assert (series.attrs["step"], series.attrs["timezone"]) == (step, "none")


def test_the_unit_of_a_count_holds_for_the_whole_file(monkeypatch):
    monkeypatch.setattr(text_module, "_BLOCK", 1000)
    seconds = pd.DataFrame({"time": 100 * np.arange(1000), "power": wave(1000)})  # some look like a spreadsheet's days
    assert assert_read(write(seconds), wave(1000)).attrs["step"] == "100s"


@pytest.mark.parametrize(
    "columns",
    [
        lambda t: {"date": t.date, "hour": t.hour + 1},
        lambda t: {"Datum": t.strftime("%d.%m.%Y"), "Stunde": t.hour},
        lambda t: {"date": t.strftime("%Y%m%d"), "HE": t.hour + 1},
        lambda t: {"year": t.year, "month": t.month, "day": t.day, "hour": t.hour, "minute": 0},
        lambda t: {"date": t.date, "time": t.strftime("%H:%M-") + t.shift(1).strftime("%H:%M")},
        lambda t: {"MTU": t.strftime("%d.%m.%Y %H:%M - ") + t.shift(1).strftime("%d.%m.%Y %H:%M")},
        lambda t: {"time": t.strftime("%y-%m-%d %H:%M")},
    ],
)
def test_clocks_in_several_columns_and_spans(columns):
    hours = clock(72, start="2024-06-13")
    assert_read(write(pd.DataFrame(columns(hours) | {"power": wave(72)})), wave(72), hours)


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
@pytest.mark.parametrize("step", ["1h", "30min"])
def test_numbered_periods_across_summer_time(start, step):
    times = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta("4D"), freq=step, tz="Europe/London")[:-1]
    rows = pd.DataFrame({"date": times.date, "power": wave(len(times))})
    write(rows.assign(Period=rows.groupby("date").cumcount() + 1))
    assert_read("a.csv", wave(len(times)), times, timezone="Europe/London")
    if "-10-" in start:
        refusal("a.csv", "2024-10-27 has 25 hours")


STARTS = clock(48, "30min")


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (STARTS.strftime("%H:%M"), {}),
        (STARTS.shift(1).strftime("%H:%M"), {}),
        (STARTS.strftime("%I:%M %p"), {}),
        (STARTS.strftime("%H:%M - ") + STARTS.shift(1).strftime("%H:%M"), {}),
        ([f"hh_{k}" for k in range(48)], {}),
        (range(1, 49), {"form": "days"}),
    ],
)
def test_one_day_a_row(names, options):
    rows = pd.DataFrame(wave(480).reshape(10, 48), columns=names)
    write(rows.assign(total=rows.sum(axis=1), date=clock(10, "1D").date)[::-1])
    assert_read("a.csv", wave(480), clock(480, "30min"), **options)
    if options:
        refusal("a.csv", "set form to 'days'")


def test_days_of_two_channels_and_a_skipped_hour():
    values = np.insert(wave(239), 26, np.nan).reshape(10, 24)
    rows = pd.DataFrame(values, columns=clock(24).strftime("%H:%M")).assign(date=clock(10, "1D", "2024-03-30").date)
    write(pd.concat([rows.assign(kind="use"), rows.assign(kind="solar", **{"12:00": 99, "13:00": 98})]))
    refusal("a.csv", "where", timezone="Europe/Berlin")
    hours = clock(239, start="2024-03-30", tz="Europe/Berlin")
    assert_read("a.csv", wave(239), hours, timezone="Europe/Berlin", where={"kind": "use"})


def test_an_option_that_is_new_to_a_store_reads_its_input_again():
    write("7\n" + "".join(f"{value}\n" for value in wave(72)))
    dm.matrix_profile(dm.read_series("a.csv"), 8, "s.zarr")
    refusal("a.csv", "Set revise", header=0, store="s.zarr")
    assert_read("a.csv", wave(72), header=0, store="s.zarr", revise=True)


@pytest.mark.parametrize(
    "options",
    [{"encoding": "zip"}, {"separator": "ab"}, {"header": -1}, {"how": "max"}, {"column": []}, {"time_format": "iso"}],
    ids=str,
)
def test_bad_options_are_named(options):
    refusal(write(table()), next(iter(options)), **options)


def test_a_decimal_comma_elsewhere_multiplies_nothing():
    volts = table().assign(power=[f"{230 + value / 1000:.3f}" for value in wave(72)])
    assert_read(write(volts.assign(sensors="1,2")), 230 + wave(72) / 1000, column="power")
    later = table(start="2024-06-06")
    assert dm.read_series([write(volts), write(text(later, sep=";", decimal=","), "b.csv")]).max() < 231
    refusal([write(text(volts, sep="\t")), write(text(later, sep="\t", decimal=","), "b.csv")], "Set decimal")


@pytest.mark.parametrize("name", ["timestamp (US/Eastern)", "time_15min", "time (h)"])
def test_a_word_in_the_name_does_not_make_unix_time_another_unit(name):
    assert_read(write(pd.DataFrame({name: clock(72).as_unit("s").asi8, "power": wave(72)})))


def test_a_stated_unit_is_converted_or_refused():
    kilo = np.arange(72) >= 30
    write(table().assign(power=wave(72) / np.where(kilo, 1000, 1), unit=np.where(kilo, "kW", "W")))
    refusal("a.csv", "mixes the units 'W', 'kW'")
    assert assert_read("a.csv", units="W").attrs["units"] == "W"
    assert "units" not in assert_read(write(table().assign(unit="kWh", cost=wave(72))), column="cost").attrs
    write(table().assign(**{"a (W)": wave(72) - 2, "b (kW)": 0.002}))
    assert_read("a.csv", column=["a (W)", "b (kW)"], units="W")


def test_joined_files_need_one_header():
    first, later = table().assign(volts=230)[:40], table().assign(volts=230)[40:]
    assert_read(write(f"Meter,B7,\n{text(first)}Meter,B7,\n{text(later)}"), column="power")
    refusal(write(text(first) + text(later[["time", "volts", "power"]])), "line 42 .* another header", column="power")
    assert_read(write(text(table()) + "\nP: power\n\nV: volts\n(c) The Union,2001-2024\n"))


@pytest.mark.parametrize(
    "others",
    [
        lambda t: {"start": t, "end": t.shift(1)},
        lambda t: {"exported": t[-1], "time": t, "date": t.date},
        lambda t: {"date": t.date, "Start time": t.time, "End time": t.shift(1).time},
        lambda t: {"Aika": t.strftime("%d.%m.%Y %H.%M")},
        lambda t: {"period": t.strftime("%Y-%m-%dT%H")},
        lambda t: {"date": t.shift(-1).date, "End time": t.time},
        lambda t: {"year": t.year, "month": t.month, "day": t.day, "hour": t.hour, "min": wave(72) - 1},
    ],
)
def test_the_clock_among_other_times(others):
    hours = clock(72, start="2024-06-13 01:00")
    assert_read(write(pd.DataFrame(others(hours) | {"power": wave(72)})), wave(72), hours, column="power")


def test_a_clock_that_cannot_be_told_is_not_dropped():
    days = clock(72, "1D")
    refusal(write(table().assign(time=days.date, revised=days + pd.Timedelta("55h"))), "several time columns")
    write(pd.DataFrame({"when": days.strftime("%Y day %j"), "power": wave(72)}))
    refusal("a.csv", "'when' .* time_format")
    assert_read("a.csv", wave(72), days, time_format="%Y day %j")
    refusal(write(table()[["power"]]), "fits no column", time_format="%Y day %j")
    refusal(write("time,power\n" + ROWS.replace(".", ",")), "2 names, but its rows have 3")
    halves = [f"{day:%Y-%d-%m}" if day.day <= 12 else f"{day:%d/%m/%Y}" for day in days]
    refusal(write(table().assign(time=halves)), "swapped")


@pytest.mark.parametrize("spelling", ["%b %Y", "%Y-%m", "%m/%Y", "%m.%Y", "%Y%m"])
def test_months(spelling):
    months = clock(72, "MS", "2019-01-01")
    assert_read(write(pd.DataFrame({"Month": months.strftime(spelling), "kWh": wave(72)})), wave(72), months)


def test_quarters_of_hours_and_hours_of_daylight():
    times = clock(192, "15min")
    rows = pd.DataFrame({"date": times.date, "hour": times.hour + 1, "interval": times.minute // 15 + 1})
    assert_read(write(rows.assign(power=wave(192))), wave(192), times)
    day = clock(72)[clock(72).hour.isin(range(6, 21))]
    series = dm.read_series(write(pd.DataFrame({"date": day.date, "hour": day.hour, "power": wave(45)})))
    np.testing.assert_array_equal(series.sel(time=day), wave(45))


def test_a_footer_is_a_few_rows():
    stamps = clock(72).strftime("%F %X").tolist()
    refusal(write(table().assign(time=stamps[:60] + ["Invalid Date"] * 12)), "'Invalid Date'")
    refusal(write(table().assign(time=[*stamps[:71], "Di, 01. Okt 2024 00:00"])), "Okt", total_row=True)


def test_a_switch_may_be_named_on():
    assert assert_read(write(table().assign(on=[True, False] * 36))).name == "power"


def test_a_unix_time_beside_its_date():
    assert_read(write(table().assign(time=clock(72).as_unit("s").asi8, date=clock(72).date)))
