"""What learns from distorted views of a sample, with few labels or none."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from support import ebl
from test_layers import model_of, run

import eblcli
from eblcli.data.generators.digit_strings import DigitStrings
from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout
from eblcli.modules.base import Scope, Store
from eblcli.modules.views import Agreement, Correlation


def energies_and_slopes(factor, first, second):
    """Returns each sample's energy in training, and the gradients of their mean."""
    views = [ops.samples(name, (first.shape[1], 1, 1), np.dtype("f")) for name in "ab"]
    energy = factor.of_outputs(Scope(Store(), "factor", training=True), *views)
    found = derivatives(energy, ops.batch_share(), views)
    outputs = {"energy": energy} | {name: found[x] for name, x in zip("ab", views, strict=True) if x in found}
    executor, rows = Executor(Layout({}), outputs, 1, batch=len(first)), np.arange(len(first))
    results = executor.run({"a": first.astype("f"), "b": second.astype("f")}, rows, rows)
    return {name: values.reshape(len(first), -1) for name, values in results.items()}


def test_only_the_second_view_learns_and_only_from_a_sure_first():
    first, second = np.random.default_rng(0).normal(0, 3, (2, 40, 4))
    found, is_sure = energies_and_slopes(Agreement(), first, second), softmax(first, 1) > 0.9
    assert 5 < is_sure.sum() < 35 and "a" not in found
    np.testing.assert_allclose(found["energy"].ravel(), -(log_softmax(second, 1) * is_sure).sum(1), atol=1e-5)
    np.testing.assert_allclose(40 * found["b"], softmax(second, 1) * is_sure.sum(1, keepdims=True) - is_sure, atol=1e-5)


def test_correlation_has_the_gradient_of_the_whole_batch():
    def energy(a, b):
        excess = a.T @ b / len(a) - np.eye(3)
        return (np.where(np.eye(3), 1, 0.2) * excess**2).sum() / 3

    first, second, direction = np.random.default_rng(0).normal(size=(3, 21, 3))
    found = energies_and_slopes(Correlation(others=0.2), first, second)
    np.testing.assert_allclose(found["energy"], energy(first, second), 1e-5)
    slope = (energy(first + 1e-6 * direction, second) - energy(first - 1e-6 * direction, second)) / 2e-6
    assert (found["a"] * direction).sum() == pytest.approx(slope, 1e-4)


@pytest.mark.parametrize(("shape", "poses"), [((2, 4, 4), 8), ((1, 4, 6), 4)])
def test_a_turn_takes_every_pose_and_is_undone_on_smaller_maps(shape, poses):
    inputs = np.tile(np.random.default_rng(0).random(shape, "f"), (64, 1, 1, 1))
    assert len(np.unique(run(model_of(["turn"], shape), inputs, training=True), axis=0)) == poses
    there_and_back = model_of(["turn", {"max_pool": 2}, {"turn": {"back": True}}], shape)
    np.testing.assert_array_equal(
        run(there_and_back, inputs, training=True), run(model_of([{"max_pool": 2}], shape), inputs)
    )


def digits(count, seed):
    return DigitStrings(length=1, noise=0.1).draw(np.arange(count), np.random.default_rng(seed))


def test_features_without_labels_tell_classes_apart_better_than_pixels(caplog):
    pictures, labels = digits(1000, 0)
    model = eblcli.train("features", pictures, settings={"stages.0.train.epochs": 25, "train.epochs": 1})
    right = [
        LogisticRegression(max_iter=500).fit(x[:100], labels[:100]).score(x[100:], labels[100:])
        for x in (model.predict(pictures).output, pictures.reshape(1000, -1) / 255)
    ]
    assert right[0] > right[1] + 0.15 and "Nothing pushes" not in caplog.text


def test_tiny_pictures_with_many_unlabelled_ones_get_the_net_for_few_labels():
    np.savez("few.npz", x=digits(100, 0)[0], y=digits(100, 0)[1])
    np.save("many.npy", digits(400, 1)[0])
    assert ebl("new", "--data", "few.npz", "unlabelled=many.npy").records[0]["template"] == "semi-supervised"
    assert yaml.safe_load(Path("net.yaml").read_text("utf-8"))["data"]["labelled"] is None
    assert ebl("train", "net.yaml", "stages.0.train.epochs=1", "stages.1.train.epochs=1").records[-1]["stage"] == 1
