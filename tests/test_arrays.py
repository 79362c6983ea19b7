"""Datasets in IDX, NumPy, EBLearn, CIFAR and .amat files, and their splits."""

import gzip
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import idx_bytes, labels_of, mat_bytes, shared, sizes, write

from eblcli.data.fitting import Input
from eblcli.data.formats.matrix import read_matrix
from eblcli.errors import InputError

PICTURES = np.random.default_rng(0).integers(0, 256, (40, 8, 6), np.uint8)
LABELS = (np.arange(40) % 4).astype(np.uint8)


load = partial(support.load, divide=True)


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
    dataset = load(shared("data/mnist"), validation=6000)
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
    assert dataset.fields.classes == ["0", "1", "2", "3"]
    np.testing.assert_array_equal(dataset.splits["train"].targets, LABELS)
    np.testing.assert_array_equal(dataset.splits["train"].inputs, colored.transpose(0, 3, 1, 2))


def test_class_numbers_are_names_in_numeric_order():
    np.savez("a.npz", x=PICTURES, y=np.array([10, -1, 2, 1])[LABELS])
    assert load("a.npz").fields.classes == ["-1", "1", "2", "10"]
    assert load("a.npz", task="regression").fields.label.count == 1
    assert sizes(load("a.npz", classes=["10", "2"], validation=4)) == {"train": 16, "validation": 4}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": PICTURES, "b": LABELS}, "Name the arrays x and y"),
        ({"x": PICTURES, "y": LABELS[:30]}, "40 samples"),
        ({"x": PICTURES, "y": LABELS.astype(object)}, "pickled"),
        ({"x": np.where(np.arange(40) == 7, np.nan, 1), "y": LABELS}, "row 7 holds NaN"),
        ({"x": np.arange(99.0), "y": np.arange(99) * 1000}, "data.task=regression"),
    ],
)
def test_bad_npz(arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load("a.npz")


def test_norb_stereo_pairs():
    pairs = np.stack([PICTURES, 255 - PICTURES], 1)
    for split in ("training", "testing"):
        Path(f"smallnorb-5x4-{split}-dat.mat").write_bytes(mat_bytes(pairs))
        Path(f"smallnorb-5x4-{split}-cat.mat.gz").write_bytes(gzip.compress(mat_bytes(LABELS.astype(np.int32))))
        Path(f"smallnorb-5x4-{split}-info.mat").write_bytes(mat_bytes(np.zeros((40, 4), np.int32)))
    dataset = load(".")
    assert labels_of(dataset, "test")[:4] == ["animal", "human", "airplane", "truck"]
    right = Input(channels=[1]).resolved(dataset.description).fit_dataset(dataset)
    np.testing.assert_array_equal(right.splits["test"].inputs[:, 0], 255 - PICTURES)


@pytest.mark.parametrize("is_multi", [False, True])
def test_eblearn_dataset_by_one_of_its_files(is_multi):
    parts = [mat_bytes(picture[None]) for picture in PICTURES]
    index = mat_bytes(20 + 8 * 40 + len(parts[0]) * np.arange(40))
    Path("toys_data.mat").write_bytes(index + b"".join(parts) if is_multi else mat_bytes(PICTURES[:, None]))
    Path("toys_labels.mat").write_bytes(mat_bytes(LABELS.astype(np.int32)))
    Path("toys_classes.mat").write_bytes(mat_bytes(np.array(["z", "yy", "x", "w"], "S4").view(np.uint8).reshape(4, 4)))
    dataset = support.load("toys_data.mat")
    assert labels_of(dataset)[:4] == ["z", "yy", "x", "w"]
    np.testing.assert_array_equal(dataset.splits["all"].inputs[:, 0], PICTURES)


def test_cifar_batches():
    records = np.random.default_rng(0).integers(0, 2, (6, 3073), np.uint8)
    for name, part in {"data_batch_1": records[:2], "data_batch_2": records[2:5], "test_batch": records[5:]}.items():
        Path(f"{name}.bin").write_bytes(part.tobytes())
    write("ship\r\ncat\r\n\r\n", "batches.meta.txt")
    dataset = support.load(".")
    assert labels_of(dataset, "train") == [["ship", "cat"][label] for label in records[:5, 0]]
    np.testing.assert_array_equal(dataset.splits["test"].inputs.ravel(), records[5, 1:])
    Path("test_batch.bin").write_bytes(records[5, 1:].tobytes())
    with pytest.raises(InputError, match=r"test_batch\.bin is damaged"):
        load(".")


@pytest.mark.parametrize(
    ("header", "width", "shape"),
    [("", 65, (1, 8, 8)), ("#size: 3 7\n#sizes: 5 1 1 0\n", 7, (5, 1, 1)), ("3 1031\n", 1031, (1, 32, 32))],
)
def test_amat(header, width, shape):
    rows = np.random.default_rng(0).random((3, width)).round(3)
    rows[:, np.prod(shape)] = [2, 0, 1]
    split = support.load(write(header + "".join("\t".join(map(str, row)) + "\n" for row in rows), "a.amat")).splits[
        "all"
    ]
    np.testing.assert_allclose(split.inputs, rows[:, : np.prod(shape)].reshape(3, *shape), 1e-6)
    assert split.targets.tolist() == [2, 0, 1]


def test_pixels_stored_as_wide_integers_are_bytes():
    np.savez("a.npz", x=PICTURES.astype(np.int64), y=LABELS)
    assert load("a.npz").splits["train"].inputs.dtype == np.uint8


def test_shards_are_joined_in_the_order_of_their_numbers():
    for number, rows in {2: slice(0, 10), 10: slice(10, 40)}.items():
        Path(f"norb-5x4-training-{number}-dat.mat").write_bytes(mat_bytes(PICTURES[rows]))
        Path(f"norb-5x4-training-{number}-cat.mat").write_bytes(mat_bytes(LABELS[rows].astype(np.int32)))
    split = support.load(".").splits["train"]
    np.testing.assert_array_equal(split.inputs[:, 0], PICTURES)
    np.testing.assert_array_equal(split.targets, LABELS)
    Path("norb-5x4-training-10-cat.mat").rename("norb-5x4-training-3-cat.mat")
    with pytest.raises(InputError, match="cannot pair"):
        load(".")


def test_qmnist_has_its_class_in_the_first_column():
    Path("qmnist-train-images-idx3-ubyte").write_bytes(idx_bytes(PICTURES))
    Path("qmnist-train-labels-idx2-int").write_bytes(idx_bytes(np.c_[LABELS, PICTURES[:, :7, 0]].astype(np.int32)))
    for source in (".", "qmnist-train-images-idx3-ubyte"):
        assert labels_of(support.load(source), "train") == list(map(str, LABELS))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train_valid", "test"], {"train": 2, "test": 3}),
        (["train", "valid", "train_valid"], {"train": 2, "validation": 3}),
        (["train", "holdout"], {"train": 2, "test": 3}),
        (["train", "holdout", "test"], {"train": 2, "validation": 3, "test": 4}),
        (["train", "dev", "eval"], {"train": 2, "validation": 3, "test": 4}),
    ],
)
def test_the_names_of_files_state_their_splits(names, expected):
    for count, name in enumerate(names, 2):
        write("".join(f"0.5 {row % 2}\n" for row in range(count)), f"digits_{name}.amat")
    assert sizes(support.load(".", task="classification")) == expected
