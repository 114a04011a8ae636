"""The core bound, against the sweep and brute force."""

import numba
import numpy as np
import pytest
import xarray as xr
from hard_series import drawn, hard_series, walk, with_values, with_voids
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_exact, correlations

import daskmds as dm
from daskmds import simulate
from daskmds.profile import cores, fft, job, kernel, pilot, resume, vectors
from daskmds.profile.approximate import approximate_matches
from daskmds.profile.kernel import compute_tile, sides
from daskmds.profile.matches import NO_MATCH, neighbors
from daskmds.profile.neighborhoods import Neighborhoods
from daskmds.profile.replay import Block
from daskmds.profile.rules import CENTRED, RAW, SHAPE, Rules
from daskmds.profile.visits import Limits
from daskmds.profile.windows import rescaled
from daskmds.store.objects import existing

HARD = with_voids(4400)  # several transforms long
PATIENT = Limits(np.inf, np.inf, np.inf)  # no core is left to the sweep


def whole(series, m):
    return Block(0, rescaled(np.asarray(series, float))[0], np.full(len(series) - m + 1, NO_MATCH))


def assert_same_by_cores(series, m, height, exclusion=None, normalize=SHAPE):
    """From no matches, and from the best ones but a tie, which puts every threshold at its tightest."""
    block, rules = whole(series, m), Rules(m, m // 4 if exclusion is None else exclusion, 0.0, normalize)
    best = compute_tile(block, block, rules)[0]
    for keys in block.keys, np.where(best == NO_MATCH, best, best + 1):
        rows, columns = sides(*[block._replace(keys=keys)] * 2, rules)
        found = cores.search_by_cores(rows, columns, m, rules.exclusion, height, PATIENT)
        assert found.rows_done.all() and found.columns_done.all()
        np.testing.assert_array_equal(rows.keys, best)


@pytest.fixture
def by_cores(monkeypatch):
    """Call it with a height, which every search then takes."""
    monkeypatch.setattr(job, "_WORTH_SEEDING", 0)
    monkeypatch.setattr(job, "_LEAST_SEEDED_WINDOW", 0)
    return lambda height: monkeypatch.setattr(pilot, "choose", lambda *_: pilot.by_cores(height, 0.5))


@pytest.mark.parametrize("size", 2 ** np.arange(8, 17))
def test_the_transform_is_well_within_its_error_bound(size):
    table, (one, other, scratch) = fft.tables(size), (buffers := vectors.aligned(3, 2 * size, np.float32))
    x = np.random.default_rng(size).normal(size=(4, size)).astype(np.float32)
    fft.spectra(x.ravel(), np.arange(4).reshape(2, 2) * size, size, buffers[:2], scratch, table)
    fft.transform(one, other, scratch, table)
    real = (table.exit[:, None] + np.arange(vectors.LANES)).ravel()
    a, b = x[::2].astype(float) + 1j * x[1::2]
    expected = np.fft.ifft(np.fft.ifft(a) * np.fft.ifft(b)) * size**2
    error = np.abs((scratch[real] + 1j * scratch[real + vectors.LANES]) / size - expected).max()
    assert error < cores.transform_error(size) / 10 * np.linalg.norm(a) * np.linalg.norm(b)


@pytest.mark.parametrize(("m", "height"), [(4, 2), (33, 5), (120, 40), (601, 300)])
@pytest.mark.parametrize("name", HARD)
def test_the_same_keys_as_the_sweep(name, m, height):
    assert_same_by_cores(HARD[name], m, height)


@pytest.mark.parametrize("normalize", [CENTRED, RAW])
@pytest.mark.parametrize("name", HARD)
def test_the_same_keys_as_the_sweep_if_sizes_count(name, normalize):
    for m, height in (33, 5), (301, 150):
        assert_same_by_cores(HARD[name][:2600], m, height, normalize=normalize)


@pytest.mark.parametrize("name", ["walk", "steps", "spikes of all sizes"])
def test_the_most_parts(name):
    height = max(range(2, 2000), key=lambda height: height // cores._part_height(height))
    assert_same_by_cores(with_voids(4 * height + 2000)[name], 2 * height, height)


def test_best_correlations_that_are_negative():
    series, m, exclusion = with_voids()["one arch"], 100, 500
    assert (correlations(series, m, exclusion).max(1)[:200] < -0.9).all()
    assert_same_by_cores(series, m, 20, exclusion)


@settings(max_examples=120)
@given(st.data())
def test_exact_under_any_tiling_and_height(tiling, by_cores, data):
    series, m, exclusion = drawn(data, with_voids)
    tiling(data.draw(st.integers(len(series) // 6, len(series))))
    by_cores(data.draw(st.integers(2, m // 2)))
    assert_exact(dm.matrix_profile(series, m, exclusion=exclusion), series, m, exclusion)


def test_most_pairs_are_never_visited():
    series, m = simulate.fridge_year(4).values.repeat(8), 1000
    block, rules = whole(series + np.random.default_rng(0).normal(size=len(series)), m), Rules(m, 250, 0.0)
    approximate_matches(Neighborhoods(block.samples, rules), block.keys)
    rows, columns = sides(block, block, rules)
    found = cores.search_by_cores(rows, columns, m, rules.exclusion, 60, Limits())
    assert found.pairs > 0.98 * len(block.keys) ** 2 / 2
    assert found.followed < 0.01 * found.pairs
    np.testing.assert_array_equal(rows.keys, compute_tile(block, block, rules)[0])


def test_parts_spare_most_of_what_passes_as_a_core(monkeypatch):
    block, rules = whole(walk(30_000), 1000), Rules(1000, 250, 0.0)
    best = block._replace(keys=compute_tile(block, block, rules)[0] + 1)

    def followed():
        return cores.search_by_cores(*sides(best, best, rules), 1000, 250, 256, PATIENT).followed

    in_parts = followed()
    monkeypatch.setattr(cores, "_MOST_PARTS", 1)
    assert 0 < in_parts < followed() / 8


@numba.njit
def widened(values, count, width, wider):
    vectors.widen_minima(values, count, width, wider)


@pytest.mark.parametrize(("width", "wider"), [(1, 1), (1, 7), (3, 48), (5, 100)])
def test_widened_minima(width, wider):
    def minima(length):
        return np.lib.stride_tricks.sliding_window_view(values, length).min(1)

    values = np.random.default_rng(wider).normal(size=100).astype(np.float32)
    found = np.pad(minima(width), (0, width + vectors.LANES), constant_values=-np.inf)
    widened(found, len(values), width, wider)
    np.testing.assert_array_equal(found[: len(values) - wider + 1], minima(wider))


@pytest.mark.parametrize("limits", [(0.0, 1e9, np.inf), (np.inf, 1.0, np.inf), (np.inf, 1e9, 0.0)])
def test_what_costs_too_much_is_left_to_the_sweep(limits, monkeypatch):
    series = np.r_[walk(3000), np.random.default_rng(1).normal(size=5000), walk(3000, 2)]
    block, rules = whole(series, 90), Rules(90, 20, 0.0)
    monkeypatch.setattr(kernel, "_LIMITS", Limits(*limits))
    found = cores.search_by_cores(*sides(block, block, rules), 90, 20, 30, Limits(*limits))
    assert found.rows_done.mean() * found.columns_done.mean() < 1
    np.testing.assert_array_equal(compute_tile(block, block, rules, 30)[0], compute_tile(block, block, rules)[0])


def test_a_glitch_costs_only_the_stretch_that_holds_it():
    m, height, series = 400, 40, walk(24_000)
    series[12_000:] = 0.02 * np.random.default_rng(1).normal(size=12_000) + series[:12_000]
    series[18_000] = 1e12
    rows, columns = (whole(series[at : at + 12_000], m)._replace(first=at) for at in (0, 12_000))
    rules = Rules(m, 100, 0.0)
    best = compute_tile(rows, columns, rules)
    rows, columns = rows._replace(keys=best[0] + 1), columns._replace(keys=best[1] + 1)
    down, across = sides(rows, columns, rules)
    found = cores.search_by_cores(down, across, m, 100, height, Limits())
    assert found.rows_done.mean() > 0.9 and 0.8 < found.columns_done.mean() < 1
    done = np.flatnonzero(found.rows_done & found.columns_done[neighbors(best[0]) - 12_000])
    np.testing.assert_array_equal(down.keys[done], best[0][done])


@pytest.mark.parametrize("name", ["walk", "steps", "near repeats", "sine"])
def test_following_errs_by_less_than_its_bound(name, monkeypatch):
    """With no margin but a tenth of that bound, each pair that ties the best still reaches the replay."""
    bound = cores.follow_error
    monkeypatch.setattr(cores, "follow_error", lambda height: bound(height) / 10 - cores.transform_error(2048))
    assert_same_by_cores(HARD[name], 300, 150)
    monkeypatch.setattr(cores, "follow_error", lambda height: -0.01)
    with pytest.raises(AssertionError):
        assert_same_by_cores(HARD[name], 300, 150)


@pytest.mark.parametrize(("name", "uses_cores"), [("walk", True), ("noise", False)])
def test_the_pilot_takes_the_bound_where_it_pays(name, uses_cores, monkeypatch):
    series, methods, choose = hard_series(160_000)[name], [], pilot.choose
    monkeypatch.setattr(pilot, "choose", lambda *args: methods.append(choose(*args)) or methods[-1])
    found = dm.matrix_profile(series, 256)
    assert [method != pilot.SWEEPING for method in methods] == [uses_cores]
    monkeypatch.setattr(job, "_WORTH_SEEDING", np.inf)
    xr.testing.assert_identical(found, dm.matrix_profile(series, 256))


def test_appends_by_cores(by_cores, tmp_path):
    series = walk(6000)
    expected = dm.matrix_profile(series, 200)
    by_cores(30)
    for n in 3000, 3001, 3040, 5000, 6000:
        found = dm.matrix_profile(series[:n], 200, tmp_path)
    xr.testing.assert_equal(found, expected)


def test_ties_along_a_ramp_are_settled_by_the_first_band(monkeypatch):
    bands, visit = [], kernel._visit_all
    monkeypatch.setattr(kernel, "_visit_all", lambda *args: bands.append(args[-1]) or visit(*args))
    block = whole(np.arange(5000) * 0.1, 100)
    keys = compute_tile(block, block, Rules(100, 25, 0.0))[0]
    assert bands == [range(26, 26 + vectors.SPAN)]
    assert neighbors(keys).tolist() == [k + 26 if k < 26 else k - 26 for k in range(4901)]


@pytest.mark.parametrize("starts_exact", [False, True])
def test_approximate_appends_do_not_grow_the_plan(starts_exact, tmp_path, tiling):
    series = with_values(walk(4000), np.arange(4000) % 500 > 420, 1.0)
    tiling(1000)
    dm.matrix_profile(series[:2500], 20, tmp_path, approximate=not starts_exact)
    for n in range(2600, 4001, 100):
        dm.matrix_profile(series[:n], 20, tmp_path, approximate=True)
    assert len(resume.load(existing(tmp_path), Rules(20, 5, 0.0))[1].edges) <= 6
    xr.testing.assert_equal(dm.matrix_profile(series, 20, tmp_path), dm.matrix_profile(series, 20))
