"""`ebl import FILE.onnx`, and ONNX files as backbones, against ONNX Runtime."""

import logging
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_graphs import Graph, convnet, keras_net, runtime_outputs, transformer
from PIL import Image
from support import described, ebl, recipe_from, save_image, write
from test_layers import EVERY_CASE, model_of

from eblcli.errors import InputError
from eblcli.exchange.onnx_import.ends import IMAGENET
from eblcli.exchange.onnx_model import to_onnx
from eblcli.exchange.pretrained_model import convert
from eblcli.inference.answers import Predictor
from eblcli.model import file

PICTURE = (3, 16, 16)


def pixels(name="a.png", size=16):
    return np.asarray(Image.open(save_image(name, size=(size, size), mode="RGB")), np.float32)[None]


def standardized(pictures, mean=IMAGENET[0], deviation=IMAGENET[1]):
    return np.float32((pictures / 255 - mean) / deviation).transpose(0, 3, 1, 2)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def chances(record):
    return {answer["label"]: answer["probability"] for answer in record["top"]}


def values(model, inputs, name="layers"):
    return Predictor(model, 1, name).all(np.ascontiguousarray(inputs))["output"].reshape(len(inputs), -1)


def saved(net, shape=PICTURE, *arguments, **options):
    g = Graph(shape, **options)
    return g.save(net(g, *arguments))


@pytest.mark.parametrize("net", [convnet, transformer])
def test_an_imported_classifier_predicts_without_its_file_and_exports_again(net):
    path = saved(net)
    (logits,) = runtime_outputs(path, standardized(pixels()))[0]
    imported = ebl("import", path, "--out", "run", "--classes", write("a\nb\nc\nd\ne\n", "names.txt"))
    assert "assumes the mean 0.485, 0.456, 0.406" in imported.stderr
    path.unlink()
    expected = pytest.approx(dict(zip("abcde", softmax(logits), strict=True)), abs=1e-5)
    assert chances(ebl("predict", "run", "a.png", "--top", 5).records[0]) == expected

    ebl("export", "run", "--out", "again.onnx")
    np.testing.assert_allclose(runtime_outputs("again.onnx", standardized(pixels(), 0, 1))[0][0], -logits, atol=1e-4)
    assert "assumes" not in ebl("import", "again.onnx", "--out", "again").stderr
    assert chances(ebl("predict", "again", "a.png", "--top", 5).records[0]) == expected


def test_a_keras_net_takes_bytes_with_channels_last_and_ends_in_a_softmax():
    path = saved(keras_net, (16, 16, 3))
    assert "deviation 0.003922" in ebl("import", path, "--out", "run").stderr
    expected = dict(zip("01234", runtime_outputs(path, pixels())[0][0], strict=True))
    assert chances(ebl("predict", "run", "a.png", "--top", 5).records[0]) == pytest.approx(expected, abs=1e-5)


def test_options_and_metadata_say_how_pictures_are_prepared(caplog):
    caplog.set_level(logging.INFO)
    g = Graph((3, "rows", "columns"))
    y = convnet(g, 2)
    expected = runtime_outputs(g.save(y), standardized(pixels(), [0.1, 0.2, 0.3], 0.5))[0]
    _, by_options = convert("net.onnx", size="16", mean="0.1, 0.2,0.3", deviation="1/2")
    metadata = {"image_mean": "[25.5, 51, 76.5]", "std": "127.5", "imgsz": "[16, 16]", "License": "MIT"}
    _, by_metadata = convert(str(g.save(y, names="{1: 'no', 0: 'yes'}", **metadata)))
    assert "assumes" not in caplog.text
    for model in (by_options, by_metadata):
        np.testing.assert_allclose(values(model, standardized(pixels(), 0, 1)), expected, atol=1e-5)
    assert by_metadata.fields.classes == ["yes", "no"]
    assert [backbone.license for backbone in by_metadata.net.backbones.values()] == ["MIT"]
    onnx.save(to_onnx(by_metadata), "again.onnx")
    assert [backbone.license for backbone in convert("again.onnx")[0].backbones.values()] == ["MIT"]

    with pytest.raises(InputError, match="no names"):
        convert("net.onnx", write("\n", "names.txt"))
    assert convert(str(g.save(y)))[1].shapes["input"] == (3, 224, 224) and "the size 224×224" in caplog.text
    for options, message in [
        ({"mean": "124,116,104"}, "white is 1"),
        ({"deviation": "58"}, "white is 1"),
        ({"deviation": "1,2"}, "one for each"),
    ]:
        with pytest.raises(InputError, match=message):
            convert("net.onnx", **options)


def test_a_file_for_a_fixed_batch_or_size():
    g = Graph((3, 8, 8), batch=2)
    tokens = g.Concat(
        np.tile(g.w(1, 4, 1), (2, 1, 1)), g.Reshape(g.conv("x", 3, 4, 4, strides=[4, 4]), [2, 4, 4]), axis=2
    )
    path = g.save(g.linear(g.Reshape(tokens, [2, -1]), 20, 3))
    inputs = g.random.random((2, 3, 8, 8), np.float32)
    model = convert(str(path), mean="0", deviation="1")[1]
    np.testing.assert_allclose(values(model, inputs), runtime_outputs(path, inputs)[0], atol=1e-5)
    with pytest.raises(InputError, match="Try its own, 8×8"):
        convert(str(path), size="12")


@pytest.mark.parametrize(
    ("outputs", "ending", "options", "key"),
    [
        (3, "Softmax", [], "label"),
        (1, "Sigmoid", [], "label"),
        (3, "Sigmoid", [], "labels"),
        (1, "Identity", [], "output"),
        (2, "Identity", ["--values"], "output"),
        (2, "Sigmoid", ["--values"], "output"),
    ],
)
def test_a_perceptron_answers_rows(outputs, ending, options, key):
    g = Graph((4,))
    path = g.save(getattr(g, ending)(g.linear(g.Tanh(g.linear(g.Mul("x", 0.01), 4, 6)), 6, outputs)))
    rows = g.random.integers(0, 256, (8, 4)).astype(np.float32)  # which must not be taken for pixels
    np.savetxt("rows.csv", rows, "%d", ",")
    ebl("import", path, "--out", "run", *options)
    for record, y in zip(ebl("predict", "run", "rows.csv").records, runtime_outputs(path, rows)[0], strict=True):
        if key == "label":
            y = y if outputs > 1 else np.array([1 - y[0], y[0]])
            assert (record["label"], record["probability"]) == (str(y.argmax()), pytest.approx(y.max(), abs=1e-5))
        elif key == "labels":
            assert sorted(record["labels"]) == [str(number) for number in np.flatnonzero(y > 0.5)]
        else:
            np.testing.assert_allclose(np.ravel(record["output"]), y, atol=1e-5)


def test_a_classifier_of_scikit_learn_brings_its_classes():
    g = Graph((4,))
    chance = g.Sigmoid(g.linear(g.Cast("x", to=1), 4, 1))
    number = g.ArgMax(g.Concat(g.Sub(1, chance), chance, axis=1), axis=1)
    label = g.ArrayFeatureExtractor(np.array(["ham", "spam"], object), number, domain="ai.onnx.ml")
    assert convert(str(g.save(g.Reshape(label, [-1]))))[1].fields.classes == ["ham", "spam"]


def test_maps_of_probabilities_stay_maps_in_the_order_of_the_file():
    g = Graph(PICTURE)
    coarse = g.conv(g.Relu(g.conv("x", 3, 4, strides=[2, 2], pads=[1] * 4)), 4, 4, 1)
    fine = g.conv(g.Resize(coarse, "", np.float32([1, 1, 2, 2])), 4, 2, 1)
    path = g.save(g.Softmax(g.Transpose(fine, perm=[0, 2, 3, 1])))
    model = convert(str(path))[1]
    assert not model.fields.label and model.layers["layers.0"].levels == ("stride2", "embedding")
    assert model.graph["layers.0.stride2"].shape == (4, 8, 8)
    expected = runtime_outputs(path, standardized(pixels()))[0].reshape(1, -1)
    np.testing.assert_allclose(values(model, standardized(pixels(), 0, 1)), expected, atol=1e-5)


@pytest.mark.parametrize("layer", EVERY_CASE, ids=str)
def test_every_layer_comes_back_from_its_export(layer):
    onnx.save(to_onnx(model_of([layer], (4, 6, 7)), "layers"), "net.onnx")
    inputs = np.random.default_rng(0).random((2, 4, 6, 7), np.float32)
    expected = runtime_outputs("net.onnx", inputs)[0]
    np.testing.assert_allclose(values(convert("net.onnx")[1], inputs), expected, atol=1e-4)


def test_half_floats_and_external_data():
    path = saved(convnet, dtype=np.float16)
    inputs = np.random.default_rng(0).random((2, *PICTURE), np.float32)
    found = values(convert(str(path))[1], inputs)
    np.testing.assert_allclose(found, values(convert(str(saved(convnet)))[1], inputs), atol=0.02)

    expected = values(convert(str(path))[1], inputs)
    Path("inner").mkdir()
    onnx.save(onnx.load(path), "inner/net.onnx", save_as_external_data=True, location="data", size_threshold=0)
    np.testing.assert_array_equal(values(convert("inner/net.onnx")[1], inputs), expected)

    data = Path("inner/data").rename("data")
    with pytest.raises(InputError, match="missing"):
        convert("inner/net.onnx")
    Path("inner/data").write_bytes(data.read_bytes()[:100])
    with pytest.raises(InputError, match="cut short"):
        convert("inner/net.onnx")
    Path("inner/link").symlink_to(data.resolve())
    for location in ("../data", str(data.resolve()), "link"):
        model = onnx.load("inner/net.onnx", load_external_data=False)
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = location
        Path("inner/other.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(InputError, match="only files that lie beside it"):
            convert("inner/other.onnx")


def test_damaged_files_are_refused():
    content, random = saved(transformer).read_bytes(), np.random.default_rng(0)
    for damaged in (b"", b"<html>", content[: len(content) // 2], b"version https://git-lfs.github.com/spec/v1"):
        Path("bad.onnx").write_bytes(damaged)
        assert "bad.onnx" in ebl("import", "bad.onnx", "--out", "run", status=2).stderr
    assert not Path("run").exists()
    refused = 0
    for _ in range(60):  # any other exception fails the test
        changed = np.frombuffer(content, np.uint8).copy()
        changed[random.integers(len(content))] = random.integers(128)
        Path("bad.onnx").write_bytes(changed.tobytes())
        try:
            assert convert("bad.onnx")[1].weights.size
        except InputError:
            refused += 1
    assert refused > 10
    with pytest.raises(InputError, match="a sample may have"):
        convert(str(saved(convnet, (3, 1 << 30, 1 << 30))))
    with Path("huge.onnx").open("wb") as huge:
        huge.truncate(1 << 31)
    with pytest.raises(InputError, match="at most 2 GiB"):
        convert("huge.onnx")


@pytest.mark.parametrize(
    ("net", "shapes"),
    [
        (convnet, {"stride2": (8, 8, 8), "stride4": (8, 4, 4), "stride8": (6, 2, 2), "embedding": (6, 1, 1)}),
        (transformer, dict.fromkeys(["patches", "block1", "block2", "norm"], (8, 4, 4)) | {"embedding": (8, 1, 1)}),
    ],
)
def test_a_backbone_has_levels_and_leaves_out_its_classifier(net, shapes):
    expected = runtime_outputs(saved(net, PICTURE, 0), standardized(pixels()))[0]
    for classes in (5, 0):
        saved(net, PICTURE, classes)
        recipe = recipe_from("layers: [pretrained: {model: net.onnx, output: embedding}, full]\nenergy: multi_class")
        model = recipe.model(described(PICTURE))
        assert {level: model.graph[f"layers.0.{level}"].shape for level in model.layers["layers.0"].levels} == shapes
        np.testing.assert_allclose(values(model, standardized(pixels(), 0, 1), "layers.0"), expected, atol=1e-5)


def test_a_backbone_is_read_for_the_size_of_the_input_and_can_be_tuned():
    path = saved(convnet)
    before = convert(str(path))[1].parameters
    net = """
data: {generate: {shapes: {size: 12, train: 64, test: 16}}}
input: {size: 12}
layers: [pretrained: {model: net.onnx, mean: 0.5, deviation: 0.5}, global_average_pool, full]
energy: multi_class
loss: nll
train: {epochs: 1, unfreeze: all}
"""
    ebl("train", write(net), "--out", "run")
    path.unlink()
    tuned = file.load(Path("run")).model
    assert tuned.shapes["input"][1:] == (12, 12)
    for name, weights in tuned.parameters.items():
        assert not name.startswith("layers.0.") or 0 < np.abs(weights - before[name]).max() < 0.01
    assert ebl("predict", "run", save_image("a.png")).records[0]["label"] in tuned.fields.classes


@pytest.mark.parametrize(
    "net",
    [
        "input: {color: yuv, normalize: local, fit: pad}\nloss: {nll: {beta: 2}}\n"
        "layers: [convolution: {kernel: 3, rtbl: [3, 4, 2]}, stdsig, subsampling, full]",
        "input: {color: rgb, channels: [2, 0], normalize: standard}\nlayers: [full: 4, tanh]\nenergy: rbf",
    ],
)
def test_our_own_pictures_come_back_with_their_classes_and_preprocessing(net):
    for number in range(12):
        save_image(f"data/{['cat', 'dog'][number % 2]}/{number}.png", size=(12, 12), mode="RGB")
    assert_round_trip(f"data: {{path: data}}\n{net}", save_image("a.png", size=(20, 14), mode="RGB"))


@pytest.mark.parametrize("target", ["kind", "end"])
def test_our_own_tables_come_back_with_their_columns(target):
    random = np.random.default_rng(0)
    lines = [f"{1.7e9 + random.integers(99)},{random.normal():.3f},{'ab'[n % 2]},{2e9 + n}" for n in range(40)]
    table = write("\n".join(["start,width,kind,end", *lines]), "table.csv")
    assert_round_trip(f"data: {{path: table.csv, target: {target}}}\nlayers: [full: 4, relu, full]", table)


def assert_round_trip(net, query):
    ebl("train", write(net + "\ntrain: {epochs: 1}"), "--out", "run")
    ebl("export", "run", "--out", "net.onnx")
    ebl("import", "net.onnx", "--out", "again")
    first, second = (ebl("predict", run, query).records for run in ("run", "again"))
    assert first and len(first) == len(second)
    for before, after in zip(first, second, strict=True):
        assert before.keys() - {"label_energy"} == after.keys()  # ONNX does not name the target column
        assert after.get("label") == before.get("label")
        for key in before.keys() & {"probability", "output"}:
            np.testing.assert_allclose(after[key], before[key], rtol=0, atol=1e-3)
