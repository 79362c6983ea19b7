"""What a model takes from the training samples themselves, and not from gradients."""

import numpy as np

from eblcli.data.dataset import Split
from eblcli.inference import neighbours
from eblcli.inference.answers import Predictor
from eblcli.model.model import Model
from eblcli.model.net import INPUT, PARTNER
from eblcli.modules.energies import Rbf
from eblcli.modules.factors import Factor

MOST_SAMPLES = 3000
CANDIDATES = 30  # for each prototype


def remember_partners(model: Model, split: Split, threads: int) -> None:
    """The embeddings of some samples of every class, for a siamese net to compare new inputs with."""
    if model.answer == PARTNER:
        rows = np.random.default_rng(0).permutation(split.rows[split.is_labelled(split.rows)])
        labels, each = split.targets[rows], -(-MOST_SAMPLES // len(model.task.classes))
        rows = np.concatenate([rows[labels == label][:each] for label in np.unique(labels)])
        embedder = Predictor(model, threads, neighbours.comparison(model)[1], alone=True)
        model.store.fixed[neighbours.EMBEDDINGS] = embedder.all_of("output", split.inputs, rows)
        model.store.fixed[neighbours.CLASSES] = split.targets[rows].astype(np.int32)


def place_prototypes(model: Model, factor: Factor, split: Split, threads: int) -> None:
    """Those of a latent variable start on samples that lie far apart, as in k-means++. Random ones would never win."""
    structure = model.structure
    nodes = [name for name in factor.variables if name not in structure.latent]
    if not isinstance(factor, Rbf) or len(nodes) != 1 or structure.reads(nodes) != {INPUT}:
        return
    random, prototypes = model.store.random(factor.key), model.parameters[f"{factor.key}.prototypes"]
    rows = random.permutation(split.rows)[: max(MOST_SAMPLES, 10 * len(prototypes))]
    points = Predictor(model, threads, nodes[0], alone=True).all_of("output", split.inputs, rows).astype(np.float64)
    points = points.reshape(len(rows), prototypes.shape[1], -1).swapaxes(1, 2).reshape(-1, prototypes.shape[1])
    squares, nearest = np.square(points).sum(1), np.full(len(points), 1e60)
    for prototype in prototypes:
        tried = random.choice(len(points), CANDIDATES, p=nearest / nearest.sum())
        distances = np.minimum(nearest, squares[tried, None] + squares - 2 * points[tried] @ points.T).clip(1e-30)
        best = distances.sum(1).argmin()
        prototype[:], nearest = points[tried[best]], distances[best]
