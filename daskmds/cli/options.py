"""The options that commands share. Each carries its Python name; unset, the Python default applies."""

import csv
from collections.abc import Callable
from typing import Any

import click
from click import option

Decorator = Callable[[Any], Any]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flag(name: str, help: str) -> Decorator:
    return option(name, is_flag=True, default=None, help=help)


def _pairs(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write it as COLUMN=VALUE.")
    pairs: dict[str, list[str]] = {}
    for name, value in (text.split("=", 1) for text in texts):
        pairs.setdefault(next((known for known in pairs if known.casefold() == name.casefold()), name), []).append(
            value
        )
    return pairs


as_json = option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")

merging = _together(
    option("--overlap", type=click.Choice(["repeat", "add"]), help="How rows count where that cannot be told."),
    flag("--skip-broken", "Set aside a file that cannot be read, and name it on every run until it is mended."),
    flag("--allow-jumps", "Take stamps that lie years from the others."),
)

job = _together(
    click.argument("input", nargs=-1),
    option("--store", metavar="PATH", help="Zarr store, local or a URL. Run again to resume or to append."),
    flag("--revise", "Let new versions of files change stored rows, and options differ from the store's."),
    merging,
    option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster. [default: threads]"),
    option("--worker-timeout", metavar="DURATION", help="Exit with 75 after so long without workers. [default: 10min]"),
    option("--progress/--no-progress", default=True, help="Show progress on stderr. [default: on]"),
    as_json,
)

table = _together(
    option("--time", metavar="COLUMN", help="The time column, or DATE,CLOCK. Found unasked if there is one."),
    option("--timezone", metavar="ZONE", help="Zone of stamps without an offset, such as Europe/Berlin."),
    option(
        "--time-format", metavar="FORMAT", help="'day first', 'month first', a unit such as ms, or a strptime format."
    ),
    option(
        "--where", metavar="COLUMN=VALUE", multiple=True, callback=_pairs, help="Read only these rows. May be repeated."
    ),
    flag("--no-time", "Ignore any time column, and go by row order."),
    option("--sheet", multiple=True, help="Of a workbook, by name or by position from 0. May be repeated."),
    option("--header", type=int, metavar="ROW", help="The header's row, from 0 and counting empty ones."),
    flag("--no-header", "The first row is data."),
    option("--encoding", help="Of text, such as cp1250. [default: UTF-8, UTF-16 or Windows-1252]"),
    option("--separator", metavar="CHARACTER", help="Between cells; also 'tab' or 'space'."),
    option("--quote", metavar="CHARACTER", help="Around cells; '' if none is quoted."),
)

readings = _together(
    option("--column", multiple=True, help="The readings, by name or by position from 0. Repeat it to add columns up."),
    option("--every", metavar="DURATION", help="Step of the grid; 1MS is a month. [default: the clock's usual step]"),
    option(
        "--how", type=click.Choice(["mean", "sum"]), help="Of a step's readings; sum is for energy. [default: mean]"
    ),
    option("--max-gap", metavar="DURATION", help="Hold the last reading across gaps up to this long."),
    option("--cumulative/--no-cumulative", default=None, help="Whether the column is a running total."),
    option("--duplicates", type=click.Choice(["mean", "first", "last"]), help="Of several readings on one stamp."),
    option("--total-row/--no-total-row", default=None, help="Whether a row with the sum of the others is left out."),
    option("--missing", type=float, multiple=True, help="A value that stands for no reading. May be repeated."),
    option("--decimal", type=click.Choice(".,"), help="The decimal mark, where numbers are ambiguous."),
    option("--carry", metavar="COLUMN", multiple=True, help="Keep this column for colouring. May be repeated."),
    option("--name", help="Of the series. [default: the column's]"),
    option("--units", help="Of the readings, such as W. [default: the header's]"),
)

normalize = option(
    "--normalize",
    metavar="true|mean|false",
    help="Compare shape alone; shape and size, whatever the base load; or the values. [default: true]",
)
series_input = _together(
    readings,
    option("--form", type=click.Choice(["days"]), help="Each row holds a day, where the names do not show it."),
    table,
)

series = _together(
    option("--window", metavar="LENGTH", help="A count of samples, or a duration such as 8h. Without it, map chooses."),
    normalize,
    series_input,
    flag("--past-only", "Neighbours are earlier windows."),
    option("--exclusion", metavar="LENGTH", help="Neighbours start further apart. [default: a quarter window]"),
    option("--noise-floor", type=float, help="Windows with at most this range are flat. [default: 0]"),
    flag("--approximate", "A much faster first look; neighbours may not be the nearest."),
    option("--device", type=click.Choice(["cpu", "cuda"]), help="Where the pairs are searched. [default: cpu]"),
    flag("--allow-gaps", "Go on even if gaps void most windows."),
    flag("--dry-run", "Print the tiles, the memory and the time that the command would take, and write nothing."),
)

against = option(
    "--against",
    metavar="INPUT",
    multiple=True,
    help="Neighbours are in this series, read as INPUT is. May be repeated.",
)

search = _together(
    click.argument("input", nargs=-1),
    option(
        "--like",
        required=True,
        metavar="TIME",
        help="Where the example begins: a time in the series' zone, or a sample.",
    ),
    option(
        "--window", required=True, metavar="LENGTH", help="Its length: a count of samples, or a duration such as 2h."
    ),
    option("--count", type=int, help="The most matches to list. [default: 10]"),
    normalize,
    option("--store", metavar="PATH", help="Search what this store holds too. Nothing is written."),
    series_input,
    merging,
    as_json,
)

selection = _together(
    option("--method", type=click.Choice(["families", "paper"]), help="How to pick. [default: families]"),
    option("--bits", type=int, help="Bit depth of the paper's method. [default: 5]"),
    option("--candidates", type=int, help="Candidates a round in the paper's method. [default: 10]"),
    option("--discords", type=int, help="Also map this many of the most unusual windows. [default: 0]"),
    option("--components", type=int, help="Axes of the map. [default: 2]"),
    flag("--afresh", "Make the map anew from all the history, and number its families anew."),
)


def _names(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for row in csv.reader(texts) for name in row or [""])


def _list(name: str, metavar: str, help: str) -> Decorator:
    return option(name, metavar=f"{metavar},...", multiple=True, callback=_names, help=help)


def _or_none(name: str, help: str, help_of_none: str) -> Decorator:
    """A column, or with --no-NAME False."""

    def value(context: click.Context, _: click.Parameter, column: str | None) -> str | bool | None:
        return False if context.params.pop(f"no_{name}", False) is True else column

    return _together(
        option(f"--{name}", metavar="COLUMN", callback=value, help=help),
        option(f"--no-{name}", is_flag=True, is_eager=True, help=help_of_none),
    )


def _thresholds(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> float | dict[str, float] | None:
    """Beside named columns, a bare number serves all the others."""
    found: dict[str, float] = {}
    for name, number in (text.rpartition("=")[::2] for text in texts):
        try:
            threshold = float(number)
        except ValueError:
            raise click.BadParameter("write it as NUMBER or COLUMN=NUMBER.") from None
        if found.setdefault(name, threshold) is not threshold:
            raise click.BadParameter(f"{name or 'all columns'} may have only one threshold.")
    return found[""] if list(found) == [""] else {name or "*": own for name, own in found.items()} or None


_FORMS = ["wide", "long", "baskets", "events"]

items = _together(
    option("--record", metavar="COLUMN", help="The record ids of a long table, or several as in TILL,RECEIPT."),
    option("--item", metavar="COLUMN", help="The items of a long table, or the codes of an event log."),
    option("--slot", metavar="DURATION", help="Read an event log, and make a record of each slot so long."),
    _or_none("end", "When a log's events end. Found unasked if its name says so.", "The log has no ends."),
    _or_none("state", "A log's ON and OFF. Found unasked if that is clear.", "The log has no states."),
    option(
        "--above",
        metavar="[COLUMN=]NUMBER",
        multiple=True,
        callback=_thresholds,
        help="Readings above this are on. May be repeated.",
    ),
    _list("--columns", "COLUMN", "The items of a wide table, also as globs or as 0-19 for positions. [default: all]"),
    _list("--ignore", "COLUMN", "Columns of a wide table that are no items."),
    _list("--present", "VALUE", "Further values that count as yes."),
    _list("--absent", "VALUE", "Further values that count as no; '' is the empty cell."),
)

records = _together(
    items,
    option("--decimal", type=click.Choice(".,"), help="The decimal mark, where readings are ambiguous."),
    option("--form", type=click.Choice(_FORMS), help="Where the files do not show it."),
    table,
)

inspection = _together(
    click.argument("input", nargs=-1, required=True),
    readings,
    items,
    option("--form", type=click.Choice(["days", *_FORMS]), help="Where the files do not show it."),
    table,
    merging,
    as_json,
)

fail_on_change = flag(
    "--fail-on-change", "Exit with 3 if a change begins in the frames just processed, 4 if they are untested."
)

stream = _together(
    option("--frame", metavar="LENGTH", help="A count of records, or a duration. [default: 1D]"),
    option("--by", metavar="COLUMN", help="In place of --frame: a column whose values are the frames."),
    option("--reference", metavar="COUNT|FIRST/LAST", help="So many frames with records, or two dates. [default: 28]"),
    option(
        "--cycle", metavar="LENGTH", help="Compare like frames of it; 1 is none. [default: a day or week, if found]"
    ),
    option("--refresh", type=int, help="Renew the reference after so many frames. [default: never]"),
    option("--components", type=int, help="Axes of the map. [default: 4]"),
    option("--clusters", type=int, help="Groups of items. [default: chosen from the data]"),
    option("--max-items", type=int, help="Fit this many of the most frequent items. [default: 1000]"),
    option("--min-count", type=int, help="Only project items in fewer of the reference's records. [default: chosen]"),
    option("--block", metavar="LENGTH", help="Records that the test keeps together. [default: chosen from the data]"),
    option("--alpha", type=float, help="Level of the change test. [default: 0.05]"),
    option("--min-effect", type=float, help="The least change that counts. [default: 0.1]"),
    option("--seed", type=int, help="Seed of the permutations. [default: 0]"),
    fail_on_change,
)

watch = _together(
    option("--window", metavar="LENGTH", help="A count of samples, or a duration such as 6h. [default: the store's]"),
    option("--frame", metavar="LENGTH", help="A count of samples, or a duration. [default: 1D]"),
    option("--reference", type=int, help="The first so many frames are taken as healthy. [default: 14]"),
    option("--max-silence", metavar="DURATION", help="Runs may bring no new reading for so long. [default: a frame]"),
    fail_on_change,
    series_input,
)
