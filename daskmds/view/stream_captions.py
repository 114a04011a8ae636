"""What pictures, pages, tables and summaries say about a stream."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import counted, listing
from daskmds.read import calendar
from daskmds.store.alarms import REFERENCE
from daskmds.variables import meanings
from daskmds.view.captions import frame_names, untested
from daskmds.view.colours import clock


def _reference(result: xr.Dataset) -> str:
    """From its first frame to the last day of its last."""
    frames = result["frame"].values[result["status"].values == REFERENCE]
    if not len(frames):
        return "not among these frames"
    first, last = frame_names(result, frames[[0, -1]])
    if (
        isinstance(frame := result.attrs.get("frame"), str)
        and (span := durations.nanoseconds("frame", frame)) > durations.DAY
    ):
        end = calendar.moved(int(clock(result, frames[-1:])[0].astype(np.int64)[0]), span, 1)
        last = str(pd.Timestamp(int(end) - 1).date())
    return first if first == last else f"{first} to {last}"


def watched(result: xr.Dataset) -> str:
    states, items = Counter(meanings(result["status"]).tolist()), result.sizes["item"] + result.sizes["left_out"]
    cycle = result.attrs.get("cycle")
    cycle = f", with a cycle of {counted(cycle, 'frame') if durations.is_count(cycle) else cycle}" if cycle else ""
    return (
        f"{counted(int(result['rows'].sum()), 'record')} of {counted(items, 'item')}; the "
        f"{'first ' * (result.sizes['epoch'] > 1)}reference is {_reference(result)}{cycle}. Changed: "
        f"{int(result['changed'].sum())} of {counted(states['tested'], 'frame')} tested.{untested(states)}"
    )


def present_state(result: xr.Dataset) -> str:
    items = rows_along(result, "episode").query("open")["item"].tolist()
    return f"Open: {listing(items[::-1], 6)}." if len(items) else "No episode is open."


def _named(item: str) -> str:
    return f"item {item}" if item.lstrip("-").isdigit() else item


def what_changed(before: float, after: float, partner: str) -> tuple[str, str, str]:
    """The change in words, and the old and the new value."""
    if partner:
        change = f"goes {'more' if after > before else 'less'} with {_named(partner)}"
        return change, f"correlation {before:.2f}", f"{after:.2f}"
    usual = "is more common" if after > before else "is rarer"
    change = "is new" if before == 0 else "is gone" if after == 0 else "is always on" if after == 1 else usual
    old, new = (f"{share:.1%}" if share >= 5e-4 or not share else f"{100 * share:.1g}%" for share in (before, after))
    return change, f"{old} of records", new


def _sentence(row: Any) -> str:
    change, old, new = what_changed(row.before, row.after, row.partner)
    return f"{_named(row.item)} {change}: from {old} to {new}"


def rows_along(result: xr.Dataset, dim: str) -> pd.DataFrame:
    """The findings or the episodes, each with a sentence. Of a slice, those of its items that touch its frames."""
    names = [str(name) for name in result.data_vars if result[name].dims == (dim,)]
    table = pd.DataFrame({name.removeprefix(f"{dim}_"): result[name].values for name in names})
    frames = np.atleast_1d(result["frame"].values)
    is_inside = table["frame"].isin(frames)
    if dim == "episode" and frames.dtype.kind != "O":
        frames = np.sort(frames)
        is_inside = frames.searchsorted(table["frame"]) < frames.searchsorted(table["last"], "right")
    table = table[table["item"].isin(np.atleast_1d(result["item"].values)) & is_inside]
    return table.assign(sentence=np.array([_sentence(row) for row in table.itertuples()], object))


def by_frame(result: xr.Dataset, dim: str) -> dict[int, pd.DataFrame]:
    """Those of the result's own frames, by the frame's place."""
    table = rows_along(result, dim)
    places = pd.Index(result["frame"].values).get_indexer(table["frame"])
    return {int(k): rows for k, rows in table.groupby(places) if k >= 0}
