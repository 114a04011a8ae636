"""One writer at a time.

A run writes a claim under a name of its own, then lists the claims: it goes on only if no other is
alive. Of two runs at least one sees the other, on any storage that lists what was just written.
"""

import json
import os
import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

import psutil

from daskmds.errors import StoreBusyError
from daskmds.store.objects import Objects

FOLDER = "work/claims"
HEARTBEAT = 5.0  # seconds
LEASE = 90.0


def _host() -> str:
    """Equal only where process ids mean the same: containers may share a host name."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _started(pid: int) -> float | None:
    try:
        process = psutil.Process(pid)
        # Counted from boot, since setting the clock moves both.
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time() - psutil.boot_time()
    except psutil.Error:
        return None


def _alive(claim: dict[str, Any]) -> bool:
    if claim["host"] != _host():
        return time.time() - claim["beat"] < LEASE
    started = _started(claim["pid"])
    return started is not None and abs(started - claim["started"]) < 2 and claim["name"] not in _released(claim["pid"])


_RELEASED: set[str] = set()  # claims of this process whose removal failed


def _released(pid: int) -> set[str]:
    return _RELEASED if pid == os.getpid() else set()


def _claims(objects: Objects) -> dict[str, dict[str, Any]]:
    found = {key: objects.get(key) for key in objects.keys(FOLDER) if key.endswith(".json")}
    return {key: json.loads(data) for key, data in found.items() if data}


def running(objects: Objects) -> dict[str, Any] | None:
    """The claim of the run at work on the store, with what it last said of its progress."""
    return next((claim for claim in _claims(objects).values() if _alive(claim)), None)


class Claim:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self.name = uuid.uuid4().hex
        self.key = f"{FOLDER}/{self.name}.json"
        self.progress: dict[str, Any] = {}
        self._beaten = time.time()
        self._lock = threading.Lock()
        self._stop = threading.Event()

    def take(self) -> None:
        for _ in range(5):
            other = running(self.objects)
            if other:
                break
            self._write()
            others = {key: claim for key, claim in _claims(self.objects).items() if key != self.key}
            other = next(filter(_alive, others.values()), None)
            if not other:
                for key in others:
                    self.objects.delete(key)
                threading.Thread(target=self._beat, daemon=True, name="daskmds-claim").start()
                return
            # Both began at once: withdraw, and let chance pick who is first back.
            self.objects.delete(self.key)
            time.sleep(random.SystemRandom().uniform(0, 0.3))
        assert other
        raise StoreBusyError(
            f"Another run (process {other['pid']} on {other['host'].split()[0]}) is writing to {self.objects.name}. "
            f"Wait for it. If it has died, its claim lapses by itself within {LEASE:.0f} s."
        )

    def confirm(self) -> None:
        """Before a write: a run that was paused past its lease may have been replaced."""
        if time.time() - self._beaten > LEASE / 2:
            if self.objects.get(self.key) is None:
                raise StoreBusyError(f"Another run took over {self.objects.name} while this one was stalled.")
            self._write()

    def release(self) -> None:
        self._stop.set()
        _RELEASED.add(self.name)
        with self._lock, suppress(OSError):  # a claim left behind lapses
            self.objects.delete(self.key)
            _RELEASED.discard(self.name)

    def _write(self) -> None:
        now = time.time()
        who = {"name": self.name, "host": _host(), "pid": os.getpid(), "started": _started(os.getpid())}
        with self._lock:
            if not self._stop.is_set():
                self.objects.put_json(self.key, {**who, "beat": now, "progress": self.progress})
        self._beaten = now

    def _beat(self) -> None:
        pause = 1.0
        while not self._stop.wait(pause):
            pause = min(pause + 1, HEARTBEAT)
            with suppress(OSError, StoreBusyError):  # the next write of the run itself reports it
                self.confirm()
                self._write()
