"""Sample rates that change."""

from typing import NamedTuple

import numpy as np

from daskmds import durations
from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times

_JITTER = 1.2  # the most by which a step differs from the one before, at one rate
_CHANGE = 1.4
_SHORT_RUN, _LONG_RUN = 6, 24  # steps
_LONG_SHARE = 0.05  # of the time, for which a short run counts as a long one


class Rate(NamedTuple):
    start: int
    step: int


def changing_rates(times: Times) -> list[Rate]:
    """The successive rates of a clock that keeps to one for a stretch and then to another; none if it does not."""
    steps = np.diff(times)
    unequal = np.flatnonzero(steps[1:] != steps[:-1])
    ratios = steps[unequal + 1] / steps[unequal]
    edges = np.r_[0, unequal[(ratios > _JITTER) | (ratios < 1 / _JITTER)] + 1, len(steps)]
    counts, spans = np.diff(edges), np.diff(times[edges])
    if counts[counts >= _SHORT_RUN].sum() < len(steps) / 2:
        return []
    is_long = (counts >= _LONG_RUN) | ((counts >= _SHORT_RUN) & (spans >= _LONG_SHARE * spans.sum()))
    starts, means = edges[:-1][is_long], (spans / counts)[is_long]
    firsts = np.flatnonzero(np.abs(np.diff(np.log(means), prepend=-1e9)) > np.log(_CHANGE))
    rates = [Rate(int(times[at]), int(np.median(steps[at : at + _SHORT_RUN - 1]))) for at in starts[firsts]]
    return rates if rates[1:] else []


def are_amounts(times: Times, values: Floats, rates: list[Rate]) -> bool:
    """Whether the readings change as the step does, as energy per interval would."""
    edges = [*np.searchsorted(times, [rate.start for rate in rates]), len(times)]
    before, after = (np.abs(np.nan_to_num(values[edges[k] : edges[k + 1]])).mean() for k in (0, 1))
    change = np.log(rates[1].step / rates[0].step)
    return bool(before and after and abs(np.log(after / before) / change - 1) < 0.4)


def spelt(step: int) -> str:
    """As `every` takes it, and no shorter."""
    months = round(step / durations.MONTH)
    is_monthly = months and abs(step - months * durations.MONTH) < 3 * durations.DAY
    return durations.spell(months * durations.MONTH if is_monthly else durations.rounded_up(step))
