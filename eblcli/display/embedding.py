"""A model's outputs for some samples, as points in the plane."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eblcli.data.dataset import Split, Task
from eblcli.inference.answers import Predictor
from eblcli.model.model import Model

from .drawing import ink, one_line

SIDE, MARGIN, LEGEND, MAX_POINTS = 640, 30, 130, 5000


def embedding_plot(model: Model, split: Split, task: Task, threads: int) -> Image.Image:
    """Coloured by class. More than two values are projected on their two principal axes."""
    rows = np.random.default_rng(0).permutation(split.rows)[:MAX_POINTS]
    results = Predictor(model, threads).all(split.inputs, rows, split.questions.words if split.questions else None)
    values = next(results[key] for key in ("output", "scores", "string") if key in results)
    values = np.nan_to_num(values.astype(np.float64))
    values -= values.mean(0)
    caption = f"{len(rows):,} samples" + f", on the principal axes of {values.shape[1]} values" * (values.shape[1] > 2)
    if values.shape[1] > 2:
        values = values @ np.linalg.svd(values[:1000], full_matrices=False)[2][:2].T
    points = np.pad(values, [(0, 0), (0, 2 - values.shape[1])])
    points -= (points.min(0) + points.max(0)) / 2
    points = MARGIN + SIDE / 2 + points * (1, -1) * SIDE / 2 / max(np.abs(points).max(), 1e-30)

    image = Image.new("RGB", (SIDE + 2 * MARGIN + LEGEND, SIDE + 2 * MARGIN), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    classes = [] if task.length else task.classes
    for (x, y), label in zip(points, split.targets[rows] if classes else np.zeros_like(rows), strict=True):
        pen.ellipse((x - 1.5, y - 1.5, x + 1.5, y + 1.5), ink(label))
    for number, name in enumerate(classes[: SIDE // 18]):
        pen.text((SIDE + 2 * MARGIN, MARGIN + 18 * number), one_line(name, 16), ink(number), font)
    pen.text((MARGIN, SIDE + MARGIN + 8), caption, "black", font)
    return image
