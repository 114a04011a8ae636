"""A year at 1 Hz: the whole job measured, and simulated on many cores."""

import heapq
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from pathlib import Path

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.csv
from common import Table, command, machine, process, timed

import daskmds as dm
from daskmds.profile.options import prepare

WINDOW, DAY = 28_800, 86_400


def write_year(folder):
    for day, values in enumerate(inputs.year().reshape(-1, DAY)):
        times = np.datetime64("2025-01-01", "s") + day * DAY + np.arange(DAY)
        pyarrow.csv.write_csv(pa.table({"time": times, "power": values}), f"{folder}/{day:03}.csv")


def reading(folder):
    import daskmds.history.read_series  # noqa: F401

    print(timed(lambda: dm.read_series(folder).size)[0])


def parsing(folder):
    def parse(path):
        return pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=False))

    print(timed(lambda: list(ThreadPoolExecutor(2).map(parse, Path(folder).glob("*.csv"))))[0])


def whole_job(folder):
    """Run `daskmds map` on the files, and print when its stages began and ended."""
    import psutil

    from daskmds.cli import main
    from daskmds.profile import dataset, job

    born, stages = psutil.Process().create_time(), {}

    def watch(module, name):
        def call(*args, **options):
            began, result = time.time() - born, plain(*args, **options)
            stages[name] = began, time.time() - born
            return result

        plain = getattr(module, name)
        setattr(module, name, call)

    for module, name in (dataset, "prepare"), (job, "choose_method"), (job, "run_tiles"), (dataset, "publish"):
        watch(module, name)
    words = f"map {folder}/*.csv --window {WINDOW} --store {folder}/s.zarr"
    with redirect_stdout(sys.stderr), suppress(SystemExit):
        main(words.split())
    print(json.dumps(stages))


def some_tiles(folder):
    """Time a few tiles of the size that a cluster would get, from their seeds alone."""
    import tracemalloc

    from daskmds import tasks
    from daskmds.history.source import as_series
    from daskmds.profile import job, pilot

    tasks.thread_count = lambda: 64
    work = prepare(as_series(None, dm.read_series(f"{folder}/*.csv"), False, False), WINDOW)
    compute, search = job.choose_method(work).tile, work.search
    facts = {"blocks": len(search.todo), "block": int(search.edges[1]), "seconds": [], "gains": []}
    search.todo = np.triu(search.todo, 1)
    for tile in pilot.pieces(work.scaled.samples, WINDOW, search, 8, facts["block"], facts["block"]):
        seconds, found = timed(lambda tile=tile: compute(*tile, work.rules))
        facts["seconds"].append(seconds)
        facts["gains"].append(sum(int((keys < block.keys).sum()) for keys, block in zip(found, tile, strict=True)))
    tracemalloc.start()
    compute(*tile, work.rules)
    print(json.dumps(facts | {"memory": tracemalloc.get_traced_memory()[1]}))


def dispatch_cost(block, gains):
    """Seconds for each tile sent through a real scheduler and back, with a kernel that returns at once."""
    from distributed import Client

    from daskmds.profile import plan, tiles

    def stub(rows, columns, rules):
        return [side.keys - (np.arange(len(side.keys)) < gains / 2) for side in (rows, columns)]

    search = plan.Search(np.full(10 * block, 2**62), np.arange(11) * block, np.triu(np.ones((10, 10), bool)))
    values = np.random.default_rng(0).normal(size=10 * block + WINDOW - 1)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        return (
            timed(lambda: tiles.run_tiles(values, tiles.Rules(WINDOW, 0, 0.0), search, stub, lambda i, j: None))[0] / 55
        )


def simulated(cores, facts, cost, serial):
    """Seconds for the job, and their share that a perfect split of the tiles would take."""
    rng, blocks = np.random.default_rng(0), facts["blocks"]
    waves = rng.choice(facts["seconds"], blocks) / 2, rng.choice(facts["seconds"], blocks * (blocks - 1) // 2)
    clock = serial
    for wave in waves:
        free, sent = [clock] * cores, clock
        for seconds in wave:
            sent += cost
            heapq.heappush(free, max(heapq.heappop(free), sent) + seconds)
        clock = max(free)
    return clock, sum(map(np.sum, waves)) / cores / clock


def year():
    from speed_profile import pairs, scamp_rate, warm_up

    warm_up()
    table, rate = Table("Measured", ""), scamp_rate()
    with tempfile.TemporaryDirectory() as folder:
        write_year(folder)
        os.sync()
        runs = {
            step: min((float((run := process(__file__, step, folder))[2]), run[1]) for _ in range(2))
            for step in ("reading", "parsing")
        }
        seconds, memory, printed = process(__file__, "whole_job", folder)
        page, page_memory, _ = command("report", f"{folder}/s.zarr", "--out", f"{folder}/page.html")
        seconds, memory = seconds + page, max(memory, page_memory)
        stages, facts = json.loads(printed), json.loads(process(__file__, "some_tiles", folder)[2])
    cost = dispatch_cost(facts["block"], np.mean(facts["gains"]))
    (first_tile, last_tile), profile = stages["run_tiles"], stages["publish"][1] - stages["prepare"][0]
    table.row("`daskmds map` and `report`, from 365 CSV files to the page", f"{seconds:.0f} s, {memory:.1f} GB")
    ratio = pairs(365 * DAY, WINDOW) / profile / rate
    table.row("Of that, the stored profile", f"{profile:.0f} s, {ratio:,.0f} times pyscamp's rate")
    table.row("Start-up, reading and window statistics", f"{stages['choose_method'][0]:.0f} s")
    table.row("Seeds and pilot", f"{np.ptp(stages['choose_method']):.0f} s")
    table.row("Tiles, with their checkpoints", f"{last_tile - first_tile:.0f} s")
    table.row("Distances, and storing the profile", f"{stages['publish'][1] - last_tile:.0f} s")
    table.row("Selection, map and page", f"{seconds - stages['publish'][1]:.0f} s")
    table.row("Reading alone", "{:.1f} s, {:.1f} GB".format(*runs["reading"]))
    table.row("Arrow's parser alone", f"{runs['parsing'][0]:.1f} s")
    tiles = facts["blocks"] * (facts["blocks"] + 1) // 2
    table.row(f"A cluster's tile, of {tiles}", f"{np.mean(facts['seconds']):.1f} s, {facts['memory'] / 1e6:.0f} MB")
    table.row("Moving it through the scheduler", f"{cost * 1000:.0f} ms")
    for cores in 64, 1000:
        total, efficiency = simulated(cores, facts, cost, first_tile + stages["publish"][1] - last_tile)
        table.row(f"The profile, **simulated** on {cores:,} cores", f"{total:.0f} s, {efficiency:.0%} efficient")
    table.publish("performance.md", "year", machine("pyscamp"))


SECTIONS = (year,)

if __name__ == "__main__":
    {step.__name__: step for step in (reading, parsing, whole_job, some_tiles)}[sys.argv[1]](sys.argv[2])
