"""What the families method knows of a series, and its search for the windows that a shape fits."""

from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.special import ndtri

from daskmds import tasks
from daskmds.profile.windows import MISSING, OK, Floats, Windows
from daskmds.salient.code import Singles, savings
from daskmds.salient.picks import Profile, Starts

_RESOLUTION = 0.003  # of a window's standard deviation: finer errors cost nothing more
_BLURRED = 0.1  # a floor at which roughness no longer shows
_SAMPLE = 2**14
_LEVELS = 256


class Stretch(NamedTuple):
    """The windows from `first` on."""

    first: int
    windows: Windows
    floor: Singles
    roughness: Singles

    def peaks(self, shape: Floats, limit: float) -> tuple[Starts, Floats]:
        """One distance profile: the windows that fit the shape better than those around, and their correlations."""
        m, count = len(shape), len(self.floor)
        size = fft.next_fast_len(min(max(8 * m, 4096), count + m), real=True)
        hop = size - m + 1
        # Steps in place of levels, and clipped: an offset or a wild sample would swamp the FFT's rounding.
        steps = np.zeros(-(-count // hop) * hop + m)
        with np.errstate(invalid="ignore", over="ignore"):
            np.subtract(self.windows.samples[1:], self.windows.samples[:-1], out=steps[: count + m - 2])
        steps[~(np.abs(steps) < limit)] = 0
        centred = shape - shape.mean()
        pulse = -np.cumsum(centred) / (np.linalg.norm(centred) or 1)
        spectra = fft.rfft(sliding_window_view(steps, size)[::hop])
        spectra *= fft.rfft(pulse, size).conj()
        cell = max(1, m // 24)
        fit = np.zeros(-(-count // cell) * cell)
        dots = fft.irfft(spectra, size, overwrite_x=True)[:, :hop].ravel()[:count]
        np.divide(dots, self.windows.norm, out=fit[:count], where=self.windows.status == OK)
        best = fit.reshape(-1, cell).argmax(1) + np.arange(0, len(fit), cell)
        tops = np.pad(fit[best], 1)
        best = best[(tops[1:-1] > tops[:-2]) & (tops[1:-1] >= tops[2:]) & (tops[1:-1] > 0)]
        return best + self.first, fit[best]

    def bonuses(self, starts: Starts, texture: Floats) -> Floats:
        """The bits saved by knowing at which lags the window is rough and at which smooth."""
        rows, step = sliding_window_view(self.roughness, len(texture)), max(1, 2**18 // len(texture))
        weights = texture.astype(np.float32)
        dots = [
            np.einsum("ij,j", rows[starts[at : at + step] - self.first], weights) for at in range(0, len(starts), step)
        ]
        bits = np.maximum(np.concatenate([np.empty(0), *dots]) - (texture**2).sum() / 2, 0) / np.log(2)
        return bits * (self.floor[starts - self.first] < _BLURRED)

    def matches(self, shape: Floats, texture: Floats, limit: float) -> tuple[Starts, Floats, Floats]:
        starts = self.peaks(shape, limit)[0]
        return starts, savings(self.windows, self.floor, starts - self.first, shape), self.bonuses(starts, texture)


def _quantiles(values: Floats) -> Floats:
    values = values[np.isfinite(values)]
    return np.quantile(values if len(values) else [0.0], (np.arange(_LEVELS) + 0.5) / _LEVELS, method="nearest")


def _ranks(quantiles: Floats, values: Floats) -> tuple[Any, Any]:
    """The lowest and the highest rank of each value, which differ where it is common."""
    low = np.searchsorted(quantiles, values)
    ties = np.append(np.searchsorted(quantiles, quantiles, "right"), _LEVELS)
    return low, np.where(np.append(quantiles, np.nan)[low] == values, ties[low], low)


_SCORES = ndtri((np.arange(2 * _LEVELS + 1) + 1) / (2 * _LEVELS + 2)).astype(np.float32)  # by twice the rank


class Terrain:
    def __init__(self, profile: Profile) -> None:
        self.profile, self.m, self.windows = profile, profile.m, profile.windows
        self.valid = self.windows.status == OK
        self.count, x = len(self.valid), self.windows.samples
        self.sampled = np.random.default_rng(0).integers(len(x) - 2, size=_SAMPLE)
        norms = self.windows.norm[self.valid]
        self.loud = float(np.quantile(norms[:: 1 + len(norms) // _SAMPLE], 0.75))
        self.limit = 1e9 * self.loud
        length = max(2**17, 32 * self.m)
        self.edges = [*range(0, self.count, length), self.count]
        with np.errstate(invalid="ignore", over="ignore"):
            bends = _quantiles(np.abs(x[self.sampled] - 2 * x[self.sampled + 1] + x[self.sampled + 2]))

        def roughness(at: int) -> Singles:
            with np.errstate(invalid="ignore", over="ignore"):
                sizes = np.abs(np.diff(x[at : at + length + 2], 2))
            return np.where(np.isfinite(sizes), _SCORES[np.add(*_ranks(bends, sizes))], np.float32(0))

        # By sample: the rank of its second difference among the series', as a normal score.
        rough = [np.zeros(2, np.float32), *tasks.on_driver(roughness, range(0, len(x) - 2, length))]
        self.whole = Stretch(0, self.windows, self._floor(), np.concatenate(rough))

    def _floor(self) -> Singles:
        """Beside something much louder, a window's details count for less, as they would on a plot of both."""
        cell = max(1, self.m // 8)
        norms = np.where(self.valid, self.windows.norm, 0)
        firsts = np.arange(0, self.count, cell)
        loudest = np.maximum.reduceat(norms, firsts)
        gaps = np.cumsum(np.logical_or.reduceat(self.windows.status == MISSING, firsts))
        around = loudest.copy()
        for shift in range(1, min(3 * self.m // (2 * cell), len(firsts) - 1) + 1):
            joined = gaps[shift:] == gaps[:-shift]  # what lies across a gap may be another recording
            np.maximum(around[shift:], loudest[:-shift] * joined, out=around[shift:])
            np.maximum(around[:-shift], loudest[shift:] * joined, out=around[:-shift])
        around = around.repeat(cell)[: self.count]
        ratio = np.divide(around, norms, out=around, where=self.valid).clip(max=1e3).astype(np.float32)
        # And a blip on standby, hundreds of times fainter than the usual event, is no event.
        faintness = np.divide(self.loud / 5, norms, out=norms, where=self.valid).clip(max=1e9).astype(np.float32)
        return np.asarray(_RESOLUTION * np.maximum(ratio * ratio * ratio, faintness), np.float32)

    def stretch(self, start: int, stop: int) -> Stretch:
        samples, own = slice(start, stop + self.m - 1), slice(start, stop)
        windows = Windows._make([self.windows.samples[samples], *(array[own] for array in self.windows[1:])])
        return Stretch(start, windows, self.whole.floor[own], self.whole.roughness[samples])

    def savings(self, starts: Starts, shapes: Any, spans: Starts | None = None) -> Floats:
        return savings(self.windows, self.whole.floor, starts, shapes, spans)

    def texture(self, members: Starts) -> Floats:
        """The members' mean roughness by lag, smoothed the more the fewer they are."""
        mean = sliding_window_view(self.whole.roughness, self.m)[members].mean(0, dtype=float)
        return _smoothed(mean, max(self.m // 16, 24 // len(members)))

    def nearby_peaks(self, shape: Floats, around: Starts) -> tuple[Starts, Floats]:
        """As `Stretch.peaks`, in a bounded sample of a long series: around these windows, and spread over the rest."""
        length = max(2**13, 8 * self.m)
        cells = np.union1d(around // length, np.linspace(0, self.count - 1, 32).astype(int) // length)
        groups = np.split(cells, np.flatnonzero(np.diff(cells) > 1) + 1)
        parts = [self.stretch(int(run[0]) * length, min(int(run[-1] + 1) * length, self.count)) for run in groups]
        starts, fits = map(np.concatenate, zip(*(part.peaks(shape, self.limit) for part in parts), strict=True))
        return starts, fits

    def matches(self, shape: Floats, texture: Floats) -> list[Any]:
        """Over the whole series, through Dask if it is long: the peaks' starts, savings and bonuses."""
        parts = [self.stretch(start, stop) for start, stop in pairwise(self.edges)]
        if len(parts) == 1:
            return list(parts[0].matches(shape, texture, self.limit))
        found = tasks.gather(tasks.task(part.matches, shape, texture, self.limit) for part in parts)
        return list(map(np.concatenate, zip(*found, strict=True)))

    @cached_property
    def _steps(self) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            return _quantiles(self.windows.samples[self.sampled + 1] - self.windows.samples[self.sampled])

    def best_shift(self, members: Starts) -> int:
        """Find the pattern's edges: the m lags at which the members' steps differ most from the series' at large."""
        m, count = self.m, len(members)
        at = (members[:, None] + np.arange(-m, 2 * m)).clip(1, len(self.windows.samples) - 1)
        with np.errstate(invalid="ignore", over="ignore"):
            steps = self.windows.samples[at] - self.windows.samples[at - 1]
        low, high = _ranks(self._steps, steps)
        # A common value, such as standby's 0, takes any of its ranks: only then does it look as usual as it is.
        low, high = np.where(np.isfinite(steps), low, 0), np.where(np.isfinite(steps), high, _LEVELS)
        scores = _SCORES[2 * low + (np.random.default_rng(0).random(at.shape) * (2 * (high - low) + 1)).astype(int)]
        mean = scores.mean(0, dtype=float)
        spread = _smoothed(scores.var(0, dtype=float, ddof=1), -(-12 // (count - 1))).clip(0) + 0.01
        divergence = (
            spread + mean**2 - spread / count - np.log(spread) + self.whole.roughness[at].mean(0, dtype=float) ** 2
        )
        # Of shifts that are about as good, take one that centres the pattern and has nothing beside it: two
        # occurrences in a row are otherwise cut through the middle. Single jumps have no say in that.
        body = np.median(sliding_window_view(np.pad(divergence - 1, 2, "edge"), 5), axis=1)
        side = m // 2
        weights = np.pad(0.1 * np.linspace(1, -1, m) ** 2, side, constant_values=0.25)
        body, size = np.pad(body, side, "symmetric"), 3 * m + 2 * side
        off_centre = fft.irfft(fft.rfft(body) * fft.rfft(weights, size), size)[len(weights) - 1 :]
        sums = np.cumsum(divergence)
        shifted = members[:, None] + np.arange(-m, m + 1)
        fitting = (self.valid[shifted.clip(0, self.count - 1)] & (shifted >= 0) & (shifted < self.count)).sum(0)
        merit = np.where(2 * fitting >= fitting.max(), sums[m - 1 :] - sums[: 2 * m + 1] - off_centre, -np.inf)
        return int(merit.argmax()) - m


def _smoothed(values: Floats, width: int) -> Floats:
    width = min(max(width, 1), len(values))
    sums = np.cumsum(np.pad(values, (width // 2 + 1, (width - 1) // 2), "symmetric"))
    return (sums[width:] - sums[:-width]) / width
