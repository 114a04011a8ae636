"""Running totals."""

import numpy as np

from daskmds.errors import InputError
from daskmds.read.numbers import Floats


def refuse_running_total(values: Floats, name: str, cumulative: bool | None) -> None:
    """Refuse a running total that is not said to be one, and the reverse."""
    if cumulative and np.count_nonzero(values[1:] < values[:-1]) > (len(values) - 1) / 4:
        raise InputError(f"{name!r} falls too often to be a running total. Leave cumulative out.")
    # Most series fall often, which their first readings show.
    if cumulative is not None or np.count_nonzero(values[1:100_000] < values[:-1][:99_999]) > 2_000:
        return
    values = values[np.isfinite(values)]
    falls, rises = values[1:] < values[:-1], np.count_nonzero(values[1:] > values[:-1])
    resets_only = (values[1:][falls] < 0.5 * values[:-1][falls]).all() and falls.sum() <= 0.02 * rises
    if rises >= 10 and resets_only:
        raise InputError(
            f"{name!r} only rises, as a running total does. Set cumulative=True to analyse its rise "
            "over each step, or cumulative=False to take it as it is."
        )


def _lapses(totals: Floats) -> tuple[list[tuple[int, int]], list[int]]:
    """The spans in which a total leaves its course and is back at once, by a dropout or a glitch; and its resets."""
    places = np.flatnonzero(np.isfinite(totals))
    places = places[np.diff(totals[places], prepend=np.nan) != 0]
    levels, spans, resets = totals[places], [], []
    for k in np.flatnonzero(levels[1:] < levels[:-1]) + 1:
        if k + 1 < len(levels) and levels[k + 1] >= levels[k - 1]:
            spans.append((places[k], places[k + 1]))
        elif k > 1 and levels[k] >= levels[k - 2] > 0:
            spans.append((places[k - 1], places[k]))
        else:
            resets.append(places[k])
    if len(levels) > 2 and levels[0] == 0 and levels[1] > 100 * np.abs(np.diff(levels[1:])).max():
        spans.append((0, places[1]))
    return spans, resets


def resets_of(totals: Floats) -> list[int]:
    return _lapses(totals)[1]


def rises_of(totals: Floats, source: Floats, spread: bool) -> Floats:
    """Differences rounded to the source's precision, so that a steady counter is flat. A reset is missing."""
    rises = np.append(np.nan, np.diff(totals))
    known = source[np.isfinite(source)]
    if len(known):
        most = 13 - int(np.log10(np.abs(known).max() or 1))
        sample = known[:: max(1, len(known) // 10_000)]
        kind = np.float32 if (sample.astype(np.float32) == sample).all() else np.float64
        exact = (
            d for d in range(most) if all((x.round(d).astype(kind) == x.astype(kind)).all() for x in (sample, known))
        )
        rises = rises.round(min(next(exact, most) + 2 * (spread and kind is np.float64), most))
    for first, last in _lapses(totals)[0]:
        rises[first : last + 1] = np.nan
    rises[rises < 0] = np.nan
    return rises
