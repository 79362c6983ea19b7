"""CSV and TSV tables as people save them."""

from pathlib import Path

import numpy as np
import pytest
from support import ebl, labels_of, load, write

from eblcli.data.sources.new_rows import rows_to_answer
from eblcli.errors import InputError

CLEAN = "area,rooms,price\n1200.5,3,10.25\n-80,2,7\n0.5,4,1\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.5", '"1,200.5"').replace("-", "−"),
        "\ufeffHouses sold,,\n,,\n\n" + CLEAN.replace("\n-", "\n,,\n-") + "\n\n",
        CLEAN.replace(",", ", ").replace("price", "Price "),
        CLEAN.replace("\n", ",,\n"),
        ",area,rooms,price\n0,1200.5,3,10.25\n1,-80,2,7\n2,.5,4,1e0\n",
        "area;rooms;price\n1\u00a0200,500;3;10,250\n-80;2;7\n0,500;4;1\n",
        "Houses sold, 2024\n" + CLEAN,
        "ID,area,rooms,price\na,1200.5,3,10.25\nb,-80,2,7\nc,.5,4,1\nTotal,1121,9,18.25\n",
    ],
)
def test_one_table_saved_in_many_ways(text):
    split = load(write(text, "a.csv"), target="price").splits["all"]
    assert split.inputs.reshape(3, 2).tolist() == [[1200.5, 3], [-80, 2], [0.5, 4]]
    assert split.targets.ravel().tolist() == [10.25, 7, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "name the column to predict.*a, b"),
        ('a,y\n"1,234",2\n"5,678",3\n', "line 2: '1,234' may have decimals or thousands"),
        ("a,y\n1,2\n2,3\nabc,4\n", "line 4: 'abc' in the column 'a' is not a plain number"),
        ("a,y\n1,2\n2,3\n1,2,3\n", "line 4: 3 cells"),
        ("a,y\n5 kg,2\n6 kg,3\n7 kg,4\n", "'a' holds text such as '5 kg'.*ignore"),
        ("a,y\n01/02/2024,2\n01/03/2024,3\n", "which is the day in '01/02/2024'"),
        ("a,y\n" + "2024-01-01,.5\n" + "".join(f"2024-02-{d},3\n" for d in range(20, 31)), "line 13: '2024-02-30'"),
        ("a,y,y\n1,2,3\n", "2 columns are named"),
        ("a,y\n1,$10.5\n2,$7\n3,$9\n", "numbers with units"),
        ("", "is empty"),
        ("a\ty\n1\t0.5\t7\n2\t0.6\t8\n", "line 2: 3 cells, but the header has 2.*row names"),
        ('a,label\n1,x\n2,"y\n3,x\n4,y\n', "line 3: .*Is a quote left open"),
    ],
)
def test_ambiguous_tables_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        load(write(text, "a.csv"))


def test_only_a_missing_target_costs_a_row():
    dataset = load(write("x,town,label\n1,Oslo,no\n2,rome,010\n,Oslo,no\n4,oslo,null\n5,Rome,\n", "a.csv"))
    assert labels_of(dataset) == ["no", "010", "no", "null"]
    assert dataset.splits["all"].inputs[:2].reshape(2, 4).tolist() == [[1, 0, 1, 0], [2, 0, 0, 1]]
    assert dataset.skipped == [f"{Path('a.csv').resolve()}, line 6: 'label' has no value."]
    with pytest.raises(InputError, match="line 6"):
        load("a.csv", strict=True)


def test_from_a_spreadsheet_in_its_own_units_to_predictions():
    random = np.random.default_rng(0)
    rows = zip(random.integers(500, 3000, 400), random.integers(0, 2, 400), strict=True)
    lines = [f"{area},{['town', 'coast'][sea]},{50_000 + 200 * area + 90_000 * sea}" for area, sea in rows]
    write("\n".join(["area,place,price", *lines]), "houses.csv")
    ebl("dataset", "build", "houses.csv", "target=price")
    ebl("train", "linear-regression", "data.path=datasets/houses", "--out", "run")
    assert ebl("eval", "run").records[0]["mse"] < 500**2
    (answer,) = ebl("predict", "run", write("Place;owner;Area\nCoast;x;1000\n", "new.csv")).records
    assert answer["output"] == pytest.approx([340_000], rel=0.005)
    assert "no column 'area'" in ebl("predict", "run", write("size,place\n1,town", "new.csv"), status=2).stderr


def test_numeric_classes_and_headings():
    dataset = load(
        write("name,2019,2020,2021,label\n" + "".join(f"a,1,2,3,{y}\n" for y in ["0", "1.0", "NA", "1"]), "a.csv")
    )
    assert (labels_of(dataset), len(dataset.skipped)) == (["0", "1", "1"], 1)


def test_a_model_remembers_the_decimal_mark():
    columns = (made := load(write("a;y\n3.150;1,5\n2;2,5\n", "a.csv")).preparation).columns
    assert rows_to_answer(write("a\tb\n3.150\t2", "b.tsv"), columns, made.decimal).item() == 3150
    assert rows_to_answer(write("a\tb\n3.150\t2.5", "b.tsv"), columns, made.decimal).item() == pytest.approx(3.15)
    assert load(write("a,y\n1,2\n3,4\n", "whole.csv")).preparation.decimal is None


def test_the_splits_share_a_decimal_mark():
    write("a\ty\n1,5\t1,5\n", "both/train.tsv"), write("a\ty\n3.150\t2\n", "both/test.tsv")
    assert load("both").splits["test"].inputs.item() == 3150


def test_classes_that_look_alike_are_pointed_out(caplog):
    load(write("a,label\n1,café\n2,cafe\u0301\n3,Big  dog.\n4,big dog\n5,C\n6,C++\n", "a.csv"))
    assert caplog.text.count("are two classes") == 2


def test_a_table_may_have_a_column_of_file_names():
    dataset = load(write("file,area,label\na.png,5,x\nb.png,7,y\n", "a.csv"), ignore="file")
    assert dataset.splits["all"].inputs.ravel().tolist() == [5, 7]


def test_a_total_gets_no_answer(caplog):
    assert rows_to_answer(write("id,a\n1,5\n2,6\nTotal,11\n", "t.csv"), None, None).ravel().tolist() == [5, 6]
    assert "'Total' sums up" in caplog.text
    with pytest.raises(InputError, match="line 3: 'Subtotal' sums up"):
        rows_to_answer(write("id,a\n1,5\nSubtotal,5\n2,6\n", "t.csv"), None, None)
