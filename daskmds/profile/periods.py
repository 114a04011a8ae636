"""A series' own periods, as suggestions for the window."""

import numpy as np

from daskmds import durations
from daskmds.profile.windows import Floats

_LONGEST = 2**21  # samples of one spectrum
_BANDS = 8  # to an octave
_LEAST_SAMPLES, _SHORTEST_PERIOD = 32, 4
_ALPHA, _DAILY_ALPHA = 1e-5, 1e-2  # of a band's test: a daily cycle is no surprise
_LEAST_PROMINENCE = 2.5  # times the background
_LEAST_STRENGTH = 0.02  # of the strongest peak's
_MOST_HARMONICS, _HARMONIC_TOLERANCE = 12, 0.04


def _peaks(values: Floats, day: float) -> list[tuple[float, float]]:
    """The variance and the period of each band of the spectrum that stands out from the octaves around it."""
    from scipy.stats import gamma

    power = np.abs(np.fft.rfft((values - values.mean()) * np.hanning(len(values)))) ** 2 / len(values) ** 2
    edges = np.unique((2 * 2 ** (np.arange(_BANDS * np.log2(max(len(values) / 4, 1))) / _BANDS)).astype(int))
    if len(edges) < _BANDS:
        return []
    widths = np.diff(edges)
    level = np.add.reduceat(power[: edges[-1]], edges[:-1]) / widths + 1e-9 * power.max()
    found = []
    for k in range(2, len(level) - 1):
        below, above = np.median(level[max(0, k - _BANDS) : k - 1]), np.median(level[k + 1 : k + _BANDS + 1])
        freedom = max(widths[k] / 2, 0.7)  # the taper makes neighbouring frequencies alike
        background = max(np.sqrt(below * above), below / 3, above)
        is_daily = edges[k] - 1 <= len(values) / day <= edges[k + 1]
        by_chance = gamma.isf(_DAILY_ALPHA if is_daily else _ALPHA, freedom) / freedom
        is_peak = level[k] == level[max(0, k - 2) : k + 3].max()
        if is_peak and level[k] > background * max(_LEAST_PROMINENCE, by_chance):
            band = np.arange(edges[k - 1], edges[k + 2])
            found.append(
                ((level[k] - background) * widths[k], len(values) / np.average(band, weights=power[band] ** 2))
            )
    return found


def periods(values: Floats, day: float = np.inf) -> list[float]:
    """Up to three, in samples, the strongest first. `day` is in samples too."""
    known = values[np.isfinite(values)]
    if len(known) < _LEAST_SAMPLES:
        return []
    low, usual, high = np.quantile(known[:: 1 + len(known) // 10**5], [0.001, 0.5, 0.999])
    values = np.where(np.isfinite(values), values, usual).clip(low, high) / (max(abs(low), abs(high)) or 1)
    peaks, factor = _peaks(values[:_LONGEST], day), -(-len(values) // _LONGEST)
    if factor > 1:
        means = values[: len(values) // factor * factor].reshape(-1, factor).mean(1)
        peaks += [(strength, period * factor) for strength, period in _peaks(means, day / factor)]
    found: list[float] = []
    for strength, period in sorted(peaks, reverse=True):
        ratios = np.array([other / period for _, other in peaks if other > 1.5 * period] + [p / period for p in found])
        is_harmonic = (np.abs(ratios / ratios.round().clip(1, _MOST_HARMONICS) - 1) < _HARMONIC_TOLERANCE).any()
        if period >= _SHORTEST_PERIOD and not is_harmonic and strength > _LEAST_STRENGTH * max(peaks)[0]:
            found.append(period)
    return found[:3]


def suggestion(values: Floats, step: int | None) -> str:
    found = periods(values, durations.DAY / step if step else np.inf)
    if not found:
        return "The series has no clear period: take about the length of one event of interest."
    spelt = [f"{durations.about(p * step / 1e9)} ({p:.0f} samples)" if step else f"{p:.0f} samples" for p in found]
    first = durations.spell(durations.rounded_up(found[0] * step)) if step else f"{found[0]:.0f}"
    return (
        f"The series has a period of about {', and of '.join(spelt)}. A window of one period, such as {first}, "
        "maps single cycles; one of several maps their rhythm."
    )
