import numpy as np
import pytest
from hard_series import walk
from oracles import saving, z_normalised

from daskmds.profile.windows import describe
from daskmds.salient.description_length import savings

PERIOD = 200


def repeats(kind):
    """Six noisy copies of one cycle, on an offset."""
    rng = np.random.default_rng(0)
    cycle, noise = {
        "walk": (walk(PERIOD), walk(6 * PERIOD, 1) / 2),
        "wave": (np.sin(np.arange(PERIOD) ** 2 / 300), rng.normal(size=6 * PERIOD) / 2),
        "spikes": (1.0 * (np.arange(PERIOD) % 23 == 2), rng.normal(size=6 * PERIOD) / 100),
    }[kind]
    return 1e6 + np.tile(cycle, 6) + noise


@pytest.mark.parametrize("m", [6, 31, 32, 150])
@pytest.mark.parametrize("kind", ["walk", "wave", "spikes"])
def test_savings_follow_the_formula(kind, m):
    series, rng = repeats(kind), np.random.default_rng(m)
    z, windows = z_normalised(series, m), describe(series, m)
    floor = rng.choice([0.003, 0.3], len(z)).astype(np.float32)
    starts = np.r_[PERIOD : len(z) : PERIOD, rng.integers(1, len(z), 20)]  # copies of the first window, and others
    expected = [saving(z[start], z[0], floor[start]) for start in starts]
    np.testing.assert_allclose(savings(windows, floor, starts, z[0]), expected, rtol=1e-3, atol=0.01)


def test_each_window_may_have_its_own_shape_and_span():
    series, rng = repeats("walk"), np.random.default_rng(0)
    z, windows = z_normalised(series, 100), describe(series, 100)
    floor, starts = np.full(len(z), 0.003, np.float32), rng.integers(PERIOD, len(z), 20)
    spans = np.column_stack([rng.integers(0, 40, 20), rng.integers(60, 101, 20)])
    expected = [
        saving(z[start, low:high], z[start - PERIOD, low:high], 0.003)
        for start, (low, high) in zip(starts, spans, strict=True)
    ]
    found = savings(windows, floor, starts, z[starts - PERIOD], spans)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=0.01)
