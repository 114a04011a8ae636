"""`monitor`."""

from contextlib import ExitStack
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from daskmds import durations
from daskmds.errors import InputError, whole_number
from daskmds.progress import progress_bar
from daskmds.store.checkpoints import Checkpoints
from daskmds.store.objects import Location
from daskmds.store.results import announce, current, fingerprint, publish
from daskmds.store.writer import Writer, writing
from daskmds.stream.batches import Roles
from daskmds.stream.dataset import assemble
from daskmds.stream.epochs import Settings, analyse
from daskmds.stream.frames import Framing
from daskmds.stream.intake import take_in
from daskmds.stream.ledger import Frames, Ledger
from daskmds.stream.memo import load_memo, save_memo
from daskmds.stream.sources import source_of


def monitor(
    records: Any,
    frame: durations.Length | None = None,
    reference: int = 28,
    refresh: int | None = None,
    components: int = 4,
    time: Any = None,
    store: Location | Writer | None = None,
    *,
    by: Any = None,
    record: Any = None,
    item: Any = None,
    clusters: int | None = None,
    max_items: int = 1000,
    block: durations.Length | None = None,
    alpha: float = 0.05,
    min_effect: float = 0.1,
    seed: int = 0,
    revise: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """Map the items of a binary stream, follow them from frame to frame, and name what changes.

    Parameters
    ----------
    records, frame, time, by, record, item
        As for `burt_tables`.
    reference : int
        The first so many frames are the reference.
    refresh : int, optional
        After so many frames, the latest `reference` frames become the reference.
    components : int
        The axes of the map, on all of which items are clustered.
    store : path or URL, optional
        A Zarr store for the result. A later call on it takes in the records that are new.
    clusters : int, optional
        The number of groups of items. By default it is chosen.
    max_items : int
        The fit takes this many of the reference's most frequent items.
    block : int or duration, optional
        The records that the change test keeps together. By default it is chosen from their autocorrelation.
    alpha : float
        The level of the change test.
    min_effect : float
        The least change that counts: of a correlation, or of the arcsine of the root of a prevalence.
    seed : int
        Of the permutations.
    revise : bool
        Let records or parameters that contradict the store's replace them.
    progress : bool, optional
        Show progress on stderr. By default only on a terminal or in a notebook.

    Returns
    -------
    xarray.Dataset
        By frame, ``position``, ``p_value``, ``changed``, ``onset``, ``moved`` and ``status``; by epoch, the MCA.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> result = dm.monitor(daskmds.simulate.swapped_items(), frame=500, reference=1)
    >>> result["item"][result["moved"][5]].values.tolist()
    ['item 1', 'item 25']
    """
    framing = Framing.asked(frame, by)
    if block is not None:
        is_rows = durations.is_count(block)
        block = (
            durations.count("block", block, 1) if is_rows else durations.spell(durations.nanoseconds("block", block))
        )
    settings = Settings(
        whole_number("reference", reference, 1),
        None if refresh is None else whole_number("refresh", refresh, 1),
        whole_number("components", components, 1, 100),
        None if clusters is None else whole_number("clusters", clusters, 1),
        whole_number("max_items", max_items, 2, 4000),
        block,
        _within("alpha", alpha, 0.001, 0.5),
        _within("min_effect", min_effect, 0, 2),
        whole_number("seed", seed, 0),
    )
    with writing(store) as writer, ExitStack() as cleanup:
        ledger, (known, facts) = Ledger(writer, cleanup), load_memo(writer)
        roles = Roles(time, by, record, item)
        source = source_of(records, roles, True, ledger.facts["files"])
        timed, framing = source.roles.time is not None, framing.of(source)
        if isinstance(block, str) and not timed:
            raise InputError(f"block={block!r} is a duration, but the records have no time column. Give a count.")
        kind = "rows" if framing.rows else "time" if framing.span else f"column {framing.by}"
        reading = {"form": source.form, "frames by": kind, "timed": timed, "timezone": source.zone}
        asked = ledger.facts["asked"] if source.asked is None else source.asked
        reading |= {option: asked.get(option) for option in ("where", "columns", "ignore")}
        options = {"frame": framing.described().get("frame"), **settings._asdict()}
        stored = ledger.facts.get("reading", reading) | facts.get("options", options)
        different = [name for name, value in (reading | options).items() if stored[name] != value]
        if writer and different and not revise:
            raise InputError(
                f"{writer.name} holds a stream with {different[0]}={stored[different[0]]!r}, not "
                f"{(reading | options)[different[0]]!r}. Name another store, or set revise to replace it."
            )
        if reading.keys() & different:
            ledger.clear()
            source = source_of(records, roles, True)
        ledger.facts |= {
            "reading": reading,
            "asked": asked,
            "date_order": source.date_order or ledger.facts["date_order"],
        }
        with progress_bar("records", len(source.batches), progress) as advance:
            take_in(ledger, source, framing, revise, advance)
        return _finish(Frames(ledger, framing), settings, known, facts | {"options": options}, progress)


def _within(name: str, value: Any, low: float, high: float) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}.")
    return float(value)


def _finish(
    frames: Frames, settings: Settings, known: dict[str, Any], facts: dict[str, Any], progress: bool | None
) -> xr.Dataset:
    writer, reported = frames.ledger.writer, facts.get("reported", {})
    left = max(1, len(frames.keys) - len(reported))
    if writer:
        announce(writer, "stream")

    def done() -> None:
        advance(1)
        checkpoints.add(1)

    with (
        progress_bar("frames", left, progress) as advance,
        Checkpoints(writer, left, lambda held: save_memo(held, known, facts)) as checkpoints,
    ):
        references, outcomes = analyse(frames, settings, known, done)
    name = fingerprint([name for name, _ in references + outcomes], frames.ledger.items.tolist())
    result = current(writer, "stream", name)
    if result is None:
        result = assemble(frames, settings, [found for _, found in references], [found for _, found in outcomes])
        if writer:
            result.attrs["fingerprint"] = name
            publish(writer, "stream", result)
    # Saved last, so that a run killed before it could report a change leaves that to the next.
    columns = (result[name].values.tolist() for name in ("rows", "status", "onset"))
    states = dict(zip(map(str, result["frame"].values), map(list, zip(*columns, strict=True)), strict=True))
    if writer and (states != reported or len(known) > len(references + outcomes)):
        save_memo(writer, dict(references + outcomes), facts | {"reported": states})
    result.encoding["processed"] = np.array([reported.get(label) != state for label, state in states.items()])
    result.encoding["alarmed"] = np.array([reported.get(label, [False])[-1] for label in states])
    return result
