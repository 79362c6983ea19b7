import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Index, NonNegative

from ..dataset import Description
from ..fields import ClassField, Fields, signal_field
from ..preparation import Preparation
from .base import ArrayGenerator

# The pitch of each class, relative to its middle, as time runs from −1 to 1.
PITCHES = {
    "falling": lambda t: 1 - 0.4 * t,
    "rising": lambda t: 1 + 0.4 * t,
    "steady": lambda t: 1 + 0 * t,
    "wobbling": lambda t: 1 + 0.3 * np.sin(3 * np.pi * t),
}


class Waves(ArrayGenerator):
    """Tones of different lengths, whose pitch falls, rises, stays or wobbles. With a `rate`, they are sounds."""

    name = "waves"

    train: Count = Field(200, description="samples, including those that `data.validation` holds out")
    test: Index = 200
    rate: int | None = Field(None, ge=1000, le=48_000, description="in Hz. They then last up to 0.4 seconds")
    noise: NonNegative = Field(0.05, description="its standard deviation, where a tone's peak is 1")

    def description(self) -> Description:
        input = signal_field((1, 1, round(0.4 * self.rate) if self.rate else 160), True, self.rate)
        made = Preparation(sample_type="signal", any_length=True, rate=self.rate)
        return Description(Fields(input=input, label=ClassField(classes=list(PITCHES))), made)

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        shape, classes = self.description().shape, (numbers % len(PITCHES)).astype(np.int32)
        signals = np.full((len(numbers), *shape), np.nan, np.float32)
        for signal, number in zip(signals, classes, strict=True):
            time = np.linspace(-1, 1, round(shape[2] * random.uniform(0.6, 1)))
            turns = np.cumsum(random.uniform(0.09, 0.13) * list(PITCHES.values())[number](time)) + random.random()
            signal[..., : len(time)] = np.sin(2 * np.pi * turns) + random.normal(0, self.noise, len(time))
        return signals, classes
