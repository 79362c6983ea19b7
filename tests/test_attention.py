"""The parts of vision transformers, against NumPy and ONNX Runtime."""

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from test_export import assert_agrees
from test_layers import assert_close, assert_gradients_match_differences, model_of

import eblcli
from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout
from eblcli.modules.base import LAYERS


def computed(function, inputs, dy, threads=1):
    """Returns the function's value, and its derivatives of both orders at each input."""
    arrays = {str(i): values.astype(np.float32) for i, values in enumerate([*inputs, dy])}
    *xs, seed = (ops.samples(name, values.shape[1:], values.dtype) for name, values in arrays.items())
    y = function(*xs)
    found = [y, *(dx for order in (1, 2) for dx in derivatives(y, seed, xs, order).values())]
    executor = Executor(Layout({}), {str(i): tensor for i, tensor in enumerate(found)}, threads)
    return [*executor.run(arrays, np.arange(len(dy))).values()]


@given(st.tuples(*[st.integers(1, 14)] * 4), st.booleans(), st.booleans(), st.integers(1, 3))
def test_any_product_of_a_samples_matrices(sizes, transpose_a, transpose_b, threads):
    (matrices, rows, depth, columns), random = sizes, np.random.default_rng(0)
    a, b, dy = (random.normal(size=(3, matrices, *size)) for size in [(rows, depth), (depth, columns), (rows, columns)])

    def stored(for_a, for_b):
        return [
            for_a.swapaxes(2, 3).copy() if transpose_a else for_a,
            for_b.swapaxes(2, 3).copy() if transpose_b else for_b,
        ]

    expected = [a @ b]
    for order in (1, 2):
        expected += stored(dy @ b.swapaxes(2, 3) ** order, a.swapaxes(2, 3) ** order @ dy)
    found = computed(lambda a, b: ops.sample_product(a, b, transpose_a, transpose_b), stored(a, b), dy, threads)
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_softmax_and_its_derivatives_are_right_also_for_huge_inputs(axis):
    random = np.random.default_rng(0)
    x, dy = random.integers(-8, 8, (3, 4, 5)) / 4, random.random((3, 4, 5))

    def softmax():
        return np.exp(x) / np.exp(x).sum(axis, keepdims=True)

    slopes = twins.jacobian(softmax, x)
    found = computed(lambda x: ops.softmax(x, axis), [x[None] + 1000], dy[None])
    for actual, wanted in zip(found, [softmax(), slopes @ dy.ravel(), slopes**2 @ dy.ravel()], strict=True):
        assert_close(actual, wanted)


def test_columns_are_joined_and_their_derivatives_parted():
    a, b, dy = (np.random.default_rng(n).random((2, 3, 2, n)) for n in (1, 4, 5))
    expected = [np.concatenate([a, b], 3), *[dy[..., :1], dy[..., 1:]] * 2]
    for actual, wanted in zip(computed(ops.join_columns, [a, b], dy), expected, strict=True):
        assert_close(actual, wanted)


class TokenMixer(eblcli.Layer):
    name = "token_mixer"

    def build(self, scope, x):
        token = ops.broadcast(scope.parameter("token", (*x.shape[:2], 1), 1), (*x.shape[:2], 1))
        x = ops.join_columns(token, x)
        return ops.sample_product(ops.softmax(ops.sample_product(x, ops.tanh(x), transpose_b=True), 1), x, True)


def test_the_operations_export(monkeypatch):
    monkeypatch.setitem(LAYERS, "token_mixer", TokenMixer)
    model = model_of(["token_mixer"], (2, 3, 4))
    assert_gradients_match_differences(model)
    assert_agrees(model, "layers")


def test_heads_that_do_not_divide_the_maps_are_refused():
    with pytest.raises(eblcli.InputError, match="4 maps do not make 3 equal heads"):
        model_of([{"attention": 3}], (4, 2, 2))
