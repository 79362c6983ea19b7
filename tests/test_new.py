"""`ebl new`: the choice of a net for some data, and the text that it writes."""

import itertools
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from support import described, ebl, recipe_from, save_image, write

from eblcli.api.new_net import backbones, estimate, proposal
from eblcli.api.new_net.net_text import with_values
from eblcli.data.pictures.images import Loader
from eblcli.data.source import Data
from eblcli.hub.download import is_cached
from eblcli.learning.recipes.recipe import read_recipe
from eblcli.model.summary import summarize

RANDOM = np.random.default_rng(0)


def photos(count=6, size=(80, 60)):
    return [save_image(f"d/{'ab'[number % 2]}/{number}.png", size=size, mode="RGB") for number in range(count)]


def listing(heading, cells):
    return write("\n".join([heading, *(f"{path},{cell}" for path, cell in zip(photos(), cells, strict=True))]), "l.csv")


def arrays(shape, y=None, dtype=np.uint8, low=0):
    np.savez("d.npz", x=RANDOM.integers(low, 255, shape).astype(dtype), **({} if y is None else {"y": y}))
    return "d.npz"


def classes(count):
    return np.array(["a", "b"])[np.arange(count) % 2]


def table():
    return write(
        "size,colour,price\n" + "".join(f"{n * 0.37 % 5},{'rgb'[n % 3]},{n / 7}\n" for n in range(40)), "t.csv"
    )


def proposed(path, threads=2, **keys):
    return proposal.propose(Data(path=str(path), **keys), str(path), keys, threads)


@pytest.fixture(autouse=True)
def known_computer(monkeypatch):
    monkeypatch.setattr(estimate, "_peak_rate", lambda: 5e10)
    monkeypatch.setattr(estimate, "_seconds_to_decode", lambda *_: 1e-3)


KINDS = {
    "tiny pictures": ("photos", lambda: [arrays((1000, 12, 20), classes(1000))]),
    "five channels": ("photos", lambda: [arrays((20, 5, 30, 90), RANDOM.random(20))]),
    "a table": ("table", lambda: [table(), "target=price"]),
    "rows with flags": ("table", lambda: [arrays((40, 7), RANDOM.random((40, 3)) < 0.5, float)]),
    "signals": ("signals", lambda: [arrays((20, 101, 3), classes(20), float, -255)]),
    "strings": (
        "digit-strings",
        lambda: [arrays((20, 28, 70), RANDOM.integers(0, 4, (20, 3))), "data.task=classification"],
    ),
    "questions": ("babyai", lambda: [listing("image,question,answer", ["Is it red?,yes", "Is it big?,no"] * 3)]),
    "unlabelled pictures": ("features", lambda: [photos()[0].parent]),
    "unlabelled signals": ("autoencoder", lambda: [arrays((20, 2, 50), None, float, -255)]),
    "an unlabelled table": ("density", lambda: [table()]),
    "many unlabelled columns": ("autoencoder", lambda: [np.save("x.npy", RANDOM.random((40, 70))) or "x.npy"]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_data_gets_a_net_that_trains(kind):
    template, make = KINDS[kind]
    result = ebl("new", "--data", *make())
    assert result.records[0]["template"] == template
    assert f"`{template}` suits that" in result.stderr and "will train in about" in result.stderr
    metrics = ebl("train", "net.yaml", "--threads", 1, "train.epochs=1").records[-1]
    assert np.isfinite(metrics["loss"]) and ("validation_ap" in metrics) == (kind == "rows with flags")


@pytest.mark.parametrize(
    ("picture", "sides", "size", "zoom", "finest"),
    [
        ((640, 480), [200], [256, 320], "fit", "stride8"),
        ((480, 640), [200, 20], [448, 320], "fit", "stride8"),
        ((100, 100), [30], [128, 128], "fit", "stride8"),
        ((4000, 3000), [12], [96, 96], 1, "stride4"),
        ((4000, 3000), [36, 400], [288, 288], 0.5, "stride8"),
    ],
)
def test_a_detectors_sizes_follow_its_boxes(picture, sides, size, zoom, finest):
    save_image("a.png", 0, picture)
    rows = "".join(f"a.png,class {side},0,0,{side},{side}\n" for side in sides)
    proposal = proposed(write("file,class,xmin,ymin,xmax,ymax\n" + rows, "boxes.csv"))
    net = yaml.safe_load(proposal.text)
    assert (proposal.template, net["input"]["size"], net["detect"]["zoom"]) == ("boxes", size, zoom)
    assert net["nodes"]["fine"]["from"].endswith(finest)


@pytest.mark.parametrize(
    ("angles", "flips"),
    [
        ({"east": [0], "west": [180]}, False),
        ({"flat": [0, 180], "up": [90]}, True),
        ({"left hand": [0, 180], "right hand": [90, 270]}, False),
    ],
)
def test_objects_are_mirrored_only_if_each_class_faces_both_ways(angles, flips):
    random, rows = np.random.default_rng(0), ["file,class,xmin,ymin,xmax,ymax"]
    for name, number in itertools.product(angles, range(24)):
        is_arrow = np.abs(np.arange(40)[:, None] - 19.5) < 16 - np.arange(40) / 2.5
        image = Image.fromarray(np.where(is_arrow, random.choice([0, 255]), 128).astype(np.uint8))
        image = image.rotate(angles[name][number % len(angles[name])])
        save_image(f"{name}{number}.png", (image + random.normal(0, 20, (40, 40))).clip(0, 255), (40, 40))
        rows.append(f"{name}{number}.png,{name},2,2,38,38")
    distortions = yaml.safe_load(proposed(write("\n".join(rows), "boxes.csv")).text)["train"]["distortions"]
    assert distortions["flip"] == flips


def test_sizes_follow_the_data():
    assert yaml.safe_load(proposed(arrays((1000, 28, 28), classes(1000))).text)["input"]["size"] == [28, 28]
    for length in (2, 9, 63, 5000):
        net = yaml.safe_load(proposed(arrays((20, 1, length), classes(20), float, -255)).text)
        assert net["input"]["shape"] == [1, 1, length]


@pytest.mark.parametrize(("samples", "batch", "rate"), [(60_000, 32, 2e-3), (250_000, 128, 4e-3)])
def test_only_a_set_with_steps_to_spare_gets_a_larger_batch(samples, batch, rate):
    path = arrays((samples, 8, 8), classes(samples))
    few, many = (proposed(path, threads) for threads in (1, 16))
    train = recipe_from(few.text).train
    assert (train.batch, train.learning_rate) == (batch, rate)
    assert few.text == many.text and many.seconds < few.seconds / 2


@pytest.mark.parametrize(
    ("make", "energy"),
    [
        (lambda: photos() and "d", "multi_class"),
        (lambda: arrays((40, 32, 32, 3), classes(40)), "multi_class"),
        (lambda: listing("image,tags", ["a", "b", "a;b"] * 2), "multi_class"),
        (lambda: listing("image,weight", [0.5, 1.5, 2.5] * 2), "euclidean"),
    ],
)
def test_photographs_get_a_pretrained_net_without_a_download_or_decoding(make, energy, monkeypatch):
    path = make()
    monkeypatch.setattr(Loader, "load", None)
    for is_there in False, True:
        monkeypatch.setattr(proposal, "is_cached", lambda _, is_there=is_there: is_there)
        found = proposed(path)
        assert ("downloads DINOv2-small, 88 MB" in " ".join(found.notes)) != is_there
    net = yaml.safe_load(found.text)
    assert net["layers"][0]["pretrained"]["model"] == backbones.ACCURATE.model
    assert net["energy"] == energy and "train" not in net


def test_the_time_follows_the_work_and_decides_the_backbone(monkeypatch):
    photos(40)
    one, two = (proposed("d", threads).seconds - estimate.START_SECONDS for threads in (1, 2))
    assert one == pytest.approx(2 * two) == pytest.approx(40 * 6.1e9 / 0.8 / 5e10, rel=0.1)
    monkeypatch.setattr(estimate, "_peak_rate", lambda: 1e8)
    slow = proposed("d")
    assert yaml.safe_load(slow.text)["layers"][0]["pretrained"]["model"] == backbones.LIGHT.model
    assert f"{backbones.ACCURATE.model}` would take about 25 minutes" in slow.notes[-1]
    assert slow.text.count(backbones.LIGHT.model) == 1 and "unfreeze: block" not in slow.text


@pytest.mark.parametrize("backbone", [backbones.ACCURATE, backbones.LIGHT])
def test_the_listed_costs_are_those_of_the_backbones(backbone):
    if not is_cached(backbone.model):
        pytest.skip(f"needs {backbone.model} in the cache")
    text = f"input: {{size: 224}}\nlayers: [pretrained: {{model: {backbone.model}, output: embedding}}, full]"
    row = summarize(recipe_from(text).model(described((3, 224, 224))))[1]
    assert (row.multiply_adds, row.shape[0]) == (pytest.approx(backbone.multiply_adds, rel=0.03), backbone.features)


def test_what_cannot_be_chosen_gets_a_way_forward_and_no_file():
    assert "ebl new --data my-photos" in ebl("new", status=2).stderr
    assert "ebl new --data PATH KEY=VALUE" in ebl("new", "--data", table(), "task=regression", status=2).stderr
    assert "ebl new --data t.csv" in ebl("new", "t.csv", status=2).stderr
    assert "Did you mean 'target'" in ebl("new", "--data", "t.csv", "taget=price", status=2).stderr
    save_image("one/cat/1.png"), save_image("only/test/cat/1.png"), write("no picture", "bad/a/1.png")
    assert "labels=none" in ebl("new", "--data", "one", status=2).stderr
    assert "no training samples, only: test" in ebl("new", "--data", "only", status=2).stderr
    assert "cannot be read" in ebl("new", "--data", "bad", status=2).stderr
    assert not Path("net.yaml").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid some of these names")
@pytest.mark.parametrize(
    "name",
    [
        "my photos",
        'it\'s "new": #1',
        "花 цветы 🌼",
        "a\\1\\g<0>",
        "~",
        "null",
        "a\x85\u2028\n\x7fb",
        os.fsdecode(b"\xe9"),
    ],
)
def test_any_path_stays_right(name):
    Path(name).mkdir(), Path("nets").mkdir()
    source = table().rename(Path(name, "t.csv"))
    for out, net in (("net.yaml", []), ("nets/net.yaml", ["table"])):
        ebl("new", *net, "--data", source, "target=price", "--out", out)
        data = read_recipe(Path(out)).data
        assert (data.path, data.target) == (source.resolve(), ["price"])


def test_values_change_and_comments_stay():
    text = "a:\n  b: 1   # one\n  c: {d: 48}   # is 48\n  # more\ne: [f, g: 2]   # list\n"
    changed = with_values(text, {"a.b": 2, "a.c.d": [3, 4], "a.c.h": "null", "a.i": {"x y": True}, "e.1.g": 5, "j": 6})
    assert changed == (
        'a:\n  b: 2   # one\n  i: {"x y": true}\n  c: {d: [3, 4], h: "null"}\n  # more\nj: 6\ne: [f, g: 5]   # list\n'
    )
