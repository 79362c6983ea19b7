"""The training samples that a siamese net keeps, in order to compare new inputs with them."""

import numpy as np

from eblcli.data.dataset import Split
from eblcli.inference import neighbours
from eblcli.inference.answers import Predictor
from eblcli.model.model import Model

MAX_PARTNERS = 3000


def remember_partners(model: Model, train: Split, threads: int) -> None:
    """Stores the embeddings of some samples of every class in the model."""
    rows = np.random.default_rng(0).permutation(train.labelled_rows)
    labels, per_class = train.targets[rows], -(-MAX_PARTNERS // len(model.fields.classes))
    rows = np.concatenate([rows[labels == label][:per_class] for label in np.unique(labels)])
    embedder = Predictor(model, threads, neighbours.comparison(model)[1], alone=True)
    model.store.fixed[neighbours.EMBEDDINGS] = embedder.all_of("output", train.inputs, rows, train.arrays)
    model.store.fixed[neighbours.CLASSES] = train.targets[rows].astype(np.int32)
