"""From a clock's steps to a regular grid: its step, its phase, and how long a reading holds."""

from typing import NamedTuple

import numpy as np

from daskmds.durations import DAY, HOUR, SECOND, rounded_up
from daskmds.errors import InputError
from daskmds.read.numbers import Floats
from daskmds.read.stamps import Times
from daskmds.read.zones import to_wall

_SAMPLE = 2**20
_ROUND_STEPS = np.array(
    [size * 10**power for power in range(9) for size in (1, 2, 4, 5, 8)]
    + [size * unit for unit in (SECOND, 60 * SECOND) for size in (*range(1, 11), 12, 15, 16, 20, 25, 30, 40, 45)]
    + [size * HOUR for size in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)


class Grid(NamedTuple):
    """Step k takes the readings from `origin + k * step - lead` on. All in nanoseconds."""

    origin: int
    step: int
    lead: int
    max_gap: int
    holds_over_nan: bool  # whether a value is held past a reading that says there is none


def _usual_step(steps: Times) -> tuple[int, bool]:
    """The usual step, and whether the clock keeps to it, give or take jitter and lost readings."""
    median = int(np.quantile(steps, 0.5, method="lower"))
    if np.mean(steps % median == 0) > 0.99:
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
    if (
        step % DAY == 0 and len(both := np.unique(offsets)) == 2
    ):  # local midnights: winter's is on the date in summer too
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


def _writes_on_change(steps: Times, values: Floats, step: int) -> bool:
    """A polled logger that skips repeats: its clock is regular, but its many long gaps are no outages."""
    long = steps > 3 * step
    return long.sum() >= 10 and steps[long].sum() > 0.2 * steps.sum() and np.mean(np.diff(values) == 0) < 0.001


def _usual_gap(steps: Times, step: int) -> int:
    """Several times the longest step that recurs; anything longer is an outage."""
    recurring = np.sort(steps)[-min(max(5, len(steps) // 1000), len(steps) // 2 + 1)]
    return rounded_up(max(3 * recurring, min(10 * recurring, 60 * step)))


def choose_grid(times: Times, values: Floats, zone: str, every: int | None, max_gap: int | None) -> Grid:
    steps = np.diff(times[:_SAMPLE])
    steps = steps[steps > 0]
    if not len(steps):
        if every is None:
            raise InputError("The series is too short: its readings all have one time stamp. Give more data.")
        steps = np.array([every])
    usual, steady = _usual_step(steps)
    phase, locked = _phase(times[: _SAMPLE // 16], usual)
    step = every or usual
    irregular = not (steady or locked) or np.mean(np.abs(steps - usual) < 0.9 * usual) < 0.5
    irregular = irregular or _writes_on_change(steps, values[:_SAMPLE], usual)
    if max_gap is not None:
        gap = max_gap
    elif irregular:
        gap = _usual_gap(steps, usual)
    else:
        # Jitter may push a reading into the next step; a reading that was lost leaves a longer gap.
        gap = 0 if (steps % usual == 0).all() else rounded_up(1.5 * usual)
    if step == usual and locked:
        origin, lead = phase, step // 2
    else:
        since_midnight = int(to_wall(times[:1], zone)[0].value) % DAY
        origin, lead = int(times[0]) - since_midnight, 0
    return Grid(origin, step, lead, gap, max_gap is not None)
