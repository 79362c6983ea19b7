"""Factor graphs and inference, against enumeration, closed forms and scikit-learn."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import twins
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.decomposition import sparse_encode
from support import described, described_as, ebl, recipe_from, trainer_for, write

from eblcli.data.dataset import Split
from eblcli.data.distortions import Distortions
from eblcli.data.fields import ClassField, StringField
from eblcli.engine.executor import Executor
from eblcli.engine.graph import ancestors
from eblcli.errors import InputError
from eblcli.inference.answers import Inference, Predictor
from eblcli.learning.diagnostics.gradient_check import TOLERANCE, gradient_errors
from eblcli.learning.objectives.feed import Feed
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.recipe import Recipe, shipped_nets
from eblcli.model import file


def randomized(recipe, description, seed=0):
    model, random = recipe.model(description), np.random.default_rng(seed)
    for values in model.parameters.values():
        values[...] = random.normal(size=values.shape)
    return model


def unlabelled(size):
    return described_as((size, 1, 1))


def inputs_for(model, count=5):
    return np.random.default_rng(1).normal(size=(count, *model.net.input.net_shape)).astype(np.float32)


def loss_and_gradient(model, loss, inputs, targets, **options):
    objective, rows = Objective(model, loss, Distortions(), **options), np.arange(len(inputs))
    executor = Executor(model.layout, {"loss": objective.loss}, 2, objective.derivatives(1), len(rows))
    losses = Feed(model, Split.whole(inputs, targets)).run(executor, rows, rows)["loss"].ravel()
    return losses, model.layout.views(executor.total)


CHAIN = "nodes: {g: {from: input, layers: [full]}}\nfactors: [multi_class: [g, label], table: {along: label}]"


@pytest.mark.parametrize("loss", ["nll", "hinge", "perceptron"])
@pytest.mark.parametrize("length", [2, 4])
def test_a_chain_equals_brute_force(length, loss):
    recipe = recipe_from(CHAIN, f"loss.{loss}.beta=0.7")
    label = StringField(classes=list("abc"), length=length) if length else ClassField(classes=list("abc"))
    model = randomized(recipe, described_as((3, 1, 1), label))
    inputs, arrays = inputs_for(model), twins.arrays_of(model)
    strings, right = np.array([*itertools.product(range(3), repeat=length)]), [0, 3, 8, 5, 1]

    def energies(x):
        each = (arrays["g.0.weight"] @ x.ravel() + arrays["g.0.bias"]).reshape(3, length)
        pairs = arrays["factors.table.label.label.weight"][strings[:, :-1], strings[:, 1:]]
        return each[strings, np.arange(length)].sum(1) + pairs.sum(1)

    def losses():
        return [twins.LOSSES[loss](recipe.loss, energies(x), y) for x, y in zip(inputs, right, strict=True)]

    found, all_energies = Predictor(model, 1).predict(inputs, np.arange(5)), np.array([*map(energies, inputs)])
    np.testing.assert_array_equal(found["string"], strings[all_energies.argmin(1)])
    np.testing.assert_allclose(found["energy"].ravel(), all_energies.min(1), atol=1e-4)
    actual, gradients = loss_and_gradient(model, recipe.loss, inputs, strings[right])
    np.testing.assert_allclose(actual, losses(), atol=1e-4)
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient.ravel(), twins.jacobian(losses, arrays[name]).mean(1), atol=1e-4)


@settings(max_examples=15)
@given(st.lists(st.integers(2, 4), min_size=2, max_size=5), st.booleans(), st.booleans(), st.randoms())
def test_any_tree_or_loop_of_discrete_variables_equals_enumeration(states, marginalize, has_loop, random):
    edges = [(random.randrange(k), k) for k in range(1, len(states))] + [(len(states) - 1, 0)] * has_loop
    factors = [{"table": {"between": [f"z{a}", f"z{b}"], "weight": 0.5}} for a, b in edges]
    latent = {f"z{k}": {"states": count, "marginalize": marginalize} for k, count in enumerate(states)}
    net = {"latent": latent, "factors": [*factors, {"rbf": ["input", "z0"]}], "output": "z1"}
    model = randomized(Recipe.model_validate(net | {"loss": {"energy": {"beta": 2}}}), unlabelled(3))
    arrays, inputs, joint = twins.arrays_of(model), inputs_for(model), np.array([*np.ndindex(*states)])
    pairs = sum(arrays[f"factors.table.z{a}.z{b}.weight"][joint[:, a], joint[:, b]] / 2 for a, b in edges)
    prototypes = arrays["factors.rbf.input.z0.prototypes"][joint[:, 0]]
    energies = pairs + np.square(inputs.reshape(5, 1, 3) - prototypes).sum(2) / 2

    found = Predictor(model, 1).predict(inputs, np.arange(5))
    least = -np.logaddexp.reduce(-2 * energies, 1) / 2 if marginalize else energies.min(1)
    shares = np.exp(2 * (least[:, None] - energies)) @ np.eye(states[1])[joint[:, 1]]
    np.testing.assert_allclose(found["energy"].ravel(), least, atol=1e-4)
    np.testing.assert_allclose(found["output"], shares if marginalize else joint[energies.argmin(1), 1:2], atol=1e-4)


CODING = """
latent: {code: {shape: [24], steps: 1000}}
nodes: {rebuilt: {from: code, layers: [full: {bias: false, unit_norm: true}]}}
factors: [euclidean: [rebuilt, input], l1: {of: code, weight: 0.2}]
"""


@pytest.mark.parametrize("infer", ["fista", "coordinates"])
def test_descent_reaches_the_lasso(infer):
    model = recipe_from(CODING.replace("steps", f"infer: {infer}, steps")).model(unlabelled(16))
    inputs, atoms = inputs_for(model, 21), model.parameters["rebuilt.0.weight"].T.astype(np.float64)
    x = inputs.reshape(21, 16).astype(np.float64)
    exact = sparse_encode(x, atoms, algorithm="lasso_lars", alpha=0.2)
    found = Predictor(model, 2).predict(inputs, np.arange(21))

    def objective(codes):
        return np.square(x - codes @ atoms).sum(1) / 2 + 0.2 * np.abs(codes).sum(1)

    np.testing.assert_allclose(objective(found["output"]), objective(exact), rtol=1e-3)
    np.testing.assert_allclose(found["energy"].ravel(), objective(found["output"]), rtol=1e-5)
    alone = Predictor(model, 1).predict(inputs, np.array([7]))
    np.testing.assert_array_equal(alone["output"][0], found["output"][7])  # no matter who shares its tile


@given(st.integers(1, 150), st.integers(1, 40), st.sampled_from([0.5, 3]), st.sampled_from([0, 0.1, 1]))
def test_coordinate_descent_meets_the_conditions_of_a_minimum(size, inputs, pull, l1):
    """Where a unit is on, the smooth slope cancels that of l1. Elsewhere it is too small to."""
    net = f"""
latent: {{code: {{shape: [{size}], infer: coordinates, start: guess, steps: 500, tolerance: 0}}}}
nodes: {{rebuilt: {{from: code, layers: [full]}}, guess: {{from: input, layers: [full, tanh]}}}}
factors:
  - euclidean: {{between: [input, rebuilt], weight: 2}}
  - euclidean: {{between: [guess, code], weight: {pull}}}
  - l1: {{of: code, weight: {l1}}}
output: code
"""
    model = recipe_from(net).model(unlabelled(inputs))
    model.parameters["rebuilt.0.bias"][:] = 0.3
    x, atoms = inputs_for(model, 19), model.parameters["rebuilt.0.weight"].astype(np.float64)
    z = Predictor(model, 2).all_of("output", x).reshape(19, size)
    x = x.reshape(19, inputs)
    guess = np.tanh(x @ model.parameters["guess.0.weight"].T)
    slope = 2 * (z @ atoms.T + 0.3 - x) @ atoms + pull * (z - guess)
    assert np.where(z != 0, np.abs(slope + l1 * np.sign(z)), np.abs(slope) - l1).max() < 2e-3


def test_coordinate_descent_turns_off_a_unit_whose_atom_is_zero():
    net = CODING.replace("steps", "infer: coordinates, start: guess, steps")
    model = recipe_from(net.replace("nodes: {", "nodes: {guess: {from: input, layers: [full: 24]}, ")).model(
        unlabelled(16)
    )
    model.parameters["rebuilt.0.weight"][:, 3] = 0
    codes = Predictor(model, 1, "code").all_of("output", inputs_for(model, 5)).reshape(5, 24)
    assert codes.any() and not codes[:, 3].any()


@pytest.mark.parametrize("change", [("full: {", "tanh, full: {"), ("true}]", "true}, relu]"), ("euclidean", "l1")])
def test_coordinate_descent_refuses_an_energy_that_is_not_quadratic(change):
    with pytest.raises(InputError, match="Use `fista`"):
        model = recipe_from(CODING.replace("steps", "infer: coordinates, steps").replace(*change)).model(unlabelled(16))
        Predictor(model, 1).all_of("output", inputs_for(model, 1))


def test_the_code_and_its_energy_come_from_one_descent():
    model = recipe_from(CODING).model(unlabelled(16))
    answers = Inference(model.build(model.input())).answers()
    assert sum(tensor.kind == "loop" for tensor in ancestors(answers.values())) == 1


def test_each_state_of_a_discrete_variable_has_its_own_descent():
    """With a = x − Wz, the least of ½|a − c|² + ½|c|² is ¼|a|², at c = a/2."""
    net = """
latent: {z: {states: 3}, c: {shape: [4], tolerance: 1e-9}}
nodes: {mean: {from: z, layers: [full: {outputs: 4, bias: false}]}, rebuilt: {from: [mean, c], combine: add}}
factors: [euclidean: [rebuilt, input], euclidean: {of: c}]
output: c
"""
    model = randomized(recipe_from(net), unlabelled(4))
    inputs = inputs_for(model, 20)
    rests = inputs.reshape(20, 1, 4) - model.parameters["mean.0.weight"].T
    energies, found = np.square(rests).sum(2) / 4, Predictor(model, 1).predict(inputs, np.arange(20))
    assert len(set(energies.argmin(1))) > 1
    np.testing.assert_allclose(found["energy"].ravel(), energies.min(1), atol=1e-4)
    np.testing.assert_allclose(found["output"], rests[np.arange(20), energies.argmin(1)] / 2, atol=2e-3)


def test_a_planted_dictionary_is_recovered():
    random = np.random.default_rng(0)
    atoms = random.normal(size=(24, 16))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    np.save("x.npy", (random.normal(size=(6000, 24)) * (random.random((6000, 24)) < 0.1) @ atoms).astype(np.float32))
    settings = ["train.learning_rate=0.03", "train.schedule=cosine", "train.epochs=8", "latent.code.steps=60"]
    list(trainer_for(CODING, "data.path=x.npy", *settings).epochs())
    learnt = file.load(Path("run")).model.parameters["rebuilt.0.weight"]
    np.testing.assert_allclose(np.linalg.norm(learnt, axis=0), 1, atol=1e-5)
    assert np.abs(atoms @ learnt).max(1).min() > 0.98


GAUSSIAN = """
latent: {z: {shape: [2], marginalize: true, langevin_steps: 200, tolerance: 1e-9}}
nodes: {rebuilt: {from: z, layers: [full: {bias: false}]}}
factors: [euclidean: [rebuilt, input], euclidean: {of: z}]
loss: {energy: {beta: 2}}
"""


def test_langevin_gives_the_gradient_of_the_marginal_energy():
    """A linear Gaussian model has it in closed form: the least energy, plus log det(WᵀW + I) / 2β."""
    recipe = recipe_from(GAUSSIAN)
    model = randomized(recipe, unlabelled(3))
    x, weights = inputs_for(model, 1), twins.arrays_of(model)["rebuilt.0.weight"]

    def least():
        return x.ravel() @ np.linalg.solve(weights @ weights.T + np.eye(3), x.ravel()) / 2

    expected = twins.jacobian(lambda: least() + np.linalg.slogdet(weights.T @ weights + np.eye(2))[1] / 4, weights)
    losses, gradients = loss_and_gradient(model, recipe.loss, np.repeat(x, 8000, 0), np.zeros((8000, 0)))
    np.testing.assert_allclose(losses, least(), rtol=1e-3)
    np.testing.assert_allclose(gradients["rebuilt.0.weight"].ravel(), expected.ravel(), atol=0.04)
    assert np.abs(expected - twins.jacobian(least, weights)).max() > 0.12


def test_pca_and_kmeans_reach_their_optima():
    random = np.random.default_rng(0)
    x = (random.normal(size=(4, 12))[random.integers(0, 4, 2000)] + 0.3 * random.normal(size=(2000, 12))).astype("f4")
    np.save("x.npy", x)
    data = ["data.path=x.npy", "data.validation=0"]
    list(
        trainer_for(shipped_nets()["pca"], *data, "nodes.code.layers.0.outputs=3", "train.learning_rate=0.02").epochs()
    )
    list(trainer_for(shipped_nets()["kmeans"], *data, "latent.cluster.states=4", out="kmeans").epochs())
    pca, kmeans = (Predictor(file.load(Path(run)).model, 1).all_of("energy", x).sum() for run in ("run", "kmeans"))
    assert 2 * pca == pytest.approx(np.square(np.linalg.svd(x - x.mean(0), compute_uv=False)[3:]).sum(), rel=0.01)
    assert 2 * kmeans == pytest.approx(KMeans(4, n_init=5, random_state=0).fit(x).inertia_, rel=0.02)


TANGLE = """
nodes:
  a: {from: input, layers: [convolution: {kernel: 3, stride: 2, maps: 2}, tanh]}
  back: {from: a, layers: [transposed: {of: a.0, bias: false}]}
  b: {from: back, like: a}
  gate: {from: input, layers: [full: 2, sigmoid]}
  product: {from: [b, gate], combine: multiply}
  sum: {from: [a, product], combine: add}
  classes: {from: [sum, gate], layers: [full]}
factors:
  - cross_entropy: [classes, label]
  - l1: {between: [back, input], weight: 0.1}
  - dot: {between: [a, b], weight: 0.1}
"""


def test_shared_transposed_and_combined_nodes():
    recipe = recipe_from(TANGLE)
    model = randomized(recipe, described((1, 5, 5)))
    arrays, inputs, labels = twins.arrays_of(model), inputs_for(model), np.array([0, 1, 2, 1, 0])
    layer, own = recipe.nodes["a"].layers[0], twins.owned(arrays, "a.0.")
    assert not any(name.startswith("b.") for name in arrays)

    def loss(x, label):
        a = np.tanh(twins.convolution(layer, x, own))
        back = twins.transposed_convolution(
            layer, a, own | {"table": twins.table_of(layer, 1, own)[:, ::-1], "bias": np.zeros(1)}
        )
        b = np.tanh(twins.convolution(layer, back, own))
        gate = 1 / (1 + np.exp(-arrays["gate.0.weight"] @ x.ravel() - arrays["gate.0.bias"]))
        logits = (
            arrays["classes.0.weight"] @ np.r_[(a + b * gate[:, None, None]).ravel(), gate] + arrays["classes.0.bias"]
        )
        return np.logaddexp.reduce(logits) - logits[label] + 0.1 * np.abs(back - x).sum() - 0.1 * (a * b).sum()

    actual, gradients = loss_and_gradient(model, recipe.loss, inputs, labels)
    np.testing.assert_allclose(actual, [*map(loss, inputs, labels)], atol=1e-4)
    for name, gradient in gradients.items():
        expected = twins.jacobian(lambda: [*map(loss, inputs, labels)], arrays[name]).mean(1)
        np.testing.assert_allclose(gradient.ravel(), expected, atol=2e-4)


def test_one_array_may_serve_a_matrix_product_and_a_convolution():
    recipe = recipe_from("""
nodes:
  a: {from: input, layers: [convolution: {kernel: 2, maps: 3}]}
  small: {from: input, layers: [max_pool: 2]}
  b: {from: small, like: a}
factors: [euclidean: {of: a}, cross_entropy: [b, label]]
""")
    assert max(gradient_errors(recipe.model(described((1, 4, 4))), recipe.loss, 2).values()) < TOLERANCE


SEMI = """
nodes:
  code: {from: input, layers: [full: 2]}
  rebuilt: {from: code, layers: [transposed: code.0]}
  classes: {from: code, layers: [full]}
factors: [euclidean: [rebuilt, input], cross_entropy: [classes, label]]
"""


def test_a_factor_counts_only_for_samples_that_have_its_variables():
    recipe = recipe_from(SEMI)
    model = randomized(recipe, described((4, 1, 1)))
    inputs = inputs_for(model, 2)
    losses, gradients = loss_and_gradient(model, recipe.loss, inputs, np.array([1, -1]), lacks_labels=True)
    labelled, alone = loss_and_gradient(model, recipe.loss, inputs[:1], np.array([1]))
    rebuilt = Predictor(model, 1, "rebuilt").all_of("output", inputs)
    np.testing.assert_allclose(losses, [labelled[0], np.square(rebuilt[1] - inputs[1].ravel()).sum() / 2], rtol=1e-5)
    np.testing.assert_allclose(gradients["classes.0.weight"], alone["classes.0.weight"] / 2, atol=1e-6)


STAGES = """
data: {generate: {shapes: {size: 8, train: 200, test: 20}}, labelled: 50}
train: {epochs: 2}
stages:
  - factors: [euclidean: [rebuilt, input]]
  - {factors: [cross_entropy: [classes, label]], frozen: code}
"""


def test_stages_freeze_and_carry_weights_and_predict_gives_any_node():
    net = write(SEMI + STAGES, "staged.yaml")
    lines = ebl("train", net, "--out", "run").records
    assert [("validation_error" in line, line["stage"]) for line in lines] == [(False, 0)] * 2 + [(True, 1)] * 2
    ebl("train", net, "stages=[factors: [euclidean: [rebuilt, input]]]", "--out", "first")
    staged, first = (file.load(Path(run, "last.safetensors")).model.parameters for run in ("run", "first"))
    np.testing.assert_array_equal(staged["code.0.weight"], first["code.0.weight"])
    assert (staged["classes.0.weight"] != first["classes.0.weight"]).all()
    assert "Took code.0, " in ebl("train", net, "--from", "first", "nodes.classes.layers=[full: 9, full]").stderr

    np.save(
        "x.npy", x := np.random.default_rng(0).random((4, 1, 8, 8), np.float32) * np.float32([[[[1]]], [[[-9]]]] * 2)
    )
    ebl("predict", "run", "x.npy", "--node", "code", "--out", "codes.npy")
    best = file.load(Path("run")).model.parameters
    np.testing.assert_allclose(
        np.load("codes.npy"), x.reshape(4, -1) @ best["code.0.weight"].T + best["code.0.bias"], atol=1e-4
    )
    ranked = ebl("predict", "first", "x.npy", "--rank", "--reject", 100).records
    assert [(line["input"][-2] in "13", line["rejected"]) for line in ranked] == [(True, True)] * 2 + [
        (False, False)
    ] * 2


def test_partners_are_of_the_same_class_and_of_another():
    labels = np.random.default_rng(0).integers(0, 4, 60)
    model = recipe_from(shipped_nets()["siamese"].read_text()).model(described((1, 28, 28), 4))
    rows, keys = np.tile(np.arange(60), 40), np.random.default_rng(1).integers(0, 1 << 32, 2400, np.uint32)
    same, different = Feed(model, Split.whole(labels, labels)).partners(rows, keys)
    assert (labels[same] == labels[rows]).all() and (same != rows).all() and (labels[different] != labels[rows]).all()
    assert len(set(same)) == len(set(different)) == 60


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("nodes.code.from=rebuilt", "cycle: (code → rebuilt → code|rebuilt → code → rebuilt)"),
        ("nodes.classes.from=cod", "nothing is named 'cod'. Did you mean 'code'"),
        ("factors.0=[code, input]", "expected the name of a factor"),
        ("factors.0={euclidean: [code, input]}", "'code' is 2×1×1 and 'input' is 4×1×1"),
        ("nodes.both={from: [code, input], combine: add}", "each side must be equal"),
        ("train.frozen=code.3", "no 'code.3'"),
        ("latent.code.states=3", "'code' is taken"),
    ],
)
def test_mistakes_in_a_graph_are_explained(change, message):
    with pytest.raises(InputError, match=message):
        recipe_from(SEMI, change).model(described((4, 1, 1)))
