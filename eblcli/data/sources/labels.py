"""Refuses what would only make nonsense classes: several labels in one, boxes in one cell, masks and signals."""

import re
from collections import Counter
from pathlib import Path

from eblcli.errors import InputError

from ..names import suffix_of
from ..pictures.images import SUFFIXES
from . import masks

SOUNDS = (".wav", ".flac", ".mp3", ".ogg", ".m4a", ".aif", ".aiff", ".au", ".opus")
LIST_MARKS = re.compile(r"[;|]|^\[.*\]$")
PLURAL_HEADINGS = ("labels", "tags", "classes", "categories", "genres", "attribute_ids")
NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.])")


def refuse_signals(example: Path | str) -> InputError:
    return InputError(
        f"{example} holds a sound or signals, and those cannot be learnt yet from such files. "
        "Save signals of one length as an .npz file, with the arrays x and y."
    )


def refuse_several(place: str, labels: list[str]) -> InputError:
    named = " and ".join(f"'{label}'" for label in labels[:10])
    return InputError(
        f"{place} has several labels, {named}. Several labels for one image cannot be learnt yet. "
        "Give each image one label, in one word where it stands for a combination."
    )


def check_labels(file: Path, heading: str, lines: dict[str, int]) -> None:
    """`lines` has each different label in a list's column, with the line on which it first stands."""
    parts = {label: re.findall(r"[^;|,\[\]'\"\s]+", label) for label in lines}
    phrases = {label: [part.strip(" '\"") for part in re.split(r"[;|,]", label.strip("[]"))] for label in lines}
    part_counts = Counter(part for found in parts.values() for part in set(found))
    alone = {found[0] for found in phrases.values() if len(found) == 1}
    has_lists = heading.lower() in PLURAL_HEADINGS and len({len(found) for found in parts.values()}) > 1
    column = f" in the column '{heading}'" if heading else ""
    for label, line in lines.items():
        place = f"{file}, line {line}: '{label[:60]}'{column}"
        if suffix_of(label) in SUFFIXES:
            raise masks.refusal(file, f"{label} on line {line}", "To use the images alone, add labels=none.")
        if len(NUMBER.findall(label)) >= 4 and re.search(r"[\s,]", label):
            raise InputError(
                f"{place} looks like boxes, a mask or several labels, and not like one class. Give boxes a row each, "
                "with the columns xmin, ymin, xmax and ymax. Masks and several labels cannot be learnt yet."
            )
        if len(phrases[label]) > 1 and (LIST_MARKS.search(label) or not alone.isdisjoint(phrases[label])):
            raise refuse_several(place, phrases[label])
        are_shared = has_lists and all(part_counts[part] > 1 for part in parts[label])
        if len(parts[label]) > 1 and (are_shared or alone.issuperset(parts[label])):
            raise refuse_several(place, parts[label])
