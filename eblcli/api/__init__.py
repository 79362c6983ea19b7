"""What Python programs may use, and the commands do use. `eblcli.__all__` lists the public names."""

# ruff: noqa: F401

from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.errors import EblError, InputError
from eblcli.learning.measuring.measures import Measure
from eblcli.modules.base import Layer, Scope, register_layer
from eblcli.tasks.base import Task
from eblcli.tasks.detect.detection import Detection
from eblcli.tasks.events.finder import Event
from eblcli.tasks.prediction import Prediction
from eblcli.tasks.registry import register_task
from eblcli.tasks.supervised import SupervisedTask

from .models import Model, load
from .training import train
