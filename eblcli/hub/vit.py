"""Vision transformers with a class token: ViT, DeiT and DINOv2."""

import math
from functools import partial

import numpy as np

from eblcli.engine.graph import Shape

from .parts import Architecture, Part, Parts, residual
from .positions import Resize, antialiased_bicubic
from .weights import WeightFile

NAMES = r"(vit|deit3?)_(tiny|small|medium|base|large|huge)_patch\d+_(224|384|224_miil|(reg4_)?dinov2)"
HEADS = {"tiny": 3, "small": 6, "medium": 8, "base": 12, "large": 16, "huge": 16}


def vision_transformer(
    file: WeightFile, size: Shape, heads: int, epsilon: float = 1e-6, resize: Resize = antialiased_bicubic
) -> Architecture:
    """`size` is that of the pictures that the stored position embeddings are for. `resize` adapts them to others."""
    parts, patch = Parts(file, epsilon), file.shape("patch_embed.proj.weight")[2:]
    grid = size[0] // patch[0], size[1] // patch[1]
    levels = {"patches": [parts.convolution("patch_embed.proj", stride=patch), _tokens(file, grid, resize)]}
    for index in range(file.count("blocks")):
        levels[f"block{index + 1}"] = _block(parts, f"blocks.{index}", heads)
    levels["norm"] = [parts.layer_norm("norm")]
    return Architecture(levels, [Part("class_token")], parts.classifier("head"))


def _block(parts: Parts, name: str, heads: int) -> list[Part]:
    modules = {"qkv": f"{name}.attn.qkv", "output": f"{name}.attn.proj"}
    names = {f"{own}_{key}": f"{module}.{key}" for own, module in modules.items() for key in ("weight", "bias")}
    if names["qkv_bias"] not in parts.file:
        del names["qkv_bias"]
    attention = parts.with_weights({"attention": {"heads": heads, "qkv_bias": "qkv_bias" in names}}, **names)
    perceptron = [parts.convolution(f"{name}.mlp.fc1"), Part("gelu"), parts.convolution(f"{name}.mlp.fc2")]
    halves = []
    for number, layers in enumerate([[attention], perceptron], 1):
        scale = f"{name}.ls{number}.gamma"
        layer_scale = [parts.with_weights("gain", weight=scale)] if scale in parts.file else []
        halves.append(residual([parts.layer_norm(f"{name}.norm{number}"), *layers, *layer_scale]))
    return halves


def _tokens(file: WeightFile, grid: Shape, resize: Resize) -> Part:
    names = ["cls_token", *(["reg_token"] if "reg_token" in file else [])]
    count = sum(file.shape(name)[1] for name in names)
    placed = file.shape("pos_embed")[1] - math.prod(grid)  # the leading tokens that have a position embedding
    if placed not in (0, count):
        raise ValueError(f"its position embeddings are not for a grid of {grid[0]}×{grid[1]} patches")

    def leading(_: Shape) -> np.ndarray:
        tokens = np.concatenate([file.read(name)[0] for name in names])
        return (tokens + file.read("pos_embed")[0, :count] if placed else tokens).T

    return Part(
        {"tokens": {"leading": count}}, {"leading": leading, "position": partial(_positions, file, grid, resize)}
    )


def _positions(file: WeightFile, grid: Shape, resize: Resize, shape: Shape) -> np.ndarray:
    return resize(np.ascontiguousarray(file.read("pos_embed")[0, -math.prod(grid) :].T).reshape(-1, *grid), shape[1:])
