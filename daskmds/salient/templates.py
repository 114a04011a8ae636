"""The families' templates in a result, from which `project` finds their members elsewhere."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds.profile.rules import CENTRED, SHAPE, normalization_of
from daskmds.salient.families import member_cost
from daskmds.salient.picks import Template, Templates
from daskmds.variables import variable

_NAMES = "template_value", "template_roughness", "template_weight", "template_cost", "template_fit"  # as its fields
_FIT_OF_MEANS = 0.5


def with_templates(salient: xr.Dataset, templates: Templates, factor: float) -> xr.Dataset:
    """NaN where a family has fewer than another."""
    if not templates:
        return salient
    sizes = salient.sizes["pattern"], max(map(len, templates.values()))
    shapes, roughness = np.full((2, *sizes, salient.sizes["lag"]), np.nan)
    weights, costs, fits = np.full((3, *sizes), np.nan)
    for place, family in enumerate(salient["pattern"].values.tolist()):
        for k, template in enumerate(templates.get(family, ())):
            for field, value in zip((shapes, roughness, weights, costs, fits), template, strict=True):
                field[place, k] = value
    units, each = "1", ("pattern", "template")
    if normalization_of(salient) != SHAPE:
        shapes, units = shapes / factor, salient["mean"].attrs["units"]
    return salient.assign(
        template_value=variable((*each, "lag"), shapes, "the shape that members are matched with", units),
        template_roughness=variable((*each, "lag"), roughness, "its mean roughness, as a normal score"),
        template_weight=variable(each, weights, "weight of the bits that its roughness saves"),
        template_cost=variable(each, costs, "what a member must save", "bit"),
        template_fit=variable(each, fits, "how well a later member must fit; 1 is exactly"),
    )


def _of_means(atlas: xr.Dataset) -> xr.Dataset:
    """The paper's method has no templates, nor has format 1."""
    normalize = normalization_of(atlas)
    means = atlas["family_shape" if normalize == SHAPE else "family_value"]
    cost = member_cost(max(atlas.attrs["valid_windows"], 1)) - np.log2(atlas["family_size"].clip(1))
    fields: tuple[Any, ...] = (
        means - means.mean("lag") * (normalize == CENTRED),
        0 * means,
        0 * cost,
        cost,
        0 * cost + _FIT_OF_MEANS,
    )
    return atlas.assign({name: own.expand_dims("template", 1) for name, own in zip(_NAMES, fields, strict=True)})


def templates_of(atlas: xr.Dataset, scale: float) -> Templates:
    """Of the families that it has picks of; times `scale` if sizes count."""
    atlas = atlas if _NAMES[0] in atlas else _of_means(atlas)
    shapes, *others = (atlas[name].values for name in _NAMES)
    shapes = shapes * (1 if normalization_of(atlas) == SHAPE else scale)
    return {
        family: [Template(*own) for own in zip(*fields, strict=True) if not np.isnan(own[-1])]
        for family, *fields in zip(atlas["pattern"].values.tolist(), shapes, *others, strict=True)
        if family in atlas["family"].values
    }
