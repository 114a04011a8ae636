"""A run's options against those that the history was read with."""

from typing import Any

from daskmds.errors import InputError, refuse_changed
from daskmds.history.manifest import Manifest
from daskmds.read.cells import plain
from daskmds.read.contents import Facts
from daskmds.read.events import state_of
from daskmds.read.switches import is_usual

MERGING = ("every", "max_gap", "cumulative", "missing", "overlap", "how", "duplicates", "name", "slot")  # need no file
_UNSET: Facts = {"cumulative": False, "missing": [], "where": {}, "by": None, "above": None, "how": "mean"}
_UNSET |= {name: [] for name in ("carry", "columns", "ignore", "present", "absent")}


def _spelt(value: Any) -> str:
    return plain(",".join(map(str, value)) if isinstance(value, list) else "" if value is False else value)


def _has_meaning(word: str, settled: Facts) -> bool:
    if settled["above"] is not None:  # any word is a missing reading
        return True
    return not word or state_of(word) >= 0 if "slot" in settled else is_usual(word)


def _reads_alike(name: str, old: Any, new: Any, settled: Facts) -> bool:
    if name == "header":  # 0 is not False
        return repr(old) == repr(new)
    if name in ("present", "absent"):  # a word that had no meaning cannot be in a file that was read
        return set(old) <= set(new) and not any(_has_meaning(word, settled) for word in set(new) - set(old))
    if name == "where":
        return {plain(key): value for key, value in old.items()} == {plain(key): value for key, value in new.items()}
    return old == new or (name not in ("time_format", "units", "separator") and _spelt(old) == _spelt(new))


def newly_given(manifest: Manifest, asked: Facts) -> bool:
    """Whether an option says how files are read where the store had no value. Those of the input are read again."""
    return bool(manifest.held() and asked.keys() - {*MERGING, *_UNSET, "timezone", *manifest.found, *manifest.options})


def adopt(manifest: Manifest, asked: Facts, revise: bool) -> list[str]:
    """Add these options to the manifest's. Return the names of those that would read its files otherwise."""
    settled = _UNSET | {"timezone": manifest.zone()} | manifest.found | manifest.options if manifest.held() else {}
    if "slot" in asked and settled and "slot" not in settled:
        raise InputError("slot is for an event log, but the store holds other records. Name another store.")
    if not revise:
        refuse_changed(settled, {name: asked[name] for name in MERGING if name in asked}, "input read")
    manifest.options = manifest.options | asked
    reading = (name for name in asked if name in settled and name not in MERGING)
    return [name for name in reading if not _reads_alike(name, settled[name], asked[name], settled)]
