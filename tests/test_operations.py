"""The tables of operations, convolutions of each connectivity, and a layer that is defined outside the package."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, TINY, described_as, ebl, recipe_from, write
from test_export import assert_agrees
from test_export import run as run_onnx
from test_layers import assert_close, assert_gradients_match_differences, model_of

import eblcli
from eblcli.data.fields import ClassField
from eblcli.engine import ops
from eblcli.engine.autodiff import MissingDerivativeError, derivatives
from eblcli.engine.connectivity import Dense, Grouped, SparseTable
from eblcli.engine.executor import Executor
from eblcli.engine.graph import OPERATIONS, detach, parameter
from eblcli.engine.lowering import LOWERINGS, View
from eblcli.engine.memory import Layout
from eblcli.exchange.onnx_model import to_onnx
from eblcli.inference.answers import Predictor
from eblcli.model import file
from eblcli.modules.base import LAYERS

FLOATS = np.dtype(np.float32)


def test_every_operation_is_lowered_or_expanded():
    handled_elsewhere = {"placeholder", "loop_state", "backward", "derivative", "outer"}
    assert LOWERINGS.keys() == {kind for kind, row in OPERATIONS.items() if not row.expansion} - handled_elsewhere
    assert all(OPERATIONS[kind].is_view == isinstance(row, View) for kind, row in LOWERINGS.items())


def test_the_derivative_of_a_standardized_input():
    values, dy = np.random.default_rng(0).normal(1, 2, (2, 1, 2, 3, 4))
    x = ops.samples("x", values.shape[1:], FLOATS)
    slope = derivatives(ops.dot(ops.standardized_input(x, 1e-12), ops.fixed(dy[0])), ops.fixed(1), [x])[x]
    found = Executor(Layout({}), {"slope": slope}, 1).run({"x": values.astype(FLOATS)}, np.arange(1))["slope"]
    expected = twins.jacobian(lambda: np.sum((values - values.mean()) / values.std() * dy), values, 1e-6)
    np.testing.assert_allclose(found.ravel(), expected.ravel(), atol=1e-5)


def test_a_missing_derivative_is_an_error_unless_it_is_detached(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "standardize", replace(OPERATIONS["standardize"], derivative=None))
    gain = parameter("gain", (1,))
    y = ops.standardized_input(ops.scale_and_shift(ops.samples("x", (1, 2, 2), FLOATS), gain, None), 1e-6)
    with pytest.raises(MissingDerivativeError, match="'standardize' has no derivative"):
        derivatives(ops.total(y), ops.fixed(1), [gain])
    assert derivatives(ops.total(detach(y)), ops.fixed(1), [gain]) == {}


def test_weights_are_not_taken_for_samples():
    with pytest.raises(eblcli.InputError, match="Apply weights with"):
        ops.exp(parameter("gain", (1,)))


def test_a_net_that_would_silently_not_learn_a_layer_is_refused():
    net = write(TINY.replace("- relu", "- distort: {shift: 1}"))
    assert "'warp' in layers.1 has no derivative" in ebl("train", net, status=2).stderr


@given(st.integers(1, 4), st.integers(1, 5), st.integers(1, 11), st.booleans())
def test_grouped_convolutions_compute_what_their_tables_do(groups, fan_in, fan_out, is_input_major):
    grouped, random = Grouped(groups * fan_in, groups * fan_out, groups, is_input_major), np.random.default_rng(0)
    pairs = [(s, t) for t in range(grouped.outputs) for s in range(grouped.inputs) if s // fan_in == t // fan_out]
    pairs = np.array(sorted(pairs) if is_input_major else pairs)
    np.testing.assert_array_equal(grouped.pairs(), pairs)

    weights, x = parameter("w", (len(pairs), 3, 2)), ops.samples("x", (grouped.inputs, 5, 6), FLOATS)
    layout, w, inputs = Layout({"w": weights.shape}), random.normal(size=weights.shape), random.normal(size=x.shape)
    arrays, results = {"weights": layout.pack({"w": w}), "x": inputs[None].astype(np.float32)}, []
    for connectivity in (grouped, SparseTable(pairs)):
        y = ops.convolve(x, weights, None, connectivity)
        found = derivatives(ops.total(ops.half_square(y)), ops.batch_share(), [x, weights])
        executor = Executor(layout, {"y": y, "dx": found[x]}, 2, {"w": found[weights]}, 16)
        results.append([*executor.run(arrays, np.arange(1)).values(), executor.total])
    for of_groups, of_table in zip(*results, strict=True):
        assert_close(of_groups, of_table)
    layer = LAYERS["convolution"](kernel=(3, 2), bias=False)
    assert_close(results[0][0], twins.convolution(layer, inputs, {"weight": w, "table": pairs}))


def test_only_a_sparse_table_is_listed_or_stored(monkeypatch):
    monkeypatch.setattr(Grouped, "pairs", None)
    kinds = [{"maps": 6}, {"table": "one_to_one"}, {"table": "lenet5"}, {"ftbl": [16, 2]}]
    model = model_of([{"convolution": {"kernel": 2, **kind}} for kind in kinds], (3, 8, 8))
    assert [type(kind) for kind in model.store.connectivity.values()] == [Dense, Grouped, SparseTable, Dense]
    assert list(model.store.fixed) == ["layers.2.table"]
    assert_gradients_match_differences(model)


class SqueezeAndExcite(eblcli.Layer):
    """Scales each map by a gate that follows from the means of all maps."""

    name = "squeeze_and_excite"

    def build(self, scope, x):
        maps, ops = x.shape[0], eblcli.ops
        weight = scope.parameter("weight", (maps, maps), lambda random: random.normal(size=(maps, maps)))
        gate = ops.sigmoid(ops.dense(ops.mean_over(x, 1, 2), weight, scope.parameter("bias", (maps,), 1)))
        return ops.multiply(x, ops.repeat(gate, x.shape))


class EveryPublicOperation(eblcli.Layer):
    name = "every_public_operation"

    def build(self, scope, x):
        ops = eblcli.ops
        positive = ops.affine(
            ops.softplus(ops.scale_and_shift(x, scope.parameter("weight", x.shape[:1], 1), None)), 1, 1
        )
        a = ops.divide(ops.subtract(ops.log(positive), ops.absolute(x)), ops.sqrt(positive))
        b = ops.add(ops.exp(ops.tanh(x)), ops.repeat(ops.sum_over(ops.relu(x), 0), x.shape))
        return ops.sum_pool(ops.max_pool(ops.maximum(ops.affine(a, -4), b), (2, 2), (1, 1)), (2, 3), (2, 1))


class Centered(eblcli.Layer):
    """Subtracts the mean over the maps at each position, so it can scan."""

    name = "centered"

    def build(self, scope, x):
        return eblcli.ops.subtract(x, eblcli.ops.repeat(eblcli.ops.mean_over(x, 0), x.shape))


@pytest.fixture
def outside_layers():
    kinds = [eblcli.register_layer(kind) for kind in (SqueezeAndExcite, EveryPublicOperation, Centered)]
    yield
    for kind in kinds:
        del LAYERS[kind.name]


def test_a_layer_from_outside_trains_saves_loads_and_exports(outside_layers):
    trained = eblcli.train(write(TINY.replace("- relu", "- squeeze_and_excite")), out="run", threads=1)
    model, pictures = file.load(Path("run")).model, np.random.default_rng(0).random((5, 1, 12, 12), np.float32)
    assert not np.allclose(model.parameters["layers.1.bias"], 1)
    energies = trained.predict(pictures).class_energies
    np.testing.assert_array_equal(eblcli.load("run").predict(pictures).class_energies, energies)
    np.testing.assert_allclose(run_onnx(to_onnx(model), input=pictures)["energies"], energies, atol=1e-4)


def test_a_users_layer_replaces_a_newer_built_in_one_of_its_name(monkeypatch):
    class Mine(Centered):
        name = "gelu"

    monkeypatch.setitem(LAYERS, "gelu", LAYERS["gelu"])  # puts it back afterwards
    eblcli.register_layer(Mine)
    assert isinstance(model_of(["gelu"], (2, 3, 3)).net.layers[0], Mine)
    Mine.name = "relu"
    with pytest.raises(eblcli.InputError, match="has a layer 'relu' already"):
        eblcli.register_layer(Mine)


INSTALLED_GELU = """
import eblcli

class Gelu(eblcli.Layer):
    name = "gelu"

    def build(self, scope, x):
        return eblcli.ops.scale_and_shift(x, scope.parameter("weight", x.shape[:1], 1), None)
"""


def test_an_installed_layer_replaces_a_newer_built_in_one_of_its_name():
    site = write(INSTALLED_GELU, "site/mine.py").parent.resolve()
    write("Metadata-Version: 2.1\nName: mine\nVersion: 1\n", "site/mine-1.dist-info/METADATA")
    write("[eblcli.layers]\ngelu = mine:Gelu\n", "site/mine-1.dist-info/entry_points.txt")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(ROOT)])}
    records = ebl("check", write(TINY.replace("- relu", "- gelu")), env=env).records
    assert [record["parameters"] for record in records if record.get("layer") == "gelu"] == [4]


@pytest.mark.parametrize("name", ["squeeze_and_excite", "every_public_operation"])
def test_a_layer_without_a_twin_agrees_with_differences_and_onnx_runtime(name, outside_layers):
    model = model_of([name], (4, 6, 7))
    assert_gradients_match_differences(model)
    assert_agrees(model, "layers")


@pytest.mark.parametrize("energy", ["rbf", "euclidean", "two_class"])
def test_a_detector_with_a_layer_from_outside_exports_for_any_size(energy, outside_layers):
    layers = "[convolution: {kernel: 3, maps: 3}, centered, gelu, layer_norm, shrink, l2_pool, full]"
    label = ClassField(classes=["no", "yes"], background="no")
    model = recipe_from(f"layers: {layers}\nenergy: {energy}").model(described_as((1, 8, 8), label))
    images = np.random.default_rng(0).random((2, 1, 15, 20), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(images[1], (1, 8, 8))[0, ::2, ::2]
    expected = Predictor(model, 1).all_of("scores", windows.reshape(-1, 1, 8, 8).copy())
    found = run_onnx(to_onnx(model), input=images)["energies"][1]
    np.testing.assert_allclose(found, expected.T.reshape(2, *windows.shape[:2]), atol=1e-4)
