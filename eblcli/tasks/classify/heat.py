"""The heat maps of classifiers: where the evidence for an answer lies."""

from collections.abc import Callable

import numpy as np

from eblcli.data.dataset import Arrays
from eblcli.data.pictures.framing import WHOLE, resampled
from eblcli.inference import neighbours
from eblcli.inference.evidence import Evidence
from eblcli.model.model import Model
from eblcli.model.net import PARTNER

from ..prediction import HeatMapper, Prediction

MAX_SIDE = 64  # of a heat map. Finer ones, as a net without convolutions gives, are only noise
MAX_CLASSES = 16  # of a set, whose evidence is shown


def heat_mapper(model: Model, threads: int, directions: Callable[[np.ndarray], np.ndarray]) -> HeatMapper:
    """`directions` takes the classes' energies, and returns the [sample, answer, output] that favours each answer."""
    evidence = Evidence(model, threads)
    wanted = tuple(WHOLE.centres(min(side, MAX_SIDE)) for side in model.net.input.sample_shape[1:])

    def heat_maps(arrays: Arrays, prediction: Prediction) -> np.ndarray:
        assert prediction.class_energies is not None
        _, maps = evidence.along(arrays, directions(prediction.class_energies))
        maps = _stretched(np.nan_to_num(maps), 0.5 if evidence.places.attended else 0)  # most patches go unattended
        return resampled(maps.max(1), evidence.places.centres, wanted)

    return heat_maps


def for_best_class(model: Model, energies: np.ndarray) -> np.ndarray:
    """Evidence is what lowers the answer's energy against the mean of all, since only differences decide."""
    best = energies.argmin(1)
    if model.answer == PARTNER:
        kept, classes = model.store.fixed[neighbours.EMBEDDINGS], model.store.fixed[neighbours.CLASSES]
        return np.array([[kept[classes == number].mean(0)] for number in best]) - kept.mean(0)
    return 1 / energies.shape[1] - (np.arange(energies.shape[1]) == best[:, None, None])


def for_present_classes(energies: np.ndarray) -> np.ndarray:
    """Each class of a set is an answer of its own. Where there are fewer, or none, the likeliest class fills in."""
    count = np.clip((energies < 0).sum(1).max(), 1, MAX_CLASSES)
    ranks = np.argsort(energies, axis=1, kind="stable")[:, :count]
    ranks = np.where(np.take_along_axis(energies, ranks, 1) < 0, ranks, ranks[:, :1])
    return np.where(np.arange(energies.shape[1]) == ranks[..., None], -1, 0)


def _stretched(maps: np.ndarray, cold: float) -> np.ndarray:
    """Returns 1 at each map's strongest place, and 0 up to its quantile `cold` and wherever the evidence is against."""
    excess = (maps - np.quantile(maps, cold, (-2, -1), keepdims=True).clip(0)).clip(0)
    return excess / excess.max((-2, -1), keepdims=True).clip(np.finfo(np.float32).tiny)
