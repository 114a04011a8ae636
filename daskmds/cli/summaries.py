"""What a command reports: lines for people, and facts for programs."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from daskmds.view import words


class Summary(NamedTuple):
    lines: list[str]
    facts: dict[str, Any]
    status: int = 0


def _reading(result: xr.Dataset, samples: int) -> list[str]:
    facts = result.attrs
    grid = f"{samples:,} samples"
    if "step" in facts:
        zone = "" if facts["timezone"] == "none" else " UTC"
        grid = f"{samples:,} steps of {facts['step']}, from {facts['first_time']} to {facts['last_time']}{zone}"
    held = f"{facts['samples_held']:,} held (max_gap {facts['max_gap']}), " if facts.get("samples_held") else ""
    return [
        f"Read {facts['rows_read']:,} rows into {grid}.",
        f"Samples: {held}{facts['samples_missing']:,} missing. Windows lost to gaps: {facts['windows_lost']:.1%}.",
    ]


def of_profile(profile: xr.Dataset) -> Summary:
    distance = profile["distance"]
    facts = {**profile.attrs, "samples": distance.size, "windows_matched": int(distance.count())}
    line = f"Profile: {facts['windows_matched']:,} windows of {words.window(profile)} have a neighbour."
    if facts["windows_matched"]:
        ends = {"motif": int(np.nanargmin(distance)), "discord": int(np.nanargmax(distance))}
        for name, start in ends.items():
            facts[name] = {"start": start, "neighbor": int(profile["neighbor"][start])}
            facts[name]["distance"] = float(distance[start])
        best, worst = (distance.indexes[distance.dims[0]][start] for start in ends.values())
        line += f" The closest starts at {best}, the farthest at {worst}."
    return Summary([*_reading(profile, distance.size), line], facts)


def of_map(atlas: xr.Dataset) -> Summary:
    families = [
        {"size": int(size), "bits_saved": round(float(bits))}
        for size, bits in zip(atlas["family_size"].values, atlas["family_bits_saved"].values, strict=True)
    ]
    facts = {**atlas.attrs, "picks": atlas.sizes["subsequence"], "families": families}
    return Summary([*_reading(atlas, atlas.attrs["samples"]), words.picked(atlas)], facts)
