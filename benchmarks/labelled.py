"""Labelled series, and scores of picks against the labels. The tests use them too."""

import json
import runpy

import numpy as np
import pandas as pd
from common import DATA, SHARED
from scipy.spatial import cKDTree

import daskmds as dm

APPLIANCES = {"Dishwasher": 140, "WashingMachine": 100}  # the median run, in minutes


def scoring():
    """`plant`, `f_measure` and `ecg_scores`, which come with the public data."""
    return runpy.run_path(str(SHARED / "score.py"))


def appliance(name):
    return dm.read_series(DATA / "power/refit_house2", name).values


def runs(power):
    """Labelled by rule: over 10 W for more than 20 minutes, with no pause of over 30."""
    on = np.flatnonzero(power > 10)
    spans = np.column_stack([on[np.diff(on, prepend=-99) > 30], on[np.diff(on, append=len(power) + 99) > 30]])
    return spans[spans[:, 1] - spans[:, 0] > 20]


def event_scores(starts, m, events):
    """The share of events that exactly one pick holds half of, and the share of picks that hold half of none."""
    begins, ends = events.T
    shared = np.minimum(starts[:, None] + m, ends) - np.maximum(starts[:, None], begins)
    holds = shared > np.minimum(ends - begins, m) / 2
    return np.mean(holds.sum(0) == 1), np.mean(~holds.any(1)) if len(starts) else 0.0


def season_score(atlas):
    """How often a winter or summer pick's five neighbours on the map are mostly of its own season."""
    season = atlas["time"].dt.season.values
    kept = np.isin(season, ["DJF", "JJA"])
    points, summer = atlas["position"].values[kept], season[kept] == "JJA"
    return np.mean((summer[cKDTree(points).query(points, 6)[1][:, 1:]].mean(1) > 0.5) == summer)


def intervals(name, column):
    return np.array(json.loads(pd.read_csv(DATA / f"other/{name}_gt.csv")[column][0]))


def emg():
    return dm.read_series(DATA / "other/muscle_activation.csv.gz").values


def birdsong(coefficient):
    return pd.read_csv(DATA / "other/starling_mfcc.csv.gz", index_col=0).to_numpy()[coefficient]


def patternless(n, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=n)
    return {
        "white noise": noise,
        "random walks": noise.cumsum(),
        "standby, rounded to whole watts": np.round(2 + 0.2 * noise),
    }
