"""Several labels for one picture, in the forms that people keep them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support import labels_of, load, save_image, sizes, write

from eblcli.data.fitting import Input
from eblcli.data.source import Data
from eblcli.errors import InputError

SETS = [["oak"], ["elm"], ["elm", "oak"], [], ["ash", "oak"], ["ash"], ["ash", "elm", "oak"]]
SPACED = [[{"oak": "red oak", "elm": "red elm"}.get(name, name) for name in names] for names in SETS]


def listed(rows, header=("image", "labels"), name="list.csv", **dialect):
    """A row is a picture's cells, or its one cell."""
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, **dialect)
        writer.writerow(header)
        for number, cells in enumerate(rows):
            writer.writerow([save_image(f"{number}.png"), *([cells] if isinstance(cells, str) else cells)])
    return name


def sets_of(dataset, name="all"):
    split = dataset.splits[name]
    assert dataset.fields.label.name == "class_set"
    return [sorted(np.array(dataset.fields.classes)[row > 0].tolist()) for row in split.targets[split.rows]]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    "cell",
    [
        ",".join, ", ".join, ";".join, " ; ".join, "|".join, "\n".join, "、".join, repr, json.dumps,
        lambda names: "".join(f"{name};" for name in names),
        lambda names: repr(tuple(names)),
        lambda names: repr(set(names)),
        lambda names: str(np.array(names)),
        lambda names: repr(list(np.array(names))),
        lambda names: f"[{', '.join(names)}]",
    ],
)  # fmt: skip
def test_a_list_in_a_cell_keeps_names_with_spaces_whole(cell, delimiter):
    assert sets_of(load(listed(map(cell, SPACED), ("image", "label"), delimiter=delimiter))) == SPACED


@pytest.mark.parametrize(
    "cells",
    [
        [" ".join(names) for names in SETS],
        ["spot", "mould", "spot mould"],
        ["clear primary", "agriculture clear primary water", "cloudy", "agriculture haze primary", "haze water"],
        ["16 0", "7 1 2 0", "5", "1"],
        ["147 616", "51 616 734", "147 813"],
    ],
)
def test_labels_parted_by_spaces(cells):
    assert sets_of(load(listed(cells))) == [sorted(cell.split()) for cell in cells]
    write("\n".join(f"{number}.png {cell}" for number, cell in enumerate(cells)), "lines.txt")
    assert sets_of(load("lines.txt", label_separator="space")) == [sorted(cell.split()) for cell in cells]


def test_numbers_with_commas_are_lists_only_where_something_says_so():
    assert sets_of(load(listed(["1,5", "2", "12,345"]))) == [["1", "5"], ["2"], ["12", "345"]]
    assert sets_of(load(listed(["1,5", "2", "1,2,5"], ("image", "y")))) == [["1", "5"], ["2"], ["1", "2", "5"]]
    assert load(listed(["1,5", "2", "2,25"], ("image", "y"))).splits["all"].targets.ravel().tolist() == [1.5, 2, 2.25]


@pytest.mark.parametrize("heading", ["label", "labels"])
@pytest.mark.parametrize(
    "cells",
    [
        ["hot dog", "dog", "cat"],
        ["golden retriever", "labrador retriever", "pug"],
        ["red apple", "green apple", "red pepper", "green pepper"],
        ["Smith, John", "Smith, Jane", "Doe, Ann"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
        ["Grade 1", "Grade 2", "Grade 3"],
        ["(none)", "cat (young)", "dog"],
    ],
)
def test_names_with_spaces_and_commas_stay_classes(cells, heading):
    assert labels_of(load(listed(cells, ("image", heading)))) == cells


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["car", "fire", "truck", "fire truck"], "space"),
        (["sea", "lion", "sea lion", "polar bear"], "space"),
        (["red apple", "green apple", "red pepper", "green pepper", "banana"], "space"),
        (["traffic light car", "car bus", "car", "bus", "bus traffic light", "traffic light"], "space"),
        (["red,shirt", "blue,shirt", "red,dress"], "comma"),
        (["a;b", "b|c"], "semicolon"),
    ],
)
def test_a_doubt_names_the_cell_and_the_keys_that_settle_it(cells, separator):
    with pytest.raises(InputError, match=rf"list.csv, line \d: .* task=classification .* label_separator={separator}"):
        load(listed(cells))
    assert labels_of(load("list.csv", task="classification")) == cells
    mark = {"space": " ", "comma": ",", "semicolon": ";"}[separator]
    assert sets_of(load("list.csv", label_separator=separator)) == [sorted(cell.split(mark)) for cell in cells]
    assert sets_of(load("list.csv", task="multi_label", label_separator="none")) == [[cell] for cell in cells]


@pytest.mark.parametrize("cells", [["1 3 10 5", "7 2"], ["[1, 2, 30, 40]", "[]"], ["0.1 0.2 0.3 0.4", "1"]])
def test_boxes_and_masks_are_not_taken_for_numbered_labels(cells):
    with pytest.raises(InputError, match=r"line 2: .* looks like boxes or a mask"):
        load(listed(cells))


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "False"), ("yes", "no"), ("x", ""), ("1", "-1")]
)
def test_a_column_for_each_class(yes, no):
    classes = ["red oak", "ash", "red elm"]
    rows = [[yes if name in names else no for name in classes] for names in SPACED]
    assert sets_of(load(listed(rows, ("image", *classes)))) == SPACED
    assert labels_of(load(listed([rows[0], rows[1]], ("image", *classes)))) == ["red oak", "red elm"]
    assert sets_of(load(listed([rows[0], rows[1], rows[3]], ("image", *classes)))) == [["red oak"], ["red elm"], []]
    assert labels_of(load("list.csv", task="classification")) == ["red oak", "red elm"]


def test_columns_of_flags_beside_others():
    listed([("31", "1", "1"), ("45", "0", "1"), ("52", "?", "0")], ("image", "age", "ash", "elm"))
    with pytest.raises(InputError, match=r"'age' has '31'.*`ignore`"):
        load("list.csv")
    for options in ({"ignore": ["age"]}, {"target": ["ash", "elm"]}):
        dataset = load("list.csv", **options)
        assert (sets_of(dataset), len(dataset.skipped)) == ([["ash", "elm"], ["elm"]], 1)
    with pytest.raises(InputError, match=r"line 2: 0.png has several labels, 'ash' and 'elm'"):
        load("list.csv", ignore=["age"], task="classification")


def test_a_class_whose_first_tick_comes_late_is_kept():
    write("image,ash,elm\n" + f"{save_image('a.png')},x,\n" * 1200 + f"{save_image('b.png')},x,x", "list.csv")
    assert sets_of(load("list.csv")) == [["ash"], ["ash", "elm"]]


def test_mixed_separators_part_known_labels_but_no_names():
    cells = ["ash;elm", "ash, elm", "oak, red;ash"]
    assert sets_of(load(listed(cells))) == [["ash", "elm"], ["ash", "elm"], ["ash", "oak, red"]]


def test_a_stray_value_far_down_a_column_of_flags_is_named():
    write("image,ash,elm\n" + f"{save_image('a.png')},1,1\n" * 1200 + "a.png,2,0", "list.csv")
    with pytest.raises(InputError, match="line 1202: '2' in the column 'ash'"):
        load("list.csv")


def test_vectors_in_a_cell_and_numbered_columns():
    assert sets_of(load(listed(["[0, 1, 0, 1]", "[1, 0, 0, 0]", "[0, 0, 0, 0]"]))) == [["1", "3"], ["0"], []]
    assert labels_of(load(listed(["0 1 0", "1 0 0"]))) == ["1", "0"]
    assert labels_of(load(listed(["['a b']", "['c']"]), task="classification")) == ["a b", "c"]
    rows = [[*names, "", "", ""][:3] for names in SPACED]
    assert sets_of(load(listed(rows, ("image", "tag1", "tag2", "tag3")))) == SPACED


def test_a_row_for_each_label():
    lines = [f"{save_image(f'{n}.png')},{name}" for n, names in enumerate(SPACED) for name in names or [""]]
    write("\n".join(["image,label", *lines, lines[0]]), "list.csv")
    assert sets_of(load("list.csv")) == SPACED

    listed(["cat", "dog"] * 15)
    write(Path("list.csv").read_text() + "0.png,dog", "list.csv")
    with pytest.raises(InputError, match=r"line 32: 0.png is listed with different labels.*task=multi_label"):
        load("list.csv")
    assert sets_of(load("list.csv", task="multi_label"))[:2] == [["cat", "dog"], ["dog"]]


def test_lists_of_two_splits_that_disagree_make_no_sets():
    listed(["cat", "dog"], name="train.csv"), listed(["dog"], name="test.csv")
    assert load(".").fields.label.name == "class"


def test_a_blank_cell_among_single_labels_is_missing_unless_sets_are_asked_for():
    assert labels_of(load(listed(["cat", "", "dog"]))) == ["cat", "dog"]
    assert sets_of(load("list.csv", task="multi_label")) == [["cat"], [], ["dog"]]


def test_a_split_that_awaits_its_answers_is_no_split_of_negatives():
    rows = [("a;b", "train"), ("", "train"), ("b", "val"), ("", "test")]
    assert sizes(load(listed(rows, ("image", "labels", "split")))) == {"train": 2, "validation": 1}


def test_labelling_tools_and_boxes():
    records = [{"file_name": str(save_image(f"{n}.png")), "labels": names} for n, names in enumerate(SPACED)]
    assert sets_of(load(write("\n".join(map(json.dumps, records)), "metadata.jsonl"))) == SPACED
    tags = ["".join(f'<tag label="{name}"/>' for name in names) for names in SPACED]
    images = "".join(f'<image name="{n}.png">{tag}</image>' for n, tag in enumerate(tags))
    assert sets_of(load(write(f"<annotations>{images}</annotations>", "cvat.xml"))) == SPACED
    write("file,class,xmin,ymin,xmax,ymax\n0.png,a,1,1,5,5\n0.png,b,2,2,6,5\n0.png,a,3,1,7,5\n1.png,,,,,", "boxes.csv")
    assert sets_of(load("boxes.csv", task="multi_label")) == [["a", "b"], []]


def test_other_data_is_cut_into_the_classes_that_the_model_knows():
    data = Data(path=listed(map(";".join, SPACED)))
    fields = data.load(Input(), 1, False).fields
    for cells, expected in (
        (["red oak", "red elm"], [[0, 0, 1], [0, 1, 0]]),
        (["red oak, ash", ""], [[1, 0, 1], [0, 0, 0]]),
    ):
        other = data.elsewhere(Path(listed(cells, name="other.csv")), fields.label).load(Input(), 1, False)
        assert other.labelled_as(fields, "all").targets.tolist() == expected
    other = data.elsewhere(Path(listed(["ash;yew"], name="other.csv")), fields.label).load(Input(), 1, False)
    with pytest.raises(InputError, match="'yew', which the model does not know"):
        other.labelled_as(fields, "all")


def test_every_class_keeps_a_training_sample():
    listed(["common"] * 10 + [f"common;rare{number}" for number in range(10)])
    for options in ({"validation": 0.5}, {"validation": 10}):
        dataset = load("list.csv", divide=True, **options)
        train = dataset.splits["train"]
        assert train.targets[train.rows].any(0).all() and len(dataset.splits["validation"])


def test_arrays_and_tables_have_sets_when_asked():
    np.savez("d.npz", x=np.eye(3), y=np.array([[1, 1], [0, 0], [0, 1]], bool), classes=["a", "b"])
    write("size,a,b\n1.5,true,1\n2.5,false,0\n3.5,0,1", "t.csv")
    for dataset in (load("d.npz", task="multi_label"), load("t.csv", task="multi_label", target=["a", "b"])):
        assert sets_of(dataset) == [["a", "b"], [], ["b"]]
