"""Which net suits which data. A template is one row of `TEMPLATES`, and a function that fills in its sizes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eblcli.data.fields import LABEL, ClassField, StringField
from eblcli.learning.recipes.recipe import shipped_nets

from .backbones import ACCURATE, LIGHT, ListedBackbone
from .boxes import detector_seconds, detector_settings
from .branches import has_branches
from .estimate import DEFECTS_SIDE, START_SECONDS, seconds_of_defects, seconds_of_masks
from .overview import Overview

Settings = dict[str, Any]  # by their dotted keys
TINY_SIDE, SMALLEST_PHOTOGRAPH = 48, 16  # pixels
ENOUGH_TINY_SAMPLES = {1: 1000, 3: 5000}  # to do without a pretrained net, for grey and for colour pictures
ENOUGH_STEPS = 15_000  # with fewer, a larger batch would cost accuracy
MANY_SIGNALS, MAX_FEATURES, MAX_RESPONSES = 20_000, 4e7, 1 << 24  # features of all samples, and responses to one


class Template(NamedTuple):
    net: str  # a shipped one
    suits: Callable[[Overview], object]
    settings: Callable[[Overview], Settings]
    reason: str
    backbone: ListedBackbone | None = None
    max_seconds: float = math.inf  # if it would train for longer, the next template that suits is taken
    seconds: Callable[[Overview, int], float] | None = None  # its own estimate, for a net that cannot be built unopened

    @property
    def text(self) -> str:
        return shipped_nets()[self.net].read_text(encoding="utf-8")


def _epochs(data: Overview, samples_shown: float, least: int, most: int) -> Settings:
    """A small set needs more epochs than a large one, in order to get enough steps."""
    return {"train.epochs": int(np.clip(round(samples_shown / data.samples), least, most))}


def _with_batch(data: Overview, epochs: Settings, rate: float) -> Settings:
    """A set with steps to spare gets larger batches, which keep more cores busy. `rate` is that for a batch of 32."""
    doublings = int(np.clip(math.log2(epochs["train.epochs"] * data.samples / 32 / ENOUGH_STEPS), 0, 3))
    larger = {"train.batch": 32 << doublings, "train.learning_rate": round(rate * 2 ** (doublings / 2), 4)}
    return epochs | (larger if doublings else {})


def _energy(data: Overview) -> Settings:
    """Turns a classifier into a regression, where the targets are real."""
    return {"energy": "euclidean", "loss": "energy"} if data.has_values else {}


def _size(rows: float, columns: float, side: float, step: int, least: int) -> list[int]:
    """Returns rows and columns in about these proportions, with about the area of a square of this side."""
    stretch = math.sqrt(np.clip(columns / rows, 1 / 4, 4))
    return [max(least, step * round(length / step)) for length in (side / stretch, side * stretch)]


def _questions(data: Overview) -> Settings:
    _, rows, columns = data.shape
    size = _size(rows, columns, np.clip(math.sqrt(rows * columns), 32, 64), step=4, least=16)
    return {"input.size": size} | _epochs(data, 2e5, 10, 60)


def _strings(data: Overview) -> Settings:
    """Each symbol gets a square cell of the picture, which the last convolution covers."""
    cell, length = 16 if data.shape[1] < 24 else 32, data.fields.require(LABEL, StringField).length
    last = {"nodes.digits.layers.6.convolution": {"kernel": cell // 4, "stride": cell // 4}}
    return {"input": {"size": [cell, cell * length]}} | last | _epochs(data, 1e5, 10, 100)


def _table(data: Overview) -> Settings:
    """A large table has steps to spare, and larger batches make them less noisy."""
    settings = _epochs(data, 6e6, 5, 120) | {"train.batch": 32 if data.samples < 5000 else 128}
    if not data.description.preparation.columns:  # a table's are standardised anyway
        settings["input"] = {"normalize": "standard"}
    return settings


def _has_many_answers(data: Overview) -> bool:
    return bool(data.has_rows and data.has_values and data.some_rows and has_branches(data.some_rows))


def _kernels(data: Overview, steps: float, views: int = 1) -> int:
    """Many or long signals get fewer kernels, which bounds the memory."""
    most = min(MAX_FEATURES / 2 / views / data.samples, MAX_RESPONSES / steps)
    return 1 << int(math.log2(np.clip(most, 64, 4096)))


def _signals(data: Overview) -> Settings:
    kernels = {"kernels": _kernels(data, data.shape[2]), "span": data.usual_length}
    return {"input.shape": data.shape, "layers.0.random_kernels": kernels} | _energy(data)


def _sounds(data: Overview) -> Settings:
    """Long sounds get longer frames, of which there are then about 200 at most."""
    rate = data.description.preparation.rate or 1
    hop = float(np.clip(round(data.usual_length / rate / 200, 2), 0.01, 0.1))
    frames = {"layers.0.log_mel": {"bands": 32, "window": min(2 * hop, 0.05), "hop": hop}} if hop > 0.01 else {}
    kernels = {
        "kernels": _kernels(data, data.shape[2] / rate / hop, 3),
        "span": math.ceil(data.usual_length / rate / hop),
    }
    return frames | {"layers.1.random_kernels": kernels} | _energy(data)


def _many_signals(data: Overview) -> Settings:
    """Two poolings leave about 16 steps."""
    shape = data.shape
    pool = max(1, round(math.sqrt(shape[2] / 16)))
    pools = {"layers.1.max_pool.size": [1, pool], "layers.4.max_pool.size": [1, pool]}
    return {"input.shape": shape} | pools | _with_batch(data, _epochs(data, 1e5, 15, 300), 3e-3) | _energy(data)


def _suits_pretrained(data: Overview) -> bool:
    if not data.fields.label or not data.has_photographs:
        return False
    maps, rows, columns = data.shape
    side = math.sqrt(rows * columns)
    return side > TINY_SIDE or (side >= SMALLEST_PHOTOGRAPH and data.samples < ENOUGH_TINY_SAMPLES[maps])


def _suits_few_labels(data: Overview) -> bool:
    """Photographs gain more from a pretrained net than from their own unlabelled kind."""
    is_tiny = data.has_photographs and data.shape[0] == 1 and math.prod(data.shape[1:]) <= TINY_SIDE**2
    return is_tiny and isinstance(data.fields.label, ClassField) and data.unlabelled >= 3 * data.samples


def _few_labels(data: Overview) -> Settings:
    first, second = 9e4 / data.samples, 5e5 / (data.samples + data.unlabelled)
    epochs = {f"stages.{stage}.train.epochs": int(np.clip(n, 2, 1000)) for stage, n in enumerate((first, second))}
    return epochs | {"data.labelled": data.kept_labels}


def _from_scratch(data: Overview) -> Settings:
    """Three poolings divide the sides by 8, and the last leaves 1 or 2 places each way."""
    _, rows, columns = data.shape
    is_kept = min(rows, columns) >= 24 and rows * columns <= TINY_SIDE**2
    size = [rows, columns] if is_kept else _size(rows, columns, np.clip(math.sqrt(rows * columns), 24, 64), 8, 8)
    pool = [side // 8 if side < 32 else side // 16 for side in size]
    settings = {"input.size": size, "layers.12.average_pool.size": pool}
    settings |= _with_batch(data, _epochs(data, 6e5, 10, 30), 2e-3)
    if data.has_values:  # a distortion may change a position, a size or an angle, and those may be the target
        return settings | {"train.distortions": {}} | _energy(data)
    return settings | {"train.distortions.shift": max(1, min(size) // 16)}


def _masks(data: Overview) -> Settings:
    """Mirroring is safe with two classes. More may tell a left thing from a right one."""
    return {
        "train.epochs": int(np.clip(data.samples // 20, 28, 200)),
        "train.distortions.flip": len(data.fields.classes) == 2,
    }


def _picture_and_sound(data: Overview) -> Settings:
    _, rows, columns = data.shape
    shown = [(3e5, data.unpaired), (6e4, data.samples), (9e4, data.samples)]
    epochs = {f"stages.{stage}.train.epochs": int(np.clip(n // each, 2, 300)) for stage, (n, each) in enumerate(shown)}
    return epochs | ({} if rows * columns <= 32**2 else {"input": {"size": _size(rows, columns, 32, 4, 8)}})


def _defects(data: Overview) -> Settings:
    return {"input.size": _size(data.shape[1], data.shape[2], DEFECTS_SIDE, 14, 56)}


def _features(data: Overview) -> Settings:
    return _epochs(data, 6e5, 10, 60) | {"stages.0.train.epochs": int(np.clip(2.4e5 // data.samples, 2, 500))}


def _autoencoder(data: Overview) -> Settings:
    """The code is smaller than the input, so that the net cannot simply copy it."""
    input: Settings = {"normalize": "standard"}
    if data.has_signals:
        input["shape"] = data.shape
    if data.has_pictures and math.prod(data.shape[1:]) > TINY_SIDE**2:
        input["size"] = _size(data.shape[1], data.shape[2], TINY_SIDE, 4, 4)
    code = int(np.clip(math.prod(data.shape) // 3, 1, 32))
    return {"input": input, "nodes.code.layers.2.full.outputs": code} | _epochs(data, 1e5, 15, 100)


# The first that suits the data is taken, so special cases stand before general ones.
TEMPLATES = [
    Template(
        "forecast",
        lambda data: data.task == "forecast",
        lambda _: {},
        "it continues each from its own past, by one linear map that is hard to beat",
        seconds=lambda data, _: START_SECONDS + data.samples * data.shape[0] * data.shape[2] ** 2 / 3e9,
    ),
    Template(
        "picture-and-sound",
        lambda data: "sound" in data.fields.given and data.has_pictures,
        _picture_and_sound,
        "each has a path of its own, and an RBM on top joins them with the class",
    ),
    Template(
        "masks",
        lambda data: data.task == "masks",
        _masks,
        f"a {LIGHT.title} already knows what things look like, and learns to give each pixel its class",
        LIGHT,
        seconds=lambda data, threads: seconds_of_masks(_masks(data)["train.epochs"], data, threads),
    ),
    Template(
        "defects",
        lambda data: (
            data.task == "defects" or (not data.fields.label and data.files and min(data.shape[1:]) > 2 * TINY_SIDE)
        ),
        _defects,
        f"it takes them all for good ones, and a frozen {ACCURATE.title} then tells where a new picture differs",
        ACCURATE,
        seconds=seconds_of_defects,
    ),
    Template(
        "boxes",
        lambda data: len(data.box_sizes),
        detector_settings,
        f"a {LIGHT.title} already knows what things look like, and learns to put a box round each object",
        LIGHT,
        seconds=detector_seconds,
    ),
    Template("babyai", lambda data: data.fields.question, _questions, "it reads a question together with its picture"),
    Template(
        "ranking",
        lambda data: data.has_queries,
        lambda data: _epochs(data, 4e6, 5, 40),
        "it learns a score that puts the more relevant rows of each query first",
    ),
    Template(
        "many-answers",
        _has_many_answers,
        lambda data: _epochs(data, 5e5, 3, 120),
        "one input seems to have several right answers, and a regression would give their mean, which is none of them",
    ),
    Template(
        "table",
        lambda data: data.fields.label and data.has_rows,
        _table,
        "two full layers suit inputs without an order",
    ),
    Template(
        "sounds",
        lambda data: data.fields.label and data.description.preparation.rate,
        _sounds,
        "it hears the loudness of 32 bands, and random kernels find the patterns in those from few samples",
    ),
    Template(
        "signals",
        lambda data: data.fields.label and data.has_signals and data.samples < MANY_SIGNALS,
        _signals,
        "thousands of random kernels find patterns wherever they lie in time, and need few samples",
    ),
    Template(
        "signals-convolutional",
        lambda data: data.fields.label and data.has_signals,
        _many_signals,
        "there are enough to learn convolutions, which find patterns wherever they lie in time",
    ),
    Template(
        "digit-strings",
        lambda data: isinstance(data.fields.label, StringField),
        _strings,
        "it reads a symbol from each equal part of the picture's width",
    ),
    Template(
        "semi-supervised",
        _suits_few_labels,
        _few_labels,
        "it also learns from the unlabelled ones, whose distorted views must agree on a class",
    ),
    Template(
        "photos-pretrained",
        _suits_pretrained,
        _energy,
        f"a frozen {ACCURATE.title} already knows what things look like, so it needs few samples",
        ACCURATE,
        max_seconds=20 * 60,
    ),
    Template(
        "photos-pretrained",
        _suits_pretrained,
        _energy,
        f"a frozen {LIGHT.title} already knows what things look like, and is quick on so many pictures",
        LIGHT,
    ),
    Template(
        "photos",
        lambda data: data.fields.label and data.has_photographs,
        _from_scratch,
        "a small net learns such tiny pictures well from scratch",
    ),
    Template(
        "photos",
        lambda data: data.fields.label,
        _from_scratch,
        "pretrained nets take only plain grey or colour pictures, so this small one learns from scratch",
    ),
    Template(
        "features",
        lambda data: data.has_photographs,
        _features,
        "without labels, it learns features that distorted views agree on, and an RBM that draws new pictures",
    ),
    Template(
        "density",
        lambda data: data.has_few_columns,
        lambda data: _epochs(data, 3e5, 3, 40),
        "without a target, it learns how likely each row is, to find outliers, fill blanks and draw new rows",
    ),
    Template(
        "autoencoder",
        lambda _: True,
        _autoencoder,
        "without labels, an auto-encoder can learn a short code, and tell which samples are unusual",
    ),
]
