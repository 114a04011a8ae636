"""The most unusual windows.

Z-normalising blows standby noise up and shrinks a spike to any blip, so sizes always count here, and flat windows
take part.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from daskmds.profile.job import complete, nearest, planned
from daskmds.profile.rules import CENTRED, SHAPE, Rules, normalization_of
from daskmds.profile.windows import Floats
from daskmds.salient.picks import Starts
from daskmds.store.writer import Writer

_WARM_UP = 10  # one part in so many of the windows


class Discords(NamedTuple):
    """The farthest first."""

    start: Starts
    distance: Floats  # in the data's units
    neighbor: Starts


def _with_sizes(profile: xr.Dataset, writer: Writer | None) -> tuple[Floats, Starts]:
    """Distances and neighbours. A store keeps a checkpoint of their own, so that an append adds only its pairs."""
    attrs, normalize = profile.attrs, normalization_of(profile)
    if normalize != SHAPE and not attrs["noise_floor"]:
        return profile["distance"].values, profile["neighbor"].values
    normalize, past_only = CENTRED if normalize == SHAPE else normalize, bool(attrs.get("past_only"))
    rules = Rules(int(attrs["window"]), int(attrs["exclusion"]), 0.0, normalize, past_only)
    job = planned(profile["value"].values, rules, writer, folder="discords/")
    complete(job, writer, None, bool(attrs["approximate"]))
    return nearest(job)


def find_discords(profile: xr.Dataset, wanted: int, writer: Writer | None, members: Starts) -> Discords:
    """The windows farthest from their neighbours, none overlapping another. One with an exact repeat is none.

    Nor is one that overlaps by half any of the `members` that an earlier map has.
    """
    if not wanted:
        return Discords(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))
    m, (distance, neighbor) = profile.attrs["window"], _with_sizes(profile, writer)
    left, starts = np.nan_to_num(distance), list[int]()
    if profile.attrs.get("past_only"):  # at first everything is new
        matched = np.flatnonzero(neighbor >= 0)
        left[matched[: len(matched) // _WARM_UP]] = 0
    for start in members.tolist():
        left[max(0, start - m // 2) : start + m // 2 + 1] = 0
    while len(starts) < wanted and left[start := int(left.argmax())] > 0:
        starts.append(start)
        left[max(0, start - m + 1) : start + m] = 0
    return Discords(np.array(starts, np.int64), distance[starts], neighbor[starts])
