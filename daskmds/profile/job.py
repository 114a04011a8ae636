"""A profile's work: what the store knew, what the input adds, and the checkpoints on the way."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daskmds import tasks
from daskmds.profile import devices, flats, pilot, plan, resume
from daskmds.profile.approximate import approximate_matches
from daskmds.profile.distances import distances
from daskmds.profile.matches import NO_MATCH, neighbors
from daskmds.profile.neighborhoods import Neighborhoods
from daskmds.profile.plan import Search
from daskmds.profile.rules import SHAPE, Rules
from daskmds.profile.tiles import run_tiles
from daskmds.profile.windows import OK, Floats, rescaled
from daskmds.progress import progress_bar
from daskmds.store.checkpoints import Checkpoints
from daskmds.store.objects import Objects
from daskmds.store.writer import Writer

_WORTH_SEEDING = 1e10  # pairs; a shorter search is swept as it is, and compiles less
_LEAST_SEEDED_WINDOW = 64


@dataclass
class Job:
    values: Floats  # of the series, after those of any other that it is joined with
    rules: Rules
    scaled: Neighborhoods  # the windows and the rules, in units that float64 can square
    factor: float  # into those units
    search: Search
    resumed: bool  # whether the search is the store's own, of this very series
    device: str
    folder: str


def planned(values: Floats, rules: Rules, store: Objects | None, device: str = "cpu", folder: str = "") -> Job:
    """What is left, after the checkpoint in this folder of the store's work. Nothing is written."""
    samples, factor = rescaled(values)
    scaled = Neighborhoods(samples, rules._replace(noise_floor=rules.noise_floor * factor))
    earlier = resume.load(store, rules, factor, folder)
    resumed = earlier is not None and np.array_equal(earlier[0], values, equal_nan=True)
    search = earlier[1] if earlier and resumed else plan.plan(values, rules, earlier)
    search.cut(scaled.status == OK, plan.block_length(len(search.keys), rules.window))
    return Job(values, rules, scaled, factor, search, resumed, device, folder)


def plain_method(job: Job) -> pilot.Method:
    return pilot.ON_GPU if job.device == devices.CUDA else pilot.SWEEPING


def choose_method(job: Job) -> pilot.Method:
    """Seed a long search, choose how its tiles are searched, and size them for that."""
    search, rules, valid = job.search, job.scaled.rules, job.scaled.status == OK
    if job.device == devices.CUDA:
        search.cut(valid, plan.block_length_for_gpus(len(valid), rules.window, tasks.process_count()))
        return pilot.ON_GPU
    searched = valid if rules.normalize == SHAPE else valid & ~flats.seem_flat(job.scaled.samples, rules.window)
    method, most_pairs = pilot.SWEEPING, min(search.left(), float(searched.sum()) ** 2 / 2)
    if most_pairs > _WORTH_SEEDING and rules.window >= _LEAST_SEEDED_WINDOW:
        # Good matches from the start let the bound rule out more, and spare the tiles many that are soon beaten.
        if (unmatched := rules.may_match(valid) & (search.keys == NO_MATCH)).any():
            approximate_matches(job.scaled, search.keys, int(unmatched.argmax()))
        method = pilot.choose(job.scaled.samples, rules, search, float(searched.mean()))
    search.cut(valid, plan.block_length(len(valid), rules.window, method.cost, tasks.thread_count()))
    return method


def complete(job: Job, writer: Writer | None, progress: bool | None, approximate: bool = False) -> None:
    """Compute the tiles that are left or, if `approximate`, only seed their matches."""
    search, values = job.search, job.values
    method = plain_method(job)
    if search.todo.any() and approximate:
        approximate_matches(job.scaled, search.keys, method=method)
    elif search.todo.any():
        method = choose_method(job)
    effort = search.effort()
    left = float(effort[search.todo].sum())
    save = resume.saver(values, job.rules, search, job.folder, job.resumed)
    if writer and not job.resumed:
        save(writer)

    def merged(i: int, j: int) -> None:
        advance(effort[i, j])
        checkpoints.add(effort[i, j])

    if approximate:
        return
    with (
        progress_bar("profile", left, progress) as advance,
        Checkpoints(writer, left, save, effort.sum() - left) as checkpoints,
    ):
        run_tiles(job.scaled.samples, job.scaled.rules, search, method.tile, merged)


def nearest(job: Job) -> tuple[Floats, NDArray[np.int64]]:
    """By window of the series itself: the distance to its neighbour, and that one's start."""
    neighbor, own = neighbors(job.search.keys), slice(job.rules.boundary, None)
    distance = distances(job.scaled, neighbor)[own]
    return distance if job.rules.normalize == SHAPE else distance / job.factor, neighbor[own]
