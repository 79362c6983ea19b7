"""Decodes on all cores. Processes, because for small images Pillow spends its time in Python."""

import collections
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import TypeVar

from eblcli.errors import EblError

Job = TypeVar("Job")
Result = TypeVar("Result")


@contextmanager
def results_of(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Iterator[Result]]:
    """Yields the results in order, with only a few of them waiting at any time."""
    if workers == 1 or multiprocessing.current_process().daemon:  # a worker of the user's own pool may start no others
        yield map(work, jobs)
        return
    pool, waiting = _pool(workers), collections.deque[Future[Result]]()

    def in_order() -> Iterator[Result]:
        for job in jobs:
            waiting.append(pool.submit(work, job))
            if len(waiting) > 3 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    try:
        pool.submit(int)  # forks now, before a progress bar starts its thread
        yield in_order()
    except BrokenProcessPool:
        raise EblError("A process that was reading images died, perhaps for lack of memory. Try --threads 1.") from None
    finally:
        for future in waiting:
            future.cancel()
        pool.shutdown()


def _pool(workers: int) -> Executor:
    # Forking saves each worker half a second of imports. It is safe while this process has no other threads.
    if sys.platform == "linux" and threading.active_count() == 1:
        return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _follow_parent, (os.getpid(),))
    import loky  # unlike Python's own fresh processes, its do not run the user's script again

    workers = min(workers, loky.cpu_count())  # which is at most 61 on Windows, where loky warns of more
    return loky.ProcessPoolExecutor(workers, initializer=_follow_parent, initargs=(os.getpid(),))


def _follow_parent(parent_id: int) -> None:
    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        if parent and parent.sentinel is not None:
            parent.join()
        else:
            import psutil

            with suppress(psutil.NoSuchProcess):
                psutil.Process(parent_id).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
