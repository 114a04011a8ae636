"""Whether another series, or an example, can be compared with a series sample by sample."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from daskmds.errors import InputError
from daskmds.history.source import as_series
from daskmds.profile.rules import SHAPE
from daskmds.profile.windows import Floats
from daskmds.read.units import factor


def comparable(name: str, given: Any, series: xr.DataArray, normalize: int, allow_jumps: bool = False) -> Floats:
    """Its samples, in the series' units where sizes count."""
    try:
        other = as_series(None, given, False, allow_jumps).array
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None
    scale = into_units(other.attrs, series.attrs, normalize, name)
    return other.values if normalize == SHAPE or scale == 1 else other.values * scale


def into_units(other: Mapping[str, Any], series: Mapping[str, Any], normalize: int, name: str) -> float:
    """By the attributes of two series on one step: what turns the other's values into the series' units."""
    if len({own["step"] for own in (other, series) if "step" in own}) > 1:
        raise InputError(
            f"The series has a step of {series['step']}, and {name} one of {other['step']}. "
            "Read both with the same every."
        )
    units = [own.get("units", "unknown") for own in (other, series)]
    scale = 1.0 if "unknown" in units else factor(*units)
    if not scale and normalize != SHAPE:
        raise InputError(f"The series is in {units[1]} and {name} in {units[0]}. Convert one, or compare shapes alone.")
    return scale or 1.0
