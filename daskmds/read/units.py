"""Units, as columns' names and cells state them."""

import re

_PREFIXES = {"": 1.0, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_SCALED = r"wh|w|vah|va|varh|var|v|a|ah|hz|j|pa|l"
_UNIT = rf"[mkg]?(?:{_SCALED})|°[cf]?|deg ?[cf]?|%|m[3³]|bar|ppm|therms?|btu|w/m[2²]|m/s"
_ENERGY = r"(?<![a-z])([mkg]?(wh|vah|varh)|therms?|btu)(?![a-z/])|energ(y|ie|[ií]a)"


def is_unit(cell: str) -> bool:
    return re.fullmatch(rf"(?i){_UNIT}|\[.{{1,12}}\]|\(.{{1,12}}\)", cell.strip()) is not None


def is_flag(suffix: str) -> bool:
    """Whether a letter after some of a column's numbers only marks them, as E does estimates."""
    return len(suffix) == 1 and suffix.isupper() and suffix not in _PREFIXES and not is_unit(suffix)


def unit_in(name: str) -> str | None:
    """What ends a name in brackets, unless it is the phase of something other than a current."""
    found = re.fullmatch(r"(.*)[(\[]\s*([^()\[\]]{1,12}?)\s*[)\]]", name)
    if not found or re.fullmatch(r"L?\d+|(?i:phase).*", found[2]):
        return None
    is_electric = re.search(r"(?i)power|energ|volt|load|(?<![a-z])[mk]?(wh?|v|va|var)(?![a-z])", found[1])
    return None if found[2] in ("A", "B", "C") and is_electric and "current" not in found[1].lower() else found[2]


def is_energy(name: str, unit: str | None) -> bool:
    """Whether readings are amounts that add up over time."""
    return re.search(_ENERGY, f"{name} {unit or ''}".lower()) is not None


def energy_of(unit: str) -> str | None:
    """What a power in this unit gives in an hour."""
    found = re.fullmatch(r"([mkKMG]?)(?i:(w|watts?)|(var?))|(?i:(kilowatts?))", unit.strip())
    return found and ("kWh" if found[4] else f"{found[1].replace('K', 'k')}{found[3] or 'W'}h")


def factor(unit: str, to: str) -> float | None:
    """What turns one unit into another that differs only in its prefix."""
    ours, theirs = (re.fullmatch(rf"([mkKMG]?)((?i:{_SCALED}))", name) for name in (unit, to))
    is_caseless = any(re.match("m[wvaj]", name) for name in (unit, to))  # mwh may well be MWh
    if ours and theirs and ours[2].lower() == theirs[2].lower() and not is_caseless:
        return _PREFIXES[ours[1]] / _PREFIXES[theirs[1]]
    return 1.0 if unit == to else None
