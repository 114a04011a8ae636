"""From a clock's steps to a regular grid: its step, its phase, and how long a reading holds."""

from typing import NamedTuple

import numpy as np

from daskmds.durations import DAY, HOUR, MONTH, SECOND, rounded_up, spell, stamp
from daskmds.errors import InputError
from daskmds.read import calendar
from daskmds.read.numbers import Floats
from daskmds.read.rates import Rate
from daskmds.read.stamps import Times
from daskmds.read.zones import NO_ZONE, from_wall, to_wall

LONGEST_GRID = 500_000_000
_MOST_EMPTY = 1000  # steps for each reading, on a grid of over ten million
_SAMPLE = 2**20
_ROUND_STEPS = np.array(
    [size * 10**power for power in range(9) for size in (1, 2, 4, 5, 8)]
    + [size * unit for unit in (SECOND, 60 * SECOND) for size in (*range(1, 11), 12, 15, 16, 20, 25, 30, 40, 45)]
    + [size * HOUR for size in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)


class Grid(NamedTuple):
    """A step takes the readings from `lead` before its time on. All in nanoseconds."""

    origin: int  # the time of some step, on the wall clock of `zone`
    zone: str
    step: int
    lead: int
    max_gap: int
    holds_over_nan: bool  # whether a value is held past a reading that says there is none
    usual: int  # the readings' own step
    is_locked: bool  # whether they keep to a phase of it
    is_weighted: bool  # whether each counts for the time until the next, as on an irregular clock

    def _at(self, numbers: Times) -> Times:
        return from_wall(calendar.moved(self.origin, self.step, numbers), self.zone)

    def _number(self, time: int) -> int:
        near = (time + self.lead - self.origin) // self.step + np.arange(-1, 2) * (self.step >= DAY)
        return int(near[self._at(near) <= time + self.lead][-1])

    def ticks(self, times: Times) -> Times:
        """The times of the steps that hold these readings, and of the one after."""
        first, last = self._number(int(times[0])), self._number(int(times[-1]))
        if (n := last - first + 1) > LONGEST_GRID or n > max(10**7, _MOST_EMPTY * len(times)):
            raise InputError(
                f"{len(times):,} readings from {stamp(times[0])} to {stamp(times[-1])} would need "
                f"{n:,} steps of {spell(self.step)}, past the limit. Check the stamps, or give a longer every."
            )
        return self._at(np.arange(first, last + 2))


def _usual_step(steps: Times) -> tuple[int, bool]:
    """The usual step, and whether the clock keeps to it, give or take jitter and lost readings."""
    median = int(
        steps[0] if 2 * np.count_nonzero(steps == steps[0]) > len(steps) else np.quantile(steps, 0.5, method="lower")
    )
    if np.count_nonzero(steps[steps != median] % median) < 0.01 * len(steps):
        return median, True
    near = steps[np.abs(steps - median) < 0.9 * median]
    mean = near.mean()
    nearest = int(_ROUND_STEPS[np.argmin(np.abs(np.log(_ROUND_STEPS / mean)))])
    steady = len(near) > 0.8 * len(steps) and near.std() < 0.1 * mean
    # A steady clock at an odd rate, such as 360 Hz, keeps it.
    odd = steady and abs(nearest - mean) > 0.005 * mean + 3 * near.std() / len(near) ** 0.5
    return (round(mean) if odd else nearest), steady


def _phase(times: Times, step: int) -> tuple[int, bool]:
    """Where in the step the readings fall, and whether they all fall about there."""
    offsets = times % step
    if np.mean(offsets == offsets[0]) > 0.9:
        return int(offsets[0]), True
    # Local midnights in an unknown zone: winter's is on the date in summer too.
    if step % DAY == 0 and len(both := np.unique(offsets)) == 2:
        return int(both[int(both[1] - both[0] == HOUR)]), True
    turn = np.exp(2j * np.pi * offsets / step).mean()
    phase, spread = (
        np.angle(turn) / (2 * np.pi) * step,
        np.sqrt(-2 * np.log(min(1, abs(turn) + 1e-12))) / (2 * np.pi) * step,
    )
    # A logger aims at a round time, and is late.
    grains = [step, *(int(size) for size in _ROUND_STEPS[::-1] if step % size == 0)]
    aims = (round(phase / grain) * grain for grain in grains)
    aim = next((aim for aim in aims if abs(aim - phase) <= min(2 * spread + 0.02 * step, 0.25 * step)), round(phase))
    return aim % step, bool(abs(turn) > 0.12 + 2.5 / len(times) ** 0.5)


def _monthly(wall: Times, step: int) -> int | None:
    """The reading from which most others lie whole months."""
    dates = to_wall(wall, NO_ZONE)
    for origin in int(wall[0]), int(wall[np.argmax(dates.day + dates.days_in_month)]):
        if np.mean(np.abs(calendar.moved(origin, step, ((wall - origin) / step).round()) - wall) <= HOUR) > 0.8:
            return origin
    return None


class _Beat(NamedTuple):
    step: int
    origin: int
    zone: str  # on whose wall clock it is kept
    is_steady: bool
    is_locked: bool


def _beat(times: Times, steps: Times, zone: str) -> _Beat:
    """Steps of a day and more are the local calendar's, unless the readings keep to UTC."""
    (usual, steady), times = _usual_step(steps), times[: _SAMPLE // 16]
    if usual > DAY - 2 * HOUR and len(times) > 1:
        wall, months = to_wall(times, zone).asi8, round(np.median(steps) / MONTH)
        if months and (origin := _monthly(wall, months * MONTH)) is not None:
            return _Beat(months * MONTH, origin, zone, True, True)
        usual = round(usual / DAY) * DAY if abs(usual - round(usual / DAY) * DAY) <= HOUR else usual
        if not usual % DAY and np.mean(np.diff(wall) % DAY == 0) >= np.mean(steps % DAY == 0):
            origin, locked = _phase(wall, usual)
            return _Beat(usual, origin, zone, steady, locked)
    origin, locked = _phase(times, usual)
    return _Beat(usual, origin, NO_ZONE, steady, locked)


def _writes_on_change(steps: Times, values: Floats, step: int) -> bool:
    """A polled logger that skips repeats, or slows down for them: its many long gaps are no outages."""
    long = steps > 3 * step
    if long.sum() < 10 or steps[long].sum() <= 0.2 * steps.sum():
        return False
    return bool(np.mean(np.diff(values) == 0) < 0.001 or 2 * (long[1:] & long[:-1]).sum() > long.sum())


def _is_polled(steps: Times, usual: int, gap: int) -> bool:
    """Whether nearly all readings, and nearly all the time outside outages, have steps of about the usual length."""
    steps = steps[steps <= max(gap, 2 * usual)]
    is_near = (usual <= 2 * steps) & (steps <= 2 * usual)
    return bool(is_near.mean() > 0.9 and steps[is_near].sum() > 0.9 * steps.sum())


def _usual_gap(steps: Times, step: int) -> int:
    """Several times the longest step that recurs; anything longer is an outage."""
    recurring = np.sort(steps)[-min(max(5, len(steps) // 1000), len(steps) // 2 + 1)]
    return rounded_up(max(3 * recurring, min(10 * recurring, 60 * step)))


def choose_grid(
    times: Times, values: Floats, zone: str, every: int | None, max_gap: int | None, rates: list[Rate]
) -> Grid:
    steps = np.diff(times[:_SAMPLE])
    steps = steps[steps > 0]
    if not len(steps):
        if every is None:
            raise InputError("The series is too short: its readings all have one time stamp. Give more data.")
        steps = np.array([every])
    beat = _beat(times, steps, zone)
    usual, step = beat.step, every or beat.step
    irregular = not (beat.is_steady or beat.is_locked) or np.mean(np.abs(steps - usual) < 0.9 * usual) < 0.5
    irregular = bool(irregular or rates or _writes_on_change(steps, values[:_SAMPLE], usual))
    if max_gap is not None:
        gap = max_gap
    elif rates:
        gap = rounded_up(1.5 * max(rate.step for rate in rates))
    elif irregular:
        gap = _usual_gap(steps, usual)
    else:
        # Jitter may push a reading into the next step; a reading that was lost leaves a longer gap.
        is_exact = not (steps[steps != usual] % usual).any() or (usual >= DAY and beat.is_locked)
        gap = 0 if is_exact else rounded_up(1.5 * usual)
    is_weighted = bool(rates) or (irregular and not _is_polled(steps, usual, gap))
    has_extras = is_weighted and (rates or np.mean(steps < usual / 2) > 0.01)
    wall = int(to_wall(times[:1], zone)[0].value)
    if step == usual and beat.is_locked and not has_extras:  # a step for each reading
        origin, zone, lead, is_weighted = beat.origin, beat.zone, step // 2, False
    elif step % DAY == 0 or step % MONTH == 0:
        origin, lead = calendar.start_of(wall, step), 0
    else:
        origin, zone, lead = int(times[0]) - wall % DAY, NO_ZONE, 0
    return Grid(origin, zone, step, lead, gap, max_gap is not None, usual, beat.is_locked, is_weighted)
