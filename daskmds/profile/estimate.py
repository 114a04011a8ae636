"""What a profile would take, from its plan and a few small tiles timed on this machine."""

import time
from itertools import pairwise
from typing import Any

import numpy as np

from daskmds import tasks
from daskmds.durations import Length
from daskmds.history.series import Series
from daskmds.profile.job import Job, prepare
from daskmds.profile.kernel import Block, compute_tile
from daskmds.profile.windows import OK

# Bytes, measured by benchmarks/scale.py.
_LIBRARIES, _PER_SAMPLE, _PER_TILE_SAMPLE = 300_000_000, 92, 260


def _rate(job: Job) -> float:
    """Pairs a second on one thread, lead-ins included."""
    m, keys, samples = job.rules.window, job.search.keys.copy(), job.windows.samples
    valid = np.flatnonzero(job.windows.status == OK)
    length = min(max(2**15, m), len(keys) // 4 + 1)
    firsts = np.unique(valid[np.linspace(0, len(valid) - 1, 4).astype(int)] // length * length).tolist()
    blocks = [Block(at, samples[at : at + length + m - 1], keys[at : at + length]) for at in firsts]
    for block in blocks:  # the thresholds that a real tile starts from
        block.keys[:] = compute_tile(block, block, *job.rules)[0]
    began, pairs = time.perf_counter(), 0
    for rows, columns in list(pairwise(blocks)) or [(blocks[0], blocks[0])]:
        compute_tile(rows, columns, *job.rules)
        pairs += len(rows.keys) * len(columns.keys) + (len(rows.keys) + len(columns.keys)) * m
    return pairs / (time.perf_counter() - began)


def estimate(
    series: Series,
    window: Length | None = None,
    exclusion: Length | None = None,
    noise_floor: float = 0,
    revise: bool = False,
    allow_gaps: bool = False,
) -> dict[str, Any]:
    job = prepare(series, window, exclusion, noise_floor, revise, allow_gaps)
    todo, sizes, m = job.search.todo, np.diff(job.search.edges), job.rules.window
    pairs, threads = job.search.pairs()[todo].sum(), tasks.thread_count()
    work = pairs + m * np.add.outer(sizes, sizes)[todo].sum()
    return {
        "samples": series.array.size,
        "window": m,
        "tiles": int(todo.sum()),
        "pairs": float(pairs),
        "driver_bytes": _LIBRARIES + _PER_SAMPLE * series.array.size,
        "thread_bytes": _PER_TILE_SAMPLE * int(sizes.max() + m),
        "threads": threads,
        "seconds": float(work / _rate(job) / min(threads, todo.sum())) if todo.any() else 0.0,
    }
