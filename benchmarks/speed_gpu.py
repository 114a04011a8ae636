"""Regenerate the GPU's table in docs/performance.md: `python benchmarks/speed_gpu.py`.

It needs the `cuda` and `test` extras, and pyscamp built with CUDA: `FORCE_CUDA=1 pip install pyscamp`.
"""

import cupy
import inputs
import numpy as np
import pyscamp
import stumpy
import xarray as xr
from common import DATA, Table, machine, timed

import daskmds as dm
from daskmds import simulate

N, PEER_N = 2**22, 2**20
STUMPY_ROWS = 3000


def cases():
    noise = np.random.default_rng(8).normal(size=N)
    yield "random walk", noise.cumsum(), 256
    yield "white noise", noise, 256
    yield "ECG", inputs.ecg(N), 256
    yield "fridge at 5 s", inputs.real_fridge("5s"), 1325
    yield "fridge at 1 s", inputs.real_fridge("1s"), 21_600
    yield "REFIT aggregate", dm.read_series(DATA / "power/refit_house2", "Aggregate").values, 10
    yield next(case for case in inputs.cases(2**19) if "spike" in case[0])


def stumpy_seconds(series, m):
    """A self-join launches one kernel for each window, against all others. Some of those are timed, without set-up."""
    short, long = (
        timed(lambda rows=rows: stumpy.gpu_stump(series, m, series[: rows + m - 1], ignore_trivial=False))[0]
        for rows in (10, 10 + STUMPY_ROWS)
    )
    return (long - short) / STUMPY_ROWS * (len(series) - m + 1)


def scamp_seconds(series, m, most):
    part = series[:most]
    seconds = timed(lambda: pyscamp.selfjoin(part, m, gpus=[0], threads=0))[0]
    return seconds * ((len(series) - m) / (len(part) - m)) ** 2


def main():
    small = np.random.default_rng(0).normal(size=600_000).cumsum()
    for m in 10, 256, 1325, 21_600:
        dm.matrix_profile(small, m, device="cuda")
        dm.matrix_profile(small[:200_000], m)
    stumpy.gpu_stump(small[:2000], 256, small[:300], ignore_trivial=False)
    scamp_seconds(small, 256, 10_000)
    table = Table("Input", "n", "m", "daskmds", "10¹² pairs a second", "On the CPU", "pyscamp", "gpu_stump")

    def row(name, series, m, with_peers=True):
        seconds, found = timed(lambda: dm.matrix_profile(series, m, device="cuda"))
        others = ["", "", ""]
        if with_peers:
            on_cpu, expected = timed(lambda: dm.matrix_profile(series, m))
            xr.testing.assert_identical(found, expected)
            scamp = scamp_seconds(series, m, N if name == "random walk" else PEER_N)
            others = [f"{on_cpu:.1f} s", f"{scamp:.1f} s", f"{stumpy_seconds(series, m):,.0f} s"]
        rate = (len(series) - m) ** 2 / 2 / seconds / 1e12
        table.row(name, f"{len(series):,}", f"{m:,}", f"{seconds:.2f} s", f"{rate:.2f}", *others)

    for case in cases():
        row(*case)
    year = simulate.fridge_year().values.repeat(60)
    year = (year + np.random.default_rng(0).normal(0, 0.5, len(year))).round(1)
    row("simulated year at 1 Hz", year, 28_800, with_peers=False)
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    table.publish("performance.md", "gpu", f"{card};", machine("numba-cuda", "pyscamp", "stumpy"))


if __name__ == "__main__":
    main()
