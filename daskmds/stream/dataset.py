"""The Dataset that `monitor` returns."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError
from daskmds.read.files import natural
from daskmds.read.matrices import Indices
from daskmds.store.alarms import STATUS_MEANINGS, TESTED
from daskmds.stream.epochs import Outcome, Reference, Settings
from daskmds.stream.framed import Frames
from daskmds.stream.tables import MOST_CELLS
from daskmds.variables import flags, variable

ACTIVE, CONSTANT, ABSENT, RARE = range(4)


def _followed(frames: Frames, settings: Settings, references: list[Reference], outcomes: list[Outcome]) -> Indices:
    """Every item that was active or moved, and the most frequent of the others."""
    names = frames.items
    weight = np.zeros(len(names))
    for outcome in outcomes:
        weight[outcome.items] += outcome.counts
        weight[outcome.findings[:, :2][outcome.findings[:, :2] >= 0].astype(int)] = np.inf
    for reference in references:
        weight[reference.active] = np.inf
    order = np.array(sorted(range(len(names)), key=lambda k: natural(names[k])))
    chosen = order[np.argsort(-weight[order], kind="stable")[: np.isinf(weight).sum() + settings.max_items]]
    if len(outcomes) * len(chosen) * (2 * settings.components + 2) > MOST_CELLS:
        raise InputError(f"{len(outcomes):,} frames of {len(chosen):,} items are too many. Give a longer frame.")
    return np.sort(chosen) if frames.form == "wide" else order[np.isin(order, chosen)]


def _onsets(outcomes: list[Outcome]) -> list[bool]:
    """A change begins where the last frame tested had none, or where a moved item differs from the frame before."""
    onsets, last = [], np.empty(0)
    for outcome in outcomes:
        moved = outcome.findings[:, 0]
        if len(moved) and len(last):
            compared = not np.isnan(outcome.p_values[1])
            onsets.append(bool(np.isin(moved, outcome.stirred).any()) if compared else moved[0] not in last)
        else:
            onsets.append(bool(len(moved)))
        last = moved if outcome.status == TESTED else last
    return onsets


def _by_frame(outcomes: list[Outcome], place: Indices, size: int) -> dict[str, Any]:
    """`place` sends items that are not followed to a spare last column."""
    position = np.full((len(outcomes), size + 1, 2, len(outcomes[0].centre)), np.nan)
    prevalence, moved = np.zeros((len(outcomes), size + 1)), np.zeros((len(outcomes), size + 1), bool)
    for k, outcome in enumerate(outcomes):
        position[k, :, 0] = outcome.centre
        position[k, place[outcome.skipped]] = prevalence[k, place[outcome.skipped]] = np.nan
        position[k, place[outcome.items]], prevalence[k, place[outcome.items]] = outcome.position, outcome.counts
        prevalence[k] /= outcome.rows or np.nan
        moved[k, place[outcome.findings[:, 0].astype(int)]] = True
    p_values, each = np.array([outcome.p_values for outcome in outcomes]), ("frame", "item")
    return {
        "rows": variable("frame", [outcome.rows for outcome in outcomes], "records in the frame"),
        "status": flags("frame", [outcome.status for outcome in outcomes], "status of the frame", STATUS_MEANINGS),
        "p_value": variable("frame", p_values[:, 0], "p-value against the reference"),
        "p_value_previous": variable("frame", p_values[:, 1], "p-value of a changed frame against the one before"),
        "changed": variable("frame", moved.any(1), "differs from the reference, by at least min_effect"),
        "onset": variable("frame", _onsets(outcomes), "a change begins here"),
        "moved": variable(each, moved[:, :-1], "named in the frame's change"),
        "prevalence": variable(each, prevalence[:, :-1], "share of the records that hold the item"),
        "position": variable((*each, "level", "component"), position[:, :-1], "position on the reference's map"),
    }


def _by_epoch(references: list[Reference], place: Indices, size: int) -> dict[str, Any]:
    def spread(values: Any, fill: float = np.nan) -> Any:
        rows = [np.asarray(values(reference)) for reference in references]
        out = np.full((len(rows), size, *rows[0].shape[1:]), fill)
        for k, reference in enumerate(references):
            out[k, place[reference.active]] = rows[k]
        return out

    def ratio(top: Any, bottom: Any) -> Any:
        return top / np.where(bottom > 0, bottom, np.inf)

    status, prevalence = np.full((len(references), size + 1), ABSENT), np.zeros((len(references), size + 1))
    for k, reference in enumerate(references):
        prevalence[k, place[reference.seen]] = reference.counts / reference.rows
        status[k, place[reference.seen]] = np.where(reference.counts == reference.rows, CONSTANT, RARE)
        status[k, place[reference.active]] = ACTIVE
    position, mass = spread(lambda reference: reference.position), spread(lambda reference: reference.mass)
    squared_distance = spread(lambda reference: reference.squared_distance)
    inertia = mass[..., None] * position**2
    shares, spans = np.array([r.shares for r in references]), np.array([r.frames for r in references])
    axes, items, points = ("epoch", "component"), ("epoch", "item"), ("epoch", "item", "level", "component")
    return {
        "eigenvalue": variable(axes, [r.eigenvalue for r in references], "eigenvalue; its square is the Burt inertia"),
        "burt_share": variable(axes, shares[:, 0], "share of the Burt table's inertia"),
        "benzecri_share": variable(axes, shares[:, 1], "share of the inertia, adjusted by Benzecri's formula"),
        "greenacre_share": variable(axes, shares[:, 2], "share of the inertia, adjusted by Greenacre's formula"),
        "reference_start": variable("epoch", spans[:, 0], "index of the reference's first frame"),
        "reference_stop": variable("epoch", spans[:, 1], "index of the frame after the reference's last"),
        "block_rows": variable("epoch", [r.block for r in references], "records in a block of the change test"),
        "item_status": flags(items, status[:, :-1], "part in the fit", "active constant absent rare"),
        "reference_prevalence": variable(items, prevalence[:, :-1], "share of the reference's records with the item"),
        "cluster": variable(items, spread(lambda r: r.cluster, -1), "Ward cluster, or -1 outside the fit"),
        "mass": variable(points[:3], mass, "mass"),
        "reference_position": variable(points, position, "principal coordinate"),
        "standard_position": variable(points, spread(lambda r: r.standard), "standard coordinate"),
        "contribution": variable(points, ratio(inertia, np.nansum(inertia, (1, 2), keepdims=True)), "contribution"),
        "cos2": variable(points, ratio(position**2, squared_distance[..., None]), "squared cosine"),
    }


def _findings(outcomes: list[Outcome], place: Indices) -> dict[str, Any]:
    table = np.concatenate([outcome.findings for outcome in outcomes])
    item, partner = np.append(place, -1)[table[:, :2].astype(int)].T
    frame = np.repeat(np.arange(len(outcomes)), [len(outcome.findings) for outcome in outcomes])
    return {
        "finding_frame": variable("finding", frame, "index of the frame"),
        "finding_item": variable("finding", item, "index of the item that moved"),
        "finding_partner": variable("finding", partner, "index of its partner, or -1 for its own prevalence"),
        "finding_before": variable("finding", table[:, 2], "correlation, or prevalence, in the reference"),
        "finding_after": variable("finding", table[:, 3], "correlation, or prevalence, in the frame"),
    }


def assemble(frames: Frames, settings: Settings, references: list[Reference], outcomes: list[Outcome]) -> xr.Dataset:
    names, chosen = frames.items, _followed(frames, settings, references, outcomes)
    place = np.full(len(names), len(chosen))
    place[chosen] = np.arange(len(chosen))
    epochs = (np.arange(len(outcomes)) - settings.reference).clip(0) // (settings.refresh or len(outcomes))
    left_out = np.array(sorted(names[place == len(chosen)], key=natural), object)
    return xr.Dataset(
        _by_frame(outcomes, place, len(chosen))
        | {"frame_epoch": variable("frame", epochs, "epoch whose map the frame is on")}
        | _by_epoch(references, place, len(chosen))
        | _findings(outcomes, place),
        {
            "frame": frames.framing.axis(frames.keys),
            "item": variable("item", names[chosen].to_numpy(), "item"),
            "level": variable("level", [0, 1], "absent or present"),
            "component": variable("component", np.arange(settings.components), "axis of the map"),
            "epoch": variable("epoch", np.arange(len(references)), "epoch"),
            "left_out": variable("left_out", left_out, "items too rare to follow"),
        },
        frames.framing.described() | {name: value for name, value in settings._asdict().items() if value is not None},
    )
