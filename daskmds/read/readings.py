"""A series before it is on a grid: its readings in order, and how they were read."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from daskmds.durations import HOUR, spell, stamp
from daskmds.errors import InputError, listing
from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times
from daskmds.read.zones import NO_ZONE, refuse_repeated_hour
from daskmds.store.writer import Work


@dataclass(frozen=True)
class Grid:
    """Step k takes the readings from `origin + k * step - lead` on. All in nanoseconds."""

    origin: int
    step: int
    lead: int
    max_gap: int
    holds_over_nan: bool  # whether a value is held past a reading that says there is none


@dataclass(frozen=True)
class Readings:
    times: Times | None  # ascending; a stamp repeats only with differing values. None without a clock.
    values: Floats  # the series, then each carried column: (columns, readings)
    names: list[str]
    units: list[str | None]
    zone: str = NO_ZONE
    asked: dict[str, Any] = field(default_factory=dict)  # the options of read_series that were given
    date_order: str | None = None
    rows: int = 0
    files: dict[str, str] = field(default_factory=dict)  # the version of each file that was read
    grid: Grid | None = None  # once decided, kept: an append must not move it
    from_files: bool = False
    meter: list[str] = field(default_factory=list)  # what the columns that name meters said
    # What `to_grid` last made of exactly these readings; `replace` starts it afresh.
    made: list[Any] = field(default_factory=list, init=False, repr=False, compare=False)


def to_work(readings: Readings) -> Work:
    facts = {name: value for name, value in vars(readings).items() if name not in ("times", "values", "made")}
    facts["grid"] = readings.grid and asdict(readings.grid)
    # Steps compress where times do not.
    steps = {} if readings.times is None else {"steps": np.diff(readings.times, prepend=0)}
    return Work({"readings": facts}, {"readings": readings.values, **steps})


def from_work(work: Work) -> Readings:
    facts = dict(work.facts["readings"])
    facts["grid"] = facts["grid"] and Grid(**facts["grid"])
    times = np.cumsum(work.arrays["steps"]) if "steps" in work.arrays else None
    return Readings(times, work.arrays["readings"], **facts)


def _same(a: Floats, b: Floats) -> Any:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def blank_out(values: Floats, codes: list[float]) -> None:
    """Turn infinities and the codes for no reading into NaN. In a carried column, 0 is always a reading."""
    values[np.isinf(values)] = np.nan
    for code in codes:
        rows = values if code else values[:1]
        with np.errstate(over="ignore"):
            rows[(rows == code) | (rows == np.float32(code))] = np.nan


def tidy(times: Times, values: Floats, wall_clock: bool = False, hint: str = "") -> tuple[Times, Floats]:
    """Sort, count identical rows once, and refuse conflicts too regular to be a logger's hiccup."""
    if (times[1:] > times[:-1]).all():
        return times, values
    if not (times[1:] >= times[:-1]).all():
        order = np.argsort(times, kind="stable")
        times, values = times[order], values[:, order]
    repeat = np.append(False, times[1:] == times[:-1])
    shared = np.flatnonzero(repeat | np.append(repeat[1:], False))
    values = values.copy()
    values[:, shared] = values[:, shared[np.lexsort((*values[::-1, shared], times[shared]))]]
    again = np.flatnonzero(repeat)
    # NaN sorts last, and says nothing beside a number.
    needless = _same(values[0, again], values[0, again - 1]) | np.isnan(values[0, again])
    conflicts = np.unique(times[again[~needless]])
    if len(conflicts) > max(3, 0.2 * (len(times) - len(again))) or _is_stretch(conflicts, times[~repeat]):
        if wall_clock and np.ptp(conflicts // HOUR % 24) == 0:
            refuse_repeated_hour(conflicts)
        raise InputError(
            f"{len(conflicts):,} time stamps, from {stamp(conflicts[0])} on, each have several different readings, "
            f"as when two meters are mixed. {hint or 'Read one meter at a time, or choose its rows with where.'}"
        )
    if wall_clock and len(conflicts):
        hours, counts = np.unique(conflicts // HOUR * HOUR, return_counts=True)
        stamps = np.diff(np.searchsorted(times[~repeat], [hours, hours + HOUR]), axis=0)[0]
        refuse_repeated_hour(hours[2 * counts >= stamps])
    keep = np.ones(len(times), bool)
    keep[again[needless]] = False
    return times[keep], values[:, keep]


def _is_stretch(conflicts: Times, stamps: Times) -> bool:
    """Whether conflicts fill some stretch, as where a second meter's file overlaps the first's in part."""
    places = np.searchsorted(stamps, conflicts)
    return bool((places[50:] - places[:-50] < 75).any())


def check_options(known: Readings, asked: dict[str, Any]) -> None:
    """Refuse options that would read newer input otherwise than the stored was."""
    grid = known.grid
    settled: dict[str, Any] = {"every": spell(grid.step), "max_gap": spell(grid.max_gap)} if grid else {}
    settled |= {"timezone": known.zone, "cumulative": False, "missing": [], "where": {}} | known.asked
    for name, value in asked.items():
        if (
            name in settled
            and name not in ("column", "time", "time_format", "decimal", "carry")
            and value != settled[name]
        ):
            raise InputError(
                f"The store was read with {name}={settled[name]!r}, not {value!r}. "
                "Name another store, or set revise to replace it."
            )


def extended(known: Readings, new: Readings, revise: bool) -> Readings:
    """Stored readings with newer ones taken in; `known` itself if they add nothing."""
    try:
        check_options(known, new.asked)
        if (known.times is None) != (new.times is None):
            raise InputError("The store holds another series: only one of the two has a clock. Name another store.")
        renamed = known.from_files and new.from_files and known.names[0].casefold() != new.names[0].casefold()
        pairs: list[Any] = [(known.names, new.names)] if renamed or len(known.names) != len(new.names) else []
        for stored, given in (*pairs, (known.meter, new.meter), (known.units[:1], new.units[:1])):
            if any(stored) and any(given) and stored != given:
                raise InputError(
                    f"The store holds {listing(stored)}, not {listing(given)}. "
                    "Name another store, or set revise to replace it."
                )
    except InputError:
        if revise:
            return new
        raise
    if known.times is None or new.times is None:
        times, values = None, _grown(known.values, new.values, revise)
    else:
        times, values = _merged(known.times, known.values, new.times, new.values, revise)
    files = known.files | new.files
    if values is known.values and files == known.files:
        return known
    rows = known.rows + values.shape[1] - known.values.shape[1]
    order = known.date_order or new.date_order
    return replace(known, times=times, values=values, files=files, rows=rows, date_order=order)


def _contradiction(where: str, stored: float, given: float) -> InputError:
    return InputError(
        f"The store holds another series, or a reading has changed: at {where} it has {float(stored)!r} and the "
        f"input has {float(given)!r}. Name another store, or set revise to take the new readings."
    )


def _grown(old: Floats, new: Floats, revise: bool) -> Floats:
    """Without a clock, only the whole series says where its samples belong."""
    shared = min(old.shape[1], new.shape[1])
    before, now = old[:, :shared], new[:, :shared]
    differs = ~_same(before, now)
    if revise and (differs.any() or shared < old.shape[1]):
        return new
    if (clash := differs[0] & ~np.isnan(before[0])).any():
        first = int(np.argmax(clash))
        raise _contradiction(f"sample {first}", old[0, first], new[0, first])
    if shared < old.shape[1]:
        raise InputError(
            f"The store holds {old.shape[1]:,} samples and the input only the first {shared:,}. "
            "Give the whole series, name another store, or set revise to shorten it."
        )
    return new if differs.any() or new.shape[1] > shared else old


def _merged(old_times: Times, old: Floats, times: Times, new: Floats, revise: bool) -> tuple[Times, Floats]:
    first, stop = np.searchsorted(old_times, times, "left"), np.searchsorted(old_times, times, "right")
    seen = np.zeros(len(times), bool)
    for k in range((stop - first).max(initial=0)):
        rows = np.flatnonzero(first + k < stop)
        seen[rows] |= (old[0, first[rows] + k] == new[0, rows]) | np.isnan(new[0, rows])
    if seen.all():
        return old_times, old
    # A stamp is contradicted when the input has none of its stored readings. One more reading is only late.
    agreed = np.zeros(len(old_times) + 1, bool)
    agreed[first[seen]] = True
    replaced = (first < stop) & ~agreed[first]
    clash = replaced & ~np.isnan(old[0, first.clip(max=len(old_times) - 1)])
    for row in np.flatnonzero(clash & (first == len(old_times) - 1)).tolist():
        # The last line may have been read while its number was half written.
        clash[row] = not f"{new[0, row]:.15g}".startswith(f"{old[0, -1]:.15g}")
    if clash.any() and not revise:
        row = int(np.argmax(clash))
        raise _contradiction(stamp(times[row]), old[0, first[row]], new[0, row])
    keep = ~np.isin(old_times, times[replaced]) if replaced.any() else slice(None)
    return tidy(np.append(old_times[keep], times[~seen]), np.append(old[:, keep], new[:, ~seen], axis=1))
