"""Distance profiles: the windows that a shape fits, and the bits that it saves on them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from daskmds import tasks
from daskmds.profile.rules import RAW, SHAPE
from daskmds.profile.windows import OK, Floats, Windows, describe
from daskmds.salient.description_length import BY_SHAPE, Comparison, Singles, residual_floor, savings
from daskmds.salient.normal_scores import SAMPLE_SIZE, SCORES, quantiles_of, ranks, sampled, smoothed
from daskmds.salient.picks import Starts, Template

_EVENT_QUANTILE = 0.75  # of the windows' norms: that of the series' usual event
_LARGEST_STEP = 1e9  # in such norms
_ROUGHNESS_FLOOR = 0.1  # a residual floor at which roughness no longer shows
_POOLED_SCORES = 24  # at least, behind the mean roughness at a lag
_PEAK_CELLS = 24  # to a window; each holds one peak at most
_SEGMENT = 2**17  # windows in a task
_SAMPLED_SEGMENT, _SAMPLED_SEGMENTS = 2**13, 32
_MOST_GATHERED = 2**18  # samples copied at once


def peaks(windows: Windows, normalize: int, shape: Floats, largest_step: float) -> tuple[Starts, Floats]:
    """One distance profile: the windows that fit the shape better than those around, and their fits.

    A fit is the correlation or, if sizes count, 1 less the squared distance as a share of both windows' squares.
    """
    m, count = len(shape), len(windows.norm)
    transforms = max(1, round(count / max(8 * m, 4096)))
    size = fft.next_fast_len(-(-count // transforms) + m, real=True)
    hop = size - m + 1
    # Steps in place of levels, and clipped: an offset or an outlier would swamp the FFT's rounding.
    steps = np.zeros(-(-count // hop) * hop + m)
    with np.errstate(invalid="ignore", over="ignore"):
        np.subtract(windows.samples[1:], windows.samples[:-1], out=steps[: count + m - 2])
    steps[~(np.abs(steps) < largest_step)] = 0
    centred = shape - shape.mean()
    norm = np.linalg.norm(centred)
    step_weights = -np.cumsum(centred) / (norm or 1)
    spectra = fft.rfft(sliding_window_view(steps, size)[::hop])
    spectra *= fft.rfft(step_weights, size).conj()
    cell = max(1, m // _PEAK_CELLS)
    correlation = np.zeros(-(-count // cell) * cell)
    dots = fft.irfft(spectra, size, overwrite_x=True)[:, :hop].ravel()[:count]
    np.divide(
        dots,
        _divisors(windows, normalize, shape.mean(), norm or 1, m),
        out=correlation[:count],
        where=windows.status == OK,
    )
    best = correlation.reshape(-1, cell).argmax(1) + np.arange(0, len(correlation), cell)
    maxima = np.pad(correlation[best], 1)
    least = 0 if normalize == SHAPE else 0.5  # it must explain more than it leaves
    best = best[(maxima[1:-1] > maxima[:-2]) & (maxima[1:-1] >= maxima[2:]) & (maxima[1:-1] > least)]
    return best, correlation[best]


def _divisors(own: Windows, normalize: int, mean: float, norm: Any, m: int) -> Floats:
    if normalize == SHAPE:
        return own.norm
    gaps = (own.samples[: len(own.norm)] - mean) + own.mean_offset if normalize == RAW else 0
    with np.errstate(invalid="ignore", over="ignore"):
        return (own.norm**2 + norm**2 + m * gaps**2) / (2 * norm)


class Segment(NamedTuple):
    """The windows from `first` on."""

    first: int
    windows: Windows
    floor: Singles
    roughness: Singles
    comparison: Comparison = BY_SHAPE

    def peaks(self, shape: Floats, largest_step: float) -> tuple[Starts, Floats]:
        starts, fits = peaks(self.windows, self.comparison.normalize, shape, largest_step)
        return starts + self.first, fits

    def roughness_savings(self, starts: Starts, mean_roughness: Floats) -> Floats:
        """The bits saved by knowing at which lags the window is rough and at which smooth."""
        rows, step = (
            sliding_window_view(self.roughness, len(mean_roughness)),
            max(1, _MOST_GATHERED // len(mean_roughness)),
        )
        weights = mean_roughness.astype(np.float32)
        dots = [
            np.einsum("ij,j", rows[starts[at : at + step] - self.first], weights) for at in range(0, len(starts), step)
        ]
        bits = np.maximum(np.concatenate([np.empty(0), *dots]) - (mean_roughness**2).sum() / 2, 0) / np.log(2)
        return np.where(self.floor[starts - self.first] < _ROUGHNESS_FLOOR, bits, 0)


def _rebuilt(
    first: int, samples: Floats, status: Any, floor: Singles, roughness: Singles, comparison: Comparison
) -> Segment:
    """A worker finds the windows' means and norms itself, which halves what the scheduler holds."""
    windows = describe(samples, len(samples) - len(status) + 1, first=first)
    return Segment(first, windows._replace(status=status), floor, roughness, comparison)


def _matches(
    shape: Floats, mean_roughness: Floats, least_fit: float, largest_step: float, segment: Segment
) -> tuple[Starts, Floats, Floats]:
    starts, fits = segment.peaks(shape, largest_step)
    starts = starts[fits >= least_fit]
    saved = savings(segment.windows, segment.floor, starts - segment.first, shape, None, segment.comparison)
    return starts, saved, segment.roughness_savings(starts, mean_roughness)


def roughness_of(samples: Floats, length: int) -> Singles:
    """By sample: the normal score of the size of its second difference. Computed in parts of this length."""
    at = sampled(samples)
    with np.errstate(invalid="ignore", over="ignore"):
        quantiles = quantiles_of(np.abs(samples[at] - 2 * samples[at + 1] + samples[at + 2]))

    def part(first: int) -> Singles:
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = np.abs(np.diff(samples[first : first + length + 2], 2))
        return np.where(np.isfinite(sizes), SCORES[np.add(*ranks(quantiles, sizes))], np.float32(0))

    return np.concatenate([np.zeros(2, np.float32), *tasks.on_driver(part, range(0, len(samples) - 2, length))])


class Matcher:
    """Finds and scores a shape's matches in one series, segment by segment."""

    def __init__(self, windows: Windows, m: int, normalize: int) -> None:
        self.windows, self.m, self.valid = windows, m, windows.status == OK
        self.count, norms = len(self.valid), windows.norm[self.valid]
        comparison = Comparison(normalize, np.sort(norms[:: 1 + len(norms) // SAMPLE_SIZE]))
        event_norm = float(np.quantile(comparison.norms, _EVENT_QUANTILE))
        self.largest_step = _LARGEST_STEP * event_norm
        length = max(_SEGMENT, 32 * m)
        self.whole = Segment(
            0, windows, residual_floor(windows, m, event_norm), roughness_of(windows.samples, length), comparison
        )
        segments = [self.segment(start, min(start + length, self.count)) for start in range(0, self.count, length)]
        self._is_brief = len(segments) == 1
        if tasks.is_remote(self._is_brief):
            calls = [
                tasks.task(_rebuilt, s.first, s.windows.samples, s.windows.status, s.floor, s.roughness, comparison)
                for s in segments
            ]
            self._segments = tasks.persist(calls)
        else:
            self._segments = tasks.share(segments, self._is_brief)

    def segment(self, start: int, stop: int) -> Segment:
        samples, own = slice(start, stop + self.m - 1), slice(start, stop)
        return Segment(
            start,
            self.windows.between(start, stop),
            self.whole.floor[own],
            self.whole.roughness[samples],
            self.whole.comparison,
        )

    def savings(self, starts: Starts, shapes: Any, spans: Starts | None = None) -> Floats:
        return savings(self.windows, self.whole.floor, starts, shapes, spans, self.whole.comparison)

    def mean_roughness(self, members: Starts) -> Floats:
        """The members' mean roughness by lag, smoothed the more the fewer they are."""
        mean = sliding_window_view(self.whole.roughness, self.m)[members].mean(0, dtype=float)
        return smoothed(mean, max(self.m // 16, _POOLED_SCORES // len(members)))

    def nearby_peaks(self, shape: Floats, around: Starts) -> tuple[Starts, Floats]:
        """As `Segment.peaks`, in a bounded sample of a long series: around these windows, and spread over the rest."""
        length = max(_SAMPLED_SEGMENT, 8 * self.m)
        cells = np.union1d(around // length, np.linspace(0, self.count - 1, _SAMPLED_SEGMENTS).astype(int) // length)
        groups = np.split(cells, np.flatnonzero(np.diff(cells) > 1) + 1)
        parts = [self.segment(int(run[0]) * length, min(int(run[-1] + 1) * length, self.count)) for run in groups]
        found = [part.peaks(shape, self.largest_step) for part in parts]
        starts, correlations = map(np.concatenate, zip(*found, strict=True))
        return starts, correlations

    def matches(self, template: Template) -> list[Any]:
        """Over the whole series, through Dask if it is long: the peaks' starts, savings and roughness savings."""
        arguments = template.shape, template.roughness, template.least_fit, self.largest_step
        calls = (tasks.task(_matches, *arguments, needs=[each]) for each in self._segments)
        found = tasks.gather(calls, self._is_brief)
        return list(map(np.concatenate, zip(*found, strict=True)))
