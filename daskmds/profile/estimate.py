"""What a profile would take, from its plan and a few small tiles timed on this machine."""

import time
from typing import Any

import numpy as np

from daskmds import tasks
from daskmds.durations import Length
from daskmds.history.series import Series
from daskmds.profile import pilot
from daskmds.profile.job import Job, choose_method, prepare

# Bytes, measured by benchmarks/scale.py.
_LIBRARIES, _PER_SAMPLE, _PER_TILE_SAMPLE = 300_000_000, 110, 240
_SECONDS_PER_SAMPLE = 3e-7  # before the first tile and after the last
_PIECES, _PIECE_COST = 6, 1e9  # in pairs swept


def _rate(job: Job, method: pilot.Method) -> float:
    """Pairs a second on one thread."""
    rules, length = job.scaled.rules, int(np.sqrt(_PIECE_COST / method.cost))
    seconds = pairs = 0.0
    for piece in pilot.pieces(job.scaled.windows.samples, rules.window, job.search, _PIECES, length, length):
        # A real tile starts from the thresholds of the diagonal's tiles.
        rows, columns = (block._replace(keys=method.tile(block, block, rules)[0]) for block in piece)
        began = time.perf_counter()
        method.tile(rows, columns, rules)
        seconds += time.perf_counter() - began
        pairs += (columns.starts.stop - np.array(rows.starts)).clip(1, len(columns.keys)).sum()
    return pairs / seconds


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
        seconds = pairs / _rate(job, method) / min(threads, todo.sum()) + _SECONDS_PER_SAMPLE * series.array.size
    return {
        "samples": series.array.size,
        "window": m,
        "tiles": int(todo.sum()),
        "pairs": float(pairs),
        "driver_bytes": _LIBRARIES + _PER_SAMPLE * series.array.size,
        "thread_bytes": _PER_TILE_SAMPLE * int(sizes.max() + m),
        "threads": threads,
        "seconds": float(seconds),
    }
