"""The task of several labels: its energies, its measures, and the commands."""

import csv
import io
import itertools
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support import ebl, recipe_from, write

import eblcli
from eblcli.data.dataset import Description, Split
from eblcli.data.fields import ClassSetField, Fields, RowField
from eblcli.errors import InputError
from eblcli.tasks.multi_label.scores import ap_interval, average_precisions, chance_average_precisions
from eblcli.tasks.registry import task_of

CLASSES = ["blue sky", "green", "red"]
ROWS = Description(Fields(input=RowField(shape=(4, 1, 1)), label=ClassSetField(classes=CLASSES)))
NET = """
data: {path: list.csv, test: 0.3}
layers: [full]
energy: multi_class
loss: nll
train: {epochs: 12, learning_rate: 0.02}
"""
ENERGIES = {  # of a class whose output is g, when it is present (y = 1) or absent
    "energy: multi_class": lambda g, y: g * y,
    "energy: euclidean": lambda g, y: (g - (2 * y - 1)) ** 2 / 2,
    "energy: two_class": lambda g, y: -g * (2 * y - 1),
    "factors: [cross_entropy: [layers, label]]": lambda g, y: np.logaddexp(0, g) - g * y,
}


@pytest.mark.parametrize("energy", ENERGIES)
def test_inference_and_losses_agree_with_trying_every_set(energy):
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(9, 4, 1, 1)).astype(np.float32), ROWS.fields.label.random(9, random)
    for loss in ("nll: 2", "hinge: 3"):
        recipe = recipe_from(f"layers: [full]\n{energy}\nloss: {{{loss}}}")
        model = recipe.model(ROWS)
        scores = task_of(model, recipe, 1).scores(Split.whole(inputs, targets))

        outputs = inputs[:, :, 0, 0] @ model.parameters["layers.0.weight"].T
        sets = np.array([*itertools.product((0, 1), repeat=3)])
        of_sets = ENERGIES[energy](outputs[:, None], sets).sum(2)
        right, wrong = ENERGIES[energy](outputs, targets), ENERGIES[energy](outputs, 1 - targets)
        nll, hinge = right.sum(1) + np.log(np.exp(-2 * of_sets).sum(1)) / 2, (3 + right - wrong).clip(0).sum(1)
        assert scores["loss"] == pytest.approx(nll if "nll" in loss else hinge, abs=1e-4)
        assert scores["energy"] == pytest.approx(of_sets.min(1), abs=1e-4)
        assert ((scores["scores"] < 0) == sets[of_sets.argmin(1)]).all()


@pytest.mark.parametrize(
    ("net", "message"),
    [
        ("layers: [full: 3]\nenergy: rbf", "rbf needs one class for each sample"),
        ("layers: [full: 2]\nenergy: multi_class", "needs 3 for 3 classes"),
        ("layers: [full]\ntrain: {balance: true}", "balancing needs one class"),
        ("nodes: {a: {from: label, layers: [full: 4]}}\nfactors: [euclidean: [a, input]]", "compare `label` itself"),
    ],
)
def test_nets_that_need_one_class_are_refused(net, message):
    with pytest.raises(InputError, match=message):
        recipe_from(net).model(ROWS)


def slow_average_precision(energies, truth):
    return np.mean([truth[energies <= energy].mean() for energy in energies[truth]])


def test_average_precision_and_its_chance_level():
    random = np.random.default_rng(0)
    energies, truth = random.integers(0, 8, (30, 5)), random.random((30, 5)) < [0.5, 0.3, 0.2, 1, 0]
    expected = [slow_average_precision(energies[:, k], truth[:, k]) for k in range(4)]
    assert average_precisions(energies, truth) == pytest.approx([*expected, np.nan], nan_ok=True)

    truth = np.arange(6) < 2
    of_all_orders = [slow_average_precision(np.array(order), truth) for order in itertools.permutations(range(6))]
    assert chance_average_precisions(truth[:, None]) == pytest.approx([np.mean(of_all_orders)])


def test_the_interval_covers_the_truth_and_counts_copies_once(monkeypatch):
    monkeypatch.setattr("eblcli.tasks.multi_label.scores.MAX_RESAMPLES", 200)

    def drawn(count):
        truth = random.random((count, 2)) < [0.2, 0.4]
        return random.normal(size=truth.shape) - 1.5 * truth, truth

    random = np.random.default_rng(0)
    true_value = average_precisions(*drawn(100_000)).mean()
    intervals = [ap_interval(*drawn(80), np.arange(80)) for _ in range(100)]
    assert sum(low <= true_value <= high for low, high in intervals) >= 88
    assert np.mean([high - low for low, high in intervals]) < 0.35

    energies, truth = (np.repeat(array, 9, 0) for array in drawn(40))
    assert np.ptp(ap_interval(energies, truth, np.arange(360) // 9)) > 2 * np.ptp(
        ap_interval(energies, truth, np.arange(360))
    )
    assert ap_interval(-truth[:90].astype(float), truth[:90], np.arange(90))[0] < 0.97


def test_from_a_list_to_answers():
    random, lines = np.random.default_rng(0), ["image,tags"]
    truth = random.random((160, 3)) < 0.4
    pixels = (random.integers(0, 100, (160, 4, 4, 3)) + 150 * truth[:, None, None, ::-1]).astype(np.uint8)
    sets = [np.array(CLASSES)[row].tolist() for row in truth]
    for number, names in enumerate(sets):
        Image.fromarray(pixels[number]).save(f"{number}.png")
        lines.append(f"{number}.png,{';'.join(names)}")
    write("\n".join(lines), "list.csv")

    ebl("dataset", "build", "list.csv", "--out", "built", "test=0.3")
    (shown,) = ebl("dataset", "show", "built").records
    assert sum(counts["red"] for counts in shown["counts"].values()) == truth[:, 2].sum()
    assert sum(shown["no_label"].values()) == (~truth.any(1)).sum()
    (merged,) = ebl("dataset", "build", "built", "--out", "merged", "rename={red: green}", "classes=[green]").records
    assert sum(counts["green"] for counts in merged["counts"].values()) == truth[:, 1:].any(1).sum()

    settings = ["input.normalize=standard", "data.labelled=80"]
    assert ebl("train", write(NET), "--out", "run", *settings).records[-1]["validation_ap"] == 1
    (scored,), (on_built,) = ebl("eval", "run").records, ebl("eval", "run", "--data", "built").records
    assert scored["f1"] == scored["ap"] == scored["interval"][1] == 1 > scored["interval"][0] > scored["baseline"]
    assert scored["f1_by_class"] == dict.fromkeys(CLASSES, 1) and scored["samples"] == on_built["samples"]

    files = [f"{number}.png" for number in range(12)]
    answers = ebl("predict", "run", *files).records
    assert [sorted(answer["labels"]) for answer in answers] == sets[:12]
    chances = np.array([list(answer["probabilities"].values()) for answer in answers])
    rows = list(csv.DictReader(io.StringIO(ebl("predict", "run", *files, "--format", "csv").stdout)))
    assert [row["labels"] for row in rows] == ["; ".join(answer["labels"]) for answer in answers]
    assert [float(row["probability_red"]) for row in rows] == chances[:, 2].tolist()
    assert ebl("predict", "run", "0.png", "--top", 1).records[0]["top"][0]["probability"] == chances[0].max()
    assert eblcli.load("run", 1).predict(pixels[:12]).label_sets == [answer["labels"] for answer in answers]

    ebl("export", "run", "--out", "m.onnx")
    planes = pixels[:12].transpose(0, 3, 1, 2) / np.float32(255)
    (energies,) = onnxruntime.InferenceSession("m.onnx").run(None, {"input": planes})
    assert 1 / (1 + np.exp(energies)) == pytest.approx(chances, abs=1e-4)

    ebl("train", "net.yaml", "--out", "poor", "train.learning_rate=1e-6", "train.epochs=1")
    ebl("show", "poor", "--out", "report.html")
    assert "wrongly given: " in Path("report.html").read_text(encoding="utf-8")
