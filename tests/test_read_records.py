import gzip

import pandas as pd
import pytest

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
