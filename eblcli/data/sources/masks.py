"""Tells masks, which label a picture pixel by pixel, from the pictures that they belong to."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..names import IMAGE_FOLDERS, SPLIT_WORDS, common_folder, parent_of, spread, stem_of, words
from ..pictures.images import Loader, UnreadableImage

_MASK = r"masks?|segs?|segmentations?|trimaps?|mattes?|gt|ground|truths?|groundtruths?|labels?|ann|annot|annotations?"
_MASK += r"|manual|panoptic"
_PICTURE = "|".join([*IMAGE_FOLDERS, *SPLIT_WORDS, "volume", "stack"])
MASK_WORD = re.compile(rf"(?:{_MASK})\d*")
ROLE = re.compile(rf"^(?:{_MASK}|{_PICTURE})(?=\d*$)")
ANY_MASK_WORD = re.compile(_MASK, re.IGNORECASE)
MAX_SHADES = 64  # of a mask in a lossless file
MAX_DECODED = 3


def has_mask_word(name: str) -> bool:
    return bool(ANY_MASK_WORD.search(name)) and any(map(MASK_WORD.fullmatch, words(name)))


def masks_among(paths: list[str]) -> set[str]:
    """A name such as `mask` may also be a class, so it needs two of three further signs.

    They are a folder of images beside it, pictures of the same names, and pixels of only a few shades.
    """
    folders = {parent_of(path) for path in paths}
    common = common_folder(folders)
    is_named = {folder: has_mask_word(folder.removeprefix(common)) for folder in folders}
    suspects, pictures = defaultdict[str, list[str]](list), list[str]()
    for path in paths:
        is_suspect = is_named[parent_of(path)] or has_mask_word(stem_of(path))
        (suspects[parent_of(path)] if is_suspect else pictures).append(path)
    if not suspects or not pictures:
        return set()

    subjects = {subject_of(stem_of(path)) for path in pictures}
    picture_folders = [Path(folder) for folder in set(map(parent_of, pictures))]
    parents = {
        above.parent for folder in picture_folders for above in (folder, folder.parent) if _holds_images(above.name)
    }
    masks = set()
    for folder, files in suspects.items():
        is_beside_images = is_named[folder] and not parents.isdisjoint(Path(folder).parents[:2])
        are_paired = sum(subject_of(stem_of(file)) in subjects for file in files) > len(files) / 2
        signs = is_beside_images + are_paired
        if signs == 2 or (signs == 1 and all(map(_has_few_shades, spread(files, MAX_DECODED)))):
            masks.update(files)
    return masks


def refusal(source: Path, example: str, remedy: str) -> InputError:
    return InputError(f"{source} has images with masks, such as {example}. Masks in this form cannot be read. {remedy}")


class HasMasksError(InputError):
    """A folder has masks, and is read for a net that does not learn them."""


def _holds_images(folder_name: str) -> bool:
    return not set(words(folder_name)).isdisjoint(IMAGE_FOLDERS)


def subject_of(stem: str) -> tuple[str, ...]:
    """What the names of a picture and of its mask share: `img_07_left` and `mask_07` both give 07."""
    found = [rest for word in words(stem) if (rest := ROLE.sub("", word))]
    last_number = max((place for place, word in enumerate(found) if word[-1].isdigit()), default=len(found))
    return tuple(found[: last_number + 1])


def _has_few_shades(path: str) -> bool:
    """JPEG blurs a mask's edges, but leaves it nearly all black or white."""
    try:
        pixels = Loader("grey").load(path)
    except UnreadableImage:
        return False
    return len(np.unique(pixels)) <= MAX_SHADES or ((pixels < 16) | (pixels > 239)).mean() > 0.95
