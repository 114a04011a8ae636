"""What each command does: wiring from options to the library's calls."""

import inspect
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import daskmds as dm
from daskmds.cli import summaries
from daskmds.cli.summaries import Summary
from daskmds.errors import InputError, redacted
from daskmds.store.claim import running
from daskmds.store.objects import Objects
from daskmds.store.results import attributes, shown_in
from daskmds.store.writer import PROGRESS, writing


def _split(reader: Callable[..., Any], given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The reader's options, and the analysis's. Both get `revise`."""
    names = inspect.signature(reader).parameters
    reading = {name: value for name, value in given.items() if name in names}
    return reading, {name: value for name, value in given.items() if name not in names or name == "revise"}


def _of_series(
    analysis: Callable[..., Summary], input: Sequence[str], store: str | None = None, **given: Any
) -> Summary:
    dry_run = given.pop("dry_run", False)
    reading, rest = _split(dm.read_series, given)
    with writing(None if dry_run else store) as writer:  # claimed first: a second run stops before it reads anything
        series = dm.read_series(list(input), store=store, **reading)
        if not dry_run:
            return analysis(series, store=writer, **rest)
    from daskmds.profile.estimate import estimate

    return summaries.of_estimate(estimate(series, store, **_split(estimate, rest)[0]))


def profile(**given: Any) -> Summary:
    return _of_series(lambda *args, **options: summaries.of_profile(dm.matrix_profile(*args, **options)), **given)


def salient_map(**given: Any) -> Summary:
    return _of_series(lambda *args, **options: summaries.of_map(dm.salient_map(*args, **options)), **given)


def status(store: str) -> Summary:
    objects = Objects(store)
    if objects.root() is None:
        raise InputError(f"There is no store at {objects.name}. Check the path.")
    saved = objects.get(PROGRESS)
    return summaries.of_status(attributes(objects), running(objects), json.loads(saved)["done"] if saved else None)


def monitor(input: Sequence[str], store: str | None = None, fail_on_change: bool = False, **given: Any) -> Summary:
    reading, rest = _split(dm.read_records, given)
    with writing(store) as writer:
        records = dm.read_records(list(input), store=store, **reading)
        return summaries.of_stream(dm.monitor(records, store=writer, by=given.get("by"), **rest), fail_on_change)


def report(
    store: str, out: Sequence[str], color: str | None = None, group: str | None = None, view: str | None = None
) -> Summary:
    from daskmds.view.files import save

    result, profile = shown_in(store, group)
    for path in out:
        save(result, profile, path, color, view)
    return Summary([f"Wrote {redacted(path)}." for path in out], {})


def demo(out: str) -> Summary:
    from daskmds import simulate

    store = str(Path(out, "fridge.zarr"))
    fridge = simulate.fridge_year()[::2]
    atlas = dm.salient_map(fridge, "6h", store, revise=True, progress=True)
    lines = ["A simulated year of a fridge:", *summaries.of_map(atlas).lines]
    lines += report(store, [str(Path(out, f"fridge.{kind}")) for kind in ("png", "html")], "season").lines
    store = str(Path(out, "stream.zarr"))
    result = dm.monitor(simulate.swapped_items(), 500, 1, store=store, revise=True)
    lines += ["", "A simulated binary stream, in which items change groups:", *summaries.of_stream(result).lines]
    return Summary(lines + report(store, [str(Path(out, f"stream.{kind}")) for kind in ("png", "html")]).lines, {})
