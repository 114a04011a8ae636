import math

import numpy as np
import pytest
from oracles import change_test

import daskmds as dm
from daskmds.simulate import two_groups

# Eight blocks of 50 records and four of 45: few enough that every permutation is taken.
FIRST, LATER, PERMUTATIONS = 400, 180, math.comb(12, 4)


def frames(change, seed):
    cells = two_groups(FIRST + LATER, np.random.default_rng(seed), [0, 0, 0, 0, 1, 1, 1])
    cells[:, 6] &= np.arange(len(cells)) % 7 == 0  # a rare item
    before, after = np.split(cells, [FIRST])
    if change == "group":
        after[:, 2] = after[:, 4] ^ after[:, 6]
    elif change == "prevalence":
        after[::2, 3] = False
    elif change == "new item":
        before[:, 5] = False
    return before, after


def monitored(before, after):
    table = np.c_[np.r_[before, after], np.repeat([0, 1], [FIRST, LATER])]
    return dm.monitor(table, by=before.shape[1], reference=1, block=50)


@pytest.mark.parametrize("seed", range(12))
def test_p_values_equal_those_of_a_plain_permutation_test(seed):
    before, after = frames(None, seed)
    p_value, _ = change_test(np.split(before, 8), np.split(after, 4))
    # In float32, one near tie may fall the other way.
    assert monitored(before, after)["p_value"].values[1] == pytest.approx(p_value, abs=1.5 / PERMUTATIONS)


@pytest.mark.parametrize(("change", "changed"), [("group", 2), ("prevalence", 3), ("new item", 5)])
def test_the_item_that_stands_out_is_named_first_with_its_true_figures(change, changed):
    before, after = frames(change, 0)
    p_value, item = change_test(np.split(before, 8), np.split(after, 4))
    result = monitored(before, after)
    assert result["p_value"].values[1] == pytest.approx(p_value, abs=1.5 / PERMUTATIONS)
    assert result["finding_item"].values[0] == str(item) == str(changed)
    for cells, figures in (before, result["finding_before"]), (after, result["finding_after"]):
        expected = [
            np.corrcoef(cells[:, int(a)], cells[:, int(b)])[0, 1] if b else cells[:, int(a)].mean()
            for a, b in zip(result["finding_item"].values, result["finding_partner"].values, strict=True)
        ]
        np.testing.assert_allclose(figures, expected)
