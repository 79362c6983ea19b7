"""Scoring detections, against pycocotools and by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import ebl, save_image, shared, write

from eblcli.errors import InputError
from eblcli.tasks.detect.boxes import PAIRS_AT_ONCE, best_matches, overlaps
from eblcli.tasks.detect.naming import matched_names
from eblcli.tasks.detect.scoring import Case, Curve, by_overlap, match, uiuc_multi, uiuc_single

KEYS = ["ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "ar1", "ar10", "ar100"]


def test_the_coco_sample():
    folder = shared("data/coco-eval-sample")
    (record,) = ebl("eval", folder / "cocoapi_results.json", "--data", folder / "sampled_gts_bbox_area.json").records
    published = [0.503647, 0.696973, 0.571667, 0.593252, 0.557991, 0.489363, 0.386813, 0.593680, 0.595353]
    assert [record["coco"][key] for key in KEYS] == pytest.approx(published, abs=1e-6)


def coco_file(name, annotations, categories=("cat",), files=("a.jpg",)):
    """Images and categories are numbered from 1. An annotation is of the first of each, unless it says otherwise."""
    content = {
        "images": [{"id": id, "file_name": file} for id, file in enumerate(files, 1)],
        "annotations": [{"id": id, **record(**keys)} for id, keys in enumerate(annotations, 1)],
        "categories": [{"id": id, "name": category} for id, category in enumerate(categories, 1)],
    }
    return write(json.dumps(content), name)


def record(**keys):
    return {"image_id": 1, "category_id": 1, "bbox": [30, 20, 30, 30], "score": 0.9} | keys


def scored(results, *options, status=0):
    path = results if isinstance(results, Path) else write(json.dumps(results), "results.json")
    return ebl("eval", path, "--data", "truth.json", *options, status=status)


@pytest.mark.parametrize("seed", range(6))
def test_random_detections_score_as_in_pycocotools(seed):
    """With crowds, ties, stated areas, empty and repeated boxes, repeated names, and ids of three types."""
    random, annotations, results = np.random.default_rng(seed), [], []
    image_id = [int, float, str][seed % 3]
    for number in range(1, 200):
        box = np.r_[random.integers(0, 100, 2), random.integers(8, 150, 2)].astype(float)
        box[2] *= random.choice([1, 0, -1], p=[0.9, 0.07, 0.03])
        place = {"image_id": image_id(random.integers(1, 13)), "category_id": int(random.choice([1, 7, 8]))}
        details = {"bbox": box.tolist(), "area": box[2] * box[3] * random.random(), "iscrowd": int(number % 15 == 0)}
        for _ in range(1 + (number % 17 == 0)):
            annotations.append(place | details | {"id": len(annotations) + 1})
        for _ in range(110 if number == 1 else random.integers(0, 4)):
            found = {"bbox": (box * random.uniform(0.85, 1.15, 4)).tolist(), "score": round(random.random(), 1)}
            results.append(place | found | ({"category_id": 99} if random.random() < 0.05 else {}))
    images = [{"id": image_id(k), "file_name": f"{k}.jpg"} for k in range(12, 0, -1)]
    categories = [{"id": k, "name": name} for k, name in [(1, "cat"), (3, "dog"), (7, "cat"), (8, "owl")]]
    content = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    write(json.dumps(content), "truth.json")
    measures = scored(results).records[0]

    truth = COCO("truth.json")
    oracle = COCOeval(truth, truth.loadRes("results.json"), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    assert [measures["coco"][key] for key in KEYS] == pytest.approx(oracle.stats[:9], abs=1e-9)
    assert list(measures["ap_by_class"]) == ["cat (id 1)", "cat (id 7)", "owl"]
    whole = write(json.dumps(content | {"annotations": results}), "whole.json")
    assert scored(whole).records[0]["coco"] == measures["coco"]


def test_ids_may_be_written_in_any_way_and_other_categories_are_counted():
    coco_file("truth.json", [{}])
    result = scored([record(image_id="1", category_id=1.0), record(category_id=2), record(category_id=2)])
    assert result.records[0]["ap"] == 1 and "Left out 2 detections" in result.stderr and "shifted" not in result.stderr
    assert "image 5" in scored([record(image_id=5)], status=2).stderr
    assert "detection 2" in scored([record(), record(score=None)], status=2).stderr
    assert scored([]).records[0]["ap"] == 0


def test_ids_that_look_shifted_are_listed():
    coco_file("truth.json", [{}, {"category_id": 2}], ["cat", "dog"])
    notes = scored([record(category_id=2), record(category_id=3)]).stderr
    assert "the ids 2, 3, and the true boxes have 1, 2" in notes and "shifted by one" in notes


def test_a_whole_file_is_matched_by_the_ends_of_paths():
    coco_file("truth.json", [{"image_id": 2}], files=["old\\a.jpg", "new\\a.jpg"])
    assert scored(coco_file("found.json", [{}], files=["/photos/new/a.jpg"])).records[0]["ap"] == 1
    assert "several images" in scored(coco_file("found.json", [{}], files=["a.jpg"]), status=2).stderr


def test_a_repeated_box_is_one_object_and_an_empty_one_is_missed():
    coco_file("truth.json", [{}, {}, {"bbox": [5, 5, 0, 9]}])
    (measures,) = scored([record()]).records
    assert (measures["objects"], measures["ap"]) == (2, 0.5)


def test_a_detection_inside_a_crowd_counts_neither_way():
    coco_file("truth.json", [{}, {"bbox": [0, 0, 200, 100], "iscrowd": 1}])
    inside, outside = (record(bbox=[x, 5, 9, 9], score=1) for x in (100, 300))
    assert [scored([other, record()]).records[0]["ap"] for other in (inside, outside)] == [1, 0.5]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("pos", "car"), ("face", "0"), ("my_crops", "car"), ("Faces", "face"), ("puppies", "puppy"), ("buses", "bus")],
)
def test_a_single_class_stands_for_one_of_the_same_name_or_of_none(ours, theirs):
    assert matched_names([ours], [theirs]) == {ours: theirs}


@pytest.mark.parametrize(("ours", "theirs"), [("face", "dog"), ("car_crops", "cat"), ("hot dog", "dog"), ("猫", "犬")])
def test_a_single_class_stands_for_another_only_if_the_user_says_so(ours, theirs):
    with pytest.raises(InputError, match="--same-class"):
        matched_names([ours], [theirs])
    assert matched_names([ours], [theirs], same_class=True) == {ours: theirs}


def test_faces_are_not_scored_against_dogs():
    coco_file("truth.json", [{}], ["dog"], [str(save_image("a.png", size=(80, 60)))])
    assert "'face'" in scored(Path("faces"), status=2).stderr
    assert scored(Path("faces"), "--same-class").records[0]["ap_by_class"] == {"dog": 0}


def test_a_plot_replaces_a_file_only_by_force():
    coco_file("truth.json", [{}])
    plot = write("mine", "curve.png")
    assert "--force" in scored([record()], "--plot", plot, status=2).stderr and plot.read_text() == "mine"
    scored([record()], "--plot", plot, "--force")
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("seed", range(3))
def test_matching_by_neighbourhoods_agrees_with_all_pairs_and_compares_few(seed):
    random, pairs = np.random.default_rng(seed), []
    found, truth = (np.c_[random.integers(0, 2000, (2000, 2)), random.integers(0, 50, (2000, 2))] * 1.0 for _ in "ab")
    found[:5, 2:] = truth[:5, 2:] = 1500

    def counted(a, b):
        pairs.append(len(a) * len(b))
        return overlaps(a, b)

    (numbers, best), every = best_matches(found, truth, counted), overlaps(found, truth)
    np.testing.assert_array_equal(best.clip(0), every.max(1))
    np.testing.assert_array_equal(numbers[best > 0], every.argmax(1)[best > 0])
    assert sum(pairs) < every.size / 4 and max(pairs) <= PAIRS_AT_ONCE


def test_a_curve_by_hand():
    """A hit, a second box on it, a difficult one, a hit, and a miss, with one object never found."""
    truth = np.array([[x, 0, 10, 10] for x in (0, 20, 40, 60)], float)
    boxes = np.array([[x, 0, 10, 10] for x in (0, 1, 60, 21, 90)], float)
    case = Case(boxes, np.arange(5.0, 0, -1), truth, np.array([0, 0, 0, 1], bool), np.zeros(4, bool), np.full(4, 100))
    curve = match([case], by_overlap(0.5))
    assert curve.average_precision == pytest.approx((1 + 2 / 3) / 3)
    assert (curve.recall_at(0), curve.recall_at(1), curve.recall_at_equal_error) == pytest.approx((1 / 3, 2 / 3, 2 / 3))


def test_equal_error_is_where_the_curves_cross_and_not_at_a_later_rise():
    is_hit = np.array([1, 0, 0, 0, 1, 1, 1], bool)
    assert Curve.of(-np.arange(7.0), is_hit, 4).recall_at_equal_error == 0.25
    assert Curve.of(np.zeros(7), is_hit, 4).recall_at_equal_error == pytest.approx(4 / 7)  # ties count in proportion
    assert Curve.of(np.zeros(1), is_hit[:1], 4).recall_at_equal_error == 0.25


def test_uiuc_rules():
    found = np.array(
        [[25, 0, 100, 40], [26, 0, 100, 40], [18, 8, 100, 40], [-12, -5, 124, 50], [-13, -5, 126, 50]], float
    )
    assert (uiuc_single(found, np.array([[0, 0, 100, 40.0]]))[:, 0] >= 0).tolist() == [1, 0, 0, 1, 1]
    assert (uiuc_multi(found, np.array([[0, 0, 100, 40.0]]))[:, 0] >= 0).tolist() == [1, 0, 0, 1, 0]
