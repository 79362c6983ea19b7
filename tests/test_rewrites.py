"""Every optimisation, on against off: it changes the program, and changes the results by no more than rounding."""

import numpy as np
import pytest
from support import described
from test_layers import assert_close, model_of, run

from eblcli.engine import ops, rewrites
from eblcli.engine.autodiff import derivatives
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout
from eblcli.engine.program import Program
from eblcli.engine.rewrites import REWRITES
from eblcli.learning.diagnostics.gradient_check import random_split
from eblcli.learning.objectives.feed import Feed
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.recipe import read_recipe, shipped_nets

FLOATS = np.dtype(np.float32)


def convolution(kernel, maps, **options):
    return {"convolution": {"kernel": kernel, "maps": maps, **options}}


# For each rewrite, layers that it applies to, the shape of their input, and the batch.
CASES = {
    "one_position": (
        ["tokens", {"attention": {"heads": 2}}, "layer_norm", convolution(1, 5), "gelu", "class_token"],
        (4, 2, 3),
        16,
    ),
    "bands": ([convolution(3, 8, padding=1), "tanh", "subsampling"], (1, 40, 36), 16),
    "patches": ([convolution(3, 3), "relu", "max_pool", convolution(2, 2, padding=1)], (2, 13, 12), 2),
    "small_batch_dense": ([convolution(3, 9), "tanh", {"full": 21}], (2, 3, 3), 2),
    "max_pool_before_activation": (["gain", "tanh", "sigmoid", "max_pool"], (2, 6, 7), 16),
    "relu_into_max_pool": (["bias", "max_pool", "relu"], (2, 6, 7), 16),
    "slope_into_sum_pool_derivative": (["gain", "stdsig", "average_pool"], (2, 6, 7), 16),
    "rows_as_view": (["gain", convolution([2, 3], 2, stride=[3, 1])], (1, 4, 5), 16),
    "convolution_as_dense": ([convolution([4, 5], 6)], (3, 4, 5), 16),
    "scale_into_kernels": ([convolution(3, 6, groups=2), "batch_norm", "tanh"], (4, 6, 7), 16),
    "depthwise": (["gain", convolution(3, 4, groups=4, stride=2, padding=1)], (4, 6, 7), 16),
    "packed_products": (["gain", convolution(1, 110)], (101, 2, 49), 16),
    "few_channel_winograd": ([convolution(5, 8)], (1, 24, 24), 16),
    "winograd": (["gain", convolution(5, 16)], (16, 16, 16), 16),
    "drop_unread_winners": (["gain", "max_pool"], (2, 6, 7), 16),
    "pooling_in_panels": ([convolution(5, 8), "max_pool", "relu"], (1, 28, 23), 16),
}
BUILDS_ON = {"pooling_in_panels": ["few_channel_winograd"]}


def steps_and_results(model, inputs, active):
    """Returns what was compiled, and the outputs and both orders of derivative, with only these rewrites."""
    steps, add = [], Program.add

    def add_and_note(program, step, *others):
        steps.append((step.kernel.name, step.units, [a for a in step.arguments if isinstance(a, int)]))
        add(program, step, *others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewrites, "REWRITES", active)
        patch.setattr(Program, "add", add_and_note)
        y = run(model, inputs)
        dy = np.random.default_rng(1).uniform(0.1, 1, y.shape).astype(np.float32)
        found = [run(model, inputs, dy, order, of_input=False) for order in (1, 2)]
    return steps, [y, *found[0].values(), *found[1].values()]


TESTED_APART = "channels_last", "paired_products"
WITH_DERIVATIVES = [each for each in REWRITES if each.function.__name__ not in TESTED_APART]


@pytest.mark.parametrize("rewrite", WITH_DERIVATIVES, ids=lambda rewrite: rewrite.function.__name__)
def test_a_rewrite_changes_the_program_and_not_the_results(rewrite):
    name = rewrite.function.__name__
    layers, shape, batch = CASES[name]
    model = model_of(layers, shape)
    inputs = np.random.default_rng(0).normal(size=(batch, *shape)).astype(np.float32)
    others = [other for other in REWRITES if other.function.__name__ in BUILDS_ON.get(name, ())]
    plain_steps, expected = steps_and_results(model, inputs, others)
    steps, results = steps_and_results(model, inputs, [*others, rewrite])
    assert steps != plain_steps
    _, results_with_all = steps_and_results(model, inputs, REWRITES)
    for plain, alone, with_all in zip(expected, results, results_with_all, strict=True):
        assert_close(alone, plain, 1e-4)
        assert_close(with_all, plain, 1e-4)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lenet5", []),
        ("autoencoder-convolutional", []),
        ("rbm-convolutional", []),
        ("rbm-small", ["layers.0.centered=true", "loss=reconstruction"]),
    ],
)
def test_a_small_batch_gets_the_gradient_that_it_would_get_without_rewrites(name, settings, batch, monkeypatch):
    """The spare lanes matter here: transposes, centred RBMs and sums for biases all see them."""
    recipe = read_recipe(shipped_nets()[name], [(setting, ".") for setting in settings])
    model = recipe.model(described((1, 28, 28)))
    feed, rows, totals = Feed(model, random_split(model, batch, np.random.default_rng(0))), np.arange(batch), []
    for active in (REWRITES, []):
        monkeypatch.setattr(rewrites, "REWRITES", active)
        executor = Executor(model.layout, {}, 1, Objective(model, recipe.loss, None).derivatives(1), batch)
        feed.run(executor, rows, rows)
        totals.append(model.layout.views(executor.total))
    for parameter, gradient in totals[0].items():
        assert_close(gradient, totals[1][parameter], 1e-3)


def test_no_rewrite_skips_a_tensor_whose_derivative_is_wanted():
    activation = ops.tanh(ops.samples("x", (1, 1, 2), FLOATS))
    slope = derivatives(ops.max_pool(activation, (1, 2), (1, 2)), ops.fixed(1), [activation])[activation]
    found = Executor(Layout({}), {"slope": slope}, 1).run({"x": np.array([[1, 2]], np.float32)}, np.arange(1))
    assert found["slope"].ravel().tolist() == [0, 1]
