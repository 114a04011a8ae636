"""What a profile would take, from its plan and a few small tiles timed here, or on a GPU."""

import time
from typing import Any

import numpy as np

from daskmds import tasks
from daskmds.durations import Length
from daskmds.history.series import Series
from daskmds.profile import devices, pilot
from daskmds.profile.job import Job, choose_method, prepare
from daskmds.profile.kernel import Rules, TileFunction
from daskmds.profile.replay import Block

# Bytes, measured by benchmarks/scale.py.
_LIBRARIES, _PER_SAMPLE, _PER_TILE_SAMPLE = 300_000_000, 110, 240
_SECONDS_PER_SAMPLE = 3e-7  # before the first tile and after the last
_PIECES, _PIECE_COST = 6, 1e9  # in pairs swept


def _rate(compute: TileFunction, rules: Rules, pieces: list[tuple[Block, Block]]) -> float:
    """Pairs a second, of one thread or GPU."""
    seconds = pairs = 0.0
    for piece in pieces:
        # A real tile starts from the thresholds of the diagonal's tiles.
        rows, columns = (block._replace(keys=compute(block, block, rules)[0]) for block in piece)
        began = time.perf_counter()
        compute(rows, columns, rules)
        seconds += time.perf_counter() - began
        pairs += (columns.starts.stop - np.array(rows.starts)).clip(1, len(columns.keys)).sum()
    return pairs / seconds


def _seconds(job: Job, method: pilot.Method) -> float:
    """Of the tiles."""
    rules, samples, search = job.scaled.rules, job.scaled.samples, job.search
    if job.device == devices.CUDA:  # a whole tile, where there is a GPU
        whole = pilot.pieces(samples, rules.window, search, 1, len(samples), len(samples))
        rate, processors = tasks.gather([tasks.task(_rate, method.tile, rules, whole)])[0], tasks.process_count()
    else:
        length = int(np.sqrt(_PIECE_COST / method.cost))
        pieces = pilot.pieces(samples, rules.window, search, _PIECES, length, length)
        rate, processors = _rate(method.tile, rules, pieces), tasks.thread_count()
    return search.left() / rate / min(processors, search.todo.sum())


def estimate(
    series: Series,
    window: Length | None = None,
    exclusion: Length | None = None,
    noise_floor: float = 0,
    revise: bool = False,
    allow_gaps: bool = False,
    device: str = "cpu",
) -> dict[str, Any]:
    job = prepare(series, window, exclusion, noise_floor, revise, allow_gaps, device)
    method = choose_method(job)
    todo, sizes, m = job.search.todo, np.diff(job.search.edges), job.rules.window
    pairs, threads, seconds = job.search.left(), tasks.thread_count(), 0.0
    if todo.any():
        seconds = _seconds(job, method) + _SECONDS_PER_SAMPLE * series.array.size
    return {
        "samples": series.array.size,
        "window": m,
        "tiles": int(todo.sum()),
        "pairs": float(pairs),
        "driver_bytes": _LIBRARIES + _PER_SAMPLE * series.array.size,
        "thread_bytes": _PER_TILE_SAMPLE * int(sizes.max() + m),
        "threads": threads,
        "gpus": tasks.process_count() if device == devices.CUDA else 0,
        "seconds": float(seconds),
    }
