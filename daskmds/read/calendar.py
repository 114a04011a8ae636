"""Days and months on the local calendar."""

from typing import Any

import numpy as np

from daskmds.durations import DAY, MONTH
from daskmds.read.zones import Times


def _month(wall: Any) -> Any:
    return np.asarray(wall, np.int64).view("M8[ns]").astype("M8[M]")


def _start(month: Any) -> Any:
    return month.astype("M8[ns]").astype(np.int64)


def moved(wall: int, step: int, numbers: Any) -> Times:
    """A wall-clock time, so many steps on. By months it keeps its day as far as it can, or stays on the last."""
    numbers = np.asarray(numbers, np.int64)
    if step % MONTH:
        return wall + numbers * step
    month = _month(wall + DAY)
    months, since = month + numbers * (step // MONTH), wall - _start(month)
    return np.minimum(_start(months) + since, _start(months + 1) - DAY + since % DAY)


def start_of(wall: int, step: int) -> int:
    """The midnight from which steps are counted: that of the day, or of the month, quarter or year."""
    if step % MONTH:
        return wall - wall % DAY
    months = int(np.gcd(step // MONTH, 12))
    return int(_start(_month(wall) - _month(wall).astype(np.int64) % months))
