"""Results as CSV in which text stays text."""

from typing import Any

import pandas as pd
import xarray as xr

from daskmds.errors import InputError
from daskmds.variables import meanings
from daskmds.view import captions
from daskmds.view.colours import clock


def _inert(cell: Any) -> Any:
    """Spreadsheets run a cell that begins as a formula does."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell


def _picks(atlas: xr.Dataset) -> pd.DataFrame:
    columns: dict[str, Any] = {"start": atlas["start"].values}
    if atlas["time"].dtype.kind == "M":
        times, title = clock(atlas, atlas["time"].values)
        columns[title] = times
    columns |= {"family": atlas["family"].values, "role": meanings(atlas["role"])}
    columns |= {name: atlas[name].values for name in ("bits_saved", "family_distance", "mean", "deviation")}
    columns |= {f"axis_{k + 1}": values for k, values in enumerate(atlas["position"].values.T)}
    columns |= {
        name: atlas[name].values for name in ("discord_rank", "discord_distance", "discord_neighbor") if name in atlas
    }
    if "discord_rank" in atlas:
        columns["discord_neighbor_time"] = clock(atlas, atlas["discord_neighbor_time"].values)[0]
    carried = {str(name): coord.values for name, coord in atlas.coords.items() if coord.dims == ("subsequence",)}
    return pd.DataFrame(columns | carried)


def _findings(result: xr.Dataset) -> pd.DataFrame:
    table, names = captions.findings(result), [*result["item"].values, ""]
    named = {column: [names[k] for k in table[column]] for column in ("item", "partner")}
    frames = captions.frame_names(result)
    return table.assign(frame=[frames[k] for k in table["frame"]], **named)


def as_csv(result: xr.Dataset) -> str:
    """A map's picks, or a stream's findings."""
    if "shape" not in result and "moved" not in result:
        raise InputError("Only a map or a stream can be saved as CSV. Open a profile with xarray.")
    table = _picks(result) if "shape" in result else _findings(result)
    texts = {name: column.map(_inert) for name, column in table.items() if column.dtype.kind not in "ifM"}
    return table.assign(**texts).to_csv(index=False, float_format="%.9g", lineterminator="\n")
