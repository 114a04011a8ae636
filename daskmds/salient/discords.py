"""The most unusual windows.

Z-normalising blows standby noise up and shrinks a spike to any blip, so sizes always count here, and flat windows
take part.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from daskmds.profile.dataset import matrix_profile
from daskmds.profile.rules import CENTRED, SHAPE, normalization, option_of
from daskmds.profile.windows import Floats
from daskmds.salient.picks import Starts


class Discords(NamedTuple):
    """The farthest first."""

    start: Starts
    distance: Floats  # in the data's units
    neighbor: Starts


def _with_sizes(profile: xr.Dataset) -> xr.Dataset:
    attrs = profile.attrs
    normalize = normalization(attrs.get("normalize", True))
    if normalize != SHAPE and not attrs["noise_floor"]:
        return profile
    return matrix_profile(
        profile["value"].values,
        attrs["window"],
        exclusion=attrs["exclusion"],
        normalize=option_of(CENTRED if normalize == SHAPE else normalize),
        past_only=bool(attrs.get("past_only")),
        approximate=bool(attrs["approximate"]),
    )


def find_discords(profile: xr.Dataset, wanted: int) -> Discords:
    """The windows farthest from their neighbours, none overlapping another. One with an exact repeat is none."""
    if not wanted:
        return Discords(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))
    m, sized = profile.attrs["window"], _with_sizes(profile)
    left, starts = np.nan_to_num(sized["distance"].values), list[int]()
    while len(starts) < wanted and left[start := int(left.argmax())] > 0:
        starts.append(start)
        left[max(0, start - m + 1) : start + m] = 0
    return Discords(np.array(starts, np.int64), sized["distance"].values[starts], sized["neighbor"].values[starts])
