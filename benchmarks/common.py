"""What the benchmarks share: the public data, timing, and writing tables into the docs."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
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


def process(*words, **environment):
    """Run Python in a new process. Return its seconds, its peak memory in GB, and what it printed."""
    with tempfile.TemporaryFile("w+") as out:
        began = time.perf_counter()
        child = subprocess.Popen([sys.executable, *map(str, words)], stdout=out, env=os.environ | environment)
        peak = 0
        while child.poll() is None:  # polled, since getrusage counts what the child inherited from this process
            with suppress(OSError, TypeError):
                peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1])
            time.sleep(0.01)
        seconds = time.perf_counter() - began
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, words)
        out.seek(0)
        return seconds, peak * 1024 / 1e9, out.read()


def command(*words):
    return process("-m", "daskmds", *words)
