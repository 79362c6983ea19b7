"""The part of a YAML file that defines the energy: input, layers and energy function."""

from pydantic import Field

from eblcli.config.options import Options
from eblcli.data.fitting import Input
from eblcli.modules.energies import Euclidean
from eblcli.modules.registry import AnyEnergy, AnyLayer

MOST_LAYERS = 1000


class Net(Options):
    input: Input = Field(default_factory=Input)
    layers: list[AnyLayer] = Field(max_length=MOST_LAYERS)
    energy: AnyEnergy = Field(default_factory=Euclidean)
