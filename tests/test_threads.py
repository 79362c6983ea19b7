"""How steps are ordered and dealt out changes no bit."""

import time

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from test_bounds import FLOATS, LAYERS, layer, pairs
from test_layers import CHOICES, convolving_by, model_of, run

from eblcli.engine import chains, kernels, ops, program
from eblcli.engine.executor import Executor, lanes
from eblcli.engine.graph import ancestors
from eblcli.engine.memory import Layout
from eblcli.errors import InputError
from eblcli.learning.objectives.drawing import DrawsAhead

BY_MAP = st.one_of(
    layer("convolution", kernel=pairs(1, 3), stride=pairs(1, 2), padding=pairs(0, 1), groups=st.just("depthwise")),
    layer("convolution", kernel=st.just(3), padding=st.just(1), maps=st.sampled_from([4, 6, 8])),
    layer("batch_norm", statistics=st.sampled_from(["batch", "stored"])),
    layer("hard_swish squeeze_excite layer_norm relu"),
    LAYERS,
)


def results_and_chains(model, x, dy, threads, are_chained):
    lengths, add_chain = [], program.Program.add_chain

    def add_and_note(self, steps, pieces):
        lengths.append(len(steps))
        add_chain(self, steps, pieces)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program.Program, "add_chain", add_and_note)
        if are_chained:
            patch.setattr(chains, "UNCACHED", 0)
            patch.setattr(chains, "PIECE", 1)
            patch.setattr(chains, "MIN_PIECES", 2)
            patch.setattr(program, "LONG_STEP", 200)
            patch.setattr(program, "WORK_FOR_A_THREAD", 5)
        found = run(model, x, dy, threads=threads, training=True)
        return [run(model, x, threads=threads, training=True), *found.values()], max(lengths)


def compare(layers, shape, threads, batch):
    """Returns the length of the longest chain."""
    model, random = model_of(layers, shape), np.random.default_rng(0)
    x = random.normal(size=(batch, *shape)).astype(np.float32)
    dy = random.normal(size=run(model, x).shape).astype(np.float32)
    (expected, alone), (found, longest) = (
        results_and_chains(model, x, dy, *how) for how in [(1, False), (threads, True)]
    )
    assert alone == 1
    for plain, chained in zip(expected, found, strict=True):
        np.testing.assert_array_equal(chained, plain)
    return longest


@given(
    st.lists(BY_MAP, min_size=2, max_size=7),
    st.tuples(st.sampled_from([2, 4, 6]), st.integers(3, 9), st.integers(3, 9)),
    st.integers(1, 5),
    st.sampled_from([16, 16, 70]),
    CHOICES,
)
def test_any_net_in_chains(layers, shape, threads, batch, choice):
    try:
        with convolving_by(choice):
            compare(layers, shape, threads, batch)
    except InputError:
        reject()


def test_a_mobile_block_forms_a_long_chain():
    depthwise = {"convolution": {"kernel": 3, "padding": 1, "groups": "depthwise"}}
    layers = ["hard_swish", depthwise, {"batch_norm": {"statistics": "stored"}}, "relu", "squeeze_excite"]
    assert compare(layers, (8, 6, 6), 3, 16) >= 6


@pytest.mark.parametrize(("size", "pieces"), [(16 * 4099, 16), (65537, 1)])
def test_a_chain_has_no_tiny_pieces(size, pieces):
    x = ops.tanh(ops.relu(ops.samples("x", (size, 1, 1), FLOATS)))
    *_, last = chains.chained(ancestors([x]), lambda tensor: tensor.inputs)
    assert last.pieces == pieces


def test_a_thread_that_is_held_up_leaves_its_tiles_to_the_other():
    executor, tiles, done = Executor(Layout({}), {"x": ops.relu(ops.samples("x", (3, 1, 1), FLOATS))}, 2), 20, []

    def hold_up_the_first(*_):
        is_first, deadline = not done, time.monotonic() + 20
        done.append(None)
        while is_first and len(done) < tiles and time.monotonic() < deadline:
            time.sleep(0.01)
        seen.append(len(done))

    seen, step = [], kernels.jit.Callback(hold_up_the_first)
    executor.tables[1] = np.vstack([np.r_[step.address, 1, 1, [0] * (kernels.interpreter.ROW - 3)], executor.tables[1]])
    x = np.random.default_rng(0).normal(size=(tiles * lanes(), 3)).astype(np.float32)
    np.testing.assert_array_equal(executor.run({"x": x}, np.arange(len(x)))["x"].reshape(x.shape), x.clip(0))
    assert len(seen) == tiles and sorted(seen)[-2:] == [tiles, tiles]


@pytest.mark.parametrize(("start", "stop", "drawn_anew"), [(0, 4, 0), (0, 2, 0), (0, 7, 3), (1, 5, 4)])
def test_samples_that_are_drawn_ahead_are_those_that_are_asked_for(start, stop, drawn_anew):
    def draw(rows, keys):
        counts.append(len(rows))
        return {"x": np.c_[rows, keys]}

    counts, rows, ahead = [], np.arange(10), DrawsAhead(draw)
    ahead.expect(rows[:4], -rows[:4])
    assert ahead(rows[start:stop], -rows[start:stop])["x"].tolist() == [[row, -row] for row in range(start, stop)]
    assert sum(counts) == 4 + drawn_anew
