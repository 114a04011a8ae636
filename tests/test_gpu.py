"""The GPU's tile against the CPU's and brute force. Without a GPU it runs under the CUDA simulator, on less input."""

import numpy as np
import pytest
import xarray as xr
from hard_series import drawn, walk, with_values, with_voids
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_exact, correlations

import daskmds as dm
from daskmds import simulate
from daskmds.profile import approximate, job, kernel, pilot
from daskmds.profile.bound import transform_error
from daskmds.profile.gpu import stretches, strips, sweep, tile
from daskmds.profile.gpu.cores import Cores
from daskmds.profile.gpu.pilot import Pilot
from daskmds.profile.gpu.runtime import IS_SIMULATED, fft, xp
from daskmds.profile.gpu.sides import upload
from daskmds.profile.matches import NO_MATCH
from daskmds.profile.replay import Block
from daskmds.profile.rules import Rules
from daskmds.profile.windows import rescaled

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # simulated kernels overflow to inf, as real ones do
N = 130 if IS_SIMULATED else 4000
SHAPES = (
    [(16, 4), (9, None)]
    if IS_SIMULATED
    else [(4, 2), (33, 5), (120, 40), (300, 70), (4, None), (33, None), (300, None)]
)


def hard(n):
    return with_voids(n) | {"squares that overflow": with_values(walk(n), [n // 3, n // 2], [3e153, -9e159])}


HARD = hard(N)


@pytest.fixture
def by_cores(monkeypatch):
    """Call it with a height, which every round but the first then takes, in many batches; or with None, to sweep."""
    monkeypatch.setattr(tile, "_LEAST_ROUND", 0)
    monkeypatch.setattr(tile, "_WORTH_CHOOSING", 0)
    monkeypatch.setattr(stretches, "_LEAST_SIZE", 64)
    monkeypatch.setattr(tile, "_STRIPS", 2**13 if IS_SIMULATED else 2**17)

    def choose(height):
        monkeypatch.setattr(Pilot, "choose", lambda own, _: height and (Cores(own.rows, own.columns, own.m, height), 1))

    return choose


def block(series, m, start=0, stop=None):
    samples = rescaled(np.asarray(series, float))[0][start:stop]
    return Block(start, samples, np.full(len(samples) - m + 1, NO_MATCH))


def assert_same_keys(rows, columns, rules, from_scratch=True):
    """From the best matches but a tie, which puts every threshold at its tightest, and from no matches."""
    best = kernel.compute_tile(rows, columns, rules)
    tight = [own._replace(keys=keys + (keys < NO_MATCH)) for own, keys in zip([rows, columns], best, strict=True)]
    for down, across in [tight, (rows, columns)][: 1 + from_scratch]:
        found = tile.compute_tile(down, down if rows is columns else across, rules)
        np.testing.assert_array_equal(np.concatenate(found), np.concatenate(best))


@pytest.mark.parametrize(("m", "height"), SHAPES)
@pytest.mark.parametrize("name", HARD)
def test_the_same_keys_as_on_the_cpu(name, m, height, by_cores):
    by_cores(height)
    whole = block(HARD[name], m)
    assert_same_keys(whole, whole, Rules(m, m // 4, 0.0), from_scratch=not IS_SIMULATED)


@pytest.mark.parametrize("cut", [30, 320])
def test_a_tile_of_unequal_sides_and_several_stretches(cut, by_cores):
    by_cores(3)
    series = with_values(walk(340), [100, 200], [np.nan, 1e9])
    assert_same_keys(block(series, 12, 0, cut + 11), block(series, 12, cut), Rules(12, 5, 0.0), not IS_SIMULATED)


def test_a_sweep_through_several_chunks_of_rows(by_cores, monkeypatch):
    by_cores(None)
    if IS_SIMULATED:
        monkeypatch.setattr(sweep, "_CHUNK", 21)
    whole = block(walk(N), 16)
    assert_same_keys(whole, whole, Rules(16, 4, 0.0), False)


def test_a_thin_tile_that_the_exclusion_mostly_covers(by_cores):
    by_cores(3)
    assert_same_keys(block(walk(95), 10, 0, 59), block(walk(95), 10, 81), Rules(10, 82, 0.0))


@pytest.mark.parametrize("seed", range(5))
def test_every_pair_of_some_diagonals_is_visited(seed, monkeypatch):
    monkeypatch.setattr(stretches, "_LEAST_SIZE", 0)
    rng, height = np.random.default_rng(seed), 2 + seed % 3
    own = upload(kernel.sides(*[block(walk(200), 8)] * 2, Rules(8, 0, 0.0))[0], 8)
    cores = Cores(own, own, 8, height)
    i, j = np.indices((193, 193))
    core = (i // height + 1) * height - 1 + j - i
    needed = i // (2 * stretches.GROUP * height) * 1000 + core // cores.across.spacing
    for lowest in range(-192, 193):
        shifts = range(lowest, lowest + rng.integers(1, 30))
        visited = [own.group * 1000 + own.stretch for own in cores.visits(shifts, 2**12)]
        assert set(needed[(j - i >= shifts.start) & (j - i < shifts.stop)]) <= set(xp.concatenate(visited).tolist())


def test_best_correlations_that_are_negative(by_cores):
    by_cores(5)
    series, m, exclusion = with_voids(150)["one arch"], 25, 80
    assert (correlations(series, m, exclusion).max(1)[:30] < -0.9).all()
    whole = block(series, m)
    assert_same_keys(whole, whole, Rules(m, exclusion, 0.0))


@pytest.mark.parametrize("room", [1, 10**6])
def test_grades_in_doubt_are_settled_with_or_without_room_to_note_them(room, monkeypatch):
    noted, launch = [], tile.launch

    def counted(function, *args):
        if function is strips.settle:
            noted.append(int(args[-1].pairs.count[0]))
        launch(function, *args)

    monkeypatch.setattr(tile, "_DOUBTS", room)
    monkeypatch.setattr(tile, "launch", counted)
    if IS_SIMULATED:  # or so few windows would have no doubts
        monkeypatch.setitem(strips._replay.py_func.__globals__, "_DIRECT_ERROR", 2.0**-32)
    whole = block(walk(N // 2), 8)
    assert_same_keys(whole, whole, Rules(8, 2, 0.0))
    assert max(noted) > 1


@settings(max_examples=6 if IS_SIMULATED else 200)
@given(st.data())
def test_exact_under_any_tiling_and_height(tiling, by_cores, data):
    series, m, exclusion = drawn(data, with_voids, 80 if IS_SIMULATED else 900)
    tiling(data.draw(st.integers(len(series) // 3, len(series))))
    by_cores(data.draw(st.integers(2, m // 2)))
    assert_exact(dm.matrix_profile(series, m, exclusion=exclusion, device="cuda"), series, m, exclusion)


def test_a_long_launch_whose_strips_do_not_fit_is_redone(monkeypatch):
    """The first rows cannot improve and queue nothing, which lengthens the launches. Then all strips pass."""
    fitted, scan = [], sweep.Sweep.scan

    def watched(own, rows, shifts, queue):
        scan(own, rows, shifts, queue)
        fitted.append(len(queue) <= queue.room)

    monkeypatch.setattr(sweep.Sweep, "scan", watched)
    monkeypatch.setattr(sweep, "strip_and_leg", lambda m: (7, 14))
    monkeypatch.setattr(tile, "_STRIPS", 1)
    rows, columns, rules = block(walk(200), 8, 0, 107), block(walk(200), 8, 100), Rules(8, 2, 0.0)
    best = kernel.compute_tile(rows, columns, rules)
    rows.keys[:30], columns.keys[:] = 0, 0
    np.testing.assert_array_equal(tile.compute_tile(rows, columns, rules)[0][30:], best[0][30:])
    assert not all(fitted)


@pytest.mark.gpu
@pytest.mark.parametrize("m", [4, 33, 300, 3000])
@pytest.mark.parametrize("name", HARD)
def test_the_same_profile_of_a_long_series(name, m, monkeypatch):
    monkeypatch.setattr(tile, "_LEAST_ROUND", 0)
    monkeypatch.setattr(tile, "_WORTH_CHOOSING", 0)
    series = hard(40_000)[name]
    if name == "gaps everywhere":
        series[4000:] = with_values(walk(36_000), slice(None, None, 2 * m), np.nan)
    xr.testing.assert_identical(dm.matrix_profile(series, m, device="cuda"), dm.matrix_profile(series, m))


def test_most_pairs_are_never_followed(monkeypatch):
    followed, launch = [], tile.launch

    def counted(function, *args):
        if function is strips.follow:
            followed.append((args[3], int(args[4].count[0])))
        launch(function, *args)

    monkeypatch.setattr(tile, "launch", counted)
    monkeypatch.setattr(stretches, "_LEAST_SIZE", 0)
    monkeypatch.setattr(tile, "_LEAST_ROUND", 0)
    monkeypatch.setattr(tile, "_WORTH_CHOOSING", 0)
    series, m = (np.resize(walk(30), 420), 130) if IS_SIMULATED else (simulate.fridge_year(40).values.repeat(8), 1000)
    series = series + np.random.default_rng(0).normal(0, 0.05, len(series))
    xr.testing.assert_identical(dm.matrix_profile(series, m, device="cuda"), dm.matrix_profile(series, m))
    assert {length for length, _ in followed} - {sweep.strip_and_leg(m)[0]}, "no round took the core bound"
    assert 0 < np.prod(followed, 1).sum() < (0.5 if IS_SIMULATED else 0.03) * (len(series) - m) ** 2 / 2


@pytest.mark.gpu
@pytest.mark.parametrize("size", [2**8, 2**10, 2**13, 2**17, 2**21])
def test_cufft_is_well_within_the_error_bound(size):
    rng, k = np.random.default_rng(size), np.arange(size)
    x = np.array([rng.normal(size=size), k == 3, np.sin(k * 0.37), k < size // 3, (-1.0) ** k], np.float32)
    x = x / np.linalg.norm(x, axis=1, keepdims=True)
    one, other = (x + 1j * np.roll(x, 7, 1))[:, None], x.astype(np.complex64)[None]
    expected = np.fft.ifft(np.fft.ifft(one.astype(complex), norm="forward") * np.fft.fft(other.astype(complex)))
    spectra = fft.ifft(xp.array(one), norm="forward") * fft.fft(xp.array(other), norm="forward")
    assert spectra.dtype == np.complex64
    assert np.abs(fft.ifft(spectra, norm="forward").get() - expected).max() < transform_error(size) / 5


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_store_is_finished_and_appended_to_on_the_other_device(devices, tmp_path, tiling, monkeypatch):
    series, run_tiles, left = with_values(walk(N), N // 2, np.nan), job.run_tiles, []
    tiling(N // 4)

    def stopping(values, rules, search, compute, merged):
        def stop(i, j):
            merged(i, j)
            if search.todo.sum() == 4:
                raise KeyboardInterrupt

        run_tiles(values, rules, search, compute, stop)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "run_tiles", stopping)
        dm.matrix_profile(series[:-20], 10, tmp_path, device=devices[0])
    monkeypatch.setattr(job, "run_tiles", lambda *args: left.append(args[2].left()) or run_tiles(*args))
    for n, device in (N - 20, devices[1]), (N, devices[0]):
        xr.testing.assert_equal(
            dm.matrix_profile(series[:n], 10, tmp_path, device=device), dm.matrix_profile(series[:n], 10)
        )
    assert 0 < left[0] < 0.6 * left[1] and left[2] < 0.4 * left[3]


def test_worker_processes_give_the_same(workers, tiling):
    tiling(N // 2)
    xr.testing.assert_identical(dm.matrix_profile(walk(N), 10, device="cuda"), dm.matrix_profile(walk(N), 10))
    loaded = workers.run(lambda: "daskmds.profile.gpu.tile" in __import__("sys").modules)
    assert any(loaded.values())


def test_one_worker_without_a_gpu_is_found_at_the_start(workers, tmp_path):
    def take_away(dask_worker):
        from daskmds.profile.gpu import runtime

        dask_worker.try_out, runtime.try_out = runtime.try_out, None

    def give_back(dask_worker):
        from daskmds.profile.gpu import runtime

        runtime.try_out = dask_worker.try_out

    for worker in workers.nthreads():
        workers.run(take_away, workers=[worker])
        try:
            with pytest.raises(dm.InputError, match="No GPU can be used"):
                dm.matrix_profile(walk(50), 10, tmp_path / "s", device="cuda")
        finally:
            workers.run(give_back, workers=[worker])
    assert not (tmp_path / "s").exists()


def test_running_out_of_memory_names_the_gpu(cli, monkeypatch):
    np.save("x.npy", walk(80))
    monkeypatch.setattr(tile.Tile, "search", lambda own: xp.empty(2**55))
    assert "The GPU of" in cli("profile", "x.npy", "--window", 10, "--device", "cuda", status=1).output


def test_an_approximate_profile_is_the_same_and_searched_on_the_gpu(monkeypatch):
    tiles, on_gpu = [], pilot.ON_GPU
    monkeypatch.setattr(pilot, "ON_GPU", on_gpu._replace(tile=lambda *args: tiles.append(1) or on_gpu.tile(*args)))
    dm.matrix_profile(walk(400), 40, approximate=True, device="cuda")
    assert not tiles, "a brief search stays on the driver, which may have no GPU"
    monkeypatch.setattr(approximate, "_BRIEF", 0)
    found = dm.matrix_profile(walk(400), 40, approximate=True, device="cuda")
    xr.testing.assert_identical(found, dm.matrix_profile(walk(400), 40, approximate=True))
    assert tiles


def test_the_command_line_takes_the_device(cli):
    np.save("x.npy", walk(80))
    assert "on 1 GPU" in cli("profile", "x.npy", "--window", 10, "--device", "cuda", "--dry-run").stdout
    cli("map", "x.npy", "--window", 10, "--device", "cuda", "--store", "s")
    assert_exact(dm.open_result("s", "profile"), walk(80), 10)


def test_without_a_gpu_the_option_is_refused_and_nothing_stored(python, tmp_path):
    script = """
import sys, numpy, daskmds as dm
try:
    dm.matrix_profile(numpy.arange(50) % 7, 10, sys.argv[1], device="cuda")
except dm.InputError as error:
    print(error)
"""
    said = python("-c", script, tmp_path / "s", NUMBA_ENABLE_CUDASIM="0", CUDA_VISIBLE_DEVICES="")
    assert "No GPU can be used" in said and "leave device out" in said
    assert not (tmp_path / "s").exists()
    with pytest.raises(dm.InputError, match="'cpu', 'cuda', not 'gpu'"):
        dm.matrix_profile(walk(50), 10, device="gpu")


def test_every_kernel_compiles_for_a_gpu(python):
    """The simulator checks no types. Here NumPy stands in for CuPy, and each launch only compiles."""
    pytest.importorskip("numba_cuda")
    script = """
import re, sys, types, numpy, scipy.fft, numba.cuda
numba.cuda.dispatcher.get_current_device = lambda: types.SimpleNamespace(compute_capability=(9, 0))
from daskmds.profile import kernel, replay
numpy.cuda = types.SimpleNamespace(memory=types.SimpleNamespace(OutOfMemoryError=MemoryError))
sys.modules |= {"cupy": numpy, "cupyx.scipy.fft": scipy.fft}
from daskmds.profile.gpu import runtime
runtime.viewed, runtime.memory, done = lambda value: value, lambda: 1e9, set()

def compile(function, *args):
    if function not in done:
        done.add(function)
        ptx = numba.cuda.compile_ptx(function.py_func, tuple(map(function.typeof_pyval, args)), cc=(9, 0))[0]
        assert function.__name__ not in ("follow", "settle") or re.search("(atom|red)[.a-z]*min.s64", ptx)

runtime.launch_blocks = lambda function, blocks, threads, *args: compile(function, *args)
from daskmds.profile.gpu import tile
runtime.try_out()
block, rules = replay.Block(0, numpy.arange(99.0), numpy.zeros(80, int)), kernel.Rules(20, 5, 0.0)
side = tile.upload(kernel.sides(block, block, rules)[0], 20)
own = tile.Tile(side, side, rules)
own.search()
own._round(tile.Cores(side, side, 20, 4), [range(6, 80)])
modules = [module for name, module in sys.modules.items() if name.startswith("daskmds.profile.gpu.")]
found = [value for module in modules for value in vars(module).values() if hasattr(value, "forall")]
print(len(done), [value.__name__ for value in found if not value.targetoptions.get("device") and value not in done])
"""
    count, missed = python("-c", script, NUMBA_ENABLE_CUDASIM="0").split(" ", 1)
    assert int(count) > 5 and missed.strip() == "[]"
