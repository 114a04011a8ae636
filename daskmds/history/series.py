"""The series that a history's files make together."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from daskmds.errors import InputError, listing
from daskmds.history import merge
from daskmds.history.held import History
from daskmds.history.intake import Intake
from daskmds.history.manifest import span
from daskmds.read.contents import Content, Facts
from daskmds.read.duplicates import Tidy, tidy
from daskmds.read.extract import extract, schemas
from daskmds.read.files import File
from daskmds.read.formats import open_tables
from daskmds.read.grid import to_grid
from daskmds.read.labels import cannot_be_added
from daskmds.read.readings import Readings, added, blank_out, joined, stamps_of
from daskmds.read.totals import refuse_running_total
from daskmds.read.units import factor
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
        rows = rows if counts is None else rows.take(counts)
        is_newest_first = rows.times is not None and rows.rows and rows.times[0] > rows.times[-1]
        pieces.append(rows.take(slice(None, None, -1)) if is_newest_first else rows)
    times = None if pieces[0].times is None else joined([rows.times for rows in pieces])
    return Readings(times, joined([rows.values for rows in pieces]))


def _advice(history: History, time: int) -> str:
    entries = history.manifest.held()
    names = [entry.name for entry in entries if (ends := span(entry.parts)) and ends[0] <= time <= ends[1]]
    apart = "read one file at a time" if names[1:] else "choose one's rows with where"
    apart += ", or drop a stored one with `daskmds forget`" if history.rows_before and names[1:] else ""
    return (
        f"They are in {listing(names, 3)}. If they are of several meters, {apart}. "
        "Otherwise read them with duplicates='first', 'last' or 'mean'."
    )


def _tidied(history: History, times: Any, values: Any) -> Tidy:
    is_wall, choice = history.manifest.zone() == NO_ZONE, history.manifest.options.get("duplicates")
    return tidy(times, values, is_wall, choice, partial(_advice, history))


def _added_choices(history: History, times: Any, values: Any, choices: Any) -> tuple[Tidy, int]:
    """The rows of each of `where`'s values, added up where they share a stamp; and how many rows those were."""
    if cannot_be_added(times, values[0], choices.astype(np.int64)):
        raise InputError(
            "The values of where are several series on different stamps, so their rows cannot be added. "
            "Read each by itself with the same every, and add those."
        )
    each = [_tidied(history, times[own], values[:, own]) for own in (choices == one for one in np.unique(choices))]
    stamps = stamps_of(np.concatenate([rows.times for rows in each]))
    terms, columns = np.full((len(each), len(stamps)), np.nan), np.empty((len(values), len(stamps)))
    for term, rows in zip(terms, map(Tidy.averaged, each), strict=True):
        places = np.searchsorted(stamps, rows.times)
        term[places], columns[:, places] = rows.values[0], rows.values
    columns[0] = added(terms)
    return Tidy(stamps, columns), sum(len(rows.times) for rows in each)


def _rows(history: History) -> tuple[Tidy, Facts]:
    """All the readings as one series, and counts of what that took."""
    readings, entries, asked = _readings(history), history.manifest.held(), history.manifest.options
    times: Any = readings.times
    terms, values = 1 + entries[0].about.get("added columns", 0), readings.values
    read = sum(entry.rows for entry in entries)
    values, choices = (values[:-1], values[-1]) if entries[0].about.get("choices") else (values, None)
    blank_out(values, asked.get("missing", []), terms)
    values = np.vstack([added(values[:terms]), values[terms:]]) if terms > 1 else values
    if not np.isfinite(values[0]).any() and entries[0].origin == "file":
        name = entries[0].about["names"][0]
        raise InputError(f"Column {name!r} of {entries[0].name} has no numeric readings: all are missing or text.")
    if times is None:
        if needless := {"every", "how", "max_gap", "timezone", "duplicates"} & asked.keys():
            raise InputError(f"{min(needless)} needs a clock, but no time column was found. Name it as time.")
        rows, distinct = Tidy(times, values), values.shape[1]
    elif choices is None:
        rows = _tidied(history, times, values)
        distinct = len(rows.times)
    else:
        rows, distinct = _added_choices(history, times, values, choices)
    shared = 0 if rows.is_last is None else int(np.count_nonzero(~rows.is_last))
    counts = {"rows_read": read, "rows_repeated": read - distinct - rows.merged, "rows_averaged": shared}
    extra = {"rows_added": distinct - rows.values.shape[1], "rows_duplicated": rows.merged}
    extra["rows_passed_over"] = sum(entry.about.get("rows passed over", 0) for entry in entries)
    return rows, counts | {name: count for name, count in extra.items() if count}


def gridded(history: History, check_total: bool) -> xr.DataArray:
    """From the files held and the options alone. The step and `max_gap` that it chose are noted as found."""
    manifest, entries, (rows, counts) = history.manifest, history.manifest.held(), _rows(history)
    asked, (name, *carried) = manifest.options, entries[0].about["names"]
    units = [next(filter(None, each), None) for each in zip(*(entry.about["units"] for entry in entries), strict=True)]
    if units[0] and (scale := factor(units[0], asked.get("units") or units[0]) or 1) != 1:  # of an array
        rows.values[0] *= scale
    if check_total:
        refuse_running_total(rows.values[0], name, asked.get("cumulative"))
    about: Facts = {
        "names": [asked.get("name") or name, *carried],
        "units": [asked.get("units") or units[0], *units[1:]],
    }
    about |= {"zone": manifest.zone(), "words": {k: v for e in entries for k, v in e.about.get("words", {}).items()}}
    about["offsets"] = any(entry.about.get("offsets") for entry in entries)
    array = to_grid(rows, about, asked, bool(history.rows_before))
    array.attrs |= counts
    if "step" in array.attrs:
        manifest.found |= {"every": array.attrs["step"], "max_gap": array.attrs["max_gap"]}
    return array


def extracted(intake: Intake, files: list[File], order: list[str]) -> list[Content]:
    manifest, wanted, broken = intake.manifest, intake.to_read(files, order), intake.broken
    is_first = "column" not in manifest.found
    read = schemas(open_tables(wanted, manifest.options, broken), manifest.options, manifest.found, broken)
    return extract(read, manifest.options, manifest.found, intake.ends(), broken, is_first)


def from_files(store: Objects | None, files: list[File], asked: Facts, **flags: bool) -> tuple[Series, list[Content]]:
    """Also return what was read."""
    intake = Intake(History(store, "series"), asked, **flags)
    contents = extracted(intake, files, [file.name for file in files])
    intake.take(contents)
    return Series(intake.history, gridded(intake.history, bool(contents))), contents
