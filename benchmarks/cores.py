"""Models training on more cores than this computer has: python benchmarks/cores.py [WORK ...] [--steps THREADS]

A batch is planned for each number of threads, and every step of that plan is timed on one. The model then deals the
steps out as the interpreter would. Two costs are measured on two threads: a barrier, which is taken to grow in
proportion to its threads, and how much slower a step runs when its inputs come from another core's cache. Memory is
taken to keep up. WORK is a shipped net, a file that `ebl new --data` wrote, either with :BATCH after it, or a
pretrained net to fine-tune.
"""

import argparse
import collections
import logging
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from fine_tuning import BATCH, ebl_step
from pretrained import NETS, SIZE
from race import heading, row
from speed import Work, net_of

from eblcli.api.training import Training
from eblcli.data.dataset import Split
from eblcli.engine.executor import lanes
from eblcli.engine.kernels import interpreter
from eblcli.engine.timing import row_times
from eblcli.learning.training.train_step import TrainStep

THREADS, BARRIERS, SAMPLES = (2, 8, 16, 64), 1 << 16, 8192
SHORT = 1 << 27  # multiply-adds of a tile, beyond which one batch is enough to time


def training(work, threads, batch=None):
    """Returns an executor, a function that trains it, and on how many batches."""
    name, _, stated = work.partition(":")
    random = np.random.default_rng(0)
    if name in NETS:
        pictures = random.integers(0, 256, (batch or BATCH, 3, SIZE, SIZE), np.uint8)
        run = ebl_step(name, False, pictures, random.integers(0, 5, len(pictures)), threads)
        return run.func.__self__.executor, run, 1
    if Path(name).is_file():
        with tempfile.TemporaryDirectory() as folder:
            overrides = [(f"train.batch={batch or stated}", ".")] * bool(batch or stated)
            trainer = Training(name, overrides, threads, Path(folder, "run")).trainer()
        step, rows = trainer._train_step, trainer._split.rows
        batches = min(len(rows) // step.batch, 1 + SHORT // step.executor.programs[1].work)
        return step.executor, partial(step.advance, 0, 0, batches, rows, rows), batches
    model, recipe = Work(name, net_of(name, batch or stated)).model()
    rows, batches = np.arange(SAMPLES), SAMPLES // recipe.train.batch
    split = Split.whole(random.integers(0, 256, (len(rows), *recipe.input.shape), np.uint8), rows % 10)
    step = TrainStep(model, recipe, split, TrainStep.fresh_state(model, recipe.train), threads)
    return step.executor, partial(step.advance, 0, 0, batches, rows, rows), batches


def seconds_of(run):
    """The least of several tries, within about a second."""
    times = []
    while len(times) < 2 or (sum(times) < 1 and len(times) < 30):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return min(times)


@contextmanager
def changed(executor, **attributes):
    before = {name: getattr(executor, name) for name in attributes}
    vars(executor).update(attributes)
    yield
    vars(executor).update(before)


def barrier_seconds():
    executor, run, batches = training("lenet5:64", 2)
    nothing, barriers = (np.zeros((rows, interpreter.ROW), np.int64) for rows in (0, BARRIERS // batches))
    with changed(executor, tables=[barriers, nothing, nothing]):
        return seconds_of(run) / BARRIERS


class Plan:
    """The steps of a batch for so many threads, with the seconds that each takes on one."""

    def __init__(self, work, threads, batch=None):
        self.executor, self.run, self.batches = executor, run, batches = training(work, threads, batch)
        step = run.func.__self__
        self.draws_ahead, step._draws_ahead = step._draws_ahead, False  # which would disturb the clock
        with changed(executor, threads=1, groups=1):
            run()
            self.times = row_times(executor, run)
            with changed(executor, tables=[table[:0] for table in executor.tables]):
                self.in_python = seconds_of(run) / batches
        self.alone = self.in_python + sum(times.sum() for times in self.times) / batches
        calls = batches, batches * executor.tiles_at_once, batches
        self.times = [times / count for times, count in zip(self.times, calls, strict=True)]

    def parts(self, barrier, slowdown):
        """Returns the seconds of a batch, by the kernels that take them."""
        executor, parts = self.executor, collections.Counter()
        threads, groups, tiles = executor.threads, executor.groups, executor.tiles_at_once
        shares = (threads, 1), (threads // groups, -(-tiles // groups)), (threads, 1)
        for program, table, times, (members, turns) in zip(
            executor.programs, executor.tables, self.times, shares, strict=True
        ):
            is_tile, was_shared, own = program is executor.programs[1], False, np.zeros(members)
            rows = enumerate(table[:, :5].tolist())
            for number, (kernel, units, most, _, links) in rows:
                if kernel == interpreter.CHAIN:  # its pieces are shared, so it counts as one step
                    name = "a chain" if links > 1 else program.made[number + 1][0].name
                    seconds = sum(times[next(rows)[0]] for _ in range(links))
                elif kernel != interpreter.CONTROL:
                    name, seconds = program.made[number][0].name, times[number]
                if kernel == interpreter.CONTROL:
                    parts["barriers"] += barrier * threads / 2 * (threads > 1)
                elif most < 0:  # the whole step is one thread's
                    own[~most % members] += seconds
                else:
                    sharers, is_shared = min(most, members), is_tile and members > 1 and most > 1
                    seconds *= -(-units // sharers) / max(units, 1) * (slowdown if is_shared else 1)
                    parts[f"{name} on {sharers}"] += turns * seconds
                    parts["barriers"] += turns * barrier * members / 2 * (is_shared or was_shared)
                    was_shared = is_shared
            parts["matrices' gradients"] += own.max()
            parts["barriers"] += barrier * threads / 2 * (threads > 1)
        parts["Python, and drawing samples"] = max(0, self.in_python - self.draws_ahead * parts.total())
        return parts

    def seconds(self, barrier, slowdown):
        return self.parts(barrier, slowdown).total()


def slowdown_of(work, barrier):
    """Finds what makes the model right for a single tile that two threads share."""
    plan = Plan(work, 2, lanes())
    plain, doubled = (plan.seconds(barrier, slowdown) for slowdown in (1, 2))
    with changed(plan.executor, threads=1, groups=1):
        alone = seconds_of(plan.run)
    measured = seconds_of(plan.run) / alone * plan.alone
    return max(1, 1 + (measured - plain) / (doubled - plain)) if doubled > plain else 1


def main():
    logging.disable(logging.WARNING)  # of the data, which is read for each plan
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=["lenet5", "lenet5:256", "lenet7", "resnet18", "mobilenetv3"])
    parser.add_argument("--steps", type=int, choices=THREADS, help="also list what takes longest on so many threads")
    settings, barrier = parser.parse_args(), barrier_seconds()
    print(f"A barrier of two threads takes {barrier * 1e9:.0f} ns")
    heading("Work", "A shared step's slowdown", "2 threads, measured", *(f"{n}, modelled" for n in THREADS))
    for work in settings.works:
        slowdown = slowdown_of(work, barrier)
        measured = seconds_of(training(work, 1)[1]) / seconds_of(training(work, 2)[1])
        parts, gains = {}, []
        for threads in THREADS:  # each against its own times, since the processor's speed drifts
            parts[threads] = (plan := Plan(work, threads)).parts(barrier, slowdown)
            gains.append(f"{plan.alone / parts[threads].total():.1f}×")
        row(work, f"{slowdown:.2f}×", f"{measured:.1f}×", *gains)
        for name, seconds in parts[settings.steps].most_common(10) if settings.steps else ():
            print(f"    {seconds / parts[settings.steps].total():4.0%} {name}")


if __name__ == "__main__":
    main()
