"""The types whose values run over time."""

import math
from typing import Self

import numpy as np

from eblcli.config.options import Count
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape
from eblcli.errors import InputError

from ..distortions import MOVES, Distortions
from ..preparation import Color
from ..splits.hashing import checksums
from ..storage import pieces, scratch_array
from .base import FieldType
from .measurements import MeasuredField, refuse

MOVES_IN_A_PLANE = ("rotation", "shear")
NOISE_RANGE = 30  # the loudest noise on a sound is so many times the softest


class SignalField(MeasuredField):
    """Channels over time, which runs along the longer side. It is never resized, and it moves only in time."""

    name = "signal"

    any_length: bool | None = None  # the shape is then [channel, 1, step], and NaN follows a signal's last step
    rate: Count | None = None  # steps in a second, for a sound

    @property
    def summary(self) -> str:
        if not self.any_length:
            return super().summary
        return f"a sound at {self.rate:,} Hz" if self.rate else f"a signal of {self.shape[0]} channels"

    def digests(self, array: np.ndarray) -> np.ndarray:
        if not self.any_length:
            return super().digests(array)
        # With time first, the padding is zeros at the end, which add nothing to a checksum.
        return np.concatenate([checksums(np.nan_to_num(array[piece]).swapaxes(1, 3)) for piece in pieces(array)])

    def fitted(self, array: np.ndarray, source: Self, rows: np.ndarray) -> np.ndarray:
        if not self.any_length:
            return super().fitted(array, source, rows)
        if source.shape[:2] != self.shape[:2] or source.rate not in (None, self.rate):
            raise InputError(f"The model takes {self.summary}, and the data has {source.summary}.")
        return self.padded(array)

    def padded(self, signals: np.ndarray) -> np.ndarray:
        """Returns [sample, channel, 1, step] at this type's length. Only padding is cut off."""
        steps = self.shape[2]
        if signals.shape[3] == steps:
            return signals
        result = scratch_array((len(signals), *self.shape), np.float32)
        for piece in pieces(result, signals[0].nbytes):
            if not np.isnan(signals[piece, ..., steps:]).all():
                raise InputError(f"The net takes up to {steps:,} steps here, and the data has {signals.shape[3]:,}.")
            result[piece] = np.nan
            result[piece, ..., : signals.shape[3]] = signals[piece, ..., :steps]
        return result

    def present(self, x: Tensor) -> Tensor:
        """Returns [1, 1, step], with 1 within the signal and 0 in its padding."""
        shape = (1, 1, self.shape[2])
        return ops.above(ops.part(x, 0, shape), ops.fixed(np.full(shape, -np.inf)))

    def moved_with(self, x: Tensor, input: FieldType, distortions: Distortions) -> Tensor:
        return x if self.rate else super().moved_with(x, input, distortions)

    def distorted(self, x: Tensor, distortions: Distortions, color: Color | None, draws: str = "") -> Tensor:
        maps, rows, columns = self.shape
        if self.any_length:
            if (moved := self.moved(x, distortions.moves, draws)) is not x:
                x = ops.choose(ops.sum_over(self.present(moved), 2), moved, x)  # unless no step is left
            return self.changed(x, self.present(x), distortions.lighting, draws)
        _refuse_turning(distortions)
        if rows > columns > 1:
            refuse(distortions, MOVES, "this would mix the signal's channels. Store it as [channel, time].")
        elif columns >= rows > 1:  # each row is a channel, and so must be a map of its own
            return reshape(distortions.apply(reshape(x, (maps * rows, 1, columns)), None, draws), self.shape)
        return distortions.apply(x, None, draws)

    def moved(self, x: Tensor, moves: Distortions, draws: str) -> Tensor:
        """The padding moves along. Time is scaled about the first step, so that is put in the middle."""
        _refuse_turning(moves)
        refuse(moves, ("flip",), "signals of any length cannot be reversed.")
        if not any(getattr(moves, key) for key in MOVES):
            return x
        steps, row = self.shape[2], np.arange(1)
        centred = ops.remap(x, row, np.arange(1 - steps, steps).clip(0))
        return ops.remap(moves.apply(centred, None, draws), row, np.arange(steps - 1, 2 * steps - 1))

    def changed(self, x: Tensor, present: Tensor, lighting: Distortions, draws: str) -> Tensor:
        """The padding holds the signal's mean for the while, and so changes no mean."""
        present = ops.repeat(present, x.shape)
        values, lengths = ops.keep_where_positive(x, present), ops.sum_over(present, 2)
        means = ops.repeat(ops.divide(ops.sum_over(values, 2), lengths), x.shape)
        filled = ops.add(values, ops.multiply(means, ops.affine(present, -1, 1)))
        extent = ops.affine(ops.part(lengths, 0, (1, 1, 1)), 1 / x.shape[2])
        # A sound's noise has a random level, so that the net also hears nearly clean ones.
        level = self.rate and ops.exp(ops.affine(ops.noise(f"{draws}level", (1, 1, 1)), -math.log(NOISE_RANGE)))
        changed = lighting.apply(filled, None, draws, extent, level or None)
        return x if changed is filled else ops.add(x, ops.subtract(changed, filled))


def _refuse_turning(distortions: Distortions) -> None:
    refuse(distortions, MOVES_IN_A_PLANE, "a signal has only one axis, time, so it cannot be turned or sheared.")


class SoundField(SignalField):
    """One channel of any length, whose peak is 1."""

    name = "sound"

    def fitted(self, array: np.ndarray, source: SignalField, rows: np.ndarray) -> np.ndarray:
        """As a further field, a sound that is too long is cut to its loudest part."""
        if source.plain() == self.plain():
            return array
        if source.shape[:2] != (1, 1):
            raise InputError(f"The model takes {self.summary}, and the data has {source.summary}.")
        result, steps = scratch_array((len(array), *self.shape), np.float32), self.shape[2]
        for target, padded in zip(result[:, 0, 0], array[:, 0, 0], strict=True):
            sound = padded[~np.isnan(padded)]
            if source.rate not in (None, self.rate):
                import soxr

                sound = soxr.resample(sound, source.rate, self.rate)
            energies = np.cumsum(np.r_[0, np.square(sound, dtype=np.float64)])
            sound = sound[(energies[steps:] - energies[:-steps]).argmax() if len(sound) > steps else 0 :][:steps]
            target[: len(sound)], target[len(sound) :] = sound, np.nan
        return result


def signal_field(shape: tuple[int, ...], any_length: bool | None = None, rate: int | None = None) -> SignalField:
    return (
        SoundField(shape=shape, any_length=True, rate=rate)
        if rate
        else SignalField(shape=shape, any_length=any_length or None)
    )
