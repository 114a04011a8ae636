"""`select_salient`, and the Dataset that it returns."""

from collections import Counter
from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError, whole_number
from daskmds.profile.rules import RAW, SHAPE, normalization_of
from daskmds.profile.windows import OK, Floats, describe, rescaled
from daskmds.salient.discords import Discords, find_discords
from daskmds.salient.families import select_families
from daskmds.salient.paper import select_paper
from daskmds.salient.picks import DISCORD, ROLE_MEANINGS, Picks, Profile, Starts
from daskmds.store.writer import Writer
from daskmds.variables import dataset, flags, variable, variable_name

METHODS = ("families", "paper")


def checked_options(method: str, bits: int, candidates: int, discords: int) -> dict[str, Any]:
    """The options that this method uses."""
    if method not in METHODS:
        raise InputError(f"method must be {' or '.join(map(repr, METHODS))}, not {method!r}.")
    paper = {"bits": whole_number("bits", bits, 1, 16), "candidates": whole_number("candidates", candidates, 1, 10_000)}
    return {"method": method, "discords": whole_number("discords", discords, 0)} | (paper if method == "paper" else {})


def select_salient(
    profile: xr.Dataset, method: str = "families", bits: int = 5, candidates: int = 10, *, discords: int = 0
) -> xr.Dataset:
    """Pick the subsequences that help to compress the series.

    Parameters
    ----------
    profile : xarray.Dataset
        What `matrix_profile` returned or stored.
    method : {"families", "paper"}
        Families of windows that share a shape and a phase, with nothing to tune; or the selection of Yeh,
        Van Herle and Keogh.
    bits, candidates : int
        For the paper's method: the depth of discretised windows, and the candidates in each round.
    discords : int
        Also pick this many of the windows that are farthest from any other, by shape and size. For a profile of
        shapes alone, that takes a second profile.

    Returns
    -------
    xarray.Dataset
        The picks along ``subsequence``, and their families along ``pattern``. Empty if nothing recurs.

    Examples
    --------
    >>> import numpy as np, daskmds as dm
    >>> series = np.random.default_rng(0).normal(size=3000).cumsum()
    >>> for start in 500, 1500, 2500:
    ...     series[start : start + 100] += 30 * np.sin(np.arange(100) ** 2 / 300)
    >>> salient = dm.select_salient(dm.matrix_profile(series, 100))
    >>> salient["family_size"].values
    array([3])
    """
    return selected(dataset(profile), checked_options(method, bits, candidates, discords), None)


def selected(profile: xr.Dataset, options: dict[str, Any], writer: Writer | None) -> xr.Dataset:
    if not (isinstance(profile, xr.Dataset) and "neighbor" in profile and "window" in profile.attrs):
        raise InputError("select_salient takes a finished result of matrix_profile. Call that first, or salient_map.")
    if "against_samples" in profile.attrs:
        raise InputError("The neighbours of this profile lie in another series. A map needs one without against.")
    m = int(profile.attrs["window"])
    values, factor = rescaled(profile["value"].values)
    count = len(values) - m + 1
    distance, neighbor = profile["distance"].values[:count], profile["neighbor"].values[:count]
    if count < 1 or neighbor.max() >= count or profile["neighbor"].values[count:].max(initial=-1) >= 0:
        raise InputError("This profile was cut after it was computed. Cut the series and compute its profile instead.")
    windows, unusual = (
        describe(values, m, profile.attrs["noise_floor"] * factor),
        find_discords(profile, options["discords"], writer),
    )
    source = Profile(m, windows, distance, neighbor, normalization_of(profile), np.sort(unusual.start))
    picks = (
        select_paper(source, options["bits"], options["candidates"])
        if options["method"] == "paper"
        else select_families(source)
    )
    salient = _assemble(profile, source, _with_discords(_by_saving(picks), unusual.start), factor).assign_attrs(options)
    return salient.assign(_of_discords(salient, unusual, profile)) if options["discords"] else salient


def _by_saving(picks: Picks) -> Picks:
    """Number the families by the bits that they save."""
    family = np.unique(picks.family, return_inverse=True)[1]
    order = np.argsort(-np.bincount(family, picks.bits_saved), kind="stable")
    return picks._replace(family=np.argsort(order)[family])


def _with_discords(picks: Picks, starts: Starts) -> Picks:
    added: list[Any] = [starts, DISCORD, -1, -1, 0.0, np.nan]
    columns: list[Any] = [
        None if old is None else np.append(old, np.broadcast_to(new, len(starts)).astype(old.dtype))
        for old, new in zip(picks, added, strict=True)
    ]
    return Picks(*columns)


def _of_discords(salient: xr.Dataset, discords: Discords, profile: xr.Dataset) -> dict[str, xr.Variable]:
    def padded(values: Any, fill: Any, *about: str) -> xr.Variable:
        before = salient.sizes["subsequence"] - len(values)
        return variable("subsequence", np.pad(values, (before, 0), constant_values=fill), *about)

    times = profile[profile["value"].dims[0]].values[discords.neighbor]
    return {
        "discord_neighbor_time": padded(
            times, np.datetime64("NaT") if times.dtype.kind == "M" else -1, "time of the nearest window"
        ),
        "discord_rank": padded(np.arange(len(discords.start)) + 1, -1, "1 for the most unusual; -1 for other picks"),
        "discord_distance": padded(
            discords.distance, np.nan, "distance to the nearest window", salient["mean"].attrs["units"]
        ),
        "discord_neighbor": padded(discords.neighbor, -1, "start of the nearest window; -1 for other picks"),
    }


def _most_frequent(words: Any) -> str:
    counts = Counter(words.tolist())
    return max(sorted(counts), key=lambda word: counts[word] if word else 0)


def _assemble(profile: xr.Dataset, source: Profile, picks: Picks, factor: float) -> xr.Dataset:
    m, start, family, dim = source.m, picks.start, picks.family, profile["value"].dims[0]
    windows, units, each = source.windows, profile["value"].attrs.get("units", "unknown"), "subsequence"
    shapes, member = source.shapes(start, SHAPE), family >= 0
    size = np.bincount(family[member])
    mean = (windows.samples[start] + windows.mean_offset[start]) / factor

    def by_family(rows: Floats) -> Floats:
        return np.array([rows[family == own].mean(0) for own in range(len(size))]).reshape(-1, m)

    compared = shapes if source.normalize == SHAPE else source.shapes(start)
    apart, apart_units = np.full(len(start), np.nan), "1"
    apart[member] = np.linalg.norm(compared[member] - by_family(compared)[family[member]], axis=1)
    if source.normalize != SHAPE:
        apart, apart_units = apart / factor, units
    variables = {
        "start": variable(each, start, "index of the first sample"),
        "time": variable(each, profile[dim].values[start], "time of the first sample"),
        "family": variable(each, family, "family, numbered by bits saved; -1 for a discord"),
        "role": flags(each, picks.role, "role in the description", ROLE_MEANINGS),
        "bits_saved": variable(each, picks.bits_saved, "bits saved", "bit"),
        "shape": variable((each, "lag"), shapes, "z-normalised window"),
        "mean": variable(each, mean, "mean of the window", units),
        "deviation": variable(each, windows.norm[start] / np.sqrt(m) / factor, "standard deviation", units),
        "family_distance": variable(each, apart, "distance from the family's mean", apart_units),
        "family_shape": variable(("pattern", "lag"), by_family(shapes), "mean shape of the family"),
        "family_value": variable(
            ("pattern", "lag"), by_family(source.shapes(start, RAW)) / factor, "mean of the family", units
        ),
        "family_size": variable("pattern", size, "members of the family"),
        "family_bits_saved": variable(
            "pattern", np.bincount(family[member], picks.bits_saved[member]).astype(float), "bits saved", "bit"
        ),
    }
    if picks.bit_cost is not None:
        variables["bit_cost"] = variable(each, picks.bit_cost, "description length after this pick", "bit")
    coords = {"lag": variable("lag", np.arange(m), "samples from the start")}
    coords["pattern"] = variable("pattern", np.arange(len(size)), "family")
    for name, carried in profile["value"].coords.items():
        if name != dim and carried.ndim and carried.dtype.kind in "biuf":
            rows = np.lib.stride_tricks.sliding_window_view(carried.values, m)[start]
            average = xr.Variable((each, "lag"), rows).mean("lag", skipna=True)
            title = f"mean {carried.attrs.get('long_name', name)}"
            coords[variable_name(str(name))] = variable(each, average, title, carried.attrs.get("units", "unknown"))
        elif name != dim and carried.ndim and carried.dtype.kind in "OT":
            usual = [_most_frequent(carried.values[at : at + m]) for at in start]
            coords[variable_name(str(name))] = variable(
                each, np.array(usual, object), str(carried.attrs.get("long_name", name))
            )
    covered = np.diff(np.sort(start), append=np.inf).clip(max=m).sum()
    attrs = {name: value for name, value in profile.attrs.items() if name not in ("fingerprint", "state")}
    attrs |= {"series": profile["value"].attrs.get("long_name", "value"), "samples": profile.sizes[dim]}
    attrs |= {"share_picked": float(covered / profile.sizes[dim]), "valid_windows": int(np.sum(windows.status == OK))}
    return xr.Dataset(variables, coords, attrs)
