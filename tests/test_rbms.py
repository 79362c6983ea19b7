"""RBMs against enumeration of every joint state, in float64."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import twins
from PIL import Image
from scipy.special import logsumexp
from support import described_as, ebl, recipe_from, stop_at_every_turn, trainer_for, write

from eblcli.data.dataset import Split
from eblcli.data.fields import INPUT, ClassField
from eblcli.engine import ops, program
from eblcli.engine.executor import Executor
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor
from eblcli.learning.records.run import Run
from eblcli.learning.training import start
from eblcli.learning.training.train_step import TrainStep
from eblcli.learning.training.trainer import Trainer
from eblcli.rbm.measures import RbmMeter
from eblcli.rbm.partition import Annealing, Enumeration
from eblcli.rbm.sampling import Known, Sampler
from eblcli.tasks.registry import task_of

TINY = {
    "binary": ("rbm: {hidden: 3}", (5, 1, 1)),
    "centered": ("rbm: {hidden: 6, centered: true}", (4, 1, 1)),
    "softmax": ("rbm: {hidden: 3, visible: softmax, centered: true}", (3, 1, 2)),
    "convolutional": ("convolutional_rbm: {kernel: [1, 2], maps: 2, centered: true}", (2, 1, 3)),
    "pooled": ("convolutional_rbm: {kernel: [1, 2], maps: 2, pool: [1, 2]}", (1, 1, 5)),
}


def bits(count):
    return np.array(list(itertools.product([0.0, 1.0], repeat=count)))


def scrambled(recipe, shape, label=None):
    model, random = recipe.model(described_as(shape, label)), np.random.default_rng(0)
    for name, values in model.parameters.items():
        values[...] = random.uniform(0.2, 0.8, values.shape) if "mean" in name else random.normal(0, 1, values.shape)
    return model


class Twin:
    """E(v, h) = −(v − μ)ᵀW(h − λ) − b·v − c·h for all states."""

    def __init__(self, kind, *assignments):
        self.recipe = recipe_from(f"layers: [{TINY[kind][0]}]", *assignments)
        self.layer, self.shape = self.recipe.layers[0], TINY[kind][1]
        self.model = scrambled(self.recipe, self.shape)
        self.own = twins.owned(twins.arrays_of(self.model), "layers.0.")
        self.v, self.h = bits(np.prod(self.shape)), bits(self.matrix().shape[1])
        if kind == "softmax":
            self.v = self.v[(self.v.reshape(-1, 3, 2).sum(1) == 1).all(1)]
        if kind == "pooled":
            self.h = self.h[(self.h.reshape(len(self.h), -1, 2).sum(2) <= 1).all(1)]
        self.inputs = self.v.astype(np.float32).reshape(-1, *self.shape)
        self.rbm = self.model.structure.factors[0].rbm(self.model.build(self.model.input()))

    def matrix(self):
        if self.layer.name == "rbm":
            return self.own["weight"]
        unbiased, units = self.own | {"bias": np.zeros(2)}, np.eye(np.prod(self.shape)).reshape(-1, *self.shape)
        return np.array([twins.convolution(self.layer, x, unbiased).ravel() for x in units])

    def energies(self):
        w = self.matrix()
        b, mu = (self.own[key].repeat(len(w) // len(self.own[key])) for key in ("visible_bias", "visible_mean"))
        c, lam = (self.own[key].repeat(w.shape[1] // len(self.own[key])) for key in ("bias", "hidden_mean"))
        mu, lam = mu * self.layer.centered, lam * self.layer.centered
        return -(self.v - mu) @ w @ (self.h - lam).T - (self.v @ b)[:, None] - self.h @ c

    def log_chances(self):
        return logsumexp(-self.energies(), 1) - logsumexp(-self.energies())

    def update(self, rows):
        """One step of plain descent on these states, as the gradient of each array."""
        split, before = Split({INPUT: self.inputs}, rows), twins.arrays_of(self.model)
        train_step = TrainStep(self.model, self.recipe, split, TrainStep.fresh_state(self.model, self.recipe.train), 2)
        train_step.advance(0, 0, 1, rows, np.random.default_rng(0).integers(0, 1 << 32, len(rows)))
        return {key: before[f"layers.0.{key}"] - self.model.parameters[f"layers.0.{key}"] for key in LEARNT}


LEARNT = ("weight", "bias", "visible_bias")
ONE_STEP = "train={optimizer: sgd, learning_rate: 1, batch: 100000}"


@pytest.mark.parametrize("kind", TINY)
def test_free_energy_and_partition_function(kind):
    twin = Twin(kind)
    found = Predictor(twin.model, 1).all_of("energy", twin.inputs).ravel()
    np.testing.assert_allclose(found, -logsumexp(-twin.energies(), 1), atol=2e-5)
    expected, annealing = logsumexp(-twin.energies()), Annealing(twin.model, twin.rbm, 2)
    assert Enumeration(twin.rbm).log_partition(twin.model, 2) == pytest.approx(expected, abs=2e-5)
    forward = annealing.forward(100, 1000)
    assert abs(forward.log_partition - expected) < min(0.1, 5 * forward.error)
    data = twin.inputs[np.random.default_rng(0).choice(len(twin.v), 100, p=np.exp(twin.log_chances()))]
    assert annealing.reverse(data, 1000).log_partition == pytest.approx(expected, abs=0.1)


def test_gaussian_units_have_a_density_that_integrates_to_one():
    model = scrambled(recipe_from("layers: [rbm: {hidden: 3, visible: gaussian, centered: true}]"), (2, 1, 1))
    grid = np.mgrid[-10:10:0.1, -10:10:0.1].reshape(2, -1).T.astype(np.float32).copy()
    rbm, energies = (
        model.structure.factors[0].rbm(model.build(model.input())),
        Predictor(model, 1).all_of("energy", grid),
    )
    expected = logsumexp(-energies.astype(np.float64)) + np.log(0.01)
    assert Enumeration(rbm).log_partition(model, 1) == pytest.approx(expected, abs=1e-3)
    assert Annealing(model, rbm, 1).forward(100, 2000).log_partition == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("loss", "tolerance"), [("likelihood", 2e-5), ("{cd: 30}", 0.03)])
@pytest.mark.parametrize("kind", TINY)
def test_the_update_is_the_gradient_of_the_likelihood(kind, loss, tolerance):
    twin, rows = Twin(kind, f"loss={loss}", ONE_STEP), np.tile([1, 2, 2, 7], 5000 if "cd" in loss else 1)
    for key, found in twin.update(rows).items():
        expected = twins.jacobian(lambda: -twin.log_chances()[rows].mean(), twin.own[key])
        np.testing.assert_allclose(found.ravel(), expected.ravel(), atol=tolerance)


def test_reconstruction_and_penalties_follow_their_formulas():
    twin = Twin("binary", "loss={reconstruction: {decorrelation: 3, sparsity: 0.1, sparsity_weight: 2}}", ONE_STEP)
    own, v = twin.own, twin.v[[1, 12, 23]]

    def statistics():
        q = twins.sigmoid(v @ own["weight"] + own["bias"])
        deviation = np.sqrt(q.var(0) + 1e-3)
        return q, deviation, np.cov(q.T, bias=True) / np.outer(deviation, deviation)

    def loss():
        (q, _, correlation), sums = statistics(), v @ own["weight"] + own["bias"]
        logits = q @ own["weight"].T + own["visible_bias"]
        pairs = sum(correlation[pair] ** 2 for pair in itertools.permutations(range(3), 2)) / 2
        return np.mean((np.logaddexp(0, logits) - logits * v).sum(1) + 2 * sums @ (settled["mean"] - 0.1)) + 3 * pairs

    q, deviation, correlation = statistics()
    settled = {"mean": q.mean(0), "log_deviation": np.log(deviation), "correlation": correlation}
    for name, values in settled.items():
        twin.model.parameters[f"layers.0.hidden_{name}"].flat = values.ravel()
    for key, found in twin.update(np.array([1, 12, 23])).items():
        np.testing.assert_allclose(found.ravel(), twins.jacobian(loss, own[key]).ravel(), atol=2e-5)


@pytest.mark.parametrize("kind", TINY)
def test_gibbs_sampling_has_the_right_distribution(kind):
    twin, count = Twin(kind), 20_000
    *_, last = Sampler(twin.model, {}, count, 0).chain(60, 2)
    seen = (last["state"].reshape(count, 1, -1) == twin.v).all(2).mean(0)
    assert seen.sum() == pytest.approx(1)
    np.testing.assert_allclose(seen, np.exp(twin.log_chances()), atol=0.012)


def test_clamped_sampling_has_the_conditional_distribution():
    twin, count = Twin("centered"), 20_000
    known = Known(np.ones((count, 4, 1, 1)), np.array([1, 1, 0, 0]).reshape(4, 1, 1))
    *_, last = Sampler(twin.model, {"input": known}, count, 0).chain(60, 2)
    chances = np.exp(twin.log_chances()) * twin.v[:, :2].all(1)
    np.testing.assert_allclose(last["input"].mean(0).ravel(), chances @ twin.v / chances.sum(), atol=0.01)


def test_measures():
    twin = Twin("binary")
    rows, logs = np.tile([3, 9, 30], 3000), twin.log_chances()
    split, train = (Split({INPUT: twin.inputs}, own) for own in (rows, np.array([5])))
    found = RbmMeter(twin.model, split, train, 1).measure()
    flipped = logs[rows[:, None] ^ 1 << np.arange(5)]
    assert found["log_likelihood"] == pytest.approx(logs[rows].mean(), abs=1e-4)
    assert found["free_energy_gap"] == pytest.approx(logs[5] - logs[rows].mean(), abs=1e-4)
    assert found["pseudo_likelihood"] == pytest.approx(-np.logaddexp(0, flipped - logs[rows, None]).sum(1).mean(), 0.03)
    correlations = np.corrcoef(twins.sigmoid(twin.v[rows] @ twin.own["weight"] + twin.own["bias"]).T)
    assert found["redundancy"] == pytest.approx(np.sqrt(np.square(correlations[np.triu_indices(3, 1)]).mean()), 1e-3)


def test_a_joint_rbm_answers_by_free_energy():
    net = "nodes: {joint: {from: [input, label], layers: [rbm: 4]}}\nfactors: [free_energy: joint]"
    model, x = scrambled(recipe_from(net), (2, 1, 1), ClassField(classes=list("abc"))), np.array([[1, 0]], np.float32)
    own, v = twins.owned(twins.arrays_of(model), "joint.0."), np.c_[x.repeat(3, 0), np.eye(3)]
    expected = -v @ own["visible_bias"] - np.logaddexp(0, v @ own["weight"] + own["bias"]).sum(1)
    np.testing.assert_allclose(Predictor(model, 1).all_of("scores", x)[0], expected, atol=1e-5)


def test_softplus_and_log_are_accurate():
    x = np.r_[np.geomspace(1e-30, 1e30, 999), np.linspace(0.01, 30, 999)].astype(np.float32)
    value = ops.samples("x", x.shape, x.dtype)
    outputs = {"log": ops.log(value), "up": ops.softplus(value), "down": ops.softplus(ops.affine(value, -1))}
    found = Executor(Twin("binary").model.layout, outputs, 1).run({"x": x}, np.arange(1))
    for key, expected in {"log": np.log(x), "up": np.logaddexp(0, x), "down": np.logaddexp(0, -x)}.items():
        np.testing.assert_allclose(found[key][0], expected, rtol=1e-5, atol=1e-7 * (key == "log") + 1e-37)


MOVING = """
data: {generate: {moving_shapes: {size: 8, frames: 2, train: 300, test: 50}}}
input: {channels: [0]}
layers: [rbm: {hidden: 30, centered: true}]
loss: {cd: {steps: 2, persistent: true, sparsity: 0.2}}
train: {epochs: 2, batch: 40}
"""


def test_persistent_chains_survive_threads_and_stops(monkeypatch):
    monkeypatch.setattr(program, "WORK_FOR_A_THREAD", 200)
    list(trainer_for(MOVING, out="unbroken").epochs())
    stops = stop_at_every_turn(trainer_for(MOVING, threads=5), lambda begun, stops: Trainer(begun, 1 + stops % 4))
    assert stops > 8
    assert start.resume(None, [], Run(Path("run")), 1, task_of).checkpoint.state["chains.layers.0"].any()
    assert Path("run/last.safetensors").read_bytes() == Path("unbroken/last.safetensors").read_bytes()


def test_binary_units_refuse_other_ranges():
    with pytest.raises(InputError, match="takes values from 0 to 1"):
        trainer_for(MOVING, "input.normalize=global")


@pytest.mark.parametrize("layer", ["{rbm: 6}", "{convolutional_rbm: {kernel: 3, maps: 6}}"])
def test_decorrelation_lowers_redundancy(layer):
    def redundancy(weight):
        settings = f"layers=[{layer}]", f"loss={{cd: {{decorrelation: {weight}}}}}", "train.learning_rate=0.03"
        runs = (trainer_for(MOVING, *settings, "train.epochs=25", f"seed={n}", out=f"{weight}-{n}") for n in range(4))
        return np.mean([list(run.epochs())[-1]["validation_redundancy"] for run in runs])  # one seed alone is noisy

    assert redundancy(10) < 0.9 * redundancy(0)


def test_eval_and_sample_commands():
    ebl("train", write(MOVING), "--out", "run")
    (record,) = ebl("eval", "run", "--temperatures", 500).records
    assert record["method"] == "ais"
    assert record["log_likelihood"] == pytest.approx(record["reverse_log_likelihood"], abs=1)
    assert len(ebl("sample", "run", "--count", 4, "--steps", 9, "--out", "chain.gif").records) == 4
    assert Image.open("chain.gif").n_frames > 5
    Image.new("L", (8, 8), 255).save("white.png")
    ebl("sample", "run", "--image", "white.png", "--keep", "top", "--out", "half.npy")
    assert np.load("half.npy")[:, :, :4].min() == 1 > 2 * np.load("half.npy")[:, :, 4:].mean()
    assert "no classes" in ebl("sample", "run", "--label", "3", status=2).stderr
    assert "X,Y,WIDTH" in ebl("sample", "run", "--image", "white.png", "--keep", "9,9,2,2", status=2).stderr


def test_a_belief_net_draws_the_label_that_it_is_given():
    labels = np.arange(600) % 2
    bars = np.abs(np.eye(2)[labels].repeat(8, 1) - np.random.default_rng(0).uniform(0, 0.05, (600, 16)))
    np.savez("bars.npz", x=bars.reshape(-1, 4, 4), y=labels)
    # So few units that the chains mix. With more, training cannot balance two modes that lie this far apart.
    sizes = "nodes.features.layers.1.hidden=12", "nodes.features.layers.3.hidden=3", "nodes.top.layers.0.hidden=4"
    settings = "train.epochs=15", "train.batch=16", "train.learning_rate=0.01"
    assert ebl("train", "dbn", "data.path=bars.npz", *sizes, *settings).records[-1]["validation_error"] == 0
    for label in (0, 1):
        records = ebl("sample", "runs/dbn", "--label", label, "--steps", 100, "--out", "drawn.npy").records
        assert {record["label"] for record in records} == {str(label)}
        assert np.load("drawn.npy").reshape(-1, 2, 8).mean((0, 2)) == pytest.approx(np.eye(2)[label], abs=0.15)


def test_a_temporal_rbm_predicts_and_continues():
    ebl("train", "temporal-rbm", "data.generate.moving_shapes.train=8000", "train.epochs=3", "--out", "run")
    (record,) = ebl("eval", "run").records
    assert record["next_frame_error"] < record["last_frame_error"] / 2
    ebl("sample", "run", "--frames", 5, "--count", 3, "--out", "film.npy")
    film = np.load("film.npy")
    assert film.shape == (3, 7, 16, 16)
    assert 0.5 < film[:, -1].sum() / film[:, 0].sum() < 2
