"""A profile's work: what the store knew, what the input adds, and the checkpoints on the way."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from daskmds import durations, tasks
from daskmds.errors import InputError, refuse_changed, whole_number
from daskmds.history.series import Series
from daskmds.profile import devices, pilot, plan, resume
from daskmds.profile.approximate import approximate_matches
from daskmds.profile.kernel import Rules
from daskmds.profile.matches import MOST_SAMPLES, NO_MATCH
from daskmds.profile.neighborhoods import Neighborhoods
from daskmds.profile.periods import suggestion
from daskmds.profile.plan import Search
from daskmds.profile.tiles import run_tiles
from daskmds.profile.windows import MISSING, OK, rescaled
from daskmds.progress import progress_bar
from daskmds.read.grid import mend_for_gaps, step_of
from daskmds.store.checkpoints import Checkpoints
from daskmds.store.results import announce, attributes, withdraw
from daskmds.store.writer import Writer

LEAST_WINDOW = 4
_WORTH_SEEDING = 1e10  # pairs; a shorter search is swept as it is, and compiles less
_LEAST_SEEDED_WINDOW = 64


@dataclass
class Job:
    series: Series
    rules: Rules
    scaled: Neighborhoods  # the windows and the rules, in units that float64 can square
    search: Search
    resumed: bool  # whether the search is the store's own, of this very series
    device: str


def _rules(
    series: xr.DataArray, window: durations.Length | None, exclusion: durations.Length | None, noise_floor: float
) -> Rules:
    step = step_of(series)

    def samples(name: str, length: durations.Length) -> int:
        if durations.is_count(length):
            return durations.count(name, length, 0)
        span = durations.nanoseconds(name, length)
        if step is None:
            raise InputError(f"{name}={length!r} is a duration, but the series has no clock. Give a count of samples.")
        return round(span / step)

    if window is None:
        raise InputError(f"Give a window. {suggestion(series.values, step)}")
    m, n = samples("window", window), len(series.values)
    if m < LEAST_WINDOW:
        raise InputError(
            f"The window is too small: {window!r} is {m} samples, and a shape needs {LEAST_WINDOW}. "
            "Give a longer window, or read the series with a shorter step (every)."
        )
    apart = -(-m // 4) if exclusion is None else whole_number("exclusion", samples("exclusion", exclusion), 0)
    if n < m + apart + 1:
        raise InputError(
            f"The series is too short, or the window too large: two windows of {m:,} samples more than {apart:,} "
            f"apart need {m + apart + 1:,} samples, and it has {n:,}. Give a shorter window or more data."
        )
    if n > MOST_SAMPLES:
        raise InputError(
            f"The series has {n:,} samples and the limit is {MOST_SAMPLES:,}. Average it to a longer step."
        )
    if not (isinstance(noise_floor, Real) and 0 <= float(noise_floor) < np.inf):
        raise InputError(f"noise_floor must be a number from 0 up, in the data's units, not {noise_floor!r}.")
    return Rules(m, apart, float(noise_floor))


def _check_gaps(series: Series, status: NDArray[np.int8], m: int, allow_gaps: bool) -> None:
    whole, present = np.count_nonzero(status != MISSING), np.count_nonzero(np.isfinite(series.array.values))
    if not present:
        raise InputError("All of the series is missing (NaN or infinite). Check the column and the `missing` codes.")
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
) -> Job:
    """Check the options against the store and plan what is left. Nothing is written."""
    devices.check(device)
    history, values = series.history, series.array.values
    rules = _rules(series.array, window, exclusion, noise_floor)
    samples, factor = rescaled(values)
    scaled = Neighborhoods(samples, rules._replace(noise_floor=rules.noise_floor * factor))
    _check_gaps(series, scaled.status, rules.window, allow_gaps)
    stored, step = history.manifest.settings, series.array.attrs.get("step")
    if not revise and stored.get("step", step) == step:  # on another step, a duration is another count
        refuse_changed(stored, rules._asdict(), "a profile")
    history.manifest.settings = rules._asdict() | {"step": step}
    history.revised |= any(history.manifest.settings[name] != value for name, value in stored.items())
    earlier = resume.load(history.store, rules)
    resumed = earlier is not None and np.array_equal(earlier[0], values, equal_nan=True)
    search = earlier[1] if earlier and resumed else plan.plan(values, rules.window, earlier)
    search.cut(scaled.status == OK, plan.block_length(len(search.keys), rules.window))
    return Job(series, rules, scaled, search, resumed, device)


def plain_method(job: Job) -> pilot.Method:
    return pilot.ON_GPU if job.device == devices.CUDA else pilot.SWEEPING


def choose_method(job: Job) -> pilot.Method:
    """Seed a long search, choose how its tiles are searched, and size them for that."""
    search, rules, valid = job.search, job.scaled.rules, job.scaled.status == OK
    if job.device == devices.CUDA:
        search.cut(valid, plan.block_length_for_gpus(len(valid), rules.window, tasks.process_count()))
        return pilot.ON_GPU
    method, most_pairs = pilot.SWEEPING, min(search.left(), float(valid.sum()) ** 2 / 2)
    if most_pairs > _WORTH_SEEDING and rules.window >= _LEAST_SEEDED_WINDOW:
        # Good matches from the start let the bound rule out more, and spare the tiles many that are soon beaten.
        if (unmatched := valid & (search.keys == NO_MATCH)).any():
            approximate_matches(job.scaled, search.keys, int(unmatched.argmax()))
        method = pilot.choose(job.scaled.samples, rules, search, float(valid.mean()))
    search.cut(valid, plan.block_length(len(valid), rules.window, method.cost, tasks.thread_count()))
    return method


def complete(job: Job, writer: Writer | None, progress: bool | None, approximate: bool = False) -> None:
    """Commit the history. Then compute the tiles that are left or, if `approximate`, only seed their matches."""
    search, values = job.search, job.series.array.values
    method = plain_method(job)
    if writer and job.series.history.revised and "salient" in attributes(writer):
        withdraw(writer, "salient", remove=True)
    job.series.history.commit(writer)
    if search.todo.any() and approximate:
        approximate_matches(job.scaled, search.keys, method=method)
    elif search.todo.any():
        method = choose_method(job)
    effort = search.effort()
    left = float(effort[search.todo].sum())
    save = resume.saver(values, job.rules, search, has_series=job.resumed)
    if writer:
        announce(writer, "profile")
        if not job.resumed:
            save(writer)

    def merged(i: int, j: int) -> None:
        advance(effort[i, j])
        checkpoints.add(effort[i, j])

    if approximate:
        return
    with (
        progress_bar("profile", left, progress) as advance,
        Checkpoints(writer, left, save, effort.sum() - left) as checkpoints,
    ):
        run_tiles(job.scaled.samples, job.scaled.rules, search, method.tile, merged)
