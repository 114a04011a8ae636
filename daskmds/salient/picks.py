"""What a selection method takes and gives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskmds.profile.windows import Floats, Windows

Starts = NDArray[np.int64]

HYPOTHESIS, COMPRESSIBLE, DISCORD = range(3)
ROLE_MEANINGS = "hypothesis compressible discord"


class Profile(NamedTuple):
    """One entry a window."""

    m: int
    windows: Windows
    distance: Floats
    neighbor: Starts

    def shapes(self, starts: Starts) -> Floats:
        """These windows, z-normalised."""
        rows = np.lib.stride_tricks.sliding_window_view(self.windows.samples, self.m)[starts]
        rows -= rows[:, :1].copy()
        rows -= self.windows.mean_offset[starts, None]
        rows *= np.sqrt(self.m) / self.windows.norm[starts, None]
        return rows


class Picks(NamedTuple):
    """One entry a pick, in the order picked."""

    start: Starts
    role: NDArray[np.int64]
    family: NDArray[np.int64]  # labels from 0, in any order
    bits_saved: Floats
    bit_cost: Floats | None = None  # the total after each pick, if the method has one
