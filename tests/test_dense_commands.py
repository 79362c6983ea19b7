"""A dense detector from end to end: training, tiles, the outputs of `ebl detect`, video, the report and ONNX."""

import csv
import io
import json
import shutil
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import ebl, load, save_video, stop_at_every_turn, trainer_for, write
from test_walkthroughs import example

import eblcli
from eblcli.learning.training.trainer import Trainer
from eblcli.tasks.detect.boxes import overlaps

pytestmark = pytest.mark.xdist_group("dense")

NET = example("detection.md", "Without a pretrained net", "yaml")
COLORS = {"red": (230, 40, 40), "blue": (40, 60, 230)}


def scene(random, size, count, sides):
    """Returns a noisy picture, and the class and the box of its ellipses, which do not touch."""
    image, boxes = Image.fromarray(random.integers(90, 150, (size[1], size[0], 3), np.uint8)), []
    for _ in range(count):
        shape = np.rint(np.exp(random.uniform(*np.log(sides))) * random.uniform(0.6, 1, 2))
        box, name = np.r_[random.integers(0, size - shape + 1), shape], list(COLORS)[random.integers(2)]
        if not any(overlaps(box[None] + (-3, -3, 6, 6), other[None]).item() for _, other in boxes):
            ImageDraw.Draw(image).ellipse([*box[:2], *box[:2] + shape - 1], COLORS[name])
            boxes.append((name, box))
    return image, boxes


def save_scenes(folder, pictures, size, count, sides):
    random = np.random.default_rng(0)
    write("red\nblue\n", folder / "classes.txt")
    for number in range(pictures):
        image, boxes = scene(random, size, count if number % 8 else 0, sides)
        image.save(folder / f"{number}.png")
        lines = ([list(COLORS).index(name), *(b[:2] + b[2:] / 2) / size, *b[2:] / size] for name, b in boxes)
        write("".join(" ".join(map(str, line)) + "\n" for line in lines), folder / f"{number}.txt")


def trained(factory, pictures, *settings):
    folder = factory.mktemp("dense")
    save_scenes(folder / "data", *pictures)
    net = write(NET, folder / "net.yaml")
    records = ebl("train", net, f"data.path={folder}/data", "data.test=0.2", *settings, "--out", folder / "run").records
    assert records[-1]["validation_ap"] > 0.9
    return folder / "run"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return trained(tmp_path_factory, (60, (160, 120), 4, (22, 60)), "input.size=[48,64]", "train.epochs=6")


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    """Its objects are of such different sizes that it has several levels."""
    return trained(tmp_path_factory, (30, (700, 500), 40, (12, 44)), "input.size=64", "train.epochs=16")


def boxes_of(detections):
    return np.array([one.box for one in detections]).reshape(-1, 4)


def test_a_net_from_scratch_finds_the_boxes(fitted):
    (record,) = ebl("eval", fitted).records
    assert record["ap"] > 0.95 and record["coco"]["ap"] > 0.6 and record["baseline"] < 0.1
    metrics = json.loads((fitted / "metrics.jsonl").read_text().splitlines()[-1])
    assert ebl("eval", fitted, "--split", "validation").records[0]["ap"] == pytest.approx(metrics["validation_ap"])
    assert "ebl detect" in ebl("predict", fitted, fitted.parent / "data/1.png", status=2).stderr


def test_tiles_find_each_object_once_in_bounded_memory(tiled):
    model, (image, truth) = eblcli.load(tiled), scene(np.random.default_rng(1), (2000, 1500), 700, (12, 44))
    pixels = np.asarray(image)
    model.detect(pixels[:99, :99])
    tracemalloc.start()
    found, peak = model.detect(pixels), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ious = overlaps(boxes_of(found), np.array([box for _, box in truth]))
    counts = (ious > 0.5).sum(0)  # and most of the objects lie across a seam
    # This small net gives 1% of objects a second box from the next level, which overlaps too little to be dropped.
    assert np.mean(counts > 1) < 0.025 and np.mean(counts == 0) < 0.04
    assert (ious.max(1) > 0.5).mean() > 0.97 and peak < 8 * pixels.nbytes


@pytest.mark.parametrize("kind", ["fitted", "tiled"])
@pytest.mark.parametrize(("size", "count"), [((333, 250), 12), ((130, 200), 9), ((40, 30), 0)])
def test_the_manuals_lines_for_onnx_give_the_boxes_of_detect(kind, size, count, request):
    run = request.getfixturevalue(kind)
    scene(np.random.default_rng(2), size, count, (14, 70))[0].save("street.jpg", quality=95)
    ebl("export", run, "--out", "detector.onnx")
    exec(example("onnx.md", "Dense detectors", "python"), names := {})
    found = eblcli.load(run).detect("street.jpg")
    assert bool(found) == bool(count)
    np.testing.assert_allclose(names["boxes"], boxes_of(found), atol=0.08)
    np.testing.assert_allclose(names["scores"], [one.score for one in found], atol=1e-3)
    assert [names["classes"][label] for label in names["labels"]] == [one.label for one in found]


def test_counts_for_every_image_and_the_options_of_the_search(fitted):
    images = [fitted.parent / f"data/{number}.png" for number in (0, 1)]
    empty, full = ebl("detect", *images, "--model", fitted, "--per-image", "--energy-map", "maps").records
    assert empty == {"image": str(images[0]), "boxes": [], "counts": {"red": 0, "blue": 0}}
    assert (
        sum(full["counts"].values())
        == len(full["boxes"])
        == len(images[1].with_suffix(".txt").read_text().splitlines())
    )
    heat, (x, y, width, height) = np.asarray(Image.open("maps/1-energy.png").convert("L")), full["boxes"][0]["box"]
    assert heat[int(y + height / 2), int(x + width / 2)] > np.median(heat) + 30
    rows = list(
        csv.DictReader(io.StringIO(ebl("detect", *images, "--model", fitted, "--per-image", "--format", "csv").stdout))
    )
    assert [(row["boxes"], row["red"]) for row in rows] == [
        ("0", "0"),
        (str(len(full["boxes"])), str(full["counts"]["red"])),
    ]
    assert "3 levels" in ebl("detect", images[1], "--model", fitted, "--scales", 3).stderr
    assert not ebl("detect", images[1], "--model", fitted, "--max-size", 5).records


def test_yolo_output_is_read_back_and_keeps_corrections(fitted):
    for number, name in enumerate(["a/x.png", "a/y.png", "b/y.png", "b/classes.png"]):
        shutil.copy(fitted.parent / f"data/{number}.png", write("", name))
    command = ["detect", "a", "b", "--model", fitted, "--format", "yolo", "--out", "out"]
    found, scenes = ebl(*command).records, load("out").scenes
    assert sorted(Path(x.path).name for x in scenes) == ["classes-2.png", "x.png", "y-2.png", "y.png"]
    read = sorted((box.label, *box[1:5]) for x in scenes for box in x.boxes)
    expected = sorted((one["label"], *one["box"]) for one in found)
    assert [x[0] for x in read] == [x[0] for x in expected]
    np.testing.assert_allclose([x[1:] for x in read], [x[1:] for x in expected], atol=0.11)

    corrected = write("1 0.5 0.5 0.2 0.2\n", "out/y.txt")
    assert "--force" in ebl(*command, status=2).stderr and corrected.read_text().startswith("1 0.5 ")
    ebl(*command, "--force")
    assert not corrected.read_text().startswith("1 0.5 ") and len(list(Path("out").iterdir())) == 9
    write("cat\n", "out/classes.txt")
    assert "other classes" in ebl(*command, "--force", status=2).stderr


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_video_is_searched_upright_and_drawn(fitted, rotation):
    frames = [Image.new("RGB", (160, 120), (120, 120, 120)) for _ in range(12)]
    for number, frame in enumerate(frames):
        ImageDraw.Draw(frame).ellipse([10 + 8 * number, 20, 49 + 8 * number, 49], COLORS["red"])
    save_video("clip.MP4", [frame.rotate(-rotation, expand=True) for frame in frames], rotation)
    write("no video", "bad.mp4")
    arguments = "bad.mp4", "clip.MP4", "--model", fitted, "--draw", "out"
    result = ebl("detect", *arguments, status=2, cwd=".")  # in a fork, the codec would wait for the threads of this one
    assert "bad.mp4" in result.stderr and [record["frame"] for record in result.records] == list(range(12))
    np.testing.assert_allclose(
        [x["box"] for x in result.records], [[10 + 8 * n, 20, 40, 30] for n in range(12)], atol=5
    )
    assert [path.name for path in Path("out").iterdir()] == ["clip.mp4"]
    with av.open("out/clip.mp4") as video:
        drawn = list(video.decode(video=0))
    assert [frame.time for frame in drawn] == pytest.approx(np.arange(12) / 10)
    assert np.abs(drawn[5].to_ndarray(format="rgb24") - np.asarray(frames[5], int)).max() > 80


def test_the_report_shows_curves_sizes_and_mistakes(fitted):
    shutil.copytree(fitted.parent / "data", "data")
    for labels in Path("data").glob("[0-9]*.txt"):  # so that every object is found wrongly, and one is missed
        labels.write_text("0 0.5 0.5 0.03 0.03\n1 0.2 0.2 0.03 0.03\n")
    ebl(
        "train",
        fitted / "net.yaml",
        "data.path=data",
        "train.epochs=1",
        "train.learning_rate=0",
        "detect={threshold: 0.2, zoom: fit}",
        "--from",
        fitted,
        "--out",
        "run",
    )
    ebl("show", "run", "--out", "report.html")
    page = Path("report.html").read_text()
    for title in (
        "Precision and recall",
        "by class and size",
        "Worst misses",
        "red, not found",
        "Worst false positives",
    ):
        assert title in page
    assert page.partition("Worst false positives")[2].partition("The net")[0].count("<img") > 3


def test_a_run_resumes_exactly_on_any_threads_and_notices_changed_boxes():
    save_scenes(Path("data"), 12, (80, 60), 3, (14, 30))
    ebl("dataset", "build", "data", "validation=3", "--out", "built")
    settings = "data.path=built", "input.size=32", "train.epochs=2", "train.batch=768"
    list(trainer_for(NET, *settings, out="unbroken").epochs())
    assert stop_at_every_turn(trainer_for(NET, *settings), lambda resumed, _: Trainer(resumed, 2)) > 2
    assert Path("run/best.safetensors").read_bytes() == Path("unbroken/best.safetensors").read_bytes()
    content = json.loads(Path("built/train_boxes.json").read_text())
    content["annotations"][0]["bbox"][2] -= 1
    write(json.dumps(content), "built/train_boxes.json")
    assert "has changed" in ebl("train", "run", "--resume", "train.epochs=3", status=2).stderr
