"""What each command does: wiring from options to the library's calls."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

import daskmds as dm
from daskmds.cli import summaries
from daskmds.cli.summaries import Summary
from daskmds.errors import InputError, redacted
from daskmds.store.objects import Objects
from daskmds.store.results import attributes, load
from daskmds.store.writer import writing


@contextmanager
def joined(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    from distributed import Client

    try:
        client = Client(address)
    except ValueError as error:
        raise InputError(f"{address!r} is no scheduler's address, such as tcp://host:8786: {error}") from None
    with client:
        yield


def _split(reader: Callable[..., Any], given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The reader's options, and the analysis's. Both get `revise`."""
    names = inspect.signature(reader).parameters
    reading = {name: value for name, value in given.items() if name in names}
    return reading, {name: value for name, value in given.items() if name not in names or name == "revise"}


def _analyse(analysis: Callable[..., Any], input: Sequence[str], store: str | None = None, **given: Any) -> xr.Dataset:
    reading, rest = _split(dm.read_series, given)
    with writing(store) as writer:  # claimed first, so that a second run stops before it reads anything
        series = dm.read_series(list(input), store=store, **reading)
        return analysis(series, store=writer, **rest)


def profile(**given: Any) -> Summary:
    return summaries.of_profile(_analyse(dm.matrix_profile, **given))


def salient_map(**given: Any) -> Summary:
    return summaries.of_map(_analyse(dm.salient_map, **given))


def monitor(input: Sequence[str], store: str | None = None, fail_on_change: bool = False, **given: Any) -> Summary:
    reading, rest = _split(dm.read_records, given)
    with writing(store) as writer:
        records = dm.read_records(list(input), store=store, **reading)
        return summaries.of_stream(dm.monitor(records, store=writer, by=given.get("by"), **rest), fail_on_change)


def report(
    store: str, out: Sequence[str], color: str | None = None, group: str | None = None, view: str | None = None
) -> Summary:
    from daskmds.view.files import save

    objects = Objects(store)
    group = group or next((name for name in ("salient", "stream") if name in attributes(objects)), "profile")
    result = load(objects, group)
    for path in out:
        save(result, path, color, view)
    return Summary([f"Wrote {redacted(path)}." for path in out], {})


def demo(out: str) -> Summary:
    from daskmds import simulate

    store = str(Path(out, "fridge.zarr"))
    fridge = simulate.fridge_year()[::2]
    atlas = dm.salient_map(fridge, "6h", store, revise=True, progress=True)
    lines = ["A simulated year of a fridge:", *summaries.of_map(atlas).lines]
    lines += report(store, [str(Path(out, "fridge.png"))], "season").lines
    store = str(Path(out, "stream.zarr"))
    result = dm.monitor(simulate.swapped_items(), 500, 1, store=store, revise=True)
    lines += ["", "A simulated binary stream, in which items change groups:", *summaries.of_stream(result).lines]
    return Summary(lines + report(store, [str(Path(out, "stream.png"))]).lines, {})
