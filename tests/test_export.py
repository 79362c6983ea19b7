"""ONNX Runtime against `ebl predict`, for every registered layer and energy."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import CLASS_ENERGIES, described, described_as, ebl, recipe_from, write
from test_layers import EVERY_CASE, model_of

import eblcli
from eblcli.data.fields import BoxesField, ClassField, ValuesField, WordsField
from eblcli.errors import InputError
from eblcli.exchange.onnx_model import to_onnx
from eblcli.inference.answers import Predictor
from eblcli.learning.recipes.recipe import read_recipe, shipped_nets
from eblcli.model import file
from eblcli.tasks.detect.sliding.scanner import Scanner

ODDITIES = [{"contrast_norm": {"mirror": True, "size": [5, 4]}}, {"subsampling": {"size": 4, "append_zeros": True}}]


def run(exported, **inputs):
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def assert_agrees(model, node=None):
    random = np.random.default_rng(0)
    for values in (*model.parameters.values(), *(a for name, a in model.store.fixed.items() if "statistics" in name)):
        values += random.normal(0, 0.1 * (values.std() or 1), values.shape).astype(np.float32)
    inputs = {"input": random.random((3, *model.net.input.sample_shape), np.float32)}
    if language := model.fields.question:
        inputs["question"] = random.integers(0, len(language.vocabulary) + 1, (3, language.length))
    found, ours = (
        run(to_onnx(model, node), **inputs),
        Predictor(model, 1, node).all(inputs["input"], None, inputs),
    )
    assert next(iter(found)) == ("output" if node else "energies")
    if not node:
        found["energies"] = found["energies"] if "scores" in ours else found["energies"].min(1)
        ours["energies"] = ours.get("scores", ours["energy"])
    for name, values in found.items():
        np.testing.assert_allclose(values.ravel(), ours[name].ravel(), atol=1e-4, rtol=2e-6)


@pytest.mark.parametrize("layer", EVERY_CASE + ODDITIES, ids=str)
def test_every_layer(layer):
    assert_agrees(model_of([layer], (4, 6, 7)), "layers")


@pytest.mark.parametrize("normalize", ["none", "global", "local", "standard"])
@pytest.mark.parametrize("energy", CLASS_ENERGIES)
def test_every_energy_and_normalisation(energy, normalize):
    recipe = recipe_from(f"input: {{normalize: {normalize}}}\nlayers: [full]\nenergy: {energy}")
    assert_agrees(recipe.model(described((3, 8, 9), 2)))


GRAPHS = [
    "pca",
    "autoencoder-convolutional",
    "kmeans",
    "semi-supervised",
    "rbm-small",
    "rbm-convolutional",
    "dbn",
    "babyai",
]


@pytest.mark.parametrize("name", [*GRAPHS, "table"])
def test_feed_forward_graphs(name):
    label = ValuesField(count=2) if name == "table" else ClassField(classes=list("abc"))
    question = WordsField(vocabulary=list("xyz"), length=4)
    recipe = read_recipe(shipped_nets()[name], [("input.normalize=standard", ".")] * (name == "table"))
    assert_agrees(recipe.model(described_as((1, 28, 28), label, question=question)))


@pytest.mark.parametrize(
    "layer",
    [
        "rbm: {hidden: 4, centered: true}",
        "rbm: {hidden: 4, visible: gaussian}",
        "rbm: {hidden: 4, visible: softmax}",
        "convolutional_rbm: {kernel: 3, maps: 2, pool: 2, centered: true, binarize: threshold}",
    ],
)
def test_free_energies(layer):
    assert_agrees(recipe_from(f"layers: [{layer}]").model(described((2, 6, 6))))


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("temporal-rbm", (3, 8, 8), "temporal RBM"),
        ("siamese", (1, 28, 28), "siamese"),
        ("rbm-joint", (1, 8, 8), "label"),
    ],
)
def test_what_is_no_single_pass_is_refused(name, shape, message):
    with pytest.raises(InputError, match=message):
        to_onnx(read_recipe(shipped_nets()[name]).model(described(shape)))


@pytest.mark.parametrize("kind", ["convolution", "transposed_convolution"])
def test_transposed_convolutions(kind):
    net = f"nodes: {{x: {{from: input, layers: [{kind}: {{kernel: 3, stride: 2, maps: 3}}, transposed: x.0]}}}}"
    assert_agrees(recipe_from(net + "\nfactors: [l1: [x, input]]").model(described((2, 8, 7))))


def test_inference_by_descent_is_refused_and_its_encoder_exports():
    model = read_recipe(shipped_nets()["psd"]).model(described((1, 12, 12)))
    with pytest.raises(InputError, match="--node exports one: guess"):
        to_onnx(model)
    assert_agrees(model, "guess")


LOGISTIC = "nodes: {x: {from: input, layers: [full]}}\nfactors: [cross_entropy: [x, label]]"


@pytest.mark.parametrize(
    ("net", "target", "fixed"),
    [
        ("layers: [full]\nenergy: multi_class\nloss: nll\ntrain: {balance: true}", "rare", "label.offsets"),
        ("layers: [full]", "end", "input.limits"),
        (LOGISTIC, "share", "input.limits"),
    ],
)
def test_a_table_with_times_and_a_value_out_of_range(net, target, fixed):
    random = np.random.default_rng(0)
    start, size = 1.7e9 + random.integers(0, 50, 60), random.random(60)
    targets = {"rare": np.where(size > 0.8, "yes", "no"), "end": start + size, "share": size**2}[target]
    write("\n".join(["start,size,y", *(f"{a},{b},{y}" for a, b, y in zip(start, size, targets, strict=True))]), "t.csv")
    settings = ["data.path=t.csv", "data.target=y", "input.normalize=standard", "train.epochs=2"]
    ebl("train", write(net), *settings, "--out", "run")
    model, rows = file.load(Path("run")).model, np.array([[1.7e9 + 7, 0.5], [1.7e9 + 31, 1e6]])
    assert fixed in model.store.fixed
    found = run(to_onnx(model), input=rows[..., None, None])
    ours = eblcli.load("run").predict(rows)
    if target == "rare":
        np.testing.assert_allclose(found["energies"], ours.class_energies, atol=1e-4)
    else:
        start_of_answers = getattr(model.fields.label, "offsets", None) or 0
        np.testing.assert_allclose(
            found["output"] - start_of_answers, ours.output - start_of_answers, rtol=1e-6, atol=1e-3
        )


def test_a_detector_takes_any_size():
    ebl("export", "faces", "--out", "faces.onnx")
    exported, image = onnx.load("faces.onnx"), np.random.default_rng(0).random((1, 61, 90), np.float32)
    model = file.load(file.BUNDLED / "faces.safetensors").model
    assert json.loads({entry.key: entry.value for entry in exported.metadata_props}["classes"]) == model.fields.classes
    np.testing.assert_allclose(
        run(exported, input=image[None])["energies"][0], Scanner(model, 1).energies([image])[0], atol=1e-4
    )


def detector_of(layers, normalize="none"):
    recipe = recipe_from(f"input: {{normalize: {normalize}}}\nlayers: {layers}\ndetect: {{threshold: 0.7}}")
    return recipe.model(
        described_as((1, 13, 15), ClassField(classes=["no", "yes"], background="no"), boxes=BoxesField(context=0.125))
    )


@pytest.mark.parametrize("size", [(13, 15), (14, 18), (16, 19), (29, 40)])
@pytest.mark.parametrize("last", ["full", "global_max_pool, full"])
def test_an_exported_detector_has_a_cell_for_each_whole_window(size, last):
    model = detector_of(f"[convolution: {{kernel: 3, maps: 2}}, max_pool: [3, 4], {last}]")
    exported, image = to_onnx(model), np.random.default_rng(0).random((1, *size), np.float32)
    settings = json.loads({entry.key: entry.value for entry in exported.metadata_props}["detect"])
    assert (settings["window"], settings["stride"], settings["threshold"]) == ([13, 15], [3, 4], 0.7)
    assert settings["boxes"] == {"yes": [0.8, 0.8]}
    windows = np.lib.stride_tricks.sliding_window_view(image, (1, 13, 15))[0, ::3, ::4]
    expected = Predictor(model, 1).all_of("scores", windows.reshape(-1, 1, 13, 15).copy())
    found = run(exported, input=image[None])["energies"][0]
    np.testing.assert_allclose(found, expected.T.reshape(2, *windows.shape[:2]), atol=1e-4)


@pytest.mark.parametrize(
    ("layers", "normalize"),
    [("[full]", "global"), ("[convolution: {kernel: 3, padding: 1, maps: 2}, full]", "none")],
)
def test_a_detector_that_cannot_share_work_exports_for_one_window(layers, normalize):
    model = detector_of(layers, normalize)
    assert_agrees(model)
    with pytest.raises(Exception, match="invalid dimensions"):
        run(to_onnx(model), input=np.zeros((1, 1, 30, 30), np.float32))
