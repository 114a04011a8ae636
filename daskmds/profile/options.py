"""A profile's options, checked against the series and the store."""

from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from daskmds import durations
from daskmds.errors import InputError, refuse_changed, whole_number
from daskmds.history.held import History
from daskmds.history.series import Series
from daskmds.profile import devices
from daskmds.profile.comparable import comparable
from daskmds.profile.job import Job, planned
from daskmds.profile.matches import MOST_SAMPLES
from daskmds.profile.periods import suggestion
from daskmds.profile.rules import SHAPE, Rules, normalization
from daskmds.profile.windows import MISSING, Floats
from daskmds.read.grid import mend_for_gaps, step_of
from daskmds.store.results import fingerprint

LEAST_WINDOW = 4
_DEFAULTS: dict[str, Any] = {"normalize": True, "past_only": False}  # of a store that does not name them


def samples_in(name: str, length: durations.Length, series: xr.DataArray) -> int:
    if durations.is_count(length):
        return durations.count(name, length, 0)
    span, step = durations.nanoseconds(name, length), step_of(series)
    if step is None:
        raise InputError(f"{name}={length!r} is a duration, but the series has no clock. Give a count of samples.")
    return round(span / step)


def is_auto(window: durations.Length | None) -> bool:
    return window is None or str(window).lower() == "auto"


def window_in(window: durations.Length | None, series: xr.DataArray) -> int:
    if window is None or is_auto(window):
        hint = suggestion(series.values, step_of(series))
        raise InputError(f"Give a window; only a salient map chooses its own. {hint}")
    if (m := samples_in("window", window, series)) < LEAST_WINDOW:
        raise InputError(
            f"The window is too small: {window!r} is {m} samples, and a shape needs {LEAST_WINDOW}. "
            "Give a longer window, or read the series with a shorter step (every)."
        )
    return m


def checked_floor(noise_floor: Any) -> float:
    if not (isinstance(noise_floor, Real) and 0 <= float(noise_floor) < np.inf):
        raise InputError(f"noise_floor must be a number from 0 up, in the data's units, not {noise_floor!r}.")
    return float(noise_floor)


def _exclusion(exclusion: durations.Length | None, series: xr.DataArray, m: int) -> int:
    apart = samples_in("exclusion", exclusion, series) if exclusion is not None else -(-m // 4)
    if series.size < m + whole_number("exclusion", apart, 0) + 1:
        raise InputError(
            f"The series is too short, or the window too large: two windows of {m:,} samples more than {apart:,} "
            f"apart need {m + apart + 1:,} samples, and it has {series.size:,}. Give a shorter window or more data."
        )
    return apart


def _joined(other: Floats, values: Floats, m: int) -> Floats:
    for name, own in ("The series", values), ("against", other):
        if len(own) < m:
            raise InputError(f"{name} is too short, or the window too large: it has {len(own):,} samples, not {m:,}.")
    return np.concatenate([other, [np.nan], values])


def _keep_settings(history: History, rules: Rules, other: Floats | None, step: str | None, revise: bool) -> None:
    """Refuse what differs from the store's. The other series may grow, and its last step go on filling."""
    stored = history.manifest.settings and _DEFAULTS | history.manifest.settings
    known, digest = stored.get("against") or (0, None)
    has_same_other = digest == (None if other is None else fingerprint(other[:known]))
    if stored and not revise and stored.get("step", step) == step:  # on another step, a duration is another count
        if not has_same_other:
            held = "against a series that this run's does not begin with" if digest else "without against"
            held = held if other is not None else "against another series, and this run gives none"
            raise InputError(
                f"The store holds a profile {held}. Give all of the same series, with any newer samples; or set "
                "revise, which keeps the history; or name another store."
            )
        refuse_changed(stored, rules.options(), "a profile")
    settings = rules.options() | {"step": step}
    history.revised |= not has_same_other and bool(stored)
    history.revised |= any(stored.get(name, value) != value for name, value in settings.items())
    history.manifest.settings = settings | (
        {} if other is None else {"against": [len(other) - 1, fingerprint(other[:-1])]}
    )


def present_in(values: Floats) -> int:
    if not (present := int(np.count_nonzero(np.isfinite(values)))):
        raise InputError("All of the series is missing (NaN or infinite). Check the column and the `missing` codes.")
    return present


def _check_gaps(series: Series, status: NDArray[np.int8], m: int, allow_gaps: bool) -> None:
    whole, present = np.count_nonzero(status != MISSING), present_in(series.array.values)
    # One long outage is not counted: it loses no window that had readings to lose.
    if not whole or (series.has_holes and not allow_gaps and whole < (present - m + 1) / 2):
        raise InputError(
            f"Missing samples void {1 - whole / len(status):.0%} of the windows. "
            + mend_for_gaps(series.array, m)
            + (" To go on as it is, set allow_gaps." if whole else "")
        )


def prepare(
    series: Series,
    window: durations.Length | None = None,
    exclusion: durations.Length | None = None,
    noise_floor: float = 0,
    revise: bool = False,
    allow_gaps: bool = False,
    device: str = "cpu",
    *,
    normalize: bool | str = True,
    against: Any = None,
    past_only: bool = False,
) -> Job:
    """Check the options against the store and plan what is left. Nothing is written."""
    array, values, other = series.array, series.array.values, None
    m, how, floor = window_in(window, array), normalization(normalize), checked_floor(noise_floor)
    if past_only not in (True, False):
        raise InputError(f"past_only must be True or False, not {past_only!r}.")
    if device == devices.CUDA and how != SHAPE:
        raise InputError("A GPU compares shapes alone. Leave out device, or normalize.")
    devices.check(device)
    if against is None:
        rules = Rules(m, _exclusion(exclusion, array, m), floor, how, bool(past_only))
    elif past_only or exclusion is not None:
        raise InputError(
            "With against, any window of the other series may be a neighbour: leave out exclusion and past_only."
        )
    else:
        other = comparable("against", against, array, how)
        values, rules = _joined(other, values, m), Rules(m, 0, floor, how, True, len(other) + 1)
    if len(values) > MOST_SAMPLES:
        raise InputError(
            f"There are {len(values):,} samples and the limit is {MOST_SAMPLES:,}. Average them to a longer step."
        )
    job = planned(values, rules, series.history.store, device)
    _check_gaps(series, job.scaled.status[rules.boundary :], m, allow_gaps)
    if other is not None and (job.scaled.status[: rules.boundary] == MISSING).all():
        raise InputError("Every window of against holds a missing sample. Read it with a longer max_gap or every.")
    _keep_settings(series.history, rules, other, array.attrs.get("step"), revise)
    return job
