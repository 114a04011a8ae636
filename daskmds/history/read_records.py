"""`read_records`: the records of files as a lazy DataFrame, in which those that repeat count once."""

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
from daskmds.errors import InputError, listing
from daskmds.history import overlaps
from daskmds.history.held import History
from daskmds.history.options import adopt
from daskmds.history.overlaps import Keys, Mask
from daskmds.read import options
from daskmds.read.batches import Roles
from daskmds.read.columns import Time
from daskmds.read.contents import Broken, Facts
from daskmds.read.files import File, Paths, expand
from daskmds.read.records import Reader, reader_of
from daskmds.read.sources import Source, source_of
from daskmds.read.tables import Column
from daskmds.store.objects import Location, existing

_SURVEYS = 64  # tasks that find the files' spans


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


@dataclass(frozen=True)
class _Partition:
    reader: Reader
    job: tuple[Any, ...]
    token: str
    of: RecordFiles | None = None  # in the first only, since each is sent to a worker

    def __dask_tokenize__(self) -> str:
        return self.token


def _read(partition: _Partition) -> pd.DataFrame:
    return partition.reader.frame(*partition.job) if partition.job else partition.reader.empty_frame()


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


def _frame(partitions: list[_Partition]) -> Any:
    import dask.dataframe as dd

    reader, token = partitions[0].reader, partitions[0].token
    frame = dd.from_map(_read, partitions, meta=reader.empty_frame(), enforce_metadata=False)
    if reader.source.form == "long" or len({one.job[0].file.name for one in partitions if one.job}) < 2:
        return frame

    def call(name: str, function: Any, own: list[_Partition], *inputs: Any) -> Any:
        return dask.delayed(partial(function, own), name=f"{name}-call")(*inputs, dask_key_name=name)

    count = min(_SURVEYS, len(partitions)) if reader.source.timed else 0
    surveys = [call(f"spans-{token}-{k}", _spans, partitions[k::count]) for k in range(count)]
    repeats = call(f"repeats-{token}", _repeats, partitions, *surveys)
    return frame.map_partitions(_without, repeats, meta=reader.empty_frame(), enforce_metadata=False)


def _lazy(given: RecordFiles, held: Mapping[str, Any]) -> tuple[Any, Reader]:
    broken, found = Broken(given.skip_broken), dict(given.found)
    reader, jobs = reader_of(given.files, given.asked, found, broken) or (None, [])
    if reader and given.skip_broken:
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
    jobs = [job for job in jobs if job[0].file.name not in broken] or [()]
    first, *others = (_Partition(reader, job, tasks.unique()) for job in jobs)
    return _frame([replace(first, of=given._replace(found=found)), *others]), reader


def files_of(records: Any) -> RecordFiles | None:
    """The files of a Dask DataFrame whose expression does nothing but read them."""
    for step in records.expr.walk() if dask.is_dask_collection(records) and hasattr(records, "expr") else ():
        if any(operand is _read for operand in step.operands):
            partitions = step.operand("iterables")[0]
            return partitions[0].of if dask.base.tokenize(_frame(partitions)) == dask.base.tokenize(records) else None
    return None


def batches_of(records: Any, roles: Roles) -> Source:
    """Of any records. Files are read anew if the roles name columns that their reader was not told of."""
    if given := files_of(records):
        if given.named(roles) == given and "by" not in given.asked:
            return source_of(records, Roles())
        records, reader = _lazy(given.named(roles), {})
        roles = Roles(by=reader.source.by)
    return source_of(records, roles)


def read_records(
    paths: Paths,
    time: Time = None,
    record: Column | None = None,
    item: Column | None = None,
    *,
    columns: Sequence[Column] | None = None,
    ignore: Sequence[Column] | None = None,
    present: Sequence[object] | None = None,
    absent: Sequence[object] | None = None,
    form: str | None = None,
    by: Column | None = None,
    where: Mapping[str, object] | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    store: Location | None = None,
    overlap: str | None = None,
    skip_broken: bool = False,
) -> Any:
    """Read files of binary records lazily.

    Parameters
    ----------
    paths : path, glob, folder or URL, or a list of them
        In any format that `read_series` reads.
    time, where, timezone, time_format
        As for `read_series`.
    record, item : str or int, optional
        The columns of a long table, which has one line for each item of a record.
    columns, ignore : list, optional
        The columns of a wide table that are items, or that are not. ``"0-19"`` is a range of positions.
    present, absent : list, optional
        Further values that count as yes and as no, such as ``["abstain", ""]``. Any other is refused.
    form : {"wide", "long", "baskets"}, optional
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
    >>> import pathlib, tempfile, daskmds as dm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "alarms.csv").write_text("pump;valve\\nON;off\\non;on\\n")
    ...     dm.read_records(folder).compute()
       pump  valve
    0  True  False
    1  True   True
    """
    asked = options.checked(
        {"time": time, "record": record, "item": item, "columns": columns, "ignore": ignore, "form": form, "by": by}
        | {"present": present, "absent": absent, "where": where, "timezone": timezone, "time_format": time_format}
        | {"overlap": overlap}
    )
    manifest = History(existing(store), "records").manifest
    found = {} if adopt(manifest, asked, revise=True) else manifest.found
    return _lazy(RecordFiles(expand(paths), manifest.options, found, skip_broken), manifest.files)[0]
