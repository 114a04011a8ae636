"""A year at 1 Hz: its first minute measured, and the whole job on many cores simulated."""

import heapq
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from common import Table, process, timed

import daskmds as dm
from daskmds import simulate

WINDOW, DAY = 28_800, 86_400


def write_year(folder):
    power, rng = simulate.fridge_year().values, np.random.default_rng(0)
    for day in range(365):
        times = np.datetime64("2025-01-01", "s") + day * DAY + np.arange(DAY)
        values = (power[day * 1440 : (day + 1) * 1440].repeat(60) + rng.normal(0, 0.5, DAY)).round(1)
        pyarrow.csv.write_csv(pa.table({"time": times, "power": values}), f"{folder}/{day:03}.csv")


def reading(folder):
    import daskmds.history.read_series  # noqa: F401

    print(timed(lambda: dm.read_series(folder).size)[0])


def parsing(folder):
    def parse(path):
        return pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=False))

    print(timed(lambda: list(ThreadPoolExecutor(2).map(parse, Path(folder).glob("*.csv"))))[0])


def first_tiles(folder):
    """Run the real job, but on a sample of its tiles, and print when they began and what they took."""
    import psutil

    from daskmds.profile import plan, tiles
    from daskmds.store.checkpoints import Checkpoints

    facts, tile, listed, save = (
        {"seconds": [], "gains": [], "saves": []},
        tiles._tile,
        plan.Search.tiles,
        Checkpoints.save,
    )

    def some(search, offsets):
        found = list(listed(search, offsets))
        if search.edges[-1] < 10**7:  # the coarse search
            return found
        facts.setdefault("first", time.time() - psutil.Process().create_time())
        facts["blocks"], facts["block"] = len(search.todo), int(search.edges[1])
        return found[:: len(found) // (2 if offsets.start == 0 else 14) + 1]

    def measured(*args):
        seconds, gains = timed(lambda: tile(*args))
        if "first" in facts and len(gains) == 2:
            facts["seconds"].append(seconds)
            facts["gains"].append(sum(len(windows) for windows, _ in gains))
        facts["last"] = time.time()
        return gains

    plan.Search.tiles, tiles._tile = some, measured
    Checkpoints.save = lambda self: facts["saves"].append(timed(lambda: save(self))[0])
    dm.matrix_profile(dm.read_series(f"{folder}/*.csv"), WINDOW, f"{folder}/s.zarr")
    print(json.dumps(facts | {"end": time.time() - facts["last"]}))


def tile_memory(block):
    import tracemalloc

    from daskmds.profile.kernel import Block, compute_tile

    samples = np.random.default_rng(0).normal(size=block + WINDOW - 1)
    tracemalloc.start()
    compute_tile(*(Block(first, samples.copy(), np.zeros(block, np.int64)) for first in (0, 2 * block)), WINDOW, 0, 0.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def dispatch_cost(block, gains):
    """Seconds for each tile sent through a real scheduler and back, with a kernel that returns at once."""
    from distributed import Client

    from daskmds.profile import plan, tiles

    def stub():
        from daskmds.profile import tiles

        def compute(rows, columns, *_):
            return [side.keys - (np.arange(len(side.keys)) < gains / 2) for side in (rows, columns)]

        tiles.compute_tile = compute

    search = plan.Search(np.full(20 * block, 2**62), np.arange(21) * block, np.triu(np.ones((20, 20), bool)))
    values = np.random.default_rng(0).normal(size=20 * block + WINDOW - 1)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        client.run(stub)
        return timed(lambda: tiles.run_tiles(values, tiles.Rules(WINDOW, 0, 0.0), search, lambda i, j: None))[0] / 210


def simulated(cores, facts, cost):
    """Seconds for the job, and their share that a perfect split of the tiles would take."""
    rng, blocks = np.random.default_rng(0), facts["blocks"]
    waves = rng.choice(facts["seconds"], blocks) / 2, rng.choice(facts["seconds"], blocks * (blocks - 1) // 2)
    clock = facts["first"]
    for wave in waves:
        free, sent = [clock] * cores, clock
        for seconds in wave:
            sent += cost
            heapq.heappush(free, max(heapq.heappop(free), sent) + seconds)
        clock = max(free)
    clock += facts["end"] + max(facts["saves"]) * max(16, clock / 90)
    return clock, sum(map(np.sum, waves)) / cores / clock


def year():
    table = Table("Measured", "")
    with tempfile.TemporaryDirectory() as folder:
        write_year(folder)
        os.sync()
        runs = {
            step: min((float((run := process(__file__, step, folder))[2]), run[1]) for _ in range(3))
            for step in ("reading", "parsing")
        }
        _, memory, printed = process(__file__, "first_tiles", folder)
    facts = json.loads(printed)
    cost = dispatch_cost(facts["block"], np.mean(facts["gains"]))
    table.row("365 CSV files to the grid", "{:.1f} s, {:.1f} GB".format(*runs["reading"]))
    table.row("Arrow's parser alone", f"{runs['parsing'][0]:.1f} s")
    table.row("From the start to the first tile", f"{facts['first']:.0f} s")
    table.row("From the last tile to the stored result", f"{facts['end']:.0f} s")
    table.row("Driver's peak memory, with two threads' tiles", f"{memory:.1f} GB")
    table.row("A thread's memory", f"{tile_memory(facts['block']) / 1e6:.0f} MB")
    table.row(
        "A tile, of {:,}".format(facts["blocks"] * (facts["blocks"] + 1) // 2), f"{np.mean(facts['seconds']):.1f} s"
    )
    sent = 2 * 8 * (2 * facts["block"] + WINDOW) + 12 * np.mean(facts["gains"])
    table.row("Moving it through the scheduler", f"{sent / 1e6:.0f} MB, {cost * 1000:.0f} ms")
    table.row("A checkpoint", f"{max(facts['saves']):.1f} s")
    for cores in 64, 1000:
        seconds, efficiency = simulated(cores, facts, cost)
        table.row(f"**Simulated** on {cores:,} cores", f"{seconds / 60:.1f} min, {efficiency:.0%} efficient")
    table.publish("performance.md", "year")


SECTIONS = (year,)

if __name__ == "__main__":
    {"reading": reading, "parsing": parsing, "first_tiles": first_tiles}[sys.argv[1]](sys.argv[2])
