"""Heat maps lie on the object, in the picture's own frame. The report shows them, with mistakes and doubtful labels."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from patches import COLORS, SMALL_NET, picture, save_pictures
from PIL import Image
from support import described, described_as, ebl, recipe_from, trainer_for, write
from test_show import HOSTILE, Page

from eblcli.api.report import report
from eblcli.data.fields import ClassField
from eblcli.data.pictures.framing import frame_of
from eblcli.data.pictures.images import FloatImage, Loader, Resampling
from eblcli.display.subject import Subject
from eblcli.inference.answers import Predictor
from eblcli.inference.evidence import Evidence
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model import file
from eblcli.tasks.registry import task_of

TRAIN = "train: {epochs: 12, batch: 16, learning_rate: 0.005}\n"
CLASSIFIER = "energy: multi_class\nloss: nll\n" + TRAIN
NETS = {
    "average pooling": SMALL_NET.replace("maps: 8", "maps: 16").replace("epochs: 12", "epochs: 24"),
    "unpadded, with hidden units": CLASSIFIER + "input: {normalize: standard}\n"
    "layers: [convolution: {kernel: 5, maps: 12}, relu, max_pool: 2, convolution: {kernel: 3, maps: 8}, relu, "
    "full: 16, relu, full]",
    "flat": CLASSIFIER + "input: {shape: [1728], picture: [3, 24, 24], normalize: global}\nlayers: [full]",
    "class token": CLASSIFIER
    + """input: {normalize: standard}
blocks:
  attend:
    nodes:
      mixed: {from: input, layers: [layer_norm, attention: 2]}
      sum: {from: [input, mixed], combine: add}
layers: [convolution: {kernel: 4, stride: 4, maps: 16}, tokens, attend, layer_norm, class_token, full]""",
    "siamese": TRAIN
    + """nodes:
  code: {from: input, layers: [convolution: {kernel: 3, padding: 1, maps: 8}, relu, global_average_pool, full: 4]}
  other: {from: partner, like: code}
factors: [euclidean: {between: [code, other]}]
loss: square_square""",
}


def trained(net, *assignments, out="run"):
    trainer = trainer_for(net, *assignments, out=out)
    list(trainer.epochs())
    return trainer.checkpoint


def heat_maps(checkpoint, pictures):
    model, task = checkpoint.model, task_of(checkpoint.model, checkpoint.recipe, 1)
    arrays = {"input": np.ascontiguousarray(np.transpose(pictures, (0, 3, 1, 2)))}
    prediction = task.predict(Predictor(model, 1), arrays)
    return prediction, task.heat_mapper()(arrays, prediction)


def hottest(heat):
    """The (x, y) of the middle of the hottest part."""
    return np.argwhere(heat >= 0.8 * heat.max()).mean(0)[::-1] + 0.5


@given(
    st.tuples(*[st.integers(30, 90)] * 2),
    st.tuples(*[st.integers(12, 60)] * 2),
    st.sampled_from([("resize", None), ("crop", None), ("pad", None), ("crop", 0.7), ("resize", 0.875)]),
)
def test_the_frame_is_where_the_loader_takes_its_pixels(size, wanted, how):
    loader = Loader("grey", wanted, how[0], resampling=Resampling("bilinear", how[1]))
    places = np.meshgrid(*((np.arange(side) + 0.5) / side for side in size))[::-1]  # each pixel holds its own place
    for axis, span in enumerate(frame_of(loader, size)):
        (sample,) = loader.planes(FloatImage((Image.fromarray(places[axis].astype(np.float32)),)))
        line, expected = sample.max(1 - axis), span.centres(wanted[axis])
        is_inside = (expected > 0) & (expected < 1)
        assert np.array_equal(line > 0, is_inside)
        assert np.abs(line - expected)[is_inside].max() < 0.8 * span.length / wanted[axis] + 0.5 / size[1 - axis]


def test_evidence_over_average_pooling_is_the_class_activation_map():
    model, random = recipe_from(SMALL_NET).model(described((3, 24, 24))), np.random.default_rng(0)
    weight, bias = model.parameters["layers.6.weight"], model.parameters["layers.6.bias"]
    bias[...] = random.normal(size=3)
    inputs, directions = random.random((5, 3, 24, 24), np.float32), random.normal(size=(5, 2, 3))
    wholes, places = Evidence(model, 2).along({"input": inputs}, directions)
    maps = Predictor(model, 1, "layers.4", alone=True).all_of("output", inputs).reshape(5, 8, 12, 12)
    energies = np.einsum("km,smrc->skrc", weight, maps) + bias[:, None, None]
    np.testing.assert_allclose(places, np.einsum("sdk,skrc->sdrc", directions, energies), atol=1e-4)
    np.testing.assert_allclose(wholes, places.mean((2, 3)), atol=1e-4)


@pytest.mark.parametrize("name", NETS)
def test_the_heat_lies_on_the_object(name):
    save_pictures("data", 150)
    Path("data/none").mkdir()  # or a net may know one colour only by the absence of the others
    for number in range(50):
        Image.fromarray(picture(np.random.default_rng(number), {})).save(f"data/none/{number}.png")
    checkpoint, new = trained(NETS[name], "data.path=data"), save_pictures("new", 30, seed=1)
    prediction, maps = heat_maps(checkpoint, [np.asarray(Image.open(path)) for path in new])
    colors, middles = zip(*new.values(), strict=True)
    assert np.mean(np.array(prediction.labels) == colors) > 0.85
    assert maps.shape == (30, 24, 24) and 0 <= maps.min() < maps.max() <= 1 + 1e-6
    misses = np.abs([hottest(heat) for heat in maps] - np.array(middles)).max(1)
    assert np.mean(misses <= 4) > 0.8, misses  # one place in ten would be as near by chance


def test_each_of_several_labels_gets_its_heat():
    random, places, lines = np.random.default_rng(0), [(5, 5), (18, 6), (11, 18)], ["image,labels"]
    Path("data").mkdir()
    for number in range(150):
        squares = {str(name): at for name, at in zip(random.permutation(list(COLORS)), places) if random.random() < 0.5}  # noqa: B905
        Image.fromarray(picture(random, squares)).save(f"data/{number}.png")
        lines.append(f"{number}.png,{';'.join(squares)}")
    checkpoint = trained(SMALL_NET, f"data.path={write(chr(10).join(lines), 'data/labels.csv')}", "train.epochs=30")
    both, one = {"red": (5, 5), "blue": (18, 18)}, {"green": (18, 5)}
    prediction, maps = heat_maps(checkpoint, [picture(random, both), picture(random, one)])
    assert [set(labels) for labels in prediction.label_sets] == [set(both), set(one)]
    assert min(maps[0, 5, 5], maps[0, 18, 18], maps[1, 5, 18]) > 0.6
    assert max(maps[0, 5, 18], maps[1, 5, 5], maps[1, 18, 18]) < 0.3
    assert {"Training labels to check", "Where the evidence lies"} <= set(Page(report([Subject(Path("run"), 1)])).texts)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Models that are made by hand to look for each colour, and differ in how they fit pictures."""
    folder, data = tmp_path_factory.mktemp("runs"), described_as((3, 24, 24), ClassField(classes=list(COLORS)))
    for fit in ("resize", "crop", "pad"):
        layers = [{"convolution": {"kernel": 2, "stride": 2, "maps": 3}}, "relu", "global_average_pool", "full"]
        recipe = Recipe.model_validate({"input": {"fit": fit}, "layers": layers, "energy": "multi_class"})
        weights = (model := recipe.model(data)).parameters
        weights["layers.0.weight"][...] = (2 * np.eye(3)[::-1] - 1).reshape(9, 1, 1)
        weights["layers.3.weight"][...] = -np.eye(3)
        file.save(file.Stored(model), folder / fit)
    return folder


@pytest.mark.parametrize("fit", ["resize", "crop", "pad"])
def test_the_overlay_has_the_upright_pictures_own_frame(runs, fit):
    upright = Image.fromarray(picture(np.random.default_rng(0), {"blue": (125, 30)}, (200, 120), 30))
    upright.save("upright.png")
    (exif := Image.Exif())[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save("turned.jpg", exif=exif, quality=95)
    records = ebl("predict", runs / fit, "upright.png", "turned.jpg", "--heat-map", "heat").records
    assert [record["heat_map"] for record in records] == ["heat/upright-heat.png", "heat/turned-heat.jpg"]
    for record in records:
        drawn = Image.open(record["heat_map"])
        assert drawn.size == (200, 120) and not drawn.getexif() and record["label"] == "blue"
        _, green, blue = np.asarray(drawn, float).transpose(2, 0, 1)
        assert np.abs(hottest(green - blue) - (125, 30)).max() < 9


def test_no_heat_map_replaces_another_or_an_input(runs):
    save_pictures("in/a", 3, by_class=False), save_pictures("in/b", 3, seed=1, by_class=False)
    command = ["predict", runs / "crop", "in", "in/a/0.png", "--heat-map", "in/heat"]
    first = [record["heat_map"] for record in ebl(*command).records]
    assert len(set(first)) == 7
    Path(first[0]).write_bytes(b"mine")
    second = [record["heat_map"] for record in ebl(*command).records]
    assert len({*first, *second}) == 14 and Path(first[0]).read_bytes() == b"mine"
    assert [record["heat_map"] for record in ebl(*command, "--force").records] == first
    assert Image.open(first[0]).size == (24, 24)

    content = Path(shutil.copy("in/b/0.png", "in/a/0-heat.png")).read_bytes()
    ebl("predict", runs / "crop", "in/a", "--heat-map", "in/a", "--force")
    assert Path("in/a/0-heat.png").read_bytes() == content


def test_pipes_frames_and_arrays_get_heat_maps(runs):
    frames = [Image.fromarray(picture(np.random.default_rng(k), {"red": (9, 9)}, (30, 20))) for k in range(2)]
    frames[0].save("film.tif", save_all=True, append_images=frames[1:])
    frames[0].save("one.png")
    np.save("rows.npy", np.stack(frames))
    arguments = ["film.tif", "-", "rows.npy", "--heat-map", "heat"]
    records = ebl("predict", runs / "resize", *arguments, input=Path("one.png").read_bytes()).records
    assert {Path(record["heat_map"]).stem: Image.open(record["heat_map"]).size for record in records} == {
        **dict.fromkeys(["film-frame0-heat", "film-frame1-heat", "stdin-heat"], (30, 20)),
        **dict.fromkeys(["rows-0-heat", "rows-1-heat"], (24, 24)),
    }


@pytest.mark.parametrize(
    ("targets", "shape", "reason"), [([0, 1], (5,), "only pictures"), ([0.3, 0.7], (8, 8), "Only classifiers")]
)
def test_other_models_are_refused_before_anything_is_written(targets, shape, reason):
    np.savez("data.npz", x=np.random.default_rng(0).random((40, *shape)), y=np.tile(targets, 20))
    task = "classification" if targets[0] == 0 else "regression"
    trained("layers: [full]\ntrain: {epochs: 1}", "data.path=data.npz", f"data.task={task}")
    assert reason in ebl("predict", "run", "data.npz", "--heat-map", "heat", status=2).stderr
    assert not Path("heat").exists()


def files_under(title, text):
    return re.findall("<small>(.*?)</small>", text.partition(f"<h2>{title}</h2>")[2].partition("</section>")[0])


@pytest.mark.parametrize("solves", [False, True])
def test_the_report_finds_planted_labels_that_the_net_has_memorised(solves):
    planted = set()
    for path, (color, _) in list(save_pictures("data", 150, side=10).items())[:7]:
        planted.add(f"{'red' if color != 'red' else 'blue'}/{path.name}")
        path.rename(Path("data", "red" if color != "red" else "blue", path.name))
    net = "layers: [convolution: {kernel: 3, maps: 12}, relu, max_pool: 4, full: 64, relu, full]\n" + CLASSIFIER
    settings = ["train.solve=true", "train.frozen=[layers.0, layers.3]"] if solves else ["train.epochs=80"]
    trained(net, "data.path=data", "data.validation=0", *settings)
    text = report([Subject(Path("run"), 1)])
    assert solves or "0.00% of 150 train samples are wrong" in text
    assert len(planted & set(files_under("Training labels to check", text)[:9])) >= 6
    assert len(files_under("Where the evidence lies", text)) == 12


def test_the_report_names_the_files_of_its_mistakes_as_text():
    save_pictures("data/train", 90)
    wrong = next(iter(save_pictures("data/val", 9, seed=1, size=(48, 24), side=10)))
    name = HOSTILE.replace("/", "")
    wrong.rename(f"data/val/red/{name}.png")
    trained(SMALL_NET, "data.path=data")
    text = report([Subject(Path("run"), 1)])
    assert len(files_under("Worst mistakes", text)) == 1
    assert {f"val/red/{name}.png", "red, taken for blue"} <= set((page := Page(text)).texts)
    assert all(keys.keys() == {"alt", "src"} for tag, keys in page.tags if tag == "img")
