"""The layers, energies and factors that a net may name. The tests and the layer reference are driven by these lists."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import Annotated

from eblcli.config.options import one_of
from eblcli.errors import InputError
from eblcli.extensions import load_extensions

from .base import ENERGIES, FACTORS, LAYERS, Factor, is_built_in, register_layer

for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):  # the classes in each file register themselves
    importlib.import_module(f"{__package__}.{_module.name}")
load_extensions("layers")
load_extensions("factors")

ADVICE = {
    **dict.fromkeys(["conv", "conv2d"], "Use convolution."),
    **dict.fromkeys(["linear", "dense"], "Use full."),
    **{word: f"Give the node `combine: {word}`." for word in ("add", "multiply", "concatenate")},
    **dict.fromkeys(["deconvolution", "conv_transpose"], "Use transposed_convolution."),
    "flatten": "Leave it out: full reads maps as they are.",
    "softmax": "Leave it out, and use energy: multi_class with loss: nll.",
}

ENTRY_POINTS = "eblcli.layers"


def load_installed(wanted: str | None = None) -> None:
    """Registers the layers that other packages declare, or only the one of that name."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        if wanted in (None, entry.name):
            try:
                register_layer(entry.load())
            except (ImportError, AttributeError) as error:
                raise InputError(f"The installed layer '{entry.name}' does not load: {error}.") from None


def look_for_installed(name: str) -> None:
    """Registers the installed layer of this name, if the name is unknown or its built-in layer is replaceable."""
    if name not in LAYERS:
        load_installed(name)
    elif is_built_in(LAYERS[name]) and LAYERS[name].is_replaceable:
        look_for_replacement(name)


@cache
def look_for_replacement(name: str) -> None:
    """Looks only once, since a deep net names the same layer many times."""
    load_installed(name)


AnyEnergy = Annotated[Factor, one_of("energy", ENERGIES)]
AnyFactor = Annotated[Factor, one_of("factor", FACTORS, dict.fromkeys(["l2", "mse"], "Use euclidean."))]
