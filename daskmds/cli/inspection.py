"""`daskmds inspect`: how input is read, what it holds, and the command to go on with."""

import re
import shlex
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds import durations
from daskmds.cli.exits import BAD_INPUT
from daskmds.cli.summaries import Summary, of_reading
from daskmds.errors import InputError, counted, listing, redacted
from daskmds.history.read_records import RecordFiles
from daskmds.history.records import as_records
from daskmds.history.series import from_files
from daskmds.profile.options import LEAST_WINDOW
from daskmds.profile.periods import periods
from daskmds.read import columns, forms, log_columns
from daskmds.read.batches import Roles
from daskmds.read.cells import TIMES, plain
from daskmds.read.contents import Broken, Facts
from daskmds.read.files import File, expand
from daskmds.read.formats import open_tables
from daskmds.read.grid import step_of
from daskmds.read.layout import ASCII
from daskmds.read.options import checked
from daskmds.read.records import reader_of
from daskmds.read.schema import SeveralColumns, first_schema
from daskmds.read.tables import Table
from daskmds.read.thresholds import NO_READING
from daskmds.read.time_formats import SPREADSHEET, UNITS, WRITTEN, Clock
from daskmds.read.zones import NO_ZONE, to_wall

_OF_RECORDS = {"record", "item", "columns", "ignore", "present", "absent", "slot", "end", "state", "above"}
_OF_SERIES = {"column", "every", "how", "max_gap", "cumulative", "duplicates", "total_row", "missing"}
_OF_SERIES |= {"carry", "name", "units"}
_SHOWN, _COLUMNS = 5, 30
_SLOT = "10min"  # that is suggested
_RANK = re.compile(r"priority|prio|severity|level|class|duration")  # numbers in a log that are no readings


class _Report:
    """Facts, each with a line for people."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.facts: Facts = {}

    def add(self, title: str, text: str, **facts: Any) -> None:
        self.lines.append(f"{title + ':' if title else '':<14}{text}")
        self.facts |= facts


def _layout(report: _Report, table: Table) -> None:
    report.add("Format", table.file.kind.replace("sheet", "workbook") if table.sheets or not table.layout else "text")
    if table.sheets:
        report.add("Sheet", listing(table.sheets), sheet=list(table.sheets))
    if layout := table.layout:
        encoding = "utf-8" if layout.encoding == ASCII else layout.encoding
        report.add("Encoding", encoding, encoding=encoding)
        report.add("Separator", f"{layout.separator!r}, with the quote {layout.quote!r}", separator=layout.separator)
        report.facts["quote"] = layout.quote
    if layout := table.first_layout:
        header = "none" if layout.header is None else f"row {layout.header}, counting from 0"
        report.add("Header", header, header=layout.header)


def _columns(report: _Report, table: Table, uses: dict[int, str]) -> None:
    found = [
        {"name": name, "holds": table.look(k), "first": str(table.sample(k)[0].as_py()), "use": uses.get(k)}
        for k, name in enumerate(table.names[:_COLUMNS])
    ]
    shown = f", of which the first {_COLUMNS}" if len(found) < len(table.names) else ""
    report.add("Columns", f"{len(table.names):,}{shown}", columns=found)
    width = max(len(repr(own["name"])) for own in found)
    for k, own in enumerate(found):
        first = repr(str(own["first"])[:30])
        report.lines.append(
            f"  {k:>2}  {own['name']!r:<{width}}  {own['holds']:<7}  {first:<32}  {own['use'] or ''}".rstrip()
        )


def _clock(report: _Report, table: Table, clock: Clock | None, order: str | None, zone: str) -> None:
    if clock is None:
        return report.add("Time", "none, so rows go by their order", time=[])
    spellings = {WRITTEN: f"dates, {order}" if order else "dates", SPREADSHEET: "a spreadsheet's days"}
    spelt = spellings.get(clock.format, clock.format)
    if clock.format in UNITS:
        spelt = f"Unix time in {clock.format}" if clock.is_unix else f"{clock.format} since a start"
    if clock.is_numbered:
        spelt += f"; number {clock.first} is the first of the day"
    names = [table.names[k] for k in clock.columns]
    text = f"{listing(names)}: {spelt}; " + ("no time zone" if zone == NO_ZONE else f"time zone {zone}")
    report.add("Time", text, time=names, time_format=order or clock.format, timezone=zone)


def _gaps(report: _Report, series: xr.DataArray, labels: Any) -> None:
    edges = np.flatnonzero(np.diff(np.isnan(series.values), prepend=False, append=False)).reshape(-1, 2)
    lengths, step = edges[:, 1] - edges[:, 0], step_of(series)
    text = "none"
    if len(lengths):
        longest = f"{lengths.max():,} samples" if step is None else durations.about(lengths.max() * step / 1e9)
        text = f"{len(lengths):,}; the longest, of {longest}, from {labels([edges[lengths.argmax(), 0]])[0]}"
    report.add("Gaps", text, gaps=len(lengths))


def _window(series: xr.DataArray) -> list[str]:
    """The series' strongest period, or a short window; and what it takes to go on despite the gaps."""
    step, known = step_of(series), np.isfinite(series.values)
    found = periods(series.values, durations.DAY / step if step else np.inf)
    stretches = np.diff(np.flatnonzero(np.diff(known, prepend=False, append=False)))[::2]
    m = max(LEAST_WINDOW, min(round(found[0]) if found else 60, series.size // 4, int(stretches.max(initial=0)) // 2))
    is_voided = (stretches - m + 1).clip(0).sum() < (known.sum() - m + 1) / 2
    window = durations.spell(m * step) if step and step % 10**6 == 0 else str(m)
    return ["--window", window, "--allow-gaps"] if is_voided else ["--window", window]


def _is_no_reading(table: Table, column: int) -> bool:
    """Whether a column looks like an id or a count."""
    cells = [str(cell).strip() for cell in table.sample(column).to_pylist()]
    return len(set(cells)) == 1 or (all(map(str.isdecimal, cells)) and sorted(cells, key=int) == cells)


def _series(report: _Report, files: list[File], table: Table, given: Facts, flags: Facts) -> list[str]:
    asked = checked(given)
    try:
        schema = first_schema(table, asked, None)
    except SeveralColumns as error:
        others = sorted(error.candidates, key=lambda k: _is_no_reading(table, k))
        report.add("Note", f"there are other numeric columns: {listing(table.names[k] for k in others[1:])}")
        given["column"] = [table.names[others[0]] if table.names.count(table.names[others[0]]) == 1 else others[0]]
        return _series(report, files, table, given, flags)
    uses = dict.fromkeys(schema.carried, "carried") | dict.fromkeys(schema.where, "where")
    uses |= dict.fromkeys(schema.clock.columns if schema.clock else (), "time")
    uses |= dict.fromkeys(schema.values, "added up" if schema.values[1:] else "readings")
    uses |= {
        k: f"readings from {durations.stamp(start)[11:16]}"
        for k, start in zip(schema.values, schema.starts, strict=False)
    }
    _columns(report, table, uses)
    history, series, _ = from_files(None, files, asked, revise=False, **flags)[0]
    found, zone, dim = history.manifest.found, history.manifest.zone(), series.dims[0]
    order = (asked | found).get("time_format") if schema.clock and schema.clock.format == WRITTEN else None
    _clock(report, table, schema.clock, order, zone)
    decimal, unit = schema.decimal or found["decimal marks"].get(table.separator) or ".", series.attrs.get("units")
    report.add("Numbers", f"decimal mark {decimal!r}", decimal=decimal)
    report.add("Series", f"{series.name!r}, in {unit or 'no stated unit'}", name=series.name, units=unit)

    def labels(places: Any) -> list[str]:
        own = series[dim].values[places]
        return list(map(str, own if dim == "sample" else to_wall(own, zone)))

    firsts = dict(zip(labels(slice(_SHOWN)), series.values[:_SHOWN].tolist(), strict=False))
    for k, (label, value) in enumerate(firsts.items()):
        report.add("" if k else "First values", f"{label}  {value:.10g}")
    report.facts |= series.attrs | {"first_values": {k: None if np.isnan(v) else v for k, v in firsts.items()}}
    if dim == "time":
        report.add("Step", series.attrs["step"])
        report.add("Span", " to ".join(labels([0, -1])))
    report.add("Range", f"{series.min().item():.10g} to {series.max().item():.10g}")
    _gaps(report, series, labels)
    report.lines += [*of_reading(series.attrs, series.size), *history.manifest.set_aside.values()]
    return ["map", *_window(series)]


def _records(report: _Report, files: list[File], given: Facts, flags: Facts) -> list[str]:
    asked = checked(given, of_records=True)
    source = RecordFiles(files, asked, {}, flags["skip_broken"])
    records = as_records(None, source, Roles(), None, False, revise=False, allow_jumps=flags["allow_jumps"])
    history, form = records.history, records.kind["the form"]
    first = [file for file in files if file.name == history.manifest.held()[0].name]
    reader, jobs = reader_of(first, asked, dict(history.manifest.found), Broken(False)) or (None, [])
    assert reader
    table, uses, _ = jobs[0]
    if form != "baskets":
        roles = dict.fromkeys(uses.items, "item") | dict.fromkeys(uses.record, "record") | {uses.item: "item"}
        roles |= {k: f"item, on above {own:.15g}" for k, own in (uses.readings.above if uses.readings else {}).items()}
        roles |= dict.fromkeys(uses.log.columns, "end" if uses.log.end else "state") if uses.log else {}
        _columns(report, table, roles | dict.fromkeys(uses.clock.columns if uses.clock else (), "time"))
        _clock(report, table, uses.clock, reader.date_order, reader.source.zone)
    batches = [chunk.load() for chunk in records.chunks(by_time=False)]
    count, items = sum(batch.rows for batch in batches), list(dict.fromkeys(k for own in batches for k in own.items))
    if uses.log:
        text = f"{counted(history.rows, 'line')}, as {uses.log.lines}, in slots of {asked['slot']}"
        report.add("Log", text, lines=history.rows, slot=asked["slot"], **uses.log.noted(table))
    report.add("Records", f"{count:,} in {form} form, with {counted(len(items), 'item')}", form=form, records=count)
    if left_out := history.counts["rows incomplete"]:
        report.add("Left out", f"{counted(left_out, 'row')} without a reading. {NO_READING}", rows_incomplete=left_out)
    for row in range(min(_SHOWN, batches[0].rows)):
        one = batches[0].cut(row, row + 1)
        time = "" if one.times is None else f"{to_wall(one.times, reader.source.zone)[0]}  "
        report.add(
            "" if row else "First values", time + (listing(compress(one.items, one.matrix.counts())) or "no item")
        )
    frame, frames = str(max(count // 20, 1)), min(count, 20)
    if uses.clock:
        times = np.concatenate([batch.times for batch in batches])
        wall = to_wall(np.array([times.min(), times.max()]), reader.source.zone)
        report.add("Span", f"{wall[0]} to {wall[1]}", first_time=str(wall[0]), last_time=str(wall[1]))
        days = len(pd.unique(times // durations.DAY))
        frame, frames = ("1D", days) if days >= 8 and count >= 30 * days else (frame, frames)
    return ["monitor", "--frame", frame, "--reference", str(min(28, max(frames // 3, 1)))]


def _as_log(table: Table, given: Facts) -> Facts:
    """The options still lacking, if this is an event log: it has codes and no readings, or is a map's picks."""
    is_log = bool(given.keys() & {"slot", "end", "state"}) or given.get("form") == "events"
    code = log_columns.code_column(table)
    if not is_log:
        is_other = given.keys() & {*_OF_SERIES, "record", "columns", "above", "form"} or given.get("time") is False
        if is_other or forms.has_record_ids(table) or (code is None and "item" not in given):
            return {}
        others = [k for k in range(min(table.width, 50)) if k != code]
        has_time = "time" in given or any(table.look(k) in TIMES or columns.is_unix_time(table, k) for k in others)
        numeric = [k for k in others if table.look(k) == "number" and not _RANK.search(plain(table.names[k]))]
        switches = [k for k in others if columns.is_switch(table, k)]
        has_readings = any(k not in switches and not columns.is_counter(table, k) for k in numeric)
        is_wide = code is not None and columns.is_switch(table, code)
        is_picks = code is not None and plain(table.names[code]) == "family" and log_columns.named_ends(table, [code])
        is_log = has_time and ("item" in given or bool(is_picks) or not (has_readings or is_wide))
    lacking = {"slot": _SLOT} | ({} if code is None else {"item": table.names[code]})
    return {name: value for name, value in lacking.items() if is_log and name not in given}


def _holds_records(table: Table, given: Facts) -> bool:
    """By the options, or else if it is a long table, has several switches, or has no numbers."""
    if given.keys() & {*_OF_RECORDS, *_OF_SERIES, "decimal", "form"}:
        return bool(given.keys() & _OF_RECORDS) or given.get("form", "days") != "days"
    if forms.is_long(table):
        return True
    looks = [table.look(k) for k in range(min(table.width, 50))]
    switches = sum(columns.is_switch(table, k) for k in range(len(looks)))
    return (switches > 1 and 2 * switches >= len(looks)) or not {"number", "switch"} & set(looks)


def _spelt(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _words(given: Facts) -> list[str]:
    """Options as they are written on the command line."""
    words = []
    for name, value in given.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, dict):
            pairs = ((key, one) for key, own in value.items() for one in (own if isinstance(own, list) else [own]))
            words += [word for key, one in pairs for word in (f"--{flag}", f"{key}={_spelt(one)}")]
        else:
            values = value if isinstance(value, list | tuple) else [value]
            words += [word for one in values for word in (f"--{flag}", _spelt(one))]
    return words


def inspect(input: Sequence[str], skip_broken: bool = False, allow_jumps: bool = False, **given: Any) -> Summary:
    """What cannot be settled ends the report, with the refusal that a run would give."""
    report, files, flags = _Report(), expand(list(input)), {"skip_broken": skip_broken, "allow_jumps": allow_jumps}
    try:
        asked, broken = checked(given, of_records=given.get("form") != "days"), Broken(skip_broken, len(files) > 1)
        table = next((own for file in files for own in open_tables([file], asked, broken)), None)
        if table is None:
            raise InputError(next(iter(broken.values()), f"There are no rows below a header in {listing(files)}."))
        others = f", the first of {len(files):,}" if files[1:] else ""
        report.add("File", table.file.name + others, file=table.file.name, files=len(files))
        _layout(report, table)
        try:
            if lacking := _as_log(table, given):
                report.add("Note", f"taken as an event log, with {shlex.join(_words(lacking))}")
                given |= lacking
            if not _holds_records(table, given):
                command, *more = _series(report, files, table, given, flags)
            elif given.keys() & _OF_SERIES and given.keys() & _OF_RECORDS:
                raise InputError(f"{min(given.keys() & _OF_SERIES)} is for series, and does not go with records.")
            else:
                command, *more = _records(report, files, given, flags)
        except InputError:
            if "columns" not in report.facts:
                _columns(report, table, {})
            raise
    except InputError as error:
        return Summary(report.lines, report.facts | {"error": redacted(error)}, BAD_INPUT)
    words = _words(given | {name: True for name, value in flags.items() if value})
    line = shlex.join(["daskmds", command, *map(redacted, input), *words, *more, "--store", f"{command}.zarr"])
    return Summary([*report.lines, "", "To go on:", f"  {line}"], report.facts | {"command": line})
