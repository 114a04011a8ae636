"""Scores of both selection methods on labelled data: `python benchmarks/selection.py`."""

import sys

import labelled
import numpy as np
import pandas as pd
from common import DATA, Table

import daskmds as dm
from daskmds import simulate
from daskmds.profile.rules import SHAPE
from daskmds.salient.window_length import bits_by_length

METHODS = {"families": {}, "paper, 5 bits": {"method": "paper"}, "paper, 8 bits": {"method": "paper", "bits": 8}}
SCORING = labelled.scoring()


def maps(series, m, **options):
    profile = dm.matrix_profile(series, m, **options)
    return [dm.embed(dm.select_salient(profile, **method)) for method in METHODS.values()]


def planted(seed, methods=maps):
    """F by set and method."""
    sets = (SCORING["plant"](np.load(path), seed) for path in sorted((DATA / "ucr").glob("*.npy")))
    return np.array(
        [[SCORING["f_measure"](a["start"].values, truth, m) for a in methods(x, m)] for x, m, truth in sets]
    )


def main():
    table = Table("Data", "Score", *METHODS)

    def row(data, score, values, form="{:.2f}"):
        table.row(data, score, *(", ".join(map(form.format, np.atleast_1d(value))) for value in values))

    for label, seeds in ("seed 0", [0]), ("seeds 5 to 9", range(5, 10)):
        scores = np.concatenate([planted(seed) for seed in seeds])
        row(f"34 planted sets, {label}", "mean F, lowest F", zip(scores.mean(0), scores.min(0), strict=True))
    for path in sorted((DATA / "ecg").glob("*.npz")):
        record = np.load(path)
        found = [(a["start"].values, a["position"].values) for a in maps(record["x"], 178)]
        scores = [SCORING["ecg_scores"](*picks, record["beat"], record["label"]) for picks in found]
        row(f"ECG {path.stem[-3:]}", "precision, recall, separation", scores)
    events = [
        (name, power := labelled.appliance(name), m, labelled.runs(power)) for name, m in labelled.APPLIANCES.items()
    ]
    events += [("EMG", labelled.emg(), m, labelled.intervals("muscle_activation", "activation")) for m in (300, 850)]
    events += [("Birdsong, MFCC 1", labelled.birdsong(1), 55, labelled.intervals("starling_mfcc", "Starling"))]
    for name, series, m, spans in events:
        scores = [labelled.event_scores(a["start"].values, m, spans) for a in maps(series, m)]
        row(f"{name}, {len(spans)} events, m = {m}", "events picked once, picks with none", scores, "{:.0%}")
    seasons = map(labelled.season_score, maps(simulate.fridge_year(), "6h"))
    row("Simulated fridge year", "winter told from summer on the map", seasons, "{:.0%}")
    for name in labelled.patternless(10, 0):
        cases = [(labelled.patternless(50_000, m)[name], m) for m in (48, 64, 100, 150, 250, 400)]
        covered = np.max([[a.attrs["share_picked"] for a in maps(*case)] for case in cases], 0)
        row(f"{name.capitalize()}, m = 48 to 400", "most of the series picked", covered, "{:.1%}")
    table.publish("selection.md", "scores")


def sizes_and_windows():
    table = Table("Data", "Score", "Result")
    files = sorted((DATA / "power/refit_house2").glob("*"))
    for months in files[5:9], files[9:13], files[12:]:
        house = pd.concat(map(pd.read_csv, months))
        for name in "Dishwasher", "Kettle":
            scores = (SCORING["appliance_f"](house, name, normalize=each) for each in (True, "mean", False))
            data = f"{name} in the house, {months[0].name[13:20]} to {months[-1].name[13:20]}"
            table.row(data, 'F by shape, `"mean"` and `False`', ", ".join(f"{score:.2f}" for score in scores))

    def chosen(series):
        return [*bits_by_length(np.asarray(series, float), SHAPE, 0).peaks(), 0][0]

    for seeds in range(1), range(10, 13):
        sets = [SCORING["plant"](np.load(path), seed) for seed in seeds for path in (DATA / "ucr").glob("*.npy")]
        share = np.mean([abs(chosen(series) / m - 1) <= 0.25 for series, m, _ in sets])
        label = "seed 0" if len(seeds) == 1 else f"seeds {seeds[0]} to {seeds[-1]}"
        table.row(f"34 planted sets, {label}", "window within a quarter", f"{share:.0%}")
    for path in sorted((DATA / "ecg").glob("*.npz")):
        record = np.load(path)
        table.row(
            f"ECG {path.stem[-3:]}, beats {np.median(np.diff(record['beat'])):.0f} apart", "window", chosen(record["x"])
        )
    for name, m in labelled.APPLIANCES.items():
        table.row(f"{name}, median run {m}", "window", chosen(labelled.appliance(name)))
    noise = [series for n in (2000, 10_000, 50_000) for series in labelled.patternless(n, n + 1).values()]
    table.row("Noise, walks and standby", "a window is chosen", f"{sum(map(bool, map(chosen, noise)))} of {len(noise)}")
    table.publish("selection.md", "sizes")


if __name__ == "__main__":
    for section in sys.argv[1:] or ["main", "sizes_and_windows"]:
        globals()[section]()
