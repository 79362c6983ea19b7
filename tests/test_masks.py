"""Masks: their files and polygons, the views that training draws, tiles, and the commands."""

import json
import logging
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image, ImageDraw, ImageFilter
from pycocotools import mask as coco_masks
from sklearn.metrics import f1_score, jaccard_score
from support import ebl, load, recipe_from, write

import eblcli
from eblcli.data.distortions import Distortions
from eblcli.data.masks.files import as_image
from eblcli.data.masks.reading import class_numbers
from eblcli.errors import InputError
from eblcli.model import file
from eblcli.tasks.masks.scale import ZOOM
from eblcli.tasks.masks.scores import best_offsets
from eblcli.tasks.masks.segmenter import Segmenter
from eblcli.tasks.masks.views import Views

COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 200, 255]], np.uint8)
NET = """
input: {size: 32, normalize: standard}
nodes:
  classes:
    from: input
    layers: [convolution: {kernel: 4, padding: 1, stride: 2, maps: 16}, relu, convolution: {kernel: 1}]
factors: [pixels: {of: classes, size: 2}]
train: {epochs: 8, learning_rate: 0.03, schedule: cosine, distortions: {flip: true, scale: 0.1}}
"""


def scene(seed, size=(90, 50)):
    """Returns a picture with a disc and a line that is two pixels wide, and its class numbers."""
    random, mask = np.random.default_rng(seed), Image.new("L", size)
    x, y = random.random(2) * size
    ImageDraw.Draw(mask).ellipse((x - 15, y - 15, x + 15, y + 15), 1)
    ImageDraw.Draw(mask).line((0, random.random() * size[1], size[0], random.random() * size[1]), 2, 2)
    numbers = np.array(mask)
    return (np.array([120, 200, 30], np.uint8)[numbers] + random.integers(0, 25, numbers.shape, np.uint8)), numbers


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def read(source="d", **keys):
    dataset = load(source, task="masks", **keys)
    (split,) = dataset.splits.values()
    return dataset.fields, [class_numbers(split.masks[row], (90, 50), dataset.fields) for row in split.rows]


def with_palette(numbers, colours=COLOURS):
    image = Image.fromarray(numbers)
    image.putpalette(colours.ravel().tolist())
    return image


FORMS = {
    "numbers": (lambda n, _: n, "png", ["0", "1", "2"]),
    "greys": (lambda n, _: n * 127, "bmp", ["0", "127", "254"]),
    "greys in colour": (lambda n, _: np.dstack([n * 127] * 3), "png", ["0", "127", "254"]),
    "16 bits": (lambda n, _: n * np.uint16(1000), "tif", ["0", "1000", "2000"]),
    "a palette": (lambda n, _: with_palette(n), "png", ["0", "1", "2"]),
    "colours": (lambda n, _: COLOURS[[0, 2, 1]][n], "png", ["0", "#00c8ff", "#ff0000"]),
    "changing palettes": (
        lambda n, k: with_palette((n + k) % 3, np.roll(COLOURS[[0, 2, 1]], k, 0)),
        "png",
        ["0", "#00c8ff", "#ff0000"],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_masks_are_read_exactly_and_written_alike(form):
    (convert, suffix, classes), scenes = FORMS[form], [scene(seed) for seed in range(4)]
    for number, (pixels, numbers) in enumerate(scenes):
        save(f"d/Images/{number}.PNG", pixels), save(f"d/Masks/{number}_mask.{suffix}", convert(numbers, number))
    fields, masks = read()
    assert fields.classes == classes
    np.testing.assert_array_equal(masks, [numbers for _, numbers in scenes])
    written, kept = as_image(masks[0], fields.masks, 3), Image.open(f"d/Masks/0_mask.{suffix}")
    np.testing.assert_array_equal(*(x if form == "16 bits" else x.convert("RGB") for x in (written, kept)))


BINARY = {
    "bits": (lambda b, _: Image.fromarray(b), "png"),
    "a JPEG": (lambda b, _: b * np.uint8(255), "jpg"),
    "soft": (lambda b, _: Image.fromarray(b * np.uint8(255)).filter(ImageFilter.GaussianBlur(0.8)), "png"),
    "a layer": (lambda b, _: b[..., None] * np.array([9, 200, 9, 255], np.uint8), "png"),
    "ones or 255": (lambda b, k: b * np.uint8(255 if k % 2 else 1), "png"),
    "instances": (lambda b, k: b * (1 + np.cumsum(b).reshape(b.shape) % (k + 1)).astype(np.uint8), "png"),
}


@pytest.mark.parametrize("form", BINARY)
def test_two_classes_however_they_are_kept(form):
    (convert, suffix), scenes = BINARY[form], [scene(seed) for seed in range(4)]
    for number, (pixels, numbers) in enumerate(scenes):
        save(f"d/images/{number}.png", pixels), save(f"d/masks/{number}.{suffix}", convert(numbers == 1, number))
    fields, masks = read()
    assert fields.classes == ["0", "255"] and np.mean(np.equal(masks, [numbers == 1 for _, numbers in scenes])) > 0.995


def test_stacks_an_ignored_value_and_renaming():
    pixels, numbers = map(np.array, zip(*map(scene, range(3)), strict=True))
    numbers[:, :4] = 255
    for name, stack in ("volume", pixels), ("labels", numbers):
        save(f"d/train-{name}.tif", stack[0], save_all=True, append_images=[*map(Image.fromarray, stack[1:])])
    np.testing.assert_array_equal(read()[1], numbers)
    assert read(ignore_value="none")[0].classes == ["0", "1", "2", "255"]
    fields, masks = read(rename={"1": "thing", "2": "thing"})
    assert fields.classes == ["0", "thing"] and np.array_equal(masks, np.where(numbers == 2, 1, numbers))


def test_what_does_not_pair_up_is_named(caplog):
    for number in range(5):
        save(f"d/images/{number}.png", scene(number)[0]), save(f"d/masks/{number}.png", scene(number)[1])
    Path("d/masks/1.png").rename("d/masks/9.png"), save("d/masks/2.png", np.zeros((50, 91), np.uint8))
    with caplog.at_level(logging.WARNING):
        assert len(read()[1]) == 3
    assert all(text in caplog.text for text in ("1.png has no mask", "9.png has no picture", "has 91×50 pixels"))
    with pytest.raises(InputError, match="has no picture"):
        read(strict=True)


@pytest.mark.parametrize("form", ["coco", "run lengths", "plain run lengths", "yolo", "labelme"])
def test_a_polygon_covers_the_pixels_whose_middles_it_holds(form):
    corners = np.random.default_rng(0).uniform(0, (90, 50), (5, 2)).round(3)
    corners = corners[np.argsort(np.arctan2(*(corners - corners.mean(0)).T))]
    middles = np.stack(np.meshgrid(np.arange(90), np.arange(50)), 2).reshape(-1, 2) + 0.5
    inside = Polygon(corners).contains_points(middles).reshape(50, 90)
    save("d/images/a.png", scene(0)[0])
    if form == "yolo":
        write("0 " + " ".join(map(str, (corners / (90, 50)).ravel())), "d/labels/a.txt")
    elif form == "labelme":
        shape = {"label": "thing", "points": corners.tolist(), "shape_type": "polygon"}
        write(json.dumps({"shapes": [shape], "imagePath": "a.png"}), "d/images/a.json")
    else:
        changes = np.flatnonzero(np.diff(np.r_[False, inside.T.ravel()]))
        counts = {"plain run lengths": np.diff(np.r_[0, changes, inside.size]).tolist()}
        counts["run lengths"] = coco_masks.encode(np.asfortranarray(inside, np.uint8))["counts"].decode()
        outline = {"size": [50, 90], "counts": counts[form]} if form in counts else [corners.ravel().tolist()]
        annotation = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 80, 40], "segmentation": outline}
        coco = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "thing"}]}
        write(json.dumps(coco | {"annotations": [annotation]}), "d/a.json")
    np.testing.assert_array_equal(read()[1][0], inside)
    assert ebl("new", "--data", "d").records[0]["template"] == ("masks" if form in ("yolo", "labelme") else "boxes")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    for number in range(24):
        pixels, numbers = scene(number, (90, 50) if number % 2 else (28, 70))
        split = folder / "d" / ("test" if number < 4 else "train")
        numbers[:2] = 255
        save(split / f"images/{number}.png", pixels), save(split / f"masks/{number}.png", numbers)
    records = ebl("train", write(NET, folder / "net.yaml"), f"data.path={folder}/d", "--out", folder / "run").records
    assert records[-1]["validation_iou"] > 0.85
    return folder / "run"


@pytest.mark.xdist_group("masks")
def test_thin_lines_survive_and_the_scores_are_scikit_learns(run):
    (record,), test = ebl("eval", run).records, run.parent / "d/test"
    answers = ebl("predict", run, test / "images", "--masks", "found").records
    found = np.concatenate([np.ravel(Image.open(answer["mask"])) for answer in answers])
    truth = np.concatenate([np.ravel(Image.open(test / "masks" / Path(answer["input"]).name)) for answer in answers])
    for key, score in ("iou_by_class", jaccard_score), ("dice_by_class", f1_score):
        assert [*record[key].values()] == pytest.approx(score(truth[truth < 255], found[truth < 255], average=None))
    assert record["iou"] == pytest.approx(np.mean([*record["iou_by_class"].values()]))
    assert record["iou_by_class"]["2"] > 0.8
    assert record["baseline"] < record["interval"][0] <= record["iou"] <= record["interval"][1]
    assert [sum(answer["areas"][name] for answer in answers) for name in "012"] == np.bincount(found).tolist()
    assert ebl("eval", run, "--data", test).records[0]["iou"] == record["iou"]
    assert ebl("predict", run, test / "images", "--format", "csv").stdout.startswith("input,area_0,area_1,area_2\n")
    ebl("show", run, "--out", "report.html")
    assert "Worst pictures" in Path("report.html").read_text()


@pytest.mark.xdist_group("masks")
@pytest.mark.parametrize("zoom", [1, 0.37, 1.6])
def test_tiles_leave_no_seam_and_take_bounded_memory(run, zoom):
    """A net that looks at each pixel alone must give what it would on the whole picture."""
    net = "input: {size: 32}\nnodes: {each: {from: input, layers: [convolution: 1]}}\nfactors: [pixels: each]"
    trained = file.load(run).model
    model = recipe_from(net.replace("convolution: 1", "convolution: {kernel: 1}")).model(
        load(run.parent / "d", task="masks").description, {ZOOM: np.array([zoom])}
    )
    model.parameters["each.0.weight"].ravel()[:], model.parameters["each.0.bias"][:] = (0, -1, -2), (0, 0.4, 1)
    pixels = np.asarray(
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 13), np.uint8)).resize((205, 333))
    )
    level = Image.fromarray(pixels).resize((round(205 * zoom), round(333 * zoom)), Image.Resampling.BILINEAR)
    back = np.asarray(level.convert("F").resize((205, 333), Image.Resampling.BILINEAR)) / 255
    assert np.mean(Segmenter(model, 2)(pixels) == np.digitize(back, [0.4, 0.6])) > (0.999 if zoom <= 1 else 0.98)

    large, numbers = scene(0, (500, 6000))
    segment = Segmenter(trained, 1)
    segment(large[:40])
    tracemalloc.start()
    found, peak = segment(large), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.mean(found == numbers) > 0.999 and peak < 4 * large.nbytes


def test_offsets_give_a_rare_class_more_often():
    """For calibrated energies, a pixel is best given to the rare class at a probability well below a half."""
    random = np.random.default_rng(0)
    chances = random.beta(0.5, 4, 200_000)
    truth = (random.random(len(chances)) < chances).astype(np.uint8)
    offsets = best_offsets(-np.log([1 - chances, chances]), truth)
    score = partial(jaccard_score, truth, average="macro")
    assert offsets[0] == 0 and offsets[1] < -0.3
    assert score(np.log(chances / (1 - chances)) > offsets[1]) > score(chances > 0.5) + 0.03


@pytest.mark.xdist_group("masks")
def test_distortions_move_the_mask_with_the_picture_and_never_blend_it(run):
    pixels, numbers = scene(3)
    moves = Distortions(shift=5, scale=0.4, stretch=0.3, rotation=180, shear=10, flip=True, flip_vertical=True)
    pairs = [((numbers == 1)[..., None] * np.uint8(255), (numbers == 1) * np.uint8(2))]
    views = Views(Segmenter(file.load(run).model, 1), pairs, moves, np.dtype(np.uint8), 1)
    tiles, masks = map(np.array, zip(*map(views.view, range(200)), strict=True))
    assert set(np.unique(masks)) == {0, 2, 255}
    assert np.mean((tiles[:, 0] > 127)[masks < 255] == (masks == 2)[masks < 255]) > 0.99
    np.testing.assert_array_equal(eblcli.load(run).segment(pixels).shape, numbers.shape)


@pytest.mark.xdist_group("masks")
@pytest.mark.parametrize("threads", [1, 8])  # with 8, one of them draws the tiles ahead
def test_a_run_has_the_same_bits_on_any_threads(run, threads):
    ebl("train", run / "net.yaml", "--threads", threads, "--out", "again")
    np.testing.assert_array_equal(*(file.load(path).model.weights for path in (run, Path("again"))))


def test_data_without_masks_is_refused():
    assert "only boxes" in ebl("train", "unet", "data.generate.scenes={train: 3, test: 0}", status=2).stderr
    assert "has none" in ebl("train", "unet", "data.generate={shapes: {train: 9}}", status=2).stderr
