"""The readers' options, checked."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from daskmds import durations
from daskmds.errors import InputError, listing
from daskmds.read.cells import plain
from daskmds.read.zones import zone_named


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | range | np.ndarray | pd.Index) else [value]


def _spelling(value: Any) -> str:
    """As a cell with this value is spelt."""
    whole = isinstance(value, float) and value.is_integer()
    return "" if pd.isna(value) else plain(int(value) if whole else value).replace(",", ".")


def checked(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, each in the one form in which a store keeps it."""
    asked = {name: value for name, value in options.items() if value is not None}
    for name in {"every", "max_gap"} & asked.keys():
        asked[name] = durations.spell(durations.nanoseconds(name, asked[name], zero=name == "max_gap"))
    if "timezone" in asked:
        asked["timezone"] = str(zone_named(str(asked["timezone"])))
    if "where" in asked:
        if not isinstance(asked["where"], Mapping):
            raise InputError(
                f"where takes columns and their values, as in {{'meter': 'fridge'}}, not {asked['where']!r}."
            )
        asked["where"] = {plain(name): str(value) for name, value in asked["where"].items()}
    if "missing" in asked:
        try:
            asked["missing"] = sorted(float(code) for code in _listed(asked["missing"]))
        except (TypeError, ValueError):
            raise InputError(
                f"missing takes numbers, not {asked['missing']!r}. Words count as missing anyway."
            ) from None
    for name in {"carry", "columns", "ignore"} & asked.keys():
        asked[name] = _listed(asked[name])
    for name in {"present", "absent"} & asked.keys():
        asked[name] = sorted(_spelling(value) for value in _listed(asked[name]))
    if both := set(asked.get("present", ())) & set(asked.get("absent", ())):
        raise InputError(f"{both.pop()!r} is given as both present and absent. Choose one.")
    if "cumulative" in asked:
        if asked["cumulative"] not in (True, False):
            raise InputError(f"cumulative must be True or False, not {asked['cumulative']!r}.")
        asked["cumulative"] = bool(asked["cumulative"])
    if asked.get("decimal", ".") not in (".", ","):
        raise InputError(f"decimal must be '.' or ',', not {asked['decimal']!r}.")
    for name, choices in ("form", ("wide", "long", "baskets")), ("overlap", ("repeat", "add")):
        if asked.get(name, choices[0]) not in choices:
            raise InputError(f"{name} must be one of {listing(choices)}, not {asked[name]!r}.")
    # As a store would give them back.
    return json.loads(
        json.dumps(asked, default=lambda value: value.item() if isinstance(value, np.generic) else str(value))
    )
