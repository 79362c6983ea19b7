"""Models that timm has saved."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import mobile, resnet, vit
from .parts import Architecture
from .published import FAMILIES, IMAGENET_DEVIATION, IMAGENET_MEAN, Published, Unsupported
from .weights import WeightFile

# Arguments that change only training, or only the shapes of weights.
HARMLESS = {"num_classes", "in_chans", "img_size", "dynamic_img_size", "drop_rate", "drop_path_rate", "global_pool"}


def read(config: dict[str, Any], weights: Callable[[], Path]) -> Published:
    """`weights` may download them, so it is called once the architecture is known to be supported."""
    name, arguments = config["architecture"], config.get("model_args") or {}
    settings = config.get("pretrained_cfg", config)  # timm once wrote them beside the architecture
    maps, *size = settings["input_size"]
    if "img_size" in arguments:
        size = [arguments["img_size"]] * 2 if isinstance(arguments["img_size"], int) else arguments["img_size"]
    build = _family(name, tuple(size))
    if others := arguments.keys() - HARMLESS:
        raise Unsupported(f"its config.json changes {name} by the argument '{min(others)}'")
    pooling = arguments.get("global_pool") or config.get("global_pool")
    if pooling and pooling != ("token" if re.fullmatch(vit.NAMES, name) else "avg"):
        raise Unsupported(f"it is a {name} with the pooling '{pooling}'")
    file = WeightFile(weights(), lambda stored: stored)
    input = {
        "shape": (maps, *size),
        "mean": settings.get("mean", IMAGENET_MEAN),
        "deviation": settings.get("std", IMAGENET_DEVIATION),
        "fit": "resize" if settings.get("crop_mode") == "squash" else "crop",
        "interpolation": "bilinear" if settings.get("interpolation") == "bilinear" else "bicubic",
        "crop_share": min(1, settings.get("crop_pct") or 0.875),
    }
    return Published(name, build(file), file, input, _classes(config), settings.get("license"))


def _family(name: str, size: tuple[int, ...]) -> Callable[[WeightFile], Architecture]:
    """Goes by whole names, since variants with other activations or strides can have the same weights."""
    if re.fullmatch(resnet.NAMES, name):
        return resnet.resnet
    if match := re.fullmatch(vit.NAMES, name):
        return lambda file: vit.vision_transformer(file, size, vit.HEADS[match[2]])
    for pattern, design in mobile.DESIGNS.items():
        if re.fullmatch(pattern, name):
            return lambda file: mobile.mobile_net(file, design, name.startswith("tf_"))
    raise Unsupported(f"ebl lacks the architecture {name}. It has the usual kinds of {FAMILIES}")


def _classes(config: dict[str, Any]) -> list[str] | None:
    names, descriptions = config.get("label_names"), config.get("label_descriptions")
    if not isinstance(names, list):
        return None
    return [str(descriptions.get(name, name) if isinstance(descriptions, dict) else name) for name in names]


def has_imagenet_classes(config: dict[str, Any]) -> bool:
    """Says whether the tag names ImageNet-1k as the last data that the model was trained on."""
    tag = (config.get("pretrained_cfg") or {}).get("tag") or ""
    return config.get("num_classes") == 1000 and bool(re.search(r"(^|_)in1k(_\d+)?$", tag))
