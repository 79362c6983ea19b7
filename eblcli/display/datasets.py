"""What `ebl dataset` says and draws of a dataset."""

from collections import Counter
from typing import Any

import numpy as np
from PIL import Image

from eblcli.data.dataset import SPLITS, Dataset
from eblcli.data.distortions import Distortions
from eblcli.data.fields import ClassesField, ClassField
from eblcli.data.pictures.images import Loader
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout

from .drawing import as_image, contact_sheet, draw_boxes
from .output import write_table

COLUMNS, MAX_ROWS, SCENE_SIDE = 12, 40, 400


def record_of(dataset: Dataset, path: object) -> dict[str, Any]:
    classes, splits = dataset.fields.classes, dataset.splits
    record: dict[str, Any] = {
        "path": str(path),
        "classes": classes,
        "splits": dict.fromkeys(SPLITS, 0) | {name: len(split) for name, split in splits.items()},
        "skipped": len(dataset.skipped),
        "shape": dataset.description.shape,
    }
    if isinstance(label := dataset.fields.label, ClassesField):
        counts = {name: label.counts(split.targets[split.rows]) for name, split in splits.items()}
        record["counts"] = {name: dict(zip(classes, row.tolist(), strict=True)) for name, row in counts.items()}
    if dataset.fields.has_class_set:
        sizes = {name: split.targets[split.rows].sum(1) for name, split in splits.items()}
        record["several_labels"] = {name: int((size > 1).sum()) for name, size in sizes.items()}
        record["no_label"] = {name: int((size == 0).sum()) for name, size in sizes.items()}
    if dataset.scenes:
        record["images"] = Counter(scene.split for scene in dataset.scenes)
        record["boxes"] = Counter(
            box.label for scene in dataset.scenes for box in scene.boxes or () if not box.is_crowd
        )
    return record


def show_tables(record: dict[str, Any]) -> None:
    names = [name for name, count in record["splits"].items() if count]
    rows = [[label, *(record["counts"][name][label] for name in names)] for label in record["classes"]]
    for key in ("several_labels", "no_label"):
        if key in record:
            rows.append([f"({key.replace('_', ' ')})", *(record[key][name] for name in names)])
    rows.append(["all samples", *(record["splits"][name] for name in names)])
    total = max(1, sum(rows[-1][1:]))
    cells = [[label, *(f"{n:,}" for n in counts), f"{sum(counts) / total:.1%}"] for label, *counts in rows]
    if "images" in record:
        cells.append(["whole images", *(f"{record['images'].get(name, 0):,}" for name in names), ""])
    write_table(["class", *names, "share"], cells)

    facts = {"path": record["path"], "sample": "×".join(map(str, record["shape"])), "skipped": record["skipped"]}
    for key in ("image_sizes", "box_sizes"):
        if key in record:
            sizes = ("{} {:.0f}×{:.0f}".format(name, *size) for name, size in record[key].items())
            facts[f"{key.replace('_', ' ')} (width×height)"] = ", ".join(sizes)
    facts |= {
        key.replace("_", " "): record[key] for key in ("duplicates", "in_several_splits", "sheet") if key in record
    }
    write_table(["", ""], facts.items(), names=2)


def spread_of(sizes: list[tuple[float, float]]) -> dict[str, tuple[float, float]]:
    ordered = sorted(sizes, key=lambda size: size[0] * size[1])
    return {"smallest": ordered[0], "median": ordered[len(ordered) // 2], "largest": ordered[-1]}


def sample_sheet(dataset: Dataset, distortions: Distortions | None) -> Image.Image:
    """A row for each class. With distortions, a row has one sample, and then distorted copies of it."""
    split, color = dataset.splits.get("train") or next(iter(dataset.splits.values())), dataset.preparation.color
    rows = np.random.default_rng(0).permutation(split.rows)
    if isinstance(dataset.fields.label, ClassField):
        groups = [(name, rows[split.targets[rows] == k]) for k, name in enumerate(dataset.fields.classes[:MAX_ROWS])]
    elif dataset.fields.has_class_set:
        sets = split.targets[rows] > 0
        groups = [(name, rows[sets[:, k]]) for k, name in enumerate(dataset.fields.classes[:MAX_ROWS])]
        groups.append(("(no label)", rows[~sets.any(1)]))
    else:
        groups = [("", rows[start:]) for start in range(0, 8 * COLUMNS, COLUMNS)]
    lines = []
    for number, (name, members) in enumerate(group for group in groups if len(group[1])):
        samples = split.inputs[members[:COLUMNS]]
        if distortions:
            x = dataset.fields.input.distorted(
                ops.samples("inputs", samples.shape[1:], samples.dtype), distortions, color
            )
            keys = np.arange(COLUMNS - 1) + number * COLUMNS
            copies = Executor(Layout({}), {"x": x}, 1).run({"inputs": samples}, 0 * keys, keys)["x"]
            lines.append((name, [as_image(samples[0], color), *(as_image(c.clip(0, 1), color) for c in copies)]))
        else:
            lines.append((name, [as_image(sample, color) for sample in samples]))
    return contact_sheet(lines)


def scene_sheet(dataset: Dataset) -> Image.Image:
    images = []
    for scene in dataset.scenes[:: len(dataset.scenes) // 12 or 1][:12]:
        whole = as_image(Loader("rgb").load(scene.path), "rgb")
        scale = SCENE_SIDE / max(whole.size)
        images.append(whole.resize((max(1, round(whole.width * scale)), max(1, round(whole.height * scale)))))
        draw_boxes(images[-1], ((box, box.label) for box in scene.boxes or ()), dataset.fields.classes, scale)
    return contact_sheet([("", images[start : start + 4]) for start in range(0, len(images), 4)], SCENE_SIDE)
