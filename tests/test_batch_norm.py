"""Batch normalisation in training, and whole blocks of modern nets, against twins that take a batch at once."""

from pathlib import Path

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, described, recipe_from, stop_at_every_turn, trainer_for, typed
from test_bounds import Guards
from test_export import assert_agrees
from test_layers import assert_close, model_of, run
from test_reliability import files

from eblcli.data.dataset import Split
from eblcli.engine import program
from eblcli.engine.ranks import Ranks
from eblcli.errors import InputError
from eblcli.learning.diagnostics.gradient_check import TOLERANCE, gradient_errors
from eblcli.learning.recipes.recipe import read_recipe
from eblcli.learning.training.train_step import TrainStep
from eblcli.learning.training.trainer import Trainer
from eblcli.model import file

NET = """
data: {generate: {shapes: {size: 12, train: 230, test: 0}}}
layers:
  - convolution: {kernel: 3, padding: 1, maps: 5}
  - batch_norm
  - relu
  - max_pool: 2
  - full: 12
  - batch_norm
  - hard_swish
  - full
energy: multi_class
loss: nll
train: {epochs: 2, l2: 0.01}
"""


def assert_matches_twin(model, inputs, threads=1):
    """Compares the outputs in training, and each gradient along a random direction."""
    random, arrays = np.random.default_rng(0), twins.arrays_of(model) | {"input": inputs.astype(np.float64)}
    y = run(model, inputs, training=True, threads=threads)
    assert_close(y, twins.in_training(model.net.layers, arrays, arrays["input"]), 1e-4)
    dy = random.normal(size=y.shape).astype(np.float32)
    found = run(model, inputs, dy, training=True, threads=threads)
    assert found.keys() == arrays.keys() - model.store.tracked - {"energy.prototypes"}
    for name, gradient in found.items():
        direction, step = random.normal(size=gradient.shape), np.zeros(1)

        def along(name=name, direction=direction, step=step):
            moved = arrays | {name: arrays[name] + step * direction}
            return (twins.in_training(model.net.layers, moved, moved["input"]) * dy).sum()

        slope = twins.jacobian(along, step, 1e-7).item()
        assert (gradient * direction).sum() == pytest.approx(slope, abs=1e-3 * float(np.linalg.norm(gradient)) + 1e-4)


@given(st.integers(3, 70), st.tuples(st.integers(1, 5), st.integers(1, 7), st.integers(1, 7)), st.integers(1, 5))
def test_statistics_cover_any_batch_and_no_spare_lane(batch, shape, threads):
    inputs = np.random.default_rng(0).normal(2, 3, (batch, *shape)).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "WORK_FOR_A_THREAD", 10)
        assert_matches_twin(model_of(["batch_norm", "tanh", "batch_norm"], shape), inputs, threads)


def test_a_large_mean_costs_the_variance_no_digits():
    model, inputs = model_of(["batch_norm"], (2, 9, 9)), np.random.default_rng(0).normal(1000, 1, (20, 2, 9, 9))
    inputs = inputs.astype(np.float32)
    expected = twins.in_training(model.net.layers, twins.arrays_of(model), inputs.astype(np.float64))
    assert_close(run(model, inputs, training=True), expected, 1e-4)


def test_second_derivatives_take_the_statistics_as_constants():
    model, random = model_of(["batch_norm"], (3, 2, 2)), np.random.default_rng(0)
    inputs, curvature = random.random((2, 21, 3, 2, 2), np.float32)
    found, axes = run(model, inputs, curvature, order=2, training=True), (0, 2, 3)
    variance = twins.per_map(inputs.var(axes) + 1e-5)
    squares = (inputs - twins.per_map(inputs.mean(axes))) ** 2 / variance
    assert_close(found["input"], curvature * twins.per_map(model.parameters["layers.0.weight"]) ** 2 / variance)
    assert_close(found["layers.0.weight"], (curvature * squares).sum(axes))
    assert_close(found["layers.0.bias"], curvature.sum(axes))


SMALL_MOBILENET = ["input.shape=[4, 6, 5]", "layers.0={inverted_residual: {maps: 4, hidden: 6, squeezed: 3}}"]


@pytest.mark.parametrize(
    ("net", "settings"),
    [
        ("mobilenet-block", SMALL_MOBILENET),
        ("mobilenet-block", [*SMALL_MOBILENET, "layers.0.statistics=stored"]),
        ("vit-block", ["input.shape=[6, 1, 5]", "layers.0={transformer: {maps: 6, hidden: 9, heads: 2}}"]),
    ],
)
def test_a_whole_block_agrees_with_its_twin_and_exports(net, settings):
    recipe, random = read_recipe(ROOT / f"benchmarks/nets/{net}.yaml", typed(settings)), np.random.default_rng(0)
    model = recipe.model(described(recipe.input.shape))
    assert_agrees(model, "layers")  # which also moves the weights off their starting values
    assert_matches_twin(model, random.normal(size=(19, *recipe.input.shape)).astype(np.float32), 2)


def first_steps(layers, inputs, batch, *settings, ranks=None):
    """Returns the parameters after a pass over the inputs in their order."""
    recipe = recipe_from(f"layers: {layers}\ntrain: {{batch: {batch}, l2: 0.1}}", *settings)
    model, rows = recipe.model(described(inputs.shape[1:])), np.arange(len(inputs))
    split = Split({"input": inputs, "label": rows % 3}, rows)
    step = TrainStep(model, recipe, split, TrainStep.fresh_state(model, recipe.train), 2, ranks or Ranks())
    assert np.isfinite(step.advance(0, 0, len(rows), rows, rows)).all()
    return model.parameters


@pytest.mark.parametrize(("count", "size"), [(40, 3), (47, 3), (41, 1)])
def test_running_averages_follow_each_batch_and_a_short_one_less(count, size):
    inputs = np.random.default_rng(0).normal(1, 2, (count, 2, size, size)).astype(np.float32)
    found, mean, variance = first_steps("[batch_norm: {momentum: 0.3}, full]", inputs, 20), np.zeros(2), np.ones(2)
    for batch in np.split(inputs, range(20, count, 20)):
        values = batch.swapaxes(0, 1).reshape(2, -1)
        mean += 0.3 * len(batch) / 20 * (values.mean(1) - mean)
        if (freedom := values.shape[1] - 1) > 0:
            variance += 0.3 * freedom / (20 * size**2 - 1) * (values.var(1, ddof=1) - variance)
    assert_close(found["layers.0.running_mean"], mean)
    assert_close(found["layers.0.running_var"], variance)


def test_one_value_for_each_map_is_refused():
    inputs = np.random.default_rng(0).random((4, 2, 3, 3), np.float32)
    assert first_steps("[batch_norm, full]", inputs, 1)["layers.0.running_mean"].all()
    with pytest.raises(InputError, match=r"layers\.5 sees one value"):
        trainer_for(NET, "train.batch=1")
    assert not Path("run").exists()


@pytest.mark.parametrize("source", ["label", "code"])
def test_a_node_that_reads_an_inferred_variable_is_refused(source):
    net = f"""
    latent: {{code: {{shape: [3]}}}}
    nodes: {{fit: {{from: [input, {source}], layers: [full: 3, batch_norm]}}}}
    factors: [euclidean: [fit, code]]
    """
    with pytest.raises(InputError, match=f"'fit' reads '{source}'"):
        recipe_from(net).model(described((1, 2, 2)))


def test_several_processes_are_refused_unless_the_statistics_are_stored():
    ranks, inputs = Ranks(), np.random.default_rng(0).random((40, 2, 3, 3), np.float32)
    ranks.size = 2
    found = first_steps("[batch_norm: {statistics: stored}, full]", inputs, 40, ranks=ranks)
    assert (found["layers.0.running_var"] == 1).all() and (found["layers.0.weight"] != 1).all()
    with pytest.raises(InputError, match="Train in one process"):
        first_steps("[batch_norm, full]", inputs, 40, ranks=ranks)


@pytest.mark.parametrize(("batch", "optimizer"), [(5, "adam"), (32, "lm"), (100, "sgd")])
def test_the_same_bits_on_any_threads(batch, optimizer, monkeypatch):
    monkeypatch.setattr(program, "WORK_FOR_A_THREAD", 20)
    for threads in (1, 2, 3, 7):
        settings = f"train.batch={batch}", f"train.optimizer={optimizer}", "train.epochs=1"
        list(trainer_for(NET, *settings, threads=threads, out=str(threads)).epochs())
        assert files(str(threads)) == files("1")


def test_a_net_learns_and_answers_by_its_running_averages():
    first, second = "convolution: {kernel: 3, maps: 8}", "convolution: {kernel: 3, maps: 16}"
    layers = f"layers=[{first}, batch_norm, relu, max_pool, {second}, batch_norm, relu, global_max_pool, full]"
    data = "data.generate.shapes={size: 16, train: 2000, level: easy}"
    trainer = trainer_for(NET, layers, data, "input.normalize=global", "train={epochs: 8, learning_rate: 0.01}")
    assert min(line["validation_error"] for line in trainer.epochs()) < 0.12
    model = file.load(Path("run")).model
    assert max(gradient_errors(model, trainer.checkpoint.recipe.loss, 2).values()) < TOLERANCE
    assert_agrees(model)


def test_stopping_at_every_turn_changes_nothing():
    list(trainer_for(NET, out="unbroken").epochs())
    stops = stop_at_every_turn(trainer_for(NET), lambda begun, stops: Trainer(begun, 1 + stops % 3), Path("net.yaml"))
    assert stops > 5 and files("run") == files("unbroken")


def test_a_frozen_layer_keeps_the_statistics_of_the_stage_before():
    list(trainer_for(NET, "train.best=last", out="first").epochs())
    list(trainer_for(NET, "train.best=last", "stages=[{}, {frozen: [layers.1]}]").epochs())
    before, after = (file.load(Path(name)).model.parameters for name in ("first", "run"))
    assert (before["layers.1.running_var"] != 1).all()
    assert {name for name in before if np.array_equal(before[name], after[name])} == {
        f"layers.1.{name}" for name in ("weight", "bias", "running_mean", "running_var")
    }


def test_the_steps_stay_inside_their_buffers(monkeypatch):
    guards = Guards(monkeypatch)
    first_steps("[gain, batch_norm, full: 2, batch_norm, full]", np.ones((21, 3, 2, 2), np.float32), 19)
    assert guards.are_intact()
