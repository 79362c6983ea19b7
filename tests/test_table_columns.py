"""What becomes of a table's columns and rows: blanks, identifiers, dates, targets, splits and totals."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from sklearn import datasets
from support import ebl, labels_of, load, sizes, write

from eblcli.data.arrays.column import Column, with_means
from eblcli.data.arrays.encoding import encode_array
from eblcli.data.fitting import Input
from eblcli.data.source import Data
from eblcli.data.sources.new_rows import rows_to_answer
from eblcli.errors import InputError

ROWS = 120
NOISE = np.random.default_rng(0).normal(size=(4, ROWS)).round(3)
SORTED_LABELS = np.repeat(["ash", "birch", "cedar"], ROWS // 3)


def table(columns, name="t.csv", encoding="utf-8", separator=",", has_header=True):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        rows = list(zip(*columns.values(), strict=True))
        csv.writer(file, delimiter=separator).writerows([columns, *rows] if has_header else rows)
    return Path(name)


def inputs_of(dataset, name="all"):
    split = dataset.splits[name]
    return split.inputs[split.rows, :, 0, 0]


def names_of(dataset):
    return [column.name for column in dataset.preparation.columns]


def answered(text, dataset):
    return rows_to_answer(write(text, "new.csv"), dataset.preparation.columns, None)[:, :, 0, 0]


@pytest.mark.parametrize("blank", ["", "NA", "?", "nan", "None", "-", "#DIV/0!", "NULL"])
def test_a_blank_is_filled_from_the_training_rows_and_marked(blank):
    x = [blank if row % 4 == 0 else value for row, value in enumerate(NOISE[0])]
    dataset = load(table({"x": x, "z": NOISE[1], "y": NOISE[2]}), divide=True, test=0.3)
    assert sum(sizes(dataset).values()) == ROWS
    train = dataset.splits["train"].rows
    mean = NOISE[0][train[train % 4 > 0]].mean()
    for name, split in dataset.splits.items():
        is_blank = split.rows % 4 == 0
        expected = np.c_[np.where(is_blank, mean, NOISE[0][split.rows]), is_blank, NOISE[1][split.rows]]
        np.testing.assert_allclose(inputs_of(dataset, name), expected, 1e-6)


def test_new_blanks_and_categories_are_the_average(caplog):
    dataset = load(table({"x": [1, 2, 3, 6], "town": ["a", "a", "a", "b"], "y": NOISE[0, :4]}))
    rows = answered("town,x\nb,\nc,1\n,NA\n", dataset)
    assert rows.tolist() == [[3, 0, 1], [1, 0.75, 0.25], [3, 0.75, 0.25]]
    assert "never saw 'c'" in caplog.text


def test_a_category_of_held_out_rows_gets_no_input():
    columns = {"town": list("aabbabc"), "x": [1, 2, 1, 2, 1, 2, ""], "split": ["train"] * 6 + ["test"]}
    assert inputs_of(load(table(columns | {"y": NOISE[0, :7]})), "test").tolist() == [[0.5, 0.5, 1.5]]


@pytest.mark.parametrize(
    ("words", "blank", "categories"),
    [
        (["None", "Brick", "Stone"], "", ["brick", "none", "stone"]),
        (["NA", "EU", "AS"], "NA", ["as", "eu", "na"]),
        (["null", "full", ""], "null", ["full", "null"]),
        (["NA", "male", "female"], "NA", ["female", "male"]),
        (["?", "male", "female"], "", ["female", "male"]),
        (["0", "1.0", "3+"], "", ["0", "1", "3+"]),
    ],
)
def test_words_that_are_categories(words, blank, categories):
    dataset = load(table({"kind": words * 40, "x": [blank, *NOISE[0, 1:]], "y": NOISE[1]}))
    assert dataset.preparation.columns[0].categories == categories
    np.testing.assert_array_equal(answered(f"x,kind\n,{words[0]}\n", dataset), inputs_of(dataset)[:1])


def test_columns_that_begin_late():
    late = [""] * 1500
    dataset = load(table({"a": [*late, 2, 4], "b": [*late, "u", "v"], "y": np.arange(1502) / 7}))
    assert inputs_of(dataset)[[0, -1]].tolist() == [[3, 1, 0.5, 0.5, 1], [4, 0, 0, 1, 0]]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("PlantId", np.arange(ROWS)),
        ("plant", np.arange(ROWS) + 1001),
        ("X", np.random.default_rng(1).permutation(ROWS)),
        ("plant_no", np.random.default_rng(1).choice(4 * ROWS, ROWS, replace=False)),
        ("account_no", np.random.default_rng(1).choice(10**8, ROWS, replace=False)),
        ("plant", [f"P{number:04}" for number in range(ROWS)]),
        ("plant", [f"{number * 2654435761:x}-k" for number in range(ROWS)]),
    ],
)
@pytest.mark.parametrize("target", [SORTED_LABELS, np.sort(NOISE[1]), NOISE[0] * 2])
def test_a_column_that_identifies_rows_is_no_input(heading, values, target, caplog):
    columns = {heading: values, "x": NOISE[0], "y": target}
    caplog.set_level("INFO")
    assert names_of(load(table(columns))) == ["x"]
    assert f"'{heading}'" in caplog.text
    assert names_of(load(table({name: [*cells, *cells[:50]] for name, cells in columns.items()}))) == ["x"]


@pytest.mark.parametrize(
    "columns",
    [
        {"x": np.arange(ROWS), "y": NOISE[0]},
        {"year": np.arange(ROWS), "z": NOISE[0], "label": SORTED_LABELS},
        {"when": 1900 + np.arange(ROWS), "z": NOISE[0], "label": SORTED_LABELS},
        {"when": 1_700_000_000 + np.arange(ROWS), "z": NOISE[0], "label": SORTED_LABELS},
        {"dose": np.arange(ROWS), "z": NOISE[0], "y": np.arange(ROWS) / 50 + 9 * NOISE[0] + NOISE[1] / 9},
        {"area": np.random.default_rng(1).choice(50_000, ROWS, replace=False), "z": NOISE[0], "y": NOISE[1]},
        {"store_id": np.arange(ROWS) % 5, "index": NOISE[0], "y": NOISE[1]},
    ],
)
def test_whole_numbers_that_are_inputs(columns):
    assert names_of(load(table(columns))) == list(columns)[:-1]


def test_times_in_seconds_keep_their_differences():
    dataset = load(table({"time": 1_700_000_000 + np.arange(ROWS), "y": NOISE[0]}))
    inputs = inputs_of(dataset)
    assert (np.diff(inputs[:, 0]) == 1).all()
    assert answered("time\n1700000007\n", dataset) == inputs[7]
    assert encode_array(np.array([[1_700_000_007]]), dataset.preparation.columns).item() == inputs[7]


def test_a_target_in_seconds_is_learnt_to_the_second():
    table({"x": NOISE[0], "y": 1_700_000_000 + 20 * NOISE[0]})
    ebl("train", "linear-regression", "data.path=t.csv", "train.epochs=300", "--out", "run")
    (answer,) = ebl("predict", "run", write("x\n1\n", "new.csv")).records
    assert answer["output"] == pytest.approx([1_700_000_020], abs=1, rel=0)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%Y%m%d", "%d-%b-%y", "%B %d, %Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%a, %d %b %Y %H:%M:%S GMT"),
    ],
)
def test_dates_become_a_trend_and_cycles(spelling):
    has_time = "%M" in spelling
    moments = [datetime(2023, 1, 5) + row * timedelta(days=5, minutes=205 * has_time) for row in range(ROWS)]
    dataset = load(table({"when": [moment.strftime(spelling) for moment in moments], "y": NOISE[0]}))
    inputs, (column,) = inputs_of(dataset), dataset.preparation.columns
    days = np.array([(moment - datetime(1970, 1, 1)) / timedelta(days=1) for moment in moments])
    np.testing.assert_allclose(inputs[:, 0], days - column.offset, atol=1e-4)
    assert column.cycles == (["day", "week", "year"] if has_time else ["week", "year"])
    np.testing.assert_allclose(inputs[:, -4], np.sin(days * 2 * np.pi / 7), atol=1e-5)
    for unclear in (moments[1].strftime(spelling), moments[1].isoformat()):  # the 10th of January
        np.testing.assert_array_equal(answered(f'when,other\n"{unclear}",1\n', dataset), inputs[1:2])


@pytest.mark.parametrize("spelling", ["%Y-%m", "%m/%Y", "%b-%y", "%B %Y"])
def test_months_have_no_weekday(spelling):
    months = [datetime(2010 + row // 12, row % 12 + 1, 1).strftime(spelling) for row in range(ROWS)]
    dataset = load(table({"month": months, "y": NOISE[0]}))
    assert dataset.preparation.columns[0].cycles == ["year"]
    assert np.diff(inputs_of(dataset)[:3, 0]).tolist() == [31, 28]


def test_a_built_dataset_is_brought_to_a_models_encoding():
    x = ["" if row % 9 == 0 else 1e9 + value for row, value in enumerate(NOISE[0])]
    old = {"x": x, "town": ["a", "b", "c"] * 40, "z": NOISE[1], "y": NOISE[2]}
    new = {"y": NOISE[0], "Z": NOISE[2], "town": ["d", "c", "b", ""] * 30, "x": [*x[1:], 1e9 + 50]}
    columns = [column.plain() for column in load(table(old, "old.csv")).preparation.columns]
    ebl("dataset", "build", table(new, "new.csv"), "target=y", "validation=0", "test=0", "--out", "built")
    direct = inputs_of(load("new.csv", input={"columns": columns}))
    np.testing.assert_allclose(inputs_of(load("built", input={"columns": columns}), "train"), direct, atol=1e-5)
    np.testing.assert_allclose(direct[0, 2:], [1 / 3, 1 / 3, 1 / 3, NOISE[2, 0]], 1e-6)


def test_a_recipe_may_only_name_its_columns():
    path = table({"n": np.arange(4), "x": [1, "", 3, 5], "town": list("abab"), "y": NOISE[0, :4]})
    dataset = load(path, input={"columns": [{"name": "town", "categories": ["b", "a"]}, {"name": "x"}, {"name": "n"}]})
    assert inputs_of(dataset)[1].tolist() == [1, 0, 3, 1, 1]


def test_format_1_finds_the_rows_that_it_had():
    path = write("id,t,town,is_test,y\n1,1700000001,a,0,1\n2,,b,0,2\n3,5,NA,1,3\n4,6,b,1,4.5\nSum,1,a,0,2\n", "t.csv")
    stored = [Column(name="t"), Column(name="town", categories=["a", "b"]), Column(name="is_test")]
    data = Data(path=str(path))
    data._is_format_1 = True
    dataset = data.load(Input(columns=with_means(stored, np.array([7, 0.5, 0.5, 0.25]))), 1, divide=False)
    assert inputs_of(dataset).tolist() == [[1_700_000_000, 1, 0, 0], [6, 0, 1, 1]]
    assert answered("t,town,is_test\n,c,1\n", dataset).tolist() == [[7, 0.5, 0.5, 1]]
    with pytest.raises(InputError, match="nothing to fill it with"):
        rows_to_answer(Path("new.csv"), with_means(stored, None), None)


def test_a_row_has_one_origin_however_it_is_saved():
    columns = {"x": NOISE[0], "count": np.arange(ROWS) % 7, "town": ["Genève", "", "Köln"] * 40}
    origins = load(table(columns | {"y": NOISE[1]})).splits["all"].origins
    assert len(set(origins)) == ROWS
    other = {name: [str(cell).replace(".", ",") for cell in columns[name][::-1]] for name in reversed(columns)}
    other |= {"count": [f"{cell},0" for cell in other["count"]], "row": range(ROWS), "set": ["train"] * ROWS}
    again = load(table(other | {"label": SORTED_LABELS}, encoding="cp1252", separator=";"))
    np.testing.assert_array_equal(again.splits["train"].origins[::-1], origins)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1252", word) for word in ["é", "Größe", "año", "Ação", "Tromsø", "ÉLÈVE", "m² in £", "5 °C – €"]),
        *(("utf-16", "Größe 上"), ("utf-8", "°²"), ("utf-8-sig", "é")),
    ],
)
@pytest.mark.parametrize("rows_before", [1, 9000])
def test_encodings(encoding, word, rows_before):
    labels = ["plain"] * rows_before + [word]
    path = table({"x": np.arange(len(labels)) / 2, "label": labels}, encoding=encoding, separator="\t")
    assert labels_of(load(path)) == labels


@pytest.mark.parametrize("extent", [4 * ROWS, 99_999])
def test_sorted_numbers_with_gaps_may_be_either_and_are_refused(extent):
    values = np.sort(np.random.default_rng(1).choice(extent, ROWS, replace=False))
    with pytest.raises(InputError, match="cannot tell whether 'plant' numbers the rows"):
        load(table({"plant": values, "x": NOISE[0], "y": SORTED_LABELS}))
    assert names_of(load(table({"plant_amount": values, "x": NOISE[0], "y": SORTED_LABELS}))) == ["plant_amount", "x"]


def test_a_cyrillic_code_page():
    encoding, words = "cp1251", ["Москва", "Казань"]
    path = table({"x": np.arange(20) / 2, "label": words * 10}, encoding=encoding)
    assert labels_of(load(path)) == words * 10


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_the_targets_of_real_tables(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    dataset = load(table({f"x{number}": values for number, values in enumerate(x.T)} | {"target": y}))
    assert bool(dataset.fields.classes) == (name != "diabetes")
    np.testing.assert_array_equal(inputs_of(dataset), x.astype(np.float32))


RATINGS = np.clip(np.round(3 + NOISE[0] + NOISE[1] / 2), 1, 5).astype(int)
COUNTS = np.random.default_rng(0).poisson(2, ROWS)
UNORDERED = np.array([3, 1, 4, 2])[2 * (NOISE[0] > 0.3) + (NOISE[1] > 0.3)]


@pytest.mark.parametrize(
    ("heading", "values", "are_classes"),
    [
        ("y", RATINGS, False),
        ("y", COUNTS, False),
        ("stars", np.arange(ROWS) % 3, False),
        ("age_group", RATINGS, True),
        ("label", COUNTS, True),
        ("y", UNORDERED, True),
        ("y", NOISE[0] // 9 + 2, True),
        ("y", [f"k{row % 100}" for row in range(ROWS)], True),
    ],
)
def test_classes_or_a_quantity(heading, values, are_classes):
    dataset = load(table({"a": NOISE[0], "b": NOISE[1], heading: values}), target=heading)
    assert bool(dataset.fields.classes) == are_classes


def test_unclear_whole_numbers_are_refused():
    path = table({"a": NOISE[0], "y": np.random.default_rng(0).integers(1, 6, ROWS)})
    with pytest.raises(InputError, match=r"5 whole numbers from 1 to 5.*task=regression"):
        load(path)
    np.savez("ratings.npz", x=NOISE.T, y=RATINGS)
    with pytest.raises(InputError, match="behave like counts or ratings"):
        load("ratings.npz")
    assert (
        load(path, task="regression").fields.label.count
        == load("ratings.npz", task="regression").fields.label.count
        == 1
    )


@pytest.mark.parametrize(
    "marks",
    [
        {"Usage": ["Training", "PublicTest", "PrivateTest"]},
        {"part": ["train", "dev", "test"]},
        {"fold": ["train_set", "test_set", "hold-out"]},
        {"partition": [0, 1, 2]},
        {"is_valid": [False, True, False], "isTest": [0, 0, 1]},
        {"train": ["T", "F", "F"]},
        {"is_test": ["no", "yes", "yes"]},
    ],
)
def test_a_stated_split_is_kept_and_is_no_input(marks):
    counts = [1100, 30, 20]
    columns = {name: np.repeat(cells, counts) for name, cells in marks.items()}
    dataset = load(table({"x": np.arange(1150) / 2, "y": np.arange(1150) / 4} | columns), target="y")
    has_validation = len(set(zip(*marks.values(), strict=True))) == 3
    assert sizes(dataset) == {"train": 1100} | ({"validation": 30, "test": 20} if has_validation else {"test": 50})
    assert names_of(dataset) == ["x"]


@pytest.mark.parametrize(
    "column", [{"mode": ["train", "bus", "car"]}, {"is_valid": [1, 1, 0]}, {"phase": ["solid", "gas", "gas"]}]
)
def test_columns_that_only_sound_like_a_split(column):
    dataset = load(table({name: cells * 40 for name, cells in column.items()} | {"y": NOISE[0]}))
    assert (names_of(dataset), sizes(dataset)) == (list(column), {"all": ROWS})


BODY = "north,1,10.5\nnorth,2,20\nsouth,4,30\nsouth,4,40\nnorth,5,50\nsouth,2,60\n"


@pytest.mark.parametrize(
    "text",
    [
        BODY + "Total,18,210.5\n",
        BODY + "Grand Total:,,210.5\nAverage,3,35.08\n",
        BODY + ",18,210.5\n",
        BODY + "Razem,18,210.5\n",
        BODY.replace("\nsouth,4,30", "\nnorth Total,3,30.5\nsouth,4,30") + "Rest total,15,180\nTotal,18,210.5\n",
        BODY.replace("\nsouth,4,30", "\nSubtotal,3,30.5\nsouth,4,30") + "Subtotal,15,180\n",
    ],
)
def test_totals_are_no_samples(text):
    dataset = load(write("region,area,y\n" + text, "t.csv"))
    assert inputs_of(dataset).tolist() == inputs_of(load(write("region,area,y\n" + BODY, "clean.csv"))).tolist()


@pytest.mark.parametrize("word", ["Total", "Average"])
def test_a_category_may_be_named_like_a_total(word):
    assert sizes(load(write("loss,area,y\n" + BODY.replace("south", word), "t.csv"))) == {"all": 6}


@pytest.mark.parametrize(
    "columns",
    [
        [["red", "blue"] * 6, ["low", "mid", "high"] * 4, ["yes", "no"] * 6],
        [["A11", "A12", "A14"] * 4, [6, 48, 12, 24] * 3, ["?", *range(11)], ["yes", "no"] * 6],
        [["rare", *["common"] * 11], [39, 50, 38] * 4, [7, 3] * 6, ["<=50K", ">50K"] * 6],
        [[f"P{row}" for row in range(12)], np.arange(12) / 2, np.arange(12) % 2],
    ],
)
def test_a_table_of_text_without_a_header(columns):
    path = table(dict(enumerate(columns)), has_header=False)
    dataset = load(path, target=f"column {len(columns)}")
    assert sizes(dataset) == {"all": 12}
    np.testing.assert_array_equal(answered(path.read_text().splitlines()[0], dataset), inputs_of(dataset)[:1])
    with pytest.raises(InputError, match="The columns are: column 1"):
        load(path)
