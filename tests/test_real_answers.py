"""The `value` factor with a real answer: its training, its minima, its integral, and the commands."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import logsumexp
from scipy.stats import norm
from support import ebl, write

import eblcli
from eblcli.data.fields import INPUT
from eblcli.inference.real.landscape import Landscape
from eblcli.inference.real.queries import Effort, log_integrals, lowest
from eblcli.model import file

pytestmark = pytest.mark.xdist_group("ring")
UNIT, MIDDLE = 1000, 5000  # of the answers, so that a figure in standardised units would be noticed


def ring(name, count, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-0.9, 0.9, count)
    y = random.choice([-1, 1], count) * np.sqrt(1 - x**2) + 0.05 * random.normal(size=count)
    np.savetxt(name, np.c_[x, MIDDLE + UNIT * y], "%.4f", ",", header="x,y", comments="")
    return x, y, np.sqrt(1 - x**2)[:, None] * [1, -1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    ring(folder / "ring.csv", 1500, 0)
    (chosen,) = ebl("new", "--data", folder / "ring.csv", "--out", folder / "net.yaml").records
    assert chosen["template"] == "many-answers"
    assert "Warning" not in ebl("train", folder / "net.yaml", "train.epochs=25", "--out", folder / "run").stderr
    return folder / "run"


def test_the_likelihood_is_near_the_truth_in_the_datas_units(run):
    _, y, branches = ring("new.csv", 300, 1)
    truth = np.log(norm.pdf(y[:, None], branches, 0.05).mean(1) / UNIT).mean()
    (record,) = ebl("eval", run, "--data", "new.csv").records
    assert record["method"] == "grid" and record["log_likelihood"] == pytest.approx(truth, abs=0.08)
    assert record["interval"][0] < record["log_likelihood"] < record["interval"][1]
    assert record["baseline"] == pytest.approx(norm.logpdf(y * UNIT, 0, UNIT * y.std()).mean(), abs=0.02)
    assert record["rmse"] == pytest.approx(record["mse"] ** 0.5)


def test_top_gives_each_branch_once(run):
    _, _, branches = ring("new.csv", 100, 2)
    records = ebl("predict", run, "new.csv", "--top", 2).records
    found = np.array([sorted((top["output"][0] for top in x["top"]), reverse=True) for x in records])
    assert np.mean(np.abs((found - MIDDLE) / UNIT - branches).max(1) < 0.05) > 0.95
    for record in records:
        assert (record["output"], record["energy"]) == (record["top"][0]["output"], record["top"][0]["energy"])
        assert record["energy"] <= min(record["top"][1]["energy"], record["label_energy"] + 1e-3)

    rows = list(csv.DictReader(io.StringIO(ebl("predict", run, "new.csv", "--top", 2, "--format", "csv").stdout)))
    assert [float(row["output"]) for row in rows[:2]] == [top["output"][0] for top in records[0]["top"]]
    ebl("predict", run, "new.csv", "--out", "answers.npy")
    np.testing.assert_allclose(np.load("answers.npy"), [record["output"] for record in records], 1e-6)


def test_label_energy_scores_any_answer(run):
    write("y,x\n6000,0\n5000,0\n,0\n9e9,0\n", "new.csv")
    on, between, blank, far = (record["label_energy"] for record in ebl("predict", run, "new.csv").records)
    assert on + 5 < between < far and blank is None
    assert "label_energy" not in ebl("predict", run, write("x\n0\n", "x.csv")).records[0]


def test_search_and_integrals_agree_with_a_fine_grid(run):
    landscape = Landscape(file.load(run).model, 1)
    arrays, rows, blank = (
        {INPUT: np.float32([-0.8, 0.1, 0.5]).reshape(3, 1, 1, 1)},
        np.arange(3),
        np.full((3, 1), np.nan),
    )
    grid = np.linspace(MIDDLE - 5 * UNIT, MIDDLE + 5 * UNIT, 40_001)
    energies = landscape.at(arrays, rows.repeat(len(grid)), np.tile(grid, 3)[:, None]).reshape(3, -1)
    points, depths = lowest(landscape, arrays, rows, blank)
    np.testing.assert_allclose(points.ravel(), grid[energies.argmin(1)], atol=2)
    np.testing.assert_allclose(depths.ravel(), energies.min(1), atol=1e-3)
    exact = logsumexp(-energies, 1) + np.log(grid[1] - grid[0])
    np.testing.assert_allclose(
        log_integrals(landscape, arrays, rows, blank, Effort(1024, 800)).values, exact, atol=2e-3
    )
    sampled, error, _ = log_integrals(landscape, arrays, rows, blank, Effort(None, 2000, 2))
    assert abs(np.mean(sampled - exact)) < 4 * error < 0.05


def test_a_rows_answer_depends_on_no_other_row_or_thread(run):
    x = np.linspace(-0.9, 0.9, 150)[:, None]
    together, alone = eblcli.load(run, 2).predict(x), eblcli.load(run, 1).predict(x[77:78])
    assert (together.output[77], together.energy[77]) == (alone.output[0], alone.energy[0])


def test_it_is_drawn_and_not_exported(run):
    ebl("show", run, "--out", "surface.png")
    assert Image.open("surface.png").width > 300
    ebl("show", run, "--out", "report.html")
    assert "Energy surface" in Path("report.html").read_text()
    assert "no single pass" in ebl("export", run, "--out", "ring.onnx", status=2).stderr
    assert "depends on the answer" in ebl("predict", run, write("x\n0\n", "x.csv"), "--node", "fit", status=2).stderr


@pytest.mark.parametrize("loss", ["hinge", "perceptron"])
def test_a_margin_or_the_perceptron_loss_digs_wells_at_the_answers(loss):
    _, _, branches = ring("new.csv", 100, 2)
    ring("ring.csv", 1000, 0)
    ebl("train", "many-answers", "data.path=ring.csv", f"loss={loss}", "train.epochs=25")
    records = ebl("predict", "runs/many-answers", "new.csv", "--top", 2).records
    tops = [(np.array([top["output"] for top in record["top"]]) - MIDDLE) / UNIT for record in records]
    misses = np.array([np.abs(found - both).min(0) for found, both in zip(tops, branches, strict=True)])
    assert np.median(misses.min(1)) < 0.1
    assert loss == "perceptron" or np.mean(misses.max(1) < 0.05) > 0.9
    assert "log_likelihood" not in ebl("eval", "runs/many-answers", "--data", "new.csv").records[0]


def test_the_loss_energy_collapses_and_says_so():
    assert "collapsed" in ebl("train", "many-answers", "loss=energy", "train.epochs=3", status=1).stderr


def test_an_answer_of_three_values_is_sampled_and_has_the_same_bits_on_any_threads():
    random = np.random.default_rng(0)
    x = random.normal(size=(1700, 2))
    means = np.c_[x, x.sum(1)]
    y = means * random.choice([-1, 1], (len(x), 1)) + 0.3 * random.normal(size=means.shape)
    truth = np.logaddexp(*(norm.logpdf(y, sign * means, 0.3).sum(1) for sign in (-1, 1))) - np.log(2)
    np.savez("data.npz", x_train=x[:1500], y_train=y[:1500], x_test=x[1500:], y_test=y[1500:])
    for threads in (1, 2):
        ebl("train", "many-answers", "data.path=data.npz", "train.epochs=15", "--threads", threads, "--out", threads)
    np.testing.assert_array_equal(*(file.load(Path(name)).model.weights for name in "12"))
    (record,) = ebl("eval", "1").records
    assert record["method"] == "importance_sampling" and record["sampling_error"] < 0.01
    assert record["log_likelihood"] == pytest.approx(truth[1500:].mean(), abs=0.3)


def test_what_follows_from_a_picture_alone_may_be_any_net():
    random = np.random.default_rng(0)
    sizes, pictures = random.integers(2, 8, 600), random.integers(0, 40, (600, 8, 8), np.uint8)
    for picture, size in zip(pictures, sizes, strict=True):
        picture[:size] += 200
    np.savez("data.npz", x=pictures, y=sizes * random.choice([-1, 1], 600) + random.normal(0, 0.2, 600))
    net = """
        data: {path: data.npz, test: 50}
        input: {normalize: standard}
        nodes:
          seen: {from: input, layers: [convolution: {kernel: 3, maps: 3}, relu, full: 4]}
          fit: {from: [seen, label], layers: [full: 32, silu, full: 32, silu, full: 1]}
        factors: [value: fit]
        train: {epochs: 40, learning_rate: 0.01, schedule: cosine}
    """
    ebl("train", write(net), "--out", "run")
    answers = eblcli.load("run").predict(pictures[:50]).output.ravel()
    assert np.median(np.abs(np.abs(answers) - sizes[:50])) < 0.3


def test_value_also_scores_classes():
    net = "nodes: {fit: {from: [input, label], layers: [full: 32, relu, full: 32, relu, full: 1]}}"
    net += "\ndata: {generate: spirals}"
    result = ebl("train", write(net + "\nfactors: [value: fit]\ntrain: {epochs: 20, learning_rate: 0.01}"))
    assert result.records[-1]["validation_error"] < 0.2
