"""One tile of the matrix profile: by the core bound where that pays, and by the sweep elsewhere."""

from collections.abc import Callable

import numpy as np

from daskmds.profile import euclidean, flats, products, sweep
from daskmds.profile.cores import search_by_cores
from daskmds.profile.layout import runs_of
from daskmds.profile.matches import MOST_SAMPLES, NO_MATCH, SEED_PENALTY, UNBEATABLE, Keys
from daskmds.profile.replay import Block, Side, set_min_scores, side_of
from daskmds.profile.rules import CENTRED, SHAPE, Rules
from daskmds.profile.vectors import SPAN
from daskmds.profile.visits import Limits
from daskmds.profile.windows import Mask

SWEEP = 0  # as a core's height
_BANDS = SPAN, 4 * SPAN, 16 * SPAN  # ties that lie farther apart are too few to matter
_LEAST_BANDED = 2**12  # windows; fewer have too few ties to matter
_LIMITS = Limits()
_FEW = 1 / 32  # of the windows
_TIE = 1e-9  # of a window's squares: a seed that leaves less may be a perfect match


TileFunction = Callable[[Block, Block, Rules], tuple[Keys, Keys]]


def sides(rows: Block, columns: Block, rules: Rules) -> tuple[Side, Side]:
    """With `past_only`, no row can improve."""
    ours = rules.describe(rows.samples, rows.first)
    theirs = ours if rows is columns else rules.describe(columns.samples, columns.first)
    m, is_centred = rules.window, rules.normalize == CENTRED
    units = None if rules.normalize == SHAPE else euclidean.units_of(ours, theirs, m, is_centred)
    across = side_of(columns, theirs, rows, m, units)
    if rules.past_only:
        rows = rows._replace(keys=np.full(len(rows.keys), UNBEATABLE))
    down = across if rows is columns else side_of(rows, ours, columns, m, units)
    if units:
        flats.drop_spare(down, across, rules)
    return down, across


def compute_tile(rows: Block, columns: Block, rules: Rules, height: int = SWEEP) -> tuple[Keys, Keys]:
    """Improve both blocks' keys by all their pairs with column - row > exclusion. `height` affects speed only."""
    down, across = sides(rows, columns, rules)
    m, nearest = rules.window, rules.exclusion + 1
    if rows is columns and len(down.keys) >= _LEAST_BANDED:
        nearest = _settle_ties(down, across, m, nearest)
    elif rules.boundary and len(down.keys) >= _LEAST_BANDED:
        _settle_ties_of_join(down, across, m)
    valid_rows, valid_columns = down.inverse > 0, across.inverse > 0
    if min(down.min_score.min(), across.min_score.min()) < np.inf:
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
    is_open = side.min_score < np.inf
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


def _settle_ties(rows: Side, columns: Side, m: int, nearest: int) -> int:
    """Sweep ever wider bands of offsets while many windows may have perfect matches. Return the first offset left.

    Such matches tie, as all along a ramp, and no filter tells ties apart. But the nearest wins, so a window that has
    one in the bands needs no more.
    """
    valid = columns.inverse > 0
    valid_rows = valid if rows is columns else rows.inverse > 0
    for width in _BANDS:
        if nearest >= len(valid) or _may_tie(columns).sum() <= _FEW * valid.sum():
            break
        _visit_all(rows, valid_rows, columns, valid, m, range(nearest, nearest + width))
        nearest += width
        set_min_scores(columns, rows.first, rows.first + len(valid), nearest)
    return nearest


def _settle_ties_of_join(rows: Side, columns: Side, m: int) -> None:
    """Likewise, with bands of the last rows, which are the nearest. Those searched take no further part."""
    valid, stop = columns.inverse > 0, len(rows.keys)
    for width in _BANDS:
        if not stop or _may_tie(columns).sum() <= _FEW * valid.sum():
            break
        start, band = max(stop - width, 0), rows.inverse > 0
        band[:start] = False
        _visit_all(rows, band, columns, valid & _open_span(columns), m, range(1, MOST_SAMPLES))
        rows.inverse[start:], stop = 0, start
        set_min_scores(columns, rows.first, rows.first + stop, 0)


def _may_tie(side: Side) -> Mask:
    is_perfect = side.keys >> 32 <= SEED_PENALTY
    if side.sizes:
        is_perfect |= side.min_score >= -_TIE * side.windows.norm**2
    return (is_perfect | (side.keys == NO_MATCH)) & (side.min_score < np.inf)
