"""A series cut into frames, each averaged in blocks so that a window has a bounded number of them."""

import hashlib
from typing import NamedTuple

import numpy as np
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError
from daskmds.profile.windows import Floats
from daskmds.read.grid import step_of
from daskmds.stream.frames import MOST_FRAMES, Framing
from daskmds.variables import variable

SILENT = "silent"  # the reason of a frame that is not covered
_MOST_BLOCKS = 64  # of a window
_BRIDGED = 16  # gaps up to one part in so many of a window are interpolated
_LEAST_COVERAGE = 2 / 3
_SLACK = 0.02  # of a frame: the last one is over if no more of it is left


class Frame(NamedTuple):
    first: int  # sample
    samples: int  # that hold a reading
    missing: float  # the share of its time without
    mean: float
    deviation: float
    blocks: Floats
    digest: bytes
    is_covered: bool  # enough to be judged


class Cut(NamedTuple):
    axis: xr.Variable
    frames: list[Frame]
    block: int  # samples
    window: int  # blocks
    is_filling: bool  # the last frame
    facts: dict[str, object]


def _bridged(blocks: Floats, longest: int) -> Floats:
    known, holes = np.flatnonzero(~np.isnan(blocks)), np.flatnonzero(np.isnan(blocks))
    if len(known) and len(holes):
        bounds = np.r_[-1, known, len(blocks)]
        holes = holes[np.diff(bounds)[np.searchsorted(known, holes)] <= longest + 1]
        blocks[holes] = np.interp(holes, known, blocks[known])
    return blocks


def _frame(values: Floats, first: int, expected: float, block: int, window: int) -> Frame:
    is_known = ~np.isnan(values)
    known, starts = values[is_known], np.arange(0, len(values), block)
    if not len(known):
        return Frame(first, 0, 1.0, np.nan, np.nan, values[:0], b"", False)
    with np.errstate(invalid="ignore"):  # from the first reading, so that a constant stays exactly that
        sums = np.add.reduceat(np.where(is_known, values - known[0], 0), starts)
        blocks = _bridged(known[0] + sums / np.add.reduceat(is_known, starts, dtype=np.int64), window // _BRIDGED)
    deviation = (known - known[0]).std()
    digest = hashlib.sha256(np.append(blocks, deviation).data).digest()[:12]
    is_covered = np.count_nonzero(~np.isnan(blocks)) * block >= _LEAST_COVERAGE * expected
    missing = max(0.0, 1 - len(known) / expected)
    return Frame(first, len(known), missing, known.mean(), deviation, blocks, digest, bool(is_covered))


def cut(series: xr.DataArray, values: Floats, frame: durations.Length, m: int) -> Cut:
    """`values` are the series' own, rescaled."""
    framing, step = Framing.asked(frame, None), step_of(series)
    if framing.span and not step:
        raise InputError(f"frame={frame!r} is a duration, but the series has no clock. Give a count of samples.")
    length = framing.rows or (framing.span or 0) / (step or 1)
    if round(length) < m:
        raise InputError(
            f"A frame has {length:,.0f} samples, and a window of {m:,} must fit into it. "
            "Give a shorter window or a longer frame."
        )
    if len(values) > MOST_FRAMES * length:
        raise InputError(f"The series has over {MOST_FRAMES:,} frames, which is the limit. Give a longer frame.")
    if framing.span and step:
        times = series["time"].values.view(np.int64)
        framing = framing.of(True, series.attrs["timezone"], ()).from_midnight(int(times[0]))
        keys = framing.numbers(int(times[0]), int(times[-1]))
        instants = framing.starts(range(keys.start, keys.stop + 1))
        edges, expected = np.searchsorted(times, instants), np.ceil(np.diff(instants) / step - 0.5).clip(1)
        left = (instants[-1] - times[-1]) / step - 1
    else:
        keys = framing.numbers(0, len(values) - 1)
        edges, expected = np.arange(len(keys) + 1) * int(length), np.full(len(keys), length)
        left = edges[-1] - len(values)
    block = -(-m // _MOST_BLOCKS)
    frames = [
        _frame(values[first:stop], int(first), float(count), block, m // block)
        for first, stop, count in zip(edges[:-1], edges[1:], expected, strict=True)
    ]
    is_filling = bool(left > _SLACK * length)
    axis = framing.axis(list(keys))
    if step and not framing.span:  # numbers would move when the beginning is forgotten
        axis = variable("frame", series["time"].values[edges[:-1]], "start of the frame")
    return Cut(axis, frames, block, m // block, is_filling, framing.described())
