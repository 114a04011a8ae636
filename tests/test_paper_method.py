import runpy

import numpy as np
import pytest
from hard_series import walk, with_values
from oracles import paper_selection, z_normalised

import daskmds as dm


def with_patterns(seed):
    rng, series = np.random.default_rng(seed), walk(1200, seed)
    for start in range(50, 1150, 110):
        series[start : start + 40] += 25 * np.sin(np.arange(40) / rng.choice([3, 5])) + rng.normal(size=40)
    return with_values(series, 700, np.nan)


@pytest.mark.parametrize(("seed", "bits", "candidates"), [(0, 2, 10), (1, 3, 1), (2, 4, 10), (3, 8, 3), (4, 3, 50)])
def test_equals_the_literal_tables(seed, bits, candidates):
    profile = dm.matrix_profile(with_patterns(seed), 40)
    salient = dm.select_salient(profile, "paper", bits, candidates)
    starts, is_hypothesis, totals = zip(*paper_selection(profile, bits, candidates), strict=True)
    np.testing.assert_array_equal(salient["start"], starts)
    np.testing.assert_array_equal(salient["role"] == 0, is_hypothesis)
    np.testing.assert_allclose(salient["bit_cost"], totals, rtol=1e-12)
    np.testing.assert_allclose(salient["shape"], z_normalised(profile["value"], 40)[list(starts)], atol=1e-12)


def test_begins_as_tsmp_does(shared):
    profile = dm.matrix_profile(np.load(shared / "data/other/tsmp_toy.npy"), 30, exclusion=15)
    assert dm.select_salient(profile, "paper", bits=8)["start"].values[:3].tolist() == [57, 326, 35]


def test_finds_the_planted_meat(shared):
    score = runpy.run_path(str(shared / "score.py"))
    series, m, truth = score["plant"](np.load(shared / "data/ucr/Meat.npy"))
    atlas = dm.salient_map(series, m, method="paper", bits=8, exclusion=m // 2)
    assert score["f_measure"](atlas["start"].values, truth, m) >= 0.85
