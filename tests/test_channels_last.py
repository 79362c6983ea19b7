"""Large nets with their maps in the lanes, against NumPy, and against the same graph with samples in the lanes."""

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from test_bounds import Guards, layer, pairs
from test_layers import assert_close, model_of

from eblcli.engine import ops
from eblcli.engine.channels_last.convolution import Convolution
from eblcli.engine.connectivity import Grouped
from eblcli.engine.executor import Executor
from eblcli.engine.graph import constant, reshape
from eblcli.engine.memory import Layout
from eblcli.engine.rewrites import channels_last
from eblcli.errors import InputError

FLOATS = np.dtype(np.float32)
RANDOM = np.random.default_rng(0)


def routines(executor):
    return [kernel.name for kernel, _ in executor.programs[1].made.values()]


def computed(y, inputs, one_at_a_time, threads=1, layout=None, **arrays):
    """Returns the values, and the names of the kernels. Every buffer lies between guards."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(channels_last, "pays", lambda _: one_at_a_time)
        patch.setattr("eblcli.engine.executor.WORK_FOR_A_MEMBER", 1e-9)
        patch.setattr("eblcli.engine.program.WORK_FOR_A_THREAD", 1)
        guards = Guards(patch)
        executor = Executor(layout or Layout({}), {"y": y}, threads)
        values = executor.run({"inputs": inputs, **arrays}, np.arange(len(inputs)))["y"]
        assert guards.are_intact()
    return values, routines(executor)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def convolved(x, weights, bias, groups, stride, padding):
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *((margin, margin) for margin in padding)])
    windows = sliding_window_view(x, weights.shape[2:], (2, 3))[:, :, :: stride[0], :: stride[1]]
    windows = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    sums = np.einsum("ngircab,goiab->ngorc", windows, weights.reshape(groups, -1, *weights.shape[1:]), optimize=True)
    return sums.reshape(len(x), -1, *sums.shape[3:]) + bias[:, None, None]


@pytest.mark.parametrize(
    ("shape", "maps", "groups", "kernel", "stride", "padding", "side", "routine"),
    [
        ((3, 21, 17), 24, 1, (7, 5), (2, 3), (3, 1), 0, "Product"),
        ((67, 7, 7), 83, 1, (1, 1), (1, 1), (0, 0), 0, "Product"),
        ((260, 15, 16), 144, 1, (1, 1), (1, 1), (0, 0), 0, "Product"),  # in chunks, and fetching weights ahead
        ((32, 9, 8), 40, 1, (3, 3), (2, 2), (1, 1), 0, "Product"),
        ((24, 6, 5), 32, 8, (3, 2), (1, 1), (1, 0), 0, "Product"),
        ((10, 6, 5), 64, 2, (2, 3), (1, 2), (0, 1), 0, "Product"),
        ((19, 9, 31), 19, 19, (5, 5), (1, 1), (2, 2), 0, "Windows"),
        ((16, 8, 30), 16, 16, (3, 3), (2, 2), (4, 4), 0, "Windows"),
        ((20, 7, 9), 17, 1, (3, 3), (1, 1), (1, 1), 2, "OutputTransform"),
        ((9, 13, 10), 33, 1, (3, 3), (1, 1), (0, 2), 4, "OutputTransform"),
    ],
)
def test_a_convolution_with_all_that_it_takes_in_equals_numpy(
    shape, maps, groups, kernel, stride, padding, side, routine, monkeypatch
):
    monkeypatch.setattr(Convolution, "_winograd_side", lambda self: side if self.kernel == (3, 3) else 0)
    inputs, weights = normal(2, *shape), normal(maps, shape[0] // groups, *kernel)
    bias, scale, shift = normal(3, maps)
    sums = convolved(inputs, weights, bias, groups, stride, padding) * scale[:, None, None] + shift[:, None, None]
    residual = normal(*sums.shape)

    identity = constant(np.eye(shape[0]).reshape(-1, 1, 1))  # so that the input is channels-last already
    x = ops.convolve(ops.samples("inputs", shape, FLOATS), identity, None, Grouped(shape[0], shape[0], 1))
    kernels = constant(weights.reshape(-1, *kernel))
    y = ops.convolve(x, kernels, constant(bias), Grouped(shape[0], maps, groups), stride, padding)
    y = ops.scale_and_shift(y, constant(scale), constant(shift))
    y = ops.relu(ops.add(ops.samples("residual", y.shape, FLOATS), y))
    values, names = computed(y, inputs, True, residual=residual)
    assert names[-2:] == [routine, "Leave"]
    assert_close(values, np.maximum(sums + residual, 0), 1e-5)
    assert np.array_equal(computed(y, inputs[1:], True, 3, residual=residual[1:])[0], values[1:])


@pytest.mark.parametrize("maps", [1, 3])
def test_a_picture_is_loaded_scaled_and_padded_in_one_step(maps):
    inputs, (scale, shift) = RANDOM.integers(0, 256, (3, maps, 9, 11), np.uint8), normal(2, 3)
    x = ops.repeat(ops.samples("inputs", inputs.shape[1:], inputs.dtype), (3, 9, 11))
    x = ops.scale_and_shift(ops.scale_and_shift(x, None, constant(shift)), constant(scale), None)
    weights = normal(8, 3, 4, 4)
    y = ops.convolve(x, constant(weights.reshape(-1, 4, 4)), None, Grouped(3, 8, 1), (2, 2), (1, 1))
    values, names = computed(y, inputs, True, 2)
    assert names == ["Enter", "Product", "Leave"]
    scaled = (inputs / 255 + shift[:, None, None]) * scale[:, None, None]
    assert_close(values, convolved(scaled, weights, np.zeros(8), 1, (2, 2), (1, 1)), 1e-5)


@pytest.mark.parametrize("tokens", [(1, 1), (3, 5), (4, 8)])
def test_attention_over_tokens_with_a_class_token_equals_numpy(tokens):
    inputs, weights, first = normal(2, 5, *tokens), normal(96, 5), normal(96, 1, 1)
    x = ops.samples("inputs", inputs.shape[1:], FLOATS)
    grid = ops.convolve(x, constant(weights.reshape(-1, 1, 1)), None, Grouped(5, 96, 1))
    qkv = ops.join_columns(ops.fixed(first), reshape(grid, (96, 1, grid.size // 96)))
    values, names = computed(ops.attention(qkv, 2), inputs, True, 2)
    assert "Softmax" in names
    joined = np.concatenate([np.tile(first[:, 0], (2, 1, 1)), weights @ inputs.reshape(2, 5, -1)], 2)
    queries, keys, mixed = joined.astype(np.float64).reshape(2, 3, 2, 16, -1).swapaxes(0, 1)
    shares = np.exp(np.einsum("nhdq,nhdk->nhqk", queries, keys) / 4)
    expected = np.einsum("nhqk,nhdk->nhdq", shares / shares.sum(-1, keepdims=True), mixed)
    assert_close(values, expected.reshape(values.shape), 1e-5)


ACTIVATIONS = "relu relu6 hard_sigmoid hard_swish sigmoid silu gelu tanh"
SIZES = {"kernel": pairs(1, 3), "stride": pairs(1, 2), "padding": pairs(0, 2)}
LAYERS = st.one_of(
    layer("convolution", maps=st.integers(1, 40), dilation=st.sampled_from([1, 1, 2]), **SIZES),
    layer("convolution", groups=st.just("depthwise"), **SIZES),
    layer("max_pool average_pool subsampling", size=pairs(2, 3), stride=pairs(1, 2), padding=pairs(0, 1)),
    layer(f"{ACTIVATIONS} gain bias layer_norm squeeze_excite group_norm global_average_pool global_max_pool upsample"),
    layer("full", outputs=st.integers(1, 20)),
)


def assert_both_layouts_agree(layers, shape, inputs):
    model = model_of([{"convolution": {"kernel": 2, "maps": 11}}, *layers], shape)
    y, arrays = model.build(model.input())["layers"], {"layout": model.layout, "weights": model.weights}
    (values, names), (expected, _) = (computed(y, inputs, alone, 2, **arrays) for alone in (True, False))
    assert "Product" in names
    assert np.array_equal(np.isnan(values), np.isnan(expected))
    assert_close(np.nan_to_num(values), np.nan_to_num(expected), 1e-4)


@settings(max_examples=max(25, settings().max_examples // 4))
@given(st.lists(LAYERS, max_size=5), st.tuples(st.integers(1, 4), st.integers(3, 12), st.integers(3, 20)))
def test_random_nets_give_what_they_give_with_samples_in_the_lanes(layers, shape):
    try:
        assert_both_layouts_agree(layers, shape, np.random.default_rng(0).normal(size=(3, *shape)).astype(np.float32))
    except InputError:
        reject()


@pytest.mark.parametrize("name", [*ACTIVATIONS.split(), "layer_norm", "squeeze_excite"])
def test_a_layer_agrees_on_large_values_and_keeps_a_nan(name):
    inputs = normal(3, 1, 5, 6) * np.array([1, 300, 1], np.float32)[:, None, None, None]
    inputs[2, 0, 0, 0] = np.nan
    assert_both_layouts_agree([name], (1, 5, 6), inputs)


def test_only_large_nets_that_reuse_their_weights_take_one_sample_at_a_time():
    def is_alone(layers, shape):
        model = model_of(layers, shape)
        return channels_last.pays(channels_last.Graph([model.build(model.input())["layers"]], 1))

    wide = {"convolution": {"kernel": 3, "maps": 64}}
    assert is_alone([wide, "relu", wide, "global_average_pool"], (3, 64, 64))
    assert not is_alone([wide, "relu", wide], (3, 12, 12))
    assert not is_alone([{"convolution": {"kernel": 9, "maps": 3}}], (3, 200, 200))
    assert not is_alone([wide, {"full": 3000}], (3, 12, 12))


def test_weights_are_packed_again_unless_they_are_read_only(monkeypatch):
    monkeypatch.setattr(channels_last, "pays", lambda _: True)
    model, inputs = model_of([{"convolution": {"kernel": 2, "maps": 8, "bias": False}}], (2, 4, 4)), normal(1, 2, 4, 4)
    executor = Executor(model.layout, {"y": model.build(model.input())["layers"]}, 1)

    def run(weights):
        return executor.run({"inputs": inputs, "weights": weights}, np.arange(1))["y"]

    first, fixed = run(model.weights), model.weights.view()
    model.weights *= 2
    fixed.flags.writeable = False
    assert np.array_equal(run(model.weights), 2 * first) and np.array_equal(run(fixed), 2 * first)
    model.weights *= 2
    assert np.array_equal(run(fixed), 2 * first) and np.array_equal(run(model.weights), 4 * first)
