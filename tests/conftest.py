import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, on the cores that other tests need
HAS_GPU = bool(shutil.which("nvidia-smi") and find_spec("cupy"))
os.environ["NUMBA_ENABLE_CUDASIM"] = str(int(not HAS_GPU))  # before numba is imported

pytest.register_assert_rewrite("files", "nights", "oracles")
matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"
HAS_DATA = (SHARED / "data").is_dir()


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail a skipped test")


def pytest_report_header():
    return [
        f"public data: {'in ../shared' if HAS_DATA else 'absent, so the tests on it are left out'}",
        f"GPU: {'present' if HAS_GPU else 'simulated, so the tests marked gpu are left out'}",
    ]


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if not HAS_DATA and "shared" in getattr(item, "fixturenames", ())]
    left_out += [item for item in items if not HAS_GPU and item.get_closest_marker("gpu")]
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


def _failed_if_skipped(report, node):
    if report.skipped and node.config.getoption("fail_on_skip"):
        report.outcome, report.longrepr = "failed", f"A test may not be skipped here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _failed_if_skipped((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _failed_if_skipped((yield), collector)


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(scope="session")
def _cluster():
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        with Client(cluster, set_as_default=False) as client:
            yield client


@pytest.fixture
def workers(_cluster):
    """Two worker processes as the active scheduler."""
    import dask

    with dask.config.set(scheduler=_cluster):
        yield _cluster


@pytest.fixture
def tiling(monkeypatch):
    """Call it with a block length, so that a short series has many tiles."""
    from daskmds.profile import kernel, plan

    def cut(length):
        monkeypatch.setattr(plan, "block_length", lambda *_: length)
        monkeypatch.setattr(plan, "block_length_for_gpus", lambda *_: length)
        monkeypatch.setattr(kernel, "_LEAST_BANDED", 0)

    return cut


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(folder):
    """Run a command in this process, in a temporary folder."""
    from click.testing import CliRunner

    from daskmds.cli import main

    def run(*words, status=0):
        result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "Traceback" not in result.output
        return result

    return run


@pytest.fixture
def nights(folder):
    """The folders that the helpers in nights.py use."""
    os.mkdir("in")
    os.mkdir("all")


@pytest.fixture
def python():
    """Run a new interpreter, which can import the tests' helpers."""

    def run(*words, **environment):
        paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment
        done = subprocess.run([sys.executable, *map(str, words)], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
