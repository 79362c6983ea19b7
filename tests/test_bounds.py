"""Random nets against their twins, with guard zones round every buffer, and the proof that programs stay inside."""

import numpy as np
import pytest
import twins
from hypothesis import given, reject
from hypothesis import strategies as st
from test_layers import CHOICES, assert_close, convolving_by, model_of, run

from eblcli.engine import chains, compiler, executor, kernels, memory, ops, program
from eblcli.engine.executor import Executor
from eblcli.engine.kernels.extents import BoundsError
from eblcli.engine.lowering import LOWERINGS, Call
from eblcli.engine.memory import Layout
from eblcli.engine.rewrites import packed, pieces
from eblcli.engine.steps import Step
from eblcli.errors import InputError

GUARD, MARK = 256, np.uint32(0x7FC0BEEF)  # floats, and a NaN, which also spoils any result that reads it
FLOATS = np.dtype(np.float32)


class Guards:
    """Scratch buffers lie apart and are never reused, and every array of an executor has a margin."""

    def __init__(self, patch):
        self.zones, self.arenas, guards = [], [], self

        class SpacedArena(memory.Arena):
            def __init__(self):
                super().__init__()
                self.gaps = []
                guards.arenas.append(self)

            def allocate(self, floats):
                start = super().allocate(floats + GUARD)
                self.gaps.append(slice(start + floats, start + floats + GUARD))
                return start

            def free(self, offset):
                pass

        def guarded_zeros(*shape):
            whole = memory.aligned_zeros(int(np.prod(shape)) + 2 * GUARD)
            self.mark(whole[:GUARD], whole[-GUARD:])
            array = whole[GUARD:-GUARD].reshape(shape)
            if self.arenas and shape[1:] == (self.arenas[-1].size,):
                self.mark(*(array[:, gap] for gap in self.arenas.pop().gaps))
            return array

        patch.setattr(compiler, "Arena", SpacedArena)
        patch.setattr(executor, "aligned_zeros", guarded_zeros)

    def mark(self, *zones):
        for zone in zones:
            self.zones.append(zone.view(np.uint32))
            self.zones[-1][...] = MARK

    def are_intact(self):
        return all((zone == MARK).all() for zone in self.zones)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def layer(names, **options):
    return st.builds(lambda name, own: {name: own}, st.sampled_from(names.split()), st.fixed_dictionaries(options))


CONVOLUTIONS = layer(
    "convolution transposed_convolution",
    kernel=pairs(1, 4),
    stride=pairs(1, 2),
    padding=pairs(0, 1),
    maps=st.integers(1, 6),
)
POOLINGS = layer("max_pool average_pool subsampling l2_pool", size=pairs(1, 3), stride=st.none() | pairs(1, 3))
SMOOTH = layer("tanh sigmoid gain bias")
LAYERS = st.one_of(
    CONVOLUTIONS,
    POOLINGS,
    SMOOTH,
    layer("relu abs coordinates spatial_softmax global_max_pool global_average_pool upsample"),
    layer("subtractive_norm contrast_norm", size=pairs(2, 5)),
    layer("zero_pad", before=pairs(0, 2)),
    layer("full", outputs=st.integers(1, 40)),
)


def compare_with_the_twin(layers, shape, threads, choice, batch=16, of_input=True):
    """The last of the samples is compared, and the others have no derivative."""
    try:
        model = model_of(layers, shape)
    except InputError:
        reject()
    random, arrays = np.random.default_rng(0), twins.arrays_of(model)
    x = random.normal(size=shape).astype(np.float32)
    inputs, expected = np.stack([*[x[..., ::-1]] * (batch - 1), x]), twins.output(model.net, arrays, x)
    slopes = np.zeros((len(inputs), expected.size), np.float32)
    slopes[-1] = dy = random.normal(size=expected.size).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch, convolving_by(choice):
        guards = Guards(patch)
        patch.setattr(program, "WORK_FOR_A_THREAD", 30)
        patch.setattr(packed, "MIN_WORK", min(packed.MIN_WORK, 100))
        patch.setattr(program, "LONG_STEP", 300)
        patch.setattr(chains, "UNCACHED", 0)
        patch.setattr(chains, "MIN_PIECES", 2)
        patch.setattr(pieces, "LARGE", 100)
        patch.setattr(pieces, "BAND", 100)
        y, found = (run(model, inputs, given, threads=threads, of_input=of_input) for given in (None, slopes))
    assert guards.are_intact()
    np.testing.assert_allclose(y[-1].ravel(), expected, atol=2e-4 * (1 + np.abs(expected).max()))
    arrays["input"] = x.astype(np.float64)
    if of_input:
        found["input"] = found["input"][-1]
    for name, gradient in found.items():
        start, direction, step = arrays[name].copy(), random.normal(size=gradient.shape), np.zeros(1)

        def along(name=name, start=start, direction=direction, step=step):
            arrays[name] = start + step * direction
            return twins.output(model.net, arrays, arrays["input"]) @ dy

        slope, arrays[name] = twins.jacobian(along, step, 1e-7).item(), start
        assert (gradient * direction).sum() == pytest.approx(slope, abs=2e-3 * (1 + float(np.linalg.norm(gradient))))


@given(
    st.lists(LAYERS, min_size=1, max_size=5),
    st.tuples(st.integers(1, 4), st.integers(3, 14), st.integers(3, 14)),
    st.integers(1, 3),
    CHOICES,
)
def test_any_net(layers, shape, threads, choice):
    compare_with_the_twin(layers, shape, threads, choice)


@given(
    st.tuples(CONVOLUTIONS, SMOOTH, POOLINGS, LAYERS),
    st.tuples(st.integers(1, 3), st.integers(12, 24), st.integers(8, 14)),
    CHOICES,
    st.sampled_from([16, 16, 1, 1, 2, 5]),
)
def test_any_first_stage_in_bands_or_patches(layers, shape, choice, batch):
    compare_with_the_twin(list(layers), shape, 2, choice, batch, of_input=batch < 16)  # only data goes in bands


@given(
    layer("convolution", kernel=pairs(1, 8), stride=pairs(1, 4), padding=pairs(0, 4), groups=st.just("depthwise")),
    st.tuples(st.integers(2, 3), st.integers(1, 20), st.integers(1, 70)),
    st.integers(1, 3),
    st.sampled_from([16, 16, 2]),
)
def test_any_depthwise_convolution_with_a_scale_after_it(convolution, shape, threads, batch):
    compare_with_the_twin([convolution, "batch_norm"], shape, threads, 0, batch)


@given(
    layer("convolution", kernel=st.just(1), stride=pairs(1, 2), padding=pairs(0, 1), maps=st.integers(1, 14)),
    st.tuples(st.integers(1, 9) | st.integers(70, 200), st.integers(1, 3), st.integers(2, 130)),
    st.integers(1, 3),
)
def test_any_packed_product(convolution, shape, threads):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed, "MIN_WORK", 0)
        compare_with_the_twin([convolution], shape, threads, 0)


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_patches_pass_from_one_convolution_to_the_next(batch):
    first, second = ({"convolution": {"kernel": 3, "padding": 1, "maps": maps}} for maps in (3, 4))
    layers = [first, "max_pool", "relu", second, "tanh", "subsampling", {"convolution": {"kernel": [5, 4], "maps": 7}}]
    compare_with_the_twin([*layers, {"full": 3}], (2, 21, 18), 1, 0, batch)


def test_a_patch_of_one_position_is_a_matrix_product_in_every_lane():
    compare_with_the_twin([{"convolution": {"kernel": 3, "maps": 4}}, "tanh"], (2, 4, 4), 1, 0, batch=1)


def test_the_compiler_refuses_a_step_that_overruns_and_the_guards_would_see_it(monkeypatch):
    def one_too_many(y, out, _):
        return Step(kernels.maps.broadcast, y.size + 1, out, np.ones(y.size + 1, np.float32))

    monkeypatch.setitem(LOWERINGS, "relu", Call(one_too_many))
    x = ops.samples("x", (4, 1, 1), FLOATS)  # whole cache lines at any vector width, so that no padding takes the spill
    outputs = {"y": ops.total(ops.relu(x))}
    with pytest.raises(BoundsError, match="would reach"):
        Executor(Layout({}), outputs, 1)
    guards = Guards(monkeypatch)
    monkeypatch.setattr(program.Program, "_check", lambda *_: None)
    Executor(Layout({}), outputs, 1).run({"x": np.ones((1, 4), np.float32)}, np.arange(1))
    assert not guards.are_intact()


@pytest.mark.parametrize("row", [-1, 2])
def test_an_executor_refuses_rows_outside_its_arrays(row):
    one = Executor(Layout({}), {"x": ops.samples("x", (5, 1, 1), FLOATS)}, 1)
    assert_close(one.run({"x": np.ones((2, 5), np.float32)}, np.array([1]))["x"], np.ones(5))
    with pytest.raises(BoundsError, match="outside 'x'"):
        one.run({"x": np.ones((2, 5), np.float32)}, np.array([row]))


def test_a_net_too_large_for_memory_is_refused(monkeypatch):
    import psutil

    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"total": 2e9}))
    with pytest.raises(InputError, match="this process can have only"):
        run(model_of([{"upsample": 9000}, "global_max_pool"], (1, 1, 1)), np.ones((1, 1), np.float32))
