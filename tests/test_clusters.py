import copy
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import tomllib
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
import yaml
from distributed import Client, LocalCluster

import daskmds as dm
from daskmds import simulate, tasks
from daskmds.cli import clusters
from daskmds.profile import job
from daskmds.salient import distance_profiles
from daskmds.store import checkpoints

ROOT = Path(__file__).parents[1]
TIES = (np.arange(3000) % 50) ** 2 // 100
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
PROFILE_JOB = '[profile]\ninput = "a.csv"\nwindow = 40\nstore = "store"\n[cluster]\n'

both_ways = pytest.mark.parametrize(
    "execute", [lambda call: tasks.gather([call])[0], lambda call: tasks.compute(call)[0]], ids=["run", "compute"]
)


@contextmanager
def local(count, **options):
    with LocalCluster(n_workers=count, threads_per_worker=1, **LOOPBACK, **options) as cluster:
        with Client(cluster) as client:
            yield cluster, client


@pytest.fixture
def series_file(cli):
    np.savetxt("a.csv", TIES)


def test_workers_that_come_late_die_and_are_all_gone_for_a_while(tmp_path, tiling, monkeypatch):
    tiling(200)
    expected, add, pids = dm.matrix_profile(TIES, 40), checkpoints.Checkpoints.add, set()
    with local(0) as (cluster, client):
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


def test_a_cluster_gets_a_few_snapshots_of_each_blocks_matches(workers, tiling, monkeypatch):
    tiling(200)
    sent, searches, share, run_tiles = [], [], tasks.share, job.run_tiles
    monkeypatch.setattr(tasks, "share", lambda values, brief: sent.extend(values) or share(values, brief))
    monkeypatch.setattr(job, "run_tiles", lambda *args: searches.append(args[2]) or run_tiles(*args))
    dm.matrix_profile(TIES, 40)
    [search], snapshots = searches, [each for each in sent if each.dtype == np.int64]
    blocks = len(search.todo)
    assert blocks < len(snapshots) <= blocks * (1 + blocks.bit_length()) < blocks**2 / 2
    assert not any(np.shares_memory(each, search.keys) for each in snapshots)


def test_workers_select_the_same_families(workers, monkeypatch):
    monkeypatch.setattr(distance_profiles, "_SEGMENT", 0)
    series = simulate.fridge_year(8).values.copy()
    series[5000:5100] = np.nan
    found = dm.salient_map(series, 60, noise_floor=5)
    assert found.sizes["pattern"]
    with dask.config.set(scheduler="synchronous"):
        xr.testing.assert_identical(found, dm.salient_map(series, 60, noise_floor=5))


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


@both_ways
def test_a_worker_that_joins_late_is_checked_too(execute):
    preload = "import daskmds\ndaskmds.__version__ = '0.0.1'"
    with local(0, preload=[preload]) as (cluster, _):
        cluster.adapt(minimum=0, maximum=1, interval="100ms")  # so the worker starts after the task was sent
        with pytest.raises(dm.InputError, match=r"Worker .* version 0\.0\.1"):
            execute(tasks.task(abs, -1))


@both_ways
def test_no_worker_comes(execute):
    with local(0), dask.config.set({"daskmds.worker-timeout": 0.3}):
        with pytest.raises(ConnectionError, match=r"no worker for 300ms.*daskmds\.worker-timeout"):
            execute(tasks.task(abs, -1))
        assert tasks.gather([]) == []


@both_ways
def test_the_last_worker_goes_during_a_task(execute):
    with local(0) as (cluster, client), dask.config.set({"daskmds.worker-timeout": "300ms"}):
        words = ["worker", cluster.scheduler_address, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        with dask_process(*words):
            client.wait_for_workers(1, timeout=60)
            with pytest.raises(ConnectionError, match="no worker for 300ms"):
                execute(tasks.task(os._exit, 1))


@both_ways
def test_a_task_may_outlast_the_worker_timeout(workers, execute):
    with dask.config.set({"daskmds.worker-timeout": "1ms"}):
        assert execute(tasks.task(lambda: time.sleep(0.6) or "slept")) == "slept"


def test_the_command_line_gives_up_on_an_empty_cluster_and_releases_the_store(cli, series_file):
    Path("job.toml").write_text(PROFILE_JOB + 'n_workers = 0\nworker_timeout = "200ms"')
    assert "no worker for 200ms" in cli("run", "job.toml", status=75).stderr
    Path("job.toml").write_text(PROFILE_JOB + "n_workers = 0\nthreads_per_worker = 1\nadapt = {maximum = 1}")
    cli("run", "job.toml")


def test_the_option_overrides_the_config_key():
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, dask.config.set({"daskmds.worker-timeout": "100ms"}):
        with clusters.joined(cluster.scheduler_address, "200ms"):
            assert dask.config.get("daskmds.worker-timeout") == "100ms"
            with pytest.raises(ConnectionError, match=r"no worker for 200ms.*--worker-timeout"):
                tasks.compute(tasks.task(abs, -1))


@contextmanager
def dask_process(*words):
    process = subprocess.Popen([sys.executable, "-m", "dask", *words], cwd=ROOT, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "freezes"])
def test_the_scheduler_goes_during_a_job(tmp_path, fate):
    def calls():
        yield tasks.task(abs, -1)
        scheduler.send_signal(fate)

    def address():
        for _ in range(600):
            with suppress(FileNotFoundError, ValueError):
                return json.loads(file.read_text())["address"]
            time.sleep(0.1)

    file = tmp_path / "scheduler.json"
    words = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    with dask_process("scheduler", "--no-dashboard", *words) as scheduler, clusters.joined(address(), "3s"):
        tasks.compute(1)  # the scheduler is ready, before the time to answer is cut
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            with pytest.raises(ConnectionError, match=r"scheduler was lost|has not answered"):
                tasks.gather(calls())
        scheduler.kill()
        tasks.active_client().close()
        with pytest.raises(ConnectionError, match="scheduler was lost"):  # and does not go on on threads
            tasks.gather([tasks.task(abs, -1)])


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "says nothing"])
def test_a_scheduler_out_of_reach(series_file, listens):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "500ms"}
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        words = [
            sys.executable,
            "-m",
            "daskmds",
            "profile",
            "a.csv",
            "--window=40",
            "--store=s",
            "--scheduler",
            address,
        ]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 75
    assert address in done.stderr and "Traceback" not in done.stderr


def test_a_call_inside_a_task_on_the_only_thread():
    def job(series):
        return dm.matrix_profile(series, 40), tasks.compute(tasks.task(abs, -1))

    expected = dm.matrix_profile(TIES, 40)
    with local(1) as (_, client):
        profile, computed = client.submit(job, TIES).result(timeout=120)
    xr.testing.assert_equal(profile, expected)
    assert computed == (1,)


def test_short_tasks_grow_an_adaptive_cluster_from_nothing():
    def nap():
        time.sleep(0.05)
        return os.getpid()

    pids = set()
    # A known duration, since Dask's first guess of half a second would alone ask for two workers.
    settings = {"adaptive.target-duration": "1s", "scheduler.unknown-task-duration": "50ms"}
    with dask.config.set({f"distributed.{key}": value for key, value in settings.items()}), local(0) as (cluster, _):
        cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=1000)
        calls = ((k, tasks.task(nap)) for k in itertools.takewhile(lambda _: len(pids) < 2, range(600)))
        tasks.run(calls, lambda _, pid: pids.add(pid))
    assert len(pids) == 2


def test_large_tasks_bring_no_warning_and_change_no_setting(workers):
    def done(_, size):
        assert size == 12_000_000
        seen.append((copy.deepcopy(dask.config.get("distributed")), list(warnings.filters)))

    seen, large = [], tasks.task(len, np.zeros(12_000_000, np.uint8))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        before = copy.deepcopy(dask.config.get("distributed")), list(warnings.filters)
        tasks.run([(0, large)], done)
        assert tasks.compute(large) == (12_000_000,)
        with pytest.raises(UserWarning, match="large graph"):  # the user's own graphs still warn
            workers.compute(large)
    assert seen == [before]


@both_ways
def test_a_task_keeps_its_own_error(workers, execute):
    with pytest.raises(ZeroDivisionError):
        execute(tasks.task(divmod, 1, 0))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("scale = 2\nadapt = {maximum = 2}", "not both"),
        ("scale = -1", "scale in [cluster] must be a whole number"),
        ("adapt = true", "like {minimum = 0, maximum = 8}"),
        ("adapt = {minimum = 1}", "like {minimum = 0, maximum = 8}"),
        ("adapt = {maximun = 1}", "Did you mean 'maximum'?"),
        ("adapt = {maximum = 0}", "adapt.maximum in [cluster] must be a whole number of at least 1"),
        ("adapt = {minimum = 4, maximum = 2}", "of at least 4"),
        ('adapt = {minimum = "few", maximum = 2}', "adapt.minimum"),
        ("adpat = {maximum = 2}", "Did you mean 'adapt'?"),
        ("worker_timeout = 30", "worker_timeout=30 is not a positive duration"),
    ],
)
def test_mistakes_in_the_cluster_table_are_named(cli, lines, cause):
    Path("job.toml").write_text(PROFILE_JOB + lines)
    assert cause in cli("run", "job.toml", status=2).stderr


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "pipelines" / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(("page", "sizing"), [("slurm.md", {"minimum": 0, "maximum": 8}), ("kubernetes.md", {"n": 16})])
def test_the_cluster_table_of_a_recipe_is_accepted(monkeypatch, page, sizing):
    class StandIn(LocalCluster):
        def __init__(self, **options):
            given.update(options)
            super().__init__(n_workers=0, **LOOPBACK)
            self.scale = lambda n: sized.update(n=n)
            self.adapt = sized.update

    given, sized = {}, {}
    [table] = (tomllib.loads(block)["cluster"] for block in blocks(page, "toml"))
    monkeypatch.setattr(clusters.pkgutil, "resolve_name", {table["class"]: StandIn}.get)
    with clusters.started(table):
        assert sized == sizing
    assert table.keys() - given.keys() - {"scale", "adapt"} == {"class", "worker_timeout"}


def test_slurm_workers_retire_before_their_time_limit():
    from distributed.cli.dask_worker import main

    table = tomllib.loads(blocks("slurm.md", "toml")[0])["cluster"]
    given = main.make_context("worker", list(table["worker_extra_args"])).params
    longest = sum(dask.utils.parse_timedelta(given[name]) for name in ("lifetime", "lifetime_stagger"))
    assert longest < np.dot([int(part) for part in table["walltime"].split(":")], [3600, 60, 1])


@pytest.mark.parametrize(
    ("job", "restarts", "status", "requeued"),
    [
        ("exit 0", 0, 0, False),
        ("exit 2", 0, 2, False),
        ("exit 75", 0, 75, True),
        ("exit 75", 20, 75, False),
        ("until_stopped USR1", 0, 143, True),
        ("until_stopped TERM", 0, 143, False),
    ],
)
def test_the_slurm_script_requeues_what_is_unfinished(tmp_path, job, restarts, status, requeued):
    stand_in = """
until_stopped() {
    trap 'sleep 0.2; echo saved; exit 143' TERM
    sleep 0.2; kill -$1 $PPID
    for _ in {1..300}; do sleep 0.1; done
}
"""
    for name, body in ("daskmds", stand_in + job), ("scontrol", 'echo "$@"'):
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": str(restarts)}
    done = subprocess.run(["bash", "-c", *blocks("slurm.md", "bash")], env=slurm, capture_output=True, text=True)
    assert done.returncode == status
    assert done.stdout == "saved\n" * (status == 143) + "requeue 7\n" * requeued


def test_the_kubernetes_objects_name_each_other():
    from distributed.cli import dask_scheduler, dask_worker

    objects = {one["kind"]: one for block in blocks("kubernetes.md", "yaml") for one in yaml.safe_load_all(block)}
    names = {kind: one["metadata"]["name"] for kind, one in objects.items()}
    job, cluster = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"], objects["DaskCluster"]["spec"]
    assert job["serviceAccountName"] == objects["RoleBinding"]["subjects"][0]["name"] == names["ServiceAccount"]
    assert objects["RoleBinding"]["roleRef"]["name"] == names["Role"]
    assert cluster["scheduler"]["service"]["selector"]["dask.org/cluster-name"] == names["DaskCluster"]
    assert cluster["worker"]["spec"]["containers"][0]["envFrom"] == job["containers"][0]["envFrom"]
    for role, command in ("scheduler", dask_scheduler.main), ("worker", dask_worker.main):
        [container] = cluster[role]["spec"]["containers"]
        assert container["image"] == job["containers"][0]["image"]
        assert container["args"][:2] == ["dask", role]
        assert not command.make_context(role, container["args"][2:]).params["preload_argv"]  # unknown options end there
