"""A first convolution whose maps outgrow the cache goes through its pooling a band of rows at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.modules.base import Layer
from eblcli.modules.convolution import Convolution
from eblcli.modules.pointwise import Abs, Bias, Gain, Relu, Sigmoid, Stdsig, Tanh
from eblcli.modules.pooling import Pooling

LARGE, BAND = 8000, 3200  # values of a sample. A tile of the first takes half of a second-level cache
MOST_BANDS = 128


def in_bands(
    layers: Sequence[Layer], states: Sequence[Tensor], build: Callable[[int, Layer, Tensor], Tensor]
) -> Tensor:
    """The last of the `states`, which are the input and the output of each layer, computed so if that pays."""
    first, last, (_, rows, _) = layers[0], layers[-1], states[-1].shape
    if type(first) is not Convolution or not isinstance(last, Pooling) or states[1].size <= LARGE:
        return states[-1]
    is_plain = (
        (last.stride or last.size) == last.size and last.padding == (0, 0) and not last.plain().get("append_zeros")
    )
    if not is_plain or not all(isinstance(x, Abs | Bias | Gain | Relu | Sigmoid | Stdsig | Tanh) for x in layers[1:-1]):
        return states[-1]
    step, result = max(rows * BAND // states[1].size, -(-rows // MOST_BANDS)), ops.blank(states[-1].shape)
    (down, _), (above, left), width = first.stride, first.padding, states[0].shape[2]
    for top in range(0, rows, step):
        start, stop = top * last.size[0] * down, (min(top + step, rows) * last.size[0] - 1) * down + first.kernel[0]
        x = ops.remap(states[0], np.arange(start, stop) - above, np.arange(-left, width + left))
        for index, layer in enumerate([first.model_copy(update={"padding": (0, 0)}), *layers[1:]]):
            x = build(index, layer, x)
        result = ops.paste(result, x, top)
    return result
