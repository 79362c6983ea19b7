"""Whole commands, from their launch: time, memory and MPI ranks. `speed.py` calls these."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from race import Ratio

EPOCHS = 6  # of lenet5 that bring its error to about 1%
PYTHON, MPIEXEC = sys.executable, str(Path(sys.executable).with_name("mpiexec"))
EBL = [PYTHON, "-m", "eblcli"]
# A process begins with its parent's peak memory, so a small one starts what is measured.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.check_call(sys.argv[1:])
print([time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024])
"""
# The whole `ebl train` command, stopped when its first batch has been trained on.
FIRST_BATCH = """
import os
from eblcli.cli.main import main
from eblcli.display.training import TrainingDisplay
TrainingDisplay.status = lambda *_: os._exit(0)
main()
"""
PEER_EPOCHS = """
import sys
import numpy as np
from eblcli.learning.recipe import find_net, read_recipe
from peers import PEERS
data, peer, threads, epochs = sys.argv[1:]
recipe = read_recipe(find_net("lenet5"), [(data, ".")])
dataset = recipe.data.load(recipe.input, 1)
train = dataset.splits["train"]
run = PEERS[peer](recipe.model(dataset.description), recipe, train.inputs, train.targets, int(threads))
for _ in range(int(epochs)):
    run(np.random.permutation(train.rows)[: len(train) // 32 * 32])
"""
PEER = "torch eager, channels last"  # over so few epochs, torch.compile does not win back its start
EXCHANGE = """
import time
import numpy as np
from eblcli.engine.ranks import launched
for size in (16, 90_000):
    values, times = np.zeros(size, np.float32), []
    for _ in range(300):
        began = time.perf_counter()
        launched().add_up(values)
        times.append(time.perf_counter() - began)
    if not launched().rank:
        print('{"bytes": %d, "seconds": %g}' % (values.nbytes, np.median(times)))
"""


class Outcome(NamedTuple):
    seconds: float
    megabytes: float
    records: list


def measure(*command, folder=None, **variables):
    with tempfile.TemporaryDirectory() as empty:
        paths = [str(Path(__file__).resolve().parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | variables
        launch = [PYTHON, "-S", "-c", LAUNCHER, *map(str, command)]
        output = subprocess.check_output(launch, cwd=folder or empty, env=environment, stderr=subprocess.DEVNULL)
    *records, usage = map(json.loads, output.splitlines())
    return Outcome(*usage, records)


def to_one_percent(mnist, all_threads):
    """The peer trains for as many epochs, and is spared validating and saving. Neither is timed in testing."""
    data = f"data.path={mnist.resolve()}"
    measure(*EBL, "train", "lenet5", data, "train.epochs=1")  # fills the kernel cache
    for threads in all_threads:
        with tempfile.TemporaryDirectory() as folder:
            training = measure(
                *EBL, "train", "lenet5", data, f"train.epochs={EPOCHS}", "--threads", threads, folder=folder
            )
            testing = measure(*EBL, "eval", "runs/lenet5", "--threads", threads, folder=folder)
        peer, ours = measure(PYTHON, "-c", PEER_EPOCHS, data, PEER, threads, EPOCHS), training.seconds
        errors = (
            f"{training.records[-1]['validation_error']:.2%} validation, {testing.records[0]['error']:.2%} test error"
        )
        print(
            f"Launch to {errors}, {threads} threads: {ours:.1f} s, "
            f"{PEER} {peer.seconds:.1f} s; {peer.seconds / ours:.1f}×, "
            f"and {peer.seconds / (ours + testing.seconds):.1f}× if `ebl eval` is counted too"
        )
        print(f"Peak memory: {training.megabytes:.0f} MB, and the peer's {peer.megabytes:.0f} MB", flush=True)


def footprint(mnist):
    starts = (
        ["-c", FIRST_BATCH, "train", "lenet5", f"data.path={mnist.resolve()}"],
        ["-c", "import os, torch; os._exit(0)"],
    )
    rounds = [[measure(PYTHON, *arguments).seconds for arguments in starts] for _ in range(3)]
    print(
        "Seconds to the first batch {:.2f}, and to import torch {:.2f}".format(
            *map(statistics.median, zip(*rounds, strict=True))
        )
    )


def compiling():
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (measure(PYTHON, "-c", FIRST_BATCH, "train", "lenet5", EBL_CACHE=cache).seconds for _ in range(2))
    print(f"The first run of lenet5 compiles for {cold - warm:.1f} s", flush=True)


def ranks():
    def speed(*launcher):
        settings = "data.generate.shapes={size: 96, train: 3200, test: 0}", "data.validation=0", "train.epochs=2"
        return measure(*launcher, *EBL, "train", "lenet7", *settings, "--threads", 1).records[-1]["samples_per_second"]

    one, two = zip(*((speed(), speed(MPIEXEC, "-n", 2)) for _ in range(3)), strict=True)
    print(
        f"lenet7 on two single-thread ranks against one ({statistics.median(one):,.0f} samples/s): {Ratio.of(two, one)}"
    )
    for record in measure(MPIEXEC, "-n", 2, PYTHON, "-c", EXCHANGE).records:
        print(f"Adding up {record['bytes']:,} bytes on two ranks: {1e6 * record['seconds']:.1f} µs", flush=True)
