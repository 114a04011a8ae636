"""Values as the normal scores of their ranks in a series, so that neither its units nor its outliers matter."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from daskmds.profile.windows import Floats
from daskmds.salient.picks import Starts

SAMPLE_SIZE = 2**14
RANKS = 256
SCORES = ndtri((np.arange(2 * RANKS + 1) + 1) / (2 * RANKS + 2)).astype(np.float32)  # by twice the rank


def sampled(samples: Floats) -> Starts:
    """Random places in the series, each with two more samples after it."""
    return np.random.default_rng(0).integers(len(samples) - 2, size=SAMPLE_SIZE)


def quantiles_of(values: Floats) -> Floats:
    values = values[np.isfinite(values)]
    return np.quantile(values if len(values) else [0.0], (np.arange(RANKS) + 0.5) / RANKS, method="nearest")


def ranks(quantiles: Floats, values: Floats) -> tuple[Any, Any]:
    """The lowest and the highest rank of each value, which differ where it is common."""
    low = np.searchsorted(quantiles, values)
    ties = np.append(np.searchsorted(quantiles, quantiles, "right"), RANKS)
    return low, np.where(np.append(quantiles, np.nan)[low] == values, ties[low], low)


def smoothed(values: Floats, width: int) -> Floats:
    """The moving average, for statistics of few scores."""
    width = min(max(width, 1), len(values))
    sums = np.cumsum(np.pad(values, (width // 2 + 1, (width - 1) // 2), "symmetric"))
    return (sums[width:] - sums[:-width]) / width
