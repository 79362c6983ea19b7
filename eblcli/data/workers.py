"""Decodes on all cores. Processes, because for small images Pillow spends its time in Python."""

import collections
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import TypeVar

from eblcli.errors import EblError

Job = TypeVar("Job")
Result = TypeVar("Result")


@contextmanager
def results_of(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Iterator[Result]]:
    """In order, with only a few results waiting at any time."""
    if workers == 1:
        yield map(work, jobs)
        return
    # Forking saves each worker half a second of imports. It is safe while this process has no other threads.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork" if can_fork else "spawn"), _follow_parent)

    def in_order() -> Iterator[Result]:
        waiting: collections.deque[Future[Result]] = collections.deque()
        for job in jobs:
            waiting.append(pool.submit(work, job))
            if len(waiting) > 3 * workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)

    try:
        pool.submit(int)  # forks now, before a progress bar starts its thread
        yield in_order()
    except BrokenProcessPool:
        raise EblError("A process that was reading images died, perhaps for lack of memory. Try --threads 1.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
