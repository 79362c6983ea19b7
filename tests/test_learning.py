"""Energies, losses and optimisers against their twins, and the shipped nets against chance."""

from pathlib import Path

import numpy as np
import pytest
import twins
from support import CLASS_ENERGIES, CLASS_LOSSES, OFFLINE_NETS, TINY, described, described_as, recipe_from, trainer_for

from eblcli.data.dataset import Split
from eblcli.data.distortions import Distortions
from eblcli.data.fields import ClassField
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.graph import OPERATIONS
from eblcli.errors import EblError
from eblcli.learning.diagnostics import gradient_check
from eblcli.learning.diagnostics.gradient_check import TOLERANCE, gradient_errors
from eblcli.learning.objectives.feed import Feed
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.recipe import Recipe, shipped_nets
from eblcli.learning.recipes.schedules import SCHEDULES
from eblcli.learning.training.order import epoch_order
from eblcli.model import file


@pytest.mark.parametrize("loss", CLASS_LOSSES)
@pytest.mark.parametrize("energy", CLASS_ENERGIES)
def test_loss_and_its_mean_gradient(energy, loss):
    layers = [{"convolution": {"kernel": 2, "maps": 2}}, "tanh", "full"]
    recipe = Recipe.model_validate({"layers": layers, "energy": energy, "loss": {loss: {"beta": 1.7}}})
    classes, random = 2 if energy == "two_class" else 4, np.random.default_rng(0)
    model = recipe.model(described((1, 3, 3), classes))
    inputs, labels = random.normal(size=(19, 1, 3, 3)).astype(np.float32), random.integers(0, classes, 19)
    objective = Objective(model, recipe.loss, None)
    executor = Executor(model.layout, {"loss": objective.loss}, 2, objective.derivatives(1), 19)
    found = executor.run(
        {"weights": model.weights, "inputs": inputs, "targets": labels.astype(np.float32)}, np.arange(19)
    )

    arrays = twins.arrays_of(model)

    def losses():
        energies = (twins.energies(recipe, arrays, x) for x in inputs)
        return [twins.LOSSES[loss](recipe.loss, e, y) for e, y in zip(energies, labels, strict=True)]

    np.testing.assert_allclose(found["loss"].ravel(), losses(), atol=1e-5, rtol=1e-5)
    for name, gradient in model.layout.views(executor.total).items():
        np.testing.assert_allclose(gradient.ravel(), twins.jacobian(losses, arrays[name]).mean(1), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("count", [1, 21])
def test_adversarial_training_takes_half_the_gradient_uphill(count):
    """For energies Wx, the loss's slope at the input is Wᵀ(truth − probabilities)."""
    recipe = recipe_from("layers: [full: {bias: false}]\nenergy: multi_class\nloss: nll")
    model, random = recipe.model(described((1, 4, 5))), np.random.default_rng(0)
    split = gradient_check.random_split(model, count, random)
    weights, x = model.parameters["layers.0.weight"], split.inputs.reshape(count, -1).astype(np.float64)

    def excess(x):
        odds = np.exp(-x @ weights.T)
        return np.eye(len(weights))[split.targets.ravel().astype(int)] - odds / odds.sum(1, keepdims=True)

    slope = excess(x) @ weights
    moved = x + 0.3 * slope / np.sqrt(np.square(slope).mean(1, keepdims=True))
    gradients = Objective(model, recipe.loss, Distortions(), adversarial=0.3).derivatives(1)
    Feed(model, split).run(executor := Executor(model.layout, {}, 2, gradients, count), split.rows, split.rows)
    expected = (excess(x).T @ x + excess(moved).T @ moved) / (2 * count)
    np.testing.assert_allclose(model.layout.views(executor.total)["layers.0.weight"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("net", "shape"),
    [
        ("layers: [rbm: 4]\nloss: cd\ntrain: {adversarial: 0.1}", (1, 4, 5)),
        ("layers: [full]\nenergy: multi_class\ntrain: {adversarial: 0.1}", (7, 1, 1)),
        ("layers: [full]\nenergy: multi_class\ntrain: {adversarial: 0.1, solve: true}", (1, 4, 5)),
    ],
)
def test_adversarial_training_is_refused_where_it_has_no_meaning(net, shape):
    with pytest.raises(EblError, match=r"train\.adversarial"):
        recipe_from(net).model(described(shape))


@pytest.mark.parametrize("normalize", ["global", "local"])
def test_adversarial_training_raises_the_loss_of_a_normalised_net(normalize):
    layers = "[convolution: {kernel: 5, maps: 6}, max_pool, relu, batch_norm, full]"
    recipe = recipe_from(f"input: {{normalize: {normalize}}}\nlayers: {layers}\nenergy: multi_class\nloss: nll")
    model, losses = recipe.model(described((1, 20, 20))), []
    split = gradient_check.random_split(model, 20, np.random.default_rng(0))
    for amount in (0, 0.02):
        objective = Objective(model, recipe.loss, Distortions(), adversarial=amount)
        executor = Executor(model.layout, {"loss": objective.loss}, 2, objective.derivatives(1), 20)
        losses.append(Feed(model, split).run(executor, split.rows, split.rows)["loss"].mean())
        assert np.isfinite(executor.total).all()
    assert losses[1] > 1.02 * losses[0]


def linear_problem(count):
    random = np.random.default_rng(0)
    x = random.normal(size=(count, 5)).astype(np.float32)
    y = (x @ random.normal(size=(5, 2)) + random.normal(size=(count, 2))).astype(np.float32)
    np.savez("data.npz", x=x, y=y)
    return np.c_[x, np.ones(count)], y


LINEAR = "data: {path: data.npz, validation: 0}\nlayers: [full]\n"


@pytest.mark.parametrize("batch", [1, 7, 16, 100, 500])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "{levenberg_marquardt: {mu: 0.5, samples: 20, period: 60}}"])
def test_optimizers_take_the_textbook_steps(optimizer, batch):
    x, y = linear_problem(203)
    settings = "learning_rate: 0.01, momentum: 0.6, l1: 0.01, l2: 0.02, schedule: cosine, warmup: 0.5, epochs: 2"
    trainer = trainer_for(LINEAR + f"train: {{optimizer: {optimizer}, batch: {batch}, {settings}}}", threads=2)
    parameters = trainer.checkpoint.model.parameters

    def matrix():
        return np.c_[parameters["layers.0.weight"], parameters["layers.0.bias"]].astype(np.float64)

    w, mean, square, scales, step, batches = matrix(), 0, 0, 1, 0, -(-203 // batch)
    for epoch in range(2):
        order, _ = epoch_order(Split.whole(x, y), 0, epoch, False)
        for number, start in enumerate(range(0, 203, batch)):
            rows = order[start : start + batch]
            rate = 0.01 * (1 + np.cos(np.pi * step / batches / 2)) / 2 * min(1, (step + 1) / (batches / 2))
            gradient = (x[rows] @ w.T - y[rows]).T @ x[rows] / len(rows) + 0.02 * w + 0.01 * np.sign(w)
            step += 1
            if optimizer == "adam":
                mean, square = 0.6 * mean + 0.4 * gradient, 0.999 * square + 0.001 * gradient**2
                w = w - rate * mean / (1 - 0.6**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
                continue
            if optimizer != "sgd" and number % max(1, 60 // batch) == 0:
                scales = 1 / (0.5 + (x[np.roll(order, -start)[:20]] ** 2).mean(0))
            mean = 0.6 * mean + gradient
            w = w - rate * scales * mean
    list(trainer.epochs())
    np.testing.assert_allclose(matrix(), w, atol=2e-5)


def test_linear_regression_reaches_least_squares():
    x, y = linear_problem(300)
    trainer = trainer_for(LINEAR + "train: {optimizer: sgd, learning_rate: 0.5, batch: 300, epochs: 40}")
    list(trainer.epochs())
    weights = file.load(Path("run")).model.parameters["layers.0.weight"]
    np.testing.assert_allclose(weights, np.linalg.lstsq(x, y, rcond=None)[0][:5].T, atol=1e-4)


def test_schedules():
    expected = {
        "constant": 1,
        "cosine": 0.5,
        "linear": 0.5,
        "step": 0.1,
        "exponential": 0.9**10,
        "inverse_time": 1 / 11,
    }
    for name, kind in SCHEDULES.items():
        assert kind().at(np.array([0.0, 10.0]), 20) == pytest.approx([1, expected[name]])


def test_an_epoch_has_every_sample_once_or_every_class_equally():
    labels = np.r_[np.zeros(90, int), np.full(10, 2)]
    split = Split.whole(labels, labels)
    assert sorted(epoch_order(split, 0, 0, False)[0]) == list(range(100))
    assert (epoch_order(split, 0, 0, False)[0] != epoch_order(split, 0, 1, False)[0]).any()
    assert np.bincount(labels[epoch_order(split, 0, 0, True)[0]]).tolist() == [50, 0, 50]


def test_early_stopping_and_the_best_model():
    metrics = list(trainer_for(TINY, "train.epochs=50", "train.patience=2", "train.learning_rate=0.05").epochs())
    best = min(metrics, key=lambda line: (line["validation_error"], line["validation_loss"]))["epoch"]
    assert len(metrics) == best + 2 < 50
    assert file.load(Path("run")).notes["epoch"] == best


def test_divergence_says_where_and_keeps_good_weights():
    linear_problem(200)
    trainer = trainer_for(LINEAR + "train: {optimizer: sgd, learning_rate: 8, epochs: 50}")
    with pytest.raises(EblError, match=r"diverged in epoch \d+, batch \d+.*best.safetensors keeps epoch"):
        list(trainer.epochs())
    for name in ("best", "last"):
        assert np.isfinite(file.load(Path(f"run/{name}.safetensors")).model.weights).all()


@pytest.mark.parametrize(
    ("energy", "loss", "word"),
    [
        ("rbf", "energy", "collapse"),
        ("multi_class", "energy", "without bound"),
        ("two_class", "energy", "without bound"),
        ("multi_class", "perceptron", "flat"),
        ("euclidean", "energy", None),
        ("rbf", "nll", None),
    ],
)
def test_warnings_about_collapse(energy, loss, word):
    warnings = recipe_from(TINY, f"energy={energy}", f"loss={loss}").warnings()
    assert word in warnings[0] if word else not warnings


def test_the_gradient_check_catches_a_wrong_slope(monkeypatch):
    recipe = recipe_from(TINY, "layers.1=tanh")
    model = recipe.model(described((1, 12, 12)))
    assert max(gradient_errors(model, recipe.loss, 1).values()) < TOLERANCE / 4
    monkeypatch.setitem(OPERATIONS, "tanh", ops.pointwise._with_quadratic_slope(0.5, 0, -1))
    errors = gradient_errors(model, recipe.loss, 1)
    assert errors["layers.0.weight"] > TOLERANCE > errors["layers.4.weight"]


def test_the_gradient_check_passes_a_deep_net_full_of_kinks_and_catches_a_slope_that_is_a_fifth_off(monkeypatch):
    monkeypatch.setattr(gradient_check, "MAX_ARRAYS", 0)
    monkeypatch.setattr(gradient_check, "GROUPS", 3)
    blocks = "blocks: {unit: {layers: [convolution: {kernel: 3, padding: 1, maps: 8}, batch_norm, relu]}}"
    recipe = recipe_from(f"{blocks}\nlayers: [gain, tanh, unit: {{repeat: 24}}, full]\nenergy: multi_class")
    model = recipe.model(described((3, 16, 16)))
    assert max(gradient_errors(model, recipe.loss, 1).values()) < TOLERANCE * 0.75
    monkeypatch.setitem(OPERATIONS, "tanh", ops.pointwise._with_quadratic_slope(0.8, 0, -0.8))
    model.store.tracked |= model.layout.shapes.keys() - {"layers.0.weight"}
    assert gradient_errors(model, recipe.loss, 1)["layers.0.weight"] > TOLERANCE


def test_a_costly_net_is_checked_in_groups_and_a_failed_group_more_finely(monkeypatch):
    monkeypatch.setattr(gradient_check, "MAX_MULTIPLY_ADDS", 0)
    monkeypatch.setattr(gradient_check, "GROUPS", 2)
    recipe = recipe_from(TINY, "layers=[full: 6, tanh, full: 6, sigmoid, full: 6, sigmoid, full]")
    model = recipe.model(described((1, 12, 12)))
    errors = gradient_errors(model, recipe.loss, 1)
    assert max(errors.values()) < TOLERANCE and len(set(errors.values())) == 2
    monkeypatch.setitem(OPERATIONS, "tanh", ops.pointwise._with_quadratic_slope(0.5, 0, -1))
    wrong = {name for name, error in gradient_errors(model, recipe.loss, 1).items() if error > TOLERANCE}
    assert wrong == {"layers.0.weight", "layers.0.bias"}


SCENES = ["data.generate.scenes={train: 150, test: 0, size: 120, objects: 2}", "data.negatives=1", "stages=null"]
COLOURS = "data.generate.babyai={objects: 1, topics: colour, train: 1000, validation: 100, test: 0}"
DIGITS = "data.generate.digit_strings.train=2000"
BRIEFLY = {
    **dict.fromkeys(
        ["faces", "faces-screen", "cars"], (*SCENES, "data.classes=[triangle]", "train.epochs=15", "train.batch=16")
    ),
    **dict.fromkeys(["detector", "blood-cells"], (*SCENES, "train.epochs=25")),
    "fashion": [
        "data.generate={shapes: {size: 28, train: 3500, level: easy}}",
        "train.epochs=2",
        "input.normalize=global",
    ],
    "photos": ["data.generate.shapes.train=3000", "train.epochs=3"],
    "photos-student": ["data.generate.shapes={size: 32, train: 3000}", "input.size=32", "train={epochs: 4, batch: 16}"],
    "sparse-coding": ["data.patches=6000", "train.epochs=2"],
    "semi-supervised": [
        "data.generate.shapes.train=2000",
        "data.labelled=1000",
        "stages.0.train.epochs=25",
        "stages.1.train.epochs=1",
    ],
    "rbm-joint": [
        "data.generate.digit_strings.train=5000",
        "nodes.joint.layers.0.hidden=100",
        "train.epochs=4",
        "train.batch=16",
    ],
    "dbn": [
        DIGITS,
        *(f"nodes.{layer}.hidden=100" for layer in ("features.layers.1", "features.layers.3", "top.layers.0")),
        "train.batch=16",
        "train.epochs=1",
        "stages.0.train.epochs=1",
        "stages.4.train.epochs=10",
    ],
    **dict.fromkeys(["rbm", "rbm-convolutional"], ("data.generate.moving_shapes.train=1000", "train.epochs=2")),
    **dict.fromkeys(["babyai", "babyai-curriculum", "babyai-shallow"], (COLOURS, "train.epochs=2")),
    "babyai-dbn": [COLOURS.replace("1000", "1000, place: false"), "train.epochs=2", "train.batch=16"],
    "curriculum": [
        "data.generate.shapes={size: 16, train: 6000}",
        "stages.0.train.epochs=8",
        "stages.1.train.epochs=16",
        "train.schedule=cosine",  # at a constant rate, the last epoch's error is a matter of luck
    ],
    "features": ["stages.0.train.epochs=2", "train.epochs=2"],
    "babyai-few-labels": [COLOURS, "train.epochs=2"],
    "pretraining": ["data.generate.shapes.train=2000", "data.validation=200", "data.labelled=1000", "train.epochs=15"],
    "mnist-best": [
        "data.generate.shapes={size: 28, level: easy, train: 3000}",
        "data.validation=200",
        "train.epochs=3",
        "train.batch=16",
        "train.learning_rate=0.01",
    ],
    **dict.fromkeys(["many-answers", "density", "ranking"], ("train.epochs=5",)),
    "unet": [
        "input.size=32",
        "train.epochs=8",
        "data.generate.scenes={train: 60, test: 0, size: 64, object_size: [16, 30], outlines: true}",
    ],
    "spirals": ["train.epochs=10"],
    "siamese": ["train.epochs=2", "data.generate.shapes.level=easy"],
    "lenet7": ["data.generate.shapes.train=3000", "train.epochs=5", "train.batch=16"],
    "lenet5-original": ["data.generate.shapes.train=3000", "train.epochs=4"],
}


def validated(metrics):
    return {key.removeprefix("validation_"): value for key, value in metrics.items() if key.startswith("validation_")}


TESTED_ELSEWHERE = {"signals", "sounds", "signals-convolutional", "forecast", "picture-and-sound"}


@pytest.mark.parametrize("name", [name for name in OFFLINE_NETS if name not in TESTED_ELSEWHERE])
def test_shipped_nets_learn(name):
    trainer = trainer_for(shipped_nets()[name], *BRIEFLY.get(name, ["train.epochs=2"]), threads=2)
    model = trainer.checkpoint.model
    assert max(gradient_errors(model, trainer.checkpoint.recipe.loss, 1).values()) < TOLERANCE
    first, *_, last = (metrics for metrics in trainer.epochs() if name != "features" or metrics["stage"])
    if "validation_error" in last:
        assert last["validation_error"] < 0.7 * (1 - 1 / len(trainer.checkpoint.model.fields.classes))
    elif name in ("many-answers", "density", "ranking"):
        key, least = ("validation_ndcg", 0.95) if name == "ranking" else ("validation_log_likelihood", -0.5)
        assert last[key] > least
    elif "validation_iou" in last:
        assert last["validation_iou"] > 0.35
    elif "validation_mse" in last:
        assert last["validation_mse"] < 0.05
    else:
        main = trainer.task.main_measure(validated(last))
        assert main.as_cost(validated(last)[main.name]) < main.as_cost(validated(first)[main.name])
        assert last["validation_reconstruction_error"] < (0.5 if name == "sparse-coding" else 0.06)


def test_the_gradient_check_passes_where_units_start_on_a_kink():
    recipe = recipe_from("layers: [full: 1, relu, full: 4, relu, full]")
    assert max(gradient_errors(recipe.model(described((5, 1, 1))), recipe.loss, 1).values()) < TOLERANCE


def test_other_classes_get_a_new_last_layer():
    recipe = recipe_from(TINY)
    mine, theirs = (recipe.model(described_as((1, 12, 12), ClassField(classes=list(names)))) for names in ("ab", "ba"))
    assert mine.take_weights(theirs) == ["layers.0.weight", "layers.0.bias"]
