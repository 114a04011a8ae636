"""Whether another series, or an example, can be compared with a series sample by sample."""

from typing import Any

import xarray as xr

from daskmds import durations
from daskmds.errors import InputError
from daskmds.history.source import as_series
from daskmds.profile.rules import SHAPE
from daskmds.profile.windows import Floats
from daskmds.read.grid import step_of
from daskmds.read.units import factor


def comparable(name: str, given: Any, series: xr.DataArray, normalize: int, allow_jumps: bool = False) -> Floats:
    """Its samples, in the series' units where sizes count."""
    try:
        other = as_series(None, given, False, allow_jumps).array
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None
    step, other_step = step_of(series), step_of(other)
    if step and other_step and step != other_step:
        raise InputError(
            f"The series has a step of {durations.spell(step)}, and {name} one of {durations.spell(other_step)}. "
            "Read both with the same every."
        )
    units = [own.attrs.get("units", "unknown") for own in (other, series)]
    if normalize == SHAPE or "unknown" in units or units[0] == units[1]:
        return other.values
    if not (scale := factor(*units)):
        raise InputError(f"The series is in {units[1]} and {name} in {units[0]}. Convert one, or compare shapes alone.")
    return other.values * scale
