"""Failures at every write, kills, signals and rival runs."""

import json
import signal
import socket
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from faults import Crash, Faulty

import daskmds as dm
from daskmds import storage
from daskmds.profile import tiles
from daskmds.simulate import swapped_items
from daskmds.store import checkpoints, claim
from daskmds.store.writer import writing

TIES = (np.arange(900) % 50) ** 2 // 100
SERIES = pd.Series(TIES, pd.date_range("2024", periods=900, freq="min"))
RECORDS = swapped_items(40)[:200].set_index(SERIES.index[:200])
# Each is given one part of its input, and never an earlier part again.
JOBS = {
    "map": (
        lambda part, store: dm.salient_map(SERIES[600 * part : 600 * (part + 1)], 40, store),
        ("profile", "salient"),
    ),
    "stream": (lambda part, store: dm.monitor(RECORDS[130 * part : 130 * (part + 1)], 40, 2, store=store), ("stream",)),
}


def seen(store, group):
    """What xarray alone shows: a whole result, or None."""
    tree = xr.open_datatree(store, engine="zarr") if (store / "zarr.json").exists() else {}
    if group not in tree:
        return None
    result = tree[group].to_dataset().load()
    assert result.attrs.pop("state") == ("finished" if result.data_vars else "unfinished")
    return result if result.data_vars else None


@pytest.mark.parametrize("appending", [False, True])
@pytest.mark.parametrize("job", JOBS)
def test_a_crash_at_any_write_loses_nothing_and_shows_no_mixture(job, appending, tmp_path, tiling):
    tiling(250)
    run, groups = JOBS[job]
    clean, before = tmp_path / "clean", tmp_path / "before"
    allowed = {group: [] for group in groups}
    for part in range(1 + appending):
        if part:
            Faulty.copy(clean, before)
        counter = Faulty(clean)
        run(part, counter)
        for group in groups:
            allowed[group].append(seen(clean, group))
    # The chunks of one result are all alike; every other write is tried.
    points = [
        k
        for k, key in enumerate(counter.written)
        if key.count("/") < 2 or key.startswith(("work", "history")) or k % 40 == 0
    ]
    for point in points:
        store = Faulty.copy(before, tmp_path / str(point))
        with pytest.raises(Crash):
            run(appending, Faulty(store, crash_at=point))
        for group in groups:
            found = seen(store, group)
            assert found is None or any(found.identical(result) for result in allowed[group])
        run(appending, store)
        for group in groups:
            xr.testing.assert_identical(seen(store, group), allowed[group][-1])
    assert len(points) > 8


def test_storage_errors_that_pass_are_ridden_out(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "PAUSES", (0, 0, 0))
    xr.testing.assert_equal(dm.salient_map(TIES, 40, Faulty(tmp_path, flaky=True)), dm.salient_map(TIES, 40))


def test_a_resumed_job_computes_only_what_is_left(tmp_path, tiling, monkeypatch):
    tiling(100)
    merged, add = [], checkpoints.Checkpoints.add

    def counted(self, work):
        add(self, work)
        merged.append(work)
        if len(merged) == 30:
            raise Crash

    monkeypatch.setattr(checkpoints.Checkpoints, "add", counted)
    with pytest.raises(Crash):
        dm.matrix_profile(TIES, 40, tmp_path)
    with pytest.raises(dm.InputError, match="unfinished"):
        dm.open_result(tmp_path, "profile")
    dm.matrix_profile(TIES, 40, tmp_path)
    assert len(merged) == 9 * 10 // 2
    monkeypatch.setattr(tiles, "_tile", None)
    assert dm.matrix_profile(TIES, 40, tmp_path)["distance"].max() == 0


SLOW = """
import sys, time
from daskmds.cli import main
from daskmds.profile import plan, tiles
compute = tiles._tile
plan.block_length = lambda *_: 50
tiles._tile = lambda *args: time.sleep(0.2) or compute(*args)
main(sys.argv[1:])
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_running_job_shows_its_progress_keeps_others_out_and_can_be_stopped(stop, cli, tmp_path):
    np.save("x.npy", TIES)
    command = ["profile", "x.npy", "--window", "40", "--store", "s"]
    job = subprocess.Popen([sys.executable, "-c", SLOW, *command], stderr=subprocess.PIPE, text=True)
    try:
        while not (tmp_path / "s/work/progress.json").exists():
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.05)
        status = json.loads(cli("status", "s", "--json").stdout)
        assert status["running"]["pid"] == job.pid and 0 < status["done"] < 1
        assert "Another run" in cli(*command, status=75).stderr
    finally:
        job.send_signal(stop)
        assert "Traceback" not in job.communicate()[1]
    assert job.returncode == (143 if stop == signal.SIGTERM else -stop)
    assert "A job stopped at" in cli("status", "s").stdout
    cli(*command)
    xr.testing.assert_equal(dm.open_result("s", "profile"), dm.matrix_profile(TIES, 40))
    assert cli("status", "s").stdout.startswith("profile: finished, window 40\nFiles")


def test_a_claim_from_another_host_lapses(tmp_path):
    dm.matrix_profile(TIES, 40, tmp_path)
    rival = tmp_path / claim.FOLDER / "rival.json"
    rival.write_text(json.dumps({"host": "elsewhere", "pid": 1, "beat": time.time()}))
    with pytest.raises(dm.StoreBusyError, match="elsewhere"):
        dm.matrix_profile(TIES, 40, tmp_path)
    rival.write_text(json.dumps({"host": "elsewhere", "pid": 1, "beat": time.time() - claim.LEASE}))
    dm.matrix_profile(TIES, 40, tmp_path)
    assert not rival.exists()


def test_a_run_that_was_replaced_while_stalled_writes_no_more(tmp_path, monkeypatch):
    with writing(tmp_path) as writer:
        writer.put("work/a", b"1")
        (tmp_path / writer.claim.key).unlink()
        monkeypatch.setattr(claim, "LEASE", 0)
        with pytest.raises(dm.StoreBusyError, match="took over"):
            writer.put("work/a", b"2")
    assert (tmp_path / "work/a").read_bytes() == b"1"


def test_two_hosts_of_one_name_are_two_writers(tmp_path, monkeypatch):
    dm.matrix_profile(TIES, 40, tmp_path / "s")
    with writing(tmp_path / "s"):
        # The same host name and even process id, but nothing else in common.
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        with pytest.raises(dm.StoreBusyError, match=socket.gethostname()):
            dm.matrix_profile(TIES, 40, tmp_path / "s")


@pytest.mark.parametrize("job", JOBS)
def test_damaged_work_is_done_again(job, tmp_path):
    run = JOBS[job][0]
    run(0, tmp_path / "s")
    damaged = list((tmp_path / "s/work").rglob("*.parquet"))
    for path in damaged:
        data = bytearray(path.read_bytes())
        data[30] ^= 255
        path.write_bytes(data)
    assert len(damaged) == (2 if job == "map" else 4)
    run(0, tmp_path / "whole")
    found, expected = (run(1, tmp_path / store).drop_vars("position") for store in ("s", "whole"))
    xr.testing.assert_allclose(
        found.drop_vars("variance_share", errors="ignore"), expected.drop_vars("variance_share", errors="ignore")
    )
