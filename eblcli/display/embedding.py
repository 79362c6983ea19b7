"""A model's outputs for some samples, as points in the plane."""

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import ClassField, Fields
from eblcli.inference.answers import Predictor
from eblcli.model.model import Model

from .content import ScatterChart, Series

MAX_POINTS, MAX_POINTS_FOR_AXES = 5000, 1000


def embedding_chart(model: Model, split: Split, fields: Fields, threads: int) -> ScatterChart:
    """Returns a series for each class. Outputs of more than two values are projected on their two principal axes."""
    rows = np.random.default_rng(0).permutation(split.rows)[:MAX_POINTS]
    results = Predictor(model, threads).all(split.inputs, rows, split.arrays)
    outputs = next(results[key] for key in ("output", "scores", "string") if key in results)
    points = np.nan_to_num(outputs.astype(np.float64))
    title = f"The outputs for {len(rows):,} samples"
    if points.shape[1] > 2:
        title += f", on the principal axes of {points.shape[1]:,} values"
        points -= points.mean(0)
        principal_axes = np.linalg.svd(points[:MAX_POINTS_FOR_AXES], full_matrices=False)[2][:2]
        points = points @ principal_axes.T
    x, y = np.pad(points, [(0, 0), (0, 2 - points.shape[1])]).T

    if not isinstance(fields.label, ClassField):
        return ScatterChart(title, [Series(x, y)])
    labels = split.targets[rows]
    names = dict(enumerate(fields.classes))  # a sample without a label has no name
    return ScatterChart(title, [Series(x[labels == k], y[labels == k], names.get(k, "")) for k in np.unique(labels)])
