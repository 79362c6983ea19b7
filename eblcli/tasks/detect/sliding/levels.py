"""Which sizes of object to look for."""

import math
from dataclasses import dataclass

DEFAULT_RATIO = 1.2


@dataclass(frozen=True)
class Levels:
    heights: tuple[float, ...]  # of the objects that fill the window at each level, in the image's pixels
    ratio: float
    smallest: float  # the heights covered
    largest: float
    needed: int  # the fewest levels that would cover all that was asked

    def in_words(self) -> str:
        count, sizes = len(self.heights), f"from {self.smallest:.0f} to {self.largest:.0f} pixels tall"
        if self.smallest == self.largest:
            return f"only objects {self.largest:.0f} pixels tall are covered. --min-size and --max-size set a range."
        if count == 1:
            return f"1 level covers objects {sizes}. --scales {self.needed} would cover all sizes."
        advice = "would cover all sizes" if count < self.needed else "is the fewest that covers them"
        return f"{count} levels, {self.ratio:.2f} apart, cover objects {sizes}. --scales {self.needed} {advice}."


def plan_levels(smallest: float, largest: float, count: int | None, widest_ratio: float) -> Levels:
    """Levels in equal ratios. A level also finds objects up to half a ratio away, so they leave no gaps."""
    largest = max(largest, smallest)
    span = math.log(largest / smallest)
    needed = max(1, math.ceil(span / math.log(widest_ratio) - 1e-9))
    count = count or 1 + math.ceil(span / math.log(DEFAULT_RATIO) - 0.25)
    if count > needed:  # enough to put a level at each end
        ratio = math.exp(span / (count - 1))
        return Levels(tuple(smallest * ratio**level for level in range(count)), ratio, smallest, largest, needed)
    ratio = min(widest_ratio, math.exp(span / count))
    heights = tuple(largest / ratio ** (level + 0.5) for level in reversed(range(count)))
    return Levels(heights, ratio, largest / ratio**count, largest, needed)
