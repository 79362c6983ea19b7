"""Decides which of the data's classes a detector's classes stand for."""

import logging
import re
from collections.abc import Sequence

from eblcli.errors import InputError

log = logging.getLogger(__name__)

# Words in the names of classes and of folders of crops that do not say what the object is.
EMPTY_WORDS = {
    *("object", "obj", "thing", "item", "target", "foreground", "fg", "roi", "box", "bbox", "class", "label"),
    *("pos", "positive", "yes", "true", "crop", "cropped", "patch", "sample", "example", "my"),
    *("image", "img", "picture", "pic", "photo", "data", "dataset", "train", "training"),
}
MAX_NAMED = 20


def matched_names(found: Sequence[str], present: Sequence[str], same_class: bool = False) -> dict[str, str]:
    """Gives the data's name for each of a detector's classes. `present` are the classes of the true boxes.

    A single class stands for the data's single class if their names agree, if one says nothing, or by `same_class`.
    """
    if len(found) == len(present) == 1 and found[0] != present[0]:
        ours, theirs = _telling_words(found[0]), _telling_words(present[0])
        if ours and theirs and ours != theirs and not same_class:
            raise InputError(
                f"The detector finds '{found[0]}', and the true boxes are of '{present[0]}'. "
                "If those are two names for one class, say so with `ebl eval --same-class`."
            )
        log.info(f"The detector's '{found[0]}' is taken to be the data's '{present[0]}'.")
        return {found[0]: present[0]}
    if present and set(found).isdisjoint(present):
        raise InputError(f"The data has the class '{present[0]}', and the detector knows only: {listed(found)}.")
    return {name: name for name in found}


def listed(names: Sequence[str]) -> str:
    """The first few names, with commas between them."""
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def _telling_words(name: str) -> list[str]:
    """The words of a name that say what the object is, so that `Face_crops` and `faces` have the same."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    empty = set(map(_stem, EMPTY_WORDS))
    return [stem for stem in map(_stem, words) if stem not in empty]


def _stem(word: str) -> str:
    """What an English word and its regular plural have in common."""
    return re.sub(r"(?<=..)(ies|y|s*es?|s+)$", "", word)
