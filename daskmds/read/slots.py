"""From all the lines of an event log to its slots, each a record. The order of the lines makes no difference."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskmds import durations
from daskmds.errors import InputError
from daskmds.read import calendar
from daskmds.read.batches import Batch, folded
from daskmds.read.events import OFF, ON, OPEN, all_times
from daskmds.read.matrices import Dense, Indices, Sparse
from daskmds.read.switches import MOST_ITEMS
from daskmds.read.zones import Times, from_wall, to_wall

MOST_SLOTS = 10**7
_CHUNK = 2**14  # slots
_ENTRY_BITS = 32  # that an item takes in a basket


def _counting(lengths: Indices) -> Indices:
    """0, 1, 2 and so on, up to each length in turn."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


class Slots(NamedTuple):
    """Successive slots, with the *runs* of them in which an item is on. The runs of an item do not touch."""

    items: list[str]
    times: Times
    codes: Indices  # of each run, its place in `items`
    firsts: Indices
    stops: Indices

    def _bits(self) -> Dense:
        return Dense.of_runs(self.codes, self.firsts, self.stops, len(self.times), len(self.items))

    def switches(self) -> NDArray[np.bool_]:
        """By item and slot."""
        return np.unpackbits(self._bits().bits.view(np.uint8), 1, len(self.times), "little").view(bool)

    def batch(self) -> Batch:
        """As baskets, unless bits are smaller."""
        lengths, shape = self.stops - self.firsts, (len(self.times), len(self.items))
        if _ENTRY_BITS * lengths.sum() > shape[0] * shape[1]:
            return Batch(self.items, self._bits(), self.times)
        slots = np.repeat(self.firsts, lengths) + _counting(lengths)
        return Batch(self.items, Sparse.of(slots, np.repeat(self.codes, lengths), *shape), self.times)


def _grid(first: int, last: int, slot: int, zone: str) -> Times:
    """The starts of the slots from that of one time to that of another."""
    if (count := (last - first) // slot + 1) > MOST_SLOTS:
        raise InputError(
            f"The log runs from {durations.stamp(first)} to {durations.stamp(last)}, which makes {count:,} slots, and "
            f"the limit is {MOST_SLOTS:,}. Give a longer slot, or look for a stray time stamp."
        )
    midnight = calendar.start_of(int(to_wall(np.array([first]), zone)[0].value), slot)
    zero = int(from_wall(np.array([midnight]), zone)[0])
    # Slots that fill an hour keep to the local clock by themselves, and both passes of a repeated hour get theirs.
    is_even = durations.HOUR % slot == 0 or slot < durations.SECOND
    slack = 0 if is_even else 2 + 2 * durations.HOUR // slot
    numbers = np.arange(max((first - zero) // slot - slack, 0), (last - zero) // slot + slack + 1)
    starts = zero + numbers * slot if is_even else np.unique(from_wall(calendar.moved(midnight, slot, numbers), zone))
    return starts[max(starts.searchsorted(first, "right") - 1, 0) : starts.searchsorted(last, "right")]


def _joined(lines: Sequence[Any]) -> tuple[list[str], Indices, Times, Times]:
    """The items, and the code, time and end of each line that has a code, by code and then time.

    Items are in the order of their first lines, and spelt as there, so that later lines move none.
    """
    places: dict[str, int] = {}
    columns = []
    for own in lines:
        rows, table = own.matrix.records(), np.array([places.setdefault(name, len(places)) for name in own.items], int)
        columns.append((table[own.matrix.entries], own.times[rows], own.ends[rows]))
    spellings, times, ends = map(np.concatenate, zip(*columns, strict=True))
    earliest, names = pd.Series(times).groupby(spellings).min(), list(places)
    items: dict[str, tuple[int, str]] = {}
    codes = np.zeros(len(names), np.int64)
    for _, name in sorted(zip(earliest.tolist(), (names[k] for k in earliest.index), strict=True)):
        codes[places[name]] = items.setdefault(folded(name), (len(items), name))[0]
    if len(items) > MOST_ITEMS:
        raise InputError(f"There are over {MOST_ITEMS:,} different codes, which is the limit. Is it the right column?")
    order = np.lexsort((times, codes[spellings]))
    return [name for _, name in items.values()], codes[spellings[order]], times[order], ends[order]


def _intervals(codes: Indices, times: Times, ends: Times, never: int) -> tuple[Indices, Times, Times]:
    """Code, start and end of each time that a code is on, from lines in order of code and time."""
    heads = np.flatnonzero((np.diff(codes, prepend=-1) != 0) | (np.diff(times, prepend=0) != 0))
    has_on, has_off, is_open = (np.logical_or.reduceat(ends == kind, heads) for kind in (ON, OFF, OPEN))
    codes, times, ends = codes[heads], times[heads], np.maximum.reduceat(ends, heads)
    ends = np.where(ends > OFF, ends, np.where(is_open, never, np.where(has_on, times, OPEN)))
    # Both on one stamp are a blip or a new start, in whichever order they stand: the code stays as it was.
    turns = np.flatnonzero(has_on != has_off)
    is_last = np.diff(codes[turns], append=-1) != 0
    until = np.where(is_last, never, np.roll(times[turns], -1))
    ends[turns] = np.where(has_on[turns], np.maximum(until, ends[turns]), ends[turns])
    return codes[ends > OFF], times[ends > OFF], ends[ends > OFF]


def _runs(codes: Indices, firsts: Indices, stops: Indices, count: int) -> tuple[Indices, Indices, Indices]:
    """The union of each code's runs, which are in order of code and first slot."""
    offsets = codes * (count + 1)  # all on one line, where no two codes touch
    reach = np.maximum.accumulate(stops + offsets)
    is_head = firsts + offsets > np.append(-1, reach)[:-1]
    return codes[is_head], firsts[is_head], (reach - offsets)[np.roll(is_head, -1)]


def slots_of(lines: Sequence[Batch], slot: str, zone: str) -> list[Slots]:
    """From the first line's slot to the last's, in chunks that later lines do not move."""
    logged = all_times(lines)
    first, last = int(logged.min()), int(logged.max())
    grid = _grid(first, last, durations.nanoseconds("slot", slot), zone)
    items, codes, times, ends = _joined(lines)
    if not items:
        raise InputError("No line of the log has a code. Check the column given as item.")
    codes, starts, ends = _intervals(codes, times, ends, never=last + 1)
    # An end is exclusive, but an event of no length marks its slot.
    firsts = grid.searchsorted(starts, "right") - 1
    codes, firsts, stops = _runs(codes, firsts, np.maximum(grid.searchsorted(ends), firsts + 1), len(grid))
    crossed = (stops - 1) // _CHUNK - firsts // _CHUNK + 1
    chunks = np.repeat(firsts // _CHUNK, crossed) + _counting(crossed)
    order = np.argsort(chunks, kind="stable")
    runs, found = np.repeat(np.arange(len(codes)), crossed)[order], []
    for k, (low, high) in enumerate(pairwise(chunks[order].searchsorted(np.arange(-(-len(grid) // _CHUNK) + 1)))):
        own, times = runs[low:high], grid[k * _CHUNK : (k + 1) * _CHUNK]
        edges = ((edge[own] - k * _CHUNK).clip(0, len(times)) for edge in (firsts, stops))
        found.append(Slots(items, times, codes[own], *edges))
    return found
