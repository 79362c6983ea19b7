"""What Python programs may use, and the commands do use. `eblcli.__all__` lists the public names."""

# ruff: noqa: F401

from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.errors import EblError, InputError
from eblcli.modules.base import Layer, Scope, register_layer

from .detecting import Detection
from .models import Model, load
from .predicting import Prediction
from .training import train
