"""The Baby AI generator against an independent reading of its questions, and text as input."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import ebl, load, save_image, trainer_for, write

from eblcli.data.fields import QUESTION, TOPIC, WordsField
from eblcli.data.fields.words import words_of
from eblcli.data.generators.babyai.generator import BabyAi
from eblcli.data.generators.babyai.plan import ANSWERS, COLORS, TOPICS
from eblcli.errors import InputError

SHAPES = ["rectangle", "ellipse", "triangle"]
THING = r"((?:\w+ ){0,2}?(?:object|figure|rectangle|ellipse|triangle|square|circle)(?: on the \w+| at the \w+)?)"
NAMED = re.compile(rf"\b(?:an?|the) (?!shape|size|colou?r|left|right|top|bottom){THING}")
ALTERNATIVES = re.compile(r"(?:on|at) the \w+ or (?:on|at) the (\w+)")


def figures_of(layout, row):
    """In pixels of a 32×32 picture."""
    for k in np.flatnonzero(layout.is_drawn[row]):
        (x, y), sides = 32 * layout.centers[row, k], np.linalg.svd(layout.maps[row, k])[1]
        shape, area = SHAPES[layout.shapes[row, k]], 1024 * layout.areas[row, k]
        regular = {"rectangle": "square", "ellipse": "circle"}.get(shape) if np.isclose(*sides) else None
        yield {
            "colour": list(COLORS)[layout.colors[row, k]],
            "shape": shape,
            "area": area,
            "x": x,
            "y": y,
            "regular": regular,
        }


def fit(word, figure):
    """1 if the word plainly fits, −1 if it plainly does not, and 0 if one might wonder."""
    if word in COLORS or word in SHAPES:
        return 1 if word in (figure["colour"], figure["shape"]) else -1
    if word in ("square", "circle"):
        return (
            1 if word == figure["regular"] else min(0, fit({"square": "rectangle", "circle": "ellipse"}[word], figure))
        )
    if word in ("small", "little", "big", "large"):
        return (int(figure["area"] >= 67) - int(figure["area"] <= 50)) * (1 if word in ("big", "large") else -1)
    if word in ("left", "right", "top", "bottom"):
        place = figure["x" if word in ("left", "right") else "y"]
        return (int(place >= 18) - int(place <= 14)) * (1 if word in ("right", "bottom") else -1)
    return 1


def answer_to(question, figures):
    text = question.lower()
    axis, meant = ALTERNATIVES.search(text), []
    for phrase in NAMED.findall(ALTERNATIVES.sub("", text)):
        (figure,) = [f for f in figures if min(fit(word, f) for word in phrase.split()) >= 0]
        assert all(fit(word, figure) == 1 for word in phrase.split())
        meant.append(figure)
    if len(meant) == 2:
        first, second = meant[::-1] if text.startswith("compared") else meant
        assert max(first["area"] / second["area"], second["area"] / first["area"]) >= 1.4
        return "relative_size", "bigger" if first["area"] > second["area"] else "smaller"
    if re.search("colou?r|shape", text):
        return (topic := "shape" if "shape" in text else "colour"), meant[0][topic]
    choices = ("small", "big") if not axis else ("left", "right") if axis[1] in ("left", "right") else ("top", "bottom")
    (answer,) = [word for word in choices if fit(word, meant[0]) == 1]
    return "location" if axis else "size", answer


def check_answers(generator, count):
    plan, layout, questions = generator.draw(count, np.random.default_rng(0))
    for row, question in enumerate(questions):
        expected = list(TOPICS)[plan.topics[row]], ANSWERS[plan.answers[row]]
        assert answer_to(question, list(figures_of(layout, row))) == expected, question
    return plan, layout, questions


def test_every_answer_follows_from_the_scene():
    plan, _, questions = check_answers(BabyAi(), 3000)
    assert set(plan.answers) == set(range(len(ANSWERS)))
    for question, answer in zip(questions, plan.answers, strict=True):
        assert ANSWERS[answer] not in words_of(question) or " or " in question


@settings(max_examples=25)
@given(
    st.fixed_dictionaries(dict.fromkeys(["color", "shape", "area", "place", "elongation", "rotation"], st.booleans())),
    st.integers(1, 3),
)
def test_each_switch_holds_its_trait_still(switches, objects):
    try:
        generator = BabyAi(objects=objects, **switches)
    except InputError:
        reject()
    _, layout, _ = check_answers(generator, 100)
    sides = np.linalg.svd(layout.maps[:, 0])[1]
    traits = {"color": layout.colors, "shape": layout.shapes, "area": layout.areas, "place": layout.centers}
    varies = {name: np.ptp(values[:, 0], axis=0).max() > 1e-9 for name, values in traits.items()}
    varies |= {
        "elongation": np.ptp(sides, axis=1).max() > 1e-9,
        "rotation": np.abs(layout.maps[layout.shapes < 2][:, 0, 1]).max() > 0,
    }
    assert varies == switches
    assert (layout.is_drawn.sum(1) == objects).all()


def test_the_pictures_show_the_scenes():
    _, layout, _ = BabyAi().draw(60, np.random.default_rng(1))
    for row, picture in enumerate(layout.pictures(128)):
        parts, count = ndimage.label(picture.max(0) > 0, np.ones((3, 3)))
        figures = list(figures_of(layout, row))
        assert count == len(figures)
        for figure in figures:
            x, y = int(4 * figure["x"]), int(4 * figure["y"])
            cover = picture.max(0) / max(COLORS[figure["colour"]]) * (parts == parts[y, x])
            assert tuple(picture[:, y, x]) == COLORS[figure["colour"]]
            assert cover.sum() / 16 == pytest.approx(figure["area"], rel=0.01)
            assert (np.array(ndimage.center_of_mass(cover)) + 0.5) / 4 == pytest.approx(
                [figure["y"], figure["x"]], abs=0.05
            )


def test_answers_are_balanced_and_the_words_tell_nothing():
    dataset = BabyAi(size=16, train=12_000, test=0).samples()
    split = dataset.splits["train"]
    groups = defaultdict(Counter)
    for words, topic, answer in zip(split.arrays[QUESTION], split.arrays[TOPIC], split.targets, strict=True):
        for word in set(words):
            groups[topic, ANSWERS[answer] in ("top", "bottom"), word][answer] += 1
    for (topic, *_), counts in groups.items():
        expected = counts.total() / [6, 3, 2, 2, 2][topic]
        assert max(abs(count - expected) for count in counts.values()) < 4.5 * expected**0.5


def test_no_scene_is_in_two_splits():
    still = dict.fromkeys(["area", "place", "elongation", "rotation"], False)
    splits = BabyAi(objects=1, train=12, test=200, **still).samples().splits
    train, test = ({picture.tobytes() for picture in split.inputs[split.rows]} for split in splits.values())
    assert len(train | test) == len(train) + len(test) == 18


def test_words():
    language = WordsField.of(["Isn’t it RED?", "is it big, or not"])
    words, unknown = language.encode(["it  is... Mauve RED!"])
    assert (language.text(words[0]), unknown, language.length) == ("it is red", ["mauve"], 5)
    assert words_of("'रंग' क्या? 红色") == ["रंग", "क्या", "红", "色"]
    assert "isn't" in language.vocabulary
    with pytest.raises(InputError, match="up to 5 words"):
        language.encode(["it " * 6])


def test_files_and_a_built_dataset_hold_the_same_questions():
    counts = "train=30", "validation=5", "test=5", "objects=2"
    ebl("dataset", "generate", "babyai", *counts, "--out", "built")
    ebl("dataset", "generate", "babyai", *counts, "--images", "--out", "files")

    def contents(dataset):
        split, fields = dataset.splits["test"], dataset.fields
        asked = [
            (fields.question.text(split.arrays[QUESTION][k]), fields[TOPIC].classes[split.arrays[TOPIC][k]])
            for k in split.rows
        ]
        return asked, [fields.classes[k] for k in split.targets[split.rows]], split.inputs[split.rows].tobytes()

    assert contents(load("files")) == contents(load("files/questions.csv")) == contents(load("built"))


OWN = """
nodes:
  words: {from: question, layers: [embedding: 4, full: 8]}
  both: {from: [words, input], layers: [full: 16, relu, full]}
factors: [multi_class: [both, label]]
loss: nll
train: {epochs: 40, learning_rate: 0.02}
"""


def test_a_users_own_questions_from_a_spreadsheet():
    lines = ["My questions;;", "Answer;Image;Question"]
    for number in range(40):
        save_image(f"{number}.png", value=30 + 180 * (number % 2) + number, size=(2, 2))
        lines += [
            f"{['No', 'yes'][number % 2]};{number}.png;Is it light?",
            f"{['Yes!', 'no'][number % 2]};{number}.png;is it DARK",
        ]
    write("\n".join([*lines, "yes;1.png;"]), "asked.csv")
    result = ebl("train", write(OWN), "data.path=asked.csv", "--out", "run")
    assert result.records[-1]["validation_error"] == 0
    assert "line 83: a question needs" in result.stderr
    result = ebl("predict", "run", "0.png", "1.png", "--question", "Is it quite dark?")
    assert [(record["label"], record["unknown_words"]) for record in result.records] == [
        ("yes", ["quite"]),
        ("no", ["quite"]),
    ]
    assert result.stderr.count("quite") == 1
    assert "--question" in ebl("predict", "run", "0.png", status=2).stderr
    write("image,question,answer,topic\n0.png,A dark one is it,yes,dark\n0.png,is it light,yes,light", "other.csv")
    assert ebl("eval", "run", "--data", "other.csv").records[0]["error_by_topic"]["light"] == 1


def test_a_net_that_reads_questions_refuses_data_without():
    with pytest.raises(InputError, match="reads `question`, and the data has none"):
        trainer_for(OWN, "data.generate=linear")


def test_a_curriculum_moves_on_when_its_measure_is_reached():
    easy = "{data: {generate: {babyai: {objects: 1, topics: colour}}}, train: {until: 0.3, epochs: 30}}"
    data = "data.generate.babyai={size: 16, train: 600, validation: 100, test: 0, place: false}"
    metrics = list(trainer_for(OWN, data, f"stages=[{easy}, {{train: {{epochs: 1}}}}]").epochs())
    assert [line["stage"] for line in metrics] == [0] * (len(metrics) - 1) + [1]
    assert [line["validation_error"] <= 0.3 for line in metrics[:-1]] == [False] * (len(metrics) - 2) + [True]


def test_the_multi_path_belief_net_fills_in_either_side():
    data = "data.generate.babyai={train: 3000, validation: 200, test: 0, objects: 1, topics: colour, place: false}"
    assert ebl("train", "babyai-dbn", data, "--out", "run").records[-1]["validation_error"] < 0.2
    save_image("red.png", np.pad(np.full((8, 8, 3), COLORS["red"]), [(12, 12), (12, 12), (0, 0)]), (32, 32), "RGB")
    assert "knows no word" in ebl("sample", "run", "--question", "Quelle couleur?", status=2).stderr
    records = ebl("sample", "run", "--image", "red.png", "--steps", 100, "--count", 16).records
    assert sum(record["label"] == "red" for record in records) > 8
    assert sum("colo" in record["question"] for record in records) > 8
    ebl(
        "sample", "run", "--question", "What color is the object?", "--label", "green", "--steps", 200, "--out", "x.npy"
    )
    assert np.load(Path("x.npy")).mean((0, 2, 3)).argmax() == 1
