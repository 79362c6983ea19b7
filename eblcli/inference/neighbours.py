"""A siamese net answers with the class of the nearest of some training samples, whose embeddings the model keeps."""

import numpy as np

from eblcli.data.fields import INPUT
from eblcli.errors import InputError
from eblcli.model.model import Model
from eblcli.model.net import PARTNER
from eblcli.modules.base import Factor
from eblcli.modules.energies import Euclidean

EMBEDDINGS, CLASSES = "partner.embeddings", "partner.classes"


def comparison(model: Model) -> tuple[Factor, str]:
    """Returns the factor that reads the partner, and the node of the input that it compares."""
    structure = model.structure
    factor, *others = [factor for factor in structure.factors if PARTNER in structure.read_by([factor])]
    names = sorted(factor.variables, key=lambda name: PARTNER in structure.reads([name]))
    if others or not isinstance(factor, Euclidean) or [structure.reads([n]) for n in names] != [{INPUT}, {PARTNER}]:
        raise factor.error("the partner needs one euclidean factor, between a node of the input and a node like it.")
    return factor, names[0]


def class_energies(model: Model, embeddings: np.ndarray) -> np.ndarray:
    """Returns, as [sample, class], the energy with the class's nearest sample as the partner."""
    kept, classes = model.store.fixed.get(EMBEDDINGS), model.store.fixed.get(CLASSES)
    if kept is None or classes is None or kept.shape != (*classes.shape, embeddings.shape[1]):
        raise InputError("This model keeps no training samples to compare with. Train it for an epoch.")
    mine, kept = embeddings.astype(np.float64), kept.astype(np.float64)
    distances = (np.square(mine).sum(1)[:, None] + np.square(kept).sum(1)) / 2 - mine @ kept.T
    nearest = [distances[:, classes == k].min(1, initial=np.inf) for k in range(len(model.fields.classes))]
    return comparison(model)[0].weight * np.maximum(np.stack(nearest, 1), 0).astype(np.float32)
