"""The same bits on any threads and after any stop, and no needless compiling or importing."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, ROOT, TINY, ebl, stop_at_every_turn, trainer_for, write

from eblcli.engine import kernels, program
from eblcli.errors import InputError
from eblcli.learning.records.run import Run
from eblcli.learning.training import start
from eblcli.learning.training.trainer import Trainer
from eblcli.tasks.registry import task_of

IS_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"
EPOCHS = 1000 if IS_LONG else 200
VARIED = """
data: {generate: {shapes: {size: 20, train: 230, test: 0}}}
input: {normalize: local}
layers:
  - convolution: {kernel: 3, padding: 1, maps: 6}
  - group_norm: 2
  - max_pool: 2
  - convolution: {kernel: 3, stride: 2, table: lenet5}
  - stdsig
  - subsampling: 2
  - dropout: 0.2
  - full: 21
energy: rbf
loss: hinge
train: {epochs: 2, balance: true, distortions: {shift: 2, rotation: 9, elastic: 1, contrast: 0.1, noise: 0.1}}
"""


def files(run):
    return [Path(run, f"{name}.safetensors").read_bytes() for name in ("best", "last")]


@pytest.mark.parametrize(("batch", "optimizer"), [(5, "adam"), (32, "lm"), (200, "sgd")])
def test_the_same_bits_on_any_threads(batch, optimizer, monkeypatch):
    monkeypatch.setattr(program, "WORK_FOR_A_THREAD", 100)  # so that spare threads share even this net's steps
    for threads in (1, 2, 3, 7):
        monkeypatch.setattr(kernels.processor, "IS_AMD", threads == 3)  # both ways of writing the weights
        list(
            trainer_for(
                VARIED, f"train.batch={batch}", f"train.optimizer={optimizer}", threads=threads, out=str(threads)
            ).epochs()
        )
        assert files(str(threads)) == files("1")
    list(trainer_for(VARIED, f"train.batch={batch}", f"train.optimizer={optimizer}", "seed=1").epochs())
    assert files("run") != files("1")


@pytest.mark.parametrize("optimizer", ["adam", "{lm: {period: 40}}"])
def test_stopping_at_every_turn_changes_nothing(optimizer):
    settings = [f"train.optimizer={optimizer}", "train.batch=20", "train.schedule=cosine"]
    unbroken = [line["loss"] for line in trainer_for(VARIED, *settings, out="unbroken").epochs()]
    trainer = trainer_for(VARIED, *settings)
    stops = stop_at_every_turn(trainer, lambda begun, stops: Trainer(begun, 1 + stops % 3), Path("net.yaml"))
    assert stops > 15
    assert files("run") == files("unbroken")
    assert [json.loads(line)["loss"] for line in Path("run/metrics.jsonl").read_text().splitlines()] == unbroken


def test_kills_and_ctrl_c_change_nothing():
    command = ["train", write(TINY), f"train.epochs={EPOCHS}", "--threads", "1"]
    ebl(*command, "--out", "unbroken")
    delays = random.Random(0)
    for sent in (signal.SIGKILL, signal.SIGINT, *[signal.SIGKILL] * (49 if IS_LONG else 1)):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*COMMAND, *command, "--out", "run", "--resume"], **pipes) as process:
            process.stdout.readline()
            time.sleep(delays.random() * 0.03)
            process.send_signal(sent)
            _, notes = process.communicate()
        if sent == signal.SIGINT:
            assert process.returncode == 130
            assert b"ebl train run --resume" in notes
    assert ebl("train", "run", "--resume").records[0]["epoch"] > 3
    assert files("run") == files("unbroken")
    assert [json.loads(line)["epoch"] for line in Path("run/metrics.jsonl").read_text().splitlines()] == list(
        range(1, EPOCHS + 1)
    )
    assert "nothing to do" in ebl("train", "run", "--resume").stderr


def test_resuming_refuses_other_settings_and_other_data():
    np.savez("data.npz", x=np.eye(40, dtype=np.float32), y=np.arange(40) % 2)
    list(trainer_for("data: {path: data.npz}\nlayers: [full]").epochs())
    with pytest.raises(InputError, match=r"train\.batch = 32, so it cannot resume with 8"):
        start.resume(Path("net.yaml"), [("train.batch=8", ".")], Run(Path("run")), 1, task_of)
    np.savez("data.npz", x=2 * np.eye(40, dtype=np.float32), y=np.arange(40) % 2)
    with pytest.raises(InputError, match="data has changed"):
        start.resume(Path("net.yaml"), [], Run(Path("run")), 1, task_of)


def test_only_the_first_run_compiles_and_only_what_it_uses(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    small = ["train", "linear-regression", "data.generate.linear.train=50", "train.epochs=1", "layers=[full: 2, full]"]
    assert "Compiling" in ebl(*small, env=environment).stderr
    compiled = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/**/*.nb?")}
    assert {"dense", "interpreter"} <= {path.name.split(".")[0] for path in compiled}
    assert not {"convolution", "pooling"} & {path.name.split(".")[0] for path in compiled}
    assert "Compiling" not in ebl(*small, "layers=[{full: 77}, full]", "train.batch=7", env=environment).stderr
    assert compiled == {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/**/*.nb?")}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("--help", 0), ("train --help", 0), ("train shapes train.epoch=1", 2), ("train shapes layers.0.kernel=99", 2)],
)
def test_help_and_mistakes_do_not_import_numba(arguments, status):
    imports = ebl(*arguments.split(), status=status, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "click" in imports
    assert "numba" not in imports
    assert not Path("runs").exists()


def test_kernels_on_narrower_vectors():
    """A processor without AVX-512 has 8 lanes and other block sizes. `generic` gives those on every host."""
    tests = [
        f"{ROOT}/tests/test_layers.py",
        "-k",
        "any_convolution or any_few_channel or any_full or any_sparse or bytes_are",
        "-n0",
        "-q",
    ]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    result = subprocess.run([sys.executable, "-m", "pytest", *tests], env=environment, capture_output=True, text=True)
    assert "5 passed" in result.stdout, result.stdout


def test_the_compiler_keeps_the_stores_that_skip_the_caches(monkeypatch):
    """LLVM likes to merge them with plain ones, which changes no result."""
    monkeypatch.setattr(kernels.store, "kernel_cache", lambda: None)
    assert "!nontemporal" in kernels.jit.Kernel(kernels.update.sgd._source)._compiled.inspect_llvm()
