"""The part of a YAML file that defines the energy: input, layers and energy function."""

from pydantic import Field

from eblcli.config.options import Options, Positive
from eblcli.data.fitting import Input
from eblcli.modules.energies import Euclidean
from eblcli.modules.registry import AnyEnergy, AnyLayer

MOST_LAYERS = 1000


class Detect(Options):
    """How `ebl detect` uses the net. Training a detector measures those that are not given, on validation data."""

    threshold: float | None = Field(None, ge=0, le=1, description="the least score; 0.5 until it is measured")
    widest_ratio: float | None = Field(None, gt=1, le=4, description="between levels, that the net can bridge")
    min_size: Positive | None = Field(None, description="the least height of an object; by default, the window's")
    overlap: float = Field(0.3, gt=0, le=1, description="a box that overlaps a better one by more is suppressed")
    mirror: bool = Field(False, description="also score each box's mirror image, if the net was trained with flips")
    boxes: dict[str, tuple[Positive, Positive]] | None = Field(
        None, description="for each class, its box's width and height as shares of the window's"
    )


class Net(Options):
    input: Input = Field(default_factory=Input)
    layers: list[AnyLayer] = Field(max_length=MOST_LAYERS)
    energy: AnyEnergy = Field(default_factory=Euclidean)
    detect: Detect | None = None
