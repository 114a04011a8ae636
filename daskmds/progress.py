"""Progress on stderr: a bar on a terminal or in a notebook, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from daskmds.durations import about

_LINE_EVERY = 10.0  # seconds


class Pace:
    """The time that is left, by the work since the first that ended: that one also waited for workers and compilers."""

    def __init__(self, total: float) -> None:
        self.total, self.done = total, 0.0
        self._marks = [(time.monotonic(), 0.0)]  # the start, and the first work's end

    def add(self, work: float) -> None:
        self.done += work
        if self.done and len(self._marks) == 1:
            self._marks.append((time.monotonic(), self.done))

    def seconds_left(self) -> float:
        since, earlier = self._marks[-1 if self.done > self._marks[-1][1] else 0]
        return (time.monotonic() - since) * max(self.total - self.done, 0) / max(self.done - earlier, 1)


@contextmanager
def progress_bar(title: str, total: float, show: bool | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that adds finished work. With `show=None`, only a watching person sees anything."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    pace = Pace(total)
    if show is False or not (show or watched) or not total:
        yield lambda work: None
    elif watched:
        from tqdm import tqdm

        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} so far{postfix} left"
        with tqdm(desc=title, total=total, bar_format=layout, postfix="?", delay=0.5) as bar:

            def show_on_bar(work: float) -> None:
                pace.add(work)
                bar.set_postfix_str(about(pace.seconds_left()), refresh=False)
                bar.update(work)

            yield show_on_bar
    else:
        printed = time.monotonic()

        def print_line(work: float) -> None:
            nonlocal printed
            printed = printed if pace.done else time.monotonic()
            pace.add(work)
            if time.monotonic() - printed > _LINE_EVERY or (work and pace.done >= total):
                print(
                    f"{title}: {pace.done / total:.0%}, {about(pace.seconds_left())} left", file=sys.stderr, flush=True
                )
                printed = time.monotonic()

        yield print_line
