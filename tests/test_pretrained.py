"""The layer `pretrained`, on generated weights of each family."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from PIL import Image
from published import CLASSES, FAMILIES, SIZE, Twin, save, save_as_transformers
from support import described, ebl, recipe_from, write

import eblcli
from eblcli.data.pictures.images import Resampling, fitted
from eblcli.engine.executor import Executor
from eblcli.errors import InputError
from eblcli.exchange.pretrained_model import convert
from eblcli.learning.diagnostics.gradient_check import TOLERANCE, gradient_errors
from eblcli.learning.frozen.weights import frozen_weights
from eblcli.model import file
from eblcli.modules.base import LAYERS, Layer

VIT, DINO = "vit_tiny_patch8_224", "vit_small_patch8_reg4_dinov2"
NET = """
data: {generate: {shapes: {size: 20, train: 24, test: 8}}, validation: 0}
layers:
  - pretrained: {model: saved}
  - global_average_pool
  - full
energy: multi_class
loss: nll
train: {epochs: 2, batch: 8, unfreeze: stride32}
"""


def pictures(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def model_of(shape, output="maps", *assignments):
    text = f"{{input: {{shape: {list(shape)}}}, layers: [pretrained: {{model: saved, output: {output}}}], energy: rbf}}"
    return recipe_from(text, *assignments).model(described(shape))


def levels_of(model, inputs):
    graph = model.build(model.input())
    outputs = {level: graph[f"layers.0.{level}"] for level in model.net.layers[0].levels}
    results = Executor(model.layout, outputs, 1).run(
        {"weights": model.weights, "inputs": inputs}, np.arange(len(inputs))
    )
    return {level: results[level].reshape(-1, *tensor.shape) for level, tensor in outputs.items()}


def assert_agrees(twin, shape):
    inputs = pictures(2, *shape)
    found = levels_of(model_of(shape, list(twin.levels)[-1]), inputs)
    expected = [twin(np.broadcast_to(picture, (3, *shape[1:]))) for picture in inputs]
    assert list(found) == list(twin.levels)
    for level, values in found.items():
        wanted = np.stack([each[level] for each in expected])
        assert np.ptp(wanted, axis=0).max() > 1e-3  # the picture still matters so far up
        np.testing.assert_allclose(
            values.squeeze((2, 3)) if wanted.ndim == 2 else values, wanted, 1e-4, 2e-5, err_msg=level
        )


@pytest.mark.parametrize("architecture", FAMILIES)
def test_every_level_agrees_with_the_twin_on_an_oblong_picture(architecture):
    (twin := Twin(architecture)).save()
    assert_agrees(twin, (3, 27, 44))  # fewer rows of patches, more columns, and no whole number of either


@pytest.mark.parametrize("architecture", ["resnet18", VIT])
def test_the_layout_of_transformers_gives_the_same_net(architecture):
    folder = save_as_transformers(twin := Twin(architecture))
    twin.antialias = False
    assert_agrees(twin, (3, 27, 44))
    assert convert(str(folder))[1].fields.classes == [f"thing {number}" for number in range(CLASSES)]


def test_grey_pictures_are_repeated():
    (twin := Twin("resnet18")).save()
    assert_agrees(twin, (1, 27, 44))


@pytest.mark.parametrize("normalize", ["global", "local", "standard"])
def test_the_input_is_normalised_only_once(normalize):
    (twin := Twin("resnet18")).save()
    model, inputs = model_of((3, 27, 44), "stride2", f"input.normalize={normalize}"), pictures(1, 3, 27, 44)
    model.store.fixed["input.statistics"] = np.float32([[0.5] * 3, [0.3] * 3])
    np.testing.assert_allclose(levels_of(model, inputs)["stride2"][0], twin(inputs[0])["stride2"], atol=1e-4)


def test_the_layer_brings_its_size_unless_the_net_states_one():
    Twin(DINO).save()
    assert recipe_from("layers: [pretrained: saved, full]").input.size == (SIZE, SIZE)
    model = recipe_from("layers: [pretrained: saved, full]", "input.size=16x24").model(described((3, 50, 50)))
    assert model.graph["layers.0"].shape == (12, 2, 3)


def test_a_level_as_the_output_drops_the_weights_after_it():
    Twin("resnet18").save()
    names = [name for name in model_of((3, SIZE, SIZE), "Stride8").layout.shapes if name.startswith("layers.")]
    assert {name.split(".")[2] for name in names} == {"stride2", "stride4", "stride8"}


def test_other_nodes_read_levels():
    Twin("resnet18").save()
    recipe = recipe_from("""
        nodes:
          body: {from: input, layers: [pretrained: saved]}
          up: {from: body.0.stride16, layers: [upsample: 2]}
          both: {from: [up, body.0.stride8]}
        factors: [rbf: {between: [both, label]}]
    """)
    assert recipe.model(described((3, SIZE, SIZE))).graph["both"].shape == (16, 4, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers: [pretrained: {model: saved, output: block3}]", "has no level 'block3'. Did you mean 'block"),
        ("layers: [pretrained: {model: saved, output: logits}]", "has no classifier"),
        ("{layers: [pretrained: saved], output: layers.0.stride8}", "Its levels are: patches, block1, block2, norm"),
        ("{layers: [pretrained: saved, full], output: layers.1.norm}", "Only a pretrained layer has levels"),
        ("{blocks: {b: {layers: [pretrained: saved]}}, layers: [b]}", "cannot be part of a block"),
        ("{input: {color: yuv}, layers: [pretrained: saved]}", "`rgb` or `grey`"),
        ("{input: {size: 5}, layers: [pretrained: saved, full]}", "cannot take 3×5×5"),
        ("{input: {channels: [0, 1]}, layers: [pretrained: saved, full]}", "takes 3 maps or 1, and 2×32×32 arrive"),
        ("layers: [pretrained: ./absent]", "absent does not exist"),
        ("layers: [pretrained: saved/model.safetensors]", "is a file. Give a folder"),
    ],
)
def test_mistakes_in_the_net_are_explained(text, message):
    Twin(DINO).save()
    with pytest.raises(InputError, match=message):
        recipe_from(text).model(described((3, SIZE, SIZE)))


@pytest.mark.parametrize(
    ("config", "weights", "message"),
    [
        ({"architecture": "resnetblur18"}, {}, "lacks the architecture resnetblur18"),
        ({"architecture": "vit_base_patch16_clip_224"}, {}, "lacks the architecture vit_base_patch16_clip_224"),
        ({"model_args": {"act_layer": "gelu"}}, {}, "by the argument 'act_layer'"),
        ({"global_pool": "max"}, {}, "the pooling 'max'"),
        ({"pretrained_cfg": {"input_size": "large"}}, {}, "cannot be built"),
        ({}, {"layer1.0.extra.weight": np.ones(3, np.float32)}, "no place for: layer1.0.extra.weight"),
        ({}, {"bn1.running_var": None}, "lack 'bn1.running_var'"),
        ({}, {"bn1.bias": np.ones(8, np.int8)}, "of the type I8"),
        ({}, {"bn1.bias": np.ones(9, np.float32)}, r"bn1.bias have the shape \[9\]"),
        ({}, {"bn1.bias": np.full(8, np.nan, np.float32)}, "bn1.bias holds NaN"),
    ],
)
def test_what_cannot_be_built_exactly_is_refused(config, weights, message):
    twin = Twin("resnet18")
    twin.weights = {name: values for name, values in (twin.weights | weights).items() if values is not None}
    with pytest.raises(InputError, match=message):
        assert convert(str(twin.save(**config)))[1].weights.size


def test_damaged_files_and_pickles_are_refused():
    folder = Twin("resnet18").save()
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "damaged" in ebl("import", folder, status=2).stderr
    weights.rename(folder / "pytorch_model.bin")
    assert "pickle" in ebl("import", folder, status=2).stderr
    save(folder, {"model_type": "swin"}, {})
    assert "lacks transformers' architecture 'swin'" in ebl("import", folder, status=2).stderr
    write("{", "saved/config.json")
    assert "not valid JSON" in ebl("import", folder, status=2).stderr
    assert not Path("runs").exists()


def test_a_layer_of_the_users_never_stands_in_for_one_of_the_net(monkeypatch):
    class Own(Layer):
        name = "gelu"

        def build(self, scope, x):
            return x

    monkeypatch.setitem(LAYERS, "gelu", Own)
    with pytest.raises(InputError, match="needs the built-in layer `gelu`"):
        convert(str(Twin(DINO).save()))


def test_the_card_overrules_the_licence_in_the_config():
    folder = Twin(DINO).save()
    assert convert("saved")[0].pretrained[0].backbone.license == "mit"
    (folder / "README.md").write_bytes(b"---\r\ntags:\r\n- timm\r\nlicense: apache-2.0\r\n---\r\nlicense: none\r\n")
    assert convert("saved")[0].pretrained[0].backbone.license == "apache-2.0"


@pytest.mark.parametrize("size", [(50, 91), (91, 50), (17, 20), (8, 90_000)])
def test_a_crop_share_scales_the_shorter_side_and_keeps_the_middle(size):
    (rows, columns), side = size, int(SIZE / 0.875)
    image = Image.fromarray(pictures(rows, columns))
    wide, tall = (side * columns // rows, side) if rows < columns else (side, side * rows // columns)
    top, left = round((tall - SIZE) / 2), round((wide - SIZE) / 2)
    expected = np.asarray(image.resize((wide, tall), Image.Resampling.BICUBIC))[top : top + SIZE, left : left + SIZE]
    found = fitted(image, (SIZE, SIZE), "crop", Resampling("bicubic", 0.875))
    np.testing.assert_allclose(found, expected, atol=0.01 if columns > 1000 else 0)


def test_an_imported_model_stands_alone():
    twin = Twin("resnet18")
    folder = twin.save(label_names=["n1", "n2", "n3", "n4", "n5"], label_descriptions={"n1": "crane", "n2": "crane"})
    (record,) = ebl("import", folder, "--out", "model").records
    assert (record["architecture"], record["license"]) == ("resnet18", "mit")
    shutil.rmtree(folder)

    pixels = (pictures(SIZE, SIZE, 3) * 255).astype(np.uint8)
    picture = pixels.transpose(2, 0, 1) / 255
    logits, model = twin(picture)["logits"], eblcli.load("model", threads=1)
    assert model.classes == ["crane (0)", "crane (1)", "n3", "n4", "n5"]
    np.testing.assert_allclose(model.predict(pixels[None]).class_energies[0], -logits, atol=1e-4)
    path = Path("data/test", model.classes[logits.argmax()], "one.png")
    path.parent.mkdir(parents=True)
    Image.fromarray(pixels).save(path)
    assert ebl("predict", "model", path).records[0]["label"] == path.parent.name
    level = ebl("predict", "model", path, "--node", "layers.0.stride16").records[0]["output"]
    np.testing.assert_allclose(level, twin(picture)["stride16"].ravel(), atol=1e-4)
    assert ebl("eval", "model", "--data", "data").records[0]["error"] == 0

    ebl("export", "model", "--out", "model.onnx")
    (energies,) = onnxruntime.InferenceSession("model.onnx").run(["energies"], {"input": np.float32(picture[None])})
    np.testing.assert_allclose(energies[0], -logits, atol=1e-4)
    (checked,) = ebl("check", "model").records[-1]["pretrained"]
    assert checked["license"] == "mit" and checked["levels"]["layers.0.stride8"] == [8, 4, 4]
    ebl("show", "model", "--out", "page.html")
    assert "licence: mit" in Path("page.html").read_text(encoding="utf-8")


def test_a_net_without_a_classifier_answers_with_its_embedding():
    twin = Twin(DINO)
    ebl("import", twin.save(), "--out", "model", "--size", "24x40")
    grey = (pictures(24, 40) * 65535).astype(np.uint16)
    Image.fromarray(grey).save("deep.png")
    expected = twin(np.stack([grey / 65535] * 3))["embedding"]
    np.testing.assert_allclose(ebl("predict", "model", "deep.png").records[0]["output"], expected, atol=1e-4)


def test_classes_are_numbered_until_a_file_names_them():
    Twin("resnet18").save()
    assert convert("saved")[1].fields.classes == list("01234")
    assert convert("saved", write("a\nb\nc\nd\ne e\n", "names.txt"))[1].fields.classes == ["a", "b", "c", "d", "e e"]
    with pytest.raises(InputError, match="has 2 names"):
        convert("saved", write("a\nb\n", "names.txt"))


def weights_in(run):
    return file.load(Path(run, "last.safetensors")).model.parameters


def test_a_run_goes_on_without_its_source():
    twin = Twin("resnet18")
    twin.weights["layer4.0.bn1.running_var"][:] = [0.01, 5] * 4  # as uneven as real ones, which noise makes negative
    folder, net = twin.save(), write(NET)
    assert ebl("check", net).records[-1]["gradients_agree"]
    ebl("train", net, "--out", "whole")
    ebl("train", net, "train.epochs=1", "--out", "half")
    shutil.rmtree(folder)

    ebl("train", "half", "train.epochs=2", "--resume")
    whole, resumed = weights_in("whole"), weights_in("half")
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)
    assert np.array_equal(whole["layers.0.stride2.0.weight"].ravel(), twin.weights["conv1.weight"].ravel())
    top = "layers.0.stride32.0.residual_0.branch.1"
    assert np.array_equal(whole[f"{top}.running_var"], twin.weights["layer4.0.bn1.running_var"])
    assert not np.array_equal(whole[f"{top}.bias"], twin.weights["layer4.0.bn1.bias"])

    ebl("train", "whole", "train.learning_rate=0", "--from", "whole", "--out", "again")
    assert np.array_equal(weights_in("again")[f"{top}.bias"], whole[f"{top}.bias"])


@pytest.mark.parametrize(("unfreeze", "levels"), [("null", set()), ("block2", {"block2", "norm"})])
def test_the_gradient_check_leaves_out_frozen_levels(unfreeze, levels):
    Twin(DINO).save()
    recipe = recipe_from(NET, f"train.unfreeze={unfreeze}")
    model = recipe.model(described((3, SIZE, SIZE)))
    errors = gradient_errors(model, recipe.loss, 1, frozen_weights(model, recipe.train))
    assert {name.split(".")[2] for name in errors} == levels | {"weight", "bias"}
    assert 0 < max(errors.values()) < TOLERANCE


def test_the_weights_of_another_source_are_not_taken():
    Twin("resnet18").save()
    (other := Twin("resnet18", seed=1)).save("other")
    first, second = model_of((3, SIZE, SIZE)), model_of((3, SIZE, SIZE), "maps", "layers.0.model=other")
    assert second.take_weights(first) == ["energy.prototypes"]
    assert np.array_equal(second.parameters["layers.0.stride2.1.bias"], other.weights["bn1.bias"])


def test_a_model_file_never_opens_a_source():
    Twin("resnet18").save()
    file.save(file.Stored(model_of((3, SIZE, SIZE))), path := Path("model.safetensors"))
    with safetensors.safe_open(path, "numpy") as stored:
        description = json.loads(stored.metadata()["ebl"])
    del description["backbones"]
    safetensors.numpy.save_file(
        safetensors.numpy.load_file(path), "other.safetensors", {"ebl": json.dumps(description)}
    )
    with pytest.raises(InputError, match="are not stored"):
        file.load(Path("other.safetensors"))
