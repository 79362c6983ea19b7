"""ResNets, ViTs and DINOv2 as the library transformers saves them. Their arrays get timm's names."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .positions import plain_bicubic
from .published import IMAGENET_DEVIATION, IMAGENET_MEAN, Published, Unsupported
from .resnet import resnet
from .vit import vision_transformer
from .weights import WeightFile

# For each type of model, the settings that must have these values if they are given.
REQUIRED: dict[str, dict[str, Any]] = {
    "resnet": {"hidden_act": "relu", "downsample_in_first_stage": False, "downsample_in_bottleneck": False},
    "vit": {"hidden_act": "gelu"},
    "dinov2": {"hidden_act": "gelu", "use_swiglu_ffn": False},
}
RESNET_NAMES: list[tuple[str, Any]] = [
    (r"^resnet\.", ""),
    (r"^embedder\.embedder\.", "layer.0."),
    (r"^encoder\.stages\.(\d+)\.layers", lambda match: f"layer{int(match[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda match: f"conv{int(match[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda match: f"bn{int(match[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"^classifier\.1", "fc"),
]
VIT_NAMES: list[tuple[str, Any]] = [
    (r"^(vit|dinov2)\.", ""),
    (r"^(embeddings\.mask_token|pooler\.).*", ""),  # these take no part in the maps or the logits
    (r"^embeddings\.", ""),
    (r"^position_embeddings", "pos_embed"),
    (r"^patch_embeddings\.projection", "patch_embed.proj"),
    (r"^encoder\.layer", "blocks"),
    (r"attention\.attention\.(query|key|value)", "attn.qkv"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^layernorm", "norm"),
    (r"^classifier", "head"),
]
BICUBIC = 3  # Pillow's number


def read(config: dict[str, Any], preprocessor: dict[str, Any], weights: Callable[[], Path]) -> Published:
    """`weights` may download them, so it is called once the architecture is known to be supported."""
    kind = config["model_type"]
    if kind not in REQUIRED:
        raise Unsupported(
            f"ebl lacks transformers' architecture '{kind}'. It has {', '.join(REQUIRED)}. "
            "For a MobileNet, an EfficientNet or a DeiT, take timm's, such as timm/efficientnet_b0.ra_in1k"
        )
    for key, value in REQUIRED[kind].items():
        if config.get(key, value) != value:
            raise Unsupported(f"it is a {kind} with {key} = {config[key]}")
    if "Dinov2ForImageClassification" in (config.get("architectures") or ()):
        raise Unsupported("its classifier reads the patches beside the class token")
    file = WeightFile(weights(), lambda name: _renamed(name, RESNET_NAMES if kind == "resnet" else VIT_NAMES))
    if kind == "resnet":
        architecture = resnet(file)
    else:
        epsilon = config.get("layer_norm_eps", 1e-12 if kind == "vit" else 1e-6)
        size = _sides(config.get("image_size", 224))
        architecture = vision_transformer(file, size, config.get("num_attention_heads", 12), epsilon, plain_bicubic)
    return Published(kind, architecture, file, _input(config, preprocessor), classes_of(config))


def classes_of(config: dict[str, Any]) -> list[str] | None:
    names = config.get("id2label")
    return [str(names[str(number)]) for number in range(len(names))] if names else None


def _renamed(name: str, changes: list[tuple[str, Any]]) -> str:
    for pattern, replacement in changes:
        name = re.sub(pattern, replacement, name)
    return name


def _input(config: dict[str, Any], preprocessor: dict[str, Any]) -> dict[str, Any]:
    """Without a preprocessor_config.json, the values are those of each architecture's first models."""
    kind, maps = config["model_type"], config.get("num_channels", 3)
    size = _sides(preprocessor.get("size") or (config.get("image_size", 224) if kind == "vit" else 224))
    share = (preprocessor.get("crop_pct") or 0.875) if kind == "resnet" and size[0] < 384 else None
    if preprocessor.get("do_center_crop"):
        whole, size = size, _sides(preprocessor["crop_size"])
        share = size[0] / whole[0]
    mean, deviation = ([0.5] * maps, [0.5] * maps) if kind == "vit" else (IMAGENET_MEAN, IMAGENET_DEVIATION)
    mean, deviation = preprocessor.get("image_mean", mean), preprocessor.get("image_std", deviation)
    if not preprocessor.get("do_normalize", True):
        mean, deviation = [0] * maps, [1] * maps
    white = 255 * (preprocessor.get("rescale_factor", 1 / 255) if preprocessor.get("do_rescale", True) else 1)
    return {
        "shape": (maps, *size),
        "mean": [value / white for value in mean],
        "deviation": [value / white for value in deviation],
        "fit": "crop" if share else "resize",
        "crop_share": share or 1,
        "interpolation": "bicubic" if preprocessor.get("resample") == BICUBIC else "bilinear",
    }


def _sides(size: Any) -> tuple[int, int]:
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    return (size, size) if isinstance(size, int) else (size[0], size[1])
