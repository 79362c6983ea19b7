"""Finds out what a set of picture files needs: how many frames each has, colour, a white and a backdrop."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from ..formats.picture_files import DeepPicture
from .depth import Levels, Scale, merged, type_of
from .images import known_white, opacity
from .opening import Still, UnreadableImage, opened

BACKDROPS = (1.0, 0.0, 0.5)  # the first that hides the fewest pictures is taken
MIN_CONTRAST = 0.1  # with the backdrop, for a pixel to be seen
MAX_HIDDEN_SHARE = 0.15  # of a drawing's outline


@dataclass
class Survey:
    frames: list[int] = field(default_factory=list)  # of each file
    has_color: bool = False
    levels: tuple[Levels, ...] = ()  # of the deep pictures whose white is not known, for each type
    scales: Counter[Scale] = field(default_factory=Counter)  # how many pictures have each; a white may be unknown
    hidden: Counter[float] = field(default_factory=Counter)  # how many pictures each backdrop hides

    def add(self, other: "Survey") -> None:
        self.frames += other.frames
        self.has_color |= other.has_color
        self.levels = merged(self.levels + other.levels)
        self.scales.update(other.scales)
        self.hidden.update(other.hidden)

    @property
    def backdrop(self) -> float:
        return min(BACKDROPS, key=self.hidden.__getitem__)

    def scale(self, given: Scale) -> Scale:
        """Returns what a model keeps: the scale decided for most of the pictures, or else the one that most state."""
        if given.type:
            return given
        if self.levels:
            return given.for_set(max(self.levels, key=lambda levels: self.scales[Scale(levels.type)]))
        commonest = self.scales.most_common(1)[0][0] if self.scales else Scale("bytes")
        return Scale(commonest.type, given.white or commonest.white)

    def _add_picture(self, picture: Image.Image | DeepPicture) -> None:
        if isinstance(picture, Image.Image):
            self.scales[Scale("bytes")] += 1
            if picture.has_transparency_data:
                pixels = np.asarray(picture.convert("RGBA"))
                self.hidden.update(_hiding_backdrops(pixels[..., :3], 255, pixels[..., 3] / np.float32(255)))
            return
        levels, white = Levels.of(picture.values), known_white(picture)
        if not np.isfinite([levels.low, levels.peak]).all():
            return
        self.scales[Scale(type_of(picture.values), white)] += 1
        self.levels = self.levels if white else merged([*self.levels, levels])
        if picture.alpha is not None:
            white = white or Scale().white_for(levels)
            self.hidden.update(_hiding_backdrops(picture.values, white, opacity(picture.alpha, white)))


def survey_of(files: Sequence[Path | str | bytes]) -> Survey:
    """Decodes only the files that are deep or may be transparent. An unreadable one is left for the loader to name."""
    survey = Survey()
    for file in files:
        survey.frames.append(1)
        try:
            with opened(Still(file)) as source:
                survey.frames[-1] = source.frames
                survey.has_color |= source.has_color
                if not (source.is_deep or source.has_alpha):
                    survey.scales[Scale("bytes")] += source.frames
                    continue
                for page in range(source.frames):
                    survey._add_picture(source.read(page))
        except UnreadableImage:
            continue
    return survey


def _hiding_backdrops(colors: np.ndarray, white: float, alpha: np.ndarray) -> Iterable[float]:
    """Returns the backdrops against which much of a picture's outline could not be seen."""
    is_clear = np.pad(alpha < 1, 1)
    touches_clear = is_clear[:-2, 1:-1] | is_clear[2:, 1:-1] | is_clear[1:-1, :-2] | is_clear[1:-1, 2:]
    is_outline = (alpha > 0) & (touches_clear | (alpha < 1))
    outline, weights = colors[is_outline] / white, alpha[is_outline]
    return [
        backdrop
        for backdrop in BACKDROPS
        if weights[np.abs(outline - backdrop).max(1) < MIN_CONTRAST].sum() > MAX_HIDDEN_SHARE * weights.sum()
    ]
