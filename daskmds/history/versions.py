"""Which stored rows give way to newer ones. Pure functions of the rows' times and hashes."""

from typing import NamedTuple

import numpy as np

from daskmds.history.overlaps import Keys, Mask, among, goes_on_from, opening


class Succession(NamedTuple):
    stays: Mask  # the stored rows that stay beside the new ones
    lost: Mask  # those that the new ones change or drop, which takes `revise`


def is_rotated(old: Keys, new: Keys) -> bool:
    """Whether a version mostly lies after the last, and shares no stamp with it but the one at which they meet."""
    is_later = np.median(new.times) > old.times.max() or np.median(old.times) < new.times.min()
    return bool(is_later) and len(np.intersect1d(old.times, new.times)) <= (old.times.min() < new.times.min())


def latest_by_time(old: Keys, new: Keys, may_roll: bool) -> Succession:
    """A new version replaces the last. If it ends later, the rows before its start stay."""
    present, start = among(old.hashes, new.hashes), new.times.min()
    before = old.times < start
    if before.any() and among(new.hashes[new.times == start], old.hashes).all():  # it was cut within a stamp
        before |= (old.times == start) & ~present
    if len(before) > 1 and not before[-2] and old.times[0] <= old.times[-2]:  # a half-written stamp may read as early
        before[-1] &= ~old.loose[-1]
    stays = before & (may_roll and new.times.max() > old.times.max())
    return Succession(stays, ~stays & ~present & ~old.loose)


def earlier_by_time(old: Keys, new: Keys, latest_start: int | None) -> Succession:
    """Rows of earlier versions give way only at stamps that the new one has, where the latest did not already begin."""
    again = np.isin(old.times, new.times) & (old.times != latest_start)
    return Succession(~again, again & ~among(old.hashes, new.hashes) & ~old.loose)


def latest_by_order(old: Keys, new: Keys, adds: bool) -> Succession:
    """Without a clock, it ends later if it goes on from inside the last; or if it `adds` and begins otherwise."""
    rows, shared, lost = np.arange(len(old.hashes)), min(len(old.hashes), len(new.hashes)), ~old.loose
    lost[:shared] &= old.hashes[:shared] != new.hashes[:shared]
    start = goes_on_from(old.hashes[: len(rows) - old.loose[-1]].tobytes(), new.hashes) if lost.any() else 0
    begins_alike = (own := opening(new.hashes)) is not None and old.hashes.tobytes().startswith(own)
    if start is None and adds and not begins_alike:
        start = len(rows)
    return Succession(rows < (start or 0), lost & (start is None))


def readings_by_stamp(old: Keys, new: Keys) -> Succession:
    """Readings without a file's name are known by their stamps. A stamp gives way if none of its readings is given."""
    agreed = np.isin(old.times, old.times[np.isin(old.hashes, new.hashes)])
    replaced = np.isin(old.times, new.times) & ~agreed
    return Succession(~replaced, replaced & ~old.loose)
