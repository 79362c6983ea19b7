"""Confidence intervals agree with SciPy's, and cover the true value as often as they claim."""

import numpy as np
import pytest
from scipy import stats

from eblcli.learning.measuring.intervals import mean_interval, share_interval
from eblcli.tasks.detect.interval import _Ranking, ap_interval
from eblcli.tasks.detect.scoring import Case, by_overlap, match

RULE = by_overlap(0.5)


def coverage(interval_of, truth, trials):
    random = np.random.default_rng(0)
    return np.mean([low <= truth <= high for low, high in (interval_of(random) for _ in range(trials))])


@pytest.mark.parametrize(("right", "count"), [(36, 40), (0, 10), (10, 10), (1, 1), (5000, 10_000)])
def test_a_share_has_wilsons_interval(right, count):
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert share_interval(np.arange(count) < right, np.arange(count)) == pytest.approx(tuple(expected))


def test_copies_do_not_narrow_an_interval():
    outcomes, groups = np.arange(40) < 36, np.arange(40)
    assert share_interval(outcomes.repeat(7), groups.repeat(7)) == pytest.approx(share_interval(outcomes, groups))
    values = np.random.default_rng(0).chisquare(1, 40)
    assert mean_interval(values.repeat(7), groups.repeat(7)) == pytest.approx(mean_interval(values, groups))


@pytest.mark.parametrize("likeness", [0.01, 0.3, 0.9])
def test_a_share_is_covered_when_samples_come_in_groups(likeness):
    def interval_of(random):
        groups = np.arange(25).repeat(random.integers(1, 16, 25))
        rates = random.beta(0.2 * (1 / likeness - 1), 0.8 * (1 / likeness - 1), 25)
        return share_interval(random.random(len(groups)) < rates[groups], groups)

    assert 0.92 < coverage(interval_of, 0.2, 2000) < 0.985


@pytest.mark.parametrize("count", [1500, 30_000])
def test_a_mean_has_scipys_interval_when_there_are_many_samples(count):
    values = np.random.default_rng(1).chisquare(1, count)
    expected = stats.t.interval(0.95, count - 1, values.mean(), stats.sem(values))
    assert mean_interval(values, np.arange(count)) == pytest.approx(expected, abs=0.3 * stats.sem(values))


def test_a_mean_is_as_skewed_as_scipys_bootstrap_finds():
    values = np.random.default_rng(1).chisquare(1, 200)
    expected = stats.bootstrap((values,), np.mean, random_state=0).confidence_interval
    assert mean_interval(values, np.arange(200)) == pytest.approx(tuple(expected), abs=0.3 * stats.sem(values))


def test_a_mean_squared_error_of_few_samples_is_covered():
    assert 0.92 < coverage(lambda random: mean_interval(random.normal(size=40) ** 2, np.arange(40)), 1, 600) < 0.98


def test_one_group_says_nothing_of_a_mean():
    assert mean_interval(np.arange(5.0), np.zeros(5)) == (-np.inf, np.inf)


def pictures(count, random):
    """Each has one to three objects. Some pictures are harder than others, and scores are often equal."""
    cases = []
    for picture in range(count):
        objects, ease = random.integers(1, 4), random.beta(3, 1)
        truth = np.array([[20.0 * k, 0, 10, 10] for k in range(objects)])
        found, wrong = truth[random.random(objects) < ease], np.tile([0.0, 50, 10, 10], (random.poisson(1), 1))
        scores = np.r_[random.normal(1.5, 1, len(found)), random.normal(0, 1, len(wrong))].round(1)
        order, plain = np.argsort(-scores), np.zeros(objects, bool)
        cases.append(Case(np.r_[found, wrong][order], scores[order], truth, plain, plain, np.ones(objects), picture))
    return cases


def test_a_resample_has_the_average_precision_of_its_repeated_pictures():
    random = np.random.default_rng(0)
    cases = pictures(30, random)
    ranking = _Ranking(cases, RULE, np.arange(30))
    for counts in random.poisson(1, (20, 30)):
        repeated = [case for case, count in zip(cases, counts, strict=True) for _ in range(count)]
        assert ranking.average_precision(counts) == pytest.approx(match(repeated, RULE).average_precision)


def test_average_precision_is_covered(monkeypatch):
    monkeypatch.setattr("eblcli.tasks.detect.interval.RESAMPLES", 200)
    truth = match(pictures(5000, np.random.default_rng(1)), RULE).average_precision
    assert coverage(lambda random: ap_interval({"": pictures(30, random)}, RULE, np.arange(30)), truth, 150) > 0.9


def test_a_perfect_detector_of_few_objects_is_not_certain():
    box, plain = np.array([[0.0, 0, 10, 10]]), np.zeros(1, bool)
    cases = [Case(box, np.ones(1), box, plain, plain, np.ones(1), picture) for picture in range(10)]
    expected = stats.binomtest(10, 10).proportion_ci(method="wilson")
    assert ap_interval({"": cases}, RULE, np.arange(10)) == pytest.approx(tuple(expected))
