"""Synthetic data with known answers."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from daskmds.variables import variable


def fridge_year(days: int = 365, seed: int = 0) -> xr.DataArray:
    """A fridge's power each minute from 1 January. The warmer the kitchen, the longer and more often it runs.

    The kitchen's ``temperature`` is a coordinate. A defrost heater runs every few days.

    Examples
    --------
    >>> fridge_year(days=2).sizes["time"]
    2880
    """
    rng = np.random.default_rng(seed)
    minutes = np.arange(days * 1440)
    kitchen = (
        21 - 6 * np.cos(2 * np.pi * (minutes / 1440 - 20) / 365) - 0.7 * np.cos(2 * np.pi * (minutes / 1440 - 0.2))
    )
    power = np.full(len(minutes), 2.0)
    at, defrost_at = int(rng.integers(30)), rng.uniform(3, 6) * 1440
    while at < len(power):
        warmth = kitchen[at] - 5
        run = np.arange(round(1.7 * warmth * rng.lognormal(0, 0.04)))
        load = 72 + 0.8 * warmth + 28 * np.exp(-run / 5) + 70 * (run == 0)
        if at > defrost_at:
            load = np.concatenate([np.full(20, 210.0), np.full(8, 2.0), load, np.full(len(run), load[-1])])
            defrost_at = at + rng.uniform(3, 6) * 1440
        power[at : at + len(load)] = load[: len(power) - at]
        at += len(load) + round(950 / warmth * rng.lognormal(0, 0.04))
    power += rng.normal(0, 0.2 + 0.012 * power)
    coords = {
        "time": pd.date_range("2025-01-01", periods=len(power), freq="min", unit="ns"),
        "temperature": variable("time", kitchen.round(2), "kitchen temperature", "°C"),
    }
    return xr.DataArray(power.round(1), coords, ("time",), "power", {"long_name": "power", "units": "W"})


FAULTS = "more power", "longer runs", "never stops", "no power", "six dead hours"


def with_fault(day: ArrayLike, fault: str, seed: int = 0) -> NDArray[np.float64]:
    """A day of a fridge with one of `FAULTS`: 1.4 times the power, runs twice as long, or as the names say.

    Examples
    --------
    >>> with_fault([2, 80, 2, 2, 80, 2], "longer runs")
    array([ 2., 80., 80.,  2.,  2., 80.])
    """
    power = np.array(day, float)
    count, is_on = len(power), power > np.nanmean(power)
    dead = np.arange(count) - np.random.default_rng(seed).integers(count - count // 4)
    made = (
        1.4 * power,
        power.repeat(1 + is_on)[:count],
        np.resize(power[is_on], count),
        np.zeros(count),
        np.where((dead >= 0) & (dead < count // 4), 0, power),
    )
    return dict(zip(FAULTS, made, strict=True))[fault]


def two_groups(rows: int, rng: np.random.Generator, groups: ArrayLike, memory: float = 0) -> NDArray[np.bool_]:
    """Records in which each item follows its group's fair switch, and is flipped with probability 0.12.

    A switch or a flip keeps its state from one record to the next with probability `memory`, or is drawn anew.
    """

    def draws(columns: int) -> NDArray[np.float32]:
        fresh = rng.random((rows, columns), np.float32)
        if not memory:
            return fresh
        latest = np.where(rng.random(fresh.shape) < memory, 0, np.arange(rows)[:, None])
        return np.take_along_axis(fresh, np.maximum.accumulate(latest), 0)

    groups = np.asarray(groups)
    return (draws(groups.max() + 1) < 0.5)[:, groups] ^ (draws(len(groups)) < 0.12)


def swapped_items(rows: int = 500, seed: int = 0) -> pd.DataFrame:
    """The example of Iodice D'Enza and Palumbo: nine frames of 32 items in groups of 24 and 8.

    The first frame is the reference and four more are like it. In the last four, 2, 4, 6 and 8 items
    have changed groups, half of them from each.

    Examples
    --------
    >>> swapped_items().shape
    (4500, 32)
    """
    rng, frames = np.random.default_rng(seed), []
    for swaps in 0, 0, 0, 0, 0, 1, 2, 3, 4:
        groups = np.repeat([0, 1], [24, 8])
        groups[:swaps], groups[24 : 24 + swaps] = 1, 0
        frames.append(two_groups(rows, rng, groups))
    return pd.DataFrame(np.concatenate(frames), columns=[f"item {k}" for k in range(1, 33)])
