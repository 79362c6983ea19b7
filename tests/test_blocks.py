"""A net with blocks is the same net written out by hand, and mistakes in blocks are refused with their line."""

import re
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from support import ebl, recipe_from, write
from test_export import assert_agrees

from eblcli.config import document
from eblcli.config.schema import schema_of
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor
from eblcli.learning.diagnostics.profile import profile
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model import file
from eblcli.model.summary import summarize, weight_count
from eblcli.modules.base import LAYERS, Layer

NET = """\
input: {shape: [2, 8, 8]}
blocks:
  unit:
    arguments: {maps: required, stride: 1, activation: tanh}
    layers: [convolution: {maps: $maps, kernel: 3, padding: 1, stride: $stride}, $activation]
  residual:
    arguments: {maps: 4, stride: 1, shortcut: []}
    nodes:
      sum: {from: [main, skip], combine: add}
      main: {from: input, layers: [unit: {maps: $maps, stride: $stride}]}
      skip: {from: input, layers: $shortcut}
  head:
    layers: [full: 5, relu, full]
layers:
  - residual: {stride: 2, shortcut: [unit: {maps: 4, stride: 2, activation: relu}]}
  - residual: {repeat: 2}
  - head
energy: multi_class
"""
BY_HAND = """\
input: {shape: [2, 8, 8]}
nodes:
  a: {from: input, layers: [convolution: {maps: 4, kernel: 3, padding: 1, stride: 2}, tanh]}
  b: {from: input, layers: [convolution: {maps: 4, kernel: 3, padding: 1, stride: 2}, relu]}
  ab: {from: [a, b], combine: add}
  c: {from: ab, layers: [convolution: {maps: 4, kernel: 3, padding: 1}, tanh]}
  abc: {from: [c, ab], combine: add}
  d: {from: abc, layers: [convolution: {maps: 4, kernel: 3, padding: 1}, tanh]}
  out: {from: [d, abc], combine: add, layers: [full: 5, relu, full]}
factors: [multi_class: [out, label]]
"""
NAMES_BY_HAND = {
    "layers.0.residual_0.main.0.unit_0.0": "a.0",
    "layers.0.residual_0.skip.0.unit_0.0": "b.0",
    "layers.1.residual_0.main.0.unit_0.0": "c.0",
    "layers.1.residual_1.main.0.unit_0.0": "d.0",
    "layers.2.head_0.0": "out.0",
    "layers.2.head_0.2": "out.2",
}


def model_of(text, *assignments):
    recipe = recipe_from(text, *assignments)
    return recipe.model(recipe.describe_data(1))


def test_blocks_compute_what_the_net_written_out_does():
    model, by_hand, random = model_of(NET), model_of(BY_HAND), np.random.default_rng(0)
    assert len(model.parameters) == len(by_hand.parameters)
    for name, values in model.parameters.items():
        layer, _, kind = name.rpartition(".")
        values[...] = by_hand.parameters[f"{NAMES_BY_HAND[layer]}.{kind}"][...] = random.normal(0, 0.3, values.shape)
    inputs = random.random((3, 2, 8, 8), np.float32)
    for ours, theirs in [("layers", "out"), ("layers.0", "ab")]:
        expected = Predictor(by_hand, 1, theirs).all(inputs)["output"]
        assert expected.std() > 0.1
        np.testing.assert_allclose(Predictor(model, 1, ours).all(inputs)["output"], expected, atol=1e-5)


def test_blocks_are_checked_and_exported():
    *rows, total = ebl("check", write(NET), "--json").records
    assert total["gradients_agree"]
    assert [row["parameters"] for row in rows[1:4]] == [2 * 76, 2 * 148, 325 + 60]
    assert_agrees(model_of(NET))


def test_a_run_freezes_a_block_and_resumes_without_the_file():
    text = NET.replace("input: {shape: [2, 8, 8]}", "data: {generate: {shapes: {size: 12, train: 64, test: 8}}}")
    write(text + "train: {frozen: layers.1, best: last}")
    ebl("train", "net.yaml", "train.epochs=2", "--out", "whole")
    ebl("train", "net.yaml", "train.epochs=1", "--out", "halves")
    Path("net.yaml").unlink()
    ebl("train", "--resume", "halves", "train.epochs=2")
    whole, halves = (file.load(Path(run, file.LAST)).model for run in ("whole", "halves"))
    np.testing.assert_array_equal(whole.weights, halves.weights)
    assert whole.graph["layers"].size == len(whole.fields.classes)
    for name, initial in model_of(text).parameters.items():
        assert np.array_equal(whole.parameters[name], initial) == name.startswith("layers.1.")


def test_a_random_table_within_a_block_is_inherited_with_its_weights():
    write("""\
data: {generate: {shapes: {size: 12, train: 32, test: 8}}}
blocks:
  sparse: {layers: [convolution: {maps: 8, kernel: 3}, convolution: {kernel: 3, rtbl: [8, 8, 3]}]}
layers: [sparse, full]
energy: multi_class
train: {epochs: 1}
""")
    ebl("train", "net.yaml", "--out", "first")
    ebl("train", "net.yaml", "seed=5", "--out", "alone")
    ebl("train", "net.yaml", "seed=5", "--from", "first", "--out", "second")
    first, alone, second = (
        file.load(Path(run)).model.store.fixed["layers.0.sparse_0.1.table"] for run in ("first", "alone", "second")
    )
    assert np.array_equal(first, second)
    assert not np.array_equal(first, alone)


def test_a_use_of_a_block_is_one_row_of_the_summary_and_the_profile():
    recipe = recipe_from(NET)
    model = recipe.model(recipe.describe_data(1))
    rows = {row.name: row.layer for row in summarize(model)}
    assert [rows[f"layers.{index}"] for index in range(3)] == ["residual", "residual × 2", "head"]
    costs, _ = profile(model, recipe)
    assert {name for name in costs if name.startswith("layers.")} == {"layers.0", "layers.1", "layers.2"}


def test_a_model_opens_only_while_its_layers_names_mean_the_same(monkeypatch):
    class Own(Layer):
        name = "gelu"

        def build(self, scope, x):
            return x

    file.save(file.Stored(model_of(NET.replace("tanh", "gelu"))), Path("built-in.safetensors"))
    with monkeypatch.context() as patch:
        patch.setitem(LAYERS, "gelu", Own)
        file.save(file.Stored(model_of(NET.replace("tanh", "gelu"))), Path("own.safetensors"))
        file.load(Path("own.safetensors"))
        with pytest.raises(InputError, match="trained with the built-in layer `gelu`"):
            file.load(Path("built-in.safetensors"))
    file.load(Path("built-in.safetensors"))
    with pytest.raises(InputError, match="trained with your own layer `gelu`"):
        file.load(Path("own.safetensors"))


def test_the_manuals_resnet_18_has_the_known_number_of_weights():
    manual = (Path(__file__).parents[1] / "docs/nets.md").read_text(encoding="utf-8")
    model = model_of(re.search(r"## Blocks.*?```yaml\n(.*?)```", manual, re.DOTALL)[1], "layers.11.outputs=1000")
    shapes = model.layout.shapes
    assert sum(np.prod(shape) for shape in shapes.values() if len(shape) == 3) == 11_166_912
    assert weight_count(model) == 11_689_512  # as torchvision's resnet18
    assert model.graph["layers.9"].shape == (512, 7, 7)
    assert "layers.3.residual_1.main.0.conv_norm_0.0.weight" in shapes


def test_overrides_reach_uses_defaults_and_definitions():
    def shapes(*assignments):
        return model_of(NET, *assignments).layout.shapes

    assert shapes().keys() < shapes("layers.1.repeat=3").keys()
    assert shapes("layers.1.residual.repeat=1").keys() < shapes().keys()
    assert shapes("blocks.head.layers.0.outputs=7")["layers.2.head_0.2.weight"] == (10, 7)
    assert shapes("blocks.head.layers.2.outputs=3")["layers.2.head_0.2.weight"] == (3, 5)
    assert shapes("blocks.residual.nodes.main.layers.0.activation=relu") == shapes()
    wider = shapes("blocks.residual.arguments.maps=6", "layers.0.residual.shortcut.0.maps=6")
    assert wider["layers.2.head_0.0.weight"] == (5, 6 * 4 * 4)


def test_blocks_work_in_nodes_that_share_weights():
    nodes = "nodes: {a: {from: input, layers: [unit: {maps: 2}, full: 3]}, b: {from: partner, like: a}}"
    blocks = NET[: NET.index("\nlayers:")]
    model = model_of(f"{blocks}\n{nodes}\nfactors: [euclidean: [a, b]]\nloss: energy")
    assert set(model.layout.shapes) == {"a.0.unit_0.0.weight", "a.0.unit_0.0.bias", "a.1.weight", "a.1.bias"}


def test_the_stored_net_stands_alone_and_the_schema_accepts_both_forms():
    plain = recipe_from(NET).plain()
    assert "blocks" not in plain
    assert recipe_from(document.dump(plain)).plain() == plain
    validator = jsonschema.Draft202012Validator(schema_of(Recipe))
    validator.validate(yaml.safe_load(NET))
    validator.validate(plain)
    assert not validator.is_valid(yaml.safe_load(NET.replace("- head", "- full: {outptus: 3}")))
    assert not validator.is_valid(yaml.safe_load("nodes: {a: {from: input, layers: [head]}}"))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("repeat: 2", "mpas: 2", "line 16: .*no argument 'mpas'. Did you mean 'maps'"),
        ("{repeat: 2}", "2", "line 16: .*given by name"),
        ("repeat: 2", "repeat: 0", "line 16: .*repeat: expected a number"),
        ("repeat: 2", "maps: many", "line 16: .*maps: expected an integer"),
        ("repeat: 2", "maps: 3", "line 16: .*in this block: .*line 9: .*each side must be equal"),
        ("repeat: 2", "repeat: 9999999", "line 16: .*5,000 layers"),
        ("- head", "- residual: {repeat: 999}", "line 14: .*5,000 layers"),
        ("- head", "- unit", "line 17: .*needs the argument 'maps'"),
        ("- head", "- haed", "line 17: .*no layer or block 'haed'. Did you mean 'head'"),
        ("$activation", "tanh", "line 4: .*never uses this argument"),
        ("kernel: 3", "kernel: $maps * 2", "line 5: .*no argument 'maps \\* 2'"),
        ("activation: tanh", "activation: $maps", "line 4: .*a default cannot refer"),
        ("full: 5", "head", "line 13: .*uses itself: head → head"),
        ("activation: tanh", "activation: residual", "line 4: .*residual → unit → residual"),
        ("  head:", "  ReLU:", "line 12: .*a layer has the name 'relu'"),
        ("full: 5", "full", "line 13: .*only the last layer"),
        ("full: 5", "transposed: layers.0", "line 13: .*cannot be part of a block"),
        ("[main, skip]", "[main, skpi]", "line 9: .*Did you mean 'skip'"),
        ("[main, skip]", "[main, input]", "line 9: .*one output"),
        ("skip: {from: input", "skip: {from: sum", "line (9|11): .*cycle"),
    ],
)
def test_mistakes_are_refused_with_their_line(right, wrong, message):
    with pytest.raises(InputError, match=message):
        model_of(NET.replace(right, wrong))


@pytest.mark.parametrize(
    ("levels", "layers", "message"),
    [
        (7, "NEXT: {x: $x}", "nested at most 6 deep"),
        (5, ", ".join(["NEXT: {x: $x}"] * 100), "expand to more than"),
        (5, f"NEXT: {{x: [{', '.join(['$x'] * 100)}]}}", "expand to more than"),
    ],
    ids=["depth", "layers", "arguments"],
)
def test_expansion_is_limited(levels, layers, message):
    lines = [
        f"  b{n}: {{arguments: {{x: relu}}, layers: [{layers.replace('NEXT', f'b{n + 1}')}]}}" for n in range(levels)
    ]
    last = f"  b{levels}: {{arguments: {{x: relu}}, layers: [$x]}}"
    with pytest.raises(InputError, match=message):
        recipe_from("\n".join(["layers: [b0, full]", "blocks:", *lines, last]))
