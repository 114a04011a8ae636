"""The series on which the profile is timed."""

import numpy as np
from common import DATA

import daskmds as dm
from daskmds import simulate


def ecg(n):
    return np.concatenate([np.load(path)["x"] for path in sorted((DATA / "ecg").glob("*.npz"))])[:n].astype(float)


def cases(n):
    """Names, series and windows."""
    rng = np.random.default_rng(8)
    noise = rng.normal(size=n)
    walk, spiky, gappy = noise.cumsum(), noise.cumsum(), noise.cumsum()
    spiky[rng.integers(n, size=n // 1000)] = 2**32 - 1
    gappy[rng.integers(n, size=n // 6000)] = np.nan
    yield from (("random walk", walk, m) for m in (32, 40, 300, 1325, 30_000))
    yield "white noise", noise, 256
    yield "periodic integers", (np.arange(n) % 1000) ** 2 % 97.0, 256
    yield "a spike every few windows", spiky, 300
    yield "5% of windows missing", gappy, 300
    yield "a steep trend with faint noise", np.arange(n) + 0.1 * noise, 300
    if DATA.is_dir():
        yield "ECG", ecg(n), 178
        yield "fridge at 5 s", dm.read_series(DATA / "power/fridge", 1, max_gap="1D").values[:n], 1325
        yield "REFIT dishwasher", dm.read_series(DATA / "power/refit_house2", "Dishwasher").values[:n], 140
        yield "seismic", dm.read_series(DATA / "other/seismic_kw1.txt.gz").values[:n], 200


def corners(n):
    """Where ties abound, or running sums keep restarting."""
    k, noise = np.arange(n), np.random.default_rng(8).normal(size=n)
    yield "a ramp", 0.1 * k, 300
    yield "a ramp with noise of 0.001 steps", k + 1e-3 * noise, 300
    yield "a sawtooth", k % 1000.0, 300
    yield "a sawtooth with noise of 0.01 steps", k % 1000 + 0.01 * noise, 300
    if DATA.is_dir():
        house = dm.read_series(DATA / "power/refit_house2", "Aggregate").values[:n]
        yield from (("REFIT aggregate", house, m) for m in (4, 10, 20, 31))
        yield from (("fridge at 5 s", real_fridge("5s")[:n], m) for m in (4, 31))


def real_fridge(every):
    return dm.read_series(DATA / "power/fridge", 1, every=every, max_gap="1D").values


def year():
    """The simulated fridge every second."""
    power = simulate.fridge_year().values.repeat(60)
    return (power + np.random.default_rng(0).normal(0, 0.5, len(power))).round(1)


def long_fridge(n):
    """The simulated fridge every 15 s."""
    power = simulate.fridge_year(-(-n // 5760)).values.repeat(4)[:n]
    return power + np.random.default_rng(0).normal(0, 0.3, n)
