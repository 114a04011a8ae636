"""The profile beside its peers, on two threads each."""

import tempfile
import time
from functools import partial

import dask
import inputs
import numpy as np
import pyscamp
import quickmp
import selection
import stumpy
from common import DATA, Table, machine, process, timed
from distributed import Client

import daskmds as dm
from daskmds.profile.rules import SHAPE
from daskmds.salient import window_length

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


def scamp_rate():
    """Pairs a second. It hardly depends on the input."""
    series = np.random.default_rng(0).normal(size=200_000).cumsum()
    return pairs(len(series), WINDOW) / timed(lambda: scamp(series, WINDOW))[0]


def warm_up():
    dm.matrix_profile(np.random.default_rng(0).normal(size=200_000).cumsum(), 1000)
    dm.matrix_profile(inputs.long_fridge(5000), 4)
    dm.matrix_profile(np.arange(20_000) + np.random.default_rng(0).normal(0, 0.1, 20_000), 300)


def exact():
    warm_up()
    table = Table("Input", "m", "daskmds", "pyscamp", "Ratio", "Our error", "Its error")
    ratios = {}
    for name, series, m in inputs.cases(N):
        runs = [timed(lambda series=series, m=m: dm.matrix_profile(series, m)) for _ in range(3)]
        ours, profile = np.mean([seconds for seconds, _ in runs]), runs[0][1]
        theirs, neighbor = timed(lambda series=series, m=m: scamp(series, m))
        errors = (f"{error:.0e}" for error in shortfalls(series, m, profile["neighbor"].values, neighbor).max(1))
        table.row(name, f"{m:,}", f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}", *errors)
        ratios[name, m] = theirs / ours
    mean = np.exp(np.mean([np.log(ratio) for (name, _), ratio in ratios.items() if "dishwasher" not in name]))
    note = f"Geometric mean, without the mostly flat dishwasher: **{mean:.1f}**. Our times are means of three runs."
    table.publish("performance.md", "exact", note, machine("pyscamp"))


def corners():
    warm_up()
    table, rate = Table("Input", "m", "daskmds", "Against pyscamp"), scamp_rate()
    for name, series, m in inputs.corners(N):
        seconds = timed(lambda series=series, m=m: dm.matrix_profile(series, m))[0]
        table.row(name, m, f"{seconds:.2f} s", f"{pairs(N, m) / seconds / rate:.1f}")
    table.publish("performance.md", "corners", "pyscamp's rate is taken on a random walk of 200,000 samples.")


def peers():
    warm_up()
    stumpy.stump(inputs.long_fridge(500), 20)
    table = Table("Input", "m", "daskmds", "with AVX2 only", "pyscamp", "quickmp", "STUMPY")
    chosen = [
        case
        for case in inputs.cases(N)
        if case[2] in (40, 178) or case[::2] == ("random walk", 300) or "fridge" in case[0]
    ]
    for name, series, m in chosen:
        series, short = np.array(series), np.array(series[:PEER_N])
        rates = [pairs(N, m) / timed(lambda series=series, m=m: dm.matrix_profile(series, m))[0], _narrow(series, m)]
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
dm.matrix_profile(series[:160_000], m)
began = time.perf_counter()
dm.matrix_profile(series, m)
print(time.perf_counter() - began)
"""
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, series)
        printed = process("-c", script, file.name, m, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma")[2]
    return pairs(N, m) / float(printed)


def _threads_and_workers(series):
    def on(scheduler, call):
        with dask.config.set(scheduler=scheduler):
            return timed(call)[0]

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        on(client, warm_up)
        runs = [[on(each, lambda: dm.matrix_profile(series, WINDOW)) for each in ("threads", client)] for _ in range(7)]
    return np.median(runs, axis=0)


def long():
    warm_up()
    table = Table(
        "Input",
        "Exact",
        "Against pyscamp",
        "On two worker processes",
        "Selection and map",
        "Approximate",
        "Its error",
        "scrump's error",
    )
    rng = np.random.default_rng(0)
    stumpy.scrump(rng.normal(size=2000), 20, percentage=0.1).update()
    rate = scamp_rate()
    for name, series in ("simulated fridge", inputs.long_fridge(LONG)), ("random walk", rng.normal(size=LONG).cumsum()):
        profile, (seconds, on_workers) = dm.matrix_profile(series, WINDOW), _threads_and_workers(series)
        selecting = timed(lambda profile=profile: dm.embed(dm.select_salient(profile)))[0]
        quick, rough = timed(lambda series=series: dm.matrix_profile(series, WINDOW, approximate=True))
        scrump, began = stumpy.scrump(series, WINDOW, percentage=1e-4), time.perf_counter()
        while time.perf_counter() - began < quick:
            scrump.update()
        best = profile["distance"].values[: len(scrump.P_)]
        errors = (f"{np.median(found[: len(best)] / best) - 1:.1%}" for found in (rough["distance"].values, scrump.P_))
        ratio, faster = pairs(LONG, WINDOW) / seconds / rate, f"{quick:.2f} s, {seconds / quick:.0f} times as fast"
        table.row(
            name,
            f"{seconds:.1f} s",
            f"{ratio:.0f}",
            f"{on_workers:.1f} s, {seconds / on_workers:.0%} of that rate",
            f"{selecting:.1f} s",
            faster,
            *errors,
        )
    notes = ["Medians of seven runs, on threads and workers in turn."]
    notes.append(f"pyscamp's rate, {rate / 1e9:.2f} × 10⁹ pairs a second, is taken on 200,000 samples.")
    notes.append("Errors are the median excess of a distance, at equal time.")
    longer = dm.matrix_profile(inputs.long_fridge(10 * LONG), WINDOW, approximate=True)
    seconds = timed(lambda: dm.embed(dm.select_salient(longer)))[0]
    notes.append(f"Selection and map of a fridge ten times as long, from its approximate profile: {seconds:.1f} s.")
    if DATA.is_dir():
        real = inputs.real_fridge("1s")
        seconds = timed(lambda: dm.matrix_profile(real, 21_600))[0]
        ratio = pairs(len(real), 21_600) / seconds / rate
        notes.append(f"The real fridge on a 1 s grid, {len(real) / 1e6:.1f} million samples with m = 21,600:")
        notes.append(f"{seconds:.1f} s, {ratio:.0f} times pyscamp's rate.")

        def both(series, m):
            return [dm.salient_map(series, m, approximate=rough) for rough in (False, True)]

        scores = np.mean([selection.planted(seed, both) for seed in (0, 5)], (0, 1))
        notes.append(
            "On the planted sets, mean F is {:.3f} from the exact profile and {:.3f} from the approximate.".format(
                *scores
            )
        )
    table.publish("performance.md", "long", *notes, machine("pyscamp"))


def comparing():
    warm_up()
    for m in 4, 1000:
        dm.matrix_profile(np.random.default_rng(0).normal(size=200_000).cumsum(), m, normalize="mean")
    stumpy.aamp(inputs.long_fridge(500), 20)
    table = Table("Input", "m", "Shape alone", '`"mean"`', "`False`", "`past_only`", "`against`", "STUMPY's `aamp`")
    names = ("random walk", 40), ("random walk", 1325), ("white noise", 256), ("ECG", 178), ("fridge at 5 s", 1325)
    chosen = [case for case in inputs.cases(N) if case[::2] in names or "dishwasher" in case[0]]
    if DATA.is_dir():
        house = dm.read_series(DATA / "power/refit_house2", "Aggregate").values[:N]
        chosen += [("REFIT aggregate", house, m) for m in (10, 60)]
    for name, series, m in chosen:
        half, short = N // 2, np.array(series[:PEER_N])
        ours = [
            partial(dm.matrix_profile, series, m, **own)
            for own in ({}, {"normalize": "mean"}, {"normalize": False}, {"past_only": True})
        ]
        ours.append(partial(dm.matrix_profile, series[half:], m, against=series[:half]))
        seconds = np.min([[timed(call)[0] for call in ours] for _ in range(2)], 0)
        rates = [
            *([pairs(N, m)] * 4 + [(half - m) ** 2]) / seconds,
            pairs(PEER_N, m) / timed(partial(stumpy.aamp, short, m))[0],
        ]
        table.row(name, f"{m:,}", *(f"{rate / 1e9:.1f}" for rate in rates))
    note = (
        f"The better of two runs, in turns; STUMPY on the first {PEER_N:,} samples. Flat windows' pairs count in all."
    )
    table.publish("performance.md", "comparing", note, machine("stumpy"))


def search():
    year, table = inputs.year(), Table("Ten matches in a year at 1 Hz", "`search`", "STUMPY's `match`", "Ratio")
    for normalize in True, False:
        dm.search(year[:9999], year[:100], normalize=normalize)
        stumpy.match(year[:100], year[:9999], max_matches=10, normalize=normalize)
    for m, normalize in (600, True), (28_800, True), (28_800, False):
        query = year[10**7 : 10**7 + m]
        ours = timed(partial(dm.search, year, query, normalize=normalize), 2)[0]
        match = partial(stumpy.match, query, year, max_distance=np.inf, max_matches=10, normalize=normalize)
        theirs = timed(match)[0] if m < 1000 else None
        beside = [f"{theirs:.1f} s", f"{theirs / ours:.0f}"] if theirs else ["", ""]
        table.row(f"m = {m:,}, `normalize={normalize}`", f"{ours:.2f} s", *beside)
    chosen, lengths = timed(lambda: window_length.bits_by_length(year, SHAPE, 0))
    note = f"Choosing that year's window takes {chosen:.0f} s, and gives {lengths.peaks()[0]:,} samples."
    table.publish("performance.md", "search", note)


def small():
    table, series = Table("Job", "Time", "Beside"), inputs.long_fridge(2000)
    job = "import daskmds.simulate; daskmds.salient_map(daskmds.simulate.fridge_year(4)[:5000], 120)"
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (process("-c", job, NUMBA_CACHE_DIR=cache)[0] for _ in range(4))
    with tempfile.TemporaryDirectory() as cache:
        demo = process("-m", "daskmds", "demo", "--out", f"{cache}/demo", NUMBA_CACHE_DIR=cache)[0]
    with tempfile.TemporaryDirectory() as cache:
        job = "import daskmds as dm, numpy as np; dm.matrix_profile(np.random.randn(300_000).cumsum(), 1000)"
        bound = process("-c", job, NUMBA_CACHE_DIR=cache)[0]
    imports = min(process("-c", "import xarray, dask.array, numba, zarr")[0] for _ in range(3))
    table.row(
        "a process that maps 5,000 samples",
        f"{min(later):.2f} s",
        f"importing xarray, dask.array, numba, zarr: {imports:.2f} s",
    )
    table.row("the same, the first time ever", f"{first:.1f} s", "")
    table.row("a profile of 300,000 samples by the core bound, the first time ever", f"{bound:.1f} s", "")
    table.row("`daskmds demo`, the first time ever", f"{demo:.1f} s", "")
    table.row("`daskmds --help`", f"{min(process('-m', 'daskmds', '--help')[0] for _ in range(3)):.2f} s", "")
    ours, theirs = (timed(lambda call=call: call(series, 50), 30)[0] for call in (dm.matrix_profile, stumpy.stump))
    table.row("a profile of 2,000 samples", f"{ours * 1000:.1f} ms", f"STUMPY: {theirs * 1000:.1f} ms")
    table.publish("performance.md", "small")


SECTIONS = exact, corners, peers, comparing, search, long, small
