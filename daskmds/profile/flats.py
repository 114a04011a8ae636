"""Flat windows, which take part if sizes count. Equal ones all tie, and no filter tells ties apart."""

import numpy as np

from daskmds.jit import inner
from daskmds.profile.replay import Side, Sums, replay, set_min_scores
from daskmds.profile.rules import CENTRED, Rules
from daskmds.profile.windows import Floats, Mask


def seem_flat(samples: Floats, m: int) -> Mask:
    """By three samples of each window; good enough to plan by."""
    first, count = samples[: 1 - m], len(samples) - m + 1
    return (first == samples[m - 1 :]) & (first == samples[m // 2 :][:count])


def drop_spare(rows: Side, columns: Side, rules: Rules) -> None:
    """Of equal neighbours the nearest wins. Let the others take no part, unless they can improve.

    If the sides lie apart, that leaves one for each value. If not, it leaves either end of a flat stretch, once the
    nearest diagonal is searched.
    """
    flats = [np.flatnonzero((side.inverse > 0) & (side.windows.norm == 0)) for side in (rows, columns)]
    shift = rules.exclusion + 1 - (columns.first - rows.first)
    lies_apart = shift <= -len(rows.keys)
    if not lies_apart and any(map(len, flats)):
        _search_diagonal(rows, columns, rules.window, shift, Sums.of(1))
        for side, other in (rows, columns), (columns, rows):
            set_min_scores(side, other.first, other.first + len(other.keys), rules.exclusion + 2)
    for side, flat in (rows, flats[0][::-1]), (columns, flats[1]):
        if lies_apart:
            values = side.windows.samples[flat] * (rules.normalize != CENTRED)
            spare = np.delete(flat, np.unique(values, return_index=True)[1])
        else:
            spare = flat[1:-1][np.abs(flat[2:] - flat[:-2]) == 2]
        side.inverse[spare[side.min_score[spare] == np.inf]] = 0


@inner
def _search_diagonal(rows: Side, columns: Side, m: int, shift: int, sums: Sums) -> None:
    sums.row[0] = -m - 1
    replay(rows, columns, m, max(0, -shift), min(len(rows.keys), len(columns.keys) - shift), shift, sums, 0)
