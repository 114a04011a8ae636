"""What `daskmds watch` and `daskmds accept` report."""

from typing import Any

import numpy as np
import xarray as xr

from daskmds import durations
from daskmds.cli.summaries import Summary, alarm_status, as_rows, local_moments, of_reading
from daskmds.errors import counted
from daskmds.novelty.acceptance import open_episode
from daskmds.store.alarms import News
from daskmds.store.writer import Writer
from daskmds.variables import meanings
from daskmds.view import captions

_HEARD = "history/heard.json"
_EARLY = 0.1  # of a frame: a job that runs once a frame may start so much early, as when summer time begins
_MOST_LINES = 20


def silence(writer: Writer, result: xr.Dataset, most: int | None, now: float) -> float:
    """The seconds since a run last brought a new reading, if that is too long; else 0. `most` is in nanoseconds."""
    frame, readings = result.attrs["frame"], result["samples"].values
    usual = (1 - _EARLY) * durations.nanoseconds("frame", frame) if isinstance(frame, str) else np.inf
    limit = (most or usual) / 1e9
    last = np.flatnonzero(readings)[-1]
    latest, heard = [str(result["frame"].values[last]), int(readings[last])], writer.get_json(_HEARD) or {}
    if heard.get("latest") != latest:
        writer.on_success.append(lambda: writer.put_json(_HEARD, {"latest": latest, "at": now}))
        return 0
    return now - heard["at"] if now - heard["at"] > limit else 0


def _frames(result: xr.Dataset, is_new: Any) -> list[dict[str, Any]]:
    names = "unusual", "onset", "accepted", "score", "reason", "finding", "start", "neighbor", "missing"
    columns = {"frame": captions.frame_names(result), "status": meanings(result["status"]).tolist()}
    columns |= {"new": is_new.tolist()} | {name: result[name].values.tolist() for name in names}
    columns["score"] = [None if np.isnan(score) else score for score in columns["score"]]
    columns |= {name: local_moments(result, result[name]) for name in ("time", "neighbor_time")}
    return as_rows(columns)


def _line(frame: dict[str, Any]) -> str:
    if not frame["unusual"]:
        what = "the logger was silent" if frame["reason"] else "ordinary, but the logger was silent for a time"
        return f"{frame['frame']}: {what}: {frame['missing']:.0%} of it has no readings."
    nearest = f", and its nearest earlier one at {frame['neighbor_time']}" * bool(frame["neighbor_time"])
    return (
        f"{frame['frame']}: {'unusual' if frame['onset'] else 'still unusual'} in {frame['reason']} (score "
        f"{frame['score']:.3g}): {frame['finding']}. The most unusual window is at {frame['time']}{nearest}."
    )


def of_watch(result: xr.Dataset, news: News, silent: float, fail_on_change: bool) -> Summary:
    # After `forget`, old frames are judged by another past. An episode among them that has ended pages nobody.
    episode = open_episode(result)
    is_live = news.has_changed | np.isin(range(result.sizes["frame"]), episode)
    news = news._replace(is_unreported=news.is_unreported & is_live)
    frames, new = _frames(result, news.is_new), news.is_new
    has_hole = (result["missing"].values > 0.1) & (meanings(result["status"]) == "tested")
    told = np.flatnonzero(new & ((result["reason"].values != "") | has_hole))
    lines = [f"The logger is silent: no run has brought a new reading for {durations.about(silent)}."] * bool(silent)
    lines += [captions.present_state(result)]
    if new.any() and all(frames[k]["status"] == "still filling" for k in np.flatnonzero(new)):
        lines += [f"No frame has ended since the last run: the readings stop within {frames[-1]['frame']}."]
    lines += ["If that is the new normal, run `daskmds accept`."] * bool(len(episode))
    lines += [f"New in this run: {counted(new.sum(), 'frame')}." if new.any() else "There are no new readings."]
    lines += [f"  {counted(len(told) - _MOST_LINES, 'earlier one')} are not listed."] * (len(told) > _MOST_LINES)
    lines += [f"  {_line(frames[k])}" for k in told[-_MOST_LINES:]]
    lines += [captions.judged(result), *of_reading(result.attrs, result.attrs["samples"])]
    states = meanings(result["status"])
    states[0] = "reference"  # the first frame may have begun before the logger
    facts = {**result.attrs, "silent_seconds": silent, "frames": frames}
    return Summary(lines, facts, alarm_status(states, news, bool(silent)) * fail_on_change)


def of_acceptance(episode: xr.Dataset) -> str:
    if not (names := captions.frame_names(episode)):
        return "Nothing is unusual now, so nothing was changed."
    return f"Accepted as the new normal: {counted(len(names), 'frame')}, from {names[0]} on."
