"""Several readings on one time stamp."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from daskmds.durations import HOUR, stamp
from daskmds.errors import InputError, counted
from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times
from daskmds.read.zones import refuse_repeated_hour

_FAR = 2  # times the largest moves from one stamp to the next
_CLOSE = 0.05  # of the reading


class Tidy(NamedTuple):
    """Readings in order, of which those on one stamp differ."""

    times: Any  # None without a clock
    values: Floats
    is_last: Any = None  # whether each is the last written of its stamp; None if no stamp has two
    merged: int = 0  # readings that the option duplicates has left out or averaged

    def lasting(self) -> "Tidy":
        return (
            self
            if self.is_last is None
            else Tidy(self.times[self.is_last], np.compress(self.is_last, self.values, axis=1))
        )

    def averaged(self) -> "Tidy":
        """One for each stamp. Carried columns keep their last, which may be a word."""
        if self.is_last is None:
            return self
        (times, values, *_), firsts = self.lasting(), np.flatnonzero(np.diff(self.times, prepend=self.times[0] - 1))
        values[0] = np.add.reduceat(self.values[0], firsts) / np.diff(firsts, append=len(self.times))
        return Tidy(times, values)


def _is_latest(turns: Floats, is_kept: Any, again: Any) -> Any:
    """For each reading that is kept, whether it or one of its repeats has its stamp's last turn."""
    turns, firsts = np.maximum.reduceat(turns, np.flatnonzero(is_kept)), np.flatnonzero(~again[is_kept])
    return turns == np.maximum.reduceat(turns, firsts).repeat(np.diff(firsts, append=len(turns)))


def _is_stretch(conflicts: Times, stamps: Times) -> bool:
    """Whether conflicts fill some stretch, as where a second meter's file overlaps the first's in part."""
    places = np.searchsorted(stamps, conflicts)
    return bool((places[50:] - places[:-50] < 75).any())


def _refuse_unlike(rows: Tidy, conflicts: Times, advice: Callable[[int], str]) -> None:
    """A logger's hiccups are few, and no further apart than the series ever moves from one stamp to the next."""
    times, values = rows.times, rows.values[0]
    starts, ends = (np.searchsorted(times, conflicts, side) for side in ("left", "right"))
    low, high, stamps = values[starts], values[ends - 1], times[rows.is_last]
    if len(conflicts) > max(3, 0.2 * len(stamps)) or _is_stretch(conflicts, stamps):
        raise InputError(
            f"{len(conflicts):,} time stamps each have several different readings, as when two meters are mixed: "
            f"the first, {stamp(conflicts[0])}, has {low[0]:.10g} and {high[0]:.10g}. {advice(int(conflicts[0]))}"
        )
    apart = high - low
    is_far = apart > _CLOSE * np.maximum(np.abs(low), np.abs(high))
    is_new = times[1:] != times[:-1]
    is_alone = np.r_[True, is_new] & np.r_[is_new, True] & ~np.isnan(values)
    moves = _FAR * np.abs(np.diff(values[is_alone]))
    large = np.sort(moves[moves >= apart[is_far].min(initial=np.inf)])
    needed = 3 if len(moves) > 20 else 1  # a lone glitch makes two moves
    far = np.flatnonzero(is_far & (len(large) - np.searchsorted(large, apart) < needed))
    for k in far[:1]:
        raise InputError(
            f"{counted(len(far), 'time stamp has', 'time stamps have')} readings too far apart to be one: "
            f"{stamp(conflicts[k])} has {low[k]:.10g} and {high[k]:.10g}. {advice(int(conflicts[k]))}"
        )


def tidy(times: Times, values: Floats, wall_clock: bool, choice: str | None, advice: Callable[[int], str]) -> Tidy:
    """Sort, and count identical rows once. `choice` is the option duplicates."""
    if (times[1:] > times[:-1]).all():
        return Tidy(times, values)
    if not (times[1:] >= times[:-1]).all():
        order = np.argsort(times, kind="stable")
        times, values = times[order], values[:, order]
    repeat = np.append(False, times[1:] == times[:-1])
    shared = np.flatnonzero(repeat | np.append(repeat[1:], False))
    written, values, again = shared[np.lexsort((*values[::-1, shared], times[shared]))], values.copy(), repeat[shared]
    values[:, shared] = values[:, written]
    # NaN sorts last, and says nothing beside a number.
    is_blank = again & np.isnan(values[0, shared])
    is_kept = ~(is_blank | (again & (values[0, shared] == values[0, shared - 1])))
    conflicts, keep = np.unique(times[shared[again & is_kept]]), np.ones(len(times), bool)
    keep[shared] = is_kept
    if not len(conflicts):
        return Tidy(times[keep], values[:, keep])
    if wall_clock:
        hours, counts = np.unique(conflicts // HOUR * HOUR, return_counts=True)
        stamps = np.diff(np.searchsorted(times[~repeat], [hours, hours + HOUR]), axis=0)[0]
        refuse_repeated_hour(hours[2 * counts >= stamps])
    is_last = np.ones(len(times), bool)
    is_last[shared[is_kept]] = _is_latest(
        np.where(is_blank, -np.inf, -written if choice == "first" else written), is_kept, again
    )
    rows = Tidy(times[keep], np.compress(keep, values, axis=1), is_last[keep])
    if choice is None:
        _refuse_unlike(rows, conflicts, advice)
        return rows
    single = rows.averaged() if choice == "mean" else rows.lasting()
    return single._replace(merged=len(rows.times) - len(single.times))
