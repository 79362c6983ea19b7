"""Sets detections beside the true boxes of some pictures, class by class."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eblcli import progress
from eblcli.data.pictures import Collection, Picture
from eblcli.data.sources.coco import read_json
from eblcli.errors import InputError

from .boxes import Found
from .detector import Detector, Search
from .naming import listed, matched_names
from .scoring import Case

log = logging.getLogger(__name__)

LOWEST_SCORE = 1e-3  # of the detections that are ranked


def detect_all(detector: Detector, scenes: Sequence[Picture], search: Search, purpose: str) -> list[Found]:
    results = []
    with progress.meter(purpose, len(scenes)) as advance:
        for scene in scenes:
            results.append(detector.detect(detector.open(scene.file), search))
            advance(1)
    return results


def cases_by_class(scenes: Sequence[Picture], results: Sequence[Found], names: Sequence[str]) -> dict[str, list[Case]]:
    """`names` are the classes that the results' labels stand for. A case's scores are the margins.

    A class has no case in an image where it is neither present nor found. With many classes, that is most images.
    """
    cases: dict[str, list[Case]] = {name: [] for name in names}
    for scene, found in zip(scenes, results, strict=True):
        seen = {box.label for box in scene.boxes or ()} | {names[label] for label in found.labels.tolist()}
        for name in seen & cases.keys():
            mine = found[found.labels == names.index(name)].best()
            truth = [box for box in scene.boxes or () if box.label == name]
            boxes = np.array([box[1:5] for box in truth], float).reshape(-1, 4)
            cases[name].append(Case(mine.boxes, mine.margins, boxes, np.array([box.difficult for box in truth], bool)))
    return {name: own for name, own in cases.items() if own}


def names_in_truth(detector: Detector, scenes: Sequence[Picture], same_class: bool = False) -> list[str]:
    """The model's classes as the true boxes call them. The background has an empty name."""
    task = detector.model.task
    present = list(dict.fromkeys(box.label for scene in scenes for box in scene.boxes or ()))
    names = matched_names([name for name in task.classes if name != task.background], present, same_class)
    if unknown := sorted(set(present) - set(names.values())):
        log.warning(f"The model does not know these classes, which are not scored: {listed(unknown)}.")
    return [names.get(name, "") for name in task.classes]


def warn_of_unreachable(detector: Detector, scenes: Sequence[Picture], search: Search, remedy: str) -> None:
    """`remedy` names the setting for the least height."""
    aspect, least = detector.window[1] / detector.window[0], search.min_size or detector.min_size
    boxes = [box for scene in scenes for box in scene.boxes or () if not box.difficult]
    heights = [max(box.height, box.width / aspect) for box in boxes]
    if small := [height for height in heights if height < least / 1.3]:
        log.warning(
            f"{len(small):,} of {len(boxes):,} boxes are too small for any scale, which starts at {least:.0f} pixels. "
            f"{remedy}{max(1, int(min(small)))} would reach them."
        )
    if large := [height for height in heights if search.max_size and height > 1.3 * search.max_size]:
        log.warning(f"{len(large):,} boxes are too large for any scale. --max-size {max(large):.0f} would reach them.")


def read_results(path: Path, truth: Collection) -> list[Found]:
    """Detections for each of the pictures: COCO's list of results, or a whole COCO file, which is matched by names."""
    label_of = {str(truth.category_ids[name]): number for number, name in enumerate(truth.classes)}
    rows: dict[str, list[list[float]]] = {str(picture.id): [] for picture in truth.pictures}
    rows_of, records = rows, read_json(path)
    try:
        if isinstance(records, dict):
            by_name = {Path(picture.path).name: rows[str(picture.id)] for picture in truth.pictures}
            if len(by_name) < len(rows):
                raise InputError(
                    f"{path} is matched to the true boxes by file name, and some of their images share one."
                )
            numbers = {name: number for number, name in enumerate(truth.classes)}
            rows_of = {str(image["id"]): by_name[Path(image["file_name"]).name] for image in records["images"]}
            label_of = {str(kind["id"]): numbers[kind["name"]] for kind in records["categories"]}
            records = records["annotations"]
        for record in records:
            x, y, width, height = map(float, record["bbox"])
            rows_of[str(record["image_id"])].append(
                [x, y, width, height, label_of[str(record["category_id"])], float(record["score"])]
            )
    except (KeyError, TypeError, ValueError) as error:
        expected = "records with bbox and score, for the images and categories of the true boxes"
        reason = f"{error} is missing, or is not among those" if isinstance(error, KeyError) else error
        raise InputError(f"{path} must hold {expected}: {reason}.") from None
    tables = (np.array(rows[str(picture.id)]).reshape(-1, 6) for picture in truth.pictures)
    return [Found(table[:, :4], table[:, 4].astype(int), table[:, 5]) for table in tables]
