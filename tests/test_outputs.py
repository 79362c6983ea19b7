"""No command loses a file: outputs are atomic, and replace only with --force or what they made themselves."""

import errno
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, TINY, ebl, save_image, trainer_for, write

from eblcli.data.built import folder as built
from eblcli.errors import InputError
from eblcli.files import OutputFile

RBM = "data: {generate: {shapes: {size: 12, train: 20, test: 8}}}\nlayers: [{rbm: {hidden: 30}}]\ntrain: {epochs: 1}"
WRITERS = {
    "report.html": ["show", "{run}"],
    "inside.png": ["show", "{run}"],
    "model.onnx": ["export", "{run}"],
    "samples.npy": ["sample", "{run}", "--steps", "2"],
    "chains.gif": ["sample", "{run}", "--steps", "2"],
    "sheet.png": ["dataset", "show", "{run}/photos"],
}


def photos_in(folder):
    for number in range(12):
        save_image(f"{folder}/photos/{number % 2}/{number}.png")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def failure_on_a_disk_for(size, *arguments):
    """The message of a command that may write no file of more than `size` bytes."""
    resource = pytest.importorskip("resource")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
    return ebl(*arguments, status=1, preexec_fn=limit, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}).stderr


@pytest.mark.parametrize("name", WRITERS)
def test_a_command_replaces_only_its_own_file(name):
    for run in ("a", "b"):
        list(
            trainer_for(
                RBM if "sample" in WRITERS[name] else TINY, "train.epochs=1", "data.generate.shapes.train=40", out=run
            ).epochs()
        )
        photos_in(run)
    first, second = ([*(word.format(run=run) for word in WRITERS[name]), "--out", name] for run in "ab")
    ebl(*first)
    ebl(*first)
    assert "--force" in ebl(*second, status=2).stderr
    size = Path(name).stat().st_size
    Path(name).write_bytes(b"edited")
    before = contents()
    assert name in ebl(*first, status=2).stderr
    assert f"{name}: " in failure_on_a_disk_for(size * 9 // 10, *first, "--force")
    assert contents() == before
    ebl(*second, "--force")
    assert Path(name).read_bytes() != b"edited"


def test_force_spares_the_data():
    photos_in("a")
    list(trainer_for("data: {path: a/photos}\nlayers: [full]\ntrain: {epochs: 1}").epochs())
    ebl("dataset", "build", "a/photos", "--out", "built")
    save_image("drawing.png")
    before = contents()
    for command in (
        ["show", "run", "drawing.png", "--out", "drawing.png"],
        ["show", "run", "--out", "a/photos/0/0.png"],
        ["dataset", "show", "a/photos", "--out", "a/photos/0/0.png"],
        ["dataset", "build", "a/photos", "--out", "a"],
        ["dataset", "build", "built", "size=4", "--out", "built"],
        ["dataset", "generate", "--out", "a/photos"],
    ):
        ebl(*command, "--force", status=2)
    assert contents() == before


def test_new_replaces_only_with_force():
    write("mine")
    ebl("new", "shapes", status=2)
    assert Path("net.yaml").read_text() == "mine"
    ebl("new", "shapes", "--force")
    assert "layers" in Path("net.yaml").read_text()


def test_import_replaces_only_with_force_and_never_a_trained_run():
    conf = write("arch = linear1\nlinear1_in = 4\nlinear1_out = 10\ninputh = 2\ninputw = 2", "old.conf")
    write("mine", "run/net.yaml")
    assert "--force" in ebl("import", conf, "--out", "run", status=2).stderr
    ebl("import", conf, "--out", "run", "--force")
    assert "layers" in Path("run/net.yaml").read_text()
    write("a checkpoint", "run/last.safetensors")
    assert "holds a run" in ebl("import", conf, "--out", "run", "--force", status=2).stderr


@pytest.mark.parametrize("has_links", [True, False])
def test_of_two_writers_the_first_keeps_the_name(has_links, monkeypatch):
    def no_link(*_):
        raise OSError(errno.EPERM, "no hard links")

    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    first, second, third = (OutputFile(Path("a.txt"), numbered=numbered) for numbered in (False, False, True))
    first.write(b"1")
    with pytest.raises(InputError, match="exists already"):
        second.write(b"2")
    third.write(b"3")
    assert contents() == {Path("a.txt"): b"1", Path("a-2.txt"): b"3"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_a_replaced_file_keeps_its_links_and_permissions():
    write("old", "real.txt").chmod(0o600)
    Path("link.txt").symlink_to("real.txt")
    OutputFile(Path("link.txt"), force=True).write(b"new")
    assert (Path("real.txt").read_text(), Path("real.txt").stat().st_mode & 0o777) == ("new", 0o600)


def test_a_dataset_gives_way_only_to_its_own_source():
    photos_in("a")
    photos_in("b")
    ebl("dataset", "build", "a/photos")
    ebl("dataset", "build", "a/photos", "size=4")
    before = contents("datasets")
    assert str(Path("a/photos").resolve()) in ebl("dataset", "build", "b/photos", status=2).stderr
    ebl("dataset", "generate", "--out", "datasets/photos", status=2)
    assert "temporary file" in failure_on_a_disk_for(100, "dataset", "build", "a/photos")
    np.savez("rows.npz", x=np.eye(4), y=[0, 1, 0, 1])
    assert "datasets/photos: " in failure_on_a_disk_for(
        300, "dataset", "build", "rows.npz", "--out", "datasets/photos", "--force"
    )
    assert contents("datasets") == before
    ebl("dataset", "build", "b/photos", "--force")

    manifest = json.loads(Path("datasets/photos/manifest.json").read_text())
    del manifest["source"]
    write(json.dumps(manifest), "datasets/photos/manifest.json")
    assert "does not record" in ebl("dataset", "build", "b/photos", status=2).stderr
    write("mine", "datasets/photos/notes.txt")
    assert "notes.txt" in ebl("dataset", "build", "b/photos", "--force", status=2).stderr


def test_a_second_build_leaves_the_first_alone():
    photos_in("a")
    with built.reserved(Path("out"), "elsewhere", force=False):
        work = write("half", ".out.partial-1/train_inputs.npy")
        command = [*COMMAND, "dataset", "build", "a/photos", "--out", "out", "--force"]
        assert b"Another process" in subprocess.run(command, capture_output=True).stderr
        assert work.exists()
    ebl("dataset", "build", "a/photos", "--out", "out")  # which clears what a killed build left
    assert sorted(path.name for path in Path().iterdir()) == ["a", "out"]


def without_a_reader(*arguments, also_stderr=False):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return subprocess.run([*COMMAND, *arguments], stdout=pipe, stderr=pipe if also_stderr else subprocess.PIPE)


@pytest.mark.parametrize(("command", "run"), [(["train"], "out"), (["sweep", "loss=nll,hinge"], "out/*")])
def test_training_goes_on_when_its_reader_leaves(command, run):
    assert without_a_reader(command[0], write(TINY), *command[1:], "--out", "out", also_stderr=True).returncode == 0
    assert {len(path.read_text().splitlines()) for path in Path().glob(f"{run}/metrics.jsonl")} == {2}


def test_a_command_that_only_prints_stops_quietly():
    assert without_a_reader("schema").stderr == b""
