"""The types whose values are measured numbers: pictures and the rows of tables. `signals` has more."""

from abc import abstractmethod
from typing import Self

import numpy as np
from PIL import Image

from eblcli.config.options import Count
from eblcli.engine.graph import Tensor
from eblcli.errors import InputError

from ..distortions import MOVES, Distortions
from ..pictures.images import PLAIN, Resampling, fitted
from ..preparation import Color, Fit
from ..storage import pieces, scratch_array
from .base import FieldType


class MeasuredField(FieldType):
    dtypes = (np.float32, np.uint8)

    shape: tuple[Count, Count, Count]  # maps, rows, columns

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def graph_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def summary(self) -> str:
        return f"a {self.name} of the shape {[side for side in self.shape if side > 1] or [1]}"

    def random(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.random((count, *self.shape), np.float32)

    def holds(self, array: np.ndarray) -> bool:
        return super().holds(array) and array.flags.c_contiguous

    def fitted(self, array: np.ndarray, source: Self, rows: np.ndarray) -> np.ndarray:
        if source.shape == self.shape:
            return array
        if source.shape[0] != self.shape[0]:
            raise InputError(f"The model takes {self.summary}, and the data has {source.summary}.")
        result = scratch_array((len(array), *self.shape), array.dtype)
        for piece in pieces(array):
            result[piece] = self.resized(array[piece], "resize")
        return result

    def resized(self, samples: np.ndarray, fit: Fit, resampling: Resampling = PLAIN) -> np.ndarray:
        """Brings samples of another size to this type's rows and columns, if the type allows that."""
        found = type(self)(shape=samples.shape[1:])
        raise InputError(
            f"The model takes {self.summary}, and the data has {found.summary}. Only pictures are resized."
        )

    @abstractmethod
    def distorted(self, x: Tensor, distortions: Distortions, color: Color | None, draws: str = "") -> Tensor:
        """Returns a randomly changed input for training. Each name in `draws` has random numbers of its own."""

    def moved_with(self, x: Tensor, input: FieldType, distortions: Distortions) -> Tensor:
        """A field of the input's type and size, such as a depth map, is shifted, turned and flipped as the input is."""
        if type(input) is not type(self) or input.graph_shape[1:] != self.shape[1:]:
            return x
        return self.distorted(x, distortions.moves, None)


class PictureField(MeasuredField):
    """Maps over a plane. It can be resized, and distorted in every way."""

    name = "picture"

    def resized(self, samples: np.ndarray, fit: Fit, resampling: Resampling = PLAIN) -> np.ndarray:
        result = np.empty((*samples.shape[:2], *self.shape[1:]), samples.dtype)
        for index in np.ndindex(samples.shape[:2]):
            result[index] = fitted(Image.fromarray(samples[index]), self.shape[1:], fit, resampling)
        return result

    def distorted(self, x: Tensor, distortions: Distortions, color: Color | None, draws: str = "") -> Tensor:
        return distortions.apply(x, color, draws)


class RowField(MeasuredField):
    """Numbers that have no neighbours, such as a table's columns. Its shape is [value, 1, 1]."""

    name = "row"

    def distorted(self, x: Tensor, distortions: Distortions, color: Color | None, draws: str = "") -> Tensor:
        refuse(distortions, MOVES, "only pictures can be moved or turned, and these samples are flat. Use noise alone.")
        return distortions.apply(x, None, draws)


def refuse(distortions: Distortions, keys: tuple[str, ...], reason: str) -> None:
    for key in keys:
        if getattr(distortions, key):
            raise distortions.error(reason, key)


def field_for_shape(shape: tuple[int, ...]) -> MeasuredField:
    """Returns the type of samples about which nothing is known but their maps, rows and columns."""
    return RowField(shape=shape) if shape[1:] == (1, 1) else PictureField(shape=shape)
