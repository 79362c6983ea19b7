"""Datasets in IDX and NumPy files, and their splits."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import idx_bytes, shared

from eblcli.data.dataset import Split
from eblcli.data.fitting import Input
from eblcli.data.formats.matrix import read_matrix
from eblcli.data.source import Data
from eblcli.data.splitting import hold_out
from eblcli.errors import InputError

PICTURES = np.random.default_rng(0).integers(0, 256, (40, 8, 6), np.uint8)
LABELS = (np.arange(40) % 4).astype(np.uint8)


def load(path, **options):
    return Data(path=str(path), **options).load(Input(), 1)


def sizes(dataset):
    return {name: len(split) for name, split in dataset.splits.items()}


@pytest.mark.parametrize("pattern", ["{}-{}-idx{}-ubyte", "{}-{}.idx{}-ubyte", "{}-{}-idx{}-ubyte.gz"])
def test_idx_folder(pattern):
    pack = gzip.compress if pattern.endswith("gz") else bytes
    for split, count in (("train", 40), ("t10k", 8)):
        Path(pattern.format(split, "images", 3)).write_bytes(pack(idx_bytes(PICTURES[:count])))
        Path(pattern.format(split, "labels", 1)).write_bytes(pack(idx_bytes(LABELS[:count])))
    dataset = load(".")
    assert sizes(dataset) == {"train": 36, "validation": 4, "test": 8}
    np.testing.assert_array_equal(dataset.splits["test"].inputs[:, 0], PICTURES[:8])


def test_idx_elements_are_big_endian():
    Path("a").write_bytes(idx_bytes(np.array([1.5, -2], np.float32)))
    assert read_matrix(Path("a")).tolist() == [1.5, -2]


@given(st.integers(0, 60), st.binary(min_size=1, max_size=4), st.booleans())
def test_damaged_matrices_are_read_or_refused(at, junk, cut):
    whole = idx_bytes(PICTURES[:1])
    Path("a").write_bytes(whole[:at] if cut else whole[:at] + junk + whole[at + len(junk) :])
    try:
        assert read_matrix(Path("a")).nbytes == Path("a").stat().st_size - 16
    except InputError as error:
        assert str(error).startswith("a is")


def test_mnist():
    dataset = load(shared("data/mnist"))
    assert sizes(dataset) == {"train": 54_000, "validation": 6000, "test": 10_000}
    assert dataset.splits["test"].targets[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize(
    "names", [("x", "y"), ("X_train", "Y_train"), ("train_images", "train_labels"), ("Xtrain", "ytrain")]
)
@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None], np.eye(4)[LABELS], LABELS.astype(str), LABELS.astype("S")])
def test_npz_as_people_save_it(names, labels):
    colored = np.stack([PICTURES] * 3, -1)
    np.savez_compressed("a.npz", **dict(zip(names, [colored, labels], strict=True)))
    dataset = load("a.npz", validation=0)
    assert dataset.task.classes == ["0", "1", "2", "3"]
    np.testing.assert_array_equal(dataset.splits["train"].targets, LABELS)
    np.testing.assert_array_equal(dataset.splits["train"].inputs, colored.transpose(0, 3, 1, 2))


def test_class_numbers_are_names_in_numeric_order():
    np.savez("a.npz", x=PICTURES, y=np.array([10, -1, 2, 1])[LABELS])
    assert load("a.npz").task.classes == ["-1", "1", "2", "10"]
    assert load("a.npz", task="regression").task.outputs == 1
    assert sizes(load("a.npz", classes=["10", "2"], validation=4)) == {"train": 16, "validation": 4}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": PICTURES, "b": LABELS}, "Name the arrays x and y"),
        ({"x": PICTURES, "y": LABELS[:30]}, "40 samples"),
        ({"x": PICTURES, "y": LABELS.astype(object)}, "pickled"),
        ({"x": np.where(np.arange(40) == 7, np.nan, 1), "y": LABELS}, "row 7 holds NaN"),
        ({"x": np.arange(99.0), "y": np.arange(99) * 1000}, "data.task=regression"),
        ({"x_train": PICTURES, "y_train": LABELS, "x_test": PICTURES / 1, "y_test": LABELS}, "Use one type"),
    ],
)
def test_bad_npz(arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load("a.npz")


@given(st.integers(0, 1000), st.integers(0, 30))
def test_splits_are_stratified_and_twins_stay_together(seed, copies):
    random = np.random.default_rng(seed)
    chosen = np.r_[np.arange(40), random.integers(0, 8, copies)]
    split = Split.whole(PICTURES[chosen, None], LABELS[chosen])
    kept, held = hold_out(split, 12, True, random)
    assert sorted([*kept.rows, *held.rows]) == list(range(len(chosen)))
    assert not set(chosen[kept.rows]) & set(chosen[held.rows])
    expected = np.bincount(split.targets) * 12 / len(chosen)
    assert np.abs(np.bincount(split.targets[held.rows], minlength=4) - expected).max() < 1
