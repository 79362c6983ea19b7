"""What Python programs may use, and the commands do use. `docs/python.md` describes it."""

from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.errors import EblError, InputError
from eblcli.modules.base import Layer, Scope
from eblcli.modules.registry import register_layer

from .models import Detection, Model, Prediction, load
from .training import train

__all__ = [
    "Detection",
    "EblError",
    "InputError",
    "Layer",
    "Model",
    "Prediction",
    "Scope",
    "Tensor",
    "load",
    "ops",
    "register_layer",
    "train",
]
