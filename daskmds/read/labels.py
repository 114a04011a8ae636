"""Whether a label splits rows into several series, or only gives the state of one."""

from typing import Any

import numpy as np

from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times

_LEAST_TURNS = 10
_MOST = 0.4  # of rows. Of two series that interleave at random, it is half
_OFF_BEAT = 0.3  # of the usual step
_SAMPLE = 2**14  # steps
_JUMP = 5  # times a label's own moves


def _is_off_beat(steps: Times, usual: float) -> bool:
    return bool(np.mean(np.abs(steps - usual) > _OFF_BEAT * usual) > _MOST)


def splits(times: Times, values: Floats, labels: Any, is_named: bool = True) -> bool:
    """A series of its own takes turns with the other rows, and lies off their beat or far from their values.

    Files that are not `is_named` may be any parts of one series, so each must then keep a beat of its own.
    """
    if not len(labels):
        return False
    changes = np.flatnonzero(labels[1:] != labels[:-1])
    is_grouped = is_named and len(changes) < len(np.unique(labels[np.append(changes, -1)]))
    if not (times[1:] > times[:-1]).all():
        order = np.lexsort((labels, values, times))
        times, values, labels = times[order], values[order], labels[order]
        fresh = np.append(True, (np.diff(times) != 0) | (np.diff(values) != 0)) & ~np.isnan(values)
        times, values, labels = times[fresh], values[fresh], labels[fresh]
        changes = np.flatnonzero(labels[1:] != labels[:-1])
    if len(changes) < _LEAST_TURNS or times[0] == times[-1]:
        return False
    lengths, owners = np.diff(changes, prepend=-1, append=len(labels) - 1), labels[np.append(changes, -1)]
    rows, turns = np.bincount(owners, lengths), np.bincount(owners)
    takes_turns = (turns > _LEAST_TURNS) & (is_grouped | (turns > _MOST * rows))
    changes = changes[takes_turns[owners[:-1]] | takes_turns[owners[1:]]]
    if not len(changes):
        return False
    steps = np.diff(times[max(changes[0] - _SAMPLE, 0) : changes[0] + _SAMPLE])
    is_off_beat = steps.any() and _is_off_beat(
        times[changes + 1] - times[changes], np.quantile(steps[steps > 0], 0.5, method="lower")
    )
    if is_named if is_off_beat else 2 * len(changes) < len(labels):
        return bool(is_off_beat)
    by_label = np.argsort(labels, kind="stable")
    is_own = np.diff(labels[by_label]) == 0
    own_steps = np.diff(times[by_label])[is_own & takes_turns[labels[by_label[1:]]]]
    if is_off_beat and not _is_off_beat(own_steps, float(np.median(own_steps))):
        return True
    moves = [np.abs(own[np.isfinite(own)]) for own in (np.diff(values), np.diff(values[by_label])[is_own])]
    return all(map(len, moves)) and bool(np.median(moves[0]) > _JUMP * np.median(moves[1]))
