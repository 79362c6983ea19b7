"""The files of a source, with the choices of how to read them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from eblcli.errors import InputError

from ..fitting import Input
from ..names import files_below, split_in_path, splits_named_in, stem_of, suffix_of, without_unions
from ..pictures.collection import UNSPLIT
from ..pictures.images import SUFFIXES
from ..selection import Selection, Skips
from .finder import Finder
from .masks import masks_among

PAPERWORK = re.compile(r"read_?me|licen[cs]e|copying|credits|attribution|citation|sample_?submission", re.IGNORECASE)


@dataclass
class Contents:
    """A folder and the files below it; or one file that was named as the source, and its folder."""

    root: Path
    images: list[str]
    others: list[Path]
    choice: Selection
    input: Input
    skips: Skips
    is_folder: bool
    recordings: Finder | None = None  # if the `images` stand for sounds or other recordings, what finds those

    @classmethod
    def of(cls, path: Path, choice: Selection, input: Input, skips: Skips) -> "Contents":
        if not path.is_dir():
            return cls(path.parent, [], [path], choice, input, skips, is_folder=False)
        images, others = [], []
        for file in files_below(path):
            if suffix_of(file) in SUFFIXES:
                images.append(file)
            else:
                others.append(Path(file))
        return cls(path, images, others, choice, input, skips, is_folder=True)

    @property
    def source(self) -> Path:
        return self.root if self.is_folder else self.others[0]

    @cached_property
    def finder(self) -> Finder:
        return self.recordings or Finder(self.root, self.choice.images)

    @cached_property
    def masks(self) -> set[str]:
        return set() if self.choice.is_format_1 or self.recordings else masks_among(self.images)

    @cached_property
    def pictures(self) -> list[str]:
        """The images that are not masks."""
        return [path for path in self.images if path not in self.masks]

    @cached_property
    def stems(self) -> set[str]:
        return set(map(stem_of, self.images))

    def ending(self, *suffixes: str) -> list[Path]:
        """The files with one of these suffixes, without a folder's READMEs, licences and the like."""
        files = [file for file in self.others if file.suffix.lower() in suffixes]
        return [
            file for file in files if not (self.is_folder and PAPERWORK.match(file.name)) or file.stem in self.stems
        ]

    def by_split(self, files: list[Path]) -> dict[str, Path]:
        """One file for each split, as the names of the files or of their folders state it."""
        if not self.is_folder:
            return {UNSPLIT: files[0]}
        splits = splits_named_in(without_unions(file.stem for file in files))
        files = [file for file in files if file.stem in splits]
        named = {splits[file.stem] or split_in_path(file, self.root): file for file in files}
        if len(named) < len(files) or (UNSPLIT in named and len(named) > 1):
            raise self.several(files)
        return named

    def several(self, files: list[Path]) -> InputError:
        choices = ", ".join(str(file.relative_to(self.root)) for file in files[:10])
        return InputError(f"{self.root} has several files that could be the data: {choices}. Name one of them.")
