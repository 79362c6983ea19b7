"""A net learns from another model's energies."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from patches import COLORS, SMALL_NET, picture, save_pictures
from PIL import Image
from support import described, described_as, ebl, recipe_from, stop_at_every_turn, trainer_for, write

import eblcli
from eblcli.data.dataset import Split
from eblcli.data.distortions import Distortions
from eblcli.data.fields import ClassField, ClassSetField
from eblcli.engine.executor import Executor
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor
from eblcli.inference.evidence import Evidence
from eblcli.learning.distillation.loss import TEACHER, Lesson
from eblcli.learning.objectives.feed import Feed
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.teaching import Distillation
from eblcli.learning.records.run import Run
from eblcli.learning.training import start
from eblcli.learning.training.trainer import Trainer
from eblcli.model import file
from eblcli.tasks.registry import task_of

FLAT_TOP = SMALL_NET.replace("global_average_pool", "average_pool: 6")


@pytest.fixture(scope="module")
def school(tmp_path_factory):
    """A folder with the run `teacher`, and the `data` that it trained on."""
    with chdir(folder := tmp_path_factory.mktemp("school")):
        save_pictures("data", 90, size=(48, 48), side=12)
        list(trainer_for(SMALL_NET, "data.path=data", "data.validation=0", "input.fit=crop", out="teacher").epochs())
    return folder


@pytest.fixture(autouse=True)
def own_features(tmp_path, monkeypatch):
    monkeypatch.setattr("eblcli.learning.frozen.cache.cache_folder", lambda: tmp_path / "cache")


def student(school, *assignments, net=SMALL_NET, **options):
    return trainer_for(net, f"train.teacher={school}/teacher", "input.size=16", *assignments, **options)


def begun(school, *assignments):
    recipe = recipe_from(SMALL_NET, f"train.teacher={school}/teacher", *assignments)
    prepared = start.begin(recipe, [], "run", None, 1, task_of)
    prepared.claim.close()
    return prepared.stages.datasets[0]


def log_softmax(logits, axis):
    return logits - np.log(np.exp(logits).sum(axis, keepdims=True))


@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize("net", [SMALL_NET, FLAT_TOP], ids=["by place", "whole"])
def test_the_loss_is_the_divergence_at_each_place_with_a_share_of_the_labels(net, is_set):
    label, random = (ClassSetField if is_set else ClassField)(classes=list(COLORS)), np.random.default_rng(0)
    recipe = recipe_from(net, "loss={nll: 2}")
    model = recipe.model(described_as((3, 24, 24), label))
    inputs, teacher = random.random((6, 3, 24, 24), np.float32), 3 * random.standard_normal((6, 3, 12, 12), np.float32)
    split = Split.whole(inputs, np.r_[label.random(4, random), label.blank(2)], **{TEACHER: teacher})

    def losses(settings):
        loss = Objective(model, recipe.loss, Distortions(), lacks_labels=True, distillation=settings).loss
        return next(Feed(model, split).outputs(Executor(model.layout, {"": loss}, 1), split.rows))[1][""].ravel()

    if net == SMALL_NET:
        maps = Predictor(model, 1, "layers.4", alone=True).all_of("output", inputs).reshape(6, 8, 12, 12)
        energies = np.einsum("km,smrc->skrc", model.parameters["layers.6.weight"], maps)
    else:
        energies = Predictor(model, 1).all(inputs)["scores"][..., None, None]
        teacher = teacher.mean((2, 3), keepdims=True)
    mine, theirs = (
        log_softmax(-np.stack([0 * x, x]) / 3, 0) if is_set else log_softmax(-x[None] / 3, 2)
        for x in (2 * energies, teacher)
    )
    expected = 0.75 * 9 * (np.exp(theirs) * (theirs - mine)).sum((0, 2)).mean((1, 2)) + 0.25 * losses(None)
    assert not losses(None)[4:].any()
    np.testing.assert_allclose(losses(Distillation(temperature=3, labels=0.25)), expected, rtol=1e-3)


@pytest.mark.parametrize("sides", [(24, 24), (24, 48)])
def test_the_teachers_energies_move_and_mix_as_the_picture_does(sides):
    """Here they are the picture itself, shrunk. So they must still be, after all that is done to both."""
    model, cell = recipe_from(SMALL_NET, f"input.size={list(sides)}").model(described((3, *sides))), sides[1] // 12
    rows, columns, random = *np.indices(sides) / 24, np.random.default_rng(0)
    down, across, level = random.uniform(-1, 1, (3, 40, 3, 1, 1))
    inputs = (down * rows + across * columns + level).astype(np.float32)

    def shrunk(x):
        return x.reshape(40, 3, -1, cell, 12, cell).mean((3, 5))

    split = Split.whole(inputs, np.zeros(40, np.int32), **{TEACHER: shrunk(inputs)})
    distortions = Distortions(shift=4, scale=0.4, stretch=0.2, rotation=40, flip=True, flip_vertical=True, share=0.8)
    lesson = Lesson(model, inputs.dtype, distortions, Distillation(mix=True))
    executor = Executor(model.layout, {"picture": lesson.input, "energies": lesson.energies}, 1)
    _, results = next(Feed(model, split).outputs(executor, split.rows))
    assert np.abs(results["picture"] - inputs).mean() > 0.3
    assert np.abs(shrunk(results["picture"]) - results["energies"]).mean() < 0.015


def test_the_teacher_sees_the_files_and_its_classes_are_matched_by_name(school):
    made = save_pictures("data", 36, seed=2, size=(96, 48), side=12)
    shutil.rmtree("data/blue")
    write(
        "\n".join(["image,label", *(f"{path},{color}" for path, (color, _) in made.items() if color != "blue")]),
        "l.csv",
    )
    dataset = begun(
        school, "data.path=l.csv", "data.classes=[red, green]", "input={size: 12, color: grey, fit: resize}"
    )
    train, teacher = dataset.splits["train"], file.load(school / "teacher").model
    assert dataset.fields.classes == ["red", "green"]
    originals = np.stack([teacher.net.input.fit_image(path) for path in train.files[train.rows]])
    expected = Predictor(teacher, 1).all(originals)["scores"][:, [2, 1]]
    maps = train.arrays[TEACHER][train.rows]
    np.testing.assert_allclose(maps[..., 3:9].mean((2, 3)), expected, atol=0.15 * np.abs(expected).max())

    in_view = 0  # the teacher crops, and the student stretches
    for path, energies, label in zip(train.files[train.rows], maps, train.targets[train.rows], strict=True):
        x, y = made[Path(path).resolve().relative_to(Path.cwd())][1]
        if 32 <= x <= 64:
            row, column = np.unravel_index((energies[label] - energies[1 - label]).argmin(), (12, 12))
            in_view += 1
            assert abs(8 * column + 4 - x) <= 12 and abs(4 * row + 2 - y) <= 12
    assert in_view >= 2


def test_the_teacher_sees_arrays_before_they_are_shrunk(school):
    random = np.random.default_rng(0)
    pictures = np.stack([picture(random, {name: (12, 12)}) for name in list(COLORS) * 3])
    np.savez("data.npz", x=pictures[:6], y=list(COLORS) * 2)
    np.save("more.npy", pictures[6:])
    train = begun(school, "data={path: data.npz, unlabelled: more.npy, validation: 0}", "input.size=8").splits["train"]
    expected = eblcli.load(school / "teacher", 1).predict(pictures).class_energies
    np.testing.assert_allclose(train.arrays[TEACHER][train.rows].mean((2, 3)), expected, atol=1e-3)


@pytest.mark.parametrize(
    "net", [SMALL_NET, FLAT_TOP.replace("average_pool: 6", "average_pool: 4")], ids=["place", "whole"]
)
def test_a_folder_without_labels_is_enough_and_the_student_then_needs_no_teacher(school, net):
    shutil.copytree(school / "teacher", "teacher")
    save_pictures("heap", 120, seed=3, size=(48, 48), side=12, by_class=False)
    save_pictures("test", 30, seed=4, size=(48, 48), side=12)
    arguments = [write(net), "data.path=heap", "input.size=16", "train.teacher=teacher", "train.epochs=20"]
    ebl("check", *arguments)
    assert "validation_error" in ebl("train", *arguments, "--out", "run").records[-1]
    ebl("train", "run", "--resume", "train.epochs=21")
    shutil.rmtree("teacher")
    assert ebl("eval", "run", "--data", "test").records[0]["error"] < 0.1
    assert "no labels" in ebl("eval", "run", status=2).stderr


def test_unlabelled_pictures_teach_what_the_labelled_ones_lack(school):
    save_pictures("few", 3, seed=5, size=(48, 48), side=12)
    Image.new("RGB", (48, 48)).save("few/red/2.png")  # so only the unlabelled pictures show what red is
    save_pictures("heap", 90, seed=3, size=(48, 48), side=12, by_class=False)
    list(student(school, "data={path: few, unlabelled: heap}", "train.epochs=20").epochs())
    test = save_pictures("test", 30, seed=4, size=(48, 48), side=12)
    answers = eblcli.load("run", 1).predict(np.stack([Image.open(path) for path in test])).labels
    assert np.mean(np.array(answers) == [color for color, _ in test.values()]) > 0.9


def test_what_the_teacher_trained_on_neither_validates_nor_tests_the_student(school):
    shutil.copytree(school / "data", "mixed")
    for path in save_pictures("new", 60, seed=6, size=(48, 48), side=12):
        shutil.copy(path, Path("mixed", path.parent.name, f"new{path.name}"))
    splits = begun(school, "data={path: mixed, validation: 0.3}").splits
    assert len(splits["train"]) + len(splits["validation"]) == 150
    assert {Path(path).name[:3] for path in splits["validation"].files[splits["validation"].rows]} == {"new"}

    list(student(school, "data.path=new", "train.epochs=1").epochs())  # which never loads the teacher's pictures
    assert "cannot test it" in ebl("eval", "run", "--data", school / "data", status=2).stderr


def test_a_resumed_run_asks_the_teacher_nothing_and_ends_alike(school, monkeypatch):
    settings = [f"data.path={school}/data", "train.epochs=2", "train.distortions={shift: 2, flip: true}"]
    list(student(school, *settings, out="whole", threads=2).epochs())
    monkeypatch.setattr(Evidence, "along", None)
    assert stop_at_every_turn(student(school, *settings), lambda resumed, _: Trainer(resumed, 1)) > 1
    assert np.array_equal(file.load(Path("run")).model.weights, file.load(Path("whole")).model.weights)


def test_a_run_resumes_with_its_teacher_moved_and_not_with_another(school):
    shutil.copytree(school / "teacher", "moved")
    list(student(school, f"data.path={school}/data", "train.epochs=1").epochs())
    start.resume(None, [("train.teacher=moved", str(Path.cwd()))], Run(Path("run")), 1, task_of).claim.close()
    stored = file.load(Path("moved"))
    stored.model.weights[0] += 1
    file.save(stored, Path("moved/best.safetensors"))
    with pytest.raises(InputError, match="the teacher has changed"):
        start.resume(None, [], Run(Path("run")), 1, task_of)


def test_one_stage_may_be_taught_and_the_next_not(school):
    stages = f"stages: [train: {{epochs: 1, teacher: {school}/teacher}}, train: {{epochs: 1}}]"
    trainer = trainer_for(SMALL_NET + stages, f"data.path={school}/data", "data.labelled=9")
    assert [len(dataset.splits["train"]) for dataset in trainer._stages.datasets] == [90, 9]
    assert [line["stage"] for line in trainer.epochs()] == [0, 1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["train.teacher=nowhere"], "train.teacher: There is no model at"),
        (["data.rename={red: rod}"], "the class 'rod', which the teacher does not know"),
        (["data.path=rows.npz", "input={}", "layers=[full]"], "only a classifier of pictures can have one"),
        (["train.solve=true"], "can have no teacher"),
        (["train.distillation.labels=1"], "less than 1"),
        (["--out", "teacher", "--force"], "would replace its own teacher"),
    ],
)
def test_what_cannot_be_taught_is_refused_before_a_run_is_made(school, settings, message):
    shutil.copytree(school / "teacher", "teacher")
    np.savez("rows.npz", x=np.eye(9), y=list(COLORS) * 3)
    arguments = [write(SMALL_NET), f"data.path={school}/data", "train.teacher=teacher", *settings]
    assert message in ebl("train", *arguments, status=2).stderr
    assert not Path("runs").exists() and Path("teacher/best.safetensors").exists()


def test_the_template_says_so_if_it_has_no_teacher():
    result = ebl("train", "photos-student", "data.generate.shapes={size: 96, train: 20, test: 0}", "train.epochs=1")
    assert "There is no teacher" in result.stderr
