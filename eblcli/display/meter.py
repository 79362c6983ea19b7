"""The progress of reading, writing or downloading: a bar on a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from eblcli.progress import Advance

from .output import console, note

LOG_SECONDS = 10


@contextmanager
def meter(description: str, total: int) -> Iterator[Advance]:
    if sys.stderr.isatty():
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(description), total=total or None)
            yield lambda amount: bar.advance(task, amount)
        return

    done, logged = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        if total and time.monotonic() - logged > LOG_SECONDS:
            note(f"{description}: {done / total:.0%}")
            logged = time.monotonic()

    yield advance
