"""Stamps that lie years from the others, as after a typo or a clock's reset."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from daskmds.durations import DAY, stamp
from daskmds.errors import InputError
from daskmds.history.manifest import Entry

LONG_PAUSE = 360 * DAY


@dataclass
class _Stretch:
    first: int
    last: int
    file: str  # that it begins with
    rows: int = 0
    is_held: bool = False  # whether the history has some of it already


def stretches(times: Any) -> list[list[int]]:
    """First time, last time and rows, between long pauses."""
    if times is None or int(times.max()) - int(times.min()) < LONG_PAUSE:
        return [] if times is None else [[int(times.min()), int(times.max()), len(times)]]
    times = np.sort(times)
    edges = [0, *(np.flatnonzero(times[1:] > times[:-1] + LONG_PAUSE) + 1).tolist(), len(times)]
    return [[int(times[start]), int(times[stop - 1]), stop - start] for start, stop in pairwise(edges)]


def find(held: Iterable[Entry], arrivals: Iterable[Entry]) -> tuple[str, InputError] | None:
    """A new file that leaves some stamps further from most rows than a long pause, and than twice what those cover."""
    entries = [(entry, False) for entry in arrivals] + [(entry, True) for entry in held]
    pieces: list[Any] = [(*own, is_held, e.name) for e, is_held in entries for p in e.parts for own in p.stretches]
    found: list[_Stretch] = []
    for first, last, rows, is_held, name in sorted(pieces):
        if not found or first > found[-1].last + LONG_PAUSE:
            found.append(_Stretch(first, last, name))
        found[-1].last, found[-1].rows = max(last, found[-1].last), found[-1].rows + rows
        found[-1].is_held |= is_held
    for main in (main for main in found if 2 * main.rows > sum(other.rows for other in found)):
        for far in found:
            is_far = max(main.first - far.last, far.first - main.last) > 2 * (main.last - main.first)
            if is_far and not (far.is_held and main.is_held):
                new, old = (main, far) if far.is_held else (far, main)
                return new.file, InputError(
                    f"The time stamp {stamp(new.first)} in {new.file} lies far from the others, which run from "
                    f"{stamp(old.first)} to {stamp(old.last)}. Mend it; or set allow_jumps once, and drop any rows "
                    "that are wrong with `daskmds forget`."
                )
    return None
