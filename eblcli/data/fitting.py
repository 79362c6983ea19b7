"""The `input` section: how pictures and arrays are brought to the shape that a net takes."""

import math
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr

from eblcli.config.options import Dimensions, Index, Options, Positive, Size, as_list
from eblcli.errors import InputError

from .arrays.column import Column
from .arrays.samples import ANY_LENGTH, as_numbers, scaled
from .dataset import Dataset, Description
from .fields import MeasuredField, field_for_shape, signal_field
from .formats.sheet import Decimal
from .pictures.depth import DEEP_TYPES, PICTURE_TYPES, Levels, SampleType, Scale
from .pictures.images import CHANNELS, COLORS, ImageFile, Loader, Resampling, recolor
from .preparation import Color, Fit, Interpolation, Normalize, Preparation
from .series.layout import SeriesLayout
from .storage import as_floats, pieces, scratch_array

MAX_VALUES = 1 << 24


class Input(Options):
    alternatives = ("shape", "size")

    shape: Dimensions | None = Field(
        None, description="[maps, rows, columns], [rows, columns] or [n]; by default, the data's"
    )
    size: Size | None = Field(None, description="rows and columns alone, leaving the maps to the data")
    channels: Annotated[tuple[Index, ...], BeforeValidator(as_list), Field(min_length=1)] | None = Field(
        None, description="the channels to keep, counted from 0"
    )
    color: Color | None = Field(None, description="by default, as the data and the shape imply")
    fit: Fit | None = Field(None, description="for pictures of another size; by default, as built, or else `resize`")
    interpolation: Interpolation | None = Field(
        None, description="by default, a pretrained layer's, or else `bilinear`"
    )
    crop_share: float | None = Field(
        None, ge=0.1, le=1, description="of each side of the fitted picture, keep only so much of the middle"
    )
    normalize: Normalize | None = Field(None, description="by default, as built; `standard` for tables; else `none`")
    backdrop: float | None = Field(
        None, ge=0, le=1, description="the grey behind transparency; by default, from the data"
    )
    white: Positive | None = Field(None, description="white in pictures of over 8 bits; by default, from the data")
    sample_type: SampleType | None = Field(None, description="what the samples were stored as; filled in from the data")
    offsets: list[float] | None = Field(None, description="subtracted from an array's columns; filled in from the data")
    picture: Dimensions | None = Field(
        None, description="the size of pictures, if `shape` is [n]; by default, the data's"
    )
    columns: list[Column] | None = Field(None, description="a table's inputs; filled in from the data")
    decimal: Decimal | None = Field(None, description="a table's mark, for new tables that leave it unclear")
    any_length: bool | None = Field(None, description="of signals; by default, if those of the data differ in length")
    rate: int | None = Field(
        None, ge=1000, le=192_000, description="in Hz, to which sounds are resampled; by default theirs, up to 16,000"
    )
    channel_names: list[str] | None = Field(None, description="the columns of recordings; filled in from the data")
    series: SeriesLayout | None = Field(None, description="a forecast's columns and clock; filled in from the data")

    _pretrained_maps: int | None = PrivateAttr(None)  # that a pretrained layer takes

    def resolve(self) -> None:
        if self.shape and len(self.shape) == 2:
            self.shape = (len(self.channels) if self.channels else CHANNELS[self.color or "grey"], *self.shape)
        if math.prod(self.shape or self.size or ()) > MAX_VALUES:
            raise self.error(f"a sample may have at most {MAX_VALUES:,} values.", "shape" if self.shape else "size")
        if self.picture and (len(self.picture) != 3 or (math.prod(self.picture),) != self.shape):
            raise self.error("give [maps, rows, columns] with as many values as the flat `shape` has.", "picture")
        if self.crop_share and self.fit == "pad":
            raise self.error("`fit: pad` keeps the whole picture. Remove one of the two.", "crop_share")

    def adapt_to_pretrained(self, shape: tuple[int, int, int], interpolation: Interpolation, is_yuv: bool) -> None:
        """Fills in the blanks with what a pretrained net was trained on."""
        self.color = self.color or ("yuv" if is_yuv else None)
        if (self.color == "yuv") != is_yuv:
            raise self.error(f"the pretrained net takes {'`yuv`' if is_yuv else '`rgb` or `grey`'}.", "color")
        self.size = None if self.shape else self.size or shape[1:]
        self.interpolation = self.interpolation or interpolation
        self._pretrained_maps = shape[0]

    @property
    def net_shape(self) -> tuple[int, ...]:
        assert self.shape
        return (*self.shape, 1, 1)[:3]

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.picture or self.net_shape

    @property
    def stated_size(self) -> tuple[int, ...] | None:
        """The rows and columns of a sample, unless the net takes flat rows or leaves the size to the data."""
        size = self.sample_shape[1:] if self.shape else self.size
        return None if size == (1, 1) else size

    @property
    def takes_signals(self) -> bool:
        """Whether the net takes channels of one row or one column each, and is not said to take pictures."""
        has_one_row = self.stated_size is not None and min(self.stated_size) == 1
        return not self.color and bool(has_one_row or self.any_length or self.rate)

    @property
    def field(self) -> MeasuredField:
        """The type of the input as the net takes it. A net may fold a table's row into a picture or a signal."""
        shape = self.sample_shape
        is_signal = self.sample_type == "signal" or (self.takes_signals and self.sample_type != "format_1")
        return (
            signal_field(shape, self.any_length, self.rate)
            if is_signal and self.stated_size
            else field_for_shape(shape)
        )

    @property
    def scale(self) -> Scale:
        return Scale(self.sample_type, self.white)

    @property
    def resampling(self) -> Resampling:
        return Resampling(self.interpolation or "bilinear", self.crop_share)

    def resolved(self, data: Description) -> "Input":
        """With the blanks filled in from the data, and checked against it."""
        defaults = Preparation(fit="resize", normalize="none", backdrop=1)
        blanks = [
            key for key in Preparation.model_fields if key not in ("color", "grouping") and getattr(self, key) is None
        ]
        found = {key: [getattr(source, key) for source in (data.preparation, defaults)] for key in blanks}
        resolved = self.model_copy(update={key: b if a is None else a for key, (a, b) in found.items()})
        resolved.columns = data.preparation.columns or self.columns  # the same columns, with what was fitted to them
        resolved.series = data.preparation.series
        color, (maps, *size) = data.preparation.color, data.shape
        if color and not self.color:
            wanted = self.shape[0] if self.shape and len(self.shape) == 3 and not self.channels else maps
            wanted = 1 if self._pretrained_maps == 1 and not self.channels else wanted
            is_usable = wanted == maps and not (self._pretrained_maps and color == "yuv")
            resolved.color = color if is_usable else "grey" if wanted == 1 else "rgb"
        if color and resolved.color:
            maps = CHANNELS[resolved.color]
        if self.channels:
            if max(self.channels) >= maps:
                raise self.error(f"the data has only the channels 0 to {maps - 1}.", "channels")
            maps = len(self.channels)
        resolved.shape, resolved.size = self.shape or (maps, *(self.size or size)), None
        if resolved.any_length or resolved.rate:
            return resolved._for_any_length(maps, size)
        is_flat = size == [1, 1]
        if len(resolved.shape) == 1 and not is_flat and not self.picture:
            resolved.picture = (maps, *size)
        fits = math.prod(resolved.sample_shape) == maps if is_flat else resolved.sample_shape[0] == maps
        if not fits or math.prod(resolved.sample_shape) != math.prod(resolved.shape):
            raise self.error(
                f"the data's samples are {[maps] if is_flat else [maps, *size]}, which cannot become "
                f"{list(resolved.shape)}. Change the shape, or choose among the data's channels with input.channels.",
                "shape",
            )
        return resolved

    def _for_any_length(self, maps: int, size: list[int]) -> "Input":
        """The stated length is only the least, since every signal is padded to that of the longest."""
        if self.sample_type != "signal" or size[0] > 1 or self.net_shape[:2] != (maps, 1) or (self.rate and maps > 1):
            raise self.error(f"the data's samples are {[maps, *size]}, which are no such signals.", "shape")
        if self.normalize in ("global", "local"):
            raise self.error("signals of any length take only `standard` or `none`.", "normalize")
        return self.model_copy(update={"shape": (maps, 1, max(size[1], self.net_shape[2])), "any_length": True})

    def fit_dataset(self, dataset: Dataset) -> Dataset:
        made = dataset.preparation
        if made.rate and made.rate != self.rate:
            raise InputError(f"The dataset was built at {made.rate:,} Hz. Give this net the sound files themselves.")
        if made.channel_names and self.channel_names not in (None, made.channel_names):
            raise InputError(f"The net takes the channels {self.channel_names}, and the data has {made.channel_names}.")
        return dataset.with_inputs(lambda inputs: self.fit_array(self._rescaled(inputs, made), made.color), self.field)

    def for_length(self, steps: int) -> "Input":
        """Returns the input with room for so many steps. It doubles, since each length is compiled for."""
        maps, _, own = self.sample_shape
        if not self.any_length or steps <= own:
            return self
        return self.model_copy(update={"shape": (maps, 1, own << ((steps - 1) // own).bit_length())})

    def _rescaled(self, inputs: np.ndarray, made: Preparation) -> np.ndarray:
        """Exchanges the white and the offsets that a dataset was built with for the model's own."""
        if not self.sample_type:
            return inputs
        if made.offsets != self.offsets:
            own, theirs = np.array(self.offsets or 0), np.array(made.offsets or 0)
            is_comparable = not (own.ndim and theirs.ndim) or own.shape == theirs.shape
            return as_numbers(inputs, offsets=(own - theirs).tolist()) if is_comparable else inputs
        if made.columns and self.sample_type in PICTURE_TYPES:  # a table whose rows are the pixels of pictures
            return scaled(inputs, self.scale.white_for(Levels.of(inputs)))
        is_alike = self.sample_type in (made.sample_type, "raw", "format_1")
        if made.sample_type not in DEEP_TYPES or not made.white or not is_alike or made.white == self.white:
            return inputs
        low, peak = as_floats(np.array([inputs.min(), inputs.max()])) * made.white
        levels = Levels(made.sample_type, float(low), round(float(peak), 2), made.white == 1)
        white = self.scale.white_for(levels)
        if self.sample_type == "format_1" and made.backdrop is None:  # it was built from arrays
            white = 255 if levels.are_whole_bytes else 1
        return inputs if white == made.white else as_numbers(as_floats(inputs), white / made.white)

    def fit_array(self, inputs: np.ndarray, color: Color | None) -> np.ndarray:
        """[sample, map, row, column] in the shape of the net. Arrays that already fit are not copied."""
        shape = self.sample_shape
        first = self.chosen_channels(inputs[:1], color)
        if self.sample_type == "signal" and inputs.shape[2] == 1 == shape[1]:
            if self.any_length and first.shape[1] == shape[0]:
                return signal_field(shape, True).padded(as_floats(self.chosen_channels(inputs, None)))
            if inputs.dtype != np.uint8 and np.isnan(inputs[:, 0, 0, -1]).any():
                raise InputError(f"The signals differ in length, and the net takes {shape[2]:,} steps. {ANY_LENGTH}")
        is_flat = inputs.shape[2:] == (1, 1)
        if first.size != math.prod(shape) if is_flat else first.shape[1] != shape[0] or shape[1:] == (1, 1):
            found = list(first.shape[1:2] if is_flat else first.shape[1:])
            raise InputError(f"The samples have the shape {found}, but the net takes {list(self.shape or ())}.")
        if np.shares_memory(first, inputs) and (is_flat or first.shape[1:] == shape):
            return inputs.reshape(-1, *shape)

        result = scratch_array((len(inputs), *shape), inputs.dtype)
        for piece in pieces(inputs, 8 * inputs[0].size):
            planes, target = self.chosen_channels(inputs[piece], color), result[piece]
            if is_flat or planes.shape[1:] == shape:
                target[...] = planes.reshape(target.shape)
                continue
            target[...] = self.field.resized(planes, self.fit or "resize", self.resampling)
        return result

    def chosen_channels(self, inputs: np.ndarray, color: Color | None) -> np.ndarray:
        if color and self.color:
            inputs = recolor(inputs, color, self.color)
        if self.channels and inputs.shape[1] > max(self.channels):
            return inputs[:, list(self.channels)]
        return inputs

    def loader(self) -> Loader:
        maps, rows, columns = self.sample_shape
        color = self.color or COLORS.get(maps)
        if self.rate:
            raise InputError("The net takes sounds, and not pictures.")
        if color is None or (rows, columns) == (1, 1) or self.sample_type == "signal":
            raise InputError(f"The net takes arrays of the shape {list(self.shape or ())}, and not pictures.")
        return self.loader_for(color, (rows, columns))

    def loader_for(self, color: Color, size: tuple[int, int] | None) -> Loader:
        backdrop = 1 if self.backdrop is None else self.backdrop
        return Loader(
            color, size, self.fit or "resize", backdrop, self.white, self.sample_type, resampling=self.resampling
        )

    def fit_image(self, file: ImageFile) -> np.ndarray:
        return np.ascontiguousarray(self.chosen_channels(self.loader().load(file)[None], None)[0])
