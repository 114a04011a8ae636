"""The selection of Yeh, Van Herle and Keogh (Matrix Profile III, 2016), Tables I to III.

The tables rescore everything in every round. Here each candidate and each compressible remembers its
best hypothesis, so that any two windows are compared once at most.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from daskmds.jit import inner
from daskmds.profile.rules import RAW, SHAPE
from daskmds.profile.windows import OK
from daskmds.salient.picks import COMPRESSIBLE, HYPOTHESIS, Picks, Profile, Starts

Symbols = NDArray[np.uint16]


def _extremes(profile: Profile) -> tuple[float, float]:
    """The least and the greatest sample of all windows, as they are compared."""
    m, windows = profile.m, profile.windows
    valid = np.flatnonzero(windows.status == OK)
    x = np.where(np.isfinite(windows.samples), windows.samples, 0)
    ends = []
    for sign in -1, 1:
        peak = maximum_filter1d(sign * x, m, origin=-(m // 2))[valid]
        if profile.normalize != RAW:
            peak = peak - sign * x[valid] - sign * windows.mean_offset[valid]
        ends.append(sign * np.max(peak / windows.norm[valid] if profile.normalize == SHAPE else peak))
    scale = np.sqrt(m) if profile.normalize == SHAPE else 1.0
    return ends[0] * scale, ends[1] * scale


@inner
def _candidates(order: Starts, following: Starts, hidden: NDArray[np.bool_], exclusion: int, out: Starts) -> int:
    """Table II. `following` links the remaining windows by distance, from its last entry; hidden ones are unlinked."""
    count, before = 0, len(order)
    while count < len(out) and following[before] < len(order):
        rank = following[before]
        start = order[rank]
        if hidden[start]:
            following[before] = following[rank]
            continue
        before, apart = rank, True
        for k in range(count - 1, -1, -1):
            if abs(start - out[k]) <= exclusion:
                apart = False
                break
        if apart:
            out[count] = start
            count += 1
    return count


@inner
def _mismatches(rows: Symbols, one: Symbols, out: Starts) -> None:
    for k in range(len(rows)):
        row, count = rows[k], np.int32(0)
        for lag in range(len(one)):
            count = np.int32(count + (row[lag] != one[lag]))
        out[k] = count


class _Windows:
    """A growing set of discretised windows."""

    def __init__(self, m: int) -> None:
        self.rows, self.count = np.empty((16, m), np.uint16), 0

    def add(self, symbols: Symbols) -> None:
        if self.count == len(self.rows):
            self.rows = np.concatenate([self.rows, self.rows])
        self.rows[self.count] = symbols
        self.count += 1

    def mismatches(self, symbols: Symbols, first: int = 0) -> Starts:
        out = np.empty(self.count - first, np.int64)
        _mismatches(self.rows[first : self.count], symbols, out)
        return out


class _Candidate:
    def __init__(self, symbols: Symbols, neighbor: Symbols) -> None:
        self.symbols = symbols
        self.as_hypothesis = int(np.count_nonzero(symbols != neighbor))
        self.as_compressible, self.hypothesis, self.seen = len(symbols) + 1, -1, 0

    def update(self, hypotheses: _Windows) -> None:
        if self.seen < hypotheses.count:
            counts = hypotheses.mismatches(self.symbols, self.seen)
            best = int(counts.argmin())
            if counts[best] < self.as_compressible:
                self.as_compressible, self.hypothesis = int(counts[best]), self.seen + best
            self.seen = hypotheses.count


def select_paper(profile: Profile, bits: int, candidates: int) -> Picks:
    m, total = profile.m, len(profile.distance)
    matched = np.flatnonzero(profile.is_matched)
    order = matched[np.argsort(profile.distance[matched], kind="stable")]
    following, hidden = np.roll(np.arange(len(order) + 1), -1), np.zeros(total, bool)
    for start in profile.discords:
        hidden[max(0, start - m // 2) : start + m // 2 + 1] = True
    low, high = _extremes(profile) if len(matched) else (0.0, 1.0)
    plain_cost, mismatch_cost = m * bits, np.log2(m) + bits

    def discretised(*starts: int) -> Symbols:
        levels = (profile.shapes(np.array(starts)) - low) / (high - low) * (2**bits - 1)
        return np.floor(levels + 0.5).clip(0, 2**bits - 1).astype(np.uint16)

    hypotheses, compressibles = _Windows(m), _Windows(m)
    mismatches, family = np.empty((2, total // (m // 2 + 1) + 1), np.int64)  # of compressibles
    known: dict[int, _Candidate] = {}
    picked: list[tuple[int, int, float]] = []
    found, best_cost = np.empty(candidates, np.int64), float(total * plain_cost)

    def bit_cost(count: int) -> float:
        coded = mismatches[:count].sum() * mismatch_cost + count * np.log2(hypotheses.count)
        return float(coded + (total - count) * plain_cost)

    while starts := found[: _candidates(order, following, hidden, m // 2, found)].tolist():
        known = {s: known.get(s) or _Candidate(*discretised(s, profile.neighbor[s])) for s in starts}
        for candidate in known.values():
            candidate.update(hypotheses)
        # Table III: the saving falls with the mismatches, and the first of equals wins.
        start = min(starts, key=lambda s: min(known[s].as_hypothesis, known[s].as_compressible))
        best, count = known[start], compressibles.count
        hidden[max(0, start - m // 2) : start + m // 2 + 1] = True
        if best.as_hypothesis <= best.as_compressible:
            counts = compressibles.mismatches(best.symbols)
            family[:count][counts < mismatches[:count]] = hypotheses.count
            np.minimum(mismatches[:count], counts, out=mismatches[:count])
            hypotheses.add(best.symbols)
            picked.append((start, HYPOTHESIS, bit_cost(count)))
        else:
            mismatches[count], family[count] = best.as_compressible, best.hypothesis
            if bit_cost(count + 1) > best_cost:
                break
            best_cost = bit_cost(count + 1)
            compressibles.add(best.symbols)
            picked.append((start, COMPRESSIBLE, best_cost))

    table = np.array(picked).reshape(-1, 3)
    role, count = table[:, 1].astype(np.int64), compressibles.count
    families, saved = np.cumsum(role == HYPOTHESIS) - 1, np.zeros(len(role))
    families[role == COMPRESSIBLE] = family[:count]
    saved[role == COMPRESSIBLE] = plain_cost - mismatches[:count] * mismatch_cost - np.log2(max(hypotheses.count, 1))
    return Picks(table[:, 0].astype(np.int64), role, families, np.zeros_like(families), saved, table[:, 2])
