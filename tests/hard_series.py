"""Series on which running sums, epsilons and filters go wrong."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st


def walk(n, seed=0):
    return np.random.default_rng(seed).normal(size=n).cumsum()


def with_values(series, places, value):
    series = series.copy()
    series[places] = value
    return series


def hard_series(n=900, seed=0):
    rng = np.random.default_rng(seed)
    x, noise, k = walk(n, seed), rng.normal(size=n), np.arange(n)
    return {
        "walk": x,
        "noise": noise,
        "nan and inf": with_values(x, [0, n // 3, n // 3 + 5, n - 1], [np.nan, np.inf, -np.inf, np.nan]),
        "flat stretches": with_values(x, (k // (n // 7)) % 3 == 1, 0.1),
        "offset": x + 1e9,
        "tiny units": x * 1e-20,
        "denormal squares": x * 1e-200,
        "huge units": x * 1e200,
        "counter overflow": with_values(x, n // 4, 2**32 - 1),
        "netcdf fill": with_values(x, n // 4, 9.97e36),
        "loud then quiet": noise * np.where(k < n // 2, 1e8, 1e-4),
        "fading": noise * np.exp(-k * (60 / n)),
        "swelling": noise * np.exp(k * (60 / n)),
        "exact repeats": np.resize(x[:97], n),
        "near repeats": np.resize(x[:97], n) + 1e-5 * noise,
        "periodic integers": (k % 7) ** 2,
        "small integers": rng.integers(0, 3, n).astype(np.uint8),
        "float32": (x + 1e4).astype(np.float32),
        "trend": k + 1e-3 * noise,
        "steps": np.repeat(rng.integers(0, 2, n) * 2000.0, rng.integers(1, 90, n))[:n] + 1e-3 * noise,
    }


def with_voids(n=900, seed=0):
    """The hard series, and some on which the bound is tight or void."""
    rng, k = np.random.default_rng(seed), np.arange(n)
    return hard_series(n, seed) | {
        "spikes of all sizes": with_values(walk(n, seed), rng.integers(n, size=9), 10.0 ** np.arange(2, 20, 2)),
        "flat between pulses": (k % 131 < 2) * rng.normal(size=n),
        "gaps everywhere": with_values(walk(n, seed), k % 157 == 0, np.nan),
        "sawtooth": k % 211 * 0.1,
        "sine": np.sin(k / 9.7),
        "one arch": np.abs(k - n / 2.0) + rng.normal(size=n),
    }


def drawn(data, family, longest=900):
    """A series of this family with a few bad samples, a window and an exclusion."""
    n, seed = data.draw(st.integers(30, longest)), data.draw(st.integers(0, 1000))
    m, choices = data.draw(st.integers(4, n // 3)), family(n, seed)
    exclusion = data.draw(st.none() | st.integers(0, n - m - 1))
    series = choices[data.draw(st.sampled_from(list(choices)))].astype(float)
    for at in data.draw(st.lists(st.integers(0, n - 1), max_size=2)):
        series[at] = data.draw(st.sampled_from([np.nan, np.inf, 0, 1e6 * series[at]]))
    assume(np.isfinite(np.lib.stride_tricks.sliding_window_view(series, m)).all(1).any())
    return series, m, exclusion
