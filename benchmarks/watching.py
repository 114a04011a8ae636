"""False alarms and power of `watch`, with default settings: `python benchmarks/watching.py`."""

import sys

import numpy as np
import pandas as pd
from common import DATA, Table

import daskmds as dm
from daskmds import simulate
from daskmds.simulate import FAULTS, with_fault

REFERENCE = 14


def watched(days, m):
    return dm.watch(np.concatenate(days), m, len(days[0]))


def untouched(sets, m):
    """Unusual frames and onsets, of those tested."""
    results = [watched(days, m) for days in sets]
    tested = sum(int((result["status"] == 1).sum()) for result in results)
    unusual, onsets = (sum(int(result[name].sum()) for result in results) for name in ("unusual", "onset"))
    return f"{unusual} of {tested:,}", onsets


def caught(days, m, change, stride=1):
    """Each later day in turn is changed, and is the last."""
    lasts = range(REFERENCE, len(days), stride)
    return np.mean([watched([*days[:k], change(days[k], k)], m)["unusual"][-1] for k in lasts])


def fridges():
    table = Table("Fridge", "Window", "Untouched days unusual", "Onsets", *map(str.capitalize, FAULTS))
    real = dm.read_series(DATA / "power/fridge", 1, every="16s", max_gap="5min").values.reshape(44, -1)
    cases = [("real", real, hours, 1) for hours in (1, 2, 4, 6, 12)] + [("real, days reversed", real[::-1], 6, 1)]
    cases += [
        (f"simulated year {seed}", simulate.fridge_year(seed=seed).values.reshape(365, -1), 6, 39) for seed in (0, 1)
    ]
    for name, days, hours, stride in cases:
        m = days.shape[1] * hours // 24
        rates = (caught(days, m, lambda day, k, fault=fault: with_fault(day, fault, k), stride) for fault in FAULTS)
        table.row(name, f"{hours} h", *untouched([days], m), *(f"{rate:.0%}" for rate in rates))
    table.publish("watch.md", "fridges")


def others():
    changes = {
        "1.4 times the power": lambda day, _: 1.4 * day,
        "Twice the power": lambda day, _: 2 * day,
        "Stuck on for six hours": lambda day, _: np.where(np.arange(len(day)) < len(day) // 4, day.max(), day),
    }
    table = Table("Data", "Window", "Untouched days unusual", "Onsets", *changes)

    def row(name, sets, m, window, trials):
        rates = (np.mean([caught(days, m, change, 3) for days in trials]) for change in changes.values())
        table.row(name, window, *untouched(sets, m), *(f"{rate:.0%}" for rate in rates))

    house = pd.concat(map(pd.read_csv, sorted((DATA / "power/refit_house2").glob("*"))[5:]))
    house = house[: len(house) // 1440 * 1440]
    is_logged = (house["Aggregate"].to_numpy().reshape(-1, 1440) == 0).mean(1) < 0.02  # outages are zeros
    for name, m in ("Aggregate", 120), ("Dishwasher", 140), ("WashingMachine", 100), ("Kettle", 10), ("Microwave", 10):
        days = house[name].to_numpy().reshape(-1, 1440)[is_logged]
        used = days[days.max(1) > 500]
        row(f"REFIT {name}", np.array_split(days, 3), m, f"{m} min", [used[:44], used[-44:]])
    fleet = pd.read_parquet(DATA / "power/fleet/fleet.parquet").pivot_table("kwh", "time", "meter")
    buildings = fleet.asfreq("h").to_numpy().T.reshape(fleet.shape[1], -1, 24)
    row("20 buildings, a year of hours", buildings[::3], 12, "12 h", buildings[::6, 60:104])
    table.publish("watch.md", "others")


if __name__ == "__main__":
    for section in sys.argv[1:] or ["fridges", "others"]:
        globals()[section]()
