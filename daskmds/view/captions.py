"""What pictures, pages and summaries say about a result."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import counted
from daskmds.novelty.acceptance import open_episode
from daskmds.novelty.frames import SILENT
from daskmds.profile.rules import CENTRED, SHAPE, normalization_of
from daskmds.variables import meanings
from daskmds.view.colours import clock, titled

UNTESTED = ("too little data", "still filling")


def lags(result: xr.Dataset) -> tuple[Any, str]:
    """The axis of a window, in a unit that suits its length."""
    m = result.attrs["window"]
    if "step" not in result.attrs:
        return np.arange(m), "samples"
    step = durations.nanoseconds("step", result.attrs["step"]) / 1e9
    units = ("days", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3)
    unit, size = next((pair for pair in units if m * step >= 2 * pair[1]), units[-1])
    return np.arange(m) * step / size, unit


def window(result: xr.Dataset, m: int | None = None) -> str:
    m, step = m or result.attrs["window"], result.attrs.get("step")
    return (
        f"{durations.about(m * durations.nanoseconds('step', step) / 1e9)} ({m:,} samples)"
        if step
        else f"{m:,} samples"
    )


def ranked_windows(atlas: xr.Dataset) -> list[int]:
    """The length chosen, then the others worth a look."""
    ranks = atlas["window_rank"]
    return ranks[ranks > 0].sortby(ranks[ranks > 0])["window_length"].values.tolist()


def chosen(atlas: xr.Dataset) -> list[str]:
    """A sentence, if the window was chosen."""
    if "window_rank" not in atlas or not atlas.attrs["window"]:
        return []
    others = ", ".join(window(atlas, m) for m in ranked_windows(atlas)[1:])
    return [
        f"The window of {window(atlas)} was chosen by the bits it saves."
        + f" Also worth a look: {others}." * bool(others)
    ]


def picked(atlas: xr.Dataset) -> str:
    facts = atlas.attrs
    if not atlas.sizes["subsequence"]:
        if not facts["window"]:
            return (
                "No pattern: at no length does a shape recur closely enough to shorten the description of the series, "
                "so no window was chosen."
            )
        if facts.get("projected"):
            return "None of the map's families occurs in this series, so it explains 0% of the readings."
        if not facts["valid_windows"]:
            return f"No pattern: every window of {window(atlas)} is flat (within noise_floor) or holds a gap."
        return (
            f"No pattern: no shape of {window(atlas)} recurs closely enough to shorten the description of the "
            "series. Try a window about as long as the events of interest."
        )
    families, share = int((atlas["family_size"] > 0).sum()), f"cover {facts['share_picked']:.0%} of the series"
    if facts.get("projected"):
        share = f"of the map explain {facts['share_explained']:.0%} of the readings"
    return "From an approximate profile: " * facts["approximate"] + (
        f"{counted(atlas.sizes['subsequence'], 'pick')} of {window(atlas)} in "
        f"{counted(families, 'family', 'families')} {share}. "
        f"The map shows {float(atlas['variance_share'][:2].sum()):.0%} of their variance."
    )


def new_families(atlas: xr.Dataset) -> list[int]:
    """Those that the last append brought."""
    return [int(k) for k in np.unique(atlas["family"]) if k >= atlas.attrs.get("first_new_family", np.inf)]


def grown(atlas: xr.Dataset) -> list[str]:
    """Sentences on what the last append changed."""
    facts, lines = atlas.attrs, []
    for family in new_families(atlas):
        times = atlas["time"].values[atlas["family"].values == family]
        first, last = moments(clock(atlas, np.array([times.min(), times.max()]))[0])
        lines.append(
            f"New family {family}: {counted(len(times), 'pick')}, the first at {first} and the last at {last}."
        )
    if "picks_kept" in facts and facts["picks_earlier"]:
        kept = f"Of {counted(facts['picks_earlier'], 'earlier pick')}, {facts['picks_kept']:,} stay as they were."
        lines = [*(lines or ["No family is new."]), kept]
    return lines + ["The axes were renewed, as the last showed too little."] * ("axes_renewed" in facts)


def shown_families(atlas: xr.Dataset, most: int) -> list[tuple[int, int]]:
    """The places along `pattern` and the numbers of so many that have picks. New ones are not left out."""
    numbers, new = atlas["pattern"].values, new_families(atlas)
    places = sorted(np.flatnonzero(np.isin(numbers, atlas["family"])), key=lambda k: numbers[k] not in new[: most // 2])
    return [(int(k), int(numbers[k])) for k in sorted(places[:most])]


def family_lines(atlas: xr.Dataset) -> tuple[Any, Any, str]:
    """The picks and the families' means as they were compared, and a title for their axis."""
    shapes, normalize = atlas["shape"], normalization_of(atlas)
    if normalize == SHAPE:
        return shapes.values, atlas["family_shape"].values, "z"
    shapes, means = shapes * atlas["deviation"], atlas["family_value"]
    if normalize == CENTRED:
        return shapes.values, (means - means.mean("lag")).values, titled("less its mean", means.attrs["units"])
    return (shapes + atlas["mean"]).values, means.values, titled("value", means.attrs["units"])


def axis(k: int, shares: Any, of: str) -> str:
    return f"axis {k + 1} ({shares[k]:.0%} of {of})" if k < len(shares) and np.isfinite(shares[k]) else f"axis {k + 1}"


def frame_names(result: xr.Dataset, labels: Any = None) -> list[str]:
    """Of the result's frames, or of these labels of frames."""
    frames = result["frame"].values
    labels = frames if labels is None else labels
    if frames.dtype.kind != "M":
        return [f"{result.attrs.get('by', 'frame')} {label}" for label in labels]
    local = pd.DatetimeIndex(clock(result, np.concatenate([labels, frames]))[0])
    spelling = "%Y-%m-%d %H:%M" if (local == local.floor("min")).all() else "%Y-%m-%d %X"
    return local[: len(labels)].strftime("%Y-%m-%d" if (local == local.normalize()).all() else spelling).tolist()


def untested(states: Counter[str]) -> str:
    return "".join(f" {state.capitalize()}: {states[state]}." for state in UNTESTED if states[state])


def present_state(result: xr.Dataset) -> str:
    """Of a watch."""
    names, states, episode = frame_names(result), meanings(result["status"]), open_episode(result)
    over = np.flatnonzero(states != "still filling")
    silent = over[over > over[result["reason"].values[over] != SILENT].max(initial=-1)]
    lines = [f"The logger has been silent since {names[k]}." for k in silent[:1]]
    if len(episode):
        last = result.isel(frame=episode[-1])
        lines.append(f"Unusual since {names[episode[0]]}, in {last['reason'].item()}: {last['finding'].item()}.")
    elif len(tested := np.flatnonzero(states == "tested")):
        verdict = "was accepted as the new normal" if result["unusual"].values[tested[-1]] else "is like its past"
        lines.append(f"The last frame that was judged, {names[tested[-1]]}, {verdict}.")
    else:
        known = np.count_nonzero(states == "reference")
        lines.append(f"Nothing is judged yet: the reference has {known} of its {result.attrs['reference']} frames.")
    return " ".join(lines)


def judged(result: xr.Dataset) -> str:
    states = Counter(meanings(result["status"]).tolist())
    return (
        f"Unusual: {int(result['unusual'].sum())} of {counted(states['tested'], 'frame')} judged, with "
        f"{counted(int(result['onset'].sum()), 'onset')}, by windows of {window(result)}.{untested(states)}"
    )


def moments(times: Any) -> list[str]:
    """Local times, or sample numbers, no finer than they need to be. A missing one is empty."""
    if times.dtype.kind != "M":
        return [f"sample {sample:,}" * (sample >= 0) for sample in times.tolist()]
    known = times[~np.isnat(times)]
    unit = next(unit for unit in ("m", "s", "ms", "ns") if (known == known.astype(f"M8[{unit}]")).all())
    return [moment.replace("NaT", "").replace("T", " ") for moment in np.datetime_as_string(times, unit).tolist()]  # type: ignore[call-overload]
