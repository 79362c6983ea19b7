"""Large 1×1 convolutions, also those at Winograd's points, as packed matrix products."""

from functools import partial

import numpy as np

from ..graph import Tensor, apply, constant
from ..plans import packed
from ..plans.mixing import sum_of_parts
from .rewriter import Copies, Graph, Replacements

MIN_WORK = 1 << 16  # multiply-adds. The maps of a smaller convolution stay in the cache as they lie
PLANS = {
    "convolve_arranged": packed.forward,
    "convolve_input_gradient": packed.input_gradient,
    "convolve_weight_gradient": packed.weight_gradient,
}


def packed_products(graph: Graph) -> Replacements:
    """Cuts each pass into panels that suit the cache, however large the maps are, and fetches them in good time."""
    passes = (y for y in graph.tensors if y.kind in PLANS and packed.is_product(y.attrs.geometry))
    return {y: partial(_as_product, y) for y in passes if y.attrs.geometry.multiply_adds >= MIN_WORK}


def _as_product(y: Tensor, copies: Copies) -> Tensor:
    first, second, *bias = (copies[x] for x in y.inputs)
    sizes = PLANS[y.kind](y.attrs.geometry)
    inputs, attributes = (
        [first, second, *(bias or [constant(np.zeros(sizes.rows))])],
        {"sizes": sizes, "work": y.attrs.work},
    )
    if not y.unbatched:
        return apply("packed_product", *inputs, shape=y.shape, **attributes)
    if sizes.copies == y.attrs.geometry.copies:
        return apply("packed_gradient", *inputs, shape=y.shape, **attributes)
    parts = apply("packed_gradient", *inputs, shape=(sizes.copies, y.size), **attributes)
    return apply("mix_rows", parts, mixer=sum_of_parts(sizes.copies, y.size), shape=y.shape)
