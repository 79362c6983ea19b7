"""Convolution with any connectivity, kernel, stride and padding."""

import numpy as np

from ..connectivity import Connectivity, Grouped
from ..graph import OPERATIONS, Operation, Order, Pair, Shape, Tensor, apply, constant, same_shape, stated_shape
from ..plans.convolution import Geometry
from .indexing import remap
from .maps import total_of_maps
from .pointwise import raised
from .pooling import slide


def convolve(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    connectivity: Connectivity,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    rounds_locally: bool = False,
) -> Tensor:
    """Filters each connection's input map with its kernel in `weights`, [kernel, row, column], and adds the results.

    If it `rounds_locally`, not even an output's rounding error depends on anything outside its window.
    """
    kernel = (weights.shape[1], weights.shape[2])
    rows, columns = slide(x.shape, kernel, stride, padding)
    assert min(rows, columns) >= 1 and connectivity.kernel_count == weights.shape[0]
    assert connectivity.inputs <= x.shape[0]
    geometry = Geometry(connectivity, x.shape[0], kernel, (stride[0], stride[1]), rows, columns)
    bias = bias or constant(np.zeros(connectivity.outputs))
    return apply("convolve", x, weights, bias, geometry=geometry, padding=padding, rounds_locally=rounds_locally)


def convolve_fixed(x: Tensor, kernel: np.ndarray, stride: Pair = (1, 1)) -> Tensor:
    """Filters each map alone with one constant kernel. A sum of positive terms stays positive."""
    maps = x.shape[0]
    weights = constant(np.tile(kernel, (maps, 1, 1)))
    return convolve(x, weights, None, Grouped(maps, maps, groups=maps), stride, rounds_locally=True)


def scale_kernels(weights: Tensor, scale: Tensor) -> Tensor:
    """Multiplies the weights that feed each output map, which lie together, by that map's scale."""
    assert weights.size % scale.size == 0
    return apply("scale_kernels", weights, scale)


def arrangement(geometry: Geometry, padding: Pair) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and columns of a convolution's input, padded and in the order in which its kernels read them."""
    return geometry.arrangement(0) - padding[0], geometry.arrangement(1) - padding[1]


def arranged_input(y: Tensor) -> Tensor:
    """Returns the input of a "convolve" record in that order."""
    return remap(y.inputs[0], *arrangement(y.attrs.geometry, y.attrs.padding))


# The three passes of a convolution whose input is arranged. `work` is the multiply-adds that a profile credits.


def forward(x: Tensor, weights: Tensor, bias: Tensor, geometry: Geometry, work: int) -> Tensor:
    return apply("convolve_arranged", x, weights, bias, geometry=geometry, work=work, shape=geometry.output_shape)


def input_gradient(dy: Tensor, weights: Tensor, geometry: Geometry, work: int) -> Tensor:
    return apply("convolve_input_gradient", dy, weights, geometry=geometry, work=work, shape=geometry.input_shape)


def weight_gradient(dy: Tensor, x: Tensor, shape: Shape, geometry: Geometry, work: int) -> Tensor:
    return apply("convolve_weight_gradient", dy, x, geometry=geometry, work=work, shape=shape)


def direct_derivative(x: Tensor, weights: Tensor, geometry: Geometry, dy: Tensor, order: Order) -> list[Tensor]:
    """Returns the derivatives of the arranged input x, of the weights and of the bias."""
    work = geometry.multiply_adds
    d_bias = total_of_maps(dy, (geometry.outputs,))
    d_weights = weight_gradient(dy, raised(x, order), weights.shape, geometry, work)
    return [input_gradient(dy, raised(weights, order), geometry, work), d_weights, d_bias]


def credited_work(y: Tensor) -> int:
    return y.attrs.work


def _expansion(y: Tensor) -> Tensor:
    (_, weights, bias), geometry = y.inputs, y.attrs.geometry
    return forward(arranged_input(y), weights, bias, geometry, geometry.multiply_adds)


def _scale_kernels_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    weights, scale = y.inputs
    d_scale = apply("dot_of_kernels", dy, raised(weights, order), shape=scale.shape)
    return [scale_kernels(dy, raised(scale, order)), d_scale]


OPERATIONS |= {
    "scale_kernels": Operation(same_shape, _scale_kernels_derivative),
    "dot_of_kernels": Operation(stated_shape),
    "convolve": Operation(
        lambda attrs, *_: attrs.geometry.output_shape,
        expansion=_expansion,
        multiply_adds=lambda y: y.attrs.geometry.multiply_adds,
    ),
    "convolve_arranged": Operation(
        stated_shape,
        lambda y, dy, order: direct_derivative(y.inputs[0], y.inputs[1], y.attrs.geometry, dy, order),
        multiply_adds=credited_work,
    ),
    "convolve_input_gradient": Operation(stated_shape, multiply_adds=credited_work),
    "convolve_weight_gradient": Operation(stated_shape, unbatched=True, multiply_adds=credited_work),
    # The same passes by `kernels.packed`: that of the weights' gradient, and the other two.
    "packed_gradient": Operation(stated_shape, unbatched=True, multiply_adds=credited_work),
    "packed_product": Operation(stated_shape, multiply_adds=credited_work),
}
