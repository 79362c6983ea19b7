"""What the files of a published model say, whichever library saved them."""

from dataclasses import dataclass
from typing import Any

from .parts import Architecture
from .weights import WeightFile

IMAGENET_MEAN, IMAGENET_DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
FAMILIES = "ResNet and ResNeXt, MobileNetV2 to V4, EfficientNet, and ViT, DeiT and DINOv2"


class Unsupported(Exception):
    """The model is one that cannot be built exactly. The message completes "NAME cannot be built, because"."""


@dataclass
class Published:
    name: str  # of the architecture
    architecture: Architecture
    file: WeightFile
    input: dict[str, Any]  # the keys of a `Backbone` that describe its pictures
    classes: list[str] | None = None
    license: str | None = None
