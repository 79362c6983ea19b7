"""Times each step of an executor as it really runs, and measures what the processor can do at best."""

import ctypes
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import kernels
from .executor import Executor
from .graph import Tensor
from .memory import aligned_zeros


class Timing(NamedTuple):
    kernel: str
    tensor: Tensor | None  # None for the optimiser
    seconds: float  # in all


def step_times(executor: Executor, run: Callable[[], object]) -> list[Timing]:
    """`run` runs the executor, which has one thread."""
    return [
        Timing(kernel.name, tensor, float(times[row]))
        for program, times in zip(executor.programs, row_times(executor, run), strict=True)
        for row, (kernel, tensor) in program.made.items()
    ]


def row_times(executor: Executor, run: Callable[[], object]) -> list[np.ndarray]:
    """Returns the seconds in all of each row of each program. A call back to the clock goes before every row."""
    ticks, plain = list[tuple[int, float]](), executor.tables
    clock = kernels.jit.Callback(lambda _, __, row: ticks.append((row, time.perf_counter())))
    tables, firsts = list[np.ndarray](), np.cumsum([0, *map(len, plain)])
    for first, table in zip(firsts, plain, strict=False):
        timed = np.zeros((2 * len(table) + 2, table.shape[1]), np.int64)
        timed[:, :3] = clock.address, 1, 1
        timed[::2, 4], timed[-2:, 4] = first + np.arange(len(table) + 1), (-1, -2)  # the last two time the clock itself
        timed[1:-1:2] = table
        timed[timed[:, 0] == kernels.interpreter.CONTROL, 1] *= 2
        timed[timed[:, 0] == kernels.interpreter.CHAIN, kernels.interpreter.LINKS] *= 2
        tables.append(timed)
    executor.tables = tables
    try:
        run()
    finally:
        executor.tables = plain

    rows, moments = np.array(ticks).T
    rows, spans = rows[:-1].astype(int), np.diff(moments)
    spans -= np.median(spans[rows == -1])
    times = np.zeros(firsts[-1])
    for row in np.intersect1d(rows, np.arange(len(times))):  # the median leaves out moments given to other programs
        times[row] = max(0, np.median(spans[rows == row]) * (rows == row).sum())
    return np.split(times, firsts[1:-1])


def spinner() -> Callable[[int], int]:
    """Returns a function that does only multiply-adds for so many iterations, and says how many it did."""
    sums = aligned_zeros(kernels.blocks.SUMS, kernels.vectors.LANES)
    spin = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(kernels.blocks.spin())
    return lambda iterations: spin(sums.ctypes.data, iterations) or iterations * sums.size


def peak_rate() -> float:
    """Measures the multiply-adds in a second of one core that does nothing else."""
    spin, rates = spinner(), []
    for _ in range(20):
        began = time.perf_counter()
        rates.append(spin(1 << 20) / (time.perf_counter() - began))
    return max(rates)
