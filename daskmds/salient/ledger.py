"""What a store keeps so that its map lasts: the picks by their times, and the axes.

The map itself will not do: it is withdrawn while its successor is written, and by `forget`.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xarray as xr

from daskmds.errors import InputError
from daskmds.profile.rules import normalization_of
from daskmds.profile.windows import MISSING, OK, Mask
from daskmds.salient.mds import Axes, axes_of, steadied
from daskmds.salient.overlaps import near
from daskmds.salient.picks import DISCORD, Picks, Profile
from daskmds.store.parquet import Facts, cache_key, cached, decode, encode
from daskmds.store.results import load
from daskmds.store.writer import Writer

_PICKS, _AXES = "history/picks.parquet", "map"
_FACTS = "families_numbered", "first_new_family", "picks_earlier", "picks_kept"
_SAME = 0.05  # of a pick's deviation: by so much it and its mean may change, as when its last step was still filling


class Ledger(NamedTuple):
    picks: pa.Table  # in the order picked
    stretches: list[list[int]]  # the first and last labels of the runs of readings that the map has seen
    facts: Facts  # of the map's attributes
    is_current: bool  # it is of this very input, with these options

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


def _last_label(atlas: xr.Dataset) -> int:
    if "step" in atlas.attrs:
        return int(np.datetime64(atlas.attrs["last_time"], "ns").astype(np.int64))
    return int(atlas.attrs["samples"]) - 1


def _entries(atlas: xr.Dataset, stretches: list[list[int]]) -> tuple[pa.Table, Facts]:
    picks = atlas.sortby("order") if "order" in atlas else atlas
    columns = {name: picks[name].values for name in ("role", "family", "bits_saved", "mean", "deviation")}
    columns["label"] = picks["time"].values.view(np.int64)
    columns["variant"] = picks["variant"].values if "variant" in picks else 0 * columns["family"]
    attrs = {"families_numbered": atlas.sizes["pattern"]} | {k: int(atlas.attrs[k]) for k in _FACTS if k in atlas.attrs}
    facts = {"name": atlas.attrs["fingerprint"], "of": _comparison(atlas), "stretches": stretches, "attrs": attrs}
    return pa.table(columns), facts | {"is_first_look": bool(atlas.attrs["approximate"]) and "picks_kept" not in attrs}


def _axes_entries(atlas: xr.Dataset) -> tuple[pa.Table, Facts]:
    origin, directions = axes_of(atlas)
    table = pa.table({"origin": origin} | {f"axis {k}": axis for k, axis in enumerate(directions.T)})
    facts = {"name": atlas.attrs["fingerprint"], "of": _comparison(atlas), "last": _last_label(atlas)}
    return table, facts | {"is_renewed": "axes_renewed" in atlas.attrs}


def _published(writer: Writer) -> xr.Dataset | None:
    """A store of format 1 has only the map."""
    with suppress(InputError):
        atlas = load(writer, "salient")
        return atlas if "profile_fingerprint" in atlas.attrs else None
    return None


def read(writer: Writer, name: str, profile: xr.Dataset) -> Ledger | None:
    """None if there are no families that a map of this profile could go on with."""
    data = writer.get(_PICKS)
    if (entries := decode(data)) is None:
        if (atlas := _published(writer)) and atlas.attrs["method"] == "families":
            entries = _entries(atlas, [[np.iinfo(np.int64).min, _last_label(atlas)]])
        elif data is not None:
            raise InputError(
                f"{_PICKS} of {writer.name}, which keeps the families' numbers, is damaged. Restore it from a copy, "
                "or set afresh."
            )
    if entries is None:
        return None
    picks, facts = entries
    if facts["of"] != _comparison(profile) or (facts["is_first_look"] and not profile.attrs["approximate"]):
        return None
    return Ledger(picks, facts["stretches"], facts["attrs"], facts["name"] == name)


def on_last_axes(writer: Writer, atlas: xr.Dataset) -> xr.Dataset:
    entries = cached(writer, _AXES) or ((last := _published(writer)) and _axes_entries(last))
    if not entries or entries[1]["of"] != _comparison(atlas) or entries[0].num_columns != atlas.sizes["component"] + 1:
        return atlas
    (origin, *directions), facts = (column.to_numpy() for column in entries[0].columns), entries[1]
    is_earlier = atlas["time"].values.view(np.int64) <= facts["last"]
    atlas = steadied(atlas, Axes(origin, np.column_stack(directions)), is_earlier)
    is_rewritten = facts["name"] == atlas.attrs["fingerprint"]
    return atlas.assign_attrs(axes_renewed=1) if is_rewritten and facts["is_renewed"] else atlas


def write(writer: Writer, atlas: xr.Dataset, profile: xr.Dataset) -> None:
    files = {cache_key(_AXES): encode(*_axes_entries(atlas))}
    if atlas.attrs["method"] == "families":
        ends = np.flatnonzero(np.diff(np.isfinite(profile["value"].values), prepend=False, append=False))
        runs = ends.reshape(-1, 2) - [0, 1]
        stretches = _labels(profile["value"])[runs[runs[:, 1] - runs[:, 0] + 1 >= atlas.attrs["window"]]]
        files[_PICKS] = encode(*_entries(atlas, stretches.tolist()))
    for key, data in files.items():
        if writer.get(key) != data:
            writer.put(key, data)
