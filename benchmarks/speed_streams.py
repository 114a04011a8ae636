"""Burt tables and the monitor beside BLAS, SciPy and prince."""

import tempfile

import numpy as np
import pandas as pd
import prince
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse
from common import Table, machine, process, timed

import daskmds as dm
from daskmds.simulate import two_groups


def blas(table):
    cells = table.to_numpy()
    blocks = (cells[at : at + 8192].astype(np.float32) for at in range(0, len(cells), 8192))
    return sum((block.T @ block).astype(np.int64) for block in blocks)


def streams():
    table, rng = Table("Job", "daskmds", "Peer", "Ratio"), np.random.default_rng(0)

    def row(job, ours, peer, theirs, repeats=3):
        (mine, found), (other, expected) = timed(ours, 4), timed(theirs, repeats)
        table.row(job, f"{mine:.3f} s", f"{peer}: {other:.2f} s", f"{other / mine:.1f}")
        return found, expected

    for rows, items in (4_000_000, 32), (1_000_000, 256), (100_000, 2000):
        records = pd.DataFrame(rng.random((rows, items), np.float32) < 0.3)
        job = f"`burt_tables`, {rows:,} × {items:,}"
        found, expected = row(
            job, lambda r=records: dm.burt_tables(r, len(r)), "float32 BLAS", lambda r=records: blas(r)
        )
        np.testing.assert_array_equal(found["together"][0], expected)
    places = np.repeat(np.arange(10**6), 5), rng.zipf(1.2, 5 * 10**6) % 1000
    baskets = scipy.sparse.csr_array((np.ones(5 * 10**6, bool), places)).astype(np.int32)
    job = "`burt_tables`, 1,000,000 baskets of 1,000 items"
    found, expected = row(job, lambda: dm.burt_tables(baskets, 10**6), "SciPy", lambda: baskets.T @ baskets)
    np.testing.assert_array_equal(found["together"][0], expected.toarray())
    records = pd.DataFrame(two_groups(10**6, rng, np.repeat([0, 1], [24, 8]))).rename(columns=str)
    fit = timed(lambda: prince.MCA(n_components=4).fit(records))[0]
    for frame, reference in (100_000, 4), (10_000, 28):
        seconds = timed(lambda frame=frame, reference=reference: dm.monitor(records, frame, reference), 3)[0]
        job = f"`monitor`, 1,000,000 × 32 in {10**6 // frame} frames"
        table.row(job, f"{seconds:.3f} s", f"prince's fit: {fit:.1f} s", f"{fit / seconds:.0f}")
    wide = two_groups(365 * 2000, rng, np.arange(200) % 5)
    wide[400_000:, [0, 1]] = wide[400_000:, [1, 0]]
    table.row(
        "`monitor`, 200 items in 365 frames of 2,000", f"{timed(lambda: dm.monitor(wide, 2000))[0]:.1f} s", "", ""
    )
    sales, weights = 52 * 500, 1 / np.arange(1, 4001)
    times = pd.date_range("2025-01-06", periods=sales, freq=pd.Timedelta("7D") / 500).repeat(20)
    bought = rng.choice(4000, 20 * sales, p=weights / weights.sum())
    lines = pd.DataFrame({"time": times, "record": np.arange(sales).repeat(20), "item": bought})
    seconds = timed(lambda: dm.monitor(lines, "7D", 4))[0]
    table.row("`monitor`, 4,000 products in 52 weeks of 500 sales of 20", f"{seconds:.1f} s", "", "")
    with tempfile.TemporaryDirectory() as folder:
        cells = {str(k): column for k, column in enumerate(two_groups(10**6, rng, np.arange(64) % 4).T)}
        cells = pa.table(cells)
        for part in range(100):
            times = np.datetime64("2025-01-01", "ms") + 100 * np.arange(part * 10**6, (part + 1) * 10**6)
            pyarrow.parquet.write_table(cells.append_column("time", pa.array(times)), f"{folder}/{part}.parquet")
        for call in "burt_tables", "monitor":
            seconds, memory, _ = process("-c", f"import daskmds as dm; dm.{call}(dm.read_records({folder!r}), '1D')")
            table.row(f"`{call}`, 100 million × 64 from Parquet", f"{seconds:.1f} s, {memory:.2f} GB", "", "")
    table.publish("performance.md", "streams", "`monitor` includes the change test.", machine("scipy", "prince"))


SECTIONS = (streams,)
