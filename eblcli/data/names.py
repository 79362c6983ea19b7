"""What the names of files, folders and arrays say about their contents."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .pictures import UNSPLIT

MANIFEST, FORMAT_KEY = "manifest.json", "ebl_dataset"
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval", "evaluation"], "validation"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
}


def words(name: str) -> list[str]:
    """`trainImages-idx3.gz` has the words train, images, idx3 and gz; `Xtest` has x and test."""
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=train|valid)(?=[0-9])|(?<=test)(?=[0-9])|(?<=val)(?=[0-9])|^([xyXY])(?=train|val|test)",
        r"\1 ",
        name,
    )
    return re.findall(r"[^\W_]+", spaced.lower())


def split_named_in(name: str) -> str | None:
    return next((SPLIT_WORDS[word] for word in reversed(words(name)) if word in SPLIT_WORDS), None)


def split_in_path(file: Path, root: Path) -> str:
    """The split that the folders between `root` and the file name."""
    folders = file.relative_to(root).parts[:-1]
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


def files_below(folder: Path | str, ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
    """In natural order, without what systems and editors leave behind, and without built datasets."""
    if (real := os.path.realpath(folder)) in ancestors:  # a link back up the tree
        return
    with os.scandir(folder) as found:
        entries = [(entry.name, entry.is_dir()) for entry in found]
    if ancestors and (MANIFEST, False) in entries and has_our_manifest(Path(folder)):
        return
    for name, is_folder in sorted(entries, key=lambda entry: natural(entry[0])):
        if not name.startswith(".") and name != "__MACOSX":
            path = f"{folder}{os.sep}{name}"
            yield from files_below(path, ancestors | {real}) if is_folder else [path]


def suffix_of(path: str) -> str:
    """Much quicker than pathlib, which matters for a million files."""
    return path[path.rfind(".") :].lower()
