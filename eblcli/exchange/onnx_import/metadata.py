"""What the metadata of ONNX files says of classes, pictures and licences, under the keys that exporters use."""

import ast
import json
from typing import Any

import numpy as np

from eblcli.model.backbone import count_in_bytes

from .file import OnnxFile

MAX_TEXT = 1 << 22
PIXEL_RANGES = {"nominalrange_0_255": (0, 1 / 255), "normalized_0_1": (0, 1), "normalized_1_1": (0.5, 0.5)}


def text(file: OnnxFile, *keys: str) -> str | None:
    """Returns the value of the first of these keys that the file has, in any letter case."""
    found = {key.lower(): value.strip() for key, value in file.metadata.items()}
    return next((found[key] for key in keys if found.get(key)), None)


def parsed(file: OnnxFile, *keys: str) -> Any:
    """Reads JSON, a literal as Python prints it, or a list with commas or line breaks."""
    if (value := text(file, *keys)) is None or len(value) > MAX_TEXT:
        return None
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    return [item.strip() for item in value.split("\n" if "\n" in value else ",")]


def numbers(file: OnnxFile, *keys: str) -> list[float] | None:
    value = parsed(file, *keys)
    try:
        return None if value is None else np.array(value, float).ravel().tolist()
    except (TypeError, ValueError):
        raise ValueError(f"its metadata `{keys[0]}` is no list of numbers") from None


def classes(file: OnnxFile) -> list[str] | None:
    names = parsed(file, "classes", "class_names", "labels", "id2label", "names")
    if isinstance(names, dict):
        by_number = {str(number): name for number, name in names.items()}
        names = [by_number.get(str(number), number) for number in range(len(names))]
    return [str(name) for name in names] if isinstance(names, list | tuple) else None


def statistics(file: OnnxFile, is_picture: bool) -> tuple[list[float] | None, list[float] | None]:
    """Returns the mean and the deviation, where white is 1."""
    mean, deviation = numbers(file, "mean", "image_mean"), numbers(file, "deviation", "std", "image_std")
    if is_picture and count_in_bytes(mean, deviation):
        return mean and [n / 255 for n in mean], deviation and [n / 255 for n in deviation]
    if (pixel_range := PIXEL_RANGES.get((text(file, "image.nominalpixelrange") or "").lower())) and not mean:
        return [pixel_range[0]], deviation or [pixel_range[1]]
    if text(file, "author") == "Ultralytics":
        return mean or [0], deviation or [1]
    return mean, deviation


def size(file: OnnxFile) -> tuple[int, ...] | None:
    sides = numbers(file, "input_size", "image_size", "imgsz")
    return (int(sides[-2:][0]), int(sides[-1])) if sides else None


def is_bgr(file: OnnxFile) -> bool:
    return (text(file, "image.bitmappixelformat") or "").lower() == "bgr8"


def license_of(file: OnnxFile) -> str | None:
    return text(file, "license", "licence", "model_license")
