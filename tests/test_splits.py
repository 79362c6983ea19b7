"""A sample keeps its split, copies stay together, and no score counts what a model has seen."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import ebl, load, save_image, sizes, write

from eblcli.data.splits import hashing

NOISE_NET = """
data: {path: d, test: 0.3}
input: {normalize: global}
layers: [full: 32, relu, full]
energy: multi_class
train: {epochs: 25, learning_rate: 1e-2, best: last}
"""


def noise_folder(folder="d", numbers=range(30)):
    for label in "ab":
        for number in numbers:
            save_image(f"{folder}/{label}/{number}.png", size=(20, 20))


def split_of_each(dataset):
    """By the sample's bytes. Asserts that equal samples share a split."""
    found = {}
    for name, split in dataset.splits.items():
        for row in split.rows:
            assert found.setdefault(split.inputs[row].tobytes(), name) == name
    return found


def write_rows(name, rows, header="a,b,c,label"):
    return write("\n".join([header, *(",".join(map(str, row)) for row in rows)]), name)


def test_the_stored_hashes_never_change():
    assert hashing.scrambled(np.array([0]))[0] == 0xE220A8397B1DCDAF  # SplitMix64's published first output
    assert hashing.digest(b"abc").to_bytes(8, "little").hex() == "a9993e364706816a"  # SHA-1's test vector
    words = np.array([[3, 5]], np.uint32)
    multipliers = [int(value) | 1 for value in hashing.scrambled(np.arange(2))]
    assert hashing.checksums(words)[0] == (3 * multipliers[0] + 5 * multipliers[1]) % 2**64


@given(st.integers(0, 1000), st.sampled_from([(5,), (6, 6), (2, 1, 300)]))
def test_a_sample_keeps_its_split_when_the_data_changes_and_copies_follow_it(seed, shape):
    random = np.random.default_rng(seed)
    x, y, found = random.normal(size=(200, *shape)).astype(np.float32), random.integers(0, 3, 200), []
    for rows in (np.arange(150), random.integers(0, 200, 250)):  # shrunk, grown, reordered and repeated
        np.savez("d.npz", x=x[rows], y=y[rows])
        found.append(split_of_each(load("d.npz", divide=True, test=0.2, validation=0.2, seed=seed)))
    shared = found[0].keys() & found[1].keys()
    assert len(shared) > 80
    assert all(found[0][key] == found[1][key] for key in shared)
    assert set(found[0].values()) == {"train", "validation", "test"}


def test_fractions_hold_on_average_and_counts_exactly_in_each_class():
    random = np.random.default_rng(0)
    np.savez("d.npz", x=random.normal(size=(8000, 4)), y=np.arange(8000) % 4 // 3)
    drawn = sizes(load("d.npz", divide=True, test=0.25))
    assert drawn["test"] == pytest.approx(2000, abs=120) and drawn["validation"] == pytest.approx(800, abs=80)
    test = load("d.npz", divide=True, test=400).splits["test"]
    assert np.bincount(test.targets[test.rows]).tolist() == [300, 100]


@pytest.mark.parametrize("seed", range(8))
def test_tiny_data_has_the_splits_it_asked_for_and_trains_on_every_class(seed):
    np.savez("d.npz", x=np.random.default_rng(seed).normal(size=(9, 4)), y=list("aaaabbbbc"))
    splits = load("d.npz", divide=True, test=0.4, seed=seed).splits
    assert "test" in splits and set(splits["train"].targets[splits["train"].rows]) == {0, 1, 2}


def test_a_picture_keeps_its_split_at_any_size_and_under_any_name():
    def splits(side):
        found = load("d", divide=True, input={"size": side}, test=0.3).splits
        return {origin: name for name, split in found.items() for origin in split.origins[split.rows].tolist()}

    noise_folder()
    before = splits(20)
    Path("d/a/3.png").rename("d/a/renamed.png")
    noise_folder(numbers=range(30, 40))
    assert before.items() < splits(11).items()


def test_a_row_keeps_its_split_in_any_order_of_rows_and_columns():
    rows = [[*row, "yes" if row[0] > 0 else "no"] for row in np.random.default_rng(0).normal(size=(100, 3)).round(3)]

    def test_rows(path, first_column):
        test = load(path, divide=True, test=0.3).splits["test"]
        return set(test.inputs[test.rows, first_column].ravel().tolist())

    write_rows("one.csv", rows)
    write_rows("two.csv", [row[::-1] for row in reversed(rows)], "label,c,b,a")
    assert test_rows("one.csv", 0) == test_rows("two.csv", 2)


@pytest.mark.parametrize(
    "names",
    [
        ["{n}_jpg.rf.{n}0a1b.jpg", "{n}_jpg.rf.{n}f00d.jpg", "{n}_jpg.rf.{n}beef.jpg"],
        ["p{n}.png", "p{n}_flipped.png", "p{n} - Copy (2).png"],
        ["p{n}x.png", "aug_1_p{n}x.png", "p{n}x_0_4821.png"],
        ["p{n}_aug0.png", "p{n}_aug1.png", "p{n}_aug_2.png"],
        ["p{n}.png", "a_original_p{n}.png_0a1b2c3d-0000-4000-8000-00000000000{n:x}.png", "p{n}-rot90.png"],
    ],
)
def test_altered_copies_of_a_photograph_stay_together(names):
    for number in range(16):
        for copy, name in enumerate(names):
            save_image(f"d/{'ab'[number % 2]}/{name.format(n=number)}", 15 * number + 4 * copy + 2, size=(20, 20))
    for split in load("d", divide=True, test=0.3, validation=0.3).splits.values():
        assert set(np.unique(split.inputs[split.rows, 0, 0, 0] // 15, return_counts=True)[1]) == {3}


def test_names_that_only_look_altered_are_separate_photographs():
    for number in range(40):
        save_image(f"d/rot/black_rot_{number}.png", size=(20, 20))
        save_image(f"d/sound/leaf_{number}.png", size=(20, 20))
    test = load("d", divide=True, test=0.3).splits["test"]
    assert np.bincount(test.targets[test.rows]).min() > 4


def test_equal_rows_of_a_few_categories_are_separate_observations():
    random = np.random.default_rng(0)
    header = "colour,size,grade,label"
    for name, count in (("t.csv", 600), ("new.csv", 60)):
        columns = [
            random.choice(words, count) for words in (["red", "tan"], ["s", "m", "l"], ["x", "y"], ["no", "yes"])
        ]
        write_rows(name, zip(*columns, strict=True), header)
    ebl("train", "table", "data.path=t.csv", "data.test=0.2", "train.epochs=1")
    (own,), (new,) = ebl("eval", "runs/table").records, ebl("eval", "runs/table", "--data", "new.csv").records
    assert 90 < own["samples"] < 150 and own["left_out"] == 0
    assert (new["samples"], new["left_out"]) == (60, 0)
    assert ebl("eval", "runs/table", "--data", shutil.copy("t.csv", "copy.csv")).records[0]["samples"] == own["samples"]


def test_questions_on_one_picture_are_split_by_row():
    save_image("0.png", size=(20, 20))
    write_rows("q.csv", [["0.png", f"is {n} even", ["yes", "no"][n % 2]] for n in range(50)], "image,question,answer")
    assert sizes(load("q.csv", divide=True, test=0.2)).keys() == {"train", "validation", "test"}


def test_eval_never_scores_what_the_model_or_its_ancestor_trained_on():
    noise_folder()
    ebl("train", write(NOISE_NET), "--out", "run")
    (first,) = ebl("eval", "run").records
    assert ebl("eval", "run", "--split", "train").records[0]["error"] == 0
    assert first["error"] > 0.25  # it is noise

    whole = ebl("eval", "run", "--data", shutil.copytree("d", "moved"))
    assert (whole.records[0]["error"], whole.records[0]["left_out"]) == (first["error"], 60 - first["samples"])
    assert f"{60 - first['samples']} of 60 samples are left out" in whole.stderr
    ebl("dataset", "build", "d", "size=10", "test=0.9", "validation=0", "--out", "built")
    assert ebl("eval", "run", "--data", "built").records[0]["samples"] <= first["samples"]

    ebl("train", "net.yaml", "data.seed=1", "data.test=0.6", "train.epochs=1", "--from", "run", "--out", "next")
    ebl("train", "next", "--resume", "train.epochs=2")
    (later,) = ebl("eval", "next").records
    assert later["samples"] <= first["samples"] and later["left_out"] > 10


def test_data_that_was_all_trained_on_is_refused():
    noise_folder()
    ebl("train", write(NOISE_NET), "data.test=0", "data.validation=0", "train.epochs=1", "--out", "run")
    assert "trained on all 60" in ebl("eval", "run", "--data", "d", status=2).stderr


def test_copies_across_the_sources_own_splits_are_left_out_and_counted():
    for split, numbers in (("train", range(10)), ("val", range(10, 14)), ("test", range(14, 20))):
        noise_folder(f"d/{split}", numbers)
    shutil.copy("d/train/a/0.png", "d/test/a/copy.png")
    Image.open("d/train/a/1.png").save("d/test/a/other-format.bmp")
    save_image("d/test/b/2_png.rf.0a1b.png", size=(20, 20))
    shutil.copy("d/val/b/10.png", "d/test/b/chosen-on.png")
    shutil.copy("d/train/b/3.png", "d/val/b/copy.png")
    assert (
        "1 validation samples are left out" in ebl("train", write(NOISE_NET), "train.epochs=1", "--out", "run").stderr
    )
    (record,) = ebl("eval", "run").records
    assert (record["samples"], record["left_out"]) == (12, 4)


def test_unlabelled_data_does_not_bring_the_test_samples_into_training():
    noise_folder()
    net = "data: {path: d, test: 0.3, unlabelled: d}\ntrain: {epochs: 1}\n"
    net += "nodes: {classes: {from: input, layers: [full]}, "
    net += "again: {from: classes, layers: [full]}}\nfactors: [euclidean: [classes, label], euclidean: [again, input]]"
    ebl("train", write(net), "--out", "run")
    assert ebl("eval", "run").records[0]["left_out"] == 0


@pytest.mark.parametrize("later", [slice(0, 300), slice(0, 700), slice(3, 200)])
@pytest.mark.parametrize("columns", [2, 5])
def test_a_table_of_ratings_is_known_again_when_it_grows_or_shrinks(later, columns):
    random = np.random.default_rng(0)
    rows = [[*random.integers(1, 5, columns), random.choice(["no", "yes"])] for _ in range(700)]
    header = ",".join([*"abcde"[:columns], "label"])
    ebl("train", "table", f"data.path={write_rows('t.csv', rows[:200], header)}", "train.epochs=1")
    (record,) = ebl("eval", "runs/table", "--data", write_rows("later.csv", rows[later], header)).records
    assert record["left_out"] >= 170


def test_a_table_saved_with_fewer_digits_is_known_again():
    rows = np.random.default_rng(0).normal(0, 0.01, (200, 4))
    ebl("train", "table", f"data.path={write_rows('t.csv', rows, 'a,b,c,target')}", "data.test=40", "train.epochs=1")
    saved = write_rows("saved.csv", rows.round(10), "a,b,c,target")
    assert ebl("eval", "runs/table", "--data", saved).records[0]["samples"] in (40, 41)


def test_arrays_are_known_again_in_a_resized_build():
    np.savez("a.npz", x=np.random.default_rng(0).integers(0, 256, (60, 20, 20), np.uint8), y=["a", "b"] * 30)
    ebl("dataset", "build", "a.npz", "size=12", "test=10", "--out", "d")
    ebl("train", write(NOISE_NET), "train.epochs=1", "--out", "run")
    assert ebl("eval", "run", "--data", "a.npz").records[0]["samples"] == 10


def test_pictures_with_boxes_are_copies_by_their_pixels():
    for number in range(20):
        Image.open(save_image(f"d/{number}.png", size=(60, 60))).save(f"d/twin-{number}.bmp")
        for stem in (number, f"twin-{number}"):
            write("0 0.5 0.5 0.5 0.5", f"d/{stem}.txt")
    scenes = load("d", divide=True, test=0.4).scenes
    assert len({(Path(scene.path).stem.removeprefix("twin-"), scene.split) for scene in scenes}) == 20


def test_measurements_in_even_steps_stay_inputs():
    rows = [[value, value % 7 / 3, "low" if value < 1500 else "high"] for value in range(1000, 2000, 10)]
    assert load(write_rows("t.csv", rows, "revs,load,label")).description.shape[0] == 2
