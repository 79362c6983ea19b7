"""The layers, energies and factors that a net may name. The tests and the layer reference are driven by these lists."""

from typing import Annotated, TypeVar

from eblcli.config.options import one_of, spelling
from eblcli.errors import InputError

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
from .selecting import Coordinates, Embedding, SpatialSoftmax

_LAYERS: list[type[Layer]] = [
    *(Convolution, Full, Subsampling, AveragePool, MaxPool, L2Pool, GlobalMaxPool, GlobalAveragePool, ZeroPad),
    *(Embedding, Coordinates, SpatialSoftmax),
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

ENTRY_POINTS = "eblcli.layers"
Own = TypeVar("Own", bound=type[Layer])


def register_layer(kind: Own) -> Own:
    """Lets nets name a subclass of `Layer`. It also serves as a decorator."""
    if not (isinstance(kind, type) and issubclass(kind, Layer)) or spelling(name := getattr(kind, "name", " ")) != name:
        raise InputError(f"{kind} is no subclass of eblcli.Layer that has a `name` in lower case.")
    if name in (own.name for own in _LAYERS):
        raise InputError(f"ebl has a layer '{name}' already. Choose another name.")
    LAYERS[name] = kind
    return kind


def load_installed(wanted: str | None = None) -> None:
    """Registers the layers that other packages declare, or only the one of that name."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        if wanted in (None, entry.name):
            try:
                register_layer(entry.load())
            except (ImportError, AttributeError) as error:
                raise InputError(f"The installed layer '{entry.name}' does not load: {error}.") from None


AnyLayer = Annotated[Layer, one_of("layer", LAYERS, ADVICE, load_installed)]
AnyEnergy = Annotated[Factor, one_of("energy", ENERGIES | {FreeEnergy.name: FreeEnergy})]
AnyFactor = Annotated[Factor, one_of("factor", FACTORS, dict.fromkeys(["l2", "mse"], "Use euclidean."))]
