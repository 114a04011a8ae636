"""`select_salient`, and the Dataset that it returns."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError, whole_number
from daskmds.profile.rules import normalization_of
from daskmds.profile.windows import describe, rescaled
from daskmds.salient.dataset import assemble
from daskmds.salient.discords import Discords, find_discords
from daskmds.salient.families import select_families
from daskmds.salient.growth import grow_families
from daskmds.salient.ledger import Ledger
from daskmds.salient.paper import select_paper
from daskmds.salient.picks import DISCORD, Picks, Profile, Starts, Templates
from daskmds.salient.templates import with_templates
from daskmds.store.writer import Writer
from daskmds.variables import dataset, variable

METHODS = ("families", "paper")
_STEADY = 25  # in one run, at most one in so many earlier picks gives way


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


def selected(
    profile: xr.Dataset, options: dict[str, Any], writer: Writer | None, ledger: Ledger | None = None
) -> xr.Dataset:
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
    windows = describe(values, m, profile.attrs["noise_floor"] * factor)
    source = Profile(m, windows, distance, neighbor, normalization_of(profile))
    earlier = ledger.standing(profile["value"], source, factor) if ledger and options["method"] != "paper" else None
    unusual = find_discords(profile, options["discords"], writer, earlier.start if earlier else neighbor[:0])
    source = source._replace(discords=np.sort(unusual.start))
    attrs = {name: value for name, value in profile.attrs.items() if name not in ("fingerprint", "state")}
    series, templates, facts = profile["value"].assign_attrs(attrs), Templates(), dict[str, int]()
    if options["method"] == "paper":
        picks = _numbered(select_paper(source, options["bits"], options["candidates"]), templates, 0)[0]
        facts = {"picks_earlier": ledger.size} if ledger else {}
    elif ledger is None or earlier is None:
        picks, templates = _numbered(*select_families(source), 0)
    else:
        picks, templates, facts = _continued(series, source, earlier, ledger)
    salient = assemble(series, source, _with_discords(picks, unusual.start), factor, np.unique(picks.family))
    salient = with_templates(salient, templates, factor).assign_attrs(options | facts)
    return salient.assign(_of_discords(salient, unusual, profile)) if options["discords"] else salient


def _continued(
    series: xr.DataArray, source: Profile, earlier: Picks, ledger: Ledger
) -> tuple[Picks, Templates, dict[str, int]]:
    """Also the attributes that say how the picks follow from the ledger's, of which the `earlier` still stand."""
    first_new = ledger.next_family
    if len(earlier.start):
        most_lost = ledger.size // _STEADY - (ledger.size - len(earlier.start))
        found = grow_families(source, earlier, ledger.is_new(series, source.m), first_new, most_lost)
        picks, templates = _numbered(*found, first_new, known=first_new)
    else:
        picks, templates = _numbered(*select_families(source), first_new)
    kept = set(zip(picks.start, picks.family, strict=True)) & set(zip(earlier.start, earlier.family, strict=True))
    return picks, templates, {"first_new_family": first_new, "picks_earlier": ledger.size, "picks_kept": len(kept)}


def _numbered(picks: Picks, templates: Templates, first: int, known: int = 0) -> tuple[Picks, Templates]:
    """Number the families from `first` on, by the bits that they save. Those below `known` stay."""
    labels, saved = np.unique(picks.family), np.bincount(picks.family, picks.bits_saved)
    numbers, new = np.arange(len(saved)), labels[labels >= known]
    numbers[new[np.argsort(-saved[new], kind="stable")]] = first + np.arange(len(new))
    return picks._replace(family=numbers[picks.family]), {int(numbers[k]): own for k, own in templates.items()}


def _with_discords(picks: Picks, starts: Starts) -> Picks:
    added: list[Any] = [starts, DISCORD, -1, -1, 0.0, np.nan]
    columns: list[Any] = [
        None if old is None else np.append(old, np.broadcast_to(new, len(starts)).astype(old.dtype))
        for old, new in zip(picks, added, strict=True)
    ]
    return Picks(*columns)


def _of_discords(salient: xr.Dataset, discords: Discords, profile: xr.Dataset) -> dict[str, xr.Variable]:
    at = np.flatnonzero(salient["role"] == DISCORD)
    at = at[np.argsort(salient["start"].values[at])][np.argsort(np.argsort(discords.start))]

    def padded(values: Any, fill: Any, *about: str) -> xr.Variable:
        column = np.full(salient.sizes["subsequence"], fill, values.dtype)
        column[at] = values
        return variable("subsequence", column, *about)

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
