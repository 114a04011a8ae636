"""What a store keeps so that its map lasts: the picks by their times, and the axes.

The map itself will not do: it is withdrawn while its successor is written, and by `forget`.
"""

import zlib
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from daskmds.errors import InputError
from daskmds.profile.rules import normalization_of
from daskmds.profile.windows import OK, Floats, Mask
from daskmds.salient.mds import Axes, axes_of
from daskmds.salient.picks import Picks, Profile
from daskmds.store.parquet import Facts, cache_key, decode, encode
from daskmds.store.results import load
from daskmds.store.writer import Writer

_MOST_STRETCHES = 2000
_SAME = 0.05  # of a pick's deviation: by so much it and its mean may change, as when its last step was still filling


class Ledger(NamedTuple):
    picks: pa.Table
    stretches: list[list[Any]]  # of the series that the map has seen: the first label, the samples and any checksum
    last: int  # label of the series
    next_family: int
    axes: Axes

    @property
    def size(self) -> int:
        return int(self.picks.num_rows)

    def standing(self, series: xr.DataArray, source: Profile, factor: float) -> Picks:
        """Its picks whose windows the series still holds, as they were."""
        columns = {name: self.picks[name].to_numpy() for name in self.picks.column_names}
        labels, windows = _labels(series), source.windows
        start = np.searchsorted(labels, columns["label"]).clip(max=len(windows.norm) - 1)
        now = windows.samples[start] + windows.mean_offset[start], windows.norm[start] / np.sqrt(source.m)
        change = np.abs(np.divide(now, factor) - [columns["mean"], columns["deviation"]]).max(0)
        stands = (labels[start] == columns["label"]) & (windows.status[start] == OK)
        stands &= change <= _SAME * columns["deviation"]
        return Picks(start, *(columns[name] for name in ("role", "family", "variant", "bits_saved"))).take(stands)

    def is_new(self, series: xr.DataArray, m: int) -> Mask:
        """Which windows hold a sample that the map has not seen as it now is."""
        labels, values, is_unseen = _labels(series), series.values, np.ones(series.size, bool)
        for label, count, checksum in self.stretches:
            own = slice(first := labels.searchsorted(label), first + count)
            is_unseen[own] &= checksum not in (None, _checksum(values[own]))
        unseen = np.append(0, np.cumsum(is_unseen))
        return unseen[m:] > unseen[:-m]


def _checksum(values: Floats) -> int:
    return zlib.crc32(np.nan_to_num(values, nan=np.inf).data)  # NaN has many spellings


def _labels(series: xr.DataArray) -> np.ndarray:
    return series[series.dims[0]].values.view(np.int64)


def _comparison(result: xr.Dataset) -> list[object]:
    """What a family means depends on these."""
    attrs = result.attrs
    return [int(attrs["window"]), attrs.get("step"), normalization_of(result), float(attrs["noise_floor"])]


def _entries(atlas: xr.Dataset, stretches: list[list[Any]]) -> tuple[pa.Table, Facts]:
    attrs, atlas_axes = atlas.attrs, axes_of(atlas)
    atlas = atlas.isel(subsequence=atlas["family"].values >= 0)
    columns = {name: atlas[name].values for name in ("role", "family", "bits_saved", "mean", "deviation")}
    columns["label"] = atlas["time"].values.view(np.int64)
    columns["variant"] = atlas["variant"].values if "variant" in atlas else 0 * columns["family"]
    last = pd.Timestamp(attrs["last_time"]).value if "step" in attrs else attrs["samples"] - 1
    return pa.table(columns), {
        "name": attrs["fingerprint"],
        "of": _comparison(atlas),
        "is_first": "picks_earlier" not in attrs,
        "is_approximate": bool(attrs["approximate"]),
        "stretches": stretches,
        "last": last,
        "next_family": max(attrs.get("first_new_family", 0), int(columns["family"].max(initial=-1)) + 1),
        "axes": [own.tolist() for own in atlas_axes],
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
            return _entries(atlas, [[np.iinfo(np.int64).min, atlas.attrs["samples"], None]])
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
    labels, values = _labels(profile["value"]), profile["value"].values
    length = max(atlas.attrs["window"], len(values) // _MOST_STRETCHES)
    stretches = [values[first : first + length] for first in range(0, len(values), length)]
    seen = [[int(label), len(own), _checksum(own)] for label, own in zip(labels[::length], stretches, strict=True)]
    data = encode(*_entries(atlas, seen))
    key, key_before = _keys(atlas.attrs["method"])
    if (before := writer.get(key)) != data:
        if before and (entries := decode(before)) and entries[1]["name"] != atlas.attrs["fingerprint"]:
            at = labels.searchsorted(old := entries[0]["label"].to_numpy()).clip(max=len(labels) - 1)
            if ((labels[at] == old) & np.isfinite(values[at])).all():
                writer.put(key_before, before)
            elif writer.get(key_before) is not None:  # no copy may outlast readings that were forgotten
                writer.delete(key_before)
        writer.put(key, data)
