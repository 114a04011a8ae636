"""The selection after an append: the earlier picks stay, and their families go on. See docs/lasting.md."""

import numpy as np

from daskmds.profile.windows import Mask
from daskmds.salient.families import (
    MODEL_BITS,
    MOST_FAMILIES,
    NO_SHARES,
    STRONG,
    Model,
    Search,
    Shares,
    as_picks,
    candidates,
)
from daskmds.salient.overlaps import best_first, near
from daskmds.salient.picks import HYPOTHESIS, Picks, Profile, Starts, Templates


def _by_shape(picks: Picks) -> list[Starts]:
    """For each of the families' shapes, the places of its picks among these, the best first."""
    order = np.lexsort((-picks.bits_saved, picks.role != HYPOTHESIS, picks.variant, picks.family))
    is_first = (np.diff(picks.family[order], prepend=-1) != 0) | (np.diff(picks.variant[order], prepend=-1) != 0)
    return np.split(order, np.flatnonzero(is_first))[1:]


class _Growth(Search):
    def __init__(self, profile: Profile, earlier: Picks, first_new: int, most_lost: int) -> None:
        super().__init__(profile)
        self.first_new, self.most_lost, self.known = first_new, most_lost, list[Model]()
        labels, gains = np.empty(len(earlier.start), np.int64), np.empty(len(earlier.start))
        for label, own in enumerate(_by_shape(earlier)):
            starts = earlier.start[own]
            model = self.recalled(int(earlier.family[own[0]]), starts)
            _, roughness, shrinkage, cost, _ = model.template
            by_roughness = shrinkage * self.matcher.whole.roughness_savings(starts, roughness)
            labels[own], gains[own] = label, self.savings(model.core, starts)[0] + by_roughness - cost
            best = best_first(model.starts, model.gains, self.half)
            strong = model.starts[best[model.gains[best] + cost >= STRONG * np.median(gains[own] + cost)]]
            self.claimed = np.union1d(self.claimed, strong)
            self.known.append(model)
        self.held = Shares(earlier.start, labels, gains.clip(0)).take(np.argsort(earlier.start))

    def assign(self, models: list[Model], held: Shares = NO_SHARES) -> Shares:
        """A few earlier picks give way, to the windows that save most beyond what those did."""
        starts, _, gains = candidates(models)
        firsts = np.searchsorted(self.held.starts, starts - self.gap, "right")
        stops = np.searchsorted(self.held.starts, starts + self.gap)
        totals = np.append(0, np.cumsum(self.held.gains))
        benefits = gains - 2 * (totals[stops] - totals[firsts]) - MODEL_BITS
        rivals = np.flatnonzero((stops > firsts) & (benefits > 0))
        rivals = rivals[best_first(starts[rivals], benefits[rivals], self.gap)]
        rivals = rivals[np.cumsum((stops - firsts)[rivals]) <= self.most_lost]
        stays = ~near(self.held.starts, np.sort(starts[rivals]), self.gap)
        return super().assign(models, self.held.take(stays))


def grow_families(
    profile: Profile, earlier: Picks, is_new: Mask, first_new: int, most_lost: int
) -> tuple[Picks, Templates]:
    """Only the windows that are new seed families, whose labels begin at `first_new`."""
    search = _Growth(profile, earlier, first_new, most_lost)
    found = search.models(search.unclaimed(search.seeds(profile.is_matched & is_new)), MOST_FAMILIES)
    return as_picks(profile, *search.settled(search.known + found), first_new)
