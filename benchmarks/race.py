"""Contestants in processes of their own, held to the same cores.

They take turns, so a slow moment on the machine touches them all, and each ratio is taken within one round.
"""

import contextlib
import multiprocessing
import os
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROUNDS, SECONDS, REST = 7, 0.2, 0.1  # the rest lets the last contestant's threads stop spinning


def _serve(name, threads, pipe):
    """A request prepares a job, or is True to time it. A job does some units, and returns how many samples."""
    everywhere = os.sched_getaffinity(0)
    own = sorted(everywhere)[:threads]

    def speed(seconds, units):
        began, samples = time.perf_counter(), 0
        while time.perf_counter() - began < seconds:
            samples += job(units)
        return samples / (time.perf_counter() - began)

    while request := pipe.recv():
        if request is not True:
            os.sched_setaffinity(0, own if name == "JAX" else everywhere)  # JAX sizes its pool once; others compile
            job = request(name, threads)
            each = job(2) / 2
            for task in Path("/proc/self/task").iterdir():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(task.name), own)
            units = 2
            for _ in range(3):  # a job lasts 0.2 s, as a turn of ebl's trainer does
                units = max(2, int(speed(0.05, units) * 0.2 / each))
        pipe.send(speed(SECONDS, units) if request is True else None)


class Track:
    def __init__(self, threads):
        self.threads, self._pipes, self._processes = threads, {}, {}

    def race(self, prepare, names):
        """Each one's samples/s in each round. `prepare(name, threads)` returns its job."""
        context = multiprocessing.get_context("spawn")
        for name in names:
            if name not in self._pipes:
                self._pipes[name], theirs = context.Pipe()
                self._processes[name] = context.Process(target=_serve, args=(name, self.threads, theirs))
                self._processes[name].start()
                theirs.close()
            self._pipes[name].send(prepare)
        for name in names:
            self._pipes[name].recv()
        speeds = {name: [] for name in names}
        for name in names * ROUNDS:
            time.sleep(REST)
            self._pipes[name].send(True)
            speeds[name].append(self._pipes[name].recv())
        return speeds

    def peak_memory(self, name):
        """The most bytes that a contestant's process has held so far."""
        status = Path(f"/proc/{self._processes[name].pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in self._pipes.values():
            pipe.send(False)


class Ratio(NamedTuple):
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, ours, theirs):
        ratios = np.divide(ours, theirs)
        return cls(statistics.median(ratios), ratios.min(), ratios.max())

    def __str__(self):
        return f"{self.median:.1f}× ({self.least:.1f}–{self.most:.1f})"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
