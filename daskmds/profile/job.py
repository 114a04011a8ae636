"""A profile's work: what the store knew, what the input adds, and the checkpoints on the way."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from daskmds import durations
from daskmds.errors import InputError, whole_number
from daskmds.profile.approximate import approximate_matches
from daskmds.profile.matches import MOST_SAMPLES
from daskmds.profile.periods import suggestion
from daskmds.profile.plan import Search, plan
from daskmds.profile.tiles import Rules, run_tiles
from daskmds.profile.windows import MISSING, OK, Floats, Windows, describe, rescaled
from daskmds.progress import progress_bar
from daskmds.read.grid import Gridded, mend_for_gaps, to_grid
from daskmds.read.readings import Readings, extended, from_work, to_work
from daskmds.store.checkpoints import Checkpoints
from daskmds.store.objects import Objects
from daskmds.store.results import announce, fingerprint
from daskmds.store.writer import Work, Writer, load_work

LEAST_WINDOW = 4
_WORTH_SEEDING = 5e9  # pairs


@dataclass
class Job:
    series: Gridded
    rules: Rules
    windows: Windows
    search: Search
    name: str  # of this series, these rules and this plan
    stored: bool  # whether the store already has it


def _rules(
    series: Gridded, window: durations.Length | None, exclusion: durations.Length | None, noise_floor: float
) -> Rules:
    def samples(name: str, length: durations.Length) -> int:
        if durations.is_count(length):
            return durations.count(name, length, 0)
        span = durations.nanoseconds(name, length)
        if series.step is None:
            raise InputError(f"{name}={length!r} is a duration, but the series has no clock. Give a count of samples.")
        return round(span / series.step)

    if window is None:
        raise InputError(f"Give a window. {suggestion(series.values, series.step)}")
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


def _check_gaps(readings: Readings, series: Gridded, windows: Windows, m: int, allow_gaps: bool) -> None:
    whole, present = np.count_nonzero(windows.status != MISSING), np.count_nonzero(np.isfinite(series.values))
    if not present:
        raise InputError("All of the series is missing (NaN or infinite). Check the column and the `missing` codes.")
    # One long outage is not counted: it loses no window that had readings to lose.
    if not whole or (series.has_holes and not allow_gaps and whole < (present - m + 1) / 2):
        raise InputError(
            f"Missing samples void {1 - whole / len(windows.status):.0%} of the windows. {mend_for_gaps(readings, m)}"
            + (" To go on as it is, set allow_gaps." if whole else "")
        )


def _stored_search(store: Objects, start: Work) -> Search:
    later = load_work(store, "matches")
    source = later if later and later.facts["name"] == start.facts["name"] else start
    return Search(source.arrays["keys"], start.arrays["edges"], source.arrays["todo"])


def prepare(
    readings: Readings,
    store: Objects | None,
    window: durations.Length | None = None,
    exclusion: durations.Length | None = None,
    noise_floor: float = 0,
    revise: bool = False,
    allow_gaps: bool = False,
) -> Job:
    """Check the input against the store and plan what is left. Nothing is written."""
    start = load_work(store, "series") if store else None
    known = from_work(start) if start else None
    if known:
        readings = extended(known, readings, revise)
    series = to_grid(readings)
    readings = series.readings
    rules = _rules(series, window, exclusion, noise_floor)
    values, factor = rescaled(series.values)
    windows = describe(values, rules.window, rules.noise_floor * factor)
    _check_gaps(readings, series, windows, rules.window, allow_gaps)
    earlier: tuple[Floats, Search] | None = None
    if store and start:
        different = [name for name, value in rules._asdict().items() if value != start.facts["rules"][name]]
        if different and not revise:
            raise InputError(
                f"{store.name} holds a profile with {different[0]}={start.facts['rules'][different[0]]}, not "
                f"{getattr(rules, different[0])}. Name another store, or set revise to replace it."
            )
        if not different:
            earlier = start.arrays["grid"], _stored_search(store, start)
            if np.array_equal(earlier[0], series.values, equal_nan=True):
                return Job(series, rules, windows, earlier[1], start.facts["name"], readings is known)
    search = plan(series.values, windows.status == OK, rules.window, earlier)
    name = fingerprint(series.values, rules, search.edges, search.todo) if store else ""
    return Job(series, rules, windows, search, name, False)


def complete(job: Job, writer: Writer | None, progress: bool | None, approximate: bool = False) -> None:
    """Compute the tiles that are left or, if `approximate`, only make a first guess at them."""
    search, pairs = job.search, job.search.pairs()
    left = pairs[search.todo].sum()
    rules = job.rules._replace(noise_floor=job.rules.noise_floor * rescaled(job.series.values)[1])
    # Good matches from the start spare the tiles many that are soon beaten.
    if left and (
        approximate or (not job.stored and left > max(pairs.sum() / 2, _WORTH_SEEDING) and rules.window >= 128)
    ):
        approximate_matches(job.windows, rules, search.keys)
    if writer:
        if not job.stored:
            work = to_work(job.series.readings)
            facts: dict[str, Any] = {**work.facts, "name": job.name, "rules": job.rules._asdict()}
            writer.save_work("series", Work(facts, {**work.arrays, "grid": job.series.values, **vars(search)}))
        announce(writer, "profile")

    def save(writer: Writer) -> None:
        writer.save_work("matches", Work({"name": job.name}, {"keys": search.keys, "todo": search.todo}))

    def merged(i: int, j: int) -> None:
        advance(pairs[i, j])
        checkpoints.add(pairs[i, j])

    if approximate:
        return
    with (
        progress_bar("profile", left, progress) as advance,
        Checkpoints(writer, left, save, pairs.sum() - left) as checkpoints,
    ):
        run_tiles(job.windows.samples, rules, search, merged)
