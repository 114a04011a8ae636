"""Slow, obvious twins of the algorithms."""

import math
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist


def z_normalised(series, m, noise_floor=0):
    """Every window; NaN where it is missing or flat."""
    rows = sliding_window_view(np.asarray(series, float), m)
    with np.errstate(all="ignore"):
        valid = np.isfinite(rows).all(1) & (np.ptp(rows, axis=1) > noise_floor)
        rows = rows - rows[:, :1]
        rows /= np.abs(rows).max(1, keepdims=True)
        rows -= rows.mean(1, keepdims=True)
        return np.where(valid[:, None], rows / rows.std(1, keepdims=True), np.nan)


def correlations(series, m, exclusion, noise_floor=0):
    z = z_normalised(series, m, noise_floor)
    table = np.nan_to_num(z @ z.T / m, nan=-np.inf)
    table[np.abs(np.subtract.outer(*[np.arange(len(z))] * 2)) <= exclusion] = -np.inf
    return table


def assert_exact(profile, series, m, exclusion=None, noise_floor=0):
    table = correlations(series, m, math.ceil(m / 4) if exclusion is None else exclusion, noise_floor)
    z, best = z_normalised(series, m, noise_floor), table.max(1)
    neighbor, distance = profile["neighbor"].values, profile["distance"].values
    matched = np.flatnonzero(best > -np.inf)
    assert len(neighbor) == len(series)
    np.testing.assert_array_equal(np.flatnonzero(neighbor >= 0), matched)
    np.testing.assert_array_equal(np.flatnonzero(~np.isnan(distance)), matched)
    assert (best[matched] - table[matched, neighbor[matched]]).max(initial=0) <= 1e-8
    direct = np.linalg.norm(z[matched] - z[neighbor[matched]], axis=1)
    np.testing.assert_allclose(distance[matched], direct, rtol=1e-9, atol=1e-9)


def compared(series, m, normalize):
    """Every window as `normalize` leaves it; NaN where it takes no part."""
    if normalize is True:
        return z_normalised(series, m)
    rows = sliding_window_view(np.asarray(series, float), m)
    with np.errstate(all="ignore"):
        if normalize == "mean":
            rows = rows - np.median(rows, axis=1, keepdims=True)
            rows = rows - rows.mean(1, keepdims=True)
        return np.where(np.isfinite(rows).all(1, keepdims=True), rows, np.nan)


def assert_nearest(profile, series, m, normalize, against=None, past_only=False, exclusion=None):
    """To 1e-6 of the distance, beyond the rounding of the windows' means."""
    ours, theirs = (compared(own, m, normalize) for own in (series, series if against is None else against))
    sizes = np.abs(ours[~np.isnan(ours)])
    unit = 2.0 ** np.round(np.log2(np.median(sizes[sizes > 0]))) if sizes.any() else 1  # so that squares fit
    ours, theirs = ours / unit, theirs / unit
    table = np.nan_to_num(cdist(ours, theirs), nan=np.inf, posinf=np.inf)
    if against is None:
        apart = np.subtract.outer(*[np.arange(len(ours))] * 2)
        table[(apart if past_only else abs(apart)) <= (math.ceil(m / 4) if exclusion is None else exclusion)] = np.inf
    best, neighbor = table.min(1), profile["neighbor"].values
    matched = np.flatnonzero(best < np.inf)
    assert len(neighbor) == len(series)
    np.testing.assert_array_equal(np.flatnonzero(neighbor >= 0), matched)
    np.testing.assert_array_equal(np.flatnonzero(profile["distance"].notnull()), matched)
    found, best, norms = table[matched, neighbor[matched]], best[matched], np.linalg.norm(ours[matched], axis=1)
    rounding = {True: 1e-4, "mean": 2e-11, False: 0}[normalize] * norms
    assert (found <= best * (1 + 1e-6) + rounding).all()
    rounding = np.minimum(rounding, 1e-9 * norms)
    assert (abs(profile["distance"].values[matched] / unit - found) <= 1e-8 * found + rounding).all()


def paper_selection(profile, bits, candidates):
    """Tables I to III, rescoring everything in every round. Return (start, is a hypothesis, total) for each pick."""
    m = profile.attrs["window"]
    z = z_normalised(profile["value"].values, m)
    symbols = np.floor((z - np.nanmin(z)) / (np.nanmax(z) - np.nanmin(z)) * (2**bits - 1) + 0.5) + 1
    live = np.nan_to_num(profile["distance"].values[: len(z)], nan=np.inf)
    neighbor, plain = profile["neighbor"].values, m * bits

    def reduced(one, other):
        return np.count_nonzero(symbols[one] != symbols[other]) * (math.log2(m) + bits)

    def total(hypotheses, compressibles):
        coded = sum(min(reduced(c, h) for h in hypotheses) + math.log2(len(hypotheses)) for c in compressibles)
        return coded + plain * (len(z) - len(compressibles))

    hypotheses, compressibles, picks, to_beat = [], [], [], plain * len(z)
    while np.isfinite(live).any():
        left, best = live.copy(), None
        for _ in range(candidates):
            start = int(left.argmin())
            if np.isinf(left[start]):
                break
            left[max(0, start - m // 2) : start + m // 2 + 1] = np.inf
            as_compressible = min((reduced(start, h) for h in hypotheses), default=np.inf)
            for cost, is_hypothesis in (reduced(start, neighbor[start]), True), (as_compressible, False):
                if best is None or cost < best[0]:
                    best = cost, start, is_hypothesis
        _, start, is_hypothesis = best
        live[max(0, start - m // 2) : start + m // 2 + 1] = np.inf
        (hypotheses if is_hypothesis else compressibles).append(start)
        cost = total(hypotheses, compressibles)
        if not is_hypothesis:
            if cost > to_beat:
                break
            to_beat = cost
        picks.append((start, is_hypothesis, cost))
    return picks


def saving(window, shape, floor):
    """The bits that a shape saves on a z-normalised window, by the formula of docs/selection.md."""

    def slope(y, x):
        return x @ y / (x @ x)

    def as_walk(x):
        return np.abs(np.diff(x)).mean()

    def as_ar1(x):
        residuals = x[1:] - min(slope(x[1:], x[:-1]), 1) * x[:-1]
        return np.abs(residuals - residuals.mean()).mean()

    def at_one_resolution(x, t):
        by_levels = x - max(slope(x[:-1], t[:-1]), 0) * t
        by_steps = x - max(slope(np.diff(x), np.diff(t)), 0) * t
        without = min(as_walk(x), as_ar1(x))
        with_shape = min(as_walk(by_levels), as_ar1(by_levels), as_walk(by_steps))
        return max(len(x) - 4, 1) * math.log2((without + floor) / (with_shape + floor))

    def averaged(x, factor):
        return x[: len(x) // factor * factor].reshape(-1, factor).mean(1)

    factors = [1] + [2**k for k in range(1, 20) if len(window) // 2**k >= 16]
    best = max(at_one_resolution(averaged(window, factor), averaged(shape, factor)) for factor in factors)
    x, t = window[:-1], shape[:-1]
    spikes = (x @ x) ** 2 / (x**4).sum()  # their number, if they are equally high
    if abs(slope(window[1:], x)) < 0.3 and spikes < len(window) / 4:
        return min(best, (spikes * slope(x, t) * slope(t, x) - 1) * math.log2(len(window)))
    return best


def change_test(before, after):
    """The test of docs/streams.md on two lists of blocks of records, over every choice of the later blocks.

    Return the p-value and the item that stands out most.
    """
    blocks = [*before, *after]
    records, rows = np.concatenate(blocks), np.array([len(block) for block in blocks])
    items = np.flatnonzero(records.std(0) > 0)
    choices = [list(later) for later in combinations(range(len(blocks)), len(after))]  # the last is as observed
    share = len(before) * len(after) / len(blocks)
    least_variance = (0.01 * share) ** 2 * rows.mean()

    def z_squared(scores, added_variance):
        sums = np.array([scores[later].sum() for later in choices])
        return (sums - sums.mean()) ** 2 / (sums.var() + added_variance)

    def of_pair(a, b):
        x, y = ((records[:, k] - records[:, k].mean()) / records[:, k].std() for k in (a, b))
        influence = x * y - np.mean(x * y) * (x**2 + y**2) / 2  # of each record on the correlation
        totals = np.array([part.sum() for part in np.split(influence, rows.cumsum()[:-1])])
        return z_squared(totals / np.sqrt(rows), least_variance)

    def of_prevalence(item):
        angles = np.arcsin(np.sqrt([block[:, item].mean() for block in blocks]))
        return z_squared((angles - np.average(angles, weights=rows)) * np.sqrt(rows), least_variance + share / 4)

    pairs = np.array([[of_pair(a, b) for b in items if b != a] for a in items])
    statistics = np.array([pairs.sum(1), [of_prevalence(item) for item in items], pairs.max(1)])
    maxima = statistics.max(1).round(3)
    ranks = np.array([[np.sum(row >= value) for value in row] for row in maxima]).T
    extremity = [(min(three), math.prod(three)) for three in ranks.tolist()]
    p_value = np.mean([other <= extremity[-1] for other in extremity])
    return p_value, items[statistics[ranks[-1].argmin(), :, -1].argmax()]
