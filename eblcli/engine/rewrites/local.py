"""Rewrites that look at one operation and its neighbours."""

from functools import partial

from .. import kernels, ops
from ..connectivity import Grouped
from ..graph import Tensor, apply, belonging_to, reshape
from ..ops.convolution import arranged_input
from ..ops.depthwise import convolve_depthwise
from ..ops.indexing import is_range
from ..ops.pooling import windows_are_tiled
from ..ops.winograd import convolve_by
from ..plans import winograd as winograd_plans
from .rewriter import Copies, Graph, Replacements

RISING = ("tanh", "stdsig", "sigmoid", "exp", "relu")


def max_pool_before_activation(pool: Tensor) -> Tensor | None:
    """Takes maxima before functions that never fall, which leaves those fewer values to compute."""
    x, activations = pool.inputs[0], []
    while x.kind in RISING:
        activations.append(x)
        x = x.inputs[0]
    if not activations or pool.attrs.rectifies:
        return None
    y = pool.copy((x,))
    for activation in reversed(activations):
        with belonging_to(*activation.part):
            y = apply(activation.kind, y)
    return y


def relu_into_max_pool(relu: Tensor) -> Tensor | None:
    """Starts each maximum from zero, which applies a ReLU after it at no cost."""
    (pool,) = relu.inputs
    if pool.kind != "max_pool":
        return None
    with belonging_to(*pool.part):
        return _changed(pool, pool.inputs[0], rectifies=True)


def slope_into_sum_pool_derivative(product: Tensor) -> Tensor | None:
    """Multiplies by an activation's slope while spreading a pool's derivative, which saves a pass over large maps."""
    back, activation = product.inputs
    if back.kind != "sum_pool_back" or not windows_are_tiled(back.shape, back.attrs.window, back.attrs.stride):
        return None
    return apply(
        "sum_pool_back_times_quadratic", activation, *back.inputs, terms=product.attrs.terms, **vars(back.attrs)
    )


def rows_as_view(remap: Tensor) -> Tensor | None:
    """Leaves whole, consecutive rows of a single map where they are."""
    (x,), rows = remap.inputs, remap.attrs.rows
    maps, height, width = x.shape
    if maps > 1 or x.unbatched or not is_range(remap.attrs.columns, 0, width):
        return None
    is_inside = is_range(rows, max(rows[0], 0), min(rows[-1] + 1, height))
    return apply("remap_view", x, **vars(remap.attrs)) if is_inside else None


def convolution_as_dense(convolution: Tensor) -> Tensor | None:
    """Computes a dense convolution that has one output position as a matrix product."""
    (_, weights, bias), geometry = convolution.inputs, convolution.attrs.geometry
    if convolution.shape[1:] != (1, 1) or geometry.stride != (1, 1) or not geometry.is_matrix:
        return None
    x = arranged_input(convolution)
    return ops.dense(x, reshape(weights, (geometry.outputs, x.size)), bias)


def depthwise(convolution: Tensor) -> Tensor | None:
    """Reads maps where they lie if each has one learnt kernel, since a padded copy would cost as much as the sums."""
    (x, weights, _), geometry = convolution.inputs, convolution.attrs.geometry
    maps = x.shape[0]
    if maps == 1 or geometry.connectivity != Grouped(maps, maps, groups=maps) or not weights.is_learnt:
        return None
    is_narrow = geometry.kernel[1] <= kernels.depthwise.MAX_TAPS
    return convolve_depthwise(convolution) if is_narrow and arranged_input(convolution) is not x else None


def few_channel_winograd(convolution: Tensor) -> Tensor | None:
    """Keeps Winograd's results at the points in the cache, where there are too few inputs to repay storing them."""
    method = _fastest_method(convolution, may_stay_in_cache=True)
    return convolve_by(method, convolution) if method and method.in_cache else None


def winograd(convolution: Tensor) -> Tensor | None:
    """Uses Winograd's method, which needs far fewer products, along the axes where a cost model says that it pays."""
    method = _fastest_method(convolution, may_stay_in_cache=False)
    return convolve_by(method, convolution) if method else None


def drop_unread_winners(graph: Graph) -> Replacements:
    """Lets max pooling skip storing where each maximum was, if no derivative reads that."""

    def without_winners(pool: Tensor, copies: Copies) -> Tensor:
        return _changed(pool, copies[pool.inputs[0]], keeps_winners=False)

    read = {tensor.inputs[0] for tensor in graph.tensors if tensor.kind == "max_pool_winners"}
    unread = (tensor for tensor in graph.tensors if tensor.kind == "max_pool" and tensor not in read)
    return {pool: partial(without_winners, pool) for pool in unread}


def _fastest_method(convolution: Tensor, may_stay_in_cache: bool) -> winograd_plans.Winograd | None:
    if convolution.attrs.rounds_locally:
        return None
    x = convolution.inputs[0]
    passes = 3 if x.is_learnt else 2  # in training, data needs no derivative
    may_stay_in_cache &= passes == 2  # the few-channel form has no input gradient
    is_arranged = arranged_input(convolution) is x
    return winograd_plans.fastest(convolution.attrs.geometry, passes, is_arranged, may_stay_in_cache)


def _changed(tensor: Tensor, x: Tensor, **attributes: bool) -> Tensor:
    """Returns the tensor's operation on x, with some attributes replaced."""
    return apply(tensor.kind, x, **vars(tensor.attrs) | attributes)
