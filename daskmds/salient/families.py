"""The default selection: greedy MDL over families of windows that share a shape. See docs/selection.md."""

from typing import Any, NamedTuple

import numpy as np

from daskmds import tasks
from daskmds.profile.rules import SHAPE
from daskmds.profile.windows import Floats, Mask
from daskmds.salient.alignment import Aligner
from daskmds.salient.distance_profiles import Matcher
from daskmds.salient.merging import Move, moves
from daskmds.salient.overlaps import best_first, best_set, near
from daskmds.salient.picks import COMPRESSIBLE, HYPOTHESIS, Picks, Profile, Starts, Template, Templates

MOST_FAMILIES = 48
_MOST_SEEDS, _MOST_FAILURES = 96, 16  # seeds tried in all, and in a row without a family
MODEL_BITS = 5.0  # a member's resolution, predictor and coefficients
_CANDIDATES = 300  # matches of a seed that are scored
_CORE_SIZES = (2, 4, 8, 16, 32)  # a core is the members whose mean is the family's shape
_MOST_ROUNDS = 4  # of averaging and aligning
_LEAST_ALIGNED, _MOST_GATHERED = 32, 2**20  # members, and samples copied at once
_SHAPE_COST = 1.5  # in members, beyond what learning the shape costs
_FEW = 8  # members
STRONG = 0.4  # of a family's median saving: weaker members may yet seed a family of their own
_SEED_DISTANCE = 0.85  # windows: a seed this near a strong member belongs to it
# A pick is a flank of another family's that is this near, in windows, and gains this many times more.
_FLANK_DISTANCE, _FLANK_GAIN = 1.25, 2.5
_LEAST_MISFIT = 0.1  # that a later member may always have
_MOST_FLANKS = 0.75  # of a family's members


class Shares(NamedTuple):
    """The picks, as the series is shared out among the shapes."""

    starts: Starts
    labels: Starts  # places in the list of shapes
    gains: Floats

    def take(self, which: Any) -> "Shares":
        return Shares(self.starts[which], self.labels[which], self.gains[which])


NO_SHARES = Shares(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class Model(NamedTuple):
    """One of a family's shapes."""

    family: int
    core: Starts  # the windows whose mean it is; none if they are of another series
    template: Template
    # Every window that it fits well enough to save more than that, overlapping or not.
    starts: Starts
    gains: Floats  # bits, net of that cost


class Members(NamedTuple):
    starts: Starts
    saving: float  # their mean
    cost: float  # of each
    repeats: Starts  # ascending: they, and the strong matches that overlap them


def _total(by_shape: Floats, by_roughness: Floats) -> Floats:
    """Roughness by itself makes no member."""
    return np.where(by_shape > 0, by_shape + by_roughness, -np.inf)


def candidates(models: list[Model]) -> Shares:
    """All their windows, ascending."""
    starts = np.concatenate([model.starts for model in models])
    labels = np.repeat(np.arange(len(models)), [len(model.starts) for model in models])
    return Shares(starts, labels, np.concatenate([model.gains for model in models])).take(starts.argsort(kind="stable"))


def bounded(template: Template, profile: Profile, members: Starts) -> Template:
    """Later members must fit about as well as these. Another kind of event may save bits too, by its edges alone."""
    rows, shape = profile.shapes(members[:: 1 + len(members) // _CANDIDATES]), template.shape
    misfits = ((rows - shape) ** 2).mean(1) / (rows.var(1) + shape.var() + (rows.mean(1) - shape.mean()) ** 2)
    return template._replace(least_fit=1 - max(_LEAST_MISFIT, 2 * float(np.quantile(misfits, 0.9, method="lower"))))


def member_cost(windows: int) -> float:
    """Of a lone member, among so many places."""
    return float(np.log2(windows)) + MODEL_BITS


class Search:
    first_new = 0  # the number of the first family that it finds; those below are an earlier map's

    def __init__(self, profile: Profile) -> None:
        self.profile, self.shapes, self.m = profile, profile.shapes, profile.m
        self.matcher = Matcher(profile.windows, self.m, profile.normalize)
        self.aligner = Aligner(profile.windows, self.m, self.matcher.whole.roughness)
        self.half, self.gap = max(1, self.m // 2), self.m - self.m // 10
        self.cost = member_cost(int(self.matcher.valid.sum()))
        self.claimed = profile.discords  # and the strong members of all families so far

    def is_free(self, starts: Starts) -> np.ndarray:
        return ~near(starts, self.claimed, self.half)

    def best_total(self, saved: Floats) -> tuple[float, float]:
        """The most that some of these savings can net, and the cost of a place among that many.

        The places of k members are a set, whose order costs nothing: the k-th is log2 k cheaper.
        """
        totals = np.append(0, np.cumsum(np.sort(saved)[::-1] - self.cost + np.log2(np.arange(1, len(saved) + 1))))
        return totals.max(), self.cost - np.log2(totals.argmax() or 1)

    def leave_one_out(self, core: Starts, starts: Starts, saved: Floats) -> tuple[Floats, np.ndarray]:
        """Redo the savings of the windows that went into the shape, with the mean of the others. Flag them too."""
        own = near(starts, np.sort(core), self.half)
        if len(core) > 1:
            shapes = self.shapes(core)
            others = (shapes.sum(0) - shapes) / (len(core) - 1)
            saved[own] = self.matcher.savings(starts[own], others[np.abs(starts[own, None] - core).argmin(1)])
        return saved, own

    def savings(self, core: Starts, starts: Starts) -> tuple[Floats, np.ndarray]:
        return self.leave_one_out(core, starts, self.matcher.savings(starts, self.shapes(core).mean(0)))

    def shape_members(self, core: Starts, others: Floats) -> int:
        """How many members gain by shape alone, as it is learnt member by member; 0 unless they cover its cost."""
        shapes = self.shapes(core)
        learnt = np.cumsum(shapes[:-1], 0) / np.arange(1, len(core))[:, None]
        saved = np.append(self.matcher.savings(core[1:], learnt), others)
        total, cost = self.best_total(saved)
        return int(np.sum(saved > cost)) if total > _SHAPE_COST * self.cost else 0

    def ranked(self, core: Starts, around: Starts) -> tuple[Starts, Floats]:
        """The best free matches of the core's mean, none overlapping another by half, and their savings."""
        starts, correlations = self.matcher.nearby_peaks(self.shapes(core).mean(0), np.append(core, around))
        free = self.is_free(starts)
        starts = np.sort(starts[free][np.argsort(-correlations[free], kind="stable")[:_CANDIDATES]])
        saved = self.savings(core, starts)[0]
        starts, saved = starts[saved > 0], saved[saved > 0]
        best = best_first(
            starts, saved + self.matcher.whole.roughness_savings(starts, self.matcher.mean_roughness(core)), self.half
        )
        return starts[best], saved[best]

    def core_size(self, ranked: Starts) -> tuple[int, Floats]:
        """How many of the best make the shape that saves most on all these windows; and what it saves on each."""
        options = {size: self.savings(ranked[:size], ranked)[0] for size in np.minimum(_CORE_SIZES, len(ranked))}
        return max(options.items(), key=lambda option: self.best_total(option[1])[0])

    def grow(self, seed: int, neighbor: int) -> tuple[Starts | None, Starts]:
        """Return the core whose mean is the family's shape, if one is found; and the windows most like the seed."""
        core, alike = np.array([seed]), np.array([seed, neighbor])
        for iteration in range(_MOST_ROUNDS):
            starts, saved = self.ranked(core, alike[:2])
            if len(starts) < 2:
                return None, alike
            if iteration == 0:
                alike = np.append(alike, starts[saved > saved[1] / 2])
            size, saved = self.core_size(starts)
            if self.best_total(saved)[0] <= 0:
                return None, alike
            least = max(self.cost - np.log2(len(starts)), STRONG * np.median(saved[: max(size, _FEW)]))
            members = (saved > least) | (np.arange(len(starts)) < size)
            shift = self.aligner.best_shift(starts[members][: max(_LEAST_ALIGNED, _MOST_GATHERED // self.m)])
            core = self.profile.shifted(starts[:size], shift)
            core = core[self.is_free(core)]
            if len(core) < 2:
                return None, alike
            if iteration > 0 and abs(shift) <= self.m // 16:
                break
        return core, alike

    def template(self, core: Starts, shrinkage: float, cost: float) -> Template:
        return Template(self.shapes(core).mean(0), self.matcher.mean_roughness(core), shrinkage, cost)

    def matches(self, core: Starts, template: Template) -> tuple[Starts, Floats, Floats, np.ndarray]:
        """In the whole series: starts, savings by shape and by roughness, and which went into the shape."""
        starts, saved, by_roughness = self.matcher.matches(template)
        saved, own = self.leave_one_out(core, starts, saved)
        saved[near(starts, self.profile.discords, self.half + 1)] = 0
        return starts, saved, by_roughness, own

    def admit(self, family: int, core: Starts) -> Model | None:
        template = self.template(core, 1, self.cost)
        starts, saved, by_roughness, own = self.matches(core, template)
        new = np.flatnonzero((saved > 0) & self.is_free(starts))
        new = new[best_first(starts[new], (saved + by_roughness)[new], self.half)]
        by_shape = self.shape_members(core, saved[new[~own[new]]])
        if not by_shape:
            return None
        shrinkage = by_shape / (by_shape + _FEW)  # the roughness of a few members is partly chance
        total = _total(saved, shrinkage * by_roughness)
        cost = self.best_total(total[new])[1]
        members = new[total[new] > cost]
        if len(members) < 2:
            return None
        self.claimed = np.union1d(self.claimed, starts[members[saved[members] >= STRONG * np.median(saved[members])]])
        template = template._replace(shrinkage=shrinkage, cost=cost)
        return Model(family, core, template, starts[total > cost], total[total > cost] - cost)

    def moved(self, model: Model, move: Move) -> Model:
        family = move.stronger if move.merges else model.family
        if not move.shift:
            return model._replace(family=family)
        if len(core := self.profile.shifted(model.core, move.shift)) < 2:
            return model._replace(family=family, starts=core[:0], gains=np.empty(0))
        return self.model(family, core, self.template(core, model.template.shrinkage, model.template.cost))

    def model(self, family: int, core: Starts, template: Template) -> Model:
        starts, saved, by_roughness, _ = self.matches(core, template)
        gains = _total(saved, template.shrinkage * by_roughness) - template.cost
        return Model(family, core, template, starts[gains > 0], gains[gains > 0])

    def recalled(self, family: int, ranked: Starts) -> Model:
        """A shape learnt again from its members, the best first."""
        sample, size = ranked[:_CANDIDATES], len(ranked)
        sample = sample[np.argsort(-self.savings(sample[: _CORE_SIZES[-1]], sample)[0], kind="stable")]
        core = sample[: self.core_size(sample)[0]]
        template = self.template(core, size / (size + _FEW), self.cost - np.log2(size))
        return self.model(family, core, bounded(template, self.profile, ranked))

    def seeds(self, allowed: Mask) -> Starts:
        """The lowest profile value of each half window, by what its neighbour saves on it."""
        profile = self.profile
        distance = np.where(allowed, profile.distance, np.inf)
        if profile.normalize != SHAPE:  # or the faintest would always be the nearest
            distance /= np.where(self.matcher.valid, profile.windows.norm, 1)
        cells = np.pad(distance, (0, -len(distance) % self.half), constant_values=np.inf).reshape(-1, self.half)
        seeds = (cells.argmin(1) + self.half * np.arange(len(cells)))[np.isfinite(cells.min(1))]
        parts = np.array_split(seeds, 1 + len(seeds) * self.m // _MOST_GATHERED)
        saved = np.concatenate(
            tasks.on_driver(lambda part: self.matcher.savings(part, self.shapes(profile.neighbor[part])), parts)
        )
        return seeds[np.argsort(-saved, kind="stable")[: np.count_nonzero(saved > 0)]]

    def unclaimed(self, seeds: Starts) -> Starts:
        is_near = near(seeds, self.claimed, _SEED_DISTANCE * self.m)
        return seeds[~is_near & self.is_free(self.profile.neighbor[seeds])]

    def models(self, seeds: Starts, most: int) -> list[Model]:
        found: list[Model] = []
        failures = 0
        for _ in range(_MOST_SEEDS):
            if not len(seeds) or failures == _MOST_FAILURES or len(found) == most:
                break
            pair = np.array([seeds[0], self.profile.neighbor[seeds[0]]])
            core, alike = self.grow(*pair)
            family = None if core is None else self.admit(self.first_new + len(found), core)
            failures = 0 if family else failures + 1
            seeds = seeds[~near(seeds, np.sort(pair), self.m)]
            if family:
                found.append(family)
                seeds = self.unclaimed(seeds)
            else:
                seeds = seeds[~near(seeds, np.sort(alike), self.half)]
        return found

    def assign(self, models: list[Model], held: Shares = NO_SHARES) -> Shares:
        """Share out among the shapes what the picks that are held leave of the series."""
        m, gap, (starts, labels, gains) = self.m, self.gap, candidates(models)
        taken = np.flatnonzero(~near(starts, held.starts, gap))
        taken = taken[best_set(starts[taken], gains[taken], gap)]
        # Events may come faster than the window: one that overlaps more saves only on its new samples.
        edges = np.concatenate([[-m], np.union1d(starts[taken], held.starts), [self.matcher.count + m]])
        after = np.searchsorted(edges, starts)
        spans = np.column_stack([edges[after - 1] + m - starts, edges[after] - starts]).clip(0, m)
        extra = np.flatnonzero(spans[:, 1] - spans[:, 0] >= max(self.half, 4))
        for label, model in enumerate(models):
            own, shape = extra[labels[extra] == label], model.template.shape
            gains[own] = np.minimum(gains[own], self.matcher.savings(starts[own], shape, spans[own]) - self.cost)
        extra = extra[gains[extra] > 0]
        taken = np.append(taken, extra[best_first(starts[extra], gains[extra], gap)])
        return Shares._make(map(np.append, held, Shares(starts, labels, gains).take(taken)))

    def worth_keeping(self, starts: Starts, labels: Starts, gains: Floats, count: int) -> np.ndarray:
        """The shapes that still save bits, and are more than the low flank of a stronger one's members."""
        order = np.argsort(starts)
        starts, labels, gains = starts[order], labels[order], gains[order]
        norms = self.profile.windows.norm[starts]
        flank = np.zeros(len(starts), bool)
        for own, other in (slice(1, None), slice(-1)), (slice(-1), slice(1, None)):
            beside = (np.abs(starts[own] - starts[other]) < _FLANK_DISTANCE * self.m) & (labels[own] != labels[other])
            flank[own] |= beside & (gains[other] > _FLANK_GAIN * gains[own]) & (norms[other] > norms[own])
        sizes, flanks, totals = (np.bincount(labels, weights, count) for weights in (None, flank, gains))
        return (sizes >= 2) & (flanks < _MOST_FLANKS * sizes) & (totals > self.cost)

    def settled(self, models: list[Model]) -> tuple[list[Model], Shares]:
        """The shapes and the picks, once no shape is to be dropped and no family to be moved."""
        tried: set[int] = set()
        while models:
            shares = self.assign(models)
            families = np.array([model.family for model in models])
            kept = self.worth_keeping(*shares, len(models)) | (families < self.first_new)
            if not kept.all():
                models = [model for model, keep in zip(models, kept, strict=True) if keep]
                continue
            found = moves(self.profile, shares.starts, families[shares.labels], shares.gains, tried, self.first_new)
            if not found:
                return models, shares
            for move in found:
                moved = [self.moved(model, move) if model.family == move.weaker else model for model in models]
                if move.merges and move.stronger < self.first_new:  # a merger on few members could never be undone
                    models = [model for model in models if model.family != move.weaker]
                elif move.merges or self.assign(moved).gains.sum() > self.assign(models).gains.sum() - self.cost:
                    models = moved
                tried.add(move.weaker)
        return [], NO_SHARES


def leading_families(profile: Profile, most: int) -> list[Members]:
    """The first few that are found, each with all its members."""
    if not profile.is_matched.any():
        return []
    search, found = Search(profile), []
    for model in search.models(search.seeds(profile.is_matched), most):
        taken, close = (best_first(model.starts, model.gains, gap) for gap in (search.half, max(profile.m // 8, 2)))
        starts, gains = np.sort(model.starts[taken]), model.gains[taken]
        repeats = np.union1d(starts, model.starts[close[model.gains[close] >= STRONG * np.median(gains)]])
        found.append(Members(starts, gains.mean() + model.template.cost, model.template.cost, repeats))
    return found


def as_picks(profile: Profile, models: list[Model], shares: Shares, first_new: int = 0) -> tuple[Picks, Templates]:
    """Each family's best first."""
    families, variants = np.array([model.family for model in models], np.int64), np.zeros(len(models), np.int64)
    templates: Templates = {}
    for label in np.unique(shares.labels):
        own = templates.setdefault(models[label].family, [])
        variants[label] = len(own)
        model, members = models[label], shares.starts[shares.labels == label]
        own.append(model.template if model.family < first_new else bounded(model.template, profile, members))
    starts, labels, gains = shares.take(np.lexsort((shares.starts, -shares.gains, families[shares.labels])))
    first = np.diff(families[labels], prepend=-1) > 0
    # A family's best member stands for its shape, which has to be written out once.
    roles, gains = np.where(first, HYPOTHESIS, COMPRESSIBLE), np.where(first, 0.0, gains)
    return Picks(starts, roles, families[labels], variants[labels], gains), templates


def select_families(profile: Profile) -> tuple[Picks, Templates]:
    if not profile.is_matched.any():
        return as_picks(profile, [], NO_SHARES)
    search = Search(profile)
    return as_picks(profile, *search.settled(search.models(search.seeds(profile.is_matched), MOST_FAMILIES)))
