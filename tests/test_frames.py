"""Files and pipes that hold several pictures, and the files that `predict` and `detect` write."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import ebl, labels_of, load, save_image, write

import eblcli
from eblcli.data.fitting import Input
from eblcli.data.formats.piped import Pipe
from eblcli.data.source import Data

GREYS = [30, 120, 210]
FRAMES = [Image.new("L", (16, 12), grey) for grey in GREYS]


def encoded(image, format, **options):
    image.save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def animation(format, frames=FRAMES):
    first, *others = (frame.copy() for frame in frames)  # Pillow leaves a format's settings on what it saves
    return encoded(first, format, save_all=True, append_images=others, lossless=True)


@pytest.fixture
def run():
    for number in range(8):
        save_image(f"train/{number % 2}/{number}.png", size=(16, 12))
    net = write("data: {path: train}\nlayers: [full]\nenergy: multi_class\nloss: nll\ntrain: {epochs: 1}")
    return eblcli.train(net, threads=1).path


def answered(run, *inputs, **options):
    records = ebl("predict", run, *inputs, "--node", "input", **options).records
    return [(record.get("frame"), round(255 * record["output"][0])) for record in records]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("format", ["tiff", "gif", "webp", "png"])
def test_every_frame_is_a_sample(format, threads):
    for number in range(3):
        save_image(f"d/a/{number}.png", 7, (16, 12))
    write("", "d/a/empty.png")
    save_image(f"d/b/stack.{format}").write_bytes(animation(format))
    dataset = Data(path="d").load(Input(color="grey"), threads, divide=False)
    assert dataset.splits["all"].inputs[:, 0, 0, 0].tolist() == [7, 7, 7, *GREYS]
    assert labels_of(dataset) == list("aaabbb")
    assert len(dataset.skipped) == 1


def test_previews_and_the_levels_of_a_pyramid_are_no_frames():
    save_image("d/phone.jpg").write_bytes(animation("mpo"))
    with tifffile.TiffWriter("d/slide.tif") as tiff:
        for frame in FRAMES[1:]:
            tiff.write(np.zeros((3, 4), np.uint8), subfiletype=1)
            tiff.write(np.asarray(frame))
    assert load("d").splits["all"].inputs[:, 0, 0, 0].tolist() == GREYS


def test_a_stack_that_is_cut_short_is_named():
    save_image("d/a.png")
    Path("d/b.tif").write_bytes(animation("tiff")[:700])
    assert "b.tif: " in load("d").skipped[0]


def test_predict_numbers_the_frames_of_files_and_pipes(run):
    numbered = list(enumerate(GREYS))
    Path("three.gif").write_bytes(animation("gif"))
    assert answered(run, save_image("one.png", 7), "three.gif") == [(None, 7), *numbered]
    assert answered(run, "-", input=b"".join(encoded(frame, "jpeg") for frame in FRAMES)) == numbered
    assert answered(run, "-", input=animation("mpo")) == [(None, 30)]
    stack = np.stack([np.asarray(frame, np.uint16) for frame in FRAMES]) * 16 + 8
    stack[0] = 160  # alone, this page would pass for bytes
    tifffile.imwrite("big.tif", stack, bigtiff=True, photometric="minisblack")
    assert answered(run, "-", input=Path("big.tif").read_bytes()) == [(0, 10), *numbered[1:]]
    rows = ebl("predict", run, "one.png", "three.gif", "--format", "csv").stdout.splitlines()
    assert [row.split(",")[0] for row in rows] == ["input", "one.png", "three.gif[0]", "three.gif[1]", "three.gif[2]"]


@pytest.mark.parametrize("chunk", [1, 7, 1 << 16])
def test_a_pipe_is_split_into_its_files(chunk, monkeypatch):
    monkeypatch.setattr("eblcli.data.formats.piped.CHUNK_BYTES", chunk)
    noise = Image.open(save_image("noise.png", size=(40, 30), mode="RGB"))
    thumbnail = encoded(FRAMES[0], "jpeg")
    files = [
        encoded(noise, "jpeg", progressive=True, restart_marker_blocks=1),
        thumbnail[:-4],
        encoded(noise, "jpeg", comment=thumbnail),
        encoded(noise, "png"),
        encoded(noise, "ppm"),
        encoded(FRAMES[0], "ppm"),
        thumbnail,
    ]
    assert list(Pipe(io.BufferedReader(io.BytesIO(b"".join(files))))) == files
    with_trailers = animation("mpo") + b"video \xff\xd8\xff\xe0\0\2 video" + thumbnail + b"\r\n"
    assert list(Pipe(io.BufferedReader(io.BytesIO(with_trailers))))[1:] == [thumbnail]


def test_detect_searches_every_frame():
    frames = [Image.open(save_image(f"{number}.png", size=(16, 12))).resize((160, 120)) for number in range(3)]
    Path("three.tif").write_bytes(animation("tiff", frames))
    model = eblcli.load("faces")
    alone = [model.detect(np.asarray(frame), threshold=1e-6) for frame in frames]
    expected = [(number, list(one.box)) for number, found in enumerate(alone) for one in found]
    assert all(alone)
    assert [(one.frame, list(one.box)) for one in model.detect("three.tif", threshold=1e-6)] == expected
    assert model.detect(np.asarray(frames[0], float), threshold=1e-6) == alone[0]
    records = ebl("detect", "three.tif", "--threshold", 1e-6, "--draw", "drawn").records
    assert [(record["frame"], record["box"]) for record in records] == expected
    assert sorted(path.name for path in Path("drawn").iterdir()) == [f"three-frame{k}.png" for k in range(3)]
    images = json.loads(ebl("detect", "three.tif", "--format", "coco").stdout)["images"]
    assert [image["frame"] for image in images] == [0, 1, 2]


def test_predict_replaces_its_output_only_by_force_and_never_an_input(run):
    write("mine", "out.npy")
    assert "out.npy exists" in ebl("predict", run, "train", "--out", "out.npy", status=2).stderr
    assert Path("out.npy").read_text() == "mine"
    ebl("predict", run, "train", "--out", "out.npy", "--force")
    assert len(np.load("out.npy")) == 8
    assert "never replaced" in ebl("predict", run, "out.npy", "--out", "out.npy", "--force", status=2).stderr


def test_detect_replaces_pictures_only_by_force_and_never_an_input():
    original = save_image("in/a.png", size=(60, 60)).read_bytes()
    save_image("other/a.png", size=(60, 60))
    old = write("mine", "out/a.png")
    ebl("detect", "in", "--draw", "out")
    assert old.read_text() == "mine" and Path("out/a-2.png").exists()
    ebl("detect", "in", "other", "--draw", "out", "--force")
    assert [Image.open(path).convert("L").tobytes() for path in (old, "out/a-2.png")] == [
        Image.open(f"{folder}/a.png").tobytes() for folder in ("in", "other")
    ]
    ebl("detect", "in", "--draw", "in", "--force")
    ebl("detect", "-", "--draw", "in", "--force", input=b"in/a.png\n")
    assert Path("in/a.png").read_bytes() == original
