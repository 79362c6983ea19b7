"""The parts of a dense detector, each against a slow twin or a known answer."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import described, ebl, recipe_from, trainer_for, write

from eblcli.data.distortions import Distortions
from eblcli.data.pictures.collection import Box, Picture
from eblcli.engine.executor import Executor
from eblcli.errors import InputError
from eblcli.learning.objectives.objective import Objective
from eblcli.modules.boxes import BEHIND, PRIOR, START
from eblcli.tasks.detect.boxes import Found, overlaps, without_doubles
from eblcli.tasks.detect.dense.detector import DenseDetector
from eblcli.tasks.detect.dense.places import Objects
from eblcli.tasks.detect.dense.task import best_threshold
from eblcli.tasks.detect.dense.tiling import Tiling
from eblcli.tasks.detect.dense.views import Views
from eblcli.tasks.detect.detector import Search
from eblcli.tasks.detect.scoring import Outcomes

NET = """
input: {shape: [1, 48, 64]}
nodes:
  fine: {from: input, layers: [convolution: {kernel: 4, stride: 4, maps: 4}, tanh, convolution: {kernel: 1}]}
  coarse: {from: fine.1, layers: [max_pool: 4, convolution: {kernel: 1}]}
factors: [boxes: {of: fine, max_size: 16}, boxes: coarse]
"""
seeds = st.integers(0, 1 << 32)


def detector(*settings):
    return DenseDetector(recipe_from(NET, *settings).model(described((1, 48, 64), 2)), 1)


def objects(*boxes, unsure=()):
    boxes = np.array(boxes, float).reshape(-1, 5)
    return Objects(boxes[:, 1:], boxes[:, 0].astype(int), np.isin(np.arange(len(boxes)), unsure))


@given(seeds, st.booleans())
def test_doubles_are_dropped_as_by_the_textbook_loop(seed, across_classes):
    random = np.random.default_rng(seed)
    count = random.integers(0, 400)
    boxes = np.c_[random.uniform(0, 100, (count, 2)), random.uniform(5, 30, (count, 2))]
    found, kept = Found(boxes, random.integers(0, 2, count), random.normal(size=count)).best(), []
    ious = overlaps(found.boxes, found.boxes)
    for i in range(count):
        if not any(ious[i, j] > 0.3 and (across_classes or found.labels[i] == found.labels[j]) for j in kept):
            kept.append(i)
    assert np.array_equal(without_doubles(found, 0.3, across_classes).boxes, found.boxes[kept])


@given(seeds)
def test_targets_decode_to_their_boxes_at_the_level_of_their_size(seed):
    random, levels = np.random.default_rng(seed), detector().places
    size = np.exp(random.uniform(0, np.log(47), 2))
    corner, label = random.uniform(0, [64, 48] - size), random.integers(2)
    taught = []
    for places in levels:
        targets = places.targets(objects([label, *corner, *corner + size]), True)
        taught.append(bool(targets[-1].any()))
        if taught[-1]:
            assert targets[label].max() == 1 and not targets[1 - label].any()
            found = places.answers(np.concatenate([-targets[:2], targets[2:6]]), *np.nonzero(targets[label] == 1))
            assert found.labels[0] == label
            np.testing.assert_allclose(found.boxes[0], [*corner, *size], atol=0.06 * places.cell[0])
    assert taught == [size.prod() ** 0.5 <= 20, size.prod() ** 0.5 > 12.8]


def test_crowds_and_pictures_that_lost_a_box_teach_no_background():
    places, shown = detector().places[0], objects([0, 0, 0, 30, 48], [1, 8, 8, 18, 18], unsure=[0])
    with_crowd, with_loss = (places.targets(shown, has_all_boxes) for has_all_boxes in (True, False))
    is_object = with_crowd[1] > 0
    assert is_object.any() and not with_crowd[0].any()
    assert np.array_equal(with_crowd[-2] > 0, is_object | (np.arange(16) >= 8))
    assert np.array_equal(with_loss[-2] > 0, is_object)


def test_the_focal_loss_equals_its_formula():
    recipe, dense = recipe_from(NET), detector()
    model, shown = dense.model, objects([0, 3, 4, 13, 12], [1, 9, 6, 50, 44], [1, 40, 30, 45, 47])
    objective = Objective(model, recipe.loss, None)
    outputs = {"loss": objective.loss} | {name: objective.builder[name] for name in ("fine", "coarse")}
    arrays = {places.factor.targets: places.targets(shown, True)[None] for places in dense.places}
    arrays |= {"weights": model.weights, "inputs": np.random.default_rng(0).random((1, 1, 48, 64), np.float32)}
    results, expected = Executor(model.layout, outputs, 1).run(arrays, np.arange(1)), 0
    for places in dense.places:
        output, targets = results[places.factor.node][0], arrays[places.factor.targets][0]
        for y, t in zip(output.reshape(6, -1).T, targets.reshape(8, -1).T, strict=True):
            ours, theirs = (np.exp(x[2:6] + START) - BEHIND for x in (y, t))
            iou = overlaps(*(np.array([[-x[0], -x[1], *np.maximum(x[:2] + x[2:], 0)]]) for x in (ours, theirs))).item()
            for energy, wanted in zip(y[:2] + PRIOR, t[:2] * iou, strict=True):
                p = 1 / (1 + math.exp(energy))
                expected -= t[6] * (p - wanted) ** 2 * (wanted * math.log(p) + (1 - wanted) * math.log(1 - p))
            expected += 5 * t[7] * (1 - iou + 0.1 * np.abs(y[2:] - t[2:6]).sum())
    assert results["loss"].item() == pytest.approx(expected, rel=1e-4)


def test_its_gradients_agree_with_finite_differences():
    assert ebl("check", write(NET), "--time").records[-1]["gradients_agree"]


@pytest.mark.parametrize("zoom", [0, 0.5, 1.5])
@pytest.mark.parametrize("turns", [{}, {"rotation": 180, "shear": 15}])
def test_a_box_stays_round_its_object_under_every_distortion(zoom, turns):
    y, x = np.mgrid[:150, :200] + 0.5
    Image.fromarray((255 * (((x - 80) / 24) ** 2 + ((y - 60) / 14) ** 2 < 1)).astype(np.uint8)).save("a.png")
    scene, dense = Picture("a.png", boxes=[Box("1", 56, 46, 48, 28)], size=(200, 150)), detector()
    dense.tiling = Tiling((64, 48), zoom, 2 if zoom else 1, 12)
    distortions = Distortions(shift=6, scale=0.5, stretch=0.3, flip=True, flip_vertical=True, **turns)
    views, whole = Views(dense, [scene], distortions, np.dtype(np.uint8), 1), 0
    for key in range(150):
        (pixels,), shown = views.view(0, key)
        if len(shown.labels) and (shown.corners > 0).all() and (shown.corners < (64, 48, 64, 48)).all():
            rows, columns = np.nonzero(pixels > 140)
            extent = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(shown.corners[0], extent, atol=1.3)
            whole += 1
        assert len(shown.labels) or (pixels > 140).sum() < 4
    assert whole > 10


@given(st.tuples(*[st.integers(1, 400)] * 2), st.integers(0, 12))
def test_each_pixel_is_in_the_core_of_one_tile(size, overlap):
    covered, (y, x) = 0, np.mgrid[: size[1], : size[0]] + 0.5
    for (left, top), core in Tiling((64, 48), 1, 1, overlap).tiles(size):
        inside = np.clip(core, 0, (64, 48, 64, 48)) + np.array([left, top, left, top])
        covered += (x >= inside[0]) & (y >= inside[1]) & (x < inside[2]) & (y < inside[3])
    assert (covered == 1).all()


def test_tiles_are_chosen_for_tiny_objects_and_levels_for_large_ones_among_them():
    def tiling(*sides, zoom=None):
        scenes = [Picture("", boxes=[Box("a", 0, 0, side, side) for side in sides], size=(4000, 3000))]
        found = Tiling.suiting(scenes, (320, 256), 8, zoom)
        return found.zoom, found.levels, found.overlap

    assert tiling(400) == tiling(12, zoom="fit") == (0, 1, 64)
    assert tiling(12) == (1, 1, 16) and tiling(6) == (2, 1, 16) and tiling(36) == (0.5, 1, 23)
    assert tiling(*[12] * 9, 200) == (1, 3, 64) and tiling(*[12] * 9, 3000) == (1, 5, 64)


@pytest.mark.parametrize("scales", [1, 2, 5])
def test_scales_is_the_number_of_levels_and_min_size_adds_finer_ones(scales):
    dense = detector()
    assert len(dense.levels((640, 480), Search(scales=scales))) == scales
    assert [level.size[0] for level in dense.levels((640, 480), Search(min_size=12))] == [256, 128, 64]


def test_the_threshold_lies_in_the_middle_of_a_gap():
    scores = np.r_[np.full(30, 0.7), np.full(50, 0.2)]
    assert best_threshold(Outcomes(np.log(scores / (1 - scores)), scores > 0.5, 30)) == pytest.approx(0.45, abs=0.011)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("loss=energy", "takes the loss 'focal'"),
        ("nodes.fine.layers.2.maps=9", "needs 6 maps"),
        ("train.distortions.elastic=2", "cannot be bent"),
        ("data.generate=shapes", "the data has none"),
    ],
)
def test_what_cannot_work_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        trainer_for(NET + "data: {generate: {scenes: {train: 4, test: 0, size: 90}}}", setting)
