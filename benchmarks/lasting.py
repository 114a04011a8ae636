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


def grown(power, m, normalize, lengths=range(7 * 1440, 91 * 1440, 1440)):
    """The last map, and the share of the picks that stayed on each night."""
    with tempfile.TemporaryDirectory() as store:
        picks = []
        for length in lengths:
            atlas = dm.salient_map(power[:length], m, store, normalize=normalize)
            picks.append(set(zip(atlas["start"].values, atlas["family"].values, strict=True)))
    return atlas, [len(before & after) / len(before) for before, after in pairwise(picks) if before]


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
    scores = []
    for path in sorted((DATA / "ucr").glob("*.npy")):
        series, m, truth = SCORING["plant"](np.load(path))
        atlas = grown(series, m, True, np.linspace(len(series) / 13, len(series), 20).astype(int))[0]
        scores.append(
            [SCORING["f_measure"](own["start"].values, truth, m) for own in (atlas, dm.salient_map(series, m))]
        )
    (by_steps, at_once), worst = np.mean(scores, 0), np.diff(scores).max()
    figures = f"{by_steps:.2f}, and {at_once:.2f} at once. The worst loses {worst:.2f}."
    table.publish("lasting.md", "grown", "The 34 planted sets, grown in 20 runs, have a mean F of", figures)


if __name__ == "__main__":
    main()
