"""Opens a model on the Hugging Face hub, or a folder with the same files."""

import json
import re
from pathlib import Path
from typing import Any

from eblcli.engine.graph import Shape
from eblcli.errors import InputError
from eblcli.model.backbone import EMBEDDING, LOGITS, Backbone, Source

from . import timm_layout, transformers_layout
from .download import CARD, CONFIG, PREPROCESSOR, WEIGHTS, folder_of
from .parts import Read, layers_of, weights_of
from .published import Published, Unsupported

# timm's configs do not name ImageNet's classes. This one does, in the order that all models have them.
NAMES_IMAGENET_CLASSES = "microsoft/resnet-50"


def read(model: str, size: Shape | None = None) -> Source:
    """`model` is a hub name, or an absolute path. Its layers take any `size`."""
    try:
        published = _published(model)
        if published.file.unused:
            raise Unsupported(f"it has weights that {published.name} has no place for: {min(published.file.unused)}")
    except Unsupported as error:
        raise InputError(f"{model} cannot be built, because {error}. An ONNX file of it may work.") from None
    except KeyError as error:
        raise InputError(f"{model} cannot be built, because its config or its weights lack {error}.") from None
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{model} has a config or weights that make no sense: {error}.") from None

    architecture, folder = published.architecture, _folder(model, CONFIG, wanted=CARD)
    weights: dict[str, Read] = {}
    heads = {EMBEDDING: architecture.embedding, LOGITS: architecture.classifier}
    for prefix, parts in (architecture.levels | heads).items():
        weights |= weights_of(parts or (), prefix)
    is_local = Path(model).is_absolute()
    description = {
        "source": model if is_local else model.partition("@")[0],
        "revision": None if is_local else folder.name,
        "license": _license_on_card(folder / CARD) or published.license,
        "architecture": published.name,
        "levels": {name: layers_of(parts) for name, parts in architecture.levels.items()},
        "embedding": layers_of(architecture.embedding),
        "classifier": architecture.classifier and layers_of(architecture.classifier),
    }
    try:
        backbone = Backbone.model_validate(description | published.input)
    except InputError as error:
        raise InputError(f"{model} cannot be built: {error}") from None
    return Source(backbone, lambda name, shape: weights[name](shape), published.classes)


def imagenet_classes(model: str) -> list[str] | None:
    """Returns the names of ImageNet's classes, if the model has those classes and the names can be had."""
    try:
        if timm_layout.has_imagenet_classes(_json(_folder(model, CONFIG) / CONFIG)):
            return transformers_layout.classes_of(_json(_folder(NAMES_IMAGENET_CLASSES, CONFIG) / CONFIG))
    except InputError:
        pass
    return None


def _published(model: str) -> Published:
    def weights() -> Path:
        return _folder(model, CONFIG, WEIGHTS) / WEIGHTS

    config = _json(_folder(model, CONFIG) / CONFIG)
    if "architecture" in config:
        return timm_layout.read(config, weights)
    if "model_type" not in config:
        raise Unsupported(f"its {CONFIG} was written neither by timm nor by transformers")
    # A hub model has the file, and its absence from the cache must not change the mean and the deviation.
    needed = (
        [] if Path(model).is_absolute() or config["model_type"] not in transformers_layout.REQUIRED else [PREPROCESSOR]
    )
    preprocessor = _folder(model, CONFIG, *needed) / PREPROCESSOR
    return transformers_layout.read(config, _json(preprocessor) if preprocessor.is_file() else {}, weights)


def _folder(model: str, *needed: str, wanted: str | None = None) -> Path:
    """Returns a folder that holds these files of the model."""
    folder = Path(model)
    if not folder.is_absolute():
        return folder_of(model, needed, [wanted] if wanted else [])
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise InputError(
            f"{folder} {problem}. Give a folder with {CONFIG} and {WEIGHTS}, a hub name, or an .onnx file."
        )
    for name in needed:
        if not (folder / name).is_file():
            note = " Only that file is read, since weights in a pickle could run code." if name == WEIGHTS else ""
            raise InputError(f"{folder} has no {name}.{note}")
    return folder


def _json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold a JSON object.")
    return content


def _license_on_card(path: Path) -> str | None:
    """Returns the licence that the hub shows. A config.json keeps the first one, also after a model is relicensed."""
    text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    header = re.match(r"\s*---\n(.*?)\n---", text, re.DOTALL)
    for key in ("license_name", "license"):  # the first is given beside `license: other`
        if header and (found := re.search(rf"^{key}:\s*(?:- )?['\"]?(\w[\w. +-]*)", header[1], re.MULTILINE)):
            return found[1].strip()
    return None
