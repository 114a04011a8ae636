"""What a selection method takes and gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.profile.rules import RAW, SHAPE
from daskmds.profile.windows import OK, Floats, Mask, Windows

Starts = NDArray[np.int64]

HYPOTHESIS, COMPRESSIBLE, DISCORD = range(3)
ROLE_MEANINGS = "hypothesis compressible discord"
_NONE = np.empty(0, np.int64)


class Profile(NamedTuple):
    """One entry a window."""

    m: int
    windows: Windows
    distance: Floats
    neighbor: Starts
    normalize: int = SHAPE
    discords: Starts = _NONE  # ascending; no pick may overlap one by half

    @property
    def is_matched(self) -> Mask:
        """Which windows have a shape and a neighbour."""
        return (self.neighbor >= 0) & (self.windows.status == OK)

    def shifted(self, starts: Starts, shift: int) -> Starts:
        """Those that then are windows with a shape."""
        starts = starts[(starts + shift >= 0) & (starts + shift < len(self.distance))] + shift
        return starts[self.windows.status[starts] == OK]

    def shapes(self, starts: Starts, normalize: int | None = None) -> Floats:
        """These windows, as they are compared. A flat one is z-normalised to 0."""
        normalize = self.normalize if normalize is None else normalize
        rows = np.lib.stride_tricks.sliding_window_view(self.windows.samples, self.m)[starts]
        if normalize != RAW:
            rows -= rows[:, :1].copy()
            rows -= self.windows.mean_offset[starts, None]
        if normalize == SHAPE:
            norms = self.windows.norm[starts, None]
            rows *= np.sqrt(self.m) / np.where(norms > 0, norms, 1)
        return rows


class Template(NamedTuple):
    """All that it takes to find the members of one of a family's shapes."""

    shape: Floats  # as windows are compared
    roughness: Floats
    shrinkage: float  # of what its roughness saves
    cost: float  # of a member
    least_fit: float = 0.0  # of a later member, as `peaks` measures it


class Picks(NamedTuple):
    """One entry a pick, in the order picked."""

    start: Starts
    role: NDArray[np.int64]
    family: NDArray[np.int64]  # labels from 0, in any order
    variant: NDArray[np.int64]  # which of its family's shapes a pick was matched with, from 0
    bits_saved: Floats
    bit_cost: Floats | None = None  # the total after each pick, if the method has one

    def take(self, which: Any) -> "Picks":
        return Picks._make(None if column is None else column[which] for column in self)


Templates = dict[int, list[Template]]  # by family
