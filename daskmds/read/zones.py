"""Wall clocks and summer time."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from daskmds.durations import DAY, HOUR, stamp
from daskmds.errors import InputError
from daskmds.read.cells import plain

Times = NDArray[np.int64]

NO_ZONE = "none"  # the stamps came without one, and are kept as written
# One zone for each of the wall-clock hours at which summer time ends, or did.
_CHANGING = """Europe/Berlin America/New_York Europe/London Europe/Athens Australia/Sydney Pacific/Auckland
America/Mexico_City America/Santiago America/Sao_Paulo America/Asuncion America/Havana Asia/Jerusalem Asia/Beirut
Asia/Tehran Africa/Cairo""".split()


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


def name_of(zone: tzinfo | str) -> str:
    """Of a zone from any library; UTC for one that has no name in the tz database."""
    try:
        name = zone if isinstance(zone, str) else pa.scalar(pd.Timestamp(0, tz=zone).to_pydatetime()).type.tz
        zone_named(name)
        return name
    except (ValueError, TypeError, pa.ArrowException):
        return "UTC"


def to_wall(times: NDArray[np.int64] | NDArray[np.datetime64], zone: str) -> pd.DatetimeIndex:
    """What the zone's clocks showed at these UTC times."""
    return pd.DatetimeIndex(times.astype("M8[ns]"), tz="UTC").tz_convert(zone_named(zone)).tz_localize(None)


def from_wall(wall: Times, zone: str) -> Times:
    """When the zone's clocks first showed these times, or passed them."""
    if zone == NO_ZONE:
        return wall
    index, summer = pd.DatetimeIndex(wall.view("M8[ns]")), np.ones(len(wall), bool)
    return index.tz_localize(zone_named(zone), ambiguous=summer, nonexistent="shift_forward").asi8


def _passes(wall: Times, zone: str) -> tuple[Times, Times]:
    """The first and the last time at which the clocks showed these; NaT's number where they never did."""
    index, rules = pd.DatetimeIndex(wall.view("M8[ns]")), zone_named(zone)
    both = [index.tz_localize(rules, np.full(len(wall), summer), nonexistent="NaT").asi8 for summer in (True, False)]
    return np.minimum(*both), np.maximum(*both)


def is_repeated(wall: Times, zone: str) -> NDArray[np.bool_]:
    return np.not_equal(*_passes(wall, zone))


def to_utc(wall: Times, zone: str, after: int | None = None) -> Times:
    """Convert one file's wall-clock times. Their order tells the two passes of autumn's repeated hour apart.

    For a file that begins in that hour, so does what follows it, or `after`, the last time before the file.
    """
    times, later = _passes(wall, zone)
    for never in wall[times == pd.NaT.value][:1]:
        winter = pd.Timestamp(int(never) - DAY, tz="UTC").tz_convert(zone_named(zone)).strftime("%z")
        raise InputError(
            f"The clocks of {zone} never showed {stamp(never)}: summer time skipped it. "
            f"If the logger keeps winter time all year, set timezone to '{winter[:3]}:{winter[3:5]}'."
        )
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


def first_after(wall: Times, zone: str, starts: Times) -> Times:
    """Convert the wall-clock ends of what began at these times. In a repeated hour, the first pass that can be one."""
    first, last = _passes(wall, zone)
    to_utc(wall[first == pd.NaT.value], zone)  # which refuses them
    return np.where(first < starts, last, first)


def instant(time: str, zone: str) -> int:
    """A time that a user typed; without an offset, it is on this zone's clocks."""
    try:
        when = pd.Timestamp(datetime.fromisoformat(time)).as_unit("ns")
    except ValueError:
        raise InputError(f"{time!r} is no time. Write it as 2024-03-01 or '2024-03-01 06:00'.") from None
    if when.tz and zone == NO_ZONE:
        raise InputError(f"The input's times have no zone, so {time!r} cannot be placed. Leave its offset out.")
    return when.value if when.tz or zone == NO_ZONE else int(to_utc(np.array([when.value]), zone)[0])


def counted_to_utc(days: Times, since: Times, period: int, zone: str, after: int | None) -> Times:
    """Of numbered hours or periods. A day that is numbered up to 23 or 25 hours counts on from its midnight."""
    own, places = np.unique(days, return_inverse=True)
    starts, ends = from_wall(own, zone), np.zeros(len(own), np.int64)
    np.maximum.at(ends, places, since + period)
    counts_on = (ends == from_wall(own + DAY, zone) - starts)[places]
    times = starts[places] + since
    times[~counts_on] = to_utc((days + since)[~counts_on], zone, after)
    return times


def refuse_repeated_hour(suspects: Times) -> None:
    """Refuse wall-clock times that came twice, if clocks went back then and that hour came twice on no other day."""
    hours = np.unique(suspects // HOUR * HOUR)
    for zone in _CHANGING if len(hours) else ():
        twice = is_repeated(hours, zone)
        for hour in hours[twice & ~np.isin(hours % DAY, hours[~twice] % DAY)][:1]:
            raise InputError(
                f"The hour from {stamp(hour)} comes twice, as it does when summer time ends. "
                f"Give the clock's timezone by its name, in the form of {zone!r}."
            )
