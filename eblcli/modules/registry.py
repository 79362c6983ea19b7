"""The layers and energies that a net may name. The tests and the layer reference are driven by these lists."""

from typing import Annotated

from eblcli.config.options import one_of

from .base import Layer
from .convolution import Convolution
from .energies import Energy, Euclidean, MultiClass, Rbf, TwoClass
from .full import Full
from .normalization import ContrastNorm, DivisiveNorm, GlobalNorm, GroupNorm, SubtractiveNorm
from .padding import ZeroPad
from .pointwise import Abs, Bias, Dropout, Gain, Relu, Sigmoid, Stdsig, Tanh
from .pooling import AveragePool, L2Pool, MaxPool, Subsampling

_LAYERS: list[type[Layer]] = [
    *(Convolution, Full, Subsampling, AveragePool, MaxPool, L2Pool, ZeroPad),
    *(Tanh, Stdsig, Sigmoid, Relu, Abs, Gain, Bias, Dropout),
    *(SubtractiveNorm, DivisiveNorm, ContrastNorm, GlobalNorm, GroupNorm),
]
_ENERGIES: list[type[Energy]] = [Euclidean, TwoClass, MultiClass, Rbf]
LAYERS = {kind.name: kind for kind in _LAYERS}
ENERGIES = {kind.name: kind for kind in _ENERGIES}

ADVICE = {
    **dict.fromkeys(
        ["batch_norm", "batchnorm"], "It would couple the tiles of a batch, which threads train apart. Use group_norm."
    ),
    **dict.fromkeys(["conv", "conv2d"], "Use convolution."),
    **dict.fromkeys(["linear", "dense"], "Use full."),
    "flatten": "Leave it out: full reads maps as they are.",
    "softmax": "Leave it out, and use energy: multi_class with loss: nll.",
}

AnyLayer = Annotated[Layer, one_of("layer", LAYERS, ADVICE)]
AnyEnergy = Annotated[Energy, one_of("energy", ENERGIES)]
