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

_DATE = r"\d{4}(?:-\d\d(?:-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?)?)?"


class TooFewFrames(InputError):
    """More records may yet fill the reference."""


class Acceptance(NamedTuple):
    since: int  # the frame of the latest onset that was open
    after: int  # the first frame that had not been judged


class Epoch(NamedTuple):
    start: int  # the first frame that is compared with it
    frames: Indices  # of its reference, all with records
    is_growing: bool = False  # after an acceptance, until it is as long as the first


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


def first_reference(reference: int | str, labels: Any, zone: str, rows: Indices) -> Indices:
    held = np.flatnonzero(rows)
    if isinstance(reference, int):
        if len(held) < reference:
            raise TooFewFrames(
                f"The reference is {counted(reference, 'frame')}, but the records fill only {len(held)}. Give a "
                "shorter reference or frame"
            )
        return held[:reference]
    if labels.dtype.kind != "M":
        raise InputError(f"reference={reference!r} is dates, but the frames are not by time. Give a count of frames.")
    wall, (first, last) = to_wall(labels, zone), _ends(reference)
    chosen = held[(first <= wall[held]) & (wall[held] <= last)]
    if not len(chosen):
        raise (TooFewFrames if wall[-1] < first else InputError)(
            f"No frame with records begins within the reference, {reference}: they run from {wall[0]} to {wall[-1]}. "
            "Give other dates" + "." * (wall[-1] >= first)
        )
    return chosen


def epochs(first: Indices, rows: Indices, refresh: int | None, accepted: list[Acceptance]) -> Iterator[Epoch]:
    """A reference is the latest frames with records. After an acceptance it grows anew, and is taken as it doubles."""
    held, begun = np.flatnonzero(rows), int(first[-1]) + 1
    sinces, since, last = {after: since for since, after in accepted}, int(first[0]), first
    yield Epoch(begun, first)
    for k in range(begun + 1, len(rows)):
        since = sinces.get(k, since)
        frames = held[held.searchsorted(since) : held.searchsorted(k)][-len(first) :]
        has_grown = len(last) < len(frames) >= min(len(first), 2 * len(last))
        if len(frames) and (k in sinces or has_grown or (refresh and (k - begun) % refresh == 0)):
            yield Epoch(k, last := frames, len(frames) < len(first))
