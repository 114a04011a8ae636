"""The rows or the columns of a tile, on the GPU."""

from typing import NamedTuple

import numpy as np

from daskmds.profile.bound import NOT_A_READING
from daskmds.profile.gpu.runtime import uploaded
from daskmds.profile.replay import Side
from daskmds.profile.windows import Windows, describe

PAD = 2048  # windows, by which the filters may read past either end


class Uploaded(NamedTuple):
    side: Side
    filled: Windows  # from window -PAD on, with the last reading held through gaps, so that running sums can cross them


def upload(side: Side, m: int) -> Uploaded:
    samples = side.windows.samples
    if not (is_reading := np.abs(samples) < NOT_A_READING).all():
        samples = samples[np.maximum.accumulate(np.where(is_reading, np.arange(len(samples)), is_reading.argmax()))]
    # A kernel takes no None.
    return uploaded(Uploaded(side._replace(sizes=0), describe(np.pad(samples, PAD, "edge"), m)))
