"""Progress on stderr: a bar on a terminal or in a notebook, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from daskmds.durations import about

_LINE_EVERY = 10.0  # seconds


@contextmanager
def progress_bar(title: str, total: float, show: bool | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that adds finished work. With `show=None`, only a watching person sees anything."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    if show is False or not (show or watched) or not total:
        yield lambda work: None
    elif watched:
        from tqdm import tqdm

        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"
        with tqdm(desc=title, total=total, bar_format=layout, delay=0.5, smoothing=0.05) as bar:
            yield bar.update
    else:
        began = time.monotonic()
        printed, so_far = began, 0.0

        def add(work: float) -> None:
            nonlocal printed, so_far
            so_far += work
            now = time.monotonic()
            if now - printed > _LINE_EVERY or (work and so_far >= total):
                left = (now - began) * (total - so_far) / max(so_far, 1)
                print(f"{title}: {so_far / total:.0%}, {about(left)} left", file=sys.stderr, flush=True)
                printed = now

        yield add
