"""A real store that fails on cue."""

import shutil

from zarr.storage import LocalStore, WrapperStore


class Crash(BaseException):
    pass


class Faulty(WrapperStore):
    """From write number `crash_at` on, nothing more is written, as after a kill. If `flaky`, every third fails once."""

    def __init__(self, store, crash_at=None, flaky=False):
        super().__init__(store if hasattr(store, "supports_writes") else LocalStore(store))
        self.crash_at, self.flaky, self.written, self.tries = crash_at, flaky, [], 0
        self.failed = set()

    def _with_store(self, store):
        return Faulty(store)

    def _count(self, key):
        self.tries += 1
        if self.flaky and self.tries % 3 == 0 and key not in self.failed:
            self.failed.add(key)
            raise ConnectionResetError("passing")
        if "claims" not in key:  # heartbeats come when they like
            if len(self.written) == self.crash_at:
                raise Crash
            self.written.append(key)

    async def set(self, key, value):
        self._count(key)
        await super().set(key, value)

    async def delete(self, key):
        self._count(key)
        await super().delete(key)

    @staticmethod
    def copy(source, target):
        return shutil.copytree(source, target) if source.exists() else target
