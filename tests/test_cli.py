import json
from pathlib import Path

import pytest
import xarray as xr

from daskmds import simulate
from daskmds.cli import main


@pytest.fixture
def fridge(tmp_path):
    table = simulate.fridge_year(10).to_dataframe()
    table.rename(columns={"power": r"cost in $\oops$"}).to_csv(tmp_path / "fridge.csv")
    return "fridge.csv", "--column", 2, "--window", "4h", "--store", "s.zarr"


def test_map_then_report(cli, fridge):
    facts = json.loads(cli("map", *fridge, "--carry", "temperature", "--json").stdout)
    assert facts["picks"] == xr.open_zarr("s.zarr", group="salient").sizes["subsequence"] > 0
    cli("report", "s.zarr", "--out", "a.png", "--out", "a.SVG", "--out", "a.pdf", "--color", "temperature")
    cli("report", "s.zarr", "--out", "picks.csv", "--out", "picks.csv")
    assert "may be input" in cli("report", "s.zarr", "--out", "fridge.csv", status=2).stderr
    assert [Path(f"a.{kind}").read_bytes()[:4] for kind in ("png", "SVG", "pdf")] == [b"\x89PNG", b"<?xm", b"%PDF"]


def test_profile_on_a_named_scheduler(cli, fridge, _cluster):
    result = cli("profile", *fridge, "--scheduler", _cluster.scheduler.address)
    assert "14,161 windows" in result.stdout
    assert "profile: 100%" in result.stderr
    cli("report", "s.zarr", "--out", "profile.png")


def test_the_real_fridge(cli, shared):
    options = "--column 1 --every 16s --max-gap 5min --window 6h --store s.zarr --json".split()
    facts = json.loads(cli("map", shared / "data/power/fridge/*.csv.gz", *options).stdout)
    assert facts["windows_lost"] == pytest.approx(0.11, abs=0.01)
    assert facts["picks"] > 50


def test_bad_input_has_a_message_and_its_own_status(cli, fridge):
    assert "No data file" in cli("map", "absent.csv", "--window", 10, status=2).stderr
    assert "several numeric columns" in cli("map", "fridge.csv", "--window", 10, status=2).stderr
    assert "holds no result" in cli("report", "absent.zarr", "--out", "a.png", status=2).stderr
    cli("profile", *fridge)
    assert "must end in" in cli("report", "s.zarr", "--out", "a.doc", status=2).stderr
    assert "Check the path" in cli("report", "s.zarr", "--out", "absent/a.png", status=2).stderr


def test_every_option_has_help():
    options = [p for command in main.commands.values() for p in command.params if p.param_type_name == "option"]
    assert len(options) > 30
    assert [option.name for option in options if not option.help] == []


def test_help_loads_no_scientific_library(python):
    assert python("-c", "import sys, daskmds.cli; print('numpy' in sys.modules)").strip() == "False"


def test_monitor_names_the_changes_and_fails_on_them_once(cli):
    table = simulate.swapped_items().rename(columns={"item 1": r"$\oops$"})
    command = "monitor", "*.csv", "--frame", 500, "--reference", 1, "--store", "s.zarr", "--fail-on-change"
    table[:2500].to_csv("1.csv", index=False)
    assert "Changed: 0 of 4" in cli(*command).stdout
    table[2500:2600].to_csv("2.csv", index=False)
    assert "Still filling: 1" in cli(*command, status=4).stdout
    table[2600:3000].to_csv("3.csv", index=False)
    assert "frame 5: a change begins" in cli(*command, status=3).stdout
    last = json.loads(cli(*command, "--json").stdout)["frames"][-1]
    assert (last["items"], last["onset"], last["new"]) == ([r"$\oops$", "item 25"], True, False)
    cli("report", "s.zarr", "--out", "a.png")


def test_the_bakery(cli, shared):
    options = "--record Transaction --item Item --frame 7D --reference 4".split()
    lines = cli("monitor", shared / "data/binary/bakery.csv", *options).stdout.splitlines()
    assert "Toast" in next(line for line in lines if line.startswith("2016-12-04"))
    assert "Baguette" in next(line for line in lines if line.startswith("2017-01-29"))
