"""False and true alarms of the change test and of episodes, by default: `python benchmarks/calibration.py`."""

import numpy as np
import onsets
from common import DATA, Table

import daskmds as dm
from daskmds.simulate import two_groups

GROUPS = np.repeat([0, 1], [24, 8])
RUNS = 400


def run(frames, reference):
    """The result for the last of these frames."""
    labels = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    return dm.monitor(np.column_stack([np.concatenate(frames), labels]), by=32, reference=reference).isel(frame=-1)


def stable(rng, sizes, memory=0.0):
    return np.split(two_groups(sum(sizes), rng, GROUPS, memory), np.cumsum(sizes[:-1]))


def one_slow_item(rng):
    frames = np.concatenate(stable(rng, [2000] * 5))
    frames[:, 3] = two_groups(len(frames), rng, [0], 0.98)[:, 0]
    return np.split(frames, 5)


def sparse(rng):
    return [rng.random((size, 32)) < 0.3 / np.arange(1, 33) ** 1.3 for size in rng.integers(200, 600, 5)]


def swapped(rng, sizes, memory=0.0):
    frames = stable(rng, sizes, memory)
    frames[-1][:, [2, 27]] = frames[-1][:, [27, 2]]
    return frames, {2, 27}


def stuck(rng):
    frames = stable(rng, [500, 500])
    frames[-1][:, 5] = True
    return frames, {5}


def off_the_map(rng):
    frames = stable(rng, [500, 500])
    frames[-1][:, 7] = frames[-1][:, 6]
    return frames, {6, 7}


STABLE = {
    "independent rows, 1 frame of 500": lambda rng: stable(rng, [500] * 2),
    "independent rows, 28 frames of 200": lambda rng: stable(rng, [200] * 29),
    "a frame a tenth of the reference's": lambda rng: stable(rng, [2000, 200]),
    "a frame ten times the reference's": lambda rng: stable(rng, [300, 3000]),
    "4 frames of 100 to 2,000": lambda rng: stable(rng, rng.integers(100, 2000, 5)),
    "rare items, 4 frames of 200 to 600": sparse,
    "autocorrelation 0.9, 4 frames of 1,000, then one of 250": lambda rng: stable(rng, [1000] * 4 + [250], 0.9),
    "autocorrelation 0.5, 1 frame of 500": lambda rng: stable(rng, [500] * 2, 0.5),
    "autocorrelation 0.9, 1 frame of 2,000": lambda rng: stable(rng, [2000] * 2, 0.9),
    "autocorrelation 0.9, 4 frames of 500": lambda rng: stable(rng, [500] * 5, 0.9),
    "autocorrelation 0.99, 8 frames of 2,000": lambda rng: stable(rng, [2000] * 9, 0.99),
    "one slow item, 4 frames of 2,000": one_slow_item,
}
CHANGED = {
    "two items swapped, 1 frame of 500": lambda rng: swapped(rng, [500] * 2),
    "two items swapped, 28 frames of 200": lambda rng: swapped(rng, [200] * 29),
    "two items swapped, autocorrelation 0.9, 4 frames of 2,000": lambda rng: swapped(rng, [2000] * 5, 0.9),
    "a stuck sensor": stuck,
    "one item copies another (off the first two axes)": off_the_map,
}


def main():
    table = Table("Reference, and what happens", "p ≤ 0.05", "`changed`", "named exactly", "too little data")
    for case, (name, make) in enumerate((STABLE | CHANGED).items()):
        counts = np.zeros(4)
        for seed in range(RUNS):
            made = make(np.random.default_rng([case, seed]))
            frames, truth = made if name in CHANGED else (made, None)
            last = run(frames, len(frames) - 1)
            exact = set(np.flatnonzero(last["moved"])) == truth
            counts += last["p_value"] <= 0.05, last["changed"], exact, last["status"] == 2
        cells = [f"{count / RUNS:.1%}" for count in counts]
        table.row(name, *cells[:2], cells[2] if truth else "", cells[3])
    if DATA.is_dir():
        days = dm.read_records(DATA / "binary/aras_house_a", columns="0-19").compute().to_numpy().reshape(30, -1, 20)
        turns = [np.roll(days, -first, 0)[:26].reshape(-1, 20) for first in range(30)]
        lasts = [dm.monitor(turn, 86400, 25).isel(frame=-1) for turn in turns]
        counts = np.sum([(last["p_value"] <= 0.05, last["changed"], last["status"] == 2) for last in lasts], 0)
        table.row(
            "each ARAS day against the 25 before it, in a ring", *(f"{k} of 30" for k in counts[:2]), "", counts[2]
        )
    table.publish("streams.md", "calibration", f"{RUNS} runs a row, so a rate of 5% is known to about ±2 points.")


if __name__ == "__main__":
    main()
    onsets.main()
