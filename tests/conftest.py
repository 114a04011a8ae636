import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from daskmds.profile import plan

matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data sets are not in ../shared")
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
    return lambda length: monkeypatch.setattr(plan, "block_length", lambda count, m: length)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in this process, in a temporary folder."""
    from click.testing import CliRunner

    from daskmds.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "Traceback" not in result.output
        return result

    return run


@pytest.fixture
def python():
    """Run a new interpreter, which can import the tests' helpers."""

    def run(*words, **environment):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | environment
        done = subprocess.run([sys.executable, *map(str, words)], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
