"""One writer at a time.

A run writes a claim under a random name, then lists the claims: it goes on only if no other is alive. Of two runs at
least one sees the other, on any storage that lists what was just written. A claim lives while it is renewed. The run
also locks a temporary file of that name, so whoever finds that file knows at once whether the run has died.
"""

import os
import random
import shutil
import socket
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from daskmds.errors import StoreBusyError
from daskmds.store.objects import Objects

FOLDER = "work/claims"
HEARTBEAT = 5.0  # seconds
LEASE = 90.0


def _lock_folder(key: str) -> Path:
    return Path(tempfile.gettempdir(), f"daskmds-{Path(key).stem}")


def _alive(key: str, claim: dict[str, Any]) -> bool:
    try:
        if _lock_folder(key).is_dir():
            with FileLock(_lock_folder(key) / "lock", timeout=0):
                return False
    except Timeout:
        return True
    except OSError:  # another user's
        pass
    return time.time() - claim["beat"] < LEASE


def _claims(objects: Objects) -> dict[str, dict[str, Any] | None]:
    return {key: objects.get_json(key) for key in objects.keys(FOLDER) if key.endswith(".json")}


def _first_alive(claims: dict[str, Any]) -> dict[str, Any] | None:
    return next((claim for key, claim in claims.items() if claim and _alive(key, claim)), None)


def running(objects: Objects) -> dict[str, Any] | None:
    """The claim of the run at work on the store, with what it last said of its progress."""
    return _first_alive(_claims(objects))


class Claim:
    def __init__(self, objects: Objects) -> None:
        self.objects, self.key = objects, f"{FOLDER}/{uuid.uuid4().hex}.json"
        self.progress: dict[str, Any] = {}
        self._renewed = time.time()
        self._file_lock: Any = None
        self._writing, self._stop = threading.Lock(), threading.Event()

    def take(self) -> None:
        _lock_folder(self.key).mkdir(0o700, exist_ok=True)
        self._file_lock = self._file_lock or FileLock(_lock_folder(self.key) / "lock", thread_local=False)
        self._file_lock.acquire()
        for _ in range(5):
            if other := running(self.objects):
                break
            self._write()
            others = {key: claim for key, claim in _claims(self.objects).items() if key != self.key}
            if not (other := _first_alive(others)):
                for key in others:
                    self._remove(key)
                threading.Thread(target=self._beat, daemon=True, name="daskmds-claim").start()
                return
            # Both began at once: withdraw, and let chance pick who is first back.
            self.objects.delete(self.key)
            time.sleep(random.SystemRandom().uniform(0, 0.3))
        assert other
        raise StoreBusyError(
            f"Another run (process {other['pid']} on {other['host']}) is writing to {self.objects.name}. "
            f"Wait for it. If it has died, its claim lapses by itself within {LEASE:.0f} s."
        )

    def confirm(self) -> None:
        """Before a write: a run that was paused past its lease may have been replaced."""
        if time.time() - self._renewed > LEASE / 2:
            self._renew()

    def _renew(self) -> None:
        if self.objects.get(self.key) is None:
            self._renewed = 0  # so that every write checks
            raise StoreBusyError(f"Another run took over {self.objects.name} while this one was stalled.")
        self._write()

    def release(self) -> None:
        self._stop.set()
        if self._file_lock:
            with self._writing, suppress(OSError):  # a claim left behind is seen to be dead, or lapses
                self._file_lock.release(force=True)
                self._remove(self.key)

    def _remove(self, key: str) -> None:
        self.objects.delete(key)
        shutil.rmtree(_lock_folder(key), ignore_errors=True)

    def _write(self) -> None:
        claim = {"host": socket.gethostname(), "pid": os.getpid(), "beat": time.time(), "progress": self.progress}
        with self._writing:
            if not self._stop.is_set():
                self.objects.put_json(self.key, claim)
        self._renewed = time.time()

    def _beat(self) -> None:
        pause = 1.0
        while not self._stop.wait(pause):
            pause = min(pause + 1, HEARTBEAT)
            with suppress(OSError, StoreBusyError):  # the next write of the run itself reports it
                self._renew()
