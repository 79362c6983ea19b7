"""What a net does when the user says little: it learns something sound, or says that it has not."""

import numpy as np
import pytest
from PIL import Image
from support import described, ebl, recipe_from, write

import eblcli
from eblcli.data.dataset import Split
from eblcli.data.distortions import Distortions
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout
from eblcli.learning.training.best_model import is_clearly_better
from eblcli.tasks.registry import task_of

LINEAR = "layers: [full]\ntrain: {epochs: 30, learning_rate: 3e-2, schedule: cosine}\n"


def table(name, **columns):
    rows = zip(*columns.values(), strict=True)
    return write("\n".join([",".join(columns), *(",".join(map(str, row)) for row in rows)]), name)


def outputs(*arguments):
    return [record["output"][0] for record in ebl("predict", *arguments).records]


@pytest.mark.parametrize(
    ("net", "loss"),
    [
        ("layers: [full]", "energy"),
        ("layers: [full]\nfactors: [cross_entropy: [layers, label]]", "energy"),
        ("layers: [full]\nenergy: multi_class", "nll"),
        ("layers: [full]\nenergy: rbf", "nll"),
        ("layers: [full]\nenergy: two_class", "nll"),
        ("nodes: {fit: {from: [input, label], layers: [full: 1]}}\nfactors: [euclidean: {of: fit}]", "nll"),
        ("nodes: {drawn: {from: label, layers: [full]}}\nfactors: [euclidean: [drawn, input]]", "energy"),
        (
            "nodes: {a: {from: input, layers: [full: 2]}, b: {from: partner, like: a}}\nfactors: [euclidean: [a, b]]",
            "nll",
        ),
    ],
)
def test_a_net_without_a_loss_gets_a_safe_one(net, loss):
    recipe = recipe_from(net)
    assert (recipe.loss.name, recipe.warnings()) == (loss, [])
    assert recipe.model(described((1, 4, 4), 2)).layout.size


def test_each_stage_gets_its_own_safe_loss():
    nodes = "nodes: {code: {from: input, layers: [full]}, again: {from: code, layers: [full]}}\n"
    recipe = recipe_from(
        nodes + "stages: [factors: [euclidean: [again, input]], factors: [multi_class: [code, label]]]"
    )
    stored = type(recipe).model_validate(recipe.plain())
    assert [stored.staged(number).loss.name for number in (0, 1)] == ["energy", "nll"]


def test_a_net_for_which_no_loss_is_safe_is_refused():
    x = np.random.default_rng(0).normal(size=(40, 2))
    with pytest.raises(eblcli.InputError, match="no loss is safe"):
        eblcli.train(write("layers: [full]\nfactors: [dot: [layers, label]]"), x, x[:, 0])


def test_cross_entropy_of_real_targets_is_logistic_regression():
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    table("t.csv", x=x, target=(random.random(3000) < 1 / (1 + np.exp(-2 * x))).astype(float))
    net = write(
        LINEAR + "factors: [cross_entropy: [layers, label]]\ndata: {path: t.csv, task: regression, validation: 0}"
    )
    assert 0 < ebl("train", net, "--out", "run").records[-1]["loss"] < np.log(2)
    assert outputs("run", table("new.csv", x=[-1, 0, 1])) == pytest.approx([0.119, 0.5, 0.881], abs=0.04)
    table("t.csv", x=x, target=3 * x)
    assert "must lie from 0 to 1" in ebl("train", net, status=2).stderr


@pytest.mark.parametrize("settings", [["loss=energy"], ["loss=energy", "energy=multi_class"]])
def test_a_run_that_collapses_says_so_and_its_model_gives_no_answers(settings):
    result = ebl("train", "spirals", *settings, "train.epochs=6", "--out", "run", status=1)
    assert len(result.records) == 6 and "Training collapsed" in result.stderr.splitlines()[-1]
    np.save("points.npy", np.zeros((3, 2)))
    for model in ("run", "run/last.safetensors"):
        assert "collapsed" in ebl("predict", model, "points.npy", status=2).stderr
    assert ebl("eval", "run").records[0]["collapsed"]
    ebl("show", "run", "--out", "surface.png")
    ebl("train", "run", "--resume", status=1)


def test_a_risky_pair_that_did_not_collapse_answers():
    x = np.random.default_rng(0).normal(size=(200, 2))
    model = eblcli.train(write(LINEAR + "energy: multi_class\nloss: perceptron"), x, np.where(x[:, 0] > 0, "yes", "no"))
    assert model.predict(np.array([[2.0, 0], [-2, 0]])).labels == ["yes", "no"]


def test_balance_leaves_probabilities_at_the_classes_real_shares():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2000, 2)), np.where(np.arange(2000) % 10, "no", "yes")
    model = eblcli.train(write(LINEAR + "energy: multi_class"), x, y, settings={"train.balance": True})
    assert model.predict(x).class_probabilities[:, 1].mean() == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("offsets", [np.random.default_rng(1).normal(0, 1e-12, 300), np.zeros(300)])
def test_a_nearly_constant_column_cannot_swamp_an_answer_and_a_trend_goes_on(offsets):
    random = np.random.default_rng(0)
    x = random.uniform(0, 2, 300)
    table("t.csv", x=x, offset=offsets, target=2 * x + random.normal(0, 0.05, 300))
    ebl("train", write(LINEAR), "data.path=t.csv", "--out", "run")
    new = table("new.csv", x=[1, 1, 1, 50], offset=[0, 0.001, -1e6, 0])
    assert outputs("run", new) == pytest.approx([2, 2, 2, 100], rel=0.04)


def test_weights_from_another_run_follow_the_columns_names():
    a, b, c = np.random.default_rng(0).normal(size=(3, 200)) * [[1], [100], [1]]
    table("old.csv", a=a, b=b, target=3 * a + b / 100)
    ebl("train", write(LINEAR), "data.path=old.csv", "--out", "old")
    still = ["train.epochs=1", "train.learning_rate=0", "--from", "old"]
    table("new.csv", B=b, target=3 * a + b / 100, a=a)
    assert ebl("train", "net.yaml", "data.path=new.csv", *still).records[0]["validation_mse"] < 0.01
    table("other.csv", a=a, c=c, target=a)
    assert "No weights" in ebl("train", "net.yaml", "data.path=other.csv", *still, status=2).stderr


def test_an_earlier_model_is_kept_only_if_it_is_better_by_more_than_chance():
    recipe = recipe_from("layers: [full]\nenergy: multi_class")
    models = [recipe.model(described((1, 1, 1), 2)) for _ in range(3)]
    for model, boundary in zip(models, (50, 52, 70), strict=True):
        model.parameters["layers.0.weight"][:, 0], model.parameters["layers.0.bias"][:] = [1, 0], [0.5 - boundary, 0]
    split = Split.whole(np.arange(100, dtype=np.float32).reshape(-1, 1, 1, 1), np.arange(100) // 50)
    tasks = [task_of(model, recipe, 1) for model in models]
    assert [is_clearly_better(tasks[0], last, split) for last in tasks] == [False, False, True]


def test_the_last_model_is_kept_unless_it_has_overfitted():
    random = np.random.default_rng(0)
    x, net = random.normal(size=(300, 20)), write("layers: [full: 128, relu, full]\ndata: {validation: 0.5}")
    settings = {"train.epochs": 40, "train.learning_rate": 3e-3}
    for targets, is_last in ((random.normal(size=300), False), (np.where(x[:, 0] > 0, "yes", "no"), True)):
        best = eblcli.train(net, x, targets, settings=settings)
        last = eblcli.load(best.path / "last.safetensors")
        assert np.array_equal(best.predict(x, node="layers").output, last.predict(x, node="layers").output) == is_last


def mirrored(random, label):
    pixels = random.integers(0, 60, (48, 48))
    pixels[14:34, 10:14] = pixels[22:26, 10:38] = 220
    return pixels[:, ::-1] if label else pixels


def marked_at_the_end(random, label):
    pixels = random.integers(0, 60, (32, 128))
    pixels[8:24, 6:22] += 180 * label
    return pixels


@pytest.mark.parametrize("draw", [mirrored, marked_at_the_end])
def test_the_photos_template_keeps_what_tells_the_classes_apart(draw):
    random = np.random.default_rng(0)
    for split, count in (("train", 100), ("test", 30)):
        for number in range(count):
            path = write("", f"d/{split}/{number % 2}/{number}.png")
            Image.fromarray(draw(random, number % 2).astype(np.uint8)).save(path)
    ebl("train", "photos", "data.path=d")
    assert ebl("eval", "runs/photos").records[0]["error"] < 0.05


def test_a_share_of_the_samples_stays_undistorted():
    picture = np.random.default_rng(0).random((1, 1, 8, 8), np.float32)
    x = Distortions(shift=2, contrast=0.3, share=0.6).apply(ops.samples("inputs", (1, 8, 8), picture.dtype))
    seen = Executor(Layout({}), {"x": x}, 1).run({"inputs": picture}, np.zeros(2000, int), np.arange(2000))["x"]
    assert (seen == picture).all((1, 2, 3)).mean() == pytest.approx(0.4, abs=0.04)


def test_eval_of_many_classes_lists_only_the_cells_that_occur():
    random = np.random.default_rng(0)
    np.savez("d.npz", x=random.normal(size=(2000, 4)), y=[f"k{number % 1000}" for number in range(2000)])
    ebl("train", write("layers: [full]\ndata: {path: d.npz, test: 0.3}\ntrain: {epochs: 1}"), "--out", "run")
    result = ebl("eval", "run")
    (record,) = result.records
    wrong = sum(count for truth, answer, count in record["confusion_cells"] if truth != answer)
    assert wrong == round(record["error"] * record["samples"]) and len(result.stdout) < 50_000
