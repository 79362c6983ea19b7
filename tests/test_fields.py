"""Samples have named, typed fields, and a net may read any number of them."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import described_as, ebl, load, recipe_from, write

import eblcli
from eblcli.data.distortions import Distortions
from eblcli.data.fields import ClassField, Fields, PictureField, RowField, SignalField
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout
from eblcli.learning.objectives.objective import Objective

FIELDS = "{age: row, depth_image: picture, pulse: signal, site: class}"
NET = f"""
data: {{path: d.npz}}
fields: {FIELDS}
nodes:
  seen: {{from: depth_image, layers: [convolution: {{kernel: 3, maps: 2}}]}}
  answer: {{from: [input, age, seen, pulse, site], layers: [full]}}
factors: [euclidean: {{between: [answer, label]}}]
train: {{epochs: 30, learning_rate: 0.01}}
"""


def patients(count, seed):
    """The target is a sum of one part from each field, so a net must read them all."""
    random = np.random.default_rng(seed)
    parts = random.uniform(-1, 1, (4, count))
    site = random.choice(["north", "south"], count)
    return {
        "x": parts[0][:, None],
        "age": 50 + 20 * parts[1],
        "depth_image": np.broadcast_to(128 + 100 * parts[2][:, None, None], (count, 4, 4)).astype(np.uint8),
        "pulse": parts[3][:, None, None] * np.linspace([1, 2], [3, 5], 6).T,
        "site": site,
        "y": parts.sum(0) + (site == "north"),
    }


@pytest.fixture
def test_arrays():
    train, test = patients(300, 0), patients(50, 1)
    arrays = {f"{name}_train": array for name, array in train.items()}
    np.savez("d.npz", **arrays, **{f"test_{name}": array for name, array in test.items()}, ids=np.arange(7))
    return test


def test_further_fields_go_through_build_train_eval_and_predict(test_arrays):
    ebl("dataset", "build", "d.npz", f"fields={FIELDS}", "--out", "built")
    stored = json.loads(Path("built/manifest.json").read_text(encoding="utf-8"))["fields"]
    assert stored["pulse"] == {"type": "signal", "shape": [2, 1, 6]}
    assert stored["site"] == {"type": "class", "classes": ["north", "south"]}
    assert Fields.from_plain(stored) == load("built", fields=yaml.safe_load(FIELDS)).fields

    ebl("check", write(NET))
    ebl("train", "net.yaml", "data.path=built", "--out", "run")
    (record,) = ebl("eval", "run").records
    assert record["mse"] < 0.01 and record["baseline"] > 1
    assert ebl("eval", "run", "--data", "d.npz").records[0]["mse"] == pytest.approx(record["mse"])
    outputs = np.array([record["output"] for record in ebl("predict", "run", "d.npz").records])
    assert np.mean((outputs[:, 0] - test_arrays["y"]) ** 2) == pytest.approx(record["mse"], rel=1e-3)
    ebl("show", "run", "--out", "report.html")
    ebl("show", "run", "--input", "d.npz", "--out", "states.png")

    np.save("alone.npy", test_arrays["x"])
    assert "also reads age" in ebl("predict", "run", "alone.npy", status=2).stderr


def test_training_samples_are_known_again_if_the_net_reads_fewer_fields_than_were_built():
    np.savez("d.npz", **patients(100, 0))
    ebl("dataset", "build", "d.npz", f"fields={FIELDS}", "test=20", "--out", "built")
    net = "fields: {age: row}\nnodes: {a: {from: [input, age], layers: [full]}}\nfactors: [euclidean: [a, label]]"
    ebl("train", write(net), "data.path=built", "train.epochs=1", "--out", "run")
    np.savez("again.npz", **{name: array for name, array in patients(100, 0).items() if name != "depth_image"})
    assert ebl("eval", "run", "--data", "again.npz").records[0]["samples"] == 20


def test_further_fields_in_the_api_are_fitted_as_their_types_say():
    arrays = patients(300, 0)
    x, y = arrays.pop("x"), arrays.pop("y")
    model = eblcli.train(write(NET.replace("data: {path: d.npz}", "")), x, y, fields=arrays, out="run")
    outputs = model.predict(x, fields=arrays).output
    assert np.mean((outputs[:, 0] - y) ** 2) < 0.01

    south = arrays["site"] == "south"  # whose number is 0 among these samples, and 1 in the model
    some = {name: array[south] for name, array in arrays.items()}
    some["depth_image"] = some["depth_image"].repeat(2, 1).repeat(3, 2)
    np.testing.assert_allclose(model.predict(x[south], fields=some).output, outputs[south], atol=1e-4)

    for change, message in [
        ({"pulse": arrays["pulse"][..., :5]}, "Only pictures are resized"),
        ({"site": np.full(300, "east")}, "class 'east'"),
        ({"age": arrays["age"][:9]}, "300 inputs"),
        ({"age": np.full(300, np.nan)}, "NaN"),
        ({"height": x}, "further fields"),
    ]:
        with pytest.raises(eblcli.InputError, match=message):
            model.predict(x, fields=arrays | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("fields.height=row", "no array 'height_train'"),
        ("fields.age=picture", "must be [sample, row, column]"),
        ("fields.age=class", "one class for each sample"),
        ("fields.answer=row", "'answer' is taken"),
        ("fields.label=row", "'label' is taken"),
        ("data={generate: linear}", "field 'age', and the data has none"),
    ],
)
def test_mistakes_in_further_fields_are_named(test_arrays, change, message):
    assert message in ebl("train", write(NET), change, status=2).stderr


def test_a_picture_of_the_inputs_size_moves_with_it_and_keeps_its_brightness():
    net = "fields: {depth: picture}\nnodes: {a: {from: [input, depth], layers: [full]}}\n"
    recipe = recipe_from(net + "factors: [multi_class: {between: [a, label]}]")
    model = recipe.model(described_as((1, 6, 6), ClassField(classes=["a", "b"]), depth=PictureField(shape=(1, 6, 6))))
    pictures = np.random.default_rng(0).random((20, 1, 6, 6), np.float32)
    builder = Objective(model, recipe.loss, Distortions(flip=True, rotation=30, elastic=1, brightness=0.5)).builder
    executor = Executor(model.layout, {name: builder[name] for name in ("input", "depth")}, 1)
    found = executor.run(model.fed({"input": pictures, "depth": pictures}), np.arange(20), np.arange(20))
    differences = (found["input"] - found["depth"]).reshape(20, -1)
    assert np.ptp(differences, axis=1).max() < 1e-5 < np.ptp(differences[:, 0])
    assert abs(found["depth"] - pictures).max() > 0.3


def test_a_signal_moves_only_in_time_and_a_row_not_at_all():
    np.savez("d.npz", x=np.random.default_rng(0).normal(size=(20, 3, 50)), y=["a", "b"] * 10)
    signal = load("d.npz").fields.input
    assert signal.plain() == SignalField(shape=(1, 3, 50)).plain()

    x = ops.samples("inputs", signal.shape, np.dtype(np.float32))
    channels = np.arange(3, dtype=np.float32).repeat(50).reshape(1, *signal.shape)
    executor = Executor(Layout({}), {"x": signal.distorted(x, Distortions(shift=5, scale=0.3), None)}, 1)
    moved = executor.run({"inputs": channels}, np.zeros(9, int), np.arange(9))["x"]
    np.testing.assert_allclose(moved, channels.repeat(9, 0), atol=1e-5)

    with pytest.raises(eblcli.InputError, match="cannot be turned"):
        signal.distorted(x, Distortions(rotation=5), None)
    with pytest.raises(eblcli.InputError, match="flat"):
        RowField(shape=(150, 1, 1)).distorted(x, Distortions(flip=True), None)
