"""Pictures of good parts to learn from, and perhaps others with defects to test on, as in MVTec AD."""

from eblcli.errors import InputError

from ..names import words
from ..pictures.collection import UNSPLIT, Collection, Mask
from ..splits.hashing import file_digest
from .contents import Contents
from .folders import by_folders
from .pairing import paired

GOOD = "good"
GOOD_NAMES = {"good", "ok", "okay", "normal", "pass", "passed", "free", "defect free", "no defect", "intact", "nominal"}
TEST_SHARE = 5  # one in so many good pictures is tested beside the defects, if the folders state no splits


def is_good(name: str | None) -> bool:
    return " ".join(words(name or "")) in GOOD_NAMES


def read_inspection(contents: Contents) -> Collection | None:
    """No picture of a defect is trained or validated on."""
    if not (pictures := by_folders(contents.root, contents.pictures)):
        return None
    labels = {picture.label for picture in pictures if picture.split != "test"}
    is_inspection = bool(labels) and all(is_good(label or contents.root.resolve().name) for label in labels)
    if len(labels) > 1 and not any(map(is_good, labels)):
        names = ", ".join(sorted(filter(None, labels))[:10])
        raise InputError(
            f"{contents.root}: cannot tell which of {names} are the good pictures. Call their folder `good`."
        )
    sole = None if contents.choice.is_lenient or len(labels) != 1 else min(labels, key=str)
    masks = paired(contents, contents.pictures, contents.masks)
    has_splits, has_defects = any(picture.split != UNSPLIT for picture in pictures), len(labels) > 1
    for picture in pictures:
        if picture.label is None and picture.split == "test":
            continue  # nothing says whether it is good
        if is_good(picture.label) or picture.label in (None, sole):
            picture.label = GOOD
            if has_defects and not has_splits and not contents.choice.is_lenient:
                picture.split = "train" if file_digest(picture.path) % TEST_SHARE else "test"
        else:
            picture.split = "test" if has_splits or not contents.choice.is_lenient else UNSPLIT
            picture.mask = Mask(tuple(masks[picture.path])) if picture.path in masks else None
    return Collection([x for x in pictures if x.label], has_settled_splits=True, is_inspection=is_inspection)
