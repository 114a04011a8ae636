import os
import threading
import time

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import daskmds as dm
from daskmds.store import checkpoints

TIES = (np.arange(3000) % 50) ** 2 // 100


def test_workers_that_come_late_die_and_are_all_gone_for_a_while(tmp_path, tiling, monkeypatch):
    tiling(200)
    expected, add, pids = dm.matrix_profile(TIES, 40), checkpoints.Checkpoints.add, set()
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        merged = []

        def disturbed(self, work):
            add(self, work)
            merged.append(work)
            if len(merged) in (20, 60, 100):
                pids.update(now := client.run(os.getpid).values())
                if len(merged) < 100:
                    for pid in now:  # their nannies start new ones, some seconds later
                        os.kill(pid, 9)

        monkeypatch.setattr(checkpoints.Checkpoints, "add", disturbed)
        threading.Thread(target=lambda: (time.sleep(0.5), cluster.scale(1))).start()
        xr.testing.assert_equal(dm.matrix_profile(TIES, 40, tmp_path), expected)
    assert len(pids) == 3
    assert len(merged) == 15 * 16 // 2


def test_another_version_is_named_before_any_work(workers):
    def set_version(version):
        import daskmds

        daskmds.__version__ = version

    workers.run(set_version, "0.0.1")
    try:
        with pytest.raises(dm.InputError, match=r"version 0\.0\.1"):
            dm.matrix_profile(TIES, 40)
    finally:
        workers.run(set_version, dm.__version__)


def test_a_file_that_workers_cannot_see_is_named(workers, tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n0,1\n")
    with dask.config.set(scheduler="threads"):
        records = dm.read_records(tmp_path)
    (tmp_path / "a.csv").unlink()
    with pytest.raises(dm.InputError, match="Every worker must see the input"):
        dm.burt_tables(records, 1)
