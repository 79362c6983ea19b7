"""The threads of the process."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def thread_pool() -> futures.ThreadPoolExecutor:
    """Keeps threads alive, since a new one begins on its parent's core. A forked process needs a pool of its own."""
    return _pool_of(os.getpid())


@functools.cache
def _pool_of(process: int) -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(1 << 16, "ebl")


def in_background(function: Callable[[], Result]) -> futures.Future[Result]:
    """Runs a function on one thread, which takes no helpers: the other cores are busy."""

    def alone() -> Result:
        _this_thread.is_alone = True
        try:
            return function()
        finally:
            _this_thread.is_alone = False

    return thread_pool().submit(alone)


def side_by_side(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Maps a function over the items. This thread takes part, which matters for jobs of a millisecond."""
    waiting, results = enumerate(items), dict[int, Result]()

    def work() -> None:
        for number, item in waiting:
            results[number] = function(item)

    threads = 1 if getattr(_this_thread, "is_alone", False) else threads
    helpers = [thread_pool().submit(work) for _ in range(1, min(threads, len(items)))]
    try:
        work()
    finally:
        futures.wait(helpers)
    for helper in helpers:
        helper.result()
    return [results[number] for number in range(len(items))]
