"""`monitor`."""

from numbers import Real
from typing import Any

import xarray as xr

from daskmds import durations
from daskmds.errors import InputError, refuse_changed, whole_number
from daskmds.history.held import History
from daskmds.history.records import as_records
from daskmds.progress import progress_bar
from daskmds.read.batches import Roles
from daskmds.store import alarms
from daskmds.store.cache import Cache
from daskmds.store.checkpoints import Checkpoints
from daskmds.store.objects import Location
from daskmds.store.results import current, fingerprint, publish
from daskmds.store.writer import Writer, writing
from daskmds.stream.dataset import assemble
from daskmds.stream.epochs import Outcome, Reference, Settings, analyse
from daskmds.stream.framed import Frames
from daskmds.stream.frames import Framing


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
    overlap: str | None = None,
    allow_jumps: bool = False,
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
    with writing(store) as writer:
        flags = {"revise": revise, "allow_jumps": allow_jumps or not framing.span}
        records = as_records(writer, records, Roles(time, by, record, item), overlap, progress, **flags)
        history, timed = records.history, records.kind["a clock"]
        if isinstance(block, str) and not timed:
            raise InputError(f"block={block!r} is a duration, but the records have no time column. Give a count.")
        framing = framing.of(timed, history.manifest.zone(), records.order)
        options = {"frame": framing.described().get("frame"), **settings._asdict()}
        if not revise:
            refuse_changed(history.manifest.settings, options, "a stream")
        frames = Frames(records, framing)
        if len(frames.keys) < settings.reference:
            keeper = None if history.revised else writer  # a young stream must be able to grow
            history.commit(keeper)
            raise InputError(
                f"The reference is {settings.reference} frames, but the records fill only {len(frames.keys)}. Give a "
                "shorter reference or frame"
                + (", or run again with more records: the store keeps these." if keeper else ".")
            )
        history.manifest.settings = options
        return _finish(history, frames, settings, writer, progress)


def _within(name: str, value: Any, low: float, high: float) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}.")
    return float(value)


def _finish(
    history: History, frames: Frames, settings: Settings, writer: Writer | None, progress: bool | None
) -> xr.Dataset:
    items = frames.items.tolist()
    fits, known = Cache(writer, Reference, items), Cache(writer, Outcome, items)
    left = max(1, len(frames.keys) - len(known))

    def save(writer: Writer) -> None:
        fits.save(writer)
        known.save(writer)

    with (
        progress_bar("frames", len(frames.keys), progress) as advance,
        Checkpoints(writer, left, save) as checkpoints,
    ):
        references, outcomes = analyse(frames, settings, fits, known, advance, lambda: checkpoints.add(1))
    name = fingerprint([name for name, _ in references + outcomes], items)
    result = current(writer, "stream", name)
    is_stored = result is not None
    if result is None:
        result = assemble(frames, settings, [found for _, found in references], [found for _, found in outcomes])
    if writer:
        history.commit(writer)
        if not is_stored:
            result.attrs["fingerprint"] = name
            publish(writer, "stream", result)
        for cache, names in (frames.cache, frames.index_names), (fits, dict(references)), (known, dict(outcomes)):
            cache.save(writer, only=names)
        writer.on_success.append(lambda: alarms.deliver(writer, "stream", result))
    return result
