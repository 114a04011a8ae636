"""Any sequence of runs, crashes included, against one run on a single file of the rows that should be held."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from faults import Crash, Faulty
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from nights import assert_same

import daskmds as dm
from daskmds.cli import jobs

LENGTHS, PICKS = st.integers(3, 40), st.integers(0, 99)
CRASHES = st.none() | st.integers(0, 5) | st.integers(0, 30) | st.integers(0, 200)
ITEMS = np.array(["milk", "tea", "rice", "soap"])


def time_of(tick):
    return pd.Timestamp("2024-03-01") + pd.Timedelta(minutes=10 * tick)


class Nights(RuleBasedStateMachine):
    """A row is a tick and a number. Each run is given one file, which is deleted afterwards."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.folder, self.rng = kind, Path(tempfile.mkdtemp()), np.random.default_rng(0)
        self.store, self.coarse, self.now, self.names, self.limit = self.folder / "store", False, 0, 0, 0
        self.held, self.latest = {}, {}  # by file: the rows that the store should have; those of its latest version

    def teardown(self):
        shutil.rmtree(self.folder)

    def fresh(self, length):
        self.now += length
        return {tick: int(self.rng.integers(1, 16)) for tick in range(self.now - length, self.now)}

    def text(self, rows):
        table = pd.DataFrame({"time": map(time_of, rows)})
        bits = np.array(list(rows.values()))[:, None] >> np.arange(4) & 1
        if self.kind == "series":
            table["power"] = [100 + 7 * number + tick % 5 for tick, number in rows.items()]
        elif self.kind == "wide":
            table[ITEMS] = bits
        else:
            table = table.assign(receipt=list(rows), product=[ITEMS[row == 1] for row in bits]).explode("product")
        return table.to_csv(index=False)

    def run(self, paths, store, revise=False):
        if self.kind == "series":
            every = "20min" if self.coarse else "10min"
            series = dm.read_series(paths, every=every, cumulative=False, store=store, revise=revise)
            return dm.matrix_profile(series, 6, store, revise=revise, allow_gaps=True)
        records = dm.read_records(paths, store=store)
        return dm.monitor(records, "6h" if self.coarse else "3h", 1, store=store, revise=revise)

    def expected(self, held):
        rows = {tick: number for own in held.values() for tick, number in own.items() if tick >= self.limit}
        (self.folder / "clean.csv").write_text(self.text(dict(sorted(rows.items()))))
        return self.run(self.folder / "clean.csv", None)

    def give(self, name, rows, stays, crash, revise=False, half_line=False):
        path, before = self.folder / name, dict(self.held)
        if half_line:
            path.write_text(self.text(rows)[:-2])
            self.run(path, self.store)
        path.write_text(self.text(rows))
        if crash is not None:
            with suppress(Crash):
                self.run(path, Faulty(self.store, crash), revise)
            if not half_line and crash % 2:  # and the file is never given again
                path.unlink()
                return self.settle(before, before | {name: stays | rows}, name, rows)
        self.held[name], self.latest[name] = stays | rows, rows
        result = self.run(path, self.store, revise)
        path.unlink()
        assert_same(result, self.expected(self.held))

    def settle(self, before, after, name, rows):
        """A run that crashed has changed all or nothing."""
        result = self.run([], self.store)
        listed = {Path(file["name"]).name: file for file in jobs.status(self.store).facts["files"]}
        try:
            assert_same(result, self.expected(after))
            assert listed[name]["last"] == str(time_of(max(rows)))
            self.held, self.latest[name] = after, rows
        except (AssertionError, KeyError):
            assert_same(result, self.expected(before))

    def pick(self, pick):
        """Any file but the first, which keeps the series long enough and the reference varied."""
        names = [name for name in self.latest if name != "first.csv" and max(self.latest[name]) >= self.limit]
        return names[pick % len(names)] if names else None

    def new_name(self):
        self.names += 1
        return f"{self.names % 3}-{self.names}.csv"

    @initialize()
    def begin(self):
        self.give("first.csv", self.fresh(110), {}, None)
        self.give(self.new_name(), self.fresh(20), {}, None)

    @rule(length=LENGTHS, crash=CRASHES)
    def add(self, length, crash):
        self.give(self.new_name(), self.fresh(length), {}, crash)

    def is_newest(self, name):
        return name and max(self.latest[name]) == self.now - 1

    @rule(length=LENGTHS, crash=CRASHES, half_line=st.booleans(), dropped=st.sampled_from([0, 0, 2]))
    def grow_or_roll(self, length, crash, half_line, dropped):
        if name := next(filter(self.is_newest, reversed([name for name in self.latest if name != "first.csv"])), None):
            rows = dict(list(self.latest[name].items())[dropped:]) | self.fresh(length)
            self.give(name, rows, self.held[name], crash, half_line=half_line)

    @rule(pick=PICKS, length=LENGTHS, crash=CRASHES)
    def rotate(self, pick, length, crash):
        if name := self.pick(pick):
            self.give(name, self.fresh(length), self.held[name], crash)

    @rule(pick=PICKS, crash=CRASHES, delete=st.booleans())
    def rewrite(self, pick, crash, delete):
        if name := self.pick(pick):
            rows = dict(self.latest[name])
            others = {tick for other, own in self.held.items() if other != name for tick in own}
            if len(rows) > 3 and not rows.keys() & others:
                tick = list(rows)[1 + pick % (len(rows) - 2)]
                rows[tick] = rows[tick] % 15 + 1
                rows = {t: number for t, number in rows.items() if t != tick or not delete}
                earlier = {t: number for t, number in self.held[name].items() if t < min(rows)}
                self.give(name, rows, earlier, crash, revise=True)

    @rule(pick=PICKS, length=st.integers(0, 20), crash=CRASHES)
    def resend(self, pick, length, crash):
        if name := self.pick(pick):
            self.give(self.new_name(), self.latest[name] | self.fresh(length * self.is_newest(name)), {}, crash)

    def forget(self, crash, **what):
        if crash is not None:
            with suppress(Crash):
                jobs.forget(Faulty(self.store, crash), **what)
        listed = [Path(file["name"]).name for file in jobs.status(self.store).facts["files"]]
        if "before" in what or what["file"][0] in listed:
            jobs.forget(self.store, **what)
        assert_same(self.run([], self.store), self.expected(self.held))

    @rule(pick=PICKS, crash=CRASHES)
    def forget_a_file(self, pick, crash):
        if name := self.pick(pick):
            del self.held[name], self.latest[name]
            self.forget(crash, file=[name])

    @precondition(lambda self: self.limit < 72)
    @rule(crash=CRASHES)
    def forget_the_oldest(self, crash):
        self.limit += 36
        self.forget(crash, before=str(time_of(self.limit)))

    @rule(crash=CRASHES)
    def change_an_option(self, crash):
        self.coarse = not self.coarse
        if crash is not None:
            with suppress(Crash):
                self.run([], Faulty(self.store, crash), revise=True)
        assert_same(self.run([], self.store, revise=True), self.expected(self.held))


@pytest.mark.parametrize("kind", ["series", "wide", "long"])
def test_any_nights_equal_one_clean_run(kind):
    quick = settings(max_examples=6, stateful_step_count=10, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Nights(kind), settings=quick)
