"""Whether each frame can be tested, and if not, why."""

from typing import Any

import numpy as np

from daskmds.errors import counted
from daskmds.read.matrices import Indices
from daskmds.store.alarms import EXPECTED_EMPTY, REFERENCE, STILL_FILLING, TESTED, TOO_LITTLE_DATA
from daskmds.stream import cycles
from daskmds.stream.framed import Frames
from daskmds.stream.outcomes import Outcome

_NO_RECORDS = "it has no records. Look at the logger; if it is idle at that time of every cycle, give cycle"
_UNLIKE = "the reference has no records at this point of the cycle. Give a longer reference, or set cycle to 1"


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
    if left > max(np.diff(times).max(initial=0), frames.longest_pause):
        return True
    # A shop is shut all night: only the count of records tells its first hour from its last.
    earlier = [rows[k] for k in (*before, *(last - period for period in periods)) if k >= 0 and rows[k]]
    return left > framing.span / 50 and rows[-1] < min(earlier, default=0) / 2


def planned(frames: Frames, first: Indices, kinds: Indices, period: int) -> tuple[Indices, Any]:
    """Each frame's status before any test, and the reason where it has too little data."""
    rows, periods = frames.rows, sorted({period, *cycles.usual_periods(frames.framing)} - {1})
    reference = range(first[0], first[-1] + 1)
    status = np.where((rows > 0) & (kinds >= 0), TESTED, TOO_LITTLE_DATA)
    for own in periods:
        status[cycles.always_empty(cycles.Cycle.of(frames.framing, frames.keys, own), rows, reference)] = EXPECTED_EMPTY
    if _is_filling(frames, periods):
        status[-1] = STILL_FILLING
    status[reference] = REFERENCE
    return status, np.where(status == TOO_LITTLE_DATA, np.where(rows, _UNLIKE, _NO_RECORDS), "").astype(object)


def why_untested(outcome: Outcome, block: int | str | None) -> str:
    """Of a frame for which no permutation could reach the level."""
    if np.isnan(outcome.block):
        return _UNLIKE
    rows, length = counted(int(outcome.rows), "record"), counted(round(float(outcome.block)), "record")
    cause = "records stay alike for long, so " if block is None else ""
    if outcome.rows < 0.75 * outcome.block:
        return f"it has {rows}, and the test keeps {length} together. Look for an outage, or give a longer frame"
    mend = "frame" if block is None else "a shorter block"
    return f"{cause}the test keeps {length} together, and has too few such blocks. Give a longer reference, or {mend}"
