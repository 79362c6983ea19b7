"""Folders and lists of images."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import labels_of, load, save_image, shared, sizes, write

from eblcli.errors import InputError


@pytest.mark.parametrize(
    "pattern",
    [
        "{s}/{c}/{n}.png",
        "wrapper/{s}/{c}/deeper/{n}.JPG",
        "{c}/{s}/{n}.png",
        "{s}/{c}.{n}.jpg",
        "seg_{s}/{c} ({n}).pgm",
    ],
)
def test_layouts_with_splits(pattern):
    for split, classes in {"train": ["2", "10", "cat"], "Valid": ["cat"]}.items():
        for name in classes:
            for number in range(3):
                save_image("photos/" + pattern.format(s=split, c=f"k{name}x", n=number))
    for junk in (".DS_Store", "._1.png", ".ipynb_checkpoints/1.png", "__MACOSX/a/1.png", "Thumbs.db"):
        write("junk", f"photos/{junk}")
    dataset = load("photos")
    assert (dataset.fields.classes, dataset.skipped) == (["k2x", "k10x", "kcatx"], [])
    assert (sizes(dataset)["train"], labels_of(dataset, "validation")) == (9, ["kcatx"] * 3)


def test_a_class_may_be_called_train():
    for name in ("train/1.png", "car/1.png", "test/1.png"):
        save_image(f"photos/{name}")
    assert labels_of(load("photos")) == ["car", "test", "train"]


def test_camera_names_are_no_classes():
    for number in range(8):
        save_image(f"photos/{['IMG', 'DSC'][number % 2]}_{number}.jpg")
    assert load("photos").fields.classes == []
    assert load("photos", labels="names").fields.classes == ["DSC", "IMG"]


def test_mixed_depths_and_colors_in_one_folder():
    save_image("photos/a/1.png", 51)
    save_image("photos/a/2.png", [255, 0, 0], mode="RGB")
    Path("photos/b").mkdir()
    Image.fromarray(np.full((6, 8), 1000, np.uint16)).save("photos/b/3.png")
    corners = load("photos").splits["all"].inputs[:, :, 0, 0]
    np.testing.assert_allclose(corners, [[0.2] * 3, [1, 0, 0], [1000 / 4095] * 3], atol=1e-6)


def test_renaming_choosing_and_capping():
    for name, count in {"cat": 5, "kitten": 2, "dog": 3, "no": 4}.items():
        for number in range(count):
            save_image(f"photos/{name}/{number}.png")
    dataset = load("photos", rename={"kitten": "cat"}, classes=["no", "cat"], max_per_class=6)
    assert dataset.fields.classes == ["no", "cat"]
    assert labels_of(dataset) == ["cat"] * 6 + ["no"] * 4
    with pytest.raises(InputError, match="no class 'dgo'"):
        load("photos", classes=["dgo"])


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nimages/a 1.png,010\nimages/b.png,no\n",
        "\ufeffMy labels;\r\n\r\nClass;File\r\n010;images\\a 1.png\r\n;\r\nno;images\\b.png\r\n",
        "images/a 1.png\t010\nimages/b.png\tno",
        "images/a 1.png 010\nimages/b.png no\n",
        "Pets\nby hand\nimages/a 1.png 010\nimages/b.png no\n",
        "id,file,breed\n1,a 1.png,010\n2,b.png,no\n",
        "image_id,breed\na 1,010\nb,no\n",
        "filename,width,label\nC:\\old\\a 1.png,8,010\nC:\\old\\b.png,8,no\n",
    ],
)
def test_lists(text):
    save_image("images/a 1.png", 1)
    save_image("images/b.png", 2)
    write(text, "labels.csv")
    for source in ("labels.csv", "."):
        dataset = load(source)
        assert labels_of(dataset) == ["010", "no"]
        assert dataset.splits["all"].inputs[:, 0, 0, 0].tolist() == [1, 2]


def test_a_list_with_values_splits_and_a_missing_file():
    save_image("a.png"), save_image("b.png")
    dataset = load(write("file;age;split\na.png;1,5;train\nb.png;20;Test\nc.png;3;train", "ages.csv"))
    assert [split.targets[split.rows].tolist() for split in dataset.splits.values()] == [[[1.5]], [[20]]]
    assert "line 4: cannot find the image 'c.png'" in dataset.skipped[0]


def test_the_training_list_decides_between_classes_and_values():
    for number in range(9):
        save_image(f"{number}.png")
    write("file,digit\n" + "".join(f"{number}.png,{number % 3}\n" for number in range(6)), "train.csv")
    write("file,digit\n6.png,0\n7.png,1\n8.png,2\n", "val.csv")
    assert labels_of(load("."), "validation") == ["0", "1", "2"]


def test_a_list_ignores_columns_and_finds_accented_names_from_a_mac():
    save_image("cafe\u0301.png")
    assert labels_of(load(write("file,kind,note\ncafé.png,cup,blurred", "a.csv"), ignore="note")) == ["cup"]


def test_spaced_values_must_be_numbers():
    save_image("a.png")
    assert load(write("a.png 1.5", "a.txt"), task="regression").splits["all"].targets.item() == 1.5
    with pytest.raises(InputError, match="line 1: 'cat' is not a plain number"):
        load(write("a.png cat", "a.txt"), task="regression")


def test_patches_are_pieces_of_the_pictures():
    whole = [np.asarray(Image.open(save_image(f"photos/{k}.png", size=(20, 15)))) for k in range(10)]
    dataset = load("photos", divide=True, patches=200, input={"size": 4})
    assert sizes(dataset) == {"train": 180, "validation": 20}
    owner = {
        w.tobytes(): k
        for k, a in enumerate(whole)
        for w in np.lib.stride_tricks.sliding_window_view(a, (4, 4)).reshape(-1, 4, 4)
    }
    train, validation = ({owner[s.inputs[row].tobytes()] for row in s.rows} for s in dataset.splits.values())
    assert (len(train), len(validation), train & validation) == (9, 1, set())


@pytest.mark.parametrize(
    ("source", "counts"),
    [("uiuc-cars/TrainImages", {"neg": 500, "pos": 550}), ("faces/train", {"background": 274, "face": 6713})],
)
def test_real_folders(source, counts):
    labels = labels_of(load(shared(f"data/{source}")))
    assert {name: labels.count(name) for name in counts} == counts


@pytest.mark.parametrize("pattern", ["{s}/images/{c}/{n}.png", "{s}_set/{s}_set/{c}/{n}.png", "{s}1/{c}.{n}.png"])
def test_split_folders_never_become_classes(pattern):
    for split, name, number in itertools.product(["train", "test"], ["cat", "dog"], range(2)):
        save_image("photos/" + pattern.format(s=split, c=name, n=number))
    assert labels_of(load("photos"), "test") == ["cat", "cat", "dog", "dog"]


def test_a_missing_image_is_not_taken_from_another_class():
    for name in ("cat/1.png", "cat/2.png", "dog/1.png"):
        save_image(name)
    dataset = load(write("path,label\ncat/1.png,cat\ndog/1.png,dog\ndog/2.png,dog", "a.csv"))
    assert (labels_of(dataset), len(dataset.skipped)) == (["cat", "dog"], 1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("boxes.json", '{"images": [', "boxes.json seems to hold"),
        ("one.txt", "cat 1 1 5 5", "one.txt seems to hold"),
        ("export.json", '{"one.png": [1, 1, 5, 5]}', "export.json seems to hold"),
        ("a.csv", "age,sex\n30,f\n31,m", "a.csv seems to hold"),
        ("train.tfrecord", "", "TFRecord"),
        ("a-asset.json", '{"asset": {}, "regions": []}', "VoTT"),
        ("_annotations.txt", "one.png 1,1,5,5,0 2,2,6,6,1\ntwo.png 1,1,5,5,0", "line 1: .* looks like boxes"),
        ("a.csv", 'image,bbox\none.png,"[1, 1, 5, 5]"', "line 2: .* looks like boxes"),
        ("a.csv", "image,mask\none.png,two.png", "Masks in this form"),
        ("metadata.csv", "file_name,text\none.png,A cat on a mat", "captions"),
        ("metadata.jsonl", '{"file_name": "one.png", "objects": {}}', "Hugging Face"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT's tracks"),
        ("one.xml", "<annotation></annotation>", "Found no boxes"),
    ],
)
def test_labels_that_cannot_be_read_are_refused_by_name(name, text, message):
    save_image("photos/one.png"), save_image("photos/two.png"), write(text, f"photos/{name}")
    with pytest.raises(InputError, match=message):
        load("photos")
    assert sizes(load("photos", labels="none")) == {"all": 2}


def test_other_files_beside_unlabelled_images_do_no_harm():
    save_image("photos/one.png"), save_image("photos/two.png")
    write("one.png is by me", "photos/README.txt"), write('{"exposure": 1}', "photos/camera.json")
    assert sizes(load("photos")) == {"all": 2}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "100.png hot dog\n101.png dog"),
        (
            "metadata.jsonl",
            '{"file_name": "pics/100.png", "label": "hot dog"}\n{"file_name": "101.png", "label": "dog"}',
        ),
        ("pics/_classes.csv", "filename, dog, hot dog\n100.png, 0, 1\n101.png, 1, 0"),
        ("a.csv", "ImageNo,label\n100,hot dog\n101,dog"),
        ("a.csv", "100,hot dog\n101,dog"),
        ("a.csv", "image_id,age,sex,label\n100,30,f,hot dog\n101,31,m,dog"),
        (
            "a.xml",
            '<annotations><image name="100.png"><tag label="hot dog"/></image>'
            '<image name="101.png"><tag label="dog"/></image></annotations>',
        ),
    ],
)
def test_labels_beside_the_images_are_found(name, text):
    save_image("pics/100.png", 1), save_image("pics/101.png", 2), write(text, name)
    write("id,label\n100,dog\n101,dog", "sample_submission.csv")
    for dataset in (load("."), load(name, images="pics")):
        assert labels_of(dataset) == ["hot dog", "dog"]
        assert dataset.splits["all"].inputs[:, 0, 0, 0].tolist() == [1, 2]


def test_a_list_that_contradicts_the_folders_needs_a_choice():
    for name in ("ann/1", "ann/2", "bob/3"):
        save_image(f"{name}.png")
    write("file,label\n1.png,0\n2.png,0\n3.png,1", "a.csv")
    assert labels_of(load(".")) == ["ann", "ann", "bob"]
    write("file,label\n1.png,ill\n2.png,well\n3.png,ill", "a.csv")
    with pytest.raises(InputError, match="different classes"):
        load(".")


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("images/{}.png", "masks/{}.png"),
        ("train/img/a{}.jpg", "train/label/a{}_L.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
        ("test/crack/{}.png", "ground_truth/crack/{}_mask.png"),
        ("benign/b ({}).png", "benign/b ({})_mask.png"),
        ("image_{}.png", "mask_{}.png"),
        ("{}/images/a.png", "{}/masks/b.png"),
        ("train/{}.png", "trainannot/{}.png"),
    ],
)
def test_masks_are_no_classes(picture, mask):
    for number in range(3):
        save_image("d/" + picture.format(number), size=(20, 20))
        save_image("d/" + mask.format(number), np.eye(20) * 255, size=(20, 20))
    with pytest.raises(InputError, match="has images with masks"):
        load("d")
    (split,) = load("d", task="masks").splits.values()
    folder = Path("d").resolve()
    pairs = {split.file(row): split.masks[row].files for row in split.rows}
    assert pairs == {str(folder / picture.format(n)): (str(folder / mask.format(n)),) for n in range(3)}
    assert sum(sizes(load("d", labels="none")).values()) == 3


@pytest.mark.parametrize("classes", [["mask", "no_mask"], ["face", "mask"], ["test_strip", "test_tube"]])
def test_classes_may_sound_like_masks_or_splits(classes):
    for name, number in itertools.product(classes, range(2)):
        save_image(f"d/{name}/{number}.png", size=(20, 20))
    assert load("d").fields.classes == classes


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "cat/1.png\ndog/1.png", "val.txt": "cat/2.png\r\ndog/2.png"},
        {"meta/train.txt": "cat/1\ndog/1", "meta/val.txt": "cat/2\ndog/2"},
        {"train_list.txt": "C:\\d\\cat\\1.png 0\ndog/1.png 1", "val_list.txt": "cat/2.png 0\ndog/2.png 1"},
        {"trainval.txt": "cat/1\ndog/1\ncat/2\ndog/2", "val.txt": "cat/2\ndog/2"},
        {"train.csv": "file\ncat/1.png\ndog/1.png", "valid.csv": "cat/2.png\ndog/2.png"},
        {"a.csv": "file,split\ncat/1.png,train\ndog/1.png,train\ncat/2.png,val\ndog/2.png,val"},
        {"splits.json": '{"train": ["cat/1.png", "dog/1.png"], "val": ["cat/2.png", "dog/2.png"]}'},
    ],
)
def test_lists_beside_class_folders_state_the_splits(files):
    for name, number in itertools.product(["cat", "dog"], [1, 2]):
        save_image(f"{name}/{number}.png", number)
    for name, text in files.items():
        write(text, name)
    dataset = load(".")
    found = {name: split.inputs[split.rows, 0, 0, 0].tolist() for name, split in dataset.splits.items()}
    assert (found, labels_of(dataset, "train")) == ({"train": [1, 1], "validation": [2, 2]}, ["cat", "dog"])


@pytest.mark.parametrize("pattern", ["{s}/{c}/{n}.png", "{c}/{s}_{n}.png", "{s}_{c}_{n}.png"])
@pytest.mark.parametrize("names", [("train2017", "holdout"), ("trainval", "testset"), ("Training", "Testing")])
def test_splits_in_the_names_of_folders_and_files(pattern, names):
    for split, name, number in itertools.product(names, ["cat", "dog"], range(2)):
        save_image("d/" + pattern.format(s=split, c=name, n=number))
    dataset = load("d")
    assert (sizes(dataset), dataset.fields.classes) == ({"train": 4, "test": 4}, ["cat", "dog"])


def test_a_competition_is_read_from_its_labelled_list():
    for name in ("train_images/a1", "train_images/a2", "test_images/a3"):
        save_image(f"{name}.png")
    write("id_code,diagnosis\na1,ill\na2,well", "train.csv"), write("id_code\na3", "test.csv")
    dataset = load(".")
    assert (sizes(dataset), labels_of(dataset, "train")) == ({"train": 2}, ["ill", "well"])
