"""How a series' files reach the store of its analysis: ``attrs["source"]`` names them, and they are read again.

A series whose values no longer fit the checksum there is taken as any array is.
"""

import json
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from daskmds.errors import InputError, listing
from daskmds.history.held import History
from daskmds.history.intake import Intake
from daskmds.history.overlaps import Keys
from daskmds.history.series import Series, extracted, gridded
from daskmds.read.arrays import array_content
from daskmds.read.contents import Content, Facts
from daskmds.read.files import expand
from daskmds.store.objects import Objects
from daskmds.variables import hashable


def _mark(pieces: list[Any], rows: int) -> int:
    """A checksum of a file's first rows, of which the last may be half written."""
    crc, left = 0, rows - 1
    for piece in pieces:
        for column in (column for column in piece.content() if column is not None):
            crc = zlib.crc32(np.ascontiguousarray(column[: max(left, 0)]).data, crc)
        left -= piece.rows
    return crc


def _first_rows(content: Content, version: str | None, rows: int, mark: int) -> Content | None:
    """A file as it was when it was read before, unless it has done more than grow."""
    pieces, kept = list(content.pieces), []
    if version is None or (version and version == content.version):
        return content
    if _mark(pieces, rows) != mark:
        return None
    for piece in pieces:
        kept.append(piece if rows >= piece.rows else piece.take(slice(max(rows, 0))))
        rows -= piece.rows
    return content._replace(version=version, pieces=kept)


def _checksum(array: xr.DataArray) -> int:
    crc = 0
    for values in (array.values, *(coord.values for coord in array.coords.values() if coord.ndim)):
        values = hashable(values)
        crc = zlib.crc32(np.ascontiguousarray(values).view(np.uint8).data, crc) if values.dtype.kind in "fiM" else ~crc
    return crc


def described(series: Series, names: list[str] | None, contents: list[Content], asked: Facts, flags: Facts) -> str:
    """`names` are those of all the input, if it has such; `contents` what was read of it."""
    history = series.history
    read: Facts = {name: (None, 0, 0) for name in history.manifest.set_aside.keys() & (names or ())}
    for content in contents if names else ():
        rows = sum(piece.rows for piece in content.pieces)
        read[content.name] = content.version, rows, _mark(list(content.pieces), rows)
    source: Facts = {"files": names, "read": read, "options": asked, "crc32": _checksum(series.array)}
    source["history"] = history.digest if history.rows_before else None
    return json.dumps({"daskmds": source | flags | {"rises": history.manifest.options.get("cumulative")}})


def _from_source(store: Objects, source: Facts, revise: bool, allow_jumps: bool) -> Series | None:
    """Take in the files that a series was read from, if they still give it."""
    history, read = History(store, "series"), source["read"]
    if source["history"] not in (None, history.digest):
        return None
    try:
        files = expand(list(read))
    except InputError:
        files = None
    intake = Intake(history, source["options"], revise, allow_jumps or source["allow_jumps"], source["skip_broken"])
    contents = [None] if files is None else extracted(intake, files, source["files"])
    as_read = [content and _first_rows(content, *read.get(content.name, (None, 0, 0))) for content in contents]
    if all(as_read):
        intake.take(filter(None, as_read))
        return Series(history, gridded(history, check_total=False))
    if intake.manifest.options.get("cumulative"):  # its rises could not be continued by later totals
        raise InputError(f"A file of {listing(read, 3)} was moved or changed after it was read. Read it again.")
    return None


def _unknown_samples(history: History, content: Content) -> Content:
    """Of a series on a grid, the samples that the history's own grid lacks."""
    known = Keys.of(array_content(gridded(history, check_total=False)).pieces)
    if known.times is None:
        is_known = np.array_equal(known.hashes, Keys.of(content.pieces).hashes)
        return content._replace(pieces=[]) if is_known else content
    fresh: list[Any] = [(rows, np.flatnonzero(~np.isin(rows.hashes(), known.hashes))) for rows in content.pieces]
    return content._replace(pieces=[replace(rows.take(own), unended=rows.unended) for rows, own in fresh])


def _of_reader(history: History, content: Content, source: Facts) -> Content:
    """A result of `read_series` that was changed, or whose files are gone. Its last step may still be filling."""
    pieces: list[Any] = list(content.pieces)
    pieces[-1] = replace(pieces[-1], unended=pieces[-1].times is not None)
    kind = content.kind | {"its values": "rises" if source["rises"] else None}
    content = content._replace(pieces=pieces, kind=kind, about=content.about | {"of reader": True})
    return _unknown_samples(history, content) if history.manifest.held() else content


def as_series(store: Objects | None, given: Any, revise: bool, allow_jumps: bool) -> Series:
    """What an analysis was given, after all that its store holds."""
    if isinstance(given, Series):
        return given
    source: Facts = {}
    if isinstance(given, xr.DataArray):
        given = given.compute()
        with suppress(ValueError, TypeError, KeyError):  # other tools have an attribute of this name too
            source = json.loads(given.attrs["source"])["daskmds"]
    if source and source["crc32"] == _checksum(given):
        found = _from_source(store, source, revise, allow_jumps) if store and source["files"] is not None else None
        labels = {"long_name": str(given.name)} | ({"units": given.attrs["units"]} if "units" in given.attrs else {})
        if found or not store:
            array = found.array if found else given.drop_attrs(deep=False).assign_attrs(_own_attrs(given))
            return Series(found.history if found else History(None, "series"), array.assign_attrs(labels))
    content, history = array_content(given), History(store, "series")
    if source:
        content = _of_reader(history, content, source)
    has_own_output = source.get("history") and any(entry.about.get("of reader") for entry in history.manifest.held())
    Intake(history, {}, revise or bool(has_own_output), allow_jumps or bool(source), skip_broken=False).take([content])
    if has_own_output and history.revised:
        raise InputError(
            "This series was read with the store, so it holds values that an earlier run computed, and now changes "
            "them again. To compute on a series, read it without store."
        )
    array = gridded(history, check_total=False)
    has_files = any(entry.origin != "memory" for entry in history.manifest.held())
    return Series(history, array, bool(source) or has_files or array.size != array.attrs["rows_read"])


def _own_attrs(array: xr.DataArray) -> Facts:
    """The reader's, without the user's, which a result need not be able to store."""
    prefixes = "rows_", "samples_", "step", "max_gap", "timezone", "first_time", "last_time", "how"
    return {name: value for name, value in array.attrs.items() if name.startswith(prefixes)}
