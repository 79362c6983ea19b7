"""Every registered layer against its twin: values, gradients, second derivatives, and a save and load."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from support import described, shared

from eblcli.data.formats.matrix import read_matrix
from eblcli.engine import ops, rewrites
from eblcli.engine.autodiff import derivatives
from eblcli.engine.connectivity import Dense
from eblcli.engine.executor import Executor
from eblcli.engine.graph import ancestors, parameter
from eblcli.engine.memory import Layout
from eblcli.engine.plans import winograd
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model import file
from eblcli.modules import connections
from eblcli.modules.registry import LAYERS

WINDOWS = [{"size": 2}, {"size": [3, 2], "stride": [2, 1], "padding": [1, 0]}, {"size": [2, 3]}]
NORMS = [{}, {"size": [4, 3], "gaussian": 0, "across_maps": False}]
CASES = {
    "convolution": [
        {"kernel": 3, "maps": 5},
        {"kernel": [2, 3], "stride": [3, 2], "padding": [1, 2], "rtbl": [4, 7, 2]},
        {"kernel": [6, 7], "maps": 3, "bias": False},
        {"kernel": 1, "table": [[3, 1], [0, 0], [1, 1]]},
        {"kernel": [6, 7], "table": "one_to_one"},
        {"kernel": 3, "maps": 6, "groups": 2},
        {"kernel": 3, "stride": 2, "padding": 1, "groups": "depthwise"},
        {"kernel": 3, "padding": 2, "dilation": 2, "maps": 8, "groups": "depthwise"},
        {"kernel": [2, 3], "stride": [2, 3], "padding": 1, "dilation": [3, 2], "maps": 3},
    ],
    "squeeze_excite": [{"hidden": 5}, {"activation": "silu"}, {"hidden": 3, "gate": "hard_sigmoid"}],
    "full": [{"outputs": 19}, {"outputs": 1, "bias": False}],
    **dict.fromkeys(["subsampling", "average_pool", "max_pool", "l2_pool"], WINDOWS),
    **dict.fromkeys(["subtractive_norm", "contrast_norm"], NORMS),
    "divisive_norm": [*NORMS, {"threshold": 0.9}],
    "zero_pad": [{"before": [1, 0], "after": 2}],
    "attention": [{"heads": 2}, {"qkv_bias": False}],
    "group_norm": [{}, {"groups": 2}],
    "transposed_convolution": [
        {"kernel": 3, "stride": 2, "table": "one_to_one"},
        {"kernel": 2, "maps": 2},
        {"kernel": 2, "maps": 6, "groups": 2},
        {"kernel": [4, 3], "stride": 2, "padding": 1, "rtbl": [4, 2, 2]},
    ],
    "transposed": [],  # needs another layer, so test_graphs.py has it
    "pretrained": [],  # needs files, so test_pretrained.py has it
    "imported": [],  # test_onnx_operators.py has it
    **{name: [] for name in ("autoregression", "log_mel", "random_kernels")},  # test_signals.py and others have them
    "tokens": [{}, {"leading": 3}, {"leading": 0}],
    "same_pad": [{"window": 3, "stride": 2}, {"window": [2, 4], "stride": 2, "fill": "edge"}],
    "rbm": [{"hidden": 5}],
    "convolutional_rbm": [{"kernel": 3, "maps": 2}, {"kernel": [3, 2], "maps": 2, "pool": 2}],
    "reshape": [{"shape": [2, 12, 7]}],
    "upsample": [{"size": [2, 1]}],
}
# bbprop drops cross terms at each elementary step, so for these it is not the squared Jacobian of the whole layer.
CHAINED = {"subtractive_norm", "divisive_norm", "contrast_norm", "global_norm", "group_norm", "convolutional_rbm"}
CHAINED |= {"spatial_softmax", "layer_norm", "squeeze_excite", "batch_norm", "attention"}
EVERY_CASE = [{name: options} for name in LAYERS for options in CASES.get(name, [{}])]


def model_of(layers, shape, seed=0):
    model = Recipe.model_validate({"layers": layers, "energy": "rbf", "seed": seed}).model(described(shape))
    random = np.random.default_rng(seed)
    for values in model.parameters.values():
        values += random.normal(0, 0.1, values.shape).astype(np.float32)
    return model


def run(model, inputs, dy=None, order=1, threads=1, training=False, of_input=True):
    """The outputs; or, for `dy`, the derivatives of the input and the parameters."""
    x, rows = model.input(), np.arange(len(inputs))
    y = model.build(x, training)["layers"]
    arrays = {"weights": model.weights, "inputs": inputs}
    if dy is None:
        return Executor(model.layout, {"y": y}, threads, batch=len(inputs)).run(arrays, rows, rows)["y"]
    seed = ops.scaled(ops.samples("dy", y.shape, dy.dtype), ops.affine(ops.batch_share(), len(inputs)))
    found = derivatives(y, seed, [*([x] if of_input else []), *model.store.parameters.values()], order)
    gradients = {tensor.parameter: gradient for tensor, gradient in found.items() if tensor.parameter}
    executor = Executor(model.layout, {"input": found[x]} if of_input else {}, threads, gradients, len(inputs))
    results = executor.run(arrays | {"dy": dy}, rows, rows)
    return results | {name: model.layout.views(executor.total)[name] for name in gradients}


def assert_close(actual, expected, tolerance=2e-5):
    np.testing.assert_allclose(np.ravel(actual), np.ravel(expected), atol=tolerance * (np.abs(expected).max() + 1e-3))


def assert_gradients_match_differences(model):
    """Checks a net that has no twin against finite differences of its own outputs, along random directions."""
    random, step = np.random.default_rng(0), 1e-3
    inputs = random.normal(size=(16, *model.shapes["input"])).astype(np.float32)
    dy = random.normal(size=run(model, inputs).shape).astype(np.float32)
    for name, gradient in run(model, inputs, dy).items():
        values = inputs if name == "input" else model.parameters[name]
        start, direction, heights = values.copy(), random.normal(size=values.shape), []
        for distance in (step, -step, 0):
            values[...] = start + distance * direction
            heights.append((run(model, inputs) * dy).sum(dtype=np.float64))
        slope = (heights[0] - heights[1]) / (2 * step)
        assert (gradient * direction).sum() == pytest.approx(slope, abs=0.05 * float(np.linalg.norm(gradient)))


@pytest.mark.parametrize("layer", EVERY_CASE, ids=str)
def test_layer_agrees_with_its_twin(layer):
    (name,), random = layer, np.random.default_rng(1)
    model = model_of([layer], (4, 6, 7))
    if name not in twins.LAYERS:  # test_export.py checks its values against ONNX Runtime
        assert_gradients_match_differences(model)
        return
    arrays = twins.arrays_of(model)
    distinct = random.normal(size=(2, 4, 6, 7)).astype(np.float32)
    inputs = np.tile(distinct, (16, 1, 1, 1))
    y = run(model, inputs)
    assert_close(y[:2], [twins.output(model.net, arrays, x) for x in distinct])

    dy = random.uniform(0.1, 1, (2, y[0].size)).astype(np.float32)
    found = {order: run(model, inputs, np.tile(dy, (16, 1)), order) for order in (1, 2)}
    slopes = {key: [] for key in found[1]}
    for x in distinct.astype(np.float64):
        for key, rows in slopes.items():
            rows.append(twins.jacobian(lambda x=x: twins.output(model.net, arrays, x), arrays.get(key, x)))
    tolerance = 1e-3 if name == "stdsig" else 1e-4  # EBLearn's slope is that of the tanh which it approximates
    for order in (1,) if name in CHAINED else (1, 2):
        for key, rows in slopes.items():
            each = np.einsum("sij,sj->si", np.array(rows) ** order, dy)
            actual, expected = (
                (found[order][key][:2], each) if key == "input" else (found[order][key], 16 * each.sum(0))
            )
            assert_close(actual, expected, tolerance)
    assert all((values >= 0).all() and values.max() > 0 for values in found[2].values())

    file.save(file.Stored(model), Path("model.safetensors"))
    np.testing.assert_array_equal(run(file.load(Path("model.safetensors")).model, inputs), y)


def test_chained_second_derivative_squares_each_step():
    """v = x − G ⋆ x has two paths, so h_x = h + G² ⋆ h."""
    model = model_of([{"subtractive_norm": {"size": 3}}], (1, 5, 5))
    h = np.random.default_rng(0).random((16, 1, 5, 5), np.float32)
    expected = h[0] + (twins.windows(h[0], (3, 3), (1, 1), (1, 1)) * twins.gaussian((3, 3), 2) ** 2).sum((3, 4))
    assert_close(run(model, h, h, order=2)["input"][0], expected)


@st.composite
def convolutions(draw):
    def pair(low, high):
        return [draw(st.integers(low, high)) for _ in range(2)]

    inputs, outputs, kernel, padding = draw(st.integers(1, 9)), draw(st.integers(1, 11)), pair(1, 9), pair(0, 3)
    shuffled = np.random.default_rng(inputs).permutation(Dense(max(inputs - 1, 1), outputs).pairs()).tolist()
    table = draw(
        st.sampled_from([{"maps": outputs}, {"rtbl": [inputs, outputs, (inputs + 1) // 2]}, {"table": shuffled}])
    )
    size = [draw(st.integers(max(1, k - 2 * p), 27)) for k, p in zip(kernel, padding, strict=True)]
    return {"kernel": kernel, "stride": pair(1, 4), "padding": padding, **table}, (inputs, *size)


@contextmanager
def convolving_by(choice):
    """Directly for 0, and otherwise by one of Winograd's ways, whether or not it pays.

    Choices from 100 are along both axes, and negative ones are for few channels.
    """

    def chosen(geometry, *_):
        ways = winograd.candidates(geometry)
        ways = [way for way in ways if (way.in_cache, bool(way.columns)) == (choice < 0, choice >= 100)] or ways
        return ways[choice % len(ways)] if choice and ways else None

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "fastest", chosen)
        yield


CHOICES = st.just(0) | st.integers(1, 30) | st.integers(-12, -1) | st.integers(100, 300)


@given(convolutions(), st.integers(1, 5), CHOICES)
def test_any_convolution(case, threads, choice):
    with convolving_by(choice):
        check_convolution(*case, threads)


@given(
    st.tuples(*[st.integers(2, 7)] * 2),
    st.tuples(*[st.integers(1, 4)] * 2),
    st.integers(1, 7),
    st.booleans(),
    st.data(),
)
def test_any_max_pooling_inside_a_convolution(kernel, window, maps, rectifies, data):
    shape = (data.draw(st.integers(1, 3)), *(side + data.draw(st.integers(4, 14)) for side in kernel))
    layers = [{"convolution": {"kernel": kernel, "maps": maps}}, {"max_pool": {"size": window}}, *["relu"] * rectifies]
    model, random = model_of(layers, shape), np.random.default_rng(0)
    x, results = random.normal(size=(16, *shape)).astype(np.float32), []
    dy = random.normal(size=run(model, x).shape).astype(np.float32)

    def in_panels(geometry, *_):
        ways = [way for way in winograd.candidates(geometry) if way.in_cache]
        return max(ways, key=lambda way: (way.m % window[0] == 0, way.m))

    others = [each for each in rewrites.REWRITES if each.function is not rewrites.panels.pooling_in_panels]
    for active in (rewrites.REWRITES, others):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(winograd, "fastest", in_panels)
            patch.setattr(rewrites, "REWRITES", active)
            results.append([run(model, x, threads=3), *run(model, x, dy, of_input=False).values()])
    assert_close(results[0][0], [twins.output(model.net, twins.arrays_of(model), sample) for sample in x], 1e-4)
    for fused, apart in zip(*results, strict=True):
        assert_close(fused, apart)


@given(convolutions(), st.tuples(st.integers(1, 6), st.integers(1, 6)), CHOICES)
def test_any_dilated_convolution(case, dilation, choice):
    options, (inputs, *size) = case
    options["kernel"] = [1 + side % 4 for side in options["kernel"]]
    size = [side + gap * kernel for side, gap, kernel in zip(size, dilation, options["kernel"], strict=True)]
    with convolving_by(choice):
        check_convolution(options | {"dilation": dilation}, (inputs, *size), 2)


@pytest.mark.parametrize(("dilation", "windows"), [(2, 30 * 30), (12, 28 * 28)])
def test_dilation_multiplies_only_the_kernels_weights(dilation, windows):
    x, weights = ops.samples("x", (1, 28, 28), np.dtype("f4")), parameter("w", (1, 3, 3))
    y = ops.convolve_dilated(x, weights, None, Dense(1, 1), (1, 1), (dilation, dilation), (dilation, dilation))
    products = [step.attrs.geometry.multiply_adds for step in ancestors([y]) if step.kind == "convolve"]
    assert products == [9 * windows]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maps": 6, "groups": 3}, "4 input maps and 6 output maps do not make 3 equal groups"),
        ({"maps": 6, "groups": "depthwise"}, "do not make 4 equal groups"),
        ({"maps": 4, "groups": 0}, "a whole number above 0, or depthwise"),
        ({"maps": 4, "groups": "all"}, "a whole number above 0, or depthwise"),
        ({"table": "one_to_one", "groups": 2}, "Use groups with maps"),
        ({"maps": 4, "dilation": 3}, "a window of 7×7 does not fit"),
    ],
)
def test_groups_and_dilation_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        model_of([{"convolution": {"kernel": 3, **options}}], (4, 6, 7))


@given(convolutions(), st.integers(1, 3), st.integers(1, 5), st.integers(-12, -1))
def test_any_few_channel_convolution(case, inputs, threads, choice):
    options, (_, *size) = case
    options = {key: options[key] for key in ("kernel", "stride", "padding")} | {"maps": 1 + size[0] % 9}
    with convolving_by(choice):
        check_convolution(options, (inputs, *size), threads)


@pytest.mark.parametrize("choice", [3, 6, 9, -1, -4, 100, 125])
def test_winograd_keeps_the_bias_and_second_derivatives(choice):
    model = model_of([{"convolution": {"kernel": [5, 2], "maps": 3, "padding": 1}}], (2, 11, 4))
    x, dy = (np.random.default_rng(0).random((16, size), np.float32) for size in (2 * 11 * 4, 3 * 9 * 5))
    results = []
    for way in (0, choice):
        with convolving_by(way):
            results.append([run(model, x), *run(model, x, dy).values(), *run(model, x, dy, order=2).values()])
    assert not np.array_equal(results[0][0], results[1][0])
    for direct, fast in zip(*results, strict=True):
        assert_close(fast, direct)


def check_convolution(options, shape, threads):
    """It is linear in the input and in the weights, so one product with a random direction checks each gradient."""
    model, random = model_of([{"convolution": options | {"bias": False}}], shape), np.random.default_rng(0)
    arrays, inputs = twins.arrays_of(model), random.normal(size=(16, *shape)).astype(np.float32)
    y = run(model, inputs, threads=threads)
    assert_close(y, [twins.output(model.net, arrays, x) for x in inputs])

    dy = random.normal(size=y.shape).astype(np.float32)
    found, scale = run(model, inputs, dy, threads=threads), 1e-4 * dy.size**0.5
    other_input = random.normal(size=shape)
    expected = twins.output(model.net, arrays, other_input) @ dy[3].ravel()
    assert (found["input"][3] * other_input).sum() == pytest.approx(expected, abs=scale)
    arrays["layers.0.weight"] = other_weights = random.normal(size=arrays["layers.0.weight"].shape)
    expected = sum(twins.output(model.net, arrays, x) @ d.ravel() for x, d in zip(inputs, dy, strict=True))
    assert (found["layers.0.weight"] * other_weights).sum() == pytest.approx(expected, abs=10 * scale)


@given(st.integers(1, 600), st.integers(1, 70), st.integers(1, 4), st.sampled_from([32, 32, 1, 2, 5]))
def test_any_full_layer(inputs, outputs, threads, batch):
    model, random = model_of([{"full": outputs}], (inputs, 1, 1)), np.random.default_rng(0)
    x, dy = (random.normal(size=(batch, size)).astype(np.float32) for size in (inputs, outputs))
    weights, bias = (model.parameters[f"layers.0.{name}"].astype(np.float64) for name in ("weight", "bias"))
    found = run(model, x, dy, threads=threads)
    assert_close(run(model, x, threads=threads), x @ weights.T + bias)
    assert_close(found["input"], dy @ weights)
    assert_close(found["layers.0.weight"], dy.T.astype(np.float64) @ x)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 100), st.integers(1, 4))
def test_any_sparse_product(inputs, outputs, count, threads):
    random, weights = np.random.default_rng(0), parameter("w", (inputs, outputs))
    layout, x = Layout({"w": weights.shape}), ops.samples("x", (inputs, 1, 1), np.dtype("f4"))
    w, values = random.normal(size=weights.shape), random.normal(size=(count, inputs)).astype("f4").clip(0)
    y = ops.sparse_dense(x, weights, None)
    back = ops.sparse_dense(y, ops.transposed_matrix(weights), None)
    gradient = derivatives(ops.total(ops.half_square(y)), ops.batch_share(), [weights])[weights]
    executor = Executor(layout, {"back": back}, threads, {"w": gradient}, count)
    assert_close(
        executor.run({"weights": layout.pack({"w": w}), "x": values}, np.arange(count))["back"], values @ w @ w.T
    )
    assert_close(layout.views(executor.total)["w"], values.T @ (values @ w) / count)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "stdsig", "relu", "abs"])
def test_activations_are_accurate_everywhere_and_keep_nan(name):
    magnitudes = np.r_[0, np.geomspace(1e-20, 1e30, 500), np.linspace(0, 20, 500)]
    x = np.r_[magnitudes, -magnitudes, np.nan].astype(np.float32)
    with np.errstate(all="ignore"):
        expected = twins.LAYERS[name](None, x.astype(np.float64), None)
    y = run(model_of([name], (len(x), 1, 1)), x[None]).ravel()
    np.testing.assert_allclose(y, expected, rtol=2e-6, atol=1e-7 if name in ("sigmoid", "stdsig") else 0)


@pytest.mark.parametrize("name", ["relu6", "hard_sigmoid", "hard_swish", "silu", "gelu"])
def test_composed_activations_and_their_slopes_are_accurate_everywhere(name):
    magnitudes = np.r_[np.geomspace(1e-4, 1e30, 500), np.linspace(0.001, 20, 2000)]
    x = np.r_[magnitudes, -magnitudes, np.nan].astype(np.float32)
    model, exact = model_of([name], (len(x), 1, 1)), x.astype(np.float64)
    step = 1e-7 * np.maximum(1, np.abs(exact))
    with np.errstate(all="ignore"):
        below, expected, above = (twins.LAYERS[name](None, exact + shift, None) for shift in (-step, 0, step))
    np.testing.assert_allclose(run(model, x[None]).ravel(), expected, rtol=3e-7, atol=5e-7)
    slopes = (above - below) / (2 * step)
    for order in (1, 2):
        found = run(model, x[None], np.ones_like(x[None]), order)["input"].ravel()
        np.testing.assert_allclose(found[:-1], slopes[:-1] ** order, atol=1e-5)


def test_dropout_keeps_the_mean_and_passes_gradients_through_the_same_mask():
    model, ones = model_of([{"dropout": 0.25}], (4, 20, 20)), np.ones((32, 4, 20, 20), np.float32)
    y = run(model, ones, training=True)
    assert set(np.unique(y)) == {0, np.float32(4 / 3)}
    assert y.mean() == pytest.approx(1, abs=0.01)
    assert np.abs(np.corrcoef(y.reshape(32, -1)) - np.eye(32)).max() < 0.12
    np.testing.assert_array_equal(run(model, ones, ones, training=True)["input"], y)


def test_max_pool_gives_a_tie_to_one_element():
    ones = np.ones((16, 1, 4, 4), np.float32)
    assert run(model_of(["max_pool"], (1, 4, 4)), ones, ones[:, :, :2, :2].copy())["input"][0].sum() == 4


@pytest.mark.parametrize("name", ["global_norm", "contrast_norm", "l2_pool", "group_norm"])
@pytest.mark.parametrize("level", [0, 0.7])
def test_a_flat_picture_is_harmless(name, level):
    model, flat = model_of([name], (1, 14, 14)), np.full((16, 1, 14, 14), level, np.float32)
    y = run(model, flat)
    assert_close(y[0], twins.output(model.net, twins.arrays_of(model), flat[0]), 1e-3)
    assert np.isfinite(run(model, flat, np.ones_like(y))["input"]).all()


@pytest.mark.parametrize(("level", "spread"), [(0, 0), (0.7, 0), (0.7, 1e-3), (0, 1)])
def test_the_input_is_normalised_as_the_layer_does_it(level, spread):
    model = Recipe.model_validate({"input": {"normalize": "global"}, "layers": ["full"]}).model(described((3, 37, 41)))
    x = np.random.default_rng(0).normal(level, spread, (1, 3, 37, 41)).astype(np.float32)
    expected = twins.LAYERS["global_norm"](None, x.astype(np.float64) - x.flat[0], None)
    np.testing.assert_allclose(Predictor(model, 1, "input").all_of("output", x)[0], expected.ravel(), atol=1e-4)


@pytest.mark.parametrize(
    ("key", "layer"),
    [
        ("stdsig", "stdsig"),
        ("snorm_5x5", "subtractive_norm"),
        ("dnorm_5x5", "divisive_norm"),
        ("cnorm_5x5", "contrast_norm"),
        ("l2pool_2x2", "l2_pool"),
    ],
)
def test_layers_match_eblearn(key, layer):
    reference = np.load(shared("eblearn/face/reference.npz"))
    expected = reference[f"mod_{key}"]
    x = reference["mod_input"].astype(np.float32)
    assert_close(run(model_of([layer], x.shape), x[None]), expected)


def test_lenet5_table_is_eblearns():
    np.testing.assert_array_equal(connections.lenet5(), read_matrix(shared("eblearn/tables/table_6_16_connect_60.mat")))


@given(st.integers(1, 30), st.integers(1, 30), st.data())
def test_random_tables_use_inputs_equally(inputs, outputs, data):
    fan_in = data.draw(st.integers(1, inputs))
    table = connections.random(inputs, outputs, fan_in, np.random.default_rng(0))
    assert connections.problem(table, inputs) is None
    assert (np.bincount(table[:, 1]) == fan_in).all()
    assert np.ptp(np.bincount(table[:, 0], minlength=inputs)) <= 1


@given(st.integers(1, 70), st.integers(1, 5))
def test_bytes_are_divided_by_255_for_any_number_of_samples(count, threads):
    model = model_of([{"full": 3}], (1, 5, 7))
    pictures = np.random.default_rng(count).integers(0, 256, (count, 1, 5, 7), np.uint8)
    expected = [twins.energies(model.net, twins.arrays_of(model), x / 255) for x in pictures]
    assert_close(Predictor(model, threads).all_of("scores", pictures), expected)
