"""Makes a model of a pretrained net alone, which answers with that net's classes, values or embedding."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from eblcli.data.dataset import Description
from eblcli.data.fields import INPUT, LABEL, ClassField, ClassSetField, Fields, FieldType, ValuesField, field_for_shape
from eblcli.data.formats.text import names_in
from eblcli.data.pictures.images import COLORS
from eblcli.engine.graph import Tensor
from eblcli.errors import InputError
from eblcli.hub.reader import imagenet_classes
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.backbone import EMBEDDING, LOGITS
from eblcli.model.model import Model
from eblcli.model.net import LAYERS
from eblcli.model.pretrained import Pretrained
from eblcli.modules.base import Scope, Store

log = logging.getLogger(__name__)


def convert(
    name: str, classes_file: Path | None = None, has_values: bool = False, **options: str | None
) -> tuple[Recipe, Model]:
    """`name` and `options` are what the layer `pretrained` takes. `has_values` says that its outputs are no classes."""
    layer = Pretrained.model_validate({"model": name, **options})
    backbone, source = layer.backbone, layer.source
    layer.output = EMBEDDING if backbone.classifier is None else LOGITS
    layer.size = None if backbone.takes_any_size else layer.size
    count = layer.build(Scope(Store(), LAYERS), Tensor(backbone.shape)).size
    label = _label(layer, count, classes_file, has_values)

    input = {key: getattr(backbone, key) for key in ("fit", "interpolation", "crop_share")}
    input |= {"size": options.get("size"), "color": COLORS.get(backbone.shape[0])}
    input = source.input | {"shape": backbone.shape} if source.input else input
    net: dict[str, Any] = {"input": input, LAYERS: [layer]}
    beta = source.answers.beta
    if label is None:
        net |= {"factors": [{"euclidean": {"of": LAYERS}}], "output": LAYERS}
    elif isinstance(label, ValuesField):
        net |= {"energy": "euclidean", LAYERS: [layer, "sigmoid"] if source.answers.kind == "class_set" else [layer]}
    elif count == 1 and isinstance(label, ClassField):  # the energies ∓logit lie twice the logit apart
        net |= {"energy": "two_class", "loss": {"nll": {"beta": beta / 2}}}
    else:  # a class's energy is minus its logit
        net |= {"factors": [{"dot": {"between": [LAYERS, LABEL]}}], "loss": {"nll": {"beta": beta}}}
    recipe = Recipe.model_validate(net)
    shape = (max(recipe.input.channels) + 1, *backbone.shape[1:]) if recipe.input.channels else backbone.shape
    return recipe, recipe.model(Description(Fields(**{INPUT: field_for_shape(shape), LABEL: label})))


def _label(layer: Pretrained, count: int, classes_file: Path | None, has_values: bool) -> FieldType | None:
    """Returns the type of the net's answers. An embedding is no answer."""
    answers, names = layer.source.answers, names_in(classes_file) if classes_file else None
    if names == []:
        raise InputError(f"{classes_file} has no names. Write one on each line.")
    if has_values and (names or answers.kind == "class"):
        raise InputError(f"{layer.model} answers with classes, so --values does not apply.")
    if layer.output == EMBEDDING and names and len(names) != count:
        raise InputError(f"{layer.model} has no classifier, so --classes has nothing to name.")
    if not names and (has_values or answers.kind == "values" or (count == 1 and not answers.kind)):
        return ValuesField(count=count, offsets=answers.offsets)
    if layer.output == EMBEDDING and not names:
        log.info(f"The model has no classifier, so it answers with its {count:,} last values.")
        return None
    if names and len(names) != max(count, 2):
        raise InputError(
            f"{classes_file} has {len(names):,} names, one on each line, and the model has {max(count, 2):,} classes."
        )
    if answers.kind == "class_set" and not (names or layer.source.classes):
        log.info("The model ends in a sigmoid, so its outputs are taken for chances. For real values, add --values.")
    if answers.kind == "class_set" and count > 1:
        return ClassSetField(classes=_classes(layer, count, names))
    classes = _classes(layer, max(count, 2), names)
    return ClassField(classes=classes, background=answers.background if answers.background in classes else None)


def _classes(layer: Pretrained, count: int, names: list[str] | None) -> list[str]:
    names = names or layer.source.classes or imagenet_classes(layer.model) or []
    if len(names) != count:
        log.info(f"The model's {count:,} classes are numbered from 0. To name them, add --classes FILE.")
        return [str(number) for number in range(count)]
    uses = Counter(names)  # ImageNet has the bird and the machine `crane`
    return [name if uses[name] == 1 else f"{name} ({number})" for number, name in enumerate(names)]
