"""What the names of files, folders and arrays say about their contents."""

import re
from collections.abc import Iterable
from pathlib import Path

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
}


def words(name: str) -> list[str]:
    """`trainImages-idx3.gz` has the words train, images, idx3 and gz; `Xtest` has x and test."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|^([xyXY])(?=train|val|test)", r"\1 ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def split_named_in(name: str) -> str | None:
    return next((SPLIT_WORDS[word] for word in reversed(words(name)) if word in SPLIT_WORDS), None)


def natural(text: str) -> tuple[list[str | int], str]:
    """A sort key under which 2 comes before 10, and case matters last."""
    parts = re.split(r"([0-9]{1,18})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def class_order(labels: Iterable[str]) -> list[str]:
    """By value if all are numbers, and otherwise in natural order."""
    names = sorted(set(labels), key=natural)
    return sorted(names, key=float) if all(re.fullmatch(r"[-+]?[0-9]+(\.[0-9]*)?", name) for name in names) else names


def visible(folder: Path) -> list[Path]:
    """A folder's entries in natural order, without those that systems and editors leave behind."""
    entries = (path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX")
    return sorted(entries, key=lambda path: natural(path.name))
