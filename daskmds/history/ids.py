"""Long tables in which one id stands for different records. A pure function of the files' lines."""

from collections.abc import Container, Mapping

import numpy as np
import pandas as pd

from daskmds.durations import DAY, MINUTE
from daskmds.errors import InputError
from daskmds.history.overlaps import TELLING, Hashes
from daskmds.read.batches import Batch
from daskmds.read.files import keys_in
from daskmds.read.forms import is_till


def by_day(ids: Hashes, times: np.ndarray | None) -> Hashes:
    return ids if times is None else ids + (times // DAY).astype(np.uint64)


def _keys(lines: list[Batch]) -> Hashes:
    return np.concatenate([by_day(batch.ids, batch.times) for batch in lines if batch.ids is not None])


def _records(lines: list[Batch]) -> pd.DataFrame:
    """By id and day: a hash of the items, and the earliest time."""
    times = np.concatenate([np.zeros(batch.rows, np.int64) if batch.times is None else batch.times for batch in lines])
    items = np.concatenate([batch.bare().hashes() for batch in lines])
    table = pd.DataFrame({"key": _keys(lines), "items": items, "time": times}).drop_duplicates(["key", "items"])
    return table.groupby("key").agg({"items": "sum", "time": "min"})


def _splitting(files: Mapping[str, list[Batch]], old: str, new: str) -> str | None:
    """What tells the records apart, if two files give the same ids to different ones."""
    one, other = _records(files[old]), _records(files[new])
    both = one.join(other.add_suffix(" too"), how="inner")
    theirs, is_timed = keys_in(new), files[new][0].times is not None
    keys = [key for key, value in keys_in(old).items() if theirs.get(key, value) != value]
    differ = both["items"] != both["items too"]
    if is_timed and not keys:
        differ &= (both["time"] - both["time too"]).abs() >= MINUTE
    (first, last), (start, end) = ((own["time"].min(), own["time"].max()) for own in (one, other))
    is_concurrent = is_timed and 2 * (min(last, end) - max(first, start)) >= min(last - first, end - start)
    least = min(len(one), len(other), 2 * TELLING if is_concurrent else len(one)) / 2
    return [*keys, "file"][0] if differ.sum() > max(least, len(both) / 2, 1) else None


def _clash(key: str, record: str, finding: str) -> InputError:
    return InputError(
        f"{finding}. If each {key} numbers its own records, set record={[key, *record.split(',')]!r}. "
        "If they are the same records, set overlap to 'repeat'."
    )


def _goes_with_time(lines: list[Batch], column: str, changes: int) -> bool:
    """Whether a column's changes within an id come with another stamp, unlike those of a line's quantity."""
    stamps = _keys(lines) + pd.util.hash_array(
        np.concatenate([batch.times for batch in lines if batch.times is not None])
    )
    tills = np.concatenate([batch.tills[column] for batch in lines if batch.tills])
    return len(pd.unique(stamps + tills)) - len(pd.unique(stamps)) < changes / 10


def _refuse_tills(name: str, lines: list[Batch], record: str) -> None:
    for column in {column for batch in lines for column in batch.tills or ()}:
        tills = np.concatenate([batch.tills[column] for batch in lines if batch.tills])
        keys, tills = _keys(lines)[tills != 0], tills[tills != 0]
        again = len(pd.unique(keys + tills)) - len(pd.unique(keys))
        if again > TELLING and (is_till(column) or _goes_with_time(lines, column, again)):
            raise _clash(column, record, f"In {name}, ids come again with another {column!r}")


def refuse_shared(files: Mapping[str, list[Batch]], arrivals: Container[str], record: str) -> None:
    """Refuse ids that come with several tills, or that two files give to other items, at another time if any."""
    names = [name for name, lines in files.items() if lines]
    for name in (name for name in names if name in arrivals):
        _refuse_tills(name, [batch for batch in files[name] if batch.tills], record)
    if len(names) < 2:
        return
    keys = [_keys(files[name]) for name in names]
    owners, (places, distinct) = np.arange(len(names)).repeat(list(map(len, keys))), pd.factorize(np.concatenate(keys))
    firsts = np.empty(len(distinct), np.int64)
    firsts[places[::-1]] = owners[::-1]
    again = firsts[places] != owners
    shared = pd.DataFrame({"old": firsts[places[again]], "new": owners[again], "key": places[again]}).drop_duplicates()
    for (j, k), count in shared.groupby(["old", "new"]).size().items():
        old, new = names[j], names[k]
        if count > 1 and (old in arrivals or new in arrivals) and (key := _splitting(files, old, new)):
            raise _clash(key, record, f"{new} has the record ids of {old}, with other items")
