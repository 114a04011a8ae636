"""Wall clocks and summer time."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from daskmds.durations import DAY, HOUR, stamp
from daskmds.errors import InputError
from daskmds.read.cells import plain

Times = NDArray[np.int64]

NO_ZONE = "none"  # the stamps came without one, and are kept as written


def zone_named(name: str) -> tzinfo:
    if offset := re.fullmatch(r"(?:UTC)?([-+])(\d\d):(\d\d)", name):
        return timezone(int(offset[1] + "1") * timedelta(hours=int(offset[2]) % 24, minutes=int(offset[3])))
    try:
        return ZoneInfo("UTC" if name == NO_ZONE else name)
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if plain(known) == plain(name):
                return ZoneInfo(known)
    raise InputError(f"timezone={name!r} is not known. Give a name from the tz database, such as 'Europe/Berlin'.")


def to_wall(times: NDArray[np.int64] | NDArray[np.datetime64], zone: str) -> pd.DatetimeIndex:
    """What the zone's clocks showed at these UTC times."""
    return pd.DatetimeIndex(times.astype("M8[ns]"), tz="UTC").tz_convert(zone_named(zone)).tz_localize(None)


def to_utc(wall: Times, zone: str, after: int | None = None) -> Times:
    """Convert one file's wall-clock times. Their order tells the two passes of autumn's repeated hour apart.

    For a file that begins in that hour, so does what follows it, or `after`, the last time before the file.
    """
    index, rules = pd.DatetimeIndex(wall.view("M8[ns]")), zone_named(zone)
    early, late = (
        index.tz_localize(rules, ambiguous=np.full(len(wall), summer), nonexistent="NaT") for summer in (True, False)
    )
    if early.hasnans:
        raise InputError(
            f"The clocks of {zone} never showed {stamp(wall[np.argmax(early.isna())])}: summer time skipped it. "
            "If the logger keeps winter time all year, give a fixed timezone such as '+01:00'."
        )
    times, later = (pick(early.asi8, late.asi8) for pick in (np.minimum, np.maximum))
    twice = np.flatnonzero(times != later)
    if len(wall) and wall[0] > wall[-1]:
        twice = twice[::-1]
    for day in np.unique(wall[twice] // DAY):
        rows = twice[wall[twice] // DAY == day]
        back = np.flatnonzero(np.diff(wall[rows]) < 0)
        second = rows[back[0] + 1 :] if len(back) == 1 else rows[pd.Index(wall[rows]).duplicated()]
        if not len(second) and rows[0] in (0, len(wall) - 1):
            seen = after is not None and 0 <= after - times[rows[0]] < 2 * HOUR
            second = rows if seen or wall.max() > wall[rows].max() else second
        times[second] = later[second]
    return times


def refuse_repeated_hour(suspects: Times) -> None:
    """Refuse wall-clock times that came twice, if they did so when clocks go back."""
    when = pd.DatetimeIndex(suspects.view("M8[ns]"))
    sunday_night = ((when.day_of_week == 6) & (when.hour < 4)) | ((when.day_of_week == 5) & (when.hour == 23))
    if (changing := sunday_night & when.month.isin([3, 4, 9, 10, 11])).any():
        hour = suspects[np.argmax(changing)] // HOUR * HOUR
        raise InputError(
            f"The hour from {stamp(hour)} comes twice, as it does when summer time ends. "
            "Give the clock's timezone, such as 'Europe/Berlin'."
        )
