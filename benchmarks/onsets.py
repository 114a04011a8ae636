"""False and true onsets of the monitor, with default settings. `calibration.py` publishes them."""

import numpy as np
import pandas as pd
from common import Table

import daskmds as dm
from daskmds.simulate import two_groups

GROUPS = np.repeat([0, 1], [24, 8])
STABLE_RUNS, RUNS, LATER = 50, 100, 140  # and the frames after the reference
SHARES = 0.45 / np.arange(1, 21)


def daily(cells, rows):
    """So many records a day, from a Monday on."""
    return pd.DataFrame(cells, pd.date_range("2025-01-06", periods=len(cells), freq=pd.Timedelta("1D") / rows))


def drawn(rng, shares, rows):
    """`shares` has a row for each day."""
    return daily(rng.random((len(shares) * rows, shares.shape[1])) < shares.repeat(rows, 0), rows)


def shop():
    return np.tile(SHARES, (28 + LATER, 1))


def week():
    shares = np.tile(np.linspace(0.2, 0.6, 8), (28 + LATER, 1))
    shares[:, 0] = 0.5
    return shares * np.where(np.arange(28 + LATER) % 7 < 5, 1, 0.2)[:, None]


def groups(rows, reference, memory=0.0):
    return lambda rng: (daily(two_groups(rows * (reference + LATER), rng, GROUPS, memory), rows), reference, {})


def moody(rng):
    return drawn(rng, shop() * rng.lognormal(0, 0.25, shop().shape), 200), 28, {}


def wandering(rng):
    logs = rng.normal(0, 0.15, shop().shape)
    for day in range(1, len(logs)):
        logs[day] += 0.6 * logs[day - 1]
    return drawn(rng, shop() * np.exp(logs), 200), 28, {}


def bursts(rng):
    """Alarms that come every 2 to 20 days, and last for 1 to 12 slots."""
    cells = np.zeros((144 * (28 + LATER), 20), bool)
    for item in range(20):
        length = rng.uniform(1, 12)
        for start in np.flatnonzero(rng.random(len(cells)) < 1 / 144 / np.geomspace(0.1, 20, 20)[item]):
            cells[start : start + rng.geometric(1 / length), item] = True
    return daily(cells, 144), 28, {}


def durations(spread):
    """A log of 20 codes that come from 4 times a day to every 5 days, and last for a lognormal 15 minutes."""

    def make(rng):
        days = 28 + LATER
        codes = np.arange(20).repeat(rng.poisson(4 * days / np.arange(1, 21)))
        times = pd.Timestamp("2025-01-06") + pd.to_timedelta(rng.integers(86400 * days, size=len(codes)), "s")
        ends = times + pd.to_timedelta(rng.lognormal(np.log(900), spread, len(codes)).round(), "s")
        return dm.read_records(pd.DataFrame({"time": times, "end": ends, "code": codes}), slot="10min"), 28, {}

    return make


def one_slow_item(rng):
    table, *rest = groups(500, 28)(rng)
    table[3] = two_groups(len(table), rng, [0], 0.98)[:, 0]
    return table, *rest


def stepped(base, rows, *steps):
    """Each step gives an item a share from one day until another."""

    def make(rng):
        shares = base()
        for item, days, share in steps:
            shares[days, item] = share
        return drawn(rng, shares, rows), 28, [(item, days.start) for item, days, _ in steps]

    return make


def launch(rng):
    shares = np.c_[shop(), 0.03 * (np.arange(28 + LATER) >= 40)]
    return drawn(rng, shares, 60), 28, [(20, 40)]


def swapped(rows, reference, memory=0.0):
    def make(rng):
        table = groups(rows, reference, memory)(rng)[0]
        for pair, day in ([2, 27], 40), ([5, 30], 60):
            table.iloc[day * rows :, pair] = table.iloc[day * rows :, pair[::-1]].to_numpy()
        return table, reference, [(2, 40), (27, 40), (5, 60), (30, 60)]

    return make


def since(day, until=None):
    return slice(day, until)


STABLE = {
    "independent rows, 28 frames of 200": groups(200, 28),
    "independent rows, 1 frame of 500": groups(500, 1),
    "independent rows, 4 frames of 100": groups(100, 4),
    "a shop's 20 items, 60 sales a day": stepped(shop, 60),
    "autocorrelation 0.5, 1 frame of 500": groups(500, 1, 0.5),
    "autocorrelation 0.9, 4 frames of 500": groups(500, 4, 0.9),
    "autocorrelation 0.9, 28 frames of 200": groups(200, 28, 0.9),
    "autocorrelation 0.99, 8 frames of 2,000": groups(2000, 8, 0.99),
    "autocorrelation 0.99, 28 frames of 144": groups(144, 28, 0.99),
    "one slow item": one_slow_item,
    "shares that vary by a quarter from day to day": moody,
    "shares that wander over days": wandering,
    "rare alarms in bursts": bursts,
    "a log with lognormal durations, sigma 1": durations(1),
    "the same with sigma 1.3": durations(1.3),
    "a weekly cycle": stepped(week, 144),
}
CHANGED = {
    "a launch, in 3% of 60 sales a day": launch,
    "an item in 11% of them vanishes": stepped(shop, 60, (3, since(40), 0)),
    "an item in 3% of them vanishes": stepped(shop, 60, (14, since(40), 0)),
    "45% becomes 35%, in 100 records a day": stepped(shop, 100, (0, since(40), 0.35)),
    "45% becomes 10%, and later 15% becomes 45%": stepped(shop, 100, (0, since(40), 0.1), (2, since(50), 0.45)),
    "a fault of 10 days, twice": stepped(shop, 100, (0, since(40, 50), 0.1), (0, since(70, 80), 0.1)),
    "a fault of one day, twice": stepped(shop, 100, (0, since(40, 41), 0.05), (0, since(50, 51), 0.05)),
    "50% on weekdays becomes the weekend's 10%": stepped(week, 144, (0, since(42), 0.1)),
    "two items swap groups, and later two more": swapped(200, 28),
    "the same, with autocorrelation 0.9 in 4 frames of 2,000": swapped(2000, 4, 0.9),
}


def onsets(make, seed):
    """The items and frames of a run's onsets, and of its true changes."""
    table, reference, truth = make(np.random.default_rng(seed))
    frames, items = np.nonzero(dm.monitor(table, "1D", reference)["item_onset"].values)
    return sorted(zip(items, frames, strict=True)), sorted(truth)


def delays(found, truth):
    """None unless the onsets are exactly the right ones."""
    if [item for item, _ in found] == [item for item, _ in truth]:
        late = [frame - day for (_, frame), (_, day) in zip(found, truth, strict=True)]
        return late if min(late) >= 0 else None
    return None


def main():
    table = Table("Stable stream, and its reference", "false onsets in 1,000 frames")
    for case, (name, make) in enumerate(STABLE.items()):
        count = sum(len({frame for _, frame in onsets(make, [case, seed])[0]}) for seed in range(STABLE_RUNS))
        table.row(name, f"{1000 * count / STABLE_RUNS / LATER:.1f}")
    table.publish(
        "alarms.md", "false onsets", f"{STABLE_RUNS} runs a row, of {LATER} daily frames after the reference."
    )
    table = Table("Change", "exactly the right onsets", "in its own frame", "median frames late")
    for case, (name, make) in enumerate(CHANGED.items()):
        runs = [delays(*onsets(make, [100 + case, seed])) for seed in range(RUNS)]
        late = np.concatenate([own for own in runs if own])
        table.row(name, f"{sum(map(bool, runs)) / RUNS:.0%}", f"{np.mean(late == 0):.0%}", f"{np.median(late):g}")
    table.publish(
        "alarms.md", "true onsets", f"{RUNS} runs a row. A single false onset in {LATER} frames spoils a run."
    )
