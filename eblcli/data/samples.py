"""Makes samples of a user's array."""

import logging

import numpy as np

from eblcli.errors import InputError

from .dataset import Color
from .images import COLORS
from .rounding import Rounding
from .storage import pieces, scratch_array

log = logging.getLogger(__name__)


def color_of(samples: np.ndarray) -> Color | None:
    return None if samples.shape[2:] == (1, 1) else COLORS.get(samples.shape[1])


def as_samples(array: np.ndarray, name: str) -> np.ndarray:
    """[sample, map, row, column], contiguous, of bytes or finite float32."""
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 4 or not array.size:
        raise InputError(f"{name} must hold numbers, a sample in each row, but it is {array.dtype} {array.shape}.")
    if array.ndim == 4 and array.shape[3] <= 4 < array.shape[1]:
        array = array.transpose(0, 3, 1, 2)
    array = array[:, None] if array.ndim == 3 else array.reshape(*array.shape, *[1] * (4 - array.ndim))

    is_picture = min(array.shape[2:]) > 1
    are_pixels = is_picture and array.dtype.kind in "iu" and array.min() >= 0 and 1 < array.max() <= 255
    dtype = np.uint8 if array.dtype == np.uint8 or are_pixels else np.float32
    if is_picture and dtype == np.float32 and array[:100].min() >= 0 and 100 < array[:100].max() <= 255:
        log.warning(f"{name} holds floats up to 255, which stay so, while image files are read from 0 to 1.")
    samples = array if array.dtype == dtype and array.flags.c_contiguous else scratch_array(array.shape, dtype)
    rounding = Rounding()
    for piece in pieces(array):
        if samples is not array:
            with np.errstate(over="ignore"):
                samples[piece] = array[piece]
        if dtype == np.float32 and not (finite := np.isfinite(samples[piece]).all((1, 2, 3))).all():
            raise InputError(f"{name}: row {piece.start + finite.argmin()} holds NaN or infinity. Fill or drop it.")
        if not is_picture and samples is not array:
            rounding.add(array[piece].reshape(-1, array[0].size))
    rounding.warn(lambda column: f"{name}: column {column}")
    return samples
