"""The schema of a file of readings: what its columns are for, and how its times and numbers are written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

from daskmds.errors import InputError, listing
from daskmds.read import columns, time_columns, units
from daskmds.read.cells import TIMES
from daskmds.read.contents import Facts
from daskmds.read.numbers import CellError, mark_in
from daskmds.read.tables import Table
from daskmds.read.time_formats import WRITTEN, Clock, clock_of

Where = dict[int, list[str]]


class Schema(NamedTuple):
    values: list[int]  # added up, unless a row holds a day
    starts: list[int]  # if it does: when in the day each of those begins
    carried: list[int]
    clock: Clock | None
    where: Where
    decimal: str | None  # None if the first rows do not show it
    meters: Sequence[int] = ()  # named as a meter's id is
    labels: Sequence[int] = ()  # may split the rows into several series
    unit: int | None = None  # gives each row's unit

    @property
    def has_choices(self) -> bool:
        return any(wanted[1:] for wanted in self.where.values())

    @property
    def worded(self) -> list[int]:
        """The columns that are read for their words."""
        return [*self.where, *self.meters, *self.labels, *([] if self.unit is None else [self.unit])]

    def columns(self) -> list[int]:
        timed = self.clock.columns if self.clock else []
        return [*self.values, *self.carried, *timed, *self.worded]

    def column_names(self, table: Table) -> list[str]:
        """Of the series, and then of each carried column."""
        names = [table.names[k] if table.named else f"column {k}" for k in (*self.values, *self.carried)]
        return ["value" if self.starts else " + ".join(names[: len(self.values)]), *names[len(self.values) :]]


@contextmanager
def located(table: Table) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        cell = str(error.cell)
        raise InputError(f"{cell[:80]!r} on {table.where(*error.beside or [cell])} {error.fault}.") from None


def where_in(table: Table, asked: Facts) -> Where:
    chosen = asked.get("where", {}).items()
    return {table.find(name, "where"): wanted if isinstance(wanted, list) else [wanted] for name, wanted in chosen}


def clock_in(table: Table, roles: dict[str, int], asked: Facts, like: Clock | None) -> Clock | None:
    if not roles:
        return None
    samples = table.samples(roles.values())
    with located(table):
        return clock_of(roles, samples, table.names[next(iter(samples))], asked.get("time_format"), like)


def noted(table: Table, clock: Clock | None) -> Facts:
    """A clock as a store keeps it, under the names of the options that would give it."""
    if clock is None:
        return {"time": ""}
    facts: Facts = {"time": ",".join(table.names[k] for k in clock.columns), "clock": clock._asdict()}
    return facts | ({} if clock.format == WRITTEN else {"time_format": clock.format})


def known_clock(found: Facts) -> Clock | None:
    """That of a store's earlier files."""
    return Clock(**found["clock"]) if "clock" in found else None


def stated_unit(table: Table, column: int) -> str | None:
    return table.units.get(table.names[column]) or units.unit_in(table.names[column])


def decimal_in(table: Table, numeric: list[int], asked: Facts) -> str | None:
    """By the columns that are read; or else by the file's other numbers, unless commas part its cells."""
    if "decimal" in asked or not (layout := table.first_layout):
        return asked.get("decimal")
    others = (
        k
        for k in range(0 if layout.separator == "," else min(table.width, 50))
        if k not in numeric and table.look(k) == "number"
    )
    return mark_in(row[k] for k in chain(numeric, others) if k < table.width for row in layout.sample)


def given_columns(table: Table, asked: Facts) -> list[int]:
    found = [table.find(name, "column") for name in table.listed(asked.get("column", []))]
    if len(set(found)) < len(found):
        raise InputError(f"column names one of {listing(table.names[k] for k in set(found))} twice.")
    for k in found:
        cells = table.sample(k).to_pylist()
        if table.look(k) not in ("number", "switch", "nothing") and len(set(map(str, cells))) > 2:
            numeric = [name for j, name in enumerate(table.names[:50]) if table.look(j) == "number"]
            mend = f"Choose from {listing(numeric)}" if numeric else "Nor is any other"
            raise InputError(
                f"Column {table.names[k]!r} of {table.file.name} is not numeric: it holds {cells[0]!r}. {mend}."
            )
    return found


def _carried_columns(table: Table, asked: Facts) -> list[int]:
    found = [table.find(name, "carry") for name in asked.get("carry", [])]
    for k in (k for k in found if table.look(k) in (*TIMES, "other")):
        raise InputError(f"Column {table.names[k]!r} of {table.file.name} holds no numbers or words to carry.")
    return found


class SeveralColumns(InputError):
    """Any of the `candidates` may hold the readings."""

    candidates: list[int]


def _sole_value(table: Table, looks: list[str], taken: list[int]) -> list[int]:
    found = columns.value_columns(table, looks, taken)
    if not found:
        raise InputError(
            f"No column of {table.file.name} is numeric, apart from its clock. It has {listing(table.names)}."
        )
    if found[1:]:
        names = listing(table.names[k] for k in found)
        message = f"{table.file.name} has several numeric columns: {names}. Choose one with column"
        if time_columns.day_columns(table, [k for k in range(table.width) if k not in taken], is_asked=True):
            raise InputError(f"{message}; or if a row holds a day, set form to 'days'.")
        error = SeveralColumns(f"{message}, or several to add them up.")
        error.candidates = found
        raise error
    return found


def first_schema(table: Table, asked: Facts, like: Clock | None) -> Schema:
    """Of a run's first file, whose columns the others must have."""
    where, values = where_in(table, asked), given_columns(table, asked)
    carried = _carried_columns(table, asked)
    looks = ["" if k in (*values, *carried, *where) else table.look(k) for k in range(len(table.names))]
    free = [k for k in range(table.width) if looks[k] in ("number", "nothing")]
    days = {} if values else time_columns.day_columns(table, free, asked.get("form") == "days")
    looks = ["" if k in days else look for k, look in enumerate(looks)]
    roles = time_columns.time_roles(table, asked, looks, has_fields=not days)
    if asked.get("form") == "days" and not (days and roles):
        raise InputError(
            f"{table.file.name} has no date with a column for each time of the day: {listing(table.names)}."
        )
    days = days if roles else {}
    values = values or list(days) or _sole_value(table, looks, [*roles.values(), *where, *carried])
    clock, decimal = clock_in(table, roles, asked, like), decimal_in(table, values + carried, asked)
    return _with_labels(table, Schema(values, list(days.values()), carried, clock, where, decimal))


def _with_labels(table: Table, schema: Schema) -> Schema:
    taken = [*schema.values, *schema.where, *(schema.clock.columns if schema.clock else ())]
    meters = columns.meter_columns(table, taken + schema.carried)
    labels = columns.label_columns(table, taken + meters, schema.carried) if schema.clock else []
    unit = columns.unit_column(table, schema.values, [*meters, *schema.carried])
    return schema._replace(meters=meters, unit=unit, labels=[*labels, table.width] if len(table.sheets) > 1 else labels)


def later_schema(table: Table, asked: Facts, first: Table, model: Schema) -> Schema:
    def place(chosen: Any) -> list[int]:
        return [table.counterpart(first, k) for k in chosen]

    is_alike = table.names == first.names
    if model.starts and not is_alike:
        return first_schema(table, asked, model.clock)
    roles = dict(zip(model.clock.roles, place(model.clock.columns), strict=True)) if model.clock else {}
    is_dated = (
        is_alike and model.clock and model.clock.format == WRITTEN and table.look(model.clock.columns[0]) in TIMES
    )
    clock = model.clock if is_dated else clock_in(table, roles, asked, model.clock)  # a count may change its unit
    values, carried = place(model.values), place(model.carried)
    schema = model._replace(
        values=values, carried=carried, clock=clock, decimal=decimal_in(table, values + carried, asked)
    )
    return schema if is_alike else _with_labels(table, schema._replace(where=where_in(table, asked)))
