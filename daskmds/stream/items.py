"""Counts of items, by name."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from daskmds.read.files import natural


def total(counts: Iterable[pd.Series]) -> pd.Series:
    parts = list(counts) or [pd.Series([], pd.Index([], dtype=object), np.int64)]
    if all(part.index.equals(parts[0].index) for part in parts[1:]):
        return sum(parts[1:], parts[0])
    return pd.concat(parts).groupby(level=0, sort=False).sum()


def frequent(counts: pd.Series, most: int) -> pd.Index:
    """The most frequent items, in an order that does not depend on the partitions."""
    names = counts.index.tolist()
    order = np.array(sorted(range(len(names)), key=lambda k: natural(names[k])), np.int64)
    return counts.index[order[np.sort(np.argsort(-counts.to_numpy()[order], kind="stable")[:most])]]
