"""Whether each frame can be tested, and if not, why."""

from typing import Any

import numpy as np

from daskmds.durations import DAY
from daskmds.errors import counted
from daskmds.read.matrices import Indices
from daskmds.store.alarms import EXPECTED_EMPTY, REFERENCE, STILL_FILLING, TESTED, TOO_LITTLE_DATA
from daskmds.stream import cycles
from daskmds.stream.framed import Frames
from daskmds.stream.outcomes import Outcome

_NO_RECORDS = "it has no records. Look at the logger; if it is idle at that time of every cycle, give cycle"
_NO_LINES = "the log is silent in much or all of it, where it usually has many lines. Look at the logger"
_CYCLES = 4  # that are searched for a frame like the last
_UNLIKE = "the reference has no records at this point of the cycle. Give one that has, or set cycle to 1"


def _is_filling(frames: Frames, periods: list[int]) -> bool:
    """Whether more records are due in the last frame."""
    framing, rows = frames.framing, frames.rows
    if not framing.span:
        return bool(framing.rows and rows.sum() % framing.rows)
    *before, last = np.flatnonzero(rows)[-2:]
    times = np.sort(
        np.concatenate([np.asarray(part.times) for own in frames.each([*before, last]) for part in own.slices])
    )
    left = int(framing.starts([frames.keys[-1] + 1])[0] - times[-1])
    logged = frames.log_times[frames.log_times >= times[-1] - 7 * DAY]  # a log's slots end with its last line
    if left > max(np.diff(own).max(initial=0) for own in (times, logged)):
        return True
    # A shop is shut all night: only the count of records tells its first hour from its last.
    like = (last - period * back for period in periods[-1:] for back in range(1, _CYCLES + 1))
    earlier = [rows[k] for k in (*before, *like) if k >= 0 and rows[k]]
    return left > framing.span / 50 and rows[-1] < min(earlier, default=0) / 2


def planned(frames: Frames, first: Indices, is_held: Any, periods: list[int]) -> Indices:
    """Each frame's status before any test."""
    status = np.where(is_held, TESTED, TOO_LITTLE_DATA)
    if _is_filling(frames, periods):
        status[-1] = STILL_FILLING
    status[first[0] : first[-1] + 1] = REFERENCE
    return status


def settled(frames: Frames, first: Indices, periods: list[int], status: Indices) -> Indices:
    """Too little data is expected where a cycle is empty."""
    for period in periods:
        is_usual = cycles.usually_empty(cycles.Cycle.of(frames.framing, frames.keys, period), frames.rows, first)
        status = np.where(is_usual & (status == TOO_LITTLE_DATA), EXPECTED_EMPTY, status)
    return status


def why_untested(outcome: Outcome, is_held: bool, block: int | str | None) -> str:
    if not is_held:
        return _NO_LINES if outcome.rows else _NO_RECORDS
    if np.isnan(outcome.block):
        return _UNLIKE
    rows, length = counted(int(outcome.rows), "record"), counted(round(float(outcome.block)), "record")
    cause = "records stay alike for long, so " if block is None else ""
    if outcome.rows < 0.75 * outcome.block:
        return f"it has {rows}, and the test keeps {length} together. Look for an outage, or give a longer frame"
    mend = "frame" if block is None else "a shorter block"
    return f"{cause}the test keeps {length} together, and has too few such blocks. Give a longer reference, or {mend}"
