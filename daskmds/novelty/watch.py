"""`watch`."""

from typing import Any

import xarray as xr

from daskmds.durations import Length
from daskmds.errors import refuse_changed, whole_number
from daskmds.history.series import Series
from daskmds.history.source import as_series
from daskmds.novelty import acceptance
from daskmds.novelty.cache import Measures
from daskmds.novelty.dataset import assemble
from daskmds.novelty.frames import Cut, cut
from daskmds.novelty.verdicts import Verdict, verdicts
from daskmds.profile.options import present_in, window_in
from daskmds.profile.windows import rescaled
from daskmds.progress import progress_bar
from daskmds.store import alarms
from daskmds.store.checkpoints import Checkpoints
from daskmds.store.objects import Location
from daskmds.store.results import keep
from daskmds.store.writer import Writer, writing


def watch(
    series: Any,
    window: Length | None = None,
    frame: Length = "1D",
    reference: int = 14,
    store: Location | Writer | None = None,
    *,
    revise: bool = False,
    allow_jumps: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """Judge each frame of a series against its past, in shape, size and level.

    Parameters
    ----------
    series : array-like
        As for `matrix_profile`.
    window : int or duration
        The length of the shapes that are compared, at most a frame. By default the store's.
    frame : int or duration
        A count of samples, or a duration.
    reference : int
        The first so many frames with enough readings are taken as healthy. The past is up to eight times as many.
    store : path or URL, optional
        A Zarr store for the result, which a map may share. A later call on it measures only the new frames.
    revise, allow_jumps, progress
        As for `matrix_profile`.

    Returns
    -------
    xarray.Dataset
        By frame: ``unusual``, ``onset``, ``score``, ``status``, the ``reason``, and the ``start`` and ``neighbor``
        of its most unusual window.

    Examples
    --------
    >>> import daskmds as dm, daskmds.simulate
    >>> power = daskmds.simulate.fridge_year(days=20)
    >>> power[-2 * 1440 :] *= 1.4
    >>> dm.watch(power, "4h")["onset"].values.nonzero()
    (array([18]),)
    """
    reference = whole_number("reference", reference, 3, 10_000)
    with writing(store) as writer:
        given = as_series(writer, series, revise, allow_jumps)
        array, m = given.array, _window(window, given)
        values, factor = rescaled(array.values)
        present_in(values)
        frames = cut(array, values, frame, m)
        options = {"window": m, "frame": frames.facts["frame"], "reference": reference}
        manifest, step = given.history.manifest, array.attrs.get("step")
        if not revise and manifest.watching.get("step") == step:  # on another step, a duration is another count
            refuse_changed(manifest.watching, options, "a watch")
        manifest.watching = options | {"step": step}
        accepted = acceptance.accepted_frames(writer, frames, factor)
        given.history.commit(writer)
        judged = _judged(frames, reference, accepted, writer, progress)
        result = acceptance.with_accepted(assemble(array, frames, judged, factor), accepted).assign_attrs(options)
        if writer:
            keep(writer, "watch", result)
            writer.on_success.append(lambda: alarms.deliver(writer, "watch", result))
        return result


def _window(window: Length | None, series: Series) -> int:
    manifest, step = series.history.manifest, series.array.attrs.get("step")
    stored = (own["window"] for own in (manifest.watching, manifest.settings) if own and own.get("step", step) == step)
    return window_in(next(stored, None) if window is None else window, series.array)


def _judged(
    frames: Cut, reference: int, accepted: set[int], writer: Writer | None, progress: bool | None
) -> dict[int, Verdict | None]:
    over = frames.frames[: len(frames.frames) - frames.is_filling]
    covered, measures = {k: frame for k, frame in enumerate(over) if frame.is_covered}, Measures(writer, frames)
    judged: dict[int, Verdict | None] = {}
    with (
        progress_bar("frames", len(covered), progress) as advance,
        Checkpoints(writer, max(1, len(covered) - len(measures.known)), measures.known.save) as checkpoints,
    ):
        measures.on_measured = lambda: checkpoints.add(1)
        for number, verdict in verdicts(covered, reference, accepted, measures):
            judged[number] = verdict
            advance(1)
    if writer:
        measures.known.save(writer, only=measures.used)
    return judged
