"""What a command reports: lines for people, and facts for programs."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from daskmds.cli.exits import CHANGED, UNTESTED
from daskmds.durations import about, stamp
from daskmds.errors import counted, listing
from daskmds.history.held import History
from daskmds.history.manifest import Entry, span
from daskmds.store.alarms import News
from daskmds.variables import amount
from daskmds.view import captions
from daskmds.view.colours import clock


class Summary(NamedTuple):
    lines: list[str]
    facts: dict[str, Any]
    status: int = 0


def of_reading(facts: dict[str, Any], samples: int) -> list[str]:
    """What the reader did, by the attributes of its series."""
    grid = f"{samples:,} samples"
    if "step" in facts:
        zone = "" if facts["timezone"] == "none" else " UTC"
        grid = f"{samples:,} steps of {facts['step']}, from {facts['first_time']} to {facts['last_time']}{zone}"
        grid += f", each as its {facts['how']}" * (facts["rows_read"] != samples or facts["how"] != "mean")
    rows = {
        "rows_repeated": "repeated and counted once",
        "rows_averaged": "superseded on their stamp"
        if facts.get("how") == "mean over time"
        else "averaged on one stamp",
        "rows_duplicated": "settled by duplicates",
        "rows_added": "added to another of their stamp",
        "rows_passed_over": "passed over, as totals or for want of a time",
    }
    held = f"{facts['samples_held']:,} held (max_gap {facts['max_gap']}), " if facts.get("samples_held") else ""
    return [
        f"Read {facts['rows_read']:,} rows into {grid}.",
        f"Rows: {', '.join(f'{facts[key]:,} {what}' for key, what in rows.items() if key in facts)}.",
        f"Samples: {held}{facts['samples_missing']:,} missing.",
    ]


def _reading(result: xr.Dataset, samples: int) -> list[str]:
    *lines, last = of_reading(result.attrs, samples)
    lines.append(f"{last} Windows lost to gaps: {result.attrs['windows_lost']:.1%}.")
    return (
        lines
        + ["The profile is approximate. Run again without --approximate to make it exact."]
        * result.attrs["approximate"]
    )


def _set_aside(history: History) -> list[str]:
    return [f"Set aside until it is mended: {fault}" for fault in history.manifest.set_aside.values()]


def with_input(history: History, summary: Summary) -> Summary:
    """Add what the run did with its input."""
    counts, taken = history.counts, history.taken
    names = f" ({listing((name.rpartition('/')[2] for name in taken), 5)})" if taken else ""
    lines = [f"Files: {len(taken):,} taken{names}, {counts['files unchanged']:,} unchanged."]
    gained = history.rows - history.rows_before
    lines[0] += f" The history holds {counted(history.rows, 'row')} ({gained:+,})." if history.store else ""
    lines += [f"Without rows: {listing(history.empty, 5)}."] if history.empty else []
    rows = {
        "rows kept": "kept from a file's last version, which the new one lacks",
        "rows replaced": "changed or dropped by revise",
        "rows forgotten": "set aside, as before the time that was forgotten",
        "rows incomplete": "left out for lack of a reading",
        "rows repeated": "in all repeated and counted once",
    }
    if done := [f"{counts[key]:,} {what}" for key, what in rows.items() if counts[key]]:
        lines[0] += f" Rows: {', '.join(done)}."
    facts: dict[str, Any] = {key.replace(" ", "_"): counts[key] for key in ("files unchanged", *rows)}
    facts |= {
        "rows_held": history.rows,
        "rows_gained": gained,
        "files_taken": taken,
        "files_empty": history.empty,
        "files_set_aside": history.manifest.set_aside,
    }
    return Summary([*summary.lines, *lines, *_set_aside(history)], facts | summary.facts, summary.status)


def _file(entry: Entry) -> dict[str, Any]:
    first, last = map(stamp, ends) if (ends := span(entry.parts)) else (None, None)
    return {"name": entry.name, "rows": entry.rows, "first": first, "last": last}


def _file_line(entry: Entry) -> str:
    file, zone = _file(entry), "" if entry.about["zone"] == "none" else " UTC"
    times = f", {file['first']} to {file['last']}{zone}" if file["first"] else ""
    return f"{entry.name}: {counted(entry.rows, 'row')}{times}" if entry.parts else f"{entry.name}: no rows of its own"


def of_losses(losses: list[tuple[Entry, int]]) -> list[str]:
    lines = [f"  {'all' if rows == entry.rows else f'{rows:,}'} of {_file_line(entry)}" for entry, rows in losses]
    return [f"To go: {counted(sum(rows for _, rows in losses), 'row')} of {counted(len(losses), 'file')}.", *lines]


def of_profile(profile: xr.Dataset) -> Summary:
    distance = profile["distance"]
    facts = {**profile.attrs, "samples": distance.size, "windows_matched": int(distance.count())}
    where = " in the other series" * ("against_samples" in facts) + " in their past" * facts.get("past_only", 0)
    line = f"Profile: {facts['windows_matched']:,} windows of {captions.window(profile)} have a neighbour{where}."
    if facts["windows_matched"]:
        ends = {"motif": int(np.nanargmin(distance)), "discord": int(np.nanargmax(distance))}
        for name, start in ends.items():
            facts[name] = {"start": start, "neighbor": int(profile["neighbor"][start])}
            facts[name]["distance"] = float(distance[start])
        best, worst = local_moments(profile, distance[distance.dims[0]][list(ends.values())])
        line += f" The closest starts at {best}, the farthest at {worst}."
    return Summary([*_reading(profile, distance.size), line], facts)


def of_map(atlas: xr.Dataset) -> Summary:
    columns = {"family": atlas["pattern"].values.tolist(), "size": atlas["family_size"].values.tolist()}
    columns["bits_saved"] = [round(bits) for bits in atlas["family_bits_saved"].values.tolist()]
    facts = {**atlas.attrs, "picks": atlas.sizes["subsequence"], "families": as_rows(columns)}
    facts["new_families"] = captions.new_families(atlas)
    lines = [*_reading(atlas, atlas.attrs["samples"]), *captions.chosen(atlas), captions.picked(atlas)]
    lines += captions.grown(atlas)
    if "window_rank" in atlas:
        facts["windows"] = captions.ranked_windows(atlas)
    if "discord_rank" in atlas:
        discords = atlas.isel(subsequence=atlas["discord_rank"].values > 0).sortby("discord_rank")
        names = {name: f"discord_{name}" for name in ("rank", "distance", "neighbor")} | {"start": "start"}
        columns = {name: discords[own].values.tolist() for name, own in names.items()}
        columns |= {
            "time": local_moments(atlas, discords["time"]),
            "neighbor_time": local_moments(atlas, discords["discord_neighbor_time"]),
        }
        facts["unusual"] = as_rows(columns)
        lines += [
            f"Discord {row['rank']}: {row['time']}, {amount(row['distance'], atlas['mean'].units)} from its "
            f"nearest match at {row['neighbor_time']}."
            for row in facts["unusual"]
        ]
    return Summary(lines, facts)


def as_rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def local_moments(result: xr.Dataset, times: xr.DataArray) -> list[str]:
    """As local clocks showed them."""
    zone = result.attrs.get("timezone", "none")
    return [
        moment + f" {zone}" * (zone != "none" and moment != "")
        for moment in captions.moments(clock(result, times.values)[0])
    ]


def of_search(found: xr.Dataset) -> Summary:
    columns = {name: found[name].values.tolist() for name in ("start", "distance")}
    matches = as_rows(columns | {"time": local_moments(found, found["time"])})
    lines = [*of_reading(found.attrs, found.attrs["samples"]), f"The nearest windows of {captions.window(found)}:"]
    lines += [f"  {row['time']}: distance {amount(row['distance'], found['distance'].units)}" for row in matches]
    return Summary(lines, {**found.attrs, "matches": matches})


def alarm_status(states: Any, news: News, is_silent: bool = False) -> int:
    """The exit status with --fail-on-change."""
    if news.is_unreported.any():
        return CHANGED
    new = states[news.is_new]
    is_settled = "too little data" not in new and ("tested" in new or "expected empty" in new)
    return UNTESTED if is_silent or (len(new) and not is_settled) else 0


def of_estimate(facts: dict[str, Any]) -> Summary:
    processors = counted(facts["gpus"], "GPU") if facts["gpus"] else f"{counted(facts['threads'], 'thread')} like these"
    lines = [
        f"{facts['samples']:,} samples, windows of {facts['window']:,}.",
        f"Tiles left: {facts['tiles']:,}, with {facts['pairs']:.2g} pairs of windows.",
        f"Memory: {facts['driver_bytes'] / 1e9:.2g} GB on the driver, {facts['thread_bytes'] / 1e6:.0f} MB a thread.",
        f"Estimated time: {about(facts['seconds'])} on {processors}.",
    ]
    return Summary(lines, facts)


def of_status(
    groups: dict[str, dict[str, Any]], claim: dict[str, Any] | None, saved: float | None, histories: list[History]
) -> Summary:
    facts: dict[str, Any] = {"groups": groups, "running": None, "done": saved, "files": [], "files_set_aside": {}}
    lines = []
    for name, attrs in groups.items():
        shown = [
            f"{key} {attrs[key]}" for key in ("window", "method", "frame", "reference", "last_time") if key in attrs
        ]
        lines.append(", ".join([f"{name}: {attrs['state']}", *shown]))
    if claim:
        facts["running"] = {"pid": claim["pid"], "host": claim["host"]}
        facts |= claim["progress"]
        left = f": {facts['done']:.1%} done, {about(facts['seconds_left'])} left" if claim["progress"] else ""
        lines.append(f"Running as process {claim['pid']} on {facts['running']['host']}{left}.")
    elif saved is not None:
        lines.append(f"A job stopped at {saved:.1%}. Run the same command again to finish it.")
    elif not groups or any(attrs["state"] != "finished" for attrs in groups.values()):
        lines.append("Not all results are there. Run the job again to finish them.")
    for history in histories:
        manifest = history.manifest
        limit = (
            ""
            if manifest.forgotten_before is None
            else f", with all before {stamp(manifest.forgotten_before)} forgotten"
        )
        entries = list(manifest.files.values()) if manifest.forgotten_before is None else manifest.held()
        lines += [f"Files of {history.kind}{limit}:", *(f"  {_file_line(e)}" for e in entries), *_set_aside(history)]
        facts["files"] += [_file(entry) | {"of": history.kind} for entry in entries]
        facts["files_set_aside"] |= manifest.set_aside
    return Summary(lines, facts)
