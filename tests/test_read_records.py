import gzip

import numpy as np
import pandas as pd
import pytest
from files import clock, write

import daskmds as dm

WIDE = "time,pump,NA\n2024-03-13 10:00,1,0\n2024-03-13 11:00,1,1\n2024-03-14 09:00,0,1\n"
COUNTS = [[[2, 1], [1, 1]], [[0, 0], [0, 1]]]


def counted(path, frame="1D", **options):
    tables = dm.burt_tables(dm.read_records(path, **options), frame)
    assert sorted(tables["item"].values) == ["NA", "pump"]
    return tables["together"].sel(item=["pump", "NA"], other_item=["pump", "NA"]).values.tolist()


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        WIDE.replace(",1", ",1.00").replace(",0", ",0E+00") + "Total,2,2\n",
        WIDE.replace(",1", ",TRUE").replace(",0", ",false"),
        WIDE.replace(",1", "; Yes").replace(",0", "; n").replace(",", ";"),
        WIDE.replace(",1", "\tOn").replace(",0", "\tOFF").replace(",", "\t").replace("\n", "\r\n"),
        "Plant 7\n\n" + WIDE.replace("\n", "\n\n") + ",,\n",
        "id,Date,Time,pump,NA\n"
        + "".join(
            f"{k},{row}\n"
            for k, row in enumerate(["13.03.2024,10:00,1,0", "13.03.2024,11:00,1,1", "14.03.2024,09:00,0,1"])
        ),
        "Order,Item,At\n1, pump,1710324000\n2,NA,1710327600\n2,pump,1710327600\n2,pump,1710327600\n3,NA ,1710406800\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_spellings_give_the_same_counts(tmp_path, text, encoding):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode(encoding)))
    assert counted(tmp_path / "*.gz") == COUNTS


def test_parquet_and_xlsx(tmp_path):
    (tmp_path / "a.csv").write_text(WIDE)
    table = pd.read_csv(tmp_path / "a.csv", parse_dates=["time"])
    table.to_parquet(tmp_path / "a.parquet", row_group_size=1)
    table.to_excel(tmp_path / "a.xlsx", index=False)
    assert counted(tmp_path / "a.parquet") == counted(tmp_path / "a.xlsx") == COUNTS


@pytest.mark.parametrize(
    "text",
    [
        "pump\npump, NA,pump\n\nNA\n",
        "Till 3\n\npump\npump|NA\nNA",
        "\ufeffItem 1;Item 2\r\npump;\r\n NA;pump\r\nNA;\r\n",
    ],
)
def test_baskets(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert counted(tmp_path, 2) == COUNTS


@pytest.mark.parametrize("odd", ["2", "abstain", "?", ""])
def test_other_values_are_refused_until_an_option_says_how_they_count(tmp_path, odd):
    (tmp_path / "a.csv").write_text(WIDE.replace("1,0", f"1,{odd}"))
    with pytest.raises(dm.InputError, match=f"'{odd.replace('?', '.')}' in column 'NA'"):
        counted(tmp_path)
    assert counted(tmp_path, absent=[odd]) == COUNTS
    assert counted(tmp_path, present=[odd])[0] == [[2, 2], [2, 2]]


def test_files_may_differ_in_their_columns(tmp_path):
    (tmp_path / "a.csv").write_text("time,pump\n2024-03-13 10:00,1\n")
    (tmp_path / "b.csv").write_text("NA,Time,PUMP\n1,2024-03-13 11:00,1\n1,2024-03-14 09:00,0\n")
    assert counted(tmp_path) == COUNTS


def test_a_later_file_settles_the_date_order(tmp_path):
    (tmp_path / "a.csv").write_text("time,pump\n01/03/2024 10:00,1\n")
    with pytest.raises(dm.InputError, match="time_format"):
        dm.read_records(tmp_path)
    (tmp_path / "b.csv").write_text("time,pump\n13/03/2024 10:00,1\n")
    assert dm.read_records(tmp_path, timezone="Asia/Tokyo").compute()["time"].iloc[0] == pd.Timestamp(
        "2024-03-01 01:00Z"
    )


def test_a_long_table_of_unknown_columns_asks_for_them(tmp_path):
    (tmp_path / "a.csv").write_text("who,what\nann,pump\nbob,pump\nbob,NA\ncy,NA\n")
    with pytest.raises(dm.InputError, match="name record and item"):
        dm.read_records(tmp_path)
    assert counted(tmp_path, 2, record="who", item=1) == COUNTS


@pytest.mark.parametrize(
    ("name", "options", "rows", "items"),
    [
        ("bakery.csv", {}, 9531, 95),
        ("groceries.csv", {}, 9835, 169),
        ("un_votes_wide.csv.gz", {"absent": ["abstain", ""]}, 6203, 200),
    ],
)
def test_public_data(shared, name, options, rows, items):
    tables = dm.burt_tables(dm.read_records(shared / "data/binary" / name, **options), 5000)
    assert (tables["rows"].sum(), tables.sizes["item"]) == (rows, items)


def sales(*products, receipts=20):
    lines = [(k, name) for k in range(1, receipts + 1) for name in products]
    return pd.DataFrame(lines, columns=["receipt", "product"])


def tables_of(paths, **options):
    return dm.burt_tables(dm.read_records(paths, **options), 1000)


@pytest.mark.parametrize("key", ["file", "store", "till"])
def test_ids_that_restart_need_a_record_of_several_columns(key, folder):
    each = [sales("tea", f"cake {k}").assign(**{key: k}) for k in range(3)]
    if key == "store":
        timed = pd.concat(each, ignore_index=True).assign(time=lambda lines: clock(21, "1min")[lines["receipt"]])
        timed.to_parquet("in", partition_cols=[key])
    elif key == "till":
        write(pd.concat(each), "in/a.csv")
    for k, lines in enumerate(each if key == "file" else ()):
        write(lines.drop(columns=key), f"in/{k}.csv")
    for use in lambda records: dm.burt_tables(records, 9), lambda records: dm.monitor(records, 9, 1), len:
        with pytest.raises(dm.InputError, match=rf"record=\['{key}', 'receipt'\]"):
            use(dm.read_records("in"))
    assert tables_of("in", record=[key, "receipt"])["rows"].sum() == 60
    assert dm.read_records("in", record=f"{key},receipt").compute()["record"].nunique() == 60
    assert tables_of("in", overlap="repeat")["rows"].sum() == 20


def test_records_may_go_on_in_the_next_file(folder):
    lines = sales("tea", "jam", "bun", receipts=100)
    for at in range(0, 300, 10):
        write(lines[at : at + 10], f"in/{at}.csv")
    assert (tables_of("in")["together"] == 100).all()


@pytest.mark.parametrize("form", ["long", "baskets"])
def test_an_item_is_one_in_any_letter_case(form, folder):
    for k, (milk, bread) in enumerate([("Oat milk", "bread"), ("OAT\xa0MILK", "Bread")]):
        baskets = [[milk, bread], [milk.lower(), "jam", milk], [bread]][:: 1 - 2 * k] * 10
        lines = pd.DataFrame({"receipt": np.arange(30) + 30 * k, "product": baskets}).explode("product")
        write(lines if form == "long" else "".join(",".join(own) + "\n" for own in baskets), f"in/{k}.csv")
        result = dm.monitor(dm.read_records("in", form=form), 10, 1, store="s")
    tables = tables_of("in", form=form)
    assert set(tables["item"].values) == set(result["item"].values) == {"Oat milk", "bread", "jam"}
    assert tables["together"].sel(item="Oat milk", other_item=["Oat milk", "bread"]).values.tolist() == [[40, 20]]


def test_a_header_stays_above_abstentions(folder):
    votes = ["abstain,abstain,abstain", "no,yes,abstain"] + ["yes,no,no", "no,yes,yes"] * 20
    records = dm.read_records(write("Ann,Bob,Cy\n" + "\n".join(votes)), absent=["abstain"]).compute()
    assert (len(records), records.sum().to_dict()) == (42, {"Ann": 20, "Bob": 21, "Cy": 20})


def test_a_survey_is_not_baskets(folder):
    answers = np.random.default_rng(0).choice(["agree", "neutral", "disagree", ""], (90, 3))
    write(pd.DataFrame(answers, columns=["q1", "q2", "q3"]))
    with pytest.raises(dm.InputError, match="present and absent"):
        dm.read_records("a.csv")
    records = dm.read_records("a.csv", present=["agree"], absent=["neutral", "disagree", ""]).compute()
    assert records.sum().tolist() == (answers == "agree").sum(0).tolist()


def test_frames_of_calendar_months():
    records = pd.DataFrame({"pump": 1, "fan": 0}, clock(24 * 80, start="2024-02-10", tz="Europe/Berlin"))
    tables = dm.burt_tables(records, "1MS")
    assert tables["rows"].values.tolist() == records.resample("MS").size().tolist()
    np.testing.assert_array_equal(tables["frame"], records.resample("MS").size().index.tz_convert(None))


def test_a_file_may_lie_wholly_in_the_repeated_hour(folder):
    times = clock(360, "1min", "2024-10-27", tz="Europe/Berlin")
    records = pd.DataFrame({"time": times.tz_localize(None), "pump": [0, 1] * 180, "fan": [0, 0, 1] * 120})
    options = {"timezone": "Europe/Berlin", "store": "s"}
    for at in range(0, 360, 30):
        write(records[at : at + 30], f"in/{at}.csv")
        if at in (150, 180, 330):
            result = dm.monitor(dm.read_records("in", **options), "1h", 1, store="s")
    assert result["rows"].values.tolist() == [60] * 6
    assert dm.read_records("in", timezone="Europe/Berlin").compute()["time"].tolist() == times.tolist()


def test_tills_are_told_by_their_stamps_in_any_language(folder):
    lines = sales("tea", "jam", "bun", receipts=40)
    each = [lines.assign(time=clock(41, "2min", f"2024-06-03 08:0{k}")[lines["receipt"]], Kasse=k) for k in (1, 2)]
    write(pd.concat(each).assign(Menge=[1] * 200 + [1, 2] * 20))
    with pytest.raises(dm.InputError, match=r"record=\['Kasse', 'receipt'\]"):
        tables_of("a.csv")
    assert tables_of("a.csv", record=["Kasse", "receipt"])["rows"].sum() == 80
