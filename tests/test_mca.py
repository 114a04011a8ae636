"""The map of a stream against prince, which decomposes the indicator matrix and not the items' correlations."""

import numpy as np
import pandas as pd
import prince
import pytest

import daskmds as dm

ROWS, ITEMS, COMPONENTS = 600, 10, 4


def records(seed):
    """Items of unequal prevalence that follow three hidden factors, with other loadings for each seed."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(ROWS, 3)) @ rng.normal(size=(3, ITEMS)) + rng.normal(size=(ROWS, ITEMS))
    return values > rng.uniform(-1.5, 2.5, ITEMS)


def indicator(cells):
    """A column for each item's absence, then one for its presence."""
    return pd.DataFrame(np.stack([~cells, cells], -1).reshape(len(cells), -1).astype(float))


def by_level(variable):
    return variable.values.reshape(2 * ITEMS, COMPONENTS)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@pytest.fixture(scope="module", params=[0, 2])
def fitted(request):
    """Our result, prince's fit of the first frame, the signs that turn its axes into ours, and both frames."""
    first, later = records(request.param), records(request.param + 1)
    ours = dm.monitor(np.r_[first, later], ROWS, 1, components=COMPONENTS).isel(epoch=0)
    theirs = prince.MCA(COMPONENTS, engine="scipy").fit(pd.DataFrame(first))
    columns = theirs.column_coordinates(pd.DataFrame(first)).to_numpy()
    signs = np.sign((by_level(ours["standard_position"]) * columns).sum(0))
    return ours, theirs, signs, first, later


def test_eigenvalues_and_contributions(fitted):
    ours, theirs, *_ = fitted
    assert_close(ours["eigenvalue"], theirs.eigenvalues_)
    assert_close(ours["mass"].values.ravel(), theirs.col_masses_)
    assert_close(by_level(ours["contribution"]), theirs.column_contributions_)


def test_coordinates(fitted):
    ours, theirs, signs, first, _ = fitted
    # Principal coordinates scale with the root of an eigenvalue in the indicator matrix, and with all of it in Burt's.
    principal, root = theirs.column_coordinates(pd.DataFrame(first)) * signs, np.sqrt(theirs.eigenvalues_)
    assert_close(by_level(ours["standard_position"]), principal / root)
    assert_close(by_level(ours["reference_position"]), principal * root)


def test_a_later_level_lies_at_the_mean_of_its_records(fitted):
    ours, theirs, signs, _, later = fitted
    points, holds = theirs.row_coordinates(pd.DataFrame(later)).to_numpy() * signs, indicator(later).to_numpy(bool)
    assert_close(by_level(ours["position"][1]), [points[rows].mean(0) for rows in holds.T])


def test_shares_and_squared_cosines_are_those_of_the_burt_table(fitted):
    ours, _, _, first, _ = fitted
    burt = indicator(first).T @ indicator(first)
    theirs = prince.CA(COMPONENTS, engine="scipy").fit(burt)
    assert_close(100 * ours["burt_share"], theirs.percentage_of_variance_)
    assert_close(by_level(ours["cos2"]), theirs.row_cosine_similarities(burt))


@pytest.mark.parametrize("correction", ["benzecri", "greenacre"])
def test_adjusted_shares(fitted, correction):
    ours, _, _, first, _ = fitted
    theirs = prince.MCA(ITEMS, engine="scipy", correction=correction).fit(pd.DataFrame(first))
    assert_close(100 * ours[f"{correction}_share"], theirs.percentage_of_variance_[:COMPONENTS])
