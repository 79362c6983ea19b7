"""Which weights a stage leaves as they are, and how many views of each sample it shows them."""

from collections.abc import Sequence

from eblcli.model.model import Model

from ..recipes.freezing import frozen_prefixes
from ..recipes.recipe import Train

DEFAULT_VIEWS = 4


def frozen_weights(model: Model, train: Train, frozen: Sequence[str] | None = None) -> set[str]:
    """Returns the names of the parameters. `frozen` stands in place of `train.frozen`, as a stage's own key does."""
    prefixes = tuple(frozen_prefixes(model.structure, frozen or train.frozen or (), train.unfreeze))
    return {name for name in model.layout.shapes if name.startswith(prefixes)}


def pretrained_weights(model: Model) -> set[str]:
    prefixes = tuple(f"{name}." for name, layer in model.layers.items() if layer.is_pretrained)
    return {name for name in model.layout.shapes if name.startswith(prefixes)}


def is_distorted(train: Train) -> bool:
    return bool(train.distortions.model_dump(exclude_defaults=True).keys() - {"share", "elastic_grid"})


def views_of(model: Model, train: Train) -> int | None:
    """Returns how many draws of the distortions each sample gets, or None if every epoch has new ones."""
    if not is_distorted(train):
        return 1
    return train.views or (DEFAULT_VIEWS if train.solve or model.net.backbones else None)
