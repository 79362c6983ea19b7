"""Scoring detections, against pycocotools and by hand."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import ebl, shared, write

from eblcli.detection.scoring import Case, Curve, by_overlap, match, uiuc_multi, uiuc_single

KEYS = ["ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "ar1", "ar10", "ar100"]


def test_the_coco_sample():
    folder = shared("data/coco-eval-sample")
    (record,) = ebl("eval", folder / "cocoapi_results.json", "--data", folder / "sampled_gts_bbox_area.json").records
    published = [0.503647, 0.696973, 0.571667, 0.593252, 0.557991, 0.489363, 0.386813, 0.593680, 0.595353]
    assert [record["coco"][key] for key in KEYS] == pytest.approx(published, abs=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_random_detections_with_crowds_and_ties(seed):
    random, annotations, results = np.random.default_rng(seed), [], []
    for number in range(1, 200):
        box = np.r_[random.integers(0, 100, 2), random.integers(8, 150, 2)].astype(float)
        place = {"image_id": int(random.integers(1, 13)), "category_id": int(random.choice([1, 7]))}
        annotations.append(
            place | {"id": number, "bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": int(number % 15 == 0)}
        )
        for _ in range(random.integers(0, 4)):
            results.append(
                place | {"bbox": (box * random.uniform(0.85, 1.15, 4)).tolist(), "score": round(random.random(), 2)}
            )
    images = [{"id": k, "file_name": f"{k}.jpg"} for k in range(12, 0, -1)]
    categories = [{"id": k, "name": str(k)} for k in (1, 3, 7)]
    write(
        json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories}), "truth.json"
    )
    write(json.dumps(results), "results.json")

    truth = COCO("truth.json")
    oracle = COCOeval(truth, truth.loadRes("results.json"), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    (record,) = ebl("eval", "results.json", "--data", "truth.json", "--plot", "curve.png").records
    assert [record["coco"][key] for key in KEYS] == pytest.approx(oracle.stats[:9], abs=1e-9)


def test_a_curve_by_hand():
    """A hit, a second box on it, a difficult one, a hit, and a miss, with one object never found."""
    truth = np.array([[x, 0, 10, 10] for x in (0, 20, 40, 60)], float)
    boxes = np.array([[x, 0, 10, 10] for x in (0, 1, 60, 21, 90)], float)
    curve = match([Case(boxes, np.arange(5.0, 0, -1), truth, np.array([0, 0, 0, 1], bool))], by_overlap(0.5))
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
