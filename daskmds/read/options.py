"""The readers' options, checked."""

import codecs
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from daskmds import durations
from daskmds.errors import InputError, listing, whole_number
from daskmds.read.cells import plain
from daskmds.read.dates import ORDERS
from daskmds.read.time_formats import SPREADSHEET, UNITS
from daskmds.read.zones import zone_named

_FORMATS = (*ORDERS, *UNITS, SPREADSHEET)
_FORMS = ("wide", "long", "baskets", "events")
_CHOICES = {"overlap": ("repeat", "add"), "how": ("mean", "sum"), "duplicates": ("mean", "first", "last")}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | range | np.ndarray | pd.Index) else [value]


def _spelling(value: Any) -> str:
    """As a cell with this value is spelt."""
    whole = isinstance(value, float) and value.is_integer()
    return "" if pd.isna(value) else plain(int(value) if whole else value).replace(",", ".")


def _one_or_more(name: str, value: Any) -> Any:
    """A list only if there are several."""
    values = list({repr(one): one for one in _listed(value)}.values())
    if not values:
        raise InputError(f"{name} is an empty list. Give it a value, or leave it out.")
    return values if values[1:] else values[0]


def _of_text(asked: dict[str, Any]) -> None:
    """The options that say how a file is laid out."""
    if "encoding" in asked:
        try:
            b"a".decode(str(asked["encoding"]), "ignore")
        except (LookupError, ValueError):
            raise InputError(f"encoding={asked['encoding']!r} is not known. Give one such as 'cp1250'.") from None
        asked["encoding"] = codecs.lookup(asked["encoding"]).name.removesuffix("-sig")
    if "separator" in asked:
        asked["separator"] = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(asked["separator"]), asked["separator"])
    for name, pattern in ("separator", r"[\t -~]"), ("quote", r"[!-~]?"):
        if name in asked and not (isinstance(asked[name], str) and re.fullmatch(pattern, asked[name])):
            raise InputError(f"{name} must be one ASCII character, not {asked[name]!r}.")
    if asked.get("header", False) is not False:
        asked["header"] = whole_number("header", asked["header"], 0, 10**4)
    if "time_format" in asked and "%" not in str(asked["time_format"]):
        is_pandas = asked["time_format"] in ("ISO8601", "mixed")
        asked["time_format"] = asked["time_format"] if is_pandas else plain(asked["time_format"])
        if not is_pandas and asked["time_format"] not in _FORMATS:
            raise InputError(
                f"time_format must be a strptime format or one of {listing(_FORMATS)}, not {asked['time_format']!r}."
            )


def _threshold(value: Any) -> float:
    try:
        number = np.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        number = np.nan
    if not np.isfinite(number):
        raise InputError(f"above takes a number, or columns and their numbers as in {{'Kettle': 500}}, not {value!r}.")
    return number


def _of_items(asked: dict[str, Any]) -> None:
    """The options that make items of events and of readings."""
    above = asked.get("above")
    if isinstance(above, Mapping | pd.Series) and len(above):
        asked["above"] = dict(sorted((str(name).strip(), _threshold(value)) for name, value in above.items()))
    elif above is not None:
        asked["above"] = _threshold(above)
    for name in (name for name in ("end", "state") if asked.get(name) is True):
        raise InputError(f"{name} takes a column, or False for none.")
    if "slot" in asked:
        asked["slot"] = durations.spell(durations.nanoseconds("slot", asked["slot"]))


def checked(options: dict[str, Any], of_records: bool = False) -> dict[str, Any]:
    """The options that were given, each in the one form in which a store keeps it."""
    asked = {name: value for name, value in options.items() if value is not None}
    _of_text(asked)
    _of_items(asked)
    for name in {"column", "record", "end", "state"} & asked.keys():
        asked[name] = _one_or_more(name, asked[name])
    for name in {"name", "units"} & asked.keys():
        asked[name] = str(asked[name]).strip()
    for name in {"every", "max_gap"} & asked.keys():
        asked[name] = durations.spell(durations.nanoseconds(name, asked[name], zero=name == "max_gap"))
    if "timezone" in asked:
        asked["timezone"] = str(zone_named(str(asked["timezone"])))
    if "where" in asked:
        if not isinstance(asked["where"], Mapping):
            raise InputError(
                f"where takes columns and their values, as in {{'meter': 'fridge'}}, not {asked['where']!r}."
            )
        asked["where"] = {
            str(name).strip(): _one_or_more(
                f"where's {name!r}", sorted(str(value).strip() for value in _listed(values))
            )
            for name, values in asked["where"].items()
        }
    if "missing" in asked:
        try:
            asked["missing"] = sorted(float(code) for code in _listed(asked["missing"]))
        except (TypeError, ValueError):
            raise InputError(
                f"missing takes numbers, not {asked['missing']!r}. Words count as missing anyway."
            ) from None
    for name in {"carry", "columns", "ignore", "sheet"} & asked.keys():
        asked[name] = _listed(asked[name])
    for name in {"present", "absent"} & asked.keys():
        asked[name] = sorted(_spelling(value) for value in _listed(asked[name]))
    if both := set(asked.get("present", ())) & set(asked.get("absent", ())):
        raise InputError(f"{both.pop()!r} is given as both present and absent. Choose one.")
    for name in {"cumulative", "total_row"} & asked.keys():
        if asked[name] not in (True, False):
            raise InputError(f"{name} must be True or False, not {asked[name]!r}.")
        asked[name] = bool(asked[name])
    if asked.get("decimal", ".") not in (".", ","):
        raise InputError(f"decimal must be '.' or ',', not {asked['decimal']!r}.")
    for name, choices in (_CHOICES | {"form": _FORMS if of_records else ("days",)}).items():
        if asked.get(name, choices[0]) not in choices:
            raise InputError(f"{name} must be one of {listing(choices)}, not {asked[name]!r}.")
    # As a store would give them back.
    return json.loads(
        json.dumps(asked, default=lambda value: value.item() if isinstance(value, np.generic) else str(value))
    )
