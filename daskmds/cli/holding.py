"""The stores that a job holds until it has ended, since only then do its alarms count as delivered."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from daskmds.store.writer import Writer


class Job(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.began = time.time()
        self._writers: dict[str | None, Writer | None] = {}

    def writer(self, store: str | None) -> "Writer | None":
        from daskmds.store.writer import writing

        if store not in self._writers:
            self._writers[store] = self.enter_context(writing(store))
        return self._writers[store]
