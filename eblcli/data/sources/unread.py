"""Refuses, by name, data and labels that ebl does not read, so that they never pass for something else."""

import re
from collections.abc import Collection
from pathlib import Path

from eblcli.errors import InputError

from ..names import split_named_in, spread, stem_of
from ..pictures.images import SUFFIXES
from .box_formats import MAX_SNIFFED, containing
from .contents import Contents

TEXT = (".json", ".jsonl", ".ndjson", ".manifest", ".vott", ".xml", ".txt", ".csv", ".tsv", ".lst", ".pts", ".idl")
BINARY = {
    **dict.fromkeys([".tfrecord", ".tfrecords", ".record"], "a TFRecord file"),
    **dict.fromkeys([".parquet", ".arrow"], "an Arrow or Parquet table"),
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "a spreadsheet"),
    ".mat": "a MATLAB file",
}
FORMATS = {
    "VoTT": containing(rb'"asset"', rb'"regions"'),
    "Labelbox": containing(rb'"(data_row|External ID)"'),
    "SageMaker Ground Truth": containing(rb'"source-ref"'),
    "Datumaro": containing(rb'"items"', rb'"label_id"'),
    "V7 Darwin": containing(rb'"bounding_box"', rb'"(item|image)"'),
    "Cityscapes": containing(rb'"imgHeight"', rb'"objects"'),
    "BDD100K": containing(rb'"box2d"'),
    "WIDER FACE": containing(rb"\A\S+\.jpg\r?\n\d+\r?\n\d+ \d+ \d+ \d+", within=1000),
}
LABELS_NAME = re.compile(r"label|annot|truth|bbox|boxes", re.IGNORECASE)
IMAGE_NAME = re.compile(rf"\w({'|'.join(map(re.escape, SUFFIXES))})\b", re.IGNORECASE)
MAX_SNIFFED_CHARACTERS = 100_000
MIN_STEM = 4  # shorter ones, such as 1, occur in any text
CONVERT = "Convert the labels to COCO, VOC or YOLO boxes, or to a CSV file with the columns file and label."


def refuse_known_formats(contents: Contents) -> None:
    for file in spread(contents.ending(*TEXT), MAX_SNIFFED):
        for name, matches in FORMATS.items():
            if matches(file):
                raise InputError(f"{file} has labels in the format of {name}, which ebl does not read. {CONVERT}")


def refuse_unread_labels(contents: Contents, understood: Collection[Path]) -> None:
    """For images whose folders give no classes: any file that speaks of them may hold their labels."""
    for file in spread([file for file in contents.ending(*TEXT, *BINARY) if file not in understood], MAX_SNIFFED):
        if (kind := BINARY.get(file.suffix.lower())) or _speaks_of_images(file, contents):
            raise InputError(
                f"{file} seems to hold the images' labels, but it is {kind or 'in a form'} that ebl does not read. "
                f"{CONVERT} If it holds none, add labels=none, or labels=names for classes in the files' names."
            )


def _speaks_of_images(file: Path, contents: Contents) -> bool:
    with file.open(encoding="utf-8", errors="replace") as opened:
        text = opened.read(MAX_SNIFFED_CHARACTERS).replace("\0", "")
    if not text.strip() or '"photoTakenTime"' in text:  # Google Photos exports such a file beside each picture
        return False
    if file.suffix.lower() in (".csv", ".tsv") and file.parent == contents.root:  # perhaps in the images' order
        return True
    if file.stem in contents.stems or stem_of(str(file.with_suffix(""))) in contents.stems:  # a.txt, a.jpg.json
        return True
    if file.suffix.lower() in (".txt", ".lst") and split_named_in(file.stem):  # a split's list, with nothing else
        return any(len(re.split(r"[\s,;]+", line.strip())) > 1 for line in text.splitlines()[:1] if not _is_name(line))
    stems = (word for word in re.findall(r"[\w-]+", text) if len(word) >= MIN_STEM)
    is_named = LABELS_NAME.search(str(file.relative_to(contents.root)))
    return bool(is_named or IMAGE_NAME.search(text)) or not contents.stems.isdisjoint(stems)


def _is_name(line: str) -> bool:
    return line.strip().lower().endswith(tuple(SUFFIXES))
