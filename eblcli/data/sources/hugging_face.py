"""Hugging Face's image folders: metadata.jsonl has a line for each image, with its `file_name` and its label."""

import json
from collections.abc import Iterator
from pathlib import Path

from eblcli.errors import InputError

from ..formats.text import names_in
from ..selection import Selection
from .columns import CLASS_HEADINGS
from .entries import Entry
from .label_lists import lists_in


def entries(file: Path, choice: Selection) -> Iterator[Entry]:
    records = [json.loads(line) for line in names_in(file)]
    keys = list(dict.fromkeys(key for record in records for key in record if key != "file_name"))
    if "objects" in keys and not choice.target:
        raise InputError(
            f"{file} has boxes in Hugging Face's metadata, which does not say whether they are corners or sizes. "
            "Convert it to COCO, or to a CSV file with the columns file, class, xmin, ymin, xmax and ymax."
        )
    key = next((key for key in choice.target or (*CLASS_HEADINGS, "tags") if key in keys), None)
    if key is None:
        raise InputError(
            f"{file}: cannot tell which key of Hugging Face's metadata is the class: {', '.join(keys[:20])}. "
            "Name it in `target`, or add labels=folders or labels=none."
        )
    cells = [_as_cell(record.get(key)) for record in records]
    places = {cell: f"{file}: '{cell[:60]}' under the key '{key}'" for cell in cells if cell}
    lists = {} if choice.is_format_1 else lists_in(places, key, choice, has_row_for_each_label=False) or {}
    for record, cell in zip(records, cells, strict=True):
        values = record[key] if isinstance(record.get(key), list) else [record.get(key)]
        if any(isinstance(value, dict) or (isinstance(value, float) and value % 1) for value in values):
            raise InputError(f"{file}: '{key}' does not hold classes. To predict values, list them in a CSV file.")
        whole = [str(value) for value in values if value not in (None, "")]
        yield Entry([record["file_name"]], labels=list(lists.get(cell, whole)))


def _as_cell(value: object) -> str:
    """Returns a label or a list as a table would hold it, so that both are read by the same rules."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else "" if value is None else str(value)
