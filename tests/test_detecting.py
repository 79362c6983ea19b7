"""Training a detector, and `ebl detect`."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import TINY, ebl, load, recipe_from, save_image, shared, stop_at_every_turn, trainer_for, typed, write

from eblcli.learning.records.run import Run
from eblcli.learning.training import start
from eblcli.learning.training.trainer import Trainer
from eblcli.model import file
from eblcli.tasks.detect.boxes import overlaps, scaled, shares_inside
from eblcli.tasks.detect.detector import Search
from eblcli.tasks.detect.kinds import detector_of
from eblcli.tasks.detect.sliding.cascade import Cascade
from eblcli.tasks.registry import task_of


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with generated scenes, and a run of the shipped detector on them."""
    folder = tmp_path_factory.mktemp("detector")
    keys = ["train=200", "validation=20", "test=20", "size=[150, 200]", "clutter=8", "object_size=[36, 80]"]
    ebl("dataset", "generate", "scenes", *keys, "--images", "--out", folder / "scenes")
    notes = ebl("train", "detector", f"data.path={folder}/scenes", "train.epochs=20", "--out", folder / "run").stderr
    assert "Stage 2 adds" in notes and "threshold" in notes
    return folder


@pytest.mark.xdist_group("detector")
def test_a_detector_from_boxes_finds_them(trained):
    (record,) = ebl("eval", trained / "run").records
    assert (record["samples"], record["split"]) == (20, "test")
    assert record["ap"] > 0.7 and record["recall_at_equal_error"] > 0.7
    assert ebl("eval", trained / "run", "--crops").records[0]["error"] < 0.1
    assert "--min-size 2" in ebl("eval", trained / "run", "--min-size", 90).stderr


@pytest.mark.xdist_group("detector")
def test_a_screen_goes_into_the_model_and_finds_what_the_net_alone_does(trained):
    data = f"data.path={trained}/scenes"
    ebl(
        "train",
        "faces-screen",
        data,
        "energy=multi_class",
        "stages=null",
        "train={epochs: 30, batch: 32}",
        "--out",
        "screen",
    )
    again = [
        data,
        "stages=null",
        "train={epochs: 1, learning_rate: 1e-9}",
        "detect.screen=screen",
    ]
    ebl("train", "detector", *again, "--from", trained / "run", "--out", "both")
    assert "proportions" in ebl("train", "detector", *again, "input.size=[32, 40]", "--out", "other", status=2).stderr
    shutil.rmtree("screen")
    assert "detect.screen" in ebl("train", "detector", *again, "--out", "other", status=2).stderr

    model, scene = file.load(Path("both")).model, load(trained / "scenes").scenes[0]
    assert isinstance(detector_of(model, 1), Cascade)
    (screened,), (alone,) = (ebl("eval", "both", *options).records for options in ([], ["--scales", 9]))
    assert min(screened["ap"], alone["ap"]) > 0.7
    image = detector_of(model, 1).open(scene.file)
    usual, more = (detector_of(model, n).detect(image, Search(threshold=t)) for n, t in ((1, None), (2, 1e-9)))
    assert 0 < len(usual) < len(more)
    np.testing.assert_array_equal(usual.boxes, more.boxes[: len(usual)])


@pytest.mark.xdist_group("detector")
def test_detect_streams_and_writes_every_format(trained, monkeypatch):
    scene, model = load(trained / "scenes").scenes[0], ["--model", trained / "run"]
    write("not a picture", "bad.jpg")
    monkeypatch.setenv("EBL_MODEL", str(model[1]))
    result = ebl("detect", "-", input=f"bad.jpg\n{scene.path}\n".encode(), status=2)
    monkeypatch.delenv("EBL_MODEL")
    assert "bad.jpg" in result.stderr and str(model[1]) in result.stderr
    boxes = np.array([record["box"] for record in result.records])
    assert overlaps(boxes[:1], np.array([box[1:5] for box in scene.boxes])).max() > 0.5

    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(scene.path).transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=exif)
    pictures = ["--draw", ".", "--crops", "crops", "--energy-map", "maps"]
    rows = csv.DictReader(io.StringIO(ebl("detect", "turned.png", *model, "--format", "csv", *pictures).stdout))
    assert [[float(row[key]) for key in ("x", "y", "width", "height")] for row in rows] == boxes.tolist()
    assert (Image.open("turned.png").mode, Image.open("turned-2.png").size) == ("L", (200, 150))
    assert len(list(Path("crops").iterdir())) == len(boxes)
    heat, (x, y, width, height) = np.asarray(Image.open("maps/turned-energy.png").convert("L")), boxes[0]
    assert heat[int(y + height / 2), int(x + width / 2)] > np.median(heat) + 30

    result = ebl("detect", scene.path, save_image("tiny.png", size=(3, 2)), *model, "--format", "coco", "--scales", 1)
    assert "would cover all sizes" in result.stderr
    assert [image["width"] for image in json.loads(result.stdout)["images"]] == [200, 3]


@pytest.mark.xdist_group("detector")
def test_eval_reads_what_detect_writes_and_detect_skips_its_own_pictures(trained):
    truth, images = trained / "scenes/test_boxes.json", shutil.copytree(trained / "scenes/images/test", "photos")
    options = ["--model", trained / "run", "--format", "coco", "--threshold", 0.001, "--draw", "photos/out"]
    first, second = (ebl("detect", images, *options).stdout for _ in range(2))
    assert first == second
    direct = ebl("eval", trained / "run", "--data", truth).records[0]["ap"]
    assert ebl("eval", write(first, "found.json"), "--data", truth).records[0]["ap"] == pytest.approx(direct, abs=0.05)
    assert "not a number" in ebl("detect", images, "--threshold", "nan", status=2).stderr


def test_bootstrapping_from_crops_and_scenes_resumes_exactly():
    for number in range(30):
        save_image(
            f"crops/{number}.png", np.random.default_rng(number).integers(0, 60, (12, 12)) + 150 * np.eye(12), (12, 12)
        )
        save_image(f"scenes/{number}.png", size=(50, 40))
    second = "{bootstrap: {threshold: 0.001, turn: true, mosaics: 3, most: 90}, train: {optimizer: sgd}}"
    stages = f"stages: [{{}}, {second}, bootstrap]"
    net, data = write(TINY + stages), typed(["data.path=crops", "data.scenes=scenes"])

    def trainer_of(begun, _stops=0):
        return Trainer(begun, 2)

    unbroken = trainer_of(start.begin(net, data, Run(Path("unbroken")), None, 1, task_of))
    assert [line["stage"] for line in unbroken.epochs()] == [0, 0, 1, 1, 2, 2]
    assert len(unbroken.checkpoint.extras["false_alarms"]) >= 90
    trainer = trainer_of(start.begin(net, data, Run(Path("run")), None, 1, task_of))
    assert stop_at_every_turn(trainer, trainer_of, net) > 3
    assert Path("run/best.safetensors").read_bytes() == Path("unbroken/best.safetensors").read_bytes()
    model = file.load(Path("run")).model
    assert model.fields.classes == ["background", "crops"] and 0 < model.net.detect.threshold < 1


def squares(side, more=lambda number: []):
    """Writes dark scenes with two bright squares each, and returns a net. `more` gives a scene's further boxes."""
    random, images, annotations = np.random.default_rng(0), [], []
    for number in range(24):
        pixels = random.integers(0, 60, (60, 80))
        for left in (5, 45):
            x, y = left + int(random.integers(15)), int(random.integers(5, 40))
            pixels[y : y + side, x : x + side] = 230
            annotations.append({"image_id": number, "category_id": 1, "bbox": [x, y, side, side]})
        annotations += [{"image_id": number, "category_id": 1, **keys} for keys in more(number)]
        images.append({"id": number, "file_name": str(save_image(f"{number}.png", pixels, (80, 60)))})
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "square"}]}
    write(json.dumps(content), "boxes.json")
    return write("""
data: {path: boxes.json, context: 0.25, validation: 4, test: 4}
input: {size: 24, normalize: standard}
layers: [convolution: {kernel: 5, maps: 4}, max_pool, relu, full: 8, relu, full]
energy: multi_class
loss: nll
train: {epochs: 20, learning_rate: 3e-3, distortions: {shift: 1, scale: 0.1}}
stages: [{}, {bootstrap: {most: 300, threshold: 0.001}}]
""")


def test_boxes_smaller_than_the_window_are_found():
    notes = ebl("train", squares(6), "--out", "run").stderr
    assert "cannot find" not in notes and file.load(Path("run")).model.net.detect.min_size == 6
    assert ebl("eval", "run").records[0]["ap"] > 0.9
    found = ebl("detect", "0.png", "--model", "run").records
    assert [each["box"][3] for each in found] == pytest.approx([6, 6], abs=2)


@pytest.mark.parametrize(("side", "settings"), [(6, ["detect.min_size=16"]), (2, [])])
def test_boxes_beyond_reach_are_counted_before_training(side, settings):
    notes = ebl("train", squares(side), *settings, "train.epochs=1").stderr
    assert notes.index("40 of 40 boxes are too small") < notes.index("Stage 1 adds")


def test_no_background_is_mined_in_crowds_or_where_a_box_was_lost():
    crowd = {"bbox": [0, 0, 40, 60], "iscrowd": 1}
    net = squares(16, more=lambda number: [{"bbox": [None, 1, 9, 9]} if number % 2 else crowd])
    ebl("dataset", "build", "boxes.json", "size=24", "--out", "built")
    begun = start.begin(net, typed(["data={path: built}"]), Run(Path("run")), None, 1, task_of)
    dataset, checkpoint = begun.stages.datasets[0], begun.checkpoint
    task_of(checkpoint.model, checkpoint.recipe.staged(0), 1).after_stage(checkpoint, dataset)
    scenes, mined = [scene for scene in dataset.scenes if scene.split != "test"], checkpoint.extras["false_alarms"]
    assert len(mined) > 20 and {int(Path(scenes[int(row[0])].path).stem) % 2 for row in mined} == {0}
    boxes = scaled(mined[:, 2:], 1 / (1 + 2 * dataset.fields.boxes.context))
    assert shares_inside(boxes, np.array([crowd["bbox"]])).max() <= 0.5


def test_train_is_the_default_of_every_stage_and_overrides_reach_them_all():
    text = "layers: []\ntrain: {batch: 7, epochs: 2}\nstages: [{}, {train: {epochs: 5}}]"
    for overrides, epochs in [
        ([], [2, 5]),
        (["train.epochs=3"], [3, 3]),
        (["stages.1.train.epochs=9", "train.epochs=3"], [3, 9]),
    ]:
        assert [(s.train.epochs, s.train.batch) for s in recipe_from(text, *overrides).stages] == [
            (n, 7) for n in epochs
        ]


def test_a_plain_classifier_detects_by_energy():
    list(trainer_for(TINY).epochs())
    result = ebl("detect", save_image("a.png", size=(40, 40)), "--model", "run", "--threshold", 0)
    assert "no background class" in result.stderr and result.records


def test_a_detector_that_cannot_scan_is_refused_before_a_run_is_made():
    net = write("data: {generate: {shapes: {size: 12}}}\ninput: {shape: [144]}\nlayers: [full]")
    assert "can scan" in ebl("train", net, "data.background=triangle", "--out", "run", status=2).stderr
    assert not Path("run").exists()


def test_the_bundled_faces():
    assert (file.BUNDLED / "faces.safetensors").stat().st_size < 500_000
    result = ebl("detect", save_image("blank.png", 128, (300, 200)), "--scales", 4)
    assert "bundled" in result.stderr and not result.records
    for size in (1, 1), (300, 7), (20, 30), (300, 200):
        assert not ebl("detect", save_image("blank.png", 128, size), "--energy-map", "maps", "--force").records
    for options in ["--scales", 4], [], ["--min-size", 56, "--max-size", 56]:
        (face,) = ebl("detect", shared("eblearn/face/astronaut.png"), *options).records
        assert overlaps(np.array([face["box"]]), np.array([[85, 29, 56, 56]])).item() > 0.5
