"""Aligning a family's windows with the edges of their pattern."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from daskmds.profile.windows import OK, Floats, Windows
from daskmds.salient.description_length import Singles
from daskmds.salient.normal_scores import RANKS, SCORES, quantiles_of, ranks, sampled, smoothed
from daskmds.salient.picks import Starts

_FREEDOM = 12  # degrees of it behind each variance, for which lags are pooled
_LEAST_VARIANCE = 0.01  # of the scores, where the series' own is 1
_MEDIAN_LAGS = 5
_EDGE_PENALTY, _OUTSIDE_PENALTY = 0.1, 0.25  # on divergence at a window's edge, and within half a window beyond it


class Aligner:
    def __init__(self, windows: Windows, m: int, roughness: Singles) -> None:
        self.samples, self.valid, self.m, self.roughness = windows.samples, windows.status == OK, m, roughness
        at = sampled(self.samples)
        with np.errstate(invalid="ignore", over="ignore"):
            self.step_quantiles = quantiles_of(self.samples[at + 1] - self.samples[at])

    def best_shift(self, members: Starts) -> int:
        """Find the pattern's edges: the m lags at which the members' steps differ most from the series' at large."""
        m, count, divergence = self.m, len(self.valid), self.divergence(members)
        sums = np.cumsum(divergence)
        merit = sums[m - 1 :] - sums[: 2 * m + 1] - self._off_centre(divergence)
        shifted = members[:, None] + np.arange(-m, m + 1)
        fitting = (self.valid[shifted.clip(0, count - 1)] & (shifted >= 0) & (shifted < count)).sum(0)
        return int(np.where(2 * fitting >= fitting.max(), merit, -np.inf).argmax()) - m

    def divergence(self, members: Starts) -> Floats:
        """For lags from -m to 2m: 1 + twice the Kullback-Leibler divergence of the members' scores from the series'."""
        m, count = self.m, len(members)
        at = (members[:, None] + np.arange(-m, 2 * m)).clip(1, len(self.samples) - 1)
        with np.errstate(invalid="ignore", over="ignore"):
            steps = self.samples[at] - self.samples[at - 1]
        low, high = ranks(self.step_quantiles, steps)
        # A common value, such as standby's 0, takes any of its ranks: only then does it look as usual as it is.
        low, high = np.where(np.isfinite(steps), low, 0), np.where(np.isfinite(steps), high, RANKS)
        scores = SCORES[2 * low + (np.random.default_rng(0).random(at.shape) * (2 * (high - low) + 1)).astype(int)]
        mean, pooled_lags = scores.mean(0, dtype=float), -(-_FREEDOM // (count - 1))
        variance = smoothed(scores.var(0, dtype=float, ddof=1), pooled_lags).clip(0) + _LEAST_VARIANCE
        of_steps = variance + mean**2 - variance / count - np.log(variance)
        return of_steps + self.roughness[at].mean(0, dtype=float) ** 2

    def _off_centre(self, divergence: Floats) -> Floats:
        """A penalty for each shift, least where the pattern is centred and has nothing beside it.

        Without it, two occurrences in a row are cut through the middle. A median keeps single jumps out of it.
        """
        m, side = self.m, self.m // 2
        excess = np.pad(divergence - 1, _MEDIAN_LAGS // 2, "edge")
        excess = np.pad(np.median(sliding_window_view(excess, _MEDIAN_LAGS), axis=1), side, "symmetric")
        weights = np.pad(_EDGE_PENALTY * np.linspace(1, -1, m) ** 2, side, constant_values=_OUTSIDE_PENALTY)
        return fft.irfft(fft.rfft(excess) * fft.rfft(weights, len(excess)), len(excess))[len(weights) - 1 :]
