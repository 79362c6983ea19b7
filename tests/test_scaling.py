"""Sweeps, and jobs on several MPI ranks."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, TINY, ebl, save_image, write
from test_rbms import MOVING

from eblcli.api.trials import space_of, trials_of
from eblcli.errors import InputError
from eblcli.model import file

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
needs_mpi = pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec")


def launch(ranks, *arguments, **options):
    command = [MPIEXEC, "-n", str(ranks), *COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def on_ranks(ranks, *arguments):
    job = launch(ranks, *arguments)
    stdout, stderr = job.communicate(timeout=200)
    assert job.returncode == 0, stderr
    return [json.loads(line) for line in stdout.splitlines()]


def weights(run):
    return file.load(Path(run, "last.safetensors")).model.weights


def test_the_values_of_a_sweep():
    space = space_of(["a=1,2", "b={x: 1, y: [2, 3]},rtbl(1, 2, 3),'c,d'", "c=[1, 2]", "d=../x"])
    assert space == (["c=[1, 2]", "d=../x"], {"a": ["1", "2"], "b": ["{x: 1, y: [2, 3]}", "rtbl(1, 2, 3)", "'c,d'"]})
    assert len(trials_of(space.choices, None)) == len(trials_of(space.choices, 50)) == 6
    ranges = space_of(["rate=1e-4..1e-1", "maps=2..4"]).choices
    drawn = trials_of(ranges, 300)
    assert {trial["maps"] for trial in drawn} == {"2", "3", "4"}
    assert np.mean([float(trial["rate"]) < 1e-3 for trial in drawn]) == pytest.approx(1 / 3, abs=0.08)
    assert trials_of(ranges, 5) == drawn[:5]
    with pytest.raises(InputError, match="--random"):
        trials_of(ranges, None)


def test_a_sweep_ranks_survives_a_failure_and_resumes():
    arguments = (
        "sweep",
        write(TINY + "seed: 1\ninput: {normalize: global}"),
        "train.optimizer=sgd",
        "train.learning_rate=0,0.1,1e30",
        "--by",
        "loss",
    )
    first = ebl(*arguments, "--seeds", 2).records
    assert first[0]["mean"] < first[1]["mean"] and first[2]["settings"] == {"train.learning_rate": "1e30"}
    assert first[0]["deviation"] == pytest.approx(np.std(first[0]["values"], ddof=1)) and first[0]["deviation"] > 0
    assert first[0]["values"][1] == ebl("eval", first[0]["runs"][1], "--split", "validation").records[0]["loss"]
    assert "diverged" in first[2]["failures"][0]
    kept = Path(first[0]["runs"][0], "best.safetensors").stat().st_mtime_ns
    shutil.rmtree(first[1]["runs"][1])
    assert ebl("sweep", "runs/net-sweep", "--resume", "--by", "loss").records == first
    assert Path(first[0]["runs"][0], "best.safetensors").stat().st_mtime_ns == kept
    Path(first[0]["runs"][0], "metrics.jsonl").unlink()
    second, best, _ = ebl("sweep", "runs/net-sweep", "--resume", "--by", "loss").records
    assert second["values"] == first[1]["values"] and "lacks the best epoch" in best["failures"][0]
    write(TINY)
    assert "has changed" in ebl("sweep", "runs/net-sweep", "--resume", status=2).stderr
    assert "in use" in ebl(*arguments, "--out", "runs/net-sweep", status=2).stderr
    assert "Did you mean" in ebl("sweep", "net.yaml", "train.epoch=1,2", status=2).stderr


@needs_mpi
@pytest.mark.parametrize(("net", "ranks"), [(TINY, 2), (MOVING, 3)], ids=["classifier", "persistent chains"])
def test_ranks_reach_the_weights_of_one_process(net, ranks):
    alone = ebl("train", write(net), "train.batch=40", "--out", "alone").records
    shared = on_ranks(ranks, "train", "net.yaml", "train.batch=40")
    assert [path.name for path in Path("runs").iterdir()] == ["net"]
    assert [line["validation_loss"] for line in shared] == pytest.approx(
        [line["validation_loss"] for line in alone], 1e-4
    )
    np.testing.assert_allclose(weights("runs/net"), weights("alone"), atol=2e-5)


@needs_mpi
@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks in /proc")
def test_a_dead_rank_ends_the_job_and_the_run_resumes_on_other_ranks():
    settings = write(TINY), "train.epochs=400", "train.optimizer=sgd", "train.learning_rate=1e-3"
    job = launch(2, "train", *settings, "--out", "run")
    assert json.loads(job.stdout.readline())["epoch"] == 1
    family = [job.pid]
    for pid in family:
        family += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    os.kill(family[-1], signal.SIGKILL)
    began = time.monotonic()
    assert "".join(job.communicate(timeout=60)) and job.returncode and time.monotonic() - began < 30
    epochs = f"train.epochs={file.load(Path('run/last.safetensors')).notes['epoch'] + 2}"
    on_ranks(3, "train", "run", epochs, "--resume")
    ebl("train", *settings, epochs, "--out", "unbroken")
    np.testing.assert_allclose(weights("run"), weights("unbroken"), atol=1e-5)


@needs_mpi
def test_ranks_share_a_sweep_and_detection_and_report_a_mistake_once():
    grid = write(TINY), "loss=nll,hinge", "train.batch=16,32"
    assert [record["values"] for record in on_ranks(2, "sweep", *grid)] == [
        record["values"] for record in ebl("sweep", *grid).records
    ]
    images = [save_image(f"{number}.png", size=(90, 70)) for number in range(3)]
    found = on_ranks(2, "detect", *images, "--scales", 3, "--threshold", 0, "--draw", "drawn")
    assert found and found == ebl("detect", *images, "--scales", 3, "--threshold", 0).records
    assert len(list(Path("drawn").iterdir())) == 3
    job = launch(2, "train", "net.yaml", "train.epoch=3")
    assert job.communicate(timeout=60)[1].count("Did you mean") == 1 and job.returncode == 2


def test_a_launch_without_mpi4py_is_an_error():
    write("raise ImportError('no mpi4py')", "hidden/mpi4py.py")
    result = ebl("train", write(TINY), status=2, env=os.environ | {"PMI_SIZE": "2", "PYTHONPATH": "hidden"})
    assert re.search("pip install .*mpi", result.stderr) and not Path("runs").exists()
