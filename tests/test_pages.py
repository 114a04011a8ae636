"""The pages, in a real browser."""

import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import daskmds as dm
from daskmds import simulate

NASTY = "=</script><img src=x onerror=alert(1)>$$\\x$$"
MODEL = "const model = (name) => Bokeh.documents[0].get_model_by_name(name);"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


class Reader:
    def __init__(self, browser, page, path):
        page.save(path)
        self.tab, self.problems = browser.new_page(viewport={"width": 1400, "height": 1700}, offline=True), []
        self.tab.set_default_timeout(20_000)
        for event in "pageerror", "dialog", "requestfailed":
            self.tab.on(event, lambda problem: self.problems.append(problem))
        self.tab.goto(path.as_uri())
        self.tab.wait_for_function("window.Bokeh?.documents[0]?.is_idle")

    def ask(self, expression):
        return self.tab.evaluate(f"() => {{ {MODEL} return {expression}; }}")

    def until(self, expression):
        self.tab.wait_for_function(f"() => {{ {MODEL} return {expression}; }}")

    def spot(self, chart, x, y):
        return self.ask(
            f"((view) => [view.el.getBoundingClientRect().x + view.frame.x_scale.compute({x}),"
            f" view.el.getBoundingClientRect().y + view.frame.y_scale.compute({y})])"
            f"(Bokeh.index.find_one(model('{chart}')))"
        )

    def drag(self, *spots):
        self.tab.mouse.move(*spots[0])
        self.tab.mouse.down()
        for spot in spots[1:]:
            self.tab.mouse.move(*spot, steps=4)
        self.tab.mouse.up()

    def chosen(self):
        self.until("model('picks').selected.indices.length && model('marks').data.left.length")
        return sorted(self.ask("Array.from(model('picks').selected.indices)"))

    def exported(self):
        with self.tab.expect_download() as download:
            self.tab.get_by_role("button", name=re.compile("Export")).click()
        return pd.read_csv(io.BytesIO(download.value.path().read_bytes()))


@pytest.fixture
def read(browser, tmp_path):
    readers = []
    yield lambda page: readers.append(Reader(browser, page, tmp_path / "page.html")) or readers[-1]
    for reader in readers:
        reader.tab.close()
        assert reader.problems == []


@pytest.fixture(scope="module")
def fridge(tmp_path_factory):
    series = simulate.fridge_year(100)[::2].rename(NASTY).rename(temperature=NASTY + "!")
    series.attrs["timezone"], store = "Europe/Berlin", tmp_path_factory.mktemp("fridge")
    return series, dm.salient_map(series, "6h", store, discords=1), dm.explore(store)


def test_a_click_shows_the_pick_in_real_units_and_local_time(read, fridge):
    series, atlas, page = fridge
    reader, pick = read(page), int(atlas["position"].values[:, 1].argmax())
    reader.tab.mouse.click(*reader.spot("map", *atlas["position"].values[pick]))
    assert pick in reader.chosen()
    start = int(atlas["start"][reader.ask("model('picks').selected.indices[0]")])
    around, shape = reader.ask("model('shapes').data.ys")
    np.testing.assert_allclose(shape, series[start : start + 180], atol=1e-3)
    assert len(around) > len(shape)
    local = pd.Timestamp(series["time"].values[start], tz="UTC").tz_convert("Europe/Berlin")
    assert local.strftime("%Y-%m-%d %H:%M") in reader.ask("model('caption').text")
    assert reader.ask("model('marks').data.left[0]") == local.tz_localize(None).value / 1e6


def test_a_lasso_overlays_marks_and_exports_its_picks(read, fridge):
    _, atlas, page = fridge
    reader, points = read(page), atlas["position"].values
    ordered = np.sort(points[:, 0])
    edge = ordered[np.diff(ordered)[20:-20].argmax() + 20 :][:2].mean()
    (left, low), top = points.min(0) - 0.3, points[:, 1].max() + 0.3
    reader.drag(*(reader.spot("map", *corner) for corner in [(left, low), (edge, low), (edge, top), (left, top)]))
    inside = np.flatnonzero(points[:, 0] < edge).tolist()
    assert reader.chosen() == inside
    assert reader.ask("model('marks').data.left.length") == len(inside)
    assert reader.ask("model('shapes').data.ys.length") > 10
    table = reader.exported()
    assert sorted(table["start"]) == sorted(atlas["start"].values[inside])
    assert table.columns[-1] == "script_img_src_x_onerror_alert_1_x"


def test_a_time_range_or_a_family_lights_up_its_points(read, fridge):
    _, atlas, page = fridge
    reader = read(page)
    reader.drag(*(reader.spot("series", pd.Timestamp(f"2025-{month}-01").value / 1e6, 100) for month in ("02", "03")))
    months = atlas["time"].dt.month.values
    assert np.isin(np.flatnonzero(months == 2), reader.chosen()).mean() > 0.97
    assert (months[reader.chosen()] == 2).mean() > 0.97
    reader.tab.mouse.click(*reader.spot("family 1", 3, 0.5))
    reader.until(f"model('picks').selected.indices.length == {int(atlas['family_size'][1])}")
    assert reader.chosen() == np.flatnonzero(atlas["family"] == 1).tolist()


def test_colours_names_and_peaks(read, fridge):
    series, _, page = fridge
    reader = read(page)
    reader.until("model('series drawn').data.y.length > 100")
    drawn = reader.ask("model('series drawn').data.y")
    assert len(drawn) < 4000 and max(drawn) == pytest.approx(float(series.max()), abs=1e-3)
    reader.tab.get_by_label("Colour by").select_option("season")
    reader.until("model('legend').text.includes('Mar-May') && new Set(model('picks').data.colour).size == 2")
    reader.tab.get_by_label("Colour by").select_option(f"mean {NASTY}! (°C)")
    reader.until("new Set(model('picks').data.colour).size > 10")
    assert reader.tab.get_by_role("heading").inner_text() == f"Salient subsequences of {NASTY}"


def test_pages_of_a_bare_map_a_profile_and_an_empty_result(read):
    series = simulate.fridge_year(5).values
    read(dm.explore(dm.salient_map(series, 200))).until("model('series drawn').data.y.length > 100")
    read(dm.explore(dm.matrix_profile(series, 200))).until("model('profile drawn').data.y.length > 100")
    read(dm.explore(dm.salient_map(np.zeros(100), 10))).tab.get_by_text("No pattern").wait_for()


def test_the_stream_page(read):
    result = dm.monitor(simulate.swapped_items().rename(columns={"item 1": NASTY}), 500, 1)
    reader = read(dm.explore(result))
    reader.tab.get_by_text("frame 5 begins a change").wait_for()
    assert reader.tab.get_by_role("cell", name=NASTY, exact=True).count() > 0
    assert reader.ask("[model('rings').data.x.length, model('trails').data.xs.length]") == [2, 2]
    reader.tab.get_by_role("slider").press("ArrowRight")
    reader.until("model('rings').data.x.length == 4")
    reader.tab.mouse.click(*reader.spot("timeline", 2, 4))
    reader.tab.get_by_text("frame 2 shows no change").wait_for()
    items = pd.DataFrame(reader.ask("model('items').data")).set_index("name").loc[result["item"].values]
    np.testing.assert_allclose(items[["x", "y"]], result["position"].values[2, :, 1, :2], atol=1e-6)
    reader.tab.get_by_label("Find items").fill("ITEM 17")
    reader.until("model('labels').data.name.join() == 'item 17'")
    assert f"'{NASTY}" in reader.exported()["item"].tolist()


def test_a_watch_opens_with_its_state_and_keeps_text_as_text(read):
    series = simulate.fridge_year(10)[::4].rename(NASTY).assign_attrs(units=NASTY)
    series[-720:] = 0
    reader = read(dm.explore(dm.watch(series, "4h", reference=7)))
    assert NASTY in reader.tab.get_by_text("Unusual since 2025-01-09").inner_text()
    assert reader.tab.get_by_role("listitem").count() == 2
    assert reader.ask("new Set(model('frames').data.colour.slice(-3)).size") == 2
