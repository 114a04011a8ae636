"""What `daskmds monitor` reports: the verdict, what is still open, and then the rest."""

from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskmds.cli.summaries import Summary, alarm_status, as_rows
from daskmds.errors import counted, listing
from daskmds.history.held import History
from daskmds.read.events import LINES
from daskmds.read.thresholds import NO_READING
from daskmds.store.alarms import TESTED, News
from daskmds.variables import meanings
from daskmds.view import stream_captions
from daskmds.view.captions import frame_names

_MOST_LINES = 20
_ASIDE = {"constant": "always on in", "absent": "new since", "rare": "rare in"}


def _episodes(result: xr.Dataset, is_new: Any) -> pd.DataFrame:
    """The open ones first, and then by size."""
    table = stream_captions.rows_along(result, "episode").assign(new=is_new)
    for name in "frame", "since", "last":
        table[name] = frame_names(result, table[name].to_numpy())
    return table.sort_values(["open", "size"], ascending=False, kind="stable")


def _few(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"And {more:,} more, which --json lists."] if more > 0 else lines


def _onset(episode: Any) -> str:
    gathered = f", in the frames from {episode.since} on" * (episode.since != episode.frame)
    ended = "" if episode.open else f" It lasted until {episode.last}."
    return f"{episode.frame}: a change begins: {episode.sentence}{gathered}.{ended}"


def _still_open(result: xr.Dataset, episode: Any) -> str:
    line = f"Still open, since {episode.frame}: {episode.sentence}"
    shares = result["prevalence"].sel(item=episode.item).values[result["status"].values == TESTED]
    if episode.partner or not len(shares) or np.isnan(shares[-1]):
        return f"{line}."
    return f"{line}; {shares[-1]:.1%} in the last frame tested."


def _verdict(count: int, states: Any) -> str:
    """`states` are those of this run's frames."""
    tested, untested = (states.tolist().count(state) for state in ("tested", "too little data"))
    if count:
        return f"{counted(count, 'new alarm')}:"
    if untested:
        return f"No new alarm, but {counted(untested, 'frame')} could not be tested."
    if tested:
        return f"No new alarm in the {counted(tested, 'frame')} tested in this run."
    if not len(states):
        return "No new alarm: no frame has new records."
    return f"Nothing was tested in this run: the last frame is {states[-1].replace('reference', 'in the reference')}."


def _frames(result: xr.Dataset, is_new: Any) -> list[dict[str, Any]]:
    items, findings = result["item"].values, stream_captions.by_frame(result, "finding")
    columns = {"frame": frame_names(result), "status": meanings(result["status"]).tolist(), "new": is_new.tolist()}
    columns |= {name: result[name].values.tolist() for name in ("rows", "reason", "changed", "onset")}
    columns["p_value"] = [None if np.isnan(p_value) else p_value for p_value in result["p_value"].values.tolist()]
    columns["items"] = [items[moved].tolist() for moved in result["moved"].values]
    columns["findings"] = [findings[k]["sentence"].tolist() if k in findings else [] for k in range(len(is_new))]
    return as_rows(columns)


def _aside(result: xr.Dataset) -> list[str]:
    items, fitted, lines = result["item"].values, meanings(result["item_status"])[-1], []
    for kind, why in _ASIDE.items():
        if len(aside := items[fitted == kind]):
            lines.append(f"Left out of the fit, as {why} the reference: {listing(aside, 6)}.")
    if len(left_out := result["left_out"].values):
        lines.append(f"Too rare to place on the map: {listing(left_out, 6)}.")
    return lines


def _unread(history: History) -> list[str]:
    """One dead sensor takes all the rows with it."""
    count = history.counts["rows incomplete"]
    if count <= max(0, history.rows - history.rows_before):
        return []
    names = listing((name for name, _ in history.lacking.most_common()), 5)
    return [f"Most new rows, {count:,}, were left out for lack of a reading in {names}. {NO_READING}."]


def _log(history: History) -> list[str]:
    lines = history.manifest.held()[0].kind.get(LINES)
    return [f"The log's lines were read as {lines}, in slots of {history.manifest.options['slot']}."] if lines else []


def of_stream(result: xr.Dataset, news: News, fail_on_change: bool = False, history: History | None = None) -> Summary:
    unread = _unread(history) if history else []
    frames, states = _frames(result, news.is_new), meanings(result["status"])
    episodes = _episodes(result, news.episodes)
    new, old = episodes[episodes["new"]], episodes[~episodes["new"]]
    # An episode ends in the frame after its last.
    followed = {one["frame"] for one, following in pairwise(frames) if following["new"]}
    ended = old[~old["open"] & ~old["accepted"] & old["last"].isin(followed)]
    lines = [_verdict(len(new), states[news.has_changed]), *_few([_onset(own) for own in new.itertuples()])]
    lines = lines + unread if len(new) else unread + lines
    lines += _few([_still_open(result, own) for own in old[old["open"]].itertuples()])
    lines += ["If what is open is the new normal, run `daskmds accept`."] * bool(episodes["open"].any())
    lines += _few(
        [f"Back to normal: {own.item}, after its episode from {own.frame} to {own.last}." for own in ended.itertuples()]
    )
    untested = [frame for frame in frames if frame["new"] and frame["reason"]]
    for reason, own in groupby(sorted(untested, key=itemgetter("reason")), itemgetter("reason")):
        lines.append(f"Too little data in {listing((frame['frame'] for frame in own), 5)}: {reason}.")
    lines += [stream_captions.watched(result), *_aside(result), *(_log(history) if history else ())]
    facts = {**result.attrs, "frames": frames, "episodes": episodes.to_dict("records")}
    return Summary(lines, facts, alarm_status(states, news, bool(unread)) * fail_on_change)


def of_acceptance(result: xr.Dataset) -> str:
    if not len(items := result["episode_item"].values):
        return "No episode is open, so nothing was changed."
    return f"Accepted as the new normal: {listing(items)}."
