"""Regenerate the GPU's table in docs/performance.md: `python benchmarks/speed_gpu.py`.

It needs the `cuda` and `test` extras, and pyscamp built with CUDA: `FORCE_CUDA=1 pip install pyscamp`.
"""

import sys
import time
from functools import partial
from unittest.mock import patch

import cupy
import inputs
import numpy as np
import pyscamp
import stumpy
import xarray as xr
from common import DATA, Table, machine, timed

import daskmds as dm

N, STUMPY_ROWS = 2**22, 6000


def cases():
    """Names, series, windows, and whether the others are run on them too."""
    noise = np.random.default_rng(8).normal(size=N)
    yield "random walk", noise.cumsum(), 256, True
    yield "white noise", noise, 256, False
    yield "ECG", inputs.ecg(N), 256, True
    yield "fridge at 5 s", inputs.real_fridge("5s"), 1325, True
    yield "REFIT aggregate", dm.read_series(DATA / "power/refit_house2", "Aggregate").values, 10, True
    yield *next(case for case in inputs.cases(2**19) if "spike" in case[0]), True
    yield "fridge at 1 s", inputs.real_fridge("1s"), 21_600, False
    yield "simulated year at 1 Hz", inputs.year(), 28_800, False


def stumpy_seconds(series, m):
    """A self-join launches one kernel for each window, against all others. Time some, once their queue is full."""
    module, launched = sys.modules["stumpy.gpu_stump"], []
    kernel = module._compute_and_update_PI_kernel

    class Watched:
        def __getitem__(self, grid):
            launched.append(time.perf_counter())
            return kernel[grid]

    with patch.object(module, "_compute_and_update_PI_kernel", Watched()):
        stumpy.gpu_stump(series, m, series[: STUMPY_ROWS + m - 1], ignore_trivial=False)
    return np.diff(launched[STUMPY_ROWS // 2 :]).mean() * (len(series) - m + 1)


def scamp_seconds(series, m):
    return timed(lambda: pyscamp.selfjoin(series, m, gpus=[0], threads=0))[0]


def main():
    small = np.random.default_rng(0).normal(size=600_000).cumsum()
    for m in 10, 256, 1325, 21_600:
        dm.matrix_profile(small, m, device="cuda")
    for m in 10, 1325:
        dm.matrix_profile(small[:200_000], m)
    scamp_seconds(small[:10_000], 256)
    table = Table("Input", "n", "m", "daskmds", "10¹² pairs a second", "On the CPU", "pyscamp", "gpu_stump")
    for name, series, m, with_others in cases():
        seconds, found = timed(partial(dm.matrix_profile, series, m, device="cuda"))
        others = ["", "", ""]
        if with_others:
            on_cpu, expected = timed(partial(dm.matrix_profile, series, m))
            xr.testing.assert_identical(found, expected)
            others = [f"{on_cpu:.1f} s", f"{scamp_seconds(series, m):.1f} s", f"{stumpy_seconds(series, m):,.0f} s"]
        rate = (len(series) - m) ** 2 / 2 / seconds / 1e12
        table.row(name, f"{len(series):,}", f"{m:,}", f"{seconds:.2f} s", f"{rate:.2f}", *others)
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    table.publish("performance.md", "gpu", f"{card};", machine("numba-cuda", "pyscamp", "stumpy"))


if __name__ == "__main__":
    main()
