"""`ebl dataset`: build, generate, show and fetch."""

import dataclasses
import gzip
import hashlib
import os
import shutil
import tarfile
import threading
import tracemalloc
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ebl, idx_bytes, load, save_image, sizes, trainer_for, write

from eblcli.data import fetch
from eblcli.data.built import folder as built
from eblcli.data.built.building import read_build
from eblcli.errors import EblError, InputError


@pytest.fixture
def photos():
    for number in range(40):
        color = np.array([[200, 30, 30], [30, 30, 200]][number % 2]) + number
        save_image(f"photos/{['red', 'blue'][number % 2]}/{number}.png", color, (20 + number, 16), "RGB")
    write("not a picture", "photos/red/broken.jpg")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_build_train_and_predict(photos):
    assert "source: photos" in ebl("dataset", "build", status=2).stderr
    write(
        "source: photos\nsize: 8x10\nfit: crop\ncolour: YUV\nsplits: {validation: 12, test: 8}",
        "dataset.yaml",
    )
    result = ebl("dataset", "build")
    (record,) = result.records
    assert (record["path"], record["classes"], record["skipped"]) == ("datasets/photos", ["blue", "red"], 1)
    assert record["splits"] == {"train": 20, "validation": 12, "test": 8}
    assert "broken.jpg" in result.stderr
    assert np.load("datasets/photos/test_inputs.npy", mmap_mode="r").shape == (8, 3, 8, 10)
    assert np.bincount(np.load("datasets/photos/test_targets.npy")).tolist() == [4, 4]

    first = contents("datasets/photos")
    ebl("dataset", "build", "--threads", 1)
    assert "broken.jpg" in ebl("dataset", "build", "size=4", "--strict", status=2).stderr
    assert contents("datasets/photos") == first

    net = "data: {path: datasets/photos}\nlayers: [full]\ntrain: {epochs: 30, learning_rate: 0.01}"
    trainer = trainer_for(net)
    list(trainer.epochs())
    assert (trainer.checkpoint.model.net.input.fit, trainer.checkpoint.model.net.input.color) == ("crop", "yuv")
    assert {line["label"] for line in ebl("predict", "run", "photos/blue").records} == {"blue"}
    (whole,) = ebl("eval", "run", "--data", "photos").records
    assert (whole["samples"], whole["error"]) == (8, 0)  # the others were trained on


def test_builds_lose_nothing(photos, monkeypatch):
    dataset, folder = load("photos", divide=True, validation=4), Path("built")
    with pytest.raises(InputError, match="only a built dataset is ever replaced"):
        built.write_built(dataset, Path("photos"))
    built.write_built(dataset, folder)
    before = contents(folder)
    notes = write("mine", "built/notes.txt")
    with pytest.raises(InputError, match=r"holds notes\.txt"):
        built.write_built(dataset, folder)
    notes.unlink()

    def full_disk(*_):
        raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "fsync", full_disk)
        built.write_built(dataset.only("train"), folder)
    assert contents(folder) == before
    folder.rename(".built.previous")  # as a kill between the two renames leaves it
    assert sizes(load("built")) == {"train": 36, "validation": 4}
    assert sorted(path.name for path in Path().iterdir()) == ["built", "photos"]

    write(before["manifest.json"].decode().replace('"ebl_dataset": 2', '"ebl_dataset": 3'), "built/manifest.json")
    with pytest.raises(InputError, match="Upgrade"):
        load("built")


def test_a_manifest_of_the_users_own_makes_no_built_dataset():
    write('{"made_for": "ebl_dataset_2"}', "all/mine/manifest.json")
    np.save("all/mine/train_inputs.npy", np.zeros((4, 2), np.float32))
    np.save("all/mine/train_targets.npy", np.arange(4) % 2)
    dataset = load("all/mine")
    assert sizes(dataset) == sizes(load("all")) == {"train": 4}
    with pytest.raises(InputError, match="only a built dataset is ever replaced"):
        built.write_built(dataset, Path("all/mine"))
    built.write_built(dataset, Path("ours"))
    manifest = Path("ours/manifest.json").read_text()
    for damaged in ("", manifest.replace("ebl_dataset", "ebl_datXset")):
        write(damaged, "ours/manifest.json")
        with pytest.raises(InputError, match="Build the dataset again"):
            load("ours")


def test_the_heap_does_not_hold_the_samples():
    net = "data: {path: built}\ninput: {normalize: standard}\nlayers: [full]\ntrain: {epochs: 1}"
    for count in (200, 8000):  # the first imports and compiles
        np.save("x.npy", np.random.default_rng(0).integers(0, 256, (count, 100, 100), np.uint8))
        np.save("y.npy", np.arange(count) % 2)
        if count == 8000:
            tracemalloc.start()
        built.write_built(read_build(["x.npy"]).dataset(1), Path("built"))
        list(trainer_for(net, out=f"run{count}").epochs())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < peak < Path("x.npy").stat().st_size / 4


def test_generated_files_read_back_as_the_same_dataset():
    keys = ["shapes", "seed=3", "train=30", "test=6", "level=easy"]
    (record,) = ebl("generate-dataset", *keys).records
    assert (record["classes"], record["splits"]) == (
        ["square", "circle", "triangle"],
        {"train": 30, "validation": 3, "test": 6},
    )
    ebl("dataset", "generate", *keys, "--images", "--out", "files")
    one, other = (load(path).splits["test"] for path in ("datasets/shapes", "files"))
    assert {one.inputs[row].tobytes() for row in one.rows} == {other.inputs[row].tobytes() for row in other.rows}


def test_scenes_keep_their_boxes_and_show_draws_them():
    ebl("dataset", "generate", "scenes", "train=10", "test=2", "clutter=0", "--images", "--out", "files")
    ebl("dataset", "build", "files", "--out", "built")
    expected = [scene.boxes for scene in load("files").scenes]
    shutil.rmtree("files")
    scenes = load("built").scenes
    assert sorted(scene.boxes for scene in scenes) == sorted(expected)
    for scene in scenes:
        pixels = np.asarray(Image.open(scene.path))
        inside = np.zeros(pixels.shape, bool)
        for _, x, y, width, height, *_ in scene.boxes:
            inside[int(y) : int(y + height) + 1, int(x) : int(x + width) + 1] = True
        is_figure = (pixels < 35) | (pixels > 220)
        assert not is_figure[~inside].any() and is_figure[inside].mean() > 0.2
    (record,) = ebl("dataset", "show", "built", "--boxes").records
    assert record["images"] == {"train": 10, "validation": 1, "test": 2}
    assert np.ptp(np.asarray(Image.open("built-sheet.png")), axis=2).max() > 200  # coloured boxes on grey scenes


def test_show_counts_duplicates(photos):
    shutil.copy("photos/red/0.png", "photos/red/copy.png")
    (record,) = ebl("dataset", "show", "photos", "--distort", "rotation=20,noise=0.1", "--out", "a.png").records
    assert (record["duplicates"], record["counts"]["all"]) == (1, {"blue": 20, "red": 21})
    assert record["image_sizes"]["largest"] == [59, 16]
    assert Image.open("a.png").width > 12 * 64


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    Path("served").mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    monkeypatch.setenv("EBL_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("EBL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield Path("served")
    server.shutdown()
    server.server_close()


def publish(monkeypatch, name, folder):
    checksums = {file.name: hashlib.md5(file.read_bytes()).hexdigest() for file in folder.iterdir()}
    small = dataclasses.replace(fetch.CATALOG[name], files=checksums, counts={"train": 10, "test": 10})
    monkeypatch.setitem(fetch.CATALOG, name, small)


def test_fetch_checks_and_caches(mirror, monkeypatch):
    message = ebl("dataset", "fetch", "fashion-mnist", status=1).stderr
    assert all(file in message for file in fetch.IDX) and "cache/datasets/fashion-mnist" in message
    for file in fetch.IDX:
        array = np.zeros((10, 28, 28), np.uint8) if "images" in file else np.arange(10, dtype=np.uint8)
        (mirror / file).write_bytes(gzip.compress(idx_bytes(array)))
    with pytest.raises(EblError, match="checksum is wrong"):
        fetch.fetch("fashion_mnist")
    publish(monkeypatch, "fashion_mnist", mirror)
    assert fetch.fetch("fashion_mnist").fields.classes[9] == "Ankle boot"
    shutil.rmtree(mirror)
    assert sizes(fetch.fetch("fashion_mnist")) == {"train": 10, "test": 10}
    assert "should hold" in ebl("dataset", "fetch", "fashion-mnist", status=2, env=os.environ).stderr


def test_fetch_unpacks_cifar(mirror, monkeypatch):
    Path("batch").write_bytes(np.repeat(np.arange(10, dtype=np.uint8), 3073).tobytes())
    with tarfile.open(mirror / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for name in ("data_batch_1.bin", "test_batch.bin"):
            archive.add("batch", f"cifar-10-batches-bin/{name}")
    publish(monkeypatch, "cifar10", mirror)
    assert fetch.fetch("cifar10").splits["test"].inputs[7].mean() == 7


def test_check_needs_no_download(mirror, monkeypatch):
    monkeypatch.delenv("EBL_CACHE")
    assert ebl("check", "lenet5", "data.fetch=mnist").records[-2]["shape"] == [10, 1, 1]


def test_fetch_falls_back_and_makes_ordinary_files(mirror, monkeypatch):
    assert all(len(set(published.addresses)) >= 2 for published in fetch.CATALOG.values())
    for file in fetch.IDX:
        array = np.zeros((10, 28, 28), np.uint8) if "images" in file else np.arange(10, dtype=np.uint8)
        (mirror / file).write_bytes(gzip.compress(idx_bytes(array)))
    publish(monkeypatch, "mnist", mirror)
    write("an error page", f"served/broken/{fetch.IDX[0]}")  # and the other files are missing there
    server = os.environ["EBL_MIRROR"]
    local = dataclasses.replace(fetch.CATALOG["mnist"], addresses=[f"{server}/broken/", f"{server}/"])
    monkeypatch.setitem(fetch.CATALOG, "mnist", local)
    monkeypatch.delenv("EBL_MIRROR")
    fetch.fetch("mnist")
    modes = {path.name: path.stat().st_mode for path in fetch.folder_of("mnist").iterdir()}
    assert modes == dict.fromkeys(fetch.IDX, write("", "ordinary").stat().st_mode)
