"""Which columns of an event log hold its codes, and its ends or states."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from daskmds.errors import InputError, listing
from daskmds.read import time_columns
from daskmds.read.cells import TIMES, look, plain
from daskmds.read.contents import Facts
from daskmds.read.events import is_filled, state_of
from daskmds.read.numbers import distinct
from daskmds.read.parse import rows_where
from daskmds.read.schema import Where, clock_in
from daskmds.read.switches import is_usual, spellings_in
from daskmds.read.tables import Table
from daskmds.read.time_formats import Clock

# The likelier names first.
_CODES = (
    re.compile(r"((alarm|event|fault|error)[\W_]?)?code|item|family"),
    re.compile(r"(alarm|fault|error|tag)([\W_]?(id|name|no|number|tag))?"),
    re.compile(r"event([\W_]?name)?|message"),
)
_END_WORDS = set(
    """end ended ends ende endtime enddate stop stopped finish finished until to bis off out clear cleared closed
    resolved reset rtn went gone gegangen""".split()
)
_TIME_WORDS = set("time date datetime stamp timestamp ts at utc local alarm event".split())
_COUNTED_TIME = re.compile(r"\d{5,}([.,]\d*)?")  # a Unix time, or a spreadsheet's days
_STATE = re.compile(r"((alarm|event|is)[\W_]?)?(state|status|active|transition|edge|on[\W_]?off|zustand)")
_MAY_BE_STATE = re.compile(r"value|val|event|action")
_OTHER_SWITCH = re.compile(r"(?<![a-z])ack|quitt|enable|shelv|suppress")
_LABELS = set("alarm fault problem normal ok open closed in out".split())  # alone, these may be a severity or a place
_MOST_COLUMNS = 50  # that are searched


class Log(NamedTuple):
    """Without an end or a state, each line is a moment."""

    end: Clock | None = None
    state: int | None = None

    @property
    def columns(self) -> list[int]:
        return self.end.columns if self.end else [] if self.state is None else [self.state]

    @property
    def lines(self) -> str:
        return "intervals" if self.end else "moments" if self.state is None else "states"

    def noted(self, table: Table) -> Facts:
        """As a store keeps it, under the names of the options that would give it."""
        names = ",".join(table.names[k] for k in self.columns)
        return {"end": names if self.end else "", "state": "" if self.end else names}


def _searched(table: Table, taken: Collection[int | None]) -> list[int]:
    return [k for k in range(min(table.width, _MOST_COLUMNS)) if k not in taken]


def _words(table: Table, column: int, where: Where) -> Counter[str]:
    """Of the first rows, or those of them that are chosen."""
    chosen = rows_where(table.samples([column, *where]), where)[0][column]
    if not len(chosen) and column in where:
        return Counter(map(plain, where[column]))
    words, places = distinct(chosen if len(chosen) else table.sample(column))
    return Counter(plain(word) for word in words.take(places).to_pylist() if word)


def _holds_states(table: Table, column: int, asked: Facts) -> bool:
    if table.look(column) in (*TIMES, "other"):
        return False
    words, spellings = _words(table, column, {}), spellings_in(asked)
    return 2 * sum(count for word, count in words.items() if state_of(word, *spellings) >= 0) > words.total()


def code_column(table: Table) -> int | None:
    """By its name."""
    for pattern in _CODES:
        named = [k for k in _searched(table, ()) if pattern.fullmatch(plain(table.names[k]))]
        if found := [k for k in named if table.look(k) == "number" or not _holds_states(table, k, {})]:
            return None if found[1:] else found[0]
    return None


def named_ends(table: Table, taken: Collection[int | None]) -> list[int]:
    """The time columns whose names say end. Unless it is full of times, it must say no more, as "cleared by" does."""

    def is_end(k: int) -> bool:
        words = set(re.findall(r"[^\W_]+", plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", table.names[k]))))
        if not words & _END_WORDS:
            return False
        if table.look(k) in TIMES:
            return True
        if not words <= _END_WORDS | _TIME_WORDS or table.look(k) == "other":
            return False
        cells = list(map(str, table.sample(k).filter(is_filled(table.sample(k))).to_pylist()))
        return not cells or any(look(cell) in TIMES or _COUNTED_TIME.fullmatch(cell) for cell in cells)

    return list(filter(is_end, _searched(table, taken)))


def _is_clear(name: str, words: Collection[str], asked: Facts) -> bool | None:
    """Whether a column with these words clearly holds the states; None if it surely does not."""
    present, absent = spellings_in(asked)
    states = {word: state_of(word, present, absent) for word in words}
    known = [word for word, state in states.items() if state >= 0]
    # Any flag is written as 1, true or yes.
    worded = {word for word in known if word in ("on", "off", *present, *absent) or not is_usual(word)}
    has_both, is_named = {0, 1} <= set(states.values()), bool(_STATE.fullmatch(name))
    if not known:
        return None
    if len(known) < len(states):
        return False if is_named or (has_both and worded) else None
    is_hinted = bool(_MAY_BE_STATE.fullmatch(name))
    if is_named or worded - _LABELS or (has_both and (worded or is_hinted)):
        return not _OTHER_SWITCH.search(name)
    return False if has_both or is_hinted else None


def _possible_states(table: Table, asked: Facts, where: Where, taken: Collection[int]) -> dict[int, bool]:
    """The columns that may hold the states, and whether each clearly does."""
    one_valued = [k for k, wanted in where.items() if not wanted[1:]]
    free = [k for k in _searched(table, {*taken, *one_valued}) if table.look(k) not in (*TIMES, "other")]
    verdicts = {k: _is_clear(plain(table.names[k]), _words(table, k, where), asked) for k in free}
    return {k: is_clear for k, is_clear in verdicts.items() if is_clear is not None}


def _sole_state(table: Table, where: Where, possible: dict[int, bool]) -> int | None:
    clear = [k for k, is_clear in possible.items() if is_clear]
    if possible and len(clear) != 1:
        found = (f"{table.names[k]!r} (with {listing(_words(table, k, where), 4)})" for k in clear or possible)
        raise InputError(
            f"It is not clear whether a column of {table.file.name} says when a code goes on and off: "
            f"{' and '.join(found)} may. Name it as state, or set state=False to take each line as a moment."
        )
    return next(iter(clear), None)


def _refuse_both(table: Table, asked: Facts, end: int, state: int) -> None:
    """Beside ends, a state only says whether the event is over. Otherwise an OFF would stay on for ever."""
    words = distinct(table.sample(state).filter(~is_filled(table.sample(end))))[0].to_pylist()
    if any(state_of(word, *spellings_in(asked)) == 0 for word in words):
        raise InputError(
            f"{table.file.name} has lines that are off by {table.names[state]!r}, but have no {table.names[end]!r}. "
            "Say which counts: name it as state or as end."
        )


def _end_clock(table: Table, ends: list[int], clock: Clock, asked: Facts) -> Clock:
    looks = [table.look(k) for k in range(len(table.names))]
    is_empty = not is_filled(table.sample(ends[-1])).any()
    if not ends[1:] and "clock" in clock.roles and "date" in clock.roles and looks[ends[0]] == "clock":
        ends = [clock.roles["date"], *ends]
    if is_empty:  # its later cells are taken to be written as the times are
        return Clock(dict(zip(("date", "clock"), ends, strict=False)), clock.format, clock.is_unix)
    roles = time_columns.time_roles(table, {"time": ends}, looks)
    found = clock_in(table, roles, asked, clock._replace(is_span=False))
    assert found
    return found


def _asked_or_known(table: Table, option: str, asked: Facts, found: Facts) -> list[int] | None:
    """The columns that were given, or that earlier files had. None if they are still to be found."""
    if option in asked:
        return [] if asked[option] is False else [table.find(name, option) for name in table.listed(asked[option])]
    names = table.listed(found[option]) if found.get(option) else []
    is_there = names and set(map(plain, names)) <= set(map(plain, table.names))
    return [table.find(name, option) for name in names] if is_there else None


def log_of(
    table: Table, asked: Facts, found: Facts, where: Where, aside: set[int], like: Clock | None
) -> tuple[Clock, Log]:
    """`found` is what earlier files settled. The columns `aside` have another use, or none."""
    ends, states = (_asked_or_known(table, option, asked, found) for option in ("end", "state"))
    if ends and (ends == states or (not ends[1:] and not states and _holds_states(table, ends[0], asked))):
        ends, states = [], ends
    if ends and states:
        raise InputError("A log has either ends or states. Give one of end and state.")
    if states and states[1:]:
        raise InputError(f"state takes one column, not {asked['state']!r}.")
    timed = _asked_or_known(table, "time", asked, {}) or []
    if ends is None:
        ends = [] if states else named_ends(table, {*aside, *where, *timed})
        if ends[1:] and sorted(map(table.look, ends)) not in (["clock", "date"], ["nothing", "nothing"]):
            names = listing(table.names[k] for k in ends)
            raise InputError(f"{table.file.name} has several columns that may be the end: {names}. Choose with end.")
    taken = {*aside, *where, *ends, *(states or ())}
    looks = ["" if k in taken and k not in timed else table.look(k) for k in range(len(table.names))]
    clock = clock_in(table, time_columns.time_roles(table, asked, looks), asked, like)
    if clock is None:
        raise InputError(f"A log needs a time. Name it as time; {table.file.name} has {listing(table.names)}.")
    is_settled = states is not None or (ends and "end" in asked)
    possible = {} if is_settled else _possible_states(table, asked, where, {*aside, *ends, *clock.columns})
    if ends:
        for state in (k for k, is_clear in possible.items() if is_clear):
            _refuse_both(table, asked, ends[-1], state)
        return clock, Log(end=_end_clock(table, ends, clock, asked))
    return clock, Log(state=states[0] if states else _sole_state(table, where, possible))
