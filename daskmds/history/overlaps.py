"""Whether the rows of two files repeat or add. Pure functions of the rows' times and hashes."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.durations import stamp
from daskmds.errors import InputError
from daskmds.read.files import natural

Mask = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

TELLING = 12  # changes from one row to the next, in a run of rows that does not recur by chance
_ROW = 8  # bytes of a hash


class Keys(NamedTuple):
    times: Any  # None without a clock
    hashes: Hashes
    loose: Mask  # rows that say nothing for certain: without a reading, or perhaps half written

    @classmethod
    def of(cls, pieces: Iterable[Any]) -> "Keys":
        columns = [(rows.times, rows.hashes(), rows.blank()) for rows in pieces]
        times, hashes, loose = zip(
            *columns or [(np.empty(0, int), np.empty(0, np.uint64), np.empty(0, bool))], strict=True
        )
        return cls(None if times[0] is None else np.concatenate(times), np.concatenate(hashes), np.concatenate(loose))

    def take(self, rows: Any) -> "Keys":
        return Keys(None if self.times is None else self.times[rows], self.hashes[rows], self.loose[rows])


class Verdict(Enum):
    ADD = "add"
    REPEAT = "repeat"
    EDITED = "edited"  # alike at some stamps and not at others
    UNCLEAR = "unclear"


def _numbered(hashes: Hashes) -> Hashes:
    order = np.argsort(hashes, kind="stable")
    numbered, ascending = hashes.copy(), hashes[order]
    numbered[order] += (np.arange(len(order)) - ascending.searchsorted(ascending)).astype(np.uint64)
    return numbered


def among(ours: Hashes, theirs: Hashes) -> Mask:
    """Which of our rows are theirs too. Of equal rows, only as many as they have."""
    if np.array_equal(ours, theirs[: len(ours)]):
        return np.ones(len(ours), bool)
    return np.isin(_numbered(ours), _numbered(theirs), assume_unique=True)


def judge(old: Keys, new: Keys) -> Verdict:
    """Over the time that both cover, records add if none is in both, and repeat if one side has all of the other's."""
    ours, theirs = among(old.hashes, new.hashes), among(new.hashes, old.hashes)
    only_old, only_new = old.times[~ours], new.times[~theirs]
    low, high = max(old.times.min(), new.times.min()), min(old.times.max(), new.times.max())
    if not ours.any():
        stamps = [np.unique(times[(low <= times) & (times <= high)]) for times in (old.times, new.times)]
        return Verdict.UNCLEAR if len(stamps[0]) > 1 and np.array_equal(stamps[0], stamps[1]) else Verdict.ADD
    if np.isin(old.times[ours], np.append(only_old, only_new)).all():  # coarse stamps match by chance
        return Verdict.UNCLEAR
    # An export may be cut within a stamp, so the two ends do not count.
    both_have_more = all(((low < times) & (times < high)).any() for times in (only_old, only_new))
    return Verdict.EDITED if both_have_more or np.isin(only_old, only_new).any() else Verdict.REPEAT


def settled(verdict: Verdict, overlap: str | None, refusal: InputError) -> Verdict:
    """ADD or REPEAT."""
    if verdict not in (Verdict.ADD, Verdict.REPEAT) and overlap is None:
        raise refusal
    return verdict if verdict in (Verdict.ADD, Verdict.REPEAT) else Verdict(overlap)


def unclear(name: str, other: str, where: str, mend: str = "") -> InputError:
    return InputError(
        f"{name} overlaps {other} {where}, and it cannot be told whether its rows repeat or add. Set overlap to "
        f"'repeat' to count equal rows once, or to 'add' to count them all{mend}."
    )


def repeats_by_time(
    names: Sequence[str], spans: Sequence[tuple[int, int]], load: Callable[[int], Keys], overlap: str | None
) -> dict[int, Mask]:
    """For each file, the records that a file which begins earlier has too. Only files that overlap are loaded."""
    order = sorted(range(len(names)), key=lambda k: (spans[k][0], natural(names[k])))
    repeated, recent, longest = {}, Keys.of([]), None
    for k, following in zip(order, [*order[1:], None], strict=True):
        first, last = spans[k]
        recent = recent.take(slice(recent.times.searchsorted(first), None))
        if len(recent.times) or (following is not None and spans[following][0] <= last):
            new = load(k)
            old = recent.take(slice(recent.times.searchsorted(last, "right") + 1))
            verdict = judge(old, new) if np.isin(new.times, old.times).any() else Verdict.ADD
            refusal = unclear(names[k], names[longest or 0], f"from {stamp(first)} on")
            if settled(verdict, overlap, refusal) is Verdict.REPEAT:
                repeated[k] = among(new.hashes, old.hashes)
                new = new.take(~repeated[k])
            new = new.take(np.argsort(new.times, kind="stable"))
            places = recent.times.searchsorted(new.times, "right")
            recent = Keys(*(np.insert(ours, places, theirs) for ours, theirs in zip(recent, new, strict=True)))
        longest = k if longest is None or last > spans[longest][1] else longest
    return repeated


def opening(hashes: Hashes) -> bytes | None:
    """The first rows, if they tell this file from others: they change often enough, and do not recur in it."""
    changes = np.flatnonzero(hashes[1:] != hashes[:-1])
    if len(changes) < TELLING:
        return None
    rows = hashes[: changes[TELLING - 1] + 2].tobytes()
    return None if hashes[1:].tobytes().find(rows) >= 0 else rows


def goes_on_from(earlier: bytes | bytearray, hashes: Hashes) -> int | None:
    """The row from which these rows repeat the earlier ones to their end, as a rolling export does."""
    rows = opening(hashes)
    at = earlier.rfind(rows, max(0, len(earlier) - hashes.nbytes)) if rows else -1
    return at // _ROW if at >= 0 and hashes.tobytes().startswith(earlier[at:]) else None


def repeats_by_order(
    names: Sequence[str], judged: Sequence[bool], load: Callable[[int], Keys], overlap: str | None
) -> dict[int, Mask]:
    """Without a clock, files follow each other. One repeats if it begins as another does, or inside the last rows."""
    repeated, merged = dict[int, Mask](), bytearray()
    starts: dict[bytes, tuple[int, int, int]] = {}  # by its opening, or all of it: a file, its place in `merged`, rows
    half_written = 0  # the rows of the last file, if its last may be
    for k, name in enumerate(names):
        keys = load(k)
        hashes, telling = keys.hashes, opening(keys.hashes)
        if judged[k] and half_written and goes_on_from(merged[-hashes.nbytes : -_ROW], hashes[:-1]) is not None:
            del merged[-_ROW:]
            repeated.setdefault(k - 1, np.zeros(half_written, bool))[-1] = True
        mark, known, at = telling or hashes.tobytes(), 0, len(merged) // _ROW
        if judged[k] and (found := goes_on_from(merged, hashes)) is not None:
            known, at = at - found, found
        elif judged[k] and (mark in starts or (at > TELLING and hashes.tobytes().startswith(merged))):
            other, first, rows = starts.get(mark, (0, 0, at))
            stored = np.frombuffer(bytes(merged[first * _ROW : (first + len(hashes)) * _ROW]), np.uint64)
            equal = int(np.append(stored == hashes[: len(stored)], False).argmin())
            is_told = telling and equal >= min(rows, len(stored))
            if not is_told and overlap is None:
                raise unclear(name, names[other], "in its first rows, without times")
            known, at = (equal, first) if is_told or overlap == "repeat" else (0, at)
        starts.setdefault(mark, (k, at, len(hashes) - keys.loose[-1]))
        merged += hashes[known:].tobytes()
        repeated |= {k: np.arange(len(hashes)) < known} if known else {}
        half_written = len(hashes) if keys.loose[-1] and known < len(hashes) else 0
    return repeated
