"""The profile beside its peers, on two threads each."""

import tempfile
import time

import inputs
import numpy as np
import pyscamp
import quickmp
import selection
import stumpy
from common import DATA, Table, machine, process, timed
from numba import njit

import daskmds as dm
from daskmds.profile import vectors

N, LONG, WINDOW = 300_000, 1_800_000, 1325
PEER_N = 50_000  # for the slowest peers, whose rate does not depend on the length


def pairs(n, m):
    return (n - m) ** 2 / 2


def scamp(series, m):
    return pyscamp.selfjoin(series, m, threads=2)[1]


def shortfalls(series, m, *neighbors):
    """For each profile, by how much its neighbour's correlation falls short of the best one's, over 500 windows."""
    windows = np.lib.stride_tricks.sliding_window_view(series, m)
    starts = np.random.default_rng(0).choice(np.flatnonzero(neighbors[0] >= 0), 500)

    def unit(rows):
        rows = rows - rows[:, :1]
        rows -= rows.mean(1, keepdims=True)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    with np.errstate(invalid="ignore"):
        found = np.array([(unit(windows[starts]) * unit(windows[other[starts]])).sum(1) for other in neighbors])
    found = np.nan_to_num(found, nan=-1)
    # pyscamp also admits a neighbour exactly a quarter window away, which STUMPY and we do not.
    found = found[:, np.all([np.abs(other[starts] - starts) > np.ceil(m / 4) for other in neighbors], 0)]
    return found.max(0) - found


@njit
def _spin(values, steps):
    sums, factors = vectors.load_patch(values, 0), vectors.patch_columns(values, 0)
    for _ in range(steps):
        sums = vectors.fma(sums, factors, factors)
    vectors.store(values, 0, sums)


def peak():
    """The pairs a second of two cores that did nothing but a pair's two multiply-adds."""
    values = np.full(vectors.SPAN, 0.5, np.float32)
    return vectors.SPAN * 2 * 10**7 / timed(lambda: _spin(values, 2 * 10**7), 5)[0]


def warm_up():
    dm.matrix_profile(inputs.long_fridge(5000), 200, approximate=True)
    dm.matrix_profile(np.arange(20_000) + np.random.default_rng(0).normal(0, 0.1, 20_000), 300)


def exact():
    warm_up()
    table = Table("Input", "m", "daskmds", "pyscamp", "Ratio", "FMA peak", "Our error", "Its error")
    ratios, most = [], peak()
    for name, series, m in inputs.cases(N):
        ours, profile = timed(lambda series=series, m=m: dm.matrix_profile(series, m))
        theirs, neighbor = timed(lambda series=series, m=m: scamp(series, m))
        errors = (f"{error:.0e}" for error in shortfalls(series, m, profile["neighbor"].values, neighbor).max(1))
        share = f"{pairs(N, m) / ours / most:.0%}" if pairs(N, m) / ours < most * 0.67 else "skips pairs"
        table.row(name, f"{m:,}", f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}", share, *errors)
        ratios.append(theirs / ours)
    mean = np.exp(np.log(ratios).mean())
    table.publish("performance.md", "exact", f"Geometric mean: **{mean:.1f}**.", machine("pyscamp"))


def peers():
    warm_up()
    stumpy.stump(inputs.long_fridge(500), 20)
    table = Table("Input", "m", "daskmds", "with AVX2 only", "two worker processes", "pyscamp", "quickmp", "STUMPY")
    chosen = [
        case
        for case in inputs.cases(N)
        if case[2] in (40, 178) or case[::2] == ("random walk", 300) or "fridge" in case[0]
    ]
    from distributed import Client

    for name, series, m in chosen:
        series, short = np.array(series), np.array(series[:PEER_N])
        rates = [pairs(N, m) / timed(lambda series=series, m=m: dm.matrix_profile(series, m))[0], _narrow(series, m)]
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
            dm.matrix_profile(series[:120_000], m)
            rates.append(pairs(N, m) / timed(lambda series=series, m=m: dm.matrix_profile(series, m))[0])
        for call in scamp, _quick, stumpy.stump:
            rates.append(pairs(PEER_N, m) / timed(lambda call=call, short=short, m=m: call(short, m))[0])
        table.row(name, f"{m:,}", *(f"{rate / 1e9:.2f}" for rate in rates))
    note = f"In 10⁹ pairs a second; the peers on the first {PEER_N:,} samples. quickmp gives no neighbours."
    table.publish("performance.md", "peers", note, machine("pyscamp", "quickmp", "stumpy"))


def _quick(series, m):
    quickmp.initialize()
    quickmp.selfjoin(series, m)
    quickmp.finalize()


def _narrow(series, m):
    script = """
import sys, time, numpy as np, daskmds as dm
series, m = np.load(sys.argv[1]), int(sys.argv[2])
dm.matrix_profile(series[:120_000], m)
began = time.perf_counter()
dm.matrix_profile(series, m)
print(time.perf_counter() - began)
"""
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, series)
        printed = process("-c", script, file.name, m, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma")[2]
    return pairs(N, m) / float(printed)


def long():
    warm_up()
    table = Table(
        "Input", "Exact", "Against pyscamp", "Selection and map", "Approximate", "Its error", "scrump's error"
    )
    rng = np.random.default_rng(0)
    stumpy.scrump(rng.normal(size=2000), 20, percentage=0.1).update()
    rate = pairs(200_000, WINDOW) / timed(lambda: scamp(rng.normal(size=200_000).cumsum(), WINDOW))[0]
    for name, series in ("simulated fridge", inputs.long_fridge(LONG)), ("random walk", rng.normal(size=LONG).cumsum()):
        seconds, profile = timed(lambda series=series: dm.matrix_profile(series, WINDOW))
        selecting = timed(lambda profile=profile: dm.embed(dm.select_salient(profile)))[0]
        quick, rough = timed(lambda series=series: dm.matrix_profile(series, WINDOW, approximate=True))
        scrump, began = stumpy.scrump(series, WINDOW, percentage=1e-4), time.perf_counter()
        while time.perf_counter() - began < quick:
            scrump.update()
        best = profile["distance"].values[: len(scrump.P_)]
        errors = (f"{np.median(found[: len(best)] / best) - 1:.1%}" for found in (rough["distance"].values, scrump.P_))
        ratio, faster = pairs(LONG, WINDOW) / seconds / rate, f"{quick:.2f} s, {seconds / quick:.0f} times as fast"
        table.row(name, f"{seconds:.1f} s", f"{ratio:.1f}", f"{selecting:.1f} s", faster, *errors)
    notes = ["pyscamp's rate is taken on 200,000 samples. Errors are the median excess of a distance, at equal time."]
    longer = dm.matrix_profile(inputs.long_fridge(10 * LONG), WINDOW, approximate=True)
    seconds = timed(lambda: dm.embed(dm.select_salient(longer)))[0]
    notes.append(f"Selection and map of a fridge ten times as long, from its approximate profile: {seconds:.1f} s.")
    if DATA.is_dir():

        def both(series, m):
            return [dm.salient_map(series, m, approximate=rough) for rough in (False, True)]

        scores = np.mean([selection.planted(seed, both) for seed in (0, 5)], (0, 1))
        notes.append(
            "On the planted sets, mean F is {:.3f} from the exact profile and {:.3f} from the approximate.".format(
                *scores
            )
        )
    table.publish("performance.md", "long", *notes)


def small():
    table, series = Table("Job", "Time", "Beside"), inputs.long_fridge(2000)
    job = "import daskmds.simulate; daskmds.salient_map(daskmds.simulate.fridge_year(4)[:5000], 120)"
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (process("-c", job, NUMBA_CACHE_DIR=cache)[0] for _ in range(4))
    with tempfile.TemporaryDirectory() as cache:
        demo = process("-m", "daskmds", "demo", "--out", f"{cache}/demo", NUMBA_CACHE_DIR=cache)[0]
    imports = min(process("-c", "import xarray, dask.array, numba, zarr")[0] for _ in range(3))
    table.row(
        "a process that maps 5,000 samples",
        f"{min(later):.2f} s",
        f"importing xarray, dask.array, numba, zarr: {imports:.2f} s",
    )
    table.row("the same, the first time ever", f"{first:.1f} s", "")
    table.row("`daskmds demo`, the first time ever", f"{demo:.1f} s", "")
    table.row("`daskmds --help`", f"{min(process('-m', 'daskmds', '--help')[0] for _ in range(3)):.2f} s", "")
    ours, theirs = (timed(lambda call=call: call(series, 50), 30)[0] for call in (dm.matrix_profile, stumpy.stump))
    table.row("a profile of 2,000 samples", f"{ours * 1000:.1f} ms", f"STUMPY: {theirs * 1000:.1f} ms")
    table.publish("performance.md", "small")


SECTIONS = exact, peers, long, small
