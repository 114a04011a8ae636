"""Whether a label splits rows into several series, or only gives the state of one."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from daskmds.read.numbers import Floats
from daskmds.read.readings import stamps_of
from daskmds.read.stamps import Times

_LEAST_TURNS = 10
_MOST, _FEW = 0.4, 0.2  # of rows. Of two series that interleave at random, half take turns
_OFF_BEAT = 0.3  # of the usual step
_SAMPLE = 2**14  # rows
_FIRST_ROWS = 2000  # whose moves show series that are read in turn
_JUMP = 5  # times a label's own moves
_MOST_POLLED = 16  # series that are read in turn on one beat


class Kind(Enum):
    """Of labels."""

    WORDS = auto()
    PLACES = auto()  # by their column's name: for these, a few turns off the beat are enough
    NUMBERS = auto()  # which may be other readings, so that going with the values says nothing
    FILES = auto()  # whose rows always come one file after the other


def _off_beat(steps: Times, clock: Times) -> float:
    """The share of these steps that are not the usual one of a clock's."""
    usual = np.quantile(clock[clock > 0], 0.5, method="lower") if clock.any() else 0
    return float(np.mean(np.abs(steps - usual) > _OFF_BEAT * usual))


def _usual_move(moves: Floats) -> float:
    return float(np.median(np.abs(moves[np.isfinite(moves)]))) if np.isfinite(moves).any() else np.nan


def is_plainly_one(times: Times, values: Floats) -> bool:
    """Whether no label could split these rows: they keep one beat, and are most like their neighbours."""
    if len(times) <= 2 * _MOST_POLLED:
        return False
    steps, firsts = np.diff(times if times[0] < times[-1] else times[::-1]), values[:_FIRST_ROWS]
    usual = np.median(steps[:_SAMPLE])
    short, long = (np.count_nonzero(own) for own in (steps <= usual * (1 - _OFF_BEAT), steps > usual * (1 + _OFF_BEAT)))
    moves = [_usual_move(firsts[lag:] - firsts[:-lag]) for lag in range(1, _MOST_POLLED + 1)]
    return bool(
        short < _LEAST_TURNS / 2 and steps.min() >= 0 and long < _FEW * len(steps) and moves[0] <= _JUMP * min(moves)
    )


class _Turns(NamedTuple):
    """Rows in the order of time, and the labels whose rows mostly stand between those of others."""

    times: Times
    values: Floats
    labels: Any
    changes: Any  # the rows after which the label changes, to or from such a one
    takers: Any
    is_grouped: bool  # whether the rows came label by label


def _turns(times: Times, values: Floats, labels: Any, kind: Kind) -> _Turns:
    changes = np.flatnonzero(labels[1:] != labels[:-1])
    is_grouped = kind is not Kind.FILES and len(changes) < len(np.unique(labels[np.append(changes, -1)]))
    if not (times[1:] > times[:-1]).all():
        order = np.lexsort((labels, values, times))
        is_fresh = np.append(True, (np.diff(times[order]) != 0) | (np.diff(values[order]) != 0))
        times, values, labels = times[order[is_fresh]], values[order[is_fresh]], labels[order[is_fresh]]
        changes = np.flatnonzero(labels[1:] != labels[:-1])
    lengths, owners = np.diff(changes, prepend=-1, append=len(labels) - 1), labels[np.append(changes, -1)]
    rows, turns = np.bincount(owners, lengths), np.bincount(owners)
    takes_turns = (turns > (1 if kind is Kind.PLACES else _LEAST_TURNS)) & (is_grouped | (turns > _MOST * rows))
    changes = changes[takes_turns[owners[:-1]] | takes_turns[owners[1:]]]
    return _Turns(times, values, labels, changes, np.flatnonzero(takes_turns), is_grouped)


def splits(times: Times, values: Floats, labels: Any, kind: Kind = Kind.WORDS) -> bool:
    """A series of its own takes turns with the other rows, and has another beat or lies far from their values."""
    if not len(labels):
        return False
    times, values, labels, changes, takers, is_grouped = _turns(times, values, labels, kind)
    if not len(changes):
        return False
    near = slice(max(changes[0] - _SAMPLE, 0), changes[0] + _SAMPLE)
    clock, own_rows = np.diff(times[near]), [np.flatnonzero(labels == one)[:_SAMPLE] for one in takers[:_MOST_POLLED]]
    has_beat, own_clocks = _off_beat(clock, clock) < _FEW, [np.diff(times[rows]) for rows in own_rows]
    if _off_beat(times[changes + 1] - times[changes], clock) > _MOST:
        if kind is Kind.PLACES or is_grouped or has_beat or any(_off_beat(own, own) < _FEW for own in own_clocks):
            return True
    if kind is Kind.NUMBERS:
        return False
    moves = np.diff(values[near]) if has_beat else values[changes + 1] - values[changes]
    return _usual_move(moves) > _JUMP * _usual_move(np.concatenate([np.diff(values[rows]) for rows in own_rows]))


def cannot_be_added(times: Times, values: Floats, labels: Any) -> bool:
    """Whether labels split the rows into series that mostly lie on different stamps."""
    order = np.lexsort((times, labels))
    stamps = 1 + int(np.count_nonzero((np.diff(times[order]) != 0) | (np.diff(labels[order]) != 0)))
    return len(stamps_of(times)) > 0.75 * stamps and splits(times, values, labels)
