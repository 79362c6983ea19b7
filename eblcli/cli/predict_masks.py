"""What `ebl predict` does for a model of masks, which takes each picture at its own size."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eblcli.data.masks.files import as_image
from eblcli.data.masks.reading import distinct_values
from eblcli.data.queries import files_of
from eblcli.display.output import note, outlive_reader
from eblcli.display.picture_folder import PictureFolders, stem_of
from eblcli.display.predictions import PredictionWriter
from eblcli.errors import InputError
from eblcli.tasks.base import Task

from . import options


def predict_masks(task: Task, inputs: Sequence[str], folder: Path | None, force: bool, writer: PredictionWriter) -> int:
    """Returns the exit status."""
    segment, fields, folders, status = task.segmenter(), task.model.fields, PictureFolders(force, inputs), 0
    assert fields.masks
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        outlive_reader()
    for still in (still for group in files_of(inputs, options.stdin(), [folder] if folder else []) for still in group):
        try:
            numbers = segment(still)
        except InputError as error:
            note(f"Error: {error}")
            status = error.exit_status
            continue
        record: dict = {"input": still.name} | ({} if still.frame is None else {"frame": still.frame})
        if folder:
            image = as_image(numbers, fields.masks, len(fields.classes))
            record["mask"] = str(folders.save(image, folder / f"{stem_of(still)}.png", still))
        areas = np.bincount(*distinct_values(numbers), minlength=len(fields.classes)).astype(int).tolist()
        writer.write([record | {"areas": dict(zip(fields.classes, areas, strict=True))}])
    return status
