"""The transposes of matrix products and convolutions. Each is computed as the gradient of the product's input."""

from . import ops
from .autodiff import derivatives
from .connectivity import Connectivity
from .graph import OPERATIONS, Operation, Order, Pair, Shape, Tensor, apply, detach, reshape, stated_shape


def transposed_convolve(
    x: Tensor, weights: Tensor, shape: Shape, connectivity: Connectivity, stride: Pair, padding: Pair
) -> Tensor:
    """Applies to x the transpose of a convolution whose inputs have this shape."""
    return apply(
        "transposed_convolve", x, weights, shape=shape, connectivity=connectivity, stride=stride, padding=padding
    )


def transposed(product: Tensor, x: Tensor) -> Tensor:
    """Applies to x the transpose of the dense product or convolution that made `product`, without its bias."""
    (source, weights, *_), attrs = product.inputs, product.attrs
    if product.kind == "dense":
        return apply("transposed_dense", x, weights, shape=source.shape)
    if product.kind == "convolve":
        geometry = attrs.geometry
        return transposed_convolve(x, weights, source.shape, geometry.connectivity, geometry.stride, attrs.padding)
    return _product(product, x, weights)


def _product(y: Tensor, x: Tensor, weights: Tensor) -> Tensor:
    """Applies to x the product that y is the transpose of."""
    x = reshape(x, y.shape)
    if y.kind == "transposed_dense":
        return ops.dense(x, weights, None)
    return ops.convolve(x, weights, None, y.attrs.connectivity, y.attrs.stride, y.attrs.padding)


def _gradient(product: Tensor, seed: Tensor, wanted: Tensor) -> Tensor:
    return derivatives(product, reshape(seed, product.shape), [wanted])[wanted]


def _expansion(y: Tensor) -> Tensor:
    (x, weights), unread = y.inputs, Tensor(y.shape)
    return _gradient(_product(y, unread, weights), x, unread)


def _derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    x, weights = y.inputs
    dx = _product(y, dy, ops.raised(weights, order))
    fresh_weights = detach(weights)  # so that nothing is carried back through dy
    seed = ops.raised(x, order)
    return [dx, _gradient(_product(y, dy, fresh_weights), seed, fresh_weights)]


def _multiply_adds(y: Tensor) -> int:
    return _product(y, Tensor(y.shape), y.inputs[1]).multiply_adds


_TRANSPOSE = Operation(stated_shape, _derivative, expansion=_expansion, multiply_adds=_multiply_adds)
OPERATIONS |= {"transposed_dense": _TRANSPOSE, "transposed_convolve": _TRANSPOSE}
