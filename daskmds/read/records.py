"""`read_records`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskmds import tasks
from daskmds.errors import InputError, listing
from daskmds.read import forms, options, zones
from daskmds.read.baskets import Baskets, open_baskets
from daskmds.read.cells import look, plain
from daskmds.read.columns import Time
from daskmds.read.extract import located, rows_where
from daskmds.read.files import Paths, expand, explained
from daskmds.read.numbers import CellError
from daskmds.read.stamps import DAY_FIRST, NO_TIME, Stamps, date_order, order_matters, to_stamps
from daskmds.read.switches import to_switches
from daskmds.read.tables import Column, Table, no_rows, open_tables
from daskmds.store.objects import Location, existing
from daskmds.store.writer import load_work

_PLAN = "_daskmds_plan"
_TEXT = pd.StringDtype("pyarrow")
_BASKET = pd.ArrowDtype(pa.list_(pa.string()))


@dataclass(frozen=True)
class Plan:
    """How a DataFrame is read. It lets `monitor` skip the files that a store has, and keep a `by` column."""

    tables: list[Any]
    asked: dict[str, Any]
    uses: list[forms.Uses]  # of each table; none for baskets
    items: list[str]
    by_name: str | None = None
    date_order: str | None = None
    zone: str = zones.NO_ZONE
    timed: bool = False
    long: bool = False

    def with_columns(self, named: Mapping[str, Any]) -> "Plan":
        """As if these of by, time, record and item had been given to the reader."""
        own = self._meta().columns.difference(self.items)
        given = {option: name for option, name in named.items() if name is not None and name != self.asked.get(option)}
        given = {option: name for option, name in given.items() if name != option or name not in own}
        if given and not self.uses:
            raise InputError(f"Baskets have no column to give as {next(iter(given))}. Give frame as a count of rows.")
        return _table_plan(self.tables, self.asked | given, self.date_order) if given else self

    def without(self, known: Mapping[str, str]) -> "Plan":
        new = [k for k, table in enumerate(self.tables) if known.get(table.file.name) != (table.file.version or 0)]
        return replace(self, tables=[self.tables[k] for k in new], uses=self.uses and [self.uses[k] for k in new])

    def owners(self) -> list[str]:
        return [table.file.name for table in self.tables for _ in table.parts()] or [""]

    def versions(self) -> dict[str, str]:
        return {table.file.name: table.file.version for table in self.tables}

    def _meta(self) -> pd.DataFrame:
        kinds: dict[str, Any] = {}
        if self.timed:
            kinds["time"] = (
                "M8[ns]" if self.zone == zones.NO_ZONE else pd.DatetimeTZDtype("ns", zones.zone_named(self.zone))
            )
        kinds |= {self.by_name: _TEXT} if self.by_name else {}
        kinds |= {"record": _TEXT, "item": _TEXT} if self.long else {} if self.items else {"basket": _BASKET}
        marks = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in kinds.items()})
        return pd.concat([marks, pd.DataFrame(np.empty((0, len(self.items)), bool), columns=self.items)], axis=1)

    def frame(self) -> Any:
        import dask.dataframe as dd

        meta, bare = self._meta(), replace(self, tables=[], uses=[])
        reads = [
            partial(_read_part, bare, meta, table, self.uses[k] if self.uses else None, part)
            for k, table in enumerate(self.tables)
            for part in table.parts()
        ]
        frame = dd.from_map(_call, [_Read(read) for read in reads or [meta.copy]], meta=meta, enforce_metadata=False)
        object.__setattr__(frame, _PLAN, (frame._name, self))
        return frame


class _Read:
    """Keeps Dask from hashing or searching a part's description."""

    def __init__(self, read: Any) -> None:
        self.read, self.token = read, tasks.unique()

    def __dask_tokenize__(self) -> str:
        return self.token


def _call(part: _Read) -> pd.DataFrame:
    return part.read()


def plan_of(records: Any) -> Plan | None:
    """The plan of what `read_records` returned, if that was not changed since."""
    name, plan = getattr(records, "__dict__", {}).get(_PLAN, (None, None))
    return plan if plan and name == records._name else None


def _stamps(table: Table, uses: forms.Uses, batch: dict[int, pa.Array], asked: dict[str, Any]) -> Stamps:
    return to_stamps([batch[k] for k in uses.time], table.names[uses.time[0]], asked.get("time_format"))


def _times(plan: Plan, table: Table, uses: forms.Uses, batch: dict[int, pa.Array]) -> Any:
    stamps = _stamps(table, uses, batch, plan.asked)
    order = date_order([set(stamps.by_order)], order_matters(stamps), None, plan.date_order)
    times = stamps.by_order[order or DAY_FIRST]
    for row in np.flatnonzero(times == NO_TIME)[:1]:
        raise CellError(batch[uses.time[0]][row], "is not a time that can be read. Mend it, or give time_format")
    if not stamps.absolute and "timezone" in plan.asked:
        times = zones.to_utc(times, plan.zone)
    elif stamps.absolute == (plan.zone == zones.NO_ZONE):
        raise InputError("Some stamps have a UTC offset and others have none. Give the timezone of those without.")
    index = pd.DatetimeIndex(times.view("M8[ns]"))
    return index if plan.zone == zones.NO_ZONE else index.tz_localize("UTC").tz_convert(zones.zone_named(plan.zone))


def _rows(plan: Plan, table: Table, uses: forms.Uses, batch: dict[int, pa.Array]) -> pd.DataFrame:
    marks = {"time": _times(plan, table, uses, batch)} if uses.time else {}
    for name, k in (plan.by_name, uses.by), ("record", uses.record if plan.long else None), ("item", uses.item):
        if name and k is not None:
            marks[name] = pd.array(pc.utf8_trim_whitespace(batch[k].cast(pa.string())), _TEXT)
    cells = np.zeros((len(plan.items), len(next(iter(batch.values())))), bool)
    places = pd.Index(list(map(plain, plan.items))).get_indexer([plain(table.names[k]) for k in uses.items])
    spellings = plan.asked.get("present", ()), plan.asked.get("absent", ())
    try:
        for place, k in zip(places, uses.items, strict=True):
            cells[place] = to_switches(batch[k], table.names[k], *spellings)
    except CellError as error:
        raise InputError(
            f"{str(error.cell)[:80]!r} {error.fault}, in {table.file.name}. Say how it counts with present or "
            "absent, or leave the column out with ignore."
        ) from None
    return pd.concat([pd.DataFrame(marks), pd.DataFrame(cells.T, columns=plan.items, copy=False)], axis=1)


def _without_footer(batch: dict[int, pa.Array], uses: forms.Uses) -> dict[int, pa.Array]:
    """A last row with a word for its time holds totals."""
    last = batch[uses.time[0]][-1:].to_pylist() if uses.time else []
    is_footer = last and isinstance(last[0], str) and not any(map(str.isdigit, last[0])) and look(last[0]) == "text"
    return {k: cells[:-1] for k, cells in batch.items()} if is_footer else batch


def _read_part(plan: Plan, meta: pd.DataFrame, table: Any, uses: forms.Uses | None, part: range | None) -> pd.DataFrame:
    if uses is None:
        return pd.DataFrame({"basket": pd.array(table.read(part), _BASKET)})
    wanted = [k for k in (*uses.time, *uses.where, uses.by, uses.record, uses.item, *uses.items) if k is not None]
    with located(table):
        batches = (_without_footer(rows_where(batch, uses.where), uses) for batch in table.read(part, wanted))
        found = [_rows(plan, table, uses, batch) for batch in batches if len(batch[wanted[0]])]
    return pd.concat(found, ignore_index=True) if found[1:] else found[0] if found else meta


def _clock(tables: list[Table], uses: list[forms.Uses], asked: dict[str, Any], known: str | None) -> tuple[Any, str]:
    """The date order of all the files, reading only as far as it takes to settle it; and the zone."""
    samples = [({k: table.sample(k) for k in use.time}, table, use) for table, use in zip(tables, uses, strict=True)]

    def looked_at() -> Any:
        yield from samples
        for table, use in zip(tables, uses, strict=True):
            for part in table.parts():
                yield from ((batch, table, use) for batch in table.read(part, use.time))

    fits, matters, zone = [], False, None
    for batch, table, use in looked_at():
        with located(table):
            stamps = _stamps(table, use, batch, asked)
        zone = zone or asked.get("timezone") or stamps.zone or ("UTC" if stamps.absolute else zones.NO_ZONE)
        fits.append(set(stamps.by_order))
        matters |= order_matters(stamps)
        if len(fits[-1]) < 2 or known or "time_format" in asked or not stamps.has_order:
            break
    return date_order(fits, matters, asked.get("time_format"), known), str(zone)


def _table_plan(tables: list[Table], asked: dict[str, Any], known_order: str | None) -> Plan:
    first = tables[0]
    uses = [forms.uses_of(first, asked)]
    for table in tables[1:]:
        uses.append(uses[0] if table.names == first.names else forms.uses_of(table, asked))
        if (bool(uses[-1].time), uses[-1].item is None, table.named) != (
            bool(uses[0].time),
            uses[0].item is None,
            first.named,
        ):
            raise InputError(f"{table.file.name} has other columns than {first.file.name}: {listing(table.names)}.")
    items: dict[str, str] = {}
    for table, use in zip(tables, uses, strict=True):
        if use is not uses[0] or not items:
            names = [table.names[k] for k in use.items]
            if twice := pd.Index(names)[pd.Index(list(map(plain, names))).duplicated()].tolist():
                raise InputError(f"{table.file.name} has several columns {listing(twice)}. Rename them.")
            items |= {plain(name): name for name in names if plain(name) not in items}
    use = uses[0]
    by_name = (
        None if use.by is None else first.names[use.by] + " " * (first.names[use.by] in ("time", "record", "item"))
    )
    if use.time and "time" in items.values():
        raise InputError("An item is named 'time', as the clock's column is. Rename it, or leave it out with ignore.")
    order, zone = _clock(tables, uses, asked, known_order) if use.time else (None, zones.NO_ZONE)
    return Plan(tables, asked, uses, list(items.values()), by_name, order, zone, bool(use.time), use.item is not None)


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
        Read as this store's earlier input was read.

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
    )
    if asked.get("form", "wide") not in forms.FORMS:
        raise InputError(f"form must be one of {listing(forms.FORMS)}, not {form!r}.")
    objects = existing(store)
    work = load_work(objects, "records") if objects else None
    asked = (work.facts["asked"] if work else {}) | asked
    files, form = expand(paths), asked.get("form")
    if form == "baskets" or (files[0].kind == "text" and not asked.keys() & {"form", "item", "record", "columns"}):

        def lines(file: Any) -> Baskets:
            with explained(file):
                return open_baskets(file)

        first = next((found for found in map(lines, files) if found.sample), None)
        if first and (form or forms.are_baskets(first, [*asked.get("present", ()), *asked.get("absent", ())])):
            if unusable := asked.keys() - {"form"} - ({"time"} if time is False else set()):
                raise InputError(f"{first.file.name} holds one basket a line, so {unusable.pop()} does not apply.")
            return Plan(
                [found for found in map(lines, files) if found.sample], asked | {"form": "baskets"}, [], []
            ).frame()
    tables = open_tables(files)
    if not tables:
        raise no_rows(files)
    return _table_plan(tables, asked, work.facts["date_order"] if work else None).frame()
