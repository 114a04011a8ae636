import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import daskmds as dm
from daskmds import simulate

PIPELINES = Path(__file__).parents[1] / "pipelines"


@pytest.fixture
def jobs(tmp_path):
    return shutil.copytree(PIPELINES, tmp_path / "jobs")


def test_the_nightly_power_map(cli, jobs):
    (jobs / "meter").mkdir()
    table = simulate.fridge_year(15)[::4].to_dataframe()
    table.loc["2025-01-15", "power"] = 0
    table.to_csv(jobs / "meter/days.csv")
    printed = cli("run", jobs / "nightly-power-map.toml", status=3).stdout
    assert "families" in printed and "Unusual since 2025-01-15" in printed
    assert pd.read_csv(jobs / "unusual.csv")["onset"].tolist() == [True]
    assert (dm.open_result(jobs / "power.zarr", "salient")["role"] == 2).sum() == 3
    assert (jobs / "power.png").exists()


def test_the_hourly_alarm_monitor(cli, jobs):
    (jobs / "alarms").mkdir()
    table = simulate.swapped_items(3000)[:9360].set_index(pd.date_range("2025-01-01", periods=9360, freq="10s"))
    table.iloc[9000:, 4] = True
    for name, rows, status in ("a", slice(9000), 0), ("b", slice(9000, None), 3):
        table[rows].to_csv(jobs / f"alarms/{name}.csv")
        printed = cli("run", jobs / "hourly-alarm-monitor.toml", status=status).stdout
    assert "2025-01-02 01:00: a change begins" in printed
    assert "Wrote alarms.html" in printed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[map]\ninput = "a"\nwindwo = "6h"', "'windwo' is not known in [map]. Did you mean 'window'?"),
        ('[mpa]\ninput = "a"', "Did you mean 'map'?"),
        ('[map]\ninput = "a"\ndiscords = "many"', "--discords"),
        ('[map]\ninput = "a"\nrevise = "no"', "true or false"),
        ("[map]\nwindow = 4", "INPUT"),
        ("[map", "not valid TOML"),
        ("", "needs a table"),
        ('[map]\ninput = "a"\n[cluster]\nn_worker = 2', "Did you mean 'n_workers'?"),
        ('[map]\ninput = "a"\n[cluster]\nclass = "pathlib.Path"', "no Dask cluster class"),
        ('[map]\ninput = "a"\n[cluster]\nclass = "absent.Cluster"', "cannot be imported"),
    ],
)
def test_mistakes_in_a_job_file_are_named(cli, text, cause):
    Path("job.toml").write_text(text)
    assert cause in cli("run", "job.toml", status=2).stderr


def test_a_dry_run_writes_nothing(cli):
    simulate.fridge_year(20).to_series().to_csv("a.csv")
    facts = json.loads(
        cli("map", "a.csv", "--window", "4h", "--store", "s", "--discords", 1, "--dry-run", "--json").stdout
    )
    assert facts["pairs"] == pytest.approx(28_561**2 / 2)
    assert facts["tiles"] > 1 and facts["seconds"] > 0
    assert not Path("s").exists()


def test_a_dry_run_estimates_the_approximate_search(cli):
    np.save("a.npy", np.random.default_rng(0).normal(size=8000).cumsum())
    words = "profile", "a.npy", "--window", 400, "--dry-run", "--json"
    exact, rough = (json.loads(cli(*words, *more).stdout) for more in ([], ["--approximate"]))
    assert rough["pairs"] == pytest.approx(exact["pairs"] / 8**2, rel=0.01)
    assert rough["window"] == 400
