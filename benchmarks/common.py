"""What the benchmarks share: the public data, timing, and writing tables into the docs."""

import os
import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("DASKMDS_SHARED", ROOT.parent / "shared"))
DATA = SHARED / "data"


def timed(call, repeats=1):
    """The best time in seconds, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        began = time.perf_counter()
        result = call()
        best = min(best, time.perf_counter() - began)
    return best, result


def machine(*packages):
    cpu = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else None
    versions = ", ".join(f"{package} {version(package)}" for package in ("numba", "dask", *packages))
    hardware = f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores"
    return f"{hardware}; Python {platform.python_version()}, {versions}."


class Table:
    """Prints its rows as they come, and replaces the part of a docs page that is marked with its name."""

    def __init__(self, *header):
        self.lines = []
        self.row(*header)
        self.row(*["---"] * len(header))

    def row(self, *cells):
        self.lines.append("| " + " | ".join(map(str, cells)) + " |")
        print(self.lines[-1], flush=True)

    def publish(self, page, name, *notes):
        print(*notes, sep="\n")
        path, body = ROOT / "docs" / page, "\n".join([*self.lines, *(["", " ".join(notes)] if notes else [])])
        before, opening, rest = path.read_text().partition(f"<!-- {name} -->\n")
        if not opening:
            raise LookupError(f"{page} has no table named {name}")
        path.write_text(f"{before}{opening}{body}\n{rest[rest.index('<!-- end -->') :]}")
