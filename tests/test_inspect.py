"""`daskmds inspect` says how input is read, and its command runs."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from files import clock, table, text, write


def test_it_states_the_schema(cli):
    rows = table(300, "15min", "2024-06-12").drop(range(100, 108)).rename(columns={"power": "Wärme (kW)"})
    write("Zähler 7\n\n" + text(rows, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"), encoding="cp1252")
    facts = json.loads(cli("inspect", "a.csv", "--timezone", "Europe/Berlin", "--json").stdout)
    stated = {"encoding": "cp1252", "separator": ";", "header": 2, "time": ["time"], "time_format": "day first"}
    stated |= {"decimal": ",", "units": "kW", "step": "15min", "gaps": 1, "samples_missing": 8}
    assert {name: facts[name] for name in stated} == stated
    assert next(iter(facts["first_values"].items())) == ("2024-06-12 00:00:00", 10)
    assert "the longest, of 2 h, from 2024-06-13 01:00:00" in cli("inspect", "a.csv").stdout
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


RNG = np.random.default_rng(0)
INPUTS = {
    "several columns": table().assign(**{"it's; $hot": 1}).iloc[:, ::-1],
    "no clock": table()[["power"]],
    "gaps": table(900).drop(range(5, 900, 11)),
    "wide": pd.DataFrame(RNG.integers(0, 2, (600, 3)), columns=list("abc")).assign(time=clock(600, "30min")),
    "long": pd.DataFrame({"receipt": np.arange(600) // 2, "product": RNG.choice(["tea", "jam", "bun"], 600)}),
    "baskets": "".join(",".join(RNG.permutation(["tea", "jam", "bun"])[: 1 + k % 3]) + "\n" for k in range(300)),
}


@pytest.mark.parametrize("name", INPUTS)
def test_its_command_runs(name, cli):
    *_, command = cli("inspect", write(INPUTS[name], "my file.csv")).stdout.splitlines()
    assert shlex.split(command)[1] == ("monitor" if name in ("wide", "long", "baskets") else "map")
    cli(*shlex.split(command)[1:])


def test_it_shows_what_it_can_before_a_refusal(cli):
    write(pd.concat([table().assign(meter="a"), table().assign(meter="b")]))
    refused = cli("inspect", "a.csv", status=2)
    assert "'meter'" in refused.stdout and "where" in refused.stderr
    assert "--where meter=b" in cli("inspect", "a.csv", "--where", "meter=b").stdout
