from typing import Literal

from .base import Declaration

IGNORED = 255  # in an array of class numbers, the pixels that teach nothing and are not scored
MAX_CLASSES = 254
COLOUR = 1 << 24  # is added to 0xRRGGBB, so that a colour differs from every number


class MasksField(Declaration):
    """What the values in masks mean. The masks stay in their files, and the label is each one's set of classes."""

    name = "masks"

    # `exact` values are classes, `nearest` ones are blurred, and `instances` are all one class but for the first value.
    reading: Literal["exact", "nearest", "instances", "outlines"]
    values: list[int]
    numbers: list[int]  # the class of each value, or IGNORED
    palette: list[int] | None = None  # red, green and blue for each value, if the masks' values are places in one

    def resolve(self) -> None:
        if not self.values or len(self.values) != len(self.numbers) or not all(0 <= n <= IGNORED for n in self.numbers):
            raise self.error("every value needs a class.")


def name_of(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)
