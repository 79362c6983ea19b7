"""The layers, energies and factors that a net may name. The tests and the layer reference are driven by these lists."""

from typing import Annotated

from eblcli.config.options import one_of

from .base import Layer
from .convolution import Convolution
from .decoding import Reshape, Transposed, TransposedConvolution, Upsample
from .distort import Distort
from .energies import Euclidean, MultiClass, Rbf, TwoClass
from .factors import L1, CrossEntropy, Dot, Factor, LearntTable
from .full import Full
from .normalization import ContrastNorm, DivisiveNorm, GlobalNorm, GroupNorm, SubtractiveNorm
from .padding import ZeroPad
from .pointwise import Abs, Bias, Dropout, Gain, Noise, Relu, Shrink, Sigmoid, Stdsig, Tanh
from .pooling import AveragePool, GlobalAveragePool, GlobalMaxPool, L2Pool, MaxPool, Subsampling
from .rbm import ConvolutionalRbm, FreeEnergy, Rbm, UpDown
from .selecting import Coordinates, Embedding

_LAYERS: list[type[Layer]] = [
    *(Convolution, Full, Subsampling, AveragePool, MaxPool, L2Pool, GlobalMaxPool, GlobalAveragePool, ZeroPad),
    *(Embedding, Coordinates),
    *(Tanh, Stdsig, Sigmoid, Relu, Abs, Gain, Bias, Shrink, Dropout, Noise, Distort),
    *(TransposedConvolution, Transposed, Upsample, Reshape, Rbm, ConvolutionalRbm),
    *(SubtractiveNorm, DivisiveNorm, ContrastNorm, GlobalNorm, GroupNorm),
]
_ENERGIES: list[type[Factor]] = [Euclidean, TwoClass, MultiClass, Rbf]
_FACTORS: list[type[Factor]] = [*_ENERGIES, L1, CrossEntropy, Dot, LearntTable, FreeEnergy, UpDown]
LAYERS = {kind.name: kind for kind in _LAYERS}
ENERGIES = {kind.name: kind for kind in _ENERGIES}
FACTORS = {kind.name: kind for kind in _FACTORS}

ADVICE = {
    **dict.fromkeys(
        ["batch_norm", "batchnorm"], "It would couple the tiles of a batch, which threads train apart. Use group_norm."
    ),
    **dict.fromkeys(["conv", "conv2d"], "Use convolution."),
    **dict.fromkeys(["linear", "dense"], "Use full."),
    **{word: f"Give the node `combine: {word}`." for word in ("add", "multiply", "concatenate")},
    **dict.fromkeys(["deconvolution", "conv_transpose"], "Use transposed_convolution."),
    "flatten": "Leave it out: full reads maps as they are.",
    "softmax": "Leave it out, and use energy: multi_class with loss: nll.",
}

AnyLayer = Annotated[Layer, one_of("layer", LAYERS, ADVICE)]
AnyEnergy = Annotated[Factor, one_of("energy", ENERGIES | {FreeEnergy.name: FreeEnergy})]
AnyFactor = Annotated[Factor, one_of("factor", FACTORS, dict.fromkeys(["l2", "mse"], "Use euclidean."))]
