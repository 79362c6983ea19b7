"""Writes detections as a folder that labelling tools open, and that `ebl` reads back as data."""

import filecmp
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eblcli.data.formats.text import names_in
from eblcli.data.pictures.images import SUFFIXES
from eblcli.data.pictures.opening import Still
from eblcli.display.drawing import in_color, one_line
from eblcli.display.picture_folder import stem_of, suffix_for
from eblcli.errors import InputError
from eblcli.files import OutputFile, identity
from eblcli.model.model import Model

from .detection import Detection

CLASSES = "classes"


class YoloFolder:
    """Copies each picture in, beside a text file. That may hold corrections, so only `force` replaces it."""

    def __init__(self, folder: Path, model: Model, force: bool) -> None:
        self._folder, self._input, self._force, self._stems = folder, model.net.input, force, {CLASSES}
        self._classes = [name for name in model.fields.classes if name != model.fields.background]
        names, listed = list(map(one_line, self._classes)), folder / f"{CLASSES}.txt"
        if not listed.exists():
            OutputFile(listed).write("".join(f"{name}\n" for name in names).encode())
        elif names_in(listed)[: len(names)] != names:  # the folder's other labels would change their meaning
            raise InputError(f"{listed} lists other classes than the model has. Choose another --out.")
        self._pictures = {path.stem.casefold(): path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES}

    def write(self, still: Still, size: tuple[int, int], found: Sequence[Detection]) -> None:
        source = (
            Path(still.name)
            if still.frame is None and Path(still.name).is_file() and not isinstance(still.file, bytes)
            else None
        )
        is_here = source and identity(source.parent) == identity(self._folder)
        stem = self._free_stem(source.stem if source else stem_of(still), source)
        if is_here and source and stem != source.stem:
            raise InputError(f"{source} shares its name with another file, so they would share their labels.")
        labels = OutputFile(self._folder / f"{stem}.txt", self._force)
        if source and stem.casefold() not in self._pictures:
            OutputFile(self._folder / f"{stem}{source.suffix}").write(source.read_bytes())
        elif not source:
            picture = OutputFile(self._folder / f"{stem}{suffix_for(still)}", self._force)
            picture.write_picture(in_color(self._input, still), quality=95)
        labels.write("".join(self._line(one, size) for one in found).encode())

    def _free_stem(self, wanted: str, source: Path | None) -> str:
        """A name is taken if this command has used it, or if another picture in the folder has it."""
        stem, number = wanted, 1
        while stem.casefold() in self._stems or (
            source and (other := self._pictures.get(stem.casefold())) and not filecmp.cmp(source, other, shallow=False)
        ):
            number += 1
            stem = f"{wanted}-{number}"
        self._stems.add(stem.casefold())
        return stem

    def _line(self, detection: Detection, size: tuple[int, int]) -> str:
        x, y, width, height = detection.box
        low, high = (np.array([[x, y], [x + width, y + height]]) / size).clip(0, 1)
        numbers = " ".join(f"{value:.6f}" for value in (*(low + high) / 2, *high - low))
        return f"{self._classes.index(detection.label)} {numbers}\n" if (high > low).all() else ""
