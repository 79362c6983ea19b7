"""Large 1×1 convolutions, also those at Winograd's points, as packed matrix products."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..graph import Tensor, apply, constant
from ..ops.dense import pair_neighbours, weight_pairer
from ..plans import packed
from ..plans.mixing import sum_of_parts
from .rewriter import Copies, Graph, Replacements

MIN_WORK = 1 << 16  # multiply-adds. The maps of a smaller convolution stay in the cache as they lie
MIN_PAIRED_MAPS = 32  # with fewer, a product waits for memory, and bfloat16 gains nothing
PLANS = {
    "convolve_arranged": packed.forward,
    "convolve_input_gradient": packed.input_gradient,
    "convolve_weight_gradient": packed.weight_gradient,
}


def packed_products(graph: Graph) -> Replacements:
    """Cuts each pass into panels that suit the cache, however large the maps are, and fetches them in good time."""
    passes = (y for y in graph.tensors if y.kind in PLANS and packed.is_product(y.attrs.geometry))
    large = (y for y in passes if y.attrs.geometry.multiply_adds >= MIN_WORK)
    pair = weight_pairer() if graph.allows_bfloat16 else None
    return {y: partial(_as_product, y, pair if _suits_pairs(y) else None) for y in large}


def _suits_pairs(y: Tensor) -> bool:
    """Winograd's method would magnify the errors of bfloat16 too much."""
    geometry = y.attrs.geometry
    maps = geometry.inputs, geometry.outputs
    return geometry.copies == 1 and all(count % 2 == 0 and count >= MIN_PAIRED_MAPS for count in maps)


def _as_product(y: Tensor, pair: Callable[[Tensor, int], Tensor] | None, copies: Copies) -> Tensor:
    """With a function to `pair` the weights, the product is in bfloat16."""
    first, second, *bias = (copies[x] for x in y.inputs)
    sizes = PLANS[y.kind](y.attrs.geometry, 2 if pair else 1)
    if pair and y.unbatched:
        first = pair_neighbours(first)
    elif pair:
        second = pair(second, 1 if bias else sizes.rows)
    inputs = first, second, *(bias or [constant(np.zeros(sizes.rows))])
    attributes = {"sizes": sizes, "work": y.attrs.work}
    if not y.unbatched:
        return apply("packed_product", *inputs, shape=y.shape, **attributes)
    if sizes.copies == y.attrs.geometry.copies:
        return apply("packed_gradient", *inputs, shape=y.shape, **attributes)
    parts = apply("packed_gradient", *inputs, shape=(sizes.copies, y.size), **attributes)
    return apply("mix_rows", parts, mixer=sum_of_parts(sizes.copies, y.size), shape=y.shape)
