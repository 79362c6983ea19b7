"""VOC, COCO and YOLO."""

import json

import numpy as np
import pytest
from support import labels_of, load, save_image, shared, write

from eblcli.errors import InputError

BOX = (20, 10, 16, 16)


def scene(name="images/a.png"):
    """Dark, with a white box."""
    pixels = np.random.default_rng(len(name)).integers(0, 50, (50, 80))
    pixels[10:26, 20:36] = 255
    save_image(name, pixels, (80, 50))


def voc(*corners, size=(80, 50)):
    tags = (
        "<object><name>cat</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    head = "<filename>old.jpg</filename><size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>{head}{''.join(tags.format(*box) for box in corners)}</annotation>"


def coco(box=BOX, category=90):
    categories = [{"id": 0, "name": "dog"}, {"id": 90, "name": "cat"}]
    annotations = [{"id": 1, "image_id": 2**40, "category_id": category, "bbox": box}]
    return json.dumps(
        {"images": [{"id": 2**40, "file_name": "a.png"}], "annotations": annotations, "categories": categories}
    )


FORMATS = {
    "voc": {"Annotations/a.xml": voc((21, 11, 36, 26))},
    "coco": {"annotations/instances.json": coco()},
    "yolo": {"labels/a.txt": "1 0.35 0.36 0.2 0.32\r\n\r\n", "data.yaml": "names: {0: dog, 1: cat}"},
    "yolo pose": {
        "labels/a.txt": "0 0.35 0.36 0.2 0.32 0.3 0.3 0.4 0.4",
        "pets.yaml": "kpt_shape: [2, 2]\nnames: [cat]",
    },
    "csv sizes": {"boxes.csv": "file,x,y,w,h,label\na.png,20,10,16,16,cat"},
    "csv": {"boxes.csv": "filename,class,xmin,ymin,xmax,ymax\na.png,cat,20,10,36,26"},
    "csv stems": {"boxes.csv": "id,image_id,width,height,name,x1,y1,x2,y2\n1,a,80,50,cat,20,10,36,26\n2,a,80,50,,,,,"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_objects_are_cropped_and_background_keeps_away(name):
    scene()
    for file, text in FORMATS[name].items():
        write(text, file)
    dataset = load(".", context=0.25, negatives=20, input={"size": 24})
    (box,) = dataset.scenes[0].boxes
    assert (box.label, box[1:5]) == ("cat", pytest.approx(BOX))
    assert labels_of(dataset) == ["cat"] + ["background"] * 20
    crop, *background = dataset.splits["all"].inputs[:, 0]
    assert np.argwhere(crop > 128)[[0, -1]].tolist() == [[4, 4], [19, 19]]
    assert np.max(background) < 128


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("a.xml", voc((5, 5, 5, 9)), "a.xml: the box 'cat' .* empty or inverted"),
        ("a.xml", voc((100, 5, 120, 9)), "mostly outside"),
        ("a.xml", voc((5, 5, 9, 9), size=(50, 80)), "for 50×80 pixels, but it has 80×50"),
        ("a.xml", '<!DOCTYPE annotation [<!ENTITY a "b">]>' + voc(), "entities"),
        ("a.xml", voc()[:-5], "not valid XML"),
        ("a.json", coco((60, 30, 75, 45)), "corners given in place of sizes"),
        ("a.json", coco((0.2, 0.2, 0.5, 0.5)), "in fractions of the image"),
        ("a.xml", voc((0.2, 0.2, 0.7, 0.7)), "in fractions of the image"),
        ("a.csv", "file,x1,y1,x2,y2\na.png,0.2,0.2,0.7,0.7", "line 2: the box is in fractions of the image"),
        ("a.csv", "file,x1,y1,x2,y2\na.png,5,5,9,5", "line 2: the box is empty or inverted"),
        ("a.csv", "file,x1,y1,x2,y2\na.png,5,,9,9", "line 2: the box lacks a number"),
        ("a.csv", "file,x,y,w,h,score\na.png,5,5,9,9,0.9", "whether the numbers in 'score' are the boxes' classes"),
        ("a.json", coco().replace('"cat"', "null"), "a category has no name"),
        ("a.json", coco(category=3), "category 3"),
        ("a.txt", "0 0.5 0.5 0.1 0.1\n0 20 10 16 16", "line 2.*not in fractions"),
    ],
)
def test_bad_boxes_are_named(file, text, message):
    scene()
    write(text, file)
    with pytest.raises(InputError, match=message):
        load(".", strict=True)


def test_two_formats_need_a_choice_and_voc_may_count_from_zero():
    scene()
    write(voc((0, 0, 9, 9)), "a.xml"), write(coco(), "a.json")
    with pytest.raises(InputError, match="voc and coco"):
        load(".")
    assert load(".", format="voc").scenes[0].boxes[0][1:5] == (-1, -1, 10, 10)


def test_a_photograph_and_its_copy_stay_in_one_split():
    for number in range(20):
        scene(f"images/{'x' * (number // 2)}{number % 2}.png")
        write(voc((21, 11, 36, 26)), f"{'x' * (number // 2)}{number % 2}.xml")
    dataset = load(".", divide=True, validation=0.3)
    assert [picture.split for picture in dataset.scenes].count("validation") == 6
    assert len({(len(picture.path), picture.split) for picture in dataset.scenes}) == 10


def test_voc100_is_the_same_in_every_format():
    found = []
    for source in ("voc", "yolo", "coco/instances_default.json", "coco/instances_v2.json"):
        scenes = load(shared(f"data/voc100/{source}"), negatives=0).scenes
        found.append(
            sorted((s.path[-15:], b.label, b.x + b.width, b.y + b.height, b.x, b.y) for s in scenes for b in s.boxes)
        )
    assert len(found[0]) == 273
    for other in found[1:]:
        assert [row[:2] for row in other] == [row[:2] for row in found[0]]
        for row in found[0]:
            assert min(np.abs(np.subtract(o[2:], row[2:])).max() for o in other if o[:2] == row[:2]) < 1.01


def test_real_counts():
    bccd = load(shared("data/bccd"), negatives=0)
    assert [[s.split for s in bccd.scenes].count(name) for name in ("train", "validation", "test")] == [205, 87, 72]
    assert (sum(len(s.boxes) for s in bccd.scenes), len(bccd.skipped)) == (4886, 2)
    for source, counts in {
        "faces/test": (130, 511),
        "uiuc-cars/single.json": (170, 200),
        "uiuc-cars/multi.json": (108, 139),
    }.items():
        scenes = load(shared(f"data/{source}"), negatives=0).scenes
        assert (len(scenes), sum(len(s.boxes) for s in scenes)) == counts


def test_a_list_of_boxes_may_lack_the_class_but_a_row_may_not():
    save_image("a.png", size=(40, 40))
    assert load(write("image,xmin,ymin,xmax,ymax\na.png,2,2,20,20", "one.csv"), negatives=0).task.classes == ["object"]
    two = load(write("image,class,xmin,ymin,xmax,ymax\na.png,cat,2,2,20,20\na.png,,5,5,30,30", "two.csv"), negatives=0)
    assert (two.task.classes, len(two.skipped)) == (["cat"], 1)


def test_a_column_to_predict_is_no_corner_of_a_box():
    save_image("a.png", size=(40, 40))
    write("image,x,y,width,height\na.png,2.5,3,20,20", "a.csv")
    assert load("a.csv", negatives=0).scenes[0].boxes[0][:5] == ("object", 2.5, 3, 20, 20)
    dataset = load("a.csv", target="x")
    assert (dataset.scenes, dataset.splits["all"].targets.item()) == ([], 2.5)


def test_yolo_folders_have_their_own_lists_of_classes_and_may_share_file_names():
    for split, names in {"train": "cat\ndog", "val": "dog\ncat"}.items():
        scene(f"{split}/1.png")
        write("0 0.35 0.36 0.2 0.32", f"{split}/1.txt"), write(names, f"{split}/classes.txt")
        write(f"{split}/1.png", f"{split}.txt")
    found = [(picture.split, picture.boxes[0].label) for picture in load(".").scenes]
    assert found == [("train", "cat"), ("validation", "dog")]


@pytest.mark.parametrize(("suffix", "text"), [("txt", "0 0.35 0.36 0.2 0.32"), ("xml", voc((21, 11, 36, 26)))])
def test_labels_whose_image_is_gone_do_not_take_another(suffix, text):
    scene("images/val/1.png")
    write(text, f"labels/train/1.{suffix}"), write(text, f"labels/val/1.{suffix}")
    dataset = load(".")
    assert [picture.split for picture in dataset.scenes] == ["validation"]
    assert "image missing" in dataset.skipped[0]
