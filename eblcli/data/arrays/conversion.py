"""Decides what a user's arrays hold, pictures, signals or plain numbers, and converts them as a net takes them."""

from dataclasses import replace

import numpy as np

from eblcli.errors import InputError

from ..dataset import Dataset
from ..fields import SignalField, signal_field
from ..fitting import Input
from ..pictures.depth import PICTURE_TYPES, Levels, Scale, evident_white, merged
from ..pictures.images import COLORS, ImageFile, recolor
from ..preparation import Color
from ..recordings.padding import padded_array
from ..storage import as_floats, pieces, scratch_array
from .encoding import encode_array
from .samples import (
    ANY_LENGTH,
    as_numbers,
    as_samples,
    as_signal,
    color_of,
    is_flat,
    looks_like_signal,
    offsets_for,
    scaled,
    with_channels_for,
)


def converted(dataset: Dataset, input: Input) -> Dataset:
    """Converts a dataset of arrays for a trained model's input. For a new model, the data decides how."""
    made = dataset.preparation
    if made.columns or not dataset.splits:
        return dataset
    arrays = {id(split.inputs): split.inputs for split in dataset.splits.values()}
    first = next(iter(arrays.values()))
    if made.backdrop is not None:  # it was built from picture files, perhaps by the first release
        sample_type = made.sample_type or ("bytes" if first.dtype == np.uint8 else "format_1")
        return replace(dataset, preparation=made.model_copy(update={"sample_type": sample_type}))

    if made.sample_type in PICTURE_TYPES and input.takes_signals:
        raise InputError(
            "The dataset was built as pictures, but the net takes signals. Train on the arrays themselves."
        )
    is_signal = _are_signals(first, input, isinstance(dataset.fields.input, SignalField))
    if not (made.any_length or input.any_length):
        arrays = {key: _arranged(samples, input, is_signal) for key, samples in arrays.items()}
    if not made.sample_type:
        input = input if input.sample_type else _decided(list(arrays.values()), input, is_signal)
        arrays = {key: _converted(samples, input) for key, samples in arrays.items()}
        made = made.model_copy(update={key: getattr(input, key) for key in ("sample_type", "white", "offsets")})
        if all(_is_rgba(samples, input) for samples in arrays.values()):
            arrays = {key: _opaque(samples, input) for key, samples in arrays.items()}
    result = next(iter(arrays.values()))
    color = made.color if result.shape == first.shape else color_of(result)
    made = made.model_copy(update={"color": None if is_signal else color})
    kind = signal_field(result.shape[1:], made.any_length, made.rate) if is_signal else dataset.fields.input
    return replace(dataset.with_inputs(lambda inputs: arrays[id(inputs)], kind), preparation=made)


def samples_of(array: np.ndarray, input: Input, name: str) -> np.ndarray:
    """Returns a user's array, fitted to a trained model's input."""
    array = encode_array(array, input.columns) if input.columns else array
    if input.series and array.ndim > 1:  # of a longer history, the end counts
        array = array[..., -input.series.history :]
    if input.any_length:
        return fitted_signals(padded_array(array, input, name), input, name)
    samples = as_samples(array[None] if _is_one_sample(array, input) else array, name)
    try:
        is_signal = input.sample_type == "signal"
        samples = _arranged(samples, input, is_signal)
        samples = _converted(samples, input)
        samples = _opaque(samples, input) if _is_rgba(samples, input) else samples
        return input.fit_array(samples, None if is_signal else color_of(samples))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def fitted_signals(signals: np.ndarray, input: Input, name: str) -> np.ndarray:
    """Fits [sample, channel, 1, step] to a trained model. One of any length may get longer ones than it knew."""
    try:
        if not input.any_length and signals.shape[3] != (steps := max(input.sample_shape[1:])):
            raise InputError(f"The net takes {steps:,} steps, and this has {signals.shape[3]:,}. {ANY_LENGTH}")
        signals = signals if input.any_length else _arranged(signals, input, True)
        signals = as_numbers(signals, offsets=input.offsets)
        return input.for_length(signals.shape[3]).fit_array(signals, None)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def whole_picture(picture: ImageFile | np.ndarray, input: Input) -> np.ndarray:
    """Returns [map, row, column] at the picture's own size. An array is [row, column] or [row, column, channel]."""
    color: Color = input.loader().color
    if not isinstance(picture, np.ndarray):
        return input.chosen_channels(input.loader_for(color, None).load(picture)[None], None)[0]
    if picture.ndim not in (2, 3) or picture.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"An image is an array of [row, column] or [row, column, RGB], and not {picture.shape}.")
    samples = as_samples(np.atleast_3d(picture).transpose(2, 0, 1), "The image").swapaxes(0, 1)
    samples = _converted(samples, input)
    samples = _opaque(samples, input) if samples.shape[1] == 4 else samples
    return np.ascontiguousarray(input.chosen_channels(recolor(samples, COLORS[samples.shape[1]], color), None)[0])


def _is_one_sample(array: np.ndarray, input: Input) -> bool:
    maps, rows, columns = input.sample_shape
    shapes = [(maps, rows, columns), (rows, columns, maps), (rows, columns), (maps * rows * columns,)]
    if input.takes_signals:
        shapes += [(maps, rows * columns), (rows * columns, maps)]
    if array.shape in shapes and array.size == maps * rows * columns:
        return True
    # A colour picture of another size would otherwise pass for many grey ones that are 3 or 4 pixels wide.
    has_colors_last = array.ndim == 3 and array.shape[2] in (3, 4) and min(array.shape[1], columns) > 4
    return has_colors_last and input.sample_type in PICTURE_TYPES


def _are_signals(samples: np.ndarray, input: Input, were_built_so: bool) -> bool:
    if input.sample_type:
        return input.sample_type == "signal"
    if input.color:
        return False
    return input.takes_signals or were_built_so or looks_like_signal(samples)


def _arranged(samples: np.ndarray, input: Input, is_signal: bool) -> np.ndarray:
    if is_signal and input.stated_size:
        return as_signal(samples, input.stated_size)
    return with_channels_for(samples, input.sample_shape) if input.shape and input.stated_size else samples


def _decided(arrays: list[np.ndarray], input: Input, is_signal: bool) -> Input:
    """Returns the input with what a new model keeps of how its arrays were stored."""
    if is_signal or (is_flat(arrays[0]) and not input.stated_size):
        return input.model_copy(
            update={"sample_type": "signal" if is_signal else "raw", "offsets": offsets_for(arrays)}
        )
    levels = merged(Levels.of(samples) for samples in arrays if samples.dtype != np.uint8)
    if not levels:
        scale = Scale("bytes", input.white)
    elif not input.white and (levels[0].is_signed or levels[0].peak >= 2**32):
        scale = Scale("raw")
    elif not input.white and (white := evident_white(arrays[0])):
        scale = Scale(levels[0].type, white)
    else:
        scale = input.scale.for_set(levels[0])
    return input.model_copy(update={"sample_type": scale.type, "white": scale.white})


def _converted(samples: np.ndarray, input: Input) -> np.ndarray:
    is_unknown_picture = not input.sample_type and not input.columns and not is_flat(samples)
    if samples.dtype == np.uint8 or not (input.sample_type in (*PICTURE_TYPES, "format_1") or is_unknown_picture):
        return as_numbers(samples, offsets=input.offsets)
    levels = Levels.of(samples)
    if input.sample_type == "format_1":
        are_pixels = min(samples.shape[2:]) > 1 and levels.are_whole_bytes
        return scaled(samples, 255) if are_pixels else as_numbers(samples)
    return scaled(samples, 1 if samples.dtype == bool else evident_white(samples) or input.scale.white_for(levels))


def _is_rgba(samples: np.ndarray, input: Input) -> bool:
    """A fourth channel is alpha if the net takes colours, or if it is all white. Otherwise it may be infrared."""
    if samples.shape[1] != 4 or is_flat(samples) or input.sample_type not in PICTURE_TYPES:
        return False
    if input.color:
        return True
    is_wanted = input.channels or (input.shape and input.sample_shape[0] == 4)
    return not is_wanted and bool(as_floats(samples[:, 3].min()) == 1)


def _opaque(samples: np.ndarray, input: Input) -> np.ndarray:
    """Puts RGBA pictures over the backdrop, as the loader does with files."""
    backdrop = np.float32(1 if input.backdrop is None else input.backdrop)
    result = scratch_array((len(samples), 3, *samples.shape[2:]), samples.dtype)
    for piece in pieces(samples, 4 * samples[0].size):
        values = as_floats(samples[piece])
        shown = values[:, :3] * values[:, 3:] + backdrop * (1 - values[:, 3:])
        result[piece] = np.rint(255 * shown) if samples.dtype == np.uint8 else shown
    return result
