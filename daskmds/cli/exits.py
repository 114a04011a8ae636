"""Exit statuses, and how errors and signals become them."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

import click

from daskmds.errors import GpuMemoryError, InputError, StoreBusyError, redacted

FAULT, BAD_INPUT, CHANGED, UNTESTED = 1, 2, 3, 4
TRY_AGAIN = 75  # EX_TEMPFAIL
HELP = f"""\b
Exit statuses:
  0    done
  {BAD_INPUT}    bad input or options: mend them
  {CHANGED}    with --fail-on-change: a change began
  {UNTESTED}    with --fail-on-change: frames could not be tested, or the logger is silent
  {TRY_AGAIN}   the store is busy, or storage or the cluster failed: run it again
  143  stopped by SIGTERM, progress saved: run it again"""


class _Stopped(KeyboardInterrupt):
    pass


def _stop(number: int, _: FrameType | None) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)  # a second one must not cut the saving short
    raise _Stopped


def _fail(status: int, message: object) -> NoReturn:
    click.echo(f"Error: {redacted(message)}", err=True)
    sys.exit(status)


@contextmanager
def statuses() -> Iterator[None]:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _stop)
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
        raise
    except KeyboardInterrupt as stop:
        click.echo("Stopped. Run the same command again to go on from what the store has.", err=True)
        # An ordinary exit would wait for the tiles that are still running.
        os._exit(128 + (signal.SIGTERM if isinstance(stop, _Stopped) else signal.SIGINT))
    except InputError as error:
        _fail(BAD_INPUT, error)
    except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        _fail(BAD_INPUT, f"{error}. Check the path, its permissions and the credentials.")
    except (StoreBusyError, OSError) as error:
        _fail(TRY_AGAIN, error)
    except GpuMemoryError as error:
        _fail(FAULT, error)
    except MemoryError:
        _fail(FAULT, "Out of memory. Give a longer --every, or use a larger machine.")
    except Exception:
        _fail(FAULT, f"A fault in daskmds:\n{traceback.format_exc()}")
