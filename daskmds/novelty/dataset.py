"""The Dataset that `watch` returns."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds import durations
from daskmds.novelty.frames import SILENT, Cut
from daskmds.novelty.measures import ASPECTS, LOCAL, MEASURES
from daskmds.novelty.verdicts import Verdict
from daskmds.read.grid import step_of
from daskmds.store.alarms import REFERENCE, STATUS_MEANINGS, STILL_FILLING, TESTED, TOO_LITTLE_DATA
from daskmds.variables import amount, facts_of, flags, variable

_ROUNDING = 1e-9
_ASPECT_OF = np.array([measure.aspect for measure in MEASURES])


def _worst_first(verdict: Verdict) -> list[int]:
    return [k for k in np.argsort(-abs(verdict.scores), kind="stable").tolist() if verdict.off[k]]


def _spelt(value: float, kind: str, series: xr.DataArray, block: int, factor: float) -> str:
    if kind == "time":
        samples, step = np.exp(value) * block, step_of(series)
        return durations.about(samples * step / 1e9) if step else f"{samples:,.0f} samples"
    return f"{value:.0%}" if kind == "misfit" else amount(value / factor, series.attrs.get("units"))


def _finding(verdict: Verdict, series: xr.DataArray, block: int, factor: float) -> str:
    """The worst measure of each aspect that is off."""
    sentences: dict[str, str] = {}
    for k in _worst_first(verdict):
        values: Any = verdict.measured.values[k], verdict.band.low[k], verdict.band.high[k]
        values = np.where(np.abs(values) < _ROUNDING * np.abs(values).max(), 0, values)
        now, low, high = (_spelt(value, MEASURES[k].kind, series, block, factor) for value in values)
        earlier = low if low == high else f"{low} to {high}"
        sentences.setdefault(MEASURES[k].aspect, f"{MEASURES[k].phrase} {now} (earlier {earlier})")
    return "; ".join(sentences.values())


def _where(verdict: Verdict, number: int, cut: Cut) -> tuple[int, int]:
    """The start of the most unusual window, and of its nearest earlier one."""
    at = next((LOCAL.index(k) for k in _worst_first(verdict) if k in LOCAL), -1)
    start, place, offset = (int(column[at]) for column in verdict.measured[1:])
    neighbor = cut.frames[verdict.past[place]].first + offset * cut.block if place >= 0 else -1
    return cut.frames[number].first + start * cut.block, neighbor


def assemble(series: xr.DataArray, cut: Cut, judged: dict[int, Verdict | None], factor: float) -> xr.Dataset:
    count, units = len(cut.frames), series.attrs.get("units", "unknown")
    status, scores = np.full(count, TOO_LITTLE_DATA), np.full((count, len(MEASURES)), np.nan)
    reason, finding, places = np.full(count, "", object), np.full(count, "", object), np.full((2, count), -1)
    unusual, onset, ongoing = np.zeros((3, count), bool)
    for k, verdict in judged.items():
        status[k] = TESTED if verdict else REFERENCE
        if verdict:
            scores[k], places[:, k] = abs(verdict.scores), _where(verdict, k, cut)
            unusual[k], onset[k], ongoing[k] = verdict.off.any(), verdict.is_onset, verdict.is_in_episode
            reason[k] = ", ".join(dict.fromkeys(_ASPECT_OF[_worst_first(verdict)]))
            finding[k] = _finding(verdict, series, cut.block, factor)
    status[-1] = STILL_FILLING if cut.is_filling else status[-1]
    for k in (np.flatnonzero(status[1:] == TOO_LITTLE_DATA) + 1).tolist():  # the first may begin before the logger
        reason[k], finding[k] = SILENT, f"{cut.frames[k].missing:.0%} of its time has no readings"
    labels = series[series.dims[0]].values
    times = np.where(places < 0, np.datetime64("NaT", "ns") if labels.dtype.kind == "M" else -1, labels[places])

    def each(values: Any, *about: str) -> xr.Variable:
        return variable("frame", values, *about)

    variables = {
        "status": flags("frame", status, "status of the frame", STATUS_MEANINGS),
        "unusual": each(unusual, "the frame is unlike its past"),
        "onset": each(onset, "an episode begins"),
        "ongoing": each(ongoing, "an episode is open"),
        "score": each(np.fmax.reduce(scores, 1), "how unusual; 1 is the limit"),
        **{
            f"{name}_score": each(np.fmax.reduce(scores[:, name == _ASPECT_OF], 1), f"score in {name}")
            for name in ASPECTS
        },
        "reason": each(reason, "what is off, the worst first"),
        "finding": each(finding, "what is off, in words"),
        "start": each(places[0], "start of the most unusual window, or -1"),
        "time": each(times[0], "time of the most unusual window"),
        "neighbor": each(places[1], "start of its nearest earlier window, or -1"),
        "neighbor_time": each(times[1], "time of its nearest earlier window"),
        "mean": each([frame.mean / factor for frame in cut.frames], "mean of the frame", units),
        "deviation": each([frame.deviation / factor for frame in cut.frames], "standard deviation", units),
        "samples": each([frame.samples for frame in cut.frames], "samples with a reading"),
        "missing": each([frame.missing for frame in cut.frames], "share of the frame without readings"),
    }
    return xr.Dataset(variables, {"frame": cut.axis}, facts_of(series) | cut.facts)
