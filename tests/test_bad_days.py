"""A full disk, two runs in one folder, and first runs that begin together."""

import ctypes
import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import COMMAND, TINY, ebl, trainer_for, write

import eblcli
from eblcli.learning.records.run import Run
from eblcli.learning.training import start
from eblcli.learning.training.trainer import Trainer
from eblcli.tasks.registry import task_of


@pytest.mark.parametrize("saves", range(3))
def test_a_full_disk_loses_nothing(saves, monkeypatch):
    list(trainer_for(TINY, out="unbroken").epochs())
    trainer, left = trainer_for(TINY), iter(range(saves))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space left.*safetensors"):
        patch.setattr(os, "fsync", fsync)
        list(trainer.epochs())
    assert not list(Path("run").glob("*partial*"))
    list(Trainer(start.resume(None, [], Run(Path("run")), 1, task_of), 1).epochs())
    assert Path("run/last.safetensors").read_bytes() == Path("unbroken/last.safetensors").read_bytes()
    assert len(Run(Path("run")).history()) == 2


def test_a_second_process_cannot_write_to_a_run():
    trainer = trainer_for(TINY)
    assert "Another process" in ebl("train", "run", "--resume", status=2).stderr
    list(trainer.epochs())
    assert ebl("train", "run", "--resume", "train.epochs=3").records[0]["epoch"] == 3


def test_a_failure_in_python_leaves_the_run_free():
    def fail(_):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as failure:  # which keeps the frames alive, as a notebook does
        eblcli.train(write(TINY), out="run", on_epoch=fail)
    with pytest.raises(eblcli.InputError, match="cannot resume") as refusal:
        eblcli.train("run", settings={"train.batch": 8}, resume=True)
    assert [line["epoch"] for line in ebl("train", "run", "--resume").records] == [2]
    assert failure.tb and refusal.tb


def test_two_first_runs_share_the_kernel_cache_and_get_a_folder_each(tmp_path):
    command = [
        "train",
        write("data: {generate: {linear: {train: 50}}}\nlayers: [full]\ntrain: {epochs: 1}"),
        "--threads",
        "1",
    ]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    jobs = [
        subprocess.Popen([*COMMAND, *command], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        for _ in range(2)
    ]
    assert all(b"Compiling" in job.communicate()[1] and job.returncode == 0 for job in jobs)
    for routine in tmp_path.glob("cache/*/*.o"):
        routine.write_bytes(routine.read_bytes()[:100])
    assert "Compiling" not in ebl(*command, env=environment).stderr
    assert len({path.read_bytes() for path in Path("runs").glob("*/last.safetensors")}) == 1
    assert len(list(Path("runs").iterdir())) == 3


def test_resuming_drops_a_line_of_metrics_that_is_cut_short():
    ebl("train", write(TINY), "--out", "run")
    os.truncate("run/metrics.jsonl", Path("run/metrics.jsonl").stat().st_size - 9)
    ebl("train", "run", "--resume", "train.epochs=3")
    assert [line["epoch"] for line in Run(Path("run")).history()] == [1, 3]


def test_an_extended_run_of_stages_is_repeated_by_its_net():
    ebl("train", write(TINY + "stages: [{}, {}]"), "train.schedule=constant", "--out", "run")
    ebl("train", "run", "--resume", "train.epochs=3")
    assert len(ebl("train", "run/net.yaml", "--out", "again").records) == 5
    assert len({Run(Path(name)).history()[-1]["loss"] for name in ("run", "again")}) == 1


def test_an_interrupt_in_a_callback_is_not_lost(monkeypatch):
    def interrupted(*_):
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
        time.sleep(1)

    if sys.platform != "linux":
        pytest.skip("only a fork sees the patch")
    monkeypatch.setattr(Trainer, "_enter_stage", interrupted)
    assert "--resume" in ebl("train", write(TINY), status=130).stderr


@pytest.mark.parametrize(("name", "advice"), [("net.yaml", "Train it"), ("found.jsonl", "--format coco")])
def test_a_file_that_is_mistaken_for_a_model(name, advice):
    assert advice in ebl("eval", write("{}", name), status=2).stderr
