import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Index, NonNegative

from ..dataset import Description
from ..fields import ClassField, Fields, signal_field
from ..preparation import Preparation
from .base import ArrayGenerator

RATE, STEPS = 4000, 800
KEYPAD = "123456789*0#"
ROW_HERTZ, COLUMN_HERTZ = np.array([697, 770, 852, 941]), np.array([1209, 1336, 1477])


class DialTones(ArrayGenerator):
    """The sounds of a telephone's keys 0 to 9, of up to a fifth of a second."""

    name = "dial_tones"

    train: Count = Field(400, description="samples, including those that `data.validation` holds out")
    test: Index = 100
    noise: NonNegative = Field(0.05, description="its standard deviation, where a sound's peak is 1")

    def description(self) -> Description:
        fields = Fields(input=signal_field((1, 1, STEPS), rate=RATE), label=ClassField(classes=list("0123456789")))
        return Description(fields, Preparation(sample_type="signal", any_length=True, rate=RATE))

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        digits, steps = (numbers % 10).astype(np.int32), np.arange(STEPS)
        rows, columns = np.divmod([KEYPAD.index(str(digit)) for digit in digits], 3)
        hertz = np.array([ROW_HERTZ[rows], COLUMN_HERTZ[columns]])[..., None]
        sounds = np.sin(2 * np.pi * (hertz * steps / RATE + random.random(hertz.shape))).mean(0)
        sounds += random.normal(0, self.noise, sounds.shape)
        sounds[steps >= random.integers(STEPS // 2, STEPS + 1, (len(numbers), 1))] = np.nan
        return sounds.astype(np.float32)[:, None, None], digits
