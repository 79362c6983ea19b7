"""Makes a model of a pretrained net alone, which answers with that net's classes or with its embedding."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from eblcli.data.dataset import Description
from eblcli.data.fields import INPUT, LABEL, ClassField, Fields, field_for_shape
from eblcli.data.formats.text import names_in
from eblcli.data.pictures.images import COLORS
from eblcli.engine.graph import Tensor
from eblcli.errors import InputError
from eblcli.hub.reader import imagenet_classes
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.backbone import EMBEDDING, LOGITS
from eblcli.model.model import Model
from eblcli.model.net import LAYERS
from eblcli.model.pretrained import Pretrained, using_backbones
from eblcli.modules.base import Scope, Store

log = logging.getLogger(__name__)


def convert(name: str, classes_file: Path | None = None, size: str | None = None) -> tuple[Recipe, Model]:
    """`name` is what the layer `pretrained` takes as its `model`, and `size` what `input.size` takes."""
    layer = Pretrained(model=name)
    backbone = layer.backbone
    has_classes = backbone.classifier is not None
    if classes_file and not has_classes:
        raise InputError(f"{layer.model} has no classifier, so --classes has nothing to name.")
    input = {key: getattr(backbone, key) for key in ("fit", "interpolation", "crop_share")}
    input |= {"size": size or backbone.shape[1:], "color": COLORS.get(backbone.shape[0])}
    net: dict[str, Any] = {"input": input}
    net[LAYERS] = [{"pretrained": {"model": layer.model, "output": LOGITS if has_classes else EMBEDDING}}]
    if has_classes:  # a class's energy is minus its logit
        net |= {"factors": [{"dot": {"between": [LAYERS, LABEL]}}], "loss": "nll"}
    else:
        net |= {"factors": [{"euclidean": {"of": LAYERS}}], "output": LAYERS}
    with using_backbones({layer.model: backbone}):
        recipe = Recipe.model_validate(net)

    fields = Fields(**{INPUT: field_for_shape(backbone.shape)})
    if has_classes:
        count = recipe.pretrained[0].build(Scope(Store(), LAYERS), Tensor(backbone.shape)).size
        fields = fields.replaced(label=ClassField(classes=_classes(layer, count, classes_file)))
    return recipe, recipe.model(Description(fields))


def _classes(layer: Pretrained, count: int, file: Path | None) -> list[str]:
    if file:
        names = names_in(file)
        if len(names) != count:
            raise InputError(f"{file} has {len(names):,} names, one on each line, and the model has {count:,} classes.")
    else:
        names = layer.source.classes or imagenet_classes(layer.model) or []
    if len(names) != count:
        log.info(f"The model's {count:,} classes are numbered from 0. To name them, add --classes FILE.")
        return [str(number) for number in range(count)]
    uses = Counter(names)  # ImageNet has the bird and the machine `crane`
    return [name if uses[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]
