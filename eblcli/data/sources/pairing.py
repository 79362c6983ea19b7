"""Finds each picture's mask among the files of a folder."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ..names import parent_of, split_in_path, split_named_in, stem_of, words
from ..pictures.collection import UNSPLIT, Collection, Frame, Mask, Picture
from ..pictures.opening import Still, UnreadableImage, opened
from .contents import Contents
from .masks import MASK_WORD, has_mask_word, subject_of


def mask_files(contents: Contents) -> set[str]:
    """Where masks are asked for, a telling name is enough."""
    root = str(contents.root)
    named = {path for path in contents.images if has_mask_word(path.removeprefix(root))}
    return contents.masks or (named if len(named) < len(contents.images) else set())


def paired(contents: Contents, pictures: list[str], masks: set[str]) -> dict[str, list[str]]:
    """Returns the masks of each picture that has some. A mask that has no picture is named."""
    by_stem, by_subject, by_folder = (defaultdict[object, list[str]](list) for _ in range(3))
    for path in pictures:
        by_stem[stem_of(path)].append(path)
        by_subject[subject_of(stem_of(path))].append(path)
        by_folder[parent_of(parent_of(path))].append(path)
    found = defaultdict[str, list[str]](list)
    for mask in sorted(masks):
        parts = words(stem_of(mask))
        start = " ".join(parts[: next((n for n, word in enumerate(parts) if n and MASK_WORD.fullmatch(word)), None)])
        alike = by_stem.get(stem_of(mask)) or by_subject.get(subject_of(start))
        is_alone = len(beside := by_folder.get(parent_of(parent_of(mask)), [])) == 1 and len(by_folder) > 1
        scores = {path: _likeness(path, mask) for path in (beside if is_alone else alike or ())}
        best = [path for path, score in scores.items() if score == max(scores.values())]
        if len(best) == 1:
            found[best[0]].append(mask)
        else:
            contents.skips.add(
                f"The mask {mask} " + (f"may belong to {best[0]} or to {best[1]}." if best else "has no picture.")
            )
    # As in VOC, the same mask may be there by class and by object.
    return {path: [x for x in own if "object" not in words(parent_of(x))] or own for path, own in found.items()}


def _likeness(picture: str, mask: str) -> int:
    """Counts the words that the two paths share, less those that only the picture's has."""
    ours, theirs = (set(words(path.rpartition(".")[0].replace(os.sep, " "))) for path in (picture, mask))
    return len(ours & theirs) - len(ours - theirs)


def read_masks(contents: Contents) -> Collection | None:
    if not (masks := mask_files(contents)):
        return None
    paths, pictures = [path for path in contents.images if path not in masks], list[Picture]()
    masks_of = paired(contents, paths, masks)
    for path in paths:
        if path not in masks_of:
            contents.skips.add(f"{path} has no mask.")
            continue
        picture = Picture(path, split_in_path(Path(path), contents.root), mask=Mask(tuple(masks_of[path])))
        try:
            pictures += _frames(picture, masks_of[path])
        except UnreadableImage as error:
            contents.skips.add(str(error))
    return Collection(pictures)


def _frames(picture: Picture, masks: list[str]) -> list[Picture]:
    """A stack of pictures goes with a stack of masks. Its own name may say its split."""
    counts = []
    for path in (picture.path, *masks):
        with opened(Still(path)) as source:
            counts.append(source.frames)
    if len(set(counts)) > 1:
        raise UnreadableImage(f"{picture.path} has {counts[0]} frames, and its mask {masks[0]} has {counts[1]}.")
    if counts[0] == 1:
        return [picture]
    split = picture.split if picture.split != UNSPLIT else split_named_in(stem_of(picture.path)) or UNSPLIT
    return [
        replace(picture, split=split, frame=n, mask=Mask(tuple(Frame(x, n) for x in masks))) for n in range(counts[0])
    ]
