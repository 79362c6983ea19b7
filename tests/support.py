"""Helpers that several test files share."""

import gc
import itertools
import json
import multiprocessing
import os
import struct
import subprocess
import sys
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from eblcli.cli.main import main
from eblcli.data.dataset import Description
from eblcli.data.fields import ClassField, Fields, field_for_shape
from eblcli.data.fitting import Input
from eblcli.data.source import Data
from eblcli.engine import kernels
from eblcli.errors import InputError, Interrupted
from eblcli.learning.objectives.registry import LOSSES
from eblcli.learning.recipes.recipe import read_recipe, shipped_nets
from eblcli.learning.records.run import Run
from eblcli.learning.training import start
from eblcli.learning.training.trainer import Trainer
from eblcli.model.backbone import read_source
from eblcli.modules.registry import ENERGIES
from eblcli.rbm.losses import RbmLoss
from eblcli.tasks.registry import task_of

CLASS_ENERGIES = [name for name in ENERGIES if name not in ("free_energy", "ranking")]
CLASS_LOSSES = [
    name for name, kind in LOSSES.items() if not issubclass(kind, RbmLoss) and name not in ("focal", "dice")
]
ROOT = Path(__file__).parents[1]
OFFLINE_NETS = {name: path for name, path in shipped_nets().items() if "pretrained:" not in path.read_text("utf-8")}
COMMAND = [sys.executable, "-m", "eblcli"]
TINY = """
data: {generate: {shapes: {size: 12, train: 300, test: 60}}}
layers:
  - convolution: {kernel: 3, maps: 4}
  - relu
  - max_pool: 2
  - dropout: 0.1
  - full
energy: multi_class
loss: nll
train: {epochs: 2}
"""


def require_hub_model(name):
    try:
        read_source(name)
    except InputError as error:
        if "could not be downloaded" in str(error) or "shows no such model" in str(error):
            pytest.skip("needs the Hugging Face hub")
        raise


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path


def ebl(*arguments, status=0, **options):
    """Runs the command. The result has `records`, if stdout is JSON Lines."""
    arguments = list(map(str, arguments))
    if sys.platform == "linux" and set(options) <= {"input"}:
        result = _in_a_fork(arguments, options.get("input", b""))
    else:
        result = subprocess.run([*COMMAND, *arguments], capture_output=True, timeout=240, **options)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    result.records = [json.loads(line) for line in result.stdout.splitlines() if line.startswith('{"')]
    return result


def _in_a_fork(arguments, given):
    """A process of its own, which is spared two seconds of imports."""
    assert kernels.interpreter.run.address

    def run():
        gc.freeze()  # collecting the parent's ONNX session or video codec would wait for threads that are not here
        for number, (name, stream) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
            os.dup2(stream.fileno(), number)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", encoding="utf-8", errors="backslashreplace"))
        sys.argv = ["ebl", *arguments]
        main()

    with ExitStack() as files:
        streams = [files.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        os.pwrite(streams[0].fileno(), given, 0)
        process = multiprocessing.get_context("fork").Process(target=run)
        process.start()
        process.join(240)
        process.kill()
        written = (os.pread(stream.fileno(), os.fstat(stream.fileno()).st_size, 0) for stream in streams[1:])
        return subprocess.CompletedProcess(arguments, process.exitcode, *written)


def write(text, name="net.yaml"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def typed(assignments):
    return [(assignment, str(Path.cwd())) for assignment in assignments]


def recipe_from(text, *assignments):
    return read_recipe(write(text), typed(assignments))


def described(shape, classes=3):
    return described_as(shape, ClassField(classes=[str(number) for number in range(classes)]))


def described_as(shape, label=None, **others):
    return Description(Fields(input=field_for_shape(shape), label=label, **others))


def trainer_for(net, *assignments, threads=1, out="run"):
    begun = start.begin(
        net if isinstance(net, Path) else write(net), typed(assignments), Run(Path(out)), None, threads, task_of
    )
    return Trainer(begun, threads)


def stop_at_every_turn(trainer, trainer_after, net=None):
    """Trains `run` to its end, and counts the stops. `trainer_after(resumed, stops)` goes on after each."""
    for stops in itertools.count():
        try:
            list(trainer.epochs(lambda _, trainer=trainer: trainer.stop.set()))
            return stops
        except Interrupted:
            trainer = trainer_after(start.resume(net, [], Run(Path("run")), 1, task_of), stops)


def idx_bytes(array):
    code = {"u1": 8, "i4": 12, "f4": 13}[array.dtype.str[1:]]
    header = bytes([0, 0, code, array.ndim]) + struct.pack(f">{array.ndim}i", *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def mat_bytes(array):
    code = {"u1": 0x55, "i4": 0x54, "f4": 0x51, "i8": 0x58}[array.dtype.str[1:]]
    sizes = [*array.shape, 1, 1][: max(3, array.ndim)]
    return np.array([0x1E3D4C00 + code, array.ndim, *sizes], "<i4").tobytes() + array.tobytes()


def save_image(name, value=None, size=(8, 6), mode="L", **options):
    """Of one value, or of noise that depends on the name."""
    path, shape = Path(name), (size[1], size[0], *[len(mode)] * (len(mode) > 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(zlib.crc32(str(name).encode())).integers(0, 256, shape)
    Image.fromarray(np.broadcast_to(noise if value is None else value, shape).astype(np.uint8)).save(path, **options)
    return path


def save_video(path, frames, rotation=0):
    with av.open(str(path), "w") as video:
        stream = video.add_stream("h264", 10, {"crf": "10"})
        stream.width, stream.height = frames[0].size
        stream.set_display_rotation(rotation)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_image(frame.convert("RGB"))))
        video.mux(stream.encode())


def load(path, divide=False, input=None, **options):
    return Data(path=str(path), **options).load(Input(**input or {}), 1, divide)


def sizes(dataset):
    return {name: len(split) for name, split in dataset.splits.items()}


def labels_of(dataset, name="all"):
    split = dataset.splits[name]
    return [dataset.fields.classes[number] for number in split.targets[split.rows]]
