"""`monitor`."""

from collections.abc import Sequence
from functools import cache
from numbers import Real
from typing import Any

import xarray as xr
from threadpoolctl import ThreadpoolController

from daskmds import durations
from daskmds.errors import InputError, refuse_changed, whole_number
from daskmds.history.held import History
from daskmds.history.records import as_records
from daskmds.progress import progress_bar
from daskmds.read.batches import Roles
from daskmds.store import alarms
from daskmds.store.checkpoints import Checkpoints
from daskmds.store.objects import Location
from daskmds.store.results import keep
from daskmds.store.writer import Writer, writing
from daskmds.stream import schedule
from daskmds.stream.acceptance import accepted_in
from daskmds.stream.analysis import Analysis
from daskmds.stream.dataset import assemble
from daskmds.stream.framed import Frames
from daskmds.stream.frames import Framing
from daskmds.stream.outcomes import Outcome
from daskmds.stream.settings import Settings


def monitor(
    records: Any,
    frame: durations.Length | None = None,
    reference: int | str | Sequence[Any] | slice = 28,
    refresh: int | None = None,
    components: int = 4,
    time: Any = None,
    store: Location | Writer | None = None,
    *,
    by: Any = None,
    record: Any = None,
    item: Any = None,
    cycle: durations.Length | None = None,
    clusters: int | None = None,
    min_count: int | None = None,
    max_items: int = 1000,
    block: durations.Length | None = None,
    alpha: float = 0.05,
    min_effect: float = 0.1,
    seed: int = 0,
    revise: bool = False,
    overlap: str | None = None,
    allow_jumps: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """Map the items of a binary stream, follow them from frame to frame, and name what changes.

    Parameters
    ----------
    records, frame, time, by, record, item
        As for `burt_tables`.
    reference : int, or a first and a last date
        The first so many frames with records are the reference; or those that begin within the dates, given as a pair
        or as ``"2024-03-01/2024-03-28"``.
    refresh : int, optional
        After so many frames, the latest `reference` frames become the reference.
    components : int
        The axes of the map, on all of which items are clustered.
    store : path or URL, optional
        A Zarr store for the result. A later call on it takes in the records that are new.
    cycle : int or duration, optional
        Frames are compared with those at the same point of it. A day or a week is found unasked; 1 is none.
    min_count : int, optional
        Items in fewer of the reference's records are only projected on the map. By default it is chosen.
    clusters : int, optional
        The number of groups of items. By default it is chosen.
    max_items : int
        The fit takes this many of the reference's most frequent items.
    block : int or duration, optional
        The records that the change test keeps together. By default it is chosen from their autocorrelation.
    alpha : float
        The level of the change test. The rate of false onsets goes with it.
    min_effect : float
        The least change that counts: of a correlation, or of the arcsine of the root of a prevalence.
    seed : int
        Of the permutations.
    revise : bool
        Let the input change stored records, and the options differ from the store's.
    overlap : {"repeat", "add"}, optional
        How records count where they overlap others, and that cannot be told.
    allow_jumps : bool
        Take stamps that lie years from the others.
    progress : bool, optional
        Show progress on stderr. By default only on a terminal or in a notebook.

    Returns
    -------
    xarray.Dataset
        The episodes; by frame, ``item_onset``, ``position``, ``p_value``, ``moved`` and ``status``; by epoch, the MCA.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> result = dm.monitor(daskmds.simulate.swapped_items(), frame=500, reference=1)
    >>> result["item"][result["item_onset"][5]].values.tolist()
    ['item 1', 'item 25']
    """
    framing = Framing.asked(frame, by)
    settings = Settings(
        schedule.asked(reference),
        None if refresh is None else whole_number("refresh", refresh, 1),
        whole_number("components", components, 1, 100),
        None if clusters is None else whole_number("clusters", clusters, 1),
        whole_number("max_items", max_items, 2, 4000),
        _length("block", block),
        _within("alpha", alpha, 0.001, 0.5),
        _within("min_effect", min_effect, 0, 2),
        whole_number("seed", seed, 0),
        _length("cycle", cycle),
        None if min_count is None else whole_number("min_count", min_count, 0),
    )
    with writing(store) as writer:
        flags = {"revise": revise, "allow_jumps": allow_jumps or not framing.span}
        records = as_records(writer, records, Roles(time, by, record, item), overlap, progress, **flags)
        history, timed = records.history, records.kind["a clock"]
        if isinstance(settings.block, str) and not timed:
            raise InputError(f"block={block!r} is a duration, but the records have no time column. Give a count.")
        framing = framing.of(timed, history.manifest.zone(), records.order)
        options = {"frame": framing.described().get("frame"), **settings._asdict()}
        if not revise:
            refuse_changed(history.manifest.settings, options, "a stream")
        frames = Frames(records, framing)
        try:
            beginning = schedule.beginning(settings.reference, settings.cycle, frames)
        except schedule.TooFewFrames as error:
            keeper = None if history.revised else writer  # a young stream must be able to grow
            history.commit(keeper)
            more = ", or run again with more records: the store keeps these." if keeper else "."
            raise InputError(f"{error}{more}") from None
        history.manifest.settings = options
        return _finish(history, Analysis(frames, settings, beginning, writer), writer, progress)


def _length(name: str, value: durations.Length | None) -> int | str | None:
    if value is None:
        return None
    return (
        durations.count(name, value, 1)
        if durations.is_count(value)
        else durations.spell(durations.nanoseconds(name, value))
    )


def _within(name: str, value: Any, low: float, high: float) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}.")
    return float(value)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _finish(history: History, analysis: Analysis, writer: Writer | None, progress: bool | None) -> xr.Dataset:
    frames, accepted = analysis.frames, accepted_in(writer, analysis.frames)
    count = len(frames.keys)
    left = max(1, count - len(analysis.caches[Outcome]))
    with (
        progress_bar("frames", count, progress) as advance,
        Checkpoints(writer, left, analysis.save) as checkpoints,
        _libraries().limit(limits=1, user_api="blas"),  # under Dask's threads, its own take half as long again
    ):
        findings = analysis.run(accepted, advance, lambda: checkpoints.add(1))
    result = assemble(frames, analysis.settings, findings)
    if writer:
        history.commit(writer)
        keep(writer, "stream", result)
        frames.cache.save(writer, only=frames.index_names)
        analysis.save(writer, only_used=True)
        writer.on_success.append(lambda: alarms.deliver(writer, "stream", result))
    return result
