"""The solver of a linear head, against scikit-learn and against problems whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge

from eblcli.inference.answers import probabilities
from eblcli.learning.frozen import cross_validation
from eblcli.learning.frozen.cross_validation import cross_validate, drawn_folds
from eblcli.learning.frozen.likelihoods import Gaussian, Sigmoid, Softmax


def clusters(counts, features=30, apart=0.5, seed=0):
    """Each class is a Gaussian about the same centre for every seed. The features differ in scale and offset."""
    fixed, labels = np.random.default_rng(99), np.repeat(np.arange(len(counts)), counts)
    centres = apart * fixed.normal(size=(len(counts), features))
    x = centres[labels] + np.random.default_rng(seed).normal(size=(len(labels), features))
    return (x * 10 ** fixed.uniform(-2, 2, features) + fixed.normal(size=features)).astype(np.float32), labels


def fitted(x, labels, groups=None, **options):
    groups = np.random.default_rng(1).permutation(len(x)) if groups is None else groups
    return cross_validate(x[None], np.eye(labels.max() + 1)[labels], groups, Softmax(), **options)


def standardized(x):
    return (x - x.mean(0, dtype=np.float64)) / x.std(0, dtype=np.float64)


def assert_parallel(ours, theirs):
    """Calibration scales all outputs alike, and shifts each."""
    ours, theirs = ours - ours.mean(0), theirs - theirs.mean(0)
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=0.01)


@pytest.mark.parametrize(("features", "max_rotated"), [(10, 4096), (150, 4096), (150, 0)])
def test_classes_agree_with_scikit_learn(features, max_rotated, monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ROTATED", max_rotated)
    x, labels = clusters([50, 20, 10], features)
    fit, z = fitted(x, labels, l2=0.05), standardized(x)
    oracle = LogisticRegression(C=1 / (0.05 * len(x)), class_weight="balanced", tol=1e-9, max_iter=1000).fit(z, labels)
    assert fit.l2 == pytest.approx(0.05)
    assert_parallel(x @ fit.weight.T + fit.bias, oracle.decision_function(z))


def test_several_labels_agree_with_scikit_learn():
    x, labels = clusters([40, 30, 10, 20])
    targets = np.stack([labels < 2, labels == 2, labels % 2], 1).astype(np.float32)
    fit, z = cross_validate(x[None], targets, np.arange(100), Sigmoid(), l2=0.05), standardized(x)
    oracle = LogisticRegression(C=1 / 5, class_weight="balanced", tol=1e-9, max_iter=1000)
    assert_parallel(
        x @ fit.weight.T + fit.bias, np.stack([oracle.fit(z, y).decision_function(z) for y in targets.T], 1)
    )


def test_real_targets_and_their_out_of_fold_outputs_agree_with_scikit_learn():
    x, _ = clusters([60])
    z, random = standardized(x), np.random.default_rng(0)
    targets = 1000 + 30 * z[:, :1] + 10 * random.normal(size=(60, 1))
    fit = cross_validate(x[None], targets, np.arange(60), Gaussian())
    strength, folds = fit.l2 * 60, np.arange(60) % 5
    np.testing.assert_allclose(
        (x @ fit.weight.T + fit.bias).ravel(), Ridge(strength).fit(z, targets).predict(z), atol=0.2
    )
    for fold in range(5):
        oracle = Ridge(strength * 0.8).fit(z[folds != fold], targets[folds != fold])
        np.testing.assert_allclose(fit.out_of_fold[folds == fold].ravel(), oracle.predict(z[folds == fold]), atol=0.2)


@pytest.mark.parametrize("counts", [[2] * 8, [10] * 5, [300] * 3, [300, 60, 10, 5]])
def test_any_number_of_samples_does_as_well_as_the_best_fixed_strength(counts):
    (x, labels), (new_x, new_labels) = clusters(counts), clusters(np.array(counts) * (6000 // sum(counts)), seed=1)
    fit, z, new_z = fitted(x, labels), standardized(x), (new_x - x.mean(0)) / x.std(0)
    chances = probabilities(-(new_x @ fit.weight.T + fit.bias), 1)
    accuracy = (chances.argmax(1) == new_labels).mean()
    best = max(LogisticRegression(C=c).fit(z, labels).score(new_z, new_labels) for c in (0.001, 0.01, 0.1, 1, 10))
    assert accuracy > best - 0.025
    if sum(counts) > 300:
        assert chances.max(1).mean() == pytest.approx(accuracy, abs=0.03)
        assert (fit.out_of_fold.argmax(1) == labels).mean() == pytest.approx(accuracy, abs=0.03)


def test_copies_and_views_of_a_sample_do_not_flatter_the_score():
    random = np.random.default_rng(0)
    x, labels, groups = random.normal(size=(60, 200)).astype(np.float32), np.arange(60) % 2, np.arange(60)
    x, labels, groups = np.tile(x, (3, 1)), np.tile(labels, 3), np.tile(groups, 3)
    views = np.stack([x, x + np.float32(0.01)])
    honest = cross_validate(views, np.eye(2)[labels], groups, Softmax())
    assert (honest.out_of_fold.argmax(1) == labels).mean() < 0.65
    assert probabilities(-honest.out_of_fold, 1).max(1).mean() < 0.6
    assert (fitted(x, labels).out_of_fold.argmax(1) == labels).mean() > 0.9  # as it would be without the groups


def test_single_samples_absent_classes_and_constant_features():
    x, labels = clusters([1, 0, 1, 1], apart=3)
    x[:, 0] = 7
    fit = fitted(x, labels)
    assert fit.out_of_fold is None and not fit.weight[:, 0].any()
    assert ((x @ fit.weight.T + fit.bias).argmax(1) == labels).all()

    x, labels = clusters([20, 0, 20, 1], apart=3)
    fit = fitted(x, labels)
    assert (fit.out_of_fold.argmax(1) == labels).tolist() == [True] * 40 + [False]
    assert ((x @ fit.weight.T + fit.bias).argmax(1) == labels).all()


@pytest.mark.parametrize("enough", [4000, 10])
def test_the_same_bits_on_any_threads(enough, monkeypatch):
    monkeypatch.setattr(cross_validation, "ENOUGH_HELD_OUT", enough)  # with few, one fold chooses the strength
    x, labels = clusters([40, 30, 20], apart=1)
    one, three = fitted(x, labels), fitted(x, labels, threads=3)
    assert all(np.array_equal(a, b) for a, b in zip(one, three, strict=True))
    assert (one.out_of_fold.argmax(1) == labels).mean() > 0.9


@given(st.lists(st.integers(1, 12), min_size=1, max_size=6), st.integers(2, 7), st.randoms())
def test_folds_keep_groups_whole_and_share_out_each_class(counts, folds, random):
    strata = np.repeat(np.arange(len(counts)), counts)
    groups = np.array(random.sample(range(1000), len(strata)))
    order = np.array(random.sample(range(2 * len(strata)), 2 * len(strata)))
    drawn = np.empty(len(order), int)
    drawn[order] = drawn_folds(np.tile(groups, 2)[order], np.tile(strata, 2)[order], folds)
    first, second = drawn.reshape(2, -1)
    assert (first == second).all() and (first == drawn_folds(groups, strata, folds)).all() and first.max() < folds
    for stratum in range(len(counts)):
        assert np.ptp(np.bincount(first[strata == stratum], minlength=first.max() + 1)) <= 1
