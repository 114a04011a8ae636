"""What a job would take, from its plan and a few small tiles timed here, or on a GPU."""

import time
from typing import Any

import numpy as np

from daskmds import tasks
from daskmds.durations import Length
from daskmds.history.series import Series
from daskmds.profile import devices, pilot
from daskmds.profile.approximate import coarsened
from daskmds.profile.job import choose_method, plain_method
from daskmds.profile.kernel import TileFunction
from daskmds.profile.options import prepare
from daskmds.profile.plan import Search
from daskmds.profile.replay import Block
from daskmds.profile.rules import Rules
from daskmds.profile.windows import Floats

# Bytes, measured by benchmarks/scale.py.
_LIBRARIES, _PER_SAMPLE, _PER_TILE_SAMPLE = 300_000_000, 110, 340
# Seconds, by the same benchmark: starting up, and for each sample, all but the tiles of a profile; and its map.
_START_UP, _PROFILE_PER_SAMPLE, _MAP_PER_SAMPLE = 2.0, 6e-7, 7e-7
_PIECES, _PIECE_COST = 6, 1e9  # in pairs swept


def _rate(compute: TileFunction, rules: Rules, pieces: list[tuple[Block, Block]]) -> float:
    """Pairs a second, of one thread or GPU."""
    seconds = pairs = 0.0
    for piece in pieces:
        # A real tile starts from the thresholds of the diagonal's tiles.
        rows, columns = (block._replace(keys=compute(block, block, rules)[1]) for block in piece)
        began = time.perf_counter()
        compute(rows, columns, rules)
        seconds += time.perf_counter() - began
        pairs += (columns.starts.stop - np.array(rows.starts)).clip(1, len(columns.keys)).sum()
    return pairs / seconds


def _seconds(samples: Floats, rules: Rules, search: Search, method: pilot.Method) -> float:
    """Of the tiles."""
    if not search.todo.any():
        return 0.0
    if method == pilot.ON_GPU:  # a whole tile, where there is a GPU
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
    approximate: bool = False,
    *,
    normalize: bool | str = True,
    against: Any = None,
    past_only: bool = False,
    with_map: bool = False,
) -> dict[str, Any]:
    comparing: dict[str, Any] = {"normalize": normalize, "against": against, "past_only": past_only}
    job = prepare(series, window, exclusion, noise_floor, revise, allow_gaps, device, **comparing)
    samples, rules, search, size = job.scaled.samples, job.scaled.rules, job.search, series.array.size
    if approximate and search.todo.any():
        method = plain_method(job)
        _, samples, rules, search, _ = coarsened(job.scaled, method=method)
    else:
        method = choose_method(job)
    seconds = (
        _START_UP + _seconds(samples, rules, search, method) + (_PROFILE_PER_SAMPLE + with_map * _MAP_PER_SAMPLE) * size
    )
    return {
        "samples": size,
        "window": job.rules.window,
        "tiles": int(search.todo.sum()),
        "pairs": search.left(),
        "driver_bytes": _LIBRARIES + _PER_SAMPLE * size,
        "thread_bytes": _PER_TILE_SAMPLE * int(np.diff(search.edges).max() + rules.window),
        "threads": tasks.thread_count(),
        "gpus": tasks.process_count() if device == devices.CUDA else 0,
        "seconds": float(seconds),
    }
