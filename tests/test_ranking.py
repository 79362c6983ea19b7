"""Ranking: queries in tables and SVMlight files, their splits, and ndcg."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import ndcg_score
from support import ebl, load, write

from eblcli.data.dataset import Split
from eblcli.errors import InputError
from eblcli.tasks.ranking.queries import Queries

ROWS = 10


def judged(queries, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(queries * ROWS, 4)).round(4) * (random.random((queries * ROWS, 4)) < 0.9)
    return x, np.digitize(x[:, 0] * x[:, 1] + np.abs(x[:, 2]), [0.7, 1.5, 2.3]), np.arange(len(x)) // ROWS + 1


def as_csv(name, x, grades, ids):
    rows = np.random.default_rng(0).permutation(np.c_[ids, x, grades])  # a query's rows need not be together
    np.savetxt(name, rows, "%g", ",", header="QID,a,b,c,d,Relevance", comments="")
    return rows


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(-2, 2)), min_size=1, max_size=40),
    st.integers(1, 12),
)
def test_ndcg_is_scikit_learns_also_with_ties(rows, cut_off):
    ids, grades, scores = np.array(rows * 2).T
    split = replace(Split.whole(np.zeros((len(ids), 1, 1, 1)), grades[:, None]), marks=np.c_[ids, ids])
    expected = [ndcg_score([grades[ids == q]], [scores[ids == q]], k=cut_off) for q in np.unique(ids)]
    np.testing.assert_allclose(Queries(split).ndcg(scores, cut_off), expected, atol=1e-12)
    order, starts, ends = Queries(split).lower_rows()
    for row in split.rows:
        assert set(order[starts[row] : ends[row]]) == set(np.flatnonzero((ids == ids[row]) & (grades < grades[row])))


def test_a_table_of_queries_is_ranked_and_scored():
    as_csv("train.csv", *judged(200, 0))
    rows = as_csv("new.csv", *judged(40, 1))  # with the same ids for other queries
    assert ebl("new", "--data", "train.csv").records[0]["template"] == "ranking"
    assert "Warning" not in ebl("train", "net.yaml", "train.epochs=20", "--out", "run").stderr
    (record,) = ebl("eval", "run", "--data", "new.csv").records
    scores, order = np.array([x["output"] for x in ebl("predict", "run", "new.csv").records]), rows[:, 0].argsort()
    grades = rows[order, -1].reshape(-1, ROWS)
    assert (
        record["ndcg"] == pytest.approx(ndcg_score(grades, scores[order].reshape(-1, ROWS))) and record["ndcg"] > 0.95
    )
    assert record["baseline"] == pytest.approx(ndcg_score(grades, np.zeros(grades.shape)))
    assert (record["queries"], record["left_out"]) == (40, 0)
    as_csv("grown.csv", *(np.r_[old[::2], new[:30]] for old, new in zip(judged(200, 0), judged(40, 2), strict=True)))
    assert "No sample is new" in ebl("eval", "run", "--data", "grown.csv").stderr  # every query has changed
    ebl("export", "run", "--out", "ranker.onnx")
    ebl("show", "run", "--out", "report.html")


@pytest.mark.parametrize("keys", [{"test": 0.3}, {"test": 95, "validation": 42}, {"folds": 3, "fold": 2}])
def test_no_query_spans_splits(keys):
    x, grades, ids = judged(50, 0)
    x[:, 3] = ids
    as_csv("train.csv", x, grades, ids)
    splits = load("train.csv", query="qid", divide=True, **keys).splits
    members = [set(split.inputs[split.rows, 3].ravel()) for split in splits.values()]
    assert len(members) == 3 and sum(map(len, members)) == 50


def test_svmlight_files_are_read_as_scikit_learn_writes_them():
    Path("fold").mkdir()
    for seed, name in enumerate(["train", "vali", "test"]):
        x, grades, ids = judged(20 if seed else 150, seed)
        dump_svmlight_file(
            x, grades, f"fold/{name}.txt", query_id=ids + 1000 * seed, zero_based=False, comment="made up"
        )
    test = load("fold").splits["test"]
    np.testing.assert_allclose(test.inputs[test.rows, :, 0, 0], x, 1e-6)
    assert ebl("new", "--data", "fold").records[0]["template"] == "ranking"
    ebl("dataset", "build", "fold", "--out", "built")
    ebl("train", "net.yaml", "data.path=built", "train.epochs=20", "--out", "run")
    scores = np.array([record["output"] for record in ebl("predict", "run", "fold/test.txt").records])
    expected = ndcg_score(grades.reshape(-1, ROWS), scores.reshape(-1, ROWS))
    assert ebl("eval", "run").records[0]["ndcg"] == pytest.approx(expected) and expected > 0.9
    assert len(ebl("predict", "run", write("0 qid:1 2:0.5 # few features\n", "one.svm")).records) == 1


def test_true_and_false_are_grades():
    dataset = load(write("qid,a,label\n1,0.5,True\n1,0.7,false\n2,0.1,1\n", "t.csv"), query="qid")
    assert dataset.splits["all"].targets.ravel().tolist() == [1, 0, 1]


def test_svmlight_without_queries_is_a_plain_table():
    dataset = load(write("+1 1:0.5 3:2\r\n-1 2:1e-1\r\n" * 3, "a.libsvm"))
    assert dataset.fields.classes == ["-1", "1"] and dataset.description.shape == (3, 1, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 qid:1 1:x", "pairs such as"),
        ("1 1:2", "others have none"),
        ("1 qid:1 99999999999:1", "numbered from 0"),
        ("1 qid:1 2:1e99", "too large"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(InputError, match=f"line 2.*{message}"):
        load(write(f"0 qid:1 1:1\n{line}\n", "a.txt"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a,target\n" + "".join(f"{n / 7},{n % 3 / 2}\n" for n in range(30)), "data.query"),
        ("qid,a,target\n" + "".join(f"{n // 3},{n / 7},1\n" for n in range(30)), "different grades"),
        ("qid,a,target\n" + "".join(f"{n // 3},{n / 7},{'abc'[n % 3]}\n" for n in range(30)), "numbers from 0"),
    ],
    ids=["no queries", "one grade", "words"],
)
def test_what_cannot_be_ranked_is_refused(table, message):
    assert message in ebl("train", "ranking", f"data.path={write(table, 't.csv')}", status=2).stderr
