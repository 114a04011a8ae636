"""A result of store format 1, as today's views need it. It had no episodes, and its findings held indices."""

import numpy as np
import xarray as xr

from daskmds.stream.alarms import Episode
from daskmds.stream.dataset import episode_variables


def as_today(result: xr.Dataset) -> xr.Dataset:
    """An item that an onset named has an episode for as long as it stays moved."""
    if "episode_item" in result:
        return result
    labels, names, moved = result["frame"].values, np.append(result["item"].values, ""), result["moved"].values
    columns = [result[f"finding_{name}"].values for name in ("frame", "item", "partner", "before", "after")]
    episodes, ends = [], dict[int, float]()
    for frame, item, partner, before, after in zip(*(column.tolist() for column in columns), strict=True):
        if result["onset"].values[frame] and ends.get(item, 0) <= frame:
            back = frame + np.flatnonzero(~moved[frame:, item] & np.isfinite(result["p_value"].values[frame:]))
            ends[item] = back.min(initial=len(labels))
            end = int(back[0]) if len(back) else None
            episodes.append(Episode(item, partner, frame, frame, before, after, abs(after - before), end))
    named = {"frame": labels[columns[0]], "item": names[columns[1]], "partner": names[columns[2]]}
    findings = {f"finding_{name}": ("finding", values) for name, values in named.items()}
    result = result.assign(
        reason=("frame", np.full(len(labels), "", object)), item_onset=result["moved"] & result["onset"]
    )
    return result.assign(findings | episode_variables(episodes, result["status"].values, labels, names))
