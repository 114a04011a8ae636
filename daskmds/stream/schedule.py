"""Which frames are the reference, at first and from then on."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmds import durations
from daskmds.errors import InputError, counted, whole_number
from daskmds.read.matrices import Indices
from daskmds.read.zones import to_wall
from daskmds.stream.cycles import Cycle, period_of, usual_periods
from daskmds.stream.framed import Frames

_MANY_LINES, _LATELY = 10, 3  # in a frame of a log; and the frames with lines, or a day's, that show the present
_CUT_SHORT = 0.75  # of a frame's usual lines
_DATE = r"\d{4}(?:-\d\d(?:-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?)?)?"


class TooFewFrames(InputError):
    """More records may yet fill the reference."""


class Acceptance(NamedTuple):
    past: int  # the last frame before its new reference
    after: int  # the first frame that had not been judged


class Epoch(NamedTuple):
    start: int  # the first frame that is compared with it
    frames: Indices  # of its reference, all with records
    is_growing: bool = False  # after an acceptance, until it is as long as the first
    is_mixed: bool = False  # it is only the frame of an accepted onset, which the old state may have part of


def _spelt(date: Any) -> str:
    return str(date).removesuffix(" 00:00:00") if not isinstance(date, str) else date.strip()


def asked(reference: Any) -> int | str:
    """A count of frames, or two dates as FIRST/LAST."""
    if durations.is_count(reference):
        return durations.count("reference", reference, 1)
    if isinstance(reference, slice):
        reference = reference.start, reference.stop
    ends = re.split(r"/|\.\.|,| to ", reference) if isinstance(reference, str) else reference
    if not isinstance(ends, list | tuple):
        return whole_number("reference", reference, 1)
    ends = [_spelt(pd.Timestamp(end) if isinstance(end, np.datetime64) else end) for end in ends]
    try:
        if len(ends) == 2 and all(re.fullmatch(_DATE, end) for end in ends):
            first, last = _ends("/".join(ends))
            if first <= last:
                return "/".join(ends)
    except ValueError:
        pass
    raise InputError(
        f"reference={reference!r} is neither a count of frames nor a first and a last date on the local clock. "
        "Write it as 28, or as '2024-03-01/2024-03-28'."
    )


def _ends(dates: str) -> tuple[pd.Timestamp, pd.Timestamp]:
    first, last = map(pd.Period, dates.split("/"))
    return first.start_time, last.end_time


def _within(dates: str, frames: Frames) -> Indices:
    if frames.labels.dtype.kind != "M":
        raise InputError(f"reference={dates!r} is dates, but the frames are not by time. Give a count of frames.")
    wall, (first, last) = to_wall(frames.labels, frames.framing.zone), _ends(dates)
    chosen = np.flatnonzero((first <= wall) & (wall <= last))
    if not frames.rows[chosen].any():
        raise (TooFewFrames if wall[-1] < first else InputError)(
            f"No frame with records begins within the reference, {dates}: they run from {wall[0]} to {wall[-1]}. "
            "Give other dates" + "." * (wall[-1] >= first)
        )
    return chosen


def _outages(frames: Frames, reference: Indices, cycle: int | str | None) -> Any:
    """A log's slots go on while its logger is down. That is where it has no line, but usually and lately had many."""
    framing = frames.framing
    lines = np.diff(frames.log_times.searchsorted(framing.starts([*frames.keys, frames.keys[-1] + 1])))
    period = max([*usual_periods(framing), period_of(cycle or 1, framing)])
    phases = Cycle.of(framing, frames.keys, period).phases
    usual = pd.Series(lines[reference]).groupby(phases[reference]).median().reindex(phases).to_numpy()
    lately = (
        pd.Series(lines)[lines > 0].rolling(max(durations.DAY // (framing.span or 1), _LATELY), min_periods=1).max()
    )
    is_down = (lines == 0) & (np.minimum(usual, lately.reindex(range(len(lines))).ffill().to_numpy()) >= _MANY_LINES)
    # An outage begins and ends within the frames beside it.
    return is_down | ((np.convolve(is_down, [1, 0, 1])[1:-1] > 0) & (lines < _CUT_SHORT * usual))


class Beginning(NamedTuple):
    first: Indices  # the first reference's frames
    is_held: Any  # by frame: it has records, and is no outage of a log


def beginning(reference: int | str, cycle: int | str | None, frames: Frames) -> Beginning:
    nominal = _within(reference, frames) if isinstance(reference, str) else np.arange(len(frames.keys))[:reference]
    is_held = frames.rows > 0
    if len(frames.log_times) and frames.framing.span:
        is_held &= ~_outages(frames, nominal, cycle)
    if isinstance(reference, str):
        return Beginning(nominal[is_held[nominal]], is_held)
    if is_held.sum() < reference:
        raise TooFewFrames(
            f"The reference is {counted(reference, 'frame')}, but the records fill only {is_held.sum()}. Give a "
            "shorter reference or frame"
        )
    return Beginning(np.flatnonzero(is_held)[:reference], is_held)


def epochs(first: Indices, is_held: Any, refresh: int | None, accepted: list[Acceptance]) -> Iterator[Epoch]:
    """A reference is the latest frames with records. After an acceptance it grows anew, and is taken as it doubles."""
    held, begun = np.flatnonzero(is_held), int(first[-1]) + 1
    pasts, past, last = {after: past for past, after in accepted}, int(first[0]) - 1, len(first)
    yield Epoch(begun, first)
    for k in range(begun + 1, len(is_held)):
        past = pasts.get(k, past)
        frames = held[held.searchsorted(past, "right") : held.searchsorted(k)][-len(first) :]
        has_grown = last < len(frames) >= min(len(first), 2 * last)
        if k in pasts or has_grown or (len(frames) and refresh and (k - begun) % refresh == 0):
            last = len(frames)
            yield Epoch(k, frames if last else held[held < k][-1:], last < len(first), not last)
