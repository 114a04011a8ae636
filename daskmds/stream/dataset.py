"""The Dataset that `monitor` returns."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError
from daskmds.read.files import natural
from daskmds.read.matrices import Indices
from daskmds.store.alarms import STATUS_MEANINGS, STILL_FILLING, TOO_LITTLE_DATA
from daskmds.stream.alarms import Episode
from daskmds.stream.analysis import Findings
from daskmds.stream.framed import Frames
from daskmds.stream.outcomes import Outcome
from daskmds.stream.settings import Settings
from daskmds.stream.statuses import why_untested
from daskmds.stream.tables import MOST_CELLS
from daskmds.variables import flags, variable

ACTIVE, CONSTANT, ABSENT, RARE = range(4)


def _followed(frames: Frames, settings: Settings, found: Findings) -> Indices:
    """Every item that was tested, moved or had an episode, and the most frequent of the others."""
    names, references, outcomes = frames.items, found.references, found.outcomes
    weight = np.zeros(len(names))
    for outcome in outcomes:
        weight[outcome.items] += outcome.counts
        weight[outcome.findings[:, :2][outcome.findings[:, :2] >= 0].astype(int)] = np.inf
    for reference in references:
        weight[reference.tabled] = np.inf
    weight[[episode.item for episode in found.episodes]] = np.inf
    order = np.array(sorted(range(len(names)), key=lambda k: natural(names[k])))
    chosen = order[np.argsort(-weight[order], kind="stable")[: np.isinf(weight).sum() + settings.max_items]]
    if len(outcomes) * len(chosen) * (2 * settings.components + 2) > MOST_CELLS:
        raise InputError(f"{len(outcomes):,} frames of {len(chosen):,} items are too many. Give a longer frame.")
    return np.sort(chosen) if frames.form == "wide" else order[np.isin(order, chosen)]


def _by_frame(found: Findings, settings: Settings, place: Indices, size: int) -> dict[str, Any]:
    """`place` sends items that are not followed to a spare last column."""
    outcomes = found.outcomes
    position = np.full((len(outcomes), size + 1, 2, len(outcomes[0].centre)), np.nan)
    prevalence, moved = np.zeros((len(outcomes), size + 1)), np.zeros((len(outcomes), size + 1), bool)
    for k, outcome in enumerate(outcomes):
        position[k, :, 0] = outcome.centre
        position[k, place[outcome.skipped]] = prevalence[k, place[outcome.skipped]] = np.nan
        position[k, place[outcome.items]], prevalence[k, place[outcome.items]] = outcome.position, outcome.counts
        prevalence[k] /= outcome.rows or np.nan
        moved[k, place[outcome.findings[:, 0].astype(int)]] = True
    onset = np.zeros_like(moved)
    for episode in found.episodes:
        onset[episode.frame, place[episode.item]] = True
    reasons = np.full(len(outcomes), "", object)
    for k in np.flatnonzero(found.status == TOO_LITTLE_DATA).tolist():
        reasons[k] = why_untested(outcomes[k], found.is_held[k], settings.block)
    p_values, each = np.array([outcome.p_values for outcome in outcomes]), ("frame", "item")
    return {
        "rows": variable("frame", [outcome.rows for outcome in outcomes], "records in the frame"),
        "occurrences": variable("frame", [own.occurrences for own in outcomes], "items in its records, all together"),
        "status": flags("frame", found.status, "status of the frame", f"{STATUS_MEANINGS} expected_empty"),
        "reason": variable("frame", reasons, "why it has too little data, and the mend"),
        "frame_kind": variable("frame", found.kinds.of_frames, "frames of one kind are compared with each other"),
        "frame_epoch": variable("frame", found.epochs, "epoch whose map the frame is on"),
        "p_value": variable("frame", p_values[:, 0], "p-value against the reference"),
        "p_value_previous": variable("frame", p_values[:, 1], "p-value of a changed frame against the one before"),
        "changed": variable("frame", moved.any(1), "differs from the reference, by at least min_effect"),
        "onset": variable("frame", onset.any(1), "an episode begins here"),
        "item_onset": variable(each, onset[:, :-1], "an episode of the item begins here"),
        "moved": variable(each, moved[:, :-1], "named in the frame's change"),
        "prevalence": variable(each, prevalence[:, :-1], "share of the records that hold the item"),
        "position": variable((*each, "level", "component"), position[:, :-1], "position on the reference's map"),
    }


def _by_epoch(found: Findings, place: Indices, size: int) -> dict[str, Any]:
    references = found.references

    def spread(values: Any, fill: float = np.nan) -> Any:
        rows = [np.asarray(values(reference)) for reference in references]
        out = np.full((len(rows), size, *rows[0].shape[1:]), fill)
        for k, reference in enumerate(references):
            out[k, place[reference.tabled[: len(rows[k])]]] = rows[k]
        return out

    def ratio(top: Any, bottom: Any) -> Any:
        return top / np.where(bottom == 0, np.inf, bottom)

    status, prevalence = np.full((len(references), size + 1), ABSENT), np.zeros((len(references), size + 1))
    for k, reference in enumerate(references):
        prevalence[k, place[reference.seen]] = reference.counts / reference.rows
        status[k, place[reference.seen]] = np.where(reference.counts == reference.rows, CONSTANT, RARE)
        status[k, place[reference.active]] = ACTIVE
    position, mass = spread(lambda reference: reference.projected), spread(lambda reference: reference.mass)
    squared_distance = spread(lambda reference: reference.squared_distance)
    inertia = mass[..., None] * position**2
    shares, spans = np.array([r.shares for r in references]), np.array([r.frames[[0, -1]] for r in references])
    blocks = pd.Series([float(outcome.block) for outcome in found.outcomes]).groupby(found.epochs).median()
    axes, items, points = ("epoch", "component"), ("epoch", "item"), ("epoch", "item", "level", "component")
    return {
        "eigenvalue": variable(axes, [r.eigenvalue for r in references], "eigenvalue; its square is the Burt inertia"),
        "burt_share": variable(axes, shares[:, 0], "share of the Burt table's inertia"),
        "benzecri_share": variable(axes, shares[:, 1], "share of the inertia, adjusted by Benzecri's formula"),
        "greenacre_share": variable(axes, shares[:, 2], "share of the inertia, adjusted by Greenacre's formula"),
        "reference_start": variable("epoch", spans[:, 0], "index of the reference's first frame"),
        "reference_stop": variable("epoch", spans[:, 1] + 1, "index of the frame after the reference's last"),
        "block_rows": variable("epoch", blocks, "records in a block of the change test"),
        "item_status": flags(items, status[:, :-1], "part in the fit", "active constant absent rare"),
        "reference_prevalence": variable(items, prevalence[:, :-1], "share of the reference's records with the item"),
        "cluster": variable(items, spread(lambda r: r.cluster, -1), "Ward cluster, or -1 outside the fit"),
        "mass": variable(points[:3], mass, "mass"),
        "reference_position": variable(points, position, "principal coordinate"),
        "standard_position": variable(points, spread(lambda r: r.standard), "standard coordinate"),
        "contribution": variable(points, ratio(inertia, np.nansum(inertia, (1, 2), keepdims=True)), "contribution"),
        "cos2": variable(points, ratio(position**2, squared_distance[..., None]), "squared cosine"),
    }


def _findings(outcomes: list[Outcome], labels: Any, names: Any) -> dict[str, Any]:
    table = np.concatenate([outcome.findings for outcome in outcomes])
    item, partner = names[table[:, :2].astype(int)].T
    return {
        "finding_frame": variable("finding", labels.repeat([len(own.findings) for own in outcomes]), "frame"),
        "finding_item": variable("finding", item, "the item that moved"),
        "finding_partner": variable("finding", partner, "its partner; empty for its own prevalence"),
        "finding_before": variable("finding", table[:, 2], "correlation, or prevalence, in the reference"),
        "finding_after": variable("finding", table[:, 3], "correlation, or prevalence, in the frame"),
    }


def episode_variables(episodes: list[Episode], status: Indices, labels: Any, names: Any) -> dict[str, Any]:
    """`names` ends with an empty one, for no partner."""
    episodes = sorted(episodes, key=lambda own: (own.frame, -round(own.size, 9), natural(names[own.item])))
    ended = len(status) - (status[-1] == STILL_FILLING)

    def column(name: str, kind: type) -> Any:
        return np.array([getattr(episode, name) for episode in episodes], kind)

    lasts = np.array([(episode.end or ended) - 1 for episode in episodes], int)
    columns = {
        "item": (names[column("item", int)], "the item that is away from its reference"),
        "frame": (labels[column("frame", int)], "the frame of its onset"),
        "last": (labels[lasts], "the last frame in which it was open"),
        "open": (np.array([episode.end is None for episode in episodes], bool), "it has not ended"),
        "accepted": (column("is_accepted", bool), "it ended by being made the new normal"),
        "since": (labels[column("since", int)], "the first of the frames that showed it together"),
        "partner": (names[column("partner", int)], "the item that it goes otherwise with; empty for its prevalence"),
        "before": (column("before", float), "correlation, or prevalence, in like frames of the reference"),
        "after": (column("after", float), "correlation, or prevalence, in the frames that showed it"),
        "size": (column("size", float), "of the change, on the scale of min_effect"),
    }
    return {f"episode_{name}": variable("episode", *own) for name, own in columns.items()}


def assemble(frames: Frames, settings: Settings, found: Findings) -> xr.Dataset:
    names, chosen = frames.items, _followed(frames, settings, found)
    place, span = np.full(len(names), len(chosen)), frames.framing.span
    place[chosen] = np.arange(len(chosen))
    left_out = np.array(sorted(names[place == len(chosen)], key=natural), object)
    named = np.append(names.to_numpy(), "")
    facts = settings._replace(cycle=None)._asdict()
    if found.kinds.period > 1:
        facts["cycle"] = durations.spell(found.kinds.period * span) if span else found.kinds.period
    return xr.Dataset(
        _by_frame(found, settings, place, len(chosen))
        | _by_epoch(found, place, len(chosen))
        | _findings(found.outcomes, frames.labels, named)
        | episode_variables(found.episodes, found.status, frames.labels, named),
        {
            "frame": frames.framing.axis(frames.keys),
            "item": variable("item", names[chosen].to_numpy(), "item"),
            "level": variable("level", [0, 1], "absent or present"),
            "component": variable("component", np.arange(settings.components), "axis of the map"),
            "epoch": variable("epoch", np.arange(len(found.references)), "epoch"),
            "left_out": variable("left_out", left_out, "items too rare to follow"),
        },
        frames.framing.described() | {name: value for name, value in facts.items() if value is not None},
    )
