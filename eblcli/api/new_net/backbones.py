"""The pretrained nets that a first net may use. Opening one would download it, so their costs are listed here."""

from typing import NamedTuple


class ListedBackbone(NamedTuple):
    """The costs are those of one picture of 224×224 pixels."""

    model: str
    title: str
    merit: str  # against the others
    megabytes: int
    multiply_adds: float
    share_of_peak: float  # of the processor's rate, at which it runs
    features: int
    top_level: str  # from which on it is worth tuning


ACCURATE = ListedBackbone(
    "timm/vit_small_patch14_dinov2.lvd142m", "DINOv2-small", "more accurate", 88, 6.1e9, 0.8, 384, "block11"
)
LIGHT = ListedBackbone(
    "timm/mobilenetv3_large_100.ra_in1k", "MobileNetV3-Large", "less accurate", 22, 2.15e8, 0.5, 1280, "stride32"
)
