"""Folds, groups, and the measures of a regression."""

import numpy as np
import pytest
from sklearn import datasets, metrics
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from support import ebl, load, write


def save(name, inputs, targets, header=None):
    header = header or ",".join([*(f"x{number}" for number in range(inputs.shape[1])), "target"])
    np.savetxt(name, np.c_[inputs, targets], "%.6g", ",", header=header, comments="")


def folds_of(count, **keys):
    return [load("t.csv", divide=True, folds=count, fold=fold, **keys).splits for fold in range(1, count + 1)]


def test_folds_are_stratified_and_leave_the_test_split_alone():
    save("t.csv", np.random.default_rng(0).normal(size=(130, 2)), np.arange(130) < 30)
    test = set(load("t.csv", divide=True, test=26).splits["test"].rows)
    folds = folds_of(4, test=26)
    assert sorted(row for splits in folds for row in splits["test"].rows) == sorted(set(range(130)) - test)
    for splits in folds:
        assert np.bincount(splits["test"].targets[splits["test"].rows]).tolist() == [20, 6]
        assert sorted(row for split in splits.values() for row in split.rows) == sorted(set(range(130)) - test)


def test_a_group_stays_in_one_split_however_it_is_spelt():
    random = np.random.default_rng(0)
    patients = random.integers(0, 30, 200)
    names = [random.choice([f"P{n}", f"p{n} "]) if n % 2 else random.choice([f"{n}", f"{n}.0"]) for n in patients]
    write(
        "patient,a,label\n" + "".join(f"{name},{random.random()},{random.choice(['x', 'y'])}\n" for name in names),
        "t.csv",
    )
    for splits in folds_of(3, group="Patient"):
        assert splits["train"].inputs.shape[1] == 1 and 60 <= len(splits["test"]) <= 73
        assert sum(len(set(patients[split.rows])) for split in splits.values()) == len(set(patients))


def test_the_measures_of_a_regression_are_scikit_learns():
    random = np.random.default_rng(0)
    for name in "t.csv", "new.csv":
        x = random.normal(size=(100, 2))
        save(name, x, y := x * [1, 100] + random.normal(size=(100, 2)) * [1, 20], "a,b,p,q")
    ebl("train", "table", "data.path=t.csv", "data.target=[p, q]", "--out", "run")
    records, (scored,) = ebl("predict", "run", "new.csv").records, ebl("eval", "run", "--data", "new.csv").records
    answers = np.array([record["output"] for record in records])
    expected = (
        metrics.mean_squared_error(y, answers) ** 0.5,
        metrics.mean_absolute_error(y, answers),
        metrics.r2_score(y, answers),
    )
    assert (scored["rmse"], scored["mae"], scored["r2"]) == pytest.approx(expected, 1e-4)
    excess = [record["label_energy"] - record["energy"] for record in records]  # is a sum of weighted squares
    weights, (residual,), *_ = np.linalg.lstsq(np.square(answers - y), excess)
    assert residual < 1e-3 and (2 * weights[0]) ** -0.5 == pytest.approx(1, 0.3) and 20 < (2 * weights[1]) ** -0.5 < 50


def test_label_energy_is_that_of_the_rows_class():
    write("a,label\n" + "".join(f"{n / 7},{'low' if n < 20 else 'high'}\n" for n in range(40)), "t.csv")
    ebl("train", "table", "data.path=t.csv", "train.epochs=20", "--out", "run")
    right, wrong, unknown = ebl(
        "predict", "run", write("Label,a\nlow,0\nhigh,0\nodd,0\n", "new.csv"), "--top", 2
    ).records
    assert [right["label_energy"], wrong["label_energy"]] == [top["energy"] for top in right["top"]]
    assert unknown["label_energy"] is None


def test_the_table_net_keeps_up_with_a_straight_line_in_five_folds():
    x, y = datasets.load_diabetes(return_X_y=True)
    save("t.csv", x, y)
    (record,) = ebl("sweep", "table", "data.path=t.csv", "--folds", 5, "--by", "rmse", "--out", "sweep").records
    assert record["folds"] == len(record["values"]) == 5 and record["measures"]["rmse"]["mean"] == record["mean"]
    assert (record["mean"], record["deviation"]) == pytest.approx(
        (np.mean(record["values"]), np.std(record["values"], ddof=1))
    )
    folds = [(np.setdiff1d(np.arange(len(x)), each["test"].rows), each["test"].rows) for each in folds_of(5)]
    misses = cross_val_predict(RidgeCV(np.logspace(-4, 2)), x, y, cv=folds) - y
    assert record["mean"] < 1.02 * np.mean([np.sqrt(np.square(misses[rows]).mean()) for _, rows in folds])

    assert ebl("eval", record["runs"][2]).records[0]["rmse"] == record["values"][2]
    assert ebl("sweep", "sweep", "--resume", "--by", "rmse").records == [record]
    assert "5 folds" in ebl("sweep", "sweep", "--resume", "--folds", 3, status=2).stderr


def test_a_grid_is_ranked_by_its_folds_also_without_validation_data():
    save("t.csv", x := np.random.default_rng(0).normal(size=(90, 2)), x[:, 0] > 0)
    settings = ["data.path=t.csv", "data.validation=0", "train.epochs=5", "train.learning_rate=1e-9,0.05"]
    best, worst = ebl("sweep", "table", *settings, "--folds", 3, "--seeds", 2).records
    assert best["settings"] == {"train.learning_rate": "0.05"} and len(best["values"]) == 6
    assert best["mean"] < 0.15 < worst["mean"]
