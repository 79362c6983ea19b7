"""Products in bfloat16 against NumPy's on rounded factors. A processor without the instruction imitates it."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import test_layers
from hypothesis import given
from hypothesis import strategies as st
from support import ebl, write
from test_bounds import Guards
from test_layers import assert_close, model_of, run

from eblcli.engine import ops, program
from eblcli.engine.executor import Executor, has_bfloat16
from eblcli.engine.graph import ancestors, parameter, reshape
from eblcli.engine.rewrites import bfloat16, optimize, packed
from eblcli.model import file

EVEN = st.integers(8, 80).map(lambda half: 2 * half)


def rounded(values):
    """To 8 significant bits, with a tie going away from zero."""
    fraction, exponent = np.frexp(values.astype(np.float64))
    return np.ldexp(np.trunc(fraction * 256 + np.copysign(0.5, fraction)) / 256, exponent)


def passes(model, x, dy, threads):
    with pytest.MonkeyPatch.context() as patch:
        guards = Guards(patch)
        patch.setattr(test_layers, "Executor", partial(Executor, allows_bfloat16=True))
        patch.setattr(program, "WORK_FOR_A_THREAD", 30)
        patch.setattr(bfloat16, "MIN_WEIGHTS", 0)
        patch.setattr(packed, "MIN_WORK", 0)
        patch.setattr(packed, "MIN_PAIRED_MAPS", 0)
        results = run(model, x, threads=threads), run(model, x, dy, threads=threads)
    assert guards.are_intact()
    return results


@given(EVEN, EVEN, st.just(1) | st.integers(2, 110), st.sampled_from([16, 32]), st.integers(1, 3))
def test_all_three_passes_round_their_factors_and_nothing_else(inputs, outputs, positions, batch, threads):
    layer = {"full": outputs} if positions == 1 else {"convolution": {"kernel": 1, "maps": outputs}}
    model, random = model_of([layer], (inputs, 1, positions)), np.random.default_rng(0)
    x, dy = (random.normal(size=(batch, maps, 1, positions)).astype(np.float32) for maps in (inputs, outputs))
    y, found = passes(model, x, dy, threads)
    weights = rounded(model.parameters["layers.0.weight"]).reshape(outputs, inputs)
    assert_close(y[:, :, 0], weights @ rounded(x[:, :, 0]) + model.parameters["layers.0.bias"].reshape(-1, 1))
    assert_close(found["input"], weights.T @ rounded(dy[:, :, 0]))
    assert_close(found["layers.0.weight"], np.tensordot(rounded(dy), rounded(x), [[0, 2, 3]] * 2))
    assert_close(found["layers.0.bias"], dy.sum((0, 2, 3)))


@given(st.lists(st.integers(1, 70), min_size=2, max_size=4), st.sampled_from([1, 1, 3]), st.integers(1, 40))
def test_layers_of_any_sizes_stay_close_to_float32(sizes, positions, batch):
    layers = [x for maps in sizes[1:] for x in ({"convolution": {"kernel": 1, "maps": maps}}, "tanh")]
    model, random = model_of(layers, (sizes[0], 1, positions)), np.random.default_rng(0)
    x, dy = (random.normal(size=(batch, maps, 1, positions)).astype(np.float32) for maps in (sizes[0], sizes[-1]))
    y, found = passes(model, x, dy, 2)
    assert_close(y, run(model, x), 0.05)
    for name, gradient in run(model, x, dy).items():
        assert_close(found[name], gradient, 0.05)


def test_weights_are_paired_once_however_often_they_are_used():
    weights, x = parameter("w", (128, 128)), ops.samples("x", (128, 1, 1), np.dtype(np.float32))
    for _ in range(5):
        x = ops.tanh(ops.dense(x, reshape(weights, (128, 128)), None))
    kinds = [tensor.kind for tensor in ancestors(optimize([x], 32, allows_bfloat16=True))]
    assert (kinds.count("pair_neighbours"), kinds.count("pair_rows")) == (1, 5)


def test_a_run_in_bfloat16_learns_as_well_and_has_the_same_bits_on_any_threads():
    net = write(
        "data: {generate: {shapes: {size: 16, train: 1000, test: 10}}}\n"
        "layers: [full: 128, relu, full: 128, relu, full]\nenergy: multi_class\nloss: nll\ntrain: {epochs: 5}\n"
    )
    settings = [("float32", 1), ("bfloat16", 1), ("bfloat16", 3)]
    runs = [ebl("train", net, f"train.precision={x}", "--threads", n, "--out", f"{x}-{n}") for x, n in settings]
    plain, narrow, on_three = (file.load(Path(f"{x}-{n}/last.safetensors")).model.weights for x, n in settings)
    np.testing.assert_array_equal(narrow, on_three)
    assert np.array_equal(plain, narrow) == (not has_bfloat16()) == ("trains in float32" in runs[1].stderr)
    assert runs[1].records[-1]["loss"] == pytest.approx(runs[0].records[-1]["loss"], rel=0.02)
    assert runs[1].records[-1]["loss"] < 0.95 * runs[1].records[0]["loss"]
