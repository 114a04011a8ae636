"""The errors that users are meant to read, and the checks and wording that they share."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral


class InputError(ValueError):
    """Bad input. The message gives the cause and the mend."""


class StoreBusyError(RuntimeError):
    """Another run is writing to the store. Try again when it has finished."""


class GpuMemoryError(MemoryError):
    """It is the GPU's memory that ran out. The message gives the mend."""


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r}.")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [repr(name if len(name) <= 200 else f"{name[:60]}...{name[-60:]}") for name in map(str, names)]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def redacted(text: object) -> str:
    """The text without the login, parameters, query and fragment of any URL in it."""
    # A password may hold a slash, but digits before one are a port. Azure's container@account is no login.
    text = re.sub(r"(?<=://)[^/\s:]*:(?!\d+/|:\w+://)[^\s@]*@(?:[^/\s]*@)?", "", str(text))
    text = re.sub(r"(?<!abfs)(?<!abfss)(?<!az)://[^/\s]*@", "://", text)
    text = re.sub(r"(https?://[^\s?#]*?)(?:[?#]|;\w+=)[^\s'\"]*", r"\1", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", text)  # elsewhere, a lone ? is a wildcard


def redacted_unreached(text: object) -> str:
    """As `redacted`, of a URL that led nowhere: what passed for its port and path may be a password."""
    return re.sub(r"(?<=://)[^/\s:]*:\d+/[^\s@]*@", "", redacted(text))


def refuse_changed(stored: Mapping[str, object], given: Mapping[str, object], holder: str) -> None:
    """Refuse options other than those that a store was run with."""
    for name, value in given.items():
        if stored.get(name, value) != value:
            raise InputError(
                f"The store holds {holder} with {name}={stored[name]!r}, not {value!r}. "
                "Set revise to change that, which keeps the history, or name another store."
            )


def refuse_unknown(keys: Iterable[str], known: Sequence[str], table: str) -> None:
    for key in keys:
        if key not in known:
            close = get_close_matches(key, known, 1)
            mend = f"Did you mean {close[0]!r}?" if close else f"It takes {listing(known, 40)}."
            raise InputError(f"{key!r} is not known in {table}. {mend}")
