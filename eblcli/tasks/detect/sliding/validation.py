"""Validates a sliding detector after each epoch, by a plain scan of a bounded number of pixels."""

from collections.abc import Callable

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.pictures.collection import Box, Picture
from eblcli.model.model import Model

from ..boxes import Found
from ..detector import Search
from ..evaluation import LOWEST_SCORE, cases_by_class
from ..task import Trial
from .calibration import MAX_CROPS, with_sizes
from .detector import SlidingDetector

PIXELS = 6e6  # in all levels of the scenes that are scanned
SPARE_PEAKS = 20  # in a scene, besides two for each object of the fullest one


def trials(model: Model, validation: Split, threads: int) -> Callable[[], Trial]:
    """If the scenes have no boxes, crops are the objects. If there are no scenes, crops are the background too."""
    detector = SlidingDetector(model, threads, with_sizes(model, validation.scenes, threads))
    scenes, search = (
        [x for x in validation.scenes if x.split == "validation" and x.has_all_boxes],
        Search(threshold=LOWEST_SCORE),
    )
    scenes = detector.affordable([x for x in scenes if x.boxes] or scenes, PIXELS, search)
    images, most = (
        [detector.open(scene.file) for scene in scenes],
        SPARE_PEAKS + 2 * max((len(x.boxes or ()) for x in scenes), default=0),
    )

    classes, whole = model.fields.classes, (0, 0, *detector.window)
    is_object = validation.targets[validation.rows] != classes.index(model.fields.background or "")
    rows = validation.rows[:0] if any(scene.boxes for scene in scenes) else validation.rows[is_object | (not scenes)]
    rows = rows[:: len(rows) // MAX_CROPS + 1]
    names = [classes[label] for label in validation.targets[rows]]
    crops = [Picture("", boxes=[] if name == model.fields.background else [Box(name, *whole)]) for name in names]

    def trial() -> Trial:
        found = [detector.detect_roughly(image, search, most) for image in images]
        if crops:
            judged = Found(np.tile(whole, (len(rows), 1)), *detector.judge(validation.inputs[rows]))
            found += [judged[i : i + 1] for i in range(len(rows))]
        return Trial(cases_by_class([*scenes, *crops], found, classes), len(found))

    return trial
