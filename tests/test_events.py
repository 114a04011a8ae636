"""Event logs and thresholds, against a slot-by-slot oracle."""

import json
import shlex
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import daskmds as dm
from daskmds import simulate
from daskmds.errors import InputError
from daskmds.history.records import as_records
from daskmds.read import slots
from daskmds.read.batches import Roles
from daskmds.store.writer import writing

START, MINUTE = pd.Timestamp("2024-03-13 06:00"), pd.Timedelta("1min")
LOG = {"item": "code", "slot": "10min"}


@pytest.fixture(autouse=True)
def _one_thread(folder):
    with dask.config.set(scheduler="synchronous"):
        yield


def log(kind, seed=0, lines=70, minutes=900):
    """On a clock so coarse that lines share stamps, and meet the edges of slots."""
    rng = np.random.default_rng(seed)
    times = START + pd.to_timedelta(np.sort(rng.integers(0, minutes // 5, lines)) * 5, "min")
    table = pd.DataFrame({"time": times, "code": rng.choice(["E1", "E2", "pump", "7"], lines)})
    if kind == "intervals":
        table = table.drop_duplicates(ignore_index=True)
        table["end"] = table["time"] + rng.choice([0, 5, 10, 25, 90], len(table)) * MINUTE
        table.loc[len(table) - 9, "end"] = pd.NaT
    return table.assign(state=rng.choice(["ON", "off"], lines)) if kind == "states" else table


def spans(table):
    """Code, start and end, with None for one that is still on."""
    if "state" not in table:
        ends = table.get("end", table["time"])
        return [(c, t, None if pd.isna(e) else e) for c, t, e in zip(table["code"], table["time"], ends, strict=True)]
    found, since = [], {}
    for (time, code), states in table.groupby(["time", "code"])["state"].agg(set).items():
        found += [(code, time, time)] if "ON" in states else []
        if states == {"ON"}:
            since.setdefault(code, time)
        elif states == {"off"} and code in since:
            found.append((code, since.pop(code), time))
    return found + [(code, time, None) for code, time in since.items()]


def oracle(table, slot="10min"):
    """By each slot's start, the codes that are on."""
    step, found, every = pd.Timedelta(slot), {}, spans(table)
    first, last = table["time"].min(), table.filter(["time", "end"]).max().max()
    at = first.normalize()
    while at <= last:
        if (stop := at + step) > first:
            found[at] = {str(c) for c, t, e in every if t < stop and (e is None or e > at or t >= at)}
        at = stop
    return found


def on(records):
    table = records.compute().set_index("time")
    return {time: set(table.columns[row]) for time, row in zip(table.index, table.to_numpy(), strict=True)}


def taken(given, revise=False, **options):
    """The records of a store that is given this too."""
    with writing("s.zarr") as writer:
        records = dm.read_records(given, store="s.zarr", **options)
        records = as_records(writer, records, Roles(), None, False, revise=revise, allow_jumps=False)
        records.history.commit(writer)
    return records


def held(*given, **options):
    found = {}
    for batch in (chunk.load() for chunk in taken(*given, **options).chunks(by_time=True)):
        items = np.array(batch.items)
        for k, time in enumerate(batch.times):
            found[pd.Timestamp(time)] = set(items[batch.cut(k, k + 1).matrix.counts() > 0])
    return found


def write(content, name="a.csv"):
    Path(name).write_text(content if isinstance(content, str) else content.to_csv(index=False))
    return name


def read(text, **options):
    """The codes of each slot, from lines that begin with a time of the day."""
    header, *lines = text.split()
    path = write("\n".join([header, *(f"2024-03-13 {line}" for line in lines), ""]))
    return ["+".join(sorted(codes)) for codes in on(dm.read_records(path, **LOG | options)).values()]


@pytest.mark.parametrize(
    ("kind", "slot"), [("moments", "3h"), ("intervals", "10min"), ("intervals", "7min"), ("states", "10min")]
)
def test_slots_in_any_order_of_the_lines(kind, slot, monkeypatch):
    monkeypatch.setattr(slots, "_CHUNK", 64)
    table = log(kind, seed=len(slot) + ord(slot[0]))
    expected, shuffled = oracle(table, slot), pd.concat([table, table[:20]]).sample(frac=1, random_state=0)
    assert on(dm.read_records(write(table[::-1]), item="code", slot=slot)) == expected
    assert on(dm.read_records(dd.from_pandas(shuffled, 3, sort=False), item="code", slot=slot)) == expected


@pytest.mark.parametrize("bits", [0, 10**6], ids=["baskets", "bits"])
def test_burt_tables_count_the_slots(bits, monkeypatch):
    monkeypatch.setattr(slots, "_CHUNK", 70)
    monkeypatch.setattr(slots, "_ENTRY_BITS", bits)
    table = log("intervals")
    for given in table, write(table):
        tables, codes = dm.burt_tables(dm.read_records(given, **LOG), "30D"), sorted(set(table["code"]))
        cells = np.array([[code in own for code in codes] for own in oracle(table).values()], int)
        assert tables["rows"].item() == len(cells)
        assert (tables["together"].sel(item=codes, other_item=codes).values == cells.T @ cells).all()


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        ("moments", "one rolling"),
        *(("states", how) for how in ("new files", "one rotated", "tables")),
        *(("intervals", how) for how in ("new files", "one growing", "one rolling", "tables")),
    ],
)
def test_night_after_night_is_one_run(kind, how):
    table = log(kind, seed=1)
    for night in range(1, 4):
        now = START + night * 300 * MINUTE if night < 3 else pd.Timestamp("2025")
        known = table[table["time"] < now]
        since = START + ((night - 1) * 300 - 100 * (how != "one rotated")) * MINUTE
        is_recent = known["time"] >= since
        if kind == "intervals":  # an export has what was on in its time, and no end that is yet to come
            known = known.assign(end=known["end"].where(known["end"] < now))
            is_recent |= ~(known["end"] < since)
        export = known if how == "one growing" else known[is_recent]
        given = export if how == "tables" else write(export, f"{night}.csv" if how == "new files" else "a.csv")
        assert held(given, **LOG if night == 1 or how == "tables" else {}) == oracle(known)


def test_the_slot_changes_without_the_files():
    taken(write(table := log("states")), **LOG)
    assert held([], slot="1h", revise=True) == oracle(table, "1h")
    with pytest.raises(InputError, match="slot='1h', not '5min'"):
        held([], slot="5min")


@pytest.mark.parametrize("as_file", [True, False])
def test_a_changed_end_takes_revise(as_file):
    table, given = log("intervals"), write if as_file else pd.DataFrame
    rows = taken(given(table), **LOG).history.rows
    assert taken(given(table), **LOG).history.rows == rows
    mended = table.assign(end=table["end"].where(table.index > 30, table["time"]))
    if as_file:
        with pytest.raises(InputError, match="revise"):
            held(given(mended))
    else:
        assert held(mended, **LOG) == oracle(table)
    assert held(given(mended), revise=True, **LOG) == oracle(mended)


def test_a_half_written_last_line():
    text = "time,code,end\n2024-03-13 06:00,a,2024-03-13 06:01\n2024-03-13 06:20,b,2024-03-13 06:21\n"
    found = [list(held(write(text[:cut]), **LOG).values()) for cut in (-17, -10, -7, -1, None)]
    assert [len(own) for own in found] == [3, 1, 1, 3, 3] and found[-1] == [{"a"}, set(), {"b"}]


def test_the_store_remembers_the_states():
    held(write("time,code,x\n2024-03-13 06:00,a,1\n"), end="x", **LOG)
    assert list(held(write("time,code,x\n2024-03-13 06:20,a,0\n", "b.csv")).values()) == [{"a"}, {"a"}, set()]


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_slots_keep_to_the_local_clock(day, hours):
    zone = "Europe/Berlin"
    table = pd.DataFrame({"time": pd.to_datetime([f"{day} 00:10", f"{day} 23:50"]), "code": ["a", "b"]})
    zoned = table.assign(time=table["time"].dt.tz_localize(zone))
    for given, options in (write(table), {"timezone": zone}), (zoned, {}), (zoned.set_index("time"), {}):
        times = dm.read_records(given, item="code", slot="30min", **options).compute()["time"]
        assert len(times) == 2 * hours and str(times.dt.tz) == zone
        times = dm.read_records(given, item="code", slot="6h", **options).compute()["time"]
        assert times.dt.hour.tolist() == [0, 6, 12, 18]


def test_an_end_in_the_repeated_hour_follows_its_start():
    lines = ["time,code,end", *(f"2024-10-27 02:50,{code},2024-10-27 02:10" for code in "ab"), ""]
    assert list(on(dm.read_records(write("\n".join(lines)), timezone="Europe/Berlin", **LOG)).values()) == [
        *[{"a", "b"}] * 2,
        set(),
    ]


@pytest.mark.parametrize(
    "given",
    [
        "Date;Start;End;Code\n13.03.2024;23:50;00:15;a\n",
        "Start Date;Start Time;End Date;End Time;Code\n13.03.2024;23:50;14.03.2024;00:15;a\n",
        "ts,code,end\n1710373800,a,1710375300\n1710375000,a,\n",
        pd.DataFrame({"time": [START, START + 25 * MINUTE], "code": "a", "end": np.nan}),
    ],
)
def test_spellings_of_an_end(given):
    assert list(on(dm.read_records(write(given) if isinstance(given, str) else given, **LOG)).values()) == [{"a"}] * 3


LASTING, MOMENTS = ["a", "a", "a"], ["a", "", "a"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("time,code,x 06:00,a,Raised 06:25,a,CLEARED", {}, LASTING),
        ("time,code,x 06:00,a,on 06:25,a,", {}, LASTING),
        ("time,code,value 06:00,a,1 06:25,a,0", {}, LASTING),
        ("time,code,x 06:00,a,alarm 06:25,a,normal", {}, LASTING),
        ("time,code,x 06:00,a,up 06:25,a,down", {"present": ["up"], "absent": ["down"]}, LASTING),
        ("time,code,x 06:00,a,came 06:25,a,went", {"end": "x"}, LASTING),
        ("time,code,x,acknowledged 06:00,a,on,no 06:25,a,off,yes", {}, LASTING),
        ("time,code,x 06:00,a,ON 06:12,a,ACK 06:25,a,OFF", {"where": {"x": ["on", "off"]}}, LASTING),
        ("time,code,x 06:00,a,on 06:25,a,off", {"state": False}, MOMENTS),
        ("time,code,severity,count 06:00,a,alarm,1 06:25,a,alarm,1", {}, MOMENTS),
        ("time,code,priority 06:00,a,0 06:01,a,1 06:25,a,2", {}, MOMENTS),
        ("time,code,cleared_by 06:00,a, 06:25,a,", {}, MOMENTS),
        ("time,code,seen 06:00,a,2024-03-13T06:30 06:25,a,2024-03-13T06:35", {"time": "time"}, MOMENTS),
        ("time,code,ClearedAt 06:00,a,2024-03-13T06:25", {}, LASTING),
        ("time,code,end 06:00,a,2024-03-13T06:25 06:25,a,", {"end": False, "time": 0}, MOMENTS),
        ("time,code,end 06:00,a,NULL 06:25,,", {}, LASTING),
        ("time,code 06:00,7 06:10,7.0 06:20,7.10", {}, ["7", "7", "7.10"]),
        ("time,code 06:00,Pump 06:10,PUMP 06:20,time", {}, ["Pump", "Pump", "time "]),
    ],
)
def test_the_columns_of_a_log(text, options, expected):
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,code,acknowledged 06:00,a,yes 06:25,a,no", {}, "'acknowledged'.*state=False"),
        ("time,code,x,y 06:00,a,on,set 06:25,a,off,reset", {}, "'x'.* and 'y'.*as state"),
        ("time,code,x 06:00,a,ON 06:12,a,ACK 06:25,a,OFF", {}, "'ack'.*as state"),
        ("time,code,x 06:00,a,ON 06:12,a,ACK", {"state": "x"}, "'ACK' on line 3.*present or absent"),
        ("time,code,end 06:00,a, 06:10,b,2024-03-13T06:09", {}, "line 3 of .*a.csv ends 'b' before its start"),
        ("time,code,end 06:00,a,2024-03-13T06:09 06:10,b,soon", {}, "'soon' on line 3"),
        ("time,code,end 06:00,a,2224-03-13T06:00", {}, "slots, and the limit"),
        ("time,code,state,end 06:00,a,on, 06:10,a,off,", {}, "as state or as end"),
        ("time,code 06:00,a", {"slot": None}, "record.*slot"),
        ("time,code 06:00,a", {"slot": 10}, "duration"),
        ("time,code 06:00,a", {"record": "time"}, "record='time' does not apply"),
        ("time,code 06:00,a", {"time": False}, "needs a time"),
        ("time,code,end 06:00,a,", {"slot": None, "end": "end"}, "needs slot"),
    ],
)
def test_what_is_refused_of_a_log(text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_a_map_s_picks_are_a_log(cli):
    atlas = dm.salient_map(simulate.fridge_year(3)[::4], "2h", store="m.zarr")
    picks = dm.to_table(atlas)
    cli("report", "m.zarr", "--out", "picks.csv")
    for given, end in (picks, "end"), ("picks.csv", None):
        found = on(dm.read_records(given, time="time", item="family", end=end, slot="1h"))
        assert found == oracle(picks.rename(columns={"family": "code"}), "1h")
    assert "--item family" in cli("inspect", "picks.csv").stdout


def power(rows=40):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice([0, 10.5, 500, 2000.25], (rows, 3)), columns=["Kettle", "Oven 1", "Oven 2"])
    return table.assign(time=pd.date_range(START, periods=rows, freq="30min"), door=rng.choice(["on", "off"], rows))


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({"above": 500}, {"Kettle": 500, "Oven 1": 500, "Oven 2": 500, "door": None}),
        ({"above": {"kettle": 10.5}}, {"Kettle": 10.5}),
        ({"above": {"oven*": 0, "Oven 2": 500}}, {"Oven 1": 0, "Oven 2": 500}),
        ({"above": {"*": 20, "K*": 0}, "ignore": ["*2"]}, {"Kettle": 0, "Oven 1": 20}),
        ({"above": {"*": 20}, "columns": ["OVEN ?", "oven 1", "d*"]}, {"Oven 1": 20, "Oven 2": 20, "door": None}),
        ({"columns": "*", "ignore": ["Kettle", "oven*"]}, {"door": None}),
    ],
)
def test_thresholds_and_globs(options, limits):
    table = power()
    expected = {name: table[name] == "on" if own is None else table[name] > own for name, own in limits.items()}
    for given in write(table.to_csv(index=False, sep=";", decimal=",")), table, dd.from_pandas(table, 3):
        found = dm.read_records(given, **options).compute()
        assert found.pop("time").tolist() == table["time"].tolist()
        assert found.to_dict("list") == {name: own.tolist() for name, own in expected.items()}


def test_a_missing_reading_is_not_off():
    table = power()
    table.loc[[3, 4], "Kettle"] = np.nan
    files = [write(table[:30]), write(table[2:], "b.csv")]
    assert dm.read_records(files, above=5).compute()["time"].tolist() == table["time"].drop([3, 4]).tolist()
    assert dm.read_records(files, above=5, absent=[""]).compute()["Kettle"].tolist() == (table["Kettle"] > 5).tolist()
    assert taken("a.csv", above=5).history.counts["rows incomplete"] == 2
    with pytest.raises(InputError, match="revise"):
        taken("a.csv", above=600)
    with pytest.raises(InputError, match=r"above=600.0 changes how files are read.*a\.csv"):
        taken("b.csv", above=600, revise=True)
    with pytest.raises(InputError, match="holds other records"):
        taken([], slot="1h")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a;b\n1.200;900\n", {"above": 5}, "Set decimal"),
        ("a,b\n1 kW,2\n500 W,3\n", {"above": 5}, "one unit"),
        ("a,b\n1,2\n", {"above": {"c*": 5}}, r"'c\*' \(given as above\) matches no column"),
        ("a,b\n1,0\n", {"columns": ["c*"]}, "matches no column"),
        ("a,b\n1,0\n", {"ignore": ["c*"]}, "matches no column"),
        ("ab,b\n1,2\n", {"above": {"a*": 5, "*b": 6}}, "Several globs"),
        ("a,b\nx,2\n", {"above": {"a": 5}}, "not numeric"),
        ("a,b\n1,2\n", {"above": "high"}, "takes a number"),
        ("a,b\n,2\n,3\n", {"above": 1}, "a reading in every column"),
    ],
)
def test_what_is_refused_of_readings(text, options, message):
    with pytest.raises(InputError, match=message):
        taken(write(text), **options)


def test_a_name_wins_over_its_glob():
    path = write("a*,ab,p [W]\n1,0,1\n")
    assert list(dm.read_records(path, columns=["a*", "* [w]"]).columns) == ["a*", "p [W]"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (log("states"), ""),
        (power(), "--above 5 --above Kettle=500"),
    ],
)
def test_inspect_suggests_a_command_that_runs(table, words, cli):
    facts = json.loads(cli("inspect", write(table), *words.split(), "--json").stdout)
    assert facts["form"] == ("wide" if "above" in words else "events")
    cli(*shlex.split(facts["command"])[1:])
    assert dm.open_result("monitor.zarr", "stream")["rows"].sum() == facts["records"]


@pytest.mark.parametrize(
    ("table", "keys", "options"),
    [
        (log("states"), 'item = "code"\nslot = "10min"\nstate = false', LOG | {"state": False}),
        (power(80), 'above = {Kettle = 500, "oven*" = 5}', {"above": {"Kettle": 500, "oven*": 5}}),
    ],
)
def test_job_files(table, keys, options, cli):
    job = f'[monitor]\ninput = "{write(table)}"\nstore = "s.zarr"\nframe = 40\nreference = 2\n{keys}'
    cli("run", write(job, "job.toml"))
    assert taken([]).history.manifest.options == options
