"""The series that a history's files make together."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from daskmds.errors import InputError, listing
from daskmds.history import merge
from daskmds.history.held import History
from daskmds.history.intake import Intake, in_order
from daskmds.history.manifest import span
from daskmds.read.contents import Content, Facts
from daskmds.read.extract import extract
from daskmds.read.files import File
from daskmds.read.grid import refuse_running_total, to_grid
from daskmds.read.readings import Readings, blank_out, joined, tidy
from daskmds.read.tables import open_tables
from daskmds.read.zones import NO_ZONE
from daskmds.store.objects import Objects


class Series(NamedTuple):
    """A history with a run's input taken in, not yet committed; and all of it on a grid."""

    history: History
    array: xr.DataArray
    has_holes: bool = True  # whether missing samples may come of how it was read, and not only of NaN that was given


def _readings(history: History) -> Readings:
    pieces: list[Any] = []
    for part, counts in merge.counted(history, history.manifest.held()):
        rows = history.parts.load(part.name)
        pieces.append(rows if counts is None else rows.take(counts))
    times = None if pieces[0].times is None else joined([rows.times for rows in pieces])
    return Readings(times, joined([rows.values for rows in pieces]))


def gridded(history: History, check_total: bool) -> xr.DataArray:
    """From the files held and the options alone. The step and `max_gap` that it chose are noted as found."""
    manifest, entries, readings = history.manifest, history.manifest.held(), _readings(history)
    asked, name = manifest.options, entries[0].about["names"][0]
    units = [next(filter(None, each), None) for each in zip(*(entry.about["units"] for entry in entries), strict=True)]
    blank_out(readings.values, asked.get("missing", []))
    if not np.isfinite(readings.values[0]).any() and entries[0].origin == "file":
        raise InputError(f"Column {name!r} of {entries[0].name} has no numeric readings: all are missing or text.")

    def advice(time: int) -> str:
        names = [entry.name for entry in entries if (ends := span(entry.parts)) and ends[0] <= time <= ends[1]]
        mend = ", or drop a stored file with `daskmds forget`" if history.store and names[1:] else ""
        return f"They are in {listing(names, 3)}. Read one meter at a time, choose its rows with where{mend}."

    averaged, rows = 0, sum(entry.rows for entry in entries)
    if readings.times is not None:
        readings = tidy(readings.times, readings.values, manifest.zone() == NO_ZONE, advice)
        times: Any = readings.times
        averaged = int(np.count_nonzero(times[1:] == times[:-1]))
    elif needless := {"every", "max_gap", "timezone"} & asked.keys():
        raise InputError(f"{needless.pop()} needs a clock, but no time column was found. Name it as time.")
    if check_total:
        refuse_running_total(readings.values[0], name, asked.get("cumulative"))
    array = to_grid(readings, {"names": entries[0].about["names"], "units": units, "zone": manifest.zone()}, asked)
    array.attrs |= {"rows_read": rows, "rows_repeated": rows - readings.rows, "rows_averaged": averaged}
    if "step" in array.attrs:
        manifest.found |= {"every": array.attrs["step"], "max_gap": array.attrs["max_gap"]}
    return array


def extracted(intake: Intake, files: list[File], order: list[str]) -> list[Content]:
    manifest, wanted = intake.manifest, intake.to_read(files, order)
    names, reading = in_order(manifest.files, order), {file.name for file in wanted}
    stored = {name: span(entry.parts) for name, entry in manifest.files.items() if name not in reading}
    ends = {name: found[1] for name, last in zip(names[1:], names, strict=False) if (found := stored.get(last))}
    tables = open_tables(wanted, intake.broken, manifest.options.get("decimal"))
    return extract(tables, manifest.options, manifest.found, ends, intake.broken)


def from_files(store: Objects | None, files: list[File], asked: Facts, **flags: bool) -> tuple[Series, list[Content]]:
    """Also return what was read."""
    intake = Intake(History(store, "series"), asked, **flags)
    contents = extracted(intake, files, [file.name for file in files])
    intake.take(contents)
    return Series(intake.history, gridded(intake.history, bool(contents))), contents
