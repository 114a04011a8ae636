"""What pictures, pages and summaries say about a result."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def lags(result: xr.Dataset) -> tuple[Any, str]:
    """The axis of a window, in a unit that suits its length."""
    m = result.attrs["window"]
    if "step" not in result.attrs:
        return np.arange(m), "samples"
    step = pd.Timedelta(result.attrs["step"]).value / 1e9
    units = ("days", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3)
    unit, size = next((pair for pair in units if m * step >= 2 * pair[1]), units[-1])
    return np.arange(m) * step / size, unit


def window(result: xr.Dataset) -> str:
    m, step = result.attrs["window"], result.attrs.get("step")
    return f"{durations.about(m * pd.Timedelta(step).value / 1e9)} ({m:,} samples)" if step else f"{m:,} samples"


def picked(atlas: xr.Dataset) -> str:
    facts = atlas.attrs
    if not atlas.sizes["subsequence"]:
        if not facts["valid_windows"]:
            return f"No pattern: every window of {window(atlas)} is flat or holds a gap. Try a lower noise_floor."
        return (
            f"No pattern: no shape of {window(atlas)} recurs closely enough to shorten the description of the "
            "series. Try a window about as long as the events of interest."
        )
    return (
        f"{counted(atlas.sizes['subsequence'], 'pick')} of {window(atlas)} in "
        f"{counted(atlas.sizes['pattern'], 'family', 'families')} cover {facts['share_picked']:.0%} of the series. "
        f"The map shows {float(atlas['variance_share'][:2].sum()):.0%} of their variance."
    )


def axis(k: int, shares: Any, of: str) -> str:
    return f"axis {k + 1} ({shares[k]:.0%} of {of})" if k < len(shares) and np.isfinite(shares[k]) else f"axis {k + 1}"
