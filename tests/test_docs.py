"""The manual's examples and the notebooks run."""

import re
import shlex
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import daskmds as dm
from daskmds import simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("pipelines/*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name)
def test_examples_run(page, cli):
    table = simulate.swapped_items(144).set_index(pd.date_range("2025-01-01", periods=1296, freq="10min", name="time"))
    lines = table.reset_index().rename_axis("receipt").reset_index().melt(["receipt", "time"], var_name="product")
    lines[lines.pop("value")].to_csv("sales.csv", index=False)
    for folder, content in ("alarms", table), ("meter", simulate.fridge_year(8).to_dataframe()):
        Path(folder).mkdir()
        content.to_csv(f"{folder}/1.csv")
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() * (language == "sh"):
            assert cli(*shlex.split(line)[1:]).stdout


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert len(links) > 20
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_every_variable_is_described():
    described = set(re.findall(r"`(\w+)`", (ROOT / "docs/variables.md").read_text()))
    profile, table = dm.matrix_profile(simulate.fridge_year(2), 60), simulate.swapped_items(50)
    for result in (
        profile,
        dm.embed(dm.select_salient(profile, "paper")),
        dm.salient_map(simulate.fridge_year(2), discords=1),
        dm.search(simulate.fridge_year(2), [1, 2, 3, 4]),
        dm.watch(simulate.fridge_year(2), 60),
        dm.burt_tables(table, 50),
        dm.monitor(table, 50, 2),
    ):
        assert set(result.data_vars) <= described


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(path, tmp_path, monkeypatch):
    monkeypatch.setenv("DASKMDS_SMALL", "1")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = NotebookClient(nbformat.read(path, 4), timeout=300).execute()
    assert sum(len(cell.get("outputs", ())) for cell in notebook.cells) >= 2
