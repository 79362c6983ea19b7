"""Reading and writing COCO files."""

import json
from dataclasses import replace

import pytest
from support import save_image, write

from eblcli.data.pictures.collection import Box, Picture
from eblcli.data.selection import Skips
from eblcli.data.sources.coco import as_coco, read_coco
from eblcli.data.sources.finder import Finder
from eblcli.errors import InputError

SOUND = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [24, 26, 48, 12]}


def read(*annotations):
    """Returns the file's one picture, and the reasons for what was skipped."""
    images = [{"id": 1, "file_name": str(save_image("a.png"))}]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "bar"}]}
    file, skips = write(json.dumps(content), "boxes.json"), Skips(strict=False)
    (picture,) = read_coco({"all": file}, Finder(file.parent, None), skips).pictures
    return picture, skips.reasons


@pytest.mark.parametrize(
    "damage",
    [
        *({"bbox": bbox} for bbox in ([None, 1, 8, 8], None, [], [1, 2, 3], "1234", ["", 1, 8, 8], [1, 1, 0, 8])),
        *({"category_id": id} for id in (None, 2, [1])),
        {"attributes": {"rotation": "left"}},
    ],
    ids=str,
)
def test_a_damaged_annotation_is_named_and_its_picture_is_marked(damage):
    picture, (reason,) = read(SOUND, SOUND | {"id": 77} | damage)
    assert len(picture.boxes) == 1 and not picture.has_all_boxes and "annotation 77" in reason


def test_ids_and_numbers_may_be_floats_or_text():
    picture, reasons = read({"image_id": 1.0, "category_id": "1", "bbox": ["24", 26.0, "48.0", 12], "iscrowd": "0"})
    assert picture.boxes == [Box("bar", 24, 26, 48, 12)] and picture.has_all_boxes and not reasons


@pytest.mark.parametrize(("degrees", "box"), [(90, (42, 8, 12, 48)), ("270", (42, 8, 12, 48)), (0, (24, 26, 48, 12))])
def test_a_turned_box_becomes_the_upright_one_round_it(degrees, box):
    picture, _ = read(SOUND | {"attributes": {"rotation": degrees}})
    assert picture.boxes[0][1:5] == box


@pytest.mark.parametrize("flag", [1, True, "1", 1.0])
def test_a_crowd_is_flagged(flag):
    (box,) = read(SOUND | {"iscrowd": flag})[0].boxes
    assert box.difficult and box.is_crowd


def test_captions_are_no_boxes():
    with pytest.raises(InputError, match="category_id"):
        read({"id": 1, "image_id": 1, "caption": "A bar."})


def test_a_written_file_keeps_all_that_is_known_of_a_picture():
    box = Box("bar", 1, 2, 30, 40, area=500)
    boxes = [box, box._replace(difficult=True), box._replace(difficult=True, is_crowd=True)]
    whole = Picture("a.tif", boxes=boxes, size=(50, 60), id=1, frame=2)
    partial = replace(whole, id=2, frame=None, has_all_boxes=False, flawed_boxes=(box._replace(width=0),))
    file = write(json.dumps(as_coco([whole, partial], ["bar"])), "boxes.json")
    assert read_coco({"all": file}, None, Skips(strict=True)).pictures == [whole, partial]
