"""What the names of files, folders and arrays say about their contents."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from .pictures.collection import UNSPLIT

Item = TypeVar("Item")

MANIFEST, FORMAT_KEY = "manifest.json", "ebl_dataset"
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainval", "trainvalid"], "train"),
    **dict.fromkeys(
        ["val", "vali", "valid", "validation", "validate", "minival", "dev", "eval", "evaluation"], "validation"
    ),
    **dict.fromkeys(["test", "testing", "t10k", "holdout", "heldout"], "test"),
}
IMAGE_FOLDERS = ("images", "image", "jpegimages", "pngimages", "imgs", "img")
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
_SPLIT = "|".join(SPLIT_WORDS)
WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=^[xyXY])(?=train|val|test)")
JOINED_TO_A_SPLIT = re.compile(rf"({_SPLIT})(\d+|(?:set|data|list|images|labels|annot)\d*)")


def words(name: str) -> list[str]:
    """`trainImages-idx3.gz` has the words train, images, idx3 and gz; `Xtest` has x and test; `val2017` has two."""
    found: list[str] = []
    for word in re.findall(r"[^\W_]+", WORD_BREAK.sub(" ", name).lower()):
        found += match.groups() if (match := JOINED_TO_A_SPLIT.fullmatch(word)) else [word]
    return found


@lru_cache(maxsize=4096)  # the same folders are asked about for every file
def split_word_in(name: str) -> str | None:
    """The key of SPLIT_WORDS that a name stands for. Of several words, the last counts."""
    text = " ".join(word for word in words(name) if word not in ("and", "plus"))
    text = re.sub(r"\btrain(ing)? (val|valid|validation|dev)\b(?! test)", "trainval", text)
    text = re.sub(r"\b(hold|held) out\b", "holdout", text).replace("test dev", "test")
    text = re.sub(r"\btrain (val |valid |validation )?test\b", "", text)  # holds all of them
    return next((word for word in reversed(text.split()) if word in SPLIT_WORDS), None)


def split_named_in(name: str) -> str | None:
    return SPLIT_WORDS.get(split_word_in(name) or "")


def splits_named_in(names: Iterable[str]) -> dict[str, str | None]:
    """The splits of names that stand side by side, where `holdout` and `eval` mean whichever split is still free."""
    found = {name: split_word_in(name) or "" for name in names}
    unclear = {"holdout": "validation", "heldout": "validation", "eval": "test", "evaluation": "test"}
    taken = {SPLIT_WORDS[word] for word in found.values() if word and word not in unclear}
    meanings = SPLIT_WORDS | {
        word: other for word, other in unclear.items() if SPLIT_WORDS[word] in taken and other not in taken
    }
    return {name: meanings.get(word) for name, word in found.items()}


def without_unions(names: Iterable[str]) -> list[str]:
    """Leaves out `trainval` where `train` and `val` stand beside it, since it only repeats them."""
    found = {name: split_word_in(name) or "" for name in names}
    parts = {name: SPLIT_WORDS.get(word) for name, word in found.items() if not word.startswith("trainval")}
    return list(parts if {"train", "validation"} <= set(parts.values()) else found)


def split_in_path(file: Path, root: Path) -> str:
    """The split that the folders between `root` and the file name."""
    folders = file.relative_to(root).parts[:-1] if file.is_relative_to(root) else ()
    return next((split for folder in reversed(folders) if (split := split_named_in(folder))), UNSPLIT)


def natural(text: str) -> tuple[list[str | int], str]:
    """A sort key under which 2 comes before 10, and case matters last."""
    parts = re.split(r"([0-9]{1,18})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def class_order(labels: Iterable[str]) -> list[str]:
    """By value if all are numbers, and otherwise in natural order."""
    names = sorted(set(labels), key=natural)
    return sorted(names, key=float) if all(re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", name) for name in names) else names


def has_our_manifest(folder: Path) -> bool:
    """Also if it is damaged: the arrays beside it must not then pass for a user's own, whose classes are numbers."""
    if not (folder / MANIFEST).is_file():
        return False
    content = (folder / MANIFEST).read_bytes()
    if f'"{FORMAT_KEY}"'.encode() in content:
        return True
    if not any(folder.glob("*_inputs.npy")):
        return False
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError):
        return True
    return isinstance(manifest, dict) and manifest.keys() >= {"preparation", "skipped", "files"}


def is_clutter(name: str) -> bool:
    """Whether systems and editors leave such a file or folder behind, as macOS does ._NAME on a USB drive."""
    return name.startswith(".") or name.lower() in CLUTTER


def files_in(folder: Path, pattern: str = "*") -> list[Path]:
    """Those that match the pattern, in order and without clutter."""
    return sorted(path for path in folder.glob(pattern) if not is_clutter(path.name))


def files_below(folder: Path | str, ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
    """In natural order, without what systems and editors leave behind, and without built datasets."""
    if (real := os.path.realpath(folder)) in ancestors:  # a link back up the tree
        return
    with os.scandir(folder) as found:
        entries = [(entry.name, entry.is_dir()) for entry in found]
    if ancestors and (MANIFEST, False) in entries and has_our_manifest(Path(folder)):
        return
    for name, is_folder in sorted(entries, key=lambda entry: natural(entry[0])):
        if not is_clutter(name):
            path = f"{folder}{os.sep}{name}"
            yield from files_below(path, ancestors | {real}) if is_folder else [path]


def suffix_of(path: str) -> str:
    """Much quicker than pathlib, which matters for a million files."""
    return path[path.rfind(".") :].lower()


def stem_of(path: str) -> str:
    """The name of a file that has a suffix, without that suffix."""
    return path[path.rfind(os.sep) + 1 : path.rfind(".")]


def parent_of(path: str) -> str:
    return path[: path.rfind(os.sep)]


def common_folder(paths: Collection[str | Path]) -> str:
    """Empty if they have none, as on two drives of Windows."""
    try:
        return os.path.commonpath(list(paths))
    except ValueError:
        return ""


def spread(items: Sequence[Item], count: int) -> Sequence[Item]:
    """At most `count` of the items, evenly spaced."""
    return items[:: len(items) // count + 1]
