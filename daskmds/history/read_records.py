"""`read_records`: the records of files or a table as a lazy DataFrame, in which those that repeat count once."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from daskmds import tasks
from daskmds.durations import Duration
from daskmds.errors import InputError, listing
from daskmds.history import ids, overlaps
from daskmds.history.held import History
from daskmds.history.options import adopt
from daskmds.history.overlaps import Keys, Mask
from daskmds.read import options
from daskmds.read.batches import Batch, Roles
from daskmds.read.contents import Broken, Content, Facts
from daskmds.read.dataframes import Partitions
from daskmds.read.files import File, Paths, expand, natural
from daskmds.read.long import whole_records
from daskmds.read.record_reader import Reader
from daskmds.read.records import reader_of
from daskmds.read.slots import slots_of
from daskmds.read.sources import Source, is_table, source_of
from daskmds.read.tables import Column
from daskmds.read.time_columns import Time
from daskmds.store.objects import Location, existing

_SURVEYS = 64  # tasks that compare the files


class RecordFiles(NamedTuple):
    files: list[File]
    asked: Facts
    found: Facts
    skip_broken: bool = False

    def named(self, roles: Roles) -> "RecordFiles":
        """As if these of time, by, record and item had been given to the reader, whose own names are no news."""
        own = {"time": self.found.get("time"), "record": self.found.get("record"), "item": self.found.get("item")}
        given = {k: name for k, name in roles._asdict().items() if name is not None and not (name == k and own.get(k))}
        return self._replace(asked=self.asked | options.checked(given))


class LogTable(NamedTuple):
    """An event log that was given as a DataFrame."""

    lines: Content
    slot: str


@dataclass(frozen=True)
class _Partition:
    reader: Reader
    job: tuple[Any, ...]
    token: str
    of: RecordFiles | LogTable | None = None  # in the first only, since each is sent to a worker

    def __dask_tokenize__(self) -> str:
        return self.token


def _read(partition: _Partition) -> pd.DataFrame:
    reader = partition.reader
    read: Any = reader.slot_frame if reader.source.form == "events" else reader.frame
    return read(*partition.job) if partition.job else reader.empty_frame()


def _spans(partitions: list[_Partition]) -> list[tuple[str, int, int]]:
    found = ((one.job[0].file.name, times) for one in partitions for times in one.reader.times(*one.job))
    return [(name, int(times.min()), int(times.max())) for name, times in found]


def _repeats(partitions: list[_Partition], *surveys: list[tuple[str, int, int]]) -> dict[int, Mask]:
    """By partition, the rows that another file has too."""
    reader, places, ends, rows = partitions[0].reader, defaultdict(list), defaultdict[str, list[int]](list), {}
    for k, partition in enumerate(partitions):
        places[partition.job[0].file.name].append(k)
    for name, *own in (found for survey in surveys for found in survey):
        ends[name] += own
    names, overlap = list(ends or places), reader.asked.get("overlap")

    def load(file: int) -> Keys:
        batches = {k: reader.batches(*partitions[k].job) for k in places[names[file]]}
        rows[file] = np.cumsum([sum(batch.rows for batch in own) for own in batches.values()])
        return Keys.of(batch for own in batches.values() for batch in own)

    if reader.source.timed:
        found = overlaps.repeats_by_time(list(ends), [(min(own), max(own)) for own in ends.values()], load, overlap)
    else:
        found = overlaps.repeats_by_order(names, [True] * len(names), load, overlap)
    masks = (zip(places[names[file]], np.split(mask, rows[file]), strict=False) for file, mask in found.items())
    return dict(pair for pairs in masks for pair in pairs)


def _without(rows: pd.DataFrame, repeats: dict[int, Mask], partition_info: Any = None) -> pd.DataFrame:
    repeated = repeats.get(partition_info["number"])
    # The file may have grown since it was compared.
    return rows if repeated is None else rows.drop(rows.index[np.flatnonzero(repeated)])


def _lines(partitions: list[_Partition]) -> list[tuple[str, list[Batch]]]:
    return [(one.job[0].file.name, one.reader.batches(*one.job)) for one in partitions]


def _checked_lines(partitions: list[_Partition], *surveys: list[tuple[str, list[Batch]]]) -> list[Batch]:
    """The lines of long tables, unless their ids clash."""
    files, given = defaultdict[str, list[Batch]](list), partitions[0].of
    for name, batches in (pair for survey in surveys for pair in survey):
        files[name] += batches
    if isinstance(given, RecordFiles) and given.asked.get("overlap") != "repeat":
        ids.refuse_shared(files, files, given.found["record"])
    return [batch for own in files.values() for batch in own]


def _no_repeats(partitions: list[_Partition], *surveys: Any) -> dict[int, Mask]:
    """A line that repeats counts once when its record is joined."""
    _checked_lines(partitions, *surveys)
    return {}


def _call(name: str, function: Any, partitions: list[_Partition], *inputs: Any) -> Any:
    name = f"{name}-{partitions[0].token}"
    return dask.delayed(partial(function, partitions), name=f"{name}-call")(*inputs, dask_key_name=name)


def _surveys(function: Any, partitions: list[_Partition]) -> list[Any]:
    each = -(-len(partitions) // _SURVEYS)
    return [
        _call(f"survey{function.__name__}", function, partitions[at : at + each])
        for at in range(0, len(partitions), each)
    ]


def _frame(partitions: list[_Partition]) -> Any:
    import dask.dataframe as dd

    reader = partitions[0].reader
    frame = dd.from_map(_read, partitions, meta=reader.empty_frame(), enforce_metadata=False)
    jobs = [one.job for one in partitions if one.job and reader.source.form != "events"]
    if len({table.file.name for table, _, _ in jobs}) < 2 and not any(uses.tills for _, uses, _ in jobs):
        return frame
    if reader.source.form == "long":
        repeats = _call("repeats", _no_repeats, partitions, *_surveys(_lines, partitions))
    else:
        repeats = _call("repeats", _repeats, partitions, *(_surveys(_spans, partitions) if reader.source.timed else ()))
    return frame.map_partitions(_without, repeats, meta=reader.empty_frame(), enforce_metadata=False)


def _of_jobs(reader: Reader, jobs: list[Any], given: RecordFiles | LogTable) -> Any:
    first, *others = (_Partition(reader, job, tasks.unique()) for job in jobs or [()])
    return _frame([replace(first, of=given), *others])


def _of_log(reader: Reader, lines: list[Any], given: RecordFiles | LogTable) -> Any:
    """Only all of a log's lines tell its columns, so they are read at once. Its slots are filled lazily."""
    lines = [own for own in lines if own.rows]
    chunks = slots_of(lines, reader.asked["slot"], reader.source.zone) if lines else []
    codes = sorted(chunks[0].items if chunks else (), key=natural)
    reader = replace(reader, items={code: "time " if code == "time" else code for code in codes})
    return _of_jobs(reader, [(slots,) for slots in chunks], given)


def _of_table(table: Any, asked: Facts) -> Any:
    partitions = Partitions(table, asked)
    if partitions.reader.source.form != "events":
        return partitions.records()
    lines = partitions.lines()
    return _of_log(partitions.reader, list(lines.pieces), LogTable(lines, asked["slot"]))


def _lazy(given: RecordFiles, held: Mapping[str, Any]) -> Any:
    broken, found = Broken(given.skip_broken, len(given.files) > 1), dict(given.found)
    reader, jobs = reader_of(given.files, given.asked, found, broken) or (None, [])
    lines: list[Any] = []
    if reader and reader.source.form == "events":
        for content in reader.contents(jobs):
            with broken.blaming(content.name):
                lines += list(content.pieces)
        reader = reader if lines else None
    elif reader and given.skip_broken:
        new = [
            job for job in jobs if not (job[0].file.name in held and job[0].file.has(held[job[0].file.name].version))
        ]
        for content in reader.contents(new):
            with broken.blaming(content.name):
                list(content.pieces)
    if reader is None and any(entry.parts for entry in held.values()):  # nothing new for the store
        kind = next(entry.kind for entry in held.values() if entry.parts)
        reader = Reader(given.asked, Source([], kind["the form"], kind["a clock"], kind["by"], kind["the zone"]), {})
    if reader is None:
        names = listing(file.name for file in given.files)
        raise InputError(next(iter(broken.values()), f"There are no records in {names}: no rows below the header."))
    for fault in broken.values():
        warnings.warn(f"Set aside: {fault}", stacklevel=3)
    if reader.source.form == "events":
        return _of_log(reader, lines, given._replace(found=found))
    return _of_jobs(reader, [job for job in jobs if job[0].file.name not in broken], given._replace(found=found))


def _partitions_of(records: Any) -> list[_Partition]:
    for step in records.expr.walk() if dask.is_dask_collection(records) and hasattr(records, "expr") else ():
        if any(operand is _read for operand in step.operands):
            partitions = step.operand("iterables")[0]
            return partitions if dask.base.tokenize(_frame(partitions)) == dask.base.tokenize(records) else []
    return []


def files_of(records: Any) -> RecordFiles | None:
    """The files of a Dask DataFrame whose expression does nothing but read them."""
    given = next((first.of for first in _partitions_of(records)), None)
    return given if isinstance(given, RecordFiles) else None


def log_of(records: Any, roles: Roles) -> LogTable | None:
    """The lines of a Dask DataFrame whose expression does nothing but cut a table's into slots."""
    given = next((first.of for first in _partitions_of(records)), None)
    return given if isinstance(given, LogTable) and roles.by is None else None


def _whole_records(partitions: list[_Partition], *surveys: Any) -> Batch:
    if not (lines := _checked_lines(partitions, *surveys)):
        raise InputError("There are no records: the table has no rows. Give some.")
    return whole_records(*lines)


def batches_of(records: Any, roles: Roles) -> Source:
    """The whole records of any input. Files are read anew if the roles name columns that their reader lacked."""
    partitions = _partitions_of(records)
    if partitions and isinstance(given := partitions[0].of, RecordFiles):
        if given.named(roles) != given or "by" in given.asked:
            records = _lazy(given.named(roles), {})
            partitions = _partitions_of(records)
        source, roles = partitions[0].reader.source, Roles(by=partitions[0].reader.source.by)
        if source.form == "long" and partitions[0].job:  # without the DataFrame, whose check reads the files again
            return source._replace(batches=[_call("whole", _whole_records, partitions, *_surveys(_lines, partitions))])
    if partitions and partitions[0].reader.source.form == "events" and roles.by is None:
        return partitions[0].reader.source._replace(
            batches=[tasks.task(job.batch) for one in partitions for job in one.job]
        )
    source = source_of(records, roles)
    if source.form == "long" and source.batches:
        return source._replace(batches=[dask.delayed(whole_records, pure=False)(*source.batches)])
    return source


def read_records(
    paths: Paths | pd.DataFrame,
    time: Time = None,
    record: Column | Sequence[Column] | None = None,
    item: Column | None = None,
    *,
    slot: Duration | None = None,
    end: Time = None,
    state: Column | None = None,
    above: float | Mapping[str, float] | None = None,
    columns: Sequence[Column] | None = None,
    ignore: Sequence[Column] | None = None,
    present: Sequence[object] | None = None,
    absent: Sequence[object] | None = None,
    form: str | None = None,
    by: Column | None = None,
    where: Mapping[str, object] | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    sheet: Column | Sequence[Column] | None = None,
    header: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
    store: Location | None = None,
    overlap: str | None = None,
    skip_broken: bool = False,
) -> Any:
    """Read binary records lazily: wide or long tables, baskets, event logs, or readings above a threshold.

    Parameters
    ----------
    paths : path, glob, folder or URL, or a list of them; or a pandas or Dask DataFrame
        In any format that `read_series` reads.
    time, where, timezone, time_format, decimal, sheet, header, encoding, separator, quote
        As for `read_series`.
    record, item : str or int, optional
        The columns of a long table, which has one line for each item of a record. `record` may be several, as in
        ``["till", "receipt"]``; ``"file"`` among them stands for the file's name.
    slot : duration, optional
        Read an event log, with a time and a code (`item`) on each line. Each slot is a record, empty ones too.
    end, state : str, int or False, optional
        A log's column of ends, or of states such as ON and OFF. By default one that clearly is such; False for none.
    above : number or mapping, optional
        Readings above this are on: one number for all columns, or ``{"Kettle": 500}`` for only those. A row that
        lacks a reading is left out.
    columns, ignore : list, optional
        The columns of a wide table that are items, or that are not. Names may be globs, and ``"0-19"`` is a range
        of positions.
    present, absent : list, optional
        Further values that count as yes and as no, such as ``["abstain", ""]``. Any other is refused.
    form : {"wide", "long", "baskets", "events"}, optional
        Where the files do not show it.
    by : str or int, optional
        A column to keep as it is, for frames.
    store : path or URL, optional
        Read as this store's earlier input was read. Nothing is written.
    overlap : {"repeat", "add"}, optional
        How records count where files overlap, and that cannot be told.
    skip_broken : bool
        Set aside a file that cannot be read, with a warning. New files are then read through once, to find out.

    Returns
    -------
    dask.dataframe.DataFrame
        Any ``time``, then a boolean column for each item, or ``record`` and ``item``, or a list in ``basket``.

    Examples
    --------
    >>> import pathlib, tempfile, pandas as pd, daskmds as dm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "alarms.csv").write_text("pump;valve\\nON;off\\non;on\\n")
    ...     dm.read_records(folder).compute()
       pump  valve
    0  True  False
    1  True   True
    >>> log = pd.DataFrame({"time": pd.to_datetime(["2025-01-01 06:05", "2025-01-01 06:21"]), "code": ["E1", "E2"]})
    >>> dm.read_records(log, item="code", slot="10min").compute()
                     time     E1     E2
    0 2025-01-01 06:00:00   True  False
    1 2025-01-01 06:10:00  False  False
    2 2025-01-01 06:20:00  False   True
    """
    asked = options.checked(
        {"time": time, "record": record, "item": item, "columns": columns, "ignore": ignore, "form": form, "by": by}
        | {"present": present, "absent": absent, "where": where, "timezone": timezone, "time_format": time_format}
        | {"overlap": overlap, "sheet": sheet, "header": header, "encoding": encoding, "separator": separator}
        | {"quote": quote, "slot": slot, "end": end, "state": state, "above": above, "decimal": decimal},
        of_records=True,
    )
    manifest = History(existing(store), "records").manifest
    found = {} if adopt(manifest, asked, revise=True) else manifest.found
    if is_table(paths):
        return _of_table(paths, manifest.options)
    return _lazy(RecordFiles(expand(paths), manifest.options, found, skip_broken), manifest.files)
