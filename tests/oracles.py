"""Slow, obvious twins of the series algorithms."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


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
