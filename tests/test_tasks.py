"""A task can be added from outside the package, and every task with labels gives a baseline and an interval."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import ROOT, TINY, ebl, save_image, write

import eblcli
from eblcli.display.content import Section, Table
from eblcli.tasks import registry

RATINGS = (
    "data: {path: d.npz, task: regression}\ntask: ordinal\nlayers: [full]\ntrain: {epochs: 9, learning_rate: 0.03}"
)


class Ordinal(eblcli.SupervisedTask):
    """Answers with a whole number of stars, and is measured by how many stars it is off."""

    name = "ordinal"
    measures = (eblcli.Measure("stars_off"), eblcli.Measure("exact", higher_is_better=True, is_share=True))

    @classmethod
    def suits(cls, model, recipe):
        return bool(model.answer) and model.fields.label.name == "values"

    def answers(self, results):
        return results["output"].round().clip(1, 5)

    def score(self, answers, targets):
        return {"stars_off": abs(answers - targets).mean(1), "exact": (answers == targets).all(1)}

    def trivial_answer(self, targets):
        return np.median(targets, 0)

    def decode(self, results):
        return replace(super().decode(results), labels=["*" * int(stars) for (stars,) in self.answers(results)])

    def report(self, subject):
        stars, counts = np.unique(self.scores(subject.split)["answer"], return_counts=True)
        yield Section("Stars given", [Table(["stars", "times"], list(zip(stars, counts, strict=True)))])


@pytest.fixture
def ratings(monkeypatch):
    monkeypatch.setitem(registry.TASKS, "ordinal", None)  # so that the entry goes when the test ends
    eblcli.register_task(Ordinal)
    x = np.random.default_rng(0).uniform(-1, 1, (700, 3))
    y = (3 + 2 * x[:, 0]).round()
    np.savez("d.npz", x_train=x[:600], y_train=y[:600], x_test=x[600:], y_test=y[600:])
    return x[600:], y[600:]


def test_a_task_from_outside_the_package_trains_evaluates_predicts_and_reports(ratings):
    x, y = ratings
    history = []
    model = eblcli.train(write(RATINGS), out="run", on_epoch=history.append)
    assert history[-1]["validation_stars_off"] < history[0]["validation_stars_off"]
    assert "validation_mse" not in history[-1]

    labels = model.predict(x).labels
    assert [record["label"] for record in ebl("predict", "run", "d.npz").records] == labels

    (record,) = ebl("eval", "run").records
    assert record["stars_off"] == pytest.approx(np.mean(abs(np.array(list(map(len, labels))) - y)))
    assert record["interval"][0] < record["stars_off"] < record["interval"][1] < record["baseline"]
    assert record["baseline"] == pytest.approx(np.mean(abs(y - 3)))

    ebl("show", "run", "--out", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Stars given" in page and "stars off" in page

    ranked = ebl("sweep", "net.yaml", "train.epochs=1,9", "--by", "exact").records
    assert [record["settings"]["train.epochs"] for record in ranked] == ["9", "1"]


@pytest.mark.parametrize(
    ("task", "message"),
    [("ordinal", "does not suit"), ("clasify", "'classify'"), ("regression", "data.task=regression")],
)
def test_a_wrong_task_is_refused_before_a_run_is_made(ratings, task, message):
    assert message in ebl("train", write(TINY), f"task={task}", "--out", "run", status=2).stderr
    assert not Path("run").exists()


def test_ninety_percent_of_forty_means_77_to_96_and_the_baseline_is_from_training(monkeypatch, capsys):
    random = np.random.default_rng(0)
    train, test = np.arange(200) < 50, np.arange(40) < 30  # the commoner class differs
    x_train, x_test = (2 * y[:, None] + random.random((len(y), 2)) - 1.5 for y in (train, test))
    x_test[:4] *= -1
    np.savez("d.npz", x_train=x_train, y_train=train.astype(int), x_test=x_test, y_test=test.astype(int))
    np.savez("other.npz", x=x_test, y=test.astype(int))
    eblcli.train(
        write("data: {path: d.npz}\nlayers: [full]\nenergy: multi_class\ntrain: {learning_rate: 0.1}"), out="run"
    )
    Path("d.npz").unlink()

    (record,) = ebl("eval", "run", "--data", "other.npz").records
    assert (record["error"], record["baseline"], record["baseline_from"]) == (0.1, 0.75, "train")
    assert record["interval"] == pytest.approx(tuple(stats.binomtest(4, 40).proportion_ci(method="wilson")))

    monkeypatch.setattr("eblcli.cli.eval.wants_tables", lambda _: True)
    table = " ".join(ebl("eval", "run", "--data", "other.npz").stdout.split())
    assert "accuracy 90.00% 95% interval: 76.95% to 96.04%" in table and "baseline 75.00%" in table


def test_the_baseline_of_real_answers_is_the_training_mean_in_the_datas_units():
    x = np.random.default_rng(0).normal(size=(120, 2))
    y = 1.7e9 + 3 * x[:, 0] + (np.arange(120) >= 100)
    np.savez("d.npz", x_train=x[:100], y_train=y[:100], x_test=x[100:], y_test=y[100:])
    eblcli.train(write("data: {path: d.npz, validation: 0}\nlayers: [full]\ntrain: {epochs: 1}"), out="run")
    (record,) = ebl("eval", "run").records
    assert record["baseline"] == pytest.approx(np.mean((y[100:] - y[:100].mean()) ** 2), rel=1e-4)
    assert 0 < record["interval"][0] < record["mse"] < record["interval"][1]


def test_the_questions_about_one_picture_are_a_group():
    lines = ["image,question,answer,split"]
    for number in range(30):
        image, split = save_image(f"{number}.png"), "train" if number < 20 else "test"
        lines += [f"{image},question {k},{'ab'[number % 2]},{split}" for k in range(8)]
    write("\n".join(lines), "d.csv")
    eblcli.train(write("data: {path: d.csv}\nlayers: [full]\nenergy: multi_class\ntrain: {epochs: 1}"), out="run")
    (record,) = ebl("eval", "run").records
    of_pictures = stats.binomtest(round(10 * record["error"]), 10).proportion_ci(method="wilson")
    assert record["samples"] == 80 and record["interval"] == pytest.approx(tuple(of_pictures))


def test_a_model_of_format_1_gets_its_baseline_from_its_data_or_else_from_the_scored_samples():
    shutil.copytree(ROOT / "tests/fixtures/format-1/classifier", "run")
    assert ebl("eval", "run").records[0]["baseline_from"] == "train"
    for number in range(10):
        save_image(f"other/{eblcli.load('run').classes[number < 3]}/{number}.png")
    (record,) = ebl("eval", "run", "--data", "other").records
    assert (record["baseline"], record["baseline_from"]) == (0.3, "scored")


def coco_file(name, boxes):
    """Pictures of two sizes, each with one box, which is given for a side of 40 pixels."""
    images, annotations = [], []
    for number, box in enumerate(boxes):
        zoom = 1 + number % 2
        path = save_image(f"{name}-{number}.png", size=(40 * zoom, 40 * zoom))
        images.append({"id": number, "file_name": str(path), "width": 40 * zoom, "height": 40 * zoom})
        annotations.append({"id": number, "image_id": number, "category_id": 1, "bbox": [zoom * v for v in box]})
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "cat"}]}
    return write(json.dumps(content), f"{name}.json")


def test_a_detectors_baseline_is_the_best_fixed_box_of_its_training_pictures():
    left, right = [1, 10, 14, 14], [24, 10, 14, 14]
    train, other = coco_file("a", [left] * 8 + [right] * 3), coco_file("b", [left] * 2 + [right] * 6)
    net = write(
        f"data: {{path: {train}}}\ninput: {{size: 12}}\nlayers: [full]\nenergy: multi_class\ntrain: {{epochs: 1}}"
    )
    eblcli.train(net, out="run")
    (record,) = ebl("eval", "run", "--data", other).records
    assert (record["baseline"], record["baseline_from"]) == (pytest.approx((2 / 8) ** 2), "train")
    assert record["interval"][0] <= record["ap"] <= record["interval"][1]

    results = write(json.dumps([{"image_id": 0, "category_id": 1, "bbox": left, "score": 1}]), "results.json")
    (record,) = ebl("eval", results, "--data", other).records
    assert (record["baseline"], record["baseline_from"]) == (pytest.approx((6 / 8) ** 2), "scored")


def test_the_baseline_of_questions_reads_the_question():
    lines = ["image,question,answer,split"]
    for number in range(20):
        image, split = save_image(f"{number}.png"), "train" if number < 12 else "test"
        lines += [f"{image},what colour,red,{split}", f"{image},what shape,{'box' if number % 4 else 'ring'},{split}"]
    write("\n".join(lines), "d.csv")
    nodes = "nodes: {both: {from: [input, question], layers: [full]}}\nfactors: [multi_class: [both, label]]\n"
    eblcli.train(write(nodes + "data: {path: d.csv}\ntrain: {epochs: 1}"), out="run")
    assert ebl("eval", "run").records[0]["baseline"] == 2 / 16
