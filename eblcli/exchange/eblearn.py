"""Turns an EBLearn `.conf`, with its tables and weights, into a net and a model. Each module becomes one layer."""

import logging
import math
from typing import Any

import numpy as np

from eblcli.data.dataset import Description
from eblcli.data.fields import ClassField, Fields, field_for_shape
from eblcli.data.formats.matrix import read_matrix
from eblcli.data.preparation import Preparation
from eblcli.data.sources.arrays import class_names
from eblcli.errors import InputError
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from .conf import Conf

log = logging.getLogger(__name__)

Layer = dict[str, dict[str, Any]]
PLAIN = {"addc": "bias", "diag": "gain", "thres": "relu"} | {name: name for name in ("tanh", "stdsig", "abs", "relu")}
NORMS = {"snorm": "subtractive_norm", "dnorm": "divisive_norm", "cnorm": "contrast_norm", "wstd": "contrast_norm"}
MUST_BE_UNSET = ("linear", "learn", "shared", "zpad")  # options of modules that have no counterpart here


def convert(conf: Conf) -> tuple[Recipe, Model | None]:
    """There is no model if the file names no weights."""
    if not (items := [item.strip() for item in conf.get("arch").split(",") if item.strip()]):
        raise conf.error("arch", "lists no modules")
    classes, answer = _classes(conf), conf.get("answer", "class_answer").rstrip("0123456789")
    if answer != "class_answer" or conf.get("class_answer_binary", "0") != "0":
        raise conf.error("answer", "is not a class_answer with an output for each class, which is all that converts")
    converter = _Converter(conf, len(classes))
    unknown = [conf.get(f"{item}_pp", item) for item in items if not converter.add(item)]
    if unknown:
        raise conf.error("arch", f"has modules that cannot be converted: {', '.join(unknown)}")

    background = conf.get("background_name") if conf.get("background_name") in classes else None
    shape = (converter.inputs, *_window(converter.layers))
    net = {"input": {"shape": shape}, "layers": converter.layers, "train": {"optimizer": "levenberg_marquardt"}}
    if background:  # the original's confidence c is a quarter of the margin between the two energies
        (confidence,) = conf.numbers("post_threshold", conf.get("threshold", "0"))
        net |= {
            "data": {"background": background},
            "detect": {"threshold": 1 / (1 + math.exp(-4 * min(max(confidence, -1), 1)))},
        }
    try:
        recipe = Recipe.model_validate(net)
        preparation = Preparation(color={1: "grey", 3: "rgb"}.get(shape[0]))
        model = recipe.model(
            Description(
                Fields(input=field_for_shape(shape), label=ClassField(classes=classes, background=background)),
                preparation,
            )
        )
    except InputError as error:
        raise InputError(f"{conf.path}: the modules do not fit together: {error}") from None
    if conf.get("manual_load", "0") != "0" and not conf.get("weights"):
        raise conf.error("manual_load", "takes weights from a file for each module. Only one `weights` file converts")
    if not (path := conf.file("weights")):
        return recipe, None
    _fill(model, read_matrix(path).ravel(), conf, is_raw=not converter.is_standardized)
    return recipe, model


def _classes(conf: Conf) -> list[str]:
    if path := conf.file("classes"):
        return class_names(read_matrix(path))
    log.info("The file names no `classes`, so ten are assumed.")
    return list("0123456789")


def _fill(model: Model, weights: np.ndarray, conf: Conf, is_raw: bool) -> None:
    """The original stores all parameters in one row, in the order of the modules."""
    parameters = model.parameters
    ends = np.cumsum([values.size for values in parameters.values()])
    if not len(ends) or ends[-1] != len(weights):
        raise conf.error("weights", f"has {len(weights):,} numbers, but the modules need {ends[-1:].sum():,}")
    for values, part in zip(parameters.values(), np.split(weights, ends[:-1]), strict=True):
        values[...] = part.reshape(values.shape)
    if is_raw:  # it fed (byte + data_bias) · data_coeff, where we feed byte / 255
        name, first = next(iter(parameters.items()))
        (bias,) = conf.numbers("data_bias", "0")
        (coefficient,) = conf.numbers("data_coeff", conf.get("input_gain", "1"))
        before = {layer.name for layer in list(model.layers.values())[: int(name.split(".")[1])]}
        if bias or first.ndim != 3 or before - {"zero_pad"}:
            raise conf.error("data_bias", "and data_coeff convert only without a bias, and before a convolution")
        first *= 255 * coefficient


class _Converter:
    def __init__(self, conf: Conf, classes: int) -> None:
        self.conf, self.classes = conf, classes
        self.layers: list[Layer] = []
        self.inputs, self.is_standardized = 1, False
        self._maps: int | None = None

    def add(self, item: str) -> bool:
        """Whether the module is known."""
        conf, kind = self.conf, item.rstrip("0123456789")
        for option in (*MUST_BE_UNSET, *["threshold"] * (PLAIN.get(kind) == "relu")):
            if conf.get(f"{item}_{option}", "0") not in ("0", "0.0"):
                raise conf.error(f"{item}_{option}", "is set, and cannot be converted")
        if kind in PLAIN:
            self._put(PLAIN[kind])
        elif kind in NORMS:
            options = {"size": conf.sizes(f"{item}_kernel"), "gaussian": conf.numbers(f"{item}_gaussian_coeff", "2")[0]}
            options |= {
                "across_maps": conf.get(f"{item}_across_features", "1") != "0",
                "mirror": conf.get("mirror") == "1",
            }
            if kind != "snorm":
                options["epsilon"] = conf.numbers(f"{item}_epsilon", "1e-6")[0]
                options["threshold"] = 1 if conf.get(f"{item}_threshold") == "0" else None
            self._put(NORMS[kind], **options)
        elif kind in ("conv", "convl"):
            self._convolution(item)
        elif kind == "linear":
            self._maps = self._count(f"{item}_out")
            self._put("convolution", kernel=[1, 1], maps=self._maps, bias=False)
        elif kind in ("subs", "subsl"):
            self._put("subsampling", size=conf.sizes(f"{item}_stride"), bias=False, append_zeros=True)
        elif kind == "l2pool":
            self._put("l2_pool", size=conf.sizes(f"{item}_kernel"), stride=conf.sizes(f"{item}_stride"))
        elif kind == "zpad" and conf.get(f"{item}_sides"):
            sides = conf.sizes(f"{item}_sides", count=4)
            self._put("zero_pad", before=sides[:2], after=sides[2:])
        elif kind == "zpad":
            sizes = conf.sizes(f"{item}_dims")
            self._put("zero_pad", before=[n // 2 for n in sizes], after=[(n - 1) // 2 for n in sizes])
        elif kind == "resizepp":  # the pyramid does the resizing
            inner = conf.get(f"{item}_pp")
            return not inner or (not inner.startswith("resizepp") and self.add(inner))
        elif kind == "rgb_to_yp":
            self.is_standardized = True
            self._put("global_norm")
            self._put(
                "contrast_norm",
                size=conf.sizes(f"{item}_kernel"),
                threshold=1,
                mirror=conf.get(f"{item}_mirror", "1") != "0",
            )
        else:
            return False
        if kind in ("convl", "subsl"):
            self.layers += [{"bias": {}}, {"tanh": {}}]
        return True

    def _put(self, name: str, **options: Any) -> None:
        self.layers.append({name: options})

    def _count(self, name: str) -> int:
        known = {"thickness": self._maps or 1, "noutputs": self.classes}
        return known.get(self.conf.get(name)) or self.conf.sizes(name, count=1)[0]

    def _convolution(self, item: str) -> None:
        conf = self.conf
        options: dict[str, Any] = {
            "kernel": conf.sizes(f"{item}_kernel"),
            "stride": conf.sizes(f"{item}_stride", "1x1"),
        }
        if path := conf.file(f"{item}_table"):
            table = read_matrix(path)
            if table.ndim != 2 or table.shape[1] != 2:
                raise conf.error(f"{item}_table", "is not a matrix of pairs")
            (inputs, outputs), options["table"] = (table.max(0) + 1).tolist(), table.tolist()
        else:
            inputs, outputs = options["ftbl"] = [self._count(f"{item}_table_{end}") for end in ("in", "out")]
        if self._maps is None:
            self.inputs = inputs
        self._maps = outputs
        self._put("convolution", **options, bias=False)


def _window(layers: list[Layer]) -> list[int]:
    """The smallest input that gives one output."""
    size = np.ones(2, int)
    for layer in reversed(layers):
        ((name, options),) = layer.items()
        if name == "zero_pad":
            size -= np.add(options["before"], options["after"])
        elif name in ("convolution", "subsampling", "l2_pool"):
            window = options.get("kernel") or options["size"]
            size = (size - 1) * options.get("stride", window) + window
    return size.tolist()
