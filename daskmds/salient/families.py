"""The default selection: greedy MDL over families of windows that share a shape. See docs/selection.md."""

from typing import NamedTuple

import numpy as np

from daskmds import tasks
from daskmds.profile.windows import Floats
from daskmds.salient.alignment import Aligner
from daskmds.salient.distance_profiles import Matcher
from daskmds.salient.overlaps import best_first, best_set, near
from daskmds.salient.picks import COMPRESSIBLE, HYPOTHESIS, Picks, Profile, Starts

MOST_FAMILIES = 48
_MOST_SEEDS, _PATIENCE = 96, 16  # seeds tried in all, and in vain in a row
_MODEL_BITS = 5.0  # a member's resolution, predictor and coefficients
_CANDIDATES, _CORES = 300, (2, 4, 8, 16, 32)
_SHAPE_PRICE = 1.5  # in members, beyond what learning the shape costs
_FEW = 8  # members
_FIRM = 0.4  # of a family's median saving: weaker members may yet seed a family of their own


class _Family(NamedTuple):
    """Every window that the shape fits well enough to pay for its place, overlapping or not."""

    shape: Floats
    starts: Starts
    gains: Floats  # bits, net of that price


class _Search:
    def __init__(self, profile: Profile) -> None:
        self.profile, self.shapes, self.m = profile, profile.shapes, profile.m
        self.matcher = Matcher(profile.windows, self.m)
        self.aligner = Aligner(profile.windows, self.m, self.matcher.whole.roughness)
        self.half = max(1, self.m // 2)
        self.price = np.log2(np.count_nonzero(self.matcher.valid)) + _MODEL_BITS  # of a lone member
        self.claimed = np.empty(0, np.int64)  # the firm members of all families so far

    def is_free(self, starts: Starts) -> np.ndarray:
        return ~near(starts, self.claimed, self.half)

    def net(self, saved: Floats) -> tuple[float, float]:
        """The most that some of these savings can net, and the price of a place among that many.

        The places of k members are a set, whose order costs nothing: the k-th is log2 k cheaper.
        """
        totals = np.append(0, np.cumsum(np.sort(saved)[::-1] - self.price + np.log2(np.arange(1, len(saved) + 1))))
        return totals.max(), self.price - np.log2(totals.argmax() or 1)

    def without_own(self, core: Starts, starts: Starts, saved: Floats) -> tuple[Floats, np.ndarray]:
        """Redo the savings of the windows that went into the shape, with the mean of the others. Flag them too."""
        own = near(starts, np.sort(core), self.half)
        if len(core) > 1:
            shapes = self.shapes(core)
            others = (shapes.sum(0) - shapes) / (len(core) - 1)
            saved[own] = self.matcher.savings(starts[own], others[np.abs(starts[own, None] - core).argmin(1)])
        return saved, own

    def savings(self, core: Starts, starts: Starts) -> tuple[Floats, np.ndarray]:
        return self.without_own(core, starts, self.matcher.savings(starts, self.shapes(core).mean(0)))

    def proven(self, core: Starts, others: Floats) -> int:
        """How many members pay by shape alone, as it is learnt member by member; 0 unless they pay for it too."""
        shapes = self.shapes(core)
        learnt = np.cumsum(shapes[:-1], 0) / np.arange(1, len(core))[:, None]
        saved = np.append(self.matcher.savings(core[1:], learnt), others)
        total, price = self.net(saved)
        return int(np.sum(saved > price)) if total > _SHAPE_PRICE * self.price else 0

    def ranked(self, core: Starts, around: Starts) -> tuple[Starts, Floats]:
        """The best free matches of the core's mean, none overlapping another by half, and their savings."""
        starts, fits = self.matcher.nearby_peaks(self.shapes(core).mean(0), np.append(core, around))
        free = self.is_free(starts)
        starts = np.sort(starts[free][np.argsort(-fits[free], kind="stable")[:_CANDIDATES]])
        saved = self.savings(core, starts)[0]
        starts, saved = starts[saved > 0], saved[saved > 0]
        best = best_first(
            starts, saved + self.matcher.whole.roughness_savings(starts, self.matcher.mean_roughness(core)), self.half
        )
        return starts[best], saved[best]

    def grow(self, seed: int, neighbor: int) -> tuple[Starts | None, Starts]:
        """Return the core whose mean is the family's shape, if one is found; and the windows most like the seed."""
        core, alike = np.array([seed]), np.array([seed, neighbor])
        for turn in range(4):
            starts, saved = self.ranked(core, alike[:2])
            if len(starts) < 2:
                return None, alike
            alike = alike if turn else np.append(alike, starts[saved > saved[1] / 2])
            options = {size: self.savings(starts[:size], starts)[0] for size in np.minimum(_CORES, len(starts))}
            size = max(options, key=lambda size: self.net(options[size])[0])
            if self.net(options[size])[0] <= 0:
                return None, alike
            least = max(self.price - np.log2(len(starts)), _FIRM * np.median(options[size][: max(size, _FEW)]))
            members = (options[size] > least) | (np.arange(len(starts)) < size)
            shift = self.aligner.best_shift(starts[members][: max(32, 2**20 // self.m)])
            core = starts[:size] + shift
            core = core[(core >= 0) & (core < self.matcher.count)]
            core = core[self.matcher.valid[core] & self.is_free(core)]
            if len(core) < 2:
                return None, alike
            if turn and abs(shift) <= self.m // 16:
                break
        return core, alike

    def admit(self, core: Starts) -> _Family | None:
        shape = self.shapes(core).mean(0)
        starts, saved, bonuses = self.matcher.matches(shape, self.matcher.mean_roughness(core))
        saved, own = self.without_own(core, starts, saved)
        new = np.flatnonzero((saved > 0) & self.is_free(starts))
        new = new[best_first(starts[new], (saved + bonuses)[new], self.half)]
        proven = self.proven(core, saved[new[~own[new]]])
        if not proven:
            return None
        # Roughness by itself makes no family and no member, and that of a few members is partly chance.
        trust = proven / (proven + _FEW)
        total = np.where(saved > 0, saved + trust * bonuses, -np.inf)
        price = self.net(total[new])[1]
        members = new[total[new] > price]
        if len(members) < 2:
            return None
        self.claimed = np.union1d(self.claimed, starts[members[saved[members] >= _FIRM * np.median(saved[members])]])
        return _Family(shape, starts[total > price], total[total > price] - price)

    def seeds(self) -> tuple[Starts, Floats]:
        """The lowest profile value of each half window, and what its neighbour saves on it."""
        profile = self.profile
        distance = np.where(profile.neighbor >= 0, profile.distance, np.inf)
        cells = np.pad(distance, (0, -len(distance) % self.half), constant_values=np.inf).reshape(-1, self.half)
        seeds = (cells.argmin(1) + self.half * np.arange(len(cells)))[np.isfinite(cells.min(1))]
        parts = np.array_split(seeds, 1 + len(seeds) * self.m // 2**20)
        saved = tasks.on_driver(lambda part: self.matcher.savings(part, self.shapes(profile.neighbor[part])), parts)
        return seeds, np.concatenate(saved)

    def families(self) -> list[_Family]:
        neighbor, (seeds, saved) = self.profile.neighbor, self.seeds()
        seeds = seeds[np.argsort(-saved, kind="stable")[: np.count_nonzero(saved > 0)]]
        found: list[_Family] = []
        in_vain = 0
        for _ in range(_MOST_SEEDS):
            if not len(seeds) or in_vain == _PATIENCE or len(found) == MOST_FAMILIES:
                break
            pair = np.array([seeds[0], neighbor[seeds[0]]])
            core, alike = self.grow(*pair)
            family = None if core is None else self.admit(core)
            in_vain = 0 if family else in_vain + 1
            spent = near(seeds, np.sort(pair), self.m)
            if family:
                found.append(family)
                spent |= near(seeds, self.claimed, 0.85 * self.m) | ~self.is_free(neighbor[seeds])
            else:
                spent |= near(seeds, np.sort(alike), self.half)
            seeds = seeds[~spent]
        return found

    def settle(self, families: list[_Family]) -> tuple[Starts, Starts, Floats]:
        """Share the series out among the families. Return the picks' starts, families and gains."""
        m, gap = self.m, self.m - self.m // 10
        starts = np.concatenate([family.starts for family in families])
        gains = np.concatenate([family.gains for family in families])
        labels = np.repeat(np.arange(len(families)), [len(family.starts) for family in families])
        order = np.argsort(starts, kind="stable")
        starts, labels, gains = starts[order], labels[order], gains[order]
        taken = best_set(starts, gains, gap)
        # Events may come faster than the window: one that overlaps more is paid only for its new samples.
        edges = np.concatenate([[-m], starts[taken], [self.matcher.count + m]])
        after = np.searchsorted(edges, starts)
        spans = np.column_stack([edges[after - 1] + m - starts, edges[after] - starts]).clip(0, m)
        extra = np.flatnonzero(spans[:, 1] - spans[:, 0] >= max(self.half, 4))
        for label, family in enumerate(families):
            own = extra[labels[extra] == label]
            gains[own] = np.minimum(
                gains[own], self.matcher.savings(starts[own], family.shape, spans[own]) - self.price
            )
        extra = extra[gains[extra] > 0]
        taken = np.append(taken, extra[best_first(starts[extra], gains[extra], gap)])
        return starts[taken], labels[taken], gains[taken]

    def lasting(self, starts: Starts, labels: Starts, gains: Floats, count: int) -> np.ndarray:
        """The families that still pay, and are more than the quiet flank of a stronger one's members."""
        order = np.argsort(starts)
        starts, labels, gains, norms = (
            starts[order],
            labels[order],
            gains[order],
            self.profile.windows.norm[starts[order]],
        )
        flank = np.zeros(len(starts), bool)
        for own, other in (slice(1, None), slice(-1)), (slice(-1), slice(1, None)):
            beside = (np.abs(starts[own] - starts[other]) < 1.25 * self.m) & (labels[own] != labels[other])
            flank[own] |= beside & (gains[other] > 2.5 * gains[own]) & (norms[other] > norms[own])
        sizes, flanks, totals = (np.bincount(labels, weights, count) for weights in (None, flank, gains))
        return (sizes >= 2) & (flanks < 0.75 * sizes) & (totals > self.price)


def select_families(profile: Profile) -> Picks:
    search = _Search(profile) if (profile.neighbor >= 0).any() else None
    families = search.families() if search else []
    starts, labels, gains = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    while search and families:
        starts, labels, gains = search.settle(families)
        lasting = search.lasting(starts, labels, gains, len(families))
        if lasting.all():
            break
        families = [family for family, lasts in zip(families, lasting, strict=True) if lasts]
        starts, labels, gains = starts[:0], labels[:0], gains[:0]
    order = np.lexsort((starts, -gains, labels))
    first = np.diff(labels[order], prepend=-1) > 0
    # A family's best member stands for its shape, which has to be written out once.
    return Picks(starts[order], np.where(first, HYPOTHESIS, COMPRESSIBLE), labels[order], gains[order] * ~first)
