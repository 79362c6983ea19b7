"""What is known about a measure of a model, apart from its value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    """A number that says how good a model is. Its `name` is its key in JSON."""

    name: str
    higher_is_better: bool = False
    is_share: bool = False  # it lies from 0 to 1, and is shown as a percentage
    meaning: str = ""  # a few words for the terminal

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    def as_cost(self, value: float) -> float:
        """Returns the value with the sign that makes lower better."""
        return -value if self.higher_is_better else value

    def text(self, value: float, digits: int = 6) -> str:
        return f"{value:.2%}" if self.is_share else f"{value:.{digits}g}"


LOSS = Measure("loss")
RECONSTRUCTION_ERROR = Measure("reconstruction_error")


def main_measure(measures: Iterable[Measure], values: Mapping[str, float]) -> Measure:
    """Returns the measure by which models are ranked, which is the first that has a value."""
    return next((measure for measure in measures if measure.name in values), LOSS)
