"""One tile of the matrix profile: by the core bound where that pays, and by the sweep elsewhere."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskmds.profile import products, sweep
from daskmds.profile.cores import search_by_cores
from daskmds.profile.layout import runs_of
from daskmds.profile.matches import MOST_SAMPLES, NO_MATCH, SEED_PENALTY, Keys
from daskmds.profile.replay import Block, Side, set_min_correlations, side_of
from daskmds.profile.vectors import SPAN
from daskmds.profile.visits import Limits
from daskmds.profile.windows import OK, Mask

SWEEP = 0  # as a core's height
_BANDS = SPAN, 4 * SPAN, 16 * SPAN  # ties that lie farther apart are too few to matter
_LEAST_BANDED = 2**12  # windows; fewer have too few ties to matter
_LIMITS = Limits()
_FEW = 1 / 32  # of the windows


class Rules(NamedTuple):
    window: int
    exclusion: int
    noise_floor: float


TileFunction = Callable[[Block, Block, Rules], tuple[Keys, Keys]]


def sides(rows: Block, columns: Block, rules: Rules) -> tuple[Side, Side]:
    down = side_of(rows, columns, rules.window, rules.noise_floor)
    return down, down if rows is columns else side_of(columns, rows, rules.window, rules.noise_floor)


def compute_tile(rows: Block, columns: Block, rules: Rules, height: int = SWEEP) -> tuple[Keys, Keys]:
    """Improve both blocks' keys by all their pairs with column - row > exclusion. `height` affects speed only."""
    down, across = sides(rows, columns, rules)
    m, nearest = rules.window, rules.exclusion + 1
    valid_rows, valid_columns = down.windows.status == OK, across.windows.status == OK
    if down is across and len(down.keys) >= _LEAST_BANDED:
        nearest = _settle_ties(down, valid_rows, m, nearest)
    if min(down.min_correlation.min(), across.min_correlation.min()) < np.inf:
        offsets = range(nearest, MOST_SAMPLES)
        if height != SWEEP:
            found = search_by_cores(down, across, m, nearest - 1, height, _LIMITS)
            _visit_all(down, valid_rows & found.rows_done, across, valid_columns & ~found.columns_done, m, offsets)
            valid_rows = valid_rows & ~found.rows_done
        # A pair matters only if one of its windows can still improve.
        open_rows = _open_span(down)
        _visit_all(down, valid_rows & open_rows, across, valid_columns, m, offsets)
        _visit_all(down, valid_rows & ~open_rows, across, valid_columns & _open_span(across), m, offsets)
    return down.keys, across.keys


def _open_span(side: Side) -> Mask:
    """The windows from the first to the last that can improve. Single ones would each take a run of their own."""
    is_open = side.min_correlation < np.inf
    if is_open.any():
        is_open[is_open.argmax() : len(is_open) - is_open[::-1].argmax()] = True
    return is_open


def _visit_all(rows: Side, wanted_rows: Mask, columns: Side, wanted_columns: Mask, m: int, offsets: range) -> None:
    """Every pair of these windows at these offsets, by the cheaper kernel."""
    if not (pairs := float(wanted_rows.sum()) * float(wanted_columns.sum())):
        return
    if rows is columns and np.array_equal(wanted_rows, wanted_columns):
        wanted_columns = wanted_rows  # so that each kernel lays them out once
    row_runs = runs_of(rows, wanted_rows, m)
    column_runs = row_runs if wanted_rows is wanted_columns else runs_of(columns, wanted_columns, m)
    if m <= products.LONGEST_WINDOW and pairs * products.cost(m) < sweep.cost(row_runs, column_runs, m):
        products.multiply(rows, wanted_rows, columns, wanted_columns, m, offsets)
    else:
        sweep.sweep(rows, row_runs, columns, column_runs, m, offsets)


def _settle_ties(side: Side, valid: Mask, m: int, nearest: int) -> int:
    """Sweep ever wider bands of offsets while many windows may have perfect matches. Return the first offset left.

    Such matches tie, as all along a ramp, and no filter tells ties apart. But the nearest wins, so a window that has
    one in the bands needs no more.
    """
    for width in _BANDS:
        may_tie = (side.keys >> 32 <= SEED_PENALTY) | (side.keys == NO_MATCH)
        if nearest >= len(side.keys) or (may_tie & (side.min_correlation < np.inf)).sum() <= _FEW * valid.sum():
            break
        _visit_all(side, valid, side, valid, m, range(nearest, nearest + width))
        nearest += width
        set_min_correlations(side, side.first, side.first + len(side.keys), nearest)
    return nearest
