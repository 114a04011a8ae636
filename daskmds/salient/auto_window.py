"""`window="auto"`: the choice, and how a store and a result keep it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xarray as xr

from daskmds.errors import InputError
from daskmds.history.series import Series
from daskmds.profile.options import checked_floor
from daskmds.profile.rules import normalization
from daskmds.profile.windows import rescaled
from daskmds.salient.window_length import LEAST_SAMPLES, Curve, bits_by_length
from daskmds.store.parquet import cache_key, cached, encode
from daskmds.store.writer import Writer
from daskmds.variables import variable


class Choice(NamedTuple):
    window: int  # 0 if nothing recurs
    curve: Curve | None  # None if the store's window was given, not chosen
    facts: dict[str, Any] | None  # what a new curve is of


def choose(
    series: Series, window: Any = None, normalize: Any = True, noise_floor: float = 0, revise: bool = False, **_: Any
) -> Choice:
    """The store's window, unless the step has changed or "auto" comes with `revise`; or else the best."""
    stored, step = series.history.manifest.settings, series.array.attrs.get("step")
    how, floor = normalization(normalize), checked_floor(noise_floor)
    facts = {"step": step, "normalize": how, "noise_floor": floor}
    if "window" in stored and stored.get("step", step) == step and not (window and revise):
        kept = cached(series.history.store, "window")
        is_its_curve = kept and kept[1] == facts | {"window": stored["window"]}
        curve = Curve(*(column.to_numpy() for column in kept[0].columns)) if kept and is_its_curve else None
        return Choice(stored["window"], curve, None)
    if (present := np.count_nonzero(np.isfinite(series.array.values))) < LEAST_SAMPLES:
        raise InputError(
            f"The series is too short, or too much of it missing, to choose a window: it has {present} readings, and "
            f"that takes {LEAST_SAMPLES}. Give a window."
        )
    values, factor = rescaled(series.array.values)
    curve = bits_by_length(values, how, floor * factor)
    return Choice([*curve.peaks(), 0][0], curve, facts)


def keep(writer: Writer, choice: Choice) -> None:
    if choice.facts and choice.curve:
        writer.put(
            cache_key("window"), encode(pa.table(choice.curve._asdict()), choice.facts | {"window": choice.window})
        )


def with_curve(atlas: xr.Dataset, curve: Curve | None) -> xr.Dataset:
    if curve is None:
        return atlas
    along, ranks = "window_length", np.full(len(curve.lengths), -1)
    for rank, length in enumerate(curve.peaks(), 1):
        ranks[curve.lengths == length] = rank
    return atlas.assign_coords({along: variable(along, curve.lengths, "length of the window in samples")}).assign(
        window_bits_saved=variable(along, curve.bits, "bits saved by one family", "bit"),
        window_rank=variable(along, ranks, "1 for the length chosen, then the others worth a look; else -1"),
    )
