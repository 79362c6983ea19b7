"""Peak memory and start-up time against PyTorch: python benchmarks/footprint.py MNIST_FOLDER"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
# The whole `ebl train` command, stopped when its first batch has been trained on.
FIRST_BATCH = """
import os
from eblcli.cli.main import main
from eblcli.display.training import TrainingDisplay
TrainingDisplay.status = lambda *_: os._exit(0)
main()
"""
TORCH_EPOCH = """
import sys
import numpy as np
from eblcli.learning.recipe import find_net, read_recipe
from peers import torch_trainer
recipe = read_recipe(find_net("lenet5"), [(sys.argv[1], ".")])
data = recipe.data.load(recipe.input, 1)
train = data.splits["train"]
run = torch_trainer(recipe.model(data.description), recipe, train.inputs, train.targets, 2, False, True)
run(np.random.permutation(train.rows))
"""


def measure(*arguments):
    """Seconds, and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent)}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, arguments
        return time.perf_counter() - began, usage.ru_maxrss / 1024


def main(mnist):
    data = f"data.path={Path(mnist).resolve()}"
    train = ["train", "lenet5", data, "train.epochs=1", "--threads", "2"]
    measure("-m", "eblcli", *train)  # fills the kernel cache
    memory = measure("-m", "eblcli", *train)[1], measure("-c", TORCH_EPOCH, data)[1]
    print("Peak MB in one epoch: ebl {:.0f}, PyTorch {:.0f}; ratio {:.2f}".format(*memory, memory[0] / memory[1]))

    starts = ["-c", FIRST_BATCH, *train], ["-c", "import os, torch; os._exit(0)"]
    rounds = [[measure(*arguments)[0] for arguments in starts] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"Seconds to ebl's first batch {ours:.2f}, to import torch {theirs:.2f}; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
