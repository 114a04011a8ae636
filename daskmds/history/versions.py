"""Which stored rows give way to newer ones. Pure functions of the rows' times and hashes."""

from typing import NamedTuple

import numpy as np

from daskmds.history.overlaps import Keys, Mask, among, goes_on_from, opening


class Succession(NamedTuple):
    stays: Mask  # the stored rows that stay beside the new ones
    lost: Mask  # those that the new ones change or drop, which takes `revise`


def by_time(old: Keys, earlier: Mask, new: Keys, may_rotate: bool) -> Succession:
    """A new version replaces the old. If it ends later, the rows before its start stay, as a rotated log needs."""
    present, start, end = among(old.hashes, new.hashes), new.times.min(), old.times.max()
    before, ends_later = old.times < start, may_rotate and new.times.max() > end
    if old.times.min() < start == end:  # rotated within one stamp
        before |= ~present
    if not before[:-1].all():  # the new version has what a half-written line became
        before[-1] &= ~old.loose[-1]
    stays = before & (earlier | ends_later)
    return Succession(stays, ~stays & ~present & ~old.loose)


def by_order(old: Keys, earlier: Mask, new: Keys, adds: bool) -> Succession:
    """Without a clock, it ends later if it goes on from inside the old; or if it `adds`, and begins otherwise."""
    first, rows = int(earlier.sum()), np.arange(len(earlier))
    shared = min(len(rows) - first, len(new.hashes))
    lost = ~earlier & ~old.loose
    lost[first : first + shared] &= old.hashes[first : first + shared] != new.hashes[:shared]
    if lost.any():
        at = goes_on_from(old.hashes[: len(rows) - old.loose[-1]].tobytes(), new.hashes)
        if at is None and adds and not old.hashes[first:].tobytes().startswith(opening(new.hashes) or b"?" * 8):
            at = len(rows)
        if at is not None:
            return Succession(rows < at, np.zeros(len(rows), bool))
    return Succession(earlier, lost)


def readings_by_stamp(old: Keys, new: Keys) -> Succession:
    """Readings without a file's name are known by their stamps. A stamp gives way if none of its readings is given."""
    agreed = np.isin(old.times, old.times[np.isin(old.hashes, new.hashes)])
    replaced = np.isin(old.times, new.times) & ~agreed
    return Succession(~replaced, replaced & ~old.loose)
