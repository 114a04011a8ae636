"""What a cell of text looks like: a number, a date, a switch, or a word for nothing."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

TRUE = frozenset("1 1.0 true t yes y on".split())
FALSE = frozenset("0 0.0 false f no n off".split())
NOTHING = frozenset(["", *"? - -- na n/a #n/a nan null none nil unavailable unknown missing".split()])

CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?:[a-z]{2,9}[,.]* )?(?:\d{1,4}([-/.]) ?\d{1,2}\1 ?\d{1,4}|\d{8}t\d{4,6}"
    rf"|\d{{1,2}}(?:st|nd|rd|th)?[-/. ]*{_MONTH}[-/, ]*\d{{2,4}}"
    rf"|{_MONTH}[-/ ]+\d{{1,2}}(?:st|nd|rd|th)?[-/, ]+\d{{2,4}})"
)
_WHOLE_MONTH = rf"{_MONTH}[-/ ]+\d{{4}}|(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|(?:0[1-9]|1[0-2])[-/](?:19|20)\d\d"
_LOOKS = {
    "number": re.compile(
        r"[-+(\u2212]?[$€£]? ?(?:\d{1,3}(?:[.,' \xa0\u202f]\d{3})+|\d*)(?:[.,]\d*)?(?<![^\d.])(?<=.)(?:e[-+]?\d+)?\)?-?"
        r"(?: ?[a-z°%µ€][a-z/²³]{0,4})?|[-+]?inf(?:inity)?"
    ),
    "stamp": re.compile(rf"{_DATE}(?:.*\d:\d\d.*| \d\d?\.\d\d(?:\.\d\d)?|t\d\dz?)|\d{{8}}[t ]\d\d:?\d\d.*"),
    "date": re.compile(f"{_DATE}|{_WHOLE_MONTH}"),
    "clock": re.compile(rf"{CLOCK} ?(?:[ap]\.? ?m\.?)? ?(?:z|utc|uhr|[-+]\d\d:?\d*|(?:-|\u2013|to) ?{CLOCK})?"),
}
TIMES = ("stamp", "date", "clock")


def plain(name: object) -> str:
    """The form in which names and words are compared."""
    return str(name).strip().casefold()


@lru_cache(maxsize=1024)
def look(cell: str) -> str:
    """One of nothing, number, stamp, date, clock, switch and text."""
    cell = plain(cell)
    if cell in NOTHING:
        return "nothing"
    if len(cell) < 60 and (any(map(str.isdigit, cell)) or "inf" in cell):
        for name, pattern in _LOOKS.items():
            if pattern.fullmatch(cell):
                return name
    return "switch" if cell in TRUE or cell in FALSE else "text"


def usual_look(cells: Iterable[str]) -> str:
    looks: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        looks[look(cell)] += count
    del looks["nothing"]
    return looks.most_common(1)[0][0] if looks else "nothing"


def is_time_name(name: str) -> bool:
    words = (
        r"time|date|stamp|epoch|unix|millis|zeit|datum|fecha|^(?:t|ts|seconds?|secs?|utc|last_(?:changed|updated))\b"
    )
    return re.search(words, plain(name)) is not None and not re.search(r"(run|up|down|life|on)[ _]?time", plain(name))


def is_month_name(name: str) -> bool:
    return re.search(r"month|monat|mois|maand|^mes$|period", plain(name)) is not None
