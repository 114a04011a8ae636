"""Every other feature, at one and at ten times a size."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import inputs
import numpy as np
import pandas as pd
from common import Table, command, timed
from playwright.sync_api import sync_playwright

import daskmds as dm
from daskmds import simulate
from daskmds.simulate import two_groups

WRITERS = {
    "csv": lambda table, path: table.to_csv(path),
    "de.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %X"),
    "parquet": lambda table, path: table.to_parquet(path),
    "nc": lambda table, path: table.to_xarray().to_netcdf(path),
    "zarr": lambda table, path: table.to_xarray().to_zarr(path, consolidated=False),
    "npy": lambda table, path: np.save(path, table["power"]),
    "xlsx": lambda table, path: table[: len(table) // 20].to_excel(path),
}


def _timed_table(values, every):
    return pd.DataFrame(values, pd.date_range("2025-01-01", periods=len(values), freq=every, name="time"))


def _opening(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        tab = browser.new_page(offline=True)
        seconds = timed(
            lambda: (tab.goto(path.as_uri()), tab.wait_for_function("window.Bokeh?.documents[0]?.is_idle"))
        )[0]
    return f"{path.stat().st_size / 1e6:.1f} MB, opens in {seconds:.1f} s"


def _measure(folder, scale):
    found, n = {}, 200_000 * scale
    meter = _timed_table(inputs.long_fridge(n).round(1), "15s").set_axis(["power"], axis=1)
    for ending, write in WRITERS.items():
        write(meter, path := folder / f"meter.{ending}")
        name = {"de.csv": "CSV with German dates and numbers", "xlsx": "xlsx, a twentieth of the rows"}.get(
            ending, ending
        )
        found[f"`read_series`, {name}"] = timed(lambda path=path: dm.read_series(path), 2)[0]
    profile = dm.matrix_profile(meter["power"], 360, approximate=True)
    for method in "families", "paper":
        found[f"`select_salient`, {method}"], salient = timed(lambda method=method: dm.select_salient(profile, method))
        found["`embed` of that" if method == "families" else "`embed` of the paper's picks"] = timed(
            lambda s=salient: dm.embed(s)
        )[0]
    series = "map", folder / "meter.csv", "--window", 360, "--approximate", "--no-progress", "--store", folder / "power"
    found["`daskmds map --approximate`"], found["the same again, with nothing left"] = (
        command(*series)[0] for _ in range(2)
    )
    found["`daskmds status`"] = command("status", folder / "power")[0]
    for ending in "png", "html":
        found[f"`daskmds report`, {ending}"] = command("report", folder / "power", "--out", folder / f"power.{ending}")[
            0
        ]
    picks = dm.open_result(folder / "power", "salient").sizes["subsequence"]
    found["that page"] = f"{picks:,} picks, {_opening(folder / 'power.html')}"
    rng, days = np.random.default_rng(0), 36 * scale + scale // 2
    alarms = _timed_table(two_groups(480 * days, rng, np.arange(200) % 5).astype(np.int8), "3min")
    alarms.iloc[len(alarms) * 9 // 10 :, 3] = 1
    (folder / "alarms").mkdir()
    alarms[:-480].to_csv(folder / "alarms/1.csv")
    stream = "monitor", folder / "alarms", "--frame", "1D", "--no-progress", "--store", folder / "stream"
    found["`daskmds monitor`, wide CSV of 200 items"] = command(*stream)[0]
    alarms[-480:].to_csv(folder / "alarms/2.csv")
    found["the same, with one more day"] = command(*stream)[0]
    for ending in "png", "html":
        found[f"its report, {ending}"] = command("report", folder / "stream", "--out", folder / f"stream.{ending}")[0]
    found["its page"] = _opening(folder / "stream.html")
    sales = _timed_table(rng.zipf(1.3, n) % 300, "15s").set_axis(["item"], axis=1).assign(record=np.arange(n) // 4)
    for part in range(4):
        sales[part * n // 4 : (part + 1) * n // 4].to_csv(folder / f"sales-{part}.csv")
    (folder / "baskets.csv").write_text(
        "".join(",".join(map(str, rng.zipf(1.3, 1 + k % 7) % 300)) + "\n" for k in range(n // 4))
    )
    for name, files, frame in ("long CSV", "sales-*.csv", "7D"), ("baskets", "baskets.csv", 10_000):
        found[f"`burt_tables`, {name}"] = timed(
            lambda a=files, b=frame: dm.burt_tables(dm.read_records(folder / a), b), 2
        )[0]
    return found


def features():
    dm.salient_map(inputs.long_fridge(5000), 100, method="paper")
    dm.salient_map(inputs.long_fridge(5000), 100, approximate=True)
    table, columns = Table("Feature", "1×", "10×"), []
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(_measure(Path(folder), scale))
    for name in columns[0]:
        table.row(name, *(cell if isinstance(cell := column[name], str) else f"{cell:.2f} s" for column in columns))
    note = "1× is 200,000 samples with m = 360, 200,000 lines of sales, or 36 days of 480 records; 10× has 365 days."
    table.publish("performance.md", "features", note, "Commands include their start-up.")


def append():
    table, day = Table("Job", "Time", "Share of the full run"), 8640
    meter = _timed_table(inputs.long_fridge(122 * day).round(1), "10s").set_axis(["power"], axis=1)
    with tempfile.TemporaryDirectory() as folder:
        meter[:-day].to_csv(f"{folder}/1.csv")
        job = "map", f"{folder}/*.csv", "--window", "6h", "--no-progress"
        bare, full = command(*job)[0], command(*job, "--store", f"{folder}/s")[0]
        meter[-day:].to_csv(f"{folder}/2.csv")
        grown = command(*job, "--store", f"{folder}/s")[0]
    for name, seconds in (
        ("four months at 10 s, m = 2,160", full),
        ("the same without a store", bare),
        ("one more day", grown),
    ):
        table.row(name, f"{seconds:.1f} s", f"{seconds / full:.0%}")
    table.publish("performance.md", "append", "`daskmds map` on CSV files, start-up included.")


def nights():
    table = Table("Series", "`watch`, first run", "`watch`, one more day", "`project`", "`label`")
    dm.watch(inputs.long_fridge(20 * 5760), 1440, 5760)
    for days, step, window in (36, 60, "6h"), (365, 60, "6h"), (365, 60, "10min"), (36, 1, "8h"), (365, 1, "8h"):
        day, power = 86_400 // step, simulate.fridge_year(days).values.repeat(60 // step)
        series = _timed_table(power + np.random.default_rng(0).normal(0, 0.3, len(power)), f"{step}s").iloc[:, 0]
        atlas = dm.salient_map(series[: 14 * day], window, approximate=True)
        with tempfile.TemporaryDirectory() as store:
            seconds = [timed(partial(dm.watch, own, window, store=store))[0] for own in (series[:-day], series[-day:])]
        projecting, placed = timed(partial(dm.project, series, atlas))
        seconds += [projecting, timed(partial(dm.label, series, placed))[0]]
        table.row(f"{days} days at {step} s, windows of {window}", *(f"{each:.2f} s" for each in seconds))
    note = (
        "A simulated fridge, in Python. A later run of `watch` still reads the store's history, and puts it on a grid."
    )
    table.publish("performance.md", "nights", note)


def small_files():
    table, rng, files, rows = Table("Files of", "First run", "Again"), np.random.default_rng(0), 10_000, 20
    wide = _timed_table(two_groups(files * rows, rng, np.arange(32) % 4).astype(np.int8), "1min").add_prefix("alarm ")
    sales = wide[[]].assign(record=np.arange(len(wide)) // 4, item=rng.zipf(1.3, len(wide)) % 30)
    meter = wide[[]].assign(power=inputs.long_fridge(len(wide)).round(1))
    for name, data, job in (
        ("records, 32 items wide", wide, ("monitor", "--frame", "1D")),
        ("a long table", sales, ("monitor", "--frame", "1D")),
        ("readings", meter, ("map", "--window", "6h", "--approximate")),
    ):
        with tempfile.TemporaryDirectory() as folder:
            for k in range(files):
                data[k * rows : (k + 1) * rows].to_csv(f"{folder}/{k:05}.csv")
            words = *job, f"{folder}/*.csv", "--no-progress", "--store", f"{folder}/store"
            table.row(name, *(f"{command(*words)[0]:.1f} s" for _ in range(2)))
    table.publish("performance.md", "small_files", "10,000 CSV files of 20 rows, by the command line into a store.")


SECTIONS = features, append, nights, small_files
