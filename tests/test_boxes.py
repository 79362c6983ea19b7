"""Boxes, in the formats of labelling tools."""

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


def labelme(kind, *points):
    shapes = [{"label": "cat", "shape_type": kind, "points": points}]
    shapes.append({"label": "eye", "shape_type": "point", "points": [[24, 14]]})
    return json.dumps({"shapes": shapes, "imagePath": "..\\old.png", "imageWidth": 80, "imageHeight": 50})


def via(shape):
    regions = [{"shape_attributes": shape, "region_attributes": {"note": "x", "Class": {"cat": True}}}]
    return {"a.png123": {"filename": "a.png", "size": 123, "regions": regions, "file_attributes": {}}}


def cvat(shape):
    return f'<annotations><image id="0" name="a.png" width="80" height="50">{shape}</image></annotations>'


def label_studio(**value):
    result = {"from_name": "label", "original_width": 80, "original_height": 50, "value": value}
    task = {"data": {"image": "/data/upload/1/0a1b2c3d-a.png"}, "annotations": [{"result": [result]}]}
    return json.dumps([task, {"data": {"image": "b.png"}, "annotations": []}])


LINE = "0 0.35 0.36 0.2 0.32"
OUTLINE = "0 0.25 0.2 0.45 0.2 0.45 0.52 0.25 0.52"
FORMATS = {
    "yolo commas": {"labels/a.txt": LINE.replace(" ", ","), "labels/_darknet.labels": "cat"},
    "yolo decimal commas": {"labels/a.txt": LINE.replace(".", ","), "classes.txt": "cat"},
    "yolo twice": {"labels/a.txt": f"{LINE}\n{LINE} 0.9", "classes.txt": "cat"},
    "yolo outline": {"labels/a.txt": OUTLINE, "classes.txt": "cat"},
    "yolo scored outline": {"labels/a.txt": f"{OUTLINE} 0.93", "classes.txt": "cat"},
    "yolo keypoints": {"labels/a.txt": f"{LINE} 0.3 0.3 2 0 0 0", "classes.txt": "cat"},
    "labelme": {"images/a.json": labelme("rectangle", [36, 26], [20, 10])},
    "labelme circle": {"images/a.json": labelme("circle", [28, 18], [28, 26])},
    "labelme xml": {
        "a.xml": "<annotation><object><name>cat</name><polygon><pt><x>20</x><y>10</y></pt><pt><x>36</x><y>26</y></pt>"
        "</polygon></object><object><name>dog</name><deleted>1</deleted></object></annotation>"
    },
    "dlib": {
        "all.xml": "<dataset><images><image file='images/a.png'><box top='10' left='20' width='16' height='16'>"
        "<label>cat</label></box></image></images></dataset>"
    },
    "via": {"via.json": json.dumps(via({"name": "polygon", "all_points_x": [20, 36], "all_points_y": [10, 26]}))},
    "via project": {"via.json": json.dumps({"_via_img_metadata": via({"name": "circle", "cx": 28, "cy": 18, "r": 8})})},
    "via csv": {
        "via.csv": "filename,file_attributes,region_shape_attributes,region_attributes\n"
        'a.png,{},"{""name"":""rect"",""x"":20,""y"":10,""width"":16,""height"":16}","{""pet"":""cat""}"'
    },
    "cvat": {"annotations.xml": cvat('<box label="cat" xtl="20" ytl="10" xbr="36" ybr="26"/>')},
    "cvat polygon": {"annotations.xml": cvat('<polygon label="cat" points="20,10;36,10;30,26"/>')},
    "label studio": {"p.json": label_studio(x=45, y=20, width=20, height=32, rotation=90, rectanglelabels=["cat"])},
    "createml": {
        "p.json": '[{"image": "a.png", "annotations": [{"label": "cat", '
        '"coordinates": {"x": 28, "y": 18, "width": 16, "height": 16}}]}]'
    },
    "supervisely": {
        "ann/a.png.json": '{"size": {"width": 80, "height": 50}, "objects": [{"classTitle": "cat", '
        '"geometryType": "rectangle", "points": {"exterior": [[20, 10], [35, 25]]}}]}'
    },
    "kitti": {"label_2/a.txt": "cat 0 0 0 20 10 36 26 0 0 0 0 0 0 0\nDontCare -1 -1 -10 1 1 5 5 -1 -1 -1 -1 -1 -1 -1"},
    "dota": {"labelTxt/a.txt": "gsd:null\n28 10 36 18 28 26 20 18 cat 0"},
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
    dataset = load(".", divide=True, validation=6)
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
    assert load(write("image,xmin,ymin,xmax,ymax\na.png,2,2,20,20", "one.csv"), negatives=0).fields.classes == [
        "object"
    ]
    two = load(write("image,class,xmin,ymin,xmax,ymax\na.png,cat,2,2,20,20\na.png,,5,5,30,30", "two.csv"), negatives=0)
    assert (two.fields.classes, len(two.skipped)) == (["cat"], 1)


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


def test_a_box_that_cvat_turned_gets_the_upright_box_round_it():
    scene()
    turned = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes></object>"
    write(voc((11, 21, 50, 30)).replace("</object>", turned), "a.xml")
    assert load(".").scenes[0].boxes[0][1:5] == (25, 5, 10, 40)


@pytest.mark.parametrize("source", [".", "annotations"])
@pytest.mark.parametrize(("name", "text"), [("xmls/a.xml", voc((21, 11, 36, 26))), ("val.json", coco())])
def test_boxes_are_cut_from_the_picture_and_not_from_its_mask(source, name, text):
    scene("images/a.jpg"), save_image("annotations/trimaps/a.png", 1, (80, 50)), write(text, f"annotations/{name}")
    assert [picture.path[-12:] for picture in load(source).scenes] == ["images/a.jpg"]


@pytest.mark.parametrize(
    "files",
    [
        {"labels/a.txt": LINE, "labels/0a1b__bb.txt": LINE},
        {"labels/a.txt": LINE, "labels/bb.txt": "1" + LINE[1:], "classes.txt": "cat"},
        {"a.xml": voc((21, 11, 36, 26)), "bb.xml": voc((36, 26, 21, 11))},
        {"a.xml": voc((21, 11, 36, 26)), "bb.xml": voc((200, 11, 236, 26))},
        {"boxes.csv": "file,x,y,w,h\na.png,20,10,16,16\nbb.png,20,10,,16\nbb.png,1,1,5,5"},
    ],
)
def test_an_image_that_lost_labels_teaches_no_background(files, caplog):
    scene(), scene("images/bb.png")
    for name, text in files.items():
        write(text, name)
    assert labels_of(load(".", input={"size": 8})).count("background") == 8
    assert "no background" in caplog.text


def test_a_yolo_image_without_a_label_file_is_background():
    scene(), scene("images/bb.png"), write(LINE, "labels/a.txt")
    assert labels_of(load(".", input={"size": 8})).count("background") == 16


def test_a_crowd_is_neither_object_nor_background():
    scene()
    record = json.loads(coco((60, 30, 10, 10)))
    record["annotations"].append({"id": 2, "image_id": 2**40, "category_id": 90, "bbox": [0, 0, 40, 50], "iscrowd": 1})
    dataset = load(write(json.dumps(record), "a.json"), input={"size": 8})
    assert labels_of(dataset) == ["cat"] + ["background"] * 8
    assert dataset.splits["all"].inputs.max() < 128


@pytest.mark.parametrize("source", ["set", "set/data.yaml"])
@pytest.mark.parametrize(
    "text",
    [
        "train: day/images\nval: night/images\ntest:",
        "train: ../day/images\nval: ../night/images\ntest: ../test/images",
        "path: /content/set\ntrain: [day/images]\nval: [night/images]",
        "train: C:\\me\\set\\day\\images\nval: C:\\me\\set\\night\\images",
        "path: ../set\ntrain: first.txt\nval: second.txt",
    ],
)
def test_data_yaml_states_the_splits(source, text):
    for folder, number in [("day", 1), ("day", 2), ("night", 1)]:
        scene(f"set/{folder}/images/{number}.png"), write(LINE, f"set/{folder}/labels/{number}.txt")
    write("./day/images/1.png\n./day/images/2.png", "set/first.txt"), write("night/images/1.png", "set/second.txt")
    write(f"{text}\nnc: 1", "set/data.yaml")
    dataset = load(source, negatives=0)
    found = [(picture.split, picture.path.split("/")[-3], len(picture.boxes)) for picture in dataset.scenes]
    assert found == [("train", "day", 1), ("train", "day", 1), ("validation", "night", 1)]
    assert (dataset.fields.classes, dataset.skipped) == (["0"], [])


def test_each_data_yaml_reads_its_own_set_and_one_folder_is_no_split():
    for name in ("car", "dog"):
        scene(f"{name}s/images/1.png"), write(LINE, f"{name}s/labels/1.txt")
        write(f"path: {name}s\ntrain: images\nval: images\nnames: [{name}]", f"{name}s.yaml")
    assert labels_of(load("dogs.yaml", negatives=0)) == ["dog"]
    assert labels_of(load(".", negatives=0)) == ["car", "dog"]


def test_image_sets_are_found_in_a_devkit_among_the_lists_of_classes():
    lists = {"train": "1", "val": "2", "trainval": "1\n2", "test": "3", "train_val": "1 -1\n2 1", "cat_test": "3 1"}
    for name, text in lists.items():
        write(text, f"kit/VOC2007/ImageSets/Main/{name}.txt")
    write("1", "kit/VOC2007/ImageSets/Segmentation/val.txt")
    for number in (1, 2, 3):
        scene(f"kit/VOC2007/JPEGImages/{number}.jpg")
        write(voc((21, 11, 36, 26)), f"kit/VOC2007/Annotations/{number}.xml")
    for source in ("kit", "kit/VOC2007/Annotations"):
        assert [picture.split for picture in load(source).scenes] == ["train", "validation", "test"]
