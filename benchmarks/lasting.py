"""A map grown from a week to 90 days, a day at a time, beside one made at once: `python benchmarks/lasting.py`."""

import tempfile
from itertools import pairwise
from unittest.mock import patch

import labelled
import numpy as np
import pandas as pd
from common import DATA, Table

import daskmds as dm

SCORING = labelled.scoring()


def grown(power, m, normalize):
    """The last map, and the share of the picks that stayed on each night."""
    with tempfile.TemporaryDirectory() as store:
        picks = []
        for days in range(7, 91):
            atlas = dm.salient_map(power[: days * 1440], m, store, normalize=normalize)
            picks.append(set(zip(atlas["start"].values, atlas["family"].values, strict=True)))
    return atlas, [len(before & after) / len(before) for before, after in pairwise(picks)]


def main():
    table = Table(
        "From", "Appliance", "`normalize`", "F grown", "F at once", "Families", "Picks kept: worst night, mean"
    )
    files = sorted((DATA / "power/refit_house2").glob("*"))
    for first in 5, 8, 13:
        house = pd.concat(map(pd.read_csv, files[first : first + 3]))[: 90 * 1440]
        power = house["Aggregate"].to_numpy(float)
        for name, (m, *_) in SCORING["APPLIANCES"].items():
            for normalize in "mean", True:
                atlas, kept = grown(power, m, normalize)
                maps, scores = (atlas, dm.salient_map(power, m, normalize=normalize)), []
                for each in maps:
                    with patch.object(dm, "salient_map", return_value=each):  # the score makes its own map
                        scores.append(f"{SCORING['appliance_f'](house, name):.2f}")
                families = " and ".join(str(each.sizes["pattern"]) for each in maps)
                stayed = f"{min(kept):.1%}, {np.mean(kept):.1%}"
                table.row(files[first].name[13:20], name, normalize, *scores, families, stayed)
    table.publish("lasting.md", "grown")


if __name__ == "__main__":
    main()
