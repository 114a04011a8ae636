"""What each command does: wiring from options to the library's calls."""

import sys
from collections.abc import Callable, Sequence
from inspect import signature
from pathlib import Path
from typing import Any

import click

import daskmds as dm
from daskmds import durations
from daskmds.cli import summaries
from daskmds.cli.holding import Job
from daskmds.cli.summaries import Summary
from daskmds.errors import InputError, redacted
from daskmds.history import forget as forgetting
from daskmds.history.held import History
from daskmds.history.manifest import KINDS, Manifest
from daskmds.read.files import File, expand
from daskmds.read.options import checked
from daskmds.store.claim import running
from daskmds.store.objects import Objects, existing
from daskmds.store.results import attributes, shown_in
from daskmds.store.writer import PROGRESS, writing

_FLAGS = ("revise", "allow_jumps", "skip_broken")


def _split(call: Callable[..., Any], given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that this call takes, and the others."""
    own = {name: value for name, value in given.items() if name in signature(call).parameters}
    return own, {name: value for name, value in given.items() if name not in own}


def _files(input: Sequence[str], store: str | None) -> list[File]:
    if not input and not store:
        raise InputError("Give INPUT: files, folders, globs or URLs.")
    return expand(list(input))


def _read_like(series: Any, input: Sequence[str], flags: dict[str, bool]) -> Any:
    """Another series, with this one's options and on its step."""
    from daskmds.history.series import from_files

    asked, found = series.history.manifest.options, series.history.manifest.found
    asked = {name: found[name] for name in ("every",) if name in found} | asked
    return from_files(None, expand(list(input)), asked, **flags | {"skip_broken": False})[0]


def _of_series(
    analysis: Any, summary: Any, input: Sequence[str] = (), store: str | None = None, **given: Any
) -> Summary:
    from daskmds.history.series import from_files
    from daskmds.profile.estimate import estimate
    from daskmds.profile.options import is_auto
    from daskmds.salient import auto_window

    dry_run, flags = given.pop("dry_run", False), {name: given.pop(name, False) for name in _FLAGS}
    reading, rest = _split(dm.read_series, given)
    rest |= {"revise": flags["revise"]}
    with writing(None if dry_run else store) as writer:  # claimed first: a second run stops before it reads anything
        series = from_files(writer or existing(store), _files(input, store), checked(reading), **flags)[0]
        if "against" in rest:
            rest["against"] = _read_like(series, rest["against"], flags)
        if dry_run and analysis is dm.salient_map and is_auto(rest.get("window")):
            rest["window"] = auto_window.choose(series, **rest).window
            if not rest["window"]:
                return Summary(
                    ["No shape recurs at any length, so there would be no profile to compute."], {"tiles": 0}
                )
        if dry_run:
            facts = estimate(series, **_split(estimate, rest)[0], with_map=analysis is dm.salient_map)
            found = summaries.of_estimate(facts)
        else:
            found = summary(analysis(series, store=writer, **rest))
        return summaries.with_input(series.history, found)


def inspect(**given: Any) -> Summary:
    from daskmds.cli import inspection

    return inspection.inspect(**given)


def profile(**given: Any) -> Summary:
    return _of_series(dm.matrix_profile, summaries.of_profile, **given)


def salient_map(**given: Any) -> Summary:
    return _of_series(dm.salient_map, summaries.of_map, **given)


def search(like: str, window: str, input: Sequence[str] = (), store: str | None = None, **given: Any) -> Summary:
    from daskmds.cli.searching import example
    from daskmds.history.series import from_files

    flags = {name: given.pop(name, False) for name in _FLAGS}
    reading, rest = _split(dm.read_series, given)
    series = from_files(existing(store), _files(input, store), checked(reading), **flags)[0]
    found = dm.search(series, example(series.array, like, window).values, **rest)
    return summaries.with_input(series.history, summaries.of_search(found))


def project(onto: str, input: Sequence[str] = (), store: str | None = None, **given: Any) -> Summary:
    from daskmds.history.series import from_files
    from daskmds.read.grid import step_of

    flags, atlas = {name: given.pop(name, False) for name in _FLAGS}, dm.open_result(onto, "salient")
    reading, files = _split(dm.read_series, given)[0], _files(input, store)
    with writing(store) as writer:
        series = from_files(writer, files, checked(reading), **flags)[0]
        if "every" not in reading and 0 < (step_of(series.array) or 0) < (step_of(atlas) or 0):
            like = {"every": atlas.attrs["step"]} | ({"how": "sum"} if atlas.attrs.get("how") == "sum" else {})
            series = from_files(writer, files, checked(like | reading), **flags)[0]
        return summaries.with_input(series.history, summaries.of_map(dm.project(series, atlas, store=writer)))


def watch(
    job: Job,
    input: Sequence[str] = (),
    store: str | None = None,
    fail_on_change: bool = False,
    max_silence: str | None = None,
    **given: Any,
) -> Summary:
    from daskmds.cli import watching
    from daskmds.history.series import from_files
    from daskmds.store.alarms import news

    flags, writer = {name: given.pop(name, False) for name in _FLAGS}, job.writer(store)
    reading, rest = _split(dm.read_series, given)
    if max_silence and not store:
        raise InputError("max_silence is the time between runs, so it needs a store.")
    limit = max_silence and durations.nanoseconds("max_silence", max_silence)
    series = from_files(writer, _files(input, store), checked(reading), **flags)[0]
    stored = {name: value for name, value in series.history.manifest.watching.items() if name in ("frame", "reference")}
    result = dm.watch(series, store=writer, revise=flags["revise"], **stored | rest)
    silent = watching.silence(writer, result, limit or None, job.began) if writer else 0
    found = watching.of_watch(result, news(writer, "watch", result), silent, fail_on_change)
    return summaries.with_input(series.history, found)


def accept(store: str) -> Summary:
    from daskmds.cli import monitoring, watching
    from daskmds.novelty import acceptance as of_watch
    from daskmds.stream import acceptance as of_stream

    with writing(store) as writer:
        _histories(writer, store)
        assert writer
        groups = attributes(writer)
        if not groups.keys() & {"watch", "stream"}:
            raise InputError(f"{writer.name} has nothing to accept. Run `daskmds watch` or `daskmds monitor` on it.")
        lines = [watching.of_acceptance(of_watch.accept(writer))] if "watch" in groups else []
        return Summary(lines + ([monitoring.of_acceptance(of_stream.accept(writer))] if "stream" in groups else []), {})


def monitor(
    job: Job, input: Sequence[str] = (), store: str | None = None, fail_on_change: bool = False, **given: Any
) -> Summary:
    from daskmds.cli.monitoring import of_stream
    from daskmds.history.read_records import RecordFiles
    from daskmds.history.records import as_records
    from daskmds.read.batches import Roles
    from daskmds.store.alarms import news
    from daskmds.stream.frames import Framing

    revise, allow_jumps, skip_broken = (given.pop(name, False) for name in _FLAGS)
    reading, rest = _split(dm.read_records, given)
    allow_jumps |= not Framing.asked(given.get("frame"), given.get("by")).span
    writer = job.writer(store)
    files = RecordFiles(_files(input, store), checked(reading, of_records=True), {}, skip_broken)
    records = as_records(writer, files, Roles(), None, given["progress"], revise=revise, allow_jumps=allow_jumps)
    result = dm.monitor(records, store=writer, by=given.get("by"), revise=revise, **rest)
    summary = of_stream(result, news(writer, "stream", result), fail_on_change, records.history)
    return summaries.with_input(records.history, summary)


def _histories(store: Objects | None, name: str) -> list[History]:
    if store is None or store.root() is None:
        raise InputError(f"There is no store at {redacted(name)}. Check the path.")
    return [history for kind in KINDS if (history := History(store, kind)).manifest != Manifest()]


def status(store: str) -> Summary:
    objects = Objects(store)
    histories, saved = _histories(objects, store), objects.get_json(PROGRESS) or {}
    return summaries.of_status(attributes(objects), running(objects), saved.get("done"), histories)


def forget(
    store: str, file: Sequence[str] = (), before: str | None = None, dry_run: bool = False, yes: bool = False
) -> Summary:
    from daskmds.novelty import acceptance as of_watch
    from daskmds.stream import acceptance as of_stream

    if not file and before is None:
        raise InputError("Say what is to go, as --file NAME or --before TIME.")
    with writing(None if dry_run else store) as writer:
        histories = _histories(writer or existing(store), store)
        if before is not None and (objects := histories and histories[0].store):
            of_watch.refuse_forgetting(objects, before)
        losses = forgetting.drop(histories, list(file), before)
        for history in (history for history in histories if history.kind == "records"):
            of_stream.refuse_forgetting(history)
        click.echo("\n".join(summaries.of_losses(losses)))
        if writer is None or (sys.stdin and sys.stdin.isatty() and not yes and not click.confirm("Forget them?")):
            return Summary(["Nothing was changed."], {})
        forgetting.commit(histories, writer)
    again = " A file that is still in the job's input is then taken in again." if file else ""
    return Summary([f"Forgotten. Run the job again for new results.{again}"], {})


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
    from daskmds.cli.monitoring import of_stream
    from daskmds.store.alarms import news

    store = str(Path(out, "fridge.zarr"))
    fridge = simulate.fridge_year()[::4]
    atlas = dm.salient_map(fridge, "6h", store, revise=True, progress=True)
    lines = ["A simulated year of a fridge:", *summaries.of_map(atlas).lines]
    lines += report(store, [str(Path(out, f"fridge.{kind}")) for kind in ("png", "html")], "season").lines
    store = str(Path(out, "stream.zarr"))
    result = dm.monitor(simulate.swapped_items(), 500, 1, store=store, revise=True)
    lines += [
        "",
        "A simulated binary stream, in which items change groups:",
        *of_stream(result, news(None, "stream", result)).lines,
    ]
    return Summary(lines + report(store, [str(Path(out, f"stream.{kind}")) for kind in ("png", "html")]).lines, {})
