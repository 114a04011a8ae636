import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import daskmds as dm


def wide(rows, items, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((rows, items)) < 0.4, columns=[f"i{k}" for k in range(items)])
    table["i0"] |= ~table.any(axis=1)  # a long table has no line for an empty record
    return table.assign(time=pd.Timestamp("2024-03-01 07:00") + pd.to_timedelta(np.sort(rng.random(rows)) * 9, "D"))


def long(table):
    lines = table.rename_axis("record").reset_index().melt(["record", "time"], var_name="item")
    return lines[lines.pop("value")].sort_values("record", kind="stable")


def assert_counts(tables, table, frames):
    cells = table[tables["item"].values].to_numpy(int)
    assert tables.sizes["frame"] == frames.max() + 1
    assert cells.sum() == table.filter(regex=r"i\d").to_numpy().sum()
    for k in range(tables.sizes["frame"]):
        assert tables["rows"].values[k] == (frames == k).sum()
        np.testing.assert_array_equal(tables["together"].values[k], cells[frames == k].T @ cells[frames == k])


@settings(max_examples=60)
@given(
    rows=st.integers(1, 400),
    items=st.integers(1, 9),
    partitions=st.integers(1, 6),
    frame=st.integers(5, 150) | st.sampled_from(["7h", "1D", "4D"]),
    is_long=st.booleans(),
    shuffle=st.booleans(),
)
def test_counts_do_not_depend_on_form_partitions_or_order(rows, items, partitions, frame, is_long, shuffle):
    table = wide(rows, items, rows)
    records = long(table) if is_long else table
    if isinstance(frame, int):
        frames = np.arange(rows) // frame
    else:
        frames = ((table["time"] - table["time"].min().normalize()) // pd.Timedelta(frame)).to_numpy()
        records = records.sample(frac=1, random_state=0) if shuffle else records
    assert_counts(dm.burt_tables(dd.from_pandas(records.reset_index(drop=True), partitions), frame), table, frames)


def test_long_tiles_and_wide_panels():
    for rows, items in (70_001, 5), (130, 300):
        table = wide(rows, items).drop(columns="time")
        assert_counts(dm.burt_tables(table, 40_003), table, np.arange(rows) // 40_003)


def test_every_kind_of_records_gives_the_same():
    cells = wide(300, 6).drop(columns="time").to_numpy()
    expected = dm.burt_tables(cells, 70)["together"]
    words = pd.DataFrame(np.where(cells, " Yes", "OFF"))
    lists = pd.DataFrame({"basket": [[*map(str, np.flatnonzero(row))] * 2 for row in cells]})
    for records in (
        np.ascontiguousarray(cells),
        cells.astype(np.float32),
        cells.tolist(),
        words,
        words.astype("category"),
        pd.DataFrame(cells, dtype="boolean"),
        lists,
        da.from_array(cells, (50, 2)),
        xr.DataArray(cells),
        xr.DataArray(cells, {"dim_0": pd.date_range("2024", periods=300)}, ("dim_0", "item")).chunk(dim_0=99),
        scipy.sparse.coo_matrix(cells),
    ):
        xr.testing.assert_equal(dm.burt_tables(records, 70)["together"], expected)


def test_the_burt_table_is_the_indicator_matrix_squared():
    cells = wide(50, 3).drop(columns="time").to_numpy(int)
    indicator = np.stack([1 - cells, cells], -1).reshape(50, 6)
    np.testing.assert_array_equal(dm.burt_tables(cells, 50)["burt"].values.reshape(6, 6), indicator.T @ indicator)


def test_frames_by_a_column_are_in_its_order(workers):
    table = wide(200, 4).sample(frac=1, random_state=0)
    years = np.random.default_rng(0).choice([9, 10, 11], 200)
    for records in (
        table.assign(year=years),
        long(table).merge(pd.Series(years, table.index, name="year"), left_on="record", right_index=True),
    ):
        tables = dm.burt_tables(dd.from_pandas(records.reset_index(drop=True), 3), by="Year")
        assert tables["frame"].values.tolist() == [9, 10, 11]
        assert_counts(tables, table, years - 9)


def test_days_follow_the_local_clock():
    times = pd.date_range("2024-03-30", "2024-04-01 23:00", freq="h", tz="Europe/Berlin")
    tables = dm.burt_tables(pd.DataFrame({"a": True}, times), "1D")
    assert tables["rows"].values.tolist() == [24, 23, 24]
    assert tables["frame"][0] == np.datetime64("2024-03-29 23:00")


def test_receipts_numbered_by_the_day_stay_apart():
    times = pd.to_datetime(["2024-01-01 23:59", "2024-01-02 00:01", "2024-01-03 09:00"])
    lines = pd.DataFrame({"no": 1, "what": ["a", "b", "a"], "at": times})
    tables = dm.burt_tables(lines, "1D", record="no", item="what")
    assert tables["together"].values.tolist() == [[[1, 1], [1, 1]], [[0, 0], [0, 0]], [[1, 0], [0, 0]]]


@pytest.mark.parametrize("frame", [50, "2D"])
def test_each_partition_is_read_once(frame):
    table, reads = wide(400, 3), []

    def part(k):
        reads.append(k)
        return table.iloc[100 * k : 100 * k + 100]

    dm.burt_tables(dd.from_delayed([dask.delayed(part)(k) for k in range(4)], meta=table), frame)
    assert sorted(reads) == [0, 1, 2, 3]


def test_a_large_vocabulary_keeps_its_most_frequent():
    items = [*range(500), *[7] * 300, *[400] * 200]
    lines = pd.DataFrame({"record": np.arange(1000) % 600, "item": items})
    tables = dm.burt_tables(dd.from_pandas(lines, 4), 1000, max_items=2)
    assert tables["item"].values.tolist() == ["7", "400"]
    assert (
        tables["together"].values[0].diagonal().tolist() == lines.groupby("item")["record"].nunique()[[7, 400]].tolist()
    )
    assert tables.sizes["left_out"] == 498


@pytest.mark.parametrize(
    ("records", "options", "cause"),
    [
        (pd.DataFrame({"a": [0, 2]}), {}, "'2' in column 'a'"),
        (pd.DataFrame({"a": [0, np.nan]}), {}, "column 'a' is empty"),
        (pd.DataFrame({"a": ["yes", "abstain"]}), {}, "'abstain' in column 'a'"),
        (scipy.sparse.csr_array([[0, 3]]), {}, "Column 1 holds 3"),
        (np.zeros(5), {}, "2-D"),
        (np.zeros((0, 3)), {}, "no records"),
        (np.zeros((5, 3)), {"frame": "1D"}, "no time column"),
        (np.zeros((5, 3)), {"by": 0}, "either frame"),
        (np.zeros((5, 3)), {"frame": 0}, "whole number"),
        (wide(5, 2), {"frame": "1ms"}, "limit"),
        (wide(5, 2), {"time": "when"}, "no column 'when'"),
        ("sales.csv", {}, "read_records"),
    ],
)
def test_bad_records_are_refused(records, options, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.burt_tables(records, **{"frame": 2} | options)


@pytest.mark.parametrize(
    "labels",
    [
        ["30/01/2024", "31/01/2024", "01/02/2024"],
        pd.Categorical(["Jan", "Feb", "Mar"], ["Jan", "Feb", "Mar"], ordered=True),
        pd.period_range("2024-09", periods=3, freq="M"),
        pd.cut([1, 9, 15], [0, 5, 10, 20]),
    ],
)
def test_frames_by_dates_and_categories_keep_their_order(labels):
    table = pd.DataFrame({"a": True, "by": pd.Series(labels).take([2, 2, 2, 0, 1, 1])})
    assert dm.burt_tables(table, by="by")["rows"].values.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "kind", ["timestamp[us, tz=Asia/Tokyo][pyarrow]", object, "datetime64[us, dateutil/Asia/Tokyo]"]
)
def test_a_zone_counts_in_any_type(kind):
    times = pd.Series(pd.date_range("2024", periods=48, freq="h", tz="Asia/Tokyo")).astype(kind)
    assert dm.burt_tables(pd.DataFrame({"a": True, "t": times}), "1D", "t")["rows"].values.tolist() == [24, 24]


def test_baskets_of_any_collection():
    tables = dm.burt_tables(pd.DataFrame({"basket": [None, {"a", 1}, ("a",), []]}), 4)
    assert (tables["rows"].item(), tables["together"].values.tolist()) == (4, [[[1, 1], [1, 2]]])
