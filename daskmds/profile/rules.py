"""Which windows are compared, and how."""

from typing import Any, NamedTuple

import numpy as np

from daskmds.errors import InputError
from daskmds.profile.windows import NONE_IS_FLAT, Floats, Mask, Windows, describe

RAW, SHAPE, CENTRED = range(3)  # the first two equal False and True
_NORMALIZE = {"false": RAW, "true": SHAPE, "mean": CENTRED}


class Rules(NamedTuple):
    """A join is the left profile of the other series, a missing sample and the series itself, in that order."""

    window: int
    exclusion: int
    noise_floor: float
    normalize: int = SHAPE
    past_only: bool = False
    boundary: int = 0  # of a join: the first window of the series itself

    def options(self) -> dict[str, Any]:
        """As users give them."""
        own = {"window": self.window, "exclusion": self.exclusion, "noise_floor": self.noise_floor}
        return own | {"normalize": option_of(self.normalize), "past_only": self.past_only and not self.boundary}

    def attrs(self) -> dict[str, Any]:
        """For a result. netCDF has no booleans."""
        attrs = {name: int(value) if isinstance(value, bool) else value for name, value in self.options().items()}
        return attrs | ({"against_samples": self.boundary - 1} if self.boundary else {})

    def describe(self, samples: Floats, first: int = 0) -> Windows:
        flat = self.noise_floor if self.noise_floor or self.normalize == SHAPE else NONE_IS_FLAT
        return describe(samples, self.window, flat, first)

    def may_match(self, valid: Mask) -> Mask:
        """Those of the valid windows that are to get a neighbour."""
        first = max(self.boundary, int(valid.argmax()) + self.exclusion + 1) if self.past_only else 0
        return np.concatenate([np.zeros_like(valid[:first]), valid[first:]])


def normalization(given: Any) -> int:
    """From the option `normalize`, in Python, on the command line or in a result's attributes."""
    word = str(bool(given)) if isinstance(given, int | np.integer) and given in (0, 1) else str(given)
    if word.lower() not in _NORMALIZE:
        raise InputError(
            f"normalize must be True (shape alone), 'mean' (shape and size) or False (the values), not {given!r}."
        )
    return _NORMALIZE[word.lower()]


def normalization_of(result: Any) -> int:
    """Those of format 1 do not say."""
    return normalization(result.attrs.get("normalize", True))


def option_of(normalize: int) -> bool | str:
    return "mean" if normalize == CENTRED else bool(normalize)
