"""What a store keeps so that its map lasts: the picks by their times, and the axes.

The map itself will not do: it is withdrawn while its successor is written, and by `forget`.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from daskmds.errors import InputError
from daskmds.profile.rules import normalization_of
from daskmds.profile.windows import MISSING, OK, Mask
from daskmds.salient.mds import Axes, axes_of
from daskmds.salient.overlaps import near
from daskmds.salient.picks import DISCORD, Picks, Profile
from daskmds.store.parquet import Facts, cache_key, decode, encode
from daskmds.store.results import load
from daskmds.store.writer import Writer

_SAME = 0.05  # of a pick's deviation: by so much it and its mean may change, as when its last step was still filling


class Ledger(NamedTuple):
    picks: pa.Table
    stretches: list[list[int]]  # the first and last labels of the runs of readings that the map has seen
    last: int  # label of the series
    next_family: int
    axes: Axes

    @property
    def size(self) -> int:
        return int(self.picks.num_rows)

    def standing(self, series: xr.DataArray, source: Profile, factor: float) -> Picks:
        """Its picks whose windows the series still holds, as they were, and that this run's discords allow."""
        columns = {name: self.picks[name].to_numpy() for name in self.picks.column_names}
        labels, windows = _labels(series), source.windows
        start = np.searchsorted(labels, columns["label"]).clip(max=len(windows.norm) - 1)
        now = windows.samples[start] + windows.mean_offset[start], windows.norm[start] / np.sqrt(source.m)
        change = np.abs(np.divide(now, factor) - [columns["mean"], columns["deviation"]]).max(0)
        is_same = (labels[start] == columns["label"]) & (windows.status[start] != MISSING)
        is_member = (windows.status[start] == OK) & (change <= _SAME * columns["deviation"])
        is_member &= ~near(start, source.discords, source.m // 2 + 1)
        stands = is_same & np.where(columns["role"] == DISCORD, np.isin(start, source.discords), is_member)
        return Picks(start, *(columns[name] for name in ("role", "family", "variant", "bits_saved"))).take(stands)

    def is_new(self, series: xr.DataArray, m: int) -> Mask:
        """Which windows hold a sample that the map has not seen."""
        labels = _labels(series)
        is_new = np.ones(len(labels) - m + 1, bool)
        for first, stop in labels.searchsorted(np.array(self.stretches, np.int64).reshape(-1, 2) + np.array([0, 1])):
            is_new[first : max(stop - m + 1, 0)] = False
        return is_new


def _labels(series: xr.DataArray) -> np.ndarray:
    return series[series.dims[0]].values.view(np.int64)


def _comparison(result: xr.Dataset) -> list[object]:
    """What a family means depends on these."""
    attrs = result.attrs
    return [int(attrs["window"]), attrs.get("step"), normalization_of(result), float(attrs["noise_floor"])]


def _entries(atlas: xr.Dataset, stretches: list[list[int]] | None) -> tuple[pa.Table, Facts]:
    """Without `stretches`, the map has seen all up to its end."""
    attrs = atlas.attrs
    columns = {name: atlas[name].values for name in ("role", "family", "bits_saved", "mean", "deviation")}
    columns["label"] = atlas["time"].values.view(np.int64)
    columns["variant"] = atlas["variant"].values if "variant" in atlas else 0 * columns["family"]
    last = pd.Timestamp(attrs["last_time"]).value if "step" in attrs else attrs["samples"] - 1
    return pa.table(columns), {
        "name": attrs["fingerprint"],
        "of": _comparison(atlas),
        "is_first": "picks_earlier" not in attrs,
        "is_approximate": bool(attrs["approximate"]),
        "stretches": [[np.iinfo(np.int64).min, last]] if stretches is None else stretches,
        "last": last,
        "next_family": max(attrs.get("first_new_family", 0), int(columns["family"].max(initial=-1)) + 1),
        "axes": [own.tolist() for own in axes_of(atlas)],
    }


def _keys(method: str) -> tuple[str, str]:
    """Of the last map's ledger, and of the one before."""
    return f"history/{method}.parquet", cache_key(f"{method}-before")


def _last(writer: Writer, method: str) -> tuple[pa.Table, Facts] | None:
    key = _keys(method)[0]
    if entries := decode(data := writer.get(key)):
        return entries
    with suppress(InputError):  # a store of format 1 has only the map
        atlas = load(writer, "salient")
        if atlas.attrs["method"] == method and "profile_fingerprint" in atlas.attrs:
            return _entries(atlas, None)
    if data is not None:
        raise InputError(
            f"{key} of {writer.name}, which keeps the map's families, is damaged. Restore it from a copy, "
            "or set afresh."
        )
    return None


def read(writer: Writer, method: str, name: str, profile: xr.Dataset) -> Ledger | None:
    """What the map of this name goes on from, if anything."""
    entries = _last(writer, method)
    if entries and entries[1]["name"] == name:  # it was damaged, and must come out as it was
        entries = decode(writer.get(_keys(method)[1])) or entries if not entries[1]["is_first"] else None
    if entries is None:
        return None
    picks, facts = entries
    was_first_look = facts["is_first"] and facts["is_approximate"] and not profile.attrs["approximate"]
    if facts["of"] != _comparison(profile) or was_first_look:
        return None
    return Ledger(picks, facts["stretches"], facts["last"], facts["next_family"], Axes(*map(np.array, facts["axes"])))


def write(writer: Writer, atlas: xr.Dataset, profile: xr.Dataset) -> None:
    ends = np.flatnonzero(np.diff(np.isfinite(profile["value"].values), prepend=False, append=False))
    runs = ends.reshape(-1, 2)[ends[1::2] - ends[::2] >= atlas.attrs["window"]]
    data = encode(*_entries(atlas, _labels(profile["value"])[runs - np.array([0, 1])].tolist()))
    key, key_before = _keys(atlas.attrs["method"])
    if (before := writer.get(key)) != data:
        if before and (entries := decode(before)) and entries[1]["name"] != atlas.attrs["fingerprint"]:
            writer.put(key_before, before)
        writer.put(key, data)
