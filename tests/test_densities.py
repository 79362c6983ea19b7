"""The density of a table's rows: its mixture, its likelihood, outliers, filled cells and new rows."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm
from support import ebl, write

from eblcli.inference.real.fitting import fitted_mixture
from eblcli.inference.real.mixture import Mixture, uniform_draws
from eblcli.inference.real.proposal import Proposal
from eblcli.inference.real.space import Space


def random_mixture(random, size):
    roots = random.normal(size=(3, size, size))
    covariances = roots @ roots.swapaxes(1, 2) + 0.2 * np.eye(size)
    return Mixture(random.dirichlet([3] * 3), 3 * random.normal(size=(3, size)), covariances, np.ones((3, 0, 2)))


def log_density(mixture, points, dimensions):
    parts = zip(mixture.means[:, dimensions], mixture.covariances[:, dimensions][:, :, dimensions], strict=True)
    return logsumexp(
        [multivariate_normal(*part).logpdf(points[:, dimensions]) for part in parts], 0, mixture.weights[:, None]
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_conditional_is_the_joint_over_the_marginal_and_draws_follow_it(seed):
    random = np.random.default_rng(seed)
    mixture, points = random_mixture(random, 6), 3 * random.normal(size=(5, 6))
    is_free = random.permutation(6) <= seed % 5
    given = mixture.given(Space.of(points), np.where(is_free, np.nan, points))
    marginal = log_density(mixture, points, ~is_free)
    np.testing.assert_allclose(given.log_marginal, marginal, atol=1e-5)
    joint = log_density(mixture, points, np.ones(6, bool))
    np.testing.assert_allclose(given.log_density(points[:, None, is_free])[:, 0], joint - marginal, atol=1e-5)

    proposal = Proposal(given)  # its density is right only if it weighs its own draws back into the mixture's
    drawn = proposal.drawn(np.arange(5), 20_000)
    weights = np.exp(given.log_density(drawn) - proposal.log_density(drawn))
    np.testing.assert_allclose(weights.mean(1), 1, atol=0.03)
    means = (np.exp(given.log_weights)[..., None] * given.means).sum(1)
    np.testing.assert_allclose((weights[..., None] * drawn).mean(1), means, atol=0.25)


def test_fitting_finds_a_mixture_also_through_blanks():
    random = np.random.default_rng(0)
    truth, blank = random_mixture(random, 3), np.full((1, 3), np.nan)
    (points,) = truth.given(Space.of(np.eye(3)), blank).drawn(uniform_draws(np.arange(1), (4000, 4)))
    space = Space.of(train := np.where(random.random((2000, 3)) < 0.15, np.nan, points[:2000]))
    found = fitted_mixture(space, train).given(space, blank).log_density(points[None, 2000:])
    assert found.mean() == pytest.approx(log_density(truth, points[2000:], np.arange(3)).mean(), abs=0.06)


def pets(name, count, seed, blanks=0.0):
    """Writes a table of a category, a count, two measurements and a date, and returns its log-likelihood."""
    random = np.random.default_rng(seed)
    is_dog, legs, day = random.random(count) < 0.7, random.integers(3, 5, count), random.normal(0, 50, count)
    weight = np.where(is_dog, 20, 4) + random.normal(size=count)
    food = 30 * weight + 10 * random.normal(size=count)
    dates = np.datetime64("2020-06-01") + day.round().astype(int)
    cells = np.c_[np.where(is_dog, "dog", "cat"), legs, weight.round(3), food.round(), dates.astype(str)].astype(object)
    cells[random.random(cells.shape) < blanks] = ""
    write("\n".join(["kind,legs,weight,food,born", *map(",".join, cells)]), name)
    logs = [
        np.log(np.where(is_dog, 0.7, 0.3) / 2),
        norm.logpdf(weight, np.where(is_dog, 20, 4)),
        norm.logpdf(day, 0, 50),
    ]
    return np.mean(sum(logs) + norm.logpdf(food, 30 * weight, 10))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pets")
    pets(folder / "pets.csv", 1200, 0, blanks=0.04)
    result = ebl("new", "--data", folder / "pets.csv", "--out", folder / "net.yaml")
    assert result.records[0]["template"] == "density" and "target=NAME" in result.stderr
    assert "Warning" not in ebl("train", folder / "net.yaml", "train.epochs=8", "--out", folder / "run").stderr
    return folder / "run"


@pytest.mark.xdist_group("pets")
def test_the_likelihood_of_mixed_columns_is_near_the_truth(run):
    truth = pets("new.csv", 500, 1)
    (record,) = ebl("eval", run, "--data", "new.csv").records
    assert record["method"] == "importance_sampling" and record["log_likelihood"] == pytest.approx(truth, abs=0.15)
    assert record["baseline"] < truth - 1
    energies = [answer["energy"] for answer in ebl("predict", run, "new.csv").records]
    assert -np.mean(energies) == pytest.approx(record["log_likelihood"], abs=1e-4)


@pytest.mark.xdist_group("pets")
def test_outliers_have_a_high_energy_and_blanks_are_filled(run):
    rows = ["dog,4,20,600", "cat,4,20,600", "dog,4,20,120", "dog,9,20,600", "fox,4,20,600", "dog,4,2e6,6e7"]
    rows += [",4,4,120", "dog,4,,630", "cat,4,,"]
    write("\n".join(["kind,legs,weight,food,born", *(f"{row},2020-06-01" for row in rows), "dog,4,20,600,"]), "new.csv")
    usual, *odd, kind, weight, both, born = ebl("predict", run, "new.csv").records
    assert all(record["energy"] > usual["energy"] + 4 and "filled" not in record for record in odd)
    assert kind["filled"] == {"kind": "cat"} and weight["filled"] == {"weight": pytest.approx(20.9, abs=0.3)}
    assert both["filled"] == {"weight": pytest.approx(4, abs=0.5), "food": pytest.approx(120, abs=15)}
    assert "2020-05" <= born["filled"]["born"] < "2020-07"

    table = list(csv.DictReader(ebl("predict", run, "new.csv", "--format", "csv").stdout.splitlines()))
    assert [row["filled_kind"] for row in table] == [""] * 6 + ["cat", "", "", ""]


@pytest.mark.xdist_group("pets")
def test_new_rows_are_like_the_old_and_can_be_read_back(run):
    ebl("sample", run, "--count", 1000)
    rows = list(csv.DictReader(Path("samples.csv").read_text().splitlines()))
    weight, food = (np.array([row[name] for row in rows], float) for name in ("weight", "food"))
    is_dog = np.array([row["kind"] == "dog" for row in rows])
    assert is_dog.mean() == pytest.approx(0.7, abs=0.06) and {row["legs"] for row in rows} == {"3", "4"}
    assert np.mean(is_dog == (weight > 12)) > 0.99 and not (food % 1).any()
    assert np.std(food - 30 * weight) == pytest.approx(10, rel=0.15)
    assert ebl("eval", run, "--data", "samples.csv").records[0]["samples"] == 1000
    assert "whole rows" in ebl("sample", run, "--label", "dog", status=2).stderr
    ebl("show", run, "--out", "report.html")
    assert "most unusual" in Path("report.html").read_text()


def test_a_net_alone_learns_a_density_that_adds_up_to_one():
    random = np.random.default_rng(0)
    angle = random.uniform(0, 2 * np.pi, 1500)
    points = np.c_[np.cos(angle), 100 * np.sin(angle)] * random.normal(1, 0.1, (1500, 1))
    np.savetxt("ring.csv", points, "%.5f", ",", header="x,y", comments="")
    net = "nodes: {fit: {from: input, layers: [full: 32, silu, full: 32, silu, full: 1]}}\nfactors: [value: {of: fit}]"
    ebl(
        "train",
        write(net),
        "data={path: ring.csv, test: 300}",
        "train={epochs: 25, learning_rate: 0.01, schedule: cosine}",
    )
    (record,) = ebl("eval", "runs/net").records
    truth = -np.log(100 * 2 * np.pi * 0.1 * np.sqrt(2 * np.pi * np.e))
    assert record["method"] == "grid" and record["log_likelihood"] == pytest.approx(truth, abs=0.12)

    side = np.linspace(-3, 3, 150)
    np.savetxt(
        "grid.csv", np.stack(np.meshgrid(side, 100 * side), 2).reshape(-1, 2), "%g", ",", header="x,y", comments=""
    )
    energies = np.array([answer["energy"] for answer in ebl("predict", "runs/net", "grid.csv").records])
    assert np.exp(-energies).sum() * 100 * (side[1] - side[0]) ** 2 == pytest.approx(1, abs=0.005)
    ebl("show", "runs/net", "--out", "surface.png")


def test_skewed_columns_strays_sums_and_zeros():
    random = np.random.default_rng(0)
    amount, tip = (
        random.lognormal(5, 2, 800).round(2),
        (random.normal(20, 3, 800) * (random.random(800) < 0.5)).round(2),
    )
    rows = np.c_[amount, tip, amount + tip]
    rows[7, 1] = 999_999
    np.savetxt("t.csv", rows, "%.2f", ",", header="amount,tip,sum", comments="")
    assert "far from all others" in ebl("train", "density", "data.path=t.csv", "train.epochs=3", "--out", "run").stderr
    assert ebl("predict", "run", "t.csv", "--rank").records[0]["input"] == "t.csv[7]"
    amount, tip, total = np.array([[*x["row"].values()] for x in ebl("sample", "run", "--count", 500).records]).T
    assert min(amount.min(), tip.min()) == 0 and np.median(np.abs(amount + tip - total)) < 1
    assert np.mean(tip < 0.1) == pytest.approx(0.5, abs=0.1)

    ebl("train", "density", "data.path=t.csv", "data.ignore=sum", "train.epochs=3", "--out", "two")  # thin ridges
    quick = [json.loads(line) for line in Path("two/metrics.jsonl").read_text().splitlines()][-1]
    (record,) = ebl("eval", "two", "--split", "validation").records
    assert record["log_likelihood"] == pytest.approx(quick["validation_log_likelihood"], abs=0.1)


def test_the_density_of_pictures_is_left_to_rbms():
    assert "net `features`" in ebl("train", "density", "data.generate={shapes: {train: 100}}", status=2).stderr
