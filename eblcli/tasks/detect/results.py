"""Reads a file of detections, and the COCO file of true boxes that it is scored against."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from eblcli.data.pictures.collection import UNSPLIT, Collection, Picture
from eblcli.data.selection import Skips
from eblcli.data.sources.coco import class_names, id_text, read_coco, read_json, with_id
from eblcli.errors import InputError

from .boxes import Found
from .naming import listed, matched_names

log = logging.getLogger(__name__)


def read_results(path: Path, truth_path: Path, same_class: bool = False) -> tuple[Collection, list[Found]]:
    """Gives the truth, and the detections for each of its pictures, with labels that number its classes.

    COCO's list of results is matched by ids, and a whole COCO file by the names of its images and categories.
    """
    content = read_json(path)
    is_whole = isinstance(content, dict) and "images" in content and "categories" in content
    try:
        plain = class_names(content["categories"], path, by_id=False) if is_whole else {}
        by_id = not is_whole or len(set(plain.values())) < len(plain)
        truth = read_coco({UNSPLIT: truth_path}, None, Skips(strict=False), by_id)
        truth.pictures.sort(key=_tie_order)
        if is_whole:
            places = _places_by_name(content["images"], truth.pictures, path)
            labels = _labels_by_name(plain, truth, same_class)
        else:
            places = {id_text(picture.id): place for place, picture in enumerate(truth.pictures)}
            labels = {id_text(truth.category_ids[name]): label for label, name in enumerate(truth.classes)}
        records = content["annotations"] if isinstance(content, dict) else content
        rows: list[list[list[float]]] = [[] for _ in truth.pictures]
        counts = Counter[str]()
        for number, record in enumerate(records, 1):
            image, category = id_text(record["image_id"]), id_text(record["category_id"])
            if image not in places:
                raise InputError(f"{path}: detection {number} is in the image {image}, which {truth_path} lacks.")
            counts[category] += 1
            if category in labels:
                rows[places[image]].append([*_box_and_score(record, number, path), labels[category]])
    except (KeyError, TypeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else "a record has another form"
        raise InputError(f"{path} must hold records with image_id, category_id, bbox and score: {reason}.") from None
    if unknown := [category for category in counts if category not in labels]:
        note = f"Left out {sum(counts[id] for id in unknown):,} detections of categories that the true boxes lack"
        if is_whole:
            log.warning(f"{note}: {listed([plain.get(id, id) for id in unknown])}.")
        else:
            log.warning(f"{note}. {_compared_ids(list(counts), list(labels))}")
    tables = (np.array(own).reshape(-1, 6) for own in rows)
    return truth, [Found(table[:, :4], table[:, 5].astype(int), table[:, 4]) for table in tables]


def _tie_order(picture: Picture) -> tuple[float, str]:
    """Of detections with equal scores, pycocotools ranks those in the image with the lower id first."""
    return (picture.id, "") if isinstance(picture.id, int | float) else (math.inf, str(picture.id))


def _box_and_score(record: dict[str, Any], number: int, path: Path) -> list[float]:
    try:
        values = [*map(float, record["bbox"]), float(record["score"])]
    except (TypeError, ValueError, OverflowError):
        values = []
    if len(values) != 5 or not all(map(math.isfinite, values)):
        raise InputError(f"{path}: detection {number} needs four numbers as its bbox, and one as its score.")
    return values


def _compared_ids(found: list[str], true: list[str]) -> str:
    found, true = (sorted(ids, key=lambda id: (len(id), id)) for ids in (found, true))
    lists = f"The detections have the ids {listed(found)}, and the true boxes have {listed(true)}."
    for shift in (-1, 1) if all(id.isdecimal() for id in found) else ():
        if {str(int(id) + shift) for id in found} <= set(true):
            return f"{lists} They look shifted by one: if they are, the score is meaningless."
    return lists


def _places_by_name(images: list[Any], pictures: Sequence[Picture], path: Path) -> dict[str, int]:
    """For each image's id, the picture whose path ends most like the image's."""
    by_ending = defaultdict(list)
    for place, picture in enumerate(pictures):
        parts = PureWindowsPath(picture.path).parts
        for start in range(len(parts)):
            by_ending[parts[start:]].append(place)
    places, claims = {}, dict[int, tuple[str, Any]]()
    for image in images:
        parts = PureWindowsPath(image["file_name"]).parts
        ending = next((parts[start:] for start in range(len(parts)) if parts[start:] in by_ending), ())
        matches = by_ending.get(ending, [])
        if len(matches) > 1:  # a.jpg is not old/a.jpg
            matches = [place for place in matches if PureWindowsPath(pictures[place].path).parts == ending] or matches
        if len(matches) > 1:
            matches = [place for place in matches if pictures[place].frame == image.get("frame")] or matches
        if len(matches) != 1:
            count = "several images" if matches else "no image"
            raise InputError(f"{path} is matched by file name, and the true boxes have {count} '{image['file_name']}'.")
        still = image["file_name"], image.get("frame")
        if (first := claims.setdefault(matches[0], still)) != still:
            rivals = f"several frames of '{still[0]}'" if first[0] == still[0] else f"'{first[0]}' and '{still[0]}'"
            raise InputError(f"{path}: {rivals} fit one image of the true boxes.")
        places[id_text(image["id"])] = matches[0]
    return places


def _labels_by_name(found: dict[str, str], truth: Collection, same_class: bool) -> dict[str, int]:
    """For each id of the `found` categories, the number of the truth's class of that name, if it has one."""
    labels = {name: label for label, name in enumerate(truth.classes)}
    found = {id: with_id(name, id) if with_id(name, id) in labels else name for id, name in found.items()}
    present = list(dict.fromkeys(box.label for picture in truth.pictures for box in picture.boxes or ()))
    names = matched_names(list(dict.fromkeys(found.values())), present, same_class)
    return {id: labels[names[name]] for id, name in found.items() if names[name] in labels}
